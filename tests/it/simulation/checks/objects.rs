//! What the objects in a cluster's API server mean, for the few shapes that the histories make.

use std::collections::BTreeSet;

use super::super::declared::{Declared, DeclaredRule, Peer, Webhooks};
use crate::sim::kubernetes::{
    AUTO_MODE_CLASSES, KARPENTER_CLASSES, NODE_POOLS, SERVICES, SLICES, WEBHOOKS,
};
use crate::sim::{Cluster, Region, Tags};

pub struct NodePool {
    pub name: String,
    pub labels: Tags,
    pub groups: BTreeSet<String>,
}

/// Each webhook's name with each of its ports, or with `None` if they cannot be worked out. Empty if the owner does
/// not read the cluster.
///
/// A Service and its endpoints are two objects, so after a change of port they can disagree. The control plane then dials
/// the endpoints' port, and is about to dial the Service's.
pub fn webhooks(declared: &Declared, cluster: &Cluster) -> Vec<(String, Option<i32>)> {
    let objects = &cluster.kubernetes;
    let ports = |name: &str| {
        let service = objects.get(SERVICES, &format!("{name}/{name}")).ok()?;
        let slice = objects.get(SLICES, &format!("{name}/{name}-slice")).ok();
        let of_service = service["spec"]["ports"][1]["targetPort"].as_i64();
        let of_pods = slice.and_then(|it| it["ports"][1]["port"].as_i64());
        let ports: BTreeSet<_> =
            of_service.into_iter().chain(of_pods).map(|it| it.try_into().ok()).collect();
        Some(ports).filter(|it| !it.is_empty())
    };
    let names = objects.all(WEBHOOKS).filter_map(|it| it["metadata"]["name"].as_str());
    let with_ports = |name: &str| {
        let ports = ports(name).unwrap_or([None].into());
        ports.into_iter().map(|port| (name.into(), port)).collect::<Vec<_>>()
    };
    names.filter(|_| declared.reads(&cluster.name)).flat_map(with_ports).collect()
}

/// None if the owner does not read them.
pub fn node_pools(declared: &Declared, cluster: &Cluster) -> Vec<NodePool> {
    let objects = &cluster.kubernetes;
    let pool = |object: &serde_json::Value| {
        let (name, template) =
            (object["metadata"]["name"].as_str().unwrap(), &object["spec"]["template"]);
        let is_auto = template["spec"]["nodeClassRef"]["kind"] == "NodeClass";
        let (prefix, classes) =
            if is_auto { ("auto", AUTO_MODE_CLASSES) } else { ("karpenter", KARPENTER_CLASSES) };
        let class = objects.get(classes, &format!("/{name}")).ok();
        let groups =
            class.into_iter().flat_map(|it| it["status"]["securityGroups"].as_array().unwrap());
        NodePool {
            name: format!("{prefix}/{name}"),
            labels: serde_json::from_value(template["metadata"]["labels"].clone()).unwrap(),
            groups: groups.map(|group| group["id"].as_str().unwrap().into()).collect(),
        }
    };
    let is_read = declared.reads(&cluster.name)
        && (declared.settings.every_kind || declared.settings.policy.is_some());
    objects.all(NODE_POOLS).filter(|_| is_read).map(pool).collect()
}

/// A pool's labels, as far as the owner reads them.
pub fn labels(declared: &Declared, cluster: &Cluster, pool: &str) -> Tags {
    let of_node_pool =
        || Some(node_pools(declared, cluster).into_iter().find(|it| it.name == pool)?.labels);
    cluster
        .node_groups
        .get(pool)
        .map(|it| it.labels.clone())
        .or_else(of_node_pool)
        .unwrap_or_default()
}

/// The configuration with the rules that its connections and `webhooks: open` stand for. Each webhook's port has
/// the ingress, and the control plane's egress.
pub fn with_implied_rules(declared: &Declared, aws: &Region) -> Declared {
    let mut whole = super::teams::with_connection_rules(declared, aws);
    for cluster in
        aws.clusters.values().filter(|_| declared.settings.webhooks == Some(Webhooks::Open))
    {
        for port in webhooks(declared, cluster).into_iter().filter_map(|(_, port)| port) {
            let anywhere =
                DeclaredRule { cluster: Some(cluster.name.clone()), ..DeclaredRule::default() };
            let ingress = DeclaredRule {
                node_group: Some("all".into()),
                traffic: format!("ingress tcp {port}"),
                peers: vec![Peer::ControlPlane],
                ..anywhere.clone()
            };
            let egress = DeclaredRule {
                security_group: Some("cluster".into()),
                traffic: format!("egress tcp {port}"),
                peers: vec![Peer::NodeGroup("all".into())],
                ..anywhere
            };
            for rule in [ingress, egress] {
                whole.rules.insert(format!("{} in {}", rule.traffic, cluster.name), rule);
            }
        }
    }
    whole
}
