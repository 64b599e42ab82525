//! Watches the Kubernetes API servers of one account and region, and reports changes that call for
//! a pass.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use futures::StreamExt;
use futures::future::{AbortHandle, abortable};
use futures::stream::FuturesUnordered;
use tokio::time::{Instant, interval, sleep};
use tracing::{info, warn};

use super::timing::{Backoff, TICK};
use crate::aws::Reply;
use crate::config::Config;
use crate::kubernetes::Changes;
use crate::model::{Cluster, ClusterName, Target};
use crate::observe::Cache;
use crate::reconcile::{Fleet, Options};

/// The delay after the first failure. It doubles with each further one.
const FIRST_RETRY: Duration = Duration::from_secs(1);
/// The pause before watches restart. Without it, a proxy that closes them at once would cause a
/// busy loop.
const RESTART_PAUSE: Duration = Duration::from_secs(1);
/// The backoff is reset only after the watches have run this long, so that watches which start and
/// soon fail are still slowed down.
const STABLE_AFTER: Duration = Duration::from_secs(30);

pub struct ApiServers<'a> {
    pub fleet: &'a Fleet,
    pub config: &'a Config,
    pub options: &'a Options,
    pub target: &'a Target,
    /// The passes fill this cache. It says which clusters exist, and where their API servers are.
    pub cache: &'a Cache,
    pub on_change: &'a dyn Fn(&ClusterName),
}

impl ApiServers<'_> {
    /// Keeps one set of watches running for each cluster that nodegate reads.
    pub async fn watch(&self) -> Infallible {
        if self.config.kubernetes.is_none() {
            return std::future::pending().await;
        }
        let (mut running, mut ticks) = (FuturesUnordered::new(), interval(TICK));
        let mut started = BTreeMap::<_, AbortHandle>::new();
        loop {
            tokio::select! {
                _ = ticks.tick() => {}
                Some(_) = running.next() => {}
            }
            let wanted =
                self.cache.clusters().into_iter().filter(|cluster| self.is_watched(cluster));
            let wanted: BTreeMap<_, _> = wanted
                .map(|cluster| ((cluster.name.clone(), cluster.api_server.clone()), cluster))
                .collect();
            for (_, handle) in started.extract_if(.., |key, _| !wanted.contains_key(key)) {
                handle.abort();
            }
            for (key, cluster) in wanted {
                started.entry(key).or_insert_with(|| {
                    let (watching, handle) =
                        abortable(async move { self.keep_watching(&cluster).await });
                    running.push(watching);
                    handle
                });
            }
        }
    }

    fn is_watched(&self, cluster: &Cluster) -> bool {
        cluster.is_running()
            && self.config.reads_kubernetes(&cluster.name)
            && self.options.clusters.admits(cluster.name.as_str())
    }

    async fn keep_watching(&self, cluster: &Cluster) {
        let (mut backoff, mut is_failing) = (Backoff::default(), false);
        let (account, region, name) = (&self.target.account, &self.target.region, &cluster.name);
        loop {
            let on_started = || {
                if std::mem::take(&mut is_failing) {
                    info!(%account, %region, cluster = %name, "watching the cluster again");
                }
            };
            let start = Instant::now();
            let outcome = self.watch_once(cluster, on_started).await;
            if start.elapsed() > STABLE_AFTER {
                backoff.reset();
            }
            let Err(failure) = outcome else {
                sleep(RESTART_PAUSE).await;
                continue;
            };
            if !std::mem::replace(&mut is_failing, true) {
                warn!(%account, %region, cluster = %name, "cannot watch the cluster, so changes in it are only noticed by the next scheduled pass: {failure}");
            }
            sleep(backoff.next_delay(FIRST_RETRY)).await;
        }
    }

    /// Starts the watches, and reports changes until they end.
    async fn watch_once(&self, cluster: &Cluster, on_started: impl FnOnce()) -> Reply<()> {
        // A failure to sign in is ignored here, because the passes report it.
        let Ok(cloud) = self.fleet.cloud(self.config, self.target).await else { return Ok(()) };
        let (client, known) =
            (self.fleet.kubernetes(&cloud, self.target), self.cache.for_api_server(&cluster.name));
        let mut changes = Changes::watch(&client, cluster, self.config, &known).await?;
        on_started();
        // The first call comes before any change, so that a pass picks up whatever happened while
        // nothing was watching.
        loop {
            (self.on_change)(&cluster.name);
            if changes.next().await?.is_none() {
                return Ok(());
            }
        }
    }
}
