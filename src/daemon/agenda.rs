//! Which clusters of one account and region are due for a pass. Pure: it is told the time.
//!
//! A cluster is in one pass at a time, and is free again as soon as its own part is done. Only a
//! pass for expiries may run beside that one.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::time::Duration;

use jiff::Timestamp;

use super::hint::{Hint, Words};
use super::schedule::{Backoff, Budget, Moment};
use crate::config::Config;
use crate::model::{ClusterName, Phase, Snapshot};
use crate::report::{ClusterReport, RegionReport};

/// Enough for a person's edits in the console, each followed by the event of its repair.
const HINTS_PER_CLUSTER: Budget = Budget::new(6, Duration::from_secs(10));
/// For hints that could be about any cluster. They cost no more than the default interval does.
const HINTS_PER_REGION: Budget = Budget::new(2, Duration::from_secs(30));
/// No event says that a node group which is being created has got its group.
const WHILE_CREATING: Duration = Duration::from_secs(20);
/// How long a pass is left to remove what had expired when it began, before another does.
const HEAD_START: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub moment: Moment,
    pub time: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Errand {
    /// The timer's pass, over every cluster that is free. The number tells it from the next one.
    All(u64),
    /// These have had a hint or a failure.
    Some(BTreeSet<ClusterName>),
    /// In these, the time of some rule is up.
    Expiries(BTreeSet<ClusterName>),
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
    /// Since when it is in a pass.
    busy: Option<Now>,
    is_hinted: bool,
    budget: Budget,
    /// When it is due apart from the timer.
    due: Option<Moment>,
    backoff: Backoff,
    words: Words,
    /// The times on the claims that were last seen, whoever's they are.
    claim_ends: BTreeSet<Timestamp>,
    /// What expired before this has been seen to.
    expired_until: Timestamp,
    is_expiring: bool,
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
            budget: HINTS_PER_REGION,
            clusters: BTreeMap::new(),
        }
    }

    /// When [`Agenda::start`] will next have something, if nothing happens meanwhile.
    pub fn next_due(&self, now: Now) -> Option<Moment> {
        let entries = self.clusters.values();
        let dues = entries.flat_map(|it| [it.pass_due(), it.expiry_due(&self.expiries, now)]);
        dues.chain([self.all_due()]).flatten().min()
    }

    fn all_due(&self) -> Option<Moment> {
        let has_work =
            self.clusters.is_empty() || self.clusters.values().any(|it| it.busy.is_none());
        let timer = self.timer.filter(|_| has_work)?;
        Some(self.asked.map_or(timer, |asked| asked.min(timer)))
    }

    /// Takes a pass that is due. Clusters that are due together are in one, and share its reads.
    pub fn start(&mut self, now: Now) -> Option<Errand> {
        let has_come = |due: Option<Moment>| due.is_some_and(|due| due <= now.moment);
        let mut names = BTreeSet::new();
        for (name, entry) in &mut self.clusters {
            if has_come(entry.expiry_due(&self.expiries, now)) {
                (entry.is_expiring, entry.expired_until) = (true, now.time);
                names.insert(name.clone());
            }
        }
        if !names.is_empty() {
            return Some(Errand::Expiries(names));
        }
        if has_come(self.all_due()) {
            (self.timer, self.asked, self.rounds) = (None, None, self.rounds + 1);
            return Some(Errand::All(self.rounds));
        }
        for (name, entry) in self.clusters.iter_mut().filter(|(_, it)| has_come(it.pass_due())) {
            if entry.is_hinted {
                entry.budget.spend(now.moment);
            }
            entry.begin(now);
            names.insert(name.clone());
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
            Errand::Some(names) | Errand::Expiries(names) => &offered & names,
            Errand::All(_) => {
                self.timer = Some(now.moment + self.interval);
                self.clusters.retain(|name, it| offered.contains(name) || it.busy.is_some());
                offered.retain(|name| {
                    let entry = self.clusters.entry(name.clone()).or_insert_with(Entry::new);
                    entry.busy.is_none().then(|| entry.begin(now)).is_some()
                });
                offered
            }
        }
    }

    pub fn read(&mut self, snapshot: &Snapshot) {
        if let Some(entry) = self.clusters.get_mut(&snapshot.cluster.name) {
            let rules = snapshot.rules.values().flat_map(|rules| rules.iter());
            let claims = rules.flat_map(|rule| rule.tags.claims());
            entry.claim_ends = claims.filter_map(|(_, claim)| claim.end()).collect();
            entry.words = Words::of(snapshot);
        }
    }

    /// One cluster's part of a pass is over.
    pub fn done(&mut self, errand: &Errand, report: &ClusterReport, now: Now) {
        let Some(entry) = self.clusters.get_mut(&report.name) else { return };
        if matches!(errand, Errand::Expiries(_)) {
            return entry.end_expiries();
        }
        let Some(state) = &report.state else { return entry.failed(self.interval, now) };
        if let Some(began) = entry.busy {
            entry.expired_until = entry.expired_until.max(began.time);
        }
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
        self.read(&state.snapshot);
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
            Errand::Some(names) | Errand::Expiries(names) => {
                // The pass did not get to these: its listing failed, or no longer has them.
                for name in
                    names.iter().filter(|name| report.clusters.iter().all(|it| it.name != **name))
                {
                    match self.clusters.get_mut(name) {
                        Some(entry) if matches!(errand, Errand::Expiries(_)) => {
                            entry.end_expiries();
                        }
                        Some(entry) if report.listed.is_none() => entry.failed(self.interval, now),
                        _ => drop(self.clusters.remove(name)),
                    }
                }
            }
        }
    }

    /// Gives the clusters that the hint names, or `None` if it is of no use.
    pub fn hint(&mut self, hint: &Hint, now: Now) -> Option<Vec<ClusterName>> {
        let mut named = Vec::new();
        for (name, entry) in self.clusters.iter_mut().filter(|(_, it)| it.words.are_in(hint)) {
            entry.is_hinted = true;
            named.push(name.clone());
        }
        if named.is_empty() && hint.may_be_new && self.asked.is_none() {
            let moment = self.budget.allows_at().max(now.moment);
            self.budget.spend(moment);
            self.asked = Some(moment);
        }
        if named.is_empty() && hint.may_be_new {
            // Their passes may have read before the event, and the pass over all leaves them out.
            self.hint_the_busy();
        }
        (hint.may_be_new || !named.is_empty()).then_some(named)
    }

    /// Makes every cluster due, and gives their names.
    pub fn hurry(&mut self) -> Vec<ClusterName> {
        self.asked = Some(Moment::ZERO);
        self.hint_the_busy();
        self.clusters.keys().cloned().collect()
    }

    fn hint_the_busy(&mut self) {
        self.clusters.values_mut().for_each(|it| it.is_hinted |= it.busy.is_some());
    }
}

