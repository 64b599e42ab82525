//! The replay of generated connections, one at a time, against the simulator's judge of single packets.

use std::collections::BTreeSet;

use fastrand::Rng;
use nodegate::flows::{self, Format, Logs};
use nodegate::report::effect::Effect;
use nodegate::report::flows::Replay;
use nodegate::report::inventory::Inventory;

use super::effect::{MACHINES, config, host, report};
use super::reach::both_worlds;
use crate::sim::flow_logs::{Connection, HEADER, START, without_flags};
use crate::sim::{Host, Packet, Region};

const GROUPS: [&str; 3] = ["sg-a", "sg-b", "sg-c"];
const TRAFFIC: [&str; 8] = [
    "all",
    "tcp 1025-65535",
    "tcp 443",
    "tcp 9100-9200",
    "tcp 27017",
    "tcp 50051",
    "udp 53",
    "udp 30000-65535",
];
const PEERS: [&str; 7] =
    ["sg-a", "sg-b", "sg-c", "0.0.0.0/0", "10.0.0.0/8", "10.0.0.2/31", "172.16.0.0/12"];
const SERVICES: [Packet; 6] =
    [("tcp", 443), ("tcp", 9120), ("tcp", 27017), ("tcp", 50051), ("udp", 53), ("udp", 51820)];
const CLIENT_PORTS: [u64; 4] = [1500, 9120, 40000, 61000];

/// One end of a connection.
#[derive(Clone)]
struct End {
    host: Host,
    /// Where its records are logged.
    interface: Option<String>,
    /// `false` if it is outside the VPC, and only the groups of the other end decide.
    is_filtered: bool,
}

#[test]
fn a_connection_that_the_plan_or_its_holds_would_cut_never_gets_an_all_clear() {
    let (folder, config) = (tempfile::tempdir().unwrap(), config());
    let path = folder.path().join("flows.log");
    let (mut cut, mut listed, mut kept, mut cleared) = (0, 0, 0, 0);
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let now: BTreeSet<_> = (0..24).map(|_| rule(rng)).collect();
        let planned: BTreeSet<_> = now.iter().filter(|_| rng.u8(..8) > 0).cloned().collect();
        let after_holds = planned.iter().filter(|_| rng.u8(..8) > 0).cloned().collect();
        let [(before, aws_now), (after, aws_planned), (after_holds, aws_unheld)] =
            [now, planned, after_holds].map(|rules| both_worlds(&rules, MACHINES));
        let report = report(&before, Some(after), Some(after_holds));
        let inventory = Inventory::of(&config, &report);
        let known: Vec<_> = (before.seen_interfaces())
            .map(|it| End { host: host(it), interface: Some(it.id.to_string()), is_filtered: true })
            .collect();

        for _ in 0..150 {
            let ((from, to), packet) = (ends(rng, &known), rng.choice(SERVICES).unwrap());
            let logged_at: Vec<_> =
                [&from, &to].into_iter().filter_map(|it| it.interface.clone()).collect();
            if !passes(&aws_now, &from, &to, packet) || from.host.address == to.host.address {
                continue;
            }
            let connection = Connection { from: from.host.clone(), to: to.host.clone(), packet };
            let records = connection.records(
                rng.choice(&logged_at).unwrap(),
                rng.choice(CLIENT_PORTS).unwrap(),
                START,
            );
            let (log, has_flags) = (format!("{HEADER}{records}"), rng.bool());
            std::fs::write(&path, if has_flags { log.clone() } else { without_flags(&log) })
                .unwrap();
            let logs = Logs {
                files: flows::find(std::slice::from_ref(&path)).unwrap(),
                format: Format::default(),
            };
            let mut replay = flows::replay(&config, &inventory, &logs, &|_| ());
            replay.conclude(&report, &Effect::default());

            let context = format!("seed {seed}, with flags: {has_flags}\n{log}");
            let is_known = |end: &End| known.iter().any(|it| it.host.address == end.host.address);
            let is_sure = has_flags && packet.0 == "tcp" && is_known(&from) && is_known(&to);
            if passes(&aws_unheld, &from, &to, packet) {
                assert!(!is_sure || is_quiet(&replay), "{context}");
                (kept, cleared) = (kept + 1, cleared + usize::from(is_quiet(&replay)));
            } else {
                assert!(!replay.all_clear && !is_quiet(&replay), "{context}");
                if is_sure {
                    let is_held = passes(&aws_planned, &from, &to, packet);
                    let entry = &replay.blocked[0];
                    assert_eq!(
                        (entry.port.map(i32::from), entry.held),
                        (Some(packet.1), is_held),
                        "{context}"
                    );
                }
                (cut, listed) = (cut + 1, listed + usize::from(!replay.blocked.is_empty()));
            }
        }
    }
    let figures = format!(
        "{listed} of {cut} cut ones are listed as blocked, and {cleared} of {kept} others are cleared"
    );
    assert!(cut > 500 && listed * 3 > cut && cleared * 2 > kept, "{figures}");
}

fn is_quiet(replay: &Replay) -> bool {
    replay.blocked.is_empty() && replay.unclear.is_empty()
}

fn rule(rng: &mut Rng) -> (&'static str, String) {
    let [direction, traffic, peer] =
        [&["ingress", "egress"][..], &TRAFFIC, &PEERS].map(|it| rng.choice(it).unwrap());
    (rng.choice(GROUPS).unwrap(), format!("{direction} {traffic} {peer}"))
}

/// A sender and a receiver, of which at least one is or was a machine of the VPC.
fn ends(rng: &mut Rng, known: &[End]) -> (End, End) {
    let gone_node = |rng: &mut Rng, address| End {
        host: Host { groups: known[rng.usize(..3)].host.groups.clone(), ..Host::outside(address) },
        interface: Some("eni-gone".into()),
        is_filtered: true,
    };
    let beyond = |address, group: Option<&str>| End {
        host: Host {
            groups: group.into_iter().map(Into::into).collect(),
            ..Host::outside(address)
        },
        interface: None,
        is_filtered: false,
    };
    let ours = if rng.u8(..5) == 0 {
        gone_node(rng, "10.0.0.8")
    } else {
        rng.choice(known).unwrap().clone()
    };
    let theirs = match rng.u8(..8) {
        0 => gone_node(rng, "10.0.0.9"),
        // In a peered VPC.
        1 => beyond("172.16.0.5", rng.choice(GROUPS)),
        // The client of a load balancer that keeps its address.
        2 => return (beyond("198.51.100.7", rng.choice(GROUPS)), ours),
        3 => beyond("203.0.113.9", None),
        _ => rng.choice(known).unwrap().clone(),
    };
    if rng.bool() { (ours, theirs) } else { (theirs, ours) }
}

fn passes(aws: &Region, from: &End, to: &End, packet: Packet) -> bool {
    (!from.is_filtered || aws.allows(&from.host, true, &to.host, packet))
        && (!to.is_filtered || aws.allows(&to.host, false, &from.host, packet))
}
