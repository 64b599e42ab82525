//! The one gate through which a rule is removed.
//!
//! Each reason to keep a rule is a small function that gives [`Keep`] records. A record says which
//! removals it covers, why, and whether a person's approval lifts it. [`judge`] lets go what no
//! record covers.

mod approval;
mod cleared;
mod doubts;
mod egress;
mod lifelines;
mod loss;
mod mass;
mod replacements;
mod selectors;

use std::collections::{BTreeMap, BTreeSet};

pub use cleared::Cleared;
pub use doubts::doubt;

use super::refusals::Refused;
use super::removals::Removal;
use super::{Approvals, History, Intent, Need};
use crate::model::{Code, Finding, GroupId, text};
use crate::place::{Placement, Situation};

/// A reason is given the removals that are still to go. So one that waits is reported once, and the
/// guards judge only what would really happen.
type Reason = for<'a> fn(&Case<'a, '_>, &[Removal<'a>]) -> Result<Vec<Keep<'a>>, Need>;

const REASONS: [Reason; 10] = [
    doubts::pass_in_doubt,
    doubts::unsettled_node_groups,
    doubts::last_standing_claim,
    selectors::misspelt,
    replacements::declared_peers,
    replacements::missing,
    mass::too_many,
    selectors::selects_nothing,
    egress::ways_out,
    lifelines::all,
];

pub struct Case<'a, 'c> {
    pub situation: Situation<'a>,
    pub placement: &'c Placement<'a>,
    pub intent: &'c Intent,
    pub history: &'c History,
    /// The adds that failed.
    pub refused: &'c [Refused],
    /// All that would go if nothing kept it.
    pub removals: &'c [Removal<'a>],
}

struct Keep<'a> {
    code: Code,
    covers: Vec<Removal<'a>>,
    message: String,
    /// How to go on without an approval.
    fix: String,
    is_liftable: bool,
}

/// A reason to wait, which no flag lifts.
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
    pub approved: Approvals,
}

pub fn judge(case: &Case<'_, '_>) -> Result<Verdict, Need> {
    let (mut rest, mut keeps) = (case.removals.to_vec(), Vec::new());
    // A guard takes the other removals as done. So when some are held, the rest are judged again.
    loop {
        for reason in REASONS {
            if !rest.is_empty() {
                let found = reason(case, &rest)?;
                take_out(&mut rest, found.iter().filter(|keep| !keep.is_liftable));
                keeps.extend(found);
            }
        }
        let judged = rest.len();
        take_out(&mut rest, keeps.iter());
        if rest.len() == judged {
            break;
        }
    }
    let (id, approved) = approval::lift(case, &mut keeps);
    let mut going = case.removals.to_vec();
    take_out(&mut going, keeps.iter());
    let held = keeps.iter().map(|keep| keep.finding(case.situation, &id)).collect();
    Ok(Verdict { cleared: going.iter().map(Cleared::new).collect(), held, approved })
}

fn take_out<'a: 'k, 'k>(going: &mut Vec<Removal<'a>>, keeps: impl Iterator<Item = &'k Keep<'a>>) {
    let kept: BTreeSet<_> = keeps.flat_map(|keep| &keep.covers).map(|it| it.rule.key()).collect();
    going.retain(|removal| !kept.contains(&removal.rule.key()));
}

fn by_group<'a: 'r, 'r>(
    removals: impl IntoIterator<Item = &'r Removal<'a>>,
) -> BTreeMap<&'a GroupId, Vec<Removal<'a>>> {
    let mut by_group: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for removal in removals {
        by_group.entry(&removal.rule.group).or_default().push(*removal);
    }
    by_group
}

/// A record for each group and reason to wait.
fn waiting<'a>(
    removals: &[Removal<'a>],
    why: impl Fn(&Removal<'a>) -> Option<Wait>,
) -> Vec<Keep<'a>> {
    let mut alike: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (removal, wait) in removals.iter().filter_map(|it| Some((it, why(it)?))) {
        alike.entry((&removal.rule.group, wait)).or_default().push(*removal);
    }
    let keep = |((group, wait), covers): ((_, Wait), Vec<_>)| Keep {
        code: wait.code,
        message: wait.keeping(&format!("{} on {group}", text::count(covers.len(), "rule"))),
        covers,
        fix: wait.fix.into(),
        is_liftable: false,
    };
    alike.into_iter().map(keep).collect()
}

impl<'a> Keep<'a> {
    fn guard(
        code: Code,
        covers: Vec<Removal<'a>>,
        message: String,
        fix: impl Into<String>,
    ) -> Self {
        Self { code, covers, message, fix: fix.into(), is_liftable: true }
    }

    fn finding(&self, situation: Situation<'_>, id: &str) -> Finding {
        let groups: BTreeSet<_> = self.covers.iter().map(|it| &it.rule.group).collect();
        let pools: BTreeSet<_> =
            groups.iter().flat_map(|it| situation.topology.pools_on(it)).collect();
        let mut finding = Finding::new(self.code, &self.message).of(pools).listing(&self.covers);
        finding.group = groups.first().filter(|_| groups.len() == 1).map(|it| (*it).clone());
        let finding = finding.fix(&self.fix);
        if self.is_liftable { finding.liftable_by(id) } else { finding }
    }
}

impl Wait {
    fn new(code: Code, because: impl Into<String>, fix: &'static str) -> Self {
        Self { code, because: because.into(), fix }
    }

    fn keeping(&self, what: &str) -> String {
        format!("keeping {what}: {}", self.because)
    }

    /// `what` is kept, for this reason.
    pub fn hold(&self, what: &str) -> Finding {
        Finding::new(self.code, self.keeping(what)).fix(self.fix)
    }
}
