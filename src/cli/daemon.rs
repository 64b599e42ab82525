//! `nodegate` without a command: the daemon.

use std::net::SocketAddr;
use std::process::ExitCode;

use clap::builder::{BoolishValueParser, NonEmptyStringValueParser};
use tracing::error;

use super::args::{Global, LogFormat};
use super::logging::BackgroundLog;
use super::output;
use crate::aws::QueueUrl;
use crate::daemon::{self, Settings, StartError};
use crate::kubernetes::lease::LeaseSettings;
use crate::reconcile::Options;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// Serve /healthz, /readyz and /metrics on this address, without authentication. Give an
    /// address such as `127.0.0.1:9464`, or `:9464` for every IPv4 address; by default nothing
    /// listens
    #[arg(long, value_name = "ADDRESS", env = "NODEGATE_LISTEN", value_parser = address)]
    listen: Option<SocketAddr>,
    /// Receive AWS events from this SQS queue, and make a pass over a cluster as soon as an event
    /// about it arrives
    #[arg(long, value_name = "URL", env = "NODEGATE_EVENTS_QUEUE")]
    events_queue: Option<QueueUrl>,
    /// Work only while holding a Kubernetes Lease, so that several replicas can run with one of
    /// them active
    #[arg(long, env = "NODEGATE_LEADER_ELECT", value_parser = BoolishValueParser::new())]
    leader_elect: bool,
    /// The name of the Lease for `--leader-elect` [default: nodegate-OWNER]
    #[arg(long, value_name = "NAME", env = "NODEGATE_LEASE_NAME", requires = "leader_elect")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    lease_name: Option<String>,
    /// The namespace of the Lease for `--leader-elect` [default: the pod's, or the kubeconfig's]
    #[arg(long, value_name = "NAME", env = "NODEGATE_LEASE_NAMESPACE", requires = "leader_elect")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    lease_namespace: Option<String>,
    /// How long a standby waits before it takes over from a leader that has stopped renewing the
    /// Lease, from 3 to 3600 seconds [default: 15]
    #[arg(long, value_name = "SECONDS", env = "NODEGATE_LEASE_SECONDS", requires = "leader_elect")]
    #[arg(value_parser = clap::value_parser!(u16).range(3..=3600))]
    lease_seconds: Option<u16>,
}

/// The default for `--lease-seconds`, which is the same as that of Kubernetes's own controllers.
const LEASE_SECONDS: u16 = 15;

pub async fn run(global: &Global, args: &Args, dry_run: bool) -> ExitCode {
    let log = BackgroundLog::start(global.log_format);
    let settings = Settings {
        paths: global.config.clone(),
        options: Options { dry_run, ..global.options() },
        listen: args.listen,
        queue: args.events_queue.clone(),
        lost_lines: log.lost.clone(),
        lease: args.leader_elect.then(|| LeaseSettings {
            name: args.lease_name.clone(),
            namespace: args.lease_namespace.clone(),
            seconds: args.lease_seconds.unwrap_or(LEASE_SECONDS),
        }),
    };
    let outcome = daemon::run(settings).await;
    let code = output::exit_code(outcome.is_ok());
    match outcome {
        Ok(()) => {}
        Err(StartError::Config(errors)) if global.log_format == LogFormat::Text => {
            output::note(&errors.render());
        }
        Err(StartError::Config(errors)) => {
            for finding in errors.findings().errors {
                error!(code = %finding.code, fix = finding.fix, "{}", finding.message);
            }
        }
        Err(other) => error!("{other}"),
    }
    log.flush();
    code
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let address = match text.rsplit_once(':') {
        Some(("", port)) => format!("0.0.0.0:{port}").parse(),
        Some(("localhost", port)) => format!("127.0.0.1:{port}").parse(),
        _ => text.parse(),
    };
    address.map_err(|_| "expected an IP address and a port, such as 127.0.0.1:9464 or [::1]:9464")
}
