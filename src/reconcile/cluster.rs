//! Drives one cluster's rounds: makes each read and write that they ask for.

use std::sync::Arc;

use futures::{FutureExt, stream};

use super::{Pass, census};
use crate::aws::{Cloud, Reply};
use crate::config::Config;
use crate::model::{Census, Detail, Snapshot};
use crate::place::Need;
use crate::plan::{Fetched, Intent, Next, Rounds};
use crate::report::ClusterReport;
use crate::resolve::Lookup;

impl<C: Cloud> Pass<'_, C> {
    pub(super) async fn cluster(&self, snapshot: Snapshot) -> ClusterReport {
        self.context.follower.read(&snapshot);
        let mut report = self.rounds(self.config, &self.options.intent, snapshot).await;
        if let (Some(base), Some(state)) = (&self.options.base, &report.state) {
            let snapshot = Snapshot::clone(&state.snapshot);
            report.base = Some(self.rounds(base, &Intent::default(), snapshot).await.into());
        }
        self.done(report)
    }

    async fn rounds(&self, config: &Config, intent: &Intent, snapshot: Snapshot) -> ClusterReport {
        let name = snapshot.cluster.name.clone();
        let mut rounds =
            Rounds::new(config, intent, self.context.memory, snapshot, self.options.dry_run);
        let ended = self.drive(&mut rounds).await;
        if self.options.with_effect && rounds.lacks_surroundings() {
            rounds.add_surroundings(&self.observer.with_surroundings(rounds.snapshot()).await);
        }
        ClusterReport::of(name, rounds.finish(ended.err().as_ref()))
    }

    async fn drive(&self, rounds: &mut Rounds<'_>) -> Reply<()> {
        loop {
            match rounds.next(self.cloud.now()) {
                Next::Done => return Ok(()),
                Next::Read { after } => {
                    if !after.is_zero() {
                        self.cloud.sleep(after).await;
                    }
                    rounds.read(self.observer.again(rounds.snapshot()).await?);
                    self.record(rounds);
                }
                Next::Fetch(Need::Neighbours) => {
                    rounds.fetched(&Fetched::Neighbours(self.reads.all().await));
                }
                Next::Fetch(Need::Surroundings) => {
                    let more = self.observer.with_surroundings(rounds.snapshot()).await;
                    rounds.fetched(&Fetched::Surroundings(Box::new(more)));
                }
                Next::Fetch(Need::Names(entries)) => {
                    let census = self.look_up(&rounds.snapshot().census, &entries).await;
                    rounds.fetched(&Fetched::Census(Arc::new(census)));
                }
                Next::Write(batches) => self.execute(batches, rounds).await,
            }
        }
    }

    async fn look_up(&self, known: &Census, entries: &[Lookup]) -> Census {
        let detail = census::detail_for(entries);
        let here = async {
            match detail {
                // The snapshot has this region's clusters.
                Detail::Clusters => Census::default(),
                Detail::ClustersAndPools => {
                    self.pools.get_or_init(|| self.observer.census(&self.reads)).await.clone()
                }
            }
        };
        census::extend(known, entries, stream::select(here.into_stream(), (self.elsewhere)(detail)))
            .await
    }
}
