//! Whether a pool can be given a group by `attach`.

use std::collections::BTreeSet;

use super::Pool;
use crate::model::{GroupId, NodeGroupName, Snapshot, VpcId, tag};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    /// This is the nodes' only group, and it is not tagged for the cluster. The load balancer controllers
    /// accept an interface's only group as it is. Of several, they need one with that tag, and without
    /// it they stop updating the nodes' rules.
    OnlyGroupIsUntagged(GroupId),
    NoVpc,
}

impl Obstacle {
    /// Why no group can be made for a pool that has none.
    pub fn for_pool(snapshot: &Snapshot, name: &NodeGroupName, pool: &Pool) -> Option<Self> {
        let primaries = pool.profiles.iter().filter(|profile| profile.is_primary);
        let on_every_node: Option<Vec<_>> =
            primaries.map(|it| Self::for_interface(snapshot, &it.groups)).collect();
        let first = on_every_node.and_then(|obstacles| obstacles.into_iter().next());
        first.or_else(|| vpc_of(snapshot, name).is_none().then_some(Self::NoVpc))
    }

    /// Why an interface with these groups must not get another.
    pub fn for_interface(snapshot: &Snapshot, groups: &BTreeSet<GroupId>) -> Option<Self> {
        let cluster = &snapshot.cluster;
        let only =
            groups.first().filter(|_| groups.len() == 1 && cluster.security_group.is_some())?;
        let key = format!("{}{}", tag::KUBERNETES_CLUSTER, cluster.name);
        snapshot
            .groups
            .get(only)?
            .tags
            .get(&key)
            .is_none()
            .then(|| Self::OnlyGroupIsUntagged(only.clone()))
    }
}

pub fn vpc_of(snapshot: &Snapshot, name: &NodeGroupName) -> Option<VpcId> {
    let of_nodes = || snapshot.nodes_of(name)?.iter().find_map(|node| node.primary()?.vpc.clone());
    snapshot.cluster.vpc.clone().or_else(of_nodes)
}
