//! A pass over one region of one account.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::{Either, join_all, select};
use futures::stream::{self, FuturesUnordered};
use futures::{FutureExt, StreamExt};

use super::{Context, Elsewhere, Options, Pass};
use crate::aws::{Cloud, Reply};
use crate::config::Config;
use crate::model::{ClusterName, Failure, Findings, Stopped, Target};
use crate::observe::{Depth, Described, Observer};
use crate::report::{ClusterReport, RegionReport};

/// Clusters that EKS has described wait for the rest, to share their EC2 reads, for as long as
/// another one follows within this time.
const PATIENCE: Duration = Duration::from_secs(1);

/// Runs a pass over the selected clusters of one target.
pub async fn region(
    cloud: &impl Cloud,
    config: &Config,
    target: &Target,
    options: &Options,
    context: Context<'_>,
    elsewhere: Elsewhere<'_>,
) -> RegionReport {
    // One read serves both configurations, so it has the peers that either looks up.
    let both = options
        .base
        .as_ref()
        .map(|base| Config { rules: [&config.rules[..], &base.rules].concat(), ..config.clone() });
    let mut observer = match Observer::start(
        cloud,
        both.as_ref().unwrap_or(config),
        target,
        context.cache,
        options.depth(),
    )
    .await
    {
        Ok(observer) => observer,
        Err(failure) => {
            return RegionReport::failed(
                target,
                Stopped::by(failure, "could not list the clusters"),
            );
        }
    };
    if options.depth() == Depth::Release {
        // Another file of the same owner may manage a cluster that this one does not select.
        let listed = observer.listed.clone();
        observer.clusters.retain(|name| {
            !listed.contains(name)
                || [&config.clusters, &options.clusters].iter().any(|it| it.matches(name.as_str()))
        });
    }
    context.memory.tidy(cloud.now());
    let offered = observer.clusters.iter().filter(|name| options.clusters.admits(name.as_str()));
    let offered: BTreeSet<_> = offered.cloned().collect();
    let taken = context.follower.choose(&observer.listed, offered.clone());
    let pass = Pass {
        cloud,
        config,
        options,
        observer: &observer,
        context,
        reads: observer.first_reads(offered, taken),
        elsewhere: &|detail| elsewhere(detail),
        pools: tokio::sync::OnceCell::new(),
    };
    RegionReport::new(target, observer.listed.to_vec(), pass.waves().await)
}

impl<C: Cloud> Pass<'_, C> {
    /// Clusters go on in waves, so that one for which EKS hangs keeps no other waiting.
    async fn waves(&self) -> Vec<ClusterReport> {
        let asked = self.reads.asked_for();
        let pending: FuturesUnordered<_> =
            asked.map(|(name, read)| read.clone().map(move |it| (name, it))).collect();
        let most = pending.len().max(1);
        let waves = stream::unfold(pending, async |mut pending| {
            let mut wave = vec![pending.next().await?];
            while let Either::Left((Some(next), _)) =
                select(pending.next(), Box::pin(self.cloud.sleep(PATIENCE))).await
            {
                wave.push(next);
            }
            Some((wave, pending))
        });
        waves.map(|wave| self.wave(wave)).buffer_unordered(most).concat().await
    }

    async fn wave(&self, wave: Vec<(&ClusterName, Reply<Described>)>) -> Vec<ClusterReport> {
        let (mut reports, mut described) = (Vec::new(), Vec::new());
        for (name, reply) in wave {
            match reply {
                Ok(it) => described.push(it),
                Err(failure) => reports.push(self.unread(name, &failure)),
            }
        }
        match self.observer.snapshots(&described, &self.reads.so_far()).await {
            Ok(snapshots) => {
                reports.extend(join_all(snapshots.into_iter().map(|it| self.cluster(it))).await);
            }
            Err(failure) => {
                reports.extend(described.iter().map(|it| self.unread(&it.cluster.name, &failure)));
            }
        }
        reports
    }

    fn unread(&self, name: &ClusterName, failure: &Failure) -> ClusterReport {
        let error = failure.finding("could not read the cluster, so nothing was changed");
        self.done(ClusterReport {
            name: name.clone(),
            changes: Vec::new(),
            findings: Findings::error(error),
            state: None,
            base: None,
            failures: vec![failure.clone()],
            approved: BTreeSet::new(),
        })
    }

    pub(super) fn done(&self, mut report: ClusterReport) -> ClusterReport {
        report.place(self.observer.target);
        self.context.follower.done(&report);
        report
    }
}
