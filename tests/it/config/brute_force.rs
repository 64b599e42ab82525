//! The policies' verdict against brute force, in a world small enough to list every packet: two
//! directions, three protocols, ports 1 to 12, and the 32 addresses of 10.0.0.0/27 and `fd00::/123`.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::HEAD;
use super::policies::Verdict::{Fails, Passes};
use super::policies::verdict;

const PROTOCOLS: [[&str; 3]; 4] =
    [["tcp", "TCP", "6"], ["udp", "' Udp'", "'17'"], ["icmp", "ICMP", "1"], ["all", "-1", "'-1'"]];
const DIRECTIONS: [&str; 2] = ["ingress", "egress"];
const ICMP: usize = 2;
const ALL: usize = 3;

#[derive(Clone, Copy, Debug)]
struct Block {
    ipv6: bool,
    first: u8,
    host_bits: u8,
}

impl Block {
    fn addresses(self) -> impl Iterator<Item = (bool, u8)> {
        (self.first..self.first + (1 << self.host_bits)).map(move |it| (self.ipv6, it))
    }

    /// Written whole, or in halves.
    fn written(self, split: bool) -> String {
        let Self { ipv6, first, host_bits } = self;
        if split && host_bits > 0 {
            let half = |first| Self { first, host_bits: host_bits - 1, ipv6 }.written(false);
            return format!("{}, {}", half(first), half(first + (1 << (host_bits - 1))));
        }
        match (ipv6, host_bits) {
            (true, _) => format!("'FD00::{first:x}/{}'", 128 - host_bits),
            (false, 0) => format!("10.0.0.{first}"),
            (false, _) => format!("10.0.0.{first}/{}", 32 - host_bits),
        }
    }
}

fn blocks(host_bits: RangeInclusive<u8>, most: usize) -> impl Strategy<Value = Vec<Block>> {
    let block =
        (prop::bool::weighted(0.15), 0..32u8, host_bits).prop_map(|(ipv6, at, host_bits)| Block {
            ipv6,
            first: at >> host_bits << host_bits,
            host_bits,
        });
    vec(block, 1..=most)
}

fn ports() -> impl Strategy<Value = RangeInclusive<u8>> {
    (1..=12u8, 1..=12u8).prop_map(|(a, b)| a.min(b)..=a.max(b))
}

/// The rules for one permission per block, spelled and split as the bits of `style` say.
fn rules(
    direction: usize,
    protocol: usize,
    ports: &RangeInclusive<u8>,
    peers: &[Block],
    style: u8,
) -> String {
    let (from, to) = (*ports.start(), *ports.end());
    let pieces = if style & 1 == 0 || from == to {
        vec![(from, to)]
    } else {
        vec![(from, from), (from + 1, to)]
    };
    let listed = |ipv6| {
        let family = peers.iter().filter(|it| it.ipv6 == ipv6);
        family.map(|it| it.written(style & 2 != 0)).collect::<Vec<_>>().join(", ")
    };
    let peers = match style & 4 {
        0 => format!("cidr_blocks: [{}], ipv6_cidr_blocks: [{}]", listed(false), listed(true)),
        _ => "cidr_blocks: $outer, ipv6_cidr_blocks: $outer".into(),
    };
    let rules = pieces.iter().map(|(from, to)| {
        let ports = match (protocol, style & 8) {
            (ICMP | ALL, 0) => "ports: all".into(),
            (ICMP | ALL, _) => "from_port: -1, to_port: -1".into(),
            (_, 0) => format!("ports: {from}-{to}"),
            _ => format!("from_port: '{from}', to_port: {to}"),
        };
        let (direction, protocol) = (DIRECTIONS[direction], PROTOCOLS[protocol][usize::from(style >> 4) % 3]);
        format!("r{from}: {{node_group: all, type: {direction}, protocol: {protocol}, {ports}, {peers}}}")
    });
    let sets = format!("{{outer: [$inner, [{}]], inner: [{}]}}", listed(true), listed(false));
    format!("{HEAD}rules: {{{}}}\n---\nsets: {sets}\n", rules.collect::<Vec<_>>().join(", "))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_verdict_equals_trying_every_packet_however_the_rule_is_split_or_spelled(
        (direction, protocol, open, peers) in (0..2usize, 0..4usize, ports(), blocks(0..=5, 2)),
        only_direction in prop::option::of(0..2usize),
        only_protocol in prop::option::of(0..4usize),
        only_ports in prop::option::of(ports()),
        allowed in prop::option::weighted(0.85, blocks(3..=4, 6)),
        styles in any::<[u8; 2]>(),
    ) {
        let only_ports = only_ports.filter(|_| only_protocol.is_none_or(|it| it < ICMP));
        let allowed_addresses: BTreeSet<_> = allowed.iter().flatten().flat_map(|it| it.addresses()).collect();
        let is_open = |kind, port| protocol == ALL || kind == protocol && (kind == ICMP || open.contains(&port));
        let is_picked = |kind, port| {
            only_direction.is_none_or(|it| it == direction)
                && only_protocol.is_none_or(|it| it == ALL || it == kind)
                && only_ports.as_ref().is_none_or(|it| kind != ICMP && it.contains(&port))
        };
        let breaks = (0..3).flat_map(|kind| (1..=12).map(move |port| (kind, port))).any(|(kind, port)| {
            let mut addresses = peers.iter().flat_map(|it| it.addresses());
            is_open(kind, port) && is_picked(kind, port) && addresses.any(|it| !allowed_addresses.contains(&it))
        });

        for style in styles {
            let networks = |blocks: &[Block]| blocks.iter().map(|it| it.written(style & 128 != 0)).collect::<Vec<_>>().join(", ");
            let keys = [
                only_direction.map(|it| format!("type: {}", DIRECTIONS[it])),
                only_protocol.map(|it| format!("protocol: {}", PROTOCOLS[it][0])),
                only_ports.as_ref().map(|it| format!("ports: {}-{}", it.start(), it.end())),
                Some(allowed.as_ref().map_or("deny: true".into(), |it| format!("allow_only: [{}]", networks(it)))),
            ];
            let policy = keys.into_iter().flatten().collect::<Vec<_>>().join(", ");
            let yaml = format!("{}policies: {{p: {{{policy}}}}}", rules(direction, protocol, &open, &peers, style));
            prop_assert_eq!(verdict(&yaml), if breaks { Fails } else { Passes }, "{}", yaml);
        }
    }
}
