//! Peers, selectors, descriptions, expiry and policies.

use serde_json::json;

use super::{CLAIM, Scene, actions, many, rule, tcp};

#[test]
fn every_kind_of_peer_lands_and_reads_back_as_the_same_permission() {
    let (scene, group) = Scene::with_default();
    let (web, list, named) = scene.aws(|aws| {
        aws.peered_groups.insert("sg-0abc".into(), "022222222222".into());
        (
            aws.add_own_group_node_group("prod", "web"),
            aws.add_prefix_list("office", 3, &["192.0.2.0/24"]),
            aws.add_group("bastion"),
        )
    });
    let peers = format!(
        "cidr_blocks: [$vpn, 192.0.2.7], ipv6_cidr_blocks: '2001:DB8:0::/32', prefix_list_ids: {list}, \
         source_security_group_id: 022222222222/sg-0abc, source_security_group_name: bastion, \
         source_node_group: w*, self: true, source_cluster_security_group: true"
    );
    let protocols = rule(
        "protocols",
        "default",
        "egress [50,'58',1]",
        "from_port: -1, to_port: -1, cidr_blocks: 10.0.0.0/8",
    );
    scene.declare_with(
        "sets: {vpn: [10.60.0.0/16]}",
        &[rule("all", "default", "ingress 6 80", &peers), protocols],
    );
    scene.apply(&[]).success();

    let peers = [
        "10.60.0.0/16",
        "192.0.2.7/32",
        "2001:db8::/32",
        &list,
        "sg-0abc",
        &named,
        &web,
        &group,
        &scene.shared,
    ];
    for peer in peers {
        assert!(scene.sim.has(&group, &format!("ingress tcp 80 {peer}")), "{peer}");
    }
    assert_eq!(scene.ours(&group).len(), peers.len() + 3);
    scene.assert_converged();
}

#[test]
fn selectors_pick_by_glob_exception_label_and_cluster() {
    let scene = Scene::new();
    let [a1, a2, b, staging] = scene.aws(|aws| {
        aws.add_cluster("staging");
        let groups = [("prod", "a-1"), ("prod", "a-2"), ("prod", "b"), ("staging", "a-1")];
        let groups = groups.map(|(cluster, name)| aws.add_remote_access_node_group(cluster, name));
        aws.node_group("prod", "b").label("tier", "data");
        groups
    });
    let ingress = |name: &str, node_group, rest| {
        rule(
            name,
            node_group,
            &format!("ingress tcp {}", &name[1..]),
            &format!("cidr_blocks: 10.0.0.0/8, {rest}"),
        )
    };
    let rules = [
        ingress("p1", "a-*", "except: a-2"),
        ingress("p2", "all", "labels: {tier: data}"),
        ingress("p3", "all", "cluster: staging"),
    ];
    scene.declare_with("clusters: [prod, stag*]", &rules);
    scene.apply(&[]).success();
    let ports = |group: &str| {
        [1, 2, 3].map(|port| scene.sim.has(group, &format!("ingress tcp {port} 10.0.0.0/8")))
    };
    assert_eq!(ports(&a1), [true, false, false]);
    assert_eq!(ports(&a2), [false; 3]);
    assert_eq!(ports(&b), [false, true, false]);
    assert_eq!(ports(&staging), [true, false, true]);
}

#[test]
fn equal_rules_make_one_permission_whose_description_changes_in_place() {
    let (scene, group) = Scene::with_default();
    let described = |name, text: &str| {
        rule(name, "all", "ingress tcp 80", &format!("cidr_blocks: 10.0.0.0/8, {text}"))
    };
    let live = || scene.aws(|aws| aws.rule(&group, "ingress tcp 80 10.0.0.0/8").clone());
    scene.declare(&[described("b", "description: second"), described("a", "description: first")]);
    assert_eq!(scene.apply(&[]).success().json()["changes"][0]["rules"], json!(["a", "b"]));
    let before = live();
    assert_eq!(before.description.as_deref(), Some("first"));

    for (text, expected) in [("description: second", Some("second")), ("", None)] {
        scene.declare(&[described("b", text)]);
        assert_eq!(actions(&scene.apply(&[]).success()), ["update"]);
        assert_eq!((live().id, live().description.as_deref()), (before.id.clone(), expected));
        scene.assert_converged();
    }
}

