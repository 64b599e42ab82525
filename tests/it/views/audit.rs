//! `explain` over a fleet.

use insta::assert_snapshot;

use super::{Prod, rule};
use crate::harness::{Nodegate, Output};
use crate::sim::{Fault, Sim, VPC};

fn ingress(output: &Output) -> Vec<String> {
    let json = output.json();
    let line = |it: &serde_json::Value| {
        format!("{} {}", it["name"], it["answers"][0]["verdict"]).replace('"', "")
    };
    json["node_groups"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn a_fleet_is_audited_without_a_configuration_and_what_is_unread_is_no_pass() {
    let sim = Sim::start();
    let open = sim.with(|aws| {
        aws.ipv6_vpcs.insert(VPC.into());
        let cluster = aws.add_cluster("prod");
        aws.add_cluster("test");
        let (ssh, gpu) =
            (aws.add_remote_access_node_group("test", "default"), aws.add_group("gpu"));
        aws.add_node_group("prod", "web");
        aws.add_karpenter_node("prod", "gpu", &[&cluster, &gpu]);
        aws.add_self_managed_node("prod", "legacy", &[&cluster]);
        aws.enable_auto_mode("prod", &["system"]);
        aws.add_rule(&cluster, "ingress tcp 22 10.0.0.0/8");
        aws.add_rule(&gpu, "ingress tcp 0-1024 203.0.113.7/32");
        [ssh, gpu]
    });
    let nodegate = Nodegate::new(&sim);
    let audit = [
        "explain",
        "all",
        "--cluster",
        "*",
        "--port",
        "22",
        "--peer",
        "internet",
        "--expect",
        "no",
    ];
    let output = nodegate.run(&audit).exits(1);
    assert_snapshot!("audit", output.stdout + &output.stderr);
    sim.with(|aws| {
        for group in &open {
            aws.group(group).rules.clear();
        }
    });
    nodegate.run(&audit).success();
    for fault in [
        Fault::on("ec2:DescribeInstances").error("UnauthorizedOperation"),
        Fault::on("eks:DescribeCluster").mentioning("test").error("AccessDeniedException"),
    ] {
        sim.inject(fault);
        nodegate.run(&audit).exits(1).says("access_denied");
        sim.lift_faults();
    }
    nodegate
        .run(&["explain", "all", "--cluster", "none-*", "--peer", "internet", "--expect", "no"])
        .exits(1);
    assert_eq!(sim.writes().len(), 0);
}

#[test]
fn between_pools_and_the_control_plane_both_ends_are_judged() {
    let prod = Prod::new();
    let lone = prod.sim.with(|aws| {
        let lone = aws.add_group("lone");
        aws.add_template_node_group("prod", "batch", &[&lone]);
        for name in ["batch", "db"] {
            aws.add_node("prod", name);
        }
        aws.add_rule(&prod.db, &format!("ingress tcp 5432 {lone}"));
        lone
    });
    let question = "explain db --port 5432 --protocol tcp --peer batch --expect yes";
    prod.show(question).exits(1).says("these nodes' groups allow it, but the other end's do not");
    prod.sim.with(|aws| _ = aws.add_rule(&lone, "egress tcp 5432 10.0.0.0/8"));
    prod.show(question).success();
    assert_eq!(
        ingress(&prod.show("explain all --port 10250 --peer eks/control-plane -o json")),
        ["batch no", "db yes", "default yes", "web yes"]
    );
    prod.show("explain db --peer bacth").exits(1).says("did you mean `batch`?");
}

#[test]
fn after_answers_for_the_state_that_the_plan_leaves() {
    let prod = Prod::new();
    prod.sim.with(|aws| aws.add_node("prod", "web"));
    prod.configure(&format!(
        "{}attach: true\n",
        rule("http", "web", 8080, "").replace("10.1.0.0/16", "192.0.2.0/24")
    ));
    let question = "explain w* --port 8080 --peer 192.0.2.1 -o json";
    assert_eq!(ingress(&prod.show(question)), ["web no"]);
    assert_eq!(ingress(&prod.show(&format!("{question} --after"))), ["web yes"]);
    prod.show("explain web --port 8080 --peer 192.0.2.1 --after").says("because of `http`");
}
