//! Groups that someone is about to delete, which any reference to them would prevent.

use super::pools_named;
use crate::config::Config;
use crate::model::{Existence, Phase, PoolKind, SecurityGroup, Snapshot, tag};

/// It is tagged for a node group of this cluster that has gone or is going, and no node has it.
pub fn is_left_behind(snapshot: &Snapshot, config: &Config, group: &SecurityGroup) -> bool {
    let cluster = &snapshot.cluster;
    let mut names = pools_named(config, group)
        .filter(|it| PoolKind::of(it.as_str()) == PoolKind::Managed)
        .peekable();
    let mut staying = snapshot.known_neighbours().chain([&**cluster]).flat_map(|cluster| {
        let node_groups = cluster.node_groups.iter().filter(|it| !it.phase.is_leaving());
        node_groups.flat_map(|it| cluster.launch_groups(it)).flatten()
    });
    cluster.existence == Existence::Described
        && names.peek().is_some()
        && names
            .all(|name| cluster.node_group(name.as_str()).is_none_or(|it| it.phase.is_leaving()))
        && group.tags.clusters().all(|name| name == cluster.name.as_str())
        && snapshot.in_vpc(group)
        && !staying.any(|id| *id == group.id)
        && !snapshot.is_on_an_instance(&group.id)
}

/// It is of a cluster that is being deleted and of no other, and no node has it.
pub fn is_of_a_dying_cluster(snapshot: &Snapshot, group: &SecurityGroup) -> bool {
    let clusters = snapshot.known_neighbours().chain([&*snapshot.cluster]);
    let mut dying = clusters.filter(|cluster| cluster.phase == Phase::Deleting);
    let is_its = dying.any(|cluster| {
        let name = cluster.name.as_str();
        group.tags.clusters().all(|it| it == name)
            && (cluster.is_cluster_group(&group.id)
                || group.is_tagged_for(&cluster.name)
                || group.tags.get(tag::EKS_OWNED) == Some(name))
    });
    is_its && !snapshot.is_on_an_instance(&group.id)
}
