//! Which shared group takes a rule for nodes, and when a copy that is already on one stays.

use super::{CLAIM, Scene, actions, approval, for_group, rule, tcp};
use crate::sim::Host;

const VPN: &str = "10.60.0.0/16";
const SSH: &str = "ingress tcp 22 10.60.0.0/16";
const EVERY_KIND: &str = "discovery: {nodes: all}";

#[test]
fn a_rule_for_nodes_never_goes_on_an_outside_group_that_is_tagged_for_the_cluster() {
    let (scene, _) = Scene::with_default();
    let (_, database) = scene.service("orders-db");
    scene.edit(|aws| _ = aws.group(&database).tag("kubernetes.io/cluster/prod", "owned"));
    scene.edit(|aws| _ = aws.add_remote_access_node_group("prod", "web"));
    let vpn = rule("vpn", "all", "ingress all", &format!("cidr_blocks: {VPN}"));
    for (clients, count) in [("[default, web]", 2), ("web", 1)] {
        scene.declare(&[
            vpn.clone(),
            for_group("orders", "orders-db", 5432, &format!("source_node_group: {clients}")),
        ]);
        scene.apply(&[]).success();
        let rules = scene.sim.rules(&database);
        assert!(rules.len() == count && rules.iter().all(|it| it.contains("5432")), "{rules:?}");
    }
}

#[test]
fn of_the_groups_offered_to_karpenter_the_one_that_only_nodes_carry_takes_the_rule() {
    for has_a_node in [false, true] {
        let (scene, layout) = Scene::module();
        let offered = [&layout.nodes, &layout.cluster, &layout.control_plane];
        scene.edit(|aws| {
            for group in &offered {
                aws.offer_to_karpenter("prod", group);
            }
            if has_a_node {
                aws.add_karpenter_node("prod", "spot", &offered.map(String::as_str));
            }
        });
        scene.declare_with(EVERY_KIND, &[tcp("ssh", "all", 22, VPN)]);
        scene.apply(&[]).success();
        assert_eq!(offered.map(|group| scene.sim.has(group, SSH)), [true, false, false]);
    }
}

#[test]
fn a_rule_for_nodes_that_would_open_the_api_server_to_public_addresses_is_held() {
    let scene = Scene::new();
    let [offices, private] = scene.aws(|aws| {
        aws.add_node_group("prod", "web");
        [
            aws.add_prefix_list("offices", 2, &["10.1.0.0/16", "198.51.100.0/24"]),
            aws.add_prefix_list("private", 2, &["10.1.0.0/16"]),
        ]
    });
    let before = scene.sim.rules(&scene.shared);
    for (traffic, peer, is_held) in [
        ("ingress tcp 443", "cidr_blocks: 0.0.0.0/0", true),
        ("ingress tcp 400-500", "cidr_blocks: 198.51.100.9", true),
        ("ingress all", "ipv6_cidr_blocks: '::/0'", true),
        ("ingress tcp 443", &format!("prefix_list_ids: {offices}"), true),
        ("ingress tcp 443", &format!("prefix_list_ids: {private}"), false),
        ("ingress tcp 443", "cidr_blocks: 10.0.0.0/8", false),
        ("ingress tcp 443", "cidr_blocks: 0.0.0.0/0, allow_shared: true", false),
        ("ingress udp 443", "cidr_blocks: 0.0.0.0/0", false),
        ("ingress tcp 80", "cidr_blocks: 0.0.0.0/0", false),
        ("egress tcp 443", "cidr_blocks: 0.0.0.0/0", false),
    ] {
        scene.declare(&[rule("web", "all", traffic, peer)]);
        let pass = scene.apply(&[]).exits(i32::from(is_held));
        assert_eq!(pass.codes("held"), Vec::from_iter(is_held.then_some("opens_api_server")));
        assert_eq!(scene.sim.rules(&scene.shared) == before, is_held, "{traffic} {peer}");
        scene.nodegate.run(&["release", "--yes"]).success();
    }

    let grant = "grant --node-group all --port 443 --peer 198.51.100.9 --for 1h --yes";
    scene
        .nodegate
        .run(&grant.split(' ').collect::<Vec<_>>())
        .exits(1)
        .says("opens_api_server")
        .says("--allow-shared");
    assert_eq!(scene.sim.rules(&scene.shared), before);
}

#[test]
fn such_a_rule_stays_where_it_is_in_place_and_does_not_come_back_once_it_is_deleted() {
    const WEB: &str = "ingress tcp 443 0.0.0.0/0";
    let scene = Scene::new();
    scene.edit(|aws| {
        aws.add_node_group("prod", "web");
        aws.add_rule(&scene.shared, WEB).tag(CLAIM, "1");
    });
    scene.declare(&[tcp("web", "all", 443, "0.0.0.0/0")]);
    scene.assert_converged();
    scene.edit(|aws| aws.remove_rule(&scene.shared, WEB));
    assert_eq!(scene.apply(&[]).exits(1).codes("held"), ["opens_api_server"]);
}

