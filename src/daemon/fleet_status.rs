//! The latest word on each target, from which the log and the gauges are made.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tracing::info;

use super::finding_log::News;
use super::gauges::{self, DaemonState};
use super::host::StillOpen;
use super::loaded::LoadedConfig;
use super::metrics::{Metrics, PassResult};
use super::region_status::Standing;
use crate::model::{AccountId, ClusterName, Finding, Findings, Region, Target};
use crate::plan::planners::Converge;
use crate::reconcile::{self, Options};
use crate::report::{ClusterReport, RegionReport, Report};

/// Publishing reads the whole fleet's reports, so hundreds of targets must not each cause it.
const PUBLISH_EVERY: Duration = Duration::from_millis(500);

/// How listing the targets went.
#[derive(Default)]
struct Listing {
    findings: Findings,
    fresh: bool,
    last_success: Option<Timestamp>,
}

pub struct Ledger {
    loaded: Arc<LoadedConfig>,
    options: Options,
    leading: bool,
    /// An account that moves to another unit keeps its entry.
    entries: BTreeMap<(AccountId, Region), Standing>,
    listing: Listing,
    /// [`Ledger::is_whole`], as of the last publishing.
    whole: bool,
    /// Names that matched nothing when the whole fleet was last in view.
    unmatched: Findings,
    queue_warning: Option<Finding>,
    /// When the last message came, or it began to listen. `None` without a queue.
    last_event: Option<Timestamp>,
    news: News,
    metrics: Arc<Metrics>,
    dirty: bool,
    next_publish: Instant,
}

impl Ledger {
    pub fn new(loaded: Arc<LoadedConfig>, options: Options, metrics: Arc<Metrics>) -> Self {
        Self {
            loaded,
            options,
            leading: false,
            entries: BTreeMap::new(),
            listing: Listing::default(),
            whole: false,
            unmatched: Findings::default(),
            queue_warning: None,
            last_event: None,
            news: News::default(),
            metrics,
            dirty: true,
            next_publish: Instant::now(),
        }
    }

    /// The options of a pass under the present configuration.
    pub fn options(&self) -> Options {
        let mut options = self.options.clone();
        options.intent.planner = Arc::new(Converge { is_outdated: !self.loaded.is_current });
        options
    }

    pub fn follow(&mut self, loaded: &Arc<LoadedConfig>) {
        if Arc::ptr_eq(&self.loaded, loaded) {
            return;
        }
        let edited = self.loaded.config.rules_that_differ(&loaded.config);
        self.entries.values_mut().for_each(|it| it.reloaded(edited.as_deref()));
        (self.loaded, self.listing.fresh, self.whole) = (loaded.clone(), false, false);
        self.dirty = true;
    }

    /// The clusters of a target that cannot wait for the timer. `None` if all must be listed afresh.
    pub fn needing_a_pass(&mut self, target: &Target) -> Option<BTreeSet<ClusterName>> {
        self.entries.get_mut(&key(target))?.needing_a_pass()
    }

    /// A cluster's pass was under way when the gate closed, so its report does not count.
    pub fn cut_short(&mut self, target: &Target, cluster: &ClusterName) {
        self.update(target, |it| it.cut_short(cluster));
    }

    /// A standby knows nothing of the fleet, and must not export what it once knew.
    pub fn set_leading(&mut self, leading: bool) {
        if self.leading != leading {
            let new = Self::new(self.loaded.clone(), self.options.clone(), self.metrics.clone());
            *self = Self { leading, ..new };
        }
    }

    pub fn targets_listed(&mut self, listing: Result<(Vec<Target>, Findings), Findings>) {
        self.listing.findings = match listing {
            Ok((targets, warnings)) => {
                let entry = |target: &Target| {
                    let mut standing = self
                        .entries
                        .remove(&key(target))
                        .unwrap_or_else(|| Standing::new(target.clone()));
                    standing.target = target.clone();
                    (key(target), standing)
                };
                self.entries = targets.iter().map(entry).collect();
                (self.listing.fresh, self.listing.last_success) = (true, Some(Timestamp::now()));
                warnings
            }
            Err(findings) => {
                self.metrics.passed(PassResult::Error, None);
                findings
            }
        };
        self.dirty = true;
    }

