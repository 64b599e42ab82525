//! Every rule, for every pool that it selects, onto one group of each profile.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::gap::Remark;
use super::peers::{self, Peers, Resolved};
use super::places::{self, Breadth, Place, Places};
use super::{Cause, Extent, Gap, Placement, Situation, Wanted, expired, lookup};
use crate::config::{Pattern, Rule, Scope, Severity};
use crate::model::{Claim, GroupId, GroupKind, LiveRule, NodeGroupName, Permission, Traffic, tag};
use crate::resolve;
use crate::topology::{PoolState, Usage};

/// `coming` has the pools that are about to be given an attached group.
pub fn expand<'a>(situation: Situation<'a>, coming: &BTreeSet<NodeGroupName>) -> Placement<'a> {
    let Situation { config, now, .. } = situation;
    let mut expansion = Expansion {
        situation,
        coming,
        places: BTreeMap::new(),
        usage: BTreeMap::new(),
        placement: Placement {
            doomed: peers::doomed(situation, config.attach),
            expired: expired::live_rules(situation),
            ..Placement::default()
        },
    };
    let mut rules = Vec::new();
    for rule in config.current_rules(now) {
        if situation.applies_here(&rule.scope) {
            rules.push(expansion.rule(rule));
        }
    }
    expansion.on_shared_groups(&rules);
    expansion.placement.attached.extend(granted_pools(situation).cloned());
    let exclusive = &config.exclusive.scope;
    for name in situation.selected_by(exclusive) {
        expansion.meant_to_except(exclusive, name);
    }
    expansion.placement
}

/// A grant on an attached group is for the pool's new nodes too.
fn granted_pools(situation: Situation<'_>) -> impl Iterator<Item = &NodeGroupName> {
    let Situation { snapshot, topology, .. } = situation;
    topology.managed().map(|(name, _)| name).filter(move |name| {
        let rules = topology.attachable(name).and_then(|group| snapshot.rules_of(group));
        rules.into_iter().flatten().any(|rule| situation.grant_on(rule).is_some())
    })
}

pub(super) struct Expansion<'a, 'c> {
    pub situation: Situation<'a>,
    coming: &'c BTreeSet<NodeGroupName>,
    places: BTreeMap<(&'a NodeGroupName, Breadth), Rc<Places<'a>>>,
    /// Of groups among which there was a choice, with what is planned for them so far.
    usage: BTreeMap<&'a GroupId, Usage<'a>>,
    pub placement: Placement<'a>,
}

/// A rule that applies to this cluster.
pub(super) struct Applied<'a> {
    pub rule: &'a Rule,
    pub peers: Peers<'a>,
    /// The shared groups among which some pool's profile chose a place for it.
    pub offered: BTreeSet<&'a GroupId>,
}

/// One permission of one rule.
#[derive(Clone, Copy)]
pub(super) struct Item<'a, 'p> {
    pub rule: &'a Rule,
    pub traffic: Traffic,
    pub peer: &'p Resolved<'a>,
    /// `None` if it is for whoever carries a shared or named group.
    pub pool: Option<&'a NodeGroupName>,
}

impl<'a, 'p> Item<'a, 'p> {
    pub fn all(
        rule: &'a Rule,
        peers: &'p [Resolved<'a>],
        pool: Option<&'a NodeGroupName>,
    ) -> impl Iterator<Item = Self> {
        peers.iter().flat_map(move |peer| {
            rule.traffic.iter().map(move |&traffic| Self { rule, traffic, peer, pool })
        })
    }

    pub fn on(self, group: &GroupId) -> Permission {
        self.peer.permission_on(group, self.rule, self.traffic)
    }

    pub fn lacking(self, extent: Extent<'a>, missing: usize, cause: Cause) -> Gap<'a> {
        Gap { rule: self.rule, traffic: self.traffic, pool: self.pool, extent, missing, cause }
    }
}

