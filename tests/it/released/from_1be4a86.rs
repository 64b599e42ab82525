//! The first passes after an upgrade from this release: its files, its IAM policy and its fleet. It
//! claimed `security_group` rules, and most grants, under the key for node groups.

use serde_json::Value;

use super::{SECOND, named, run_under};
use crate::harness::{Nodegate, Output};
use crate::sim::{Region, Sim, tags};

const KUBECTL: &str = "ingress tcp 443 10.60.192.0/28";
const GRANTED: &str = "ingress tcp 5433 10.60.192.7/32";

fn run(fleet: &(Sim, Nodegate), owner: &str, command: &[&str]) -> Output {
    run_under(&SECOND.json("policies.json")[owner], fleet, owner, command)
}

fn without_claims(mut aws: Region) -> Region {
    aws.groups.values_mut().flat_map(|group| &mut group.rules).for_each(|rule| rule.tags.clear());
    aws
}

/// Takes one rule out of `platform.yaml`.
fn delete(nodegate: &Nodegate, rule: &str) {
    let file = SECOND.file("platform.yaml");
    let lines = file.split_inclusive('\n').filter(|line| !line.starts_with(&format!("  {rule}:")));
    nodegate.write("platform.yaml", lines.collect::<String>());
}

#[test]
fn an_upgrade_only_moves_the_claims_of_rules_for_named_groups() {
    let fleet @ (sim, _) = &SECOND.fleet();
    let before = sim.with(|aws| aws.clone());
    let mut changes: Vec<Value> = Vec::new();
    for owner in ["platform", "data"] {
        run(fleet, owner, &["plan", "--detailed-exitcode"]).success();
        changes.extend(
            run(fleet, owner, &["--once"]).success().json()["changes"].as_array().unwrap().clone(),
        );
        assert_eq!(run(fleet, owner, &["--once"]).success().json()["changed"], false);
    }
    assert!(sim.writes().iter().all(|call| call.action == "ec2:CreateTags"));
    assert!(without_claims(sim.with(|aws| aws.clone())) == without_claims(before));
    assert!(
        changes.iter().all(|it| it["from_port"] == 443 || it["from_port"] == 5432),
        "{changes:#?}"
    );

    let claims =
        |group: &str, rule: &str| sim.with(|aws| aws.rule(&named(aws, group), rule).tags.clone());
    assert_eq!(
        claims("eks-cluster-sg-prod", KUBECTL),
        tags(&[("nodegate/platform/group/prod", "1"), ("nodegate/platform/prod", "0")])
    );
    assert_eq!(
        claims("eks-cluster-sg-prod", "ingress tcp 443 198.51.100.7/32"),
        tags(&[
            ("nodegate/platform/group/prod", "until:2099-01-31T00:00:00Z"),
            ("nodegate/platform/prod", "0")
        ])
    );
}

#[test]
fn a_rule_for_a_named_group_closes_when_it_is_deleted_before_or_after_the_first_pass() {
    for has_made_a_pass in [false, true] {
        for (rule, group, port) in [
            ("kubectl", "eks-cluster-sg-prod", "443 10.60"),
            ("reports", "orders-db", "5432 sg-0ddee"),
        ] {
            let fleet @ (sim, nodegate) = &SECOND.fleet();
            let is_open =
                || sim.with(|aws| aws.rules(&named(aws, group)).iter().any(|it| it.contains(port)));
            if has_made_a_pass {
                run(fleet, "platform", &["--once"]).success();
            }
            assert!(is_open());
            delete(nodegate, rule);
            run(fleet, "platform", &["--once"]).success();
            assert!(!is_open(), "{rule}");
        }
    }
}

#[test]
fn a_grant_under_the_old_key_lasts_until_its_time_or_its_end() {
    let end = "grant --cluster console --node-group db --port 5433 --peer 10.60.192.7 --end --yes";
    for is_ended in [false, true] {
        let fleet @ (sim, _) = &SECOND.fleet();
        let group = sim.with(|aws| named(aws, "console-db-nodes"));
        run(fleet, "platform", &["--once"]).success();
        assert!(sim.has(&group, GRANTED));
        if is_ended {
            run(fleet, "platform", &end.split(' ').collect::<Vec<_>>()).success();
        } else {
            sim.with(|aws| {
                _ = aws
                    .rule(&group, GRANTED)
                    .tag("nodegate/platform/console", "grant:2020-01-01T00:00:00Z");
            });
            run(fleet, "platform", &["--once"]).success();
        }
        assert!(!sim.has(&group, GRANTED));
    }
}

#[test]
fn the_released_policy_serves_for_repairs_and_for_leaving() {
    let fleet @ (sim, _) = &SECOND.fleet();
    let cluster_group = sim.with(|aws| named(aws, "eks-cluster-sg-prod"));
    sim.with(|aws| aws.remove_rule(&cluster_group, KUBECTL));
    run(fleet, "platform", &["--once"]).success();
    assert!(sim.has(&cluster_group, KUBECTL));
    for owner in ["data", "platform"] {
        run(fleet, owner, &["release", "--yes", "--force"]).success();
    }
    assert!(
        sim.with(|aws| aws
            .groups
            .values()
            .flat_map(|it| &it.rules)
            .all(|rule| rule.tags.is_empty()))
    );
}
