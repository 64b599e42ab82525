//! A pass over one region of one account.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::{LocalBoxFuture, Shared, join_all, select};
use futures::stream::{self, FuturesUnordered};
use futures::{FutureExt, StreamExt};

use super::eks::Described;
use super::{EksCache, Options, Pass, cluster};
use crate::aws::{Api, Cloud, GroupFilter, Reply, all_pages};
use crate::config::Config;
use crate::model::{ClaimKey, Cluster, ClusterName, Failure, Findings, Neighbour, Target};
use crate::report::{ClusterReport, RegionReport};

/// How long clusters that EKS has described wait for the rest, to share their EC2 reads. It is
/// above what 1,000 node groups take, and far below the minute that a hung call takes to fail.
const PATIENCE: Duration = Duration::from_secs(5);

/// Runs a pass over the selected clusters of one target.
pub async fn region(
    cloud: &impl Cloud,
    config: &Config,
    target: &Target,
    options: &Options,
    cache: &EksCache,
) -> RegionReport {
    let mut pass = Pass {
        cloud,
        config,
        target,
        options,
        cache,
        listed: Arc::new([]),
        claimed: BTreeMap::new(),
    };
    let mut report = RegionReport {
        target: target.clone(),
        listed: None,
        clusters: Vec::new(),
        findings: Findings::default(),
    };
    match pass.find_clusters().await {
        Ok((listed, names)) => {
            cache.retain(&names);
            pass.listed = listed.as_slice().into();
            report.clusters = pass.run(&names).await;
            report.listed = Some(listed);
        }
        Err(failure) => {
            report.findings.errors.push(failure.finding("could not list the clusters").at(target));
        }
    }

    report.clusters.sort_by(|a, b| a.name.cmp(&b.name));
    for cluster in &mut report.clusters {
        for finding in cluster.findings.iter_mut() {
            finding.account = Some(target.account.clone());
            finding.region = Some(target.region.clone());
            finding.cluster = Some(cluster.name.clone());
        }
        cluster.findings.tidy();
    }
    report
}

/// The first EKS read of each cluster. It starts when something first waits for it, so a cluster
/// outside `--cluster` is read only if a plan needs its neighbours.
pub(super) struct FirstReads<'a>(
    BTreeMap<ClusterName, Shared<LocalBoxFuture<'a, Reply<Described>>>>,
);

impl FirstReads<'_> {
    fn so_far(&self) -> Arc<[Neighbour]> {
        let neighbour = |(name, read): (&ClusterName, &Shared<_>)| {
            let described: Option<&Reply<Described>> = read.peek();
            let cluster = described.and_then(|it| it.as_ref().ok()).map(|it| it.cluster.clone());
            Neighbour { name: name.clone(), cluster }
        };
        self.0.iter().map(neighbour).collect()
    }

    fn are_done(&self) -> bool {
        self.0.values().all(|read| read.peek().is_some())
    }

    pub async fn all(&self) -> Arc<[Neighbour]> {
        join_all(self.0.values().cloned()).await;
        self.so_far()
    }
}

impl<C: Cloud> Pass<'_, C> {
    /// The clusters that EKS lists, and those to work on. The latter include clusters that are
    /// gone, or no longer selected, where this pass is to look after what they left behind.
    async fn find_clusters(&mut self) -> Reply<(Vec<ClusterName>, BTreeSet<ClusterName>)> {
        let Pass { cloud, config, options, .. } = *self;
        let is_selected = |name: &ClusterName| config.clusters.matches(name.as_str());
        let mut listed =
            all_pages(Api::ListClusters.action(), async |token| cloud.clusters(token).await)
                .await?;
        listed.sort();
        listed.dedup();
        let mut names: BTreeSet<_> =
            listed.iter().filter(|name| is_selected(name)).cloned().collect();

        if config.attach || options.survey || options.is_release() {
            let groups = self.groups(GroupFilter::Attached).await?;
            names.extend(
                groups.iter().filter_map(|group| Some(group.made_for()?.0)).filter(is_selected),
            );
        }
        if options.survey || options.is_release() {
            let mut keys: BTreeSet<_> =
                names.iter().map(|name| ClaimKey::new(&config.owner, name)).collect();
            for rule in self.rules(None).await? {
                let claims = rule.tags.iter().filter_map(|(key, _)| ClaimKey::split(key));
                for (_, name) in claims.filter(|(owner, _)| *owner == config.owner.as_str()) {
                    let name = ClusterName::new(name);
                    let key = ClaimKey::new(&config.owner, &name);
                    self.claimed.entry(key.clone()).or_default().insert(rule.group.clone());
                    if keys.insert(key) {
                        names.insert(name);
                    }
                }
            }
        }
        Ok((listed, names))
    }

    async fn run(&self, names: &BTreeSet<ClusterName>) -> Vec<ClusterReport> {
        let first_read = |name: &ClusterName| {
            let name = name.clone();
            async move { self.describe(&name, true).await }.boxed_local().shared()
        };
        let reads = FirstReads(names.iter().map(|name| (name.clone(), first_read(name))).collect());
        let asked = reads.0.iter().filter(|(name, _)| self.options.clusters.admits(name.as_str()));
        let pending: FuturesUnordered<_> =
            asked.map(|(name, read)| read.clone().map(move |it| (name, it))).collect();

        // Clusters go on in waves, so that one for which EKS hangs keeps no other waiting.
        let waves = stream::unfold(pending, async |mut pending| {
            let mut wave = vec![pending.next().await?];
            let rest = async {
                while let Some(next) = pending.next().await {
                    wave.push(next);
                }
            };
            select(Box::pin(rest), Box::pin(self.cloud.sleep(PATIENCE))).await;
            Some((wave, pending))
        });
        let reports =
            waves.map(|wave| self.wave(wave, &reads)).buffer_unordered(names.len().max(1));
        reports.concat().await
    }

    async fn wave(
        &self,
        wave: Vec<(&ClusterName, Reply<Described>)>,
        reads: &FirstReads<'_>,
    ) -> Vec<ClusterReport> {
        let (mut reports, mut described) = (Vec::new(), Vec::new());
        for (name, reply) in wave {
            match reply {
                Ok(it) => described.push(it),
                Err(failure) => reports.push(unread(name, &failure)),
            }
        }
        let clusters: Vec<Arc<Cluster>> = described.iter().map(|it| it.cluster.clone()).collect();
        match self.snapshots(&clusters, reads.so_far(), reads.are_done()).await {
            Ok(snapshots) => {
                let runs = snapshots.into_iter().zip(&described);
                reports.extend(
                    join_all(
                        runs.map(|(snapshot, it)| cluster::run(self, reads, snapshot, it.cached)),
                    )
                    .await,
                );
            }
            Err(failure) => {
                reports.extend(clusters.iter().map(|cluster| unread(&cluster.name, &failure)));
            }
        }
        reports
    }
}

fn unread(name: &ClusterName, failure: &Failure) -> ClusterReport {
    let error = failure.finding("could not read the cluster, so nothing was changed");
    ClusterReport {
        name: name.clone(),
        changes: Vec::new(),
        findings: Findings::error(error),
        state: None,
    }
}
