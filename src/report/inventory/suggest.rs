//! Suggests the rules that would make a class of interfaces allow some traffic.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Class, ClassId, ClusterId, Inventory, MachineName, State};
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
    /// Returns lines to paste under `rules`. The rules' names start with `prefix`.
    pub fn suggest(
        &self,
        config: &Config,
        now: Timestamp,
        prefix: &'static str,
        expires: Option<Timestamp>,
        needs: impl IntoIterator<Item = Need>,
    ) -> Vec<String> {
        let mut by_cluster: BTreeMap<ClusterId, Vec<Need>> = BTreeMap::new();
        for need in needs {
            by_cluster.entry(self.classes[need.class].cluster).or_default().push(need);
        }
        let lines = |(cluster, needs): (ClusterId, Vec<Need>)| {
            let snapshot = self.clusters[cluster].snapshots[State::AfterHolds];
            Situation::with(config, snapshot, now, |situation| {
                let mut suggestions = Suggestions::new(situation, prefix).expiring(expires);
                for need in &needs {
                    self.suggest_for(situation, need, &mut suggestions);
                }
                Suggestions::drop_overlaps([&mut suggestions]);
                suggestions.lines()
            })
        };
        by_cluster.into_iter().flat_map(lines).collect()
    }

    /// Adds a rule for the need, or a comment that says why there can be none.
    fn suggest_for(
        &self,
        situation: Situation<'_>,
        need: &Need,
        suggestions: &mut Suggestions<'_>,
    ) {
        let Need { direction, traffic, other, address, .. } = *need;
        let class = &self.classes[need.class];
        let pool = self.pool_in(need.class, class.cluster);
        let selector = Selector::reaching(situation, pool, &class.groups[State::AfterHolds]);
        // On an outside group, nodegate may write only rules whose peer is one of the cluster's groups.
        let is_outside = matches!(selector, Some(Selector::OutsideGroup(_)));
        let usable_address = address.filter(|_| !is_outside);
        let by_group =
            other.and_then(|other| self.stable_peer(situation, class.cluster, other, is_outside));
        // If other machines carry the peer's group too, its address is the narrower peer. That does not hold for a
        // control plane, whose addresses change.
        let is_too_wide = |peer: &SuggestedPeer| match (peer, other) {
            (SuggestedPeer::Fixed(Peer::Group(group)), Some(other)) if usable_address.is_some() => {
                !self.is_only_carrier(other, group)
                    && !matches!(self.classes[other].machine, MachineName::ControlPlane(_))
            }
            _ => false,
        };
        let by_group = by_group.filter(|peer| !is_too_wide(peer));
        let peer =
            by_group.or(usable_address.map(|address| SuggestedPeer::Fixed(Peer::Network(address))));
        let name = |id: ClassId| self.describe(class.cluster, [&self.classes[id].machine]);
        if let (Some(selector), Some(peer)) = (selector, peer) {
            let wider = match selector {
                Selector::ClusterGroup
                    if !matches!(class.machine, MachineName::ControlPlane(_)) =>
                {
                    Some("the cluster security group")
                }
                Selector::AllPools => Some("all node groups"),
                _ => None,
            };
            if let Some(wider) = wider {
                suggestions.comment(&format!(
                    "the narrowest rule that reaches {} is one for {wider}",
                    name(need.class)
                ));
            }
            if let (SuggestedPeer::Fixed(Peer::Group(group)), Some(other)) = (&peer, other)
                && !self.is_only_carrier(other, group)
            {
                let all = self
                    .carriers(class.vpc, group, State::AfterHolds)
                    .map(|id| &self.classes[id].machine);
                suggestions.comment(&format!(
                    "as a peer, {group} matches {}",
                    self.describe(class.cluster, all)
                ));
            }
            return suggestions.add(selector, direction, traffic, peer);
        }
        let peer =
            other.map(name).or(address.map(|address| address.to_string())).unwrap_or_default();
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

    /// Whether no other pool or machine carries the group.
    fn is_only_carrier(&self, id: ClassId, group: &GroupId) -> bool {
        let Class { machine, vpc, .. } = &self.classes[id];
        self.carriers(*vpc, group, State::AfterHolds)
            .all(|carrier| self.classes[carrier].machine == *machine)
    }

    /// A peer that outlives the machine: its pool, or else the one of its groups that the fewest classes carry.
    fn stable_peer(
        &self,
        situation: Situation<'_>,
        cluster: ClusterId,
        id: ClassId,
        only_the_clusters_groups: bool,
    ) -> Option<SuggestedPeer> {
        let (class, topology) = (&self.classes[id], situation.topology);
        let groups = &class.groups[State::AfterHolds];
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
            usable.min_by_key(|group| self.carriers(class.vpc, group, State::AfterHolds).count());
        narrowest.map(|group| SuggestedPeer::Fixed(Peer::Group(group.clone())))
    }
}
