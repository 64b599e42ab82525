//! How a cluster and each of its pools stand, for `status` and the metrics.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::violations;
use crate::model::{GroupKind, NodeGroupName};
use crate::place::{Placement, Reason, Situation};
use crate::topology::Usage;

#[derive(Clone, Debug, Default)]
pub struct Tallies {
    /// Of every pool, managed or not.
    pub pools: BTreeMap<NodeGroupName, Tally>,
    /// Rules that still fit in the fullest group that takes rules, be it a pool's or one that a rule names.
    pub room: Option<usize>,
    /// Other people's rules that break a policy, by the policy's name.
    pub violations: BTreeMap<Arc<str>, usize>,
}

/// Of one pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// If not, it has been seen, and is given no rules.
    pub is_managed: bool,
    /// `None` if the instances were not listed.
    pub nodes: Option<usize>,
    /// Wanted permissions that are on every profile.
    pub in_place: usize,
    /// Wanted permissions that are not, whatever the cause.
    pub missing: usize,
    /// Those among the missing that some profile has no group for.
    pub partial: usize,
    /// Some rule has it as a peer, and leaves out some of its interfaces.
    pub is_partial_as_a_peer: bool,
    /// Rules that still fit in the fullest quota of the groups that take its rules.
    pub room: Option<usize>,
    /// With a group that nodegate made: the nodes that carry it, and all the nodes.
    pub attached: Option<(usize, usize)>,
}

pub fn of(situation: Situation<'_>, placement: &Placement<'_>) -> Tallies {
    let Situation { config, snapshot, topology, .. } = situation;
    let pools = of_pools(situation, placement);
    let named = placement.by_group().map(|(_, group, _)| group).filter(|group| {
        topology.kind(group) == GroupKind::Outside || snapshot.cluster.is_cluster_group(group)
    });
    let rooms = named.map(|group| Usage::of(snapshot, config, group).room());
    let room =
        pools.values().filter(|it| it.is_managed).filter_map(|it| it.room).chain(rooms).min();
    let mut violations = BTreeMap::new();
    for violation in violations::find(situation) {
        *violations.entry(violation.policy.name.clone()).or_default() += 1;
    }
    Tallies { pools, room, violations }
}

fn of_pools(situation: Situation<'_>, placement: &Placement<'_>) -> BTreeMap<NodeGroupName, Tally> {
    let Situation { snapshot, topology, .. } = situation;
    // For each pool and permission, whether every copy that it needs is there. `self` is one
    // permission, on however many groups.
    let mut copies: BTreeMap<&NodeGroupName, BTreeMap<_, bool>> = BTreeMap::new();
    for (_, group, wanted) in placement.by_group() {
        let live: BTreeSet<_> =
            snapshot.rules_of(group).into_iter().flatten().map(|rule| &rule.permission).collect();
        for (it, wanted) in wanted {
            let key = (
                it.direction,
                it.traffic,
                Some(&it.peer).filter(|peer| peer.group() != Some(group)),
            );
            for name in &wanted.pools {
                *copies.entry(name).or_default().entry(key).or_insert(true) &= live.contains(it);
            }
        }
    }

    let mut tallies: BTreeMap<_, _> =
        topology.pools.keys().map(|name| (name.clone(), of_groups(situation, name))).collect();
    let mut partial = BTreeSet::new();
    for outcome in &placement.outcomes {
        if let Some(Reason::PartOfPeer(peer)) = outcome.reason() {
            tallies.entry((*peer).clone()).and_modify(|tally| tally.is_partial_as_a_peer = true);
        }
        let Some((name, tally)) =
            outcome.pool.and_then(|name| Some((name, tallies.get_mut(name)?)))
        else {
            continue;
        };
        tally.missing += outcome.unplaced;
        if let (Some(Reason::NoGroupOnProfile(_, peer)), Some(traffic)) =
            (outcome.reason(), outcome.traffic)
        {
            let key = (outcome.rule.direction, traffic, peer.as_ref());
            copies.entry(name).or_default().insert(key, false);
            tally.partial += usize::from(partial.insert((name, key)));
        }
    }
    for (name, tally) in &mut tallies {
        for is_whole in copies.get(name).into_iter().flat_map(BTreeMap::values) {
            *if *is_whole { &mut tally.in_place } else { &mut tally.missing } += 1;
        }
    }
    tallies
}

fn of_groups(situation: Situation<'_>, name: &NodeGroupName) -> Tally {
    let Situation { config, snapshot, topology, .. } = situation;
    let pool = &topology.pools[name];
    // On each profile, a new rule goes on the roomiest group of its kind.
    let rooms = pool.profiles.iter().filter_map(|profile| {
        let room_in = |kind| {
            let groups = profile.groups.iter().filter(|group| topology.kind(group) == kind);
            groups.map(|group| Usage::of(snapshot, config, group).room()).max()
        };
        room_in(GroupKind::Own).or_else(|| {
            [GroupKind::Attached, GroupKind::Shared].into_iter().filter_map(room_in).min()
        })
    });
    let attached = topology.attached(name).filter(|_| config.attach);
    Tally {
        is_managed: pool.is_managed,
        nodes: snapshot.machines.whole().map(|_| pool.nodes),
        room: rooms.min(),
        attached: attached.and_then(|group| snapshot.carrying(name, group)),
        ..Tally::default()
    }
}
