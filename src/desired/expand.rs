//! Every rule, for every node group that it selects, onto one group.

use std::collections::{BTreeMap, BTreeSet};

use super::candidates::{self, Candidates};
use super::peers::{self, Peers, Resolved};
use super::{Desired, Gap, Situation, expired, lookup, unmatched};
use crate::config::{Pattern, Policy, Rule, Scope, Severity};
use crate::model::{
    Claim, Claims, Code, Finding, GroupId, LiveRule, NodeGroupName, Permission, Traffic, tag, text,
};
use crate::placement::{PoolState, Usage};
use crate::policy;

pub fn expand(situation: Situation<'_>) -> Desired<'_> {
    let Situation { config, snapshot, now, .. } = situation;
    let cluster = &snapshot.cluster;
    let policies = config.policies.iter();
    let mut expansion = Expansion {
        situation,
        policies: policies
            .filter(|it| it.scope.admits_cluster(&snapshot.target, &cluster.name))
            .collect(),
        usage: BTreeMap::new(),
        breaches: BTreeMap::new(),
        awaited: BTreeSet::new(),
        desired: Desired {
            doomed: peers::doomed(situation, config.attach),
            expired: expired::live_rules(situation),
            ..Desired::default()
        },
    };

    for rule in config.rules.iter().filter(|rule| !rule.has_expired(now)) {
        let selected: Vec<_> = situation.selected_by(&rule.scope).collect();
        if unmatched::names_nothing(situation, &rule.scope) {
            expansion.desired.unmatched.push(rule);
        }
        if !selected.is_empty() {
            expansion.rule(rule, &selected);
        }
    }
    let exclusive = &config.exclusive.scope;
    for name in situation.selected_by(exclusive) {
        expansion.meant_to_except(exclusive, name);
    }
    expansion.finish()
}

struct Expansion<'a> {
    situation: Situation<'a>,
    /// Those that apply to this cluster.
    policies: Vec<&'a Policy>,
    /// Of groups among which there was a choice, with what is planned for them so far.
    usage: BTreeMap<&'a GroupId, Usage<'a>>,
    /// By whether it holds the permission, and the message.
    breaches: BTreeMap<(bool, String), BTreeSet<&'a NodeGroupName>>,
    /// Peers that are being created.
    awaited: BTreeSet<&'a NodeGroupName>,
    desired: Desired<'a>,
}

/// One permission of one rule, for one node group.
#[derive(Clone, Copy)]
struct Item<'a, 'p> {
    rule: &'a Rule,
    node_group: &'a NodeGroupName,
    traffic: Traffic,
    peer: &'p Resolved<'a>,
}

impl Item<'_, '_> {
    fn on(self, group: &GroupId) -> Permission {
        self.peer.permission_on(group, self.rule, self.traffic)
    }
}

