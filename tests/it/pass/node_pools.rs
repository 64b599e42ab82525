//! Karpenter's and Auto Mode's pools as Kubernetes lists them: with labels, and also at zero nodes.

use serde_json::json;

use super::webhooks::ISTIO;
use super::{Scene, rule, tcp};
use crate::sim::kubernetes::{KARPENTER_CLASSES, NODE_POOLS};
use crate::sim::{Fault, Host, Layout};

const SETTINGS: &str = "kubernetes: {}\ndiscovery: {nodes: all}";
const METRICS: &str = "ingress tcp 9400 10.70.0.0/24";

fn by_label(labels: &str) -> String {
    tcp("metrics", "all", 9400, &format!("10.70.0.0/24, labels: {{{labels}}}"))
}

/// A pool with the label `accelerator: gpu` and a group of its own, and another pool with neither.
/// They have no nodes. Gives that group.
fn with_pools(kind: &str) -> (Scene, Layout, String) {
    let (scene, layout) = Scene::module();
    let own = scene.aws(|aws| {
        if kind == "auto" {
            aws.enable_auto_mode("prod", &[]);
        }
        aws.add_pool_group("prod", &format!("{kind}/gpu"))
    });
    scene.in_kubernetes(|cluster| {
        cluster.add_node_pool(
            &format!("{kind}/gpu"),
            &[("accelerator", "gpu")],
            &[&layout.nodes, &own],
        );
        cluster.add_node_pool(&format!("{kind}/spot"), &[], &[&layout.nodes]);
    });
    (scene, layout, own)
}

#[test]
fn a_rule_with_labels_reaches_a_pool_before_its_first_node_and_stays_after_its_last() {
    for kind in ["karpenter", "auto"] {
        let (scene, layout, own) = with_pools(kind);
        scene.declare_with(SETTINGS, &[by_label("accelerator: gpu")]);
        scene.apply(&[]).success();
        assert!(scene.sim.has(&own, METRICS) && !scene.sim.has(&layout.nodes, METRICS), "{kind}");

        let (node, host) = scene.aws(|aws| {
            let groups = [layout.nodes.as_str(), &own];
            let node = match kind {
                "auto" => aws.add_auto_node("prod", "gpu", &groups),
                _ => aws.add_karpenter_node("prod", "gpu", &groups),
            };
            let host = aws.primary(&node).hosts().next().unwrap();
            (node, host)
        });
        assert!(scene.passes(&Host::outside("10.70.0.5"), &host, 9400));
        scene.assert_converged();
        scene.edit(|aws| aws.end_node(&node));
        scene.assert_converged();
    }
}

#[test]
fn the_rule_follows_a_change_of_labels() {
    let (scene, layout, own) = with_pools("karpenter");
    scene.declare_with(SETTINGS, &[by_label("accelerator: gpu")]);
    scene.apply(&[]).success();
    let spots = scene.aws(|aws| aws.add_pool_group("prod", "karpenter/spot"));
    scene.in_kubernetes(|cluster| {
        cluster.add_node_pool("karpenter/gpu", &[], &[&layout.nodes, &own]);
        cluster.add_node_pool(
            "karpenter/spot",
            &[("accelerator", "gpu")],
            &[&layout.nodes, &spots],
        );
    });
    scene.apply(&[]).success();
    assert!(scene.sim.has(&spots, METRICS) && !scene.sim.has(&own, METRICS));
}

#[test]
fn a_classs_group_takes_no_rule_until_it_is_tagged_as_the_hold_says() {
    let (scene, _, own) = with_pools("karpenter");
    let tags = scene.aws(|aws| std::mem::take(&mut aws.group(&own).tags));
    scene.declare_with(SETTINGS, &[by_label("accelerator: gpu")]);
    scene.apply(&[]).exits(1).says(&format!("tag {own}, which only `karpenter/gpu` carries"));
    assert_eq!(scene.sim.writes().len(), 0);
    scene.edit(|aws| aws.group(&own).tags = tags);
    scene.apply(&[]).success();
    assert!(scene.sim.has(&own, METRICS));
}

#[test]
fn a_pool_at_zero_keeps_a_group_from_being_another_pools_own() {
    let (scene, layout, own) = with_pools("karpenter");
    scene.in_kubernetes(|cluster| {
        cluster.add_node_pool("karpenter/spot", &[], &[&layout.nodes, &own]);
    });
    scene.edit(|aws| _ = aws.add_karpenter_node("prod", "gpu", &[&layout.nodes, &own]));
    scene.declare_with(SETTINGS, &[tcp("metrics", "karpenter/gpu", 9400, "10.70.0.0/24")]);
    scene.apply(&[]).exits(1);
    assert!(!scene.sim.has(&own, METRICS));
}

