//! The egress guard: would nodes be left with no way out at all, on a port that they need?

use std::collections::{BTreeMap, BTreeSet};

use super::loss::{Trial, keeping_rule};
use super::{Case, Keep};
use crate::model::{
    Addresses, Claim, Code, Direction, Family, GroupId, GroupKind, Peer, Permission, Traffic, text,
};
use crate::place::Situation;
use crate::plan::Need;
use crate::plan::removals::Removal;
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

/// What one group's removals would do, and the rules that would prevent it.
type Harm = (String, BTreeSet<String>);

#[expect(clippy::unnecessary_wraps, reason = "every reason has one signature")]
pub(super) fn ways_out<'a>(
    case: &Case<'a, '_>,
    going: &[Removal<'a>],
) -> Result<Vec<Keep<'a>>, Need> {
    let situation = case.situation;
    // New nodes start without an attached group, so it is no way out and no loss. And an outside
    // group's way out is its keeper's concern.
    let is_accused = |Removal { rule, .. }: &Removal<'_>| {
        situation.config.limits.protect_egress
            && rule.permission.direction == Direction::Egress
            && match situation.topology.kind(&rule.group) {
                GroupKind::Attached => false,
                GroupKind::Outside => situation.topology.is_the_clusters(&rule.group),
                _ => true,
            }
    };
    let mut keeps = Vec::new();
    for trial in Trial::in_turn(situation, going, is_accused) {
        let is_routine = trial.accused[0].cause.is_routine();
        for (group, (message, rules)) in harms(situation, &trial) {
            // An edit that is wrong about a group's egress may be wrong about the rest of it.
            let covers = if is_routine { &trial.accused[..] } else { going };
            let covers = covers
                .iter()
                .filter(|it| it.rule.group == *group && it.cause.is_routine() == is_routine);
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
            keeps.push(Keep::guard(Code::EgressLoss, covers.copied().collect(), message, fix));
        }
    }
    Ok(keeps)
}

fn takes_no_rule(Situation { snapshot, topology, .. }: Situation<'_>, group: &GroupId) -> bool {
    let pools = topology.pools_on(group);
    topology.kind(group) == GroupKind::Shared
        && snapshot.cluster.security_group.as_ref() != Some(group)
        && !pools.is_empty()
        && pools.iter().all(|name| topology.has_own_group(name))
}

fn harms<'a>(situation: Situation<'a>, trial: &Trial<'a>) -> BTreeMap<&'a GroupId, Harm> {
    let Situation { snapshot, topology, .. } = situation;
    let touched: BTreeSet<_> = trial.accused.iter().map(|it| &it.rule.group).collect();
    let mut harms: BTreeMap<_, Harm> = BTreeMap::new();
    for &group in &touched {
        let has_egress = |rules: Rules<'_>| {
            rules.on(group).into_iter().flatten().any(|it| it.direction == Direction::Egress)
        };
        // A grant that ends leaves the group as it found it.
        let is_a_grant = |it: &Removal<'_>| {
            it.rule.tags.claims().all(|(_, claim)| matches!(claim, Claim::Grant(_)))
                && it.cause.is_routine()
        };
        let mut on_it = trial.accused.iter().filter(|it| it.rule.group == *group);
        if !trial.compare(&|_, _| true, has_egress)[1] && !on_it.all(is_a_grant) {
            harms.entry(group).or_default().0 = format!("{group} would lose its last egress rule");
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
        .any(|way| trial.accused.iter().any(|it| it.rule.permission.traffic.covers(way.0)));
    if is_at_stake {
        let families = Surroundings::of(snapshot, topology, &snapshot.cluster.name).families;
        for (who, groups) in profiles.chain(alone) {
            lost_ways(situation, trial, (&who, &groups), &families, &mut harms);
        }
    }
    harms
}

fn lost_ways<'a>(
    situation: Situation<'a>,
    trial: &Trial<'a>,
    (who, groups): (&str, &[&GroupId]),
    families: &[Family],
    harms: &mut BTreeMap<&'a GroupId, Harm>,
) {
    let snapshot = situation.snapshot;
    let anywhere = End { may_carry_more: true, ..End::network(Addresses::all()) };
    let is_inside = |peer: &Peer| {
        peer.group().is_some_and(|it| belongs_to_cluster(snapshot, &snapshot.cluster, it))
    };
    let (mut lost, mut culprits) = (Vec::new(), Vec::new());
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
        if trial.compare(&is_way, has_way) == [true, false] {
            let (far, six) = (
                if beyond { " beyond the cluster" } else { "" },
                if family == Family::V6 { " over IPv6" } else { "" },
            );
            lost.push(format!("{traffic}{far}{six}"));
            let rules = trial.accused.iter().map(|it| it.rule);
            culprits.extend(
                rules.filter(|it| is_way(&it.group, &it.permission)).map(|it| (it, traffic)),
            );
        }
    }
    for (rule, traffic) in culprits {
        let first = || {
            (
                format!("{who} would lose its way out on {}", text::list(&lost, lost.len())),
                BTreeSet::new(),
            )
        };
        let line =
            keeping_rule(situation, &rule.group, Direction::Egress, traffic, &rule.permission.peer);
        harms.entry(&rule.group).or_insert_with(first).1.insert(line);
    }
}
