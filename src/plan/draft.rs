//! A plan in the making. Every planner builds its plan with this, so every write meets `paused` and
//! the pass's earlier failures, and every removal of a rule or a claim meets the guards.

use std::cell::OnceCell;

use super::diff::removals::Removal;
use super::diff::{additions, attach, dissolve};
use super::guard::{self, Case, Wait};
use super::notes::Groups;
use super::outcomes::{self, Connections, FailedStep};
use super::{History, Intent, Leave, Plan, Setback, Step, Write};
use crate::model::{ClusterName, Finding, Findings, TeamName};
use crate::place::{Need, Placement, Situation};
use crate::resolve::Pause;

pub struct Draft<'a> {
    pub(super) situation: Situation<'a>,
    /// Clusters that carry the steps' group, though the snapshot does not show it.
    pub(super) remembered_carriers: Vec<ClusterName>,
    /// For steps that an outage must not stop. See [`Pause::is_unconfirmed`].
    pub(super) ignores_unconfirmed_pauses: bool,
    intent: &'a Intent,
    history: &'a History,
    plan: Plan,
    /// The steps that were proposed, and are not to be tried.
    failed: Vec<FailedStep>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(situation: Situation<'a>, intent: &'a Intent, history: &'a History) -> Self {
        Self {
            situation,
            remembered_carriers: Vec::new(),
            ignores_unconfirmed_pauses: false,
            intent,
            history,
            plan: Plan::default(),
            failed: Vec::new(),
        }
    }

    /// Whether it has no write yet, so that the next kind of write may be planned.
    pub(super) fn has_no_steps(&self) -> bool {
        self.plan.steps.is_empty()
    }

    /// Takes the steps that can be tried.
    pub(super) fn propose(&mut self, steps: Vec<Step>) {
        for step in steps {
            match self.paused_neighbour(&step).or_else(|| self.history.setback_of(&step).cloned()) {
                Some(setback) => self.failed.push(FailedStep { step, setback }),
                None => self.plan.steps.push(step),
            }
        }
    }

    /// Adds what the placement asks for: first groups, rules, claims and descriptions, and once those
    /// are done, attached groups to nodes.
    pub(super) fn add(&mut self, placement: &Placement<'a>) {
        let new_groups = attach::prepare(self.situation, placement);
        let mut rules = additions::steps(self.situation, placement);
        // A new group's default egress is removed, so it is not also adopted.
        rules.retain(|rule| {
            new_groups
                .iter()
                .all(|it| (&it.group, it.permission()) != (&rule.group, rule.permission()))
        });
        self.propose(new_groups);
        self.propose(rules);
        if self.has_no_steps() {
            let steps =
                attach::to_nodes(self.situation, placement, self.history, &mut self.plan.findings);
            self.propose(steps);
        }
    }

    /// Makes those of the removals that the guards let go. `files_in_doubt` is a reason to remove only
    /// what has expired.
    pub(super) fn remove(
        &mut self,
        placement: &Placement<'a>,
        removals: &[Removal<'a>],
        files_in_doubt: Option<&Wait>,
    ) -> Result<(), Need> {
        let Self { situation, intent, history, ref failed, .. } = *self;
        let verdict = guard::judge(&Case {
            situation,
            placement,
            intent,
            history,
            failed,
            removals,
            files_in_doubt,
            timed_rules: OnceCell::new(),
        })?;
        self.plan.findings.held.extend(verdict.held);
        self.plan.held_revokes = verdict.held_revokes;
        self.plan.approved = verdict.approved;
        self.propose(verdict.cleared.into_iter().map(|cleared| cleared.step(situation)).collect());
        Ok(())
    }

    /// Takes away the attached groups that nothing needs.
    pub(super) fn dissolve(
        &mut self,
        placement: &Placement<'a>,
        which: dissolve::Which,
        files_in_doubt: Option<&Wait>,
    ) -> Result<(), Need> {
        let doubt = guard::any_failure(self.situation.snapshot, self.history)
            .or_else(|| files_in_doubt.cloned());
        let steps = dissolve::steps(
            self.situation,
            placement,
            which,
            doubt.as_ref(),
            &mut self.plan.findings,
        )?;
        self.propose(steps);
        Ok(())
    }

    /// Says which of the adds AWS is likely to refuse. `removals` gives the rules that are to go after them.
    pub(super) fn forecast(&mut self, removals: impl FnOnce() -> Vec<Removal<'a>>) {
        (self.plan.cautions, self.plan.over_quota) =
            outcomes::forecast(self.situation, &self.plan.steps, removals);
    }

    pub(super) fn report(&mut self, findings: Findings) {
        self.plan.findings.extend(findings);
    }

    pub(super) fn warn(&mut self, warnings: Vec<Finding>) {
        self.plan.findings.warnings.extend(warnings);
    }

    pub(super) fn fail(&mut self, errors: Vec<Finding>) {
        self.plan.findings.errors.extend(errors);
    }

    /// Says how each connection stands, or each of one team's. Call it once the steps are planned.
    pub(super) fn report_connections(
        &mut self,
        placement: &Placement<'a>,
        only: Option<TeamName>,
    ) -> Result<(), Need> {
        let connections =
            Connections::new(self.situation, placement, &self.failed, self.has_no_steps());
        let findings;
        (self.plan.connections, findings) = connections.report(only)?;
        self.report(findings);
        Ok(())
    }

    pub(super) fn finish(mut self, placement: &Placement<'a>) -> Plan {
        let situation = self.situation;
        self.report(outcomes::of_failed_steps(situation, &self.failed));
        self.plan.pause = self.pause_of(&situation.snapshot.cluster.name);
        self.plan.set_back = self.failed.into_iter().map(|failed| failed.step).collect();
        self.plan.groups = Groups::of(situation);
        self.plan.tallies = outcomes::tallies(situation, placement);
        self.plan.lacks_groups = situation.topology.has_a_pool_in_doubt();
        self.plan
    }

    fn pause_of(&self, cluster: &ClusterName) -> Option<Pause> {
        let pause = self.situation.names.pause(cluster);
        pause.filter(|pause| !(self.ignores_unconfirmed_pauses && pause.is_unconfirmed()))
    }

    /// Another cluster that is paused, and that carries the step's group, or has a timed claim on the rule
    /// that the step revokes.
    fn paused_neighbour(&self, step: &Step) -> Option<Setback> {
        let Situation { snapshot, topology, .. } = self.situation;
        let is_paused =
            |name: &ClusterName| *name != snapshot.cluster.name && self.pause_of(name).is_some();
        let carriers = topology.carriers_of(&step.group).map(|carrier| &carrier.cluster);
        if let Some(cluster) =
            carriers.chain(&self.remembered_carriers).find(|name| is_paused(name))
        {
            return Some(Setback::PausedCarrier(cluster.clone()));
        }
        let Write::Remove(cleared) = &step.write else { return None };
        let timed = cleared
            .rule()
            .tags
            .claims()
            .filter(|(_, claim)| cleared.how() == Leave::Revoke && claim.end().is_some());
        let others = timed.filter(|(claimant, _)| !claimant.is_for(&snapshot.cluster.name));
        others
            .map(|(claimant, _)| ClusterName::new(claimant.cluster))
            .find(is_paused)
            .map(Setback::PausedClaimant)
    }
}
