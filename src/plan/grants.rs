//! Grants on rules that are there already.
//!
//! A grant takes our usual key where that is free. Where a declared rule needs it, the grant goes
//! under our second key, so that neither ends with the other.

use std::collections::BTreeSet;

use super::removals::{Cause, Removal, way_to_leave};
use super::{Leave, Step, Write, exclusive};
use crate::config::Rule;
use crate::model::{Claim, Code, Finding, GroupKind, LiveRule};
use crate::place::{Peers, Placement, Situation, lookup};

fn claim(
    situation: Situation<'_>,
    live: &LiveRule,
    grant: Claim,
    reason: &'static str,
) -> Option<Step> {
    let write = Write::Claim(live.id.clone()?, live.permission.clone(), grant);
    Some(Step::new(situation, &live.group, write, reason).about_live(live, Vec::new()))
}

/// A person's own rule must not close with our grant. One that exclusive mode would take is nobody's.
fn is_someone_elses(situation: Situation<'_>, live: &LiveRule) -> bool {
    !live.is_claimed() && !exclusive::removes(situation, live)
}

/// Keeps the rule open until the grant ends, unless another of our grants does.
pub fn lengthen(situation: Situation<'_>, live: &LiveRule, grant: Claim) -> Option<Step> {
    if situation.grant_on(live) >= grant.end() || is_someone_elses(situation, live) {
        return None;
    }
    let is_free = |it: &Situation<'_>| {
        matches!(it.claims(live).ours, None | Some(Claim::Released | Claim::Grant(_)))
    };
    claim(situation.by_each_key().into_iter().find(is_free)?, live, grant, "granted")
}

/// Copies a grant from our usual key to the second. `None` once that is done.
pub fn make_way(situation: Situation<'_>, live: &LiveRule, grant: Claim) -> Option<Step> {
    let [_, second] = situation.by_each_key();
    let is_copied = second.claims(live).ours.is_some_and(|it| it.end() >= grant.end());
    claim(second, live, grant, "its grant makes way for a declared rule").filter(|_| !is_copied)
}

/// What `grant --end` takes back.
pub fn to_end<'a>(
    situation: Situation<'a>,
    placement: &Placement<'a>,
    grant: &'a Rule,
) -> Vec<Removal<'a>> {
    let Situation { snapshot, topology, .. } = situation;
    let may_share = grant.allow_shared || grant.scope.is_cluster_wide();
    let carried = situation.selected_by(&grant.scope).flat_map(|name| topology.carried_by(name));
    let carried = carried.filter(|group| may_share || topology.kind(group) != GroupKind::Shared);
    let groups: BTreeSet<_> =
        carried.chain(snapshot.rules.keys().filter(|_| grant.scope.is_cluster_wide())).collect();
    let peers = Peers::of(situation, grant);
    let rules = groups.into_iter().filter_map(|group| snapshot.rules_of(group)).flatten();
    let end = |rule: &'a LiveRule| {
        let key = situation
            .by_each_key()
            .into_iter()
            .find(|it| matches!(it.claims(rule).ours, Some(Claim::Grant(_))))?;
        // A file may declare it too, and no pass have claimed it yet.
        let is_declared = lookup(&placement.wanted, &rule.group, &rule.permission).is_some();
        let how = if is_declared { Leave::Release } else { way_to_leave(key.claims(rule))? };
        Some(Removal { rule, cause: Cause::GrantEnded, how, claim: key.claim, declared: None })
    };
    rules.filter(|it| peers.give(grant, &it.group, &it.permission)).filter_map(end).collect()
}

/// For each permission of a grant that will stay open when the grant has ended.
pub fn warnings(situation: Situation<'_>, placement: &Placement<'_>) -> Vec<Finding> {
    let wanted =
        placement.wanted.iter().flat_map(|(group, all)| all.keys().map(move |it| (group, it)));
    let live = wanted.filter_map(|(group, permission)| situation.snapshot.rule(group, permission));
    let warn = |rule: &LiveRule| {
        let longest = rule
            .tags
            .claims()
            .map(|(_, it)| it)
            .filter(|it| it.stands(situation.now))
            .reduce(Claim::or_longer);
        let asked = lookup(&placement.wanted, &rule.group, &rule.permission)?.claim?.end();
        let until = match longest.and_then(Claim::end) {
            _ if is_someone_elses(situation, rule) || longest == Some(Claim::Wanted) => {
                String::new()
            }
            Some(end) if Some(end) > asked => format!(" until {end}"),
            _ => return None,
        };
        let message = format!(
            "{} is open on {}{until} without this grant, and will not close with it",
            rule.permission, rule.group
        );
        Some(
            Finding::new(Code::NoEffect, message)
                .on(&rule.group)
                .of(situation.topology.pools_on(&rule.group)),
        )
    };
    live.filter_map(warn).collect()
}
