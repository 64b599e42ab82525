//! What `plan` shows beside the diff: changed settings, the effect, and a replay of flow logs.

use std::collections::BTreeMap;
use std::fmt::Write;

use anstyle::Style;
use serde_json::Value;

use super::diff::Line;
use super::table::{Row, Table, paragraph};
use super::{BOLD, DIM, RED, Tense, changes, counts, draw_line, findings, tallies};
use crate::model::Permission;
use crate::model::text::{count, list, printable};
use crate::report::Preview;
use crate::report::edit::Setting;
use crate::report::effect::{Effect, Entry};
use crate::report::flows::{Blocked, Certainty, Replay};

/// `--output json` has them all.
const MOST_BLOCKED: usize = 40;

pub fn text(preview: &Preview, command: &str) -> String {
    let (report, traffic) = preview.shown();
    let mut out = changes(report);
    for (title, body) in [
        ("Settings", settings(preview)),
        ("Effect on traffic", effect(traffic)),
        ("Flow logs", preview.flows.as_ref().map(replay).unwrap_or_default()),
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
    let Some(edit) = &preview.edit else { return super::summary(&preview.report, Tense::Planned) };
    let rules = edit.report.changed().then(|| counts(&edit.report, Tense::Planned));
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
    lead + &drift.unwrap_or_default() + &tallies(&preview.report.findings)
}

pub fn settings(preview: &Preview) -> String {
    const MOST_RULES: usize = 10;
    let mut out = String::new();
    for Setting { setting, from, to, note, stranded } in
        preview.edit.iter().flat_map(|it| &it.settings)
    {
        let note = note.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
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
                &list(stranded.iter().map(|it| &it.permission), MOST_RULES),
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

/// Machines with the same effect share their lines, and so do clusters.
pub fn effect(effect: &Effect) -> String {
    let mut lines: BTreeMap<_, (Vec<_>, Vec<_>)> = BTreeMap::new();
    let lists = [
        ('-', "closes", &effect.closed),
        ('+', "opens", &effect.opened),
        ('=', "stays", &effect.covered),
    ];
    for (order, (sign, word, entries)) in lists.into_iter().enumerate() {
        for entry in entries {
            let Permission { direction, traffic, .. } = entry.permission;
            let line = (
                sign,
                format!("{word:6}  {direction} {}", spelt(&entry.permission, entry)),
                remark(entry, sign),
            );
            let (pools, others) = lines
                .entry((
                    (&entry.account, &entry.region, &entry.cluster),
                    order,
                    direction,
                    traffic,
                    line,
                ))
                .or_default();
            pools.extend(&entry.node_groups);
            others.extend(entry.others.iter().cloned());
        }
    }
    let mut by_cluster: BTreeMap<_, BTreeMap<String, Vec<_>>> = BTreeMap::new();
    for ((cluster, .., line), (mut pools, others)) in lines {
        pools.sort();
        let who: Vec<_> =
            (!pools.is_empty()).then(|| list(pools, 5)).into_iter().chain(others).collect();
        by_cluster.entry(cluster).or_default().entry(who.join(", ")).or_default().push(line);
    }
    let mut alike: Vec<(_, Vec<_>)> = Vec::new();
    for ((.., cluster), blocks) in by_cluster {
        match alike.iter_mut().find(|it| it.0 == blocks) {
            Some((_, clusters)) => clusters.push(cluster),
            None => alike.push((blocks, vec![cluster])),
        }
    }
    let mut out = String::new();
    for (blocks, clusters) in alike {
        for (who, lines) in blocks {
            paragraph(&mut out, BOLD, 2, &format!("in {}: {who}", list(&clusters, 5)));
            for (sign, text, note) in lines {
                draw_line(&mut out, &Line::new(sign, &text, &note));
            }
        }
    }
    out
}

/// So that `self` reads alike for every pool.
fn spelt(Permission { direction, traffic, peer }: &Permission, of: &Entry) -> String {
    let peer = if of.peer_is_own { "its own group".into() } else { peer.to_string() };
    format!("{traffic} {} {peer}", direction.preposition())
}

fn remark(entry: &Entry, sign: char) -> String {
    let except = entry.except.iter().map(|it| spelt(it, entry));
    let except = (!entry.except.is_empty())
        .then(|| format!("except {}", except.collect::<Vec<_>>().join(", ")));
    let covered = (sign == '=').then(|| "other rules allow it, so nothing closes".into());
    let until = entry.expires.as_ref().map(|time| format!("until {time}"));
    [until, except, covered].into_iter().flatten().collect::<Vec<String>>().join("; ")
}

pub fn replay(replay: &Replay) -> String {
    let (mut out, counts) = (String::new(), replay.counts);
    let read = format!(
        "{} records in {}: {} judged, {} unattributed, {} skipped by AWS, {} unreadable.",
        counts.records,
        count(replay.files, "file"),
        counts.judged,
        counts.unattributed,
        counts.skipped,
        counts.unreadable
    );
    paragraph(&mut out, DIM, 2, &read);
    if replay.blocked.is_empty() {
        let verdict = if replay.is_conclusive() {
            "The plan blocks none of their connections."
        } else {
            "No verdict: see the errors."
        };
        paragraph(&mut out, BOLD, 2, verdict);
        return out;
    }
    paragraph(&mut out, RED.bold(), 2, "These pass now, and would not:");
    let header =
        ["WHERE", "TRAFFIC", "CONNECTIONS", "LAST SEEN"].map(|it| (DIM, it.to_owned())).to_vec();
    let rows: Vec<_> =
        [header].into_iter().chain(replay.blocked.iter().take(MOST_BLOCKED).map(row)).collect();
    let table = Table::fitting(4, &rows);
    for row in &rows {
        table.draw(&mut out, row);
    }
    if replay.blocked.len() > MOST_BLOCKED {
        paragraph(
            &mut out,
            DIM,
            4,
            &format!(
                "and {} more, which `--output json` lists",
                replay.blocked.len() - MOST_BLOCKED
            ),
        );
    }
    if replay.blocked.iter().any(|it| it.certainty == Certainty::Likely) {
        paragraph(
            &mut out,
            DIM,
            2,
            "`likely`: the log does not show who began these, so it was told from their ports.",
        );
    }
    if replay.blocked.iter().any(|it| it.peers.is_some()) {
        paragraph(
            &mut out,
            DIM,
            2,
            "Where there are many addresses, no rule is offered: name their network yourself.",
        );
    }
    if !replay.rules.is_empty() {
        out.push('\n');
        paragraph(&mut out, BOLD, 2, "To keep them, add under `rules`:");
        // Not wrapped, and indented as a file has them, so that they can be pasted.
        for rule in replay.rules.iter().take(MOST_BLOCKED) {
            let _ = writeln!(out, "  {}", printable(rule));
        }
        if replay.rules.len() > MOST_BLOCKED {
            let _ = writeln!(
                out,
                "  # and {} more, which `--output json` lists",
                replay.rules.len() - MOST_BLOCKED
            );
        }
    }
    out
}

fn row(it: &Blocked) -> Row {
    let peer =
        it.peers.map_or(it.peer.clone(), |number| format!("{number} addresses in {}", it.peer));
    let likely = if it.certainty == Certainty::Likely { ", likely" } else { "" };
    [
        format!("{}/{}", it.cluster, it.who),
        format!("{} {} {} {peer}", it.direction, it.traffic(), it.direction.preposition()),
        format!("{}{likely}", it.connections),
        it.last_seen.clone().unwrap_or_default(),
    ]
    .map(|cell| (Style::new(), cell))
    .to_vec()
}
