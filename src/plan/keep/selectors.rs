//! A slip in a selector must not remove the rule that it was meant to keep.

use super::doubts::in_doubt;
use super::{Case, Keep, waiting};
use crate::config::{Pattern, Patterns, Rule, Scope};
use crate::desired::{Peers, Situation};
use crate::model::{Code, text};
use crate::plan::Need;
use crate::plan::removals::Removal;
use crate::select;

fn current(situation: Situation<'_>) -> impl Iterator<Item = &Rule> {
    situation.config.rules.iter().filter(move |rule| !rule.has_expired(situation.now))
}

/// A name that exists nowhere may be meant for any node group, and its rule may replace any other on
/// the same ports.
pub(super) fn misspelt<'a>(
    case: &Case<'a, '_>,
    going: &[Removal<'a>],
) -> Result<Vec<Keep<'a>>, Need> {
    let situation @ Situation { config, snapshot, .. } = case.situation;
    let lost: Vec<_> = current(situation)
        .filter(|it| select::names_nothing(config, snapshot, &it.scope))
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
    for rule in current(situation).filter(|rule| !selects_here(situation, &rule.scope)) {
        let mut covers: Vec<_> = going
            .iter()
            .filter(|it| it.cause.is_an_edit() && rule.may_give(&it.rule.permission))
            .copied()
            .collect();
        if !covers.is_empty() {
            let peers = Peers::of(situation, rule);
            covers.retain(|it| peers.give(rule, &it.rule.group, &it.rule.permission));
        }
        if !covers.is_empty()
            && let Some(what) = matches_nothing(situation, &rule.scope)?
        {
            let message = format!(
                "{} would go that rule `{}` ({}) still declares, and its selectors {what}",
                text::count(covers.len(), "rule"),
                rule.name,
                rule.origin
            );
            let fix = "correct its selectors, or delete it";
            keeps.push(Keep::guard(Code::SelectsNothing, covers, message, fix));
        }
    }
    keeps.extend(peers_match_nothing(situation, going)?);
    Ok(keeps)
}

/// On a named group, `source_node_group` does what `node_group` does elsewhere.
fn peers_match_nothing<'a>(
    situation: Situation<'a>,
    going: &[Removal<'a>],
) -> Result<Vec<Keep<'a>>, Need> {
    let (placement, mut keeps) = (situation.placement, Vec::new());
    for rule in current(situation).filter(|rule| !rule.scope.groups.is_empty()) {
        let is_idle =
            |glob: &&Pattern| !placement.managed().any(|(name, _)| glob.matches(name.as_str()));
        let may_have_been_its = |Removal { rule: live, cause, .. }: &&Removal<'a>| {
            cause.is_an_edit()
                && rule.may_give(&live.permission)
                && live
                    .permission
                    .peer
                    .group()
                    .is_some_and(|peer| !placement.pools_on(peer).is_empty())
                && situation.named_by(&rule.scope).any(|group| *group == live.group)
        };
        let covers: Vec<_> = going.iter().filter(may_have_been_its).copied().collect();
        for glob in rule.peer_pools().filter(|it| !covers.is_empty() && is_idle(it)) {
            let scope = Scope {
                node_groups: Patterns(vec![glob.clone()]),
                groups: Vec::new(),
                ..rule.scope.clone()
            };
            if let Some(what) = matches_nothing(situation, &scope)? {
                let message = format!(
                    "{} would go that rule `{}` ({}) may be meant to keep, and its peers `{glob}` {what}",
                    text::count(covers.len(), "rule"),
                    rule.name,
                    rule.origin
                );
                keeps.push(Keep::guard(
                    Code::SelectsNothing,
                    covers.clone(),
                    message,
                    "correct its `source_node_group`",
                ));
            }
        }
    }
    Ok(keeps)
}

fn selects_here<'a>(situation: Situation<'a>, scope: &'a Scope) -> bool {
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
        _ if others.any(|site| select::matches(scope, site)) => None,
        [] => Some("match no node group anywhere".into()),
        unread => Some(format!(
            "match none of the node groups that could be read (not {})",
            text::list(unread, 3)
        )),
    })
}
