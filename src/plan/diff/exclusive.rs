//! Exclusive mode: which rules that no owner has claimed are removed.

use super::unclaimed;
use crate::model::{Direction, GroupId, GroupKind, LiveRule};
use crate::place::Situation;
use crate::topology::{Carrier, PoolState};

/// The caller has checked that the rule has no claim and is not wanted.
pub fn removes(situation: Situation<'_>, rule: &LiveRule) -> bool {
    applies(situation, &rule.group, rule.permission.direction)
        && unclaimed::why_spared(situation, rule).is_none()
}

/// A group is covered only when all that carry it are.
pub fn applies(situation: Situation<'_>, group: &GroupId, direction: Direction) -> bool {
    // A node group that is being deleted gets no more rules, so it must not lose the ones it lives on.
    let is_being_deleted = |name| situation.topology.pools[name].state == PoolState::Deleting;
    is_asked_for(situation, group, direction)
        && unselected(situation, group).next().is_none()
        && !situation.topology.pools_on(group).iter().any(is_being_deleted)
}

/// Whether it is on for this kind of group and direction, and selects some of its carriers here.
pub fn is_asked_for(situation: Situation<'_>, group: &GroupId, direction: Direction) -> bool {
    let exclusive = &situation.config.exclusive;
    let is_on = match direction {
        Direction::Ingress => exclusive.ingress,
        Direction::Egress => exclusive.egress,
    };
    let Some(carried) = situation.topology.groups.get(group).filter(|_| is_on) else {
        return false;
    };
    let kind_is_covered = match carried.kind {
        GroupKind::Own | GroupKind::Attached => true,
        GroupKind::Shared => exclusive.shared,
        GroupKind::Outside | GroupKind::Other => false,
    };
    let mut here =
        carried.carriers.iter().filter(|it| it.cluster == situation.snapshot.cluster.name);
    kind_is_covered && here.any(|carrier| is_selected(situation, carrier))
}

pub fn unselected<'a>(
    situation: Situation<'a>,
    group: &GroupId,
) -> impl Iterator<Item = &'a Carrier> + use<'a> {
    situation.topology.carriers_of(group).filter(move |carrier| !is_selected(situation, carrier))
}

fn is_selected(situation: Situation<'_>, carrier: &Carrier) -> bool {
    carrier.is_selected(situation.snapshot, situation.config, &situation.config.exclusive.scope)
}
