//! The latest results for one account and region, updated as each cluster finishes a pass.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::fights::Fights;
use super::grant_log::GrantLog;
use super::host::OpenExpiredRules;
use crate::config::Rule;
use crate::model::{ClusterName, Findings, Target};
use crate::report::{ClusterReport, RegionReport};

pub struct RegionStatus {
    pub target: Target,
    /// The clusters that EKS has. `None` before the first listing, and after one that failed.
    listed: Option<Vec<ClusterName>>,
    /// Why the last listing failed.
    findings: Findings,
    listing: Attempts,
    clusters: BTreeMap<ClusterName, ClusterStatus>,
    pub expiries: OpenExpiredRules,
}

#[derive(Default)]
struct ClusterStatus {
    report: Option<ClusterReport>,
    attempts: Attempts,
    fights: Fights,
    grants: GrantLog,
    /// When each policy last removed a rule.
    last_enforced: BTreeMap<Arc<str>, Timestamp>,
}

/// How the attempts to list the clusters, or to make a pass over one, have gone.
#[derive(Default)]
struct Attempts {
    /// There has been an attempt under the current configuration.
    is_fresh: bool,
    last_success: Option<Timestamp>,
}

impl Attempts {
    fn record(&mut self, is_success: bool) {
        self.is_fresh = true;
        self.last_success = is_success.then(Timestamp::now).or(self.last_success);
    }
}

impl RegionStatus {
    pub fn new(target: Target) -> Self {
        Self {
            target,
            listed: None,
            findings: Findings::default(),
            listing: Attempts::default(),
            clusters: BTreeMap::new(),
            expiries: OpenExpiredRules::default(),
        }
    }

    /// Marks the clusters that a reload affects as stale. `edited` holds the rules that changed, or
    /// is `None` if a setting changed, which affects every cluster.
    pub fn reloaded(&mut self, edited: Option<&[&Rule]>) {
        self.listing.is_fresh &= edited.is_some();
        for (name, cluster) in &mut self.clusters {
            if edited.is_none_or(|rules| {
                rules.iter().any(|rule| rule.scope.selects_cluster(&self.target, name))
            }) {
                // Repeating a write because of an edit is not a fight.
                (cluster.attempts.is_fresh, cluster.fights) = (false, Fights::default());
            }
        }
    }

    pub fn mark_interrupted(&mut self, name: &ClusterName) {
        match self.clusters.get_mut(name) {
            Some(cluster) => cluster.attempts.is_fresh = false,
            None => self.listing.is_fresh = false,
        }
    }

    /// The clusters that have had no pass under the current configuration, and those with a hold or
    /// an error, which an edit of another cluster's rule may have fixed. Returns `None` if the
    /// clusters must be listed again.
    pub fn needing_a_pass(&mut self) -> Option<BTreeSet<ClusterName>> {
        for cluster in self.clusters.values_mut() {
            cluster.attempts.is_fresh &=
                cluster.report.as_ref().is_some_and(|report| report.findings.is_ok());
        }
        let stale = self.clusters.iter().filter(|(_, cluster)| !cluster.attempts.is_fresh);
        (self.listing.is_fresh && self.listed.is_some())
            .then(|| stale.map(|(name, _)| name.clone()).collect())
    }

    pub fn clusters_listed(&mut self, listed: &[ClusterName], selected: &BTreeSet<ClusterName>) {
        (self.listed, self.findings) = (Some(listed.to_vec()), Findings::default());
        self.listing.record(true);
        let entry =
            |name: &ClusterName| (name.clone(), self.clusters.remove(name).unwrap_or_default());
        self.clusters = selected.iter().map(entry).collect();
    }

    pub fn listing_failed(&mut self, findings: Findings) {
        (self.listed, self.findings) = (None, findings);
        self.listing.record(false);
        for cluster in self.clusters.values_mut() {
            cluster.attempts.record(false);
            cluster.report.iter_mut().for_each(|report| report.findings.errors.clear());
        }
    }

    pub fn cluster_finished(
        &mut self,
        mut report: ClusterReport,
        interval: Duration,
        dry_run: bool,
    ) {
        let Some(cluster) = self.clusters.get_mut(&report.name) else { return };
        cluster.attempts.record(report.findings.errors.is_empty());
        if !dry_run {
            cluster.fights.record(&report, interval, Instant::now());
            let policies = report.changes.iter().filter_map(|change| change.policy.clone());
            cluster.last_enforced.extend(policies.map(|policy| (policy, Timestamp::now())));
            // A stored report lists only pending changes, and these have been made.
            report.changes = Vec::new();
        }
        if let Some(state) = &mut report.state {
            cluster.grants.update(&state.snapshot, Timestamp::now());
            state.drop_inspection_data();
        }
        // If the cluster could not be read, keep its previous holds and warnings. Nothing shows
        // that they have ended.
        if report.state.is_none()
            && let Some(mut previous) = cluster.report.take()
        {
            previous.findings.errors.clear();
            previous.findings.extend(report.findings);
            previous.findings.tidy();
            report = previous;
        }
        cluster.report = Some(report);
    }

    fn all_attempts(&self) -> impl Iterator<Item = &Attempts> {
        self.clusters.values().map(|cluster| &cluster.attempts).chain([&self.listing])
    }

    pub fn is_fresh(&self) -> bool {
        self.all_attempts().all(|attempts| attempts.is_fresh)
    }

    /// The oldest of the last successes of the listing and of each cluster. `None` if one has never
    /// succeeded.
    pub fn last_success(&self) -> Option<Timestamp> {
        self.all_attempts().map(|attempts| attempts.last_success).min()?
    }

    /// When each policy last removed a rule in each cluster.
    pub fn last_enforced(&self) -> impl Iterator<Item = (&ClusterName, &str, Timestamp)> {
        self.clusters.iter().flat_map(|(name, cluster)| {
            cluster.last_enforced.iter().map(move |(policy, time)| (name, &**policy, *time))
        })
    }

    pub fn report(&self) -> RegionReport {
        let mut findings = self.findings.clone();
        for (name, cluster) in &self.clusters {
            findings.warnings.extend(
                cluster.fights.findings().map(|fight| fight.at(&self.target).in_cluster(name)),
            );
        }
        let clusters =
            self.clusters.values().filter_map(|cluster| cluster.report.clone()).collect();
        RegionReport {
            target: self.target.clone(),
            listed: self.listed.clone(),
            clusters,
            expiries: self.expiries.reports.clone(),
            findings,
            failure: None,
        }
    }
}
