//! Whether a removal closes nothing because declared rules allow the same, as when a network is
//! widened or rules are merged.

use super::Case;
use crate::model::{Family, GroupId, GroupKind, LiveRule, Peer, Permission};
use crate::place::Situation;
use crate::reach::{End, Packets, Rules};

/// Whether this owner's declared rules, as far as they are in place, allow all that the live rule does:
/// for the same machines, and for at least as long. Other people's rules do not count.
pub(super) fn is_covered(case: &Case<'_, '_>, live: &LiveRule) -> bool {
    let (situation, until) = (case.situation, live.declared_until());
    let lasts = |claim: crate::model::Claim| claim.end().is_none_or(|end| end >= until);
    let is_declared = |group: &GroupId, permission: &Permission| {
        case.placement.wanting(group, permission).any(|wanted| {
            wanted.want.claim().is_none_or(lasts)
                && wanted.rules.iter().chain(&wanted.copy_of).any(|rule| lasts(rule.claim()))
        })
    };
    let declared = Rules::only(situation.snapshot, &is_declared);
    let Permission { direction, traffic, peer } = &live.permission;
    // ICMP for an IPv6 network matches no packet, so even an empty file would seem to cover it.
    if matches!(peer, Peer::Network(it) if !Packets::of_family(it.family()).overlaps(*traffic)) {
        return false;
    }
    let allows = |holder: &End, other: &End, family: Family| {
        let asked = Packets::from(*traffic).and(&Packets::of_family(family));
        let side = declared.side(holder, *direction, other, family, &asked);
        side.slices().all(|(_, allowed)| *allowed == asked)
    };
    let Some(others) = peers(situation, peer) else { return false };
    holders(situation, &live.group).iter().all(|holder| {
        others.iter().all(|(other, families)| families.iter().all(|it| allows(holder, other, *it)))
    })
}

/// The machines that carry a group. Only of an own group are they all known.
fn holders(Situation { topology, .. }: Situation<'_>, group: &GroupId) -> Vec<End> {
    let own = topology.groups.get(group).filter(|it| {
        matches!(it.kind, GroupKind::Own | GroupKind::Attached) && !it.on_other_instances
    });
    let pools = own.into_iter().flat_map(|it| it.pools.iter());
    let profiles = pools.flat_map(|pool| topology.pools[pool].likely_profiles());
    let ends: Vec<_> = profiles
        .filter(|profile| profile.groups.contains(group))
        .map(|profile| End { groups: profile.groups.clone(), ..End::carrying(group) })
        .collect();
    if ends.is_empty() { vec![End::carrying(group)] } else { ends }
}

/// What a peer takes in, with the address families to judge it in. `None` for a prefix list whose entries
/// could not be read.
fn peers<'a>(situation: Situation<'a>, peer: &Peer) -> Option<Vec<(End, &'a [Family])>> {
    let Peer::Group(id) = peer else {
        let addresses = situation.snapshot.prefix_lists.addresses_of(peer)?;
        return Some(vec![(End::network(addresses), &Family::BOTH)]);
    };
    let around = situation.surroundings();
    let carriers = around.parties.iter().filter(|party| party.end.groups.contains(id));
    let mut ends: Vec<_> = carriers.map(|party| (party.end.clone(), &*around.families)).collect();
    if ends.is_empty()
        || situation.topology.may_have_unseen_carriers(&situation.snapshot.cluster, id)
    {
        ends.push((End::carrying(id), &[Family::V4]));
    }
    Some(ends)
}
