//! What a pass did, or would do.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::config::Config;
use crate::model::{
    Action, Census, Change, ClusterName, ConnectionReport, Failure, Findings, NodeGroupName, Site,
    Snapshot, Stopped, Target,
};
use crate::plan::{Finished, Tallies, Tally};
use crate::resolve::Unmatched;
use crate::topology;

/// A whole pass, over every account and region.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// Sorted by account and region.
    pub regions: Vec<RegionReport>,
    /// Every finding: those of the regions and clusters, and those about the fleet as a whole.
    pub findings: Findings,
    /// The names in the configuration that match nothing.
    pub unmatched: Unmatched,
    /// The calls that kept the pass from seeing or doing everything.
    pub failures: Vec<Failure>,
}

#[derive(Clone, Debug)]
pub struct RegionReport {
    pub target: Target,
    /// Every cluster that EKS lists, selected or not; `None` if that could not be read.
    pub listed: Option<Vec<ClusterName>>,
    /// Sorted by name.
    pub clusters: Vec<ClusterReport>,
    /// The expired rules that were revoked or held outside those clusters' passes. Each report covers some rules of
    /// one cluster, which the configuration need not select.
    pub expiries: Vec<ClusterReport>,
    /// The findings that belong to no single cluster.
    pub findings: Findings,
    /// Why its clusters could not be listed.
    pub failure: Option<Box<Failure>>,
}

#[derive(Clone, Debug)]
pub struct ClusterReport {
    pub name: ClusterName,
    /// What AWS confirmed, or in a dry run what would be written.
    pub changes: Vec<Change>,
    pub findings: Findings,
    /// The cluster as the pass left it, so in a dry run as it was found. `None` if unreadable.
    pub state: Option<ClusterState>,
    /// With `--base`: the plan of that configuration, on the same read.
    pub base: Option<Box<ClusterReport>>,
    /// The calls that kept the pass from seeing or doing everything.
    pub failures: Vec<Failure>,
    /// The approval ids that released a held removal.
    pub approved: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub struct ClusterState {
    pub snapshot: Arc<Snapshot>,
    /// In a dry run, the cluster as the changes would leave it. Otherwise the same as `snapshot`.
    pub after: Arc<Snapshot>,
    /// The cluster as it would be if the held and paused writes were made too.
    pub after_holds: Arc<Snapshot>,
    pub tallies: Tallies,
    pub connections: Arc<[ConnectionReport]>,
}

impl ClusterState {
    /// `None` if some of its pools could not be read.
    fn site(&self, config: &Config) -> Option<Site> {
        let snapshot = &self.snapshot;
        let failure =
            snapshot.own_kubernetes().and_then(|kubernetes| kubernetes.node_pools.failure());
        failure.is_none().then(|| {
            topology::site(snapshot, config, &snapshot.cluster.name, self.tallies.pools.keys())
        })
    }

    /// Frees memory: drops the listings of the VPC, `after` and `after_holds`, which only the commands that inspect a
    /// plan need.
    pub fn drop_inspection_data(&mut self) {
        let snapshot = Arc::new(self.snapshot.without_the_vpc());
        (self.after, self.after_holds, self.snapshot) =
            (snapshot.clone(), snapshot.clone(), snapshot);
    }

    pub fn managed(&self) -> impl Iterator<Item = (&NodeGroupName, &Tally)> {
        self.tallies.pools.iter().filter(|(_, tally)| tally.is_managed)
    }
}

impl RegionReport {
    pub fn new(
        target: &Target,
        listed: Vec<ClusterName>,
        mut clusters: Vec<ClusterReport>,
    ) -> Self {
        clusters.sort_by(|a, b| a.name.cmp(&b.name));
        Self {
            target: target.clone(),
            listed: Some(listed),
            clusters,
            expiries: Vec::new(),
            findings: Findings::default(),
            failure: None,
        }
    }

    /// Every report that can have changes and findings.
    pub fn parts(&self) -> impl Iterator<Item = &ClusterReport> {
        self.clusters.iter().chain(&self.expiries)
    }

    /// `None` if its clusters could not be listed.
    pub fn census(&self, config: &Config) -> Option<Census> {
        let listed = self.listed.as_ref()?;
        let site = |name: &ClusterName| {
            let cluster = self.clusters.iter().find(|cluster| cluster.name == *name);
            let state = cluster.and_then(|cluster| cluster.state.as_ref());
            state.and_then(|state| state.site(config)).unwrap_or_else(|| Site {
                target: self.target.clone(),
                cluster: name.clone(),
                pools: None,
                listed_kinds: BTreeSet::new(),
            })
        };
        let sites =
            listed.iter().filter(|name| config.clusters.matches(name.as_str())).map(site).collect();
        Some(Census { sites, ..Census::of_clusters(&self.target, listed) })
    }

    /// A region whose clusters could not be listed.
    pub fn failed(target: &Target, Stopped { mut findings, failure }: Stopped) -> Self {
        for finding in findings.iter_mut() {
            *finding = finding.clone().at(target);
        }
        Self {
            target: target.clone(),
            listed: None,
            clusters: Vec::new(),
            expiries: Vec::new(),
            findings,
            failure,
        }
    }
}

impl ClusterReport {
    /// The report of a pass that a failed read stopped before it wrote anything.
    pub fn failed(
        target: &Target,
        name: &ClusterName,
        findings: Findings,
        failure: &Failure,
    ) -> Self {
        let mut report = Self {
            name: name.clone(),
            changes: Vec::new(),
            findings,
            state: None,
            base: None,
            failures: vec![failure.clone()],
            approved: BTreeSet::new(),
        };
        report.place(target);
        report
    }

