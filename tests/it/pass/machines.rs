//! A listing of machines that fails or lies, and tags that are odd.

use super::pools::mixed;
use super::{Scene, actions, tcp};
use crate::sim::Fault;

const VPN: &str = "10.60.192.0/28";
const LISTING: &str = "ec2:DescribeInstances";

#[test]
fn a_listing_that_is_denied_fails_is_short_or_never_ends_removes_nothing_and_says_which() {
    let scene = mixed();
    let declare = |rules: &[String]| scene.declare_with("discovery: {nodes: all}", rules);
    let ssh = tcp("ssh", "all", 22, VPN);
    declare(&[ssh.clone(), tcp("old", "all", 23, VPN)]);
    scene.once().success();
    declare(&[ssh]);
    for (fault, code, words) in [
        (
            Fault::on(LISTING).error("UnauthorizedOperation"),
            "access_denied",
            "allow ec2:DescribeInstances",
        ),
        (Fault::on(LISTING).error("Unsupported"), "aws_error", "Unsupported"),
        (Fault::on(LISTING).short(), "incomplete_read", "whose interface"),
        (Fault::on(LISTING).empty(), "incomplete_read", "whose interface"),
        (
            Fault::on(LISTING).repeat_token(),
            "incomplete_read",
            "the same page token came twice, so the list may be incomplete",
        ),
    ] {
        scene.sim.inject(fault);
        let pass = scene.once().exits(1).says(LISTING).says(words);
        assert!(pass.codes("errors").iter().all(|it| it == code), "{pass}");
        assert_eq!(scene.open_on(23).len(), 5, "{pass}");
        scene.sim.lift_faults();
    }
    scene.once().success();
    assert_eq!(scene.open_on(23), [""; 0]);
}

#[test]
fn without_the_listing_only_rules_for_all_nodes_are_added_whichever_kinds_are_managed() {
    let scene = Scene::new();
    let own = scene.aws(|aws| aws.add_own_group_node_group("prod", "system"));
    scene.sim.inject(Fault::on(LISTING).error("UnauthorizedOperation"));
    scene.declare(&[tcp("narrow", "system", 80, VPN), tcp("ssh", "all", 22, VPN)]);
    let pass = scene.apply(&[]).exits(1);
    assert_eq!(
        [pass.codes("errors"), pass.codes("held"), actions(&pass)],
        [["access_denied"], ["not_written"], ["authorize"]]
    );
    assert_eq!(scene.ours(&own), [format!("ingress tcp 22 {VPN}")]);
}

#[test]
fn an_odd_name_is_text_and_selects_nothing() {
    let scene = Scene::new();
    let own = scene.aws(|aws| aws.add_own_group_node_group("prod", "web"));
    let names = ["*", "all", "web", "karpenter/spot", "a\u{9b}2J\nheld[x]: \"b\"", "ü ?"];
    let groups = scene.aws(|aws| {
        names.map(|name| {
            let group = aws.add_group("odd");
            aws.group(&group).tag("nodegate/cluster", "prod");
            aws.group(&group).tag("nodegate/node-group", &format!("self-managed/{name}"));
            aws.add_self_managed_node("prod", name, &[&group]);
            group
        })
    });
    let rules = [
        tcp("a", "web", 80, VPN),
        tcp("b", "karpenter/*", 81, VPN),
        tcp("c", "self-managed/web", 82, VPN),
    ];
    scene.declare_with("discovery: {nodes: all}", &rules);
    scene.apply(&[]).success();
    assert_eq!(scene.ours(&own), [format!("ingress tcp 80 {VPN}")]);
    assert_eq!(groups.map(|it| scene.ours(&it).len()), [0, 0, 1, 0, 0, 0]);

    let status = scene.nodegate.run(&["status"]).success().says("self-managed/karpenter/spot");
    assert!(!status.stdout.contains('\u{9b}') && !status.stdout.contains("\nheld"), "{status}");
    assert!(
        scene
            .sim
            .calls()
            .iter()
            .all(|call| names.iter().all(|it| *it == "web" || !call.mentions(it)))
    );
}
