//! While a declared rule is not in place, live rules on the same ports stay: one of them may be the
//! rule that it is to replace.

use std::collections::BTreeSet;

use super::{Case, Hold, Wait, grouped, waiting};
use crate::model::{Code, GroupId, GroupKind, Permission, Source, text};
use crate::place::{Reason, RuleOutcome, Situation};
use crate::plan::diff::removals::{Cause, Removal};
use crate::plan::{Leave, Setback};
use crate::topology::{PoolState, Usage};

pub(super) fn not_in_place<'a>(case: &Case<'a, '_>, going: &[Removal<'a>]) -> Vec<Hold<'a>> {
    let missing = Missing::of(case);
    let mut holds = Vec::new();
    for (group, mut removals) in grouped(going, |removal| &removal.live.group) {
        holds.extend(full_group(&missing, group, &mut removals));
        holds.extend(waiting(&removals, |removal| {
            let names: BTreeSet<_> =
                missing.replacing(removal).map(|it| format!("`{}`", it.rule.name)).collect();
            let because = match text::list(&names, 5) {
                name if names.len() == 1 => {
                    format!("rule {name} covers the same ports and is not yet in place")
                }
                names => format!("rules {names} cover the same ports and are not yet in place"),
            };
            let fix = "see the other finding about that rule; the removal goes ahead once the rule is in place";
            (!names.is_empty()).then(|| Wait::new(Code::ReplacementMissing, because, fix))
        }));
    }
    holds
}

/// The declared rules that some pool or group lacks altogether.
pub(super) struct Missing<'a, 'c> {
    case: &'c Case<'a, 'c>,
    outcomes: Vec<&'c RuleOutcome<'a>>,
}

impl<'a, 'c> Missing<'a, 'c> {
    pub fn of(case: &'c Case<'a, 'c>) -> Self {
        let outcomes = case.placement.outcomes.iter().filter(|it| {
            // `place::teams` has kept what a team's missing rules may replace.
            it.rule.source.team().is_none()
                && it.reason().is_some_and(|reason| !reason.misses_only_some_interfaces())
        });
        Self { case, outcomes: outcomes.collect() }
    }

    /// Those that may be meant to replace the removal's rule.
    pub fn replacing(&self, removal: &Removal<'a>) -> impl Iterator<Item = &'c RuleOutcome<'a>> {
        let (situation, live) = (self.case.situation, removal.live);
        let can_wait = !removal.cause.is_routine() && removal.how != Leave::DeleteClaim;
        // No rule for nodes goes on an outside group. A claim under their key is a `security_group` rule's, in format 2.
        let is_outside = situation.topology.kind(&live.group) == GroupKind::Outside;
        let is_its_source = move |source| match source {
            Source::NodeRules | Source::Webhooks | Source::Grants if is_outside => false,
            Source::GroupRules if is_outside && removal.source == Source::NodeRules => true,
            _ => removal.ends_claim_of(situation, source),
        };
        self.outcomes.iter().copied().filter(move |missing| {
            // One source's trouble does not hold another's removals, unless they compete for room.
            let is_related = || {
                is_its_source(missing.rule.source)
                    || removal.cause == Cause::Unclaimed
                    || self.is_kept_out_by_the_quota(missing, &live.group)
            };
            can_wait
                && missing.rule.overlaps(&live.permission)
                && missing.traffic.is_none_or(|traffic| traffic.overlaps(live.permission.traffic))
                && concerns(situation, missing, &live.group)
                && is_related()
        })
    }

    fn is_kept_out_by_the_quota(&self, missing: &RuleOutcome<'_>, group: &GroupId) -> bool {
        missing.group == Some(group)
            && matches!(missing.reason(), Some(Reason::AwaitingAdd(permission)) if self.refused_as_full(group).any(|it| it == permission))
    }

    fn refused_as_full(&self, group: &GroupId) -> impl Iterator<Item = &'c Permission> {
        let refused =
            self.case.failed.iter().filter(move |it| {
                matches!(it.setback, Setback::GroupFull) && it.step.group == *group
            });
        refused.filter_map(|it| it.step.permission())
    }
}

/// Whether a rule on the group may be what the machines that lack `missing` live on for now.
fn concerns(situation: Situation<'_>, missing: &RuleOutcome<'_>, group: &GroupId) -> bool {
    let Situation { snapshot, topology, .. } = situation;
    // A node group whose groups are not all known may turn out to carry any shared one.
    let may_carry = |pool| {
        topology.pools_on(group).contains(pool)
            || (topology.pools[pool].state == PoolState::Creating
                && topology.kind(group) == GroupKind::Shared)
    };
    match (missing.pool, missing.group) {
        (Some(pool), _) => may_carry(pool),
        (None, Some(named)) => {
            named == group
                || (!missing.rule.scope.groups.is_empty()
                    && topology.pools_on(named).iter().any(may_carry))
        }
        // The group that the rule names was not found, so any that it could name may be meant.
        (None, None) => {
            topology.kind(group) == GroupKind::Outside || snapshot.cluster.is_cluster_group(group)
        }
    }
}

/// Takes out the removals that would wait for ever, for adds that only their going makes room for.
fn full_group<'a>(
    missing: &Missing<'a, '_>,
    group: &GroupId,
    removals: &mut Vec<Removal<'a>>,
) -> Option<Hold<'a>> {
    let adds: Vec<_> = missing.refused_as_full(group).collect();
    adds.first()?;
    let Situation { config, snapshot, .. } = missing.case.situation;
    let usage = Usage::of(snapshot, config, group);
    let makes_room = |removal: &Removal<'_>| {
        removal.revokes()
            && adds.iter().any(|add| usage.count_against_same_quota(add, &removal.live.permission))
    };
    if removals
        .iter()
        .any(|removal| makes_room(removal) && missing.replacing(removal).next().is_none())
    {
        // That one need not wait. The next round shows whether it has made room enough.
        return None;
    }
    let waits_only_for_room = |removal: &Removal<'a>| {
        missing.replacing(removal).all(|it| missing.is_kept_out_by_the_quota(it, group))
    };
    let held: Vec<_> = removals
        .extract_if(.., |removal| makes_room(removal) && waits_only_for_room(removal))
        .collect();
    let direction = held.first()?.live.permission.direction;
    let message = format!(
        "traffic would be interrupted: {group} is full at {} {direction} rules, so to make room for {}, {} on the same ports must be removed first, {}",
        usage.used(direction),
        text::count(adds.len(), "new rule"),
        text::count(held.len(), "old rule"),
        if adds.len() > held.len() {
            "and even then not all of the new rules may fit"
        } else {
            "for the moment between the two calls"
        },
    );
    Some(Hold::approvable(Code::GroupFull, held, message, "raise the group's quota"))
}
