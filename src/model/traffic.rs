//! A protocol with its ports, in the one form that EC2 reads back.

use std::fmt;
use std::ops::RangeInclusive;

/// An IP protocol, or all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Protocol {
    All,
    Number(u8),
}

impl Protocol {
    pub const ICMP: Self = Self::Number(1);
    pub const TCP: Self = Self::Number(6);
    pub const UDP: Self = Self::Number(17);
    pub const ICMPV6: Self = Self::Number(58);

    /// Reads a name or a number, in any letter case.
    pub fn parse(text: &str) -> Option<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "all" | "-1" => Some(Self::All),
            "icmp" => Some(Self::ICMP),
            "tcp" => Some(Self::TCP),
            "udp" => Some(Self::UDP),
            "icmpv6" => Some(Self::ICMPV6),
            number => number.parse().ok().map(Self::Number),
        }
    }

    pub fn has_ports(self) -> bool {
        matches!(self, Self::TCP | Self::UDP)
    }

    pub fn is_icmp(self) -> bool {
        matches!(self, Self::ICMP | Self::ICMPV6)
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::All => f.write_str("all"),
            Self::ICMP => f.write_str("icmp"),
            Self::TCP => f.write_str("tcp"),
            Self::UDP => f.write_str("udp"),
            Self::ICMPV6 => f.write_str("icmpv6"),
            Self::Number(number) => write!(f, "{number}"),
        }
    }
}

/// EC2's "any" for an ICMP type or code, and for the ports of a protocol that has none.
const ANY: i32 = -1;

/// A protocol and its ports, or its ICMP type and code. It can only be built canonical.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Traffic {
    protocol: Protocol,
    from: i32,
    to: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TrafficError {
    #[error("a port is a number from 0 to 65535")]
    Port,
    #[error("the first port is above the last")]
    Reversed,
    #[error("an ICMP type or code is a number from 0 to 255, or -1 for any")]
    Icmp,
    #[error("an ICMP code needs a type")]
    CodeWithoutType,
}

impl Traffic {
    pub const ALL: Self = Self { protocol: Protocol::All, from: ANY, to: ANY };
    pub const ALL_TCP: Self = Self { protocol: Protocol::TCP, from: 0, to: 65535 };

    /// Like EC2, this ignores `from` and `to` for a protocol that has neither ports nor types.
    pub fn new(protocol: Protocol, from: i32, to: i32) -> Result<Self, TrafficError> {
        let within = |range: RangeInclusive<i32>| range.contains(&from) && range.contains(&to);
        match protocol {
            _ if protocol.has_ports() && !within(0..=65535) => Err(TrafficError::Port),
            _ if protocol.has_ports() && from > to => Err(TrafficError::Reversed),
            _ if protocol.is_icmp() && !within(ANY..=255) => Err(TrafficError::Icmp),
            _ if protocol.is_icmp() && from == ANY && to != ANY => {
                Err(TrafficError::CodeWithoutType)
            }
            _ if protocol.has_ports() || protocol.is_icmp() => Ok(Self { protocol, from, to }),
            _ => Ok(Self::whole(protocol)),
        }
    }

    /// Every port, or every type, of one protocol.
    pub fn whole(protocol: Protocol) -> Self {
        let (from, to) = if protocol.has_ports() { (0, 65535) } else { (ANY, ANY) };
        Self { protocol, from, to }
    }

    pub const fn tcp(port: u16) -> Self {
        Self { protocol: Protocol::TCP, from: port as i32, to: port as i32 }
    }

    pub const fn udp(port: u16) -> Self {
        Self { protocol: Protocol::UDP, from: port as i32, to: port as i32 }
    }

    pub fn protocol(self) -> Protocol {
        self.protocol
    }

    /// EC2's `FromPort` and `ToPort`, where the protocol gives them a meaning.
    pub fn ports(self) -> Option<(i32, i32)> {
        (self.protocol.has_ports() || self.protocol.is_icmp()).then_some((self.from, self.to))
    }

    /// Whether some packet matches both.
    pub fn overlaps(self, other: Self) -> bool {
        if self.protocol == other.protocol && self.protocol.has_ports() {
            self.from <= other.to && other.from <= self.to
        } else {
            // Without port ranges, two kinds of traffic either nest or are apart.
            self.covers(other) || other.covers(self)
        }
    }

    /// Whether every packet that matches `other` matches this too.
    pub fn covers(self, other: Self) -> bool {
        let any_or_same = |ours, theirs| ours == ANY || ours == theirs;
        match self.protocol {
            Protocol::All => true,
            protocol if protocol != other.protocol => false,
            protocol if protocol.has_ports() => self.from <= other.from && other.to <= self.to,
            Protocol::Number(_) => {
                any_or_same(self.from, other.from) && any_or_same(self.to, other.to)
            }
        }
    }
}

impl fmt::Display for Traffic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { protocol, from, to } = *self;
        match protocol {
            Protocol::All => f.write_str("all traffic"),
            _ if self.ports().is_none() => write!(f, "protocol {protocol}"),
            _ if *self == Self::whole(protocol) => write!(f, "{protocol} all"),
            _ if protocol.is_icmp() && to == ANY => write!(f, "{protocol} type {from}"),
            _ if protocol.is_icmp() => write!(f, "{protocol} type {from} code {to}"),
            _ if from == to => write!(f, "{protocol} {from}"),
            Protocol::Number(_) => write!(f, "{protocol} {from}-{to}"),
        }
    }
}
