//! The [`Host`] of a real daemon.

use std::cell::RefCell;
use std::future::ready;
use std::time::{Duration, Instant};

use futures::channel::mpsc;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use tokio::time::sleep;

use super::api_servers::ApiServers;
use super::fleet_status::Ledger;
use super::gate::Gate;
use super::host::{Host, Notice};
use super::loaded::LoadedConfig;
use super::metrics::{EventResult, Metrics};
use super::pass_loop::{Prompt, Watch, watch};
use super::timing::Now;
use crate::config::Config;
use crate::model::{Failure, GroupId, Target};
use crate::reconcile::{Context, Fleet, Looked, Options, Run, Task};
use crate::report::RegionReport;

/// The real clocks, and passes over one target in the real AWS.
pub struct Live<'a> {
    pub fleet: &'a Fleet,
    pub gate: &'a Gate,
    pub metrics: &'a Metrics,
    pub ledger: &'a RefCell<Ledger>,
    pub began: Instant,
    pub loaded: &'a LoadedConfig,
    pub options: &'a Options,
    pub target: Target,
}

impl Live<'_> {
    /// Runs the target's passes until the prompts end, with a pass for each change in its clusters.
    pub async fn watch(&self, known: &Watch, prompts: mpsc::UnboundedReceiver<Prompt>) {
        let (sender, changes) = mpsc::unbounded();
        let api_servers = ApiServers {
            fleet: self.fleet,
            config: &self.loaded.config,
            options: self.options,
            target: &self.target,
            cache: &known.cache,
            changed: &|name| drop(sender.unbounded_send(Some(Prompt::Changed(name.clone())))),
        };
        // `None` marks the end of the prompts, as the changes never end.
        let prompts = stream::select(prompts.map(Some).chain(stream::iter([None])), changes);
        let prompts = prompts.take_while(|prompt| ready(prompt.is_some())).filter_map(ready);
        tokio::select! {
            () = watch(self, known, prompts) => {}
            never = Box::pin(api_servers.watch()) => match never {},
        }
    }
}

impl Host for Live<'_> {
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
        let look = async |run: &Run<'_, _>| Box::pin(run.look_for_expiries(groups, task)).await;
        let scope = (&*self.loaded.latest(), self.options, &self.target);
        let looked = self.fleet.run(scope, context, look).await;
        looked.unwrap_or_else(|stopped| {
            let no_call_was_made = || Failure::incomplete("sts:GetCallerIdentity", "not signed in");
            Looked {
                rules: Err(stopped.failure.map_or_else(no_call_was_made, |it| *it)),
                report: None,
            }
        })
    }

    fn tell(&self, notice: Notice<'_>) {
        let Self { gate, metrics, ledger, .. } = self;
        match notice {
            Notice::Wrote(change) => metrics.changed(change.action),
            Notice::Hinted(true) => metrics.event(EventResult::Used),
            Notice::Hinted(false) => metrics.event(EventResult::Ignored),
            // The errors of a pass that the gate has closed on are the daemon's own doing.
            Notice::Done(report) if !gate.is_open() => {
                ledger.borrow_mut().cut_short(&self.target, &report.name);
            }
            Notice::Listed(_, selected) if !gate.is_open() => {
                for name in selected {
                    ledger.borrow_mut().cut_short(&self.target, name);
                }
            }
            Notice::Ended(..) | Notice::Expiries(_) if !gate.is_open() => {}
            Notice::Listed(listed, selected) => {
                ledger.borrow_mut().clusters_listed(&self.target, listed, selected);
            }
            Notice::Expiries(open) => ledger.borrow_mut().expiries(&self.target, open),
            Notice::Done(report) => ledger.borrow_mut().done(&self.target, report),
            Notice::Ended(report, took) => ledger.borrow_mut().ended(report, took),
        }
    }
}
