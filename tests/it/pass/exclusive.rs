//! Exclusive mode.

use super::{OPEN_EGRESS, OPEN_SSH, Scene, actions, rule, tcp};

#[test]
fn ssh_from_anywhere_goes_after_the_declared_rule_is_in_and_what_others_need_stays() {
    let (scene, group) = Scene::with_default();
    let spared = scene.aws(|aws| {
        let (elb, tagged, control) =
            (aws.add_group("k8s-elb-a1"), aws.add_group("alb"), aws.add_group("control"));
        aws.group(&tagged).tag("kubernetes.io/cluster/prod", "shared");
        aws.cluster("prod").control_plane_groups.push(control.clone());
        aws.add_rule(&group, "ingress tcp 1 10.0.0.0/8")
            .describe("elbv2.k8s.aws/targetGroupBinding=shared");
        aws.add_rule(&group, "ingress tcp 2 10.0.0.0/8")
            .describe("kubernetes.io/rule/nlb/health=a1");
        aws.add_rule(&group, "ingress tcp 3 10.0.0.0/8").tag("eks:eks-cluster-name", "prod");
        aws.add_rule(&group, "ingress tcp 4 10.0.0.0/8").tag("nodegate/data/prod", "1");
        aws.add_rule(&group, "ingress tcp 5 10.0.0.0/8").describe("break glass, 3 May");
        aws.add_rule(&group, "ingress tcp 9100 10.4.0.0/16");
        for peer in [&elb, &tagged, &control, &scene.shared, &group] {
            aws.add_rule(&group, &format!("ingress all {peer}"));
        }
        aws.add_rule(&scene.shared, "ingress tcp 6 10.0.0.0/8");
        let spared = aws.rules(&group);
        aws.add_rule(&group, "ingress tcp 9000-9200 10.0.0.0/8");
        spared
    });
    let exclusive = "exclusive: {ingress: true, keep: [{description: 'break glass*'}, \
                     {type: ingress, protocol: tcp, ports: [9100], cidr_blocks: [10.0.0.0/8]}]}";
    scene.declare_with(exclusive, &[tcp("ssh", "all", 22, "10.60.0.0/16")]);
    assert_eq!(actions(&scene.apply(&[]).success()), ["authorize", "revoke", "revoke"]);
    let expected: Vec<_> = spared
        .iter()
        .map(|it| if it == OPEN_SSH { "ingress tcp 22 10.60.0.0/16" } else { it })
        .collect();
    assert_eq!(scene.sim.rules(&group), expected);
    assert!(scene.sim.has(&scene.shared, "ingress tcp 6 10.0.0.0/8"));
    scene.assert_converged();
}

#[test]
fn ssh_from_anywhere_stays_while_its_replacement_cannot_be_added() {
    let (scene, group) = Scene::with_default();
    scene.declare_with(
        "exclusive: {ingress: true}",
        &[rule("ssh", "all", "ingress tcp 22", "source_security_group_id: sg-404")],
    );
    assert_eq!(
        scene.nodegate.run_json(&["--once", "--force"]).exits(1).codes("held"),
        ["replacement_missing"]
    );
    assert!(scene.sim.has(&group, OPEN_SSH));
}

#[test]
fn ssh_from_anywhere_stays_while_its_replacement_names_a_misspelt_node_group() {
    let (scene, group) = Scene::with_default();
    scene.declare_with("exclusive: {ingress: true}", &[tcp("ssh", "defualt", 22, "10.0.0.0/8")]);
    assert_eq!(scene.apply(&[]).exits(1).codes("held"), ["removal_in_doubt"]);
    assert!(scene.sim.has(&group, OPEN_SSH));
}

#[test]
fn selectors_try_it_on_a_few_and_never_on_a_group_that_others_carry() {
    let (scene, default) = Scene::with_default();
    let trial = scene.aws(|aws| {
        aws.add_rule(&scene.shared, "ingress tcp 6 10.0.0.0/8");
        aws.add_remote_access_node_group("prod", "trial")
    });
    scene.declare_with("exclusive: {ingress: true, shared: true, node_group: trial}", &[]);
    assert_eq!(actions(&scene.apply(&[]).success()), ["revoke"]);
    assert!(scene.sim.has(&default, OPEN_SSH) && !scene.sim.has(&trial, OPEN_SSH));
}

#[test]
fn restricting_an_own_group_warns_while_the_shared_one_allows_everything() {
    let (scene, group) = Scene::with_default();
    scene.declare_with(
        "exclusive: {egress: true}",
        &[rule("https", "all", "egress tcp 443", "cidr_blocks: 0.0.0.0/0")],
    );
    assert_eq!(
        scene.apply(&[]).success().says("exclusive.shared").codes("warnings"),
        ["no_effect"]
    );
    assert!(!scene.sim.has(&group, OPEN_EGRESS));
}

#[test]
fn the_lockdown_example_closes_egress_and_leaves_a_working_cluster() {
    let example = include_str!("../../../config/egress-lockdown.yaml");
    // With and without a node group that has only the cluster security group.
    for plain in [true, false] {
        let (scene, own) = Scene::with_default();
        if plain {
            scene.edit(|aws| _ = aws.add_node_group("prod", "plain"));
        }
        scene.nodegate.set_config(example);
        let pass = scene.apply(&[]);
        assert_eq!(pass.success().codes("warnings"), [""; 0]);
        let shared = &scene.shared;
        assert!(!scene.sim.has(&own, OPEN_EGRESS) && !scene.sim.has(shared, OPEN_EGRESS));
        let https = "egress tcp 443 0.0.0.0/0";
        assert!(scene.sim.has(&own, https) && scene.sim.has(shared, https));
        assert!(
            scene.sim.has(shared, &format!("egress all {shared}"))
                && scene.sim.has(shared, &format!("ingress all {shared}"))
        );
        scene.assert_converged();
    }
}

#[test]
fn a_description_to_keep_is_compared_as_it_is_written() {
    let (scene, group) = Scene::with_default();
    scene.edit(|aws| _ = aws.rule(&group, OPEN_SSH).describe("managed/by-terraform"));
    scene
        .declare_with("exclusive: {ingress: true, keep: {description: managed/by-terraform}}", &[]);
    assert_eq!(actions(&scene.once().success()), [""; 0]);
}
