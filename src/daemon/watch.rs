//! The daemon's loop over one account and region: it starts the passes that the agenda has due.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures::channel::mpsc;
use futures::stream::FuturesUnordered;
use futures::{Stream, StreamExt};

use super::agenda::{Agenda, Errand, Now};
use super::hint::Hint;
use crate::config::Config;
use crate::model::{Change, ClusterName, Snapshot};
use crate::observe::EksCache;
use crate::plan::Memory;
use crate::reconcile::{Context, Follower};
use crate::report::{ClusterReport, RegionReport};

/// The wall clock can jump, as after a suspend, and expiries go by it.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);

/// The clocks, the passes and the listener. The seeded simulation has its own.
#[expect(async_fn_in_trait, reason = "the loop runs on one thread")]
pub trait Host {
    fn now(&self) -> Now;
    async fn sleep(&self, time: Duration);
    async fn pass(&self, only_expiries: bool, context: Context<'_>) -> RegionReport;
    fn tell(&self, notice: Notice<'_>);
}

pub enum Prompt {
    Hint(Hint),
    /// Look at everything now, and take nothing from earlier passes but what they revoked.
    Hurry,
}

pub enum Notice<'a> {
    /// Every cluster that EKS has, and those that are selected.
    Listed(&'a [ClusterName], &'a BTreeSet<ClusterName>),
    Wrote(&'a Change),
    Done(&'a ClusterReport),
    Ended(&'a RegionReport, Duration),
    /// Whether a hint has led to a look.
    Hinted(bool),
}

/// What is known of one target. It outlasts a reload.
pub struct Watch {
    agenda: RefCell<Agenda>,
    cache: EksCache,
    memory: Rc<Memory>,
}

impl Watch {
    /// A pass over everything is due at once.
    pub fn new(config: &Config, memory: Rc<Memory>) -> Self {
        Self { agenda: Agenda::new(config).into(), cache: EksCache::default(), memory }
    }

    /// After an edit of some rules, only the `touched` clusters are due at once.
    pub fn resume(&self, config: &Config, touched: &BTreeSet<ClusterName>) {
        self.agenda.borrow_mut().resume(config, touched);
        for name in touched {
            self.cache.outdate(name);
        }
    }
}

/// Runs until the prompts end, and then until the passes under way have.
pub async fn watch(host: &impl Host, known: &Watch, prompts: impl Stream<Item = Prompt>) {
    let Watch { agenda, cache, memory } = known;
    let (wake, mut woken) = mpsc::unbounded();
    let pass = async |errand| {
        let (follower, began) = (Run { host, agenda, errand, wake: &wake }, host.now().moment);
        let context = Context { cache, memory, follower: &follower };
        let report = Box::pin(host.pass(follower.is_for_expiries(), context)).await;
        agenda.borrow_mut().ended(&follower.errand, &report, host.now());
        follower.tell(Notice::Ended(&report, host.now().moment.saturating_sub(began)));
    };
    let prompted = |prompt| {
        let outdated = match prompt {
            Prompt::Hint(hint) => {
                let named = agenda.borrow_mut().hint(&hint);
                host.tell(Notice::Hinted(named.is_some()));
                named.filter(|_| hint.is_from_eks).unwrap_or_default()
            }
            Prompt::Hurry => {
                memory.forget_refusals();
                agenda.borrow_mut().hurry()
            }
        };
        for name in &outdated {
            cache.outdate(name);
        }
    };

    // Hints that have come together are taken in together, so their clusters share a pass.
    let (mut prompts, mut passes) = (pin!(prompts.ready_chunks(1000)), FuturesUnordered::new());
    loop {
        let now = host.now();
        passes.extend(std::iter::from_fn(|| agenda.borrow_mut().start(now)).map(&pass));
        let due = agenda.borrow().next_due(now);
        let pause =
            due.map_or(LONGEST_SLEEP, |due| due.saturating_sub(now.moment).min(LONGEST_SLEEP));
        tokio::select! {
            biased;
            Some(()) = passes.next() => {}
            Some(()) = woken.next() => while woken.try_recv().is_ok() {},
            chunk = prompts.next() => match chunk {
                Some(chunk) => chunk.into_iter().for_each(prompted),
                None => break,
            },
            () = host.sleep(pause) => {}
        }
    }
    passes.collect::<()>().await;
}

/// Follows one pass.
struct Run<'a, H> {
    host: &'a H,
    agenda: &'a RefCell<Agenda>,
    errand: Errand,
    /// Makes the loop look at the agenda again.
    wake: &'a mpsc::UnboundedSender<()>,
}

impl<H: Host> Run<'_, H> {
    fn is_for_expiries(&self) -> bool {
        matches!(self.errand, Errand::Expiries(_))
    }

    /// A pass for expiries has looked at too little to say how a cluster stands.
    fn tell(&self, notice: Notice<'_>) {
        if !self.is_for_expiries() {
            self.host.tell(notice);
        }
    }

    fn update<T>(&self, change: impl FnOnce(&mut Agenda) -> T) -> T {
        let _ = self.wake.unbounded_send(());
        change(&mut self.agenda.borrow_mut())
    }
}

impl<H: Host> Follower for Run<'_, H> {
    fn choose(
        &self,
        listed: &[ClusterName],
        offered: BTreeSet<ClusterName>,
    ) -> BTreeSet<ClusterName> {
        self.tell(Notice::Listed(listed, &offered));
        self.update(|agenda| agenda.choose(&self.errand, offered, self.host.now()))
    }

    fn read(&self, snapshot: &Snapshot) {
        self.update(|agenda| agenda.read(snapshot));
    }

    fn wrote(&self, change: &Change) {
        self.host.tell(Notice::Wrote(change));
    }

    fn done(&self, report: &ClusterReport) {
        self.update(|agenda| agenda.done(&self.errand, report, self.host.now()));
        self.tell(Notice::Done(report));
    }
}
