//! What the loops for passes and for expired rules need from the program that runs them.

use std::collections::BTreeSet;
use std::time::Duration;

use super::timing::Now;
use crate::config::Config;
use crate::model::{Change, ClusterName, GroupId, Target};
use crate::reconcile::{Context, Looked, Options, Task};
use crate::report::{ClusterReport, RegionReport};

/// The clocks, the passes and the listener. The seeded simulation has its own.
#[expect(async_fn_in_trait, reason = "the loop runs on one thread")]
pub trait Host {
    fn now(&self) -> Now;
    async fn sleep(&self, time: Duration);
    /// What is worked on, and how.
    fn scope(&self) -> (&Config, &Options, &Target);
    async fn pass(&self, context: Context<'_>) -> RegionReport;
    /// See [`Run::look_for_expiries`](crate::reconcile::Run::look_for_expiries).
    async fn look_for_expiries(
        &self,
        groups: Option<&[GroupId]>,
        task: Option<&Task>,
        context: Context<'_>,
    ) -> Looked;
    fn tell(&self, notice: Notice<'_>);
}

pub enum Notice<'a> {
    /// Every cluster that EKS has, and those that are selected.
    Listed(&'a [ClusterName], &'a BTreeSet<ClusterName>),
    Wrote(&'a Change),
    Done(&'a ClusterReport),
    Ended(&'a RegionReport, Duration),
    Expiries(StillOpen),
    /// Whether a hint has led to a look.
    Hinted(bool),
}

/// The expired rules of one account and region that are still open.
#[derive(Default)]
pub struct StillOpen {
    /// They all count, whatever keeps them open.
    pub cluster_of_each_rule: Vec<ClusterName>,
    /// Why, for those that no pass has reported.
    pub reports: Vec<ClusterReport>,
}
