//! One cluster's pass as a state machine: plan, write one stage, and plan again until nothing is
//! left. It says what to read or write next, and is told the answers.
//!
//! A dry run goes through the same plans, and takes each write as confirmed.

mod batch;
mod journal;
mod overlay;
mod replies;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::Timestamp;

pub use batch::{Batch, Call, Response};

use super::diff::expired::{self, Closing};
use super::{Intent, Key, Memory, Plan, Setback, Step, Tallies, Write, plan};
use crate::config::Config;
use crate::model::{
    Census, Change, Cluster, Code, ConnectionReport, ConnectionState, Failure, Finding, Findings,
    KubernetesState, KubernetesStates, LiveRule, Neighbour, Snapshot, text,
};
use crate::place::Need;
use crate::resolve::Pause;

use journal::Journal;
pub use journal::Written;

/// Each stage takes a round or two, and a few more if the world moves. Past this, something else
/// is changing the cluster as fast as nodegate is.
const MAX_ROUNDS: usize = 40;
/// How often a read that looks short is made again before it counts as a doubt.
const SHORT_READ_RETRIES: u32 = 2;

/// The pause after this many reads or calls in a row have shown EC2's reads to lag behind its writes.
fn lag_pause(times: u32) -> Duration {
    let pauses =
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(250)).without_max_times();
    pauses.build().nth(times as usize).unwrap_or_default()
}

pub enum Next {
    /// Read the whole cluster again, and give it to [`Rounds::read`].
    Read {
        after: Duration,
    },
    /// Ask EKS about the cluster again, and give the answer to [`Rounds::described`].
    DescribeAgain,
    /// Read this, and give it to [`Rounds::fetched`].
    Fetch(Need),
    /// Send each as [`Rounds::ready`] gives it, and give each reply to [`Rounds::answered`].
    Write(Vec<Batch>),
    Done,
}

pub enum Fetched {
    Neighbours(Arc<[Neighbour]>),
    /// A snapshot that has them, with the listing that they show to be short, if any.
    Surroundings(Box<Snapshot>),
    Census(Arc<Census>),
    Kubernetes(KubernetesStates),
}

pub struct Finished {
    /// What AWS confirmed, or in a dry run what would be written.
    pub changes: Vec<Change>,
    pub findings: Findings,
    /// The cluster as the pass left it, so in a dry run as it was found. `None` if a read failed.
    pub state: Option<(Snapshot, Tallies)>,
    /// As the pass left them, so in a dry run as they were found.
    pub connections: Vec<ConnectionReport>,
    /// In a dry run that has changes: the cluster as they would leave it.
    pub after: Option<Snapshot>,
    /// If writes are held or paused: the cluster as it would be with those made too.
    pub after_holds: Option<Snapshot>,
    /// The calls that failed and were not mere refusals of one write, and the reads that fell short.
    pub failures: Vec<Failure>,
    /// The approval ids that let something go.
    pub approved: BTreeSet<String>,
}

/// It owns what it works with, so that it can be handed to another thread.
pub struct Rounds {
    config: Arc<Config>,
    intent: Intent,
    memory: Arc<Memory>,
    /// When the last plan was made.
    now: Timestamp,
    /// Nothing is to be written: it is a dry run, or the cluster is paused.
    dry: bool,
    pause: Option<Pause>,
    /// The last read, with what has been confirmed laid over it.
    snapshot: Snapshot,
    journal: Journal,
    plans_made: usize,
    /// How many reads in a row have looked short.
    short_reads: u32,
    /// A read is due, after this pause.
    due: Option<Duration>,
    /// The removals that were planned on the read before this one.
    proposed: BTreeMap<Key, Write>,
    /// In a dry run that has changes: the cluster, and its tallies, before the first.
    found: Option<(Snapshot, Tallies)>,
    /// In such a dry run: how the connections stood then.
    found_connections: Vec<ConnectionReport>,
    /// What a dry run expects AWS to refuse.
    cautions: Vec<Finding>,
    last: Plan,
}

