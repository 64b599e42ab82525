//! Watches every target under one configuration, for as long as the gate is open.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::{pending, ready};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;

use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::channel::{mpsc, oneshot};
use futures::future::{AbortHandle, abortable};
use futures::stream::{self, FuturesUnordered};
use jiff::Timestamp;
use tokio::time::{interval, sleep, timeout};

use super::api_servers::ApiServers;
use super::events;
use super::expiries::{Loops, Remembered, close_expired};
use super::fleet_status::Ledger;
use super::gate::Gate;
use super::hint::Hint;
use super::host::{Host, Notice};
use super::loaded::LoadedConfig;
use super::metrics::{EventResult, Metrics};
use super::pass_loop::{Prompt, Watch, watch};
use super::scheduler::Now;
use super::timing::{Backoff, TICK};
use crate::aws::QueueUrl;
use crate::config::Config;
use crate::model::{Failure, GroupId, Target};

use crate::reconcile::{Closes, Context, Fleet, Looked, Options, Run, Task};
use crate::report::RegionReport;

/// Time for a write that was already sent to be answered and logged. No further one gets through.
const GRACE: Duration = Duration::from_secs(3);

const CREDENTIALS_CHECK: Duration = Duration::from_secs(1);

/// What outlasts a reload.
pub struct Daemon<'a> {
    pub fleet: Fleet,
    pub gate: &'a Gate,
    pub metrics: &'a Metrics,
    pub queue: Option<QueueUrl>,
    pub ledger: RefCell<Ledger>,
    /// An entry for each target of the last listing that worked.
    pub remembered: RefCell<BTreeMap<Target, Rc<Remembered>>>,
    /// The configuration under which the targets in `remembered` were listed.
    pub listed_under: RefCell<Option<Config>>,
    /// A target that has none here starts with a pass over all its clusters.
    pub watches: RefCell<BTreeMap<Target, Rc<Watch>>>,
    /// The configuration as of the last look for teams whose files have changed.
    pub teams_seen: RefCell<Arc<Config>>,
    pub began: Instant,
}

struct Watched {
    prompts: mpsc::UnboundedSender<Prompt>,
    abort: AbortHandle,
}

