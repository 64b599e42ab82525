//! One record of a flow log.

use std::net::IpAddr;

use crate::model::Protocol;

pub const TCP: u8 = 6;
pub const UDP: u8 = 17;

/// Indexes into a record's pairs of addresses and ports.
pub const SOURCE: usize = 0;
pub const DESTINATION: usize = 1;

/// The ICMP type of a ping, if the protocol is ICMP. A log gives no type, so ICMP records are taken for pings.
pub fn echo_request(protocol: u8) -> Option<u16> {
    match Protocol::Number(protocol) {
        Protocol::ICMP => Some(8),
        Protocol::ICMPV6 => Some(128),
        _ => None,
    }
}

pub enum Line<'a> {
    Accepted(Record<'a>),
    /// A rejected flow, `NODATA`, or a fragment without ports.
    NoConnection,
    /// AWS lost some flows.
    SkipData,
    /// A transit gateway has no security groups, and its records name no interface of a machine.
    TransitGateway,
}

pub struct Record<'a> {
    pub interface: &'a str,
    pub instance: &'a str,
    /// Whether the interface is the [`SOURCE`] or the [`DESTINATION`], if the log has `flow-direction`.
    pub logged_at: Option<usize>,
    /// `srcaddr` and `dstaddr`. For a pod, these show its node's address.
    pub logged: [IpAddr; 2],
    /// `pkt-srcaddr` and `pkt-dstaddr`, which are what a security group sees. They default to `logged`.
    pub addresses: [IpAddr; 2],
    pub ports: [u16; 2],
    pub protocol: u8,
    pub flags: u16,
    /// In Unix seconds; 0 if the log has no time.
    pub time: u32,
}

impl Record<'_> {
    pub fn has_ports(&self) -> bool {
        matches!(self.protocol, TCP | UDP)
    }
}
