//! Rules with `security_group`, and peers that are named without an id.

use super::{OPEN_EGRESS, Scene, actions, approval, rule};
use crate::sim::{ACCOUNT, Fault};

fn admits(group: &str, peer: &str) -> String {
    format!("  db: {{security_group: {group}, type: ingress, protocol: tcp, ports: 5432, {peer}}}")
}

fn add_pools(scene: &Scene, names: &[&str]) {
    for name in names {
        scene.edit(|aws| {
            aws.add_node_group("prod", name);
            aws.add_node("prod", name);
        });
    }
}

#[test]
fn a_database_admits_blue_and_then_green_with_no_edit_and_never_batch() {
    let scene = Scene::new();
    add_pools(&scene, &["web-blue", "batch"]);
    let (database, group) = scene.service("orders-db");
    scene.edit(|aws| _ = aws.add_rule(&group, "ingress tcp 5432 192.0.2.0/24"));
    let (before, groups) = (scene.sim.rules(&group), scene.aws(|aws| aws.groups.len()));
    let reaches = |name| scene.passes(&scene.node(name), &database, 5432);
    let settings = "attach: true\nexclusive: {ingress: true}";
    scene.declare_with(settings, &[admits("orders-db", "source_node_group: web-*")]);
    scene.nodegate.run(&["plan"]).success().says("(outside)");
    scene.once().success();
    assert_eq!(["web-blue", "batch"].map(reaches), [true, false]);

    add_pools(&scene, &["web-green"]);
    scene.once().success();
    assert_eq!(["web-blue", "web-green", "batch"].map(reaches), [true, true, false]);
    let status = scene.nodegate.run_json(&["status"]).success().json();
    assert_eq!(status["clusters"][0]["security_groups"][0]["in_place"], 2);
    scene
        .nodegate
        .run(&["explain", "web-green", "--port", "5432"])
        .success()
        .says(&format!("orders-db ({group}): ingress tcp 5432"));

    scene.aws(|aws| aws.delete_node_group("prod", "web-blue").unwrap());
    assert_eq!(actions(&scene.apply(&[]).success()), ["revoke", "delete_group"]);
    assert_eq!(["web-green", "batch"].map(reaches), [true, false]);
    scene.assert_converged();

    scene.declare_with(settings, &[]);
    scene.once().success();
    assert_eq!((scene.sim.rules(&group), scene.aws(|aws| aws.groups.len())), (before, groups));
}

#[test]
fn a_group_that_may_not_take_the_rule_is_left_untouched_with_the_cause() {
    let (scene, _) = Scene::with_default();
    let [(_, good), (_, theirs), (_, far), (_, refused), ..] =
        ["good", "theirs", "far", "refused", "twin", "twin"].map(|it| scene.service(it));
    scene.edit(|aws| {
        aws.add_group("silent");
        aws.group(&theirs).tags = crate::sim::tags(&[("nodegate/allow/other", "true")]);
        aws.group(&refused).tag("nodegate/allow/platform", "False");
        aws.group(&far).vpc = "vpc-0ffa".into();
    });
    let (ours, mixed) = (
        "source_node_group: default",
        format!("source_node_group: default, source_security_group_id: {theirs}"),
    );
    for (group, peer, code, cause) in [
        ("silent", ours, "no_consent", "Key=nodegate/allow/platform"),
        ("refused", ours, "no_consent", "no consent"),
        ("theirs", ours, "no_consent", "only for other"),
        (&far, ours, "group_missing", "VPC has no such group"),
        ("twin", ours, "group_missing", "several groups"),
        (&good, &mixed, "peer_unresolved", "none of the cluster's groups"),
    ] {
        scene.declare(&[admits(group, peer)]);
        assert_eq!(scene.apply(&[]).exits(1).says(cause).codes("held"), [code]);
        assert_eq!(scene.sim.writes().len(), 0);
    }
    for peer in ["cidr_blocks: 10.0.0.0/8", "self: true", "prefix_list_names: offices"] {
        scene.declare(&[admits("good", peer)]);
        scene.nodegate.run(&["validate"]).exits(1).says("only the cluster's own security groups");
    }
    scene.declare(&[admits("good", "node_group: all, source_control_plane: true")]);
    scene
        .nodegate
        .run(&["validate"])
        .exits(1)
        .says("`node_group` cannot be combined with `security_group`");
}

