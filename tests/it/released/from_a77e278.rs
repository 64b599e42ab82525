//! The first passes after an upgrade from this release, on its files and its fleet.

use serde_json::Value;

use super::{FIRST, named, run_under};
use crate::harness::{Nodegate, Output};
use crate::sim::Sim;

/// Runs as one owner, under the policy that the upgrade guide says to print.
fn run(fleet: &(Sim, Nodegate), owner: &str, command: &[&str]) -> Output {
    let policy =
        fleet.1.run(&["--config", &format!("{owner}.yaml"), "iam-policy"]).success().json();
    run_under(&policy, fleet, owner, command)
}

#[test]
fn an_upgrade_revokes_nothing_and_adds_only_what_one_of_a_pools_own_groups_lacked() {
    let fleet @ (sim, _) = &FIRST.fleet();
    let before = sim.with(|aws| aws.clone());
    let mut added: Vec<Value> = Vec::new();
    for owner in ["platform", "data"] {
        let report = run(fleet, owner, &["--once"]).success().json();
        added.extend(report["changes"].as_array().unwrap().iter().cloned());
        assert_eq!(run(fleet, owner, &["--once"]).success().json()["changed"], false);
    }
    let mut after = sim.with(|aws| aws.clone());
    // The one change that it may make to a rule: the time of an expiring one goes on its claim.
    let rules = after.groups.values_mut().flat_map(|it| &mut it.rules);
    let timed =
        rules.flat_map(|it| it.tags.values_mut()).filter(|it| *it == "until:2099-01-31T00:00:00Z");
    timed.for_each(|claim| *claim = "1".into());
    added.retain(|change| change["expires"].is_null() || change["action"] != "update");
    assert_eq!(after.interfaces, before.interfaces);
    assert!(after.groups.keys().eq(before.groups.keys()));
    for (id, group) in &before.groups {
        assert!(
            after.groups[id].rules.starts_with(&group.rules),
            "{id} has lost or changed a rule"
        );
    }
    // The pool `db` has one own group for its nodes and one for its pods. The release used only one of
    // them for each rule.
    let added = added.iter().map(|change| {
        assert_eq!(
            (&change["action"], &change["cluster"]),
            (&"authorize".into(), &"module".into())
        );
        format!(
            "{} {} on {}",
            change["node_groups"][0].as_str().unwrap(),
            change["from_port"],
            change["security_group_id"].as_str().unwrap()
        )
    });
    let (pods, nodes) = ("sg-04c19f719d4e21366", "sg-0f0eccfc6ae1e2750");
    assert_eq!(
        added.collect::<Vec<_>>(),
        [(5432, pods), (22, nodes), (7946, nodes), (9000, nodes)]
            .map(|(port, group)| format!("db {port} on {group}"))
    );
}

#[test]
fn what_the_release_made_is_repaired_edited_and_released() {
    let fleet @ (sim, nodegate) = &FIRST.fleet();
    let ssh = "ingress tcp 22 10.60.192.0/28";
    let (nodes, attached, node) = sim.with(|aws| {
        let nodes = named(aws, "module-node");
        aws.remove_rule(&nodes, ssh);
        (nodes, named(aws, "nodegate-console-web"), aws.add_node("console", "web"))
    });
    for owner in ["platform", "data"] {
        run(fleet, owner, &["--once"]).success();
    }
    assert!(sim.has(&nodes, ssh) && sim.with(|aws| aws.primary(&node).groups.contains(&attached)));

    nodegate.write("platform.yaml", FIRST.file("platform.yaml").replace("8080", "8081"));
    run(fleet, "platform", &["--once"]).success();
    let web = ["8080", "8081"].map(|it| sim.has(&nodes, &format!("ingress tcp {it} 10.2.0.0/16")));
    assert_eq!(web, [false, true]);

    for owner in ["data", "platform"] {
        run(fleet, owner, &["release", "--yes", "--force"]).success();
    }
    let groups = sim.with(|aws| aws.groups.clone());
    assert!(!groups.contains_key(&attached));
    assert!(groups.values().flat_map(|it| &it.rules).all(|rule| rule.tags.is_empty()));
}

#[test]
fn under_the_released_policy_a_pass_names_the_action_that_it_lacks_and_removes_nothing() {
    let fleet @ (sim, nodegate) = &FIRST.fleet();
    nodegate.write("platform.yaml", FIRST.file("platform.yaml").replace("8080", "8081"));
    let pass = run_under(&FIRST.json("policies.json")["platform"], fleet, "platform", &["--once"]);
    pass.exits(1).says("allow ec2:DescribeInstances");
    assert_eq!(sim.count("ec2:Revoke*"), 0);
}
