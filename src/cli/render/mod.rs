//! A report as text.

pub mod diff;
pub mod effect;
mod findings;
pub mod preview;
pub mod replay;
pub mod table;

use std::collections::BTreeSet;
use std::fmt::Write;

use anstyle::{AnsiColor, Style};

pub use findings::{findings, place};

use crate::model::text::{count, printable};
use crate::model::{Action, Finding, Findings};
use crate::report::Report;

/// Every line fits this many columns, unless it is a rule to paste, or one name alone is longer.
pub const WIDTH: usize = 100;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const RED: Style = AnsiColor::Red.on_default();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tense {
    Planned,
    Done,
}

/// `command` with `--approve ID` after it goes ahead with a guard's hold.
pub fn report(report: &Report, tense: Tense, command: &str) -> String {
    format!(
        "{}{}{BOLD}{}{BOLD:#}\n",
        changes(report),
        findings(&report.findings, Some(command)),
        summary(report, tense)
    )
}

fn changes(report: &Report) -> String {
    let mut out = String::new();
    let diff = diff::Diff::of(report);
    for section in &diff.sections {
        let _ = writeln!(out, "{BOLD}{}{BOLD:#}  {DIM}{}{DIM:#}\n", section.cluster, section.place);
        for block in &section.blocks {
            for line in wrap(&block.title, "  ", "  ") {
                let _ = writeln!(out, "{BOLD}{line}{BOLD:#}");
            }
            for line in block.notes.iter().flat_map(|note| wrap(note, "  ", "  ")) {
                let _ = writeln!(out, "{DIM}{line}{DIM:#}");
            }
            block.lines.iter().for_each(|line| draw_line(&mut out, line));
            out.push('\n');
        }
    }
    for line in diff.notes.iter().flat_map(|note| wrap(note, "", "  ")) {
        let _ = writeln!(out, "{DIM}{line}{DIM:#}");
    }
    if !diff.notes.is_empty() {
        out.push('\n');
    }
    out
}

/// They are not wrapped, and are indented as a file has them.
fn lines_to_paste(out: &mut String, lines: &[String]) {
    const MOST_LINES: usize = 120;
    for line in lines.iter().take(MOST_LINES) {
        let _ = writeln!(out, "  {}", printable(line));
    }
    if lines.len() > MOST_LINES {
        let _ =
            writeln!(out, "  # and {} more, which `--output json` lists", lines.len() - MOST_LINES);
    }
}

fn draw_line(out: &mut String, line: &diff::Line) {
    let style = match line.sign {
        '+' => GREEN,
        '-' => RED,
        _ => YELLOW,
    };
    let _ = write!(out, "    {style}{} {}{style:#}", line.sign, line.text);
    let _ = if line.note.is_empty() {
        writeln!(out)
    } else {
        writeln!(out, "  {DIM}{}{DIM:#}", line.note)
    };
    for more in &line.more {
        let _ = writeln!(out, "{DIM}{more}{DIM:#}");
    }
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

fn counts(report: &Report, tense: Tense) -> String {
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

/// Breaks text at spaces, so that ids and paths stay whole.
pub fn wrap(text: &str, first_indent: &str, indent: &str) -> Vec<String> {
    let options = textwrap::Options::new(WIDTH)
        .initial_indent(first_indent)
        .subsequent_indent(indent)
        .break_words(false)
        .word_separator(textwrap::WordSeparator::AsciiSpace)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .wrap_algorithm(textwrap::WrapAlgorithm::FirstFit);
    textwrap::wrap(&printable(text), options).into_iter().map(Into::into).collect()
}
