//! An attached group serves only the interfaces that have it: not a new node's, and not the pods' under
//! custom networking.

use super::{Scene, for_group, rule, tcp};
use crate::sim::Host;

const ATTACH: &str = "attach: true";

/// One node of `web`, and a pod on it. Both carry only the cluster security group.
fn node_with_a_pod(has_custom_networking: bool) -> (Scene, impl Fn(&Scene) -> Host) {
    let scene = Scene::new();
    let interface = scene.aws(|aws| {
        aws.add_node_group("prod", "web");
        let node = aws.add_node("prod", "web");
        if has_custom_networking {
            aws.add_custom_pod_interface(&node, &[&scene.shared])
        } else {
            aws.add_pod_interface(&node)
        }
    });
    (scene, move |scene: &Scene| scene.aws(|aws| aws.interface(&interface).hosts().next().unwrap()))
}

#[test]
fn switching_attach_on_takes_nothing_from_pods_that_never_get_the_group() {
    let (scene, pod) = node_with_a_pod(true);
    let (database, _) = scene.service("orders-db");
    let vpn = Host::outside("10.60.0.9");
    let rules = [
        for_group("orders", "orders-db", 5432, "source_node_group: web, allow_shared: true"),
        tcp("metrics", "web, allow_shared: true", 9100, "10.60.0.0/16"),
        tcp("ssh", "web", 22, "10.60.0.0/16"),
    ];
    scene.declare(&rules[..2]);
    scene.once().success();
    scene.declare_with(ATTACH, &rules);
    for command in [&["--once"][..], &["--once"], &["release", "--stranded", "--yes"]] {
        scene.nodegate.run(command).success();
        scene.edit(crate::sim::Region::run_cni);
        assert!(
            scene.passes(&pod(&scene), &database, 5432) && scene.passes(&vpn, &pod(&scene), 9100)
        );
    }
    assert!(scene.passes(&vpn, &scene.node("web"), 22));
}

#[test]
fn a_pool_is_partial_while_its_pods_lack_the_attached_group() {
    for has_custom_networking in [false, true] {
        let (scene, pod) = node_with_a_pod(has_custom_networking);
        scene.declare_with(ATTACH, &[tcp("ssh", "web", 22, "10.60.0.0/16")]);
        assert_eq!(
            scene.once().success().codes("warnings"),
            [""; 0],
            "the VPC CNI is given its time"
        );
        scene.edit(crate::sim::Region::run_cni);
        let code = i32::from(has_custom_networking);
        assert_eq!(
            scene.passes(&Host::outside("10.60.0.9"), &pod(&scene), 22),
            !has_custom_networking
        );

        let status = scene.nodegate.run(&["status"]).exits(code);
        assert_eq!(status.stdout.contains("partial"), has_custom_networking, "{status}");
        let explain = "explain web --port 22 --protocol tcp --peer 10.60.0.9 --expect yes";
        scene.nodegate.run(&explain.split(' ').collect::<Vec<_>>()).exits(code);
        assert_eq!(
            scene.once().success().codes("warnings"),
            Vec::from_iter(has_custom_networking.then_some("no_group"))
        );
    }
}

#[test]
fn a_rule_from_all_nodes_admits_a_new_node_before_any_pass() {
    let (scene, _) = node_with_a_pod(false);
    let (resolver, _) = scene.service("resolver");
    scene.edit(|aws| {
        let own = aws.add_group("system-nodes");
        aws.group(&own).tag("nodegate/node-group", "system");
        aws.add_template_node_group("prod", "system", &[&own]);
        aws.add_node("prod", "system");
    });
    scene.declare_with(
        ATTACH,
        &[
            tcp("ssh", "web", 22, "10.60.0.0/16"),
            rule("dns", "system", "ingress tcp 53", "source_node_group: all"),
            for_group("resolver", "resolver", 53, "source_node_group: all"),
        ],
    );
    scene.once().success();
    let new_node = scene.aws(|aws| {
        let node = aws.add_node("prod", "web");
        aws.primary(&node).hosts().next().unwrap()
    });
    assert!(
        scene.passes(&new_node, &scene.node("system"), 53)
            && scene.passes(&new_node, &resolver, 53)
    );
}
