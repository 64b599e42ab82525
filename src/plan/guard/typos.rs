//! A typo in a selector must not remove the rule that it was meant to keep.

use std::collections::{BTreeMap, BTreeSet};

use super::{Case, Hold, Wait, waiting};
use crate::config::{Pattern, Patterns, Rule, Scope};
use crate::model::{Code, GroupId, Need, text};
use crate::place::{Declaration, Situation};
use crate::plan::diff::removals::{Cause, Removal};

/// A name that exists nowhere may be meant for any node group, and its rule may replace any other on
/// the same ports.
pub(super) fn unknown_names<'a>(
    case: &Case<'a, '_>,
    going: &[Removal<'a>],
) -> Result<Vec<Hold<'a>>, Need> {
    let situation @ Situation { config, snapshot, typos, .. } = case.situation;
    let misspelt: Vec<_> = config
        .current_rules(situation.now)
        .filter(|it| typos.has_unknown_name(&it.scope))
        .collect();
    let holds = waiting(going, |removal| {
        let rule = misspelt.iter().find(|it| may_be_its_old_form(it, removal))?;
        let because = format!(
            "rule `{}` ({}) covers the same ports, and names a cluster or node group that was not found",
            rule.name, rule.origin
        );
        Some(Wait::in_doubt(because, "correct that name, or take it out"))
    });
    // Another cluster may have the name.
    if holds.is_empty() || !snapshot.awaits_neighbours() {
        Ok(holds)
    } else {
        Err(Need::Neighbours)
    }
}

fn may_be_its_old_form(rule: &Rule, removal: &Removal<'_>) -> bool {
    removal.cause.is_an_edit()
        && (removal.source == rule.source || removal.cause == Cause::Exclusive)
        && rule.overlaps(&removal.live.permission)
}

/// A rule still declares what would go, but its selectors or its peers match nothing anywhere.
pub(super) fn selects_nothing<'a>(
    case: &Case<'a, '_>,
    going: &[Removal<'a>],
) -> Result<Vec<Hold<'a>>, Need> {
    let situation = case.situation;
    let mut holds = Vec::new();
    for rule in situation.config.current_rules(situation.now) {
        let similar = going.iter().filter(|it| may_be_its_old_form(rule, it));
        let similar: Vec<_> = similar.copied().collect();
        if !similar.is_empty() {
            holds.extend(idle_selector(situation, rule, &similar)?);
            holds.extend(idle_peer(situation, rule, &similar)?);
        }
    }
    Ok(holds)
}

/// The rule's selectors match nothing; or one entry of a list does, which may be meant for this place.
fn idle_selector<'a>(
    situation: Situation<'a>,
    rule: &'a Rule,
    going: &[Removal<'a>],
) -> Result<Option<Hold<'a>>, Need> {
    let (scope, declaration) = (&rule.scope, Declaration::of(situation, rule));
    let whole = (!selects_here(situation, scope))
        .then(|| ("its selectors match".into(), None, scope.clone()));
    let entries: Vec<_> = if situation.applies_here(scope) {
        let idle = scope.node_groups.iter().filter(|it| is_idle(situation, it));
        idle.map(|it| (format!("its entry `{it}` matches"), Some(it), scope.with_only(it)))
            .collect()
    } else {
        scope.places().map(|(name, it)| (format!("its entry `{name}` matches"), None, it)).collect()
    };
    for (subject, entry, scope) in whole.into_iter().chain(entries) {
        let held = going.iter().filter(|Removal { live, .. }| {
            declaration.has(live) && entry.is_none_or(|it| may_be_meant(situation, it, &live.group))
        });
        let words =
            (format!("still declares, and {subject}"), "correct its selectors, or delete it");
        if !selects_here(situation, &scope)
            && let Some(hold) = if_it_matches_nothing(situation, rule, &scope, held, words)?
        {
            return Ok(Some(hold));
        }
    }
    Ok(None)
}

/// The same for an entry of `source_node_group`.
fn idle_peer<'a>(
    situation: Situation<'a>,
    rule: &'a Rule,
    going: &[Removal<'a>],
) -> Result<Option<Hold<'a>>, Need> {
    let topology = situation.topology;
    let selected = situation.selected_by(&rule.scope).flat_map(|it| topology.carried_by(it));
    let holders: BTreeSet<_> = situation.named_by(&rule.scope).chain(selected).collect();
    for entry in rule.peer_pools().filter(|it| is_idle(situation, it)) {
        let held = going.iter().filter(|Removal { live, .. }| {
            holders.contains(&live.group)
                && rule.traffic.contains(&live.permission.traffic)
                && live.permission.peer.group().is_some_and(|it| may_be_meant(situation, entry, it))
        });
        let scope = Scope {
            except: Patterns::default(),
            labels: BTreeMap::new(),
            ..rule.scope.with_only(entry)
        };
        let words = (
            format!("may be meant to keep, and its peers `{entry}` match"),
            "correct its `source_node_group`",
        );
        if let Some(hold) = if_it_matches_nothing(situation, rule, &scope, held, words)? {
            return Ok(Some(hold));
        }
    }
    Ok(None)
}

/// Holds the removals, unless the scope matches something elsewhere. With none, it needs no census.
fn if_it_matches_nothing<'a: 'r, 'r>(
    situation: Situation<'a>,
    rule: &Rule,
    scope: &Scope,
    held: impl Iterator<Item = &'r Removal<'a>>,
    (why, fix): (String, &str),
) -> Result<Option<Hold<'a>>, Need> {
    let held: Vec<_> = held.copied().collect();
    if held.is_empty() {
        return Ok(None);
    }
    Ok(situation.typos.selects_nothing_elsewhere(scope)?.map(|what| {
        let count = text::count(held.len(), "rule");
        let message =
            format!("{count} would go that rule `{}` ({}) {why} {what}", rule.name, rule.origin);
        Hold::approvable(Code::SelectsNothing, held, message, fix)
            .with_effects([rule.name.to_string()])
    }))
}

fn is_idle(situation: Situation<'_>, entry: &Pattern) -> bool {
    !situation.topology.managed().any(|(name, _)| entry.matches(name.as_str()))
}

/// A pool of another kind is often at zero. So its name is taken for a typo only beside its own kind.
fn may_be_meant(situation: Situation<'_>, entry: &Pattern, group: &GroupId) -> bool {
    let mut pools = situation.topology.pools_on(group).iter();
    pools.any(|name| !entry.kind.can_vanish_at_zero() || entry.kind == name.kind())
}

fn selects_here(situation: Situation<'_>, scope: &Scope) -> bool {
    (situation.applies_here(scope) && scope.needs_no_pool())
        || situation.selected_by(scope).next().is_some()
}
