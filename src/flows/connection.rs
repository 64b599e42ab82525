//! What one record shows of its connection: which packet opens it, and which end can be the client.

use std::hash::BuildHasher;
use std::net::IpAddr;

use foldhash::quality::FixedState;

use super::record::{Record, SOURCE, TCP, echo_request};
use crate::reach::Packets;
use crate::report::inventory::VpcId;

/// The end of a connection at which the record was logged. Pairs of ends are arrays in the order local, remote,
/// so `1 - end` is the opposite end.
pub const LOCAL: usize = 0;
pub const REMOTE: usize = 1;
pub const BOTH_ENDS: [usize; 2] = [LOCAL, REMOTE];

/// A record, with its addresses and ports in the order local, remote.
pub struct Connection<'r> {
    pub record: &'r Record<'r>,
    pub addresses: [IpAddr; 2],
    pub ports: [u16; 2],
    /// The end that sent the record's packets.
    pub sender: usize,
}

impl<'r> Connection<'r> {
    /// `logged_at` is [`SOURCE`] or [`DESTINATION`](super::record::DESTINATION).
    pub fn of(record: &'r Record<'r>, logged_at: usize) -> Self {
        let Record { addresses, ports, .. } = record;
        Self {
            record,
            addresses: [addresses[logged_at], addresses[1 - logged_at]],
            ports: [ports[logged_at], ports[1 - logged_at]],
            sender: if logged_at == SOURCE { LOCAL } else { REMOTE },
        }
    }

    /// The packet that opens the connection if this end is the client, as a [`Packets::number`].
    pub fn first_packet(&self, client: usize) -> u32 {
        let port = match echo_request(self.record.protocol) {
            Some(icmp_type) => icmp_type << 8,
            None => self.ports[1 - client],
        };
        Packets::number(self.record.protocol, port)
    }

    /// The client, if the record has a TCP SYN. A record has the flags of all its packets together, but AWS
    /// logs ACK only where it came with a SYN, so SYN and ACK mean that the server sent them.
    pub fn client_by_flags(&self) -> Option<usize> {
        const SYN: u16 = 2;
        const ACK: u16 = 16;
        let Record { protocol, flags, .. } = *self.record;
        if protocol != TCP || flags & SYN == 0 {
            return None;
        }
        Some(if flags & ACK == 0 { self.sender } else { 1 - self.sender })
    }

    /// Whether the ports allow this end to be the client. A client can use any port from 1024 up, since NAT uses
    /// them all. Clients of NFS and the like use 512 to 1023, to call a service below the ephemeral range.
    /// Active FTP calls from port 20. If both ports are below 1024, either end may be the client.
    pub fn may_be_client(&self, end: usize) -> bool {
        let (port, server_port) = (self.ports[end], self.ports[1 - end]);
        port >= 1024 || port == 20 || server_port < 1024 || (port >= 512 && server_port < 32768)
    }

    /// A hash that is the same for all the connection's records, in both directions and at both ends.
    pub fn id(&self, vpc: VpcId) -> u64 {
        let mut ends = BOTH_ENDS.map(|end| (self.addresses[end], self.ports[end]));
        ends.sort();
        FixedState::default().hash_one((ends, self.record.protocol, vpc))
    }
}
