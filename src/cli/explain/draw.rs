//! The result of `explain` as text.

use std::collections::BTreeSet;

use anstyle::Style;

use crate::cli::render::table::{Row, Table, paragraph};
use crate::cli::render::{BOLD, DIM, GREEN, RED, YELLOW};
use crate::model::text::list;
use crate::model::{Direction, Peer};
use crate::report::explain::{
    Answer, Declaration, Exposure, Fit, Party, Presence, Question, Rule, Verdict,
};

const PLAIN: Style = Style::new();

pub fn exposure(exposure: &Exposure, question: &Question) -> String {
    let Exposure { account, region, cluster, name, security_groups, .. } = exposure;
    let mut out = String::new();
    let heading =
        vec![(BOLD, name.clone()), (DIM, format!("cluster {cluster}, {account} {region}"))];
    Table::fitting(0, [&heading]).draw(&mut out, &heading);
    match exposure.machines.as_deref() {
        Some([]) => paragraph(
            &mut out,
            YELLOW,
            2,
            "no machine carries it, so the answers are for a machine that would carry only this group",
        ),
        Some(machines) => paragraph(&mut out, PLAIN, 2, &format!("is on {}", list(machines, 12))),
        None => {}
    }
    let subject = if exposure.id.is_some() { "these machines" } else { "these nodes" };
    for group in security_groups {
        let text = format!("carries {} ({}): {}", group.name, group.id, group.how());
        paragraph(&mut out, PLAIN, 2, &text);
    }
    for doubt in &exposure.doubts {
        paragraph(&mut out, YELLOW, 2, &format!("this may be incomplete: {doubt}"));
    }
    for rule in &exposure.not_in_place {
        paragraph(
            &mut out,
            YELLOW,
            2,
            &format!("declared, but not in place: {}", declaration(rule)),
        );
    }

    let rows: Vec<_> = exposure.rules.iter().map(|rule| (rule, row(rule))).collect();
    let table = Table::fitting(6, rows.iter().map(|(_, row)| row));
    for direction in Direction::BOTH {
        out.push('\n');
        paragraph(&mut out, BOLD, 2, &title(direction, question, subject));
        let answers = exposure.answers.iter().filter(|answer| answer.direction == direction);
        let answers: Vec<_> =
            answers.map(|answer| answer_row(answer, exposure, question)).collect();
        let answer_table = Table::fitting(4, &answers);
        for row in &answers {
            answer_table.draw(&mut out, row);
        }

        let mut last_group = None;
        for (rule, row) in rows.iter().filter(|(rule, _)| rule.permission.direction == direction) {
            if last_group.replace(&rule.group) != Some(&rule.group) {
                let name =
                    exposure.group_of(rule).map(|group| group.name.as_str()).unwrap_or_default();
                paragraph(&mut out, DIM, 4, &format!("on {name} ({})", rule.group));
            }
            table.draw(&mut out, row);
        }
        if last_group.is_none() && answers.is_empty() {
            let text = if exposure.doubts.is_empty() { "nothing" } else { "nothing that is known" };
            paragraph(&mut out, PLAIN, 4, text);
        }
    }
    if !exposure.outside_rules.is_empty() {
        out.push('\n');
        paragraph(&mut out, BOLD, 2, "Outside groups that name these nodes");
    }
    for rule in &exposure.outside_rules {
        let declared = rule
            .declared
            .iter()
            .map(|declared| format!("; {}", declaration(declared)))
            .collect::<Vec<_>>()
            .concat();
        paragraph(
            &mut out,
            PLAIN,
            4,
            &format!("{} ({}): {}{declared}", rule.name, rule.group, rule.permission),
        );
    }
    out
}

/// A summary of many pools, with one line for each that says what can reach it.
pub fn fleet(all: &[Exposure], question: &Question) -> String {
    let mut out = String::new();
    for cluster in all.chunk_by(|a, b| a.place() == b.place()) {
        let (account, region, name) = cluster[0].place();
        if out.is_empty() {
            paragraph(&mut out, BOLD, 0, &title(Direction::Ingress, question, "these nodes"));
        }
        out.push('\n');
        let heading = vec![(BOLD, name.to_string()), (DIM, format!("{account} {region}"))];
        Table::fitting(0, [&heading]).draw(&mut out, &heading);
        let rows: Vec<_> = cluster.iter().map(|pool| summary_row(pool, question)).collect();
        let table = Table::fitting(2, &rows);
        for row in &rows {
            table.draw(&mut out, row);
        }
    }
    out
}

