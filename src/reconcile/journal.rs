//! What one cluster's pass has written, tried and failed.

use std::collections::BTreeMap;

use super::overlay::{self, Effect};
use crate::config::Config;
use crate::model::{Change, ClaimKey, ClusterName, Failure, InterfaceId, RuleId, Snapshot, text};
use crate::plan::{History, Key, Step, Write};

#[derive(Clone)]
pub(super) struct Journal {
    pub claim: ClaimKey,
    pub history: History,
    /// Reads that failed or fell short, without ending the pass.
    pub doubts: Vec<Failure>,
    /// In order, each with the id that EC2 gave a new rule.
    confirmed: Vec<(Step, Option<RuleId>)>,
    /// Writes whose reply was lost. A later read tells whether they happened.
    unsure: BTreeMap<Key, Step>,
    /// How often each step has met a world that had moved.
    strikes: BTreeMap<Key, u32>,
}

impl Journal {
    pub fn new(config: &Config, cluster: &ClusterName) -> Self {
        Self {
            claim: ClaimKey::new(&config.owner, cluster),
            history: History::default(),
            doubts: Vec::new(),
            confirmed: Vec::new(),
            unsure: BTreeMap::new(),
            strikes: BTreeMap::new(),
        }
    }

    pub fn confirm(&mut self, step: Step, new_rule: Option<RuleId>) {
        if !self.unsure.is_empty() {
            self.unsure.remove(&step.key());
        }
        self.history.confirm(&step);
        self.confirmed.push((step, new_rule));
    }

    pub fn mark_unsure(&mut self, step: &Step) {
        self.unsure.insert(step.key(), step.clone());
    }

    pub fn strikes(&self, step: &Step) -> u32 {
        self.strikes.get(&step.key()).copied().unwrap_or(0)
    }

    pub fn strike(&mut self, step: &Step) {
        *self.strikes.entry(step.key()).or_default() += 1;
    }

    /// Takes in a fresh read, before anything is laid over it.
    pub fn learn_from(&mut self, snapshot: &Snapshot) {
        if let Some(doubt) = snapshot.doubts.first() {
            self.history.trouble.get_or_insert_with(|| doubt.clone());
            self.doubts.extend(snapshot.doubts.iter().cloned());
            return;
        }
        for (key, mut step) in self.unsure.clone() {
            let has_equal = snapshot.rules_of(&step.change.group).iter().any(
                |rule| matches!(&step.write, Write::Authorize(new) if new.permission == rule.permission),
            );
            if overlay::apply(&mut snapshot.clone(), &step, None, &self.claim) == Effect::AlreadySo
            {
                if let Write::CreateGroup(new) = &step.write {
                    let made = snapshot.groups.values().find(|group| group.name == new.name);
                    step.change.group = made.map_or(step.change.group, |group| group.id.clone());
                }
                log(&step.change);
                self.unsure.remove(&key);
                self.confirm(step, None);
            } else if has_equal {
                // Ours would have come with our claim. This one may get it yet, and is not ours.
                self.unsure.remove(&key);
            }
        }
    }

    /// A write that AWS confirmed outranks a read that lags.
    pub fn lay_over(&self, snapshot: &mut Snapshot) {
        for (step, new_rule) in &self.confirmed {
            overlay::apply(snapshot, step, new_rule.as_ref(), &self.claim);
        }
    }

    pub fn lay_last_over(&self, snapshot: &mut Snapshot) {
        if let Some((step, new_rule)) = self.confirmed.last() {
            overlay::apply(snapshot, step, new_rule.as_ref(), &self.claim);
        }
    }

    pub fn into_changes(self) -> Vec<Change> {
        let mut changes: Vec<_> = self.confirmed.into_iter().map(|(step, _)| step.change).collect();
        Change::sort(&mut changes);
        changes
    }
}

/// The one event for each thing that was written.
pub(super) fn log(change: &Change) {
    let rule = change.rule.as_ref();
    tracing::info!(
        account = change.account.as_str(),
        region = change.region.as_str(),
        cluster = change.cluster.as_str(),
        node_groups = text::list(change.node_groups.iter(), 10),
        security_group_id = change.group.as_str(),
        permission = rule.map(|rule| rule.permission.to_string()),
        rules = rule.filter(|rule| !rule.rules.is_empty()).map(|rule| rule.rules.join(",")),
        network_interface_id = change.network_interface_id.as_ref().map(InterfaceId::as_str),
        action = change.action.as_str(),
        reason = change.reason,
        "wrote",
    );
}
