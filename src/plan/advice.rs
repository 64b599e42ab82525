//! Warnings: true things that a person would want to know, which change nothing in the plan.

use std::collections::BTreeSet;

use super::exclusive;
use crate::model::{
    Claim, Code, Direction, Existence, Finding, GroupId, GroupKind, LiveRule, text,
};
use crate::place::{Placement, Situation, lookup};
use crate::topology::{dormant_pool, maintainer};

/// About the cluster once nothing is left to write.
pub fn warnings(situation: Situation<'_>, placement: &Placement<'_>) -> Vec<Finding> {
    let mut warnings = no_effect(situation, placement);
    warnings.extend(not_exclusive(situation, placement));
    warnings.extend(kept_open(situation, placement));
    warnings.extend(foreign_breaches(situation));
    warnings.extend(stranded(situation, placement));
    warnings
}

/// Exclusive mode was asked for on a group, and would remove something, but not all its carriers
/// are selected.
fn not_exclusive(situation: Situation<'_>, placement: &Placement<'_>) -> Vec<Finding> {
    let Situation { snapshot, topology, .. } = situation;
    let mut warnings = Vec::new();
    for (id, group) in &topology.groups {
        let would_go = |rule: &&LiveRule| {
            exclusive::is_asked_for(situation, id, rule.permission.direction)
                && !rule.is_claimed()
                && lookup(&placement.wanted, id, &rule.permission).is_none()
                && !exclusive::is_spared(situation, rule)
        };
        let left: Vec<_> = group.rules.iter().filter(would_go).collect();
        let others =
            exclusive::unselected(situation, id).map(|it| it.seen_from(&snapshot.cluster.name));
        let others = if left.is_empty() { String::new() } else { text::list(others, 5) };
        if !others.is_empty() {
            let message = format!(
                "`exclusive` leaves {} on {id}: it does not select, or nodegate does not manage, all that carry the group: {others}",
                text::count(left.len(), "unclaimed rule")
            );
            let fix =
                "take those in with `clusters`, `discovery.nodes` and the selectors of `exclusive`";
            warnings.push(
                Finding::new(Code::NotExclusive, message)
                    .fix(fix)
                    .on(id)
                    .of(group.pools.iter())
                    .listing(left),
            );
        }
    }
    warnings
}

/// Rules add up over a node's groups, so closing one group does nothing while another is open.
fn no_effect(situation: Situation<'_>, placement: &Placement<'_>) -> Vec<Finding> {
    let topology = situation.topology;
    let mut warnings = Vec::new();
    for direction in Direction::BOTH {
        let restricted = |group| exclusive::applies(situation, group, direction);
        for (group, carried) in topology.groups.iter().filter(|(group, _)| !restricted(group)) {
            let is_open = |rule: &LiveRule| {
                rule.permission.direction == direction
                    && rule.permission.allows_everything()
                    && lookup(&placement.wanted, group, &rule.permission).is_none()
            };
            let undone: Vec<_> = carried
                .pools
                .iter()
                .filter(|name| topology.carried_by(name).any(restricted))
                .collect();
            if !undone.is_empty() && carried.rules.iter().any(is_open) {
                let message = format!(
                    "restricting the {direction} of {} has no effect: they also carry {group}, which allows all traffic",
                    text::list(&undone, 5)
                );
                let fix = match carried.kind {
                    GroupKind::Outside | GroupKind::Other => {
                        "nodegate may not write to that group: close it where it is managed"
                    }
                    _ if situation.config.exclusive.shared => {
                        "take in all that carry that group, with `discovery.nodes` and the selectors of `exclusive`"
                    }
                    _ => "set `exclusive.shared: true`, for all the node groups that carry it",
                };
                warnings.push(Finding::new(Code::NoEffect, message).fix(fix).on(group).of(undone));
            }
        }
    }
    warnings
}

