//! What the pass loop and the expiry loop need from their environment.

use std::collections::BTreeSet;
use std::time::Duration;

use super::timing::Now;
use crate::config::Config;
use crate::model::{Change, ClusterName, GroupId, Target};
use crate::reconcile::{Context, Looked, Options, Task};
use crate::report::{ClusterReport, RegionReport};

/// Provides the clocks, runs passes and receives results. The daemon uses `LiveHost`, and the
/// simulation in the tests has its own implementation.
#[expect(async_fn_in_trait, reason = "the loop runs on one thread")]
pub trait Host {
    fn now(&self) -> Now;
    async fn sleep(&self, time: Duration);
    /// The configuration, the options, and the account and region that the loops work on.
    fn scope(&self) -> (&Config, &Options, &Target);
    async fn pass(&self, context: Context<'_>) -> RegionReport;
    /// See [`Run::look_for_expiries`](crate::reconcile::Run::look_for_expiries).
    async fn look_for_expiries(
        &self,
        groups: Option<&[GroupId]>,
        task: Option<&Task>,
        context: Context<'_>,
    ) -> Looked;
    fn notify(&self, notice: Notice<'_>);
}

/// What the loops report to the host, for the log and the metrics.
pub enum Notice<'a> {
    /// A pass has listed the clusters: all that EKS has, and then the selected ones.
    ClustersListed(&'a [ClusterName], &'a BTreeSet<ClusterName>),
    Wrote(&'a Change),
    /// A pass has finished with one cluster.
    ClusterFinished(&'a ClusterReport),
    /// A whole pass has finished, and took this long.
    PassFinished(&'a RegionReport, Duration),
    /// The expiry loop's list of open rules has changed.
    Expiries(OpenExpiredRules),
    /// An event has arrived. The value is `true` if it led to a request for a pass.
    EventHandled(bool),
}

/// The expired rules of one account and region that are still open.
#[derive(Default)]
pub struct OpenExpiredRules {
    /// One entry for each open rule, whatever keeps it open.
    pub cluster_of_each_rule: Vec<ClusterName>,
    /// Why rules are still open, where no pass has reported that already.
    pub reports: Vec<ClusterReport>,
}
