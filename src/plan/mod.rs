//! Desired against live, for one cluster. Pure.
//!
//! A plan holds one stage of writes: the first of these that has any. Planning again once they are
//! done gives the next, so a removal is only ever planned when all that can be added is in place.
//!
//! 1. Make groups; add rules, claims and descriptions.
//! 2. Put nodegate's groups on nodes.
//! 3. Remove rules, as far as the guards let them go.
//! 4. Take nodegate's unused groups off nodes, and delete them.

mod additions;
mod advice;
mod attach;
mod egress;
mod exclusive;
mod forecast;
mod guards;
mod history;
mod intent;
mod refusals;
mod removals;
mod rounds;
mod step;
mod tally;
mod waits;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

pub use guards::Cleared;
pub use history::{Approvals, History, Setback};
pub use intent::{Goal, Intent, Release};
pub use removals::Leave;
pub use rounds::{Batch, Call, Fetched, Made, Next, Outcome, Rounds};
pub use step::{Key, Step, Verb, Write};
pub use tally::Tally;

use crate::config::Config;
use crate::desired::{Desired, Situation};
use crate::model::{ClaimKey, Finding, Findings, NodeGroupName, Snapshot};
use crate::placement::{Placement, PoolState};

#[derive(Debug, Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// Whole only when there are no steps.
    pub findings: Findings,
    /// Reasons to expect that AWS will refuse some of the steps.
    pub cautions: Vec<Finding>,
    /// The adds that a dry run takes for refused, so that it meets the guard for full groups.
    pub cramped: BTreeSet<Key>,
    /// The groups of some node group were not found, perhaps because EKS's word on it is old.
    pub lacks_groups: bool,
    pub approved: Approvals,
    pub tallies: BTreeMap<NodeGroupName, Tally>,
}

/// A read that most passes can do without, and this one cannot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Neighbours,
    Interfaces,
}

pub fn plan(
    config: &Config,
    snapshot: &Snapshot,
    intent: &Intent,
    history: &History,
    now: Timestamp,
) -> Result<Plan, Need> {
    let placement = &Placement::of(snapshot, config);
    let claim = &ClaimKey::new(&config.owner, &snapshot.cluster.name);
    let situation = Situation { config, snapshot, placement, claim, now };
    let releasing = matches!(intent.goal, Goal::Release(_));
    let mut desired = if releasing { Desired::nothing(situation) } else { Desired::of(situation) };
    if placement.needs_neighbours || desired.needs_neighbours {
        return Err(Need::Neighbours);
    }

    let mut plan = Plan { findings: std::mem::take(&mut desired.findings), ..Plan::default() };
    plan.tallies = tally::of(situation, &desired);
    plan.lacks_groups =
        placement.pools.values().any(|it| matches!(it.state, PoolState::InDoubt { .. }));
    let doubt = waits::doubt(snapshot, intent, history);

    let mut steps = attach::prepare(situation, &desired, &mut plan.findings);
    // A default egress that is being stripped is not also adopted.
    let stripped: Vec<_> = steps.iter().filter_map(|it| it.write.rule_id().cloned()).collect();
    let is_spared = |step: &Step| step.write.rule_id().is_none_or(|id| !stripped.contains(id));
    steps.extend(additions::steps(situation, &desired).into_iter().filter(is_spared));
    let refused = plan.take(steps, history);
    refusals::widen_gaps(&refused, &mut desired);
    refusals::report(situation, &refused, &mut plan.findings);

    if plan.steps.is_empty() {
        let steps = attach::attach(situation, &desired, &mut plan.findings);
        refusals::report(situation, &plan.take(steps, history), &mut plan.findings);
    }
    if plan.steps.is_empty() {
        let removals = removals::find(situation, &desired, &intent.goal);
        let case = guards::Case {
            situation,
            desired: &desired,
            intent,
            history,
            refused: &refused,
            doubt: doubt.as_ref(),
        };
        let verdict = guards::judge(case, removals)?;
        plan.findings.held.extend(verdict.held);
        plan.approved = verdict.approved;
        let steps = verdict.cleared.into_iter().map(|cleared| cleared.step(situation)).collect();
        refusals::report(situation, &plan.take(steps, history), &mut plan.findings);
    }
    if plan.steps.is_empty() {
        let steps = attach::dissolve(
            situation,
            &desired,
            &intent.goal,
            doubt.as_ref(),
            &mut plan.findings,
        )?;
        refusals::report(situation, &plan.take(steps, history), &mut plan.findings);
    }

    (plan.cautions, plan.cramped) = forecast::of(situation, &desired, &intent.goal, &plan.steps);
    if plan.steps.is_empty() && !releasing {
        plan.findings.warnings.extend(advice::warnings(situation, &desired));
    }
    Ok(plan)
}

impl Plan {
    /// Takes the steps that have not failed in this pass, and gives back those that have.
    fn take<'h>(&mut self, steps: Vec<Step>, history: &'h History) -> Vec<refusals::Refused<'h>> {
        let mut refused = Vec::new();
        for step in steps {
            match history.setback_of(&step) {
                Some(setback) => refused.push(refusals::Refused { step, setback }),
                None => self.steps.push(step),
            }
        }
        refused
    }
}
