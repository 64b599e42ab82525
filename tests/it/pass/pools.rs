//! Pools of every kind, and rules that are in place on each of their profiles.

use std::collections::BTreeSet;

use serde_json::json;

use super::{OPEN_EGRESS, Scene, actions, tcp};
use crate::harness::wait_until;
use crate::sim::Fault;

const EVERY_KIND: &str = "discovery: {nodes: all}";
const VPN: &str = "10.60.192.0/28";

impl Scene {
    /// The names of the machines that have an interface which admits the VPN on this port.
    pub(super) fn open_on(&self, port: u16) -> Vec<String> {
        let rule = format!("ingress tcp {port} {VPN}");
        let names: BTreeSet<_> = self.aws(|aws| {
            let open = aws.interfaces.values();
            let open = open.filter(|it| it.groups.iter().any(|id| aws.rules(id).contains(&rule)));
            let tags = open.filter_map(|it| Some(&aws.instances[it.instance.as_ref()?].tags));
            let keys = [
                "eks:nodegroup-name",
                "karpenter.sh/nodepool",
                "eks:kubernetes-node-pool-name",
                "alpha.eksctl.io/nodegroup-name",
            ];
            tags.filter_map(|tags| keys.iter().find_map(|key| tags.get(*key)).cloned()).collect()
        });
        names.into_iter().collect()
    }
}

/// The managed `system`, Karpenter's `gpu` and `spot`, Auto Mode's `general-purpose` and the
/// self-managed `legacy`. Only `spot` and `general-purpose` have no group of their own.
pub(super) fn mixed() -> Scene {
    let sim = crate::sim::Sim::start();
    let shared = sim.with(|aws| {
        let layout = aws.add_eksctl_cluster("prod");
        aws.add_own_group_node_group("prod", "system");
        aws.add_node("prod", "system");
        let offered = aws.add_group("prod-karpenter");
        aws.offer_to_karpenter("prod", &offered);
        let gpu = aws.add_pool_group("prod", "karpenter/gpu");
        aws.add_karpenter_node("prod", "gpu", &[&offered, &gpu]);
        aws.add_karpenter_node("prod", "spot", &[&offered]);
        aws.enable_auto_mode("prod", &["general-purpose"]);
        aws.add_auto_node("prod", "general-purpose", &[]);
        let legacy = aws.add_eksctl_group("prod", &layout, "legacy");
        aws.add_eksctl_node("prod", "legacy", &[&layout.nodes, &legacy]);
        layout.cluster
    });
    Scene { nodegate: crate::harness::Nodegate::new(&sim), sim, shared }
}

#[test]
fn a_rule_for_all_reaches_every_machine_and_one_for_a_pool_that_pool_alone() {
    let scene = mixed();
    let mut rules = vec![
        tcp("ssh", "all", 22, VPN),
        tcp("dcgm", "karpenter/gpu", 9400, VPN),
        tcp("agent", "self-managed/*", 9102, VPN),
        tcp("dashboard", "system", 8443, VPN),
    ];
    scene.declare_with(EVERY_KIND, &rules);
    assert_eq!(scene.apply(&[]).success().codes("warnings"), [""; 0]);
    assert_eq!(scene.open_on(22), ["general-purpose", "gpu", "legacy", "spot", "system"]);
    assert_eq!([9400, 9102, 8443].map(|it| scene.open_on(it)), [["gpu"], ["legacy"], ["system"]]);
    scene.assert_converged();

    rules.extend([tcp("a", "karpenter/spot", 80, VPN), tcp("b", "auto/*", 80, VPN)]);
    for settings in [EVERY_KIND.into(), format!("{EVERY_KIND}\nattach: true")] {
        scene.declare_with(&settings, &rules);
        let pass = scene.apply(&[]).exits(1).says("nodegate/node-group=karpenter/spot");
        assert_eq!(pass.says("securityGroupSelectorTerms").codes("held"), ["no_group"; 2]);
        assert_eq!(scene.sim.writes().len(), 0);
    }
}

