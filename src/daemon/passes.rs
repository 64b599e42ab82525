//! Watches every target under one configuration, for as long as the gate is open.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::pending;
use std::pin::pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::channel::mpsc;
use futures::future::{AbortHandle, abortable};
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use tokio::time::{interval, sleep, timeout};

use super::agenda::Now;
use super::gate::Gate;
use super::hint::Hint;
use super::ledger::Ledger;
use super::metrics::{EventResult, Metrics};
use super::schedule::Backoff;
use super::watch::{Host, Notice, Prompt, watch};
use super::{TICK, events};
use crate::aws::QueueUrl;
use crate::config::Config;
use crate::model::Target;
use crate::plan::{Goal, Memory};
use crate::reconcile::{Context, Fleet, Options};
use crate::report::RegionReport;

/// Time for a write that was already sent to be answered and logged. No further one gets through.
const GRACE: Duration = Duration::from_secs(3);

/// What outlasts a reload.
pub struct Daemon<'a> {
    pub fleet: Fleet,
    pub gate: &'a Gate,
    pub metrics: &'a Metrics,
    pub queue: Option<QueueUrl>,
    pub ledger: RefCell<Ledger>,
    pub memories: RefCell<BTreeMap<Target, Rc<Memory>>>,
}

struct Watched {
    prompts: mpsc::UnboundedSender<Prompt>,
    abort: AbortHandle,
}

impl Daemon<'_> {
    pub async fn run(&self, config: &Config, options: &Options, goes_on: impl Fn() -> bool) {
        let Self { fleet, gate, ledger, .. } = self;
        // It starts with a pass over everything, under rules that may have changed.
        gate.take_hurry();
        self.memories.borrow().values().for_each(|memory| memory.forget_refusals());
        let watched = RefCell::new(BTreeMap::<Target, Watched>::new());
        let start = |target: &Target| {
            let (prompts, receiver) = mpsc::unbounded();
            let memory = self.memories.borrow_mut().entry(target.clone()).or_default().clone();
            let host = Live {
                daemon: self,
                config,
                options,
                target: target.clone(),
                began: Instant::now(),
            };
            let (running, abort) =
                abortable(async move { watch(&host, config, &memory, receiver).await });
            watched.borrow_mut().insert(target.clone(), Watched { prompts, abort });
            running
        };
        let list = async |pause| {
            sleep(pause).await;
            fleet.targets(config, options).await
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
            let mut ticks = interval(TICK);
            while gate.is_open() && goes_on() {
                tokio::select! {
                    biased;
                    _ = ticks.tick() => {
                        if gate.take_hurry() {
                            watched.borrow().values().for_each(|it| drop(it.prompts.unbounded_send(Prompt::Hurry)));
                            listing = Box::pin(list(Duration::ZERO));
                        }
                        ledger.borrow_mut().publish();
                    }
                    listed = &mut listing => {
                        let targets = listed.as_ref().map_or(&[][..], |(targets, _)| targets);
                        // A target that is no longer selected is no longer written to.
                        for (_, it) in watched.borrow_mut().extract_if(.., |it, _| !targets.contains(it)) {
                            it.abort.abort();
                        }
                        let new = targets.iter().filter(|it| !watched.borrow().contains_key(it));
                        running.extend(new.map(start));
                        let pause = if listed.is_ok() {
                            self.memories.borrow_mut().retain(|it, _| targets.contains(it));
                            backoff.reset();
                            config.interval
                        } else {
                            backoff.failed(config.interval)
                        };
                        listing = Box::pin(list(pause));
                        ledger.borrow_mut().targets_listed(listed);
                    }
                    Some(_) = running.next() => {}
                    never = &mut events => match never {},
                }
            }
        }
        watched.take();
        let _ = timeout(GRACE, running.count()).await;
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

/// The real clocks, and passes over one target in the real AWS.
struct Live<'a> {
    daemon: &'a Daemon<'a>,
    config: &'a Config,
    options: &'a Options,
    target: Target,
    began: Instant,
}

impl Host for Live<'_> {
    fn now(&self) -> Now {
        Now { moment: self.began.elapsed(), time: Timestamp::now() }
    }

    async fn sleep(&self, time: Duration) {
        sleep(time).await;
    }

    async fn pass(&self, only_expiries: bool, context: Context<'_>) -> RegionReport {
        let mut options = self.options.clone();
        if only_expiries {
            options.intent.goal = Goal::Expiries;
        }
        self.daemon.fleet.region(self.config, &self.target, &options, context).await
    }

    fn tell(&self, notice: Notice<'_>) {
        let Daemon { gate, metrics, ledger, .. } = self.daemon;
        match notice {
            Notice::Wrote(change) => metrics.changed(change.action),
            Notice::Hinted(true) => metrics.event(EventResult::Used),
            Notice::Hinted(false) => metrics.event(EventResult::Ignored),
            // The errors of a pass that the gate has closed on are the daemon's own doing.
            _ if !gate.is_open() => {}
            Notice::Listed(listed, selected) => {
                ledger.borrow_mut().clusters_listed(&self.target, listed, selected);
            }
            Notice::Done(report) => ledger.borrow_mut().done(&self.target, report),
            Notice::Ended(report, took) => ledger.borrow_mut().ended(report, took),
        }
    }
}
