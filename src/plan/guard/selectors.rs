//! A slip in a selector must not remove the rule that it was meant to keep.

use std::collections::{BTreeMap, BTreeSet};

use super::doubts::in_doubt;
use super::{Case, Keep, waiting};
use crate::config::{Pattern, Patterns, Rule, Scope};
use crate::model::{Code, GroupId, PoolKind, text};
use crate::place::{Peers, Situation};
use crate::plan::Need;
use crate::plan::removals::Removal;
use crate::resolve;

/// A name that exists nowhere may be meant for any node group, and its rule may replace any other on
/// the same ports.
pub(super) fn misspelt<'a>(
    case: &Case<'a, '_>,
    going: &[Removal<'a>],
) -> Result<Vec<Keep<'a>>, Need> {
    let situation @ Situation { config, snapshot, .. } = case.situation;
    let lost: Vec<_> = config
        .current_rules(situation.now)
        .filter(|it| resolve::names_nothing(config, snapshot, &it.scope))
        .collect();
    let keeps = waiting(going, |removal| {
        let rule = lost
            .iter()
            .find(|it| removal.cause.is_an_edit() && it.has_ports_of(&removal.rule.permission))?;
        let because = format!(
            "rule `{}` ({}) covers the same ports, and names a cluster or node group that was not found",
            rule.name, rule.origin
        );
        Some(in_doubt(because, "correct that name, or take it out"))
    });
    // Another cluster may have the name.
    if keeps.is_empty() || !snapshot.awaits_neighbours() {
        Ok(keeps)
    } else {
        Err(Need::Neighbours)
    }
}

pub(super) fn selects_nothing<'a>(
    case: &Case<'a, '_>,
    going: &[Removal<'a>],
) -> Result<Vec<Keep<'a>>, Need> {
    let situation = case.situation;
    let mut keeps = Vec::new();
    for rule in situation.config.current_rules(situation.now) {
        let like =
            going.iter().filter(|it| it.cause.is_an_edit() && rule.may_give(&it.rule.permission));
        let like: Vec<_> = like.copied().collect();
        if !like.is_empty() {
            keeps.extend(idle_selector(situation, rule, &like)?);
            keeps.extend(idle_peer(situation, rule, &like)?);
        }
    }
    Ok(keeps)
}

/// The rule's selectors match nothing; or one entry of a list does, which may be meant for this place.
fn idle_selector<'a>(
    situation: Situation<'a>,
    rule: &'a Rule,
    going: &[Removal<'a>],
) -> Result<Option<Keep<'a>>, Need> {
    let (scope, peers) = (&rule.scope, Peers::of(situation, rule));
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
        let covers = going.iter().filter(|Removal { rule: live, .. }| {
            peers.give(rule, &live.group, &live.permission)
                && entry.is_none_or(|it| may_be_meant(situation, it, &live.group))
        });
        let words =
            (format!("still declares, and {subject}"), "correct its selectors, or delete it");
        if !selects_here(situation, &scope)
            && let Some(keep) = if_it_matches_nothing(situation, rule, &scope, covers, words)?
        {
            return Ok(Some(keep));
        }
    }
    Ok(None)
}

/// The same for an entry of `source_node_group`.
fn idle_peer<'a>(
    situation: Situation<'a>,
    rule: &'a Rule,
    going: &[Removal<'a>],
) -> Result<Option<Keep<'a>>, Need> {
    let topology = situation.topology;
    let selected = situation.selected_by(&rule.scope).flat_map(|it| topology.carried_by(it));
    let holders: BTreeSet<_> = situation.named_by(&rule.scope).chain(selected).collect();
    for entry in rule.peer_pools().filter(|it| is_idle(situation, it)) {
        let covers = going.iter().filter(|Removal { rule: live, .. }| {
            holders.contains(&live.group)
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
        if let Some(keep) = if_it_matches_nothing(situation, rule, &scope, covers, words)? {
            return Ok(Some(keep));
        }
    }
    Ok(None)
}

/// Holds the removals, unless the scope matches something elsewhere. With none, it needs no census.
fn if_it_matches_nothing<'a: 'r, 'r>(
    situation: Situation<'a>,
    rule: &Rule,
    scope: &Scope,
    covers: impl Iterator<Item = &'r Removal<'a>>,
    (why, fix): (String, &str),
) -> Result<Option<Keep<'a>>, Need> {
    let covers: Vec<_> = covers.copied().collect();
    if covers.is_empty() {
        return Ok(None);
    }
    Ok(matches_nothing(situation, scope)?.map(|what| {
        let count = text::count(covers.len(), "rule");
        let message =
            format!("{count} would go that rule `{}` ({}) {why} {what}", rule.name, rule.origin);
        Keep::guard(Code::SelectsNothing, covers, message, fix)
    }))
}

fn is_idle(situation: Situation<'_>, entry: &Pattern) -> bool {
    !situation.topology.managed().any(|(name, _)| entry.matches(name.as_str()))
}

/// A pool of another kind is often at zero. So its name is taken for a slip only beside its own kind.
fn may_be_meant(situation: Situation<'_>, entry: &Pattern, group: &GroupId) -> bool {
    let kind = PoolKind::of(entry.as_str());
    let mut pools = situation.topology.pools_on(group).iter();
    pools.any(|name| kind == PoolKind::Managed || kind == PoolKind::of(name.as_str()))
}

fn selects_here(situation: Situation<'_>, scope: &Scope) -> bool {
    (situation.applies_here(scope) && scope.needs_no_pool())
        || situation.selected_by(scope).next().is_some()
}

/// In words, unless the scope is known to match something in another cluster.
fn matches_nothing(situation: Situation<'_>, scope: &Scope) -> Result<Option<String>, Need> {
    let snapshot = situation.snapshot;
    let census = snapshot.census.as_ref().ok_or(Need::Census)?;
    let mut others = census
        .sites
        .iter()
        .filter(|it| (&it.target, &it.cluster) != (&snapshot.target, &snapshot.cluster.name));
    Ok(match &census.unread[..] {
        _ if others.any(|site| resolve::matches(scope, site)) => None,
        [] => Some("no node group anywhere".into()),
        unread => Some(format!(
            "none of the node groups that could be read (not {})",
            text::list(unread, 3)
        )),
    })
}
