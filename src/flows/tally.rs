//! Counts the affected connections by pool, peer and port. Its memory is bounded, whatever the logs hold.

use std::hash::BuildHasher;
use std::net::IpAddr;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};

use super::hosts::Hosts;
use super::record::TCP;
use crate::model::Direction;
use crate::report::flows::Doubt;
use crate::report::inventory::ClassId;

/// The most connections, and the most peers, that are remembered. After that, each record of a new connection
/// counts as a connection, and each connection of a new peer as a peer.
const MAX_REMEMBERED: usize = 3_500_000;
/// A port with more peers than this gets one entry for them all, and no suggested rules for single addresses.
const MAX_LISTED_PEERS: u64 = 32;
/// Once there are this many counters, all new ports of a machine share one.
const MAX_COUNTERS: usize = 100_000;
/// A TCP port that has talked to about 30 different ports is a server's. To count those in little memory, each sets
/// one of 64 bits by its hash, and 30 ports set about this many bits.
const SERVER_PORT_BITS: u32 = 24;

/// The more serious verdict sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Verdict {
    Blocked { is_held: bool },
    Unclear(Doubt),
}

/// A connection that the plan would block, or might, as seen from one of its ends.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Impact {
    pub verdict: Verdict,
    pub class: ClassId,
    /// `false` if this end no longer exists. `class` is then one that it may have had.
    pub is_class_known: bool,
    /// The class of the other end, if that is a known machine.
    pub other: Option<ClassId>,
    pub direction: Direction,
    pub protocol: u8,
    /// The server's port. `None` for the ports that share a counter after [`MAX_COUNTERS`].
    pub port: Option<u16>,
    pub client_port: u16,
    pub peer: PeerKey,
    /// Whether this end's groups block it, and whether the other's do.
    pub blocked_at: [bool; 2],
}

/// How the other end of a connection is counted and reported.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PeerKey {
    Address(IpAddr),
    Pool,
    /// Any address that is not counted by itself.
    Many,
}

/// What one record shows about its connection.
pub struct Observation {
    /// See [`Connection::id`](super::connection::Connection::id).
    pub connection: u64,
    /// `None` if the plan does not affect the connection.
    pub impact: Option<Impact>,
    /// The record shows which end is the client.
    pub is_certain: bool,
    pub time: u32,
}

pub struct Counter {
    /// The first connection that it counted.
    pub impact: Impact,
    pub connections: u64,
    pub last_seen: u32,
    pub is_certain: bool,
    /// Set if this counter is for all the peers of a port that has too many to list.
    pub peer_range: Option<PeerRange>,
    /// A bit for each server port that it has counted, by a hash.
    ports: u64,
}

/// The number and the range of the addresses that are blocked on one port.
#[derive(Clone, Copy)]
pub struct PeerRange {
    pub peers: u64,
    pub first: IpAddr,
    pub last: IpAddr,
}

#[derive(Default)]
pub struct Tally {
    counters: Vec<Counter>,
    /// The index in `counters` for each [`counter_key`].
    positions: HashMap<Impact, u32>,
    /// For each connection: the index of its counter or [`NOT_COUNTED`], and whether its client is known.
    connections: HashMap<u64, (u32, bool)>,
    peer_ranges: HashMap<PortKey, PeerRange>,
    /// A hash of each [`PortKey`] and address, so that each peer is counted once.
    peers: HashSet<u64>,
}

/// One port of one pool or machine.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct PortKey {
    verdict: Verdict,
    class: ClassId,
    direction: Direction,
    protocol: u8,
    port: Option<u16>,
    is_ipv6: bool,
}

const NOT_COUNTED: u32 = u32::MAX;

impl Tally {
    pub fn add(&mut self, hosts: &Hosts<'_>, observation: &Observation) {
        let Observation { connection, impact, is_certain, time } = *observation;
        let earlier = self.connections.get(&connection).copied();
        let position = match earlier {
            Some((position, was_certain))
                if !self.overrules(observation, position, was_certain) =>
            {
                position
            }
            _ => {
                if let Some(counter) = earlier.and_then(|(earlier_position, _)| {
                    self.counters.get_mut(earlier_position as usize)
                }) {
                    counter.connections -= 1;
                }
                let position = impact.map_or(NOT_COUNTED, |impact| self.count(hosts, impact));
                if earlier.is_some() || self.connections.len() < MAX_REMEMBERED {
                    self.connections.insert(connection, (position, is_certain));
                }
                position
            }
        };
        if let Some(counter) = self.counters.get_mut(position as usize) {
            counter.last_seen = counter.last_seen.max(time);
            counter.is_certain |= is_certain;
        }
    }

