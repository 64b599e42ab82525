//! Whether this process may write, right now.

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
    term: Option<Term>,
    stopped: AtomicBool,
    /// A new configuration does not close it.
    wedged: AtomicBool,
    hurry: AtomicBool,
    metrics: Arc<Metrics>,
}

impl Gate {
    pub fn new(loaded: watch::Receiver<Latest>, term: Option<Term>, metrics: Arc<Metrics>) -> Self {
        let [stopped, wedged, hurry] = Default::default();
        Self { loaded: Mutex::new(loaded), term, stopped, wedged, hurry, metrics }
    }

    /// A new configuration closes the gate and taking it opens it, so no pass under the old one may be
    /// left when this is called.
    pub fn take_loaded(&self) -> Latest {
        self.loaded().borrow_and_update().clone()
    }

    pub fn is_open(&self) -> bool {
        let current = self.loaded().has_changed().is_ok_and(|changed| !changed);
        (current || self.wedged.load(Ordering::SeqCst)) && self.leads() && !self.is_stopped()
    }

    pub fn wedge(&self, wedged: bool) {
        self.wedged.store(wedged, Ordering::SeqCst);
    }

    /// Asks for a pass over everything, without stopping those under way.
    pub fn hurry(&self) {
        self.hurry.store(true, Ordering::SeqCst);
    }

    pub fn take_hurry(&self) -> bool {
        self.hurry.swap(false, Ordering::SeqCst)
    }

    pub fn leads(&self) -> bool {
        self.term.as_ref().is_none_or(Term::is_running)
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
        self.metrics.called(action, outcome);
    }
}
