//! Approvals, egress and full groups.

use super::layouts::offered_rules;
use super::{CLAIM, OPEN_EGRESS, Scene, actions, approval, config, many, rule, tcp};
use crate::sim::{Fault, Host};

fn egress(name: &str, traffic: &str, peer: &str) -> String {
    rule(name, "all", &format!("egress {traffic}"), peer)
}

/// A node group that carries one group, which is its own and has no rules.
fn locked_down() -> (Scene, String) {
    let scene = Scene::new();
    let group = scene.aws(|aws| {
        let group = aws.add_group("nodes");
        aws.group(&group).tag("nodegate/node-group", "default");
        aws.add_template_node_group("prod", "default", &[&group]);
        group
    });
    (scene, group)
}

#[test]
fn ten_rules_may_go_at_once_and_eleven_may_not_even_by_instalments() {
    let (scene, group) = Scene::with_default();
    scene.declare(&many(21));
    scene.apply(&[]).success();
    scene.declare(&many(11));
    assert_eq!(actions(&scene.apply(&[]).success()), ["revoke"; 10]);

    scene.declare(&[tcp("new", "all", 80, "10.0.0.0/8")]);
    let pass = scene
        .apply(&[])
        .exits(1)
        .says(&format!("11 rules would be removed from {group} at once, which is more than `limits.max_revokes` (10)"));
    assert_eq!(
        (actions(&pass), pass.codes("held")),
        (vec!["authorize".into()], vec!["mass_removal".into()])
    );
    assert_eq!(approval(&scene.apply(&[]).exits(1)), approval(&pass));
    assert_eq!(scene.ours(&group).len(), 12);
}

#[test]
fn rules_that_wait_for_another_reason_still_count_toward_the_limit() {
    let (scene, group) = Scene::with_default();
    scene.declare(&many(12));
    scene.apply(&[]).success();
    scene.declare(&[rule(
        "new",
        "all",
        "ingress tcp 1000-1005",
        "source_security_group_name: absent",
    )]);
    let pass = scene.apply(&[]).exits(1);
    assert_eq!(pass.codes("held"), ["mass_removal", "replacement_missing", "peer_unresolved"]);
    assert_eq!(actions(&scene.apply(&["--approve", &approval(&pass)]).exits(1)), ["revoke"; 6]);
    assert_eq!(scene.ours(&group).len(), 6);
}

#[test]
fn an_approval_lets_exactly_the_removals_it_was_made_for_go() {
    let (scene, group) = Scene::with_default();
    let refill = || {
        scene.declare(&many(12));
        scene.apply(&[]).success();
    };
    refill();
    scene.declare(&many(1));
    let id = approval(&scene.apply(&[]).exits(1));

    scene.declare(&[]);
    let other = approval(&scene.apply(&["--approve", &id]).exits(1));
    assert_ne!(id, other);
    assert_eq!(scene.ours(&group).len(), 12);
    scene.declare_with(&format!("approve: ['{id}']"), &many(1));
    assert_eq!(actions(&scene.apply(&[]).success()), ["revoke"; 11]);

    refill();
    scene.declare_with(&format!("approve: ['{id}']"), &many(1));
    assert_eq!(
        scene.apply(&[]).exits(1).codes("held"),
        ["mass_removal"],
        "an old approval served twice"
    );
    assert_eq!(actions(&scene.apply(&["--force"]).success()), ["revoke"; 11]);
}

#[test]
fn the_command_that_a_hold_prints_goes_ahead_and_covers_the_whole_cluster() {
    let (scene, _) = Scene::with_default();
    scene.aws(|aws| aws.add_remote_access_node_group("prod", "second"));
    scene.declare(&many(11));
    scene.apply(&[]).success();
    scene.nodegate.write("empty.yaml", config("platform", "", &[]));
    let hold = scene.nodegate.run(&["--config", "empty.yaml", "--once"]).exits(1).stdout;
    let command =
        hold.lines().find_map(|line| line.strip_prefix("  = go ahead: nodegate ")).unwrap();
    scene.nodegate.run(&command.split(' ').collect::<Vec<_>>()).success().says("22 removed");
}

