//! Collects the rules and doubts that are relevant to a question, for one pool or group of one cluster.

use std::collections::{BTreeMap, BTreeSet};

use super::answer::Evidence;
use super::exposure::{Declaration, Exposure, OutsideRule, Presence, Rule};
use super::question::{Party, PeerEnd, Question};
use crate::model::{Claim, Claimant, GroupId, LiveRule, NodeGroupName, Peer};
use crate::place::{Placement, Reason, RuleOutcome, Situation};
use crate::reach::{End, Fit};
use crate::report::Carried;
use crate::report::inventory::{ClassId, ClusterId, Inventory, State};
use crate::topology::{PoolState, maintainer};

#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Pool(&'a NodeGroupName),
    /// The machines that carry this group.
    Group(&'a GroupId),
}

pub struct Inquiry<'a> {
    pub inventory: &'a Inventory<'a>,
    pub cluster: ClusterId,
    pub state: State,
    pub situation: Situation<'a>,
    pub placement: &'a Placement<'a>,
    pub question: &'a Question,
    pub peer: &'a [PeerEnd],
}

impl Inquiry<'_> {
    pub fn about(&self, subject: Subject<'_>) -> Exposure {
        let Self { inventory, state, question, peer, .. } = *self;
        let (snapshot, vpc) = (self.situation.snapshot, inventory.clusters[self.cluster].vpc);
        let classes = self.classes(subject);
        let mut ends: Vec<_> = classes.iter().map(|class| inventory.end(*class, state)).collect();
        if let (Subject::Group(id), []) = (subject, &classes[..]) {
            ends.push(inventory.placeholder(vpc, id));
        }

        let security_groups = self.groups(subject, &ends);
        let mut rules = Vec::new();
        for group in &security_groups {
            let mut live: Vec<_> = snapshot.rules_of(&group.id).into_iter().flatten().collect();
            live.sort_by_key(|rule| &rule.permission);
            let presence = self.presence(&group.id, &ends);
            rules.extend(live.into_iter().filter_map(|rule| self.rule(rule, presence)));
        }
        let doubts = self.doubts(subject, &ends);
        let evidence = Evidence {
            question,
            cluster: &snapshot.cluster.name,
            all_rules: inventory.rules(vpc, state),
            rules: &rules,
            ends: &ends,
            peer,
            in_doubt: !doubts.is_empty(),
            is_unread: snapshot.machines.whole().is_none() || inventory.vpcs[vpc].is_unread,
        };
        let answers = evidence.answers();
        let (name, id, machines) = match subject {
            Subject::Pool(name) => (name.to_string(), None, None),
            Subject::Group(id) => {
                let carriers: BTreeSet<_> =
                    classes.iter().map(|class| &inventory.classes[*class].machine).collect();
                let machines = carriers
                    .iter()
                    .map(|machine| machine.relative_to(&snapshot.cluster.name))
                    .collect();
                (snapshot.all_groups[id].name.clone(), Some(id.clone()), Some(machines))
            }
        };
        Exposure {
            account: snapshot.target.account.clone(),
            region: snapshot.target.region.clone(),
            cluster: snapshot.cluster.name.clone(),
            name,
            id,
            machines,
            security_groups,
            answers,
            rules,
            outside_rules: self.outside_rules(subject),
            not_in_place: self.not_in_place(subject),
            doubts,
            has_the_peer: !peer.is_empty(),
        }
    }

    fn classes(&self, subject: Subject<'_>) -> Vec<ClassId> {
        let Self { inventory, cluster, state, .. } = *self;
        match subject {
            Subject::Pool(name) => inventory.nodes(cluster, name, state),
            Subject::Group(id) => {
                inventory.machines_with(inventory.clusters[cluster].vpc, id, state).collect()
            }
        }
    }

    fn groups(&self, subject: Subject<'_>, ends: &[End]) -> Vec<Carried> {
        let situation = self.situation;
        let first = match subject {
            Subject::Pool(name) if situation.topology.pools.contains_key(name) => {
                return Carried::by(situation, name);
            }
            Subject::Pool(_) => None,
            Subject::Group(id) => Some(id),
        };
        let mut groups =
            Vec::from_iter(ends.iter().flat_map(|end| &end.groups).collect::<BTreeSet<_>>());
        groups.sort_by_key(|id| Some(*id) != first);
        groups.into_iter().map(|id| Carried::by_others(situation, id)).collect()
    }

    fn presence(&self, group: &GroupId, ends: &[End]) -> Presence {
        match ends.iter().filter(|end| end.groups.contains(group)).count() {
            _ if self.situation.snapshot.machines.whole().is_none() => Presence::Unknown,
            0 => Presence::None,
            carrying if carrying == ends.len() => Presence::All,
            _ => Presence::Some,
        }
    }

    fn rule(&self, live: &LiveRule, on_nodes: Presence) -> Option<Rule> {
        let Self { inventory, cluster, state, .. } = *self;
        let (snapshot, permission) = (self.situation.snapshot, &live.permission);
        let (peer, lists) = (&permission.peer, &snapshot.prefix_lists);
        let peer_match = self.question.fit(self.peer, permission.traffic, peer, lists)?;
        let entries = peer.prefix_list().and_then(|id| lists.entries(id));
        let vpc = inventory.clusters[cluster].vpc;
        let carriers =
            peer.group().into_iter().flat_map(|id| inventory.machines_with(vpc, id, state));
        let carriers: BTreeSet<_> =
            carriers.map(|class| &inventory.classes[class].machine).collect();
        let is_revoked =
            || inventory.snapshot(vpc, State::Planned).rule(&live.group, permission).is_none();
        let claims = self.claims(live);
        Some(Rule {
            id: live.id.clone()?,
            group: live.group.clone(),
            permission: permission.clone(),
            peer_name: snapshot.name_of(peer).map(Into::into),
            peer_entries: entries
                .map(|networks| networks.iter().map(ToString::to_string).collect()),
            peer_machines: carriers
                .iter()
                .map(|machine| machine.relative_to(&snapshot.cluster.name))
                .collect(),
            peer_summary: inventory.describe(cluster, carriers),
            description: live.description.clone(),
            owners: distinct(claims.iter().map(|claimant| self.owner(claimant))),
            sources: distinct(
                claims.iter().filter_map(|claimant| Some(claimant.source?.to_string())),
            ),
            maintainer: maintainer(snapshot, live).map(|maintainer| maintainer.to_string()),
            declared: self.declarations(live),
            expires: live.closes_at().map(|time| time.to_string()),
            to_be_removed: state == State::Now && is_revoked(),
            peer_match,
            on_nodes,
        })
    }

    fn declarations(&self, live: &LiveRule) -> Vec<Declaration> {
        self.placement.rules_behind(live).into_iter().map(Declaration::of).collect()
    }

    /// Who has a claim on the rule that is in force. An expired rule still counts as belonging to those whose
    /// claims expired.
    fn claims<'r>(&self, rule: &'r LiveRule) -> Vec<Claimant<'r>> {
        let has_expired = self.situation.claims(rule).has_expired;
        let is_in_force = |claim: &Claim| {
            claim.stands(self.situation.now) || (has_expired && claim.end().is_some())
        };
        rule.tags
            .claims()
            .filter(|(_, claim)| is_in_force(claim))
            .map(|(claimant, _)| claimant)
            .collect()
    }

    /// A claim for another cluster, on a group that both carry, reads `owner/cluster`.
    fn owner(&self, claimant: &Claimant<'_>) -> String {
        let Claimant { owner, cluster, .. } = *claimant;
        if claimant.is_for(&self.situation.snapshot.cluster.name) {
            owner.into()
        } else {
            format!("{owner}/{cluster}")
        }
    }

    fn outside_rules(&self, subject: Subject<'_>) -> Vec<OutsideRule> {
        let Situation { snapshot, topology, .. } = self.situation;
        let Subject::Pool(name) = subject else { return Vec::new() };
        let is_asked = |id: &GroupId| match &self.question.peer {
            Some(Party::Group(asked)) => asked == id,
            peer => peer.is_none(),
        };
        let outside = topology
            .groups
            .iter()
            .filter(|(id, _)| !topology.is_shared_or_on_a_pool(id) && is_asked(id));
        let names_the_pool = |LiveRule { permission, .. }: &&LiveRule| {
            self.question.is_about(permission.traffic)
                && permission
                    .peer
                    .group()
                    .is_some_and(|peer| topology.pools_on(peer).contains(name))
        };
        let mut rules: Vec<_> =
            outside.flat_map(|(_, group)| group.rules.iter()).filter(names_the_pool).collect();
        rules.sort_by_key(|rule| rule.key());
        let describe = |live: &LiveRule| OutsideRule {
            group: live.group.clone(),
            name: snapshot.groups[&live.group].name.clone(),
            permission: live.permission.clone(),
            declared: self.declarations(live),
        };
        rules.into_iter().map(describe).collect()
    }

    /// The declared rules that are relevant to the question, and are not fully in place.
    fn not_in_place(&self, subject: Subject<'_>) -> Vec<Declaration> {
        let snapshot = self.situation.snapshot;
        let is_relevant = |traffic, peer: &Peer| {
            let fit = self.question.fit(self.peer, traffic, peer, &snapshot.prefix_lists);
            fit.is_some_and(|fit| fit != Fit::Unknown)
        };
        let is_about_subject = |outcome: &&RuleOutcome<'_>| match subject {
            Subject::Pool(name) => outcome.pool == Some(name),
            Subject::Group(id) => outcome.group == Some(id),
        };
        let mut rules = BTreeMap::new();
        for outcome in self.placement.outcomes.iter().filter(is_about_subject) {
            let rule = outcome.rule;
            // A peer that has to be looked up is some group, but which one is not known here.
            let any_peer_is_relevant = |traffic| {
                rule.peers.iter().any(|peer| match peer.spec.fixed() {
                    Some(peer) => is_relevant(traffic, peer),
                    None => self.question.peer.is_none() && self.question.is_about(traffic),
                })
            };
            let is_missing_and_relevant = match outcome.reason() {
                Some(Reason::AwaitingAdd(permission)) => {
                    is_relevant(permission.traffic, &permission.peer)
                }
                Some(Reason::NoGroupOnProfile(..)) => {
                    outcome.traffic.is_some_and(any_peer_is_relevant)
                }
                _ if outcome.unplaced == 0 => false,
                _ => outcome.traffic.map_or_else(
                    || rule.traffic.iter().copied().any(any_peer_is_relevant),
                    any_peer_is_relevant,
                ),
            };
            if is_missing_and_relevant {
                rules.insert(&rule.name, rule);
            }
        }
        rules.into_values().map(Declaration::of).collect()
    }

    fn doubts(&self, subject: Subject<'_>, ends: &[End]) -> Vec<String> {
        let Situation { snapshot, topology, .. } = self.situation;
        let mut doubts = Vec::new();
        if let Subject::Pool(name) = subject
            && let Some(pool) = topology.pools.get(name)
        {
            match &pool.state {
                PoolState::InDoubt { cause, .. } => doubts.push(cause.clone()),
                PoolState::Creating => {
                    doubts.push("the node group is being created, and does not have all its security groups yet".into());
                }
                PoolState::Ready if ends.is_empty() => {
                    doubts.push("none of the node group's security groups is known".into());
                }
                PoolState::Ready | PoolState::Deleting => {}
            }
        }
        if let Some(party) = &self.question.peer
            && self.peer.is_empty()
        {
            doubts.push(format!("no nodes of `{party}` are known in this cluster"));
        }
        let unread =
            [snapshot.machines.failure(), snapshot.interfaces.failure(), snapshot.short.as_ref()];
        doubts.extend(unread.into_iter().flatten().map(ToString::to_string));
        doubts
    }
}

fn distinct<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    Vec::from_iter(items.collect::<BTreeSet<_>>())
}
