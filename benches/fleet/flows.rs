//! `plan --flows` over gzipped logs, beside `zcat | awk` on the same files.

use std::fmt::Write;
use std::net::Ipv4Addr;
use std::thread;

use fastrand::Rng;
use serde_json::Value;

use crate::measure::Unit::{Mib, Seconds};
use crate::measure::{Bench, Row};
use crate::passes::NODEGATE;
use crate::sim::flow_logs::{Connection, HEADER, START, gzip};
use crate::sim::{Host, Interface};
use crate::workload;

const FILES: u32 = 200;
const SCANNERS: u32 = 5_000_000;
const COUNT: &str =
    "zcat day-*.gz | awk '$13 == \"ACCEPT\" { seen[$5 \" \" $7]++ } END { print length(seen) }'";

pub fn rows() -> Vec<Row> {
    let bench = Bench::new();
    let nodes: Vec<Interface> = bench.sim.with(|aws| {
        workload::build(aws, 25, 12);
        aws.interfaces.values().filter(|it| it.is_primary()).cloned().collect()
    });
    let lockdown =
        include_str!("../../config/egress-lockdown.yaml").replace("[prod]", "[cluster-0]");
    bench.write(
        "nodegate.yaml",
        lockdown.replace("  egress: true", "  egress: true\n  ingress: true"),
    );
    thread::scope(|scope| {
        for half in 0..2 {
            let (bench, nodes) = (&bench, &nodes);
            scope.spawn(move || {
                for file in (half..FILES).step_by(2) {
                    bench.write(&format!("day-{file}.gz"), gzip(&ordinary(nodes, file)));
                    bench.write(&format!("scan-{file}.gz"), gzip(&scan(&nodes[0], file)));
                }
            });
        }
    });
    bench.start_clock();
    let replay = |name: &str| {
        let files: Vec<_> = (0..FILES).map(|file| format!("{name}-{file}.gz")).collect();
        let words = [NODEGATE, "plan", "--force", "--output=json", "--flows"]
            .into_iter()
            .chain(files.iter().map(String::as_str));
        let (cost, output) = bench.run_to(1, &words.collect::<Vec<_>>());
        (cost, serde_json::from_str::<Value>(&output).unwrap()["flows"].take())
    };
    let ((ours, flows), (scanned, crowd)) = (replay("day"), replay("scan"));
    assert!(flows["judged"] == 20_000_000 && flows["blocked"].as_array().unwrap().len() == 25 * 20);
    assert_eq!(crowd["blocked"][0]["peers"], SCANNERS);
    let theirs = bench.run(&["sh", "-c", COUNT]);
    let lead = theirs.wall.unwrap() / ours.wall.unwrap();
    vec![
        Row::new("Replaying 20 million gzipped records", ours)
            .at_most(20.0, Seconds)
            .at_most(300.0, Mib)
            .target(format!("twice as fast as the next row (it is {lead:.1})"), lead >= 2.0),
        Row::new("`zcat` and `awk`, counting those by peer and port", theirs),
        Row::new("Replaying a scan from 5 million addresses", scanned).at_most(300.0, Mib),
    ]
}

/// 100,000 records, each pair a new connection. One in twenty would be blocked.
fn ordinary(nodes: &[Interface], file: u32) -> String {
    let (mut rng, mut text) = (Rng::with_seed(file.into()), HEADER.to_owned());
    let host = |node: &Interface| Host::outside(&node.addresses[0]);
    for _ in 0..50_000 {
        let node = &nodes[rng.usize(..nodes.len())];
        let (to, packet) = match rng.u8(..20) {
            0 => (Host::outside(&format!("198.51.100.{}", rng.u8(..20))), ("tcp", 25)),
            1..8 => (Host::outside(&format!("52.94.{}.{}", rng.u8(..8), rng.u8(..))), ("tcp", 443)),
            8..11 => (Host::outside("10.0.200.2"), ("udp", 53)),
            _ => (host(&nodes[rng.usize(..nodes.len())]), ("tcp", rng.i32(8080..8090))),
        };
        let time = START + u64::from(file) * 600 + rng.u64(..600);
        text += &Connection { from: host(node), to, packet }.records(
            &node.id,
            rng.u64(32768..61000),
            time,
        );
    }
    text
}

/// On SSH, which EKS opens to all and the plan closes.
fn scan(node: &Interface, file: u32) -> String {
    let mut text = HEADER.to_owned();
    for scanner in (file..SCANNERS).step_by(FILES as usize) {
        let from = Ipv4Addr::from_bits((11 << 24) + scanner * 300);
        writeln!(
            text,
            "3 1 {} {from} {} 40000 22 6 1 40 {START} {START} ACCEPT OK 2",
            node.id, node.addresses[0]
        )
        .unwrap();
    }
    text
}
