//! Lays out changes as a diff, by cluster and node group. Control characters in all its text are
//! escaped.

use std::collections::{BTreeMap, BTreeSet};

use super::style::{WIDTH, wrap};
use crate::model::text::{count, list, printable};
use crate::model::{Action, Change, Direction, GroupId, Peer, Permission, RuleText, Traffic};
use crate::report::Report;

/// Repetition is folded from this count on. A line that this many groups share is shown once for
/// all of them. A block with this many lines and groups refers back to an earlier cluster that had
/// the same lines. Fewer repeats are easier to read in full.
const MIN_TO_FOLD: usize = 4;

/// A longer cell, such as a peer with its name, does not widen its column. The rest of its row goes into the note.
const WIDEST_CELL: usize = 30;

pub struct Diff {
    pub sections: Vec<Section>,
    /// Notes that are the same for several blocks, and so are shown once at the end.
    pub notes: Vec<String>,
}

/// The changes in one cluster.
pub struct Section {
    pub cluster: String,
    /// The account and region.
    pub place: String,
    pub blocks: Vec<Block>,
}

/// The changes to one group, or the same changes to each of many.
pub struct Block {
    pub title: String,
    pub notes: Vec<String>,
    pub lines: Vec<Line>,
}

pub struct Line {
    pub sign: char,
    /// Padded, so that the section's lines form columns.
    pub text: String,
    /// The description or the reason, as far as it fits.
    pub note: String,
    /// Continuation lines for what did not fit, already indented.
    pub more: Vec<String>,
}

/// A line before it is aligned.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    /// The row's sort key within its group.
    order: (u8, Option<(Direction, Traffic, Option<Peer>)>),
    sign: char,
    /// A row that has only one cell is not aligned with the others.
    cells: Vec<String>,
    note: String,
}

const ALSO_REACHES: &str = "rules on a shared group also reach";
const ALSO_ADMITS: &str = "rules whose peer is a shared group also cover";

impl Diff {
    pub fn of(report: &Report) -> Self {
        let (mut sections, mut notes) = (sections(report), Vec::new());
        for kind in [ALSO_REACHES, ALSO_ADMITS] {
            let all =
                sections.iter().flat_map(|section| &section.blocks).flat_map(|block| &block.notes);
            let all: Vec<_> = all.filter(|note| note.starts_with(kind)).cloned().collect();
            if all.len() > 1 && all.iter().all(|note| *note == all[0]) {
                for block in sections.iter_mut().flat_map(|section| &mut section.blocks) {
                    block.notes.retain(|note| *note != all[0]);
                }
                notes.push(all[0].clone());
            }
        }
        Self { sections, notes }
    }
}

fn sections(report: &Report) -> Vec<Section> {
    let mut shown: BTreeMap<Vec<Row>, String> = BTreeMap::new();
    let mut sections = Vec::new();
    for region in &report.regions {
        for cluster in region.parts().filter(|cluster| !cluster.changes.is_empty()) {
            let name = printable(cluster.name.as_str()).into_owned();
            let folded = fold(&cluster.changes);
            let widths = widths(folded.iter().flat_map(|(_, rows)| rows));
            let also_admits = cluster
                .changes
                .iter()
                .rev()
                .filter_map(|change| Some((&change.group, change.also_admits?)))
                .collect();
            let mut blocks = Vec::new();
            for (groups, rows) in folded {
                let mut block = heading(&groups, &also_admits);
                let is_large = rows.len() >= MIN_TO_FOLD && groups.len() >= MIN_TO_FOLD;
                match shown.get(&rows) {
                    Some(earlier) if is_large => {
                        let text =
                            format!("the same {} as in {earlier}", count(rows.len(), "change"));
                        block.lines.push(Line::new('=', &text, ""));
                    }
                    _ => block.lines.extend(rows.iter().map(|row| align(row, &widths))),
                }
                shown.entry(rows).or_insert_with(|| format!("{name} ({})", region.target));
                blocks.push(block);
            }
            let place = format!("{} {}", region.target.account, region.target.region);
            sections.push(Section { cluster: name, place, blocks });
        }
    }
    sections
}

