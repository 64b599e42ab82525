//! Lifelines that only some clusters have. Each is held with a rule that keeps it, and only where it exists.

use super::layouts::offered_rules;
use super::{CLAIM, OPEN_EGRESS, Scene, rule};
use crate::sim::{Host, Region, VPC};

const LOCKDOWN: &str = include_str!("../../../config/egress-lockdown.yaml");

fn console() -> Scene {
    let scene = Scene::new();
    scene.edit(|aws| {
        aws.add_node_group("prod", "web");
        aws.add_node("prod", "web");
    });
    scene
}

/// The file is held for a lifeline. With the rules that the hold prints, it goes through.
#[track_caller]
fn held_until_its_rules_are_declared(
    scene: &Scene,
    file: &str,
    naming: &str,
    still_works: impl Fn() -> bool,
) {
    assert!(still_works(), "it never worked");
    scene.nodegate.set_config(file);
    let held = scene.apply(&[]).exits(1).says(naming);
    assert!(held.codes("held").contains(&"lifeline_loss".into()) && still_works(), "{held}");
    let rules = format!("\nrules:\n{}", offered_rules(&held).concat());
    scene.nodegate.set_config(&file.replace("\nrules:\n", &rules));
    scene.apply(&[]).success();
    assert!(still_works());
}

fn host(aws: &mut Region, interface: &str) -> Host {
    aws.interface(interface).hosts().next().unwrap()
}

#[test]
fn a_lockdown_keeps_the_control_planes_way_to_hybrid_nodes_and_their_webhooks() {
    for scene in [console(), Scene::module().0] {
        scene.edit(|aws| {
            aws.cluster("prod").remote_networks = vec!["172.20.0.0/16".into()];
            aws.cluster("prod").remote_pod_networks = vec!["172.21.0.0/16".into()];
        });
        let (kubelet, webhook) = (Host::outside("172.20.0.5"), Host::outside("172.21.0.5"));
        held_until_its_rules_are_declared(&scene, LOCKDOWN, "the hybrid ", || {
            let from = scene.control_plane();
            scene.passes(&from, &kubelet, 10250) && scene.passes(&from, &webhook, 9443)
        });
        assert!(!scene.passes(&scene.node("web"), &Host::outside("203.0.113.9"), 25));
    }
}

#[test]
fn a_lockdown_keeps_the_way_out_of_a_control_plane_that_routes_through_the_vpc() {
    let narrowed = LOCKDOWN.replace("apis: [0.0.0.0/0]", "apis: [10.0.0.0/16]");
    let scene = console();
    scene.edit(|aws| aws.cluster("prod").customer_routed = true);
    scene.nodegate.set_config(&narrowed);
    let held = scene.apply(&[]).exits(1).says("the control plane would no longer reach");
    assert!(held.codes("held").contains(&"lifeline_loss".into()));
    let reaches_oidc = || scene.passes(&scene.control_plane(), &Host::outside("203.0.113.9"), 443);
    held_until_its_rules_are_declared(&scene, &narrowed, "443", reaches_oidc);

    scene.nodegate.set_config(LOCKDOWN);
    scene.apply(&[]).success();
    assert!(reaches_oidc());

    let ordinary = console();
    ordinary.nodegate.set_config(&narrowed);
    ordinary.apply(&[]).success();
}

#[test]
fn exclusive_mode_keeps_a_private_network_that_has_a_load_balancer_without_a_group() {
    let file = "owner: platform\nclusters: prod\nexclusive: {ingress: true}\nrules:\n  ssh: {node_group: all, type: ingress, protocol: tcp, ports: 22, cidr_blocks: 10.9.0.0/16}\n";
    let (scene, group) = Scene::with_default();
    let balancer = scene.aws(|aws| {
        aws.add_node("prod", "default");
        aws.add_rule(&group, "ingress tcp 30080 10.0.0.0/24");
        aws.add_rule(&group, "ingress tcp 30081 10.7.0.0/24");
        let interface = aws.add_service_interface(VPC, "ELB net/shop/0a1b2c", &[]);
        host(aws, &interface)
    });
    held_until_its_rules_are_declared(&scene, file, "net/shop", || {
        // It has no group, so only the node's rules count.
        let balancer = Host::outside(&balancer.address.to_string());
        scene.passes(&balancer, &scene.node("default"), 30080)
    });
    assert!(!scene.sim.has(&group, "ingress tcp 30081 10.7.0.0/24"));
}

