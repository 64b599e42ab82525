//! The latest results from every account and region. The log of findings and the gauges are derived
//! from them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tracing::info;

use super::finding_log::FindingLog;
use super::gauges::{self, DaemonState};
use super::host::OpenExpiredRules;
use super::loaded::LoadedConfig;
use super::metrics::{Metrics, PassResult};
use super::region_key::RegionKey;
use super::region_status::RegionStatus;
use crate::model::{ClusterName, Finding, Findings, Target};
use crate::plan::planners::Converge;
use crate::reconcile::{self, Options};
use crate::report::{ClusterReport, RegionReport, Report};

/// Publishing reads every report in the fleet, so it is limited to this rate instead of running
/// after each of hundreds of passes.
const PUBLISH_EVERY: Duration = Duration::from_millis(500);

/// The outcome of listing the accounts and regions.
#[derive(Default)]
struct TargetListing {
    findings: Findings,
    /// A listing has succeeded under the current configuration.
    is_fresh: bool,
    last_success: Option<Timestamp>,
}

pub struct FleetStatus {
    loaded: Arc<LoadedConfig>,
    options: Options,
    leading: bool,
    regions: BTreeMap<RegionKey, RegionStatus>,
    listing: TargetListing,
    /// What [`FleetStatus::is_complete`] returned when the status was last published.
    was_complete: bool,
    /// Names in the configuration that matched nothing, as of the last time that every region had
    /// been read.
    unmatched: Findings,
    queue_warning: Option<Finding>,
    /// When the last message arrived, or else when polling began. `None` without a queue.
    last_event: Option<Timestamp>,
    finding_log: FindingLog,
    metrics: Arc<Metrics>,
    /// Something has changed since the status was last published.
    dirty: bool,
    next_publish: Instant,
}

impl FleetStatus {
    pub fn new(loaded: Arc<LoadedConfig>, options: Options, metrics: Arc<Metrics>) -> Self {
        Self {
            loaded,
            options,
            leading: false,
            regions: BTreeMap::new(),
            listing: TargetListing::default(),
            was_complete: false,
            unmatched: Findings::default(),
            queue_warning: None,
            last_event: None,
            finding_log: FindingLog::default(),
            metrics,
            dirty: true,
            next_publish: Instant::now(),
        }
    }

    /// The options for a pass. While the files are invalid, passes remove only expired rules.
    pub fn options(&self) -> Options {
        let mut options = self.options.clone();
        options.intent.planner = Arc::new(Converge { is_outdated: !self.loaded.is_current });
        options
    }

    /// Switches to a reloaded configuration, and marks the clusters that it affects as stale.
    pub fn set_config(&mut self, loaded: &Arc<LoadedConfig>) {
        if Arc::ptr_eq(&self.loaded, loaded) {
            return;
        }
        let edited = self.loaded.config.rules_that_differ(&loaded.config);
        self.regions.values_mut().for_each(|region| region.reloaded(edited.as_deref()));
        (self.loaded, self.listing.is_fresh, self.was_complete) = (loaded.clone(), false, false);
        self.dirty = true;
    }

    /// The clusters of a target that need a pass right after a reload. `None` means a full pass.
    pub fn needing_a_pass(&mut self, target: &Target) -> Option<BTreeSet<ClusterName>> {
        self.regions.get_mut(&RegionKey::of(target))?.needing_a_pass()
    }

    /// Records that the gate closed during a cluster's pass, so that the cluster gets another.
    pub fn mark_interrupted(&mut self, target: &Target, cluster: &ClusterName) {
        self.update(target, |region| region.mark_interrupted(cluster));
    }

