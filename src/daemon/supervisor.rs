//! Lists the accounts and regions, and keeps a pass loop and an expiry loop running for each.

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

use super::credentials::wait_for_renewal;
use super::events;
use super::expiries::{ExpiryLoops, RegionMemory, close_expired};
use super::fleet_status::FleetStatus;
use super::gate::Gate;
use super::hint::Hint;
use super::live_host::LiveHost;
use super::loaded::LoadedConfig;
use super::metrics::{EventResult, Metrics};
use super::pass_loop::{PassLoopState, Trigger};
use super::region_key::RegionKey;
use super::timing::{Backoff, TICK};
use crate::aws::QueueUrl;
use crate::config::Config;
use crate::model::Target;
use crate::reconcile::{Closes, Fleet, Options};

/// After the gate closes, how long to wait for the replies to writes that were already sent, so
/// that they are logged.
const REPLY_GRACE: Duration = Duration::from_secs(3);

/// The daemon's state that survives a reload.
pub struct Supervisor<'a> {
    pub fleet: Fleet,
    pub gate: &'a Gate,
    pub metrics: &'a Metrics,
    pub queue: Option<QueueUrl>,
    pub status: RefCell<FleetStatus>,
    /// One entry for each target of the last successful listing.
    pub remembered: RefCell<BTreeMap<Target, Rc<RegionMemory>>>,
    /// The configuration under which the targets in `remembered` were listed.
    pub listed_under: RefCell<Option<Config>>,
    /// The state of each target's pass loop. A target without an entry starts with a full pass.
    pub loop_states: RefCell<BTreeMap<Target, Rc<PassLoopState>>>,
    /// The configuration when the teams' files were last checked for edits.
    pub teams_seen: RefCell<Arc<Config>>,
    pub began: Instant,
}

/// Handles to one target's running pass loop.
struct RunningLoop {
    triggers: mpsc::UnboundedSender<Trigger>,
    abort: AbortHandle,
}

impl RunningLoop {
    fn resync(&self) {
        self.send(Trigger::Resync);
    }

    fn send(&self, trigger: Trigger) {
        // This fails only if the loop has ended, and then it needs no more passes.
        let _ = self.triggers.unbounded_send(trigger);
    }
}

