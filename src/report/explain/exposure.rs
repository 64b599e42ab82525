//! The rules on one node group's nodes that bear on a question. This is also the JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use super::answer::{Answer, Evidence};
use super::question::{Party, Question};
use crate::config;
use crate::model::{
    AccountId, Action, Change, Claim, Claimant, ClusterName, GroupId, GroupKind, LiveRule,
    NodeGroupName, Origin, Peer, Permission, Phase, Region, RuleId,
};
use crate::place::{Placement, Reason, Situation};
use crate::reach::{End, Fit};
use crate::report::Carried;
use crate::topology::{Found, PoolState, maintainer};

#[derive(Serialize)]
pub struct Exposure {
    pub account: AccountId,
    pub region: Region,
    pub cluster: ClusterName,
    pub name: NodeGroupName,
    pub security_groups: Vec<Carried>,
    /// Only a question with a peer has any.
    pub answers: Vec<Answer>,
    pub rules: Vec<Rule>,
    /// The other end: rules on outside groups that have these nodes as their peer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outside_rules: Vec<OutsideRule>,
    /// Declared rules that would bear on the question, and are not wholly in place.
    pub not_in_place: Vec<Declaration>,
    /// Reasons to think that the nodes have rules which are not among these.
    pub doubts: Vec<String>,
}

#[derive(Serialize)]
pub struct Rule {
    #[serde(rename = "rule_id")]
    pub id: RuleId,
    #[serde(rename = "security_group_id")]
    pub group: GroupId,
    #[serde(flatten)]
    pub permission: Permission,
    /// Of a group or a prefix list.
    pub peer_name: Option<String>,
    /// Of a prefix list that could be opened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer_entries: Option<Vec<String>>,
    pub description: Option<Arc<str>>,
    /// Those with a claim on it.
    pub owners: Vec<String>,
    /// EKS or a controller.
    pub maintainer: Option<String>,
    pub declared: Vec<Declaration>,
    /// The next pass would revoke it.
    pub to_be_removed: bool,
    pub peer_match: Fit,
    pub on_nodes: Presence,
    /// Whether the nodes of a profile that has its group all have that group by now.
    #[serde(skip)]
    pub on_profile: Presence,
}

#[derive(Serialize)]
pub struct OutsideRule {
    #[serde(rename = "security_group_id")]
    pub group: GroupId,
    #[serde(rename = "security_group_name")]
    pub name: String,
    #[serde(flatten)]
    pub permission: Permission,
    pub declared: Vec<Declaration>,
}

/// Which of the nodes carry a rule's group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    All,
    Some,
    None,
    Unknown,
}

#[derive(Serialize)]
pub struct Declaration {
    pub rule: Arc<str>,
    #[serde(flatten)]
    pub origin: Origin,
    pub expires: Option<String>,
}

impl Declaration {
    fn of(rule: &config::Rule) -> Self {
        let expires = rule.expires.map(|time| time.to_string());
        Self { rule: rule.name.clone(), origin: rule.origin.clone(), expires }
    }
}

impl Exposure {
    pub fn place(&self) -> (&AccountId, &Region, &ClusterName) {
        (&self.account, &self.region, &self.cluster)
    }

