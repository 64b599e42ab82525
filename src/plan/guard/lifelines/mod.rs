//! The guard for traffic that a cluster lives on. `table` says what that is.

mod cut;
mod profiles;
mod table;

use std::collections::{BTreeMap, BTreeSet};

pub use table::VITAL_PORTS;

use super::traffic_diff::{Ends, Sides, TrafficDiff};
use super::{Case, Hold};
use crate::config::Limits;
use crate::model::{ClusterName, Direction, Family, GroupId, Interface, Permission};
use crate::place::Situation;
use crate::plan::diff::removals::{Cause, Removal};
use crate::reach::{End, Packets, Rules, Surroundings};
use cut::Cut;
use profiles::Profile;
use table::{LIFELINES, Lifeline, OVERLAY_PORTS};

pub(super) fn would_stop<'a>(case: &Case<'a, '_>, going: &[Removal<'a>]) -> Vec<Hold<'a>> {
    let situation @ Situation { config, snapshot, topology, .. } = case.situation;
    let of_any_cause: Vec<_> = TrafficDiff::in_turn(
        case,
        going,
        |it| could_hold(&config.limits, &it.live.permission),
        table::opens_the_kubelet_to_the_internet,
    )
    .collect();
    let by_exclusive = Direction::BOTH.map(|direction| {
        TrafficDiff::new(case, going, |it| {
            it.cause == Cause::Exclusive
                && it.live.permission.direction == direction
                && is_switched_on(&config.limits, direction)
        })
    });
    let candidates = of_any_cause.iter().chain(&by_exclusive).flat_map(|diff| &diff.candidates);

    let mut cuts = BTreeMap::new();
    for name in clusters_on(situation, &candidates.map(|it| &it.live.group).collect()) {
        let neighbour =
            (*name != snapshot.cluster.name).then(|| Surroundings::of(snapshot, topology, name));
        let around = neighbour.as_ref().unwrap_or_else(|| situation.surroundings());
        let profiles = profiles::around(situation, around, snapshot.described(name));
        for lifeline in &LIFELINES {
            let diffs = match lifeline.only_against_exclusive {
                Some(direction) => std::slice::from_ref(&by_exclusive[direction as usize]),
                None => &of_any_cause,
            };
            for diff in diffs.iter().filter(|diff| !diff.is_empty()) {
                judge(situation, lifeline, diff, (&profiles, &around.families), &mut cuts);
            }
        }
    }
    cuts.into_iter().map(|(group, cut)| cut.hold(situation, group)).collect()
}

/// Whether this guard, or the one for egress, could hold the removal of a declared rule like this.
pub fn could_hold(limits: &Limits, permission: &Permission) -> bool {
    let Permission { direction, traffic, .. } = *permission;
    is_switched_on(limits, direction)
        && (direction == Direction::Egress
            || VITAL_PORTS.iter().any(|port| traffic.covers(*port))
            || OVERLAY_PORTS.contains(&traffic))
}

fn is_switched_on(limits: &Limits, direction: Direction) -> bool {
    match direction {
        Direction::Egress => limits.protect_egress,
        Direction::Ingress => limits.protect_lifelines,
    }
}

/// This cluster, and any other whose machines carry one of the groups. With no group, none.
fn clusters_on<'a>(
    situation: Situation<'a>,
    groups: &BTreeSet<&GroupId>,
) -> BTreeSet<&'a ClusterName> {
    let Situation { snapshot, topology, .. } = situation;
    if groups.is_empty() {
        return BTreeSet::new();
    }
    let carriers =
        groups.iter().flat_map(|group| topology.carriers_of(group)).map(|it| &it.cluster);
    // EKS is not asked about a cluster that is not selected. Its control plane still has interfaces.
    let control_planes = snapshot
        .seen_interfaces()
        .filter(|it| {
            it.control_plane_of().is_some() && it.groups.iter().any(|id| groups.contains(id))
        })
        .filter_map(Interface::control_plane_of)
        .filter_map(|name| snapshot.listed.iter().find(|it| it.as_str() == name));
    carriers.chain(control_planes).chain([&snapshot.cluster.name]).collect()
}

/// Adds what the diff's candidates would end of one lifeline to the cuts of their groups.
fn judge<'a>(
    situation: Situation<'a>,
    lifeline: &Lifeline,
    diff: &TrafficDiff<'a>,
    (profiles, families): (&[Profile], &[Family]),
    cuts: &mut BTreeMap<&'a GroupId, Cut<'a>>,
) {
    let asked: Packets = lifeline.on.iter().copied().collect();
    let senders: Vec<_> = profiles.iter().filter(|it| (lifeline.from)(&it.role)).collect();
    let Some(any_sender) = End::any_of(senders.iter().map(|it| &it.end)) else { return };
    // Most of a large VPC admits none of the senders, and so has nothing to lose.
    let admits_some = |receiver: &&Profile| {
        let (rules, lists) = (Rules::of(situation.snapshot), &situation.snapshot.prefix_lists);
        let admits = |rule: &Permission| {
            rule.direction == Direction::Ingress
                && asked.overlaps(rule.traffic)
                && (lifeline.through)(rule, &receiver.role)
                && families.iter().any(|it| any_sender.fit(&rule.peer, *it, lists).is_some())
        };
        receiver.end.groups.is_empty()
            || receiver
                .end
                .groups
                .iter()
                .any(|it| rules.on(it).is_none_or(|mut all| all.any(admits)))
    };
    let receivers: Vec<_> =
        profiles.iter().filter(|it| (lifeline.to)(&it.role)).filter(admits_some).collect();

    // A pair can lose traffic only if the groups of one of its ends allow less than they did.
    let [from, to] =
        [&senders, &receivers].map(|all| all.iter().map(|it| &it.end).collect::<Ends<'_>>());
    let mut pairs = BTreeSet::new();
    for (sender, end) in from.each.iter().enumerate().filter(|_| lifeline.sides == Sides::Both) {
        let at_risk = diff.at_risk(end, Direction::Egress, &to, families, &asked);
        pairs.extend(at_risk.into_iter().map(|receiver| (sender, receiver)));
    }
    for (receiver, end) in to.each.iter().enumerate() {
        let at_risk = diff.at_risk(end, Direction::Ingress, &from, families, &asked);
        pairs.extend(at_risk.into_iter().map(|sender| (sender, receiver)));
    }

    for (sender, receiver) in pairs.into_iter().map(|(from, to)| (senders[from], receivers[to])) {
        let counts = |_: &GroupId, rule: &Permission| (lifeline.through)(rule, &receiver.role);
        let loss =
            diff.between((&sender.end, &receiver.end), lifeline.sides, families, &asked, &counts);
        for cause in loss.causes {
            cuts.entry(&cause.live.group).or_default().add(cause, sender, receiver, &loss.packets);
        }
    }
}
