//! The gate says whether this process may write right now. It is checked before every attempt at a
//! write.
//!
//! It is closed while the configuration is changing, while this replica is not the leader, and once
//! the daemon is stopping.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::watch;

use super::loaded::Latest;
use super::metrics::Metrics;
use crate::aws::{Attempt, Hooks};
use crate::kubernetes::lease::Term;

pub struct Gate {
    loaded: Mutex<watch::Receiver<Latest>>,
    /// `None` without leader election.
    lease_term: Option<Term>,
    stopped: AtomicBool,
    /// While this is set, a new configuration does not close the gate.
    ignores_reloads: AtomicBool,
    resync_requested: AtomicBool,
    metrics: Arc<Metrics>,
}

impl Gate {
    pub fn new(
        loaded: watch::Receiver<Latest>,
        lease_term: Option<Term>,
        metrics: Arc<Metrics>,
    ) -> Self {
        let [stopped, ignores_reloads, resync_requested] = Default::default();
        Self {
            loaded: Mutex::new(loaded),
            lease_term,
            stopped,
            ignores_reloads,
            resync_requested,
            metrics,
        }
    }

    /// Returns the latest configuration, and reopens the gate that its arrival closed. Call this
    /// only when no pass under the old configuration is still running, or that pass could write
    /// again.
    pub fn take_loaded(&self) -> Latest {
        self.loaded().borrow_and_update().clone()
    }

    pub fn is_open(&self) -> bool {
        let is_unchanged = self.loaded().has_changed().is_ok_and(|changed| !changed);
        (is_unchanged || self.ignores_reloads.load(Ordering::SeqCst))
            && self.is_leader()
            && !self.is_stopped()
    }

    pub fn set_ignores_reloads(&self, ignores_reloads: bool) {
        self.ignores_reloads.store(ignores_reloads, Ordering::SeqCst);
    }

    /// Asks for a pass over everything, without interrupting the running passes.
    pub fn request_resync(&self) {
        self.resync_requested.store(true, Ordering::SeqCst);
    }

    pub fn take_resync_request(&self) -> bool {
        self.resync_requested.swap(false, Ordering::SeqCst)
    }

    pub fn is_leader(&self) -> bool {
        self.lease_term.as_ref().is_none_or(Term::is_running)
    }

    pub fn stop(&self) {
        self.stopped.store(true, Ordering::SeqCst);
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::SeqCst)
    }

    fn loaded(&self) -> MutexGuard<'_, watch::Receiver<Latest>> {
        self.loaded.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Hooks for Gate {
    fn may_write(&self) -> bool {
        self.is_open()
    }

    fn attempted(&self, action: &'static str, outcome: Attempt) {
        self.metrics.record_call(action, outcome);
    }
}
