//! The effect of generated plans, against the simulator's judge of single packets.

use std::collections::BTreeSet;

use fastrand::Rng;
use nodegate::config::Sources;
use nodegate::model::{Direction, Interface, Peer, Permission, Snapshot};
use nodegate::plan::Finished;
use nodegate::report::effect::{Effect, Entry};
use nodegate::report::{ClusterReport, RegionReport, Report, Transition};

use super::reach::{ADDRESSES, PACKETS, both_worlds, network, rule, traffic};
use crate::sim::{Host, Packet, Region};

const MACHINES: &str = "node karpenter/one sg-a\nnode karpenter/two sg-a,sg-b\nnode karpenter/two sg-b,sg-c\nservice sg-c a database\n";
const POOLS: [&str; 2] = ["karpenter/one", "karpenter/two"];

/// An entry for addresses speaks of a peer without groups, and one for a group of some machine that
/// carries it.
#[test]
fn what_is_listed_as_opened_and_closed_is_exactly_what_single_packets_show() {
    let (mut differing, mut excepted) = (0, 0);
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let all: BTreeSet<_> = (0..30).map(|_| rule(rng)).collect();
        let [(before, aws_before), (after, aws_after)] = [(); 2].map(|()| {
            both_worlds(&all.iter().filter(|_| rng.u8(..4) > 0).cloned().collect(), MACHINES)
        });
        let effect = effect(&before, after);
        for (entries, worlds) in [
            (&effect.closed, [&aws_before, &aws_after]),
            (&effect.opened, [&aws_after, &aws_before]),
        ] {
            excepted += entries.iter().filter(|it| !it.except.is_empty()).count();
            for (pool, direction) in
                POOLS.into_iter().flat_map(|pool| Direction::BOTH.map(|it| (pool, it)))
            {
                let entries: Vec<_> = entries
                    .iter()
                    .filter(|it| {
                        it.permission.direction == direction
                            && it.node_groups.iter().any(|it| it.as_str() == pool)
                    })
                    .collect();
                for packet in PACKETS {
                    differing += check(&before, worlds, (pool, direction, packet), &entries, seed);
                }
            }
        }
    }
    assert!(
        differing > 5000 && excepted > 30,
        "too few cases: {differing} differ, {excepted} have exceptions"
    );
}

fn check(
    snapshot: &Snapshot,
    [with, without]: [&Region; 2],
    (pool, direction, packet): (&str, Direction, Packet),
    entries: &[&Entry],
    seed: u64,
) -> usize {
    let nodes = snapshot
        .seen_machines()
        .filter(|it| it.node_of.as_ref().is_some_and(|it| it.1.as_str() == pool));
    let nodes: Vec<_> = nodes.map(|it| host(&it.interfaces[0])).collect();
    let machines: Vec<_> = snapshot.seen_interfaces().map(host).collect();
    let is_egress = direction == Direction::Egress;
    let differs = |peer: &Host| {
        nodes.iter().any(|node| {
            with.allows(node, is_egress, peer, packet)
                && !without.allows(node, is_egress, peer, packet)
        })
    };
    let takes_in = |it: &Permission, peer: &Host| {
        let address = network(&peer.address.to_string());
        let can_be_sent = packet.0 != if address.is_ipv6() { "icmp" } else { "icmpv6" };
        can_be_sent
            && it.traffic.covers(traffic(packet))
            && match &it.peer {
                Peer::Network(network) => network.overlaps(address),
                Peer::PrefixList(id) => snapshot
                    .prefix_lists
                    .get(id)
                    .unwrap()
                    .entries
                    .iter()
                    .flatten()
                    .any(|it| it.overlaps(address)),
                Peer::Group(id) => peer.groups.contains(&id.to_string()),
            }
    };
    let lists = |entry: &Entry, peer: &Host| {
        takes_in(&entry.permission, peer) && !entry.except.iter().any(|it| takes_in(it, peer))
    };
    let context = format!("seed {seed}: {pool} {direction} {packet:?}");
    let outsiders = ADDRESSES.map(Host::outside);
    for peer in &outsiders {
        assert_eq!(entries.iter().any(|it| lists(it, peer)), differs(peer), "{context} {peer:?}");
    }
    for peer in machines.iter().filter(|it| differs(it)) {
        assert!(entries.iter().any(|it| lists(it, peer)), "{context} {peer:?} is not listed");
    }
    for entry in entries.iter().filter(|it| it.permission.peer.group().is_some()) {
        let listed: Vec<_> = machines.iter().filter(|it| lists(entry, it)).collect();
        assert!(
            listed.is_empty() || listed.into_iter().any(differs),
            "{context}: {} changes nothing",
            entry.permission
        );
    }
    outsiders.iter().chain(&machines).filter(|it| differs(it)).count()
}

fn host(interface: &Interface) -> Host {
    Host {
        address: interface.addresses[0].get().addr(),
        groups: interface.groups.iter().map(ToString::to_string).collect(),
    }
}

fn effect(before: &Snapshot, after: Snapshot) -> Effect {
    let config =
        Sources::from_text("a", "{owner: us, clusters: prod, discovery: {nodes: all}, rules: {}}")
            .parse()
            .unwrap()
            .0;
    let outcome = Finished {
        failures: Vec::new(),
        changes: Vec::new(),
        findings: nodegate::model::Findings::default(),
        state: Some((before.clone(), [].into())),
        after: Some(after),
        unheld: None,
        approved: [].into(),
    };
    let cluster = ClusterReport::of(before.cluster.name.clone(), outcome);
    let (report, mut effect) = (
        Report::join(vec![RegionReport::new(&before.target, Vec::new(), vec![cluster])]),
        Effect::default(),
    );
    effect.add(&config, &Transition::all(&report)[0]);
    effect
}
