//! Reads what a plan needs, into a snapshot for each cluster. It writes nothing and judges nothing.

mod cache;
mod clusters;
mod ec2;
mod eks;
mod groups;
mod machines;
mod pools;
mod short;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use cache::EksCache;
pub use clusters::FirstReads;
pub use eks::Described;

use crate::aws::{Cloud, Reply};
use crate::config::Config;
use crate::model::{
    ClaimKey, ClusterName, Failure, GroupId, Interface, Neighbour, Read, Snapshot, Target,
};

/// How much is read beyond what a pass needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    Pass,
    /// Also this owner's rules, wherever in the region they are.
    Release,
    /// Also what only a person's questions need: prefix lists' entries and every interface.
    Survey,
}

/// Reads one region of one account.
pub struct Observer<'a, C> {
    cloud: &'a C,
    config: &'a Config,
    target: &'a Target,
    cache: &'a EksCache,
    depth: Depth,
    /// Every cluster that EKS lists.
    pub listed: Arc<[ClusterName]>,
    /// The clusters to work on: the selected ones, and those in which something was left behind.
    pub clusters: BTreeSet<ClusterName>,
    /// The groups on which this owner has claims. Not known at the depth of a pass.
    claimed: BTreeMap<ClaimKey, BTreeSet<GroupId>>,
}

impl<C: Cloud> Observer<'_, C> {
    /// A snapshot for each cluster, in their order. They share their reads of EC2.
    pub async fn snapshots(
        &self,
        clusters: &[Described],
        neighbours: &Arc<[Neighbour]>,
    ) -> Reply<Vec<Snapshot>> {
        self.read(clusters, neighbours, self.depth == Depth::Survey).await
    }

    /// The same cluster anew, with nothing from the cache.
    pub async fn again(&self, earlier: &Snapshot) -> Reply<Snapshot> {
        let cluster = self.describe(&earlier.cluster.name, false).await?;
        let with_interfaces = earlier.interfaces.was_asked();
        Ok(self.read(&[cluster], &earlier.neighbours, with_interfaces).await?.remove(0))
    }

    /// For a snapshot that lacks them. With them comes the listing that they show to be short.
    pub async fn interfaces_for(
        &self,
        snapshot: &Snapshot,
    ) -> (Read<Arc<Vec<Interface>>>, Option<Failure>) {
        let interfaces = self.interfaces(&[&snapshot.cluster]).await;
        let short = short::listing(snapshot, interfaces.whole().map(|all| all.as_slice()));
        (interfaces, short)
    }

    async fn read(
        &self,
        described: &[Described],
        neighbours: &Arc<[Neighbour]>,
        with_interfaces: bool,
    ) -> Reply<Vec<Snapshot>> {
        let clusters: Vec<_> = described.iter().map(|it| &*it.cluster).collect();
        let (index, (machines, interfaces)) =
            futures::join!(self.index(&clusters), self.machines(&clusters, with_interfaces));
        let begun = |it: &Described| Snapshot {
            cached: it.cached,
            machines: machines.clone(),
            interfaces: interfaces.clone(),
            listed: self.listed.clone(),
            neighbours: neighbours.clone(),
            ..Snapshot::new(self.target.clone(), it.cluster.clone())
        };
        let mut snapshots: Vec<_> = described.iter().map(begun).collect();
        self.fill_groups(&mut snapshots, index?).await?;
        self.fill_prefix_lists(&mut snapshots).await;
        for snapshot in &mut snapshots {
            machines::keep_what_concerns(snapshot);
            snapshot.short = short::listing(snapshot, interfaces.whole().map(|all| all.as_slice()));
        }
        Ok(snapshots)
    }
}