impl<'a> Expansion<'a, '_> {
    fn rule(&mut self, rule: &'a Rule) -> Applied<'a> {
        let mut peers = Peers::of(self.situation, rule);
        let mut groups = peers.found.iter().filter_map(Resolved::group);
        self.placement.needs_neighbours |= self.situation.snapshot.awaits_neighbours()
            && groups.any(|id| self.is_another_node_groups(id));
        peers
            .found
            .retain(|peer| peer.group().is_none_or(|id| !self.placement.doomed.contains(id)));

        let mut applied = Applied { rule, peers, offered: BTreeSet::new() };
        for name in self.situation.selected_by(&rule.scope) {
            self.for_pool(&mut applied, name);
        }
        for named in &rule.scope.groups {
            self.on_named_group(&applied, named);
        }
        applied
    }

    fn for_pool(&mut self, applied: &mut Applied<'a>, name: &'a NodeGroupName) {
        let Applied { rule, ref peers, .. } = *applied;
        let topology = self.situation.topology;
        self.lack_peers(rule, peers, Some(name), &Extent::Pool);
        let obstacle = match &topology.pools[name].state {
            PoolState::Creating | PoolState::InDoubt { .. } => Some(Cause::Unready(name.clone())),
            _ => self.meant_to_except(&rule.scope, name).map(|it| Cause::Misspelt(it.to_string())),
        };
        if let Some(cause) = obstacle {
            return self.lack(rule, Some(name), &Extent::Pool, peers.found.len(), &cause);
        }

        let places = self.places(name, Breadth::of(rule));
        let groups = || places.each.iter().flat_map(|place| place.keeps.iter().copied());
        applied.offered.extend(groups().filter(|id| topology.kind(id) == GroupKind::Shared));
        if places.is_homeless && !peers.lacking.is_empty() {
            self.lack(rule, Some(name), &Extent::Pool, 0, &homelessness(&places, name));
        }
        for item in Item::all(rule, &peers.found, Some(name)) {
            self.place(item, name, &places);
        }
        for item in Item::all(rule, &peers.lingering, Some(name)) {
            groups().for_each(|group| self.linger(item, group));
        }
    }

    fn places(&mut self, name: &'a NodeGroupName, breadth: Breadth) -> Rc<Places<'a>> {
        let of = || Rc::new(places::of(self.situation, name, breadth, self.coming.contains(name)));
        self.places.entry((name, breadth)).or_insert_with(of).clone()
    }

    /// Notes what the rule's peers lack, and what they need.
    pub fn lack_peers(
        &mut self,
        rule: &'a Rule,
        peers: &Peers<'a>,
        pool: Option<&'a NodeGroupName>,
        extent: &Extent<'a>,
    ) {
        for cause in &peers.lacking {
            self.lack(rule, pool, extent, usize::from(*cause != Cause::Attaching), cause);
        }
        for remark in &peers.remarks {
            self.remark(remark.clone(), pool);
        }
        self.placement.attached.extend(peers.attached.iter().copied().cloned());
    }

    pub fn lack(
        &mut self,
        rule: &'a Rule,
        pool: Option<&'a NodeGroupName>,
        extent: &Extent<'a>,
        missing: usize,
        cause: &Cause,
    ) {
        for &traffic in &rule.traffic {
            self.note(Gap {
                rule,
                traffic,
                pool,
                extent: extent.clone(),
                missing,
                cause: cause.clone(),
            });
        }
    }

    /// A pool that is leaving misses nothing, and keeps what it has.
    fn note(&mut self, gap: Gap<'a>) {
        let is_leaving = gap
            .pool
            .is_some_and(|name| self.situation.topology.pools[name].state == PoolState::Leaving);
        self.placement.gaps.push(if is_leaving {
            Gap { missing: 0, cause: Cause::Draining, ..gap }
        } else {
            gap
        });
    }

    fn remark(&mut self, remark: Remark, pool: Option<&'a NodeGroupName>) {
        self.placement.remarks.entry(remark).or_default().extend(pool);
    }

    fn meant_to_except(
        &mut self,
        scope: &'a Scope,
        name: &'a NodeGroupName,
    ) -> Option<&'a Pattern> {
        let Situation { config, snapshot, .. } = self.situation;
        let lacked = resolve::looks_excepted(&snapshot.cluster, scope, name)?;
        let lost = resolve::meant_to_except(config, snapshot, scope, name);
        match lost {
            Some(_) => self.placement.needs_neighbours |= snapshot.awaits_neighbours(),
            None => self
                .remark(Remark::NotExcepted(lacked.to_string(), lacked.origin.clone()), Some(name)),
        }
        lost
    }

    /// Whether EKS made this group for a node group of some other cluster.
    fn is_another_node_groups(&self, id: &GroupId) -> bool {
        let Situation { snapshot, topology, .. } = self.situation;
        let by_eks =
            snapshot.groups.get(id).is_some_and(|it| it.tags.get(tag::EKS_NODE_GROUP).is_some());
        by_eks && !topology.groups.contains_key(id)
    }

    /// Puts one permission on every profile of a pool.
    fn place(&mut self, item: Item<'a, '_>, name: &'a NodeGroupName, places: &Places<'a>) {
        let Situation { snapshot, topology, .. } = self.situation;
        let is_leaving = topology.pools[name].state == PoolState::Leaving;
        let mut gap = None;
        for place in &places.each {
            let there = self.existing(item, place).or_else(|| self.served(item, place, places));
            let lack = |cause| Some(item.lacking(Extent::Pool, 1, cause));
            match there.or_else(|| self.roomiest(item, place)) {
                _ if is_leaving => {
                    let is_draining = snapshot
                        .cluster
                        .node_group(name.as_str())
                        .is_some_and(|it| !it.is_drained());
                    let is_lacking = there.is_none_or(|it| {
                        topology.attached(name) == Some(it)
                            && !peers::is_on_every_node(self.situation, name)
                    });
                    gap = gap.or(lack(Cause::Draining).filter(|_| is_lacking && is_draining));
                }
                None if places.is_homeless => gap = lack(homelessness(places, name)),
                None => {
                    let on = |profile| Extent::Profile(profile, item.peer.peer.clone());
                    self.note(item.lacking(
                        place.profile.map_or(Extent::Pool, on),
                        1,
                        Cause::NoGroupOnProfile,
                    ));
                }
                Some(_)
                    if there.is_none()
                        && Breadth::of(item.rule) == Breadth::Narrow
                        && snapshot.machines.failure().is_some() =>
                {
                    gap = lack(Cause::MachinesUnread);
                }
                Some(group) => match self.breach(item, group) {
                    Some(cause) => gap = lack(cause),
                    None => self.rely_on(item, name, group),
                },
            }
            // A copy on another of the groups is left where it is.
            for group in &place.keeps {
                if place.keeps.len() > 1 || gap.is_some() || is_leaving {
                    self.keep_if_there(item, group);
                }
            }
        }
        if let Some(gap) = gap {
            self.note(gap);
        }
    }

    fn rely_on(&mut self, item: Item<'a, '_>, name: &'a NodeGroupName, group: &GroupId) {
        self.want(item, group);
        let topology = self.situation.topology;
        if topology.attachable(name) == Some(group) {
            self.placement.attached.insert(name.clone());
            if !peers::is_on_every_node(self.situation, name) {
                self.note(item.lacking(Extent::Pool, 0, Cause::Attaching));
            }
        } else if Breadth::of(item.rule) == Breadth::Narrow
            && topology.kind(group) == GroupKind::Shared
        {
            self.remark(
                Remark::ReachesMore { rule: item.rule.name.clone(), group: group.clone() },
                item.pool,
            );
        }
    }

    pub fn linger(&mut self, item: Item<'a, '_>, group: &GroupId) {
        if self.live(item, group).is_some_and(|it| !self.has_anothers_time(item, it))
            && self.keep_if_there(item, group)
            && let Some(peer) =
                item.peer.group().filter(|_| !item.rule.may_share_peer(&item.peer.declared.spec))
            && self.situation.topology.kind(peer) == GroupKind::Shared
        {
            self.remark(
                Remark::ReachesMore { rule: item.rule.name.clone(), group: peer.clone() },
                item.pool,
            );
        }
    }

    /// Whether another rule, of those that `counts` picks, stands for the live one too.
    pub fn another_gives(
        &self,
        item: Item<'a, '_>,
        live: &LiveRule,
        counts: impl Fn(&Rule) -> bool,
    ) -> bool {
        self.situation.config.rules.iter().any(|it| {
            counts(it)
                && it.name != item.rule.name
                && self.situation.applies_here(&it.scope)
                && it.may_give(&live.permission)
                && Peers::of(self.situation, it).give(it, &live.group, &live.permission)
        })
    }

    /// Whether the time on our claim is another rule's `expires`. To keep the rule would take it off.
    pub fn has_anothers_time(&self, item: Item<'a, '_>, live: &LiveRule) -> bool {
        let claim = live.tags.claim(self.situation.claim);
        matches!(claim, Some(Claim::Until(time)) if Some(time) != item.rule.expires)
            && self.another_gives(item, live, |it| it.expires.is_some())
    }

    pub fn live(&self, item: Item<'a, '_>, group: &GroupId) -> Option<&'a LiveRule> {
        self.situation.snapshot.rule(group, &item.on(group))
    }

    /// Where it is already, by preference with our claim; else where it is about to be.
    fn existing(&self, item: Item<'a, '_>, place: &Place<'a>) -> Option<&'a GroupId> {
        let rank = |group: &GroupId| match self.live(item, group) {
            Some(rule) => Some(u8::from(place.keeps.len() > 1 && !self.situation.is_ours(rule))),
            None => lookup(&self.placement.wanted, group, &item.on(group)).map(|_| 2),
        };
        Some(place.keeps.iter().filter_map(|&group| Some((rank(group)?, group))).min()?.1)
    }

    fn served(
        &self,
        item: Item<'a, '_>,
        place: &Place<'a>,
        places: &Places<'a>,
    ) -> Option<&'a GroupId> {
        let has_it = |group: &&GroupId| self.live(item, group).is_some();
        let is_own = |group: &&GroupId| self.situation.topology.kind(group) == GroupKind::Own;
        let mut groups = places.each.iter().flat_map(|it| it.keeps.iter().copied());
        place
            .may_serve
            .iter()
            .copied()
            .find(has_it)
            .filter(|_| groups.any(|it| is_own(&it) && has_it(&it)))
    }

    fn roomiest(&mut self, item: Item<'a, '_>, place: &Place<'a>) -> Option<&'a GroupId> {
        if place.takes.len() < 2 {
            return place.takes.first().copied();
        }
        let Situation { config, snapshot, .. } = self.situation;
        let mut room = |group: &'a GroupId| {
            let usage =
                self.usage.entry(group).or_insert_with(|| Usage::of(snapshot, config, group));
            usage.room_for(&item.on(group))
        };
        let group = place.takes.iter().rev().copied().max_by_key(|group| room(group))?;
        self.usage.entry(group).and_modify(|usage| usage.add(&item.on(group)));
        Some(group)
    }

    /// A policy for any machine that carries the group counts, as the rule reaches them all.
    pub fn breach(&mut self, item: Item<'a, '_>, group: &GroupId) -> Option<Cause> {
        let situation @ Situation { config, judge, .. } = self.situation;
        let mut messages = Vec::new();
        for policy in &config.policies {
            let (permission, description) = (item.on(group), item.rule.description.as_deref());
            // A group that is yet to be made has no carriers.
            let selects_pool =
                || situation.selected_by(&policy.scope).any(|it| Some(it) == item.pool);
            if let Some(breach) = judge.permission(policy, &permission, description)
                && (situation.reaches(group, &policy.scope) || selects_pool())
            {
                let chain = item.rule.chain(item.peer.declared);
                let message = format!(
                    "{permission} breaks policy `{}` ({}): {breach}; from {chain}",
                    policy.name, policy.origin
                );
                match policy.severity {
                    Severity::Error => messages.push(message),
                    Severity::Warn => self.remark(Remark::Policy(message), item.pool),
                }
            }
        }
        (!messages.is_empty()).then_some(Cause::Policy(messages))
    }

    pub fn keep_if_there(&mut self, item: Item<'a, '_>, group: &GroupId) -> bool {
        let live = self.live(item, group).filter(|it| !self.has_doomed_peer(&it.permission));
        if let Some(live) = live {
            self.entry(item, group, live.permission.clone());
        }
        live.is_some()
    }

    fn entry(
        &mut self,
        item: Item<'a, '_>,
        group: &GroupId,
        permission: Permission,
    ) -> &mut Wanted<'a> {
        let wanted =
            self.placement.wanted.entry(group.clone()).or_default().entry(permission).or_default();
        let claim = item.rule.claim();
        wanted.claim = Some(wanted.claim.map_or(claim, |earlier| earlier.or_longer(claim)));
        wanted
    }

    fn has_doomed_peer(&self, permission: &Permission) -> bool {
        permission.peer.group().is_some_and(|peer| self.placement.doomed.contains(peer))
    }

    pub fn want(&mut self, item: Item<'a, '_>, group: &GroupId) {
        let permission = item.on(group);
        if self.has_doomed_peer(&permission) {
            return;
        }
        let wanted = self.entry(item, group, permission);
        if let Err(position) =
            wanted.rules.binary_search_by_key(&&item.rule.name, |rule| &rule.name)
        {
            wanted.rules.insert(position, item.rule);
        }
        wanted.pools.extend(item.pool.filter(|name| !wanted.pools.contains(name)));
        wanted.peer_account = wanted.peer_account.or(item.peer.account);
    }
}

fn homelessness(places: &Places<'_>, name: &NodeGroupName) -> Cause {
    if places.is_unattachable { Cause::Unattachable(name.clone()) } else { Cause::NoGroup }
}