    pub fn of(
        situation: Situation<'_>,
        placement: &Placement<'_>,
        changes: &[Change],
        name: &NodeGroupName,
        question: &Question,
        peer: &[End],
    ) -> Self {
        let snapshot = situation.snapshot;
        let revokes = changes.iter().filter(|change| change.action == Action::Revoke);
        let removed = revokes.filter_map(|it| it.rule.as_ref()?.rule_id.as_ref()).collect();
        let inquiry = Inquiry { situation, placement, removed, name, question, peer };

        let security_groups = Carried::by(situation, name);
        let mut rules = Vec::new();
        for group in &security_groups {
            let mut live: Vec<_> = situation.topology.groups[&group.id].rules.iter().collect();
            live.sort_by_key(|rule| &rule.permission);
            rules.extend(live.into_iter().filter_map(|rule| inquiry.rule(group, rule)));
        }
        let doubts = inquiry.doubts();
        let is_mutual = question.peer.as_ref().is_some_and(Party::is_of_the_cluster);
        let own = if is_mutual { Party::Pool(name.clone()).ends(situation) } else { Vec::new() };
        let answers = Evidence {
            question,
            snapshot,
            rules: &rules,
            profiles: inquiry.profiles(),
            ends: [&own, peer],
            in_doubt: !doubts.is_empty(),
        }
        .answers();
        Self {
            account: snapshot.target.account.clone(),
            region: snapshot.target.region.clone(),
            cluster: snapshot.cluster.name.clone(),
            name: name.clone(),
            security_groups,
            answers,
            rules,
            outside_rules: inquiry.outside_rules(),
            not_in_place: inquiry.not_in_place(),
            doubts,
        }
    }
}

struct Inquiry<'a> {
    situation: Situation<'a>,
    placement: &'a Placement<'a>,
    removed: BTreeSet<&'a RuleId>,
    name: &'a NodeGroupName,
    question: &'a Question,
    peer: &'a [End],
}

