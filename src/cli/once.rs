//! `nodegate --once`: makes one pass, or with `--wait` repeats it until the node groups exist.

use std::process::ExitCode;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use clap::builder::BoolishValueParser;
use tokio::time::Instant;

use super::approval::Approval;
use super::args::Global;
use super::render::Tense;
use super::{output, session};
use crate::config::Config;
use crate::model::{Code, FailureKind, Finding, Phase, text};
use crate::plan::planners::Converge;
use crate::reconcile::{Fleet, Options, OtherEnds};
use crate::report::{Report, other_ends};

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// Make one pass and exit, instead of running as a daemon
    #[arg(long, env = "NODEGATE_ONCE", value_parser = BoolishValueParser::new())]
    pub once: bool,
    /// Report the changes that a pass would make, and write nothing. A daemon with this flag takes
    /// no Lease and receives no events
    #[arg(long, env = "NODEGATE_DRY_RUN", value_parser = BoolishValueParser::new())]
    pub dry_run: bool,
    #[command(flatten)]
    approval: Approval,
    /// With `--once`, repeat the pass until every node group that the configuration names exists
    /// and none is still being created. Fail if that takes longer than this time, such as 15m
    #[arg(long, value_name = "TIME", env = "NODEGATE_WAIT", value_parser = super::args::duration)]
    wait: Option<Duration>,
}

/// The longest pause between passes. A node group takes minutes to create, and each pass reads all
/// of EKS again, so polling faster gains little.
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

pub async fn run(global: &Global, args: &Args) -> ExitCode {
    let (config, warnings) = match session::load(global) {
        Ok(loaded) => loaded,
        Err(code) => return code,
    };
    let options = Options {
        dry_run: args.dry_run,
        other_ends: OtherEnds::ForNewRules,
        intent: args.approval.intent(Converge::default()),
        ..global.options()
    };
    let mut report = match args.wait {
        None => session::pass(&config, &options).await,
        Some(limit) => wait(&config, &options, limit).await,
    };
    report.findings.extend(warnings);
    args.approval.warn_of_unused_ids(&mut report);
    if report.changes().any(other_ends::may_be_blocked) {
        session::warn_of_other_ends(&config, &mut report);
    }
    let tense = if args.dry_run { Tense::Planned } else { Tense::Done };
    session::show(global, &report, tense, "--once", output::exit_code(report.findings.is_ok()))
}

/// Repeats the pass until there is no reason to wait, or `limit` is reached. Returns the last
/// pass's report, with the changes of all passes.
async fn wait(config: &Config, options: &Options, limit: Duration) -> Report {
    let fleet = Fleet::new(None);
    let start = Instant::now();
    let pauses = ExponentialBuilder::new().with_max_delay(LONGEST_PAUSE.min(config.interval));
    let mut pauses = pauses.without_max_times().build();
    let mut report = session::pass_over(&fleet, config, options).await;
    let mut reasons = reasons_to_wait(&report);
    while !reasons.is_empty() {
        let left = limit.saturating_sub(start.elapsed());
        if left.is_zero() {
            let message = format!(
                "gave up waiting after {:#}: {}",
                jiff::SignedDuration::try_from(limit).unwrap_or_default(),
                text::list(&reasons, 5)
            );
            report.findings.errors.push(
                Finding::new(Code::WaitTimeout, message)
                    .fix("fix what it was waiting for, or give `--wait` a longer time"),
            );
            break;
        }
        tracing::info!("waiting: {}", text::list(&reasons, 5));
        tokio::time::sleep(pauses.next().unwrap_or(LONGEST_PAUSE).min(left)).await;

        let earlier =
            std::mem::replace(&mut report, session::pass_over(&fleet, config, options).await);
        reasons = reasons_to_wait(&report);
        if !options.dry_run {
            report.merge_earlier_changes(earlier);
        }
    }
    report
}

fn reasons_to_wait(report: &Report) -> Vec<String> {
    let mut reasons: Vec<_> =
        report.unmatched.missing.iter().map(|name| name.message.clone()).collect();
    // After a failed call, it is not known whether the wait is over. Waiting does not help if
    // access was denied.
    reasons.extend(
        report
            .failures
            .iter()
            .filter(|failure| failure.kind != FailureKind::Denied)
            .map(ToString::to_string),
    );
    for cluster in report
        .clusters()
        .filter_map(|cluster| cluster.state.as_ref())
        .map(|state| &state.snapshot.cluster)
    {
        if cluster.phase == Phase::Creating {
            reasons.push(format!("cluster {} is being created", cluster.name));
        }
        let creating = cluster.node_groups.iter().filter(|group| group.phase == Phase::Creating);
        reasons.extend(
            creating.map(|group| {
                format!("node group {}/{} is being created", cluster.name, group.name)
            }),
        );
    }
    reasons
}
