//! The rules that would let traffic through at one class's end.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{ClassId, ClusterId, Inventory, State};
use crate::config::Config;
use crate::model::{Direction, GroupId, GroupKind, Network, Peer, Traffic};
use crate::place::Situation;
use crate::place::suggest::{Selector, SuggestedPeer, Suggestions, can_be_named};

/// Traffic that the groups of `class` should allow.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Need {
    pub class: ClassId,
    pub direction: Direction,
    pub traffic: Traffic,
    /// The other end, if it is a machine in the inventory.
    pub other: Option<ClassId>,
    /// Its address, if that is known.
    pub address: Option<Network>,
}

impl Inventory<'_> {
    /// Lines to paste under `rules`, whose names begin with `prefix`.
    pub fn suggest(
        &self,
        config: &Config,
        now: Timestamp,
        prefix: &'static str,
        needs: impl IntoIterator<Item = Need>,
    ) -> Vec<String> {
        let mut by_cluster: BTreeMap<ClusterId, Vec<Need>> = BTreeMap::new();
        for need in needs {
            by_cluster.entry(self.classes[need.class].cluster).or_default().push(need);
        }
        let lines = |(cluster, needs): (ClusterId, Vec<Need>)| {
            let snapshot = self.clusters[cluster].snapshots[State::Unheld];
            Situation::with(config, snapshot, now, |situation| {
                let mut suggestions = Suggestions::new(situation, prefix);
                for need in &needs {
                    self.meet(situation, need, &mut suggestions);
                }
                suggestions.lines()
            })
        };
        by_cluster.into_iter().flat_map(lines).collect()
    }

    fn meet(&self, situation: Situation<'_>, need: &Need, suggestions: &mut Suggestions<'_>) {
        let Need { direction, traffic, other, address, .. } = *need;
        let class = &self.classes[need.class];
        let pool = self.pool_in(need.class, class.cluster);
        let selector = Selector::reaching(situation, pool, &class.groups[State::Unheld]);
        // A keeper's consent is to admit the cluster's groups, and no other.
        let is_outside = matches!(selector, Some(Selector::OutsideGroup(_)));
        let peer = other
            .and_then(|other| self.lasting_peer(situation, class.cluster, other, is_outside))
            .or(address.map(|address| SuggestedPeer::Fixed(Peer::Network(address))));
        if let (Some(selector), Some(peer)) = (selector, peer) {
            return suggestions.add(selector, direction, traffic, peer);
        }
        let name = |id: ClassId| self.describe(class.cluster, [&self.classes[id].who]);
        let peer = other.map(name).or(address.map(|it| it.to_string())).unwrap_or_default();
        let is_unmanaged = pool.is_some_and(|pool| !situation.config.manages(pool.kind()));
        let why = if is_unmanaged {
            "`discovery.nodes` leaves it out"
        } else {
            "nodegate may not write that rule: add it where the group is managed"
        };
        let (holder, preposition) = (name(need.class), direction.preposition());
        suggestions.comment(&format!(
            "{holder} needs {direction} {traffic} {preposition} {peer}, and {why}"
        ));
    }

    /// Machines come and go, so a rule names their pool, or else the group of theirs that the fewest carry.
    fn lasting_peer(
        &self,
        situation: Situation<'_>,
        cluster: ClusterId,
        id: ClassId,
        only_the_clusters_groups: bool,
    ) -> Option<SuggestedPeer> {
        let (class, topology) = (&self.classes[id], situation.topology);
        let groups = &class.groups[State::Unheld];
        if let Some(pool) = self.pool_in(id, cluster).filter(|pool| can_be_named(pool)) {
            let is_its_own = |group: &GroupId| match topology.kind(group) {
                GroupKind::Own => topology.has_own_group(pool),
                GroupKind::Attached => topology.attachable(pool).is_some(),
                _ => false,
            };
            if groups.iter().any(is_its_own) {
                return Some(SuggestedPeer::Pool(pool.clone()));
            }
        }
        let usable = groups.iter().filter(|group| {
            matches!(group, GroupId::Ec2(_))
                && (!only_the_clusters_groups || topology.is_shared_or_on_a_pool(group))
        });
        let narrowest =
            usable.min_by_key(|group| self.carriers(class.vpc, group, State::Unheld).count());
        narrowest.map(|group| SuggestedPeer::Fixed(Peer::Group(group.clone())))
    }
}
