//! The daemon's loop over one account and region: it starts the passes that the agenda has due.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures::channel::mpsc;
use futures::stream::FuturesUnordered;
use futures::{Stream, StreamExt};

use super::expiries::Remembered;
use super::hint::Hint;
use super::host::{Host, Notice};
use super::scheduler::{Agenda, Errand};
use crate::config::{Config, Patterns};
use crate::model::{Change, ClusterName, Snapshot};
use crate::observe::Cache;
use crate::reconcile::{Context, Follower};
use crate::report::ClusterReport;

/// The wall clock can jump, as after a suspend, and expiries go by it.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

pub enum Prompt {
    Hint(Hint),
    /// Something that a pass reads from this cluster's API server may have changed.
    Changed(ClusterName),
    /// The files of a team with these clusters have changed.
    TeamEdited(Patterns),
    /// Look at everything now, and take nothing from earlier passes but what they revoked.
    Hurry,
}

/// The schedule of one target. It outlasts an edit of rules.
pub struct Watch {
    agenda: RefCell<Agenda>,
    pub(super) cache: Cache,
    remembered: Rc<Remembered>,
}

impl Watch {
    /// A pass over everything is due at once.
    pub fn new(config: &Config, remembered: Rc<Remembered>) -> Self {
        Self { agenda: Agenda::new(config).into(), cache: Cache::default(), remembered }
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
    let Watch { agenda, cache, remembered } = known;
    let Remembered { memory, sightings } = &**remembered;
    let (wake, mut woken) = mpsc::unbounded();
    let pass = async |errand| {
        let (follower, began) = (Run { host, known, errand, wake: &wake }, host.now().moment);
        let context = Context { cache, memory, follower: &follower };
        let report = Box::pin(host.pass(context)).await;
        agenda.borrow_mut().ended(&follower.errand, &report, host.now());
        host.tell(Notice::Ended(&report, host.now().moment.saturating_sub(began)));
    };
    let prompted = |prompt| {
        let outdated = match prompt {
            Prompt::Hint(hint) => {
                sightings.borrow_mut().hint(&hint, host.now().moment);
                let named = agenda.borrow_mut().hint(&hint);
                host.tell(Notice::Hinted(named.is_some()));
                named.filter(|_| hint.is_from_eks).unwrap_or_default()
            }
            Prompt::Changed(name) => return agenda.borrow_mut().changed(|it| *it == name),
            Prompt::TeamEdited(clusters) => {
                return agenda.borrow_mut().changed(|it| clusters.matches(it.as_str()));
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
    known: &'a Watch,
    errand: Errand,
    /// Makes the loop look at the agenda again.
    wake: &'a mpsc::UnboundedSender<()>,
}

impl<H: Host> Run<'_, H> {
    fn saw(&self, snapshot: &Snapshot) {
        let (interval, now) = (self.host.scope().0.interval, self.host.now().moment);
        self.known.remembered.sightings.borrow_mut().read_by_a_pass(&snapshot.rules, interval, now);
    }

    fn update<T>(&self, change: impl FnOnce(&mut Agenda) -> T) -> T {
        let _ = self.wake.unbounded_send(());
        change(&mut self.known.agenda.borrow_mut())
    }
}

impl<H: Host> Follower for Run<'_, H> {
    fn choose(
        &self,
        listed: &[ClusterName],
        offered: BTreeSet<ClusterName>,
    ) -> BTreeSet<ClusterName> {
        self.host.tell(Notice::Listed(listed, &offered));
        self.update(|agenda| agenda.choose(&self.errand, offered, self.host.now()))
    }

    fn read(&self, snapshot: &Snapshot) {
        self.saw(snapshot);
        self.update(|agenda| agenda.read(self.host.scope().0, snapshot));
    }

    fn wrote(&self, change: &Change) {
        self.host.tell(Notice::Wrote(change));
    }

    fn done(&self, report: &ClusterReport) {
        report.state.iter().for_each(|state| self.saw(&state.snapshot));
        self.update(|agenda| agenda.done(self.host.scope().0, report, self.host.now()));
        self.host.tell(Notice::Done(report));
    }
}
