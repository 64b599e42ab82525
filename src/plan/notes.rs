//! What the last pass learned of each cluster, for `reconcile::expiry`, which must not depend on EKS.
//! Without these notes, expired rules still close.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use jiff::Timestamp;

use crate::model::{
    Census, Change, ClusterName, GroupId, GroupKind, LiveRule, NodeGroupName, RuleId, Snapshot,
};
use crate::place::Situation;

#[derive(Debug, Default)]
pub struct Notes(Mutex<BTreeMap<ClusterName, OfCluster>>);

#[derive(Debug, Default)]
struct OfCluster {
    groups: Groups,
    /// The clusters' names that its pass knew, by which an entry of `paused` is told from a typo.
    listed: Arc<[ClusterName]>,
    census: Arc<Census>,
    /// The expired rules that its pass has left open on purpose, each with the time when it expired.
    left_open: BTreeSet<(RuleId, Timestamp)>,
}

/// What each of a cluster's groups is to it.
#[derive(Debug, Default)]
pub struct Groups(BTreeMap<GroupId, Group>);

#[derive(Debug)]
struct Group {
    kind: GroupKind,
    pools: Arc<[NodeGroupName]>,
    also_reaches: Option<&'static str>,
    is_carried: bool,
}

impl Groups {
    pub(super) fn of(Situation { snapshot, topology, .. }: Situation<'_>) -> Self {
        let groups = topology.groups.iter().map(|(id, group)| {
            let (kind, pools, also_reaches) = (group.kind, group.pools.clone(), group.also_reaches);
            (
                id.clone(),
                Group { kind, pools, also_reaches, is_carried: topology.is_carried(snapshot, id) },
            )
        });
        Self(groups.collect())
    }
}

impl Notes {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<ClusterName, OfCluster>> {
        super::memory::lock(&self.0)
    }

    pub(super) fn planned(&self, snapshot: &Snapshot, groups: Groups) {
        let mut clusters = self.lock();
        clusters.retain(|name, _| snapshot.listed.contains(name) || *name == snapshot.cluster.name);
        let notes = clusters.entry(snapshot.cluster.name.clone()).or_default();
        (notes.groups, notes.listed, notes.census) =
            (groups, snapshot.listed.clone(), snapshot.census.clone());
    }

    pub(super) fn finished<'r>(
        &self,
        cluster: &ClusterName,
        left_open: impl Iterator<Item = &'r LiveRule>,
    ) {
        self.lock().entry(cluster.clone()).or_default().left_open =
            left_open.filter_map(key).collect();
    }

    /// A new configuration may judge them otherwise.
    pub(super) fn forget_what_was_left_open(&self) {
        self.lock().values_mut().for_each(|notes| notes.left_open.clear());
    }

    /// Whether a pass has seen that the rule has expired, and has held it, or in a dry run reported it.
    pub fn is_left_open(&self, rule: &LiveRule) -> bool {
        key(rule)
            .is_some_and(|key| self.lock().values().any(|notes| notes.left_open.contains(&key)))
    }

    pub fn clusters(&self) -> Vec<ClusterName> {
        self.lock().keys().cloned().collect()
    }

    /// Whether some cluster had the group at its last pass.
    pub fn has_group(&self, group: &GroupId) -> bool {
        self.lock().values().any(|notes| notes.groups.0.contains_key(group))
    }

    /// The clusters whose nodes or control plane carry the group.
    pub fn carriers_of(&self, group: &GroupId) -> Vec<ClusterName> {
        let carries = |notes: &OfCluster| notes.groups.0.get(group).is_some_and(|it| it.is_carried);
        self.lock()
            .iter()
            .filter(|(_, notes)| carries(notes))
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// Gives a snapshot that has only rules the names of the fleet's clusters.
    pub fn fill_in_names(&self, snapshot: &mut Snapshot) {
        if let Some(notes) = self.lock().get(&snapshot.cluster.name) {
            (snapshot.listed, snapshot.census) = (notes.listed.clone(), notes.census.clone());
        }
    }

    /// Adds the group's kind and its node groups to a change that was planned from rules alone.
    pub fn fill_in_group(&self, change: &mut Change) {
        let clusters = self.lock();
        let group =
            clusters.get(&change.cluster).and_then(|notes| notes.groups.0.get(&change.group));
        if let Some(group) = group.filter(|_| change.group_kind == GroupKind::Other) {
            (change.group_kind, change.node_groups) = (group.kind, group.pools.clone());
            change.also_reaches = group.also_reaches;
        }
    }
}

fn key(rule: &LiveRule) -> Option<(RuleId, Timestamp)> {
    rule.id.clone().zip(rule.closes_at())
}
