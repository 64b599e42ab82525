//! The first passes after an upgrade: the release's files, its IAM policy and its fleet.

use serde_json::Value;

use super::{fleet, frozen_json};
use crate::harness::{Nodegate, Output};
use crate::iam::enforce;
use crate::sim::{Region, Sim};

/// Runs as one owner, under the policy that the release printed for that owner's file.
fn run(sim: &Sim, nodegate: &Nodegate, owner: &str, command: &[&str]) -> Output {
    let file = format!("{owner}.yaml");
    let denied = enforce(sim, &frozen_json("policies.json")[owner]);
    let output = nodegate.run_json(&[&["--config", &file], command].concat());
    sim.lift_faults();
    assert_eq!(*denied.lock().unwrap(), [""; 0], "the policy's conditions forbid these");
    output
}

fn named(aws: &Region, name: &str) -> String {
    aws.groups.values().find(|it| it.name.starts_with(name)).unwrap().id.clone()
}

#[test]
fn an_upgrade_revokes_nothing_adds_only_what_some_interface_lacked_and_exits_as_before() {
    let (sim, nodegate) = fleet();
    let before = sim.with(|aws| aws.clone());
    let mut added: Vec<Value> = Vec::new();
    for owner in ["platform", "data"] {
        let report = run(&sim, &nodegate, owner, &["--once"]).success().json();
        added.extend(report["changes"].as_array().unwrap().iter().cloned());
        assert_eq!(run(&sim, &nodegate, owner, &["--once"]).success().json()["changed"], false);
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
    for change in added {
        assert_eq!(change["action"], "authorize");
        let group = change["security_group_id"].as_str().unwrap();
        let has_it = |id: &String| {
            let peer = if change["peer"] == group { id } else { change["peer"].as_str().unwrap() };
            let mut permissions = before.groups[id].rules.iter().map(|it| &it.permission);
            permissions.any(|it| change["from_port"] == it.from && it.peer == peer)
        };
        let mut carriers = before.interfaces.values().filter(|it| it.groups.contains(group));
        assert!(carriers.any(|it| !it.groups.iter().any(has_it)), "nothing lacked {change}");
    }
}

#[test]
fn the_released_policy_still_serves_for_repairs_edits_and_leaving() {
    let (sim, nodegate) = fleet();
    let ssh = "ingress tcp 22 10.60.192.0/28";
    let (nodes, attached, node) = sim.with(|aws| {
        let nodes = named(aws, "module-node");
        aws.remove_rule(&nodes, ssh);
        (nodes, named(aws, "nodegate-console-web"), aws.add_node("console", "web"))
    });
    for owner in ["platform", "data"] {
        run(&sim, &nodegate, owner, &["--once"]).success();
    }
    assert!(sim.has(&nodes, ssh) && sim.with(|aws| aws.primary(&node).groups.contains(&attached)));

    nodegate.write("platform.yaml", super::frozen("platform.yaml").replace("8080", "8081"));
    run(&sim, &nodegate, "platform", &["--once"]).success();
    let web = ["8080", "8081"].map(|it| sim.has(&nodes, &format!("ingress tcp {it} 10.2.0.0/16")));
    assert_eq!(web, [false, true]);

    for owner in ["data", "platform"] {
        run(&sim, &nodegate, owner, &["release", "--yes", "--force"]).success();
    }
    let groups = sim.with(|aws| aws.groups.clone());
    assert!(!groups.contains_key(&attached));
    assert!(groups.values().flat_map(|it| &it.rules).all(|rule| rule.tags.is_empty()));
}

#[test]
fn a_description_is_mended_under_the_released_policy_and_a_denial_names_todays_action() {
    let (sim, nodegate) = fleet();
    run(&sim, &nodegate, "platform", &["--once"]).success();
    let ssh = "ingress tcp 22 10.60.192.0/28";
    let nodes = sim.with(|aws| named(aws, "module-node"));
    let description = || sim.with(|aws| aws.rule(&nodes, ssh).description.clone());
    let declared = description();
    sim.with(|aws| _ = aws.rule(&nodes, ssh).describe("edited"));

    sim.inject(crate::sim::Fault::on_writes().error("UnauthorizedOperation"));
    let denied = nodegate.run(&["--config", "platform.yaml", "--once"]).exits(1);
    denied.says("allow ec2:UpdateSecurityGroupRuleDescriptionsIngress");
    sim.lift_faults();

    run(&sim, &nodegate, "platform", &["--once"]).success();
    assert_eq!(description(), declared);
}
