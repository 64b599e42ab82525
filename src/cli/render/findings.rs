//! Holds, errors and warnings as text.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};

use super::style::{BOLD, DIM, RED, YELLOW, lines_to_paste, wrap};
use crate::model::text::{list, printable};
use crate::model::{Finding, Findings, Weight};

/// Enough to list a whole security group at EC2's default quota, so that people rarely approve
/// rules that they have not seen.
const MAX_RULES: usize = 120;
const MAX_DETAILS: usize = 40;

/// Renders findings with the most serious last, where the reader looks first. If `command` is
/// given, a guard's hold suggests running it with `--approve ID`.
pub fn findings(findings: &Findings, command: Option<&str>) -> String {
    let mut out = String::new();
    for (weight, finding) in findings.weighed() {
        let style = match weight {
            Weight::Warning => YELLOW,
            Weight::Held => AnsiColor::Magenta.on_default(),
            Weight::Error => RED,
        };
        draw(&mut out, weight.as_str(), style.bold(), finding, command);
    }
    out
}

fn draw(out: &mut String, label: &str, style: Style, finding: &Finding, command: Option<&str>) {
    let head = format!("{label}[{}]:", finding.code);
    let message = wrap(&finding.message, &format!("{head} "), "    ").join("\n");
    let _ =
        writeln!(out, "{style}{head}{style:#}{}", message.strip_prefix(&head).unwrap_or(&message));
    for line in place(finding).iter().flat_map(|place| wrap(place, "  --> ", "      ")) {
        let _ = writeln!(out, "{DIM}{line}{DIM:#}");
    }
    for detail in finding.details.iter().take(MAX_DETAILS) {
        let _ = writeln!(out, "{}", wrap(detail, "  - ", "    ").join("\n"));
    }
    if finding.details.len() > MAX_DETAILS {
        let more = finding.details.len() - MAX_DETAILS;
        let _ = writeln!(out, "  - and {more} more, which `--output json` lists");
    }
    if !finding.details.is_empty() && !finding.permissions.is_empty() {
        out.push_str("  = the rules that stay for now:\n");
    }
    for rule in finding.permissions.iter().take(MAX_RULES) {
        let _ = writeln!(out, "      {}", printable(&rule.permission.to_string()));
    }
    if let Some(more) = finding.permissions.len().checked_sub(MAX_RULES).filter(|more| *more > 0) {
        let _ = writeln!(out, "      and {more} more, which `--output json` lists");
    }
    for line in finding.fix.iter().flat_map(|fix| wrap(fix, "  = fix: ", "         ")) {
        let _ = writeln!(out, "{line}");
    }
    if !finding.suggested_rules.is_empty() {
        out.push_str("  = to add under `rules`:\n");
        lines_to_paste(out, &finding.suggested_rules);
    }
    if let (Some(id), Some(command)) = (finding.offered_approval(), command) {
        let _ = writeln!(out, "  = go ahead: {BOLD}{} --approve {id}{BOLD:#}", printable(command));
    }
    out.push('\n');
}

/// Where a finding applies, from the account down to the node groups.
pub fn place(finding: &Finding) -> Option<String> {
    let node_groups = match finding.node_groups.len() {
        0 => None,
        1 => Some(format!("node group {}", finding.node_groups[0])),
        _ => Some(format!("node groups {}", list(&finding.node_groups, 5))),
    };
    let parts = [
        finding.account.as_ref().map(ToString::to_string),
        finding.region.as_ref().map(ToString::to_string),
        finding.cluster.as_ref().map(|cluster| format!("cluster {cluster}")),
        finding.team.map(|team| format!("team {team}")),
        node_groups,
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}
