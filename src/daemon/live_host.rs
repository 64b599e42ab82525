//! The [`Host`] of a real daemon.

use std::cell::RefCell;
use std::future::ready;
use std::time::{Duration, Instant};

use futures::channel::mpsc;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use tokio::time::sleep;

use super::api_servers::ApiServers;
use super::fleet_status::FleetStatus;
use super::gate::Gate;
use super::host::{Host, Notice};
use super::loaded::LoadedConfig;
use super::metrics::{EventResult, Metrics};
use super::pass_loop::{PassLoopState, Trigger, run_passes};
use super::timing::Now;
use crate::config::Config;
use crate::model::{Failure, GroupId, Target};
use crate::reconcile::{Context, Fleet, Looked, Options, Run, Task};
use crate::report::RegionReport;

/// Gives the loops of one account and region the real clocks, and passes against the real AWS.
pub struct LiveHost<'a> {
    pub fleet: &'a Fleet,
    pub gate: &'a Gate,
    pub metrics: &'a Metrics,
    pub status: &'a RefCell<FleetStatus>,
    pub began: Instant,
    pub loaded: &'a LoadedConfig,
    pub options: &'a Options,
    pub target: Target,
}

impl LiveHost<'_> {
    /// Runs the pass loop until `triggers` is closed. Changes in the clusters' API servers trigger
    /// passes too.
    pub async fn run_pass_loop(
        &self,
        state: &PassLoopState,
        triggers: mpsc::UnboundedReceiver<Trigger>,
    ) {
        let (sender, changes) = mpsc::unbounded();
        let api_servers = ApiServers {
            fleet: self.fleet,
            config: &self.loaded.config,
            options: self.options,
            target: &self.target,
            cache: &state.cache,
            on_change: &|name| drop(sender.unbounded_send(Some(Trigger::Changed(name.clone())))),
        };
        // The stream of changes never ends, so a final `None` marks the end of `triggers`.
        let triggers = stream::select(triggers.map(Some).chain(stream::iter([None])), changes);
        let triggers = triggers.take_while(|trigger| ready(trigger.is_some())).filter_map(ready);
        tokio::select! {
            () = run_passes(self, state, triggers) => {}
            never = Box::pin(api_servers.watch()) => match never {},
        }
    }
}

impl Host for LiveHost<'_> {
    fn now(&self) -> Now {
        Now { moment: self.began.elapsed(), time: Timestamp::now() }
    }

    async fn sleep(&self, time: Duration) {
        sleep(time).await;
    }

    fn scope(&self) -> (&Config, &Options, &Target) {
        (&self.loaded.config, self.options, &self.target)
    }

    async fn pass(&self, context: Context<'_>) -> RegionReport {
        let scope = (&*self.loaded.latest(), self.options, &self.target);
        let report = self.fleet.run(scope, context, async |run| Box::pin(run.pass()).await).await;
        report.unwrap_or_else(|stopped| RegionReport::failed(&self.target, stopped))
    }

    async fn look_for_expiries(
        &self,
        groups: Option<&[GroupId]>,
        task: Option<&Task>,
        context: Context<'_>,
    ) -> Looked {
        let read_and_close =
            async |run: &Run<'_, _>| Box::pin(run.look_for_expiries(groups, task)).await;
        let scope = (&*self.loaded.latest(), self.options, &self.target);
        let result = self.fleet.run(scope, context, read_and_close).await;
        result.unwrap_or_else(|stopped| {
            let no_call_was_made = || Failure::incomplete("sts:GetCallerIdentity", "not signed in");
            Looked {
                rules: Err(stopped.failure.map_or_else(no_call_was_made, |failure| *failure)),
                report: None,
            }
        })
    }

    fn notify(&self, notice: Notice<'_>) {
        let Self { gate, metrics, status, .. } = self;
        match notice {
            Notice::Wrote(change) => metrics.record_change(change.action),
            Notice::EventHandled(true) => metrics.record_event(EventResult::Used),
            Notice::EventHandled(false) => metrics.record_event(EventResult::Ignored),
            // Once the gate has closed, a pass fails because the daemon blocks its writes. Do not
            // report those errors.
            Notice::ClusterFinished(report) if !gate.is_open() => {
                status.borrow_mut().mark_interrupted(&self.target, &report.name);
            }
            Notice::ClustersListed(_, selected) if !gate.is_open() => {
                for name in selected {
                    status.borrow_mut().mark_interrupted(&self.target, name);
                }
            }
            Notice::PassFinished(..) | Notice::Expiries(_) if !gate.is_open() => {}
            Notice::ClustersListed(listed, selected) => {
                status.borrow_mut().clusters_listed(&self.target, listed, selected);
            }
            Notice::Expiries(open) => {
                status.borrow_mut().set_open_expired_rules(&self.target, open);
            }
            Notice::ClusterFinished(report) => {
                status.borrow_mut().cluster_finished(&self.target, report);
            }
            Notice::PassFinished(report, took) => status.borrow_mut().pass_finished(report, took),
        }
    }
}
