//! Whether a pool can be given a group by `attach`.

use std::collections::BTreeSet;

use super::Pool;
use crate::model::{Code, Finding, GroupId, NodeGroupName, Snapshot, VpcId, tag};

/// The hold, if no group can be made for a pool that has none.
pub fn obstacle(snapshot: &Snapshot, name: &NodeGroupName, pool: &Pool) -> Option<Finding> {
    let mut primaries = pool.profiles.iter().filter(|profile| profile.is_primary);
    let first = primaries.next().and_then(|it| breaks_controllers(snapshot, name, &it.groups));
    if first.is_some()
        && primaries.all(|it| breaks_controllers(snapshot, name, &it.groups).is_some())
    {
        return first;
    }
    vpc_of(snapshot, name).is_none().then(|| {
        let message = format!(
            "node group `{name}` cannot be given a group: EKS names no VPC for the cluster"
        );
        Finding::new(Code::NoGroup, message).fix("check the cluster in EKS").of([name])
    })
}

/// The load balancer controllers accept an interface's only group as it is. Of several, they need
/// one that is tagged for the cluster, and without it they stop updating the nodes' rules.
pub fn breaks_controllers(
    snapshot: &Snapshot,
    name: &NodeGroupName,
    groups: &BTreeSet<GroupId>,
) -> Option<Finding> {
    let cluster = &snapshot.cluster;
    let key = format!("{}{}", tag::KUBERNETES_CLUSTER, cluster.name);
    let only = groups.first().filter(|_| groups.len() == 1)?;
    let is_cluster_group = cluster.security_group.as_ref()? == only;
    if snapshot.groups.get(only)?.tags.get(&key).is_some() {
        return None;
    }
    let message = format!(
        "node group `{name}` cannot be given a group: its only group, {only}, is not tagged for the cluster, so a second one would break the load balancer controllers"
    );
    let fix = if is_cluster_group {
        format!("put the tag {key}=owned back on {only}")
    } else {
        format!(
            "if only this node group carries {only}, tag it {}={name}; else add the cluster security group to its launch template",
            tag::NODE_GROUP
        )
    };
    Some(Finding::new(Code::NoGroup, message).fix(fix).of([name]))
}

pub fn vpc_of(snapshot: &Snapshot, name: &NodeGroupName) -> Option<VpcId> {
    let of_nodes = || snapshot.nodes_of(name)?.iter().find_map(|node| node.primary()?.vpc.clone());
    snapshot.cluster.vpc.clone().or_else(of_nodes)
}
