//! Counts blocked connections by pool, peer and port.

use std::collections::hash_map::Entry;
use std::net::{IpAddr, Ipv4Addr};

use foldhash::HashMap;
use ipnet::IpNet;
use jiff::Timestamp;

use super::hosts::{ClassId, Hosts};
use super::keep::Keeping;
use crate::model::text::list;
use crate::model::{Direction, Protocol};
use crate::report::flows::{Blocked, Certainty};

/// With more connections than this, each further record counts as one, so that memory stays bounded.
const MOST_REMEMBERED: usize = 3_500_000;
/// More peers than this on one port are a crowd, which no list of addresses should admit.
const MOST_PEERS: usize = 32;

/// Connections that would be blocked alike.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Cut {
    pub class: ClassId,
    pub other: Option<ClassId>,
    pub direction: Direction,
    pub protocol: u8,
    pub port: u16,
    /// The other end's.
    pub address: IpAddr,
    /// Whether this end's groups block it, and whether the other's do.
    pub closes: [bool; 2],
}

pub struct Sighting {
    /// The same for all its records, in both directions and at both ends.
    pub connection: u64,
    pub cut: Option<Cut>,
    pub is_certain: bool,
    pub time: u32,
}

#[derive(Default)]
pub struct Tally {
    places: HashMap<Cut, u32>,
    counts: Vec<Count>,
    /// Where each is counted, if anywhere, and whether it is known who began it.
    connections: HashMap<u64, (u32, bool)>,
}

const NOWHERE: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
struct Count {
    connections: u64,
    last_seen: u32,
    is_certain: bool,
}

impl Cut {
    /// From the side of a pool, and of two pools the one that blocks it; so both ends' records agree.
    pub fn as_reported(self, hosts: &Hosts<'_>, own_address: IpAddr) -> Self {
        let is_pool = |id: ClassId| hosts.class(id).pool.is_some();
        let Some(other) = self.other else { return self };
        let is_sender = self.direction == Direction::Egress;
        let mut cut = self;
        if (is_pool(other), self.closes[1], !is_sender)
            > (is_pool(self.class), self.closes[0], is_sender)
        {
            cut = Self {
                class: other,
                other: Some(self.class),
                direction: self.direction.opposite(),
                address: own_address,
                closes: [self.closes[1], self.closes[0]],
                ..self
            };
        }
        // Nodes and pods come and go, so their pool stands for them.
        if cut.other.is_some_and(is_pool) {
            cut.address = Ipv4Addr::UNSPECIFIED.into();
        }
        cut
    }
}

impl Tally {
    pub fn add(&mut self, Sighting { connection, cut, is_certain, time }: Sighting) {
        let mut place = cut.map_or(NOWHERE, |cut| {
            *self.places.entry(cut).or_insert_with(|| {
                self.counts.push(Count::default());
                u32::try_from(self.counts.len() - 1).unwrap_or(NOWHERE)
            })
        });
        let has_room = self.connections.len() < MOST_REMEMBERED;
        let mut is_new = true;
        match self.connections.entry(connection) {
            Entry::Vacant(entry) if has_room => drop(entry.insert((place, is_certain))),
            Entry::Vacant(_) => {}
            Entry::Occupied(mut entry) if is_certain && !entry.get().1 => {
                let (guessed, _) = entry.insert((place, true));
                if let Some(count) = self.counts.get_mut(guessed as usize) {
                    count.connections -= 1;
                }
            }
            Entry::Occupied(entry) => (place, is_new) = (entry.get().0, false),
        }
        if let Some(count) = self.counts.get_mut(place as usize) {
            *count = count.and(Count { connections: is_new.into(), last_seen: time, is_certain });
        }
    }

    /// What is blocked, and the rules that would keep it.
    pub fn finish(self, hosts: &Hosts<'_>) -> (Vec<Blocked>, Vec<String>) {
        let Self { places, counts, connections } = self;
        drop(connections);
        let all = places.into_iter().map(|(cut, place)| (cut, counts[place as usize]));
        let mut all: Vec<_> = all.filter(|(_, count)| count.connections > 0).collect();
        let service = |cut: &Cut| {
            let class = hosts.class(cut.class);
            (
                class.cluster,
                &class.pool,
                class.pool.is_none().then_some(cut.class),
                cut.direction,
                cut.protocol,
                cut.port,
                cut.address.is_ipv6(),
                cut.address.is_unspecified(),
            )
        };
        let peer = |cut: &Cut| (cut.address, cut.other.and_then(|it| hosts.pool_id(it)));
        all.sort_by(|(a, _), (b, _)| {
            service(a).cmp(&service(b)).then_with(|| peer(a).cmp(&peer(b)))
        });
        let (mut blocked, mut keeping) = (Vec::new(), Keeping::new(hosts));
        for alike in all.chunk_by(|a, b| service(&a.0) == service(&b.0)) {
            let peers = || alike.chunk_by(|a, b| peer(&a.0) == peer(&b.0));
            let number = peers().count();
            if number > MOST_PEERS && !alike[0].0.address.is_unspecified() {
                let (first, last) = (alike[0].0.address, alike[alike.len() - 1].0.address);
                let network = std::iter::successors(Some(IpNet::from(first)), IpNet::supernet)
                    .find(|it| it.contains(&last));
                blocked.push(Blocked {
                    peer: network.unwrap_or_default().to_string(),
                    peers: Some(number),
                    ..entry(hosts, alike)
                });
            } else {
                blocked.extend(peers().map(|it| entry(hosts, it)));
                for (cut, _) in alike {
                    keeping.add(cut);
                }
            }
        }
        blocked.sort_by_key(|it| std::cmp::Reverse(it.connections));
        (blocked, keeping.lines())
    }
}

impl Count {
    fn and(self, other: Self) -> Self {
        Self {
            connections: self.connections + other.connections,
            last_seen: self.last_seen.max(other.last_seen),
            is_certain: self.is_certain || other.is_certain,
        }
    }
}

fn entry(hosts: &Hosts<'_>, alike: &[(Cut, Count)]) -> Blocked {
    let (cut, count) = (alike[0].0, alike.iter().map(|it| it.1).fold(Count::default(), Count::and));
    let class = hosts.class(cut.class);
    let (snapshot, protocol) =
        (hosts.clusters[class.cluster].0.before, Protocol::Number(cut.protocol));
    Blocked {
        account: snapshot.target.account.clone(),
        region: snapshot.target.region.clone(),
        cluster: snapshot.cluster.name.clone(),
        node_groups: class.pool.iter().cloned().collect(),
        who: class.pool.as_ref().map_or_else(|| list(&class.groups[0], 2), ToString::to_string),
        direction: cut.direction,
        protocol,
        port: protocol.has_ports().then_some(cut.port),
        peer: match cut.other.and_then(|it| hosts.pool_id(it)) {
            Some((.., cluster, pool)) if cluster == snapshot.cluster.name => pool.to_string(),
            Some((.., cluster, pool)) => format!("{pool} of cluster {cluster}"),
            None => cut.address.to_string(),
        },
        peers: None,
        connections: count.connections,
        last_seen: Timestamp::from_second(count.last_seen.into())
            .ok()
            .filter(|_| count.last_seen > 0)
            .map(|it| it.to_string()),
        certainty: if count.is_certain { Certainty::Certain } else { Certainty::Likely },
    }
}
