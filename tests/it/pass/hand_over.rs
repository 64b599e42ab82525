//! `release --to`: renaming an owner.

use super::shared_groups::with_a_copy_left_behind;
use super::{Scene, actions, config, for_group, tcp};
use crate::harness::Output;
use crate::iam::enforce;
use crate::sim::{Fault, Host};

fn hand_over(scene: &Scene) -> Output {
    scene.nodegate.run_json(&["release", "--to", "infra", "--yes"])
}

/// Each standing claim, with its group and rule.
fn claims(scene: &Scene) -> Vec<String> {
    let groups = scene.aws(|aws| aws.groups.clone());
    let rules = groups.values().flat_map(|group| group.rules.iter().map(move |rule| (group, rule)));
    let of_rule = |(group, rule): (&crate::sim::Group, &crate::sim::Rule)| {
        let standing = rule.tags.iter().filter(|(_, value)| *value != "0");
        standing
            .map(|(key, value)| format!("{} {} {key}={value}", group.id, rule.permission))
            .collect::<Vec<_>>()
    };
    rules.flat_map(of_rule).collect()
}

fn renamed(claims: &[String]) -> Vec<String> {
    claims.iter().map(|claim| claim.replace("platform", "infra")).collect()
}

/// A permanent rule, an expiring one, one on an outside group, and a grant. Gives the outside group.
fn with_every_source() -> (Scene, Vec<String>, String) {
    let (scene, _) = Scene::with_default();
    let (_, database) = scene.service("orders-db");
    scene.edit(|aws| _ = aws.group(&database).tag("nodegate/allow/infra", "true"));
    let rules = vec![
        tcp("ssh", "all", 22, "10.60.0.0/16"),
        tcp("vendor", "default", 8443, "192.0.2.7, expires: 2099-01-01"),
        for_group("orders", "orders-db", 5432, "source_node_group: default"),
    ];
    scene.declare(&rules);
    scene.once().success();
    let grant = "grant --node-group default --port 23 --peer 10.1.0.1 --for 1h --yes";
    scene.nodegate.run(&grant.split(' ').collect::<Vec<_>>()).success();
    scene.sim.take_calls();
    (scene, rules, database)
}

#[test]
fn the_new_owner_gets_each_claim_as_it_was_and_has_nothing_left_to_do() {
    let (scene, rules, _) = with_every_source();
    let before = claims(&scene);
    let policy = scene.nodegate.run(&["iam-policy", "--to", "infra"]).success().json();
    let denied = enforce(&scene.sim, &policy);
    assert_eq!(actions(&hand_over(&scene).success()), ["update"; 8]);
    assert_eq!((claims(&scene), denied.lock().unwrap().len()), (renamed(&before), 0));
    assert_eq!(hand_over(&scene).success().json()["changed"], false);

    scene.nodegate.set_config(&config("infra", "", &rules));
    scene.assert_converged();
    scene.nodegate.run(&["release", "--yes"]).success();
    assert_eq!(claims(&scene), [""; 0]);
}

#[test]
fn nodes_that_rely_on_a_copy_which_no_pass_would_make_again_keep_it() {
    let (scene, Some(node)) = with_a_copy_left_behind(true) else { unreachable!() };
    hand_over(&scene).success();
    scene.nodegate.set_config(&config("infra", "", &[tcp("ssh", "all", 22, "10.60.0.0/16")]));
    scene.assert_converged();
    assert!(scene.passes(&Host::outside("10.60.0.9"), &node, 22));
}

#[test]
fn nothing_is_handed_over_without_the_consent_of_an_outside_groups_keeper() {
    let (scene, _, database) = with_every_source();
    scene.edit(|aws| _ = aws.group(&database).tags.remove("nodegate/allow/infra"));
    let refused = hand_over(&scene).exits(1).says("nodegate/allow/infra");
    assert_eq!((refused.codes("held"), scene.sim.writes().len()), (vec!["no_consent".into()], 0));
    scene.nodegate.run(&["release", "--to", "platform", "--yes"]).exits(1).says("owner already");
}

#[test]
fn a_failure_at_any_write_leaves_every_rule_claimed_and_a_second_run_finishes() {
    let (scene, ..) = with_every_source();
    hand_over(&scene).success();
    for nth in 1..=scene.sim.writes().len() {
        let (scene, ..) = with_every_source();
        let before = claims(&scene);
        let fault =
            scene.sim.inject(Fault::on_writes().starting_at(nth).error("UnauthorizedOperation"));
        hand_over(&scene).exits(1);
        let now = claims(&scene);
        assert!(
            before
                .iter()
                .zip(renamed(&before))
                .all(|(old, new)| now.contains(old) || now.contains(&new))
        );
        fault.lift();
        hand_over(&scene).success();
        assert_eq!(claims(&scene), renamed(&before));
    }
}
