//! Which groups each node group's nodes carry.

use std::collections::{BTreeMap, BTreeSet};

use super::{Found, Pool, PoolState};
use crate::config::Config;
use crate::model::{GroupId, NodeGroup, NodeGroupName, Phase, SecurityGroup, Snapshot, tag, text};

pub fn pools(snapshot: &Snapshot, config: &Config) -> BTreeMap<NodeGroupName, Pool> {
    let cluster = &snapshot.cluster;
    let in_vpc = || {
        snapshot
            .rules
            .keys()
            .filter_map(|id| snapshot.groups.get(id))
            .filter(|it| snapshot.in_vpc(it))
    };
    let vouched: Vec<_> =
        in_vpc().filter(|it| it.tags.get(tag::CLUSTER) == Some(cluster.name.as_str())).collect();

    let pool = |node_group: &NodeGroup| {
        let name = &node_group.name;
        let (shown, mut missing): (Vec<_>, Vec<_>) = cluster
            .groups_named_for(node_group)
            .into_iter()
            .partition(|id| snapshot.rules.contains_key(*id));
        let mut carried: BTreeMap<GroupId, Found> =
            shown.into_iter().map(|id| (id.clone(), how_named(snapshot, node_group, id))).collect();

        // A real cluster always has a cluster security group. Where EKS names one, groups that do
        // not show are a bad read, and going by tags could pick another cluster's `default`.
        let by_tags_alone = cluster.security_group.is_none() && carried.is_empty();
        for group in vouched.iter().filter(|it| it.tags.get(tag::NODE_GROUP) == Some(name.as_str()))
        {
            carried.entry(group.id.clone()).or_insert(Found::NodegateTags);
        }
        if by_tags_alone {
            let is_foreign =
                |it: &SecurityGroup| it.tags.clusters().any(|it| it != cluster.name.as_str());
            for group in in_vpc().filter(|it| is_tagged_with(config, it, name) && !is_foreign(it)) {
                carried.entry(group.id.clone()).or_insert(Found::NodeGroupTag);
            }
            missing.clear();
        }
        let state = state(node_group, &carried, &missing, by_tags_alone);
        let planned = config.attach.then(|| GroupId::Planned(name.clone()));
        (name.clone(), Pool { carried, state, planned })
    };
    cluster.node_groups.iter().map(pool).collect()
}

fn how_named(snapshot: &Snapshot, node_group: &NodeGroup, id: &GroupId) -> Found {
    if snapshot.cluster.security_group.as_ref() == Some(id) {
        Found::ClusterSecurityGroup
    } else if node_group.remote_access_group() == Some(id) {
        Found::RemoteAccess
    } else {
        Found::LaunchTemplate
    }
}

fn state(
    node_group: &NodeGroup,
    carried: &BTreeMap<GroupId, Found>,
    missing: &[&GroupId],
    by_tags_alone: bool,
) -> PoolState {
    let doubt = match &node_group.launch_template {
        Some(template) if template.groups.is_none() => Some(format!(
            "EC2 does not show version {} of its launch template {}",
            template.version.as_deref().unwrap_or("$Default"),
            template.id.as_deref().or(template.name.as_deref()).unwrap_or("(unnamed)"),
        )),
        _ if !missing.is_empty() => {
            Some(format!("EC2 does not show {}, which EKS names for it", text::list(missing, 5)))
        }
        None if !by_tags_alone
            && node_group.remote_access.as_ref().is_some_and(|it| it.group.is_none()) =>
        {
            Some("it has remote access, but EKS names no group for that".into())
        }
        _ => None,
    };
    match (node_group.phase, doubt) {
        (phase, _) if phase.is_leaving() => PoolState::Leaving,
        (Phase::Creating, doubt) if doubt.is_some() || carried.is_empty() => PoolState::Creating,
        (_, None) => PoolState::Ready,
        (_, Some(cause)) => PoolState::InDoubt {
            cause,
            fix: "run again; if it lasts, check the node group's health in EKS".into(),
        },
    }
}

pub fn is_tagged_with(config: &Config, group: &SecurityGroup, name: &NodeGroupName) -> bool {
    config.discovery_tags.iter().any(|key| group.tags.get(key) == Some(name.as_str()))
}

/// The groups that other clusters chose for their nodes or control planes.
pub fn by_neighbours(snapshot: &Snapshot) -> BTreeSet<&GroupId> {
    let mut groups = BTreeSet::new();
    for cluster in snapshot.known_neighbours() {
        let templates = cluster.node_groups.iter().filter_map(|it| it.launch_template.as_ref());
        let chosen = templates.filter_map(|template| template.groups.as_ref()).flatten();
        let chosen = chosen.chain(&cluster.control_plane_groups);
        groups.extend(chosen.filter(|id| snapshot.groups.contains_key(*id)));
    }
    groups
}

/// The doubt, if another cluster may have as good a claim to a group that names no cluster.
pub fn rival(
    snapshot: &Snapshot,
    group: &SecurityGroup,
    name: &NodeGroupName,
    found: Found,
) -> Option<PoolState> {
    if snapshot.awaits_neighbours() {
        return None;
    }
    let cause = snapshot.neighbours().find_map(|neighbour| match neighbour.cluster.whole() {
        None => Some(format!("cluster {}, which could not be read", neighbour.name)),
        Some(other) => {
            let same_vpc = other.vpc.is_none() || other.vpc == group.vpc;
            (found == Found::NodeGroupTag && same_vpc && other.node_group(name.as_str()).is_some())
                .then(|| format!("the node group of the same name in cluster {}", other.name))
        }
    })?;
    Some(disputed(
        snapshot,
        name,
        format!("{} names no cluster, so it may belong to {cause}", group.id),
    ))
}

/// The doubt, if a node group whose launch template cannot be read may carry the group too.
pub fn unread_sibling(
    snapshot: &Snapshot,
    group: &SecurityGroup,
    name: &NodeGroupName,
) -> Option<PoolState> {
    let cluster = &snapshot.cluster;
    let sibling = cluster.node_groups.iter().find(|it| {
        matches!(it.phase, Phase::Settled | Phase::Updating)
            && it.launch_template.as_ref().is_some_and(|template| template.groups.is_none())
    })?;
    let is_vouched = group.tags.get(tag::CLUSTER) == Some(cluster.name.as_str())
        && group.tags.get(tag::NODE_GROUP) == Some(name.as_str());
    let cause = format!(
        "node group `{}`, whose launch template EC2 does not show, may carry {} too",
        sibling.name, group.id
    );
    (!is_vouched).then(|| disputed(snapshot, name, cause))
}

fn disputed(snapshot: &Snapshot, name: &NodeGroupName, cause: String) -> PoolState {
    let fix = format!(
        "if it is this node group's alone, tag it {}={} and {}={name}",
        tag::CLUSTER,
        snapshot.cluster.name,
        tag::NODE_GROUP
    );
    PoolState::InDoubt { cause, fix }
}
