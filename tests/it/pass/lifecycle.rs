//! Node groups that are being created, updated and deleted; pausing; waiting.

use super::{CLAIM, Scene, actions, many, rule, tcp};
use crate::sim::Fault;

fn creating(scene: &Scene, name: &str) {
    scene.edit(|aws| aws.add_node_group("prod", name).status("CREATING").remote_access = true);
}

#[test]
fn a_node_group_in_the_making_is_no_error_and_gets_its_rules_once_its_group_exists() {
    let scene = Scene::new();
    creating(&scene, "new");
    scene.declare(&many(1));
    let pass = scene.apply(&[]).success();
    assert_eq!(
        (actions(&pass).len(), pass.codes("warnings")),
        (0, vec!["node_group_creating".into()])
    );

    let group = scene.aws(|aws| aws.add_remote_access_node_group("prod", "new"));
    scene.apply(&[]).success();
    assert_eq!((scene.ours(&group).len(), scene.ours(&scene.shared).len()), (1, 0));
}

#[test]
fn shared_groups_wait_for_an_update_to_end_and_own_groups_do_not() {
    let (scene, own) = Scene::with_default();
    scene.edit(|aws| _ = aws.add_node_group("prod", "plain"));
    scene.declare(&many(1));
    scene.apply(&[]).success();

    scene.edit(|aws| _ = aws.node_group("prod", "default").status("UPDATING"));
    scene.declare(&[]);
    assert_eq!(scene.apply(&["--force"]).exits(1).codes("held"), ["node_group_updating"]);
    assert_eq!((scene.ours(&own).len(), scene.ours(&scene.shared).len()), (0, 1));
    scene.edit(|aws| _ = aws.node_group("prod", "default").status("ACTIVE"));
    assert_eq!(actions(&scene.apply(&[]).success()), ["revoke"]);
}

#[test]
fn references_to_a_node_group_go_once_it_has_drained_wherever_they_are() {
    let (scene, db) = Scene::with_default();
    let (web, node, remote, stranded) = scene.aws(|aws| {
        let web = aws.add_remote_access_node_group("prod", "web");
        aws.add_cluster("staging");
        let stranded = aws.add_group("no-longer-carried");
        aws.add_rule(&stranded, &format!("ingress tcp 1 {web}")).tag(CLAIM, "1");
        (
            web,
            aws.add_node("prod", "web"),
            aws.add_remote_access_node_group("staging", "default"),
            stranded,
        )
    });
    let ports: Vec<_> = (1..=12).map(|port: u8| port.to_string()).collect();
    let rules = [
        rule(
            "by-name",
            "default",
            &format!("ingress tcp {}", ports.join(",")),
            "source_node_group: web, cluster: prod",
        ),
        rule(
            "by-id",
            "default",
            "ingress tcp 80",
            &format!("source_security_group_id: {web}, cluster: staging"),
        ),
        tcp("own", "web", 80, "10.0.0.0/8"),
    ];
    scene.declare_with("clusters: [prod, staging]", &rules);
    scene.apply(&[]).success();

    scene.edit(|aws| _ = aws.node_group("prod", "web").status("DELETING"));
    scene.assert_converged();
    scene.edit(|aws| aws.end_node(&node));
    assert_eq!(actions(&scene.apply(&["--cluster", "staging"]).success()), ["revoke"]);
    assert_eq!(actions(&scene.apply(&[]).success()), ["revoke"; 13]);
    assert!(
        [&db, &remote, &stranded].iter().all(|group| !scene
            .sim
            .rules(group)
            .concat()
            .contains(&web))
    );
    assert_eq!(scene.ours(&web), ["ingress tcp 80 10.0.0.0/8"]);
    scene.assert_converged();
    assert!(scene.aws(|aws| aws.delete_node_group("prod", "web")).is_ok());
}

#[test]
fn a_failed_deletion_loses_its_references_once_no_interface_that_carries_the_group_is_in_use() {
    let (scene, db) = Scene::with_default();
    let (web, node) = scene
        .aws(|aws| (aws.add_remote_access_node_group("prod", "web"), aws.add_node("prod", "web")));
    scene.declare(&[rule("db", "default", "ingress tcp 5432", "source_node_group: web")]);
    scene.apply(&[]).success();
    scene.edit(|aws| _ = aws.node_group("prod", "web").status("DELETE_FAILED"));
    scene.assert_converged();

    scene.edit(|aws| {
        aws.end_node(&node);
        aws.add_interface(crate::sim::VPC, None, [web].into());
    });
    assert_eq!(actions(&scene.apply(&[]).success()), ["revoke"]);
    assert_eq!(scene.ours(&db).len(), 0);
}

