//! The last line of a report, which counts its changes and findings.

use crate::model::text::count;
use crate::model::{Action, Finding, Findings};
use crate::report::Report;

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
            counts(report, tense)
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
    line += &tallies(&report.findings);
    line
}

pub fn counts(report: &Report, tense: Tense) -> String {
    let words = [
        (Action::Authorize, "", "to add", "added"),
        (Action::Update, "", "to change", "changed"),
        (Action::Revoke, "", "to remove", "removed"),
        (Action::CreateGroup, "group", "to create", "created"),
        (Action::Attach, "interface", "to attach", "attached"),
        (Action::Detach, "interface", "to detach", "detached"),
        (Action::DeleteGroup, "group", "to delete", "deleted"),
    ];
    let counts = words.into_iter().filter_map(|(action, noun, planned, done)| {
        let verb = if tense == Tense::Planned { planned } else { done };
        match report.count(action) {
            number if noun.is_empty() => Some(format!("{number} {verb}")),
            0 => None,
            number => Some(format!("{} {verb}", count(number, noun))),
        }
    });

    counts.collect::<Vec<_>>().join(", ")
}

pub fn tallies(findings: &Findings) -> String {
    let tally = |list: &[Finding], noun| (!list.is_empty()).then(|| count(list.len(), noun));
    let tallies = [
        tally(&findings.held, "hold"),
        tally(&findings.errors, "error"),
        tally(&findings.warnings, "warning"),
    ];
    let tallies: Vec<_> = tallies.into_iter().flatten().collect();
    if tallies.is_empty() { String::new() } else { format!(" {}.", tallies.join(", ")) }
}
