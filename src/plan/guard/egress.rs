//! The egress guard: would nodes be left with no way out at all, on a port that they need?

use std::collections::{BTreeMap, BTreeSet};

use super::lifelines::VITAL_PORTS;
use super::suggest::{self, For};
use super::traffic_diff::{EVERY_RULE, TrafficDiff};
use super::{Case, Hold};
use crate::model::{
    Addresses, Code, Direction, Family, GroupId, GroupKind, LiveRule, Permission, Traffic, text,
};
use crate::place::Situation;
use crate::place::suggest::Suggestions;
use crate::plan::diff::removals::{Cause, Removal};
use crate::reach::{End, Rules};
use crate::topology::belongs_to_cluster;

/// A port that nodes need to get out on.
#[derive(Clone, Copy)]
struct Way {
    traffic: Traffic,
    /// A rule to one of the cluster's own groups does not count.
    must_leave_cluster: bool,
}

/// What EKS documents as the least that nodes need: the API server, the kubelets and DNS. The last
/// is for AWS's APIs and for images.
const WAYS: [Way; 5] = [
    Way { traffic: Traffic::tcp(443), must_leave_cluster: false },
    Way { traffic: Traffic::tcp(10250), must_leave_cluster: false },
    Way { traffic: Traffic::tcp(53), must_leave_cluster: false },
    Way { traffic: Traffic::udp(53), must_leave_cluster: false },
    Way { traffic: Traffic::tcp(443), must_leave_cluster: true },
];

/// What one group's removals would do.
#[derive(Default)]
struct Harm {
    message: String,
    /// For the approval id: each way out that is lost, and by whom.
    effects: BTreeSet<String>,
    /// The rules that would prevent it.
    to_declare: BTreeSet<Permission>,
}

pub(super) fn ways_out<'a>(case: &Case<'a, '_>, going: &[Removal<'a>]) -> Vec<Hold<'a>> {
    let situation = case.situation;
    let is_candidate = |Removal { live, .. }: &Removal<'_>| {
        situation.config.limits.protect_egress
            && may_be_a_way_out(live)
            && is_guarded(situation, &live.group)
    };
    let by_group = super::grouped(going, |removal| &removal.live.group);
    let mut holds = Vec::new();
    for diff in TrafficDiff::in_turn(case, going, is_candidate, |_| false) {
        let is_routine = diff.candidates[0].cause.is_routine();
        let harms = harms(situation, &diff);
        let unlocked =
            harms.keys().copied().filter(|group| ends_a_lockdown(case, group, diff.on(group)));
        let way_back = suggest::default_egress(situation, &unlocked.collect());
        for (group, Harm { message, effects, to_declare }) in harms {
            let causes = diff.on(group);
            // An edit that is wrong about a group's egress may be wrong about the rest of it. An enforced
            // policy judges each rule by itself.
            let same_edit = by_group[group].iter().filter(|it| {
                let is_related = |cause: &Removal<'_>| match it.policy {
                    Some(_) => cause.key() == it.key(),
                    None => cause.source == it.source,
                };
                !it.cause.is_routine() && causes.iter().any(is_related)
            });
            let kept = if is_routine { causes.to_vec() } else { same_edit.copied().collect() };
            let (fix, suggestions) = fix(situation, group, &to_declare);
            let mut hold = Hold::approvable(Code::EgressLoss, kept, message, fix);
            hold.suggestions = suggestions;
            if ends_a_lockdown(case, group, causes) {
                hold.way_back.extend(way_back.iter().cloned());
            }
            holds.push(hold.with_effects(effects));
        }
    }
    holds
}

/// A team's rule is for one application, unless it is to every address. If it counted, the team could not delete it,
/// and it would let the nodes' real way out go.
fn may_be_a_way_out(rule: &LiveRule) -> bool {
    rule.permission.direction == Direction::Egress
        && (!rule.is_only_for_teams() || rule.permission.peer.is_anywhere())
}

fn is_guarded(Situation { snapshot, topology, .. }: Situation<'_>, group: &GroupId) -> bool {
    let is_in_use = || snapshot.is_on_a_seen_interface(group);
    match topology.kind(group) {
        // New nodes start without an attached group, so it is no way out and no loss.
        GroupKind::Attached => false,
        // Unless nodes carry it, an outside group's way out is its keeper's concern.
        GroupKind::Outside => topology.is_shared_or_on_a_pool(group),
        _ if topology.is_of_a_deleted_pool(group) => is_in_use(),
        GroupKind::Other => topology.carriers_of(group).next().is_some() || is_in_use(),
        GroupKind::Own | GroupKind::Shared => true,
    }
}

/// The file used to say where the group's machines may go, and now says nothing of that. Its author most
/// likely expects the default egress back, which nodegate never adds by itself.
fn ends_a_lockdown(case: &Case<'_, '_>, group: &GroupId, going: &[Removal<'_>]) -> bool {
    going.iter().all(|it| it.cause == Cause::Undeclared && !it.live.permission.allows_everything())
        && case.placement.on(group).all(|(wanted, _)| wanted.direction != Direction::Egress)
        && !case.situation.snapshot.rules_of(group).into_iter().flatten().any(|rule| {
            rule.permission.direction == Direction::Egress && rule.permission.allows_everything()
        })
}

/// The next step, and the rules that it speaks of.
fn fix<'a>(
    situation: Situation<'a>,
    group: &GroupId,
    to_declare: &BTreeSet<Permission>,
) -> (&'static str, Option<Suggestions<'a>>) {
    let Situation { snapshot, topology, .. } = situation;
    let pools = topology.pools_on(group);
    let takes_no_rule = topology.kind(group) == GroupKind::Shared
        && !snapshot.cluster.is_cluster_group(group)
        && !pools.is_empty()
        && pools.iter().all(|name| topology.has_own_group(name));
    if takes_no_rule {
        return (
            "check that no machine relies on that group alone. No declared rule goes on it, because its node groups have groups of their own",
            None,
        );
    }
    let rules =
        suggest::rules(situation, group, to_declare.iter().map(|rule| (rule, For::Carriers)));
    ("declare the egress that the nodes need", Some(rules))
}