    fn update(&mut self, target: &Target, change: impl FnOnce(&mut Standing)) {
        self.entries.get_mut(&key(target)).map(change);
        self.dirty = true;
    }

    pub fn clusters_listed(
        &mut self,
        target: &Target,
        listed: &[ClusterName],
        selected: &BTreeSet<ClusterName>,
    ) {
        self.update(target, |it| it.listed(listed, selected));
    }

    pub fn done(&mut self, target: &Target, report: &ClusterReport) {
        let (interval, dry_run) = (self.loaded.config.interval, self.options.dry_run);
        self.update(target, |it| it.done(report.clone(), interval, dry_run));
    }

    pub fn expiries(&mut self, target: &Target, expiries: StillOpen) {
        if !expiries.cluster_of_each_rule.is_empty() || !expiries.reports.is_empty() {
            // Grants are closed even where no listing has given the target.
            self.entries.entry(key(target)).or_insert_with(|| Standing::new(target.clone()));
        }
        self.update(target, |it| it.expiries = expiries);
    }

    pub fn ended(&mut self, report: &RegionReport, took: Duration) {
        let findings = || report.clusters.iter().map(|it| &it.findings).chain([&report.findings]);
        let result = if findings().any(|it| !it.errors.is_empty()) {
            PassResult::Error
        } else if findings().any(|it| !it.held.is_empty()) {
            PassResult::Held
        } else {
            PassResult::Success
        };
        self.metrics.passed(result, Some(took));
        if report.listed.is_none() {
            self.update(&report.target, |it| it.not_listed(report.findings.clone()));
        }
    }

    /// `None` when the queue works.
    pub fn queue_stands(&mut self, warning: Option<Finding>) {
        self.dirty |= self.queue_warning != warning;
        self.queue_warning = warning;
    }

    pub fn listening(&mut self) {
        self.last_event.get_or_insert_with(Timestamp::now);
    }

    pub fn event_came(&mut self) {
        (self.last_event, self.dirty) = (Some(Timestamp::now()), true);
    }

    /// Whether every cluster has reported under the present configuration.
    pub fn is_whole(&self) -> bool {
        self.listing.fresh && self.entries.values().all(Standing::is_fresh)
    }

    /// Brings the log and the gauges up to date, unless that was done just now.
    pub fn publish(&mut self) {
        if !self.dirty || Instant::now() < self.next_publish {
            return;
        }
        let (whole, config) = (self.is_whole(), self.loaded.latest());
        let regions = self.entries.values().map(Standing::report).collect();
        let mut report = Report::join(regions);
        if whole && report.regions.iter().all(|region| region.listed.is_some()) {
            self.unmatched =
                reconcile::unmatched(&config, &self.options(), &report.regions, true).findings();
        }
        for findings in [&self.unmatched, &self.listing.findings, &self.loaded.findings] {
            report.findings.extend(findings.clone());
        }
        report.findings.extend(config.findings_of_team_files());
        report.findings.warnings.extend(self.queue_warning.clone());
        report.findings.tidy();

        self.news.update(&report);
        if whole && !self.whole {
            let (held, errors) = (report.findings.held.len(), report.findings.errors.len());
            let (regions, clusters) = (report.regions.len(), report.clusters().count());
            info!(
                regions,
                clusters,
                held,
                errors,
                "first pass done with this configuration; only news follows"
            );
        }
        self.metrics.set_gauges(gauges::of(&DaemonState {
            loaded: &self.loaded,
            dry_run: self.options.dry_run,
            leading: self.leading,
            last_listed: self.listing.last_success,
            last_event: self.last_event,
            regions: self.entries.values().collect(),
            report: &report,
        }));
        (self.whole, self.dirty) = (whole, false);
        self.next_publish = Instant::now() + PUBLISH_EVERY;
    }
}

fn key(target: &Target) -> (AccountId, Region) {
    (target.account.clone(), target.region.clone())
}
