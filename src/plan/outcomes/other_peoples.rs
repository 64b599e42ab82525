//! Warnings about other people's rules: those that undo a restriction, or keep an expired rule open.

use crate::model::{Code, Direction, Finding, GroupKind, LiveRule, text};
use crate::place::{Placement, Situation};
use crate::plan::diff::{exclusive, unclaimed};

pub fn warnings(situation: Situation<'_>, placement: &Placement<'_>) -> Vec<Finding> {
    [
        no_effect(situation, placement),
        not_exclusive(situation, placement),
        kept_open(situation, placement),
    ]
    .concat()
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
                && !placement.wants(rule)
                && unclaimed::why_spared(situation, rule).is_none()
        };
        let left: Vec<_> = group.rules.iter().filter(would_go).collect();
        let others =
            exclusive::unselected(situation, id).map(|it| it.seen_from(&snapshot.cluster.name));
        let others = if left.is_empty() { String::new() } else { text::list(others, 5) };
        if !others.is_empty() {
            let message = format!(
                "`exclusive` leaves {} on {id}, because the group is also carried by nodes that it does not select or that nodegate does not manage: {others}",
                text::count(left.len(), "unclaimed rule")
            );
            let fix = "include those nodes with `clusters`, `discovery.nodes` and the selectors of `exclusive`";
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
                    && !placement.wants(rule)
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
                        "include every node that carries that group, with `discovery.nodes` and the selectors of `exclusive`"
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
                && !situation.claims(live).is_declared()
                && !situation.claims(live).has_expired
                && !placement.wants(live)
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