impl Rounds {
    pub fn new(
        config: Arc<Config>,
        intent: Intent,
        memory: Arc<Memory>,
        snapshot: Snapshot,
        dry_run: bool,
    ) -> Self {
        let mut rounds = Self {
            config,
            intent,
            memory,
            now: Timestamp::MIN,
            dry: dry_run,
            pause: None,
            journal: Journal::new(&snapshot),
            snapshot,
            plans_made: 0,
            short_reads: 0,
            due: None,
            proposed: BTreeMap::new(),
            found: None,
            found_connections: Vec::new(),
            cautions: Vec::new(),
            last: Plan::default(),
        };
        rounds.take_in_read();
        rounds
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    pub fn next(&mut self, now: Timestamp) -> Next {
        self.now = now;
        loop {
            if let Some(after) = self.due.take() {
                return Next::Read { after };
            }
            // Another pass may have revoked something since the read.
            self.memory.correct(&mut self.snapshot);
            let history = &mut self.journal.history;
            let mut plan = match plan(&self.config, &self.snapshot, &self.intent, history, self.now)
            {
                Ok(plan) => plan,
                Err(need) => return Next::Fetch(need),
            };
            history.approved.append(&mut plan.approved);
            if self.intent.planner.closes_expired_rules() {
                self.memory.notes.planned(&self.snapshot, std::mem::take(&mut plan.groups));
            }
            self.pause = plan.pause.take().or(self.pause.take());
            self.dry |= self.pause.is_some();
            if !self.dry && self.sift(&mut plan.steps) {
                continue;
            }
            self.plans_made += 1;

            // Cached EKS data is enough to find that all is well. Before a write, EKS is read again.
            let must_be_fresh = !plan.steps.is_empty() || plan.lacks_groups;
            if self.snapshot.cached && must_be_fresh && !self.dry {
                return Next::DescribeAgain;
            } else if plan.steps.is_empty() || self.plans_made > MAX_ROUNDS {
                self.last = plan;
                return Next::Done;
            } else if self.dry {
                self.foresee(plan);
            } else if let Some(steps) = self.agreed(plan.steps) {
                return Next::Write(Batch::all(steps));
            }
        }
    }

    /// Of steps that take something away, those on which two reads agree. With none, it asks for
    /// the second read.
    fn agreed(&mut self, mut steps: Vec<Step>) -> Option<Vec<Step>> {
        let earlier = std::mem::take(&mut self.proposed);
        let agrees =
            |step: &Step| !step.write.removes() || earlier.get(&step.key()) == Some(&step.write);
        if !steps.iter().any(agrees) {
            self.proposed = steps.into_iter().map(|step| (step.key(), step.write)).collect();
            self.due = Some(Duration::ZERO);
            return None;
        }
        steps.retain(agrees);
        Some(steps)
    }

    fn foresee(&mut self, mut plan: Plan) {
        if self.found.is_none() {
            self.found = Some((self.snapshot.clone(), plan.tallies));
            self.found_connections = plan.connections;
        }
        self.cautions.append(&mut plan.cautions);
        for step in plan.steps {
            if plan.over_quota.contains(&step.key()) {
                self.journal.history.set_back(&step, Setback::GroupFull);
            } else if matches!(&step.write, Write::Strip(egress) if !egress.was_seen) {
                self.journal.note_absent(step, &mut self.snapshot);
            } else {
                overlay::make_planned_group(&mut self.snapshot, &step);
                self.journal.confirm(step, None, &mut self.snapshot);
            }
        }
    }

    pub fn read(&mut self, snapshot: Snapshot) {
        if self.found.take().is_some() {
            // What a dry run has foreseen rested on the read that this replaces.
            self.journal = Journal::new(&snapshot);
            self.cautions.clear();
            self.found_connections.clear();
        }
        self.snapshot = snapshot;
        self.take_in_read();
    }

    /// If EKS says what the cache did, the read of EC2 that was made for it stands.
    pub fn described(&mut self, cluster: &Cluster) {
        if *self.snapshot.cluster == *cluster {
            self.snapshot.cached = false;
        } else {
            self.due = Some(Duration::ZERO);
        }
    }

    fn take_in_read(&mut self) {
        self.memory.correct(&mut self.snapshot);
        if self.is_fit_to_plan_on() {
            self.journal.learn_from(&mut self.snapshot);
        }
    }

    /// A read that looks short is made again, as EC2's listings can lag behind each other.
    fn is_fit_to_plan_on(&mut self) -> bool {
        if self.snapshot.short.is_some() && self.short_reads < SHORT_READ_RETRIES {
            self.due = Some(lag_pause(self.short_reads));
            self.short_reads += 1;
            return false;
        }
        self.short_reads = 0;
        self.journal.note_doubts(&self.snapshot);
        true
    }

    pub fn fetched(&mut self, fetched: &Fetched) {
        for snapshot in self.found.iter_mut().map(|(it, _)| it).chain([&mut self.snapshot]) {
            match fetched {
                Fetched::Neighbours(all) => snapshot.neighbours = all.clone(),
                Fetched::Census(census) => snapshot.census = census.clone(),
                Fetched::Kubernetes(more) => snapshot.kubernetes.extend(more.clone()),
                Fetched::Surroundings(more) => {
                    snapshot.interfaces = more.interfaces.clone();
                    snapshot.prefix_lists = more.prefix_lists.clone();
                    snapshot.short = snapshot.short.take().or_else(|| more.short.clone());
                }
            }
        }
        if matches!(fetched, Fetched::Surroundings(_)) && self.is_fit_to_plan_on() {
            self.journal.lay_over(&mut self.snapshot);
        }
    }

    /// Those so far, be they made, foreseen or paused.
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.journal.changes()
    }

    /// Takes in the VPC's interfaces and prefix lists once the plan is made. They change no plan, so what
    /// failed is left out.
    pub fn add_surroundings(&mut self, more: Snapshot) {
        if more.doubt().is_some() {
            return;
        }
        for snapshot in self.found.iter_mut().map(|(it, _)| it).chain([&mut self.snapshot]) {
            snapshot.interfaces = more.interfaces.clone();
            snapshot.prefix_lists = more.prefix_lists.clone();
        }
        // It shares its rules with our snapshot, which would otherwise have to copy them.
        drop(more);
        self.journal.lay_over(&mut self.snapshot);
    }

