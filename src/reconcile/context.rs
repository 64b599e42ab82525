//! What a pass over one target takes from earlier ones, and whom it tells how it goes.

use std::collections::BTreeSet;

use crate::model::{Change, ClusterName, Snapshot};
use crate::observe::EksCache;
use crate::plan::Memory;
use crate::report::ClusterReport;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub cache: &'a EksCache,
    pub memory: &'a Memory,
    pub follower: &'a dyn Follower,
}

/// Hears of each cluster at once, and need not wait for the slowest.
pub trait Follower {
    /// Picks the clusters that the pass is to work on. `listed` are all that EKS has.
    fn choose(
        &self,
        _listed: &[ClusterName],
        offered: BTreeSet<ClusterName>,
    ) -> BTreeSet<ClusterName> {
        offered
    }

    /// A cluster's first read.
    fn read(&self, _: &Snapshot) {}

    /// AWS has confirmed a write.
    fn wrote(&self, _: &Change) {}

    fn done(&self, _: &ClusterReport) {}
}

/// For a run that waits for the whole report.
impl Follower for () {}
