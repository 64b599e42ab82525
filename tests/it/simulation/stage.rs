//! What the passes of one history share: the world, the clock, the dice and the queue of calls.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};

use fastrand::Rng;
use futures::channel::oneshot;

use super::timeline::{Timeline, Version};
use super::{chance, pick};
use crate::sim::Region;

pub struct Stage {
    pub aws: Timeline,
    /// Milliseconds since the history began.
    pub clock: u64,
    pub rng: Rng,
    pub weather: Weather,
    pub waiting: Vec<Waiting>,
    pub reads: usize,
    /// For each owner, the state of the world that its last write met.
    pub last_writes: BTreeMap<usize, Version>,
    /// The interesting cases that this history has reached.
    pub reached: BTreeSet<&'static str>,
    /// The first broken promise.
    pub violation: Option<String>,
    /// Kept only when a history is run again to show it.
    pub trace: Option<Vec<String>>,
}

/// A call that waits for the scheduler.
pub struct Waiting {
    pub owner: usize,
    pub not_before: u64,
    pub go: oneshot::Sender<()>,
}

/// How often things go wrong, in percent. Each history has its own mix, as one fault at a high
/// rate would hide what the others do.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weather {
    /// Of calls.
    pub errors: u8,
    pub lost_replies: u8,
    pub lies: u8,
    /// Of passes.
    pub outages: u8,
    pub lag: u8,
    pub crashes: u8,
    pub longest_page: Option<usize>,
    pub empty_pages: bool,
}

impl Weather {
    pub fn random(rng: &mut Rng) -> Self {
        Self {
            errors: pick(rng, &[0, 0, 1, 4]),
            lost_replies: pick(rng, &[0, 5, 25]),
            lies: pick(rng, &[0, 3, 10]),
            outages: pick(rng, &[0, 10, 25]),
            lag: pick(rng, &[0, 15, 40]),
            crashes: pick(rng, &[0, 10, 30]),
            longest_page: pick(rng, &[None, None, None, Some(9)]),
            empty_pages: chance(rng, 10),
        }
    }
}

impl Stage {
    pub fn new(world: Region, weather: Weather, rng: Rng, traced: bool) -> Self {
        Self {
            aws: Timeline::new(world),
            clock: 0,
            rng,
            weather,
            waiting: Vec::new(),
            reads: 0,
            last_writes: BTreeMap::new(),
            reached: BTreeSet::new(),
            violation: None,
            trace: traced.then(Vec::new),
        }
    }

    /// Until the scheduler lets the owner go on, and for at least this long.
    pub async fn wait(stage: &RefCell<Self>, owner: usize, milliseconds: u64) {
        let (go, gone) = oneshot::channel();
        let not_before = stage.borrow().clock + milliseconds;
        stage.borrow_mut().waiting.push(Waiting { owner, not_before, go });
        gone.await.unwrap();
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

    pub fn judge(&mut self, verdict: Result<Vec<&'static str>, String>) {
        match verdict {
            Ok(cases) => self.reached.extend(cases),
            Err(violation) => drop(self.violation.get_or_insert(violation)),
        }
    }
}

pub struct Woken(AtomicBool);

impl Woken {
    /// Polls until the future waits for the scheduler. Says whether it has ended.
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
