//! The latest word on one account and region, kept up cluster by cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::fights::Fights;
use super::grant_log::GrantLog;
use super::host::StillOpen;
use crate::config::Rule;
use crate::model::{ClusterName, Findings, Target};
use crate::report::{ClusterReport, RegionReport};

pub struct Standing {
    pub target: Target,
    /// `None` until EKS has listed them, and while it fails to.
    listed: Option<Vec<ClusterName>>,
    /// Why the listing fails.
    findings: Findings,
    listing: Record,
    clusters: BTreeMap<ClusterName, Cluster>,
    pub expiries: StillOpen,
}

#[derive(Default)]
struct Cluster {
    report: Option<ClusterReport>,
    record: Record,
    fights: Fights,
    grants: GrantLog,
    /// When each policy last removed a rule.
    last_enforced: BTreeMap<Arc<str>, Timestamp>,
}

#[derive(Default)]
struct Record {
    /// It has been tried under the present configuration.
    is_fresh: bool,
    last_success: Option<Timestamp>,
}

impl Record {
    fn note(&mut self, is_success: bool) {
        self.is_fresh = true;
        self.last_success = is_success.then(Timestamp::now).or(self.last_success);
    }
}

impl Standing {
    pub fn new(target: Target) -> Self {
        Self {
            target,
            listed: None,
            findings: Findings::default(),
            listing: Record::default(),
            clusters: BTreeMap::new(),
            expiries: StillOpen::default(),
        }
    }

    /// `edited` has the rules that changed, or is `None` if a setting did.
    pub fn reloaded(&mut self, edited: Option<&[&Rule]>) {
        self.listing.is_fresh &= edited.is_some();
        for (name, cluster) in &mut self.clusters {
            if edited.is_none_or(|rules| {
                rules.iter().any(|rule| rule.scope.admits_cluster(&self.target, name))
            }) {
                // Writing a rule again after an edit is no fight.
                (cluster.record.is_fresh, cluster.fights) = (false, Fights::default());
            }
        }
    }

    pub fn cut_short(&mut self, name: &ClusterName) {
        match self.clusters.get_mut(name) {
            Some(cluster) => cluster.record.is_fresh = false,
            None => self.listing.is_fresh = false,
        }
    }

    /// Those that have not been tried under the present configuration, and those with a hold or an
    /// error, which an edit of another cluster's rule may have settled.
    pub fn needing_a_pass(&mut self) -> Option<BTreeSet<ClusterName>> {
        for cluster in self.clusters.values_mut() {
            cluster.record.is_fresh &=
                cluster.report.as_ref().is_some_and(|it| it.findings.is_ok());
        }
        let stale = self.clusters.iter().filter(|(_, cluster)| !cluster.record.is_fresh);
        (self.listing.is_fresh && self.listed.is_some())
            .then(|| stale.map(|(name, _)| name.clone()).collect())
    }

    pub fn listed(&mut self, listed: &[ClusterName], selected: &BTreeSet<ClusterName>) {
        (self.listed, self.findings) = (Some(listed.to_vec()), Findings::default());
        self.listing.note(true);
        let entry =
            |name: &ClusterName| (name.clone(), self.clusters.remove(name).unwrap_or_default());
        self.clusters = selected.iter().map(entry).collect();
    }

    pub fn not_listed(&mut self, findings: Findings) {
        (self.listed, self.findings) = (None, findings);
        self.listing.note(false);
        for cluster in self.clusters.values_mut() {
            cluster.record.note(false);
            cluster.report.iter_mut().for_each(|report| report.findings.errors.clear());
        }
    }

    pub fn done(&mut self, mut report: ClusterReport, interval: Duration, dry_run: bool) {
        let Some(cluster) = self.clusters.get_mut(&report.name) else { return };
        cluster.record.note(report.findings.errors.is_empty());
        if !dry_run {
            cluster.fights.record(&report, interval, Instant::now());
            let policies = report.changes.iter().filter_map(|change| change.policy.clone());
            cluster.last_enforced.extend(policies.map(|policy| (policy, Timestamp::now())));
            // What is left in a kept report is what is still to be done.
            report.changes = Vec::new();
        }
        if let Some(state) = &mut report.state {
            cluster.grants.update(&state.snapshot, Timestamp::now());
            state.shrink_for_keeping();
        }
        // A hold has not ended just because its cluster could not be read.
        if let Some(mut known) = cluster.report.take().filter(|_| report.state.is_none()) {
            known.findings.errors.clear();
            known.findings.extend(report.findings);
            known.findings.tidy();
            report = known;
        }
        cluster.report = Some(report);
    }

    fn records(&self) -> impl Iterator<Item = &Record> {
        self.clusters.values().map(|it| &it.record).chain([&self.listing])
    }

    pub fn is_fresh(&self) -> bool {
        self.records().all(|it| it.is_fresh)
    }

    /// Every cluster has had a pass without errors since then.
    pub fn last_success(&self) -> Option<Timestamp> {
        self.records().map(|it| it.last_success).min()?
    }

    /// For each cluster and policy.
    pub fn last_enforced(&self) -> impl Iterator<Item = (&ClusterName, &str, Timestamp)> {
        self.clusters.iter().flat_map(|(name, cluster)| {
            cluster.last_enforced.iter().map(move |(policy, time)| (name, &**policy, *time))
        })
    }

    pub fn report(&self) -> RegionReport {
        let mut findings = self.findings.clone();
        for (name, cluster) in &self.clusters {
            findings
                .warnings
                .extend(cluster.fights.findings().map(|it| it.at(&self.target).in_cluster(name)));
        }
        let clusters = self.clusters.values().filter_map(|it| it.report.clone()).collect();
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
