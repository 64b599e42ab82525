//! Discover node groups, expand the rules, and apply only real differences.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::{OPEN_EGRESS, OPEN_SSH, Scene, actions, rule, tcp};
use crate::sim::{Call, Fault};

const SSH: &str = "ingress tcp 22 10.60.192.0/28";

#[test]
fn a_global_and_a_per_group_rule_make_three_and_spare_a_namesake_in_another_cluster() {
    let (scene, default) = Scene::with_default();
    let (second, namesake) = scene.aws(|aws| {
        aws.add_group_with_id("sg-12345", "app");
        aws.add_cluster("other");
        (
            aws.add_remote_access_node_group("prod", "node_group_2"),
            aws.add_remote_access_node_group("other", "default"),
        )
    });
    scene.nodegate.set_config(
        "owner: platform
clusters: [prod]
additional_nodegroup_sg_rules:
  ssh: {node_group: all, description: SSH, type: ingress, protocol: tcp, from_port: 22, to_port: 22, cidr_blocks: [10.60.192.0/28]}
  k8s: {node_group: default, type: ingress, protocol: tcp, from_port: 5432, to_port: 5432, source_security_group_id: sg-12345}
",
    );

    let report = scene.apply(&[]).success().json();
    assert_eq!(
        report["summary"],
        json!({"authorize": 3, "revoke": 0, "update": 0, "held": 0, "errors": 0})
    );
    let expected = json!({
        "action": "authorize", "account": "111111111111", "region": "us-east-1", "cluster": "prod",
        "node_groups": ["default"], "security_group_id": default, "group_kind": "own",
        "type": "ingress", "protocol": "tcp", "from_port": 22, "to_port": 22,
        "peer": "10.60.192.0/28", "description": "SSH", "rules": ["ssh"], "reason": "declared",
    });
    assert_eq!(report["changes"][0], expected);
    assert_eq!(scene.ours(&default), [SSH, "ingress tcp 5432 sg-12345"]);
    assert_eq!(scene.ours(&second), [SSH]);
    assert_eq!(scene.ours(&scene.shared), [""; 0]);
    scene.assert_converged();

    let third = scene.aws(|aws| aws.add_remote_access_node_group("prod", "later"));
    assert_eq!(actions(&scene.apply(&[]).success()), ["authorize"]);
    assert_eq!(scene.ours(&third), [SSH]);
    assert_eq!(scene.sim.rules(&namesake), [OPEN_EGRESS, OPEN_SSH]);
}

#[test]
fn thirty_five_rules_take_two_writes_and_fifty_more_passes_take_none() {
    let scene = Scene::new();
    let (group, admin) = scene
        .aws(|aws| (aws.add_own_group_node_group("prod", "default"), aws.add_group("1-admin")));
    let mut rules = vec![
        rule(
            "vpc",
            "all",
            "egress all",
            "from_port: all, to_port: all, cidr_blocks: 10.137.0.0/16",
        ),
        rule("ping", "all", "egress icmp", "from_port: -1, to_port: -1, cidr_blocks: 0.0.0.0/0"),
        rule("nrpe", "all", "ingress tcp 5666", "source_security_group_name: 1-admin"),
    ];
    rules.extend((1..=14).map(|n| tcp(&format!("in{n}"), "all", 8000 + n, "10.0.0.0/8")));
    rules.extend((1..=18).map(|n| {
        rule(&format!("out{n}"), "all", &format!("egress udp {n}"), "cidr_blocks: 192.0.2.0/24")
    }));
    scene.declare(&rules);

    scene.apply(&[]).success();
    let writes: Vec<_> = scene.sim.writes().into_iter().map(|call| call.action).collect();
    assert_eq!(writes.len(), 2, "{writes:?}");
    let applied = scene.sim.rules(&group);
    assert_eq!(applied.iter().filter(|rule| rule.starts_with("egress")).count(), 20);
    assert_eq!(applied.len(), 35);
    assert!(scene.sim.has(&group, &format!("ingress tcp 5666 {admin}")));
    assert!(
        scene.sim.has(&group, "egress all 10.137.0.0/16") && !scene.sim.has(&group, OPEN_EGRESS)
    );

    let lapses = Arc::new(AtomicUsize::new(0));
    let (seen, id) = (lapses.clone(), group.clone());
    let watch = scene.sim.inject(Fault::on("*").after(move |world, _| {
        seen.fetch_add(usize::from(world.home().rules(&id) != applied), Ordering::SeqCst);
    }));
    for _ in 0..50 {
        scene.assert_converged();
    }
    assert!(watch.hits() > 50);
    assert_eq!(lapses.load(Ordering::SeqCst), 0);
}

#[test]
fn every_page_is_followed_and_no_call_has_too_many_filter_values() {
    let scene = Scene::new();
    let groups: Vec<_> = scene.aws(|aws| {
        (0..205).map(|n| aws.add_remote_access_node_group("prod", &format!("ng{n}"))).collect()
    });
    scene.sim.configure(|it| (it.longest_page, it.empty_pages) = (Some(90), true));
    scene.declare_with("limits: {api_rate: 1000}", &[tcp("ssh", "all", 22, "10.60.192.0/28")]);
    assert_eq!(scene.once().success().json()["summary"]["authorize"], 205);
    assert!(groups.iter().all(|group| scene.ours(group) == [SSH]));
    scene.assert_converged();
}

#[test]
fn a_converged_region_costs_three_reads_of_ec2_however_many_clusters_it_has() {
    let (scene, _) = Scene::with_default();
    for name in ["a", "b", "c"] {
        scene.aws(|aws| (aws.add_cluster(name), aws.add_remote_access_node_group(name, "default")));
    }
    scene.declare_with("clusters: ['*']", &[tcp("ssh", "all", 22, "10.60.192.0/28")]);
    assert_eq!(actions(&scene.apply(&[]).success()).len(), 4);
    scene.assert_converged();
    assert_eq!(scene.sim.count("ec2:*"), 3);
}

#[test]
fn an_edit_adds_before_it_removes_and_reads_twice_in_between() {
    let (scene, group) = Scene::with_default();
    scene.declare(&[tcp("ssh", "all", 22, "10.1.0.0/16")]);
    scene.apply(&[]).success();
    scene.declare(&[tcp("ssh", "all", 22, "10.2.0.0/16")]);
    scene.sim.take_calls();
    assert_eq!(actions(&scene.once().success()), ["authorize", "revoke"]);

    let calls = scene.sim.take_calls();
    let watched = ["DescribeNodegroup", "DescribeSecurityGroupRules"];
    let mut order: Vec<_> = calls
        .iter()
        .filter(|it| it.is_write() || watched.contains(&it.operation()))
        .map(Call::operation)
        .collect();
    // The first two run side by side.
    order[..2].sort_unstable();
    let expected = [
        &watched[..],
        &["AuthorizeSecurityGroupIngress"],
        &watched,
        &["RevokeSecurityGroupIngress"],
    ];
    assert_eq!(order, expected.concat());
    assert_eq!(scene.sim.rules(&group), [OPEN_EGRESS, OPEN_SSH, "ingress tcp 22 10.2.0.0/16"]);
}