#[test]
fn a_requirement_is_a_label_if_it_leaves_no_choice() {
    let (scene, _, own) = with_pools("karpenter");
    let require = |values: &[&str]| {
        let requirement = json!({"key": "kubernetes.io/arch", "operator": "In", "values": values});
        scene.in_kubernetes(|cluster| {
            cluster.edit(NODE_POOLS, "/gpu", |pool| {
                pool["spec"]["template"]["spec"]["requirements"] = json!([requirement]);
            });
        });
    };
    scene.declare_with(SETTINGS, &[by_label("kubernetes.io/arch: arm64")]);
    require(&["arm64", "amd64"]);
    scene.apply(&[]).says("only some of those nodes");
    assert!(!scene.sim.has(&own, METRICS));
    require(&["arm64"]);
    scene.apply(&[]).success();
    assert!(scene.sim.has(&own, METRICS));
}

#[test]
fn a_misspelt_pool_is_an_error_and_its_rule_stays() {
    let (scene, _, own) = with_pools("karpenter");
    scene.declare_with(SETTINGS, &[tcp("metrics", "karpenter/gpu", 9400, "10.70.0.0/24")]);
    scene.apply(&[]).success();
    scene.declare_with(SETTINGS, &[tcp("metrics", "karpenter/gpus", 9400, "10.70.0.0/24")]);
    let pass = scene.apply(&[]).exits(1).says("karpenter/gpus");
    assert!(!pass.codes("errors").is_empty() && scene.sim.has(&own, METRICS), "{pass}");
}

#[test]
fn a_pool_at_zero_can_be_a_peer() {
    let (scene, layout, own) = with_pools("karpenter");
    let from_gpus = rule("from-gpus", "all", "ingress tcp 700", "source_node_group: karpenter/gpu");
    scene.declare_with(SETTINGS, &[from_gpus]);
    scene.apply(&[]).success();
    assert!(scene.sim.has(&layout.nodes, &format!("ingress tcp 700 {own}")));
}

#[test]
fn a_webhook_is_opened_for_a_pool_at_zero_or_named_as_blocked_there() {
    let (scene, layout) = Scene::with_istio_opened();
    let own = scene.aws(|aws| aws.add_pool_group("prod", "karpenter/apart"));
    scene.in_kubernetes(|cluster| cluster.add_node_pool("karpenter/apart", &[], &[&own]));
    scene.declare_with("kubernetes: {webhooks: open}\ndiscovery: {nodes: all}", &[]);
    scene.nodegate.run(&["status"]).says("blocked");
    assert!(!scene.apply(&[]).success().stdout.contains(ISTIO));
    assert!(scene.sim.has(&own, &format!("ingress tcp 15017 {}", layout.control_plane)));
}

#[test]
fn a_class_with_two_groups_that_have_the_clusters_tag_gets_a_warning() {
    let (scene, layout, _) = with_pools("karpenter");
    scene.declare_with(SETTINGS, &[]);
    assert_eq!(scene.once().success().codes("warnings"), [""; 0]);
    scene.in_kubernetes(|it| {
        it.add_node_pool("karpenter/spot", &[], &[&layout.nodes, &layout.cluster]);
    });
    let pass = scene.once().success().says("EC2NodeClass `spot`");
    assert_eq!(pass.codes("warnings"), ["two_cluster_groups"]);
}

#[test]
fn a_cluster_without_karpenters_kinds_has_no_such_pools() {
    let (scene, _) = Scene::module();
    scene.declare_with(SETTINGS, &[tcp("ssh", "all", 22, "10.60.0.0/16")]);
    assert_eq!(scene.apply(&[]).success().codes("warnings"), [""; 0]);
    assert!(scene.sim.count("kubernetes:list nodepools") > 0);
}

#[test]
fn while_a_pool_is_unknown_its_rule_stays() {
    let troubles: [fn(&Scene); 4] = [
        |scene| _ = scene.sim.inject(Fault::on("kubernetes:list nodepools").error("Forbidden")),
        |scene| scene.in_kubernetes(|it| it.edit(NODE_POOLS, "/gpu", |it| it["spec"] = json!(1))),
        |scene| {
            scene.in_kubernetes(|it| {
                it.edit(KARPENTER_CLASSES, "/gpu", |it| it["status"] = json!(1));
            });
        },
        // Karpenter empties the status while it restarts or cannot reach EC2.
        |scene| {
            scene.in_kubernetes(|it| {
                it.edit(KARPENTER_CLASSES, "/gpu", |it| it["status"] = json!({}));
            });
        },
    ];
    for trouble in troubles {
        let (scene, layout, own) = with_pools("karpenter");
        scene.declare_with(SETTINGS, &[by_label("accelerator: gpu")]);
        scene.apply(&[]).success();
        trouble(&scene);
        scene.declare_with(
            SETTINGS,
            &[by_label("accelerator: gpu"), tcp("ssh", "all", 22, "10.60.0.0/16")],
        );
        let pass = scene.apply(&[]);
        assert!(scene.sim.has(&own, METRICS), "{pass}");
        assert!(scene.sim.has(&layout.nodes, "ingress tcp 22 10.60.0.0/16"), "{pass}");
    }
}

