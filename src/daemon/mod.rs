//! The daemon, which repeats the pass that `--once` makes.
//!
//! Three tasks run on the runtime's worker threads, where a busy pass cannot delay them:
//!
//! - `reload` polls the configuration, and the teams' files through `team_files`.
//! - `kubernetes::lease` holds the Lease.
//! - `server` answers probes and serves the metrics.
//!
//! The first two open and close the `gate`, which every write must get through. While it is open,
//! the main task runs the `supervisor`, which keeps two loops running for each account and region:
//!
//! - `pass_loop` starts the passes that its `scheduler` says are due. AWS `events` and changes in
//!   the clusters' `api_servers` make passes due early.
//! - `expiries` closes expired rules, even while passes are stuck.
//!
//! Both loops report to `fleet_status`, which produces the log and the gauges. Plans are computed
//! on other threads.

mod api_servers;
mod credentials;
mod events;
mod expiries;
mod fights;
mod finding_log;
mod fleet_status;
mod gate;
mod gauges;
mod grant_log;
mod health;
mod hint;
mod host;
mod live_host;
mod loaded;
mod metrics;
mod pass_loop;
mod region_key;
mod region_status;
mod reload;
mod scheduler;
mod server;
mod supervisor;
mod team_files;
mod timing;

use std::cell::RefCell;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};
use tracing_appender::non_blocking::ErrorCounter;

pub use expiries::{RegionMemory, close_expired};
pub use hint::Hint;
pub use host::{Host, Notice};
pub use pass_loop::{PassLoopState, Trigger, run_passes};
pub use timing::Now;

use crate::aws::QueueUrl;
use crate::config::Diagnostics;
use crate::kubernetes::lease::{Election, LeaseSettings};
use crate::plan::planners::Converge;
use crate::reconcile::{Fleet, Options};
use fleet_status::FleetStatus;
use gate::Gate;
use health::Health;
use loaded::LoadedConfig;
use metrics::Metrics;
use reload::{MAX_WRITE_PAUSE, Reloader};
use supervisor::Supervisor;
use timing::TICK;

/// How long shutdown waits for running passes. Together with releasing the Lease, this must stay
/// within the 10 s that the manual promises.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(4);

/// The longest that [`repair_uninterrupted`] may delay a reload.
const MAX_UNINTERRUPTED_PASS: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub struct Settings {
    pub paths: Vec<std::path::PathBuf>,
    pub options: Options,
    pub listen: Option<SocketAddr>,
    pub lease: Option<LeaseSettings>,
    pub queue: Option<QueueUrl>,
    pub lost_lines: ErrorCounter,
}

/// Why the daemon could not start. After it has started, only a signal stops it.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("the configuration is invalid")]
    Config(Diagnostics),
    #[error("cannot listen on {0}: {1}; give --listen another address")]
    Listen(SocketAddr, io::Error),
    #[error("--leader-elect needs a pod's service account or a kubeconfig: {0}")]
    Kubernetes(String),
    #[error("cannot handle signals: {0}")]
    Signals(#[from] io::Error),
}

