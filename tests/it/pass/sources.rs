//! Rules for node groups, `security_group` rules and grants each have a claim of their own, so none
//! is taken for another.

use super::{
    CLAIM, GROUP_CLAIM, PAST, Scene, actions, approval, config, for_group, many, rule, tcp,
};
use crate::sim::{Fault, Host};

const VPN: &str = "10.60.0.0/16";
const KUBECTL: &str = "ingress tcp 443 10.60.0.0/16";

fn kubectl(peer: &str) -> String {
    for_group("kubectl", "cluster", 443, &format!("cidr_blocks: {peer}"))
}

#[test]
fn no_edit_of_a_rule_on_the_cluster_group_brings_a_rule_for_nodes_there() {
    let node_rules = [
        tcp("web", "all", 443, "0.0.0.0/0"),
        rule("any", "all", "ingress all", "cidr_blocks: 0.0.0.0/0"),
        tcp("web", "web, allow_shared: true", 443, "0.0.0.0/0"),
    ];
    let edits =
        [vec![kubectl("10.61.0.0/16")], vec![kubectl("10.60.0.0/16, expires: 2020-01-01")], vec![]];
    for (for_nodes, edit) in
        node_rules.iter().flat_map(|rule| edits.iter().map(move |edit| (rule, edit)))
    {
        let (scene, _) = Scene::module();
        let (internet, api) = (Host::outside("198.51.100.9"), scene.control_plane());
        for rules in [&vec![kubectl(VPN)], edit, &vec![kubectl(VPN)]] {
            scene.declare(&[&rules[..], std::slice::from_ref(for_nodes)].concat());
            scene.apply(&[]).success();
            assert!(!scene.passes(&internet, &api, 443), "{for_nodes} {rules:?}");
            assert!(scene.passes(&internet, &scene.node("web"), 443));
            assert_eq!(scene.sim.has(&scene.shared, KUBECTL), rules[..] == [kubectl(VPN)]);
        }
    }
}

#[test]
fn a_deleted_rule_closes_on_the_cluster_group_though_a_rule_for_all_has_the_same_permission() {
    for has_expired in [false, true] {
        let (scene, own) = Scene::with_default();
        let admin = tcp("admin", "all", 443, VPN);
        let expiry = if has_expired { ", expires: 2099-01-01" } else { "" };
        scene.declare(&[admin.clone(), kubectl(&format!("{VPN}{expiry}"))]);
        scene.apply(&[]).success();
        if has_expired {
            scene.edit(|aws| _ = aws.rule(&scene.shared, KUBECTL).tag(GROUP_CLAIM, PAST));
        }
        scene.declare(&[admin]);
        assert_eq!(actions(&scene.apply(&[]).success()), ["revoke"]);
        assert!(!scene.sim.has(&scene.shared, KUBECTL) && scene.sim.has(&own, KUBECTL));
    }
}

#[test]
fn a_rule_that_two_sources_declare_stays_until_both_have_dropped_it() {
    let rules = [tcp("admin", "all", 443, VPN), kubectl(VPN)];
    for (stays, left) in [(0, ["0", "1"]), (1, ["1", "0"])] {
        let scene = Scene::new();
        scene.edit(|aws| _ = aws.add_node_group("prod", "web"));
        scene.declare(&rules);
        scene.apply(&[]).success();
        scene.declare(&rules[stays..=stays]);
        assert_eq!(actions(&scene.apply(&[]).success()), ["update"]);
        assert_eq!([GROUP_CLAIM, CLAIM].map(|key| scene.claim(&scene.shared, KUBECTL, key)), left);
        scene.assert_converged();
        scene.declare(&[]);
        assert_eq!(actions(&scene.apply(&[]).success()), ["revoke"]);
    }
}

#[test]
fn a_rule_that_is_held_keeps_its_time() {
    let policy = "policies: {private: {ports: 22, allow_only: 10.0.0.0/8, labels: {tier: data}}}";
    for (settings, status) in [(policy, "ACTIVE"), ("", "DELETING")] {
        for edit in ["", ", expires: 2099-06-01"] {
            let (scene, own) = Scene::with_default();
            scene.declare(&[tcp("vendor", "all", 22, "192.0.2.7, expires: 2099-01-01")]);
            scene.once().success();
            scene.edit(|aws| {
                _ = aws.node_group("prod", "default").label("tier", "data").status(status);
            });
            scene.declare_with(settings, &[tcp("vendor", "all", 22, &format!("192.0.2.7{edit}"))]);
            assert_eq!(
                scene.once().codes("held"),
                Vec::from_iter((settings == policy).then_some("policy_violation"))
            );
            assert_eq!(
                scene.claim(&own, "ingress tcp 22 192.0.2.7/32", CLAIM),
                "until:2099-01-01T00:00:00Z"
            );
        }
    }
}

