//! Counts connections by pool, peer and port, in memory that is bounded whatever the logs hold.

use std::hash::BuildHasher;
use std::net::IpAddr;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};

use super::hosts::Hosts;
use super::record::TCP;
use crate::model::Direction;
use crate::report::flows::Doubt;
use crate::report::inventory::ClassId;

/// Past this many connections each further record counts as one, and past this many peers each further
/// connection counts as a peer.
const MOST_REMEMBERED: usize = 3_500_000;
/// More peers than this on one port are a crowd, which no list of addresses should admit.
const MOST_PEERS: u64 = 32;
/// Past this many counters, further ports share one.
const MOST_COUNTERS: usize = 100_000;
/// A TCP port that has met about 30 different ports is a server's. To count those in little memory, each sets
/// one of 64 bits by its hash, and 30 set about this many.
const BITS_OF_A_SERVER: u32 = 24;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Verdict {
    Blocked { is_held: bool },
    Unclear(Doubt),
}

/// A connection that the plan would block, or might, as seen from one of its ends.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cut {
    pub verdict: Verdict,
    pub class: ClassId,
    /// If not, that end has gone, and the class is one that it may have had.
    pub is_class_known: bool,
    pub other: Option<ClassId>,
    pub direction: Direction,
    pub protocol: u8,
    /// The server's. `None` for all those that there was no room to count apart.
    pub port: Option<u16>,
    pub client_port: u16,
    pub far: Far,
    /// Whether this end's groups block it, and whether the other's do.
    pub stops: [bool; 2],
}

/// The other end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Far {
    Address(IpAddr),
    Pool,
    /// Any address that is not counted by itself.
    Many,
}

pub struct Sighting {
    /// The same for all its records.
    pub connection: u64,
    /// `None` if the plan leaves it alone.
    pub cut: Option<Cut>,
    /// The record shows who began it.
    pub is_certain: bool,
    pub time: u32,
}

pub struct Counter {
    /// The first connection that it counted.
    pub cut: Cut,
    pub connections: u64,
    pub last_seen: u32,
    pub is_certain: bool,
    pub crowd: Option<Crowd>,
    /// A bit for each server port that it has counted, by a hash.
    ports: u64,
}

/// The addresses that are blocked on one port.
#[derive(Clone, Copy)]
pub struct Crowd {
    pub peers: u64,
    pub first: IpAddr,
    pub last: IpAddr,
}

#[derive(Default)]
pub struct Tally {
    counters: Vec<Counter>,
    positions: HashMap<Cut, u32>,
    /// Where each is counted, if anywhere, and whether it is known who began it.
    connections: HashMap<u64, (u32, bool)>,
    crowds: HashMap<CrowdKey, Crowd>,
    /// A hash of each crowd and address.
    peers: HashSet<u64>,
}

type CrowdKey = (Verdict, ClassId, Direction, u8, Option<u16>, bool);

const NOWHERE: u32 = u32::MAX;

impl Tally {
    pub fn add(&mut self, hosts: &Hosts<'_>, sighting: &Sighting) {
        let Sighting { connection, cut, is_certain, time } = *sighting;
        let earlier = self.connections.get(&connection).copied();
        let position = match earlier {
            Some((position, was_certain)) if !self.overrules(sighting, position, was_certain) => {
                position
            }
            _ => {
                if let Some(counter) =
                    earlier.and_then(|(guessed, _)| self.counters.get_mut(guessed as usize))
                {
                    counter.connections -= 1;
                }
                let position = cut.map_or(NOWHERE, |cut| self.count(hosts, cut));
                if earlier.is_some() || self.connections.len() < MOST_REMEMBERED {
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

    /// A SYN overrules a guess. Among equals, the weightier verdict counts, as the other end's record may know more.
    fn overrules(&self, sighting: &Sighting, position: u32, was_certain: bool) -> bool {
        let weight = |cut: Option<Cut>| cut.map(|cut| std::cmp::Reverse(cut.verdict));
        let earlier = self.counters.get(position as usize).map(|counter| counter.cut);
        (sighting.is_certain, weight(sighting.cut)) > (was_certain, weight(earlier))
    }

    fn count(&mut self, hosts: &Hosts<'_>, mut cut: Cut) -> u32 {
        let is_full = self.counters.len() >= MOST_COUNTERS;
        if is_full && !self.positions.contains_key(&key(cut)) {
            (cut.port, cut.client_port, cut.far, cut.other) = (None, 0, Far::Many, None);
        }
        let crowd = self.join_crowd(hosts, cut).filter(|crowd| crowd.peers > MOST_PEERS);
        let port_bit = 1 << (FixedState::default().hash_one(cut.port) % 64);
        let mut key = key(cut);
        if let Some(crowd) = crowd {
            // A crowd has one family, so its key keeps an address of that.
            let family =
                if crowd.first.is_ipv6() { IpAddr::from([0; 16]) } else { IpAddr::from([0; 4]) };
            key = Cut {
                class: hosts.first_alike(cut.class),
                other: None,
                far: Far::Address(family),
                stops: [false; 2],
                ..key
            };
        }
        let position = *self.positions.entry(key).or_insert_with(|| {
            self.counters.push(Counter {
                cut,
                connections: 0,
                last_seen: 0,
                is_certain: false,
                crowd: None,
                ports: 0,
            });
            u32::try_from(self.counters.len() - 1).unwrap_or(NOWHERE)
        });
        let counter = &mut self.counters[position as usize];
        counter.connections += 1;
        counter.ports |= port_bit;
        counter.crowd = crowd;
        position
    }

    fn join_crowd(&mut self, hosts: &Hosts<'_>, cut: Cut) -> Option<Crowd> {
        let (Verdict::Blocked { .. }, Far::Address(address)) = (cut.verdict, cut.far) else {
            return None;
        };
        let key = (
            cut.verdict,
            hosts.first_alike(cut.class),
            cut.direction,
            cut.protocol,
            cut.port,
            address.is_ipv6(),
        );
        let crowd =
            self.crowds.entry(key).or_insert(Crowd { peers: 0, first: address, last: address });
        let peer = FixedState::default().hash_one((key, address));
        let is_new = if self.peers.len() < MOST_REMEMBERED {
            self.peers.insert(peer)
        } else {
            !self.peers.contains(&peer)
        };
        *crowd = Crowd {
            peers: crowd.peers + u64::from(is_new),
            first: crowd.first.min(address),
            last: crowd.last.max(address),
        };
        Some(*crowd)
    }

    pub fn finish(self) -> Vec<Counter> {
        let is_a_server = |counter: &Counter| {
            counter.cut.verdict == Verdict::Unclear(Doubt::Direction)
                && counter.cut.protocol == TCP
                && counter.ports.count_ones() >= BITS_OF_A_SERVER
        };
        let mut counters = self.counters;
        counters.retain(|counter| counter.connections > 0 && !is_a_server(counter));
        counters
    }
}

/// What connections must share to be counted together.
fn key(cut: Cut) -> Cut {
    match cut.verdict {
        Verdict::Blocked { .. } => Cut { client_port: 0, ..cut },
        // A node's port 9120 talks to a peer's 27017, and that is blocked only if the node is the client. It is counted
        // under 9120. If 9120 meets many other ports too, the node is the server after all, and the doubt is settled.
        Verdict::Unclear(Doubt::Direction) => {
            Cut { port: cut.port.and(Some(0)), other: None, far: Far::Many, ..cut }
        }
        Verdict::Unclear(_) => Cut { client_port: 0, other: None, far: Far::Many, ..cut },
    }
}