#[test]
fn a_rule_leaves_a_shared_group_that_only_an_excepted_pool_carries() {
    let (scene, layout) = Scene::module();
    let apart = scene.aws(|aws| {
        let apart = aws.add_group("pci-nodes");
        aws.group(&apart).tag("kubernetes.io/cluster/prod", "owned");
        aws.add_template_node_group("prod", "pci", &[&apart]);
        apart
    });
    for (selector, on_pci) in [("all", true), ("all, except: pci, allow_shared: true", false)] {
        scene.declare(&[tcp("ssh", selector, 22, VPN)]);
        scene.apply(&[]).success();
        assert_eq!([&layout.nodes, &apart].map(|group| scene.sim.has(group, SSH)), [true, on_pci]);
    }
}

#[test]
fn a_deleted_rule_leaves_a_carried_group_that_no_longer_takes_rules() {
    let scene = Scene::new();
    let group = scene.aws(|aws| aws.add_own_group_node_group("prod", "web"));
    scene.declare(&[tcp("ssh", "web*", 22, VPN)]);
    scene.once().success();
    scene.edit(|aws| {
        let template = aws.node_group("prod", "web").template.clone();
        aws.add_node_group("prod", "web-v2").template = template;
        aws.delete_node_group("prod", "web").unwrap();
    });
    assert_eq!(scene.apply(&[]).exits(1).codes("held"), ["no_group"]);
    assert!(scene.sim.has(&group, SSH), "it is still declared for the nodes that carry it");

    scene.declare(&[]);
    scene.edit(|aws| _ = aws.node_group("prod", "web-v2").status("UPDATING"));
    assert_eq!(scene.apply(&[]).exits(1).codes("held"), ["node_group_updating"]);
    scene.edit(|aws| _ = aws.node_group("prod", "web-v2").status("ACTIVE"));
    scene.apply(&[]).success();
    assert!(!scene.sim.has(&group, SSH));
}

/// SSH for all nodes went on the cluster security group. Then `web` gave way to `db`, which has a group
/// of its own. With `unmanaged`, a Karpenter node carries the cluster security group alone.
pub fn with_a_copy_left_behind(unmanaged: bool) -> (Scene, Option<Host>) {
    let scene = Scene::new();
    scene.edit(|aws| _ = aws.add_node_group("prod", "web"));
    scene.declare_with("discovery: {nodes: managed}", &[tcp("ssh", "all", 22, VPN)]);
    scene.once().success();
    let node = scene.aws(|aws| {
        aws.add_own_group_node_group("prod", "db");
        aws.delete_node_group("prod", "web").unwrap();
        let node = unmanaged.then(|| aws.add_karpenter_node("prod", "spot", &[&scene.shared]))?;
        aws.primary(&node).hosts().next()
    });
    assert_eq!(actions(&scene.apply(&[]).success()), ["authorize"]);
    (scene, node)
}

#[test]
fn a_copy_that_no_node_needs_draws_a_warning_and_goes_on_request() {
    for is_needed in [false, true] {
        let (scene, _) = with_a_copy_left_behind(is_needed);
        let pass = scene.once().success();
        assert_eq!(pass.codes("warnings"), Vec::from_iter((!is_needed).then_some("extra_copy")));
        assert_eq!(pass.stdout.contains("the control plane"), !is_needed);
        scene.nodegate.run(&["release", "--stranded", "--yes"]).success();
        assert_eq!(scene.sim.has(&scene.shared, SSH), is_needed);
        scene.assert_converged();
    }
}

#[test]
fn a_copy_is_not_repaired_and_does_not_follow_an_edit() {
    let (scene, _) = with_a_copy_left_behind(false);
    scene.declare(&[tcp("ssh", "all", 22, &format!("[{VPN}, 10.61.0.0/16]"))]);
    scene.apply(&[]).success();
    assert_eq!(scene.ours(&scene.shared), [SSH]);
    scene.edit(|aws| aws.remove_rule(&scene.shared, SSH));
    scene.assert_converged();
}

#[test]
fn an_edit_that_would_leave_unmanaged_nodes_without_a_rule_for_all_is_held() {
    let edited = [tcp("ssh", "all", 22, "10.61.0.0/16")];
    let (old_vpn, new_vpn) = (Host::outside("10.60.0.9"), Host::outside("10.61.0.9"));
    for is_approved in [false, true] {
        let (scene, Some(node)) = with_a_copy_left_behind(true) else { unreachable!() };
        scene.declare(&edited);
        let held = scene.apply(&[]).exits(1).says("karpenter/spot").says("nodes: all");
        assert_eq!(held.codes("held"), ["others_rely_on_it"]);
        assert!(scene.passes(&old_vpn, &node, 22));
        if is_approved {
            scene.apply(&["--approve", &approval(&held)]).success();
        } else {
            scene.declare_with(EVERY_KIND, &edited);
            scene.apply(&[]).success();
        }
        assert_eq!(
            [&old_vpn, &new_vpn].map(|from| scene.passes(from, &node, 22)),
            [false, !is_approved]
        );
    }

    let (scene, _) = with_a_copy_left_behind(true);
    scene.declare(&[tcp("other-port", "all", 23, VPN)]);
    scene.apply(&[]).success();
    assert!(!scene.sim.has(&scene.shared, SSH), "a rule that is deleted outright is not held");
}
