//! A rule in the syntax of a configuration file, on one line.

use crate::model::{Peer, Protocol, Traffic};

/// A key, and its value as YAML.
pub type Pair = (&'static str, String);

/// `{node_group: web, type: egress, protocol: tcp, ports: 443, cidr_blocks: 10.0.0.0/8}`
pub fn rule_text(pairs: &[Pair]) -> String {
    let pairs: Vec<_> = pairs.iter().map(|(key, value)| format!("{key}: {value}")).collect();
    format!("{{{}}}", pairs.join(", "))
}

pub fn traffic_pairs(traffic: Traffic) -> Vec<Pair> {
    let mut pairs = vec![("protocol", traffic.protocol().to_string())];
    match (traffic.protocol(), traffic.ports()) {
        (Protocol::TCP | Protocol::UDP, Some((from, to))) => {
            pairs.push((
                "ports",
                if from == to { from.to_string() } else { format!("{from}-{to}") },
            ));
        }
        (_, Some((from @ 0.., to))) => {
            pairs.extend([("from_port", from.to_string()), ("to_port", to.to_string())]);
        }
        _ => {}
    }
    pairs
}

/// The key under which a rule names such a peer.
pub fn peer_key(peer: &Peer) -> &'static str {
    match peer {
        Peer::Network(network) if network.is_ipv6() => "ipv6_cidr_blocks",
        Peer::Network(_) => "cidr_blocks",
        Peer::PrefixList(_) => "prefix_list_ids",
        Peer::Group(_) => "source_security_group_id",
    }
}

/// One text as YAML, or several as a list.
pub fn yaml_texts<T: ToString>(texts: impl IntoIterator<Item = T>) -> String {
    let texts: Vec<_> = texts.into_iter().map(|text| scalar(&text.to_string())).collect();
    if let [only] = &texts[..] { only.clone() } else { format!("[{}]", texts.join(", ")) }
}

/// Quotes what has YAML's punctuation, and what YAML would take for a number, a flag or null.
fn scalar(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "._/-".contains(c))
        && serde_yaml::to_string(text).is_ok_and(|yaml| yaml.trim_end() == text);
    // A JSON string is a YAML string.
    if is_plain { text.into() } else { serde_json::Value::from(text).to_string() }
}
