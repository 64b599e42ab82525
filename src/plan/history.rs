//! What earlier rounds of the same pass learned.

use std::collections::{BTreeMap, BTreeSet};

use super::{Key, Step, Verb};
use crate::model::{Code, Failure, FailureKind, GroupId, Permission, RuleId};

/// Removals that a person let past a guard, with that guard. A rule that is edited afterwards
/// keeps its id, and is not the one that they saw.
pub type Approvals = BTreeSet<(Code, RuleId, Permission)>;

#[derive(Clone, Debug, Default)]
pub struct History {
    /// Steps that are not to be tried again.
    failed: BTreeMap<Key, Failure>,
    /// They count toward the limit, so that a mass removal cannot go by instalments.
    removed: BTreeMap<GroupId, usize>,
    /// The first read or write that failed for any cause but a refusal of that very request.
    pub trouble: Option<Failure>,
    /// An approval holds for the whole pass, though doing part of it changes the id.
    pub approved: Approvals,
}

impl History {
    pub fn fail(&mut self, step: &Step, failure: &Failure) {
        if !failure.kind.is_refusal() {
            self.trouble.get_or_insert_with(|| failure.clone());
        }
        self.failed.insert(step.key(), failure.clone());
    }

    pub fn confirm(&mut self, step: &Step) {
        let group = &step.change.group;
        if matches!(&step.write, super::Write::Remove(cleared) if !cleared.is_routine()) {
            *self.removed.entry(group.clone()).or_default() += 1;
        }
        if step.write.verb() == Verb::Revoke {
            // There is room now for what did not fit.
            self.failed
                .retain(|key, failure| key.group != *group || failure.kind != FailureKind::Full);
        }
    }

    pub(super) fn failure_of(&self, step: &Step) -> Option<&Failure> {
        if self.failed.is_empty() { None } else { self.failed.get(&step.key()) }
    }

    pub(super) fn removed_from(&self, group: &GroupId) -> usize {
        self.removed.get(group).copied().unwrap_or(0)
    }
}
