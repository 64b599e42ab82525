//! What one record shows of its connection: which packet opens it, and which end can be the client.

use std::hash::BuildHasher;
use std::net::IpAddr;

use foldhash::quality::FixedState;

use super::record::{Record, TCP, echo_request};
use crate::reach::Packets;
use crate::report::inventory::VpcId;

/// A record's connection, with the end that it was logged at first.
pub struct Connection<'r> {
    pub record: &'r Record<'r>,
    pub addresses: [IpAddr; 2],
    pub ports: [u16; 2],
    /// The end that sent the record's packets.
    pub sender: usize,
}

impl<'r> Connection<'r> {
    /// `here` is 0 if the record was logged at its source.
    pub fn of(record: &'r Record<'r>, here: usize) -> Self {
        let (addresses, ports, there) = (&record.addresses, &record.ports, 1 - here);
        Self {
            record,
            addresses: [addresses[here], addresses[there]],
            ports: [ports[here], ports[there]],
            sender: here,
        }
    }

    /// The packet that begins it.
    pub fn packet(&self, client: usize) -> u32 {
        let port =
            echo_request(self.record.protocol).map_or(self.ports[1 - client], |kind| kind << 8);
        Packets::number(self.record.protocol, port)
    }

    /// A record has the flags of all its packets. It shows ACK only where that came with a SYN.
    pub fn client_by_flags(&self) -> Option<usize> {
        const SYN: u16 = 2;
        const ACK: u16 = 16;
        let Record { protocol, flags, .. } = *self.record;
        (protocol == TCP && flags & SYN != 0).then(|| self.sender ^ usize::from(flags & ACK != 0))
    }

    /// A client's port can be anything from 1024 up, since NAT uses them all. Those of NFS and the like take
    /// one from 512 to 1023, to call a service below the ephemeral range. Active FTP calls from port 20.
    pub fn may_be_client(&self, end: usize) -> bool {
        let (port, server_port) = (self.ports[end], self.ports[1 - end]);
        port >= 1024 || port == 20 || server_port < 1024 || (port >= 512 && server_port < 32768)
    }

    /// The same for all its records, in both directions and at both ends.
    pub fn id(&self, vpc: VpcId) -> u64 {
        let mut ends = [0, 1].map(|end| (self.addresses[end], self.ports[end]));
        ends.sort();
        FixedState::default().hash_one((ends, self.record.protocol, vpc))
    }
}
