//! Which groups a node group carries, and which of them nodegate may write to. Pure.
//!
//! EKS says what is carried; tags say what is writable. A tag alone does not make a group carried,
//! because EKS's tags do not name the cluster and most clusters have a node group called `default`.

mod carried;
mod maintainer;
mod quota;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use carried::is_tagged_with;
pub use maintainer::{Maintainer, belongs_to_cluster, maintainer};
pub use quota::Usage;

use crate::config::Config;
use crate::model::{GroupId, GroupKind, LiveRule, NodeGroupName, SecurityGroup, Snapshot};

#[derive(Debug)]
pub struct Placement {
    pub pools: BTreeMap<NodeGroupName, Pool>,
    /// Every group that some node group carries.
    pub groups: BTreeMap<GroupId, CarriedGroup>,
    /// Only the region's other clusters can tell whether some group is this cluster's alone.
    pub needs_neighbours: bool,
}

/// The groups of one node group.
#[derive(Debug)]
pub struct Pool {
    pub carried: BTreeMap<GroupId, Found>,
    pub state: PoolState,
    /// With `attach`: its attached group, until EC2 has made that.
    pub planned: Option<GroupId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PoolState {
    Ready,
    /// It is being created, and its groups are not all there yet.
    Creating,
    /// It keeps the rules that it has, and gets no more.
    Leaving,
    /// Its groups are not known for sure.
    InDoubt {
        cause: String,
        fix: String,
    },
}

/// How a group is known to be carried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Found {
    ClusterSecurityGroup,
    RemoteAccess,
    LaunchTemplate,
    /// It has both `nodegate/cluster` and `nodegate/node-group`.
    NodegateTags,
    /// EKS names no group for this cluster, and it is tagged with the node group's name.
    NodeGroupTag,
}

#[derive(Debug)]
pub struct CarriedGroup {
    pub kind: GroupKind,
    pub rules: Arc<Vec<LiveRule>>,
    pub carriers: Arc<[NodeGroupName]>,
    /// Who else a shared group reaches.
    pub also_reaches: Option<&'static str>,
}

impl Placement {
    pub fn of(snapshot: &Snapshot, config: &Config) -> Self {
        let mut pools = carried::pools(snapshot, config);
        let mut carriers: BTreeMap<GroupId, Vec<(NodeGroupName, Found)>> = BTreeMap::new();
        for (name, pool) in &pools {
            for (group, found) in &pool.carried {
                carriers.entry(group.clone()).or_default().push((name.clone(), *found));
            }
        }

        let elsewhere = carried::by_neighbours(snapshot);
        let mut groups = BTreeMap::new();
        let mut needs_neighbours = false;
        for (id, carriers) in carriers {
            let group = &snapshot.groups[&id];
            let carried = classify(snapshot, config, group, &carriers, &elsewhere);
            let (name, found) = &carriers[0];
            if carried.kind == GroupKind::Own && *found != Found::RemoteAccess {
                let mut doubt = carried::unread_sibling(snapshot, group, name);
                if !is_tagged_for(snapshot, group) {
                    needs_neighbours |= snapshot.awaits_neighbours();
                    doubt = doubt.or_else(|| carried::rival(snapshot, group, name, *found));
                }
                if let Some((pool, doubt)) = pools.get_mut(name).zip(doubt) {
                    pool.state = doubt;
                    pool.carried.remove(&id);
                    continue;
                }
            }
            groups.insert(id, carried);
        }
        Self { pools, groups, needs_neighbours }
    }

    /// Every node group's groups are known, so a group that is not among them is not carried.
    pub fn is_whole(&self) -> bool {
        self.pools.values().all(|it| matches!(it.state, PoolState::Ready | PoolState::Leaving))
    }

    /// `Other` also for a group that nothing here carries.
    pub fn kind(&self, group: &GroupId) -> GroupKind {
        self.groups.get(group).map_or(GroupKind::Other, |carried| carried.kind)
    }

    pub fn carriers(&self, group: &GroupId) -> &[NodeGroupName] {
        self.groups.get(group).map_or(&[], |carried| &carried.carriers)
    }

    pub fn carried_by(&self, name: &NodeGroupName) -> impl Iterator<Item = &GroupId> {
        self.pools.get(name).into_iter().flat_map(|pool| pool.carried.keys())
    }

    /// A node group's groups of one kind.
    pub fn groups_of(&self, name: &NodeGroupName, kind: GroupKind) -> Vec<&GroupId> {
        self.carried_by(name).filter(|group| self.kind(group) == kind).collect()
    }

    /// The group that nodegate made for a node group.
    pub fn attached(&self, name: &NodeGroupName) -> Option<&GroupId> {
        self.carried_by(name).find(|group| self.kind(group) == GroupKind::Attached)
    }

    /// The same, or the one that is planned. `None` unless `attach` is on.
    pub fn attachable(&self, name: &NodeGroupName) -> Option<&GroupId> {
        let planned = self.pools.get(name)?.planned.as_ref()?;
        Some(self.attached(name).unwrap_or(planned))
    }
}

fn is_tagged_for(snapshot: &Snapshot, group: &SecurityGroup) -> bool {
    group.tags.clusters().any(|name| name == snapshot.cluster.name.as_str())
}

fn classify(
    snapshot: &Snapshot,
    config: &Config,
    group: &SecurityGroup,
    carriers: &[(NodeGroupName, Found)],
    elsewhere: &BTreeSet<&GroupId>,
) -> CarriedGroup {
    let cluster = &snapshot.cluster;
    let is_cluster_group = cluster.security_group.as_ref() == Some(&group.id);
    let on_control_plane = is_cluster_group || cluster.control_plane_groups.contains(&group.id);
    let ours = is_tagged_for(snapshot, group);
    let theirs = group.tags.clusters().any(|name| name != cluster.name.as_str());
    let in_other_cluster = theirs || elsewhere.contains(&group.id);
    let names_a_carrier = carriers.iter().any(|(name, found)| {
        matches!(found, Found::RemoteAccess | Found::NodegateTags)
            || carried::is_tagged_with(config, group, name)
    });
    let alone = carriers.len() == 1 && !on_control_plane && !in_other_cluster;

    let kind = if alone && names_a_carrier {
        let made_here = carriers[0].1 == Found::NodegateTags && group.made_for().is_some();
        if made_here { GroupKind::Attached } else { GroupKind::Own }
    } else if is_cluster_group || ours || (names_a_carrier && !theirs) {
        GroupKind::Shared
    } else {
        GroupKind::Other
    };
    let also_reaches = match (on_control_plane, in_other_cluster) {
        (true, _) => "the control plane, and any other node that carries it",
        (_, true) => "nodes of another cluster",
        _ => "any other node that carries it",
    };
    CarriedGroup {
        kind,
        rules: snapshot.rules[&group.id].clone(),
        carriers: carriers.iter().map(|(name, _)| name.clone()).collect(),
        also_reaches: (kind == GroupKind::Shared).then_some(also_reaches),
    }
}
