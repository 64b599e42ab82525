//! Which removals count toward `limits.max_revokes`.

use super::{CLAIM, Scene, actions, approval, config, rule, tcp};

fn addresses(count: u8) -> String {
    format!("{:?}", (1..=count).map(|n| format!("192.0.2.{n}")).collect::<Vec<_>>())
}

/// `default` admits 15 addresses to port 8443.
fn fifteen() -> (Scene, String) {
    let (scene, group) = Scene::with_default();
    scene.declare(&[tcp("vendor", "all", 8443, &addresses(15))]);
    scene.once().success();
    (scene, group)
}

#[test]
fn removals_that_a_declared_rule_covers_do_not_count() {
    for (traffic, peers) in [
        ("ingress tcp 8443", "cidr_blocks: 192.0.2.0/24"),
        ("ingress tcp 8000-9000", "cidr_blocks: [192.0.2.0/29, 192.0.2.8/29]"),
        ("ingress tcp 8443", "prefix_list_ids: LIST"),
    ] {
        let (scene, group) = fifteen();
        let list = scene.aws(|aws| aws.add_prefix_list("vendor", 5, &["192.0.2.0/28"]));
        scene.declare(&[rule("renamed", "all", traffic, &peers.replace("LIST", &list))]);
        assert_eq!(scene.apply(&[]).success().json()["summary"]["revoke"], 15, "{peers}");
        assert!(scene.ours(&group).len() <= 2);
    }
}

#[test]
fn a_cover_that_is_partial_short_lived_or_undeclared_is_none() {
    for cover in [
        vec![tcp("vendor", "all", 8443, "192.0.2.0/30")],
        vec![tcp("vendor", "all", 8444, "192.0.2.0/24")],
        vec![tcp("vendor", "all", 8443, "192.0.2.0/24, expires: 2099-01-01")],
        vec![],
    ] {
        let (scene, group) = fifteen();
        scene.edit(|aws| {
            aws.add_rule(&group, "ingress tcp 8443 0.0.0.0/0");
            aws.add_rule(&group, "ingress tcp 8443 192.0.0.0/8")
                .tag(super::GRANT_CLAIM, "grant:2099-01-01T00:00:00Z");
        });
        scene.declare(&cover);
        assert_eq!(scene.apply(&[]).exits(1).codes("held"), ["mass_removal"], "{cover:?}");
    }
}

#[test]
fn rules_may_move_to_another_owner() {
    let (scene, group) = fifteen();
    scene.nodegate.set_config(&config("team", "", &[tcp("vendor", "all", 8443, &addresses(15))]));
    scene.once().success();
    scene.declare(&[]);
    assert_eq!(actions(&scene.apply(&[]).success()), ["update"; 15]);
    assert_eq!((scene.ours(&group).len(), scene.sim.rules(&group).len()), (0, 17));
}

#[test]
fn a_past_date_on_a_standing_claim_is_an_edit_and_counts() {
    for was in ["", ", expires: 2099-06-30"] {
        let (scene, group) = Scene::with_default();
        let vendor = |end: &str| [tcp("vendor", "all", 8443, &(addresses(50) + end))];
        scene.declare(&vendor(was));
        scene.once().success();
        scene.declare(&vendor(", expires: 2009-06-30"));
        for _ in 0..2 {
            assert_eq!(scene.apply(&[]).exits(1).codes("held"), ["mass_removal"], "{was}");
        }
        assert_eq!(scene.sim.rules(&group).len(), 52);
    }
}

#[test]
fn an_approval_does_not_cover_a_reason_that_it_did_not_show() {
    let scene = Scene::new();
    let (kubelet, by_group) =
        ("ingress tcp 10250 10.0.0.0/16", format!("ingress all {}", scene.shared));
    let group = scene.aws(|aws| {
        let group = aws.add_pool_group("prod", "web");
        aws.add_template_node_group("prod", "web", &[&group]);
        aws.add_node("prod", "web");
        aws.add_rule(&group, &by_group);
        aws.add_rule(&group, kubelet).tag(CLAIM, "1");
        for port in 1000..1011 {
            aws.add_rule(&group, &format!("ingress tcp {port} 10.0.0.0/8")).tag(CLAIM, "1");
        }
        group
    });
    scene.declare(&[]);
    let first = scene.apply(&[]).exits(1);
    assert_eq!(first.codes("held"), ["mass_removal"]);

    scene.edit(|aws| aws.remove_rule(&group, &by_group));
    let second = scene.apply(&["--approve", &approval(&first)]).exits(1);
    assert!(second.codes("held").contains(&"lifeline_loss".into()), "{second}");
    assert!(scene.sim.has(&group, kubelet));
    scene.apply(&["--approve", &approval(&second)]).success();
}
