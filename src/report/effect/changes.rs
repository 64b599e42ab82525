//! Looks up the plan's changes by group and rule.

use std::collections::{BTreeMap, BTreeSet};

use super::Transition;
use crate::model::{Action, Change, GroupId, Peer, Permission};
use crate::report::inventory::{ClassId, ClusterId, Inventory, State, VpcId};

pub struct Changes<'i, 'a> {
    inventory: &'i Inventory<'a>,
    by_rule: BTreeMap<(&'i GroupId, &'i Permission), (ClusterId, &'i Change)>,
    /// The groups that some machine gains or loses.
    attached_or_detached: BTreeSet<&'i GroupId>,
}

impl<'i, 'a> Changes<'i, 'a> {
    pub fn of(inventory: &'i Inventory<'a>) -> Self {
        let mut by_rule = BTreeMap::new();
        for (id, cluster) in inventory.clusters.iter().enumerate() {
            for change in &cluster.report.changes {
                if change.action != Action::Update
                    && let Some(rule) = &change.rule
                {
                    by_rule.insert((&change.group, &rule.permission), (id, change));
                }
            }
        }
        let groups = inventory.classes.iter().map(|class| &class.groups);
        let attached_or_detached = groups
            .flat_map(|groups| groups[State::Now].symmetric_difference(&groups[State::Planned]))
            .collect();
        Self { inventory, by_rule, attached_or_detached }
    }

    pub fn is_attached_or_detached(&self, peer: &Peer) -> bool {
        peer.group().is_some_and(|group| self.attached_or_detached.contains(group))
    }

    pub fn may_affect(&self, class: ClassId) -> bool {
        let class = &self.inventory.classes[class];
        !self.attached_or_detached.is_empty()
            || class.groups[State::Now].iter().any(|id| self.rules_change(class.vpc, id))
    }

    fn rules_change(&self, vpc: VpcId, group: &GroupId) -> bool {
        let [now, planned] = [State::Now, State::Planned]
            .map(|state| self.inventory.snapshot(vpc, state).rules.get(group));
        now != planned
    }

    /// Returns the cluster under which a rule's effect is listed, and when a new rule expires. A cluster's own
    /// machines are listed under that cluster, and any other machine under the cluster whose plan has the change.
    pub fn origin(
        &self,
        holder: ClassId,
        rule: &Permission,
        transition: Transition,
    ) -> (ClusterId, Option<&'i String>) {
        let class = &self.inventory.classes[holder];
        let changes = class.groups[transition.states()[0]]
            .iter()
            .filter_map(|id| self.by_rule.get(&(id, rule)));
        let expires = |change: &'i Change| change.rule.as_ref()?.expires.as_ref();
        // Of equal rules on several groups, the one that lasts longest counts.
        let longest =
            changes.max_by_key(|(_, change)| (expires(change).is_none(), expires(change)));
        let belongs_to_a_cluster =
            class.machine.cluster() == Some(&self.inventory.clusters[class.cluster].report.name);
        let Some(&(changing_cluster, change)) = longest else { return (class.cluster, None) };
        let cluster = if belongs_to_a_cluster { class.cluster } else { changing_cluster };
        (cluster, if transition == Transition::Opens { expires(change) } else { None })
    }
}
