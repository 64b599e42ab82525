//! The one gate through which a rule is removed.
//!
//! A removal first meets the reasons to wait, which nothing lifts. Then come three guards, which a
//! person can lift: mass removal, a full group, and egress.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::refusals::Refused;
use super::removals::{Cause, Removal};
use super::waits::{Doubt, Wait, Waits};
use super::{Approvals, History, Intent, Leave, Need, Setback, Step, Write, egress};
use crate::desired::{Desired, Situation};
use crate::model::{Code, Direction, Finding, GroupId, LiveRule, Permission, text};
use crate::placement::Usage;

/// A removal that has passed. Its fields are private, so nothing else can make one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cleared {
    rule: LiveRule,
    how: Leave,
    cause: Cause,
    declared: Option<Arc<str>>,
}

#[derive(Clone, Copy)]
pub struct Case<'a, 'c> {
    pub situation: Situation<'a>,
    pub desired: &'c Desired<'a>,
    pub intent: &'c Intent,
    pub history: &'c History,
    /// The adds that failed.
    pub refused: &'c [Refused],
    pub doubt: Option<&'c Doubt>,
}

#[derive(Default)]
pub struct Verdict {
    pub cleared: Vec<Cleared>,
    pub held: Vec<Finding>,
    pub approved: Approvals,
}

/// A guard that has tripped, on one group.
struct GuardHold<'a> {
    guard: Code,
    group: &'a GroupId,
    message: String,
    /// How to go on without approving.
    otherwise: &'static str,
    removals: Vec<Removal<'a>>,
}

pub fn judge<'a>(case: Case<'a, '_>, removals: Vec<Removal<'a>>) -> Result<Verdict, Need> {
    let mut by_group: BTreeMap<&GroupId, Vec<Removal<'_>>> = BTreeMap::new();
    for removal in removals {
        by_group.entry(&removal.rule.group).or_default().push(removal);
    }

    let mut verdict = Verdict::default();
    let (mut ready, mut holds) = (Vec::new(), Vec::new());
    for (group, all) in by_group {
        let waits = Waits::on(case, group);
        let mut free = Vec::new();
        let mut waiting: BTreeMap<Wait, Vec<Removal<'_>>> = BTreeMap::new();
        for &removal in &all {
            match waits.of(&removal) {
                Some(wait) if wait.needs_neighbours => return Err(Need::Neighbours),
                Some(wait) => waiting.entry(wait).or_default().push(removal),
                None => free.push(removal),
            }
        }
        if let Some(guard_hold) = full_group(case, group, &free, &mut waiting) {
            free.extend(&guard_hold.removals);
            holds.push(guard_hold);
        }
        if free.iter().any(|removal| !removal.cause.is_routine()) {
            holds.extend(mass_removal(case, group, &all));
        }
        for (wait, removals) in waiting.iter().filter(|(_, removals)| !removals.is_empty()) {
            let hold = wait.hold(&format!("{} on {group}", text::count(removals.len(), "rule")));
            verdict.held.push(
                hold.on(group).of(case.situation.placement.pools_on(group)).listing(removals),
            );
        }
        ready.extend(free);
    }
    holds.extend(egress_loss(case.situation, &ready));

    let stopped = settle(case, holds, &mut verdict);
    let cleared = ready.iter().filter(|removal| !stopped.contains(&removal.rule.key()));
    verdict.cleared = cleared.map(Cleared::new).collect();
    Ok(verdict)
}

/// Counts the removals that wait too: a limit on what is left could be met by instalments.
fn mass_removal<'a>(
    case: Case<'_, '_>,
    group: &'a GroupId,
    all: &[Removal<'a>],
) -> Option<GuardHold<'a>> {
    let counted =
        |removal: &&Removal<'_>| matches!(removal.cause, Cause::Undeclared | Cause::Exclusive);
    let removals: Vec<_> = all.iter().filter(counted).copied().collect();
    let total = removals.len() + case.history.removed_from(group);
    let limit = case.situation.config.limits.max_revokes;
    (!removals.is_empty() && total > limit).then(|| GuardHold {
        guard: Code::MassRemoval,
        group,
        message: format!(
            "{} would go from {group}, and `limits.max_revokes` is {limit}",
            text::count(total, "rule")
        ),
        otherwise: "undo the edit that dropped them",
        removals,
    })
}

/// Takes out of `waiting` the removals that wait for adds which only their going makes room for.
fn full_group<'a>(
    case: Case<'_, '_>,
    group: &'a GroupId,
    free: &[Removal<'_>],
    waiting: &mut BTreeMap<Wait, Vec<Removal<'a>>>,
) -> Option<GuardHold<'a>> {
    let refused = case
        .refused
        .iter()
        .filter(|it| matches!(it.setback, Setback::GroupFull) && it.step.group == *group);
    let adds: Vec<_> = refused.filter_map(|it| it.step.permission()).collect();
    let usage = Usage::of(case.situation.snapshot, case.situation.config, group);
    let makes_room = |removal: &Removal<'_>| {
        removal.how == Leave::Revoke
            && adds.iter().any(|add| usage.share_a_pool(add, &removal.rule.permission))
    };
    if free.iter().any(makes_room) {
        return None;
    }

    let waiting = waiting.iter_mut().filter(|(wait, _)| wait.for_room);
    let removals: Vec<_> =
        waiting.flat_map(|(_, removals)| removals.extract_if(.., |it| makes_room(it))).collect();
    let direction = removals.first()?.rule.permission.direction;
    let message = format!(
        "{group} is full at {} {direction} rules: to make room for {}, {} on the same ports must go first{}",
        usage.used(direction),
        text::count(adds.len(), "new rule"),
        text::count(removals.len(), "old rule"),
        if adds.len() > removals.len() {
            ", and not all may fit even then"
        } else {
            ", which leaves a short gap"
        },
    );
    Some(GuardHold {
        guard: Code::GroupFull,
        group,
        message,
        otherwise: "raise the group's quota",
        removals,
    })
}