pub async fn run(settings: Settings) -> Result<(), StartError> {
    let Settings { paths, options, listen, lease, mut queue, lost_lines } = settings;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let hangup = signal(SignalKind::hangup())?;

    let metrics = Arc::new(Metrics::new(lost_lines));
    let reloader = Reloader::start(paths, metrics.clone()).map_err(StartError::Config)?;
    let loaded = reloader.loaded();
    let (owner, config) = (loaded.config.owner.clone(), loaded.config.digest.clone());
    let teams_seen = loaded.latest().into();
    let status = FleetStatus::new(loaded.clone(), options.clone(), metrics.clone());

    // A dry run must not take the Lease, or it would lock out the daemon that writes.
    let election = match lease {
        Some(lease) if !options.dry_run => {
            Some(Election::connect(lease, &owner).await.map_err(StartError::Kubernetes)?)
        }
        _ => None,
    };
    if options.dry_run && queue.take().is_some() {
        warn!(
            "a dry run ignores --events-queue, so that the daemon that writes gets every message"
        );
    }
    let (sender, receiver) = tokio::sync::watch::channel(Some(loaded));
    let term = election.as_ref().map(Election::term);
    let gate = Arc::new(Gate::new(receiver, term, metrics.clone()));

    let health = Arc::new(Health::new());
    if let Some(address) = listen {
        let failed = |error| StartError::Listen(address, error);
        let listener = TcpListener::bind(address).await.map_err(failed)?;
        info!(address = %listener.local_addr().map_err(failed)?, "listening");
        tokio::spawn(server::serve(listener, health.clone(), metrics.clone()));
    }
    info!(version = env!("CARGO_PKG_VERSION"), %owner, config, dry_run = options.dry_run, "started");
    let watcher = tokio::spawn(reloader.watch(hangup, sender, gate.clone()));
    let campaign = election.map(Election::spawn);
    health.started();

    let supervisor = Supervisor {
        fleet: Fleet::new(Some(gate.clone())),
        gate: &gate,
        metrics: &metrics,
        queue,
        status: status.into(),
        remembered: RefCell::default(),
        listed_under: RefCell::default(),
        loop_states: RefCell::default(),
        teams_seen,
        began: Instant::now(),
    };
    let mut work = Box::pin(work(&supervisor));
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        () = health.send_heartbeats() => {}
        // If the reloader panics, crash. Otherwise the gate could stay closed forever in a process
        // that looks healthy.
        Err(error) = watcher => std::panic::resume_unwind(error.into_panic()),
        () = &mut work => unreachable!("the work ends only once the gate is stopped"),
    }
    gate.stop();
    health.stopping();
    info!("stopping");
    let _ = timeout(SHUTDOWN_TIMEOUT, work).await;
    if let Some(campaign) = campaign {
        campaign.resign().await;
    }
    Ok(())
}

/// Runs the supervisor whenever the gate is open, and restarts it after each reload.
async fn work(supervisor: &Supervisor<'_>) {
    let Supervisor { gate, status, .. } = supervisor;
    // Set while reloads keep interrupting the passes before every cluster has had one.
    let mut interrupted_since: Option<Instant> = None;
    while !gate.is_stopped() {
        let loaded = gate.take_loaded();
        if let Some(loaded) = &loaded {
            status.borrow_mut().set_config(loaded);
        }
        status.borrow_mut().set_leading(gate.is_leader());
        let Some(loaded) = loaded.filter(|_| gate.is_open()) else {
            status.borrow_mut().publish();
            sleep(TICK).await;
            continue;
        };
        let (options, began) = (status.borrow().options(), Instant::now());
        if interrupted_since.take_if(|since| since.elapsed() >= MAX_WRITE_PAUSE).is_some() {
            repair_uninterrupted(supervisor, &loaded, options).await;
            continue;
        }
        supervisor.run(&loaded, &options, || true).await;
        let was_interrupted =
            began.elapsed() < MAX_WRITE_PAUSE && !status.borrow().is_complete() && gate.is_leader();
        interrupted_since = was_interrupted.then(|| interrupted_since.unwrap_or(began));
    }
}

/// Makes one pass that reloads cannot interrupt. Its configuration may be out of date, so it
/// removes only expired rules.
async fn repair_uninterrupted(
    supervisor: &Supervisor<'_>,
    loaded: &LoadedConfig,
    mut options: Options,
) {
    warn!(
        "the configuration keeps changing, so the next pass runs without interruption, and removes only expired rules"
    );
    options.intent.planner = Arc::new(Converge { is_outdated: true });
    let began = Instant::now();
    supervisor.gate.set_ignores_reloads(true);
    supervisor
        .run(loaded, &options, || {
            !supervisor.status.borrow().is_complete() && began.elapsed() < MAX_UNINTERRUPTED_PASS
        })
        .await;
    supervisor.gate.set_ignores_reloads(false);
}
