//! Looks for a name in the fleet's other accounts and regions, and caches what it has read.

use super::Fleet;
use crate::config::Config;
use crate::model::{Census, Detail, Target};
use crate::reconcile::{Elsewhere, Options, census};
use futures::stream::{self, FuturesUnordered, LocalBoxStream};
use futures::{FutureExt, StreamExt};
use std::rc::Rc;
use std::time::{Duration, Instant};
use tokio::sync::Mutex;

/// With the time when it was taken. Whoever holds the lock is taking the next one.
pub type LastCensus = Mutex<Option<(Instant, Census)>>;

/// Without this, each of many regions that holds a write would read all the others on every pass.
const CENSUS_LIFE: Duration = Duration::from_secs(20);

impl Fleet {
    async fn census_of(&self, config: &Config, target: Target, detail: Detail) -> Census {
        let last =
            Rc::clone(self.censuses.borrow_mut().entry((target.clone(), detail)).or_default());
        let mut last = last.lock().await;
        if let Some((_, census)) = last.as_ref().filter(|(time, _)| time.elapsed() < CENSUS_LIFE) {
            return census.clone();
        }
        let census = match self.cloud(config, &target).await {
            Ok(cloud) => {
                census::of(&*cloud, &self.kubernetes(&cloud, &target), config, &target, detail)
                    .await
            }
            Err(_) => Census::unread(target.to_string()),
        };
        last.insert((Instant::now(), census)).1.clone()
    }
}

/// Every other target of the configuration, whatever this run is narrowed to.
pub struct OtherTargets<'a> {
    pub fleet: &'a Fleet,
    pub config: &'a Config,
    pub here: &'a Target,
}

impl Elsewhere for OtherTargets<'_> {
    fn census(&self, detail: Detail) -> LocalBoxStream<'_, Census> {
        let Self { fleet, config, here } = *self;
        let parts = async move {
            let (targets, first) = match fleet.targets(config, &Options::default()).await {
                Ok((all, _)) => (
                    all.clone(),
                    Census { targets: all.into_iter().collect(), ..Census::default() },
                ),
                Err(_) => (Vec::new(), Census::unread("the list of accounts".into())),
            };
            let others = targets.into_iter().filter(|target| target != here);
            let others = others.map(|target| fleet.census_of(config, target, detail));
            stream::iter([first]).chain(others.collect::<FuturesUnordered<_>>())
        };
        parts.flatten_stream().boxed_local()
    }
}
