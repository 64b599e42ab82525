//! A declared rule, with its peers looked up in one cluster.

use super::Situation;
use super::peers::{Peers, Resolved};
use crate::config::Rule;
use crate::model::{Cluster, GroupId, LiveRule, Peer, Permission, Snapshot, Traffic};

pub struct Declaration<'a> {
    pub rule: &'a Rule,
    pub(super) peers: Peers<'a>,
}

impl<'a> Declaration<'a> {
    pub fn of(situation: Situation<'a>, rule: &'a Rule) -> Self {
        Self { rule, peers: Peers::of(situation, rule) }
    }

    /// The networks, prefix lists and groups that a rule names, as they are for this cluster or a neighbour.
    pub fn peers_other_than_pools(
        situation: Situation<'a>,
        rule: &'a Rule,
        cluster: &'a Cluster,
    ) -> Vec<Peer> {
        Peers::other_than_pools(situation, rule, cluster)
            .to_add
            .into_iter()
            .filter_map(|resolved| resolved.peer)
            .collect()
    }

    /// Whether a live rule is exactly one of this rule's permissions. Which group it is on plays no part.
    pub fn has(&self, live: &LiveRule) -> bool {
        self.peer_of(live).is_some()
    }

    /// Whether the group has every one of its permissions.
    pub fn is_wholly_on(&self, snapshot: &Snapshot, group: &GroupId) -> bool {
        self.peers.problems.is_empty()
            && self.items().all(|item| snapshot.rule(group, &item.on(group)).is_some())
    }

    /// The peer by which it `has` the live rule.
    pub(super) fn peer_of(&self, live: &LiveRule) -> Option<&Resolved<'a>> {
        let Permission { direction, traffic, peer } = &live.permission;
        if *direction != self.rule.direction || self.rule.traffic.binary_search(traffic).is_err() {
            return None;
        }
        let is_it = |resolved: &&Resolved<'a>| {
            resolved.peer.as_ref().map_or(peer.group() == Some(&live.group), |it| it == peer)
        };
        self.peers.to_add.iter().chain(&self.peers.only_kept).find(is_it)
    }

    /// Each combination of its traffic and the peers that it is added for.
    pub(super) fn items(&self) -> impl Iterator<Item = Item<'a, '_>> {
        let rule = self.rule;
        self.peers.to_add.iter().flat_map(move |peer| {
            rule.traffic.iter().map(move |&traffic| Item { rule, traffic, peer })
        })
    }
}

/// One permission of one rule, before it has a group.
#[derive(Clone, Copy)]
pub(super) struct Item<'a, 'd> {
    pub rule: &'a Rule,
    pub traffic: Traffic,
    pub peer: &'d Resolved<'a>,
}

impl Item<'_, '_> {
    pub fn on(self, group: &GroupId) -> Permission {
        let peer = self.peer.peer.clone().unwrap_or_else(|| Peer::Group(group.clone()));
        Permission { direction: self.rule.direction, traffic: self.traffic, peer }
    }
}
