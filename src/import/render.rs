//! Writes drafts as YAML.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::draft::{Body, Draft, Peer};
use super::settings::Settings;
use super::yaml_text::{WIDTH, comment, quote};

use crate::model::{Protocol, Traffic};

/// Splits a draft into rules that the configuration can express. One rule allows each of its ports
/// for each of its protocols, so TCP and UDP stay together only if their ports are equal.
pub fn split_by_protocol(draft: Draft) -> Vec<Draft> {
    let ports_of = |protocol| -> Vec<_> {
        draft
            .body
            .traffic
            .iter()
            .filter(|traffic| traffic.protocol() == protocol)
            .map(|traffic| traffic.ports())
            .collect()
    };
    let tcp_and_udp_match = ports_of(Protocol::TCP) == ports_of(Protocol::UDP);
    let mut parts: BTreeMap<Traffic, BTreeSet<Traffic>> = BTreeMap::new();
    for &traffic in &draft.body.traffic {
        let part_key = match traffic.protocol() {
            Protocol::UDP if tcp_and_udp_match => Traffic::whole(Protocol::TCP),
            protocol if protocol.has_ports() => Traffic::whole(protocol),
            _ => traffic,
        };
        parts.entry(part_key).or_default().insert(traffic);
    }
    let mut without_traffic = draft;
    without_traffic.body.traffic.clear();
    let part = |traffic| Draft {
        body: Body { traffic, ..without_traffic.body.clone() },
        ..without_traffic.clone()
    };
    parts.into_values().map(part).collect()
}

/// Gives each rule a unique name: its name in the input, else its description, else its traffic. A
/// name that is already taken gets a number.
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

/// Writes the keys of one rule. Its traffic must have been through [`split_by_protocol`].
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
    let protocols: BTreeSet<Protocol> =
        body.traffic.iter().map(|traffic| traffic.protocol()).collect();
    yaml += &one_or_list("protocol", protocols.iter().map(ToString::to_string).collect());
    let ranges: BTreeSet<(i32, i32)> =
        body.traffic.iter().filter_map(|traffic| traffic.ports()).collect();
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

    // The number sets the order in which the keys are written.
    let mut peers: BTreeMap<(u8, &str), Vec<String>> = BTreeMap::new();
    for peer in &body.peers {
        let (key, value) = match peer {
            Peer::Network(network) if network.is_ipv6() => {
                ((1, "ipv6_cidr_blocks"), quote(&network.to_string()))
            }
            Peer::Network(network) => ((0, "cidr_blocks"), network.to_string()),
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
        let is_plural = key.ends_with('s');
        yaml += &if is_plural { list(INDENT, key, values) } else { one_or_list(key, values) };
    }
    yaml
}

/// Writes a key and its list, on one line if they fit.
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
