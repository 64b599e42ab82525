//! A replay of flow logs, as text.

use anstyle::Style;

use super::style::{BOLD, DIM, RED, YELLOW, lines_to_paste};
use super::table::{Row, Table, paragraph};
use crate::model::text::count;
use crate::report::flows::{Certainty, Doubt, Entry, Replay};

/// Longer tables are cut short. `--output json` has all the entries.
const MAX_ENTRIES: usize = 40;

pub fn text(replay: &Replay) -> String {
    let (mut out, counts) = (String::new(), replay.counts);
    let read = format!(
        "{} in {}: {} judged ({} unexplained), {} unattributed, {} skipped, {} unreadable.",
        count(counts.records.try_into().unwrap_or(usize::MAX), "record"),
        count(replay.files, "file"),
        counts.judged,
        counts.unexplained,
        counts.unattributed,
        counts.skipped,
        counts.unreadable
    );
    paragraph(&mut out, DIM, 2, &read);
    if replay.all_clear {
        paragraph(&mut out, BOLD, 2, "The plan blocks none of their connections.");
        if replay.has_gaps {
            paragraph(
                &mut out,
                YELLOW,
                2,
                "But these logs do not show all traffic: see the warnings.",
            );
        }
    } else if replay.blocked.is_empty() && replay.unclear.is_empty() {
        paragraph(&mut out, BOLD, 2, "No verdict: see the errors.");
    }
    let (held, blocked): (Vec<_>, Vec<_>) = replay.blocked.iter().partition(|entry| entry.held);
    table(&mut out, RED, "These pass now, and would not:", &blocked);
    table(
        &mut out,
        RED,
        "These pass now, and would not once the holds and pauses are lifted:",
        &held,
    );
    table(
        &mut out,
        YELLOW,
        "These might be blocked, and the logs cannot tell:",
        &Vec::from_iter(&replay.unclear),
    );
    if replay.blocked.iter().any(|entry| entry.certainty == Certainty::Likely) {
        let note = "`likely`: the log does not show which end opened these, so that was inferred from the ports.";
        paragraph(&mut out, DIM, 2, note);
    }
    if replay.blocked.iter().any(|entry| entry.peers.is_some()) {
        let note = "Where there are many addresses, no rule is suggested: write one for their network yourself.";
        paragraph(&mut out, DIM, 2, note);
    }
    if !replay.rules.is_empty() {
        out.push('\n');
        paragraph(&mut out, BOLD, 2, "To keep them, add under `rules`:");
        lines_to_paste(&mut out, &replay.rules);
    }
    out
}

fn table(out: &mut String, style: Style, title: &str, entries: &[&Entry]) {
    if entries.is_empty() {
        return;
    }
    paragraph(out, style.bold(), 2, title);
    let header = ["WHERE", "CONNECTIONS", "LAST SEEN", "TRAFFIC"]
        .map(|title| (DIM, title.to_owned()))
        .to_vec();
    let rows: Vec<_> = [header]
        .into_iter()
        .chain(entries.iter().take(MAX_ENTRIES).map(|entry| row(entry)))
        .collect();
    let table = Table::fitting(4, &rows);
    for row in &rows {
        table.draw(out, row);
    }
    if entries.len() > MAX_ENTRIES {
        let more = entries.len() - MAX_ENTRIES;
        paragraph(out, DIM, 4, &format!("and {more} more, which `--output json` lists"));
    }
}

fn row(entry: &Entry) -> Row {
    let is_a_guess = entry.certainty == Certainty::Likely && entry.doubt.is_none();
    let unless = match (entry.doubt, entry.other_port) {
        (None, _) => String::new(),
        (Some(Doubt::Direction), Some(port)) => {
            format!(", unless they are replies from port {port}")
        }
        (Some(Doubt::Direction), None) => ", unless they are replies".into(),
        (Some(Doubt::UnknownPeer), _) => ", unless a rule that stays admits the peer".into(),
        (Some(Doubt::IcmpType), _) => ", unless their ICMP type is still allowed".into(),
        (Some(Doubt::MachineGone), _) => ", unless its successors keep that traffic".into(),
    };
    [
        format!("{}/{}", entry.cluster, entry.machine),
        format!("{}{}", entry.connections, if is_a_guess { ", likely" } else { "" }),
        entry.last_seen.clone().unwrap_or_default(),
        entry.traffic() + &unless,
    ]
    .map(|cell| (Style::new(), cell))
    .to_vec()
}
