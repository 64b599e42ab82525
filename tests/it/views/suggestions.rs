//! The rules that a replay suggests, pasted into the file.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::flows::FIELDS;
use crate::harness::Nodegate;
use crate::sim::{Host, Sim};

const LOCKDOWN: &str = include_str!("../../../config/egress-lockdown.yaml");
const MAIL: &str = "198.51.100.25";

/// Plans a lockdown of every cluster against one mail from each of these nodes. Returns the suggested lines, which
/// it has pasted into the file.
fn paste_for_mail_from(
    sim: &Sim,
    nodegate: &Nodegate,
    file: &str,
    nodes: &[String],
) -> Vec<String> {
    let mut log = format!("{FIELDS}\n");
    for interface in nodes.iter().map(|node| sim.with(|aws| aws.primary(node).clone())) {
        writeln!(log, "{} {} {MAIL} 40001 25 6 ACCEPT", interface.id, interface.addresses[0])
            .unwrap();
    }
    nodegate.write("flows.log", log);
    nodegate.set_config(file);
    let plan =
        nodegate.run_json(&["plan", "--flows", "flows.log", "--cluster", "prod"]).exits(1).json();
    let lines: Vec<String> = serde_json::from_value(plan["flows"]["rules"].clone()).unwrap();
    nodegate
        .set_config(&file.replace("\nrules:\n", &format!("\nrules:\n  {}\n", lines.join("\n  "))));
    nodegate.run(&["validate"]).success();
    lines
}

#[test]
fn they_open_only_the_pools_and_the_cluster_that_they_were_made_for_whatever_those_are_named() {
    let sim = Sim::start();
    let pools = ["all", "123", "null", "web", "alb"];
    let nodes = sim.with(|aws| {
        ["prod", "test"].map(|cluster| {
            aws.add_cluster(cluster);
            pools.map(|pool| {
                aws.add_own_group_node_group(cluster, pool);
                aws.add_node(cluster, pool)
            })
        })
    });
    let nodegate = Nodegate::new(&sim);
    paste_for_mail_from(
        &sim,
        &nodegate,
        &LOCKDOWN.replace("[prod]", "[prod, test]"),
        &nodes[0][..3],
    );
    nodegate.run(&["--once"]).success();
    let sends_mail = |node: &String| {
        let host = sim.with(|aws| aws.primary(node).hosts().next().unwrap());
        sim.with(|aws| aws.passes(&host, &Host::outside(MAIL), ("tcp", 25)))
    };
    assert_eq!(
        nodes.each_ref().map(|it| it.each_ref().map(sends_mail)),
        [[true, true, true, false, false], [false; 5]]
    );
}

#[test]
fn a_thousand_pools_get_a_thousand_names() {
    let sim = Sim::start();
    let nodes: Vec<_> = sim.with(|aws| {
        let group = aws.add_cluster("prod");
        (0..1000)
            .map(|number| aws.add_karpenter_node("prod", &format!("pool-{number}"), &[&group]))
            .collect()
    });
    let file = format!("{LOCKDOWN}discovery: {{nodes: all}}\n");
    let lines = paste_for_mail_from(&sim, &Nodegate::new(&sim), &file, &nodes);
    let names: BTreeSet<_> = lines.iter().map(|line| line.split_once(':').unwrap().0).collect();
    assert_eq!(names.len(), 1000);
}

#[test]
fn they_obey_the_files_policies_or_say_which_forbids_them() {
    let sim = Sim::start();
    let nodes = sim.with(|aws| {
        aws.add_cluster("prod");
        ["web", "db"].map(|pool| {
            aws.add_own_group_node_group("prod", pool);
            aws.add_node("prod", pool)
        })
    });
    let policies = "policies:\n  described: {require_description: true}\n  no-mail: {node_group: db, type: egress, ports: 25, allow_only: [10.0.0.0/8]}\n";
    let lines =
        paste_for_mail_from(&sim, &Nodegate::new(&sim), &format!("{LOCKDOWN}{policies}"), &nodes);
    assert!(lines[0].contains("node_group: web") && lines[0].contains("description"), "{lines:?}");
    assert_eq!(
        lines[1..],
        [format!("# in prod, the policy `no-mail` forbids egress tcp 25 to {MAIL}/32")]
    );
}

#[test]
fn a_machine_that_shares_its_groups_is_admitted_by_its_address() {
    let sim = Sim::start();
    let (node, bastion) = sim.with(|aws| {
        aws.add_cluster("prod");
        let (web, default) =
            (aws.add_own_group_node_group("prod", "web"), aws.add_group("default"));
        aws.open_egress(&default);
        aws.add_rule(&web, "ingress tcp 22 10.0.0.0/16").tag("nodegate/platform/prod", "1");
        let [bastion, _] = ["bastion", "wiki"].map(|name| aws.add_instance(name, &[&default]));
        let node = aws.add_node("prod", "web");
        (aws.primary(&node).clone(), aws.primary(&bastion).addresses[0].clone())
    });
    let nodegate = Nodegate::new(&sim).config("owner: platform\nclusters: prod\nrules: {}\n");
    nodegate.write(
        "flows.log",
        format!("{FIELDS}\n{} {bastion} {} 40001 22 6 ACCEPT\n", node.id, node.addresses[0]),
    );
    nodegate
        .run(&["plan", "--flows", "flows.log"])
        .exits(1)
        .says(&format!("cidr_blocks: {bastion}/32}}"));
}