fn summary_row(exposure: &Exposure, question: &Question) -> Row {
    let name = (PLAIN, exposure.name.clone());
    let answers: Vec<_> =
        exposure.answers.iter().filter(|answer| answer.direction == Direction::Ingress).collect();
    let Some(most_open) = answers.iter().rev().max_by_key(|answer| answer.verdict) else {
        let ingress =
            exposure.rules.iter().filter(|rule| rule.permission.direction == Direction::Ingress);
        let all: BTreeSet<_> = ingress
            .map(|rule| (rule.permission.traffic, &rule.permission.peer, peer_with_machines(rule)))
            .collect();
        let all: Vec<_> =
            all.into_iter().map(|(traffic, _, peer)| format!("{traffic} from {peer}")).collect();
        let nothing = if exposure.doubts.is_empty() { "nothing" } else { "nothing that is known" };
        return vec![name, (PLAIN, if all.is_empty() { nothing.into() } else { all.join("; ") })];
    };
    // Leave out the protocol's cell, if there is one.
    let mut cells =
        answer_row(most_open, exposure, question).split_off(most_open.protocol.iter().len());
    let protocols_differ = answers.iter().any(|other| other.verdict != most_open.verdict);
    if protocols_differ && let Some(protocol) = &most_open.protocol {
        cells[1].1.insert_str(0, &format!("on {protocol}: "));
    }
    [name].into_iter().chain(cells).collect()
}

fn title(direction: Direction, question: &Question, subject: &str) -> String {
    let protocol = question.protocol.map(|protocol| format!("{protocol} ")).unwrap_or_default();
    let port = question.port.map(|port| format!(" on {protocol}port {port}")).unwrap_or_default();
    let peer = question.peer.as_ref().map(|party| {
        if matches!(party, Party::Internet) { "the internet".into() } else { party.to_string() }
    });
    match (direction, peer) {
        (Direction::Ingress, None) => format!("What can reach {subject}{port}"),
        (Direction::Egress, None) => format!("What {subject} can reach{port}"),
        (Direction::Ingress, Some(peer)) => format!("Can {peer} reach {subject}{port}?"),
        (Direction::Egress, Some(peer)) => format!("Can {subject} reach {peer}{port}?"),
    }
}

fn answer_row(answer: &Answer, exposure: &Exposure, question: &Question) -> Row {
    let rules = exposure.rules.iter().filter(|rule| answer.because.contains(&rule.id));
    let mut rules: Vec<_> = rules.collect();
    // Declared rules come first, because they have names and the list may be cut short.
    rules.sort_by_key(|rule| rule.declared.is_empty());
    let distinct = |describe: &dyn Fn(&Rule) -> String| {
        let mut seen = BTreeSet::new();
        let texts = rules.iter().map(|rule| describe(rule));
        texts.filter(|text| seen.insert(text.clone())).collect::<Vec<_>>()
    };
    let because = list(distinct(&name_of_rule), 4);
    let traffic = match answer.protocol {
        None => {
            let traffic: BTreeSet<_> = rules.iter().map(|rule| rule.permission.traffic).collect();
            format!("on {}: ", list(traffic, 6))
        }
        Some(_) => String::new(),
    };
    let limiting = list(&answer.limited_by, 4);
    let (style, word, reason) = match answer.verdict {
        Verdict::No if answer.limited_by_peer => {
            (RED, "no", format!("the other end does not allow it: {limiting}"))
        }
        Verdict::Partly if answer.limited_by_peer => (
            YELLOW,
            "partly",
            format!(
                "the other end allows less: {limiting}; this end allows it {traffic}because of {because}"
            ),
        ),
        Verdict::Unknown if answer.limited_by_peer => (
            YELLOW,
            "unknown",
            format!("it is not known whether the other end allows it: {limiting}"),
        ),
        Verdict::Yes => (GREEN, "yes", format!("{traffic}because of {because}")),
        Verdict::Partly => {
            let extent = list(distinct(&|rule| extent(rule, exposure)), 4);
            (YELLOW, "partly", format!("{extent}; {traffic}because of {because}"))
        }
        Verdict::Unknown
            if !exposure.doubts.is_empty() || rules.iter().any(|rule| has_unread_data(rule)) =>
        {
            let unread =
                rules.iter().filter(|rule| has_unread_data(rule)).map(|rule| name_of_rule(rule));
            let reason = match list(unread.collect::<BTreeSet<_>>(), 4) {
                none if none.is_empty() => "no rule that was read is known to allow it".into(),
                some => format!("it depends on {some}"),
            };
            (YELLOW, "unknown", reason)
        }
        Verdict::Unknown => (YELLOW, "only if", condition_on_peer(&rules, question)),
        Verdict::No if !rules.is_empty() => (
            RED,
            "no",
            "the only rules for it are for an IP version that these machines lack".into(),
        ),
        Verdict::No => (RED, "no", "no rule allows it".into()),
    };
    let protocol = answer.protocol.iter().map(|protocol| (PLAIN, protocol.clone()));
    protocol.chain([(style.bold(), word.into()), (PLAIN, reason)]).collect()
}

