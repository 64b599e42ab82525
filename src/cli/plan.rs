//! `plan`: what a pass would do.

use std::process::ExitCode;

use super::args::Global;
use super::render::Tense;
use super::session::{self, Approval};
use crate::plan::Goal;
use crate::reconcile::Options;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    approval: Approval,
    /// Exit with 2 when there are changes and nothing else is wrong
    #[arg(long)]
    detailed_exitcode: bool,
}

pub async fn run(global: &Global, args: &Args) -> ExitCode {
    let (config, warnings) = match session::load(global) {
        Ok(loaded) => loaded,
        Err(code) => return code,
    };
    let options =
        Options { dry_run: true, intent: args.approval.intent(Goal::Declared), ..global.options() };
    let mut report = session::pass(&config, &options).await;
    report.findings.extend(warnings);
    let code = match (report.findings.is_ok(), args.detailed_exitcode && report.has_drift()) {
        (false, _) => ExitCode::FAILURE,
        (true, true) => ExitCode::from(2),
        (true, false) => ExitCode::SUCCESS,
    };
    session::show(global, &report, Tense::Planned, "--once", code)
}
