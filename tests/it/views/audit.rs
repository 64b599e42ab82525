//! `explain` over a fleet.

use std::collections::BTreeMap;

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
    prod.show(question).exits(1).says("the other end does not allow it: batch");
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

const AUDIT: &str = "explain all --cluster * --port 22 --peer internet --expect no";

#[test]
fn an_audit_fails_if_the_configuration_leaves_out_a_cluster_that_it_asks_about() {
    let prod = Prod::new();
    prod.sim.with(|aws| {
        aws.remove_rule(&prod.default, "ingress tcp 22 0.0.0.0/0");
    });
    prod.show(AUDIT).success();
    prod.sim.with(|aws| {
        aws.add_cluster("lab");
        aws.add_remote_access_node_group("lab", "open");
    });
    prod.show(AUDIT).exits(1).says("matches lab");
    prod.show("status --cluster *").exits(1).says("matches lab");
    prod.show("explain all --cluster *").success().says("matches lab");
}

#[test]
fn an_audit_judges_the_groups_of_pools_that_have_no_node() {
    let sim = Sim::start();
    let groups = sim.with(|aws| {
        let layout = aws.add_eksctl_cluster("prod");
        aws.add_node_group("prod", "web");
        let karpenter = aws.add_group("karpenter-nodes");
        aws.offer_to_karpenter("prod", &karpenter);
        [
            ("karpenter/*", karpenter),
            ("self-managed/legacy", aws.add_eksctl_group("prod", &layout, "legacy")),
        ]
    });
    let (nodegate, audit) = (Nodegate::new(&sim), AUDIT.split(' ').collect::<Vec<_>>());
    for has_a_file in [false, true] {
        if has_a_file {
            nodegate.set_config("owner: platform\nclusters: prod\nrules: {}\n");
        }
        for (pool, group) in &groups {
            nodegate.run(&audit).success();
            sim.with(|aws| _ = aws.add_rule(group, "ingress tcp 22 0.0.0.0/0"));
            nodegate.run(&audit).exits(1).says(&format!("is not `no` for {pool}"));
            sim.with(|aws| aws.remove_rule(group, "ingress tcp 22 0.0.0.0/0"));
        }
    }
}

#[test]
fn csv_has_a_row_for_each_rule_and_pool_and_no_cell_that_a_spreadsheet_would_run() {
    let prod = Prod::applied(&rule("vendor", "db", 8443, "expires: 2099-01-01"));
    let formulas = ["=cmd()", "+1", "-1+1", "@SUM(A1)", " =1", "a;=1,\"b\"", "\t=1"];
    prod.sim.with(|aws| {
        for (port, formula) in (1..).zip(formulas) {
            aws.add_rule(&prod.db, &format!("ingress tcp {port} 10.0.0.0/8")).describe(formula);
        }
        aws.add_rule(&prod.db, "ingress icmp -1/-1 10.0.0.0/8");
    });
    let csv = prod.nodegate.run(&["explain", "all", "-o", "csv"]).success().stdout;
    let rows: Vec<BTreeMap<String, String>> =
        csv::Reader::from_reader(csv.as_bytes()).deserialize().map(Result::unwrap).collect();
    let json = prod.show("explain all -o json").json();
    let rules = json["node_groups"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["rules"].as_array().unwrap().len());
    assert_eq!(rows.len(), rules.sum::<usize>());

    let vendor = rows.iter().find(|row| row["from_port"] == "8443").unwrap();
    let cells = ["node_group", "owner", "source", "declaration", "declared_at", "expires"]
        .map(|key| &vendor[key]);
    assert_eq!(
        cells,
        ["db", "platform", "node_group", "vendor", "nodegate.yaml:17", "2099-01-01T00:00:00Z"]
    );
    vendor["time"].parse::<jiff::Timestamp>().unwrap();
    let descriptions: Vec<_> = (1..=7).map(|port| &rows.iter().find(|row| row["from_port"] == port.to_string()).unwrap()["description"]).collect();
    assert_eq!(
        descriptions,
        ["'=cmd()", "'+1", "'-1+1", "'@SUM(A1)", "' =1", "a;=1,\"b\"", "\\t=1"]
    );
    assert!(rows.iter().any(|row| row["from_port"] == "-1"));
    prod.nodegate.run(&["plan", "-o", "csv"]).exits(1).says("only `explain`");
}
