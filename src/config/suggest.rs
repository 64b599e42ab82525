//! A rule as a line that can be pasted under `rules`.

use crate::model::{Direction, Peer, Protocol, Traffic};

/// `{node_group: web, type: egress, protocol: tcp, ports: 443, cidr_blocks: 10.0.0.0/8}`
///
/// `place` has the keys that say where it goes, with their values. `peers` has one key's values.
pub fn rule_text(
    place: &[(&str, &str)],
    direction: Direction,
    traffic: Traffic,
    peers: (&str, &[String]),
) -> String {
    let ports = match (traffic.protocol(), traffic.ports()) {
        (Protocol::TCP | Protocol::UDP, Some((from, to))) if from == to => {
            format!(", ports: {from}")
        }
        (Protocol::TCP | Protocol::UDP, Some((from, to))) => format!(", ports: {from}-{to}"),
        (_, Some((from @ 0.., to))) => format!(", from_port: {from}, to_port: {to}"),
        _ => String::new(),
    };
    let place: Vec<_> =
        place.iter().map(|(key, value)| format!("{key}: {}", scalar(value))).collect();
    let values = match peers.1 {
        [only] => scalar(only),
        all => format!("[{}]", all.iter().map(|it| scalar(it)).collect::<Vec<_>>().join(", ")),
    };
    format!(
        "{{{}, type: {direction}, protocol: {}{ports}, {}: {values}}}",
        place.join(", "),
        traffic.protocol(),
        peers.0
    )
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

/// A JSON string is a YAML string.
fn scalar(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "._/-".contains(c));
    if is_plain { text.into() } else { serde_json::Value::from(text).to_string() }
}
