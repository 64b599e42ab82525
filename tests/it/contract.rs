//! `contract`: the simulator keeps every assumption, and the suite leaves nothing behind.

use serde_json::Value;

use crate::harness::Nodegate;
use crate::sim::{Fault, Sim, VPC};

const RUN: [&str; 4] = ["contract", "--vpc", VPC, "--yes"];

/// Runs `test` beside a cluster, which must come through untouched.
fn beside_a_cluster(test: impl FnOnce(&Sim, &Nodegate)) {
    let sim = Sim::start();
    let theirs = sim.with(|aws| aws.add_cluster("prod"));
    let before = sim.with(|aws| aws.groups.clone());
    test(&sim, &Nodegate::new(&sim));
    assert_eq!(sim.with(|aws| aws.groups.clone()), before);
    assert!(!sim.writes().iter().any(|it| it.mentions(&theirs)));
}

fn with<'a>(results: &'a Value, result: &str) -> Vec<&'a Value> {
    let all = results["assumptions"].as_array().unwrap().iter();
    all.filter(|it| it["result"] == result).map(|it| &it["name"]).collect()
}

#[test]
fn every_assumption_holds_of_the_simulator() {
    beside_a_cluster(|_, nodegate| {
        insta::assert_snapshot!("contract", nodegate.run(&RUN).success().stdout);
    });
}

#[test]
fn it_does_nothing_unasked() {
    let nodegate = Nodegate::offline();
    nodegate.run(&RUN[..3]).exits(1).says("--yes");
    nodegate.run(&["contract", "--yes"]).exits(1).says("--vpc");
    nodegate.run(&["contract", "--vpc", VPC, "--dry-run"]).success().says("not tried");
}

#[test]
fn another_answer_differs_and_a_denial_proves_nothing() {
    beside_a_cluster(|sim, nodegate| {
        sim.inject(Fault::on("ec2:DeleteSecurityGroup").nth(1).error("InvalidParameterValue"));
        sim.inject(Fault::on("ec2:DeleteTags").error("UnauthorizedOperation"));
        let results = nodegate.run_json(&RUN).exits(1).json();
        assert_eq!(with(&results, "differs"), ["referenced"]);
        assert_eq!(with(&results, "not_tried"), ["claims"]);
    });
}

#[test]
fn a_lost_reply_or_an_interruption_leaves_no_group() {
    beside_a_cluster(|sim, nodegate| {
        sim.inject(Fault::on("ec2:CreateSecurityGroup").nth(2).lose_reply());
        nodegate.run(&RUN).exits(1).says("could not make a scratch group");
    });
    beside_a_cluster(|sim, nodegate| {
        let hang = sim.inject(Fault::on("ec2:CreateTags").hang());
        let running = nodegate.spawn(&RUN);
        running.wait_until("the suite is under way", || hang.hits() > 0);
        running.signal("INT");
        running.wait().exits(1).says("not tried");
    });
}

#[test]
fn a_group_that_cannot_be_removed_is_named() {
    let sim = Sim::start();
    sim.inject(Fault::on("ec2:DeleteSecurityGroup").error("UnauthorizedOperation"));
    let output = Nodegate::new(&sim).run(&RUN).exits(1);
    let left = sim.with(|aws| aws.groups.keys().cloned().collect::<Vec<_>>());
    assert_eq!(left.len(), 2);
    left.iter()
        .fold(output, |output, id| output.says(&format!("delete-security-group --group-id {id}")));
}
