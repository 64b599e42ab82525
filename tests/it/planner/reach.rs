//! The engine for traffic, against the simulator's judge of single packets, on generated groups.

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;
use nodegate::model::{
    Addresses, Family, GroupId, Network, PrefixList, PrefixListId, Read, Snapshot, Traffic,
};
use nodegate::reach::{End, Packets, Passage, Rules, Side, Whereabouts};

use crate::sim::{self, Host, Packet, Region};
use crate::simulation::model_permission;

const GROUPS: [&str; 3] = ["sg-a", "sg-b", "sg-c"];
const TRAFFIC: [&str; 12] = [
    "all",
    "tcp 0-65535",
    "tcp 1-2",
    "tcp 2-3",
    "tcp 3",
    "udp 2-65535",
    "icmp -1/-1",
    "icmp 3/-1",
    "icmp 3/4",
    "icmpv6 -1/-1",
    "icmpv6 3/4",
    "50",
];
const PEERS: [&str; 13] = [
    "sg-a",
    "sg-b",
    "sg-c",
    "pl-1",
    "0.0.0.0/0",
    "10.0.0.0/30",
    "10.0.0.2/31",
    "10.0.0.3/32",
    "10.0.0.4/32",
    "::/0",
    "fd00::/127",
    "fd00::1/128",
    "fd00::2/127",
];
const LIST: [&str; 3] = ["10.0.0.1/32", "10.0.0.4/31", "fd00::2/128"];
pub(super) const ADDRESSES: [&str; 8] =
    ["10.0.0.1", "10.0.0.2", "10.0.0.3", "10.0.0.4", "10.0.0.9", "fd00::1", "fd00::2", "fd00::9"];
#[rustfmt::skip]
pub(super) const PACKETS: [Packet; 15] = [
    ("tcp", 0), ("tcp", 1), ("tcp", 2), ("tcp", 3), ("tcp", 4), ("udp", 1), ("udp", 65535), ("icmp", 3 * 256 + 4),
    ("icmp", 3 * 256 + 255), ("icmp", 4 * 256), ("icmpv6", 3 * 256 + 4), ("icmpv6", 0), ("49", 0), ("50", 0), ("255", 0),
];

#[test]
fn what_passes_and_what_a_removal_ends_are_exactly_what_single_packets_show() {
    let (mut passed, mut ended) = (0, 0);
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let all: BTreeSet<_> = (0..40).map(|_| rule(rng)).collect();
        let some = all.iter().filter(|_| rng.u8(..4) > 0).cloned().collect();
        let [(before, aws_before), (after, aws_after)] = [all, some].map(|it| both_worlds(&it, ""));
        let [(sender, senders), (receiver, receivers)] = [(); 2].map(|()| end(rng));
        for family in Family::BOTH {
            let between =
                |it| Rules::of(it).between(&sender, &receiver, family, &Traffic::ALL.into());
            let (passage, lost) = (between(&before), between(&before).lost_in(&between(&after)));
            let pairs = senders.iter().flat_map(|from| receivers.iter().map(move |to| (from, to)));
            let pairs = pairs.filter(|(from, to)| {
                [from, to].iter().all(|it| network(&it.address.to_string()).family() == family)
            });
            for packet in PACKETS {
                let mut is_ended = false;
                for (from, to) in pairs.clone() {
                    let is_open = aws_before.passes(from, to, packet);
                    assert_eq!(
                        lets_through(&passage, from, to, packet),
                        is_open,
                        "seed {seed}: {packet:?} from {from:?} to {to:?}"
                    );
                    is_ended |= is_open && !aws_after.passes(from, to, packet);
                    passed += usize::from(is_open);
                }
                assert_eq!(
                    lost.overlaps(traffic(packet)),
                    is_ended,
                    "seed {seed}: {packet:?} in {family:?}"
                );
                assert!(!is_ended || Packets::from_iter(lost.spelt()).overlaps(traffic(packet)));
                ended += usize::from(is_ended);
            }
        }
    }
    assert!(passed > 2000 && ended > 400, "too few cases: {passed} pass and {ended} end");
}

pub(super) fn rule(rng: &mut Rng) -> (&'static str, String) {
    let direction = rng.choice(["ingress", "egress"]).unwrap();
    (
        rng.choice(GROUPS).unwrap(),
        format!("{direction} {} {}", rng.choice(TRAFFIC).unwrap(), rng.choice(PEERS).unwrap()),
    )
}

fn lets_through(passage: &Passage, from: &Host, to: &Host, packet: Packet) -> bool {
    let allows = |side: &Side, other: &Host| {
        let mut slices = side
            .slices()
            .filter(|(addresses, _)| addresses.contains(network(&other.address.to_string())));
        let (_, packets) = slices.next().unwrap();
        assert!(slices.next().is_none(), "an address is in two slices");
        packets.overlaps(traffic(packet))
    };
    allows(&passage.out, to) && allows(&passage.into, from)
}

pub(super) fn both_worlds(rules: &BTreeSet<(&str, String)>, machines: &str) -> (Snapshot, Region) {
    let (mut aws, mut text) = (Region::new(sim::ACCOUNT, sim::REGION), String::new());
    for group in GROUPS {
        aws.add_group_with_id(group, group);
        text.extend(["group ", group, "\n"]);
        for (_, rule) in rules.iter().filter(|it| it.0 == group) {
            aws.add_rule(group, rule);
            text.extend([rule, "\n"]);
        }
    }
    aws.prefix_lists.entry("pl-1".into()).or_default().entries = LIST.map(String::from).into();
    let (id, entries) = (PrefixListId::new("pl-1"), Some(LIST.map(network).into()));
    let list = PrefixList { id: id.clone(), name: String::new(), max_entries: None, entries };
    (
        Snapshot {
            prefix_lists: Read::Whole([(id, Arc::new(list))].into()),
            ..super::scene::snapshot(&(text + machines))
        },
        aws,
    )
}

fn end(rng: &mut Rng) -> (End, Vec<Host>) {
    let groups: BTreeSet<String> =
        GROUPS.into_iter().filter(|_| rng.bool()).map(String::from).collect();
    let addresses: Vec<_> = ADDRESSES.into_iter().filter(|_| rng.bool()).collect();
    let whereabouts =
        Whereabouts::At(addresses.iter().copied().map(network).collect::<Addresses>());
    let end = End {
        groups: groups.iter().map(GroupId::new).collect(),
        may_carry_more: false,
        whereabouts,
    };
    (end, addresses.iter().map(|it| Host { groups: groups.clone(), ..Host::outside(it) }).collect())
}

pub(super) fn network(text: &str) -> Network {
    Network::new(Network::as_written(text).unwrap())
}

pub(super) fn traffic((protocol, port): Packet) -> Traffic {
    let (from, to) =
        if protocol.starts_with("icmp") { (port / 256, port % 256) } else { (port, port) };
    model_permission(
        &sim::Permission::new(false, protocol, (Some(from), Some(to)), "::/0").unwrap(),
    )
    .traffic
}
