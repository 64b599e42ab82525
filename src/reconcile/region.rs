//! A pass over one region of one account.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::Duration;

use futures::future::{Either, join_all, select};
use futures::stream::{self, FuturesUnordered};
use futures::{FutureExt, StreamExt};
use tokio::sync::{OnceCell, Semaphore};

use super::{Pass, Run};
use crate::aws::{Cloud, Reply};
use crate::config::Config;
use crate::model::{ClusterName, Failure, Findings, GroupId, Stopped};
use crate::observe::{AllRules, Depth, Described, Observer};
use crate::report::{ClusterReport, RegionReport};

static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

/// Clusters that EKS has described wait for the rest, to share their EC2 reads, for as long as
/// another one follows within this time.
const PATIENCE: Duration = Duration::from_secs(1);

impl<C: Cloud> Run<'_, C> {
    /// A pass over the selected clusters.
    pub async fn pass(&self) -> RegionReport {
        self.pass_with(None, None).await
    }

    /// With `only`, it works on that one cluster, and reads those groups as well as the cluster's own.
    pub(super) async fn pass_with(
        &self,
        all_rules: Option<&AllRules>,
        only: Option<(&ClusterName, BTreeSet<GroupId>)>,
    ) -> RegionReport {
        let Self { cloud, kubernetes, config, target, options, context, .. } = *self;
        // One read serves both configurations, so it has the peers that either looks up.
        let both = options.base.as_ref().map(|base| Config {
            rules: [&config.rules[..], &base.rules].concat(),
            connections: [&config.connections[..], &base.connections].concat(),
            teams: [&config.teams[..], &base.teams].concat(),
            ..config.clone()
        });
        let to_read = both.as_ref().unwrap_or(config);

        let started = Observer::start(
            cloud,
            kubernetes,
            to_read,
            target,
            context.cache,
            options.depth(),
            all_rules,
        );
        let mut observer = match started.await {
            Ok(observer) => observer,
            Err(failure) => {
                return RegionReport::failed(
                    target,
                    Stopped::by(failure, "could not list the clusters"),
                );
            }
        };
        observer.asked_group = options.asked_group.as_ref();
        if options.depth() == Depth::Release {
            // Another file of the same owner may manage a cluster that this one does not select.
            let listed = observer.listed.clone();
            observer.clusters.retain(|name| {
                !listed.contains(name)
                    || [&config.clusters, &options.clusters]
                        .iter()
                        .any(|it| it.matches(name.as_str()))
            });
        }
        context.memory.tidy(cloud.now());
        let offered: BTreeSet<_> = if let Some((cluster, groups)) = only {
            observer.include(cluster, groups);
            [cluster.clone()].into()
        } else {
            let team = options.intent.planner.team().and_then(|name| config.team(name));
            observer
                .clusters
                .iter()
                .filter(|name| team.is_none_or(|team| team.is_in(name)))
                .filter(|name| options.clusters.admits(name.as_str()))
                .cloned()
                .collect()
        };
        let taken = context.follower.choose(&observer.listed, offered.clone());
        let pass = Pass {
            run: self,
            config: Arc::new(config.clone()),
            observer: &observer,
            reads: observer.first_reads(offered, taken),
            planners: Semaphore::new(*CORES),
            pools: OnceCell::new(),
        };
        RegionReport::new(target, observer.listed.to_vec(), pass.waves().await)
    }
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
                select(pending.next(), Box::pin(self.run.cloud.sleep(PATIENCE))).await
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
        let work = async {
            match self.observer.snapshots(&described, &self.reads.so_far()).await {
                Ok(snapshots) => join_all(snapshots.into_iter().map(|it| self.cluster(it))).await,
                Err(failure) => {
                    described.iter().map(|it| self.unread(&it.cluster.name, &failure)).collect()
                }
            }
        };
        // The API servers are read while EC2 is. Each cluster then waits only for its own.
        let head_start = self.reads.kubernetes_of(described.iter().map(|it| &it.cluster.name));
        reports.extend(match select(pin!(head_start), pin!(work)).await {
            Either::Left((_, work)) => work.await,
            Either::Right((done, _)) => done,
        });
        reports
    }

    pub(super) fn unread(&self, name: &ClusterName, failure: &Failure) -> ClusterReport {
        let error = failure.finding("could not read the cluster, so nothing was changed");
        self.done(ClusterReport::failed(self.run.target, name, Findings::error(error), failure))
    }

    pub(super) fn done(&self, mut report: ClusterReport) -> ClusterReport {
        report.place(self.observer.target);
        self.run.context.follower.done(&report);
        report
    }
}
