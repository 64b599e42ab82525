//! What `status` and `explain` both start from: a pass that only reads.

use super::args::Global;
use super::session;
use crate::config::Config;
use crate::model::Findings;
use crate::reconcile::{Options, OtherEnds};
use crate::report::Report;

pub async fn read(global: &Global, (config, warnings): (Config, Findings)) -> (Config, Report) {
    let options =
        Options { dry_run: true, survey: true, other_ends: OtherEnds::Always, ..global.options() };
    let mut report = session::pass(&config, &options).await;
    report.findings.extend(warnings);
    (config, report)
}
