//! The daemon: a timer around the pass that `--once` makes.
//!
//! Three tasks run on the runtime's workers, where a busy pass cannot delay them: `reload` watches
//! the files, `lease` holds the Kubernetes Lease, and `server` answers probes. The first two open
//! and close the `gate`. While it is open, the main task runs `passes` over each target
//! under one configuration. The `ledger` turns their reports into the log and the metrics.

mod fights;
mod gate;
mod gauges;
mod health;
mod lease;
mod ledger;
mod metrics;
mod news;
mod passes;
mod reload;
mod schedule;
mod server;

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tracing::info;

pub use lease::LeaseSettings;

use crate::config::Diagnostics;
use crate::reconcile::{Fleet, Options};
use gate::Gate;
use health::Health;
use lease::Election;
use ledger::Ledger;
use metrics::Metrics;
use reload::Reloader;

/// How often the main task looks at the gate and the clocks.
const TICK: Duration = Duration::from_millis(250);
/// For the passes to end. With the release of the lease, it stays within the promised 10 s.
const SHUTDOWN: Duration = Duration::from_secs(4);

#[derive(Debug)]
pub struct Settings {
    pub paths: Vec<std::path::PathBuf>,
    pub options: Options,
    pub listen: Option<SocketAddr>,
    pub lease: Option<LeaseSettings>,
}

/// Once it has started, nothing but a signal ends the daemon.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("the configuration is invalid")]
    Config(Diagnostics),
    #[error("cannot listen on {0}: {1}; give --listen another address")]
    Listen(SocketAddr, io::Error),
    #[error("--leader-elect needs a pod's service account or a kubeconfig: {0}")]
    Kubernetes(Box<kube::Error>),
    #[error("cannot handle signals: {0}")]
    Signals(#[from] io::Error),
}

pub async fn run(settings: Settings) -> Result<(), StartError> {
    let Settings { paths, options, listen, lease } = settings;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let hangup = signal(SignalKind::hangup())?;

    let metrics = Arc::new(Metrics::new());
    let reloader = Reloader::start(paths, metrics.clone()).map_err(StartError::Config)?;
    let loaded = reloader.loaded();
    let owner = loaded.config.owner.clone();
    let mut ledger = Ledger::new(loaded.clone(), options.clone(), metrics.clone());

    // An observer that took the lease would keep the real writer out.
    let election = match lease.filter(|_| !options.dry_run) {
        Some(lease) => Some(Election::connect(lease, &owner).await?),
        None => None,
    };
    let (sender, receiver) = watch::channel(Some(loaded));
    let term = election.as_ref().map(Election::term);
    let gate = Arc::new(Gate::new(receiver, term, metrics.clone()));

    let health = Arc::new(Health::new());
    if let Some(address) = listen {
        let failed = |error| StartError::Listen(address, error);
        let listener = TcpListener::bind(address).await.map_err(failed)?;
        info!(address = %listener.local_addr().map_err(failed)?, "listening");
        tokio::spawn(server::serve(listener, health.clone(), metrics));
    }
    info!(version = env!("CARGO_PKG_VERSION"), %owner, dry_run = options.dry_run, "started");
    let watcher = tokio::spawn(reloader.watch(hangup, sender));
    let campaign = election.map(Election::spawn);
    health.started();

    let mut work = pin!(work(&gate, &mut ledger));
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

async fn work(gate: &Arc<Gate>, ledger: &mut Ledger) {
    let fleet = Fleet::new(Some(gate.clone()));
    while !gate.is_stopped() {
        let loaded = gate.take_loaded();
        if let Some(loaded) = &loaded {
            ledger.follow(loaded);
        }
        ledger.set_leading(gate.leads());
        match loaded {
            Some(loaded) if gate.is_open() => passes::run(&fleet, gate, &loaded, ledger).await,
            _ => {
                ledger.publish();
                sleep(TICK).await;
            }
        }
    }
}
