//! The egress guard: would nodes be left with no way out at all, on a port that they need?

use std::collections::{BTreeMap, BTreeSet};

use super::traffic_diff::{TrafficDiff, keeping_rule};
use super::{Case, Hold};
use crate::model::{
    Addresses, Code, Direction, Family, GroupId, GroupKind, Peer, Permission, Traffic, text,
};
use crate::place::Situation;
use crate::plan::diff::removals::Removal;
use crate::reach::{End, Rules, Surroundings};
use crate::topology::belongs_to_cluster;

/// What EKS documents as the least that nodes need: the API server, the kubelets and DNS. The last
/// is for AWS's APIs and for images, so it must lead beyond the cluster.
const WAYS: [(Traffic, bool); 5] = [
    (Traffic::tcp(443), false),
    (Traffic::tcp(10250), false),
    (Traffic::tcp(53), false),
    (Traffic::udp(53), false),
    (Traffic::tcp(443), true),
];

/// What one group's removals would do.
#[derive(Default)]
struct Harm {
    message: String,
    /// For the approval id: each way out that is lost, and by whom.
    effects: BTreeSet<String>,
    /// The rules that would prevent it.
    rules: BTreeSet<String>,
}

pub(super) fn ways_out<'a>(case: &Case<'a, '_>, going: &[Removal<'a>]) -> Vec<Hold<'a>> {
    let situation = case.situation;
    // New nodes start without an attached group, so it is no way out and no loss. And an outside
    // group's way out is its keeper's concern.
    let is_candidate = |Removal { live, .. }: &Removal<'_>| {
        situation.config.limits.protect_egress
            && live.permission.direction == Direction::Egress
            && match situation.topology.kind(&live.group) {
                GroupKind::Attached => false,
                GroupKind::Outside => situation.topology.is_shared_or_on_a_pool(&live.group),
                _ => true,
            }
    };
    let mut holds = Vec::new();
    for diff in TrafficDiff::in_turn(case, going, is_candidate) {
        let is_routine = diff.candidates[0].cause.is_routine();
        for (group, Harm { message, effects, rules }) in harms(situation, &diff) {
            // An edit that is wrong about a group's egress may be wrong about the rest of it.
            let sources: BTreeSet<_> = diff
                .candidates
                .iter()
                .filter(|it| it.live.group == *group)
                .map(|it| it.source)
                .collect();
            let held = if is_routine { &diff.candidates[..] } else { going };
            let held = held.iter().filter(|it| {
                it.live.group == *group
                    && it.cause.is_routine() == is_routine
                    && sources.contains(&it.source)
            });
            let example = if rules.is_empty() {
                String::new()
            } else {
                format!(", such as {}", text::list(rules, 2))
            };
            let fix = if takes_no_rule(situation, group) {
                "no rule goes on that group, as its node groups have their own: check that no other machine relies on it alone".into()
            } else {
                format!("declare the egress that the nodes need{example}")
            };
            holds.push(
                Hold::approvable(Code::EgressLoss, held.copied().collect(), message, fix)
                    .with_effects(effects),
            );
        }
    }
    holds
}

fn takes_no_rule(Situation { snapshot, topology, .. }: Situation<'_>, group: &GroupId) -> bool {
    let pools = topology.pools_on(group);
    topology.kind(group) == GroupKind::Shared
        && snapshot.cluster.security_group.as_ref() != Some(group)
        && !pools.is_empty()
        && pools.iter().all(|name| topology.has_own_group(name))
}