impl Entry {
    fn new() -> Self {
        Self {
            busy: None,
            is_hinted: false,
            budget: HINTS_PER_CLUSTER,
            due: None,
            backoff: Backoff::default(),
            words: Words::default(),
            claim_ends: BTreeSet::new(),
            expired_until: Timestamp::MIN,
            is_expiring: false,
        }
    }

    fn pass_due(&self) -> Option<Moment> {
        let hinted = self.is_hinted.then(|| self.budget.allows_at());
        hinted.into_iter().chain(self.due).min().filter(|_| self.busy.is_none())
    }

    fn expiry_due(&self, of_the_files: &BTreeSet<Timestamp>, now: Now) -> Option<Moment> {
        let next = |times: &BTreeSet<_>| {
            times.range((Excluded(self.expired_until), Unbounded)).next().copied()
        };
        let time = [of_the_files, &self.claim_ends].into_iter().filter_map(next).min()?;
        let due = match self.busy {
            Some(began) if time <= began.time => began.moment + HEAD_START,
            _ => now.moment + time.duration_since(now.time).try_into().unwrap_or(Duration::ZERO),
        };
        (!self.is_expiring).then_some(due)
    }

    fn begin(&mut self, now: Now) {
        (self.busy, self.is_hinted, self.due) = (Some(now), false, None);
    }

    fn end(&mut self, again: Option<Moment>) {
        (self.busy, self.due) = (None, self.due.or(again));
    }

    /// A whole pass follows, which reports what was held, and tries again what failed.
    fn end_expiries(&mut self) {
        (self.is_expiring, self.due) = (false, Some(Moment::ZERO));
    }

    /// A pause that has grown past the interval leaves it to the timer.
    fn failed(&mut self, interval: Duration, now: Now) {
        let pause = self.backoff.failed(interval);
        self.end((pause < interval).then_some(now.moment + pause));
    }
}
