//! What is asked, and how one permission bears on it.

use std::fmt;

use serde::Serialize;

use crate::model::{Addresses, Family, GroupId, Network, Peer, PrefixLists, Traffic};
use crate::reach::{End, Fit, Packets, Whereabouts};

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
        let end = party.end();
        let families =
            Family::BOTH.into_iter().filter(|it| Packets::of_family(*it).overlaps(traffic));
        families.filter_map(|family| end.fit(peer, family, lists)).min()
    }
}

impl Party {
    pub fn end(&self) -> End {
        match self {
            // A machine behind a private address may carry any group, here or in a peered VPC.
            Self::Network(network) => End {
                may_carry_more: Addresses::private().overlaps(*network) || network.is_ipv6(),
                ..End::network([*network].into_iter().collect())
            },
            Self::Group(id) => End {
                groups: [id.clone()].into(),
                may_carry_more: true,
                whereabouts: Whereabouts::Unknown,
            },
        }
    }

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
