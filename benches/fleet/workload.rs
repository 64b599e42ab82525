//! The fleet that every tool is given: clusters of 25 node groups, each to hold 35 rules.

use serde_json::{Map, Value, json};

use crate::sim::{Region, Sim};

pub const NODE_GROUPS: usize = 25;

pub struct Rule {
    pub name: String,
    /// `ingress` or `egress`.
    pub direction: &'static str,
    pub port: u16,
    pub network: String,
}

/// 15 ingress and 20 egress rules, all TCP.
pub fn rules() -> impl Iterator<Item = Rule> {
    (0..35).map(|n| Rule {
        name: format!("rule-{n}"),
        direction: if n < 15 { "ingress" } else { "egress" },
        port: if n < 33 { 8000 + n } else { 443 },
        network: format!("10.{n}.0.0/16"),
    })
}

/// The names of `count` node groups, each with its cluster's.
pub fn node_groups(count: usize) -> impl Iterator<Item = (String, String)> {
    (0..count)
        .map(|n| (format!("cluster-{}", n / NODE_GROUPS), format!("pool-{}", n % NODE_GROUPS)))
}

pub fn add_clusters(aws: &mut Region, node_groups: usize) {
    for name in (0..node_groups / NODE_GROUPS).map(|n| format!("cluster-{n}")) {
        if !aws.clusters.contains_key(&name) {
            aws.add_cluster(&name);
        }
    }
}

/// Node groups of `nodes` nodes, with the group that EKS makes for remote access. Gives those groups.
pub fn build(aws: &mut Region, count: usize, nodes: usize) -> Vec<String> {
    add_clusters(aws, count);
    let add = |(cluster, name): (String, String)| {
        let group = aws.add_remote_access_node_group(&cluster, &name);
        (0..nodes).for_each(|_| drop(aws.add_node(&cluster, &name)));
        group
    };
    node_groups(count).map(add).collect()
}

/// A tool that is fast because it left something out would not count.
pub fn assert_applied(sim: &Sim, groups: &[String]) {
    for group in groups {
        let live = sim.rules(group);
        for Rule { direction, port, network, .. } in rules() {
            let rule = format!("{direction} tcp {port} {network}");
            assert!(live.contains(&rule), "{group} lacks {rule}");
        }
    }
}

/// nodegate's configuration, with every rule for the node groups that `node_group` selects.
pub fn config(node_group: &str) -> Value {
    let rules = rules().map(|Rule { name, direction, port, network }| {
        let rule = json!({
            "node_group": node_group, "type": direction, "protocol": "tcp", "ports": port,
            "cidr_blocks": network, "description": name,
        });
        (name, rule)
    });
    json!({"owner": "bench", "clusters": "cluster-*", "rules": rules.collect::<Map<_, _>>()})
}
