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

/// Longer lists are cut short. `--output json` has all the names.
const MAX_NAMES: usize = 8;

/// The machines that one line is about.
#[derive(Default)]
struct Machines<'e> {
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
    /// If the peer is a network: the network, and the known machines in it that the line also
    /// applies to.
    network_members: Option<(&'e Peer, &'e str)>,
}

/// Renders the effect. Machines with the same effect are listed together, and so are clusters.
pub fn text(report: &Report, effect: &Effect) -> String {
    let mut rows: BTreeMap<_, Machines<'_>> = BTreeMap::new();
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
                network_members: (!entry.only_peer_machines)
                    .then_some((peer, &entry.words.machines)),
            };
            let machines =
                rows.entry(((&entry.account, &entry.region, &entry.cluster), row)).or_default();
            machines.pools.extend(&entry.node_groups);
            machines.others.extend(&entry.others);
            machines.pools_in_cluster = entry.words.pools_in_cluster;
        }
    }
    let mut by_cluster: BTreeMap<_, BTreeMap<String, Vec<_>>> = BTreeMap::new();
    for ((cluster, row), machines) in rows {
        by_cluster.entry(cluster).or_default().entry(machines.in_words()).or_default().push(row);
    }
    let mut clusters_by_effect: Vec<(_, Vec<_>)> = Vec::new();
    let names: Vec<_> = by_cluster.keys().map(|(.., name)| *name).collect();
    for ((account, region, name), blocks) in by_cluster {
        let is_name_ambiguous = names.iter().filter(|other| **other == name).count() > 1;
        let cluster = if is_name_ambiguous {
            format!("{name} ({account} {region})")
        } else {
            name.to_string()
        };
        match clusters_by_effect.iter_mut().find(|(other, _)| *other == blocks) {
            Some((_, clusters)) => clusters.push(cluster),
            None => clusters_by_effect.push((blocks, vec![cluster])),
        }
    }
    let mut out = String::new();
    for (blocks, clusters) in clusters_by_effect {
        draw(&mut out, &list(&clusters, 5), &blocks);
    }
    if out.is_empty() && report.count(Action::Authorize) > 0 {
        paragraph(&mut out, BOLD, 2, "Nothing opens or closes.");
    }
    for doubt in &effect.doubts {
        paragraph(&mut out, YELLOW, 2, &format!("this may be incomplete: {doubt}"));
    }
    out
}

/// Draws the effect on some clusters. If a network contains the same machines on all its lines,
/// they are named once, after the lines.
fn draw(out: &mut String, clusters: &str, blocks: &BTreeMap<String, Vec<Row<'_>>>) {
    let mut members_by_network: BTreeMap<&Peer, BTreeSet<&str>> = BTreeMap::new();
    for (peer, machines) in blocks
        .values()
        .flatten()
        .filter(|row| row.sign != '=')
        .filter_map(|row| row.network_members)
    {
        members_by_network.entry(peer).or_default().insert(machines);
    }
    members_by_network.retain(|_, machines| machines.len() == 1);
    for (who, rows) in blocks {
        paragraph(out, BOLD, 2, &format!("in {clusters}: {who}"));
        for Row { sign, text, remark, network_members, .. } in rows {
            let members_to_show = network_members.filter(|(peer, machines)| {
                !machines.is_empty() && !members_by_network.contains_key(peer)
            });
            let note = match members_to_show {
                Some((_, machines)) if remark.is_empty() => format!("that includes {machines}"),
                Some((_, machines)) => format!("{remark}; that includes {machines}"),
                None => remark.clone(),
            };
            draw_line(out, &Line::new(*sign, text, &note));
        }
    }
    for (peer, machines) in members_by_network {
        for machines in machines.into_iter().filter(|names| !names.is_empty()) {
            paragraph(out, DIM, 2, &format!("in those lines, {peer} takes in {machines}"));
        }
    }
}

impl Machines<'_> {
    fn in_words(&self) -> String {
        let nodes = match self.pools.len() {
            0 => None,
            1 => Some(format!("node group {}", list(&self.pools, 1))),
            all if all == self.pools_in_cluster => Some("every node".into()),
            _ => Some(format!("node groups {}", list(&self.pools, MAX_NAMES))),
        };
        let others = (!self.others.is_empty()).then(|| list(&self.others, MAX_NAMES));
        nodes.into_iter().chain(others).collect::<Vec<String>>().join("; ")
    }
}

/// Describes the other end in words, followed by its id or address.
fn other_end(entry: &Entry) -> String {
    let (words, peer) = (&entry.words, &entry.permission.peer);
    match (peer, &words.peer_name) {
        // The same words for every pool, so that their lines can be merged.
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
