//! A group that looks like one pool's own, while something that may carry it too cannot be read.

use super::pools::has_both_tags;
use super::{Found, PoolState};
use crate::model::{NodeGroupName, Phase, SecurityGroup, Snapshot, tag};

pub fn of(
    snapshot: &Snapshot,
    group: &SecurityGroup,
    name: &NodeGroupName,
    found: Found,
) -> Option<PoolState> {
    let cause =
        unread_sibling(snapshot, group, name).or_else(|| rival(snapshot, group, name, found))?;
    let fix = format!(
        "if it is this node group's alone, tag it {}={} and {}={name}",
        tag::CLUSTER,
        snapshot.cluster.name,
        tag::NODE_GROUP
    );
    Some(PoolState::InDoubt { cause, fix })
}

/// A group that names no cluster may be another cluster's.
fn rival(
    snapshot: &Snapshot,
    group: &SecurityGroup,
    name: &NodeGroupName,
    found: Found,
) -> Option<String> {
    if snapshot.awaits_neighbours() || group.is_tagged_for(&snapshot.cluster.name) {
        return None;
    }
    let rival = snapshot.neighbours().find_map(|neighbour| match neighbour.cluster.whole() {
        None => Some(format!("cluster {}, which could not be read", neighbour.name)),
        Some(other) => {
            let same_vpc = other.vpc.is_none() || other.vpc == group.vpc;
            (found == Found::NodeGroupTag && same_vpc && other.node_group(name.as_str()).is_some())
                .then(|| format!("the node group of the same name in cluster {}", other.name))
        }
    })?;
    Some(format!("{} names no cluster, so it may belong to {rival}", group.id))
}

/// A node group whose launch template cannot be read may carry anything.
fn unread_sibling(
    snapshot: &Snapshot,
    group: &SecurityGroup,
    name: &NodeGroupName,
) -> Option<String> {
    let cluster = &snapshot.cluster;
    let sibling = cluster.node_groups.iter().find(|it| {
        matches!(it.phase, Phase::Settled | Phase::Updating)
            && it.launch_template.as_ref().is_some_and(|template| template.groups.is_none())
    })?;
    (!has_both_tags(cluster, group, name)).then(|| {
        format!(
            "node group `{}`, whose launch template EC2 does not show, may carry {} too",
            sibling.name, group.id
        )
    })
}