    /// Forgets everything when leadership changes, so that a standby does not export stale gauges.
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
                    let mut status = self
                        .regions
                        .remove(&RegionKey::of(target))
                        .unwrap_or_else(|| RegionStatus::new(target.clone()));
                    status.target = target.clone();
                    (RegionKey::of(target), status)
                };
                self.regions = targets.iter().map(entry).collect();
                (self.listing.is_fresh, self.listing.last_success) = (true, Some(Timestamp::now()));
                warnings
            }
            Err(findings) => {
                self.metrics.record_pass(PassResult::Error, None);
                findings
            }
        };
        self.dirty = true;
    }

    fn update(&mut self, target: &Target, change: impl FnOnce(&mut RegionStatus)) {
        if let Some(region) = self.regions.get_mut(&RegionKey::of(target)) {
            change(region);
        }
        self.dirty = true;
    }

    pub fn clusters_listed(
        &mut self,
        target: &Target,
        listed: &[ClusterName],
        selected: &BTreeSet<ClusterName>,
    ) {
        self.update(target, |region| region.clusters_listed(listed, selected));
    }

    pub fn cluster_finished(&mut self, target: &Target, report: &ClusterReport) {
        let (interval, dry_run) = (self.loaded.config.interval, self.options.dry_run);
        self.update(target, |region| region.cluster_finished(report.clone(), interval, dry_run));
    }

    pub fn set_open_expired_rules(&mut self, target: &Target, expiries: OpenExpiredRules) {
        if !expiries.cluster_of_each_rule.is_empty() || !expiries.reports.is_empty() {
            // Grants are closed even when the accounts cannot be listed, so the region may have no
            // entry yet.
            self.regions
                .entry(RegionKey::of(target))
                .or_insert_with(|| RegionStatus::new(target.clone()));
        }
        self.update(target, |region| region.expiries = expiries);
    }

    pub fn pass_finished(&mut self, report: &RegionReport, took: Duration) {
        let findings =
            || report.clusters.iter().map(|cluster| &cluster.findings).chain([&report.findings]);
        let result = if findings().any(|findings| !findings.errors.is_empty()) {
            PassResult::Error
        } else if findings().any(|findings| !findings.held.is_empty()) {
            PassResult::Held
        } else {
            PassResult::Success
        };
        self.metrics.record_pass(result, Some(took));
        if report.listed.is_none() {
            self.update(&report.target, |region| region.listing_failed(report.findings.clone()));
        }
    }

    /// Pass `None` when the queue works.
    pub fn set_queue_warning(&mut self, warning: Option<Finding>) {
        self.dirty |= self.queue_warning != warning;
        self.queue_warning = warning;
    }

    pub fn record_polling_started(&mut self) {
        self.last_event.get_or_insert_with(Timestamp::now);
    }

    pub fn record_event(&mut self) {
        (self.last_event, self.dirty) = (Some(Timestamp::now()), true);
    }

    /// Whether every cluster has had a pass under the current configuration.
    pub fn is_complete(&self) -> bool {
        self.listing.is_fresh && self.regions.values().all(RegionStatus::is_fresh)
    }

    /// Updates the log and the gauges, if anything has changed and [`PUBLISH_EVERY`] has gone by.
    pub fn publish(&mut self) {
        if !self.dirty || Instant::now() < self.next_publish {
            return;
        }
        let (is_complete, config) = (self.is_complete(), self.loaded.latest());
        let regions = self.regions.values().map(RegionStatus::report).collect();
        let mut report = Report::join(regions);
        if is_complete && report.regions.iter().all(|region| region.listed.is_some()) {
            self.unmatched =
                reconcile::unmatched(&config, &self.options(), &report.regions, true).findings();
        }
        for findings in [&self.unmatched, &self.listing.findings, &self.loaded.findings] {
            report.findings.extend(findings.clone());
        }
        report.findings.extend(config.findings_of_team_files());
        report.findings.warnings.extend(self.queue_warning.clone());
        report.findings.tidy();

        self.finding_log.update(&report);
        if is_complete && !self.was_complete {
            let (held, errors) = (report.findings.held.len(), report.findings.errors.len());
            let (regions, clusters) = (report.regions.len(), report.clusters().count());
            info!(
                regions,
                clusters,
                held,
                errors,
                "first pass done with this configuration; from now on only changes are logged"
            );
        }
        self.metrics.set_gauges(gauges::of(&DaemonState {
            loaded: &self.loaded,
            dry_run: self.options.dry_run,
            leading: self.leading,
            last_listed: self.listing.last_success,
            last_event: self.last_event,
            regions: self.regions.values().collect(),
            report: &report,
        }));
        (self.was_complete, self.dirty) = (is_complete, false);
        self.next_publish = Instant::now() + PUBLISH_EVERY;
    }
}
