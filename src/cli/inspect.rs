//! The read-only pass that `status` and `explain` both start with.

use std::collections::BTreeSet;

use super::args::Global;
use super::{session, team};
use crate::config::{Config, NamedGroup};
use crate::model::{Code, Finding, Findings, TeamName, text};
use crate::reconcile::{Options, OtherEnds};
use crate::report::Report;

/// Makes a dry run that also reads stranded rules, the entries of prefix lists, and the rules of
/// `asked_group`.
pub async fn read_fleet(
    global: &Global,
    (config, warnings): (Config, Findings),
    asked_group: Option<NamedGroup>,
    team: Option<TeamName>,
) -> (Config, Report) {
    let other_ends = OtherEnds::Always;
    let options =
        Options { dry_run: true, survey: true, other_ends, asked_group, ..global.options() };
    let mut report = session::pass(&config, &team::limit_to(options, team)).await;
    report.findings.extend(warnings);
    (config, report)
}

/// Returns a finding if no cluster was checked, or if `--cluster` matches one that the
/// configuration leaves out.
pub fn unchecked_clusters(global: &Global, config: &Config, report: &Report) -> Option<Finding> {
    if !report.has_a_selected_cluster() {
        return session::no_cluster_matches(report);
    }
    let asked = global.options().clusters;
    let listed = report.regions.iter().flat_map(|region| region.listed.iter().flatten());
    let left_out: BTreeSet<_> = listed
        .filter(|name| asked.matches(name.as_str()) && !config.clusters.matches(name.as_str()))
        .collect();
    let message = format!(
        "`--cluster` matches {}, which the configuration's `clusters` leaves out, so that was not checked",
        text::list(&left_out, 8)
    );
    let fix = "add it to `clusters`, or narrow `--cluster`; where there is no configuration, `explain` checks all that `--cluster` matches";
    (!left_out.is_empty()).then(|| Finding::new(Code::UnknownCluster, message).fix(fix))
}
