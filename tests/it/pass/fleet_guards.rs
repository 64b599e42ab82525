//! Guards that look beyond one group: at a whole cluster, or at the whole fleet.

use super::{Scene, actions, approval, many, tcp};
use crate::sim::{Fault, REGION};

const NET: &str = "10.1.0.0/16";

#[test]
fn a_file_that_is_emptied_is_held_though_no_group_loses_more_than_the_limit() {
    let scene = Scene::new();
    let groups = scene
        .aws(|aws| ["a", "b", "c", "d"].map(|it| aws.add_remote_access_node_group("prod", it)));
    scene.declare(&many(10));
    scene.once().success();
    scene.declare(&many(5));
    assert_eq!(actions(&scene.apply(&[]).success()).len(), 20, "half may go");
    scene.declare(&[]);
    let pass = scene.apply(&[]).exits(1).says("20 of this owner's 20 rules in the cluster");
    assert_eq!(
        (pass.codes("held"), scene.ours(&groups[0]).len()),
        (vec!["mass_removal".into()], 5)
    );
    assert_eq!(actions(&scene.apply(&["--approve", &approval(&pass)]).success()).len(), 20);
}

#[test]
fn a_selector_is_judged_against_every_account_and_one_that_is_unread_is_no_proof() {
    const OTHER: &str = "222222222222";
    let scene = Scene::new();
    scene.edit(|aws| _ = aws.add_node_group("prod", "web-1"));
    scene.sim.with_at(OTHER, REGION, |aws| aws.add_cluster("prod"));
    let accounts = format!("accounts: {{role: nodegate, ids: ['111111111111', '{OTHER}']}}");
    scene.declare_with(
        &accounts,
        &[tcp("http", "web-1", 80, &format!("{NET}, allow_shared: true"))],
    );
    scene.once().success();
    scene.edit(|aws| {
        aws.delete_node_group("prod", "web-1").unwrap();
        aws.add_node_group("prod", "web-2");
    });
    assert_eq!(
        scene.apply(&[]).says("matches no node group anywhere").codes("held"),
        ["removal_in_doubt"]
    );

    scene.sim.with_at(OTHER, REGION, |aws| _ = aws.add_node_group("prod", "web-1"));
    let denial = scene.sim.inject(Fault::on("eks:*").account(OTHER).error("AccessDeniedException"));
    assert_eq!(
        scene.apply(&[]).says("(222222222222/us-east-1 could not)").codes("held"),
        ["selects_nothing"]
    );
    denial.lift();
    assert_eq!(actions(&scene.apply(&["--account", "111111111111"]).success()), ["revoke"]);
}

#[test]
fn a_label_region_or_cluster_that_matches_nothing_is_held_and_a_true_narrowing_is_not() {
    let (scene, group) = Scene::with_default();
    scene.aws(|aws| {
        (aws.add_cluster("staging"), aws.add_remote_access_node_group("staging", "default"))
    });
    let declare = |selector: &str| {
        scene.declare_with(
            "clusters: ['*']",
            &[tcp("http", "all", 80, &format!("{NET}, {selector}"))],
        );
    };
    declare("");
    scene.once().success();
    for selector in
        ["labels: {tier: wbe}", "region: us-eats-*", "cluster: prd*", "account: '999999999999'"]
    {
        declare(selector);
        assert_eq!(scene.apply(&[]).codes("held"), ["selects_nothing"; 2], "{selector}");
    }
    declare("cluster: [staging, prd*]");
    let pass = scene.apply(&["--cluster", "prod"]).says("`prd*` matches no cluster anywhere");
    assert_eq!(pass.codes("held"), ["selects_nothing"]);
    declare("cluster: staging");
    scene.apply(&["--cluster", "prod"]).success();
    assert_eq!(scene.ours(&group), [""; 0]);
}

#[test]
fn a_name_in_except_that_one_cluster_lacks_draws_a_warning_there() {
    let (scene, _) = Scene::with_default();
    scene.edit(|aws| {
        aws.add_remote_access_node_group("prod", "canary-2026");
        aws.add_cluster("staging");
        aws.add_node_group("staging", "canary");
    });
    scene.declare_with(
        "clusters: ['*']",
        &[tcp("http", "all", 80, &format!("{NET}, except: canary"))],
    );
    let warning = &scene.apply(&[]).success().json()["warnings"][0];
    assert_eq!(
        [&warning["code"], &warning["cluster"], &warning["node_groups"][0]],
        ["no_match", "prod", "canary-2026"]
    );
}

#[test]
fn release_leaves_a_cluster_that_another_file_may_manage() {
    let (scene, group) = Scene::with_default();
    scene.aws(|aws| (aws.add_cluster("staging"), aws.add_node("prod", "default")));
    scene.declare(&many(1));
    scene.once().success();
    scene.declare_with("clusters: [staging]", &many(1));
    scene.nodegate.run(&["release", "--yes"]).success();
    assert_eq!(scene.ours(&group).len(), 1);
    scene
        .nodegate
        .run_json(&["status"])
        .says("--stranded --cluster prod")
        .says("`default` still carry");
    scene.nodegate.run(&["release", "--yes", "--cluster", "prod"]).success();
    assert_eq!(scene.ours(&group).len(), 0);
}

#[test]
fn a_claim_for_a_deleted_cluster_keeps_no_rule_open_for_its_own_owner() {
    let (scene, group) = Scene::with_default();
    scene.edit(|aws| {
        for (port, key) in [(1, "nodegate/platform/gone"), (2, "nodegate/other/gone")] {
            aws.add_rule(&group, &format!("ingress tcp {port} {NET}"))
                .tag(super::CLAIM, "1")
                .tag(key, "1");
        }
    });
    scene.declare(&[]);
    scene.apply(&[]).success();
    assert_eq!(
        [1, 2].map(|it| scene.sim.has(&group, &format!("ingress tcp {it} {NET}"))),
        [false, true]
    );
}

#[test]
fn a_reference_to_a_cluster_that_is_being_deleted_goes_once_its_nodes_have() {
    let (scene, group) = Scene::with_default();
    let (theirs, node) = scene.aws(|aws| {
        let theirs = aws.add_cluster("old");
        (theirs.clone(), aws.add_self_managed_node("old", "vms", &[&theirs]))
    });
    let scrape = super::rule(
        "scrape",
        "all",
        "ingress tcp 9100",
        &format!("cluster: prod, source_security_group_id: {theirs}"),
    );
    scene.declare_with("clusters: ['*']", &[scrape]);
    scene.once().success();
    scene.edit(|aws| aws.cluster("old").status = "DELETING".into());
    scene.once().success();
    assert_eq!(scene.ours(&group).len(), 1);
    scene.edit(|aws| aws.end_node(&node));
    scene.once().success();
    assert_eq!(scene.ours(&group).len(), 0);
}
