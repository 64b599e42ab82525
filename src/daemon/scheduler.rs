//! Decides when each cluster of one account and region is due for a pass. It reads no clock:
//! callers pass in the time.
//!
//! A cluster is in at most one pass at a time. It can join another as soon as its own work is done,
//! even if the rest of its pass is still running.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::ops::Bound::{Excluded, Unbounded};
use std::time::Duration;

use jiff::Timestamp;

use super::hint::{ClusterIdentifiers, Hint};
use super::timing::{Backoff, Moment, Now, RateLimit};
use crate::config::Config;
use crate::model::{ClusterName, Phase, Snapshot};
use crate::report::{ClusterReport, RegionReport};

/// AWS sends no event when a new node group gets its security group, so the daemon polls for it.
const POLL_WHILE_CREATING: Duration = Duration::from_secs(20);

/// Limits the passes that AWS events can start for one cluster. The burst covers a few edits in the
/// console, each of which causes a second event when nodegate repairs it.
fn cluster_event_limit() -> RateLimit {
    RateLimit::new(const { NonZeroU32::new(6).unwrap() }, Duration::from_secs(10))
}

/// Limits the passes that Kubernetes changes can start for one cluster. The burst is large because
/// a Helm chart creates dozens of objects, and its webhook often comes last.
fn cluster_change_limit() -> RateLimit {
    RateLimit::new(const { NonZeroU32::new(30).unwrap() }, Duration::from_secs(2))
}

/// Limits the full passes that are started by events which name no known cluster. At this rate they
/// cost no more than the default `interval` does.
fn region_event_limit() -> RateLimit {
    RateLimit::new(const { NonZeroU32::new(2).unwrap() }, Duration::from_secs(30))
}

/// Which clusters a pass covers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PassScope {
    /// A full pass, over every cluster that is not already in a pass. Full passes are numbered, so
    /// that a slow one cannot reschedule the timer after a later one has started.
    All(u64),
    /// Only these clusters, because of an event, a change, a retry or an expiry.
    Clusters(BTreeSet<ClusterName>),
}

pub struct Scheduler {
    interval: Duration,
    /// The `expires` times of the configuration's rules. Each one makes every cluster due.
    rule_expiries: BTreeSet<Timestamp>,
    /// When the timer starts the next full pass. `None` while a full pass is listing the clusters.
    next_full_pass: Option<Moment>,
    full_pass_count: u64,
    backoff: Backoff,
    /// When to start a full pass ahead of the timer, if an event or SIGHUP has asked for one.
    early_full_pass: Option<Moment>,
    /// Limits how often `early_full_pass` is honoured.
    limit: RateLimit,
    clusters: BTreeMap<ClusterName, ClusterSchedule>,
}

struct ClusterSchedule {
    /// The cluster is in a pass now.
    is_busy: bool,
    /// A pass requested by an event from AWS.
    for_event: PassRequest,
    /// A pass requested by a Kubernetes watch, or by an edit of a team's files.
    for_change: PassRequest,
    /// When a pass is due regardless of the rate limits: for a retry, an expiry, a reload, or a
    /// node group that is being created.
    due: Option<Moment>,
    backoff: Backoff,
    identifiers: ClusterIdentifiers,
    /// The expiry times of the claims that the last pass saw, including other owners' claims.
    claim_expiries: BTreeSet<Timestamp>,
    /// The last pass dealt with everything that had expired before this time.
    last_pass_started: Timestamp,
}

/// A pending request for a pass, and a limit on how often such requests are granted.
struct PassRequest {
    /// The earliest moment at which the limit may allow the pass. `None` if no pass is requested.
    not_before: Option<Moment>,
    limit: RateLimit,
}

impl PassRequest {
    fn request(&mut self) {
        self.not_before.get_or_insert(Moment::ZERO);
    }

    /// Returns whether the requested pass may start now. If the limit is reached, the request waits
    /// until the limit allows it.
    fn try_start(&mut self, now: Moment) -> bool {
        if self.not_before.is_none_or(|not_before| not_before > now) {
            return false;
        }
        self.not_before = self.limit.try_acquire(now).err();
        self.not_before.is_none()
    }
}

impl Scheduler {
    /// The first pass is due at once.
    pub fn new(config: &Config) -> Self {
        Self {
            interval: config.interval,
            rule_expiries: config.rules.iter().filter_map(|rule| rule.expires).collect(),
            next_full_pass: Some(Moment::ZERO),
            full_pass_count: 0,
            backoff: Backoff::default(),
            early_full_pass: None,
            limit: region_event_limit(),
            clusters: BTreeMap::new(),
        }
    }