/// Two nodes whose only group lets them reach the control plane, each other's DNS and some public address.
fn locked_down() -> (Scene, String) {
    let scene = Scene::new();
    let group = scene.aws(|aws| {
        let group = aws.add_pool_group("prod", "web");
        aws.add_template_node_group("prod", "web", &[&group]);
        for rule in ["tcp 443", "tcp 10250", "tcp 53", "udp 53"] {
            aws.add_rule(&group, &format!("egress {rule} {group}"));
            aws.add_rule(&group, &format!("egress {rule} 203.0.113.0/24"));
        }
        aws.add_rule(&group, &format!("egress tcp 443 {}", scene.shared));
        aws.add_rule(&scene.shared, &format!("ingress all {group}"));
        (0..2).for_each(|_| drop(aws.add_node("prod", "web")));
        group
    });
    (scene, group)
}

#[test]
fn an_edit_keeps_the_nodes_way_to_the_vpcs_endpoints_and_to_dns_on_fargate() {
    for (traffic, description, is_held) in [
        ("tcp 443", "VPC Endpoint Interface vpce-0a1b", true),
        ("tcp 443", "a web service", false),
        ("udp 53", "fargate", true),
        ("udp 123", "fargate", false),
    ] {
        let (scene, group) = locked_down();
        scene.edit(|aws| {
            let theirs = if description == "fargate" {
                scene.shared.clone()
            } else {
                aws.add_group("theirs")
            };
            aws.add_rule(&theirs, "ingress all 10.0.0.0/16");
            aws.add_service_interface(VPC, description, &[&theirs]);
            aws.add_rule(&group, &format!("egress {traffic} 10.0.0.0/16")).tag(CLAIM, "1");
        });
        scene.declare(&[]);
        let expected = Vec::from_iter(is_held.then_some("lifeline_loss"));
        assert_eq!(scene.apply(&[]).codes("held"), expected, "{traffic} to {description}");
    }
}

#[test]
fn an_edit_keeps_a_rule_that_names_just_an_overlays_port() {
    for (ports, is_held) in [
        ("4789", true),
        ("8472", true),
        ("6081", true),
        ("51820", true),
        ("51871", true),
        ("4000-5000", false),
        ("4790", false),
    ] {
        let (scene, group) = locked_down();
        scene.edit(|aws| _ = aws.add_rule(&group, &format!("egress udp 0-65535 {group}")));
        scene.declare(&[rule("overlay", "all", &format!("ingress udp {ports}"), "self: true")]);
        scene.apply(&[]).success();
        scene.declare(&[]);
        let expected = Vec::from_iter(is_held.then_some("lifeline_loss"));
        assert_eq!(scene.apply(&[]).codes("held"), expected, "{ports}");
    }
}

#[test]
fn a_hold_never_suggests_a_group_that_is_yet_to_be_made() {
    let scene = Scene::module().0;
    let file = "owner: platform\nclusters: prod\nattach: true\nexclusive: {egress: true, shared: true}\nrules:\n  http: {node_group: web, type: ingress, protocol: tcp, ports: 80, cidr_blocks: 10.9.0.0/16}\n";
    scene.nodegate.set_config(file);
    let rules = offered_rules(&scene.nodegate.run_json(&["plan"]).exits(1)).concat();
    assert!(rules.contains("source_security_group_id"), "{rules}");
    scene.nodegate.set_config(&format!("{file}{rules}"));
    scene.nodegate.run(&["validate"]).success();
}

#[test]
fn a_hold_begins_with_what_would_break_and_its_suggested_rules_do_not_overlap() {
    let scene = Scene::new();
    scene.edit(|aws| {
        aws.add_node_group("prod", "web");
        (0..2).for_each(|_| _ = aws.add_node("prod", "web"));
        aws.group(&scene.shared).rules.retain(|rule| !rule.permission.egress);
        aws.add_rule(&scene.shared, OPEN_EGRESS).tag(CLAIM, "1");
    });
    let packages = rule("packages", "all", "egress tcp 80", "cidr_blocks: 0.0.0.0/0");
    scene.declare(std::slice::from_ref(&packages));
    let pass = scene.apply(&[]).exits(1);
    assert_eq!(pass.codes("held"), ["egress_loss", "lifeline_loss"]);

    let held = pass.json()["held"].as_array().unwrap().clone();
    let headline = held[1]["message"].as_str().unwrap();
    assert!(headline.starts_with("nodes would lose access to DNS, the API server"), "{headline}");
    let lines = held.iter().filter_map(|it| it["suggested_rules"].as_array()).flatten();
    let lines: Vec<_> = lines.map(|it| it.as_str().unwrap().to_owned()).collect();
    assert!(
        lines.iter().all(|it| it.contains("protocol: all") && !it.contains("node_group: all")),
        "{lines:#?}"
    );

    scene.declare(&[vec![packages], lines].concat());
    scene.apply(&[]).success();
}
