//! A rule as a line that can be pasted under `rules`.

use crate::model::{Direction, Peer, Protocol, Traffic};

/// `{node_group: web, type: egress, protocol: tcp, ports: 443, cidr_blocks: 10.0.0.0/8}`
///
/// `place` is a key that says where it goes, with its value.
pub fn rule_text(
    place: (&str, &str),
    direction: Direction,
    traffic: Traffic,
    peer: &Peer,
) -> String {
    let ports = match (traffic.protocol(), traffic.ports()) {
        (Protocol::TCP | Protocol::UDP, Some((from, to))) if from == to => {
            format!(", ports: {from}")
        }
        (Protocol::TCP | Protocol::UDP, Some((from, to))) => format!(", ports: {from}-{to}"),
        (_, Some((from @ 0.., to))) => format!(", from_port: {from}, to_port: {to}"),
        _ => String::new(),
    };
    let key = match peer {
        Peer::Network(network) if network.is_ipv6() => "ipv6_cidr_blocks",
        Peer::Network(_) => "cidr_blocks",
        Peer::PrefixList(_) => "prefix_list_ids",
        Peer::Group(_) => "source_security_group_id",
    };
    let (protocol, peer) = (traffic.protocol(), scalar(&peer.to_string()));
    format!(
        "{{{}: {}, type: {direction}, protocol: {protocol}{ports}, {key}: {peer}}}",
        place.0,
        scalar(place.1)
    )
}

/// A JSON string is a YAML string.
fn scalar(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "._/-".contains(c));
    if is_plain { text.into() } else { serde_json::Value::from(text).to_string() }
}