/// Splits one cluster's changes into blocks. Rows that many security groups share form a common
/// block, and those blocks come first. Each block has its rows, and one change from each of its
/// groups for the heading.
fn fold(changes: &[Change]) -> Vec<(Vec<&Change>, Vec<Row>)> {
    let mut groups: Vec<Vec<&Change>> = Vec::new();
    let mut positions: BTreeMap<&GroupId, usize> = BTreeMap::new();
    for change in changes {
        let position = *positions.entry(&change.group).or_insert(groups.len());
        groups.resize(groups.len().max(position + 1), Vec::new());
        groups[position].push(change);
    }

    let mut groups_with_row: BTreeMap<Row, Vec<usize>> = BTreeMap::new();
    for (position, changes) in groups.iter().enumerate() {
        for row in rows(changes) {
            groups_with_row.entry(row).or_default().push(position);
        }
    }
    let mut blocks: BTreeMap<(bool, Vec<usize>), Vec<Row>> = BTreeMap::new();
    for (row, groups_with_row) in groups_with_row {
        let is_common = groups_with_row.len() >= MIN_TO_FOLD;
        for groups_with_row in
            groups_with_row.chunks(if is_common { groups_with_row.len() } else { 1 })
        {
            blocks.entry((!is_common, groups_with_row.to_vec())).or_default().push(row.clone());
        }
    }
    blocks
        .into_iter()
        .map(|((_, groups_with_row), rows)| {
            (groups_with_row.iter().map(|index| groups[*index][0]).collect(), rows)
        })
        .collect()
}

fn rows(changes: &[&Change]) -> Vec<Row> {
    let mut rows: Vec<_> =
        changes.iter().filter_map(|change| Some(rule_row(change, change.rule.as_ref()?))).collect();
    let group_actions = [
        (0, '+', Action::CreateGroup, "create the group"),
        (2, '+', Action::Attach, "put it on"),
        (3, '-', Action::Detach, "take it off"),
        (4, '-', Action::DeleteGroup, "delete the group"),
    ];
    for (order, sign, action, verb) in group_actions {
        let changes: Vec<_> = changes.iter().filter(|change| change.action == action).collect();
        let Some(first) = changes.first() else { continue };
        let machines = changes.iter().filter_map(|change| match &change.instance_id {
            Some(instance) if action == Action::Attach => Some(instance.to_string()),
            _ => change.network_interface_id.as_ref().map(ToString::to_string),
        });
        let text = match action {
            Action::Attach => {
                format!("{verb} {}: {}", count(changes.len(), "node"), list(machines, 2))
            }
            Action::Detach => {
                format!("{verb} {}: {}", count(changes.len(), "interface"), list(machines, 2))
            }
            _ => format!("{verb}: {}", first.reason),
        };
        rows.push(Row {
            order: (order, None),
            sign,
            cells: vec![printable(&text).into()],
            note: String::new(),
        });
    }
    rows
}

fn rule_row(change: &Change, rule: &RuleText) -> Row {
    let Permission { direction, traffic, peer } = &rule.permission;
    // A rule whose peer is its own group is shown as "itself", so that it is the same row on every
    // group and can be folded.
    let peer = Some(peer).filter(|peer| peer.group() != Some(&change.group));
    let description = rule.description.as_deref().unwrap_or_default();
    let (sign, note) = match change.action {
        Action::Authorize => ('+', description.to_owned()),
        action => {
            let sign = if action == Action::Revoke { '-' } else { '~' };
            (
                sign,
                if description.is_empty() {
                    change.why().into()
                } else {
                    format!("{}: {description}", change.why())
                },
            )
        }
    };
    let until = rule.expires.iter().map(|time| format!("until {time}"));
    let note = until.chain([note]).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ");
    let peer_text = match (peer, &change.peer_name) {
        (None, _) => "itself".into(),
        (Some(Peer::Group(GroupId::Planned(..))), Some(name)) => format!("{name} (its new group)"),
        (Some(peer), Some(name)) => format!("{name} ({peer})"),
        (Some(peer), None) => peer.to_string(),
    };
    let cells = [
        direction.to_string(),
        traffic.to_string(),
        format!("{:4} {peer_text}", direction.preposition()),
        list(&rule.rules, 2),
    ];
    let cells = cells.iter().map(|cell| printable(cell).into()).collect();
    Row {
        order: (1, Some((*direction, *traffic, peer.cloned()))),
        sign,
        cells,
        note: printable(&note).into(),
    }
}

