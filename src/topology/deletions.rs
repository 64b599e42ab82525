//! Groups that someone is about to delete. EC2 refuses to delete a group that a rule refers to.

use std::collections::BTreeMap;

use super::{Topology, pools_named};
use crate::config::Config;
use crate::model::{
    Cluster, ClusterName, Existence, GroupId, Holder, Interface, NodeGroupName, Phase, PoolKind,
    SecurityGroup, Snapshot, tag,
};

/// What a group is going away with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Deletion {
    /// It is the remote-access group of this node group, which is being deleted.
    NodeGroup(ClusterName, NodeGroupName),
    /// It belongs to this cluster, which is being deleted, and to no other.
    Cluster(ClusterName),
    /// `attach` made it for a pool that has gone.
    AttachedGroup,
}

/// Whether a machine still carries a group. The control plane of a cluster that is being deleted does
/// not count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    ByNodes,
    /// By a load balancer, a database or a bastion, say.
    ByOthers,
    Unused,
    /// The interfaces have not been listed.
    Unknown,
}

pub(super) fn of(snapshot: &Snapshot, topology: &Topology) -> BTreeMap<GroupId, (Deletion, Use)> {
    // EC2's list of instances is a second witness, should EKS's list of node groups be short.
    let has_lost_its_pool = |group: &SecurityGroup| {
        group.made_for().is_some_and(|(cluster, pool)| {
            cluster == snapshot.cluster.name
                && snapshot.cluster.existence != Existence::Unselected
                && !topology.groups.contains_key(&group.id)
                && snapshot.nodes_of(&pool).is_some_and(|nodes| nodes.is_empty())
        })
    };
    let deletion = |group| {
        if has_lost_its_pool(group) {
            Some(Deletion::AttachedGroup)
        } else {
            Deletion::of(snapshot, group)
        }
    };
    let groups = snapshot.groups.values();
    groups
        .filter_map(|group| {
            Some((group.id.clone(), (deletion(group)?, Use::of(snapshot, &group.id))))
        })
        .collect()
}

impl Deletion {
    /// By what EKS says of this cluster and its neighbours.
    pub fn of(snapshot: &Snapshot, group: &SecurityGroup) -> Option<Self> {
        let in_cluster = |cluster: &Cluster| {
            let mut deleting = cluster.node_groups.iter().filter(|it| it.phase.is_being_deleted());
            if let Some(node_group) =
                deleting.find(|it| it.remote_access_group() == Some(&group.id))
            {
                return Some(Self::NodeGroup(cluster.name.clone(), node_group.name.clone()));
            }
            let name = cluster.name.as_str();
            let is_only_its = || {
                group.tags.clusters().all(|it| it == name)
                    && (cluster.is_cluster_group(&group.id)
                        || group.is_tagged_for(&cluster.name)
                        || group.tags.get(tag::EKS_OWNED) == Some(name))
            };
            (cluster.phase == Phase::Deleting && is_only_its())
                .then(|| Self::Cluster(cluster.name.clone()))
        };
        snapshot.known_neighbours().chain([&*snapshot.cluster]).find_map(in_cluster)
    }
}

impl Use {
    pub fn of(snapshot: &Snapshot, group: &GroupId) -> Self {
        let is_being_deleted = |name: &str| {
            snapshot
                .described(&ClusterName::new(name))
                .is_some_and(|it| it.phase == Phase::Deleting)
        };
        let is_in_use = |interface: &&Interface| {
            interface.holder != Holder::Nobody
                && !interface.control_plane_of().is_some_and(is_being_deleted)
        };
        let mut nodes = snapshot.seen_machines().filter(|machine| machine.node_of.is_some());
        if nodes.any(|node| node.groups().any(|id| id == group)) {
            Self::ByNodes
        } else if snapshot.interfaces.whole().is_none() {
            Self::Unknown
        } else if snapshot
            .seen_interfaces()
            .filter(is_in_use)
            .any(|interface| interface.groups.contains(group))
        {
            Self::ByOthers
        } else {
            Self::Unused
        }
    }
}

/// Whether a group is tagged for a managed node group of this cluster that has gone or is going, and is
/// in no other's launch template. eksctl and Terraform delete such a group, but nothing shows when.
pub fn is_left_behind(snapshot: &Snapshot, config: &Config, group: &SecurityGroup) -> bool {
    let cluster = &snapshot.cluster;
    let mut names = pools_named(config, group)
        .filter(|name| name.kind() == PoolKind::ManagedNodeGroup)
        .peekable();
    let mut still_launched = snapshot.known_neighbours().chain([&**cluster]).flat_map(|cluster| {
        let staying = cluster.node_groups.iter().filter(|it| !it.phase.is_being_deleted());
        staying.flat_map(|node_group| cluster.launch_groups(node_group)).flatten()
    });
    cluster.is_described()
        && names.peek().is_some()
        && names.all(|name| {
            cluster.node_group(name.as_str()).is_none_or(|it| it.phase.is_being_deleted())
        })
        && group.tags.clusters().all(|name| name == cluster.name.as_str())
        && snapshot.in_vpc(group)
        && !still_launched.any(|id| *id == group.id)
}
