//! Reads what a plan needs, into a snapshot for each cluster. It writes nothing and judges nothing.

mod cache;
mod clusters;
mod ec2;
mod eks;
mod groups;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use cache::EksCache;
pub use clusters::FirstReads;
pub use eks::Described;

use crate::aws::{Api, Cloud, Reply};
use crate::config::Config;
use crate::model::{
    ClaimKey, ClusterName, Failure, GroupId, Interface, Neighbour, Snapshot, Target,
};

/// How much is read beyond what a pass needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    Pass,
    /// Also this owner's rules, wherever in the region they are.
    Release,
    /// Also what only a person's questions need, such as prefix lists' entries.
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
        let empty = |it: &Described| Snapshot {
            cached: it.cached,
            listed: self.listed.clone(),
            neighbours: neighbours.clone(),
            ..Snapshot::new(self.target.clone(), it.cluster.clone())
        };
        let mut snapshots: Vec<_> = clusters.iter().map(empty).collect();
        self.fill_groups(&mut snapshots).await?;
        // Rules can be added without these two, so their failure is only a doubt.
        self.fill_prefix_lists(&mut snapshots).await;
        self.fill_nodes(&mut snapshots).await;
        for snapshot in &mut snapshots {
            snapshot.short = short_listing(snapshot);
        }
        Ok(snapshots)
    }

    /// The same cluster anew, with nothing from the cache.
    pub async fn again(&self, earlier: &Snapshot) -> Reply<Snapshot> {
        let cluster = self.describe(&earlier.cluster.name, false).await?;
        let mut snapshots = self.snapshots(&[cluster], &earlier.neighbours).await?;
        Ok(snapshots.remove(0))
    }

    /// The interfaces that carry a group which nodegate made.
    pub async fn interfaces(&self, snapshot: &Snapshot) -> Reply<Vec<Interface>> {
        let made = snapshot.groups.values().filter(|group| group.made_for().is_some());
        self.carriers(&made.map(|group| group.id.clone()).collect::<Vec<_>>()).await
    }
}

fn short_listing(snapshot: &Snapshot) -> Option<Failure> {
    let counted = |id| snapshot.groups.get(id).map_or(0, |group| group.rule_count);
    let (group, _) = snapshot.rules.iter().find(|(id, rules)| rules.len() < counted(*id))?;
    let message = format!("it shows fewer rules of {group} than the listing of groups does");
    Some(Failure::incomplete(Api::DescribeSecurityGroupRules.action(), message))
}
