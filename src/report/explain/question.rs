//! What is asked, and how one permission bears on it.

use std::fmt;

use serde::Serialize;

use crate::model::{GroupId, Network, Peer, PrefixLists, Protocol, Traffic};

#[derive(Debug, Serialize)]
pub struct Question {
    pub port: Option<u16>,
    pub peer: Option<Party>,
}

/// The other end that is asked about.
#[derive(Clone, Debug)]
pub enum Party {
    Network(Network),
    /// The machines that carry it.
    Group(GroupId),
}

/// How much of the party a rule's peer takes in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fit {
    Whole,
    Part,
    /// It turns on addresses that nodegate does not know.
    Unknown,
}

impl Question {
    /// Empty for any traffic. ICMP's types stand where ports do in a rule, but are no ports.
    pub fn traffic(&self) -> Vec<Traffic> {
        self.port.into_iter().flat_map(|port| [Traffic::tcp(port), Traffic::udp(port)]).collect()
    }

    pub fn is_about(&self, traffic: Traffic) -> bool {
        self.port.is_none() || self.traffic().into_iter().any(|it| traffic.covers(it))
    }

    /// `None` if a rule for this traffic and peer has no bearing on the question.
    pub fn fit(&self, traffic: Traffic, peer: &Peer, lists: &PrefixLists) -> Option<Fit> {
        if !self.is_about(traffic) {
            return None;
        }
        let Some(party) = &self.peer else { return Some(Fit::Whole) };
        match (party, peer, networks(peer, lists)) {
            (Party::Group(asked), Peer::Group(id), _) if asked == id => Some(Fit::Whole),
            (Party::Network(asked), ..) if is_other_family(traffic, *asked) => None,
            (_, _, None) => Some(Fit::Unknown),
            // A machine need not have an IPv6 address, so `::/0` is not enough.
            (Party::Group(_), ..) if peer.is_anywhere() && !is_ipv6(peer) => Some(Fit::Whole),
            (Party::Group(_), _, Some(networks)) => (!networks.is_empty()).then_some(Fit::Unknown),
            (Party::Network(asked), _, Some(networks)) if asked.within(networks) => {
                Some(Fit::Whole)
            }
            (Party::Network(asked), _, Some(networks)) => {
                networks.iter().any(|it| asked.overlaps(*it)).then_some(Fit::Part)
            }
        }
    }
}

/// The addresses that a peer stands for, if they are known.
pub fn networks<'a>(peer: &'a Peer, lists: &'a PrefixLists) -> Option<&'a [Network]> {
    match peer {
        Peer::Network(network) => Some(std::slice::from_ref(network)),
        Peer::PrefixList(id) => lists.get(id)?.entries.as_deref(),
        Peer::Group(_) => None,
    }
}

fn is_ipv6(peer: &Peer) -> bool {
    matches!(peer, Peer::Network(network) if network.is_ipv6())
}

/// EC2 accepts `icmp` with an IPv6 peer, and lets nothing through for it.
fn is_other_family(traffic: Traffic, asked: Network) -> bool {
    traffic.protocol() == if asked.is_ipv6() { Protocol::ICMP } else { Protocol::ICMPV6 }
}

impl Party {
    pub fn parse(text: &str) -> Result<Self, String> {
        const FORMS: &str = "give an address (10.0.0.1), a network (10.0.0.0/16) or an id (sg-…)";
        let text = text.trim().to_ascii_lowercase();
        if let Some(digits) = text.strip_prefix("sg-") {
            let valid = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
            return valid.then(|| Self::Group(GroupId::new(&text))).ok_or(FORMS.into());
        }
        let net = Network::as_written(&text).ok_or(FORMS)?;
        if net != net.trunc() {
            return Err(format!(
                "give {} for the host, or {} for the network",
                net.addr(),
                net.trunc()
            ));
        }
        Ok(Self::Network(Network::new(net)))
    }
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Network(network) => match network.get() {
                net if net.prefix_len() == net.max_prefix_len() => net.addr().fmt(f),
                net => net.fmt(f),
            },
            Self::Group(id) => id.fmt(f),
        }
    }
}

impl Serialize for Party {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
