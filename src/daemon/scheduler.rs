//! Which clusters of one account and region are due for a pass. Pure: it is told the time.
//!
//! A cluster is in one pass at a time, and is free again as soon as its own part is done.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::ops::Bound::{Excluded, Unbounded};
use std::time::Duration;

use jiff::Timestamp;

use super::hint::{Hint, Words};
use super::timing::{Backoff, Budget, Moment, Now};
use crate::config::Config;
use crate::model::{ClusterName, Phase, Snapshot};
use crate::report::{ClusterReport, RegionReport};

/// No event says that a node group which is being created has got its group.
const WHILE_CREATING: Duration = Duration::from_secs(20);

/// Enough for a person's edits in the console, each followed by the event of its repair.
fn hints_for_a_cluster() -> Budget {
    Budget::new(const { NonZeroU32::new(6).unwrap() }, Duration::from_secs(10))
}

/// For changes in Kubernetes. A Helm chart makes dozens of objects, and its webhook often comes last.
fn changes_in_a_cluster() -> Budget {
    Budget::new(const { NonZeroU32::new(30).unwrap() }, Duration::from_secs(2))
}

/// For hints that could be about any cluster. They cost no more than the default interval does.
fn hints_for_a_region() -> Budget {
    Budget::new(const { NonZeroU32::new(2).unwrap() }, Duration::from_secs(30))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Errand {
    /// The timer's pass, over every cluster that is free. The number tells it from the next one.
    All(u64),
    /// These have had a hint, a failure or an expiry.
    Some(BTreeSet<ClusterName>),
}

pub struct Agenda {
    interval: Duration,
    /// Those of the files. They count in every cluster.
    expiries: BTreeSet<Timestamp>,
    /// `None` while the timer's pass is listing the clusters.
    timer: Option<Moment>,
    rounds: u64,
    backoff: Backoff,
    /// A pass over all is wanted before the timer's, from this moment.
    asked: Option<Moment>,
    budget: Budget,
    clusters: BTreeMap<ClusterName, Entry>,
}

struct Entry {
    is_busy: bool,
    /// By events from AWS.
    hinted: PassRequest,
    /// By the watches on its API server, or by an edit of a team's files.
    changed: PassRequest,
    /// When it is due apart from the timer.
    due: Option<Moment>,
    backoff: Backoff,
    words: Words,
    /// The times on the claims that were last seen, whoever's they are.
    claim_ends: BTreeSet<Timestamp>,
    /// When its last pass began. That pass saw to what had expired by then.
    last_began: Timestamp,
}

/// Whether a pass has been asked for, with a limit on how often that starts one.
struct PassRequest {
    /// The earliest moment at which the budget may allow the pass. `None` if none is asked for.
    from: Option<Moment>,
    budget: Budget,
}

impl PassRequest {
    fn ask(&mut self) {
        self.from.get_or_insert(Moment::ZERO);
    }

    /// Whether it starts a pass now. If the budget is spent, it is put off.
    fn try_start(&mut self, now: Moment) -> bool {
        if self.from.is_none_or(|from| from > now) {
            return false;
        }
        self.from = self.budget.spend(now).err();
        self.from.is_none()
    }
}

impl Agenda {
    /// The first pass is due at once.
    pub fn new(config: &Config) -> Self {
        Self {
            interval: config.interval,
            expiries: config.rules.iter().filter_map(|rule| rule.expires).collect(),
            timer: Some(Moment::ZERO),
            rounds: 0,
            backoff: Backoff::default(),
            asked: None,
            budget: hints_for_a_region(),
            clusters: BTreeMap::new(),
        }
    }

    /// Goes on under a configuration that differs in some rules at the most. The `touched` clusters are
    /// due at once, and so are those whose pass was cut short.
    pub fn resume(&mut self, config: &Config, touched: &BTreeSet<ClusterName>) {
        self.expiries = Self::new(config).expiries;
        self.timer.get_or_insert(Moment::ZERO);
        for (name, entry) in &mut self.clusters {
            if touched.contains(name) || entry.is_busy {
                (entry.is_busy, entry.due) = (false, Some(Moment::ZERO));
            }
        }
    }

    /// When [`Agenda::start`] will next have something, if nothing happens meanwhile.
    pub fn next_due(&self, now: Now) -> Option<Moment> {
        let entries = self.clusters.values();
        let dues = entries.flat_map(|it| [it.pass_due(), it.expiry_due(&self.expiries, now)]);
        dues.chain([self.all_due()]).flatten().min()
    }

    fn all_due(&self) -> Option<Moment> {
        let has_work = self.clusters.is_empty() || self.clusters.values().any(|it| !it.is_busy);
        let timer = self.timer.filter(|_| has_work)?;
        Some(self.asked.map_or(timer, |asked| asked.min(timer)))
    }

    /// Takes a pass that is due. Clusters that are due together are in one, and share its reads.
    pub fn start(&mut self, now: Now) -> Option<Errand> {
        let has_come = |due: Option<Moment>| due.is_some_and(|due| due <= now.moment);
        for entry in self.clusters.values_mut() {
            if has_come(entry.expiry_due(&self.expiries, now)) {
                entry.due = Some(now.moment);
            }
        }
        if has_come(self.all_due())
            && !has_come(self.timer)
            && let Err(later) = self.budget.spend(now.moment)
        {
            self.asked = Some(later);
        }
        if has_come(self.all_due()) {
            (self.timer, self.asked, self.rounds) = (None, None, self.rounds + 1);
            return Some(Errand::All(self.rounds));
        }
        let mut names = BTreeSet::new();
        for (name, entry) in self.clusters.iter_mut().filter(|(_, it)| has_come(it.pass_due())) {
            if has_come(entry.due)
                || entry.changed.try_start(now.moment)
                || entry.hinted.try_start(now.moment)
            {
                entry.begin(now);
                names.insert(name.clone());
            }
        }
        (!names.is_empty()).then_some(Errand::Some(names))
    }

    /// Of the clusters that a pass has found, those that it is to work on.
    pub fn choose(
        &mut self,
        errand: &Errand,
        mut offered: BTreeSet<ClusterName>,
        now: Now,
    ) -> BTreeSet<ClusterName> {
        match errand {
            Errand::Some(names) => &offered & names,
            Errand::All(_) => {
                self.timer = Some(now.moment + self.interval);
                self.clusters.retain(|name, it| offered.contains(name) || it.is_busy);
                offered.retain(|name| {
                    let entry = self.clusters.entry(name.clone()).or_insert_with(Entry::new);
                    (!entry.is_busy).then(|| entry.begin(now)).is_some()
                });
                offered
            }
        }
    }

    pub fn read(&mut self, config: &Config, snapshot: &Snapshot) {
        if let Some(entry) = self.clusters.get_mut(&snapshot.cluster.name) {
            let rules = snapshot.rules.values().flat_map(|rules| rules.iter());
            let claims = rules.flat_map(|rule| rule.tags.claims());
            entry.claim_ends = claims.filter_map(|(_, claim)| claim.end()).collect();
            entry.words = Words::of(config, snapshot);
        }
    }

    /// One cluster's part of a pass is over.
    pub fn done(&mut self, config: &Config, report: &ClusterReport, now: Now) {
        let Some(entry) = self.clusters.get_mut(&report.name) else { return };
        let Some(state) = &report.state else { return entry.failed(self.interval, now) };
        if report.findings.errors.is_empty() {
            let cluster = &state.snapshot.cluster;
            let mut phases = cluster.node_groups.iter().map(|it| it.phase).chain([cluster.phase]);
            let is_creating =
                phases.any(|it| it == Phase::Creating) && WHILE_CREATING < self.interval;
            entry.end(is_creating.then_some(now.moment + WHILE_CREATING));
            entry.backoff.reset();
        } else {
            entry.failed(self.interval, now);
        }
        self.read(config, &state.snapshot);
    }

    /// The whole pass is over.
    pub fn ended(&mut self, errand: &Errand, report: &RegionReport, now: Now) {
        match errand {
            Errand::All(round) if *round == self.rounds => {
                let mut clusters = report.clusters.iter();
                let has_worked = report.listed.is_some()
                    && (report.clusters.is_empty() || clusters.any(|it| it.state.is_some()));
                let pause = if has_worked {
                    self.backoff.reset();
                    self.interval
                } else {
                    self.backoff.failed(self.interval)
                };
                self.timer = Some(now.moment + pause);
            }
            Errand::All(_) => {}
            Errand::Some(names) => {
                // The pass did not get to these: its listing failed, or no longer has them.
                for name in
                    names.iter().filter(|name| report.clusters.iter().all(|it| it.name != **name))
                {
                    match self.clusters.get_mut(name) {
                        Some(entry) if report.listed.is_none() => entry.failed(self.interval, now),
                        _ => drop(self.clusters.remove(name)),
                    }
                }
            }
        }
    }

    /// Gives the clusters that the hint names, or `None` if it is of no use.
    pub fn hint(&mut self, hint: &Hint) -> Option<Vec<ClusterName>> {
        let mut named = Vec::new();
        for (name, entry) in self.clusters.iter_mut().filter(|(_, it)| it.words.are_in(hint)) {
            entry.hinted.ask();
            named.push(name.clone());
        }
        if named.is_empty() && hint.may_be_new {
            self.asked.get_or_insert(Moment::ZERO);
            // Their passes may have read before the event, and the pass over all leaves them out.
            self.hint_the_busy();
        }
        (hint.may_be_new || !named.is_empty()).then_some(named)
    }

    /// Something has changed for these clusters, in their API servers or in a team's files.
    pub fn changed(&mut self, is_meant: impl Fn(&ClusterName) -> bool) {
        for (_, entry) in self.clusters.iter_mut().filter(|(name, _)| is_meant(name)) {
            entry.changed.ask();
        }
    }

    /// Makes every cluster due, and gives their names.
    pub fn hurry(&mut self) -> Vec<ClusterName> {
        (self.asked, self.budget) = (Some(Moment::ZERO), hints_for_a_region());
        self.hint_the_busy();
        self.clusters.keys().cloned().collect()
    }

    fn hint_the_busy(&mut self) {
        for entry in self.clusters.values_mut().filter(|entry| entry.is_busy) {
            entry.hinted.ask();
        }
    }
}

impl Entry {
    fn new() -> Self {
        Self {
            is_busy: false,
            hinted: PassRequest { from: None, budget: hints_for_a_cluster() },
            changed: PassRequest { from: None, budget: changes_in_a_cluster() },
            due: None,
            backoff: Backoff::default(),
            words: Words::default(),
            claim_ends: BTreeSet::new(),
            last_began: Timestamp::MIN,
        }
    }

    fn pass_due(&self) -> Option<Moment> {
        [self.hinted.from, self.changed.from, self.due]
            .into_iter()
            .flatten()
            .min()
            .filter(|_| !self.is_busy)
    }

    /// A pass judges the expired rules that need the guards, and brings the metrics up to date.
    fn expiry_due(&self, of_the_files: &BTreeSet<Timestamp>, now: Now) -> Option<Moment> {
        let next = |times: &BTreeSet<_>| {
            times.range((Excluded(self.last_began), Unbounded)).next().copied()
        };
        let time = [of_the_files, &self.claim_ends].into_iter().filter_map(next).min()?;
        let wait = time.duration_since(now.time).try_into().unwrap_or(Duration::ZERO);
        (!self.is_busy).then_some(now.moment + wait)
    }

    fn begin(&mut self, now: Now) {
        (self.is_busy, self.last_began) = (true, now.time);
        (self.hinted.from, self.changed.from, self.due) = (None, None, None);
    }

    fn end(&mut self, again: Option<Moment>) {
        (self.is_busy, self.due) = (false, self.due.or(again));
    }

    /// A pause that has grown past the interval leaves it to the timer.
    fn failed(&mut self, interval: Duration, now: Now) {
        let pause = self.backoff.failed(interval);
        self.end((pause < interval).then_some(now.moment + pause));
    }
}
