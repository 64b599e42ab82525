//! Renders a plan as a comment for a pull request.
//!
//! Text from AWS or from the configuration must not be interpreted as HTML, a link or a mention. So
//! it only appears inside code fences, and everything outside them is nodegate's own wording.
//!
//! Only a line that begins with backticks can close a fence, and no line does. Control characters
//! are escaped, so outside text cannot start a new line. Every line begins with a prefix, four
//! spaces, a suggested rule's name or `#`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::render;
use super::render::diff::{Diff, Line, Section};
use crate::model::text::{count, printable};
use crate::model::{Code, Finding, Findings, Weight};
use crate::report::Preview;

/// GitHub refuses a comment of more than 65,536 characters. This limit counts bytes, which is on
/// the safe side, and leaves room for the headings, the note about omissions and a workflow's
/// footer.
const MAX_BYTES: usize = 62_000;
/// A longer diff would push the conversation off the screen, so it starts folded.
const UNFOLDED_LINES: usize = 60;

pub fn plan(preview: &Preview, command: &str) -> String {
    let (report, traffic) = preview.shown();
    let Findings { held, warnings, errors } = &preview.report.findings;
    let mut page = Page { bytes_left: MAX_BYTES, omitted: Vec::new() };
    let problems: Vec<_> = (errors.iter().map(|error| (Weight::Error, error)))
        .chain(held.iter().map(|hold| (Weight::Held, hold)))
        .collect();
    // The most important parts come first here, so that the others are cut if space runs out.
    let problems = page.findings(&problems, "holds and errors", command);
    let settings = page.lines(&render::preview::settings(preview), "the settings");
    let flows = page
        .lines(&preview.flows.as_ref().map(render::replay::text).unwrap_or_default(), "the replay");
    let diff = Diff::of(report);
    let notes: Vec<_> = diff.notes.iter().map(|note| format!("\n{}", comment(note))).collect();
    let notes = page.lines(&notes.concat(), "the diff's notes");
    let changes = page.changes(&diff.sections) + &notes;
    let effect = page.lines(&render::effect::text(report, traffic), "the effect");
    let warnings: Vec<_> = warnings.iter().map(|warning| (Weight::Warning, warning)).collect();
    let warnings = page.findings(&warnings, "warnings", command);

    let mut out = String::from("### nodegate plan\n\n");
    let is_about_flow_logs = |code| {
        [Code::TrafficInUse, Code::FlowsUnclear, Code::FlowsUnreadable, Code::NoFlows]
            .contains(&code)
    };
    if !errors.iter().all(|error| is_about_flow_logs(error.code)) {
        out += "> [!CAUTION]\n> The plan met errors, so it may not show every change.\n\n";
    }
    let _ = writeln!(out, "**{}**", render::preview::summary(preview));
    if !page.omitted.is_empty() {
        let _ = writeln!(
            out,
            "\n> Cut to fit a comment. Left out: {}. `nodegate plan` shows everything.",
            page.omitted.join("; ")
        );
    }
    section(&mut out, "Holds and errors", "text", &problems, false);
    section(&mut out, "Settings", "text", &settings, false);
    section(&mut out, "Flow logs", "text", &flows, false);

    section(
        &mut out,
        "Effect on traffic",
        "text",
        &effect,
        effect.lines().count() > UNFOLDED_LINES,
    );
    section(&mut out, "Changes", "diff", &changes, changes.lines().count() > UNFOLDED_LINES);
    section(&mut out, "Warnings", "text", &warnings, warnings.lines().count() > UNFOLDED_LINES);
    out
}

fn section(out: &mut String, title: &str, language: &str, body: &str, folded: bool) {
    if body.is_empty() {
        return;
    }
    let fence = format!("```{language}\n{}\n```", body.trim_matches('\n').trim_end());
    let _ = if folded {
        writeln!(out, "\n<details><summary>{title}</summary>\n\n{fence}\n\n</details>")
    } else {
        writeln!(out, "\n#### {title}\n\n{fence}")
    };
}

/// Tracks how much of the comment's space is left.
struct Page {
    bytes_left: usize,
    /// What was left out. This is printed outside a fence, so it must contain no outside text.
    omitted: Vec<String>,
}

impl Page {
    fn try_reserve(&mut self, bytes: usize) -> bool {
        self.bytes_left.checked_sub(bytes).inspect(|left| self.bytes_left = *left).is_some()
    }

    /// Removes the colours from terminal output, and returns as many of its lines as fit.
    fn lines(&mut self, text: &str, noun: &str) -> String {
        let text = anstream::adapter::strip_str(text).to_string();
        let kept: String =
            text.split_inclusive('\n').take_while(|line| self.try_reserve(line.len())).collect();
        if kept.len() < text.len() {
            self.omitted
                .push(format!("{} of {noun}", count(text[kept.len()..].lines().count(), "line")));
        }
        kept
    }

