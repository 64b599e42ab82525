//! The guard for traffic that a cluster lives on. `table` says what that is in any cluster, and `webhooks`
//! adds what Kubernetes says of this one.

mod cut;
mod flow;
mod profiles;
mod table;
pub mod webhooks;

use std::collections::BTreeSet;

pub use table::VITAL_PORTS;

use super::traffic_diff::TrafficDiff;
use super::{Case, Hold};
use crate::config::Limits;
use crate::model::{ClusterName, Direction, GroupId, Interface, Permission};
use crate::place::Situation;
use crate::plan::diff::removals::{Cause, Removal};
use crate::reach::Surroundings;
use cut::Cuts;
use flow::Flow;
use profiles::Profile;
use table::{LIFELINES, Lifeline, OVERLAY_PORTS};

pub(super) fn would_stop<'a>(case: &Case<'a, '_>, going: &[Removal<'a>]) -> Vec<Hold<'a>> {
    let situation @ Situation { config, .. } = case.situation;
    let of_any_cause: Vec<_> = TrafficDiff::in_turn(
        case,
        going,
        |it| could_hold(&config.limits, &it.live.permission),
        table::opens_the_kubelet_to_the_internet,
    )
    .collect();
    let of_unclaimed = Direction::BOTH.map(|direction| {
        TrafficDiff::new(case, going, |it| {
            it.cause == Cause::Unclaimed
                && it.live.permission.direction == direction
                && is_switched_on(&config.limits, direction)
        })
    });
    let could_carry_a_webhook = |it: &Removal<'a>| {
        let permission = &it.live.permission;
        webhooks::could_carry_a_webhook(config, permission)
            || (webhooks::was_opened_for_a_webhook(case.situation, it)
                && is_switched_on(&config.limits, permission.direction))
    };
    let for_webhooks: Vec<_> =
        TrafficDiff::in_turn(case, going, could_carry_a_webhook, |_| false).collect();

    let mut cuts = Cuts::new();
    let diffs = of_any_cause.iter().chain(&of_unclaimed).chain(&for_webhooks);
    let judge = |cluster, around: &Surroundings, profiles: &[Profile]| {
        for lifeline in &LIFELINES {
            let diffs = match lifeline.only_for_unclaimed_rules {
                Some(direction) => std::slice::from_ref(&of_unclaimed[direction as usize]),
                None => &of_any_cause,
            };
            for diff in diffs.iter().filter(|diff| !diff.is_empty()) {
                judge_lifeline(situation, lifeline, (around, profiles), diff, &mut cuts);
            }
        }
        for diff in &for_webhooks {
            webhooks::judge(situation, (cluster, around, profiles), diff, &mut cuts);
        }
    };
    each_cluster(situation, diffs, |_| true, judge);
    cuts.into_iter().map(|(group, cut)| cut.hold(situation, group)).collect()
}

/// Adds what the diff's candidates would end of one lifeline to the cuts of their groups.
fn judge_lifeline<'a>(
    situation: Situation<'a>,
    lifeline: &Lifeline,
    (around, profiles): (&Surroundings, &[Profile]),
    diff: &TrafficDiff<'a>,
    cuts: &mut Cuts<'a>,
) {
    let flow = Flow {
        senders: profiles.iter().filter(|it| (lifeline.from)(&it.role)).collect(),
        receivers: profiles.iter().filter(|it| (lifeline.to)(&it.role)).collect(),
        on: lifeline.on.iter().copied().collect(),
        through: lifeline.through,
        sides: lifeline.sides,
    };
    for (sender, receiver, loss) in flow.losses(situation, diff, &around.families) {
        for cause in loss.causes {
            let cut = cuts.entry(&cause.live.group).or_default();
            cut.add(situation, cause, sender, receiver, &loss.packets);
        }
    }
}

/// Calls `judge` for each cluster that carries the group of some candidate, unless `is_wanted` says no.
fn each_cluster<'a: 'd, 'd>(
    situation: Situation<'a>,
    diffs: impl IntoIterator<Item = &'d TrafficDiff<'a>>,
    is_wanted: impl Fn(&ClusterName) -> bool,
    mut judge: impl FnMut(&'a ClusterName, &Surroundings, &[Profile]),
) {
    let Situation { snapshot, topology, .. } = situation;
    let groups =
        diffs.into_iter().flat_map(|diff| &diff.candidates).map(|it| &it.live.group).collect();
    for name in clusters_on(situation, &groups).into_iter().filter(|name| is_wanted(name)) {
        let neighbour =
            (*name != snapshot.cluster.name).then(|| Surroundings::of(snapshot, topology, name));
        let around = neighbour.as_ref().unwrap_or_else(|| situation.surroundings());
        judge(name, around, &profiles::around(situation, around, snapshot.described(name)));
    }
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
