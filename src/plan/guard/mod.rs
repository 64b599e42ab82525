//! The gate that every removal of a rule or a claim must pass. The one exception is the default egress
//! of a group that nodegate has made, which `diff::attach` strips while no node carries the group.
//!
//! Each reason to hold a removal is a small function, listed in [`WAITS`] or [`GUARDS`]. [`judge`] lets
//! go what none of them holds.

mod approval;
mod cleared;
mod cover;
mod declared_traffic;
mod doubts;
mod egress;
mod keep_rules;
mod left_out_nodes;
mod lifelines;
mod mass;
mod replacements;
mod selectors;
mod suggest;
mod traffic_diff;
mod unknown_pools;
mod wider_rules;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

pub use approval::Approvals;
pub use cleared::Cleared;
pub use doubts::any_failure;
pub use lifelines::could_hold;
pub use lifelines::webhooks::could_carry_a_webhook;

use super::diff::removals::{Cause, Removal};
use super::outcomes::FailedStep;
use super::{History, Intent};
use crate::model::{Code, Finding, GroupId, LiveRule, Permission, Source, text};
use crate::place::suggest::Suggestions;
use crate::place::{Need, Placement, Situation};

/// A check is given the removals that are not held yet. So a removal that waits is reported once, and the
/// guards judge only what would really happen.
type Check = for<'a> fn(&Case<'a, '_>, &[Removal<'a>]) -> Vec<Hold<'a>>;

/// These hold a removal until the cause has gone, and it then follows by itself. The only one of their holds
/// that a person can approve is `group_full`.
const WAITS: [Check; 8] = [
    doubts::failed_reads_and_writes,
    doubts::unsettled_node_groups,
    unknown_pools::may_need_it,
    lifelines::webhooks::unread,
    keep_rules::last_standing_claim,
    selectors::misspelt_names,
    replacements::not_in_place,
    declared_traffic::would_stop,
];

/// A person can approve what these hold. They see only what closes a rule: giving up a claim while
/// another lasting one stands closes nothing.
const GUARDS: [Check; 6] = [
    mass::too_many,
    wider_rules::would_close_other_ports,
    selectors::selects_nothing,
    left_out_nodes::rely_on_it,
    egress::ways_out,
    lifelines::would_stop,
];

pub struct Case<'a, 'c> {
    pub situation: Situation<'a>,
    pub placement: &'c Placement<'a>,
    pub intent: &'c Intent,
    pub history: &'c History,
    /// The steps that failed earlier in the pass, or that `paused` keeps from being tried.
    pub failed: &'c [FailedStep],
    /// All that would go if nothing held it.
    pub removals: &'c [Removal<'a>],
    /// A reason to remove only what has expired.
    pub files_in_doubt: Option<&'c Wait>,
    pub timed_rules: OnceCell<Vec<(&'a LiveRule, Timestamp)>>,
}

impl<'a> Case<'a, '_> {
    /// The live rules that are not there for good, each with [`LiveRule::declared_until`].
    fn timed_rules(&self) -> &[(&'a LiveRule, Timestamp)] {
        self.timed_rules.get_or_init(|| {
            let rules = self.situation.live_rules().map(|rule| (rule, rule.declared_until()));
            rules.filter(|(_, end)| *end < Timestamp::MAX).collect()
        })
    }
}

/// Removals that do not go ahead, and why. A check of either list gives these.
#[derive(Clone)]
struct Hold<'a> {
    code: Code,
    removals: Vec<Removal<'a>>,
    /// What would break, or why the removals wait.
    message: String,
    details: Vec<String>,
    /// How to go on without an approval.
    fix: String,
    /// The rules that the `fix` speaks of.
    suggestions: Option<Suggestions<'a>>,
    lifted_by: LiftedBy,
    /// If the removals would end a lockdown: the rules that restore the default egress.
    way_back: BTreeSet<String>,
}

#[derive(Clone, PartialEq, Eq)]
enum LiftedBy {
    /// No approval lifts it.
    ItsCauseEnding,
    /// With what the person accepts beyond the removals themselves: a line for each thing that would break.
    Approval(BTreeSet<String>),
}

/// A reason to wait, which no approval lifts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wait {
    code: Code,
    because: String,
    fix: &'static str,
}

#[derive(Default)]
pub struct Verdict {
    pub cleared: Vec<Cleared>,
    pub held: Vec<Finding>,
    /// The rules that would be revoked if nothing held them.
    pub held_revokes: Vec<(GroupId, Permission)>,
    pub approved: Approvals,
}

