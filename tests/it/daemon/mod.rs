//! The daemon, through the real binary.

mod audit;
mod election;
mod endpoints;
mod events;
mod expiries;
mod incident;
mod lease_api;
mod lifecycle;
mod main_job;
mod memory;
mod neighbours;
mod reloading;
mod reporting;
mod scheduling;
mod teams;
mod watches;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::ops::Deref;

use serde_json::Value;

use crate::harness::{Nodegate, Output, Running};
use crate::sim::Sim;

const SSH: &str = "ingress tcp 22 10.0.0.0/8";
const WEB: &str = "ingress tcp 443 10.0.0.0/8";

const QUICK: &str = "interval: 100ms";
/// Whatever happens under this interval was not the timer's doing.
const NEVER: &str = "interval: 24h";

/// The cluster `prod`, and the own group of its node group `default`.
fn world() -> (Sim, String) {
    let sim = Sim::start();
    let group = sim.with(|aws| {
        aws.add_cluster("prod");
        aws.add_own_group_node_group("prod", "default")
    });
    (sim, group)
}

/// A configuration with a rule for each port. Further `rule`s may be appended.
fn config(settings: &str, ports: &[u16]) -> String {
    let rules: String = ports.iter().map(|port| rule(*port, "node_group: all")).collect();
    format!("owner: platform\nclusters: [prod*]\n{settings}\nrules:\n{rules}")
}

fn rule(port: u16, keys: &str) -> String {
    format!(
        "  port-{port}: {{type: ingress, protocol: tcp, ports: {port}, \
         cidr_blocks: 10.0.0.0/8, {keys}}}\n"
    )
}

/// A daemon that listens on loopback and logs JSON.
pub struct Daemon {
    process: Running,
    address: String,
}

impl Deref for Daemon {
    type Target = Running;

    fn deref(&self) -> &Running {
        &self.process
    }
}

impl Daemon {
    pub fn start(nodegate: &Nodegate, args: &[&str]) -> Self {
        let process =
            nodegate.spawn(&[&["--listen=127.0.0.1:0", "--log-format=json"], args].concat());
        process.wait_for_log("\"started\"");
        let mut daemon = Self { process, address: String::new() };
        daemon.address =
            daemon.events("message", "listening")[0]["address"].as_str().unwrap().into();
        daemon.wait_until("it exports its gauges", || daemon.metric("nodegate_leader").is_some());
        daemon
    }

    /// The log's events in which a field has this value.
    fn events(&self, field: &str, value: &str) -> Vec<Value> {
        let log = self.log();
        let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let events = lines.map(|line| serde_json::from_str::<Value>(line).expect(line));
        events.filter(|event| event[field] == value).collect()
    }

    /// `started` and `ended`, as logged for findings with this code.
    fn history(&self, code: &str) -> Vec<String> {
        let events = self.events("code", code);
        events.iter().filter_map(|event| event["state"].as_str()).map(Into::into).collect()
    }

    /// A thread of its own writes the log, so a line can come after the metric or the write that it is about.
    #[track_caller]
    fn assert_history(&self, code: &str, expected: &[&str]) {
        self.wait_until(&format!("{code} is logged"), || {
            self.history(code).len() >= expected.len()
        });
        assert_eq!(self.history(code), expected);
    }

    pub fn request(&self, method: &str, path: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        write!(stream, "{method} {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.into())
    }

    /// The sum over a metric's series that have these labels: `name label="value" …`.
    pub fn metric(&self, query: &str) -> Option<u64> {
        let (name, labels) = query.split_once(' ').unwrap_or((query, ""));
        let page = self.request("GET", "/metrics").1;
        let series = page.lines().filter(|line| {
            line.split(['{', ' ']).next() == Some(name)
                && labels.split(' ').all(|label| line.contains(label))
        });
        series.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).reduce(|a, b| a + b)
    }

    #[track_caller]
    fn wait_for_metric(&self, query: &str, value: Option<u64>) {
        self.wait_until(&format!("{query} is {value:?}"), || self.metric(query) == value);
    }

    #[track_caller]
    fn wait_for_passes(&self, more: u64) {
        self.wait_for_passes_to_reach(self.metric("nodegate_passes_total").unwrap() + more);
    }

    #[track_caller]
    fn wait_for_passes_to_reach(&self, goal: u64) {
        self.wait_until("it has made more passes", || {
            self.metric("nodegate_passes_total") >= Some(goal)
        });
    }

    fn stop(self) -> Output {
        self.signal("TERM");
        self.process.wait().success()
    }
}
