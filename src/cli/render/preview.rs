//! What `plan` shows beside the diff: changed settings, the effect, and a replay of flow logs.

use std::fmt::Write;

use anstyle::Style;
use serde_json::Value;

use super::changes::changes;
use super::findings::findings;
use super::style::{BOLD, DIM, RED};
use super::summary::{self, Tense, change_counts, finding_counts};
use super::table::paragraph;
use super::{effect, replay};
use crate::model::text::{count, list};
use crate::report::Preview;
use crate::report::edit::Setting;

pub fn text(preview: &Preview, command: &str) -> String {
    let (report, traffic) = preview.shown();
    let mut out = changes(report);
    for (title, body) in [
        ("Settings", settings(preview)),
        ("Effect on traffic", effect::text(report, traffic)),
        ("Flow logs", preview.flows.as_ref().map(replay::text).unwrap_or_default()),
    ] {
        if !body.is_empty() {
            let _ = writeln!(out, "{BOLD}{title}{BOLD:#}\n\n{}\n", body.trim_end_matches('\n'));
        }
    }
    out += &findings(&preview.report.findings, Some(command));
    paragraph(&mut out, BOLD, 0, &summary(preview));
    out
}

pub fn summary(preview: &Preview) -> String {
    let Some(edit) = &preview.edit else {
        return summary::summary(&preview.report, Tense::Planned);
    };
    let rules = edit.report.changed().then(|| change_counts(&edit.report, Tense::Planned));
    let settings = (!edit.settings.is_empty())
        .then(|| format!("{} changed", count(edit.settings.len(), "setting")));
    let parts: Vec<_> = rules.into_iter().chain(settings).collect();
    let lead = if parts.is_empty() {
        "No changes from this edit.".into()
    } else {
        format!("This edit: {}.", parts.join("; "))
    };
    let drift = (edit.drift > 0).then(|| {
        format!(" Not shown: {} that the base would make too.", count(edit.drift, "change"))
    });
    lead + &drift.unwrap_or_default() + &finding_counts(&preview.report.findings)
}

pub fn settings(preview: &Preview) -> String {
    const MAX_RULES: usize = 10;
    let mut out = String::new();
    for Setting { setting, from, to, note, stranded } in
        preview.edit.iter().flat_map(|edit| &edit.settings)
    {
        let note = note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
        let text = match (from, to) {
            (Value::Null, Value::Object(_)) => format!("+ {setting} is new{note}"),
            (Value::Object(_), Value::Null) => format!("- {setting} is gone{note}"),
            (from, Value::Null) if setting == "cluster" => {
                format!("- cluster {} is dropped{note}", value(from))
            }
            _ => format!("~ {setting}: {} → {}{note}", value(from), value(to)),
        };
        paragraph(&mut out, if note.is_empty() { Style::new() } else { RED }, 4, &text);
        if !stranded.is_empty() {
            paragraph(
                &mut out,
                DIM,
                8,
                &list(stranded.iter().map(|rule| &rule.permission), MAX_RULES),
            );
        }
    }
    out
}

fn value(value: &Value) -> String {
    match value {
        Value::Null => "none".into(),
        Value::String(text) => text.clone(),
        Value::Array(all) => {
            format!("[{}]", all.iter().map(self::value).collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}