fn harms<'a>(situation: Situation<'a>, diff: &TrafficDiff<'a>) -> BTreeMap<&'a GroupId, Harm> {
    let Situation { snapshot, topology, .. } = situation;
    let is_vital =
        |it: &&Removal<'_>| VITAL_PORTS.iter().any(|port| it.live.permission.traffic.covers(*port));
    let touched: BTreeSet<_> =
        diff.candidates.iter().filter(is_vital).map(|it| &it.live.group).collect();
    let mut harms: BTreeMap<_, Harm> = BTreeMap::new();
    for &group in &touched {
        let mut rules = snapshot.rules_of(group).into_iter().flatten();
        let keeps_egress = rules.any(|rule| may_be_a_way_out(rule) && diff.leaves(rule));
        // A grant that ends leaves the group as it found it.
        if !keeps_egress && diff.on(group).iter().any(|it| it.cause != Cause::GrantEnded) {
            let harm = harms.entry(group).or_default();
            harm.message = format!("{group} would lose its last egress rule");
            harm.effects.insert(harm.message.clone());
            harm.message += ", so machines that rely on it could not connect out at all";
        }
    }

    // Pools with the same groups are judged once.
    let mut profiles: BTreeMap<Vec<&GroupId>, Vec<String>> = BTreeMap::new();
    for (name, pool) in topology.pools.iter().filter(|(_, pool)| !pool.is_gone()) {
        for profile in &pool.profiles {
            let groups =
                profile.groups.iter().filter(|it| topology.kind(it) != GroupKind::Attached);
            profiles.entry(groups.collect()).or_default().push(format!("node group `{name}`"));
        }
    }
    let mut profiles = Vec::from_iter(profiles);
    profiles.retain(|(groups, _)| groups.iter().any(|group| touched.contains(group)));
    profiles.sort_by(|a, b| a.1.cmp(&b.1));
    // Machines that nodegate cannot see may carry a group that is not own, and nothing else.
    let alone = touched.iter().filter(|group| topology.kind(group) != GroupKind::Own);
    profiles.extend(
        alone.map(|group| (vec![*group], vec![format!("machines that carry only {group}")])),
    );
    for (groups, names) in &profiles {
        lost_ways(situation, diff, (names, groups), &mut harms);
    }
    harms
}

/// Adds the ways out that machines with these groups would lose to the harms of the groups that cause it.
fn lost_ways<'a>(
    situation: Situation<'a>,
    diff: &TrafficDiff<'a>,
    (names, groups): (&[String], &[&GroupId]),
    harms: &mut BTreeMap<&'a GroupId, Harm>,
) {
    let (mut lost, mut causes) = (Vec::new(), Vec::new());
    for &family in &situation.surroundings().families {
        for way @ Way { traffic, must_leave_cluster } in WAYS {
            let is_way = |rule: &Permission| is_a_way_out(situation, rule, way, family);
            let has_way = |rules: Rules<'_>| {
                groups.iter().any(|group| {
                    let counts =
                        |it| situation.snapshot.rule(group, it).is_none_or(may_be_a_way_out);
                    rules.on(group).into_iter().flatten().any(|it| is_way(it) && counts(it))
                })
            };
            if diff
                .compare(EVERY_RULE, |before, after| has_way(before) && !has_way(after))
                .contains(&true)
            {
                let far = if must_leave_cluster { " to anything outside the cluster" } else { "" };
                let six = if family == Family::V6 { " over IPv6" } else { "" };
                lost.push(format!("{traffic}{far}{six}"));
                let going = groups.iter().flat_map(|group| diff.on(group)).map(|it| it.live);
                causes.extend(going.filter(|it| is_way(&it.permission)).map(|it| (it, traffic)));
            }
        }
    }
    let effect = |way| format!("{} on {way}", text::fingerprint(&names.join("\n")));
    let effects: Vec<_> = lost.iter().map(effect).collect();
    for (rule, traffic) in causes {
        let harm = harms.entry(&rule.group).or_default();
        if harm.message.is_empty() {
            harm.message = format!(
                "{} could no longer connect out on {}",
                text::list(names, 3),
                text::series(&lost)
            );
        }
        harm.effects.extend(effects.iter().cloned());
        harm.to_declare.insert(Permission { traffic, ..rule.permission.clone() });
    }
}

fn is_a_way_out(
    situation: Situation<'_>,
    rule: &Permission,
    Way { traffic, must_leave_cluster }: Way,
    family: Family,
) -> bool {
    let snapshot = situation.snapshot;
    if rule.direction != Direction::Egress || !rule.traffic.covers(traffic) {
        return false;
    }
    match rule.peer.group() {
        Some(group) => {
            !must_leave_cluster || !belongs_to_cluster(snapshot, &snapshot.cluster, group)
        }
        None => {
            End::network(Addresses::all()).fit(&rule.peer, family, &snapshot.prefix_lists).is_some()
        }
    }
}