pub fn judge(case: &Case<'_, '_>) -> Result<Verdict, Need> {
    let mut verdict = Verdict::default();
    let mut going = case.removals.to_vec();
    let holds = find_holds(case)?;
    let way_back: BTreeSet<_> = holds.iter().flat_map(|hold| &hold.way_back).cloned().collect();
    // Each source has its own holds and its own approval id.
    for (source, mut holds) in by_source(holds) {
        let id = approval::id(case, source, &holds);
        approval::lift(case, &id, &mut holds, &mut verdict.approved);
        take_out(&mut going, &holds);
        Suggestions::drop_overlaps(holds.iter_mut().filter_map(|it| it.suggestions.as_mut()));
        let revokes = holds.iter().flat_map(|hold| &hold.removals).filter(|it| it.revokes());
        verdict
            .held_revokes
            .extend(revokes.map(|it| (it.live.group.clone(), it.live.permission.clone())));
        let findings = holds.iter().map(|hold| hold.finding(case.situation, &id, &way_back));
        verdict.held.extend(findings.map(|finding| finding.for_team(source.team())));
    }
    verdict.cleared = going.iter().map(Cleared::new).collect();
    Ok(verdict)
}

fn find_holds<'a>(case: &Case<'a, '_>) -> Result<Vec<Hold<'a>>, Need> {
    let mut going: Vec<_> = case.removals.iter().filter(|it| !is_never_held(it)).copied().collect();
    doubts::ask_for_reads(case.situation, &going)?;
    let mut holds = hold_expired_rules_that_webhooks_need(case)?;
    // A guard takes the other removals as done. So when some are held, the rest are judged again.
    while !going.is_empty() {
        for wait in WAITS {
            let found = wait(case, &going);
            take_out(&mut going, found.iter().filter(|hold| !hold.is_approvable()));
            holds.extend(found);
        }
        going.retain(|removal| removal.closes);
        for guard in GUARDS {
            holds.extend(guard(case, &going));
        }
        let judged = going.len();
        take_out(&mut going, &holds);
        if going.len() == judged {
            break;
        }
    }
    Ok(holds)
}

/// Most rules with `expires` close without the guards, in a loop beside the pass. If a pass sees one first, and a
/// webhook needs it, it is held.
fn hold_expired_rules_that_webhooks_need<'a>(case: &Case<'a, '_>) -> Result<Vec<Hold<'a>>, Need> {
    let situation = case.situation;
    let is_relied_on = |removal: &&Removal<'a>| {
        is_never_held(removal)
            && removal.closes
            && removal.live.last_to_expire(situation.now).is_some_and(|claim| !claim.is_grant())
            && lifelines::webhooks::may_rely_on(situation, &removal.live.permission)
    };
    let mut going: Vec<_> = case.removals.iter().filter(is_relied_on).copied().collect();
    if going.is_empty() {
        return Ok(Vec::new());
    }
    doubts::ask_for_reads(situation, &going)?;
    let mut holds = lifelines::webhooks::unread(case, &going);
    take_out(&mut going, &holds);
    holds.extend(lifelines::would_stop(case, &going));
    Ok(holds)
}

/// These skip the checks of both lists, and the reads that those need. So no failure elsewhere can keep a grant open.
fn is_never_held(removal: &Removal<'_>) -> bool {
    removal.cause.only_moves_a_claim()
        || (removal.cause == Cause::Expired { needs_guards: false } && removal.live.id.is_some())
}

fn take_out<'a: 'h, 'h>(
    going: &mut Vec<Removal<'a>>,
    holds: impl IntoIterator<Item = &'h Hold<'a>>,
) {
    let held: BTreeSet<_> =
        holds.into_iter().flat_map(|hold| &hold.removals).map(Removal::key).collect();
    going.retain(|removal| !held.contains(&removal.key()));
}

fn by_source(holds: Vec<Hold<'_>>) -> BTreeMap<Source, Vec<Hold<'_>>> {
    let mut by_source: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for hold in holds {
        for (source, removals) in grouped(&hold.removals, |removal| removal.source) {
            by_source.entry(source).or_default().push(Hold { removals, ..hold.clone() });
        }
    }
    by_source
}

fn grouped<'a: 'r, 'r, K: Ord>(
    removals: impl IntoIterator<Item = &'r Removal<'a>>,
    key: impl Fn(&Removal<'a>) -> K,
) -> BTreeMap<K, Vec<Removal<'a>>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for removal in removals {
        groups.entry(key(removal)).or_default().push(*removal);
    }
    groups
}

