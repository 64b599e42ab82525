//! The groups that a node group carries, as `status` and `explain` show them.

use jiff::Timestamp;
use serde::Serialize;

use crate::config::Config;
use crate::model::text::count;
use crate::model::{GroupId, GroupKind, NodeGroupName, Peer, Snapshot};
use crate::place::{Placement, Situation};
use crate::topology::Found;

/// Calls `look` with the planner's view of a cluster, and with the groups on which the planner would put each rule.
pub fn examine<T>(
    config: &Config,
    snapshot: &Snapshot,
    now: Timestamp,
    look: impl FnOnce(Situation<'_>, &Placement<'_>) -> T,
) -> T {
    Situation::with(config, snapshot, now, |situation| look(situation, &Placement::of(situation)))
}

/// A security group that a node group carries.
#[derive(Clone, Debug, Serialize)]
pub struct Carried {
    pub id: GroupId,
    pub name: String,
    pub kind: GroupKind,
    /// `None` unless a known pool carries it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub found: Option<Found>,
    /// How many nodes carry it. Only an attached group has this, and only if the nodes were read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<Nodes>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Nodes {
    pub carrying: usize,
    pub total: usize,
}

impl std::fmt::Display for Nodes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} of {}", self.carrying, count(self.total, "node"))
    }
}

impl Carried {
    /// The groups that a pool carries, with its own groups first.
    pub fn by(situation: Situation<'_>, name: &NodeGroupName) -> Vec<Self> {
        let Situation { config, snapshot, topology, .. } = situation;
        let describe = |(id, found): (&GroupId, &Found)| {
            let kind = topology.kind(id);
            let nodes = snapshot
                .carrying(name, id)
                .filter(|_| config.attach && kind == GroupKind::Attached);
            let nodes = nodes.map(|(carrying, total)| Nodes { carrying, total });
            Self {
                id: id.clone(),
                name: snapshot.groups[id].name.clone(),
                kind,
                found: Some(*found),
                nodes,
            }
        };
        let mut groups: Vec<_> = topology.pools[name].carried.iter().map(describe).collect();
        groups.sort_by_key(|group| group.kind);
        groups
    }

    /// Describes a group of machines that are not the nodes of a known pool.
    pub fn by_others(situation: Situation<'_>, id: &GroupId) -> Self {
        let name = situation.snapshot.name_of(&Peer::Group(id.clone())).unwrap_or_default().into();
        Self { id: id.clone(), name, kind: situation.topology.kind(id), found: None, nodes: None }
    }

    /// Its kind and how it was found: `own, remote access`.
    pub fn how(&self) -> String {
        let Some(found) = self.found else { return self.kind.to_string() };
        let found = match (self.nodes, found) {
            (Some(nodes), _) => return format!("{}, {nodes}", self.kind),
            (None, _) if self.kind == GroupKind::Attached => "nodes not read",
            (None, Found::ClusterSecurityGroup) => "cluster group",
            (None, Found::RemoteAccess) => "remote access",
            (None, Found::Node) => "on its nodes",
            (None, Found::LaunchTemplate) => "launch template",
            (None, Found::NodeClass) => "node class",
            (None, Found::NodegateTags | Found::NodeGroupTag) => "by its tags",
        };
        format!("{}, {found}", self.kind)
    }
}
