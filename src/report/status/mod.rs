//! What `status` shows. These types are also its JSON.

mod build;

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::webhooks::Webhook;
use super::{Carried, Grant, as_text};
use crate::model::{
    AccountId, ClusterName, Code, ConnectionReport, Findings, GroupId, GroupKind, NodeGroupName,
    Origin, PoolKind, Region, TeamName,
};

#[derive(Serialize)]
pub struct Overview {
    pub as_declared: bool,
    /// The team that `--team` names. The clusters then list only that team's connections.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub team: Option<TeamName>,
    pub clusters: Vec<Cluster>,
    /// The soonest first.
    pub expiring: Vec<Expiry>,
    /// The soonest first.
    pub grants: Vec<Grant>,
    #[serde(flatten)]
    pub findings: Findings,
}

#[derive(Serialize)]
pub struct Cluster {
    pub account: AccountId,
    pub region: Region,
    pub name: ClusterName,
    /// `false` if the configuration does not select the cluster, which is listed only because this owner has rules
    /// in it.
    pub selected: bool,
    pub paused: bool,
    #[serde(rename = "cluster_security_group_id")]
    pub group: Option<GroupId>,
    pub pending_changes: usize,
    /// `None` if the cluster could not be read.
    pub node_groups: Option<Vec<NodeGroup>>,
    /// The groups that rules name with `security_group`.
    pub security_groups: Vec<NamedGroup>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_checked: Vec<NotChecked>,
    /// `None` unless they were read from Kubernetes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhooks: Option<Vec<Webhook>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub connections: Vec<ConnectionReport>,
}

/// A rule that applies to the cluster, but is for node groups that the cluster does not have now. The first node of
/// such a pool may start before the rule is in place.
#[derive(Serialize)]
pub struct NotChecked {
    pub rule: Arc<str>,
    /// The names and globs that match nothing here, or the labels.
    pub lacks: String,
}

#[derive(Serialize)]
pub struct NamedGroup {
    pub id: GroupId,
    pub name: String,
    pub kind: GroupKind,
    pub in_place: usize,
    pub missing: usize,
    pub room: usize,
}

#[derive(Serialize)]
pub struct NodeGroup {
    pub name: NodeGroupName,
    pub kind: PoolKind,
    /// `None` if the instances could not be listed.
    pub nodes: Option<usize>,
    pub state: State,
    pub in_place: usize,
    pub missing: usize,
    pub room: Option<usize>,
    pub security_groups: Vec<Group>,
    /// The sets of groups that its interfaces carry.
    pub profiles: Vec<BTreeSet<GroupId>>,
    pub findings: BTreeSet<Code>,
}

#[derive(Serialize)]
pub struct Group {
    #[serde(flatten)]
    pub carried: Carried,
    /// How many of this node group's permissions belong on it.
    pub declared: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Ok,
    /// The next pass changes one of its groups.
    Pending,
    /// Some of its interfaces have no group that may take one of its rules.
    Partial,
    Creating,
    Deleting,
    Paused,
    Held,
    Error,
}

/// A rule with `expires` that is still in force somewhere, or still in place.
#[derive(Serialize)]
pub struct Expiry {
    pub rule: Arc<str>,
    #[serde(flatten)]
    pub origin: Origin,
    #[serde(serialize_with = "as_text")]
    pub expires: Timestamp,
    pub expired: bool,
}

impl Overview {
    pub fn node_groups(&self) -> impl Iterator<Item = &NodeGroup> {
        self.clusters.iter().flat_map(Cluster::node_groups)
    }
}

impl Cluster {
    fn node_groups(&self) -> impl Iterator<Item = &NodeGroup> {
        self.node_groups.iter().flatten()
    }
}

impl NodeGroup {
    pub fn is_as_declared(&self) -> bool {
        self.missing == 0 && matches!(self.state, State::Ok | State::Creating | State::Deleting)
    }
}