/// One hold for each group, source and reason to wait.
fn waiting<'a>(
    removals: &[Removal<'a>],
    why: impl Fn(&Removal<'a>) -> Option<Wait>,
) -> Vec<Hold<'a>> {
    let hold = |((group, _, wait), removals): ((&GroupId, _, Option<Wait>), Vec<_>)| {
        let wait = wait?;
        let message = wait.message(&format!("{} on {group}", text::count(removals.len(), "rule")));
        Some(Hold {
            code: wait.code,
            removals,
            message,
            details: Vec::new(),
            fix: wait.fix.into(),
            suggestions: None,
            lifted_by: LiftedBy::ItsCauseEnding,
            way_back: BTreeSet::new(),
        })
    };
    grouped(removals, |removal| (&removal.live.group, removal.source, why(removal)))
        .into_iter()
        .filter_map(hold)
        .collect()
}

impl<'a> Hold<'a> {
    fn approvable(
        code: Code,
        removals: Vec<Removal<'a>>,
        message: String,
        fix: impl Into<String>,
    ) -> Self {
        Self {
            code,
            removals,
            message,
            details: Vec::new(),
            fix: fix.into(),
            suggestions: None,
            lifted_by: LiftedBy::Approval(BTreeSet::new()),
            way_back: BTreeSet::new(),
        }
    }

    fn with_effects(self, effects: impl IntoIterator<Item = String>) -> Self {
        Self { lifted_by: LiftedBy::Approval(effects.into_iter().collect()), ..self }
    }

    fn suggesting(self, suggestions: Suggestions<'a>) -> Self {
        Self { suggestions: Some(suggestions), ..self }
    }

    fn is_approvable(&self) -> bool {
        self.lifted_by != LiftedBy::ItsCauseEnding
    }

    /// One id lifts all of a source's holds. So if any hold in the cluster has a `way_back`, none invites
    /// an approval.
    fn finding(
        &self,
        situation: Situation<'_>,
        approval_id: &str,
        way_back: &BTreeSet<String>,
    ) -> Finding {
        let groups: BTreeSet<_> = self.removals.iter().map(|it| &it.live.group).collect();
        let pools: BTreeSet<_> =
            groups.iter().flat_map(|group| situation.topology.pools_on(group)).collect();
        let mut finding =
            Finding::new(self.code, &self.message).of(pools).listing(&self.removals).fix(&self.fix);
        finding.group = groups.first().filter(|_| groups.len() == 1).map(|group| (*group).clone());
        finding.details.clone_from(&self.details);
        finding.suggested_rules = self.suggestions.iter().flat_map(Suggestions::lines).collect();
        if !self.is_approvable() {
            return finding;
        }
        if self.removals.iter().all(|removal| removal.cause == Cause::ReleaseCommand) {
            // `release` removes a rule whatever the file declares.
            finding.suggested_rules.clear();
            finding = finding
                .fix("to keep that traffic, leave the rules in place with `release --keep-rules`");
        }
        if way_back.is_empty() {
            return finding.approvable_by(approval_id);
        }
        Finding {
            message: format!("{}. To end a lockdown, declare the default egress first", self.message),
            fix: Some("add the rules that are suggested for this cluster, and the next pass removes the lockdown's rules".into()),
            suggested_rules: way_back.iter().cloned().collect(),
            approval: Some(approval_id.into()),
            advises_against_approval: true,
            ..finding
        }
    }
}

impl Wait {
    fn new(code: Code, because: impl Into<String>, fix: &'static str) -> Self {
        Self { code, because: because.into(), fix }
    }

    fn in_doubt(because: impl Into<String>, fix: &'static str) -> Self {
        Self::new(Code::RemovalInDoubt, because, fix)
    }

    pub fn for_valid_files() -> Self {
        Self::in_doubt(
            "the configuration on disk is not valid, or keeps changing",
            "correct it; `nodegate validate` says how",
        )
    }

    fn message(&self, what: &str) -> String {
        format!("not removing {what}: {}", self.because)
    }

    /// The finding that says why `what` is kept.
    pub fn finding(&self, what: &str) -> Finding {
        Finding::new(self.code, self.message(what)).fix(self.fix)
    }
}
