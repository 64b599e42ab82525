//! Drives one cluster's rounds: makes each read and write that they ask for.

use std::sync::Arc;

use futures::{FutureExt, stream};

use super::{OtherEnds, Pass, census};
use crate::aws::{Cloud, Reply};
use crate::config::Config;
use crate::kubernetes::StatusWriter;
use crate::model::{ApiServer, Census, Code, Detail, Finding, Snapshot};
use crate::place::Need;
use crate::plan::{Fetched, Intent, Next, Rounds};
use crate::report::{ClusterReport, other_ends};
use crate::resolve::Lookup;

impl<C: Cloud> Pass<'_, C> {
    pub(super) async fn cluster(&self, mut snapshot: Snapshot) -> ClusterReport {
        let (name, options) = (snapshot.cluster.name.clone(), self.run.options);
        self.run.context.follower.read(&snapshot);
        if let Some(state) = self.reads.kubernetes(&name).await {
            snapshot = match Box::pin(self.observer.with_kubernetes(snapshot, state)).await {
                Ok(snapshot) => snapshot,
                Err(failure) => return self.unread(&name, &failure),
            };
        }
        let mut report = self.rounds(&self.config, options.intent.clone(), snapshot).await;
        if let (Some(base), Some(state)) = (&options.base, &report.state) {
            let snapshot = Snapshot::clone(&state.snapshot);
            report.base = Some(
                self.rounds(
                    base,
                    Intent { planner: options.intent.planner.clone(), ..Intent::default() },
                    snapshot,
                )
                .await
                .into(),
            );
        }
        if !options.dry_run {
            let failure = self.write_statuses(&report).await;
            report.findings.errors.extend(failure);
        }
        self.done(report)
    }

    /// Only `Converge` reports on connections, so the other planners write nothing here.
    async fn write_statuses(&self, report: &ClusterReport) -> Option<Finding> {
        let state = report.state.as_ref()?;
        let (cluster, resources) =
            (&state.snapshot.cluster, state.snapshot.own_kubernetes()?.connections.whole()?);
        let writer = StatusWriter {
            kubernetes: self.run.kubernetes,
            cluster,
            owner: &self.config.owner,
            now: self.run.cloud.now(),
        };
        let failure = writer.write(&resources.list, &state.connections).await.err()?;
        let context = "could not write the status of a Connection";
        Some(Finding {
            code: Code::StatusNotWritten,
            ..ApiServer::finding(cluster.api_server.as_ref(), &failure, context)
        })
    }

    async fn rounds(
        &self,
        config: &Arc<Config>,
        intent: Intent,
        snapshot: Snapshot,
    ) -> ClusterReport {
        let (name, options) = (snapshot.cluster.name.clone(), self.run.options);
        let memory = self.run.context.memory.clone();
        let mut rounds =
            Box::new(Rounds::new(config.clone(), intent, memory, snapshot, options.dry_run));
        let failure = loop {
            let next;
            (rounds, next) = self.plan(rounds).await;
            if matches!(next, Next::Done) {
                break None;
            }
            if let Err(failure) = self.carry_out(next, &mut rounds).await {
                break Some(failure);
            }
        };
        let reads_other_ends = match options.other_ends {
            OtherEnds::Never => false,
            OtherEnds::ForNewRules => rounds.changes().any(other_ends::may_be_blocked),
            OtherEnds::Always => true,
        };
        if reads_other_ends && failure.is_none() {
            rounds.add_surroundings(self.observer.with_other_ends(rounds.snapshot()).await);
        }
        ClusterReport::of(name, rounds.finish(failure.as_ref()))
    }

    /// A large cluster's plan can take seconds, so it is made on another thread.
    async fn plan(&self, mut rounds: Box<Rounds>) -> (Box<Rounds>, Next) {
        let _turn = self.planners.acquire().await;
        let now = self.run.cloud.now();
        let plan = move || {
            let next = rounds.next(now);
            (rounds, next)
        };
        self.run.cloud.compute(plan).await
    }

    async fn carry_out(&self, next: Next, rounds: &mut Rounds) -> Reply<()> {
        match next {
            Next::Done => {}
            Next::Read { after } => {
                self.run.pause(after).await;
                rounds.read(self.observer.again(rounds.snapshot()).await?);
                self.run.record(rounds);
            }
            Next::DescribeAgain => {
                rounds.described(
                    &*self.observer.cluster_again(&rounds.snapshot().cluster.name).await?,
                );
            }
            Next::Fetch(Need::Neighbours) => {
                rounds.fetched(&Fetched::Neighbours(self.reads.all().await));
            }
            Next::Fetch(Need::Kubernetes(names)) => {
                rounds.fetched(&Fetched::Kubernetes(self.reads.kubernetes_of(names.iter()).await));
            }
            Next::Fetch(Need::Surroundings) => {
                let more = self.observer.with_surroundings(rounds.snapshot()).await;
                rounds.fetched(&Fetched::Surroundings(Box::new(more)));
            }
            Next::Fetch(Need::Names(entries)) => {
                let census = self.look_up(rounds.snapshot(), &entries).await;
                rounds.fetched(&Fetched::Census(Arc::new(census)));
            }
            Next::Write(batches) => self.run.execute(batches, rounds).await,
        }
        Ok(())
    }

    async fn look_up(&self, snapshot: &Snapshot, entries: &[Lookup]) -> Census {
        let detail = census::detail_for(entries);
        let here = async {
            match detail {
                // The snapshot has this region's clusters.
                Detail::Clusters => Census::default(),
                Detail::ClustersAndPools => {
                    let mut census =
                        self.pools.get_or_init(|| self.observer.census(&self.reads)).await.clone();
                    // The snapshot has a newer read of its own cluster.
                    census.sites.retain(|site| site.cluster != snapshot.cluster.name);
                    census
                }
            }
        };
        let parts = stream::select(here.into_stream(), self.run.elsewhere.census(detail));
        census::extend(&snapshot.census, entries, parts).await
    }
}
