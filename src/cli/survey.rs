//! What `status` and `explain` both start from: a pass that only reads.

use std::process::ExitCode;

use super::args::Global;
use super::session;
use crate::config::Config;
use crate::reconcile::Options;
use crate::report::Report;

pub async fn read(global: &Global) -> Result<(Config, Report), ExitCode> {
    let (config, warnings) = session::load(global)?;
    let options = Options { dry_run: true, survey: true, ..global.options() };
    let mut report = session::pass(&config, &options).await;
    report.findings.extend(warnings);
    Ok((config, report))
}
