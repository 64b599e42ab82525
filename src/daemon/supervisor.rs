//! Watches every target under one configuration, for as long as the gate is open.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::pending;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::channel::{mpsc, oneshot};
use futures::future::{AbortHandle, abortable};
use futures::stream::FuturesUnordered;
use tokio::time::{interval, sleep, timeout};

use super::credentials::renewed;
use super::events;
use super::expiries::{Loops, Remembered, close_expired};
use super::fleet_status::Ledger;
use super::gate::Gate;
use super::hint::Hint;
use super::live_host::Live;
use super::loaded::LoadedConfig;
use super::metrics::{EventResult, Metrics};
use super::pass_loop::{Prompt, Watch};
use super::timing::{Backoff, TICK};
use crate::aws::QueueUrl;
use crate::config::Config;
use crate::model::Target;
use crate::reconcile::{Closes, Fleet, Options};

/// Time for a write that was already sent to be answered and logged. No further one gets through.
const GRACE: Duration = Duration::from_secs(3);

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
        let host_for = |target: &Target| Live {
            fleet,
            gate,
            metrics: self.metrics,
            ledger,
            began: self.began,
            loaded,
            options,
            target: target.clone(),
        };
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
