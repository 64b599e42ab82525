//! Rules on shared groups, for the sake of machines that are not selected or not there yet.
//!
//! A shared group may be carried by nodes that are not managed, or by those of a pool that is at
//! zero. So a declared rule that is on one stays there, and follows its edits, whether or not a
//! selected pool still needs it there.
//!
//! The cluster security group also takes rules with `security_group: cluster`, and a claim does not
//! say which rule made it. Were one of those taken for a copy, a rule for nodes would open the control
//! plane. So there, more evidence is asked for.

use super::expand::{Applied, Expansion, Item};
use super::{Extent, Situation, lookup};
use crate::config::Rule;
use crate::model::{GroupId, GroupKind, LiveRule, PoolKind, Traffic};
use crate::topology::{CarriedGroup, Carrier, Nodes};

/// The shared groups on which copies of this rule are kept.
pub fn groups_for<'a>(
    situation: Situation<'a>,
    rule: &Rule,
) -> Vec<(&'a GroupId, &'a CarriedGroup)> {
    let Situation { config, topology, .. } = situation;
    let scope = &rule.scope;
    let names_only_present = !scope.node_groups.is_empty()
        && scope
            .node_groups
            .iter()
            .all(|it| topology.pools.contains_key(it.as_str()) && !it.is_glob());
    let may_be_for_absent = || {
        let mut kinds = config.managed_kinds().filter(|kind| *kind != PoolKind::Managed);
        rule.allow_shared && !names_only_present && kinds.any(|kind| scope.may_admit(kind))
    };
    if !situation.applies_here(scope) || !(scope.is_cluster_wide() || may_be_for_absent()) {
        return Vec::new();
    }
    topology.groups.iter().filter(|(_, group)| group.kind == GroupKind::Shared).collect()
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
            let takes_all = (has_copy && !offered.contains(id) && self.may_serve_others(id, group))
                || (rule.scope.is_cluster_wide() && self.awaits_managed_nodes(group));
            let going = if rule.is_grant { Vec::new() } else { self.going_from(id, group) };
            let replaces = |traffic| going.iter().any(|it| overlaps(it, rule, traffic));
            if !takes_all && !rule.traffic.iter().copied().any(replaces) {
                continue;
            }
            let extent = Extent::Group(id.clone());
            if !offered.contains(id) {
                self.lack_peers(rule, peers, None, &extent);
            }
            let follows = |item: &Item<'a, '_>| {
                takes_all || (replaces(item.traffic) && !self.is_unedited(*item, id, &going))
            };
            for item in Item::all(rule, &peers.found, None).filter(follows).collect::<Vec<_>>() {
                match self.breach(item, id) {
                    None => self.want(item, id),
                    Some(cause) => self.placement.gaps.push(item.lacking(extent.clone(), 1, cause)),
                }
            }
        }
    }

    /// Keeps the rule's copies on a group. Says whether one has our claim, and is surely a copy.
    fn keep_copies(&mut self, applied: &Applied<'a>, id: &GroupId) -> bool {
        let mut has_ours = false;
        for item in Item::all(applied.rule, &applied.peers.found, None) {
            let names_it = |rule: &Rule| self.situation.named_by(&rule.scope).any(|it| it == id);
            let Some(live) = self.live(item, id) else { continue };
            let is_named = self.another_gives(item, live, names_it);
            let is_ours = self.situation.is_ours(live);
            if !(is_named && self.has_anothers_time(item, live)) && self.keep_if_there(item, id) {
                has_ours |= is_ours && !is_named;
            }
        }
        for item in Item::all(applied.rule, &applied.peers.lingering, None) {
            self.linger(item, id);
        }
        has_ours
    }

    /// Whether more may rely on the group than the control plane and the managed pools.
    fn may_serve_others(&self, id: &GroupId, group: &CarriedGroup) -> bool {
        let Situation { snapshot, topology, .. } = self.situation;
        let is_managed = |carrier: &Carrier| {
            carrier.cluster == snapshot.cluster.name
                && matches!(&carrier.nodes, Nodes::Pool(name) if topology.pools.get(name).is_some_and(|it| it.is_managed))
        };
        !snapshot.cluster.is_cluster_group(id)
            || !snapshot.knows_every_node()
            || !group.carriers.iter().all(is_managed)
    }

    /// Whether what is `going` from the cluster group is no earlier form of this permission: own groups
    /// have the permission already, and none of them is losing the same.
    fn is_unedited(&self, item: Item<'a, '_>, id: &GroupId, going: &[&LiveRule]) -> bool {
        let groups = self.situation.topology.groups.iter();
        let mut own = groups.filter(|(_, it)| it.kind == GroupKind::Own);
        let loses_the_same = |(own, group): (&GroupId, &'a CarriedGroup)| {
            let twins = self
                .going_from(own, group)
                .into_iter()
                .filter_map(|it| self.situation.twin_on_the_cluster_group(it));
            twins.filter(|it| going.contains(it)).any(|it| overlaps(it, item.rule, item.traffic))
        };
        self.situation.snapshot.cluster.is_cluster_group(id)
            && own.clone().any(|(own, _)| self.live(item, own).is_some())
            && !own.any(loses_the_same)
    }

    /// The first node of a pool boots with the rules that its groups have by then.
    fn awaits_managed_nodes(&self, group: &CarriedGroup) -> bool {
        let Situation { config, snapshot, .. } = self.situation;
        let mut here = group.carriers.iter().filter(|it| it.cluster == snapshot.cluster.name);
        here.any(|it| matches!(it.nodes, Nodes::Future(kind) if config.manages(kind)))
    }

    /// Our rules that an edit has dropped.
    fn going_from(&self, id: &GroupId, group: &'a CarriedGroup) -> Vec<&'a LiveRule> {
        let placement = &self.placement;
        let going = group.rules.iter().filter(|rule| {
            let permission = &rule.permission;
            lookup(&placement.wanted, id, permission).is_none()
                && lookup(&placement.expired, id, permission).is_none()
                && permission.peer.group().is_none_or(|peer| !placement.doomed.contains(peer))
                && self.situation.is_ours(rule)
        });
        going.collect()
    }
}

fn overlaps(live: &LiveRule, rule: &Rule, traffic: Traffic) -> bool {
    live.permission.direction == rule.direction && live.permission.traffic.overlaps(traffic)
}