    /// Continues after a reload that changed nothing but rules. The `affected` clusters are due at
    /// once, and so are those whose pass the reload interrupted.
    pub fn resume(&mut self, config: &Config, affected: &BTreeSet<ClusterName>) {
        self.rule_expiries = Self::new(config).rule_expiries;
        self.next_full_pass.get_or_insert(Moment::ZERO);
        for (name, schedule) in &mut self.clusters {
            if affected.contains(name) || schedule.is_busy {
                (schedule.is_busy, schedule.due) = (false, Some(Moment::ZERO));
            }
        }
    }

    /// When [`Scheduler::start`] will next return a pass, unless something happens before then.
    pub fn next_due(&self, now: Now) -> Option<Moment> {
        let schedules = self.clusters.values();
        let dues = schedules.flat_map(|schedule| {
            [schedule.pass_due(), schedule.expiry_due(&self.rule_expiries, now)]
        });
        dues.chain([self.full_pass_due()]).flatten().min()
    }

    fn full_pass_due(&self) -> Option<Moment> {
        let has_work =
            self.clusters.is_empty() || self.clusters.values().any(|schedule| !schedule.is_busy);
        if !has_work {
            return None;
        }
        let by_timer = self.next_full_pass?;
        Some(self.early_full_pass.map_or(by_timer, |early| early.min(by_timer)))
    }

    /// Returns a pass that is due, and records that it has started. Clusters that are due at the
    /// same time get one pass, so that they share its reads.
    pub fn start(&mut self, now: Now) -> Option<PassScope> {
        let is_due = |due: Option<Moment>| due.is_some_and(|due| due <= now.moment);
        for schedule in self.clusters.values_mut() {
            if is_due(schedule.expiry_due(&self.rule_expiries, now)) {
                schedule.due = Some(now.moment);
            }
        }
        // A full pass that is ahead of the timer is subject to the rate limit.
        if is_due(self.full_pass_due())
            && !is_due(self.next_full_pass)
            && let Err(later) = self.limit.try_acquire(now.moment)
        {
            self.early_full_pass = Some(later);
        }
        if is_due(self.full_pass_due()) {
            self.next_full_pass = None;
            self.early_full_pass = None;
            self.full_pass_count += 1;
            return Some(PassScope::All(self.full_pass_count));
        }
        let mut names = BTreeSet::new();
        for (name, schedule) in
            self.clusters.iter_mut().filter(|(_, schedule)| is_due(schedule.pass_due()))
        {
            if is_due(schedule.due)
                || schedule.for_change.try_start(now.moment)
                || schedule.for_event.try_start(now.moment)
            {
                schedule.begin(now);
                names.insert(name.clone());
            }
        }
        (!names.is_empty()).then_some(PassScope::Clusters(names))
    }

    /// Called once a pass has listed the clusters. Returns the `selected` ones that it should work
    /// on.
    pub fn choose(
        &mut self,
        scope: &PassScope,
        mut selected: BTreeSet<ClusterName>,
        now: Now,
    ) -> BTreeSet<ClusterName> {
        match scope {
            PassScope::Clusters(names) => &selected & names,
            PassScope::All(_) => {
                self.next_full_pass = Some(now.moment + self.interval);
                self.clusters.retain(|name, schedule| selected.contains(name) || schedule.is_busy);
                selected.retain(|name| {
                    let schedule =
                        self.clusters.entry(name.clone()).or_insert_with(ClusterSchedule::new);
                    if schedule.is_busy {
                        return false;
                    }
                    schedule.begin(now);
                    true
                });
                selected
            }
        }
    }

    /// Learns from a snapshot when the cluster's claims expire, and which ids an event about it may
    /// contain.
    pub fn record_snapshot(&mut self, config: &Config, snapshot: &Snapshot) {
        if let Some(schedule) = self.clusters.get_mut(&snapshot.cluster.name) {
            let rules = snapshot.rules.values().flat_map(|rules| rules.iter());
            let claims = rules.flat_map(|rule| rule.tags.claims());
            schedule.claim_expiries = claims.filter_map(|(_, claim)| claim.end()).collect();
            schedule.identifiers = ClusterIdentifiers::of(config, snapshot);
        }
    }

    /// Called when a pass has finished with one cluster.
    pub fn cluster_finished(&mut self, config: &Config, report: &ClusterReport, now: Now) {
        let Some(schedule) = self.clusters.get_mut(&report.name) else { return };
        let Some(state) = &report.state else { return schedule.failed(self.interval, now) };
        if report.findings.errors.is_empty() {
            let cluster = &state.snapshot.cluster;
            let mut phases =
                cluster.node_groups.iter().map(|group| group.phase).chain([cluster.phase]);
            let is_creating =
                phases.any(|phase| phase == Phase::Creating) && POLL_WHILE_CREATING < self.interval;
            schedule.end(is_creating.then_some(now.moment + POLL_WHILE_CREATING));
            schedule.backoff.reset();
        } else {
            schedule.failed(self.interval, now);
        }
        self.record_snapshot(config, &state.snapshot);
    }

