//! A plan as a comment on a pull request.
//!
//! Only nodegate's own words and numbers stand outside a code fence. Inside one, nothing is HTML, a
//! link or a mention, and only a line that begins with backticks can end it. No line does: all text
//! is printable, so it starts no line of its own, and each line has a prefix, four spaces, or a
//! suggested rule's name or `#`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::render;
use super::render::diff::{Diff, Line, Section};
use crate::model::text::{count, printable};
use crate::model::{Code, Finding, Findings, Weight};
use crate::report::Preview;

/// GitHub refuses a comment of more than 65,536 characters. This counts bytes, of which there are
/// never fewer, and leaves room for the headings, the note of what was cut and a workflow's footer.
const ROOM: usize = 62_000;
/// A longer diff would push the conversation off the screen, so it starts folded.
const UNFOLDED_LINES: usize = 60;

pub fn plan(preview: &Preview, command: &str) -> String {
    let (report, traffic) = preview.shown();
    let Findings { held, warnings, errors } = &preview.report.findings;
    let mut page = Page { room: ROOM, cuts: Vec::new() };
    let weighty: Vec<_> = (errors.iter().map(|it| (Weight::Error, it)))
        .chain(held.iter().map(|it| (Weight::Held, it)))
        .collect();
    // In the order of their claim to the room.
    let weighty = page.findings(&weighty, "holds and errors", command);
    let settings = page.lines(&render::preview::settings(preview), "the settings");
    let flows = page
        .lines(&preview.flows.as_ref().map(render::replay::text).unwrap_or_default(), "the replay");
    let diff = Diff::of(report);
    let notes: Vec<_> = diff.notes.iter().map(|note| format!("\n{}", comment(note))).collect();
    let notes = page.lines(&notes.concat(), "the diff's notes");
    let changes = page.changes(&diff.sections) + &notes;
    let effect = page.lines(&render::effect::text(report, traffic), "the effect");
    let warnings: Vec<_> = warnings.iter().map(|it| (Weight::Warning, it)).collect();
    let warnings = page.findings(&warnings, "warnings", command);

    let mut out = String::from("### nodegate plan\n\n");
    let is_of_the_replay = |code| {
        [Code::TrafficInUse, Code::FlowsUnclear, Code::FlowsUnreadable, Code::NoFlows]
            .contains(&code)
    };
    if !errors.iter().all(|error| is_of_the_replay(error.code)) {
        out += "> [!CAUTION]\n> The plan met errors, so it may not show every change.\n\n";
    }
    let _ = writeln!(out, "**{}**", render::preview::summary(preview));
    if !page.cuts.is_empty() {
        let _ = writeln!(
            out,
            "\n> Cut to fit a comment. Left out: {}. `nodegate plan` shows everything.",
            page.cuts.join("; ")
        );
    }
    section(&mut out, "Holds and errors", "text", &weighty, false);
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

struct Page {
    room: usize,
    /// What was left out, in nodegate's own words.
    cuts: Vec<String>,
}

impl Page {
    fn take(&mut self, bytes: usize) -> bool {
        self.room.checked_sub(bytes).inspect(|left| self.room = *left).is_some()
    }

    /// A terminal's text without its colours, as far as it fits.
    fn lines(&mut self, text: &str, noun: &str) -> String {
        let text = anstream::adapter::strip_str(text).to_string();
        let kept: String =
            text.split_inclusive('\n').take_while(|line| self.take(line.len())).collect();
        if kept.len() < text.len() {
            self.cuts
                .push(format!("{} of {noun}", count(text[kept.len()..].lines().count(), "line")));
        }
        kept
    }

    /// All of them, in the fullest form that fits. Failing that, the first ones and a count.
    fn findings(&mut self, findings: &[(Weight, &Finding)], noun: &str, command: &str) -> String {
        let whole = findings.iter().map(|(weight, it)| in_full(*weight, (*it).clone(), command));
        let whole: String = whole.collect();
        if self.take(whole.len()) {
            return whole;
        }
        let unlisted = findings.iter().map(|(weight, it)| {
            in_full(
                *weight,
                Finding {
                    details: Vec::new(),
                    permissions: Vec::new(),
                    suggested_rules: Vec::new(),
                    ..(*it).clone()
                },
                command,
            )
        });
        let unlisted: String = unlisted.collect();
        if self.take(unlisted.len()) {
            self.cuts.push(format!("the rules that {noun} list"));
            return unlisted;
        }

        let (mut text, mut rest) = (String::new(), BTreeMap::new());
        for (weight, finding) in findings {
            let line = in_brief(*weight, finding);
            if self.take(line.len()) {
                text += &line;
            } else {
                *rest.entry(finding.code).or_insert(0_usize) += 1;
            }
        }
        if !text.is_empty() {
            self.cuts.push(format!("the details of {noun}"));
        }
        if !rest.is_empty() {
            let codes: Vec<_> = rest.iter().map(|(code, n)| format!("{n} `{code}`")).collect();
            self.cuts.push(format!("of the {noun}, {}", codes.join(", ")));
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
        // A line with `=` stands for many, among which there may be removals.
        entries.sort_by_key(|(.., line)| !matches!(line.sign, '-' | '='));

        // By position, with each heading just before what it heads.
        let mut kept: BTreeMap<(usize, Option<usize>, Option<usize>), String> = BTreeMap::new();
        let (all, mut lost, mut lost_removals) = (entries.len(), 0, 0);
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
            if lost == 0 && self.take(parts.iter().map(|(_, text)| text.len()).sum()) {
                kept.extend(parts);
            } else {
                lost += 1;
                lost_removals += usize::from(line.sign == '-');
                clusters.insert(s);
            }
        }
        if lost > 0 {
            self.cuts.push(format!(
                "{lost} of the diff's {all} lines, in {}, with {} among them",
                count(clusters.len(), "cluster"),
                count(lost_removals, "removal"),
            ));
        }
        kept.into_values().collect()
    }
}

fn comment(note: &str) -> String {
    render::wrap(note, "# ", "#   ").join("\n") + "\n"
}

fn diff_line(Line { sign, text, note, more }: &Line) -> String {
    // A terminal's lines are indented by four more.
    let more = more.iter().map(|line| line[4..].to_owned());
    [format!("{sign} {text}  {note}").trim_end().to_owned()]
        .into_iter()
        .chain(more)
        .map(|line| line + "\n")
        .collect()
}

/// As a terminal shows it, without the colours.
fn in_full(weight: Weight, finding: Finding, command: &str) -> String {
    let mut one = Findings::default();
    match weight {
        Weight::Error => one.errors.push(finding),
        Weight::Held => one.held.push(finding),
        Weight::Warning => one.warnings.push(finding),
    }
    anstream::adapter::strip_str(&render::findings(&one, Some(command))).to_string()
}

/// What, where, and the id that lets it go.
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
