//! On clusters as people build them, a lockdown leaves them working.

use super::{OPEN_EGRESS, Scene, approval};
use crate::harness::{Nodegate, Output};
use crate::sim::{Host, Region, Sim, VPC};

pub(super) const LAYOUTS: [&str; 8] = [
    "console",
    "templates",
    "module",
    "eksctl",
    "karpenter",
    "auto-mode",
    "custom-networking",
    "ipv6",
];

pub(super) fn build(layout: &str) -> Scene {
    let sim = Sim::start();
    let shared = sim.with(|aws| {
        if layout == "ipv6" {
            aws.ipv6_vpcs.insert(VPC.into());
        }
        match layout {
            "module" | "karpenter" => module(aws, layout == "karpenter"),
            "eksctl" => {
                let layout = aws.add_eksctl_cluster("prod");
                let own = aws.add_eksctl_group("prod", &layout, "legacy");
                aws.add_eksctl_node("prod", "legacy", &[&layout.nodes, &own]);
                aws.add_node_group("prod", "web");
            }
            _ => console(aws, layout),
        }
        aws.add_remote_access_node_group("prod", "admin");
        for name in ["web", "web", "admin"] {
            aws.add_node("prod", name);
        }
        aws.cluster("prod").security_group.clone().unwrap()
    });
    Scene { nodegate: Nodegate::new(&sim), sim, shared }
}

fn module(aws: &mut Region, with_karpenter: bool) {
    let layout = aws.add_module_cluster("prod");
    aws.add_template_node_group("prod", "web", &[&layout.nodes]);
    if with_karpenter {
        aws.offer_to_karpenter("prod", &layout.nodes);
        aws.add_karpenter_node("prod", "spot", &[&layout.nodes]);
    }
}

fn console(aws: &mut Region, layout: &str) {
    let shared = aws.add_cluster("prod");
    aws.add_node_group("prod", "web");
    if layout == "auto-mode" {
        aws.enable_auto_mode("prod", &["system"]);
        aws.add_auto_node("prod", "system", &[]);
    } else if layout != "console" && layout != "ipv6" {
        let own = aws.add_group("db");
        aws.group(&own).tag("nodegate/node-group", "db");
        aws.add_template_node_group("prod", "db", &[&own]);
        let node = aws.add_node("prod", "db");
        let pods = (layout == "custom-networking").then(|| aws.add_pool_group("prod", "db"));
        if let Some(pods) = &pods {
            aws.add_custom_pod_interface(&node, &[pods]);
        }
        for group in pods.iter().chain([&own]) {
            aws.open_egress(group);
            aws.add_rule(group, &format!("ingress all {shared}"));
            aws.add_rule(&shared, &format!("ingress all {group}"));
        }
    }
}

/// The rules that the holds print, as lines for `rules`.
pub(super) fn offered_rules(output: &Output) -> Vec<String> {
    let json = output.json();
    let held = json["held"].as_array().unwrap().iter();
    let lines = held.filter_map(|it| it["suggested_rules"].as_array()).flatten();
    let rules = lines.map(|line| line.as_str().unwrap()).filter(|line| !line.starts_with('#'));
    rules.map(|rule| format!("  {rule}\n")).collect()
}

/// Which of a few ports pass, between each two addresses in the VPC.
fn inner_traffic(aws: &Region) -> Vec<String> {
    let hosts: Vec<_> = aws.interfaces.values().flat_map(crate::sim::Interface::hosts).collect();
    let pairs = hosts.iter().flat_map(|from| hosts.iter().map(move |to| (from, to)));
    let all = pairs.flat_map(|pair| [53, 443, 2049, 5432, 8080, 10250].map(|port| (pair, port)));
    let open = all.filter(|((from, to), port)| aws.passes(from, to, ("tcp", *port)));
    open.map(|((from, to), port)| format!("{} {} {port}", from.address, to.address)).collect()
}

#[test]
fn the_lockdown_example_leaves_a_working_cluster_or_prints_the_rules_that_would() {
    let example = include_str!("../../../config/egress-lockdown.yaml");
    let example = format!("discovery: {{nodes: all}}\n{example}");
    for (layout, with_services) in
        LAYOUTS.map(|it| (it, false)).into_iter().chain([("console", true), ("module", true)])
    {
        let scene = build(layout);
        let node = scene.aws(|aws| {
            let node = aws.nodes("prod", "web").remove(0);
            let node = aws.primary(&node).clone();
            let rules = [
                format!("ingress tcp 5432 {}", node.groups.first().unwrap()),
                "ingress tcp 2049 10.0.0.0/16".into(),
            ];
            for rule in rules.iter().filter(|_| with_services) {
                let group = aws.add_group("service");
                aws.add_rule(&group, rule);
                aws.add_service_interface(VPC, "a service", &[&group]);
            }
            node
        });
        let before = scene.aws(|aws| inner_traffic(aws));
        scene.nodegate.set_config(&example);
        let first = scene.apply(&[]);
        let loses_a_way_out = ["ipv6", "eksctl"].contains(&layout);
        assert_eq!(first.code == Some(1), with_services || loses_a_way_out, "{layout}\n{first}");
        assert_eq!(first.codes("held").contains(&"egress_loss".into()), loses_a_way_out);
        assert_eq!(scene.aws(|aws| inner_traffic(aws)), before, "{layout}");

        scene.nodegate.set_config(
            &example
                .replace("\nrules:\n", &format!("\nrules:\n{}", offered_rules(&first).concat())),
        );
        // eksctl's group for all nodes takes no rule, as each of its nodes has an own group too.
        let id = (layout == "eksctl").then(|| approval(&first.says("No declared rule goes on it")));
        scene.apply(&id.iter().flat_map(|id| ["--approve", id]).collect::<Vec<_>>()).success();
        assert_eq!(scene.aws(|aws| inner_traffic(aws)), before, "{layout}");
        for (host, far) in node.hosts().zip(["203.0.113.9", "2001:db8::9"].map(Host::outside)) {
            assert_eq!(
                [443, 25].map(|port| scene.aws(|aws| aws.passes(&host, &far, ("tcp", port)))),
                [true, false],
                "{layout}"
            );
        }
        assert!(node.groups.iter().all(|group| !scene.sim.has(group, OPEN_EGRESS)));
    }
}