impl Daemon<'_> {
    pub async fn run(&self, loaded: &LoadedConfig, options: &Options, goes_on: impl Fn() -> bool) {
        let Self { fleet, gate, ledger, .. } = self;
        let config = &*loaded.config;
        self.resume(config);
        let host_for =
            |target: &Target| Live { daemon: self, loaded, options, target: target.clone() };
        let watched = RefCell::new(BTreeMap::<Target, Watched>::new());
        let start = |target: &Target| {
            let (prompts, receiver) = mpsc::unbounded();
            let new = || Rc::new(Watch::new(config, self.remembered_of(target)));
            let known = self.watches.borrow_mut().entry(target.clone()).or_insert_with(new).clone();
            let host = host_for(target);
            let (running, abort) = abortable(async move { host.watch(&known, receiver).await });
            watched.borrow_mut().insert(target.clone(), Watched { prompts, abort });
            running
        };
        let only_grants = Options { closes: Closes::OnlyGrants, ..options.clone() };
        let start_closing = |target: &Target, closes, stop: oneshot::Receiver<()>| {
            let options = if closes == Closes::OnlyGrants { &only_grants } else { options };
            let host = Live { options, ..host_for(target) };
            // The target's units may be unknown now, so they are not compared.
            let is_it =
                |it: &Target| (&it.account, &it.region) == (&target.account, &target.region);
            let known =
                self.remembered.borrow().iter().find(|(it, _)| is_it(it)).map(|(_, it)| it.clone());
            let known = known.unwrap_or_default();
            async move { close_expired(&host, &known, stop).await }
        };
        let mut expiries = Loops::default();
        // Only a listing under this very configuration shows that its units are spelt right.
        let mut last_listed = Vec::new();
        expiries.run_only(&last_listed, &self.still_selected(config), start_closing);
        let list = async |pause| {
            sleep(pause).await;
            match fleet.targets(config, options).await {
                Ok(listed) => (Ok(listed), Vec::new()),
                Err(stopped) => {
                    (Err(stopped.into()), fleet.targets_for_grants(config, options).await)
                }
            }
        };
        let mut running = FuturesUnordered::new();
        {
            let mut events = pin!(async {
                let Some(url) = &self.queue else { return pending().await };
                events::listen(fleet, config, url, ledger, |hint| {
                    self.pass_on(hint, &watched.borrow());
                })
                .await
            });
            let (mut listing, mut backoff) = (Box::pin(list(Duration::ZERO)), Backoff::default());
            let (mut ticks, mut renewal) = (interval(TICK), Box::pin(renewed(fleet, config)));
            // Until the targets are listed, a hint would find nobody to take it.
            let mut has_listed = false;
            while gate.is_open() && goes_on() {
                tokio::select! {
                    biased;
                    _ = ticks.tick() => {
                        if gate.take_hurry() {
                            watched.borrow().values().for_each(|it| drop(it.prompts.unbounded_send(Prompt::Hurry)));
                            listing = Box::pin(list(Duration::ZERO));
                        }
                        if has_listed {
                            self.wake_edited_teams(loaded.latest(), &watched.borrow());
                        }
                        ledger.borrow_mut().publish();
                    }
                    () = &mut renewal => {
                        renewal = Box::pin(renewed(fleet, config));
                        // What has failed with the old credentials need not wait out its pause.
                        gate.hurry();
                    }
                    (listed, for_grants) = &mut listing => {
                        let targets = listed.as_ref().map_or(&[][..], |(targets, _)| targets);
                        // A target that is no longer selected is no longer written to.
                        for (_, it) in watched.borrow_mut().extract_if(.., |it, _| !targets.contains(it)) {
                            it.abort.abort();
                        }
                        self.watches.borrow_mut().retain(|it, _| targets.contains(it));
                        has_listed = true;
                        let new = targets.iter().filter(|it| !watched.borrow().contains_key(it));
                        running.extend(new.map(start));
                        let pause = if listed.is_ok() {
                            self.remember_only(config, targets);
                            last_listed = targets.to_vec();
                            backoff.reset();
                            config.interval
                        } else {
                            backoff.failed(config.interval)
                        };
                        let for_grants = [self.still_selected(config), for_grants].concat();
                        expiries.run_only(&last_listed, &for_grants, start_closing);
                        listing = Box::pin(list(pause));
                        ledger.borrow_mut().targets_listed(listed);
                    }
                    Some(_) = running.next() => {}
                    Some(()) = expiries.running.next() => {}
                    never = &mut events, if has_listed => match never {},
                }
            }
        }
        watched.take();
        let _ =
            timeout(GRACE, futures::future::join(running.count(), expiries.stop().count())).await;
    }

    fn remember_only(&self, config: &Config, targets: &[Target]) {
        let kept = targets.iter().map(|it| (it.clone(), self.remembered_of(it))).collect();
        self.remembered.replace(kept);
        self.listed_under.replace(Some(config.clone()));
    }

    /// The targets of the last listing that worked, unless an edit of `accounts` or `regions` has outdated it.
    fn still_selected(&self, config: &Config) -> Vec<Target> {
        let is_current = self
            .listed_under
            .borrow()
            .as_ref()
            .is_some_and(|it| it.selects_the_same_targets(config));
        self.remembered.borrow().keys().filter(|_| is_current).cloned().collect()
    }

    fn remembered_of(&self, target: &Target) -> Rc<Remembered> {
        self.remembered.borrow_mut().entry(target.clone()).or_default().clone()
    }

    /// Keeps the watches that can go on from where they were, and tells each which clusters to look at.
    fn resume(&self, config: &Config) {
        let is_hurried = self.gate.take_hurry();
        self.remembered.borrow().values().for_each(|it| it.memory.forget_refusals());
        self.watches.borrow_mut().retain(|target, watch| {
            let touched = self.ledger.borrow_mut().needing_a_pass(target).filter(|_| !is_hurried);
            touched.map(|touched| watch.resume(config, &touched)).is_some()
        });
    }

    /// Asks for a pass over the clusters of each team whose files have changed.
    fn wake_edited_teams(&self, latest: Arc<Config>, watched: &BTreeMap<Target, Watched>) {
        let (earlier, latest) = (self.teams_seen.replace(latest), self.teams_seen.borrow());
        if Arc::ptr_eq(&earlier, &latest) {
            return;
        }
        for team in &latest.teams {
            if earlier.team(team.name).is_none_or(|it| it.files.sources != team.files.sources) {
                for it in watched.values() {
                    drop(it.prompts.unbounded_send(Prompt::TeamEdited(team.clusters.clone())));
                }
            }
        }
    }

    fn pass_on(&self, hint: Option<Hint>, watched: &BTreeMap<Target, Watched>) {
        self.ledger.borrow_mut().event_came();
        let Some(hint) = hint else { return self.metrics.event(EventResult::Unreadable) };
        let mut about = watched.iter().filter(|(target, _)| hint.may_be_about(target)).peekable();
        if about.peek().is_none() {
            self.metrics.event(EventResult::Ignored);
        }
        about.for_each(|(_, it)| drop(it.prompts.unbounded_send(Prompt::Hint(hint.clone()))));
    }
}