/// Whether a rule's effect is unknown because something could not be read.
fn has_unread_data(rule: &Rule) -> bool {
    rule.on_nodes == Presence::Unknown
        || (rule.permission.peer.prefix_list().is_some() && rule.peer_entries.is_none())
}

/// What would have to be true of the peer for one of these rules to match it.
fn condition_on_peer(rules: &[&Rule], question: &Question) -> String {
    let peers: BTreeSet<_> = rules.iter().map(|rule| &rule.permission.peer).collect();
    let (groups, networks): (Vec<&Peer>, Vec<_>) =
        peers.into_iter().partition(|peer| peer.group().is_some());
    let any = |peers: &[&Peer]| match peers {
        [only] => only.to_string(),
        _ => format!("one of {}", list(peers, 4)),
    };
    let by_group = (!groups.is_empty()).then(|| match question.peer {
        Some(Party::Group(_)) => format!("the machine also carries {}", any(&groups)),
        _ => format!("it belongs to a machine that carries {}", any(&groups)),
    });
    let by_address =
        (!networks.is_empty()).then(|| format!("the machine's address is in {}", any(&networks)));
    by_group.into_iter().chain(by_address).collect::<Vec<_>>().join(", or ")
}

/// For a rule that allows only part of the traffic, says which peers or nodes it does cover.
fn extent(rule: &Rule, exposure: &Exposure) -> String {
    let part = (rule.peer_match == Fit::Part).then(|| format!("for {}", peer(rule)));
    let group = exposure.group_of(rule);
    let nodes =
        (rule.on_nodes == Presence::Some).then(|| match group.and_then(|group| group.nodes) {
            Some(nodes) => format!("on {nodes}"),
            None => format!("on the interfaces that carry {}", rule.group),
        });
    part.into_iter().chain(nodes).collect::<Vec<_>>().join(" ")
}

/// How a sentence refers to a rule.
fn name_of_rule(rule: &Rule) -> String {
    let peer = peer(rule);
    match rule.declared.first() {
        Some(it) => format!("`{}` ({})", it.rule, it.origin),
        None if rule.owners.is_empty() && rule.maintainer.is_none() => {
            format!("an unclaimed rule for {peer}")
        }
        None => format!("{}'s rule for {peer}", owner(rule)),
    }
}

fn owner(rule: &Rule) -> String {
    list(owners(rule), 3)
}

pub fn owners(rule: &Rule) -> Vec<&str> {
    let all: Vec<_> = rule.owners.iter().chain(&rule.maintainer).map(String::as_str).collect();
    if all.is_empty() { vec!["unclaimed"] } else { all }
}

/// The peer and its machines, for a summary line, which does not name the rule's own group.
fn peer_with_machines(rule: &Rule) -> String {
    if rule.peer_machines.is_empty() {
        peer(rule)
    } else {
        format!("{} ({})", rule.peer_summary, rule.permission.peer)
    }
}

/// The peer's name if it has one, followed by its id or address.
fn peer(rule: &Rule) -> String {
    let peer = &rule.permission.peer;
    match (peer, &rule.peer_name) {
        (Peer::Group(id), _) if *id == rule.group => "the group itself".into(),
        (_, Some(name)) => format!("{name} ({peer})"),
        (_, None) => peer.to_string(),
    }
}

fn declaration(declaration: &Declaration) -> String {
    let until = declaration.expires.as_ref().map(|time| format!(" until {time}"));
    format!("{} ({}){}", declaration.rule, declaration.origin, until.unwrap_or_default())
}

fn row(rule: &Rule) -> Row {
    let permission = &rule.permission;
    let members = match (&permission.peer, &rule.peer_entries) {
        (Peer::PrefixList(_), None) => Some("the list could not be opened".into()),
        (_, Some(entries)) if entries.is_empty() => Some("the list is empty".into()),
        (_, Some(entries)) => Some(format!("the list has {}", list(entries, 6))),
        (_, None) => {
            (!rule.peer_machines.is_empty()).then(|| format!("that is {}", rule.peer_summary))
        }
    };
    // Leave out the description of a declared rule, whose name says the same, and of a controller's
    // rule, where it is not meant for people.
    let shows_description = rule.declared.is_empty() && rule.maintainer.is_none();
    let description = if shows_description { rule.description.as_deref() } else { None };
    let remarks = (rule.declared.iter().map(declaration))
        .chain(rule.to_be_removed.then(|| "the next pass removes it".into()))
        .chain(members)
        .chain(description.map(|text| format!("\"{text}\"")));
    let is_sure = rule.peer_match != Fit::Unknown && rule.on_nodes != Presence::None;
    let style = if is_sure { PLAIN } else { DIM };
    vec![
        (style, permission.traffic.to_string()),
        (style, format!("{:4} {}", permission.direction.preposition(), peer(rule))),
        (style, owner(rule)),
        (style, remarks.collect::<Vec<String>>().join("; ")),
    ]
}
