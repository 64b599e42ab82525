//! Sets of protocols and ports.

use std::borrow::Borrow;
use std::fmt;
use std::ops::RangeInclusive;

use rangemap::RangeInclusiveSet;

use crate::model::{Family, Protocol, Traffic, text};

/// Each packet is one number: its protocol, and below that 16 bits for its port, or for its ICMP
/// type and code.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Packets(RangeInclusiveSet<u32>);

const PER_PROTOCOL: u32 = 1 << 16;
const PER_TYPE: u32 = 1 << 8;

impl Packets {
    /// EC2 accepts `icmp` with an IPv6 peer, and lets nothing through for it; and the reverse.
    pub fn of_family(family: Family) -> Self {
        let other = if family == Family::V4 { Protocol::ICMPV6 } else { Protocol::ICMP };
        Self::from(Traffic::ALL).without(&Traffic::whole(other).into())
    }

    pub fn union(all: impl IntoIterator<Item = impl Borrow<Self>>) -> Self {
        let mut union = Self::default();
        all.into_iter().for_each(|packets| union.add(packets.borrow()));
        union
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn and(&self, other: &Self) -> Self {
        Self(&self.0 & &other.0)
    }

    pub fn without(&self, other: &Self) -> Self {
        Self(self.0.iter().flat_map(|range| other.0.gaps(range)).collect())
    }

    pub fn add(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    pub fn overlaps(&self, traffic: Traffic) -> bool {
        self.0.overlaps(&range(traffic))
    }

    pub fn is_within(&self, traffic: Traffic) -> bool {
        let whole = range(traffic);
        self.0.iter().all(|part| whole.contains(part.start()) && whole.contains(part.end()))
    }

    /// The number of one packet. For ICMP, `port` is the type times 256, plus the code.
    pub fn number(protocol: u8, port: u16) -> u32 {
        u32::from(protocol) * PER_PROTOCOL + u32::from(port)
    }

    pub fn has(&self, number: u32) -> bool {
        self.0.contains(&number)
    }

    pub fn ranges(&self) -> impl Iterator<Item = &RangeInclusive<u32>> {
        self.0.iter()
    }

    /// As rules would spell it, if a few can without rounding.
    pub fn spelt_exactly(&self) -> Option<Vec<Traffic>> {
        Some(self.spelt()).filter(|it| it.iter().copied().collect::<Self>() == *self)
    }

    /// As rules would spell it. What no few rules can spell, such as all but one port, is rounded up
    /// to all traffic; and several ICMP types to all of them.
    pub fn spelt(&self) -> Vec<Traffic> {
        const MOST_PROTOCOLS: usize = 8;
        let mut traffic = Vec::new();
        for range in self.0.iter() {
            let (start, end) = (*range.start(), *range.end());
            let protocols = start / PER_PROTOCOL..=end / PER_PROTOCOL;
            if protocols.clone().count() > MOST_PROTOCOLS {
                return vec![Traffic::ALL];
            }
            traffic.extend(protocols.map(|number| {
                let base = number * PER_PROTOCOL;
                spell(number, start.max(base) - base, end.min(base + PER_PROTOCOL - 1) - base)
            }));
        }
        let all = traffic.clone();
        traffic.retain(|it| all.iter().all(|other| other == it || !other.covers(*it)));
        traffic.dedup();
        traffic
    }
}

fn spell(protocol: u32, low: u32, high: u32) -> Traffic {
    let protocol = Protocol::Number(protocol.try_into().unwrap_or(u8::MAX));
    let (kind, code) = ((low / PER_TYPE).cast_signed(), (low % PER_TYPE).cast_signed());
    let (from, to) = match protocol {
        _ if protocol.has_ports() => (low.cast_signed(), high.cast_signed()),
        _ if low == high => (kind, code),
        _ if low / PER_TYPE == high / PER_TYPE => (kind, -1),
        _ => (-1, -1),
    };
    Traffic::new(protocol, from, to).unwrap_or(Traffic::whole(protocol))
}

fn range(traffic: Traffic) -> RangeInclusive<u32> {
    let protocol @ Protocol::Number(number) = traffic.protocol() else {
        return 0..=256 * PER_PROTOCOL - 1;
    };
    let (from, to) = traffic.ports().unwrap_or((-1, -1));
    let (low, high) = match (u32::try_from(from), u32::try_from(to)) {
        (Ok(from), Ok(to)) if protocol.has_ports() => (from, to),
        (Ok(kind), Ok(code)) => (kind * PER_TYPE + code, kind * PER_TYPE + code),
        (Ok(kind), Err(_)) => (kind * PER_TYPE, (kind + 1) * PER_TYPE - 1),
        (Err(_), _) => (0, PER_PROTOCOL - 1),
    };
    let base = u32::from(number) * PER_PROTOCOL;
    base + low..=base + high
}

impl From<Traffic> for Packets {
    fn from(traffic: Traffic) -> Self {
        Self([range(traffic)].into())
    }
}

impl FromIterator<Traffic> for Packets {
    fn from_iter<I: IntoIterator<Item = Traffic>>(traffic: I) -> Self {
        Self(traffic.into_iter().map(range).collect())
    }
}

impl fmt::Display for Packets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.spelt()[..] {
            [Traffic::ALL] => f.write_str("most ports and protocols"),
            traffic => f.write_str(&text::list(traffic, 6)),
        }
    }
}