fn kept_open(situation: Situation<'_>, placement: &Placement<'_>) -> Vec<Finding> {
    let mut warnings = Vec::new();
    for (group, expired) in &placement.expired {
        for (permission, rule) in expired {
            if let Some(live) = situation.snapshot.rule(group, permission)
                && !situation.is_ours(live)
                && !situation.claims(live).has_lapsed
                && lookup(&placement.wanted, group, permission).is_none()
            {
                let message = format!(
                    "rule `{}` has expired, but someone else keeps {} open on {group}",
                    rule.name, live.permission
                );
                let warning = Finding::new(Code::ExpiredStillOpen, message)
                    .fix("ask whoever made that rule to remove it");
                warnings
                    .push(warning.on(group).of(situation.topology.pools_on(group)).listing([live]));
            }
        }
    }
    warnings
}

fn foreign_breaches(situation: Situation<'_>) -> Vec<Finding> {
    let Situation { config, snapshot, topology, .. } = situation;
    let cluster = &snapshot.cluster;
    let mut warnings = Vec::new();
    for policy in
        config.policies.iter().filter(|it| it.scope.admits_cluster(&snapshot.target, &cluster.name))
    {
        for (group, carried) in topology.groups.iter().filter(|(group, _)| {
            topology.is_the_clusters(group) && situation.reaches(group, &policy.scope)
        }) {
            for rule in carried.rules.iter().filter(|rule| !situation.is_ours(rule)) {
                // Nobody can be asked to describe the rules that EKS or a controller makes.
                let excuse = maintainer(snapshot, rule).map(|_| "not a person's");
                let description = rule.description.as_deref().or(excuse);
                if let Some(breach) =
                    situation.judge.permission(policy, &rule.permission, description)
                {
                    let message = format!(
                        "someone else's rule on {group}, {}, breaks policy `{}`: {breach}",
                        rule.permission, policy.name
                    );
                    let warning = Finding::new(Code::ForeignViolation, message)
                        .fix("change it where it is managed, or use `exclusive`");
                    warnings.push(warning.on(group).of(topology.pools_on(group)).listing([rule]));
                }
            }
        }
    }
    warnings
}

fn stranded(situation: Situation<'_>, placement: &Placement<'_>) -> Vec<Finding> {
    let Situation { config, snapshot, topology, .. } = situation;
    let is_dormant =
        |id| snapshot.groups.get(id).is_some_and(|it| dormant_pool(config, topology, it).is_some());
    if !topology.is_whole() {
        return Vec::new();
    }
    let outside = snapshot.rules.iter().filter(|(id, _)| {
        topology.kind(id) == GroupKind::Other && !placement.doomed.contains(*id) && !is_dormant(*id)
    });
    let warn = |(group, rules): (_, &std::sync::Arc<Vec<LiveRule>>)| {
        let is_ours = |rule: &&LiveRule| {
            situation
                .claims(rule)
                .ours
                .is_some_and(|it| !matches!(it, Claim::Released | Claim::Unknown))
        };
        let ours: Vec<_> = rules.iter().filter(is_ours).collect();
        let message = format!(
            "{group} has {} of this owner's, but is not a group that nodegate may write to",
            text::count(ours.len(), "rule")
        );
        let warning = Finding::new(Code::Stranded, message).fix(how_to_release(situation, group));
        (!ours.is_empty()).then(|| warning.on(group).listing(ours))
    };
    outside.filter_map(warn).collect()
}

fn how_to_release(situation: Situation<'_>, group: &GroupId) -> String {
    let Situation { snapshot, topology, .. } = situation;
    let cluster = &snapshot.cluster;
    let machines = snapshot.seen_machines().filter(|it| it.groups().any(|id| id == group));
    let nodes = machines.filter_map(|it| Some(&it.node_of.as_ref()?.1));
    let losers: BTreeSet<_> =
        nodes.chain(topology.pools_on(group)).map(|name| format!("`{name}`")).collect();
    let (caution, flag) =
        if cluster.existence == Existence::Unselected && snapshot.listed.contains(&cluster.name) {
            (
                "unless another file of this owner manages that cluster, ",
                format!(" --cluster {}", cluster.name),
            )
        } else {
            ("", String::new())
        };
    let command = format!("{caution}`nodegate release --stranded{flag}` removes them");
    if losers.is_empty() {
        return command;
    }
    format!(
        "{command}, but {} still carry the group, and would lose what these rules allow",
        text::list(&losers, 5)
    )
}