#[test]
fn an_unresolved_peer_holds_what_it_may_replace_and_nothing_else() {
    let (scene, group) = Scene::with_default();
    scene.declare(&[tcp("db", "all", 5432, "10.0.0.0/8"), tcp("old", "all", 80, "10.0.0.0/8")]);
    scene.apply(&[]).success();
    scene.declare(&[rule("db", "all", "ingress tcp 5000-6000", "source_security_group_name: app")]);
    let pass = scene.apply(&[]).exits(1);
    assert_eq!(pass.codes("held"), ["replacement_missing", "peer_unresolved"]);
    assert_eq!(scene.ours(&group), ["ingress tcp 5432 10.0.0.0/8"]);
    assert_eq!(actions(&scene.apply(&["--force"]).exits(1)), [""; 0]);

    let app = scene.aws(|aws| aws.add_group("app"));
    scene.apply(&[]).success();
    assert_eq!(scene.ours(&group), [format!("ingress tcp 5000-6000 {app}")]);
}

#[test]
fn a_misspelt_name_is_an_error_that_removes_nothing_and_stops_no_other_rule() {
    let (scene, group) = Scene::with_default();
    scene.declare(&[tcp("db", "default", 5432, "10.0.0.0/8")]);
    scene.apply(&[]).success();
    scene.declare(&[tcp("db", "defualt", 5432, "10.0.0.0/8"), tcp("web", "all", 80, "10.0.0.0/8")]);
    let pass = scene.apply(&[]).exits(1).says("did you mean `default`?");
    assert_eq!(pass.codes("errors"), ["unknown_node_group"]);
    assert_eq!(scene.ours(&group), ["ingress tcp 5432 10.0.0.0/8", "ingress tcp 80 10.0.0.0/8"]);

    scene.declare(&[rule(
        "db",
        "all",
        "ingress tcp 5432",
        "cidr_blocks: 10.0.0.0/8, cluster: prdo",
    )]);
    assert_eq!(scene.apply(&[]).exits(1).codes("errors"), ["unknown_cluster"]);
    assert_eq!(scene.ours(&group), ["ingress tcp 5432 10.0.0.0/8"]);
}

#[test]
fn a_name_with_terraforms_suffix_suggests_a_glob_and_an_idle_glob_only_warns() {
    let scene = Scene::new();
    scene.aws(|aws| aws.add_remote_access_node_group("prod", "default-2026010112"));
    scene.declare(&[tcp("db", "default", 5432, "10.0.0.0/8")]);
    scene.apply(&[]).exits(1).says("did you mean `default-*`?");
    scene.declare_with("clusters: [prod, qa-*]", &[tcp("db", "gpu-*", 5432, "10.0.0.0/8")]);
    assert_eq!(scene.apply(&[]).success().codes("warnings"), ["no_match"; 2]);
}

#[test]
fn expired_rules_go_in_any_number_even_beside_a_held_edit() {
    let (scene, group) = Scene::with_default();
    let temporary = |date: &str| {
        let ports: Vec<_> = (1..=12).map(|port: u8| port.to_string()).collect();
        rule(
            "temporary",
            "all",
            &format!("ingress tcp {}", ports.join(",")),
            &format!("cidr_blocks: 192.0.2.7, expires: {date}"),
        )
    };
    scene.declare(&[many(11), vec![temporary("2999-01-01")]].concat());
    scene.apply(&[]).success();
    scene.edit(|aws| {
        for port in 2..=12 {
            aws.rule(&group, &format!("ingress tcp {port} 192.0.2.7/32"))
                .tag(CLAIM, "until:2020-01-01T00:00:00Z");
        }
        aws.rule(&group, "ingress tcp 1 192.0.2.7/32").tags.remove(CLAIM);
    });

    scene.declare(&[temporary("2020-01-01")]);
    let pass = scene.apply(&[]).exits(1);
    assert_eq!(actions(&pass), ["revoke"; 11]);
    assert_eq!(pass.codes("held"), ["mass_removal"]);
    assert!(pass.codes("warnings").contains(&"expired_still_open".into()));
    assert_eq!(scene.ours(&group).len(), 11);
}

