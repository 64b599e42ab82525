//! What one cluster's pass has written, tried and failed.

use std::collections::BTreeMap;

use super::overlay::{self, Effect};

use crate::model::{Change, Failure, RuleId, Snapshot};
use crate::plan::{History, Key, Step, Write};

/// A write that AWS has confirmed, for the audit trail.
#[derive(Clone, Copy)]
pub struct Written<'a> {
    pub change: &'a Change,
    /// EC2's id of the rule. `None` if the reply left it out.
    pub rule_id: Option<&'a RuleId>,
    /// What let it past a guard.
    pub approval: Option<&'a str>,
}

pub(super) struct Journal {
    pub history: History,
    /// Reads that failed or fell short, without ending the pass.
    pub doubts: Vec<Failure>,
    /// In order, each with the id that EC2 gave a new rule.
    confirmed: Vec<(Step, Option<RuleId>)>,
    /// How many of those [`Journal::newly_confirmed`] has given.
    told: usize,
    /// Revokes of a default egress that turned out not to be there. They are no changes.
    absent: Vec<Step>,
    /// Writes whose reply was lost. A later read tells whether they happened.
    unsure: BTreeMap<Key, Step>,
    /// How often each step has met a duplicate or not-found reply.
    misses: BTreeMap<Key, u32>,
}

impl Journal {
    pub fn new(first: &Snapshot) -> Self {
        Self {
            history: History::starting_with(first),
            absent: Vec::new(),
            doubts: Vec::new(),
            confirmed: Vec::new(),
            told: 0,
            unsure: BTreeMap::new(),
            misses: BTreeMap::new(),
        }
    }

    pub fn confirm(&mut self, step: Step, new_rule: Option<RuleId>, snapshot: &mut Snapshot) {
        overlay::apply(snapshot, &step, new_rule.as_ref());
        self.note_confirmed(step, new_rule);
    }

    pub fn note_absent(&mut self, step: Step, snapshot: &mut Snapshot) {
        overlay::apply(snapshot, &step, None);
        self.history.confirm(&step);
        self.absent.push(step);
    }

    fn note_confirmed(&mut self, step: Step, new_rule: Option<RuleId>) {
        self.unsure.remove(&step.key());
        self.history.confirm(&step);
        self.confirmed.push((step, new_rule));
    }

    /// `snapshot` is the read that the steps were planned on.
    pub fn mark_unsure(&mut self, steps: &[Step], snapshot: &Snapshot) {
        // A rule that a short listing hid would later look like the result of this write.
        if snapshot.short.is_some() {
            return;
        }
        // No read can tell whether a rule that none has shown is gone.
        let can_be_told = |step: &&Step| !matches!(&step.write, Write::Strip(it) if !it.was_seen);
        self.unsure.extend(steps.iter().filter(can_be_told).map(|step| (step.key(), step.clone())));
    }

    pub fn misses(&self, steps: &[Step]) -> u32 {
        steps.iter().filter_map(|step| self.misses.get(&step.key())).copied().max().unwrap_or(0)
    }

    pub fn count_miss(&mut self, steps: &[Step]) {
        for step in steps {
            *self.misses.entry(step.key()).or_default() += 1;
        }
    }

    pub fn note_doubts(&mut self, snapshot: &Snapshot) {
        self.history.failed_read =
            self.history.failed_read.take().or_else(|| snapshot.doubt().cloned());
        self.doubts.extend(snapshot.doubts().cloned());
    }

    /// Takes in a fresh read, and then lays the confirmed writes over it.
    pub fn learn_from(&mut self, snapshot: &mut Snapshot) {
        if snapshot.doubt().is_none() {
            self.settle_unsure(snapshot);
        }
        self.lay_over(snapshot);
    }

    fn settle_unsure(&mut self, snapshot: &Snapshot) {
        for (key, step) in self.unsure.clone() {
            let effect = overlay::apply(&mut snapshot.clone(), &step, None);
            match (&step.write, effect) {
                (Write::CreateGroup(new), _) => {
                    if let Some(made) = snapshot.groups.values().find(|it| it.name == new.name) {
                        self.unsure.remove(&key);
                        self.note_confirmed(step.on(&made.id), None);
                    }
                }
                (_, Effect::AlreadySo) => self.note_confirmed(step, None),
                // Ours would have come with our claim, so this one is someone else's.
                (Write::Authorize(new, _), _)
                    if snapshot.rule(&step.group, &new.permission).is_some() =>
                {
                    self.unsure.remove(&key);
                }
                _ => {}
            }
        }
    }

    /// A write that AWS confirmed outranks a read that lags.
    pub fn lay_over(&self, snapshot: &mut Snapshot) {
        for step in &self.absent {
            overlay::apply(snapshot, step, None);
        }
        for (step, new_rule) in &self.confirmed {
            overlay::apply(snapshot, step, new_rule.as_ref());
        }
    }

    pub fn newly_confirmed(&mut self) -> impl Iterator<Item = Written<'_>> {
        let from = std::mem::replace(&mut self.told, self.confirmed.len());
        self.confirmed[from..].iter().map(|(step, new_rule)| Written {
            change: &step.change,
            rule_id: new_rule.as_ref().or(step.write.rule_id()),
            approval: self.history.approval_of(step),
        })
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.confirmed.iter().map(|(step, _)| &step.change)
    }

    pub fn into_changes(self) -> Vec<Change> {
        let mut changes: Vec<_> = self.confirmed.into_iter().map(|(step, _)| step.change).collect();
        Change::sort(&mut changes);
        changes
    }
}
