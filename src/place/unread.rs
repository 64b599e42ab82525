//! What a plan knows from Kubernetes, and what it lacks. Only writes that depend on the missing part wait.

use std::collections::BTreeSet;

use super::{Need, Situation};
use crate::config::{Pattern, Scope};
use crate::model::{
    ClusterName, ConnectionResources, GroupId, GroupKind, KubernetesState, NodeGroupName, PoolKind,
    Read, Webhooks,
};
use crate::topology::{Labels, listed};

/// One or more pools whose labels or groups Kubernetes has not shown.
pub struct UnknownPools {
    which: Which,
    /// Why they are unknown, for a message.
    pub because: String,
}

enum Which {
    /// There may be any pool of this kind, with any labels and groups.
    Any(PoolKind),
    /// This pool has no nodes, and may have any labels and groups.
    AtZero(NodeGroupName),
    /// Its nodes show its groups, and only its labels are unknown.
    LabelsOf(NodeGroupName),
}

impl<'a> Situation<'a> {
    /// The webhooks of this cluster or a neighbour. `None` unless they have been read.
    pub fn webhooks_of(self, cluster: &ClusterName) -> Option<&'a Webhooks> {
        let state = self.snapshot.kubernetes.get(cluster)?;
        state.webhooks.whole().filter(|_| self.config.reads_kubernetes(cluster))
    }

    /// Why a cluster's webhooks are unknown, though they were meant to be read.
    pub fn why_webhooks_are_unread(self, cluster: &ClusterName) -> Option<String> {
        self.why_unread(cluster, "webhooks", |state| &state.webhooks)
    }

    /// `None` unless they have been read.
    pub fn connection_resources(self) -> Option<&'a ConnectionResources> {
        let state = self.snapshot.own_kubernetes()?;
        let is_read = self.config.reads_kubernetes(&self.snapshot.cluster.name);
        state.connections.whole().map(AsRef::as_ref).filter(|_| is_read)
    }

    /// Why this cluster's `Connection` resources are unknown, though they were meant to be read.
    pub fn why_connections_are_unread(self) -> Option<String> {
        let cluster = &self.snapshot.cluster;
        if self.config.reads_kubernetes(&cluster.name) && !cluster.is_running() {
            return Some("the cluster is being created or deleted".into());
        }
        self.why_unread(&cluster.name, "Connections", |state| &state.connections)
    }

    fn why_unread<T>(
        self,
        cluster: &ClusterName,
        what: &str,
        part: impl Fn(&KubernetesState) -> &Read<T>,
    ) -> Option<String> {
        let Self { config, snapshot, names, .. } = self;
        let entries = &config.kubernetes.as_ref()?.clusters;
        snapshot.described(cluster).filter(|it| it.is_running())?;
        let cause = if config.reads_kubernetes(cluster) {
            match snapshot.kubernetes.get(cluster).map(|state| part(state)) {
                Some(Read::Whole(_)) => return None,
                Some(Read::Failed(failure)) => format!("{}: {}", failure.action, failure.code),
                Some(Read::NotAsked) | None => "this run did not ask for them".into(),
            }
        } else {
            format!("in `kubernetes.clusters`, {}", names.typo_for(cluster, entries)?)
        };
        Some(format!("the {what} of cluster {cluster} could not be read ({cause})"))
    }

    pub(super) fn find_unknown_pools(self) -> Vec<UnknownPools> {
        let Self { config, snapshot, topology, .. } = self;
        let (here, kinds) = (&snapshot.cluster.name, || config.node_pool_kinds());
        if kinds().next().is_some()
            && let Some(because) = self.why_unread(here, "NodePools", |state| &state.node_pools)
        {
            return kinds()
                .map(|kind| UnknownPools { which: Which::Any(kind), because: because.clone() })
                .collect();
        }
        if listed::node_pools(snapshot, config, here).is_none() {
            return Vec::new();
        }
        let undecoded_classes: BTreeSet<_> = listed::own_node_pools(snapshot, config)
            .filter(|it| it.groups.is_err())
            .map(|it| &it.name)
            .collect();
        let unknown = |name: &NodeGroupName| {
            let has_labels = Labels::of(snapshot, config, here, name).is_some();
            let (which, why) = match topology.pools.get(name).filter(|pool| pool.nodes > 0) {
                Some(_) if !has_labels => {
                    (Which::LabelsOf(name.clone()), "has nodes, and no NodePool gives their labels")
                }
                None if !has_labels || undecoded_classes.contains(name) => (
                    Which::AtZero(name.clone()),
                    "has a NodePool or a node class that cannot be decoded",
                ),
                _ => return None,
            };
            Some(UnknownPools { which, because: format!("`{name}` {why}") })
        };
        let names = topology.pools.keys().chain(&topology.without_groups);
        names.filter(|name| name.kind().has_node_pools()).filter_map(unknown).collect()
    }

    /// Fails if one of these is a neighbour whose API server is to be read, and has not been.
    pub fn require_kubernetes_of<'c>(
        self,
        clusters: impl Iterator<Item = &'c ClusterName>,
    ) -> Result<(), Need> {
        let Self { config, snapshot, .. } = self;
        let unasked: BTreeSet<_> = clusters
            .filter(|name| **name != snapshot.cluster.name && config.reads_kubernetes(name))
            .filter(|name| !snapshot.kubernetes.contains_key(*name))
            .collect();
        if unasked.is_empty() {
            Ok(())
        } else {
            Err(Need::Kubernetes(unasked.into_iter().cloned().collect()))
        }
    }
}

impl UnknownPools {
    /// Whether there may be pools of which nothing is known, not even a name.
    pub fn may_be_any(&self) -> bool {
        matches!(self.which, Which::Any(_))
    }

    /// Whether the scope may select nodes that the plan does not know it to select.
    pub fn may_be_selected_by(&self, scope: &Scope) -> bool {
        match &self.which {
            Which::Any(kind) => scope.may_select_kind_by_name(*kind),
            Which::AtZero(name) => scope.selects_name(name),
            Which::LabelsOf(name) => scope.selects_name(name) && !scope.labels.is_empty(),
        }
    }

    /// The same for an entry of `source_node_group`, which goes by names alone.
    pub fn may_be_named_by(&self, entry: &Pattern) -> bool {
        match &self.which {
            Which::Any(kind) => entry.may_match(*kind),
            Which::AtZero(name) => entry.matches(name.as_str()),
            Which::LabelsOf(_) => false,
        }
    }

    /// Whether a new rule on the group may reach them. This is wider than [`Self::may_carry`], since a node class
    /// can select another pool's own group, and a policy must hold even then.
    pub fn may_be_reached_through(&self, situation: Situation<'_>, group: &GroupId) -> bool {
        self.may_carry(situation, group)
            || (self.has_unknown_groups() && situation.topology.kind(group) == GroupKind::Own)
    }

    fn has_unknown_groups(&self) -> bool {
        !matches!(self.which, Which::LabelsOf(_))
    }

    /// Whether their nodes may have the group. It assumes that they have neither another pool's own group nor an outside group.
    pub fn may_carry(&self, situation: Situation<'_>, group: &GroupId) -> bool {
        let topology = situation.topology;
        let is_theirs = |pool: &NodeGroupName| match &self.which {
            Which::Any(kind) => pool.kind() == *kind,
            Which::AtZero(name) | Which::LabelsOf(name) => pool == name,
        };
        topology.pools_on(group).iter().any(is_theirs)
            || (self.has_unknown_groups()
                && matches!(topology.kind(group), GroupKind::Shared | GroupKind::Other))
    }
}
