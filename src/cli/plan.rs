//! `nodegate plan`: shows what a pass would change, and the effect on traffic.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use jiff::Timestamp;

use super::approval::Approval;
use super::args::{Global, Output};
use super::{markdown, output, render, session, team};
use crate::config::{self, Config};
use crate::flows::{self, Format, Logs};
use crate::model::{Code, Finding, Findings};
use crate::plan::Intent;
use crate::plan::planners::Converge;
use crate::reconcile::{Fleet, Options, OtherEnds};
use crate::report::edit::{self, Edit};
use crate::report::effect::Effect;
use crate::report::flows::Replay;
use crate::report::inventory::Inventory;
use crate::report::{Preview, Report, other_ends};

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    approval: Approval,
    #[command(flatten)]
    team: team::Flag,

    /// Show only what your edit changes, compared with the earlier configuration in this file or
    /// folder. Repeat the flag to combine several
    #[arg(long, value_name = "PATH")]
    base: Vec<PathBuf>,

    /// Replay the VPC flow logs in these files or folders against the plan, and report the
    /// connections that it would block
    #[arg(long, value_name = "PATH", num_args = 1..)]
    flows: Vec<PathBuf>,

    /// The log format of flow logs that have no header line, as `aws ec2 describe-flow-logs` shows
    /// it [default: AWS's default]
    #[arg(long, value_name = "FIELDS", requires = "flows")]
    flows_format: Option<Format>,

    /// Exit with code 2 if the plan has changes, and no errors or holds
    #[arg(long)]
    detailed_exitcode: bool,
}

pub async fn run(global: &Global, args: &Args) -> ExitCode {
    let preview = match preview(global, args).await {
        Ok(preview) => preview,
        Err(code) => return code,
    };
    let code = if !preview.report.findings.is_ok() {
        ExitCode::FAILURE
    } else if args.detailed_exitcode && preview.has_changes() {
        ExitCode::from(2)
    } else {
        ExitCode::SUCCESS
    };
    let command = session::command_line(global, "--once");
    match global.output {
        Output::Json => output::print_json(&preview, code),
        Output::Text | Output::Csv => {
            output::print(&render::preview::text(&preview, &command), code)
        }
        Output::Markdown => output::print(&markdown::plan(&preview, &command), code),
    }
}

async fn preview(global: &Global, args: &Args) -> Result<Preview, ExitCode> {
    let (config, warnings) = session::load(global)?;
    let team = args
        .team
        .find(&config)
        .map_err(|finding| session::fail(global, Findings::error(*finding)))?;
    let base = load_base(&args.base).map_err(|errors| session::fail(global, errors))?;
    let files = flows::find(&args.flows)
        .map_err(|finding| session::fail(global, Findings::error(*finding)))?;
    let logs = Logs { files, format: args.flows_format.clone().unwrap_or_default() };
    let options = Options {
        dry_run: true,
        other_ends: OtherEnds::Always,
        base: base.clone(),
        intent: args.approval.intent(Converge::default()),
        ..global.options()
    };
    let options = team::limit_to(options, team);
    let fleet = Fleet::new(None);
    let mut report = session::pass_over(&fleet, &config, &options).await;
    report.findings.extend(warnings);
    args.approval.warn_of_unused_ids(&mut report);
    let inventory = Inventory::of(&config, &report);
    let traffic = Effect::of(&inventory);
    let mut flows = (!logs.files.is_empty() && report.clusters().next().is_some())
        .then(|| replay(&config, &inventory, &logs));
    let mut findings =
        flows.as_mut().map(|replay| replay.conclude(&report, &traffic)).unwrap_or_default();
    if team.is_none() {
        findings.warnings.extend(other_ends::warnings(&config, &inventory, Timestamp::now()));
    }
    report.findings.extend(findings);
    let mut edit = None;
    if let Some(base) = base
        && !report.regions.is_empty()
    {
        let base_options = Options {
            other_ends: OtherEnds::Never,
            base: None,
            intent: Intent::default(),
            ..options
        };
        let base_report = if edit::may_differ_in_scope(&base, &config) {
            Some(session::pass_over(&fleet, &base, &base_options).await)
        } else {
            None
        };
        edit = Some(Edit::of(&base, &config, &report, base_report.as_ref()));
        let unread = base_report.iter().flat_map(|base_report| unread_parts(base_report, &report));
        let unread: Vec<_> = unread.collect();
        report.findings.warnings.extend(unread);
    }
    Ok(Preview { report, traffic, edit, flows })
}

/// Warns of what only the base selects and could not be read. It is no error, because an account that
/// has been closed is a good reason to drop it.
fn unread_parts(base_report: &Report, report: &Report) -> Vec<Finding> {
    let failed_reads = base_report.findings.errors.iter().filter(|error| {
        matches!(error.code, Code::AwsError | Code::AccessDenied | Code::IncompleteRead)
            && !report.findings.errors.contains(error)
    });
    let as_warning = |error: &Finding| Finding {
        message: format!(
            "this edit may strand rules that are not listed, because a part of `--base` could not be read: {}",
            error.message
        ),
        ..error.clone()
    };
    failed_reads.map(as_warning).collect()
}

fn load_base(paths: &[PathBuf]) -> Result<Option<Arc<Config>>, Findings> {
    if paths.is_empty() {
        return Ok(None);
    }
    let parsed = config::load(paths);
    parsed.map(|(config, _)| Some(config.into())).map_err(|errors| {
        let mark_as_base = |error: Finding| Finding {
            message: format!("in `--base`: {}", error.message),
            ..error
        };
        Findings {
            errors: errors.findings().errors.into_iter().map(mark_as_base).collect(),
            ..Findings::default()
        }
    })
}

fn replay(config: &Config, inventory: &Inventory<'_>, logs: &Logs) -> Replay {
    let bar = session::progress_bar("{bytes}/{total_bytes} of flow logs, {eta} left");
    bar.set_length(logs.files.iter().map(|file| file.bytes).sum());
    let replay = flows::replay(config, inventory, logs, &|bytes| bar.inc(bytes));
    bar.finish_and_clear();
    replay
}
