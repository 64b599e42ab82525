//! The result of `explain` as CSV, with a row for each rule and pool.

use jiff::Timestamp;

use crate::model::text::printable;
use crate::report::explain::{Exposure, Rule};

type Column = (&'static str, fn(&Exposure, &Rule) -> String);

/// The columns that follow `time`.
const COLUMNS: [Column; 22] = [
    ("account", |exposure, _| exposure.account.to_string()),
    ("region", |exposure, _| exposure.region.to_string()),
    ("cluster", |exposure, _| exposure.cluster.to_string()),
    (
        "node_group",
        |exposure, _| if exposure.id.is_none() { exposure.name.clone() } else { String::new() },
    ),
    ("security_group_name", |exposure, rule| {
        exposure.group_of(rule).map(|group| group.name.clone()).unwrap_or_default()
    }),
    ("security_group_id", |_, rule| rule.group.to_string()),
    ("on_nodes", |_, rule| rule.on_nodes.as_str().into()),
    ("rule_id", |_, rule| rule.id.to_string()),
    ("type", |_, rule| rule.permission.direction.to_string()),
    ("protocol", |_, rule| rule.permission.traffic.protocol().to_string()),
    ("from_port", |_, rule| joined(rule.permission.traffic.ports().map(|(from, _)| from))),
    ("to_port", |_, rule| joined(rule.permission.traffic.ports().map(|(_, to)| to))),
    ("peer", |_, rule| rule.permission.peer.to_string()),
    ("peer_name", |_, rule| joined(&rule.peer_name)),
    ("peer_members", |_, rule| {
        joined(rule.peer_machines.iter().chain(rule.peer_entries.iter().flatten()))
    }),
    ("description", |_, rule| joined(&rule.description)),
    ("owner", |_, rule| super::draw::owners(rule).join("; ")),
    ("source", |_, rule| joined(&rule.sources)),
    ("declaration", |_, rule| joined(rule.declared.iter().map(|declared| &declared.rule))),
    ("declared_at", |_, rule| joined(rule.declared.iter().map(|declared| &declared.origin))),
    ("expires", |_, rule| joined(&rule.expires)),
    ("to_be_removed", |_, rule| rule.to_be_removed.to_string()),
];

/// `time` is when AWS was read.
pub fn table(exposures: &[Exposure], time: Timestamp) -> String {
    // Quote every cell. Otherwise a spreadsheet that splits at `;` would start a new cell inside
    // one, which could be a formula.
    let mut csv =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(Vec::new());
    let mut write =
        |cells: Vec<String>| csv.write_record(cells).expect("writing to a Vec cannot fail");
    write(["time"].into_iter().chain(COLUMNS.map(|(name, _)| name)).map(Into::into).collect());
    let time = format!("{time:.0}");
    for exposure in exposures {
        for rule in &exposure.rules {
            let cells = COLUMNS.iter().map(|(_, cell)| escape_formula(&cell(exposure, rule)));
            write([time.clone()].into_iter().chain(cells).collect());
        }
    }
    String::from_utf8(csv.into_inner().expect("writing to a Vec cannot fail"))
        .expect("every cell is text")
}

fn joined<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join("; ")
}

/// Prevents formula injection. A spreadsheet evaluates a cell that begins with one of these
/// characters, unless a `'` comes first. ICMP's `-1` is left alone, because it is only a number.
fn escape_formula(cell: &str) -> String {
    let cell = printable(cell);
    let is_a_formula = cell.trim_start().starts_with(['=', '+', '-', '@']) && cell != "-1";
    if is_a_formula { format!("'{cell}") } else { cell.into() }
}
