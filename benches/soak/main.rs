//! Runs the real daemon for thousands of passes while node groups and clusters come and go, events
//! arrive and EC2 refuses some rules for ever. It fails unless the daemon's memory, open files and
//! metrics stay flat. It reads `/proc`, so it needs Linux.
//!
//! `cargo bench --bench soak [-- PASSES]`

#![allow(clippy::unwrap_used, clippy::print_stdout)]

#[path = "../../tests/sim/mod.rs"]
mod sim;

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::{Duration, Instant};

use sim::events::{self, QUEUE};
use sim::{Fault, Region, Sim};

const NODE_GROUPS: usize = 20;
const PASSES_PER_CHANGE: usize = 5;
const SAMPLES: usize = 10;
/// Caches, pools and the allocator's arenas fill during these first samples.
const WARM_UP: usize = 2;
/// Over 4,000 passes, a leak of 512 bytes in each exceeds this.
const MEMORY_SLACK_KIB: usize = 2000;
/// The pool of connections to AWS varies with how many calls happened to overlap.
const FILES_SLACK: usize = 8;

const CONFIG: &str = "
owner: soak
clusters: [prod, short-lived-*]
interval: 1ms
limits: {api_rate: 100}
rules:
  admin: {node_group: all, type: ingress, protocol: tcp, ports: [22, 443, 9100], cidr_blocks: 10.0.0.0/8}
  held: {node_group: '*0', type: ingress, protocol: tcp, ports: 80, source_security_group_name: absent}
  refused: {node_group: '*1', type: ingress, protocol: tcp, ports: 81, source_security_group_id: sg-0badbad}
";

struct Daemon {
    process: Child,
    address: String,
}

struct Sample {
    memory_kib: usize,
    files: usize,
    series: usize,
}

fn main() {
    let passes = std::env::args().find_map(|arg| arg.parse().ok()).unwrap_or(5000);
    let (sim, folder) = (Sim::start(), tempfile::tempdir().unwrap());
    sim.with(|aws| {
        aws.add_cluster("prod");
        (0..NODE_GROUPS).for_each(|turn| churn(aws, turn));
    });
    sim.inject(
        Fault::on_writes()
            .after(|world, call| world.queue.waiting.push_back(events::echo(call).to_string())),
    );
    let daemon = Daemon::start(&sim, folder.path());

    println!("passes  rules made  memory (KiB)  open files  series");
    let (mut samples, mut turn, start) = (Vec::new(), NODE_GROUPS, Instant::now());
    for step in 1..=SAMPLES {
        while daemon.total("nodegate_passes_total") < passes * step / SAMPLES {
            sim.with(|aws| churn(aws, turn));
            if turn.is_multiple_of(20) {
                sim.inject(Fault::on("ec2:Describe*").times(1).error("UnauthorizedOperation"));
            }
            sim.send(&events::started(&format!("i-{turn:017x}")));
            sim.send(&"not an event");
            turn += 1;
            daemon.wait_for_passes(PASSES_PER_CHANGE);
            sim.take_calls();
        }
        let sample = daemon.sample();
        println!(
            "{:>6}  {:>10}  {:>12}  {:>10}  {:>6}",
            daemon.total("nodegate_passes_total"),
            daemon.total(r#"nodegate_changes_total{action="authorize""#),
            sample.memory_kib,
            sample.files,
            sample.series
        );
        samples.push(sample);
    }
    println!("{turn} node groups in {:.0?}", start.elapsed());

    let (warm, last) = (&samples[WARM_UP - 1], &samples[SAMPLES - 1]);
    assert!(daemon.total("nodegate_changes_total") >= turn, "it did not keep up with the changes");
    assert!(daemon.total("nodegate_events_total") >= turn, "it took too few events");
    assert!(daemon.total("nodegate_errors") > 0, "nothing is refused");
    assert!(last.memory_kib <= warm.memory_kib + MEMORY_SLACK_KIB, "memory grew");
    assert!(last.files <= warm.files + FILES_SLACK, "open files grew");
    assert!(last.series <= warm.series + warm.series / 4, "the metrics grew");
}

/// Replaces the oldest node group with a new one, and every tenth time a whole cluster.
fn churn(aws: &mut Region, turn: usize) {
    aws.add_remote_access_node_group("prod", &format!("pool-{turn}"));
    if let Some(old) = turn.checked_sub(NODE_GROUPS) {
        aws.delete_node_group("prod", &format!("pool-{old}")).unwrap();
    }
    if turn.is_multiple_of(10) {
        let (name, vpc) = (format!("short-lived-{turn}"), format!("vpc-{turn:08x}"));
        aws.clusters.retain(|name, _| name == "prod");
        aws.groups.retain(|_, group| group.vpc == sim::VPC);
        aws.add_cluster_in(&vpc, &name);
        aws.add_remote_access_node_group(&name, "default");
    }
}

impl Daemon {
    fn start(sim: &Sim, folder: &Path) -> Self {
        fs::write(folder.join("nodegate.yaml"), CONFIG).unwrap();
        let process = Command::new(env!("CARGO_BIN_EXE_nodegate"))
            .args(["--listen=127.0.0.1:0", "--events-queue", QUEUE])
            .current_dir(folder)
            .env_clear()
            .envs(sim.env())
            .stderr(File::create(folder.join("log")).unwrap())
            .spawn()
            .unwrap();
        let mut daemon = Self { process, address: String::new() };
        while daemon.address.is_empty() {
            sleep(Duration::from_millis(100));
            let log = fs::read_to_string(folder.join("log")).unwrap();
            assert!(daemon.process.try_wait().unwrap().is_none(), "it ended:\n{log}");
            let address = log.split_once("address=").and_then(|(_, rest)| rest.split_once('\n'));
            daemon.address = address.unwrap_or_default().0.into();
        }
        daemon
    }

    fn metrics(&self) -> String {
        let (mut stream, mut page) = (TcpStream::connect(&self.address).unwrap(), String::new());
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut page).unwrap();
        page
    }

    fn total(&self, prefix: &str) -> usize {
        let value = |line: &str| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap();
        self.metrics().lines().filter(|line| line.starts_with(prefix)).map(value).sum()
    }

    fn wait_for_passes(&self, more: usize) {
        let (goal, start) = (self.total("nodegate_passes_total") + more, Instant::now());
        while self.total("nodegate_passes_total") < goal {
            assert!(start.elapsed() < Duration::from_mins(5), "the passes have stopped");
            sleep(Duration::from_millis(10));
        }
    }

    fn sample(&self) -> Sample {
        let proc = format!("/proc/{}", self.process.id());
        let status = fs::read_to_string(format!("{proc}/status")).unwrap();
        // Without the pages of the binary itself, which the kernel loads and drops as it likes.
        let memory = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        Sample {
            memory_kib: memory.trim_end_matches("kB").trim().parse().unwrap(),
            files: fs::read_dir(format!("{proc}/fd")).unwrap().count(),
            series: self.metrics().lines().filter(|line| line.starts_with("nodegate_")).count(),
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}