    /// Renders the findings in the most detailed form in which they all fit. If even the briefest
    /// form is too long, it keeps those that fit and counts the rest.
    fn findings(&mut self, findings: &[(Weight, &Finding)], noun: &str, command: &str) -> String {
        let full =
            findings.iter().map(|(weight, finding)| in_full(*weight, (*finding).clone(), command));
        let full: String = full.collect();
        if self.try_reserve(full.len()) {
            return full;
        }
        let without_lists = findings.iter().map(|(weight, finding)| {
            in_full(
                *weight,
                Finding {
                    details: Vec::new(),
                    permissions: Vec::new(),
                    suggested_rules: Vec::new(),
                    ..(*finding).clone()
                },
                command,
            )
        });
        let without_lists: String = without_lists.collect();
        if self.try_reserve(without_lists.len()) {
            self.omitted.push(format!("the rules that {noun} list"));
            return without_lists;
        }

        let (mut text, mut rest) = (String::new(), BTreeMap::new());
        for (weight, finding) in findings {
            let line = in_brief(*weight, finding);
            if self.try_reserve(line.len()) {
                text += &line;
            } else {
                *rest.entry(finding.code).or_insert(0_usize) += 1;
            }
        }
        if !text.is_empty() {
            self.omitted.push(format!("the details of {noun}"));
        }
        if !rest.is_empty() {
            let codes: Vec<_> = rest.iter().map(|(code, n)| format!("{n} `{code}`")).collect();
            self.omitted.push(format!("of the {noun}, {}", codes.join(", ")));
        }
        text
    }

    /// Removals are what a reviewer must not miss, so they are the last lines to be cut.
    fn changes(&mut self, sections: &[Section]) -> String {
        let mut entries = Vec::new();
        for (s, section) in sections.iter().enumerate() {
            for (b, block) in section.blocks.iter().enumerate() {
                let lines = block.lines.iter().enumerate();
                entries.extend(lines.map(|(l, line)| ((s, b, l), section, block, line)));
            }
        }
        // A line with `=` summarises many changes, which may include removals.
        entries.sort_by_key(|(.., line)| !matches!(line.sign, '-' | '='));

        // Keyed by section, block and line. `None` sorts first, so each heading precedes its lines.
        let mut kept: BTreeMap<(usize, Option<usize>, Option<usize>), String> = BTreeMap::new();
        let (all, mut omitted_lines, mut omitted_removals) = (entries.len(), 0, 0);
        let mut clusters = BTreeSet::new();
        for ((s, b, l), section, block, line) in entries {
            let note = block.notes.iter().map(|note| comment(note)).collect::<Vec<_>>().concat();
            let place = printable(&section.place);
            let mut parts = vec![
                ((s, None, None), format!("\n@@ {}  {place} @@\n", section.cluster)),
                ((s, Some(b), None), format!("\n# {}\n{note}", block.title)),
                ((s, Some(b), Some(l)), diff_line(line)),
            ];
            parts.retain(|(position, _)| !kept.contains_key(position));
            if omitted_lines == 0
                && self.try_reserve(parts.iter().map(|(_, text)| text.len()).sum())
            {
                kept.extend(parts);
            } else {
                omitted_lines += 1;
                omitted_removals += usize::from(line.sign == '-');
                clusters.insert(s);
            }
        }
        if omitted_lines > 0 {
            self.omitted.push(format!(
                "{omitted_lines} of the diff's {all} lines, in {}, with {} among them",
                count(clusters.len(), "cluster"),
                count(omitted_removals, "removal"),
            ));
        }
        kept.into_values().collect()
    }
}

fn comment(note: &str) -> String {
    render::wrap(note, "# ", "#   ").join("\n") + "\n"
}

fn diff_line(Line { sign, text, note, more }: &Line) -> String {
    // Remove the four spaces by which terminal output is indented.
    let more = more.iter().map(|line| line[4..].to_owned());
    [format!("{sign} {text}  {note}").trim_end().to_owned()]
        .into_iter()
        .chain(more)
        .map(|line| line + "\n")
        .collect()
}

/// A finding as the terminal shows it, without the colours.
fn in_full(weight: Weight, finding: Finding, command: &str) -> String {
    let mut one = Findings::default();
    match weight {
        Weight::Error => one.errors.push(finding),
        Weight::Held => one.held.push(finding),
        Weight::Warning => one.warnings.push(finding),
    }
    anstream::adapter::strip_str(&render::findings(&one, Some(command))).to_string()
}

/// A finding in one line: its code, its location and its approval id.
fn in_brief(weight: Weight, finding: &Finding) -> String {
    let label = weight.as_str();
    let what = render::place(finding).unwrap_or_else(|| finding.message.clone());
    let approval = finding.offered_approval().map(|id| format!("; approval {id}"));
    render::wrap(
        &(what + &approval.unwrap_or_default()),
        &format!("{label}[{}]: ", finding.code),
        "    ",
    )
    .join("\n")
        + "\n"
}