    /// Whether a new record of a connection replaces its verdict. A SYN overrules a guess. Otherwise the more
    /// serious verdict wins, because the record from the other end may show more.
    fn overrules(&self, observation: &Observation, position: u32, was_certain: bool) -> bool {
        let seriousness =
            |impact: Option<Impact>| impact.map(|impact| std::cmp::Reverse(impact.verdict));
        let earlier = self.counters.get(position as usize).map(|counter| counter.impact);
        (observation.is_certain, seriousness(observation.impact))
            > (was_certain, seriousness(earlier))
    }

    /// Counts a connection, and returns the index of its counter.
    fn count(&mut self, hosts: &Hosts<'_>, mut impact: Impact) -> u32 {
        let is_full = self.counters.len() >= MAX_COUNTERS;
        if is_full && !self.positions.contains_key(&counter_key(impact)) {
            (impact.port, impact.client_port, impact.peer, impact.other) =
                (None, 0, PeerKey::Many, None);
        }
        let peer_range =
            self.add_peer(hosts, impact).filter(|peer_range| peer_range.peers > MAX_LISTED_PEERS);
        let port_bit = 1 << (FixedState::default().hash_one(impact.port) % 64);
        let mut key = counter_key(impact);
        if let Some(peer_range) = peer_range {
            // All these peers share one counter for each address family, so the key gets that family's zero
            // address.
            let family = if peer_range.first.is_ipv6() {
                IpAddr::from([0; 16])
            } else {
                IpAddr::from([0; 4])
            };
            key = Impact {
                class: hosts.representative(impact.class),
                other: None,
                peer: PeerKey::Address(family),
                blocked_at: [false; 2],
                ..key
            };
        }
        let position = *self.positions.entry(key).or_insert_with(|| {
            self.counters.push(Counter {
                impact,
                connections: 0,
                last_seen: 0,
                is_certain: false,
                peer_range: None,
                ports: 0,
            });
            u32::try_from(self.counters.len() - 1).unwrap_or(NOT_COUNTED)
        });
        let counter = &mut self.counters[position as usize];
        counter.connections += 1;
        counter.ports |= port_bit;
        counter.peer_range = peer_range;
        position
    }

    /// For a blocked connection with an address, returns all the peers of its port so far.
    fn add_peer(&mut self, hosts: &Hosts<'_>, impact: Impact) -> Option<PeerRange> {
        let (Verdict::Blocked { .. }, PeerKey::Address(address)) = (impact.verdict, impact.peer)
        else {
            return None;
        };
        let Impact { verdict, direction, protocol, port, .. } = impact;
        let class = hosts.representative(impact.class);
        let key = PortKey { verdict, class, direction, protocol, port, is_ipv6: address.is_ipv6() };
        let peer_range = self.peer_ranges.entry(key).or_insert(PeerRange {
            peers: 0,
            first: address,
            last: address,
        });
        let peer = FixedState::default().hash_one((key, address));
        let is_new = if self.peers.len() < MAX_REMEMBERED {
            self.peers.insert(peer)
        } else {
            !self.peers.contains(&peer)
        };
        *peer_range = PeerRange {
            peers: peer_range.peers + u64::from(is_new),
            first: peer_range.first.min(address),
            last: peer_range.last.max(address),
        };
        Some(*peer_range)
    }

    pub fn finish(self) -> Vec<Counter> {
        let is_a_server = |counter: &Counter| {
            counter.impact.verdict == Verdict::Unclear(Doubt::Direction)
                && counter.impact.protocol == TCP
                && counter.ports.count_ones() >= SERVER_PORT_BITS
        };
        let mut counters = self.counters;
        counters.retain(|counter| counter.connections > 0 && !is_a_server(counter));
        counters
    }
}

/// Clears the fields in which connections may differ and still be counted together.
fn counter_key(impact: Impact) -> Impact {
    match impact.verdict {
        Verdict::Blocked { .. } => Impact { client_port: 0, ..impact },
        // Suppose that a node's port 9120 talks to a peer's 27017, which is blocked only if the node is the client.
        // That is counted under 9120. If 9120 talks to many other ports too, the node is the server, and `finish`
        // drops the counter.
        Verdict::Unclear(Doubt::Direction) => {
            Impact { port: impact.port.and(Some(0)), other: None, peer: PeerKey::Many, ..impact }
        }
        Verdict::Unclear(_) => {
            Impact { client_port: 0, other: None, peer: PeerKey::Many, ..impact }
        }
    }
}
