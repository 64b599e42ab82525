//! What the passes of one history share: the world, the clock and the queue of calls.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};

use futures::channel::oneshot;

use super::checks::{FirstApplies, Verdict};
use super::timeline::Timeline;
use crate::sim::Region;

pub struct Stage {
    pub aws: Timeline,
    /// Milliseconds since the history began.
    pub clock: u64,
    pub waiting: Vec<Waiting>,
    /// The action of each call so far.
    pub calls: Vec<&'static str>,
    /// The position of one call among them, and what goes wrong with it.
    pub broken: Option<(usize, Break)>,
    /// The interesting cases that this history has reached.
    pub reached: BTreeSet<&'static str>,
    /// The first check that failed.
    pub violation: Option<String>,
    pub first_applies: FirstApplies,
    /// It is a copy of the world that a check runs a pass on. Calls do not wait, and are not checked.
    pub is_a_copy: bool,
    /// Kept only when a history is run again to show it.
    pub trace: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Break {
    Fail,
    Hang,
}

/// A call that waits for its turn.
pub struct Waiting {
    pub owner: Rc<str>,
    pub not_before: u64,
    pub go: oneshot::Sender<()>,
}

impl Stage {
    pub fn new(world: Region, traced: bool) -> Self {
        Self {
            aws: Timeline::new(world),
            clock: 0,
            waiting: Vec::new(),
            calls: Vec::new(),
            broken: None,
            reached: BTreeSet::new(),
            violation: None,
            first_applies: FirstApplies::default(),
            is_a_copy: false,
            trace: traced.then(Vec::new),
        }
    }

    /// Until it is the owner's turn, and for at least this long.
    pub async fn wait(stage: &RefCell<Self>, owner: &Rc<str>, milliseconds: u64) {
        if stage.borrow().is_a_copy {
            return;
        }
        let (go, gone) = oneshot::channel();
        let not_before = stage.borrow().clock + milliseconds;
        stage.borrow_mut().waiting.push(Waiting { owner: Rc::clone(owner), not_before, go });
        gone.await.unwrap();
    }

    /// Without a history's random order, so calls take no time. Until the work ends, or `is_over` says so.
    pub fn run_in_order_of_time(
        stage: &RefCell<Self>,
        mut work: Pin<&mut dyn Future<Output = ()>>,
        mut is_over: impl FnMut(&Self) -> bool,
    ) {
        loop {
            let has_ended = Woken::poll(work.as_mut());
            let stage = &mut *stage.borrow_mut();
            if is_over(stage) || has_ended {
                return;
            }
            stage.waiting.retain(|it| !it.go.is_canceled());
            let clock = stage.waiting.iter().map(|it| it.not_before).min().unwrap();
            stage.clock = clock;
            for call in stage.waiting.extract_if(.., |it| it.not_before <= clock) {
                call.go.send(()).unwrap();
            }
        }
    }

    pub fn log(&mut self, line: impl FnOnce() -> String) {
        if let Some(trace) = &mut self.trace {
            let (seconds, version) = (self.clock / 1000, self.aws.version());
            trace.push(format!("{seconds:>4}s v{version:<3} {}", line()));
        }
    }

    pub fn reach(&mut self, case: &'static str) {
        self.reached.insert(case);
    }

    pub fn judge(&mut self, verdict: Verdict) {
        match verdict {
            Ok(cases) => self.reached.extend(cases),
            Err(violation) => _ = self.violation.get_or_insert(violation),
        }
    }
}

pub struct Woken(AtomicBool);

impl Woken {
    /// Polls until the future waits for its turn. Says whether it has ended.
    pub fn poll(mut future: Pin<&mut dyn Future<Output = ()>>) -> bool {
        let woken = Arc::new(Self(AtomicBool::new(true)));
        let waker = Waker::from(Arc::clone(&woken));
        while woken.0.swap(false, Ordering::Relaxed) {
            if future.as_mut().poll(&mut Context::from_waker(&waker)).is_ready() {
                return true;
            }
        }
        false
    }
}

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}
