//! Claims: other people's rules, adopting, and several owners on one group.

use super::{CLAIM, Scene, actions, config, rule, tcp};
use crate::harness::{Nodegate, wait_until};
use crate::sim::{Fault, Rule, tags};

const WEB: &str = "ingress tcp 80 10.0.0.0/8";
const DATA: &str = "nodegate/data/prod";

fn web(rest: &str) -> Vec<String> {
    vec![rule("web", "all", "ingress tcp 80", &format!("cidr_blocks: 10.0.0.0/8, {rest}"))]
}

fn live(scene: &Scene, group: &str) -> Rule {
    scene.aws(|aws| aws.rule(group, WEB).clone())
}

fn data_team(scene: &Scene, rules: &[String]) -> Nodegate {
    Nodegate::new(&scene.sim).config(&config("data", "", rules))
}

#[test]
fn someone_elses_equal_rule_counts_as_in_place_and_is_ours_only_once_adopted() {
    let (scene, group) = Scene::with_default();
    scene.edit(|aws| _ = aws.add_rule(&group, WEB).describe("by hand"));
    for rules in [web("description: ours"), vec![]] {
        scene.declare(&rules);
        scene.assert_converged();
    }
    let id = live(&scene, &group).id;
    scene.declare(&web("description: ours, adopt: true"));
    scene.apply(&[]).success();
    let adopted = live(&scene, &group);
    assert_eq!(
        (adopted.id, adopted.tags, adopted.description),
        (id, tags(&[(CLAIM, "1")]), Some("ours".into()))
    );
    scene.declare(&[]);
    assert_eq!(actions(&scene.apply(&[]).success()), ["revoke"]);
}

#[test]
fn adopt_leaves_the_rules_of_eks_and_of_controllers_alone() {
    let (scene, group) = Scene::with_default();
    scene.edit(|aws| {
        _ = aws.add_rule(&group, WEB).describe("elbv2.k8s.aws/targetGroupBinding=shared");
    });
    let eks = [
        tcp("ssh", "all", 22, "0.0.0.0/0"),
        rule("out", "all", "egress all", "cidr_blocks: 0.0.0.0/0"),
    ];
    scene.declare_with("adopt: true", &[&web("")[..], &eks].concat());
    scene.assert_converged();
}

#[test]
fn a_claim_with_an_unknown_value_is_left_alone_and_keeps_its_rule() {
    let (scene, group) = Scene::with_default();
    scene.edit(|aws| _ = aws.add_rule(&group, WEB).tag(CLAIM, "2"));
    for rules in [web("description: new, adopt: true"), vec![]] {
        scene.declare(&rules);
        scene.assert_converged();
    }
    scene.edit(|aws| _ = aws.rule(&group, WEB).tag(CLAIM, "1").tag(DATA, "2"));
    scene.apply(&[]).success();
    assert_eq!(live(&scene, &group).tags, tags(&[(CLAIM, "0"), (DATA, "2")]));
}

#[test]
fn a_shared_rule_stays_until_its_last_owner_leaves_and_keeps_its_description() {
    let (scene, group) = Scene::with_default();
    scene.declare(&web("description: first"));
    scene.apply(&[]).success();
    let data = data_team(&scene, &web("description: second"));
    assert_eq!(actions(&data.run_json(&["--once"]).success()), ["update"]);
    scene.assert_converged();
    assert_eq!(live(&scene, &group).description.as_deref(), Some("first"));

    scene.declare(&[]);
    assert_eq!(actions(&scene.apply(&[]).success()), ["update"]);
    assert_eq!(live(&scene, &group).tags, tags(&[(CLAIM, "0"), (DATA, "1")]));
    scene.assert_converged();
    assert_eq!(actions(&data_team(&scene, &[]).run_json(&["--once"]).success()), ["revoke"]);
}

#[test]
fn two_owners_who_leave_at_the_same_moment_do_not_leave_the_rule_open() {
    let (scene, group) = Scene::with_default();
    scene.edit(|aws| _ = aws.add_rule(&group, WEB).tag(CLAIM, "1").tag(DATA, "1"));
    scene.declare(&[]);
    let data = data_team(&scene, &[]);
    let gate = scene.sim.inject(Fault::on("ec2:CreateTags").hang());
    let both = [scene.nodegate.spawn(&["--once"]), data.spawn(&["--once"])];
    wait_until("both have decided to release", || gate.hits() >= 2);
    gate.lift();
    for owner in both {
        owner.wait().success();
    }
    assert!(!scene.sim.has(&group, WEB));
}

#[test]
fn claims_for_clusters_with_long_names_fit_a_tag_and_stay_apart() {
    let scene = Scene::new();
    let names = ["x", "y"].map(|last| format!("{}{last}", "c".repeat(99)));
    let groups = names.each_ref().map(|name| {
        scene.aws(|aws| (aws.add_cluster(name), aws.add_remote_access_node_group(name, "a")).1)
    });
    let owner = "o".repeat(32);
    scene.nodegate.set_config(&config(&owner, "clusters: [c*]", &web("")));
    scene.apply(&[]).success();
    scene.assert_converged();
    let keys = groups.each_ref().map(|group| live(&scene, group).tags.into_keys().next().unwrap());
    // Stored in users' accounts: the first 12 hex digits of the whole key's SHA-256.
    assert_eq!(keys[0], format!("nodegate/{owner}/{}-84cf9c345e0f", "c".repeat(73)));
    assert_ne!(keys[0], keys[1]);
    assert_eq!(
        actions(&scene.nodegate.run_json(&["release", "--stranded", "--yes"]).success()),
        [""; 0]
    );
}