/// Routine removals are judged first and by themselves, so that a bad edit elsewhere in the group
/// does not keep an expired rule open.
fn egress_loss<'a>(situation: Situation<'_>, ready: &[Removal<'a>]) -> Vec<GuardHold<'a>> {
    let mut holds = Vec::new();
    let mut judge = |removals: &[Removal<'a>], stops: &dyn Fn(&Removal<'_>) -> bool| {
        let mut stopped = BTreeSet::new();
        for (group, message) in egress::losses(situation, removals) {
            let removals: Vec<_> =
                removals.iter().filter(|it| it.rule.group == group && stops(it)).copied().collect();
            let Some(first) = removals.first() else { continue };
            stopped.extend(removals.iter().map(|removal| removal.rule.key()));
            let otherwise = "declare the egress that the nodes need";
            holds.push(GuardHold {
                guard: Code::EgressLoss,
                group: &first.rule.group,
                message,
                otherwise,
                removals,
            });
        }
        stopped
    };
    let routine: Vec<_> = ready.iter().filter(|it| it.cause.is_routine()).copied().collect();
    let stopped = judge(&routine, &|it| it.rule.permission.direction == Direction::Egress);
    let rest: Vec<_> =
        ready.iter().filter(|it| !stopped.contains(&it.rule.key())).copied().collect();
    judge(&rest, &|it| !it.cause.is_routine());
    holds
}

/// Lifts the guards if they are approved, and else reports them. Gives the rules that they stop.
fn settle<'a>(
    case: Case<'_, '_>,
    mut holds: Vec<GuardHold<'a>>,
    verdict: &mut Verdict,
) -> BTreeSet<(&'a GroupId, &'a Permission)> {
    let Case { situation, intent, history, .. } = case;
    let approvals = |guard_hold: &GuardHold<'_>| -> Approvals {
        guard_hold
            .removals
            .iter()
            .map(|it| (guard_hold.guard, it.rule.id.clone(), it.rule.permission.clone()))
            .collect()
    };
    holds.retain(|guard_hold| !approvals(guard_hold).is_subset(&history.approved));
    if holds.is_empty() {
        return BTreeSet::new();
    }
    let id = approval_id(situation, &holds);
    if intent.force || intent.approve.contains(&id) || situation.config.approve.contains(&id) {
        verdict.approved = holds.iter().flat_map(approvals).collect();
        return BTreeSet::new();
    }

    let how = format!("pass `--approve {id}`, or add `approve: [\"{id}\"]` to the configuration");
    for guard_hold in &holds {
        let hold = Finding::new(guard_hold.guard, &guard_hold.message)
            .fix(format!("{}; or, if this is meant, {how}", guard_hold.otherwise));
        let hold = hold
            .on(guard_hold.group)
            .of(situation.placement.pools_on(guard_hold.group))
            .listing(&guard_hold.removals);
        verdict.held.push(Finding { approval: Some(id.clone()), ..hold });
    }
    holds
        .iter()
        .flat_map(|guard_hold| &guard_hold.removals)
        .map(|removal| removal.rule.key())
        .collect()
}

/// EC2 never reuses a rule's id, so an approval left in a file cannot match a later removal.
fn approval_id(situation: Situation<'_>, holds: &[GuardHold<'_>]) -> String {
    let rules =
        holds.iter().flat_map(|guard_hold| &guard_hold.removals).map(|removal| removal.rule);
    let lines: BTreeSet<_> = rules
        .filter_map(|it| Some(format!("{} {} {}\n", it.group, it.id.as_ref()?, it.permission)))
        .collect();
    let lines: String = lines.into_iter().collect();
    text::fingerprint(&format!("{} {}\n{lines}", situation.snapshot.target, situation.claim))
}

impl Cleared {
    fn new(removal: &Removal<'_>) -> Self {
        let Removal { rule, cause, how, declared } = *removal;
        Self { rule: rule.clone(), how, cause, declared: declared.map(|rule| rule.name.clone()) }
    }

    pub fn rule(&self) -> &LiveRule {
        &self.rule
    }

    pub fn how(&self) -> Leave {
        self.how
    }

    pub(super) fn is_routine(&self) -> bool {
        self.cause.is_routine()
    }

    pub(super) fn step(self, situation: Situation<'_>) -> Step {
        let reason = match (self.how, self.cause) {
            (Leave::Release, _) => "claim released; another owner keeps the rule",
            (Leave::Unclaim, _) => "claim deleted; the rule stays",
            (_, Cause::Undeclared) => "no longer declared",
            (_, Cause::Exclusive) => "not declared, and exclusive is on",
            (_, Cause::Expired) => "expired",
            (_, Cause::DeletedPeer) => "its peer is being deleted",
            (_, Cause::GivenUp) => "released",
        };
        let (rule, names) = (self.rule.clone(), self.declared.iter().cloned().collect());
        Step::new(situation, &rule.group, Write::Remove(self), reason).about_live(&rule, names)
    }
}
