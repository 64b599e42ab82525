//! `release`.

use super::{CLAIM, OPEN_EGRESS, OPEN_SSH, Scene, actions, approval, many};
use crate::harness::Output;
use crate::sim::tags;

const WEB: &str = "ingress tcp 80 10.0.0.0/8";

fn release(scene: &Scene, flags: &[&str]) -> Output {
    scene.nodegate.run_json(&[&["release"], flags].concat())
}

fn applied(count: u16) -> (Scene, String) {
    let (scene, group) = Scene::with_default();
    scene.declare(&many(count));
    scene.once().success();
    scene.sim.take_calls();
    (scene, group)
}

#[test]
fn it_removes_all_of_this_owners_rules_and_only_when_told_to() {
    let (scene, group) = applied(12);
    scene.edit(|aws| _ = aws.add_rule(&group, WEB).tag(CLAIM, "1").tag("nodegate/data/prod", "1"));
    scene.nodegate.run_with_input(&["release"], "yes\n").exits(1).says("--yes");
    let plan = release(&scene, &["--dry-run", "--yes"]).success();
    assert_eq!(scene.sim.writes().len(), 0);

    assert_eq!(release(&scene, &["--yes"]).success().json()["changes"], plan.json()["changes"]);
    assert_eq!(scene.sim.rules(&group), [OPEN_EGRESS, OPEN_SSH, WEB]);
    assert_eq!(scene.ours(&group).len(), 0);
}

#[test]
fn keeping_the_rules_deletes_only_our_claims_and_prints_the_ids() {
    let (scene, group) = applied(2);
    let id =
        scene.aws(|aws| aws.add_rule(&group, WEB).tag(CLAIM, "1").tag("team", "web").id.clone());
    let before = scene.sim.rules(&group);
    scene
        .nodegate
        .run(&["release", "--keep-rules", "--yes"])
        .success()
        .says(&format!("{id}  {group}"));
    assert_eq!((scene.sim.rules(&group), scene.ours(&group).len()), (before, 0));
    assert_eq!(scene.aws(|aws| aws.rule(&group, WEB).tags.clone()), tags(&[("team", "web")]));
}

#[test]
fn stranded_rules_are_left_by_a_pass_and_removed_on_request_even_of_a_deleted_cluster() {
    let (scene, group) = applied(1);
    let (dropped, orphan) = scene.aws(|aws| {
        let groups =
            (aws.add_group("old-template"), aws.add_group_in("vpc-0fff", "of-a-deleted-cluster"));
        aws.add_rule(&groups.0, WEB).tag(CLAIM, "1");
        aws.add_rule(&groups.1, WEB).tag("nodegate/platform/gone", "1");
        aws.add_rule(&groups.1, OPEN_SSH).tag("nodegate/platform-2/gone", "1");
        groups
    });
    scene.assert_converged();

    scene.edit(|aws| _ = aws.node_group("prod", "default").status("UPDATING"));
    let waiting = release(&scene, &["--stranded", "--yes", "--cluster", "prod"]).exits(1);
    assert_eq!(
        (waiting.codes("held"), actions(&waiting).len()),
        (vec!["node_group_updating".into()], 0)
    );
    scene.edit(|aws| _ = aws.node_group("prod", "default").status("ACTIVE"));

    assert_eq!(actions(&release(&scene, &["--stranded", "--yes"]).success()), ["revoke"; 2]);
    assert_eq!(
        (scene.sim.rules(&dropped).len(), scene.sim.rules(&orphan)),
        (0, vec![OPEN_SSH.into()])
    );
    assert_eq!(scene.ours(&group).len(), 1);
}

#[test]
fn the_egress_guard_applies() {
    let (scene, group) = applied(1);
    scene.edit(|aws| _ = aws.rule(&group, OPEN_EGRESS).tag(CLAIM, "1"));
    let held = release(&scene, &["--yes"]).exits(1);
    assert_eq!(held.codes("held"), ["egress_loss"]);
    assert!(scene.sim.has(&group, OPEN_EGRESS));
    release(&scene, &["--yes", "--approve", &approval(&held)]).success();
    assert_eq!(scene.sim.rules(&group), [OPEN_SSH]);
}

#[test]
fn a_rule_is_not_handed_over_to_an_owner_who_has_left_and_would_revoke_it() {
    let (scene, group) = applied(0);
    scene.edit(|aws| _ = aws.add_rule(&group, WEB).tag(CLAIM, "1").tag("nodegate/data/prod", "0"));
    release(&scene, &["--keep-rules", "--yes"])
        .exits(1)
        .says("owner `data` has given up its claim");
    assert_eq!(scene.ours(&group), [WEB]);
}

#[test]
fn nothing_is_stranded_while_a_node_groups_groups_are_unknown() {
    let scene = Scene::new();
    let group = scene.aws(|aws| aws.add_own_group_node_group("prod", "db"));
    scene.declare(&many(1));
    scene.once().success();
    scene.edit(|aws| aws.templates.clear());
    for flags in [&["--stranded", "--yes"][..], &["--stranded", "--yes", "--keep-rules"]] {
        assert_eq!(release(&scene, flags).exits(1).codes("held"), ["removal_in_doubt"]);
    }
    assert_eq!(scene.ours(&group).len(), 1);
}

#[test]
fn it_fails_if_it_finds_no_cluster_and_nothing_to_release() {
    let (scene, _) = applied(1);
    for settings in ["clusters: [prdo]", "regions: [eu-west-1]"] {
        scene.declare_with(settings, &many(1));
        for flags in [&["--yes"][..], &["--yes", "--keep-rules"], &["--yes", "--to", "next"]] {
            assert_eq!(release(&scene, flags).exits(1).codes("errors"), ["unknown_cluster"]);
        }
        release(&scene, &["--yes", "--stranded"]).success();
    }
}

#[test]
fn a_hold_on_leaving_points_to_keeping_the_rules_and_suggests_none_to_declare() {
    let (scene, group) = Scene::with_default();
    scene.edit(|aws| _ = aws.rule(&group, OPEN_EGRESS).tag(CLAIM, "1"));
    scene.declare(&[]);
    let held = release(&scene, &["--yes"]).exits(1).says("release --keep-rules");
    assert!(!held.stdout.contains("suggested_rules"), "{held}");
}