#[test]
fn without_the_key_other_kinds_are_named_in_a_warning_and_gain_nothing() {
    let scene = mixed();
    scene.declare(&[tcp("ssh", "all", 22, VPN)]);
    let warning = &scene.apply(&[]).success().json()["warnings"][0];
    let others = ["auto/general-purpose", "karpenter/gpu", "karpenter/spot", "self-managed/legacy"];
    assert_eq!(
        (&warning["code"], &warning["node_groups"]),
        (&json!("unmanaged_nodes"), &json!(others))
    );
    assert_eq!(scene.open_on(22), ["system"]);

    scene.declare_with("discovery: {nodes: managed}", &[tcp("ssh", "all", 22, VPN)]);
    assert_eq!(scene.apply(&[]).success().codes("warnings"), [""; 0]);
    scene.declare(&[tcp("ssh", "karpenter/gpu", 22, VPN)]);
    scene.once().exits(1).says("which `discovery.nodes` leaves out");
}

#[test]
fn a_pool_goes_wherever_a_node_groups_name_does() {
    let scene = mixed();
    let from_gpu =
        super::rule("logs", "system", "ingress tcp 514", "source_node_group: karpenter/gpu");
    scene.declare_with(EVERY_KIND, &[tcp("ssh", "all", 22, VPN), from_gpu]);
    scene.apply(&[]).success();
    let status = scene.nodegate.run_json(&["status"]).success().json();
    let pools = status["clusters"][0]["node_groups"].as_array().unwrap().iter();
    let pools: Vec<_> =
        pools.map(|it| json!([it["name"], it["kind"], it["nodes"], it["in_place"]])).collect();
    let expected = json!([
        ["auto/general-purpose", "auto-mode", 1, 1],
        ["karpenter/gpu", "karpenter", 1, 1],
        ["karpenter/spot", "karpenter", 1, 1],
        ["self-managed/legacy", "self-managed", 1, 1],
        ["system", "managed", 1, 2],
    ]);
    assert_eq!(json!(pools), expected);
    let question = ["explain", "karpenter/spot", "--port", "22", "--peer", "10.60.192.5"];
    assert_eq!(
        scene.nodegate.run_json(&question).json()["node_groups"][0]["answers"][0]["verdict"],
        "yes"
    );

    let daemon = crate::daemon::Daemon::start(&scene.nodegate, &[]);
    let query = r#"nodegate_nodes kind="karpenter" managed="true""#;
    wait_until("it counts Karpenter's nodes", || daemon.metric(query) == Some(2));
}

#[test]
fn a_self_managed_pool_can_be_given_a_group() {
    let scene = Scene::new();
    let [old, other] = scene.aws(|aws| {
        ["old \"vms\" *", "other"]
            .map(|name| aws.add_self_managed_node("prod", name, &[&scene.shared]))
    });
    let rules = [tcp("agent", "self-managed/old*", 9102, VPN)];
    scene.declare_with(&format!("{EVERY_KIND}\nattach: true"), &rules);
    scene.once().success();
    assert_eq!([old, other].map(|it| scene.aws(|aws| aws.primary(&it).groups.len())), [2, 1]);
    scene.assert_converged();
}

#[test]
fn under_custom_networking_the_nodes_and_the_pods_both_get_every_rule() {
    let scene = Scene::new();
    let (own, pods) = scene.aws(|aws| {
        let (own, pods) =
            (aws.add_own_group_node_group("prod", "db"), aws.add_pool_group("prod", "db"));
        let node = aws.add_node("prod", "db");
        aws.add_custom_pod_interface(&node, &[&pods]);
        (own, pods)
    });
    scene.declare(&(1..=6).map(|n| tcp(&format!("r{n}"), "db", n, VPN)).collect::<Vec<_>>());
    scene.apply(&[]).success();
    assert_eq!((scene.ours(&own).len(), scene.ours(&pods).len()), (6, 6));

    scene.edit(|aws| aws.remove_rule(&pods, &format!("ingress tcp 1 {VPN}")));
    let answer =
        scene.nodegate.run_json(&["explain", "db", "--port", "1", "--peer", "10.60.192.5"]);
    assert_eq!(answer.json()["node_groups"][0]["answers"][0]["verdict"], "partly");
    assert_eq!(actions(&scene.apply(&[]).success()), ["authorize"]);
}