    /// The writes that AWS has confirmed since this was last asked.
    pub fn newly_confirmed(&mut self) -> impl Iterator<Item = Written<'_>> {
        self.journal.newly_confirmed()
    }

    /// Notes the expired rules that this pass leaves open on purpose, so that `reconcile::expiry` leaves them too.
    fn note_what_stays_open(&self) {
        let snapshot = self.found.as_ref().map_or(&self.snapshot, |(found, _)| found);
        let here = (&snapshot.target, &snapshot.cluster.name);
        // While part of the fleet is unread, a name in `paused` can stop this cluster's writes, or those on a
        // neighbour's group, by mistake. That must not keep open a rule that needs no guards.
        let may_be_paused_by_mistake = match &self.pause {
            Some(pause) => pause.is_unconfirmed(),
            None => !self.dry && !snapshot.census.unread.is_empty(),
        };
        let has_the_last_word = |rule: &LiveRule| {
            !may_be_paused_by_mistake
                || Closing::of(&self.config, here, rule, self.now) == Closing::ThroughTheGuards
        };
        let is_left_open = |rule: &&LiveRule| {
            rule.has_expired(self.now)
                && has_the_last_word(rule)
                && !expired::is_another_clusters(&self.config, snapshot, rule)
                && !self.journal.history.could_not_revoke(rule)
        };
        let rules = snapshot.rules.values().flat_map(|rules| rules.iter());
        self.memory.notes.finished(&snapshot.cluster.name, rules.filter(is_left_open));
    }

    /// `failure` is that of a read which ended the rounds early.
    pub fn finish(self, failure: Option<&Failure>) -> Finished {
        if self.intent.planner.closes_expired_rules()
            && failure.is_none()
            && self.last.steps.is_empty()
        {
            self.note_what_stays_open();
        }
        let Self { snapshot, journal, found, found_connections, cautions, last, pause, .. } = self;
        let after_holds = overlay::without_holds(&snapshot, &last)
            .or_else(|| (pause.is_some() && found.is_some()).then(|| snapshot.clone()));
        let Plan { mut findings, steps, tallies, connections, .. } = last;
        let connections = as_found(connections, found_connections, pause.is_some());
        if !steps.is_empty() {
            let left = text::count(steps.len(), "change");
            let message = format!(
                "the rules keep changing: {left} still to make after {MAX_ROUNDS} rounds of writes"
            );
            let fix = "look for another tool that is changing these groups";
            findings.errors.push(Finding::new(Code::NotConverged, message).fix(fix));
        }
        findings.warnings.extend(cautions);
        let early =
            failure.map(|it| it.finding("could not read the cluster, so its pass ended early"));
        let doubts = journal
            .doubts
            .iter()
            .map(|it| it.finding("could not read everything about the cluster"));
        findings.errors.extend(early.into_iter().chain(doubts));

        let failures = failure
            .into_iter()
            .chain(&journal.doubts)
            .chain(snapshot.own_kubernetes().into_iter().flat_map(KubernetesState::failures))
            .chain(journal.history.failed_writes.values())
            .cloned()
            .collect();
        let approved = journal.history.approved.ids();
        let mut changes = journal.into_changes();
        changes.retain(|change| change.is_drift || pause.is_none());
        if let Some(pause) = pause.filter(|_| !changes.is_empty()) {
            findings.held.push(paused_hold(&pause, &std::mem::take(&mut changes)));
        }
        let (state, after) = match found {
            Some(found) => (found, (!changes.is_empty()).then_some(snapshot)),
            None => ((snapshot, tallies), None),
        };
        Finished {
            changes,
            findings,
            state: failure.is_none().then_some(state),
            connections,
            after,
            after_holds,
            failures,
            approved,
        }
    }
}

/// A connection that is ready only after a dry run's writes is not ready now. Both lists are in the same order.
fn as_found(
    mut after: Vec<ConnectionReport>,
    before: Vec<ConnectionReport>,
    is_paused: bool,
) -> Vec<ConnectionReport> {
    for (after, before) in
        after.iter_mut().zip(before).filter(|(after, before)| before.state > after.state)
    {
        *after = before;
        if is_paused && after.state == ConnectionState::Pending {
            (after.code, after.message) =
                (Some(Code::Paused), format!("the cluster is paused, and {}", after.message));
        }
    }
    after
}

fn paused_hold(pause: &Pause, changes: &[Change]) -> Finding {
    let (why, fix) = match pause {
        Pause::Named => (String::new(), "take the cluster out of `paused`"),
        Pause::Similar(entry) => (
            format!(" in case it is meant by `paused`, where {entry}"),
            "correct that name, or take it out",
        ),
    };
    let (count, changes) = (text::count(changes.len(), "change"), text::list(changes, 5));
    let message = format!("the cluster is paused{why}, with {count} waiting: {changes}");
    Finding::new(Code::Paused, message).fix(fix)
}