/// A block with a title and notes, but no lines yet. `also_admits` has an entry for each group that
/// gains a rule whose peer is a shared group. It says who else that rule lets in.
fn heading(groups: &[&Change], also_admits: &BTreeMap<&GroupId, &str>) -> Block {
    let names: BTreeSet<_> = groups.iter().flat_map(|change| change.node_groups.iter()).collect();
    let group_names: BTreeSet<_> =
        groups.iter().filter_map(|change| change.group_name.as_ref()).collect();
    let who = match (names.is_empty(), group_names.is_empty()) {
        (false, _) => list(&names, 3),
        (true, false) => list(&group_names, 3),
        (true, true) => "no node group".into(),
    };
    let kinds: BTreeSet<_> = groups.iter().map(|change| change.group_kind).collect();
    let kinds = list(kinds, 4);
    let title = match groups {
        [only] => format!("{who}: {} ({kinds})", only.group),
        _ => format!("{who}: each of {} groups ({kinds})", groups.len()),
    };
    let reaches = groups.iter().find_map(|change| change.also_reaches);
    let reaches = reaches.map(|who| format!("{ALSO_REACHES} {who}"));
    let also_admits = groups.iter().find_map(|change| also_admits.get(&change.group));
    let also_admits = also_admits.map(|who| format!("{ALSO_ADMITS} {who}"));
    let notes = reaches.into_iter().chain(also_admits).collect();
    Block { title: printable(&title).into(), notes, lines: Vec::new() }
}

fn widths<'a>(rows: impl Iterator<Item = &'a Row>) -> Vec<usize> {
    let mut widths = Vec::new();
    for row in rows.filter(|row| row.cells.len() > 1) {
        widths.resize(row.cells.len(), 0);
        for (width, cell) in widths.iter_mut().zip(&row.cells) {
            let length = cell.chars().count();
            if length <= WIDEST_CELL {
                *width = length.max(*width);
            }
        }
    }
    widths
}

fn align(row: &Row, widths: &[usize]) -> Line {
    let long_cell = row.cells.iter().position(|cell| cell.chars().count() > WIDEST_CELL);
    let (cells, rest) = row.cells.split_at(long_cell.map_or(row.cells.len(), |index| index + 1));
    let padded =
        cells.iter().zip(widths.iter().chain([&0])).map(|(cell, width)| format!("{cell:width$}"));
    let note: Vec<_> =
        rest.iter().chain([&row.note]).filter(|part| !part.is_empty()).cloned().collect();
    Line::new(row.sign, &padded.collect::<Vec<_>>().join("  "), &note.join(": "))
}

impl Line {
    /// A note that is too long is wrapped in its column. If that column would be too narrow, the
    /// note goes below the line.
    pub fn new(sign: char, text: &str, note: &str) -> Self {
        // The indent, the sign, and the gap before the note.
        const MARGINS: usize = 8;
        const NARROWEST: usize = 24;
        let text = printable(text);
        // The first line follows the indent and the sign.
        let mut lines = wrap(text.trim_end(), &" ".repeat(6), &" ".repeat(MARGINS + 2));
        if lines.len() > 1 {
            let text = lines.remove(0).trim_start().into();
            let indent = " ".repeat(MARGINS);
            lines.extend(if note.is_empty() { Vec::new() } else { wrap(note, &indent, &indent) });
            return Self { sign, text, note: String::new(), more: lines };
        }
        let column = MARGINS + text.chars().count();
        let is_beside = !note.is_empty() && column + note.chars().count().min(NARROWEST) <= WIDTH;
        let indent = " ".repeat(if is_beside { column } else { MARGINS });
        let mut more = if note.is_empty() { Vec::new() } else { wrap(note, &indent, &indent) };
        if is_beside {
            Self { sign, text: text.into(), note: more.remove(0).trim_start().into(), more }
        } else {
            Self { sign, text: text.trim_end().into(), note: String::new(), more }
        }
    }
}