#[test]
fn a_policy_holds_only_the_offending_permissions_and_sees_into_prefix_lists() {
    let (scene, group) = Scene::with_default();
    let list = scene.aws(|aws| aws.add_prefix_list("mixed", 2, &["10.1.0.0/16", "203.0.113.0/24"]));
    let settings = "sets: {admins: [$vpn], vpn: [10.60.0.0/16, 198.51.100.0/24]}
policies: {private: {type: ingress, ports: [22], allow_only: [10.0.0.0/8]}}";
    scene.declare_with(
        settings,
        &[rule(
            "ssh",
            "all",
            "ingress tcp 20-30",
            &format!("cidr_blocks: $admins, prefix_list_ids: {list}"),
        )],
    );
    let pass = scene
        .apply(&["--force"])
        .exits(1)
        .says("rules.ssh → $admins → $vpn")
        .says("holds 203.0.113.0/24");
    assert_eq!(pass.codes("held"), ["policy_violation"; 2]);
    // EKS's own SSH from anywhere.
    assert_eq!(pass.codes("warnings"), ["foreign_policy_violation"]);
    assert_eq!(scene.ours(&group), ["ingress tcp 20-30 10.60.0.0/16"]);
}

#[test]
fn a_missing_description_is_held_against_peoples_rules_and_not_against_ekss() {
    let (scene, group) = Scene::with_default();
    scene.edit(|aws| _ = aws.add_rule(&group, "ingress tcp 80 10.0.0.0/8"));
    scene.declare_with("policies: {why: {require_description: true}}", &[]);
    let pass = scene.once().success().says("ingress tcp 80");
    assert_eq!(pass.codes("warnings"), ["foreign_policy_violation"]);
}

#[test]
fn the_plan_warns_of_a_prefix_list_that_does_not_exist() {
    let (scene, _) = Scene::with_default();
    scene.declare(&[rule("web", "all", "ingress tcp 80", "prefix_list_ids: pl-404")]);
    assert_eq!(scene.nodegate.run_json(&["plan"]).success().codes("warnings"), ["unknown_peer"]);
}

#[test]
fn a_policy_for_one_node_group_judges_what_reaches_it_through_a_shared_group() {
    let scene = Scene::new();
    scene.edit(|aws| {
        aws.add_node_group("prod", "db");
        aws.add_node_group("prod", "web");
    });
    let public =
        rule("public", "web", "ingress tcp 443", "cidr_blocks: 0.0.0.0/0, allow_shared: true");
    scene.declare_with(
        "policies: {db: {node_group: db, type: ingress, allow_only: [10.0.0.0/8]}}",
        &[public],
    );
    assert_eq!(scene.apply(&[]).exits(1).codes("held"), ["policy_violation"]);
    assert_eq!(scene.ours(&scene.shared), [""; 0]);
}

#[test]
fn each_of_awss_prefix_lists_counts_by_its_published_weight() {
    for (name, weight) in [
        ("us-east-1.s3express", 6),
        ("us-east-1.ec2-instance-connect", 2),
        ("us-east-1.ipv6.route53-healthchecks", 25),
        ("global.cloudfront.origin-facing", 55),
    ] {
        let (scene, _) = Scene::with_default();
        let list = scene.aws(|aws| {
            let id =
                aws.add_prefix_list(&format!("com.amazonaws.{name}"), weight, &["192.0.2.0/24"]);
            aws.prefix_lists.get_mut(&id).unwrap().owned_by_aws = true;
            id
        });
        let rules = [rule("aws", "all", "ingress tcp 80", &format!("prefix_list_ids: {list}"))];
        scene.declare_with("limits: {rules_per_group: 1}", &rules);
        // The group has the rule for SSH that EKS makes.
        scene.nodegate.run_json(&["plan"]).says(&format!("would have {} IPv4 ingress", weight + 1));
    }
}
