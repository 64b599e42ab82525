//! The daemon: a schedule around the pass that `--once` makes.
//!
//! Three tasks run on the runtime's workers, where a busy pass cannot delay them: `reload` watches
//! the files (teams' through `team_files`), `kubernetes::lease` holds the Lease, and `server` answers probes. The first two open
//! and close the `gate`. While it is open, the main task runs `passes`: for each account and region
//! a `watch`, which starts what its `agenda` has due, and beside it `expiries`. `events` brings each
//! `hint` from AWS, and `api_servers` each change in Kubernetes. The `ledger`
//! turns the reports into the log and the metrics. Plans are made on other threads.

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

pub use expiries::{Remembered, close_expired};
pub use hint::Hint;
pub use host::{Host, Notice};
pub use pass_loop::{Prompt, Watch, watch};
pub use timing::Now;

use crate::aws::QueueUrl;
use crate::config::Diagnostics;
use crate::kubernetes::lease::{Election, LeaseSettings};
use crate::plan::planners::Converge;
use crate::reconcile::{Fleet, Options};
use fleet_status::Ledger;
use gate::Gate;
use health::Health;
use loaded::LoadedConfig;
use metrics::Metrics;
use reload::{PATIENCE, Reloader};
use supervisor::Daemon;
use timing::TICK;

/// For the passes to end. With the release of the lease, it stays within the promised 10 s.
const SHUTDOWN: Duration = Duration::from_secs(4);

/// The longest that a reload waits for a pass which earlier ones have starved.
const UNDISTURBED: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub struct Settings {
    pub paths: Vec<std::path::PathBuf>,
    pub options: Options,
    pub listen: Option<SocketAddr>,
    pub lease: Option<LeaseSettings>,
    pub queue: Option<QueueUrl>,
    pub lost_lines: ErrorCounter,
}

/// Once it has started, nothing but a signal ends the daemon.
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
    let ledger = Ledger::new(loaded.clone(), options.clone(), metrics.clone());

    // An observer that took the lease would keep the real writer out.
    let election = match lease.filter(|_| !options.dry_run) {
        Some(lease) => {
            Some(Election::connect(lease, &owner).await.map_err(StartError::Kubernetes)?)
        }
        None => None,
    };
    if queue.take_if(|_| options.dry_run).is_some() {
        warn!("a dry run leaves the queue's messages to the daemon that writes");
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

    let daemon = Daemon {
        fleet: Fleet::new(Some(gate.clone())),
        gate: &gate,
        metrics: &metrics,
        queue,
        ledger: ledger.into(),
        remembered: RefCell::default(),
        listed_under: RefCell::default(),
        watches: RefCell::default(),
        teams_seen,
        began: Instant::now(),
    };
    let mut work = Box::pin(work(&daemon));
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        () = health.beat() => {}
        // Without it the gate would stay shut for good, in a process that looks well.
        Err(error) = watcher => std::panic::resume_unwind(error.into_panic()),
        () = &mut work => unreachable!("the work ends only once the gate is stopped"),
    }
    gate.stop();
    health.stopping();
    info!("stopping");
    let _ = timeout(SHUTDOWN, work).await;
    if let Some(campaign) = campaign {
        campaign.resign().await;
    }
    Ok(())
}

async fn work(daemon: &Daemon<'_>) {
    let Daemon { gate, ledger, .. } = daemon;
    // Since when every configuration has been replaced before its first pass was done.
    let mut starved_since: Option<Instant> = None;
    while !gate.is_stopped() {
        let loaded = gate.take_loaded();
        if let Some(loaded) = &loaded {
            ledger.borrow_mut().follow(loaded);
        }
        ledger.borrow_mut().set_leading(gate.leads());
        let Some(loaded) = loaded.filter(|_| gate.is_open()) else {
            ledger.borrow_mut().publish();
            sleep(TICK).await;
            continue;
        };
        let (options, began) = (ledger.borrow().options(), Instant::now());
        if starved_since.take_if(|since| since.elapsed() >= PATIENCE).is_some() {
            repair_undisturbed(daemon, &loaded, options).await;
            continue;
        }
        daemon.run(&loaded, &options, || true).await;
        let was_cut_short =
            began.elapsed() < PATIENCE && !ledger.borrow().is_whole() && gate.leads();
        starved_since = was_cut_short.then(|| starved_since.unwrap_or(began));
    }
}

/// One pass that no reload stops. Its rules may be out of date, so it removes only expired ones.
async fn repair_undisturbed(daemon: &Daemon<'_>, loaded: &LoadedConfig, mut options: Options) {
    warn!(
        "the configuration keeps changing, so one pass repairs under the latest without removing"
    );
    options.intent.planner = Arc::new(Converge { is_outdated: true });
    let began = Instant::now();
    daemon.gate.wedge(true);
    daemon
        .run(loaded, &options, || {
            !daemon.ledger.borrow().is_whole() && began.elapsed() < UNDISTURBED
        })
        .await;
    daemon.gate.wedge(false);
}
