//! The last line of a report, which counts its changes and findings.

use crate::model::text::count;
use crate::model::{Action, Finding, Findings};
use crate::report::Report;

/// Whether a report's changes are only planned, or have been made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tense {
    Planned,
    Done,
}

/// The one line that ends a report.
pub fn summary(report: &Report, tense: Tense) -> String {
    let mut line = if report.changed() {
        format!(
            "{}: {}.",
            if tense == Tense::Planned { "Plan" } else { "Done" },
            change_counts(report, tense)
        )
    } else if report.findings.is_ok() {
        let states: Vec<_> =
            report.clusters().filter_map(|cluster| cluster.state.as_ref()).collect();
        let node_groups = states.iter().map(|state| state.managed().count()).sum();
        format!(
            "No changes: checked {} in {}.",
            count(node_groups, "node group"),
            count(states.len(), "cluster")
        )
    } else {
        "No changes.".into()
    };
    line += &finding_counts(&report.findings);
    line
}

pub fn change_counts(report: &Report, tense: Tense) -> String {
    let words = [
        (Action::Authorize, "", "to add", "added"),
        (Action::Update, "", "to change", "changed"),
        (Action::Revoke, "", "to remove", "removed"),
        (Action::CreateGroup, "group", "to create", "created"),
        (Action::Attach, "interface", "to attach", "attached"),
        (Action::Detach, "interface", "to detach", "detached"),
        (Action::DeleteGroup, "group", "to delete", "deleted"),
    ];
    let change_counts = words.into_iter().filter_map(|(action, noun, planned, done)| {
        let verb = if tense == Tense::Planned { planned } else { done };
        match report.count(action) {
            number if noun.is_empty() => Some(format!("{number} {verb}")),
            0 => None,
            number => Some(format!("{} {verb}", count(number, noun))),
        }
    });

    change_counts.collect::<Vec<_>>().join(", ")
}

/// A sentence such as " 1 hold, 2 warnings.", with a leading space. Empty if there are no findings.
pub fn finding_counts(findings: &Findings) -> String {
    let count_if_any = |list: &[Finding], noun| (!list.is_empty()).then(|| count(list.len(), noun));
    let finding_counts = [
        count_if_any(&findings.held, "hold"),
        count_if_any(&findings.errors, "error"),
        count_if_any(&findings.warnings, "warning"),
    ];
    let finding_counts: Vec<_> = finding_counts.into_iter().flatten().collect();
    if finding_counts.is_empty() {
        String::new()
    } else {
        format!(" {}.", finding_counts.join(", "))
    }
}
