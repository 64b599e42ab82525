//! Turns the tally's counters into the entries of the report, and into the rules that would keep them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use jiff::Timestamp;

use super::record::echo_request;
use super::tally::{Counter, Impact, PeerKey, PeerRange, Verdict};
use crate::model::{Direction, Network, Protocol, Traffic};
use crate::report::flows::{Certainty, Doubt, Entry, PoolId};
use crate::report::inventory::{ClassId, ClusterId, Inventory, MachineName, Need};

/// One port of one pool or machine. It gets an entry for each peer, or one for them all.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Service<'i> {
    cluster: ClusterId,
    machine: Option<&'i MachineName>,
    direction: Direction,
    protocol: u8,
    port: Option<u16>,
    verdict: Verdict,
    /// `None` if the peers are pools, or if the verdict is unclear.
    is_ipv6: Option<bool>,
}

#[derive(Default)]
pub struct Entries {
    pub blocked: Vec<Entry>,
    pub unclear: Vec<Entry>,
    /// The rules that would keep the blocked traffic. A port with too many peers to list gets none.
    pub needs: BTreeSet<Need>,
}

pub fn of(inventory: &Inventory<'_>, counters: &[Counter]) -> Entries {
    let mut services: BTreeMap<_, Vec<&Counter>> = BTreeMap::new();
    for counter in counters {
        services.entry(Service::of(inventory, counter.impact)).or_default().push(counter);
    }
    let mut entries = Entries::default();
    for (service, mut counters) in services {
        let peer = |counter: &Counter| {
            (counter.impact.peer, counter.impact.other.map(|id| &inventory.classes[id].machine))
        };
        counters.sort_by_key(|counter| peer(counter));
        if matches!(service.verdict, Verdict::Unclear(_)) {
            entries.unclear.push(entry(inventory, &counters));
        } else if let Some(peer_range) = counters.iter().find_map(|counter| counter.peer_range) {
            let entry = entry(inventory, &counters);
            entries.blocked.push(Entry {
                peer: network_around(peer_range),
                peer_name: None,
                peers: Some(peer_range.peers),
                ..entry
            });
        } else {
            let by_peer = counters.chunk_by(|a, b| peer(a) == peer(b));
            entries.blocked.extend(by_peer.map(|counters| entry(inventory, counters)));
            entries.needs.extend(counters.iter().flat_map(|counter| needs_of(counter.impact)));
        }
    }
    for list in [&mut entries.blocked, &mut entries.unclear] {
        list.sort_by_key(|entry| Reverse(entry.connections));
    }
    entries
}

impl<'i> Service<'i> {
    fn of(inventory: &'i Inventory<'_>, impact: Impact) -> Self {
        let class = &inventory.classes[impact.class];
        let Impact { direction, protocol, port, verdict, .. } = impact;
        let is_ipv6 = match (verdict, impact.peer) {
            (Verdict::Blocked { .. }, PeerKey::Address(address)) => Some(address.is_ipv6()),
            _ => None,
        };
        let machine = impact.is_class_known.then_some(&class.machine);
        Self { cluster: class.cluster, machine, direction, protocol, port, verdict, is_ipv6 }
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

/// The rules that would keep a connection: one for each end that would block it.
fn needs_of(impact: Impact) -> Vec<Need> {
    let Some(port) = impact.port else { return Vec::new() };
    let (from, to) = match echo_request(impact.protocol) {
        Some(icmp_type) => (icmp_type.into(), -1),
        None => (port.into(), port.into()),
    };
    let Ok(traffic) = Traffic::new(Protocol::Number(impact.protocol), from, to) else {
        return Vec::new();
    };
    let address = if let PeerKey::Address(address) = impact.peer {
        Some(Network::new(address.into()))
    } else {
        None
    };
    let Impact { class, direction, other, blocked_at: [this_end_blocks, peer_blocks], .. } = impact;
    let mut needs = Vec::new();
    if this_end_blocks {
        needs.push(Need { class, direction, traffic, other, address });
    }
    if peer_blocks && let Some(other) = other {
        let direction = direction.opposite();
        needs.push(Need { class: other, direction, traffic, other: Some(class), address: None });
    }
    needs
}

fn network_around(PeerRange { first, last, .. }: PeerRange) -> String {
    let mut networks = std::iter::successors(Some(IpNet::from(first)), IpNet::supernet);
    networks.find(|network| network.contains(&last)).unwrap_or_default().to_string()
}

fn entry(inventory: &Inventory<'_>, counters: &[&Counter]) -> Entry {
    let impact = counters[0].impact;
    let class = &inventory.classes[impact.class];
    let (snapshot, protocol) =
        (inventory.clusters[class.cluster].now(), Protocol::Number(impact.protocol));
    let here = &snapshot.cluster.name;
    let other = impact.other.map(|id| inventory.classes[id].machine.relative_to(here));
    let (peer, peer_name) = match impact.peer {
        PeerKey::Address(address) => (address.to_string(), other),
        PeerKey::Pool => (other.unwrap_or_default(), None),
        PeerKey::Many => ("many peers".into(), None),
    };
    let last_seen = counters.iter().map(|counter| counter.last_seen).max().filter(|time| *time > 0);
    let doubt = if let Verdict::Unclear(doubt) = impact.verdict { Some(doubt) } else { None };
    let (pool, machine) = if impact.is_class_known {
        (inventory.pool_in(impact.class, class.cluster), class.machine.relative_to(here))
    } else {
        (None, "a machine that has gone".into())
    };
    Entry {
        account: snapshot.target.account.clone(),
        region: snapshot.target.region.clone(),
        cluster: here.clone(),
        node_groups: pool.into_iter().cloned().collect(),
        machine,
        direction: impact.direction,
        protocol,
        port: if protocol.has_ports() { impact.port } else { None },
        other_port: (protocol.has_ports() && doubt == Some(Doubt::Direction))
            .then_some(impact.client_port),
        peer,
        peer_name,
        peers: None,
        connections: counters.iter().map(|counter| counter.connections).sum(),
        last_seen: last_seen
            .and_then(|time| Timestamp::from_second(time.into()).ok())
            .map(|time| time.to_string()),
        certainty: if counters.iter().any(|counter| counter.is_certain) {
            Certainty::Certain
        } else {
            Certainty::Likely
        },
        held: impact.verdict == Verdict::Blocked { is_held: true },
        doubt,
    }
}