#[test]
fn a_group_keeps_its_last_egress_rule_for_a_vital_port_until_someone_approves() {
    let scene = Scene::new();
    let group = scene.aws(|aws| aws.add_own_group_node_group("prod", "default"));
    scene.declare(&[egress("dns", "udp 53", "cidr_blocks: 10.0.0.0/8")]);
    scene.apply(&[]).success();
    scene.declare(&[]);
    let pass = scene.apply(&[]).exits(1).says("would lose its last egress rule");
    assert_eq!((pass.codes("held"), scene.ours(&group).len()), (vec!["egress_loss".into()], 1));
    assert_eq!(actions(&scene.apply(&["--approve", &approval(&pass)]).success()), ["revoke"]);
}

#[test]
fn a_group_may_lose_its_last_egress_rule_for_any_other_port() {
    for ending in [None, Some("2020-01-01")] {
        let scene = Scene::new();
        let group = scene.aws(|aws| aws.add_own_group_node_group("prod", "default"));
        let mail =
            |date| egress("mail", "tcp 587", &format!("cidr_blocks: 10.0.0.0/8, expires: {date}"));
        scene.declare(&[mail("2099-01-01")]);
        scene.apply(&[]).success();
        scene.declare(&Vec::from_iter(ending.map(mail)));
        scene.apply(&[]).success();
        assert_eq!(scene.sim.rules(&group), [""; 0]);
    }
}

#[test]
fn a_lockdown_that_is_taken_back_leads_with_the_rule_that_restores_egress() {
    let (scene, _) = Scene::with_default();
    scene.edit(|aws| _ = aws.add_node("prod", "default"));
    scene.nodegate.set_config(include_str!("../../../config/egress-lockdown.yaml"));
    scene.once().success();
    scene.declare(&[]);
    let held = scene.nodegate.run(&["--once"]).exits(1);
    assert!(!held.stdout.contains("go ahead"), "{held}");

    scene.declare(&offered_rules(&scene.once()));
    scene.apply(&[]).success();
    assert!(scene.passes(&scene.node("default"), &Host::outside("203.0.113.9"), 25));
}

#[test]
fn taking_back_a_lockdown_with_its_discovery_asks_for_that_too() {
    let (scene, _) = Scene::with_default();
    scene.edit(|aws| {
        let group = aws.add_pool_group("prod", "karpenter/gpu");
        aws.add_karpenter_node("prod", "gpu", &[&group]);
        aws.add_rule(&group, "egress tcp 443 0.0.0.0/0").tag(CLAIM, "1");
    });
    scene.declare(&[]);
    scene.once().exits(1).says("`discovery: {nodes: all}`");

    scene.declare_with("discovery: {nodes: all}", &offered_rules(&scene.once()));
    scene.apply(&[]).success();
}

#[test]
fn an_approval_does_not_cover_a_rule_that_is_edited_during_the_pass() {
    let (scene, group) = Scene::with_default();
    scene.declare_with("exclusive: {egress: true}", &[]);
    let id = approval(&scene.once().exits(1));
    let edited = group.clone();
    scene.sim.inject(Fault::on("ec2:DescribeSecurityGroupRules").nth(1).after(move |world, _| {
        world.home().rule(&edited, OPEN_EGRESS).permission.peer = "10.0.0.0/8".into();
    }));
    let pass = scene.nodegate.run_json(&["--once", "--approve", &id]).exits(1);
    assert_ne!(approval(&pass), id);
    assert!(scene.sim.has(&group, "egress all 10.0.0.0/8"));
}

