//! How each node group stands, for `status` and the metrics.

use std::collections::{BTreeMap, BTreeSet};

use crate::desired::{Desired, Situation};
use crate::model::{GroupKind, NodeGroupName};
use crate::placement::Usage;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Wanted permissions that are there.
    pub in_place: usize,
    /// Wanted permissions that are not, whatever the cause.
    pub missing: usize,
    /// Rules that still fit in the fullest pool of the groups that take its rules.
    pub room: Option<usize>,
    /// With a group that nodegate made: the nodes that carry it, and all the nodes.
    pub attached: Option<(usize, usize)>,
}

pub fn of(situation: Situation<'_>, desired: &Desired<'_>) -> BTreeMap<NodeGroupName, Tally> {
    let Situation { config, snapshot, placement, .. } = situation;
    let mut tallies = BTreeMap::new();
    for name in placement.pools.keys() {
        // A new rule goes on the roomiest group of its kind.
        let room_in = |kind| {
            let groups = placement.groups_of(name, kind).into_iter();
            groups.map(|group| Usage::of(snapshot, config, group).room()).max()
        };
        let room = room_in(GroupKind::Own).or_else(|| {
            [GroupKind::Attached, GroupKind::Shared].into_iter().filter_map(room_in).min()
        });
        let attached = placement
            .attached(name)
            .filter(|_| config.attach)
            .and_then(|group| snapshot.carrying(name, group));
        tallies.insert(name.clone(), Tally { room, attached, ..Tally::default() });
    }

    for (group, wanted) in &desired.wanted {
        let live: BTreeSet<_> =
            snapshot.rules_of(group).into_iter().flatten().map(|rule| &rule.permission).collect();
        for (permission, wanted) in wanted {
            let is_live = live.contains(permission);
            for name in &wanted.node_groups {
                if let Some(tally) = tallies.get_mut(*name) {
                    *if is_live { &mut tally.in_place } else { &mut tally.missing } += 1;
                }
            }
        }
    }
    for gap in &desired.gaps {
        if let Some(tally) = tallies.get_mut(gap.node_group) {
            tally.missing += gap.missing;
        }
    }
    tallies
}