#[test]
fn a_paused_cluster_is_watched_and_not_written_to() {
    let (scene, _) = Scene::with_default();
    scene.declare_with("paused: [prod]", &many(1));
    assert_eq!(
        scene.apply(&["--force"]).exits(1).says("1 change waiting").codes("held"),
        ["paused"]
    );
    assert_eq!(scene.sim.writes().len(), 0);
    scene.declare_with("paused: [prod]", &[]);
    scene.assert_converged();
}

#[test]
fn a_misspelt_pause_holds_the_cluster_that_it_was_meant_for_and_no_other() {
    let (scene, group) = Scene::with_default();
    scene.declare_with("paused: [prd]", &many(1));
    assert_eq!(scene.apply(&[]).exits(1).says("did you mean `prod`?").codes("held"), ["paused"]);
    assert_eq!(scene.ours(&group).len(), 0);
    scene.edit(|aws| _ = aws.add_cluster("prd"));
    assert_eq!(actions(&scene.apply(&[]).success()), ["authorize"]);
}

#[test]
fn waiting_ends_when_the_named_node_groups_are_there_and_reports_every_passs_changes() {
    let (scene, _) = Scene::with_default();
    scene.declare_with("interval: 1s", &[tcp("web", "[default, late]", 80, "10.0.0.0/8")]);
    scene.sim.inject(Fault::on("eks:ListClusters").nth(2).before(|world, _| {
        world.home().add_remote_access_node_group("prod", "late");
        world.home().node_group("prod", "late").status("CREATING");
    }));
    scene.sim.inject(Fault::on("eks:ListClusters").nth(3).before(|world, _| {
        world.home().node_group("prod", "late").status("ACTIVE");
    }));
    assert_eq!(
        actions(&scene.nodegate.run_json(&["--once", "--wait", "15m"]).success()),
        ["authorize"; 2]
    );
    assert_eq!(scene.sim.count("eks:ListClusters"), 3);
}

#[test]
fn waiting_gives_up_and_names_what_it_waited_for() {
    let scene = Scene::new();
    creating(&scene, "slow");
    scene.declare(&many(1));
    let pass = scene
        .nodegate
        .run_json(&["--once", "--wait", "1s"])
        .exits(1)
        .says("prod/slow is being created");
    assert_eq!(pass.codes("errors"), ["wait_timeout"]);
}

#[test]
fn old_nodes_of_a_peer_keep_their_access_until_its_update_ends() {
    let (scene, db) = Scene::with_default();
    let old = scene.aws(|aws| aws.add_own_group_node_group("prod", "web"));
    scene.declare(&[rule("db", "default", "ingress tcp 5432", "source_node_group: web")]);
    scene.apply(&[]).success();

    let new = scene.aws(|aws| {
        let new = aws.add_group("web-2");
        aws.group(&new).tag("nodegate/node-group", "web");
        aws.add_template_node_group("prod", "web", &[&new]);
        aws.node_group("prod", "web").status("UPDATING");
        new
    });
    assert_eq!(scene.apply(&[]).exits(1).codes("held"), ["node_group_updating"]);
    assert!(scene.sim.has(&db, &format!("ingress tcp 5432 {old}")));
    scene.edit(|aws| _ = aws.node_group("prod", "web").status("ACTIVE"));
    scene.apply(&[]).success();
    assert_eq!(scene.ours(&db), [format!("ingress tcp 5432 {new}")]);
}

#[test]
fn a_draining_node_group_keeps_a_rule_whose_replacement_it_will_not_get() {
    let (scene, group) = Scene::with_default();
    scene.aws(|aws| aws.add_node("prod", "default"));
    scene.declare(&[tcp("ssh", "all", 22, "10.1.0.0/16")]);
    scene.apply(&[]).success();
    scene.edit(|aws| _ = aws.node_group("prod", "default").status("DELETING"));
    scene.declare(&[tcp("ssh", "all", 22, "10.2.0.0/16")]);
    assert_eq!(scene.apply(&[]).exits(1).codes("held"), ["replacement_missing"]);
    assert_eq!(scene.ours(&group), ["ingress tcp 22 10.1.0.0/16"]);
}

#[test]
fn a_peer_in_the_making_is_reported() {
    let (scene, _) = Scene::with_default();
    creating(&scene, "web");
    scene.declare(&[rule("db", "default", "ingress tcp 5432", "source_node_group: web")]);
    assert_eq!(scene.apply(&[]).success().codes("warnings"), ["node_group_creating"]);
}

#[test]
fn waiting_outlasts_a_first_pass_that_fails() {
    let (scene, group) = Scene::with_default();
    scene.declare(&many(1));
    scene.sim.inject(Fault::on("eks:ListClusters").times(3).error("InternalError"));
    scene.nodegate.run(&["--once", "--wait", "15m"]).success();
    assert_eq!(scene.ours(&group).len(), 1);
}