#[test]
fn a_grant_closes_on_time_though_it_happens_to_serve_a_node_that_lacks_a_declared_rule() {
    const SSH: &str = "ingress tcp 22 10.60.0.0/16";
    let scene = Scene::new();
    scene.edit(|aws| {
        aws.add_own_group_node_group("prod", "db");
        let old_node = aws.add_node("prod", "db");
        aws.primary(&old_node).groups = [scene.shared.clone()].into();
        aws.add_node_group("prod", "web");
    });
    scene.declare(&[tcp("ssh", "db", 22, VPN)]);
    let grant =
        format!("grant --node-group web --port 22 --peer {VPN} --for 1h --allow-shared --yes");
    scene.nodegate.run(&grant.split(' ').collect::<Vec<_>>()).success();
    let granted = scene.aws(|aws| aws.rule(&scene.shared, SSH).tags.clone());
    scene.apply(&[]).success();
    assert_eq!(scene.aws(|aws| aws.rule(&scene.shared, SSH).tags.clone()), granted);

    scene.edit(|aws| {
        _ = aws.rule(&scene.shared, SSH).tag(super::GRANT_CLAIM, "grant:2020-01-01T00:00:00Z");
    });
    scene.apply(&[]).success();
    assert!(!scene.sim.has(&scene.shared, SSH));
}

fn on_the_cluster_group(count: u16) -> Vec<String> {
    (2000..2000 + count)
        .map(|port| for_group(&format!("g{port}"), "cluster", port, "cidr_blocks: 10.0.0.0/8"))
        .collect()
}

#[test]
fn removals_are_counted_and_approved_for_each_source() {
    for (counts, holds) in [((6, 6), 0), ((11, 2), 1), ((11, 11), 2)] {
        let scene = Scene::new();
        scene.edit(|aws| _ = aws.add_node_group("prod", "web"));
        let before = scene.sim.rules(&scene.shared).len();
        let open = || scene.sim.rules(&scene.shared).len() - before;
        scene.declare(&[many(counts.0), on_the_cluster_group(counts.1)].concat());
        scene.once().success();
        scene.declare(&[]);
        let mut pass = scene.apply(&[]);
        for left in (1..=holds).rev() {
            assert_eq!(
                (pass.codes("held"), open()),
                (vec!["mass_removal".to_owned(); left], 11 * left)
            );
            pass = scene.apply(&["--approve", &approval(&pass)]);
        }
        pass.success();
        assert_eq!(open(), 0);
    }
}

#[test]
fn one_sources_trouble_holds_anothers_removal_only_if_declared_traffic_passes_through_it() {
    for (new_network, stays) in [("10.70.0.0/16", false), ("10.60.1.0/24", true)] {
        let scene = Scene::new();
        scene.edit(|aws| _ = aws.add_node_group("prod", "web"));
        scene.declare(&[tcp("admin", "all", 443, VPN)]);
        scene.once().success();
        let fault = scene.sim.inject(Fault::on("ec2:Authorize*").error("UnauthorizedOperation"));
        scene.declare(&[kubectl(new_network)]);
        let pass = scene.once().exits(1);
        assert_eq!(scene.sim.has(&scene.shared, KUBECTL), stays, "{pass}");
        fault.lift();
        scene.apply(&[]).success();
        assert!(!scene.sim.has(&scene.shared, KUBECTL));
    }
}

#[test]
fn giving_up_a_claim_on_a_rule_that_stays_meets_no_guard() {
    let (scene, own) = Scene::with_default();
    for owner in ["data", "platform"] {
        scene.nodegate.set_config(&config(owner, "", &many(12)));
        scene.once().success();
    }
    let before = scene.sim.rules(&own);
    scene.declare(&[]);
    assert_eq!(actions(&scene.apply(&[]).success()), ["update"; 12]);
    assert_eq!(scene.sim.rules(&own), before);
}
