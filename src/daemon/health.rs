//! Reports liveness and readiness to Kubernetes probes and to systemd.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use sd_notify::NotifyState;
use tokio::sync::watch;
use tokio::time::sleep;

const HEARTBEAT_EVERY: Duration = Duration::from_secs(1);
/// The daemon counts as stuck after this long without a heartbeat. Waiting for AWS does not delay
/// the heartbeat. Computation does, by about a second on the largest fleets, so a minute leaves
/// room for a starved CPU.
const STALLED_AFTER: Duration = Duration::from_mins(1);

pub struct Health {
    last_heartbeat: watch::Sender<Instant>,
    ready: AtomicBool,
}

impl Health {
    pub fn new() -> Self {
        Self { last_heartbeat: watch::Sender::new(Instant::now()), ready: AtomicBool::new(false) }
    }

    pub fn is_alive(&self) -> bool {
        self.last_heartbeat.borrow().elapsed() < STALLED_AFTER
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

    /// Sends heartbeats forever. It runs on the same task as the passes, so the heartbeats stop if
    /// a pass blocks that task.
    pub async fn send_heartbeats(&self) {
        let watchdog = sd_notify::watchdog_enabled();
        loop {
            self.last_heartbeat.send_replace(Instant::now());
            if watchdog.is_some() {
                notify(&[NotifyState::Watchdog]);
            }
            sleep(watchdog.map_or(HEARTBEAT_EVERY, |limit| HEARTBEAT_EVERY.min(limit / 3))).await;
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

/// Does nothing outside systemd. A failure is only logged at debug level, because systemd itself
/// reports a missing notification.
fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::debug!(%error, "could not notify systemd");
    }
}
