//! The latest word on each target, from which the log and the gauges are made.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tracing::info;

use super::fights::Fights;
use super::gauges::{self, DaemonState};
use super::metrics::{Metrics, PassResult};
use super::news::News;
use super::reload::LoadedConfig;
use crate::model::{AccountId, Findings, Region, Target};
use crate::reconcile::{self, Options};
use crate::report::{RegionReport, Report};

/// Publishing reads the whole fleet's reports, so hundreds of targets must not each cause it.
const PUBLISH_EVERY: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Entry {
    report: Option<RegionReport>,
    /// Whether the report was made under the present configuration.
    fresh: bool,
    last_success: Option<Timestamp>,
    fights: Fights,
}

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
    entries: BTreeMap<(AccountId, Region), Entry>,
    listing: Listing,
    /// Whether every target has reported under the present configuration, as of the last publishing.
    whole: bool,
    /// Names that matched nothing when the whole fleet was last in view.
    unmatched: Findings,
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
            news: News::default(),
            metrics,
            dirty: true,
            next_publish: Instant::now(),
        }
    }

    /// The options of a pass under the present configuration.
    pub fn options(&self) -> Options {
        let mut options = self.options.clone();
        options.intent.goal = self.loaded.goal();
        options
    }

    pub fn follow(&mut self, loaded: &Arc<LoadedConfig>) {
        if Arc::ptr_eq(&self.loaded, loaded) {
            return;
        }
        for entry in self.entries.values_mut() {
            entry.fresh = false;
            // Writing a rule again after an edit is no fight.
            if !Arc::ptr_eq(&self.loaded.config, &loaded.config) {
                entry.fights = Fights::default();
            }
        }
        (self.loaded, self.listing.fresh, self.whole) = (loaded.clone(), false, false);
        self.dirty = true;
    }

    /// A standby knows nothing of the fleet, and must not export what it once knew.
    pub fn set_leading(&mut self, leading: bool) {
        if self.leading != leading {
            let new = Self::new(self.loaded.clone(), self.options.clone(), self.metrics.clone());
            *self = Self { leading, ..new };
        }
    }

    pub fn listed(&mut self, listing: Result<(Vec<Target>, Findings), Findings>) {
        self.listing.findings = match listing {
            Ok((targets, warnings)) => {
                let entry = |key| {
                    let entry = self.entries.remove(&key).unwrap_or_default();
                    (key, entry)
                };
                self.entries = targets.iter().map(key).map(entry).collect();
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

    pub fn passed(&mut self, mut report: RegionReport, took: Duration) {
        let result = if findings_of(&report).any(|findings| !findings.errors.is_empty()) {
            PassResult::Error
        } else if findings_of(&report).any(|findings| !findings.held.is_empty()) {
            PassResult::Held
        } else {
            PassResult::Success
        };
        self.count_changes(&report);
        self.metrics.passed(result, Some(took));

        let Some(entry) = self.entries.get_mut(&key(&report.target)) else { return };
        if let Some(earlier) = entry.report.take() {
            fill_gaps(&mut report, earlier);
        }
        if !self.options.dry_run {
            entry.fights.record(&report, self.loaded.config.interval, Instant::now());
            report.findings.warnings.extend(entry.fights.findings(&report.target));
            // What is left in a kept report is what is still to be done.
            for cluster in &mut report.clusters {
                cluster.changes = Vec::new();
            }
        }
        if result != PassResult::Error {
            entry.last_success = Some(Timestamp::now());
        }
        (entry.report, entry.fresh, self.dirty) = (Some(report), true, true);
    }

    /// A pass that the gate closed on. Its writes happened, but its errors are the daemon's doing.
    pub fn cut_short(&self, report: &RegionReport) {
        self.count_changes(report);
    }

    fn count_changes(&self, report: &RegionReport) {
        if !self.options.dry_run {
            let changes = report.clusters.iter().flat_map(|cluster| &cluster.changes);
            changes.for_each(|change| self.metrics.changed(change.action));
        }
    }

    /// Brings the log and the gauges up to date, unless that was done just now.
    pub fn publish(&mut self) {
        if !self.dirty || Instant::now() < self.next_publish {
            return;
        }
        let whole = self.listing.fresh && self.entries.values().all(|entry| entry.fresh);
        let regions = self.entries.values().filter_map(|entry| entry.report.clone()).collect();
        let mut report = Report::join(regions);
        if whole && report.regions.iter().all(|region| region.listed.is_some()) {
            self.unmatched =
                reconcile::unmatched(&self.loaded.config, &self.options(), &report.regions, true);
        }
        for findings in [&self.unmatched, &self.listing.findings, &self.loaded.findings] {
            report.findings.extend(findings.clone());
        }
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
        let successes = self.entries.iter().map(|(key, entry)| (key, entry.last_success));
        self.metrics.set_gauges(gauges::of(&DaemonState {
            loaded: &self.loaded,
            dry_run: self.options.dry_run,
            leading: self.leading,
            last_listed: self.listing.last_success,
            successes: successes.collect(),
            report: &report,
        }));
        (self.whole, self.dirty) = (whole, false);
        self.next_publish = Instant::now() + PUBLISH_EVERY;
    }
}

fn key(target: &Target) -> (AccountId, Region) {
    (target.account.clone(), target.region.clone())
}

pub fn findings_of(report: &RegionReport) -> impl Iterator<Item = &Findings> {
    report.clusters.iter().map(|cluster| &cluster.findings).chain([&report.findings])
}

/// A hold has not ended just because its cluster could not be read: what was last known stands.
fn fill_gaps(report: &mut RegionReport, earlier: RegionReport) {
    for mut known in earlier.clusters {
        let now = report.clusters.iter_mut().find(|cluster| cluster.name == known.name);
        known.findings.errors.clear();
        match now {
            Some(now) if now.state.is_none() => {
                known.findings.extend(std::mem::take(&mut now.findings));
                known.findings.tidy();
                (now.findings, now.state) = (known.findings, known.state);
                if now.changes.is_empty() {
                    now.changes = known.changes;
                }
            }
            None if report.listed.is_none() => report.clusters.push(known),
            _ => {}
        }
    }
}
