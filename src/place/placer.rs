//! Puts every permission of every declared rule on a group of each profile that the rule selects.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::declaration::Item;
use super::slots::{self, Breadth, Slot};
use super::{
    Caveat, Declaration, Need, Outcome, PeerProblem, Placement, Reason, RuleOutcome, Situation,
    Want, copies, policies, typos,
};
use crate::config::{NamedGroup, Rule, Severity};
use crate::model::{GroupId, GroupKind, LiveRule, NodeGroupName, Peer, Source, Traffic, tag};

use crate::topology::named::{self, Unusable};
use crate::topology::{PoolState, Usage, Use, belongs_to_cluster};

pub struct Placed<'a> {
    pub placement: Placement<'a>,
    /// For each declaration, in order, the groups on which a copy of it would serve some profile.
    pub usable: Vec<BTreeSet<&'a GroupId>>,
}

/// `getting_a_group` has the pools that `attach` is about to make a group for.
pub fn place<'a>(
    situation: Situation<'a>,
    declarations: &[Declaration<'a>],
    getting_a_group: &BTreeSet<NodeGroupName>,
) -> Placed<'a> {
    let (placement, slots, usage) = Default::default();
    let mut placer = Placer { situation, getting_a_group, placement, slots, usage };
    let usable = declarations.iter().map(|declaration| placer.rule(declaration)).collect();
    Placed { placement: placer.placement, usable }
}

/// A pool's slots, and why its nodes have none, if so.
type PoolSlots<'a> = Rc<(Vec<Slot<'a>>, Option<Reason<'a>>)>;

struct Placer<'a, 'g> {
    situation: Situation<'a>,
    getting_a_group: &'g BTreeSet<NodeGroupName>,
    placement: Placement<'a>,
    slots: BTreeMap<(&'a NodeGroupName, Breadth), PoolSlots<'a>>,
    /// Of interchangeable groups, with what is planned for them so far.
    usage: BTreeMap<&'a GroupId, Usage<'a>>,
}

/// Whom a rule is being placed for.
#[derive(Clone, Copy)]
struct Recipient<'a> {
    pool: Option<&'a NodeGroupName>,
    group: Option<&'a GroupId>,
}