#[test]
fn an_interface_that_can_take_no_narrow_rule_keeps_status_from_calling_it_whole() {
    let scene = Scene::new();
    scene.edit(|aws| {
        let own = aws.add_own_group_node_group("prod", "efa");
        let (template, version) = aws.node_group("prod", "efa").template.clone().unwrap();
        let version = aws.templates.get_mut(&template).unwrap().versions.get_mut(&version).unwrap();
        (version.groups, version.interfaces) =
            (Vec::new(), vec![vec![scene.shared.clone()], vec![own]]);
    });
    scene.declare(&[tcp("ssh", "all", 22, VPN), tcp("mpi", "efa", 2222, VPN)]);
    assert_eq!(scene.apply(&[]).success().codes("warnings"), ["no_group"]);
    assert_eq!(scene.ours(&scene.shared), [format!("ingress tcp 22 {VPN}")]);
    scene.nodegate.run(&["status"]).exits(1).says("partial  1/2");
}

#[test]
fn a_group_that_two_clusters_carry_answers_to_both_whatever_the_run_is_narrowed_to() {
    let scene = Scene::new();
    let (nodes, kubelets) = scene.aws(|aws| {
        aws.add_cluster("staging");
        let nodes = aws.add_group("nodes");
        for cluster in ["prod", "staging"] {
            aws.group(&nodes).tag(&format!("kubernetes.io/cluster/{cluster}"), "shared");
            aws.add_template_node_group(cluster, "web", &[&nodes]);
            aws.add_node(cluster, "web");
        }
        let kubelets = format!("ingress tcp 10250 {}", scene.shared);
        aws.add_rule(&nodes, &kubelets);
        aws.add_rule(&nodes, "ingress tcp 23 0.0.0.0/0");
        (nodes, kubelets)
    });
    let declare = |paused: &str, selectors: &str| {
        let exclusive = format!("exclusive: {{ingress: true, shared: true, {selectors}}}");
        scene.declare_with(&format!("clusters: [prod, staging]\n{paused}\n{exclusive}"), &[]);
    };
    for flags in [&[][..], &["--cluster", "staging"]] {
        declare("paused: prod", "cluster: staging");
        assert_eq!(scene.apply(flags).success().codes("warnings"), ["not_exclusive"]);
        declare("paused: prod", "");
        assert!(scene.apply(flags).exits(1).codes("held").iter().all(|it| it == "paused"));
        assert_eq!(scene.sim.rules(&nodes).len(), 2);
    }
    declare("", "");
    scene.apply(&["--cluster", "staging"]).success();
    assert_eq!(scene.sim.rules(&nodes), [kubelets]);
}

#[test]
fn a_default_egress_that_shows_late_never_reaches_a_node() {
    let scene = Scene::new();
    scene.edit(|aws| _ = aws.add_node_group("prod", "db"));
    let node = scene.aws(|aws| aws.add_node("prod", "db"));
    let made = |aws: &crate::sim::Region| {
        aws.groups.values().find(|it| it.name.starts_with("nodegate-")).unwrap().id.clone()
    };
    scene.sim.inject(Fault::on("ec2:CreateSecurityGroup").after(move |world, _| {
        let group = made(world.home());
        world.home().remove_rule(&group, OPEN_EGRESS);
    }));
    scene.sim.inject(Fault::on("ec2:RevokeSecurityGroupEgress").nth(2).after(move |world, _| {
        let group = made(world.home());
        world.home().open_egress(&group);
    }));
    let attachment = Fault::on("ec2:ModifyNetworkInterfaceAttribute").before(move |world, _| {
        let group = made(world.home());
        assert_eq!(world.home().rules(&group), [format!("ingress tcp 5432 {VPN}")]);
    });
    let attachment = scene.sim.inject(attachment);
    scene.declare_with("attach: true", &[tcp("postgres", "db", 5432, VPN)]);
    scene.once().success();
    assert_eq!((attachment.hits(), scene.aws(|aws| aws.primary(&node).groups.len())), (1, 2));
    assert!(!scene.sim.has(&scene.aws(|aws| made(aws)), OPEN_EGRESS));
}
