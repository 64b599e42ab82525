//! Teams' `Connection` resources: how soon a new one is ready among a thousand, and what an idle pass writes.

use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Map, Value, json};

use crate::measure::Unit::{Ec2Writes, KubernetesWrites, Seconds};
use crate::measure::{Bench, Cost, Row, percentile_99};
use crate::passes::{NODEGATE, converge, once};
use crate::sim::{Region, VPC};
use crate::workload::{self, NODE_GROUPS};

const CLUSTER: &str = "cluster-0";
const TEAMS: usize = 50;
const CONNECTIONS: usize = 1000;
const APPLIES: usize = 100;
/// After a burst of 30, the daemon follows one change in a cluster every 2 s.
const BETWEEN_APPLIES: Duration = Duration::from_secs(2);

/// Each team has a namespace and a database, and shares its node group with one other team.
pub fn rows() -> Vec<Row> {
    let bench = Bench::new();
    bench.sim.with(|aws| {
        aws.add_cluster(CLUSTER);
        for (cluster, name) in workload::node_groups(NODE_GROUPS) {
            aws.add_own_group_node_group(&cluster, &name);
            (0..3).for_each(|_| drop(aws.add_node(&cluster, &name)));
        }
        for team in 0..TEAMS {
            let group = aws.add_group(&format!("database-{team}"));
            aws.group(&group).tag("nodegate/allow/bench", "true");
            aws.add_service_interface(VPC, "RDSNetworkInterface", &[&group]);
        }
        aws.kubernetes(CLUSTER).define_connections();
        (0..CONNECTIONS).for_each(|number| apply(aws, number));
    });
    converge(&bench, &config());
    assert!((0..CONNECTIONS).all(|number| is_ready(&bench, number)));
    let idle =
        Row::new("Nothing to do, 1,000 Connections in 50 namespaces", once(&bench, &config()));

    let mut daemon = bench.command(NODEGATE).stderr(Stdio::null()).spawn().unwrap();
    sleep(Duration::from_secs(12));
    bench.sim.take_calls();
    let time_to_ready = |number: usize| {
        let start = Instant::now();
        bench.sim.with(|aws| apply(aws, number));
        while !is_ready(&bench, number) {
            assert!(start.elapsed() < Duration::from_mins(1), "{} never became ready", key(number));
            sleep(Duration::from_millis(5));
        }
        let took = start.elapsed();
        sleep(BETWEEN_APPLIES.saturating_sub(took));
        took.as_secs_f64()
    };
    let wall =
        Some(percentile_99((CONNECTIONS..CONNECTIONS + APPLIES).map(time_to_ready).collect()));
    daemon.kill().unwrap();
    daemon.wait().unwrap();
    let cost = Cost { wall, calls: bench.sim.take_calls(), ..Cost::default() };
    vec![
        idle.at_most(0.0, Ec2Writes).at_most(0.0, KubernetesWrites),
        Row::new("From one more Connection to `Ready`, 99th percentile", cost)
            .at_most(1.0, Seconds),
    ]
}

fn config() -> Value {
    let team = |team| {
        let bounds = json!({
            "clusters": CLUSTER,
            "namespaces": format!("team-{team}"),
            "node_groups": format!("pool-{}", team % NODE_GROUPS),
            "security_groups": format!("database-{team}"),
            "ports": "5000-5999",
            "max_rules": 25,
        });
        (format!("team-{team}"), bounds)
    };
    let teams: Map<_, _> = (0..TEAMS).map(team).collect();
    json!({"owner": "bench", "clusters": CLUSTER, "interval": "15m", "kubernetes": {}, "teams": teams})
}

fn key(number: usize) -> String {
    format!("team-{}/connection-{number}", number % TEAMS)
}

fn apply(aws: &mut Region, number: usize) {
    let spec = json!({
        "from": {"nodeGroup": format!("pool-{}", number % NODE_GROUPS)},
        "to": {"securityGroup": format!("database-{}", number % TEAMS)},
        "ports": [5000 + number / TEAMS],
    });
    aws.kubernetes(CLUSTER).connect(&key(number), &spec.to_string());
}

fn is_ready(bench: &Bench, number: usize) -> bool {
    bench.sim.with(|aws| aws.kubernetes(CLUSTER).conditions(&key(number))) == ["Ready=True Ready"]
}
