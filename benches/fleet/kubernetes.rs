//! Reading Kubernetes: how soon a new webhook's port opens, and what a large cluster adds to a pass.

use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Map, Value, json};

use crate::measure::Unit::{Ec2Writes, Mib, Seconds};
use crate::measure::{Bench, Cost, Row, percentile_99};
use crate::passes::{NODEGATE, converge, once};
use crate::sim::Layout;
use crate::sim::kubernetes::Kubernetes;
use crate::workload::{self, NODE_GROUPS};

const INSTALLS: usize = 200;
const CLUSTERS: usize = 10;
const BETWEEN_INSTALLS: Duration = Duration::from_millis(500);

/// One install after another, in each cluster by turns. The clusters are as Terraform's module makes them.
pub fn new_webhooks() -> Vec<Row> {
    let bench = Bench::new();
    let layouts: Vec<_> = bench.sim.with(|aws| {
        let layouts: Vec<_> =
            (0..CLUSTERS).map(|n| aws.add_module_cluster(&format!("cluster-{n}"))).collect();
        for (n, (cluster, name)) in workload::node_groups(CLUSTERS * NODE_GROUPS).enumerate() {
            aws.add_template_node_group(&cluster, &name, &[&layouts[n / NODE_GROUPS].nodes]);
            (0..3).for_each(|_| drop(aws.add_node(&cluster, &name)));
        }
        layouts
    });
    let mut config = workload::config("all");
    config["kubernetes"] = json!({"webhooks": "open"});
    converge(&bench, &config);
    config["interval"] = json!("15m");
    bench.write("nodegate.yaml", config.to_string());
    let mut daemon = bench.command(NODEGATE).stderr(Stdio::null()).spawn().unwrap();
    sleep(Duration::from_secs(12));
    bench.sim.take_calls();

    let install = |turn: usize| {
        let (cluster, port, start) = (turn % CLUSTERS, 15000 + turn, Instant::now());
        bench.sim.with(|aws| {
            aws.kubernetes(&format!("cluster-{cluster}"))
                .install_webhook(&format!("app-{turn}"), port);
        });
        let Layout { nodes, control_plane, .. } = &layouts[cluster];
        let rule = format!("ingress tcp {port} {control_plane}");
        while !bench.sim.has(nodes, &rule) {
            assert!(start.elapsed() < Duration::from_mins(1), "`{rule}` was never added");
            sleep(Duration::from_millis(5));
        }
        let took = start.elapsed();
        sleep(BETWEEN_INSTALLS.saturating_sub(took));
        took.as_secs_f64()
    };
    let wall = Some(percentile_99((0..INSTALLS).map(install).collect()));
    daemon.kill().unwrap();
    daemon.wait().unwrap();
    let work = "From a new webhook to its open port, 99th percentile";
    let cost = Cost { wall, calls: bench.sim.take_calls(), ..Cost::default() };
    vec![Row::new(work, cost).at_most(1.0, Seconds)]
}

/// A pass with nothing to do, with the `kubernetes` key and without it.
pub fn large_cluster() -> Vec<Row> {
    let bench = Bench::new();
    bench.sim.with(|aws| {
        workload::build(aws, NODE_GROUPS, 3);
        fill(aws.kubernetes("cluster-0"));
    });
    let plain = workload::config("all");
    let mut reading = plain.clone();
    reading["kubernetes"] = json!({});
    converge(&bench, &plain);
    let (without, with) = (once(&bench, &plain), once(&bench, &reading));
    let more = |of: fn(&Cost) -> Option<f64>| Some(of(&with)? - of(&without)?);
    let (wall, cpu, mib) = (more(|it| it.wall), more(|it| it.cpu), more(|it| it.mib));
    let work = "What 1,000 CRDs, 5,000 Services and 20 webhooks add to a pass";
    let row = Row::new(work, Cost { wall, cpu, mib, calls: with.calls });
    vec![row.at_most(0.0, Ec2Writes).at_most(1.0, Seconds).at_most(50.0, Mib)]
}

/// Each CRD has 20 kB of schema.
fn fill(cluster: &mut Kubernetes) {
    let field =
        |n| (format!("field{n}"), json!({"type": "string", "description": "x".repeat(150)}));
    let schema = json!({"type": "object", "properties": (0..100).map(field).collect::<Map<String, Value>>()});
    for n in 0..1000 {
        let spec = json!({"conversion": {"strategy": "None"}, "versions": [{"schema": {"openAPIV3Schema": schema}}]});
        let definition =
            json!({"metadata": {"name": format!("kind{n}.example.com")}, "spec": spec});
        cluster.apply("customresourcedefinitions", definition);
    }
    (0..4980).for_each(|n| cluster.add_service(&format!("app-{n}"), 8080));
    (0..20).for_each(|n| cluster.install_webhook(&format!("webhook-{n}"), 9000 + n));
}