impl<'a> Placer<'a, '_> {
    /// Gives the groups on which a copy of the rule would serve some profile.
    fn rule(&mut self, declaration: &Declaration<'a>) -> BTreeSet<&'a GroupId> {
        let (situation @ Situation { config, topology, .. }, rule) =
            (self.situation, declaration.rule);
        self.ask_about_peers(declaration);
        let mut usable = BTreeSet::new();
        for pool in situation.selected_by(&rule.scope) {
            usable.extend(
                self.for_pool(declaration, pool)
                    .iter()
                    .flat_map(|it| &it.0)
                    .flat_map(|slot| &slot.usable),
            );
        }
        // The first node of a pool boots with the rules that its groups have by then.
        for (_, profile) in topology
            .future
            .iter()
            .filter(|(kind, _)| rule.scope.is_for_all_nodes() && config.manages(**kind))
        {
            let slot = slots::for_future_nodes(situation, profile);
            let recipient = Recipient { pool: None, group: slot.targets.first().copied() };
            usable.extend(&slot.usable);
            self.fill(declaration, recipient, &[slot], None);
        }
        for name in &rule.scope.groups {
            usable.extend(self.for_named_group(declaration, name));
        }
        usable
    }

    fn for_pool(
        &mut self,
        declaration: &Declaration<'a>,
        pool: &'a NodeGroupName,
    ) -> Option<PoolSlots<'a>> {
        let (situation, rule) = (self.situation, declaration.rule);
        let recipient = Recipient { pool: Some(pool), group: None };
        let obstacle = match situation.topology.pools[pool].state {
            PoolState::Creating => Some(Reason::Creating(pool)),
            PoolState::InDoubt { .. } => Some(Reason::InDoubt(pool)),
            PoolState::Ready | PoolState::Deleting => None,
        };
        if let Some(reason) = obstacle {
            self.note_peer_problems(declaration, recipient);
            self.note(rule, recipient, None, declaration.items().count(), reason);
            return None;
        }
        typos::warn_if_not_excepted(situation, &mut self.placement, &rule.scope, pool);
        let (breadth, gets_a_group) = (Breadth::of(rule), self.getting_a_group.contains(pool));
        let make = || Rc::new(slots::for_pool(situation, pool, breadth, gets_a_group));
        let slots = self.slots.entry((pool, breadth)).or_insert_with(make).clone();
        if slots.1.is_none()
            && slots::reach_no_node(pool, &situation.topology.pools[pool], &slots.0)
        {
            self.note(rule, recipient, None, 0, Reason::OwnGroupOnNoNode(pool));
        }
        self.fill(declaration, recipient, &slots.0, slots.1.as_ref());
        Some(slots)
    }

    /// Gives the group, if it was found, whether or not it may be written to.
    fn for_named_group(
        &mut self,
        declaration: &Declaration<'a>,
        name: &'a NamedGroup,
    ) -> Option<&'a GroupId> {
        let Situation { config, snapshot, .. } = self.situation;
        let (group, obstacle) = match named::find(snapshot, config, name) {
            Ok(group) if *name == NamedGroup::Cluster => (Some(group), None),
            Ok(group) => (Some(group), self.foreign_peer(declaration, group)),
            Err(Unusable::NoConsent(id, owners)) => (
                snapshot.all_groups.get(&id).map(|it| &it.id),
                Some(Reason::Unusable(name, Unusable::NoConsent(id, owners))),
            ),
            Err(why) => (None, Some(Reason::Unusable(name, why))),
        };
        let recipient = Recipient { pool: None, group };
        match obstacle {
            Some(reason) => {
                self.note(declaration.rule, recipient, None, declaration.items().count(), reason);
            }
            None => self.fill(
                declaration,
                recipient,
                group.map(slots::for_named_group).as_slice(),
                None,
            ),
        }
        group
    }

    /// A keeper's consent is to admit the cluster, and not whomever the configuration likes.
    fn foreign_peer(
        &self,
        declaration: &Declaration<'a>,
        holder: &'a GroupId,
    ) -> Option<Reason<'a>> {
        let Situation { snapshot, topology, .. } = self.situation;
        declaration.peers.to_add.iter().find_map(|peer| {
            let id = peer.group_id()?;
            let is_the_clusters = matches!(id, GroupId::Planned(..))
                || topology.is_shared_or_on_a_pool(id)
                || belongs_to_cluster(snapshot, &snapshot.cluster, id);
            (!is_the_clusters).then(|| {
                Reason::Peer(
                    &peer.declared.origin,
                    PeerProblem::NotTheClusters { holder, peer: id.clone() },
                )
            })
        })
    }

    /// Puts each of the rule's permissions in each slot, and records how that went. `no_group` says why
    /// the pool's nodes have no slot with a target.
    fn fill(
        &mut self,
        declaration: &Declaration<'a>,
        recipient: Recipient<'a>,
        slots: &[Slot<'a>],
        no_group: Option<&Reason<'a>>,
    ) {
        let (rule, outcomes_before) = (declaration.rule, self.placement.outcomes.len());
        self.placement
            .targets
            .extend(slots.iter().flat_map(|slot| &slot.targets).map(|group| (&*rule.name, *group)));
        self.note_peer_problems(declaration, recipient);
        // With no peer there is no permission to place. The pool's lack of a group is reported all the same,
        // so that a person learns of both problems at once.
        if let Some(reason) = no_group.filter(|_| {
            declaration.peers.to_add.is_empty() && !declaration.peers.problems.is_empty()
        }) {
            self.note(rule, recipient, None, 0, reason.clone());
        }
        let mut relies_on_attached = false;
        for item in declaration.items() {
            // Of several profiles that lack the permission altogether, one reason is enough.
            let mut unplaced = None;
            for slot in slots {
                match self.put(item, recipient, slot, no_group) {
                    Ok(group) => {
                        relies_on_attached |= recipient.pool.is_some_and(|pool| {
                            self.situation.topology.attachable(pool) == Some(group)
                        });
                    }
                    Err(reason) if reason.misses_only_some_interfaces() => {
                        self.note(rule, recipient, Some(item.traffic), 0, reason);
                    }
                    Err(reason) => unplaced = Some(reason),
                }
            }
            if let Some(reason) = unplaced {
                self.note(rule, recipient, Some(item.traffic), 1, reason);
            }
        }
        if let Some(reason) = recipient
            .pool
            .filter(|_| relies_on_attached)
            .and_then(|pool| slots::attachment(self.situation, pool))
        {
            self.note(rule, recipient, None, 0, reason);
        }
        if self.placement.outcomes.len() == outcomes_before {
            let Recipient { pool, group } = recipient;
            self.placement.outcomes.push(RuleOutcome {
                rule,
                pool,
                group,
                traffic: None,
                unplaced: 0,
                outcome: Outcome::InPlace,
            });
        }
    }

    /// Settles which group gives one profile one permission.
    fn put(
        &mut self,
        item: Item<'a, '_>,
        recipient: Recipient<'a>,
        slot: &Slot<'a>,
        no_group: Option<&Reason<'a>>,
    ) -> Result<&'a GroupId, Reason<'a>> {
        let why_no_add = self.why_no_add(item, recipient, slot, no_group);
        let target = self.target_that_has_it(item, slot).filter(|_| why_no_add.is_none());
        // A copy on one shared group does the job of an add to another. And it serves where an add would
        // be held, as keeping it opens nothing.
        let is_shared = |group: &&GroupId| self.situation.topology.kind(group) == GroupKind::Shared;
        let a_copy_will_do = why_no_add.is_some() || slot.targets.iter().all(is_shared);
        if target.is_none()
            && a_copy_will_do
            && let Some((live, source, want)) =
                slot.usable.iter().find_map(|group| copies::serving(self.situation, item, group))
        {
            self.obeys_policies(item, recipient, &live.group)?;
            self.rely_on(item, recipient, (source, &live.group), want);
            return Ok(&live.group);
        }
        if let Some(reason) = why_no_add {
            return Err(reason);
        }
        let (group, is_live) = target.unwrap_or_else(|| (self.roomiest_target(item, slot), false));
        self.obeys_policies(item, recipient, group)?;
        // What is in place stays, so names are looked up only where there is something to write.
        let needs_no_write = |(_, source, want): (_, Source, Want)| {
            // Under `exclusive`, a grant claims someone else's rule.
            source == item.rule.source && (want.claim().is_some() || source != Source::Grants)
        };
        if typos::may_hold(self.situation, item)
            && !copies::serving(self.situation, item, group).is_some_and(needs_no_write)
            && let Some(reason) = typos::hold(self.situation, item, recipient.pool, group)
                .or_else(|| policies::doubt(self.situation, item, group).map(Reason::PoolsUnread))
        {
            return Err(reason);
        }
        self.rely_on(item, recipient, (item.rule.source, group), Want::Ensure(item.rule.claim()));
        if !is_live {
            self.note(
                item.rule,
                Recipient { group: Some(group), ..recipient },
                Some(item.traffic),
                0,
                Reason::AwaitingAdd(item.on(group)),
            );
        }
        Ok(group)
    }

    /// Why nothing may be added or claimed in this slot. With `None`, it has a target.
    fn why_no_add(
        &self,
        item: Item<'a, '_>,
        recipient: Recipient<'a>,
        slot: &Slot<'a>,
        no_group: Option<&Reason<'a>>,
    ) -> Option<Reason<'a>> {
        let snapshot = self.situation.snapshot;
        if self.is_being_deleted(recipient) {
            return Some(Reason::Draining);
        }
        let Some(&target) = slot.targets.first() else {
            let groups = slot.profile.into_iter().flat_map(|profile| &profile.groups);
            return Some(no_group.cloned().unwrap_or_else(|| {
                Reason::NoGroupOnProfile(groups.collect(), item.peer.peer.clone())
            }));
        };
        if snapshot.machines.failure().is_some()
            && (slot.depends_on_machines
                || item.peer.is_a_pool_peer()
                || policies::that_would_deny(self.situation, item, target).next().is_some())
        {
            return Some(Reason::MachinesUnread);
        }
        let topology = self.situation.topology;
        if Breadth::of(item.rule) == Breadth::AllowShared
            && topology.kind(target) == GroupKind::Shared
            && recipient
                .pool
                .is_some_and(|pool| matches!(topology.attachable(pool), Some(GroupId::Planned(..))))
            && topology.has_a_pool_in_doubt()
        {
            return Some(Reason::MayGetAGroup);
        }
        let on_control_plane =
            || topology.groups.get(target).is_some_and(|group| group.on_control_plane);
        let public_peer =
            item.peer.peer.as_ref().filter(|peer| {
                item.rule.may_open_api_server(item.traffic) && self.may_be_public(peer)
            });
        public_peer
            .filter(|_| on_control_plane())
            .map(|peer| Reason::OpensApiServer(target, peer.clone()))
    }

    fn may_be_public(&self, peer: &Peer) -> bool {
        match peer {
            Peer::Network(network) => network.is_public(),
            Peer::PrefixList(id) => {
                let entries = self.situation.snapshot.prefix_lists.entries(id);
                entries.is_none_or(|entries| entries.iter().any(|network| network.is_public()))
            }
            Peer::Group(_) => false,
        }
    }

    fn live(&self, item: Item<'a, '_>, group: &GroupId) -> Option<&'a LiveRule> {
        self.situation.snapshot.rule(group, &item.on(group))
    }

    /// Where the permission is already, by preference with our claim; else where it is about to be. Also
    /// says whether it is there already.
    fn target_that_has_it(
        &self,
        item: Item<'a, '_>,
        slot: &Slot<'a>,
    ) -> Option<(&'a GroupId, bool)> {
        const PLANNED: u8 = 2;
        let rank = |group: &GroupId| match self.live(item, group) {
            Some(_) if slot.targets.len() == 1 => Some(0),
            Some(live) => {
                Some(u8::from(self.situation.claims(live).declared_by(item.rule.source).is_none()))
            }
            None => self.placement.get(item.rule.source, group, &item.on(group)).map(|_| PLANNED),
        };
        let (rank, group) =
            slot.targets.iter().filter_map(|&group| Some((rank(group)?, group))).min()?;
        Some((group, rank != PLANNED))
    }

    fn roomiest_target(&mut self, item: Item<'a, '_>, slot: &Slot<'a>) -> &'a GroupId {
        if let [only] = slot.targets[..] {
            return only;
        }
        let Situation { config, snapshot, .. } = self.situation;
        let mut room = |group: &'a GroupId| {
            self.usage
                .entry(group)
                .or_insert_with(|| Usage::of(snapshot, config, group))
                .room_for(&item.on(group))
        };
        let group = slot
            .targets
            .iter()
            .rev()
            .copied()
            .max_by_key(|group| room(group))
            .unwrap_or(slot.targets[0]);
        self.usage.entry(group).and_modify(|usage| usage.add(&item.on(group)));
        group
    }

    fn obeys_policies(
        &mut self,
        item: Item<'a, '_>,
        recipient: Recipient<'a>,
        group: &GroupId,
    ) -> Result<(), Reason<'a>> {
        let mut breaches = Vec::new();
        for (severity, message) in policies::breaches(self.situation, item, recipient.pool, group) {
            match severity {
                Severity::Error => breaches.push(message),
                Severity::Warn => {
                    self.placement.warn(item.rule.source, Caveat::Policy(message), recipient.pool);
                }
            }
        }
        if breaches.is_empty() { Ok(()) } else { Err(Reason::Policy(breaches)) }
    }

    fn rely_on(
        &mut self,
        item: Item<'a, '_>,
        recipient: Recipient<'a>,
        (source, group): (Source, &GroupId),
        want: Want,
    ) {
        let rule = item.rule;
        if recipient.pool.is_some()
            && Breadth::of(rule) == Breadth::Narrow
            && self.situation.topology.kind(group) == GroupKind::Shared
        {
            self.placement.warn(
                rule.source,
                Caveat::ReachesMore { rule: rule.name.clone(), group: group.clone() },
                recipient.pool,
            );
        }
        let is_being_deleted = self.is_being_deleted(recipient);
        let wanted = self.placement.want(source, group, item.on(group), want);
        wanted.peer_account = wanted.peer_account.or(item.peer.account);
        if is_being_deleted {
            wanted.copy_of = Some(rule);
            return;
        }
        wanted.relied_on_by([rule], recipient.pool);
    }

    /// Asks for the reads that tell whether a peer is being deleted, and whether anything still uses it.
    fn ask_about_peers(&mut self, declaration: &Declaration<'a>) {
        let Situation { snapshot, topology, .. } = self.situation;
        let peers = declaration.peers.to_add.iter().chain(&declaration.peers.only_kept);
        for id in peers.filter_map(|peer| peer.group_id()) {
            let is_made_by_eks = snapshot
                .groups
                .get(id)
                .is_some_and(|group| group.tags.get(tag::EKS_NODE_GROUP).is_some());
            self.ask_for(
                Need::Neighbours,
                is_made_by_eks && !topology.groups.contains_key(id) && snapshot.awaits_neighbours(),
            );
            let use_is_unknown = matches!(topology.being_deleted.get(id), Some((_, Use::Unknown)));
            self.ask_for(Need::Surroundings, use_is_unknown && !snapshot.interfaces.was_asked());
        }
    }

    fn ask_for(&mut self, need: Need, is_needed: bool) {
        if is_needed {
            self.placement.need.get_or_insert(need);
        }
    }

    fn is_being_deleted(&self, recipient: Recipient<'a>) -> bool {
        recipient
            .pool
            .is_some_and(|pool| self.situation.topology.pools[pool].state == PoolState::Deleting)
    }

    fn note_peer_problems(&mut self, declaration: &Declaration<'a>, recipient: Recipient<'a>) {
        for reason in &declaration.peers.problems {
            let is_unplaced = !reason.misses_only_some_interfaces() && *reason != Reason::Attaching;
            self.note(
                declaration.rule,
                recipient,
                None,
                if is_unplaced { declaration.rule.traffic.len() } else { 0 },
                reason.clone(),
            );
        }
    }

    /// Records why the rule is not in place. `unplaced` counts the permissions that this leaves with no group.
    fn note(
        &mut self,
        rule: &'a Rule,
        recipient: Recipient<'a>,
        traffic: Option<Traffic>,
        unplaced: usize,
        reason: Reason<'a>,
    ) {
        let Recipient { pool, group } = recipient;
        let (unplaced, reason) = match pool.filter(|_| self.is_being_deleted(recipient)) {
            // A pool that is being deleted is not missing anything. It only keeps what its nodes live on.
            Some(pool)
                if self.situation.snapshot.nodes_of(pool).is_some_and(|nodes| nodes.is_empty()) =>
            {
                return;
            }
            Some(_) => (0, Reason::Draining),
            None => (unplaced, reason),
        };
        self.placement.outcomes.push(RuleOutcome {
            rule,
            pool,
            group,
            traffic,
            unplaced,
            outcome: reason.into(),
        });
    }
}