#[test]
fn a_slip_in_the_name_or_the_glob_and_a_withdrawn_consent_remove_nothing() {
    let (scene, _) = Scene::with_default();
    let (_, group) = scene.service("orders-db");
    scene.declare(&[admits("orders-db", "source_node_group: def*")]);
    scene.apply(&[]).success();
    scene.declare(&[admits("order-db", "source_node_group: def*")]);
    assert_eq!(scene.apply(&[]).codes("held"), ["replacement_missing", "group_missing"]);
    scene.declare(&[admits("orders-db", "source_node_group: dfe*")]);
    assert_eq!(scene.apply(&[]).codes("held"), ["selects_nothing"]);

    scene.edit(|aws| aws.group(&group).tags.clear());
    scene.declare(&[admits("orders-db", "source_control_plane: true")]);
    assert_eq!(scene.apply(&[]).codes("held"), ["no_consent"]);
    scene.declare(&[]);
    scene.assert_converged();
    assert_eq!(scene.nodegate.run_json(&["status"]).codes("warnings"), ["stranded"]);
    scene.nodegate.run(&["release", "--stranded", "--yes"]).success();
    assert_eq!(scene.sim.rules(&group), [""; 0]);
}

#[test]
fn a_shared_group_stands_for_a_peer_only_with_allow_shared_and_policies_and_quotas_count() {
    let scene = Scene::new();
    add_pools(&scene, &["web"]);
    let (_, group) = scene.service("orders-db");
    scene.declare(&[admits("orders-db", "source_node_group: web")]);
    assert_eq!(scene.apply(&[]).says("allow_shared").codes("held"), ["peer_unresolved"]);
    let shared = [admits("orders-db", "source_node_group: web, allow_shared: true")];
    scene.declare_with("policies: {no: {ports: 5432, deny: true, cluster: 'p*'}}", &shared);
    scene.once().exits(1).says("policy");
    scene.declare(&shared);
    scene.edit(|aws| aws.group(&group).max_rules = Some(1));
    scene.edit(|aws| _ = aws.add_rule(&group, "ingress tcp 1 10.0.0.0/8"));
    assert_eq!(scene.once().codes("held"), ["group_full"]);
    scene.edit(|aws| aws.group(&group).max_rules = None);
    assert!(
        scene.apply(&[]).success().json()["changes"][0]["also_admits"]
            .as_str()
            .unwrap()
            .contains("any other machine")
    );
    scene.nodegate.run(&["release", "--yes"]).success();
    assert_eq!(scene.sim.rules(&group), ["ingress tcp 1 10.0.0.0/8"]);
}

#[test]
fn a_group_that_cannot_be_deleted_names_the_rules_that_refer_to_it() {
    let scene = Scene::new();
    add_pools(&scene, &["web"]);
    let (_, group) = scene.service("orders-db");
    scene.declare_with("attach: true", &[admits("orders-db", "source_node_group: w*")]);
    scene.once().success();
    scene.edit(|aws| {
        let attached = aws.group(&group).rules[0].permission.peer.clone();
        aws.add_rule(&group, &format!("ingress tcp 6432 {attached}"));
        aws.delete_node_group("prod", "web").unwrap();
    });
    let hold =
        &scene.once().exits(1).says(&format!("rules on {group} still refer")).json()["held"][0];
    assert_eq!(hold["permissions"][0]["from_port"], 6432);
}

