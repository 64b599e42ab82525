//! Drafts as YAML.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::draft::{Body, Draft, Peer};
use super::settings::Settings;
use super::yaml_text::{WIDTH, comment, quote};

use crate::model::{Protocol, Traffic};

/// Splits a draft so that each part is every combination of some protocols and some ports.
pub fn split_by_protocol(draft: Draft) -> Vec<Draft> {
    let ports_of = |protocol| -> Vec<_> {
        draft
            .body
            .traffic
            .iter()
            .filter(|it| it.protocol() == protocol)
            .map(|it| it.ports())
            .collect()
    };
    let is_alike = ports_of(Protocol::TCP) == ports_of(Protocol::UDP);
    let mut shapes: BTreeMap<Traffic, BTreeSet<Traffic>> = BTreeMap::new();
    for &traffic in &draft.body.traffic {
        let shape = match traffic.protocol() {
            Protocol::UDP if is_alike => Traffic::whole(Protocol::TCP),
            protocol if protocol.has_ports() => Traffic::whole(protocol),
            _ => traffic,
        };
        shapes.entry(shape).or_default().insert(traffic);
    }
    let mut bare = draft;
    bare.body.traffic.clear();
    let part = |traffic| Draft { body: Body { traffic, ..bare.body.clone() }, ..bare.clone() };
    shapes.into_values().map(part).collect()
}

/// The source's name, else the description, else the traffic; numbered where that is taken.
pub fn names(rules: &[Draft]) -> Vec<String> {
    let slug = |text: &str| {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let mut slug = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
        slug.truncate(60);
        Some(slug.trim_end_matches('-').to_owned()).filter(|slug| !slug.is_empty())
    };
    let (mut taken, mut counts) = (BTreeSet::new(), BTreeMap::new());
    let name = |rule: &Draft| {
        let body = &rule.body;
        let traffic = body.traffic.first().map(ToString::to_string).unwrap_or_default();
        let stem = slug(&rule.name)
            .or_else(|| slug(&body.description.as_ref()?.to_lowercase()))
            .or_else(|| slug(&format!("{} {traffic}", body.direction)))
            .unwrap_or_default();
        let count = counts.entry(stem.clone()).or_insert(1);
        let mut name = stem.clone();
        while !taken.insert(name.clone()) {
            *count += 1;
            name = format!("{stem}-{count}");
        }
        name
    };
    rules.iter().map(name).collect()
}

pub fn render(settings: &Settings, rules: &[Draft]) -> String {
    let mut yaml = settings.to_yaml();
    yaml += "adopt: true # Claims the equal rules that are already there.\n\n";
    yaml += if rules.is_empty() { "rules: {}\n" } else { "rules:\n" };
    yaml + &entries(rules, names(rules))
}

pub fn entries(rules: &[Draft], names: impl IntoIterator<Item = String>) -> String {
    let entry = |(rule, name): (&Draft, String)| {
        let notes: String = rule.notes.iter().map(|note| comment("  ", note)).collect();
        format!("{notes}  {}:\n{}", quote(&name), keys(&rule.body))
    };
    rules.iter().zip(names).map(entry).collect::<Vec<_>>().join("\n")
}

/// The keys of one rule, whose traffic has one shape.
pub fn keys(body: &Body) -> String {
    const INDENT: &str = "    ";
    let line = |key: &str, value: &dyn std::fmt::Display| format!("{INDENT}{key}: {value}\n");
    let one_or_list = |key: &str, items: Vec<String>| match &items[..] {
        [] => String::new(),
        [only] => line(key, only),
        _ => list(INDENT, key, items),
    };
    let quoted = |names: &BTreeSet<String>| names.iter().map(|name| quote(name)).collect();

    let mut yaml = one_or_list("node_group", quoted(&body.node_groups));
    yaml += &one_or_list("cluster", quoted(&body.clusters));
    yaml.extend(body.extra.iter().map(|(key, value)| line(&quote(key), value)));
    yaml.extend(body.description.iter().map(|text| line("description", &quote(text))));
    yaml += &line("type", &body.direction);
    let protocols: BTreeSet<Protocol> = body.traffic.iter().map(|it| it.protocol()).collect();
    yaml += &one_or_list("protocol", protocols.iter().map(ToString::to_string).collect());
    let ranges: BTreeSet<(i32, i32)> = body.traffic.iter().filter_map(|it| it.ports()).collect();
    if protocols.iter().any(|protocol| protocol.is_icmp()) {
        yaml.extend(
            ranges.iter().map(|(kind, code)| line("from_port", kind) + &line("to_port", code)),
        );
    } else if !ranges.is_empty() {
        let range = |&(from, to): &(i32, i32)| {
            if from == to { from.to_string() } else { format!("{from}-{to}") }
        };
        yaml += &list(INDENT, "ports", ranges.iter().map(range));
    }

    let mut peers: BTreeMap<(u8, &str), Vec<String>> = BTreeMap::new();
    for peer in &body.peers {
        let (key, value) = match peer {
            Peer::Network(it) if it.is_ipv6() => ((1, "ipv6_cidr_blocks"), quote(&it.to_string())),
            Peer::Network(it) => ((0, "cidr_blocks"), it.to_string()),
            Peer::PrefixList(id) => ((2, "prefix_list_ids"), quote(id)),
            Peer::GroupId(id) => ((3, "source_security_group_id"), quote(id)),
            Peer::GroupName(name) => ((4, "source_security_group_name"), quote(name)),
            Peer::NodeGroup(name) => ((5, "source_node_group"), quote(name)),
            Peer::SameGroup => ((6, "self"), "true".into()),
            Peer::ClusterGroup => ((7, "source_cluster_security_group"), "true".into()),
            Peer::ControlPlane => ((8, "source_control_plane"), "true".into()),
        };
        peers.entry(key).or_default().push(value);
    }
    for ((_, key), values) in peers {
        yaml +=
            &if key.ends_with('s') { list(INDENT, key, values) } else { one_or_list(key, values) };
    }
    yaml
}

/// A key with a list, on one line if it fits.
pub fn list(indent: &str, key: &str, items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<String> = items.into_iter().collect();
    let line = format!("{indent}{key}: [{}]\n", items.join(", "));
    if line.len() <= WIDTH {
        return line;
    }
    items.iter().fold(format!("{indent}{key}:\n"), |mut block, item| {
        let _ = writeln!(block, "{indent}  - {item}");
        block
    })
}
