//! What a pass over one target takes from earlier ones, and whom it tells how it goes.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::model::{Change, ClusterName, Snapshot};
use crate::observe::Cache;
use crate::plan::Memory;
use crate::report::ClusterReport;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub cache: &'a Cache,
    pub memory: &'a Arc<Memory>,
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

/// For work that looks at too little of a cluster to say how it stands.
pub(super) struct OnlyWrites<'a>(pub &'a dyn Follower);

impl Follower for OnlyWrites<'_> {
    fn wrote(&self, change: &Change) {
        self.0.wrote(change);
    }
}