#[test]
fn the_cluster_group_gets_its_egress_back_after_a_lockdown() {
    let (scene, _) = Scene::with_default();
    let open = |place: &str| {
        format!(
            "  {}: {{{place}, type: egress, protocol: all, cidr_blocks: 0.0.0.0/0}}",
            &place[..4]
        )
    };
    let open = ["node_group: all", "security_group: cluster"].map(open);
    scene.declare_with(
        "exclusive: {egress: true, shared: true}",
        &[rule("out", "all", "egress tcp 0-65535", "cidr_blocks: 0.0.0.0/0")],
    );
    let held =
        scene.apply(&[]).exits(1).says("{security_group: cluster, cluster: prod, type: egress");
    scene.apply(&["--approve", &approval(&held)]).success();
    assert!(!scene.sim.has(&scene.shared, OPEN_EGRESS));
    scene.declare(&open);
    scene.apply(&[]).success();
    assert_eq!(scene.ours(&scene.shared), [OPEN_EGRESS]);
}

#[test]
fn one_file_with_no_id_serves_a_console_cluster_and_a_module_cluster_in_two_regions() {
    const FAR: &str = "eu-west-1";
    let scene = Scene::new();
    let near = scene.aws(|aws| {
        aws.add_node_group("prod", "web");
        aws.add_prefix_list("com.amazonaws.us-east-1.s3", 1, &["52.216.0.0/15"])
    });
    let (layout, far) = scene.sim.with_at(ACCOUNT, FAR, |aws| {
        let layout = aws.add_module_cluster("prod");
        aws.add_template_node_group("prod", "web", &[&layout.nodes]);
        (layout, aws.add_prefix_list("com.amazonaws.eu-west-1.s3", 1, &["52.218.0.0/17"]))
    });
    let rules = [
        rule("webhook", "all", "ingress tcp 15017", "source_control_plane: true"),
        rule("s3", "all", "egress tcp 443", "prefix_list_names: aws/s3"),
    ];
    scene.declare_with("regions: [us-east-1, eu-west-1]", &rules);
    scene.apply(&[]).success();
    assert_eq!(
        scene.ours(&scene.shared),
        [format!("egress tcp 443 {near}"), format!("ingress tcp 15017 {}", scene.shared)]
    );
    let there = scene.sim.with_at(ACCOUNT, FAR, |aws| aws.rules(&layout.nodes));
    assert!(
        there.contains(&format!("egress tcp 443 {far}"))
            && there.contains(&format!("ingress tcp 15017 {}", layout.control_plane))
    );
    scene.assert_converged();
}

#[test]
fn a_lists_name_that_leads_to_none_or_several_or_cannot_be_read_keeps_the_rule_that_is_there() {
    let (scene, group) = Scene::with_default();
    let first = scene.aws(|aws| aws.add_prefix_list("offices", 1, &["192.0.2.0/24"]));
    let declare = |name| {
        scene.declare(&[rule(
            "ssh",
            "all",
            "ingress tcp 22",
            &format!("prefix_list_names: {name}"),
        )]);
    };
    declare("offices");
    scene.apply(&[]).success();
    let outage = scene
        .sim
        .inject(Fault::on("ec2:DescribeManagedPrefixLists").error("UnauthorizedOperation"));
    scene.once().exits(1).says("the lists could not be read");
    outage.lift();
    let second = scene.aws(|aws| aws.add_prefix_list("offices", 1, &[]));
    scene.apply(&[]).exits(1).says("several of that name").says(&second);
    declare("off*");
    scene.apply(&[]).exits(1).says("has none named off*");
    assert_eq!(scene.ours(&group), [format!("ingress tcp 22 {first}")]);
}

#[test]
fn the_printed_policy_allows_an_outside_group_by_its_tag_and_only_when_one_is_named() {
    let (scene, _) = Scene::with_default();
    scene.service("orders-db");
    let policy = || scene.nodegate.run(&["iam-policy"]).success().json();
    scene.declare(&[admits("cluster", "source_node_group: default")]);
    assert!(!policy().to_string().contains("nodegate/allow"));
    scene.declare(&[admits("orders-db", "source_node_group: default")]);
    assert!(policy().to_string().contains("aws:ResourceTag/nodegate/allow/platform"));
    let denied = crate::iam::enforce(&scene.sim, &policy());
    assert_eq!(actions(&scene.once().success()), ["authorize"]);
    assert_eq!(*denied.lock().unwrap(), [""; 0]);
}
