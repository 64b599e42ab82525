//! The loop over one cluster: plan, write one stage, and plan again until nothing is left.

mod forecast;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::Pass;
use super::journal::Journal;
use super::region::FirstReads;
use crate::aws::{Api, Cloud, Reply};
use crate::desired::is_paused;
use crate::model::{Change, Code, Failure, Finding, Findings, Snapshot, text};
use crate::plan::{self, Key, Need, Plan, Step, Write};
use crate::report::{ClusterReport, ClusterState};

/// Each stage takes a round or two, and a few more if the world moves. Past this, something else
/// is changing the cluster as fast as nodegate is.
const MAX_ROUNDS: usize = 40;
/// How often a read that looks short is made again before it counts as a doubt.
const SHORT_READ_RETRIES: u32 = 2;
/// The first wait for EC2's reads to catch up with its writes. Each further one is twice as long.
const LAG: Duration = Duration::from_millis(250);

pub(super) async fn run<C: Cloud>(
    pass: &Pass<'_, C>,
    reads: &FirstReads<'_>,
    snapshot: Snapshot,
    cached: bool,
) -> ClusterReport {
    let name = snapshot.cluster.name.clone();
    let paused = is_paused(pass.config, &snapshot);
    let mut run = Run { pass, reads, snapshot, cached, journal: Journal::new(pass.config, &name) };
    let result = match run.settle().await {
        Ok(()) if pass.options.dry_run || paused => run.forecast().await,
        Ok(()) => run.converge().await,
        Err(failure) => Err(failure),
    };

    let Run { snapshot, journal, .. } = run;
    let (mut findings, state) = match result {
        Ok(plan) => (
            plan.findings,
            Some(ClusterState { snapshot: Arc::new(snapshot), tallies: plan.tallies }),
        ),
        Err(failure) => (
            Findings::error(failure.finding("could not read the cluster, so its pass ended early")),
            None,
        ),
    };
    let doubts = journal.doubts.iter();
    findings
        .errors
        .extend(doubts.map(|it| it.finding("could not read all that concerns the cluster")));
    let mut changes = journal.into_changes();
    if paused && !changes.is_empty() {
        findings.held.push(paused_hold(&std::mem::take(&mut changes)));
    }
    ClusterReport { name, changes, findings, state }
}

fn paused_hold(changes: &[Change]) -> Finding {
    let count = text::count(changes.len(), "change");
    let message =
        format!("the cluster is paused, with {count} waiting: {}", text::list(changes, 5));
    Finding::new(Code::Paused, message).fix("take the cluster out of `paused`")
}

struct Run<'a, 'r, C> {
    pass: &'a Pass<'a, C>,
    reads: &'a FirstReads<'r>,
    /// The last read, with what AWS has confirmed laid over it.
    snapshot: Snapshot,
    /// Some of what EKS said in it is from an earlier pass.
    cached: bool,
    journal: Journal,
}

impl<C: Cloud> Run<'_, '_, C> {
    /// Gives the last plan, which has no steps unless the rounds ran out.
    async fn converge(&mut self) -> Reply<Plan> {
        // The removals that were planned on the read before this one.
        let mut proposed: BTreeMap<Key, Write> = BTreeMap::new();
        for _ in 0..MAX_ROUNDS {
            let mut plan = self.plan().await?;
            let lost_group = plan.findings.held.iter().any(|hold| hold.code == Code::GroupMissing);
            if self.cached && (lost_group || !plan.steps.is_empty()) {
                self.read_again().await?;
                continue;
            }
            let Some(first) = plan.steps.first() else { return Ok(plan) };

            let earlier = std::mem::take(&mut proposed);
            if first.write.removes() {
                let agreed = |step: &Step| earlier.get(&step.key()) == Some(&step.write);
                if !plan.steps.iter().any(agreed) {
                    proposed =
                        plan.steps.into_iter().map(|step| (step.key(), step.write)).collect();
                    self.read_again().await?;
                    continue;
                }
                plan.steps.retain(agreed);
            }

            let outcome = self.pass.write(plan.steps, &mut self.journal).await;
            self.journal.lay_over(&mut self.snapshot);
            if let Some(strikes) = outcome.moved {
                self.pass.cloud.sleep(LAG * 2_u32.pow(strikes)).await;
            }
            if outcome.read_again {
                self.read_again().await?;
            }
        }
        let mut plan = self.plan().await?;
        if !plan.steps.is_empty() {
            let message = format!(
                "{} still to make after {MAX_ROUNDS} rounds",
                text::count(plan.steps.len(), "change")
            );
            let fix = "look for another tool that is changing these groups";
            plan.findings.errors.push(Finding::new(Code::NotConverged, message).fix(fix));
        }
        Ok(plan)
    }

    async fn plan(&mut self) -> Reply<Plan> {
        let Pass { cloud, config, options, .. } = self.pass;
        loop {
            match plan::plan(
                config,
                &self.snapshot,
                &options.intent,
                &self.journal.history,
                cloud.now(),
            ) {
                Ok(mut plan) => {
                    self.journal.history.approved.append(&mut plan.approved);
                    return Ok(plan);
                }
                Err(Need::Neighbours) => {
                    self.snapshot.neighbours = self.reads.all().await;
                    self.snapshot.heard_all_neighbours = true;
                }
                Err(Need::Carriers) => {
                    let made =
                        self.snapshot.groups.values().filter(|group| group.made_for().is_some());
                    let made: Vec<_> = made.map(|group| group.id.clone()).collect();
                    self.snapshot.carriers = Some(self.pass.carriers(&made).await?);
                    self.journal.lay_over(&mut self.snapshot);
                }
            }
        }
    }

    async fn read_again(&mut self) -> Reply<()> {
        self.read().await?;
        self.settle().await
    }

    async fn read(&mut self) -> Reply<()> {
        let Snapshot { cluster, neighbours, heard_all_neighbours, .. } = &self.snapshot;
        let cluster = self.pass.describe(&cluster.name, false).await?.cluster;
        let snapshots =
            self.pass.snapshots(&[cluster], neighbours.clone(), *heard_all_neighbours).await?;
        self.snapshot = snapshots.into_iter().next().expect("a snapshot for each cluster");
        self.cached = false;
        Ok(())
    }

    /// Makes a read fit to plan on.
    async fn settle(&mut self) -> Reply<()> {
        for retry in 0..SHORT_READ_RETRIES {
            if self.snapshot.short_group().is_some() {
                self.pass.cloud.sleep(LAG * 2_u32.pow(retry)).await;
                self.read().await?;
            }
        }
        if let Some(group) = self.snapshot.short_group() {
            let message =
                format!("it shows fewer rules of {group} than the listing of groups does");
            self.snapshot
                .doubts
                .push(Failure::incomplete(Api::DescribeSecurityGroupRules.action(), message));
        }
        self.journal.learn_from(&self.snapshot);
        self.journal.lay_over(&mut self.snapshot);
        Ok(())
    }
}
