//! The one canonical form to which declared and live rules are both flattened.

use std::fmt;
use std::net::IpAddr;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::{Addresses, Family, GroupId, PrefixListId, Traffic};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Direction {
    Ingress,
    Egress,
}

impl Direction {
    pub const BOTH: [Self; 2] = [Self::Ingress, Self::Egress];

    pub fn opposite(self) -> Self {
        if self == Self::Ingress { Self::Egress } else { Self::Ingress }
    }

    /// The word that stands before the peer.
    pub fn preposition(self) -> &'static str {
        match self {
            Self::Ingress => "from",
            Self::Egress => "to",
        }
    }
}

impl fmt::Display for Direction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ingress => "ingress",
            Self::Egress => "egress",
        })
    }
}

/// An IPv4 or IPv6 network without host bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Network(IpNet);

impl Network {
    /// Clears the host bits, as EC2 does.
    pub fn new(net: IpNet) -> Self {
        Self(net.trunc())
    }

    /// An address or a network, with any host bits. The standard library judges the address since,
    /// unlike ipnet, it refuses `010.0.0.1`, which other programs read as octal.
    pub fn as_written(text: &str) -> Option<IpNet> {
        match text.split_once('/') {
            Some((address, length)) => IpNet::new(address.parse().ok()?, length.parse().ok()?).ok(),
            None => text.parse::<IpAddr>().ok().map(IpNet::from),
        }
    }

    pub fn get(self) -> IpNet {
        self.0
    }

    /// The network around it with this prefix length, or itself if it is wider.
    pub fn widened(self, length: u8) -> Self {
        IpNet::new(self.0.addr(), length.min(self.0.prefix_len())).map_or(self, Self::new)
    }

    pub fn is_one_address(self) -> bool {
        self.0.prefix_len() == self.0.max_prefix_len()
    }

    pub fn is_ipv6(self) -> bool {
        matches!(self.0, IpNet::V6(_))
    }

    pub fn family(self) -> Family {
        if self.is_ipv6() { Family::V6 } else { Family::V4 }
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.0.contains(&other.0) || other.0.contains(&self.0)
    }

    /// Whether a machine on the internet may have an address in it. AWS gives VPCs IPv6 ranges that
    /// look like any other, so of those only a network wider than any VPC's counts.
    pub fn is_public(self) -> bool {
        const WIDEST_VPC: u8 = 44;
        let is_wide = !self.is_ipv6() || self.0.prefix_len() < WIDEST_VPC;
        is_wide && !Addresses::private().contains(self)
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The other end of a connection: the source of ingress, the destination of egress.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Peer {
    Network(Network),
    PrefixList(PrefixListId),
    Group(GroupId),
}

impl Peer {
    /// `0.0.0.0/0` or `::/0`.
    pub fn is_anywhere(&self) -> bool {
        matches!(self, Self::Network(network) if network.0.prefix_len() == 0)
    }

    pub fn group(&self) -> Option<&GroupId> {
        match self {
            Self::Group(id) => Some(id),
            _ => None,
        }
    }

    pub fn prefix_list(&self) -> Option<&PrefixListId> {
        match self {
            Self::PrefixList(id) => Some(id),
            _ => None,
        }
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Network(network) => network.fmt(f),
            Self::PrefixList(id) => id.fmt(f),
            Self::Group(id) => id.fmt(f),
        }
    }
}

/// What makes two rules the same rule to EC2. Descriptions and tags are no part of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Permission {
    pub direction: Direction,
    pub traffic: Traffic,
    pub peer: Peer,
}

impl Permission {
    /// The egress that EC2 gives a new group: to `0.0.0.0/0`, and in a VPC with IPv6 to `::/0`.
    pub fn default_egress() -> [Self; 2] {
        [IpNet::V4(Ipv4Net::default()), IpNet::V6(Ipv6Net::default())].map(|anywhere| Self {
            direction: Direction::Egress,
            traffic: Traffic::ALL,
            peer: Peer::Network(Network(anywhere)),
        })
    }

    /// Whether they have the same direction and overlap in protocol and ports, whatever the peers.
    pub fn same_ports(&self, other: &Self) -> bool {
        self.direction == other.direction && self.traffic.overlaps(other.traffic)
    }

    /// All traffic, from or to anywhere.
    pub fn allows_everything(&self) -> bool {
        self.traffic == Traffic::ALL && self.peer.is_anywhere()
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { direction, traffic, peer } = self;
        write!(f, "{direction} {traffic} {} {peer}", direction.preposition())
    }
}

impl Serialize for Permission {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (from, to) = self.traffic.ports().unzip();
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("type", &self.direction.to_string())?;
        map.serialize_entry("protocol", &self.traffic.protocol().to_string())?;
        map.serialize_entry("from_port", &from)?;
        map.serialize_entry("to_port", &to)?;
        map.serialize_entry("peer", &self.peer.to_string())?;
        map.end()
    }
}