    /// Sets the account, region and cluster of each finding.
    pub fn place(&mut self, target: &Target) {
        for finding in self.findings.iter_mut() {
            finding.account = Some(target.account.clone());
            finding.region = Some(target.region.clone());
            finding.cluster = Some(self.name.clone());
        }
        self.findings.tidy();
    }

    pub fn of(name: ClusterName, finished: Finished) -> Self {
        let Finished {
            changes,
            findings,
            state,
            connections,
            after,
            after_holds,
            failures,
            approved,
        } = finished;
        let state = state.map(|(snapshot, tallies)| {
            let snapshot = Arc::new(snapshot);
            let after = after.map_or_else(|| snapshot.clone(), Arc::new);
            let after_holds = after_holds.map_or_else(|| after.clone(), Arc::new);
            ClusterState { snapshot, after, after_holds, tallies, connections: connections.into() }
        });
        Self { name, changes, findings, state, base: None, failures, approved }
    }
}

impl Report {
    pub fn join(mut regions: Vec<RegionReport>) -> Self {
        regions.sort_by(|a, b| a.target.cmp(&b.target));
        let (mut findings, mut failures) = (Findings::default(), Vec::new());
        for region in &regions {
            findings.extend(region.findings.clone());
            failures.extend(region.failure.as_deref().cloned());
            for cluster in region.parts() {
                findings.extend(cluster.findings.clone());
                failures.extend(cluster.failures.iter().cloned());
            }
        }
        Self { regions, findings, failures, unmatched: Unmatched::default() }
    }

    /// A pass that could not start.
    pub fn failed(why: impl Into<Stopped>) -> Self {
        let Stopped { findings, failure } = why.into();
        Self { findings, failures: Vec::from_iter(failure.map(|boxed| *boxed)), ..Self::default() }
    }

    /// Adds the changes of an earlier pass, keeping each cluster's together.
    pub fn merge_earlier_changes(&mut self, earlier: Self) {
        for region in earlier.regions {
            let Some(ours) = self.regions.iter_mut().find(|ours| ours.target == region.target)
            else {
                self.regions.push(region);
                continue;
            };
            let closed = region.expiries.into_iter().filter(|part| !part.changes.is_empty());
            ours.expiries.extend(closed);
            for mut cluster in
                region.clusters.into_iter().filter(|cluster| !cluster.changes.is_empty())
            {
                match ours.clusters.iter_mut().find(|ours| ours.name == cluster.name) {
                    Some(ours) => {
                        ours.changes.append(&mut cluster.changes);
                        ours.approved.append(&mut cluster.approved);
                        Change::sort(&mut ours.changes);
                    }
                    None => ours.clusters.push(cluster),
                }
            }
        }
    }

    /// Clears the changes of a plan that will not be carried out.
    pub fn drop_changes(&mut self) {
        for cluster in self.regions.iter_mut().flat_map(|region| &mut region.clusters) {
            cluster.changes.clear();
        }
    }

    pub fn clusters(&self) -> impl Iterator<Item = &ClusterReport> {
        self.regions.iter().flat_map(|region| &region.clusters)
    }

    /// Whether the pass read a cluster that exists and that the configuration selects.
    pub fn has_a_selected_cluster(&self) -> bool {
        let mut states = self.clusters().filter_map(|cluster| cluster.state.as_ref());
        states.any(|state| state.snapshot.cluster.is_described())
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.regions.iter().flat_map(RegionReport::parts).flat_map(|part| &part.changes)
    }

    /// Whether this approval id released a held removal.
    pub fn used_approval(&self, approval: &str) -> bool {
        self.regions
            .iter()
            .flat_map(RegionReport::parts)
            .any(|part| part.approved.contains(approval))
    }

    pub fn changed(&self) -> bool {
        self.changes().next().is_some()
    }

    /// Whether some change corrects drift, and is not only bookkeeping.
    pub fn has_drift(&self) -> bool {
        self.changes().any(|change| change.is_drift)
    }

    pub fn count(&self, action: Action) -> usize {
        self.changes().filter(|change| change.action == action).count()
    }
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        const ALWAYS_IN_SUMMARY: [Action; 3] = [Action::Authorize, Action::Revoke, Action::Update];
        let mut summary = serde_json::Map::new();
        for action in ALWAYS_IN_SUMMARY {
            summary.insert(action.as_str().into(), self.count(action).into());
        }
        for action in Action::ALL {
            if !ALWAYS_IN_SUMMARY.contains(&action) && self.count(action) > 0 {
                summary.insert(action.as_str().into(), self.count(action).into());
            }
        }
        summary.insert("held".into(), self.findings.held.len().into());
        summary.insert("errors".into(), self.findings.errors.len().into());

        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("changed", &self.changed())?;
        map.serialize_entry("summary", &summary)?;
        map.serialize_entry("changes", &self.changes().collect::<Vec<_>>())?;
        map.serialize_entry("held", &self.findings.held)?;
        map.serialize_entry("warnings", &self.findings.warnings)?;
        map.serialize_entry("errors", &self.findings.errors)?;
        map.end()
    }
}