#[test]
fn each_way_out_that_nodes_need_is_guarded_expired_or_not() {
    let (scene, group) = locked_down();
    let needs = [
        ("tcp 10250", "self: true", "tcp 10250"),
        ("tcp 53", "self: true", "tcp 53"),
        ("udp 53", "self: true", "udp 53"),
        ("tcp 443", "cidr_blocks: 0.0.0.0/0", "tcp 443 beyond the cluster"),
    ];
    let declared = |edit: &dyn Fn(usize, &str) -> Option<String>| {
        let rules = needs.iter().enumerate().filter_map(|(n, (traffic, peer, _))| {
            Some(egress(&format!("r{n}"), traffic, &edit(n, peer)?))
        });
        rules
            .chain([egress("api", "tcp 443", "source_cluster_security_group: true")])
            .collect::<Vec<_>>()
    };
    scene.declare(&declared(&|_, peer| Some(peer.into())));
    scene.apply(&[]).success();

    for (dropped, (.., lost)) in needs.iter().enumerate() {
        scene.declare(&declared(&|n, peer| (n != dropped).then(|| peer.into())));
        scene.apply(&[]).exits(1).says(&format!(
            "could no longer connect out on {}\"",
            lost.replace("beyond", "to anything outside")
        ));
    }
    scene.declare(&declared(&|_, peer| Some(format!("{peer}, expires: 2020-01-01"))));
    assert_eq!(scene.apply(&[]).exits(1).codes("held"), ["egress_loss"]);
    assert_eq!(scene.ours(&group).len(), 5);

    scene.declare_with("limits: {protect_egress: false}", &[]);
    assert_eq!(actions(&scene.apply(&[]).success()), ["revoke"; 5]);
}

#[test]
fn a_shared_group_is_judged_by_itself_as_unseen_machines_may_carry_it_alone() {
    let scene = Scene::new();
    scene.edit(|aws| {
        let base = aws.add_group("company-base");
        aws.add_rule(&base, OPEN_EGRESS);
        aws.add_template_node_group("prod", "default", &[&scene.shared, &base]);
        aws.rule(&scene.shared, OPEN_EGRESS).tag(CLAIM, "1");
    });
    scene.declare(&[]);
    scene.apply(&[]).exits(1).says(&format!(
        "only {} could no longer connect out on tcp 443 to anything outside",
        scene.shared
    ));
    assert!(scene.sim.has(&scene.shared, OPEN_EGRESS));
}

#[test]
fn a_configuration_cut_off_at_any_byte_removes_no_more_than_the_guards_allow() {
    let (scene, group) = locked_down();
    // Block style, so that most cuts at the end of a line still parse.
    let whole = "owner: a\nclusters: [prod]\nlimits: {max_revokes: 2}\nrules:
 a:\n  node_group: all\n  type: egress\n  protocol: udp\n  ports: 123\n  self: true
 b:\n  node_group: all\n  type: ingress\n  protocol: tcp\n  self: true\n  ports:\n  - 1\n  - 2\n  - 3\n  - 44
 c:\n  node_group: all\n  type: egress\n  protocol: tcp\n  ports: 443\n  cidr_blocks: 10.0.0.0/16\n";
    scene.nodegate.set_config(whole);
    scene.once().success();
    let full = scene.aws(|aws| aws.group(&group).rules.clone());

    let mut held = 0;
    for cut in 0..whole.len() {
        scene.nodegate.set_config(&whole[..cut]);
        held += scene.once().codes("held").len();
        let left = scene.aws(|aws| std::mem::replace(&mut aws.group(&group).rules, full.clone()));
        let removed = full.iter().filter(|rule| left.iter().all(|it| it.id != rule.id)).count();
        assert!(removed <= 2, "cut at {cut}: {removed} removed");
        assert!(
            left.iter().any(|it| it.permission.egress && it.permission.from == 443),
            "cut at {cut}: no way out"
        );
    }
    assert!(held >= 8, "only {held} cuts reached a guard");
}