impl<'a> Expansion<'a> {
    fn rule(&mut self, rule: &'a Rule, selected: &[&'a NodeGroupName]) {
        let Situation { snapshot, placement, .. } = self.situation;
        let peers = Peers::of(self.situation, rule);
        self.desired.needs_neighbours |= snapshot.awaits_neighbours()
            && peers
                .found
                .iter()
                .filter_map(Resolved::group)
                .any(|id| self.is_another_node_groups(id));
        let peers_lack_group = peers.attached.iter().any(|name| !self.all_nodes_attached(name));

        let (mut homeless, mut staying) = (Vec::new(), Vec::new());
        for &name in selected {
            let state = &placement.pools[name].state;
            let leaving = *state == PoolState::Leaving;
            let mut gap = (peers.missing > 0 || peers_lack_group).then_some(peers.missing);
            let nothing_placed = Some(peers.missing + peers.found.len());

            match candidates::candidates(self.situation, rule, name) {
                _ if !leaving && *state != PoolState::Ready => gap = nothing_placed,
                _ if let Some(lost) = self.meant_to_except(&rule.scope, name) => {
                    let message = format!(
                        "rule `{}` ({}) is held for node group `{name}`: its `except` has `{lost}`, which was not found and may be meant for it",
                        rule.name, rule.origin
                    );
                    let hold = Finding::new(Code::NotWritten, message)
                        .fix("correct that name, or take it out");
                    self.desired.findings.held.push(hold.of([name]));
                    gap = nothing_placed;
                }
                Candidates::Groups { all, preferred } => {
                    self.place_all(rule, name, &peers, &all, &preferred);
                }
                Candidates::Attached(group) => {
                    self.desired.attached.insert(name.clone());
                    self.place_all(rule, name, &peers, &[group], &[group]);
                    let waits = !peers.found.is_empty() && !self.all_nodes_attached(name);
                    gap = gap.or(waits.then_some(0));
                }
                Candidates::Nowhere => {
                    homeless.extend((!leaving).then_some(name));
                    gap = nothing_placed;
                }
            }
            if let Some(missing) = gap {
                let missing = if leaving { 0 } else { missing };
                let gap = |&traffic| Gap { rule, node_group: name, traffic, missing, full: None };
                self.desired.gaps.extend(rule.traffic.iter().map(gap));
            }
            staying.extend((!leaving).then_some(name));
        }

        self.desired.attached.extend(peers.attached.iter().copied().cloned());
        self.awaited.extend(&peers.creating);
        let held = &mut self.desired.findings.held;
        if !staying.is_empty() {
            held.extend(peers.holds.into_iter().map(|hold| hold.of(staying.iter().copied())));
        }
        if !homeless.is_empty() {
            let message = format!(
                "rule `{}` ({}) has nowhere to go: no security group is known to reach {} alone",
                rule.name,
                rule.origin,
                text::list(&homeless, 5),
            );
            let fix = candidates::ways_out(self.situation, &homeless);
            held.push(Finding::new(Code::NoGroup, message).fix(fix).of(homeless));
        }
    }

    fn meant_to_except(&mut self, scope: &'a Scope, name: &NodeGroupName) -> Option<&'a Pattern> {
        let lost = unmatched::meant_to_except(self.situation, scope, name)?;
        self.desired.needs_neighbours |= self.situation.snapshot.awaits_neighbours();
        Some(lost)
    }

    /// Whether EKS made this group for a node group of some other cluster.
    fn is_another_node_groups(&self, id: &GroupId) -> bool {
        let Situation { snapshot, placement, .. } = self.situation;
        let by_eks =
            snapshot.groups.get(id).is_some_and(|it| it.tags.get(tag::EKS_NODE_GROUP).is_some());
        by_eks && !placement.groups.contains_key(id)
    }

    fn all_nodes_attached(&self, name: &NodeGroupName) -> bool {
        let Situation { snapshot, placement, .. } = self.situation;
        placement
            .attached(name)
            .and_then(|group| snapshot.carrying(name, group))
            .is_some_and(|(carrying, all)| carrying == all)
    }

    fn place_all(
        &mut self,
        rule: &'a Rule,
        node_group: &'a NodeGroupName,
        peers: &Peers<'a>,
        all: &[&'a GroupId],
        preferred: &[&'a GroupId],
    ) {
        let Situation { snapshot, placement, .. } = self.situation;
        let leaving = placement.pools[node_group].state == PoolState::Leaving;
        let draining = leaving
            && snapshot.cluster.node_group(node_group.as_str()).is_some_and(|it| !it.is_drained());
        for peer in &peers.found {
            if peer.group().is_some_and(|group| self.desired.doomed.contains(group)) {
                continue;
            }
            for &traffic in &rule.traffic {
                let item = Item { rule, node_group, traffic, peer };
                let chosen = (!leaving).then(|| self.choose(item, all, preferred));
                let chosen = chosen.filter(|group| self.passes_policies(item, group));
                for &group in all {
                    // A copy on another candidate is left where it is.
                    if chosen == Some(group) || self.live(group, &item.on(group)).is_some() {
                        self.want(item, group, chosen == Some(group));
                    }
                }
                // It gets no new rule, so it keeps the one that this would replace.
                if draining && all.iter().all(|group| self.live(group, &item.on(group)).is_none()) {
                    let gap = Gap { rule, node_group, traffic, missing: 0, full: None };
                    self.desired.gaps.push(gap);
                }
            }
        }
    }

    fn live(&self, group: &GroupId, permission: &Permission) -> Option<&'a LiveRule> {
        self.situation.snapshot.rule(group, permission)
    }

    /// Where it is already, by preference with our claim; else the group with the most room.
    fn choose(
        &mut self,
        item: Item<'a, '_>,
        all: &[&'a GroupId],
        preferred: &[&'a GroupId],
    ) -> &'a GroupId {
        if let [only] = all {
            return only;
        }
        let Situation { config, snapshot, claim, .. } = self.situation;
        let rank = |group: &GroupId| {
            let permission = item.on(group);
            let planned = lookup(&self.desired.wanted, group, &permission).map(|_| 2);
            let claims = self.live(group, &permission).map(|rule| Claims::read(&rule.tags, claim));
            claims.map(|claims| u8::from(claims.ours != Some(Claim::Wanted))).or(planned)
        };
        if let Some((_, group)) = all.iter().filter_map(|&group| Some((rank(group)?, group))).min()
        {
            return group;
        }

        let mut roomiest = (0, preferred[0]);
        for &group in preferred {
            let usage =
                self.usage.entry(group).or_insert_with(|| Usage::of(snapshot, config, group));
            let room = usage.room_for(&item.on(group));
            if room > roomiest.0 {
                roomiest = (room, group);
            }
        }
        self.usage.entry(roomiest.1).and_modify(|usage| usage.add(&item.on(roomiest.1)));
        roomiest.1
    }

    /// A policy for any node group that carries the group counts, as the rule reaches them all.
    fn passes_policies(&mut self, item: Item<'a, '_>, group: &GroupId) -> bool {
        let snapshot = self.situation.snapshot;
        let Item { rule, node_group, traffic, peer } = item;
        // A group that is yet to be made has no carriers.
        let selects = |policy: &Policy| {
            let node_group = snapshot.cluster.node_group(node_group.as_str());
            node_group.is_some_and(|it| policy.scope.admits_node_group(it))
        };
        let mut passes = true;
        for policy in &self.policies {
            let permission = item.on(group);
            let description = rule.description.as_deref();
            if let Some(breach) =
                policy::judge(policy, &permission, description, &snapshot.prefix_lists)
                && (self.situation.reaches(group, &policy.scope) || selects(policy))
            {
                let holds = policy.severity == Severity::Error;
                let chain = rule.chain(peer.declared);
                let message = format!(
                    "{permission} breaks policy `{}` ({}): {breach}; from {chain}",
                    policy.name, policy.origin
                );
                self.breaches.entry((holds, message)).or_default().insert(node_group);
                passes &= !holds;
            }
        }
        if !passes {
            self.desired.gaps.push(Gap { rule, node_group, traffic, missing: 1, full: None });
        }
        passes
    }

    fn want(&mut self, item: Item<'a, '_>, group: &GroupId, relied_on: bool) {
        let permission = item.on(group);
        if permission.peer.group().is_some_and(|peer| self.desired.doomed.contains(peer)) {
            return;
        }
        let wanted =
            self.desired.wanted.entry(group.clone()).or_default().entry(permission).or_default();
        if !relied_on {
            return;
        }
        if wanted.rules.last().is_none_or(|last| last.name != item.rule.name) {
            wanted.rules.push(item.rule);
        }
        if !wanted.node_groups.contains(&item.node_group) {
            wanted.node_groups.push(item.node_group);
        }
        wanted.peer_account = wanted.peer_account.or(item.peer.account);
    }

    fn finish(mut self) -> Desired<'a> {
        let findings = &mut self.desired.findings;
        for ((holds, message), node_groups) in self.breaches {
            let finding =
                Finding::new(Code::PolicyViolation, message).fix("change the rule, or the policy");
            if holds { &mut findings.held } else { &mut findings.warnings }
                .push(finding.of(node_groups));
        }

        self.awaited.extend(self.desired.gaps.iter().map(|gap| gap.node_group));
        for name in self.awaited {
            match &self.situation.placement.pools[name].state {
                PoolState::Creating => {
                    let message = format!(
                        "node group `{name}` is being created; the rules for it and from it follow once its groups exist"
                    );
                    findings
                        .warnings
                        .push(Finding::new(Code::NodeGroupCreating, message).of([name]));
                }
                PoolState::InDoubt { cause, fix } => {
                    let message = format!("the rules of node group `{name}` are held: {cause}");
                    findings
                        .held
                        .push(Finding::new(Code::GroupMissing, message).fix(fix).of([name]));
                }
                PoolState::Ready | PoolState::Leaving => {}
            }
        }
        self.desired
    }
}
