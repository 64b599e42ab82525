//! What earlier rounds of the same pass learned.

use std::collections::{BTreeMap, BTreeSet};

use super::{Key, Step, Verb, Write};
use crate::model::{
    Action, ClusterName, Code, Failure, FailureKind, GroupId, LiveRule, Permission, RuleId,
    Snapshot,
};

/// Removals that a person let past a guard, with that guard, and the approval id or `force`.
/// A rule that is edited afterwards keeps its id, and is not the one that they saw.
pub type Approvals = BTreeMap<(Option<RuleId>, Permission, Code), String>;

/// Why a step is not tried again.
#[derive(Clone, Debug)]
pub enum Setback {
    /// EC2 said so, or a dry run expects it to.
    GroupFull,
    Failed(Failure),
    /// This other cluster is paused, and its machines carry the group.
    Paused(ClusterName),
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
    /// The rules that an edit has taken so far.
    removed: Vec<LiveRule>,
    /// The groups that the pass's first read showed.
    pub(super) older_groups: BTreeSet<GroupId>,
    /// The default egress that is known to be gone from a group.
    stripped: BTreeSet<(GroupId, Permission)>,
    /// The first read or write that failed for any cause but a refusal of that very request.
    pub trouble: Option<Failure>,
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
            self.trouble.get_or_insert_with(|| failure.clone());
        }
        self.failed.insert(step.key(), setback);
    }

    pub fn confirm(&mut self, step: &Step) {
        let group = &step.group;
        if let Write::Remove(cleared) = &step.write
            && cleared.is_an_edit()
        {
            self.removed.push(cleared.rule().clone());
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

    pub(super) fn approval_of(&self, step: &Step) -> Option<&str> {
        let Write::Remove(cleared) = &step.write else { return None };
        let rule = cleared.rule();
        let key = |code: &Code| (rule.id.clone(), rule.permission.clone(), *code);
        Code::ALL.iter().find_map(|code| self.approved.get(&key(code))).map(String::as_str)
    }

    pub(super) fn is_stripped(&self, group: &GroupId, permission: &Permission) -> bool {
        self.stripped.contains(&(group.clone(), permission.clone()))
    }

    pub(super) fn removed(&self) -> impl Iterator<Item = &LiveRule> {
        self.removed.iter()
    }
}