impl Inquiry<'_> {
    fn rule(&self, group: &Carried, live: &LiveRule) -> Option<Rule> {
        let snapshot = self.situation.snapshot;
        let (permission, lists) = (&live.permission, &snapshot.prefix_lists);
        let peer = &permission.peer;
        let peer_match = self.question.fit(self.peer, permission.traffic, peer, lists)?;
        let declared = self.placement.rules_behind(live);
        let entries = peer.prefix_list().and_then(|id| lists.get(id)?.entries.as_ref());
        Some(Rule {
            id: live.id.clone()?,
            group: group.id.clone(),
            permission: permission.clone(),
            peer_name: match peer {
                Peer::Network(_) => None,
                Peer::PrefixList(id) => lists.get(id).map(|list| list.name.clone()),
                Peer::Group(id) => snapshot.groups.get(id).map(|group| group.name.clone()),
            },
            peer_entries: entries.map(|it| it.iter().map(ToString::to_string).collect()),
            description: live.description.clone(),
            owners: self.owners(live),
            maintainer: maintainer(snapshot, live).map(|it| it.to_string()),
            declared: declared.into_iter().map(Declaration::of).collect(),
            to_be_removed: live.id.as_ref().is_some_and(|id| self.removed.contains(id)),
            peer_match,
            on_nodes: match self.presence(group) {
                Presence::All if self.profiles().iter().any(|it| !it.contains(&group.id)) => {
                    Presence::Some
                }
                presence => presence,
            },
            on_profile: self.presence(group),
        })
    }

    fn outside_rules(&self) -> Vec<OutsideRule> {
        let Situation { snapshot, topology, .. } = self.situation;
        let is_asked = |id: &GroupId| match &self.question.peer {
            Some(Party::Group(asked)) => asked == id,
            peer => peer.is_none(),
        };
        let outside = topology
            .groups
            .iter()
            .filter(|(id, _)| !topology.is_shared_or_on_a_pool(id) && is_asked(id));
        let rules = outside.flat_map(|(_, group)| group.rules.iter()).filter(
            |LiveRule { permission, .. }| {
                self.question.is_about(permission.traffic)
                    && permission
                        .peer
                        .group()
                        .is_some_and(|peer| topology.pools_on(peer).contains(self.name))
            },
        );
        let describe = |live @ LiveRule { group, permission, .. }: &LiveRule| {
            let declared =
                self.placement.rules_behind(live).into_iter().map(Declaration::of).collect();
            OutsideRule {
                group: group.clone(),
                name: snapshot.groups[group].name.clone(),
                permission: permission.clone(),
                declared,
            }
        };
        rules.map(describe).collect()
    }

    /// A claim for another cluster, on a group that both carry, reads `owner/cluster`.
    fn owners(&self, rule: &LiveRule) -> Vec<String> {
        let here = &self.situation.snapshot.cluster.name;
        // A rule that has expired is still its last owners'.
        let has_expired = self.situation.claims(rule).has_expired;
        let claims = rule
            .tags
            .claims()
            .filter(|(_, it)| it.stands(self.situation.now) || (has_expired && it.end().is_some()));
        let owner = |(claimant, _): (Claimant<'_>, Claim)| {
            let Claimant { owner, cluster, .. } = claimant;
            if claimant.is_for(here) { owner.into() } else { format!("{owner}/{cluster}") }
        };
        Vec::from_iter(claims.map(owner).collect::<BTreeSet<_>>())
    }

    fn profiles(&self) -> Vec<&BTreeSet<GroupId>> {
        self.situation.topology.pools[self.name].likely_profiles().map(|it| &it.groups).collect()
    }

    fn presence(&self, group: &Carried) -> Presence {
        match group.nodes {
            Some(nodes) if nodes.carrying == nodes.total => Presence::All,
            Some(nodes) if nodes.carrying == 0 => Presence::None,
            Some(_) => Presence::Some,
            None if group.kind == GroupKind::Attached => Presence::Unknown,
            None if group.found == Found::LaunchTemplate && self.may_be_changing_groups() => {
                Presence::Unknown
            }
            None => Presence::All,
        }
    }

    /// EKS names one version of a launch template, while nodes of two may be running unseen.
    fn may_be_changing_groups(&self) -> bool {
        let node_group = self.situation.snapshot.cluster.node_group(self.name.as_str());
        self.situation.snapshot.machines.whole().is_none()
            && node_group
                .is_some_and(|it| it.phase == Phase::Updating && it.launch_template.is_some())
    }

    fn not_in_place(&self) -> Vec<Declaration> {
        let snapshot = self.situation.snapshot;
        let bears = |traffic, peer: &Peer| {
            let fit = self.question.fit(self.peer, traffic, peer, &snapshot.prefix_lists);
            fit.is_some_and(|fit| fit != Fit::Unknown)
        };
        let mut rules = BTreeMap::new();
        for outcome in self.placement.outcomes.iter().filter(|it| it.pool == Some(self.name)) {
            let rule = outcome.rule;
            // A peer that has to be looked up is some group, of which no more is known here.
            let fits = |traffic| {
                rule.peers.iter().any(|peer| match peer.spec.fixed() {
                    Some(peer) => bears(traffic, peer),
                    None => self.question.peer.is_none() && self.question.is_about(traffic),
                })
            };
            let bears_on_the_question = match outcome.reason() {
                Some(Reason::AwaitingAdd(permission)) => {
                    bears(permission.traffic, &permission.peer)
                }
                Some(Reason::NoGroupOnProfile(..)) => outcome.traffic.is_some_and(fits),
                _ if outcome.unplaced == 0 => false,
                _ => outcome.traffic.map_or_else(|| rule.traffic.iter().copied().any(fits), fits),
            };
            if bears_on_the_question {
                rules.insert(&rule.name, rule);
            }
        }
        rules.into_values().map(Declaration::of).collect()
    }

    fn doubts(&self) -> Vec<String> {
        let Situation { snapshot, topology, .. } = self.situation;
        let pool = &topology.pools[self.name];
        let mut doubts = Vec::new();
        match &pool.state {
            PoolState::InDoubt { cause, .. } => doubts.push(cause.clone()),
            PoolState::Creating => doubts.push("it is being created, and lacks some groups".into()),
            _ if pool.carried.is_empty() => doubts.push("none of its groups is known".into()),
            PoolState::Ready | PoolState::Deleting => {}
        }
        if let Some(party) = self.question.peer.as_ref().filter(|_| self.peer.is_empty()) {
            doubts.push(format!("no nodes of `{party}` are known in this cluster"));
        }
        if self.may_be_changing_groups() {
            doubts.push("it is being updated, so some nodes may carry other groups".into());
        }
        let unread = snapshot.machines.failure().or(snapshot.short.as_ref());
        doubts.extend(unread.map(ToString::to_string));
        doubts
    }
}
