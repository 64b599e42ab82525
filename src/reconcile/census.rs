//! Reads the rest of the fleet, for the entries of selectors that one cluster's plan could not resolve.

use futures::{Stream, StreamExt};

use crate::aws::Cloud;
use crate::config::Config;
use crate::kubernetes::Kubernetes;
use crate::model::{Census, Detail, Target};
use crate::observe::{Cache, Depth, Observer};
use crate::resolve::Lookup;

/// Adds parts to what is `known` until every entry has been found, so that an account which hangs delays
/// only the entries that no other has.
pub(super) async fn extend(
    known: &Census,
    entries: &[Lookup],
    parts: impl Stream<Item = Census>,
) -> Census {
    let (mut census, mut parts) = (known.clone(), std::pin::pin!(parts));
    let mut missing: Vec<_> = entries.iter().collect();
    while let Some(part) = parts.next().await {
        missing.retain(|entry| !entry.is_found_in(&part));
        census.add(part);
        if missing.is_empty() {
            return census;
        }
    }
    census.asked_everywhere = census.asked_everywhere.max(Some(detail_for(entries)));
    census
}

pub(super) fn detail_for(entries: &[Lookup]) -> Detail {
    entries.iter().map(Lookup::detail).max().unwrap_or(Detail::Clusters)
}

/// Of one account and region, outside any pass over it.
pub(super) async fn of(
    cloud: &impl Cloud,
    kubernetes: &dyn Kubernetes,
    config: &Config,
    target: &Target,
    detail: Detail,
) -> Census {
    let cache = Cache::default();
    let Ok(observer) =
        Observer::start(cloud, kubernetes, config, target, &cache, Depth::Pass, None).await
    else {
        return Census::unread(target.to_string());
    };
    let mut census = Census::of_clusters(target, &observer.listed);
    if detail == Detail::ClustersAndPools {
        let all = || observer.clusters.clone();
        census.add(observer.census(&observer.first_reads(all(), all())).await);
    }
    census
}
