//! Alive and ready, as told to Kubernetes's probes and to systemd.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use sd_notify::NotifyState;
use tokio::sync::watch;
use tokio::time::sleep;

const BEAT: Duration = Duration::from_secs(1);
/// Waiting for AWS does not stop the beat; only computing does, for a second or so on the largest
/// fleets. This leaves room for a starved CPU.
const STALLED: Duration = Duration::from_mins(1);

pub struct Health {
    last_beat: watch::Sender<Instant>,
    ready: AtomicBool,
}

impl Health {
    pub fn new() -> Self {
        Self { last_beat: watch::Sender::new(Instant::now()), ready: AtomicBool::new(false) }
    }

    pub fn is_alive(&self) -> bool {
        self.last_beat.borrow().elapsed() < STALLED
    }

    pub fn is_ready(&self) -> bool {
        self.ready.load(Ordering::Relaxed)
    }

    pub fn started(&self) {
        self.ready.store(true, Ordering::Relaxed);
        notify(&[NotifyState::Ready]);
    }

    pub fn stopping(&self) {
        self.ready.store(false, Ordering::Relaxed);
        notify(&[NotifyState::Stopping]);
    }

    /// Never ends. It shares a task with the passes, so it falls silent when they are stuck.
    pub async fn beat(&self) {
        let watchdog = sd_notify::watchdog_enabled();
        loop {
            self.last_beat.send_replace(Instant::now());
            if watchdog.is_some() {
                notify(&[NotifyState::Watchdog]);
            }
            sleep(watchdog.map_or(BEAT, |limit| BEAT.min(limit / 3))).await;
        }
    }
}

/// Tells systemd when a reload starts and when it is over.
pub fn reloading(reload: impl FnOnce()) {
    let now = NotifyState::monotonic_usec_now();
    notify(&[NotifyState::Reloading].into_iter().chain(now).collect::<Vec<_>>());
    reload();
    notify(&[NotifyState::Ready]);
}

/// Does nothing outside systemd. Under it, systemd itself reports a message that never came.
fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::debug!(%error, "could not notify systemd");
    }
}
