//! Rules on shared groups, for the sake of machines that are not selected or not there yet.
//!
//! A shared group may be carried by nodes that are not managed, or by those of a pool that is at
//! zero. So a declared rule that is on one stays there, and follows its edits, whether or not a
//! selected pool still needs it there.

use super::expand::{Applied, Expansion, Item};
use super::{Extent, Situation, lookup};
use crate::config::Rule;
use crate::model::{GroupId, GroupKind, Permission, PoolKind};
use crate::placement::{CarriedGroup, Nodes};

/// The shared groups on which the rule stays for that reason.
pub fn groups_for<'a>(
    situation: Situation<'a>,
    rule: &Rule,
) -> Vec<(&'a GroupId, &'a CarriedGroup)> {
    let Situation { config, placement, .. } = situation;
    let scope = &rule.scope;
    let names_only_present = !scope.node_groups.is_empty()
        && scope
            .node_groups
            .iter()
            .all(|it| placement.pools.contains_key(it.as_str()) && !it.is_glob());
    let may_be_for_absent = || {
        let mut kinds = config.managed_kinds().filter(|kind| *kind != PoolKind::Managed);
        rule.allow_shared && !names_only_present && kinds.any(|kind| scope.may_admit(kind))
    };
    if !situation.applies_here(scope) || !(scope.is_cluster_wide() || may_be_for_absent()) {
        return Vec::new();
    }
    placement.groups.iter().filter(|(_, group)| group.kind == GroupKind::Shared).collect()
}

impl<'a> Expansion<'a, '_> {
    pub(super) fn on_shared_groups(&mut self, rules: &[Applied<'a>]) {
        let situation = self.situation;
        let pairs = rules.iter().flat_map(|applied| {
            groups_for(situation, applied.rule).into_iter().map(move |it| (applied, it))
        });
        // Only when every rule has kept its copies is it clear which live rules are going.
        let kept: Vec<_> = pairs
            .map(|(applied, group)| (applied, group, self.keep_copies(applied, group.0)))
            .collect();
        for (applied, (id, group), has_copy) in kept {
            let Applied { rule, peers, offered } = applied;
            let takes_all = (has_copy && !offered.contains(id))
                || (rule.scope.is_cluster_wide() && self.awaits_managed_nodes(group));
            let going = if rule.is_grant { Vec::new() } else { self.going_from(id, group) };
            let replaces = |traffic| {
                going
                    .iter()
                    .any(|it| it.direction == rule.direction && it.traffic.overlaps(traffic))
            };
            if !takes_all && !rule.traffic.iter().copied().any(replaces) {
                continue;
            }
            let extent = Extent::Group(id.clone());
            if !offered.contains(id) {
                self.lack_peers(rule, peers, None, &extent);
            }
            for item in
                Item::all(rule, &peers.found, None).filter(|it| takes_all || replaces(it.traffic))
            {
                match self.breach(item, id) {
                    None => self.want(item, id),
                    Some(cause) => self.desired.gaps.push(item.lacking(extent.clone(), 1, cause)),
                }
            }
        }
    }

    /// Says whether any of them has our claim.
    fn keep_copies(&mut self, applied: &Applied<'a>, id: &GroupId) -> bool {
        let mut has_ours = false;
        for item in Item::all(applied.rule, &applied.peers.found, None) {
            if self.keep_if_there(item, id) {
                has_ours |= self.live(item, id).is_some_and(|rule| self.situation.is_ours(rule));
            }
        }
        for item in Item::all(applied.rule, &applied.peers.lingering, None) {
            self.linger(item, id);
        }
        has_ours
    }

    /// The first node of a pool boots with the rules that its groups have by then.
    fn awaits_managed_nodes(&self, group: &CarriedGroup) -> bool {
        let Situation { config, snapshot, .. } = self.situation;
        let mut here = group.carriers.iter().filter(|it| it.cluster == snapshot.cluster.name);
        here.any(|it| matches!(it.nodes, Nodes::Future(kind) if config.manages(kind)))
    }

    /// Our rules that an edit has dropped.
    fn going_from(&self, id: &GroupId, group: &'a CarriedGroup) -> Vec<&'a Permission> {
        let desired = &self.desired;
        let going = group.rules.iter().filter(|rule| {
            let permission = &rule.permission;
            lookup(&desired.wanted, id, permission).is_none()
                && lookup(&desired.expired, id, permission).is_none()
                && permission.peer.group().is_none_or(|peer| !desired.doomed.contains(peer))
                && self.situation.is_ours(rule)
        });
        going.map(|rule| &rule.permission).collect()
    }
}
