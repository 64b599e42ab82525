//! Turns the tally's counters into the entries of the report, and into the rules that would keep them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;
use jiff::Timestamp;

use super::record::echo_request;
use super::tally::{Counter, Crowd, Cut, Far, Verdict};
use crate::model::{Direction, Network, Protocol, Traffic};
use crate::report::flows::{Certainty, Doubt, Entry, PoolId};
use crate::report::inventory::{ClassId, ClusterId, Inventory, Need, Who};

/// One port of one pool or machine. Its entries differ in their peers.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Service<'i> {
    cluster: ClusterId,
    who: Option<&'i Who>,
    direction: Direction,
    protocol: u8,
    port: Option<u16>,
    verdict: Verdict,
    /// `None` where the peers are pools, or for a doubt.
    is_ipv6: Option<bool>,
}

pub struct Entries {
    pub blocked: Vec<Entry>,
    pub unclear: Vec<Entry>,
    /// For what is blocked, but for crowds.
    pub needs: BTreeSet<Need>,
}

pub fn of(inventory: &Inventory<'_>, counters: &[Counter]) -> Entries {
    let mut services: BTreeMap<_, Vec<&Counter>> = BTreeMap::new();
    for counter in counters {
        services.entry(Service::of(inventory, counter.cut)).or_default().push(counter);
    }
    let (blocked, unclear, needs) = Default::default();
    let mut entries = Entries { blocked, unclear, needs };
    for (service, mut counters) in services {
        let peer = |counter: &Counter| {
            (counter.cut.far, counter.cut.other.map(|id| &inventory.classes[id].who))
        };
        counters.sort_by_key(|counter| peer(counter));
        if matches!(service.verdict, Verdict::Unclear(_)) {
            entries.unclear.push(entry(inventory, &counters));
        } else if let Some(crowd) = counters.iter().find_map(|counter| counter.crowd) {
            let entry = entry(inventory, &counters);
            entries.blocked.push(Entry {
                peer: network_around(crowd),
                peer_name: None,
                peers: Some(crowd.peers),
                ..entry
            });
        } else {
            let alike = counters.chunk_by(|a, b| peer(a) == peer(b));
            entries.blocked.extend(alike.map(|counters| entry(inventory, counters)));
            entries.needs.extend(counters.iter().flat_map(|counter| needs_of(counter.cut)));
        }
    }
    for list in [&mut entries.blocked, &mut entries.unclear] {
        list.sort_by_key(|entry| Reverse(entry.connections));
    }
    entries
}

impl<'i> Service<'i> {
    fn of(inventory: &'i Inventory<'_>, cut: Cut) -> Self {
        let (class, Cut { direction, protocol, port, verdict, .. }) =
            (&inventory.classes[cut.class], cut);
        let is_ipv6 = match (verdict, cut.far) {
            (Verdict::Blocked { .. }, Far::Address(address)) => Some(address.is_ipv6()),
            _ => None,
        };
        let who = cut.is_class_known.then_some(&class.who);
        Self { cluster: class.cluster, who, direction, protocol, port, verdict, is_ipv6 }
    }
}

pub fn pool_id(inventory: &Inventory<'_>, class: ClassId) -> Option<PoolId> {
    let cluster = inventory.classes[class].cluster;
    let (snapshot, pool) = (inventory.clusters[cluster].now(), inventory.pool_in(class, cluster)?);
    let target = &snapshot.target;
    Some((
        target.account.clone(),
        target.region.clone(),
        snapshot.cluster.name.clone(),
        pool.clone(),
    ))
}

/// A rule for each end that would block it.
fn needs_of(cut: Cut) -> Vec<Need> {
    let Some(port) = cut.port else { return Vec::new() };
    let (from, to) =
        echo_request(cut.protocol).map_or((port.into(), port.into()), |kind| (kind.into(), -1));
    let Ok(traffic) = Traffic::new(Protocol::Number(cut.protocol), from, to) else {
        return Vec::new();
    };
    let address =
        if let Far::Address(address) = cut.far { Some(Network::new(address.into())) } else { None };
    let here =
        Need { class: cut.class, direction: cut.direction, traffic, other: cut.other, address };
    let there = cut.other.map(|class| Need {
        class,
        direction: cut.direction.opposite(),
        traffic,
        other: Some(cut.class),
        address: None,
    });
    let ends = [Some(here), there].into_iter().zip(cut.stops);
    ends.filter_map(|(need, stops)| need.filter(|_| stops)).collect()
}

fn network_around(Crowd { first, last, .. }: Crowd) -> String {
    let mut networks = std::iter::successors(Some(IpNet::from(first)), IpNet::supernet);
    networks.find(|it| it.contains(&last)).unwrap_or_default().to_string()
}

fn entry(inventory: &Inventory<'_>, counters: &[&Counter]) -> Entry {
    let cut = counters[0].cut;
    let class = &inventory.classes[cut.class];
    let (snapshot, protocol) =
        (inventory.clusters[class.cluster].now(), Protocol::Number(cut.protocol));
    let here = &snapshot.cluster.name;
    let other = cut.other.map(|id| inventory.classes[id].who.seen_from(here));
    let (peer, peer_name) = match cut.far {
        Far::Address(address) => (IpAddr::to_string(&address), other),
        Far::Pool => (other.unwrap_or_default(), None),
        Far::Many => ("many peers".into(), None),
    };
    let last_seen = counters.iter().map(|it| it.last_seen).max().filter(|time| *time > 0);
    let doubt = if let Verdict::Unclear(doubt) = cut.verdict { Some(doubt) } else { None };
    Entry {
        account: snapshot.target.account.clone(),
        region: snapshot.target.region.clone(),
        cluster: here.clone(),
        node_groups: inventory
            .pool_in(cut.class, class.cluster)
            .filter(|_| cut.is_class_known)
            .into_iter()
            .cloned()
            .collect(),
        machine: if cut.is_class_known {
            class.who.seen_from(here)
        } else {
            "a machine that has gone".into()
        },
        direction: cut.direction,
        protocol,
        port: cut.port.filter(|_| protocol.has_ports()),
        other_port: (protocol.has_ports() && doubt == Some(Doubt::Direction))
            .then_some(cut.client_port),
        peer,
        peer_name,
        peers: None,
        connections: counters.iter().map(|it| it.connections).sum(),
        last_seen: last_seen
            .and_then(|time| Timestamp::from_second(time.into()).ok())
            .map(|it| it.to_string()),
        certainty: if counters.iter().any(|it| it.is_certain) {
            Certainty::Certain
        } else {
            Certainty::Likely
        },
        held: cut.verdict == Verdict::Blocked { is_held: true },
        doubt,
    }
}