#[test]
fn an_unread_pool_keeps_a_rule_whose_label_a_managed_node_group_has_too() {
    let (scene, _, own) = with_pools("karpenter");
    scene.edit(|aws| {
        aws.add_remote_access_node_group("prod", "training");
        aws.node_group("prod", "training").labels.insert("accelerator".into(), "gpu".into());
    });
    scene.declare_with(SETTINGS, &[by_label("accelerator: gpu")]);
    scene.apply(&[]).success();
    scene.sim.inject(Fault::on("kubernetes:list nodepools").error("Forbidden"));
    scene.apply(&[]).exits(1).says("a pool that only Kubernetes knows");
    assert!(scene.sim.has(&own, METRICS));
}

#[test]
fn a_policy_with_labels_holds_for_a_pool_whether_or_not_they_can_be_read() {
    let (scene, layout, own) = with_pools("karpenter");
    scene.edit(|aws| _ = aws.add_karpenter_node("prod", "gpu", &[&layout.nodes, &own]));
    let policy = "policies: {quiet: {labels: {accelerator: gpu}, type: ingress, protocol: tcp, ports: 9400, deny: true}}";
    let metrics = tcp("metrics", "karpenter/gpu", 9400, "10.70.0.0/24");
    scene.declare_with(&format!("{SETTINGS}\n{policy}"), &[metrics]);
    assert_eq!(scene.apply(&[]).exits(1).codes("held"), ["policy_violation"]);
    scene.sim.inject(Fault::on("kubernetes:*").error("Unauthorized"));
    scene.apply(&[]).exits(1).says("quiet");
    assert!(!scene.sim.has(&own, METRICS));
}

#[test]
fn a_policy_applies_to_a_pool_whose_requirements_let_some_nodes_have_its_label() {
    for (label, requirement, applies) in [
        ("tier: pci", json!({"operator": "Exists"}), true),
        ("tier: pci", json!({"operator": "DoesNotExist"}), false),
        ("tier: pci", json!({"operator": "In", "values": ["pci", "web"]}), true),
        ("tier: pci", json!({"operator": "In", "values": ["db", "web"]}), false),
        ("tier: pci", json!({"operator": "NotIn", "values": ["web"]}), true),
        ("tier: pci", json!({"operator": "NotIn", "values": ["pci"]}), false),
        ("tier: '5'", json!({"operator": "Gt", "values": ["2"]}), true),
        ("tier: '5'", json!({"operator": "Lt", "values": ["2"]}), false),
        ("karpenter.sh/capacity-type: spot", json!({"operator": "Exists"}), true),
        ("team: shop", json!({"operator": "Exists"}), false),
    ] {
        let (scene, _, own) = with_pools("karpenter");
        scene.in_kubernetes(|cluster| {
            cluster.edit(NODE_POOLS, "/gpu", |pool| {
                let requirements = &mut pool["spec"]["template"]["spec"]["requirements"];
                *requirements = json!([requirement]);
                requirements[0]["key"] = json!("tier");
            });
        });
        let policy =
            format!("policies: {{quiet: {{labels: {{{label}}}, ports: 9400, deny: true}}}}");
        let metrics = tcp("metrics", "karpenter/gpu", 9400, "10.70.0.0/24");
        scene.declare_with(&format!("{SETTINGS}\n{policy}"), &[metrics]);
        let pass = scene.once();
        assert_eq!(scene.sim.has(&own, METRICS), !applies, "{label} {requirement}\n{pass}");
    }
}

#[test]
fn a_tagged_group_that_the_class_does_not_select_is_a_hold_even_at_zero_nodes() {
    let (scene, layout, _) = with_pools("karpenter");
    scene.in_kubernetes(|cluster| cluster.add_node_pool("karpenter/gpu", &[], &[&layout.nodes]));
    scene.declare_with(SETTINGS, &[tcp("metrics", "karpenter/gpu", 9400, "10.70.0.0/24")]);
    assert_eq!(scene.apply(&[]).exits(1).says("node class").codes("held"), ["no_group"]);
}

#[test]
fn a_rule_on_a_shared_group_stays_while_its_pools_class_has_found_no_group() {
    let (scene, layout, _) = with_pools("karpenter");
    let set_groups = |groups: &[&str]| {
        scene.in_kubernetes(|it| it.add_node_pool("karpenter/spot", &[("cheap", "very")], groups));
    };
    set_groups(&[&layout.nodes]);
    let metrics =
        tcp("metrics", "all", 9400, "10.70.0.0/24, labels: {cheap: very}, allow_shared: true");
    scene.declare_with(SETTINGS, &[metrics]);
    scene.apply(&[]).success();
    set_groups(&[]);
    let pass = scene.apply(&[]);
    assert!(scene.sim.has(&layout.nodes, METRICS), "{pass}");
}