/// Ends when the files of credentials have changed, and the new ones are in use.
async fn renewed(fleet: &Fleet, config: &Config) {
    let (mut pause, mut backoff) = (CREDENTIALS_CHECK, Backoff::default());
    loop {
        sleep(pause).await;
        pause = match fleet.renew_credentials(config).await {
            Ok(true) => {
                return tracing::info!(
                    "the AWS credentials have changed, and the new ones are in use"
                );
            }
            Ok(false) => CREDENTIALS_CHECK,
            Err(findings) => {
                for error in &findings.errors {
                    tracing::warn!(
                        "the AWS credentials have changed, and the old ones stay in use: {}",
                        error.message
                    );
                }
                backoff.failed(Duration::from_mins(1))
            }
        };
    }
}

/// The real clocks, and passes over one target in the real AWS.
struct Live<'a> {
    daemon: &'a Daemon<'a>,
    loaded: &'a LoadedConfig,
    options: &'a Options,
    target: Target,
}

impl Live<'_> {
    /// Runs the target's passes until the prompts end, with a pass for each change in its clusters.
    async fn watch(&self, known: &Watch, prompts: mpsc::UnboundedReceiver<Prompt>) {
        let (sender, changes) = mpsc::unbounded();
        let api_servers = ApiServers {
            fleet: &self.daemon.fleet,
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
        Now { moment: self.daemon.began.elapsed(), time: Timestamp::now() }
    }

    async fn sleep(&self, time: Duration) {
        sleep(time).await;
    }

    fn scope(&self) -> (&Config, &Options, &Target) {
        (&self.loaded.config, self.options, &self.target)
    }

    async fn pass(&self, context: Context<'_>) -> RegionReport {
        let scope = (&*self.loaded.latest(), self.options, &self.target);
        let report =
            self.daemon.fleet.run(scope, context, async |run| Box::pin(run.pass()).await).await;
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
        let looked = self.daemon.fleet.run(scope, context, look).await;
        looked.unwrap_or_else(|stopped| {
            let no_call_was_made = || Failure::incomplete("sts:GetCallerIdentity", "not signed in");
            Looked {
                rules: Err(stopped.failure.map_or_else(no_call_was_made, |it| *it)),
                report: None,
            }
        })
    }

    fn tell(&self, notice: Notice<'_>) {
        let Daemon { gate, metrics, ledger, .. } = self.daemon;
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
