//! The pass loop of one account and region, which starts the passes that the scheduler says are
//! due.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures::channel::mpsc;
use futures::stream::FuturesUnordered;
use futures::{Stream, StreamExt};

use super::expiries::RegionMemory;
use super::hint::Hint;
use super::host::{Host, Notice};
use super::scheduler::{PassScope, Scheduler};
use crate::config::{Config, Patterns};
use crate::model::{Change, ClusterName, Snapshot};
use crate::observe::Cache;
use crate::reconcile::{Context, Follower};
use crate::report::ClusterReport;

/// Expiries follow the wall clock, which can jump, for example after a suspend. So the loop checks
/// it at least this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// A reason to make a pass before the timer does.
pub enum Trigger {
    /// An event has arrived from AWS.
    Hint(Hint),
    /// Something that a pass reads from this cluster's API server may have changed.
    Changed(ClusterName),
    /// The files of a team with these clusters have changed.
    TeamEdited(Patterns),
    /// Make a pass over everything now. Ask EKS again and retry refused writes, but still remember
    /// which rules were revoked.
    Resync,
}

/// The schedule and the caches of one pass loop. They survive a reload that only changes rules.
pub struct PassLoopState {
    scheduler: RefCell<Scheduler>,
    pub(super) cache: Cache,
    remembered: Rc<RegionMemory>,
}

impl PassLoopState {
    /// A pass over everything is due at once.
    pub fn new(config: &Config, remembered: Rc<RegionMemory>) -> Self {
        Self { scheduler: Scheduler::new(config).into(), cache: Cache::default(), remembered }
    }

    /// After an edit of rules, only the `affected` clusters are due at once.
    pub fn resume(&self, config: &Config, affected: &BTreeSet<ClusterName>) {
        self.scheduler.borrow_mut().resume(config, affected);
        for name in affected {
            self.cache.outdate(name);
        }
    }
}

/// Starts passes as they become due. When `triggers` ends, it waits for the running passes and
/// returns.
pub async fn run_passes(
    host: &impl Host,
    state: &PassLoopState,
    triggers: impl Stream<Item = Trigger>,
) {
    let PassLoopState { scheduler, cache, remembered } = state;
    let RegionMemory { memory, known_rules } = &**remembered;
    let (wake, mut woken) = mpsc::unbounded();
    let pass = async |scope| {
        let (follower, began) =
            (PassFollower { host, state, scope, wake: &wake }, host.now().moment);
        let context = Context { cache, memory, follower: &follower };
        let report = Box::pin(host.pass(context)).await;
        scheduler.borrow_mut().pass_finished(&follower.scope, &report, host.now());
        host.notify(Notice::PassFinished(&report, host.now().moment.saturating_sub(began)));
    };
    let handle_trigger = |trigger| {
        let outdated = match trigger {
            Trigger::Hint(hint) => {
                known_rules.borrow_mut().handle_hint(&hint, host.now().moment);
                let named = scheduler.borrow_mut().handle_hint(&hint);
                host.notify(Notice::EventHandled(named.is_some()));
                if hint.is_from_eks { named.unwrap_or_default() } else { Vec::new() }
            }
            Trigger::Changed(name) => {
                return scheduler.borrow_mut().handle_change(|cluster| *cluster == name);
            }
            Trigger::TeamEdited(clusters) => {
                return scheduler
                    .borrow_mut()
                    .handle_change(|cluster| clusters.matches(cluster.as_str()));
            }
            Trigger::Resync => {
                memory.forget_refusals();
                scheduler.borrow_mut().resync()
            }
        };
        for name in &outdated {
            cache.outdate(name);
        }
    };

    // Triggers that arrive together are handled together, so that their clusters share a pass.
    let (mut triggers, mut passes) = (pin!(triggers.ready_chunks(1000)), FuturesUnordered::new());
    loop {
        let now = host.now();
        passes.extend(std::iter::from_fn(|| scheduler.borrow_mut().start(now)).map(&pass));
        let due = scheduler.borrow().next_due(now);
        let pause =
            due.map_or(LONGEST_SLEEP, |due| due.saturating_sub(now.moment).min(LONGEST_SLEEP));
        tokio::select! {
            biased;
            Some(()) = passes.next() => {}
            Some(()) = woken.next() => while woken.try_recv().is_ok() {},
            chunk = triggers.next() => match chunk {
                Some(chunk) => chunk.into_iter().for_each(handle_trigger),
                None => break,
            },
            () = host.sleep(pause) => {}
        }
    }
    passes.collect::<()>().await;
}

/// Reports the progress of one pass to the scheduler and the host.
struct PassFollower<'a, H> {
    host: &'a H,
    state: &'a PassLoopState,
    scope: PassScope,
    /// Wakes the loop, so that it asks the scheduler again.
    wake: &'a mpsc::UnboundedSender<()>,
}

impl<H: Host> PassFollower<'_, H> {
    fn record_expiring_rules(&self, snapshot: &Snapshot) {
        let (interval, now) = (self.host.scope().0.interval, self.host.now().moment);
        self.state.remembered.known_rules.borrow_mut().record_pass(&snapshot.rules, interval, now);
    }

    fn update_scheduler<T>(&self, change: impl FnOnce(&mut Scheduler) -> T) -> T {
        let _ = self.wake.unbounded_send(());
        change(&mut self.state.scheduler.borrow_mut())
    }
}

impl<H: Host> Follower for PassFollower<'_, H> {
    fn choose(
        &self,
        listed: &[ClusterName],
        selected: BTreeSet<ClusterName>,
    ) -> BTreeSet<ClusterName> {
        self.host.notify(Notice::ClustersListed(listed, &selected));
        self.update_scheduler(|scheduler| scheduler.choose(&self.scope, selected, self.host.now()))
    }

    fn read(&self, snapshot: &Snapshot) {
        self.record_expiring_rules(snapshot);
        self.update_scheduler(|scheduler| scheduler.record_snapshot(self.host.scope().0, snapshot));
    }

    fn wrote(&self, change: &Change) {
        self.host.notify(Notice::Wrote(change));
    }

    fn done(&self, report: &ClusterReport) {
        if let Some(state) = &report.state {
            self.record_expiring_rules(&state.snapshot);
        }
        self.update_scheduler(|scheduler| {
            scheduler.cluster_finished(self.host.scope().0, report, self.host.now());
        });
        self.host.notify(Notice::ClusterFinished(report));
    }
}