    /// Called when a pass has finished with all its clusters.
    pub fn pass_finished(&mut self, scope: &PassScope, report: &RegionReport, now: Now) {
        match scope {
            PassScope::All(round) if *round == self.full_pass_count => {
                let mut clusters = report.clusters.iter();
                let succeeded = report.listed.is_some()
                    && (report.clusters.is_empty()
                        || clusters.any(|cluster| cluster.state.is_some()));
                let pause = if succeeded {
                    self.backoff.reset();
                    self.interval
                } else {
                    self.backoff.next_delay(self.interval)
                };
                self.next_full_pass = Some(now.moment + pause);
            }
            PassScope::All(_) => {}
            PassScope::Clusters(names) => {
                // The pass never reached these clusters. Retry them if listing the clusters failed.
                // Otherwise they are no longer selected, so forget them.
                for name in names
                    .iter()
                    .filter(|name| report.clusters.iter().all(|cluster| cluster.name != **name))
                {
                    match self.clusters.get_mut(name) {
                        Some(schedule) if report.listed.is_none() => {
                            schedule.failed(self.interval, now);
                        }
                        _ => drop(self.clusters.remove(name)),
                    }
                }
            }
        }
    }

    /// Requests the passes that an event calls for. Returns the known clusters that it mentions, or
    /// `None` if it was ignored.
    pub fn handle_hint(&mut self, hint: &Hint) -> Option<Vec<ClusterName>> {
        let mut named = Vec::new();
        for (name, schedule) in
            self.clusters.iter_mut().filter(|(_, schedule)| schedule.identifiers.appear_in(hint))
        {
            schedule.for_event.request();
            named.push(name.clone());
        }
        if named.is_empty() && hint.may_be_new {
            self.early_full_pass.get_or_insert(Moment::ZERO);
            // The full pass will skip busy clusters, whose current pass may have read AWS before
            // the event.
            self.request_pass_for_busy_clusters();
        }
        (hint.may_be_new || !named.is_empty()).then_some(named)
    }

    /// Requests a pass for each affected cluster, after a change in Kubernetes or in a team's
    /// files.
    pub fn handle_change(&mut self, is_affected: impl Fn(&ClusterName) -> bool) {
        for (_, schedule) in self.clusters.iter_mut().filter(|(name, _)| is_affected(name)) {
            schedule.for_change.request();
        }
    }

    /// Makes every cluster due at once, and returns their names.
    pub fn resync(&mut self) -> Vec<ClusterName> {
        (self.early_full_pass, self.limit) = (Some(Moment::ZERO), region_event_limit());
        self.request_pass_for_busy_clusters();
        self.clusters.keys().cloned().collect()
    }

    fn request_pass_for_busy_clusters(&mut self) {
        for schedule in self.clusters.values_mut().filter(|schedule| schedule.is_busy) {
            schedule.for_event.request();
        }
    }
}

impl ClusterSchedule {
    fn new() -> Self {
        Self {
            is_busy: false,
            for_event: PassRequest { not_before: None, limit: cluster_event_limit() },
            for_change: PassRequest { not_before: None, limit: cluster_change_limit() },
            due: None,
            backoff: Backoff::default(),
            identifiers: ClusterIdentifiers::default(),
            claim_expiries: BTreeSet::new(),
            last_pass_started: Timestamp::MIN,
        }
    }

    fn pass_due(&self) -> Option<Moment> {
        if self.is_busy {
            return None;
        }
        [self.for_event.not_before, self.for_change.not_before, self.due]
            .into_iter()
            .flatten()
            .min()
    }

    /// When the next expiry makes this cluster due. The expiry loop closes most rules, but a pass
    /// is still needed to run the guards on the others and to update the metrics.
    fn expiry_due(&self, rule_expiries: &BTreeSet<Timestamp>, now: Now) -> Option<Moment> {
        let next = |times: &BTreeSet<_>| {
            times.range((Excluded(self.last_pass_started), Unbounded)).next().copied()
        };
        let time = [rule_expiries, &self.claim_expiries].into_iter().filter_map(next).min()?;
        let wait = time.duration_since(now.time).try_into().unwrap_or(Duration::ZERO);
        (!self.is_busy).then_some(now.moment + wait)
    }

    fn begin(&mut self, now: Now) {
        (self.is_busy, self.last_pass_started) = (true, now.time);
        (self.for_event.not_before, self.for_change.not_before, self.due) = (None, None, None);
    }

    fn end(&mut self, next_due: Option<Moment>) {
        (self.is_busy, self.due) = (false, self.due.or(next_due));
    }

    /// Schedules a retry, unless the delay has grown so long that the next full pass comes first.
    fn failed(&mut self, interval: Duration, now: Now) {
        let pause = self.backoff.next_delay(interval);
        self.end((pause < interval).then_some(now.moment + pause));
    }
}
