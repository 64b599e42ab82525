//! Rules, as they are asked for and as EC2 keeps them.
//!
//! Tests write a permission as text: direction, protocol, ports where there are any, and peer.
//!
//! ```text
//! ingress tcp 22 10.0.0.0/8        egress all 0.0.0.0/0       ingress icmp 8/-1 0.0.0.0/0
//! ingress udp 8000-8099 sg-12345   egress 50 pl-0123          ingress icmpv6 -1/-1 ::/0
//! ```

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use serde::Deserialize;

use super::{Answer, Refusal, Tags};

/// What makes two rules the same rule, in the form that EC2 reads back.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(from = "String")]
pub struct Permission {
    pub egress: bool,
    /// `tcp`, `udp`, `icmp`, `icmpv6`, another protocol's number, or `-1` for all.
    pub protocol: String,
    /// Both are -1 for a protocol without ports.
    pub from: i32,
    pub to: i32,
    /// A network, a prefix list's id or a group's id.
    pub peer: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Rule {
    pub id: String,
    pub permission: Permission,
    pub description: Option<String>,
    #[serde(default)]
    pub tags: Tags,
}

#[derive(Clone, Debug)]
pub struct RuleRequest {
    pub permission: Permission,
    pub description: Option<String>,
    /// The account of a peer group, if the caller names one.
    pub peer_account: Option<String>,
}

impl Permission {
    /// Checks and canonicalises as EC2 does.
    pub fn new(
        egress: bool,
        protocol: &str,
        ports: (Option<i32>, Option<i32>),
        peer: &str,
    ) -> Answer<Self> {
        let protocol = match protocol.to_ascii_lowercase().as_str() {
            "6" | "tcp" => "tcp".into(),
            "17" | "udp" => "udp".into(),
            "1" | "icmp" => "icmp".into(),
            "58" | "icmpv6" => "icmpv6".into(),
            "-1" => "-1".into(),
            other => other.parse::<u8>().map(|number| number.to_string()).map_err(|_| {
                Refusal::invalid(format!("Invalid value '{other}' for IP protocol."))
            })?,
        };
        let icmp = |value| (-1..=255).contains(&value);
        let (from, to) = match (protocol.as_str(), ports) {
            ("tcp" | "udp", (Some(from), Some(to))) if 0 <= from && from <= to && to <= 65535 => {
                (from, to)
            }
            ("icmpv6", (None, None)) => (-1, -1),
            ("icmp" | "icmpv6", (Some(kind), Some(code)))
                if icmp(kind) && icmp(code) && (kind != -1 || code == -1) =>
            {
                (kind, code)
            }
            ("tcp" | "udp" | "icmp" | "icmpv6", _) => {
                return Err(Refusal::invalid(format!("Invalid ports {ports:?} for {protocol}.")));
            }
            _ => (-1, -1),
        };
        let peer = if is_id(peer) { peer.into() } else { network(peer)? };
        Ok(Self { egress, protocol, from, to, peer })
    }

    /// Reads the text form. It panics on anything else, as that is a mistake in a test.
    pub fn parse(text: &str) -> Self {
        let words: Vec<&str> = text.split_whitespace().collect();
        let (direction, protocol, ports, peer) = match words[..] {
            [direction @ ("ingress" | "egress"), protocol, peer] => {
                (direction, protocol, (None, None), peer)
            }
            [direction @ ("ingress" | "egress"), protocol, ports, peer] => {
                let pair = ports.split_once('/').or(ports.split_once('-'));
                let (from, to) = pair.unwrap_or((ports, ports));
                (direction, protocol, (from.parse().ok(), to.parse().ok()), peer)
            }
            _ => panic!("`{text}` is not like `ingress tcp 22 10.0.0.0/8`"),
        };
        let protocol = if protocol == "all" { "-1" } else { protocol };
        Self::new(direction == "egress", protocol, ports, peer)
            .unwrap_or_else(|refusal| panic!("`{text}`: {}", refusal.message))
    }

    pub fn has_ports(&self) -> bool {
        matches!(self.protocol.as_str(), "tcp" | "udp" | "icmp" | "icmpv6")
    }

    pub fn peer_kind(&self) -> PeerKind {
        match &self.peer {
            peer if peer.starts_with("sg-") => PeerKind::Group,
            peer if peer.starts_with("pl-") => PeerKind::PrefixList,
            peer if peer.contains(':') => PeerKind::Ipv6,
            _ => PeerKind::Ipv4,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PeerKind {
    Ipv4,
    Ipv6,
    PrefixList,
    Group,
}

impl From<String> for Permission {
    fn from(text: String) -> Self {
        Self::parse(&text)
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { egress, protocol, from, to, peer } = self;
        let direction = if *egress { "egress" } else { "ingress" };
        match protocol.as_str() {
            "-1" => write!(f, "{direction} all {peer}"),
            "icmp" | "icmpv6" => write!(f, "{direction} {protocol} {from}/{to} {peer}"),
            "tcp" | "udp" if from == to => write!(f, "{direction} {protocol} {from} {peer}"),
            "tcp" | "udp" => write!(f, "{direction} {protocol} {from}-{to} {peer}"),
            _ => write!(f, "{direction} {protocol} {peer}"),
        }
    }
}

impl Rule {
    pub fn describe(&mut self, description: &str) -> &mut Self {
        self.description = Some(description.into());
        self
    }

    pub fn tag(&mut self, key: &str, value: &str) -> &mut Self {
        self.tags.insert(key.into(), value.into());
        self
    }
}

impl RuleRequest {
    pub(super) fn check_description(&self) -> Answer<()> {
        let to_group = self.permission.peer_kind() == PeerKind::Group;
        let allowed = |it: char| {
            it.is_ascii_alphanumeric()
                || " ._-:/()#,@[]+=;{}!$*".contains(it)
                || (it == '&' && !to_group)
        };
        let text = self.description.as_deref().unwrap_or_default();
        if text.len() <= 255 && text.chars().all(allowed) {
            return Ok(());
        }
        Err(Refusal::invalid("Invalid rule description."))
    }
}

fn is_id(peer: &str) -> bool {
    peer.starts_with("sg-") || peer.starts_with("pl-")
}

/// A network without its host bits.
fn network(text: &str) -> Answer<String> {
    let parsed = text.split_once('/').and_then(|(address, length)| {
        Some((address.parse::<IpAddr>().ok()?, length.parse::<u32>().ok()?))
    });
    match parsed {
        Some((IpAddr::V4(address), length @ 0..=32)) => {
            let mask = u32::MAX.checked_shl(32 - length).unwrap_or(0);
            Ok(format!("{}/{length}", Ipv4Addr::from_bits(address.to_bits() & mask)))
        }
        Some((IpAddr::V6(address), length @ 0..=128)) => {
            let mask = u128::MAX.checked_shl(128 - length).unwrap_or(0);
            Ok(format!("{}/{length}", Ipv6Addr::from_bits(address.to_bits() & mask)))
        }
        _ => Err(Refusal::invalid(format!("CIDR block {text} is malformed"))),
    }
}