impl Supervisor<'_> {
    /// Runs the loops under one configuration, until the gate closes or `should_continue` returns
    /// `false`.
    pub async fn run(
        &self,
        loaded: &LoadedConfig,
        options: &Options,
        should_continue: impl Fn() -> bool,
    ) {
        let Self { fleet, gate, status, .. } = self;
        let config = &*loaded.config;
        self.resume(config);
        let pass_loops = RefCell::new(BTreeMap::<Target, RunningLoop>::new());
        let start_pass_loop = |target: &Target| {
            let (triggers, receiver) = mpsc::unbounded();
            let new = || Rc::new(PassLoopState::new(config, self.memory_of(target)));
            let state =
                self.loop_states.borrow_mut().entry(target.clone()).or_insert_with(new).clone();
            let host = self.host_for(target, loaded, options);
            let (running, abort) =
                abortable(async move { host.run_pass_loop(&state, receiver).await });
            pass_loops.borrow_mut().insert(target.clone(), RunningLoop { triggers, abort });
            running
        };
        let only_grants = Options { closes: Closes::OnlyGrants, ..options.clone() };
        let start_expiry_loop = |target: &Target, closes, stop: oneshot::Receiver<()>| {
            let options = if closes == Closes::OnlyGrants { &only_grants } else { options };
            let host = self.host_for(target, loaded, options);
            let memory = self.memory_ignoring_units(target).unwrap_or_default();
            async move { close_expired(&host, &memory, stop).await }
        };
        let mut expiries = ExpiryLoops::default();
        // Until the targets have been listed under this configuration, only grants are closed. A
        // misspelt organizational unit could otherwise hide that the configuration has extended a
        // rule.
        let mut last_listed = Vec::new();
        expiries.run_only(&last_listed, &self.still_selected(config), start_expiry_loop);
        let list_targets = async |pause| {
            sleep(pause).await;
            match fleet.targets(config, options).await {
                Ok(listed) => (Ok(listed), Vec::new()),
                Err(failure) => (Err(failure.stopped.into()), failure.for_grants),
            }
        };
        let mut running = FuturesUnordered::new();
        {
            let mut events = pin!(async {
                let Some(url) = &self.queue else { return pending().await };
                events::listen(fleet, config, url, status, |hint| {
                    self.route_event(hint, &pass_loops.borrow());
                })
                .await
            });
            let (mut listing, mut backoff) =
                (Box::pin(list_targets(Duration::ZERO)), Backoff::default());
            let (mut ticks, mut renewal) =
                (interval(TICK), Box::pin(wait_for_renewal(fleet, config)));
            // The queue is not polled before the first listing, because there would be no loop to
            // receive the events.
            let mut has_listed = false;
            while gate.is_open() && should_continue() {
                tokio::select! {
                    biased;
                    _ = ticks.tick() => {
                        if gate.take_resync_request() {
                            pass_loops.borrow().values().for_each(RunningLoop::resync);
                            listing = Box::pin(list_targets(Duration::ZERO));
                        }
                        if has_listed {
                            self.trigger_edited_teams(loaded.latest(), &pass_loops.borrow());
                        }
                        status.borrow_mut().publish();
                    }
                    () = &mut renewal => {
                        renewal = Box::pin(wait_for_renewal(fleet, config));
                        // Retry at once whatever failed with the old credentials.
                        gate.request_resync();
                    }
                    (listed, for_grants) = &mut listing => {
                        let targets = listed.as_ref().map_or(&[][..], |(targets, _)| targets);
                        // Stop the passes of targets that are no longer selected, or of all targets
                        // if the listing failed.
                        let is_dropped = |target: &Target, _: &mut _| !targets.contains(target);
                        for (_, pass_loop) in pass_loops.borrow_mut().extract_if(.., is_dropped) {
                            pass_loop.abort.abort();
                        }
                        self.loop_states.borrow_mut().retain(|target, _| targets.contains(target));
                        has_listed = true;
                        let is_new = |target: &&Target| !pass_loops.borrow().contains_key(target);
                        running.extend(targets.iter().filter(is_new).map(start_pass_loop));
                        let pause = if listed.is_ok() {
                            self.keep_memories_of(config, targets);
                            last_listed = targets.to_vec();
                            backoff.reset();
                            config.interval
                        } else {
                            backoff.next_delay(config.interval)
                        };
                        let for_grants = [self.still_selected(config), for_grants].concat();
                        expiries.run_only(&last_listed, &for_grants, start_expiry_loop);
                        listing = Box::pin(list_targets(pause));
                        status.borrow_mut().targets_listed(listed);
                    }
                    Some(_) = running.next() => {}
                    Some(()) = expiries.running.next() => {}
                    never = &mut events, if has_listed => match never {},
                }
            }
        }
        // Dropping the senders tells the pass loops to finish.
        pass_loops.take();
        let all_stopped = futures::future::join(running.count(), expiries.stop().count());
        let _ = timeout(REPLY_GRACE, all_stopped).await;
    }

    fn host_for<'a>(
        &'a self,
        target: &Target,
        loaded: &'a LoadedConfig,
        options: &'a Options,
    ) -> LiveHost<'a> {
        LiveHost {
            fleet: &self.fleet,
            gate: self.gate,
            metrics: self.metrics,
            status: &self.status,
            began: self.began,
            loaded,
            options,
            target: target.clone(),
        }
    }

    fn keep_memories_of(&self, config: &Config, targets: &[Target]) {
        let kept = targets.iter().map(|target| (target.clone(), self.memory_of(target))).collect();
        self.remembered.replace(kept);
        self.listed_under.replace(Some(config.clone()));
    }

    /// The targets of the last successful listing, or none if `accounts` or `regions` has been
    /// edited since.
    fn still_selected(&self, config: &Config) -> Vec<Target> {
        let is_current = self
            .listed_under
            .borrow()
            .as_ref()
            .is_some_and(|earlier| earlier.selects_the_same_targets(config));
        if !is_current {
            return Vec::new();
        }
        self.remembered.borrow().keys().cloned().collect()
    }

    /// Finds a target's memory by account and region alone, because its organizational units are
    /// unknown while the accounts cannot be listed.
    fn memory_ignoring_units(&self, target: &Target) -> Option<Rc<RegionMemory>> {
        let (key, memories) = (RegionKey::of(target), self.remembered.borrow());
        let (_, memory) = memories.iter().find(|(other, _)| RegionKey::of(other) == key)?;
        Some(memory.clone())
    }

    fn memory_of(&self, target: &Target) -> Rc<RegionMemory> {
        self.remembered.borrow_mut().entry(target.clone()).or_default().clone()
    }

    /// After a reload, keeps the state of each pass loop that can continue, and tells it which
    /// clusters are due. The other loops start over with a full pass.
    fn resume(&self, config: &Config) {
        let is_resync = self.gate.take_resync_request();
        self.remembered.borrow().values().for_each(|region| region.memory.forget_refusals());
        self.loop_states.borrow_mut().retain(|target, state| {
            let affected = self.status.borrow_mut().needing_a_pass(target);
            match affected {
                Some(affected) if !is_resync => {
                    state.resume(config, &affected);
                    true
                }
                _ => false,
            }
        });
    }

    /// Asks for a pass over the clusters of each team whose files have changed.
    fn trigger_edited_teams(
        &self,
        latest: Arc<Config>,
        pass_loops: &BTreeMap<Target, RunningLoop>,
    ) {
        let (earlier, latest) = (self.teams_seen.replace(latest), self.teams_seen.borrow());
        if Arc::ptr_eq(&earlier, &latest) {
            return;
        }
        for team in &latest.teams {
            if earlier
                .team(team.name)
                .is_none_or(|before| before.files.sources != team.files.sources)
            {
                for pass_loop in pass_loops.values() {
                    pass_loop.send(Trigger::TeamEdited(team.clusters.clone()));
                }
            }
        }
    }

    /// Sends an event to the pass loop of each target that it may be about.
    fn route_event(&self, hint: Option<Hint>, pass_loops: &BTreeMap<Target, RunningLoop>) {
        self.status.borrow_mut().record_event();
        let Some(hint) = hint else { return self.metrics.record_event(EventResult::Unreadable) };
        let mut recipients =
            pass_loops.iter().filter(|(target, _)| hint.may_be_about(target)).peekable();
        if recipients.peek().is_none() {
            self.metrics.record_event(EventResult::Ignored);
        }
        for (_, pass_loop) in recipients {
            pass_loop.send(Trigger::Hint(hint.clone()));
        }
    }
}
