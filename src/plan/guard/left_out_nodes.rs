//! Nodes that `discovery.nodes` leaves out get no rules, but may have lived on a rule for all nodes
//! that was on a group which they carry. When that rule is edited, its new form does not go there.

use super::{Case, Hold, grouped};
use crate::model::{Code, GroupKind, Source, text};
use crate::place::{Declaration, Situation};
use crate::plan::diff::removals::{Cause, Removal};

pub(super) fn rely_on_it<'a>(case: &Case<'a, '_>, going: &[Removal<'a>]) -> Vec<Hold<'a>> {
    let situation @ Situation { config, snapshot, topology, now, .. } = case.situation;
    let node_rules = going.iter().filter(|removal| {
        matches!(removal.source, Source::NodeRules | Source::Connections)
            && removal.cause == Cause::Undeclared
            && topology.kind(&removal.live.group) == GroupKind::Shared
    });
    let mut holds = Vec::new();
    for ((group, source), mut removals) in grouped(node_rules, |it| (&it.live.group, it.source)) {
        let left_out: Vec<_> = situation
            .left_out_carriers(group)
            .map(|it| it.seen_from(&snapshot.cluster.name).to_string())
            .collect();
        let placed_elsewhere = config.current_rules(now).filter(|rule| {
            rule.source == source
                && rule.scope.is_for_all_nodes()
                && situation.applies_here(&rule.scope)
                && !case.placement.targets.contains(&(&*rule.name, group))
        });
        let rules: Vec<_> = placed_elsewhere
            .filter(|rule| removals.iter().any(|it| rule.overlaps(&it.live.permission)))
            // An edit that only takes something out of a rule leaves those nodes all the rest.
            .filter(|rule| !Declaration::of(situation, rule).is_wholly_on(snapshot, group))
            .collect();
        if left_out.is_empty() || rules.is_empty() {
            continue;
        }
        removals.retain(|removal| rules.iter().any(|rule| rule.overlaps(&removal.live.permission)));
        let message = format!(
            "{} would lose {} on {group}. Rule {} covers the same ports, but those nodes do not get it, because `discovery.nodes` leaves them out",
            text::list(&left_out, 5),
            text::count(removals.len(), "rule"),
            text::list(rules.iter().map(|rule| format!("`{}`", rule.name)), 5),
        );
        let fix = "set `discovery: {nodes: all}`, so that they get the rules for all nodes";
        holds.push(
            Hold::approvable(Code::OthersRelyOnIt, removals, message, fix).with_effects(left_out),
        );
    }
    holds
}
