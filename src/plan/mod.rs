//! Placement against live, for one cluster. Pure.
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
mod dissolve;
mod exclusive;
mod forecast;
mod grants;
mod guard;
mod history;
mod intent;
mod machines;
mod memory;
mod refusals;
mod removals;
mod rounds;
mod step;
mod tally;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

pub use guard::Cleared;
pub use history::{Approvals, History, Setback};
pub use intent::{Goal, Intent, Release};
pub use memory::Memory;
pub use removals::Leave;
pub use rounds::{Batch, Call, Fetched, Made, Next, Outcome, Rounds, Written};
pub use step::{DefaultEgress, Key, Step, Verb, Write};
pub use tally::Tally;

use crate::config::Config;
use crate::model::{ClaimKey, ClusterName, Finding, Findings, NodeGroupName, Snapshot};
use crate::place::{Placement, Situation};
use crate::resolve::is_paused;
use crate::topology::PoolState;

#[derive(Debug, Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// Complete only in the last round, when no steps remain.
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
    /// Every interface in the VPC, and the entries of prefix lists.
    Surroundings,
    Census,
}

pub fn plan(
    config: &Config,
    snapshot: &Snapshot,
    intent: &Intent,
    history: &History,
    now: Timestamp,
) -> Result<Plan, Need> {
    Situation::with(config, snapshot, now, |situation| next_stage(situation, intent, history))
}

fn next_stage(situation: Situation<'_>, intent: &Intent, history: &History) -> Result<Plan, Need> {
    let Situation { snapshot, topology, .. } = situation;
    let releasing = matches!(intent.goal, Goal::Release(_));
    let mut placement =
        if releasing { Placement::nothing(situation) } else { Placement::of(situation) };
    if topology.needs_neighbours || placement.needs_neighbours {
        return Err(Need::Neighbours);
    }

    let only_removes = matches!(intent.goal, Goal::EndGrant(_) | Goal::Expiries);
    let findings = if only_removes { Findings::default() } else { placement.findings(situation) };
    let mut plan = Plan { findings, ..Plan::default() };
    plan.tallies = tally::of(situation, &placement);
    plan.lacks_groups =
        topology.pools.values().any(|it| matches!(it.state, PoolState::InDoubt { .. }));

    let mut steps = attach::prepare(situation, &placement);
    // A default egress that is being stripped is not also adopted.
    let stripped: Vec<_> =
        steps.iter().map(|it| (it.group.clone(), it.permission().cloned())).collect();
    let is_spared = |step: &Step| {
        stripped.iter().all(|(id, it)| (id, it.as_ref()) != (&step.group, step.permission()))
    };
    steps.extend(additions::steps(situation, &placement).into_iter().filter(is_spared));
    steps.retain(|_| !only_removes);
    let refused = plan.take(situation, steps, history);
    refusals::widen_gaps(&refused, &mut placement);
    refusals::report(situation, &refused, &mut plan.findings);

    if plan.steps.is_empty() && !only_removes {
        let steps = attach::attach(situation, &placement, history, &mut plan.findings);
        refusals::report(situation, &plan.take(situation, steps, history), &mut plan.findings);
    }
    if plan.steps.is_empty() {
        let removals = &removals::find(situation, &placement, &intent.goal);
        let (placement, refused) = (&placement, &refused);
        let verdict = guard::judge(&guard::Case {
            situation,
            placement,
            intent,
            history,
            refused,
            removals,
        })?;
        plan.findings.held.extend(verdict.held);
        plan.approved = verdict.approved;
        let steps = verdict.cleared.into_iter().map(|cleared| cleared.step(situation)).collect();
        refusals::report(situation, &plan.take(situation, steps, history), &mut plan.findings);
    }
    if plan.steps.is_empty() && (releasing || intent.goal.follows_the_files()) {
        let doubt = guard::doubt(snapshot, intent, history);
        let steps = dissolve::steps(
            situation,
            &placement,
            &intent.goal,
            doubt.as_ref(),
            &mut plan.findings,
        )?;
        refusals::report(situation, &plan.take(situation, steps, history), &mut plan.findings);
    }

    (plan.cautions, plan.cramped) = forecast::of(situation, &placement, &intent.goal, &plan.steps);
    plan.findings.warnings.extend(machines::unread(snapshot));
    if plan.steps.is_empty() && matches!(intent.goal, Goal::Grant) {
        plan.findings.warnings.extend(grants::warnings(situation, &placement));
    } else if plan.steps.is_empty() && intent.goal.follows_the_files() {
        plan.findings.warnings.extend(machines::warnings(situation, &placement));
        plan.findings.warnings.extend(advice::warnings(situation, &placement));
    }
    Ok(plan)
}

impl Plan {
    /// Takes the steps that can be tried, and gives back the others.
    fn take(
        &mut self,
        situation: Situation<'_>,
        steps: Vec<Step>,
        history: &History,
    ) -> Vec<refusals::Refused> {
        let mut refused = Vec::new();
        for step in steps {
            let paused = paused_neighbour(situation, &step).map(Setback::Paused);
            match paused.or_else(|| history.setback_of(&step).cloned()) {
                Some(setback) => refused.push(refusals::Refused { step, setback }),
                None => self.steps.push(step),
            }
        }
        refused
    }
}

/// Another cluster that is paused, and carries the step's group or has a claim on the rule that goes.
fn paused_neighbour(situation: Situation<'_>, step: &Step) -> Option<ClusterName> {
    let Situation { config, snapshot, topology, .. } = situation;
    let here = &snapshot.cluster.name;
    let carriers =
        topology.groups.get(&step.group).into_iter().flat_map(|it| it.other_clusters(here));
    let revoked = match &step.write {
        Write::Remove(cleared) if cleared.how() == Leave::Revoke => Some(cleared.rule()),
        _ => None,
    };
    let timed = revoked
        .into_iter()
        .flat_map(|rule| rule.tags.claims())
        .filter(|(_, it)| it.end().is_some());
    let claimants = timed.filter_map(|(key, _)| Some(ClusterName::new(ClaimKey::split(key)?.1)));
    carriers
        .cloned()
        .chain(claimants)
        .find(|name| name != here && is_paused(config, snapshot, name))
}
