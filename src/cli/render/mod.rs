//! A report as text.

mod changes;
pub mod diff;
pub mod effect;
mod findings;
pub mod preview;
pub mod replay;
mod style;
mod summary;
pub mod table;

use std::collections::BTreeSet;
use std::fmt::Write;

use changes::changes;
pub use findings::{findings, place};
pub use style::{BOLD, DIM, GREEN, RED, YELLOW, wrap};
pub use summary::{Tense, finding_counts, summary};

use crate::model::text::printable;
use crate::report::Report;

/// The diff, the findings and the summary. A guard's hold suggests running `command` with
/// `--approve ID`.
pub fn report(report: &Report, tense: Tense, command: &str) -> String {
    format!(
        "{}{}{BOLD}{}{BOLD:#}\n",
        changes(report),
        findings(&report.findings, Some(command)),
        summary(report, tense)
    )
}

/// The ids of the rules that a report changed, for whoever manages them next.
pub fn rule_ids(report: &Report) -> String {
    let (mut out, mut seen) = (String::new(), BTreeSet::new());
    for change in report.changes() {
        if let Some(rule) = &change.rule
            && let Some(id) = &rule.rule_id
            && seen.insert(id)
        {
            let _ = writeln!(
                out,
                "{}",
                printable(&format!("{id}  {}  {}", change.group, rule.permission))
            );
        }
    }
    if out.is_empty() { out } else { format!("\n{BOLD}Rules that stay:{BOLD:#}\n{out}") }
}