fn harms<'a>(situation: Situation<'a>, diff: &TrafficDiff<'a>) -> BTreeMap<&'a GroupId, Harm> {
    let Situation { snapshot, topology, .. } = situation;
    let touched: BTreeSet<_> = diff.candidates.iter().map(|it| &it.live.group).collect();
    let mut harms: BTreeMap<_, Harm> = BTreeMap::new();
    for &group in &touched {
        let mut rules = snapshot.rules_of(group).into_iter().flatten();
        let keeps_egress =
            rules.any(|rule| rule.permission.direction == Direction::Egress && diff.leaves(rule));
        // A grant that ends leaves the group as it found it.
        let is_a_grant = |it: &Removal<'_>| {
            it.live.tags.claims().all(|(_, claim)| claim.is_grant()) && it.cause.is_routine()
        };
        let mut on_it = diff.candidates.iter().filter(|it| it.live.group == *group);
        if !keeps_egress && !on_it.all(is_a_grant) {
            let harm = harms.entry(group).or_default();
            harm.message = format!("{group} would lose its last egress rule");
            harm.effects.insert(harm.message.clone());
        }
    }

    // Machines that nodegate cannot see may carry a group that is not own, and nothing else.
    let alone = touched.iter().filter(|group| topology.kind(group) != GroupKind::Own);
    let alone = alone.map(|group| (group.to_string(), vec![*group]));
    let profiles = topology.pools.iter().flat_map(|(name, pool)| {
        pool.profiles.iter().map(move |profile| {
            let groups =
                profile.groups.iter().filter(|it| topology.kind(it) != GroupKind::Attached);
            (format!("node group `{name}`"), groups.collect())
        })
    });
    let is_at_stake = WAYS
        .iter()
        .any(|way| diff.candidates.iter().any(|it| it.live.permission.traffic.covers(way.0)));
    if is_at_stake {
        let families = Surroundings::of(snapshot, topology, &snapshot.cluster.name).families;
        for (who, groups) in profiles.chain(alone) {
            lost_ways(situation, diff, (&who, &groups), &families, &mut harms);
        }
    }
    harms
}

fn lost_ways<'a>(
    situation: Situation<'a>,
    diff: &TrafficDiff<'a>,
    (who, groups): (&str, &[&GroupId]),
    families: &[Family],
    harms: &mut BTreeMap<&'a GroupId, Harm>,
) {
    let snapshot = situation.snapshot;
    let anywhere = End { may_carry_more: true, ..End::network(Addresses::all()) };
    let is_inside = |peer: &Peer| {
        peer.group().is_some_and(|it| belongs_to_cluster(snapshot, &snapshot.cluster, it))
    };
    let (mut lost, mut causes) = (Vec::new(), Vec::new());
    for (&family, (traffic, beyond)) in families.iter().flat_map(|it| WAYS.map(|way| (it, way))) {
        let is_way = |group: &GroupId, it: &Permission| {
            groups.contains(&group)
                && it.direction == Direction::Egress
                && it.traffic.covers(traffic)
                && !(beyond && is_inside(&it.peer))
                && anywhere.fit(&it.peer, family, &snapshot.prefix_lists).is_some()
        };
        let has_way = |rules: Rules<'_>| {
            groups.iter().any(|it| rules.on(it).into_iter().flatten().next().is_some())
        };
        if diff.compare(&is_way, has_way) == [true, false] {
            let (far, six) = (
                if beyond { " beyond the cluster" } else { "" },
                if family == Family::V6 { " over IPv6" } else { "" },
            );
            lost.push(format!("{traffic}{far}{six}"));
            let rules = diff.candidates.iter().map(|it| it.live);
            causes.extend(
                rules.filter(|it| is_way(&it.group, &it.permission)).map(|it| (it, traffic)),
            );
        }
    }
    for (rule, traffic) in causes {
        let harm = harms.entry(&rule.group).or_default();
        if harm.message.is_empty() {
            harm.message =
                format!("{who} would lose its way out on {}", text::list(&lost, lost.len()));
        }
        harm.effects.extend(lost.iter().map(|way| format!("{who} on {way}")));
        harm.rules.insert(keeping_rule(
            situation,
            &rule.group,
            Direction::Egress,
            traffic,
            &rule.permission.peer,
        ));
    }
}