#[test]
fn a_full_group_takes_what_fits_and_the_plan_warns_ahead() {
    let (scene, group) = locked_down();
    let list = scene.aws(|aws| aws.add_prefix_list("office", 55, &["192.0.2.0/24"]));
    let v6 = rule("v6", "all", "ingress tcp 1,2,3,4", "ipv6_cidr_blocks: '2001:db8::/32'");
    let base = [
        rule("list", "all", "ingress tcp 80", &format!("prefix_list_ids: {list}, self: true")),
        v6,
    ];
    scene.declare(&[&base[..], &many(4)].concat());
    assert!(
        !scene.nodegate.run_json(&["plan"]).success().codes("warnings").contains(&"quota".into())
    );
    scene.apply(&[]).success();

    scene.edit(|aws| aws.group(&group).max_rules = Some(62));
    scene.declare(&[&base[..], &many(40)].concat());
    scene
        .nodegate
        .run_json(&["plan"])
        .success()
        .says("would have 96 IPv4 ingress rules once the new ones are added, and its quota is 62");
    scene.sim.take_calls();
    let pass = scene.once().exits(1);
    assert_eq!((actions(&pass).len(), pass.codes("held")), (2, vec!["group_full".into()]));
    assert!(scene.sim.writes().len() < 12, "each rule was tried by itself");
}

#[test]
fn in_a_full_group_an_unrelated_removal_makes_room_without_approval() {
    let (scene, group) = locked_down();
    scene.edit(|aws| aws.group(&group).max_rules = Some(2));
    scene.declare(&many(2));
    scene.apply(&[]).success();
    scene.declare(&[many(1), vec![tcp("web", "all", 80, "10.0.0.0/8")]].concat());
    assert_eq!(actions(&scene.apply(&[]).success()), ["authorize", "revoke"]);
    scene.assert_converged();
}

#[test]
fn in_a_full_group_a_replacement_removes_first_only_with_approval() {
    let (scene, group) = locked_down();
    scene.edit(|aws| aws.group(&group).max_rules = Some(1));
    scene.declare(&[tcp("ssh", "all", 22, "10.1.0.0/16")]);
    scene.apply(&[]).success();
    scene.declare(&[tcp("ssh", "all", 22, "10.2.0.0/16")]);
    let pass = scene.apply(&[]).exits(1).says("must be removed first");
    assert_eq!(scene.ours(&group), ["ingress tcp 22 10.1.0.0/16"]);
    scene.apply(&["--approve", &approval(&pass)]).success();
    assert_eq!(scene.ours(&group), ["ingress tcp 22 10.2.0.0/16"]);
}

#[test]
fn a_group_that_may_be_on_the_pods_alone_is_no_way_out_for_the_nodes() {
    let (scene, group) = locked_down();
    scene.edit(|aws| {
        let pods = aws.add_group("pods");
        aws.group(&pods).tag("nodegate/cluster", "prod").tag("nodegate/node-group", "default");
        aws.add_rule(&pods, OPEN_EGRESS);
        aws.add_rule(&group, "egress udp 123 10.0.0.0/8");
        aws.add_rule(&group, "egress tcp 443 0.0.0.0/0").tag(CLAIM, "1");
    });
    scene.declare(&[]);
    assert_eq!(scene.apply(&[]).exits(1).codes("held"), ["egress_loss"]);
}

#[test]
fn an_approval_that_matches_no_hold_says_so() {
    let (scene, _) = Scene::with_default();
    scene.declare(&many(12));
    scene.once().success();
    scene.declare(&many(1));
    let id = approval(&scene.once().exits(1));
    let unmatched = "`--approve 0123456789ab` matches no hold";
    scene.nodegate.run(&["plan", "--approve", "0123456789ab"]).exits(1).says(unmatched);
    let both =
        scene.nodegate.run(&["--once", "--approve", &format!("{id},0123456789ab")]).success();
    assert_eq!(both.says(unmatched).stdout.matches("matches no hold").count(), 1);
}
