//! A plan's effect on traffic, as text.

use std::collections::{BTreeMap, BTreeSet};

use super::changes::draw_line;
use super::diff::Line;
use super::style::{BOLD, DIM, YELLOW};
use super::table::paragraph;
use crate::model::text::list;
use crate::model::{Action, Direction, NodeGroupName, Peer, Permission, Traffic};
use crate::report::Report;
use crate::report::effect::{Effect, Entry};

/// `--output json` has them all.
const MOST_NAMES: usize = 8;

/// The machines that one line is about.
#[derive(Default)]
struct Holders<'e> {
    pools: BTreeSet<&'e NodeGroupName>,
    others: BTreeSet<&'e String>,
    pools_in_cluster: usize,
}

/// One entry, without the machines that it is about.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Row<'e> {
    order: (usize, Direction, Traffic),
    sign: char,
    text: String,
    remark: String,
    /// For a network: that, and the machines in it for which the line holds too.
    takes_in: Option<(&'e Peer, &'e str)>,
}

/// Machines with the same effect share their lines, and so do clusters.
pub fn text(report: &Report, effect: &Effect) -> String {
    let mut rows: BTreeMap<_, Holders<'_>> = BTreeMap::new();
    let lists = [
        ('-', "closes", &effect.closed),
        ('+', "opens", &effect.opened),
        ('=', "stays", &effect.covered),
    ];
    for (order, (sign, word, entries)) in lists.into_iter().enumerate() {
        for entry in entries {
            let Permission { direction, traffic, peer } = &entry.permission;
            let row = Row {
                order: (order, *direction, *traffic),
                sign,
                text: format!(
                    "{word:6}  {direction} {traffic} {} {}",
                    direction.preposition(),
                    other_end(entry)
                ),
                remark: remark(entry, sign),
                takes_in: (!entry.only_peer_machines).then_some((peer, &entry.words.machines)),
            };
            let holders =
                rows.entry(((&entry.account, &entry.region, &entry.cluster), row)).or_default();
            holders.pools.extend(&entry.node_groups);
            holders.others.extend(&entry.others);
            holders.pools_in_cluster = entry.words.pools_in_cluster;
        }
    }
    let mut by_cluster: BTreeMap<_, BTreeMap<String, Vec<_>>> = BTreeMap::new();
    for ((cluster, row), holders) in rows {
        by_cluster.entry(cluster).or_default().entry(holders.in_words()).or_default().push(row);
    }
    let mut alike: Vec<(_, Vec<_>)> = Vec::new();
    let names: Vec<_> = by_cluster.keys().map(|(.., name)| *name).collect();
    for ((account, region, name), blocks) in by_cluster {
        let has_a_namesake = names.iter().filter(|it| **it == name).count() > 1;
        let cluster =
            if has_a_namesake { format!("{name} ({account} {region})") } else { name.to_string() };
        match alike.iter_mut().find(|it| it.0 == blocks) {
            Some((_, clusters)) => clusters.push(cluster),
            None => alike.push((blocks, vec![cluster])),
        }
    }
    let mut out = String::new();
    for (blocks, clusters) in alike {
        draw(&mut out, &list(&clusters, 5), &blocks);
    }
    if out.is_empty() && report.count(Action::Authorize) > 0 {
        paragraph(&mut out, BOLD, 2, "Nothing opens or closes.");
    }
    for doubt in &effect.doubts {
        paragraph(&mut out, YELLOW, 2, &format!("this may not be all: {doubt}"));
    }
    out
}

/// Where a network takes in the same machines on all its lines, that is said once, after them.
fn draw(out: &mut String, clusters: &str, blocks: &BTreeMap<String, Vec<Row<'_>>>) {
    let mut taken_in: BTreeMap<&Peer, BTreeSet<&str>> = BTreeMap::new();
    for (peer, machines) in
        blocks.values().flatten().filter(|row| row.sign != '=').filter_map(|row| row.takes_in)
    {
        taken_in.entry(peer).or_default().insert(machines);
    }
    taken_in.retain(|_, machines| machines.len() == 1);
    for (who, rows) in blocks {
        paragraph(out, BOLD, 2, &format!("in {clusters}: {who}"));
        for Row { sign, text, remark, takes_in, .. } in rows {
            let own = takes_in
                .filter(|(peer, machines)| !machines.is_empty() && !taken_in.contains_key(peer));
            let note = match own {
                Some((_, machines)) if remark.is_empty() => format!("that takes in {machines}"),
                Some((_, machines)) => format!("{remark}; that takes in {machines}"),
                None => remark.clone(),
            };
            draw_line(out, &Line::new(*sign, text, &note));
        }
    }
    for (peer, machines) in taken_in {
        for machines in machines.into_iter().filter(|it| !it.is_empty()) {
            paragraph(out, DIM, 2, &format!("in those lines, {peer} takes in {machines}"));
        }
    }
}

impl Holders<'_> {
    fn in_words(&self) -> String {
        let nodes = match self.pools.len() {
            0 => None,
            1 => Some(format!("node group {}", list(&self.pools, 1))),
            all if all == self.pools_in_cluster => Some("every node".into()),
            _ => Some(format!("node groups {}", list(&self.pools, MOST_NAMES))),
        };
        let others = (!self.others.is_empty()).then(|| list(&self.others, MOST_NAMES));
        nodes.into_iter().chain(others).collect::<Vec<String>>().join("; ")
    }
}

/// Who is at the other end, with the id second.
fn other_end(entry: &Entry) -> String {
    let (words, peer) = (&entry.words, &entry.permission.peer);
    match (peer, &words.peer_name) {
        // So that `self` reads alike for every pool.
        _ if words.peer_is_own => "the same node group".into(),

        (_, _) if entry.only_peer_machines => format!("{}, through {peer}", words.machines),
        (_, Some(name)) => format!("{name} ({peer})"),
        (_, None) => peer.to_string(),
    }
}

fn remark(entry: &Entry, sign: char) -> String {
    let mut remarks: Vec<_> = entry.expires.iter().map(|time| format!("until {time}")).collect();
    if !entry.except.is_empty() {
        let exception = |Permission { direction, traffic, peer }: &Permission| {
            if entry.only_peer_machines || peer.group().is_some() {
                traffic.to_string()
            } else {
                format!("{traffic} {} {peer}", direction.preposition())
            }
        };
        remarks.push(format!("except {}", list(entry.except.iter().map(exception), usize::MAX)));
    }
    if entry.only_efa {
        remarks.push("only EFA's own traffic, which no rule for addresses allows".into());
    }
    if sign == '=' {
        let why = if entry.words.was_blocked {
            "the other end blocks it already"
        } else {
            "other rules allow it"
        };
        remarks.push(format!("{why}, so nothing closes"));
    }
    remarks.join("; ")
}
