//! Formats a rule as one line of YAML, for messages that suggest a rule to add.

use crate::model::{Peer, Protocol, Traffic};

/// A key, and its value as YAML.
pub type Pair = (&'static str, String);

/// For example, `{node_group: web, type: egress, protocol: tcp, ports: 443, cidr_blocks:
/// 10.0.0.0/8}`.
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
        // An ICMP type and code. A type of -1 means any, and needs no keys.
        (_, Some((from @ 0.., to))) => {
            pairs.extend([("from_port", from.to_string()), ("to_port", to.to_string())]);
        }
        _ => {}
    }
    pairs
}

/// The key of a rule under which this kind of peer is written.
pub fn peer_key(peer: &Peer) -> &'static str {
    match peer {
        Peer::Network(network) if network.is_ipv6() => "ipv6_cidr_blocks",
        Peer::Network(_) => "cidr_blocks",
        Peer::PrefixList(_) => "prefix_list_ids",
        Peer::Group(_) => "source_security_group_id",
    }
}

/// Formats one string as a YAML scalar, or several as a list.
pub fn yaml_texts<T: ToString>(texts: impl IntoIterator<Item = T>) -> String {
    let texts: Vec<_> = texts.into_iter().map(|text| scalar(&text.to_string())).collect();
    if let [only] = &texts[..] { only.clone() } else { format!("[{}]", texts.join(", ")) }
}

/// Quotes text that contains YAML punctuation, or that YAML would read as a number, a boolean or
/// null.
fn scalar(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "._/-".contains(c))
        && serde_yaml::to_string(text).is_ok_and(|yaml| yaml.trim_end() == text);
    // A JSON string is a YAML string.
    if is_plain { text.into() } else { serde_json::Value::from(text).to_string() }
}
