//! What earlier rounds of the same pass learned.

use std::collections::{BTreeMap, BTreeSet};

use super::{Approvals, Key, Step, Verb, Write};
use crate::model::{
    Action, ClusterName, Failure, FailureKind, GroupId, LiveRule, Permission, Snapshot, Source,
};

/// Why a step is not tried again.
#[derive(Clone, Debug)]
pub enum Setback {
    /// EC2 said so, or a dry run expects it to.
    GroupFull,
    Failed(Failure),
    /// The interface no longer has the groups that the step was planned on.
    InterfaceChanged,
    /// This other cluster is paused, and its machines carry the group.
    PausedCarrier(ClusterName),
    /// This other cluster is paused, and the expired rule is claimed for it.
    PausedClaimant(ClusterName),
}

impl Setback {
    pub(super) fn of(verb: Verb, failure: Failure) -> Self {
        let is_full = failure.kind == FailureKind::Full && verb != Verb::Attach;
        if is_full { Self::GroupFull } else { Self::Failed(failure) }
    }
}

#[derive(Clone, Debug, Default)]
pub struct History {
    /// Steps that are not to be tried again.
    failed: BTreeMap<Key, Setback>,
    /// The rules that have been closed so far because of an edit.
    closed_by_edits: Vec<(Source, LiveRule)>,
    /// The groups that the pass's first read showed.
    pub(super) older_groups: BTreeSet<GroupId>,
    /// The default egress that is known to be gone from a group.
    stripped: BTreeSet<(GroupId, Permission)>,
    /// The first read that failed or fell short.
    pub failed_read: Option<Failure>,
    /// For each source, the first write that failed for any cause but a refusal of that very request.
    pub failed_writes: BTreeMap<Source, Failure>,
    /// An approval holds for the whole pass, though doing part of it changes the id.
    pub approved: Approvals,
}

impl History {
    pub(super) fn starting_with(first: &Snapshot) -> Self {
        Self { older_groups: first.groups.keys().cloned().collect(), ..Self::default() }
    }

    pub(super) fn set_back(&mut self, step: &Step, setback: Setback) {
        // No traffic turns on a description or a claim.
        let is_upkeep = step.change.action == Action::Update;
        if let Setback::Failed(failure) = &setback
            && !is_upkeep
            && !failure.kind.is_refusal()
        {
            self.failed_writes.entry(step.source()).or_insert_with(|| failure.clone());
        }
        self.failed.insert(step.key(), setback);
    }

    pub fn confirm(&mut self, step: &Step) {
        let group = &step.group;
        if let Write::Remove(cleared) = &step.write
            && cleared.is_closed_by_an_edit()
        {
            self.closed_by_edits.push((cleared.source(), cleared.rule().clone()));
        }
        if let Write::Strip(egress) = &step.write {
            self.stripped.insert((group.clone(), egress.permission.clone()));
        }
        if step.write.verb() == Verb::Revoke {
            // There is room now for what did not fit.
            self.failed.retain(|key, it| key.group != *group || !matches!(it, Setback::GroupFull));
        }
    }

    pub(super) fn setback_of(&self, step: &Step) -> Option<&Setback> {
        if self.failed.is_empty() { None } else { self.failed.get(&step.key()) }
    }

    /// Whether a revoke of this rule has failed.
    pub(super) fn could_not_revoke(&self, rule: &LiveRule) -> bool {
        self.failed.keys().any(|key| key.is_the_revoke_of(rule))
    }

    pub(super) fn approval_of(&self, step: &Step) -> Option<&str> {
        let Write::Remove(cleared) = &step.write else { return None };
        self.approved.id_for(cleared.rule())
    }

    pub(super) fn is_stripped(&self, group: &GroupId, permission: &Permission) -> bool {
        self.stripped.contains(&(group.clone(), permission.clone()))
    }

    pub(super) fn closed_by_edits(&self, source: Source) -> Vec<&LiveRule> {
        self.closed_by_edits
            .iter()
            .filter(|(its, _)| *its == source)
            .map(|(_, rule)| rule)
            .collect()
    }
}
