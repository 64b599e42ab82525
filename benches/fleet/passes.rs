//! The real binary, from its start to its exit.

use std::process::Stdio;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::measure::Unit::{Ec2Reads, Ec2Writes, EksCalls, Mib, PercentThrottled, Seconds};
use crate::measure::{Bench, Cost, Row};
use crate::sim::{REGION, ROOT};
use crate::workload::{self, assert_applied};

pub const NODEGATE: &str = env!("CARGO_BIN_EXE_nodegate");

pub fn once(bench: &Bench, config: &Value) -> Cost {
    bench.write("nodegate.yaml", config.to_string());
    bench.run(&[NODEGATE, "--once"])
}

/// Applies the configuration before the clock starts, as fast as the machine can.
pub fn converge(bench: &Bench, config: &Value) {
    let mut unpaced = config.clone();
    unpaced["limits"] = json!({"api_rate": 100});
    once(bench, &unpaced);
    bench.start_clock();
}

fn converged(groups: usize, nodes: usize) -> Bench {
    let bench = Bench::new();
    let groups = bench.sim.with(|aws| workload::build(aws, groups, nodes));
    converge(&bench, &workload::config("all"));
    assert_applied(&bench.sim, &groups);
    bench
}

pub fn first_apply() -> Vec<Row> {
    let bench = Bench::new();
    let groups = bench.sim.with(|aws| workload::build(aws, 100, 3));
    bench.start_clock();
    let row = Row::new("First apply, 100 groups", once(&bench, &workload::config("all")));
    assert_applied(&bench.sim, &groups);
    vec![row.at_most(200.0, Ec2Writes).at_most(11.5, Seconds).at_most(2.0, PercentThrottled)]
}

pub fn idle_100() -> Vec<Row> {
    let cost = once(&converged(100, 3), &workload::config("all"));
    let row = Row::new("Nothing to do, 100 groups, 300 nodes", cost).at_most(0.0, Ec2Writes);
    vec![row.at_most(8.0, Ec2Reads).at_most(1.0, Seconds).at_most(50.0, Mib)]
}

pub fn idle_1000() -> Vec<Row> {
    let cost = once(&converged(1000, 10), &workload::config("all"));
    let row = Row::new("Nothing to do, 1,000 groups, 10,000 nodes", cost).at_most(0.0, Ec2Writes);
    vec![row.at_most(58.0, Ec2Reads).at_most(6.0, Seconds).at_most(200.0, Mib)]
}

/// The daemon's second pass. Each pass starts by listing the clusters.
pub fn idle_daemon() -> Vec<Row> {
    let bench = converged(1000, 10);
    let mut config = workload::config("all");
    config["interval"] = json!("5s");
    bench.write("nodegate.yaml", config.to_string());
    let mut daemon = bench.command(NODEGATE).stderr(Stdio::null()).spawn().unwrap();
    while bench.sim.count("eks:ListClusters") < 3 {
        assert!(daemon.try_wait().unwrap().is_none(), "the daemon ended");
        thread::sleep(Duration::from_millis(200));
    }
    daemon.kill().unwrap();
    daemon.wait().unwrap();

    let calls = bench.sim.take_calls();
    let mut passes = calls.chunk_by(|_, next| next.action != "eks:ListClusters");
    let second = passes.by_ref().filter(|pass| pass[0].service() == "eks").nth(1).unwrap();
    let wall = second[second.len() - 1].at.duration_since(second[0].at).as_secs_f64();
    let cost = Cost { wall: Some(wall), calls: second.to_vec(), ..Cost::default() };
    let row = Row::new("An idle daemon pass, the same fleet", cost).at_most(0.0, Ec2Writes);
    vec![row.at_most(58.0, Ec2Reads).at_most(41.0, EksCalls)]
}

pub fn fifty_accounts() -> Vec<Row> {
    let bench = Bench::new();
    let mut groups = Vec::new();
    bench.sim.with_world(|world| {
        let unit = world.add_unit(ROOT, "Prod");
        for account in (0..50).map(|n| format!("2000000000{n:02}")) {
            world.add_member(&unit, &account, &account);
            groups.extend(workload::build(world.at(&account, REGION), 100, 3));
        }
    });
    let mut config = workload::config("all");
    config["accounts"] = json!({"role": "nodegate", "organizational_units": ["Root/Prod"]});
    bench.start_clock();
    let row = Row::new("First apply, 50 accounts of 100 groups", once(&bench, &config));
    assert_applied(&bench.sim, &groups);
    vec![row.at_most(30.0, Seconds).at_most(500.0, Mib)]
}

/// 100 node groups of 20 nodes, each with a group that nodegate made and attached.
pub fn idle_nodes() -> Vec<Row> {
    let bench = Bench::new();
    let mut nodes = Vec::new();
    bench.sim.with(|aws| {
        workload::add_clusters(aws, 100);
        for (cluster, name) in workload::node_groups(100) {
            aws.add_node_group(&cluster, &name);
            nodes.extend((0..20).map(|_| aws.add_node(&cluster, &name)));
        }
    });
    let mut config = workload::config("pool-*");
    config["attach"] = json!(true);
    converge(&bench, &config);
    bench.sim.with(|aws| assert!(nodes.iter().all(|node| aws.primary(node).groups.len() == 2)));
    let row = Row::new("Nothing to do, 2,000 nodes with `attach`", once(&bench, &config));
    // Two pages of instances beside the six calls for 100 groups.
    vec![row.at_most(0.0, Ec2Writes).at_most(8.0, Ec2Reads)]
}
