//! Of which connection a record is, and whether the plan blocks it.

use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::sync::Mutex;

use foldhash::HashMap;
use foldhash::quality::FixedState;

use super::hosts::{ClassId, Gate, Hosts};
use super::record::{Line, Record};
use super::tally::{Cut, Sighting, Tally};
use crate::model::Direction;
use crate::reach::Packets;
use crate::report::flows::Counts;

/// So many sightings share one turn at the tally's lock.
const BATCH: usize = 4096;
const SYN: u16 = 2;
const ACK: u16 = 16;
/// Reserved for experiments, so only a rule for all traffic allows it.
const UNUSED_PROTOCOL: u8 = 253;

/// One thread's.
pub struct Judge<'a> {
    hosts: &'a Hosts<'a>,
    tally: &'a Mutex<Tally>,
    /// For an interface and the other end: its own egress and ingress, and then the other's.
    gates: HashMap<(ClassId, Option<ClassId>), Vec<Gate>>,
    sightings: Vec<Sighting>,
    has_records: Vec<bool>,
}

/// A connection as it would be if one of its ends began it.
#[derive(Clone, Copy)]
struct Way<'a> {
    /// At the interface of the record, and at the other end.
    gates: [Option<&'a [Packets; 2]>; 2],
    protocol: u8,
    port: u16,
    client_port: u16,
}

impl<'a> Judge<'a> {
    pub fn new(hosts: &'a Hosts<'a>, tally: &'a Mutex<Tally>) -> Self {
        Self {
            hosts,
            tally,
            gates: HashMap::default(),
            sightings: Vec::new(),
            has_records: vec![false; hosts.class_count()],
        }
    }

    pub fn take(&mut self, line: &Line<'_>, counts: &mut Counts) {
        counts.records += 1;
        let record = match line {
            Line::Accepted(record) => record,
            Line::Nothing => return,
            Line::Skipped => return counts.skipped += 1,
            Line::Elsewhere => return counts.unattributed += 1,
        };
        let host = self.hosts.host(record.interface).or_else(|| self.hosts.host(record.instance));
        let Some(host) = host.filter(|it| it.is_the_clusters) else {
            counts.gone += u64::from(host.is_none());
            return counts.unattributed += 1;
        };
        let by_address =
            || (0..2).find(|end| host.has(record.logged[*end]) || host.has(record.addresses[*end]));
        let Some(here) = record.is_outgoing.map(|it| usize::from(!it)).or_else(by_address) else {
            // The address has since moved to another interface.
            counts.gone += 1;
            return counts.unattributed += 1;
        };
        counts.judged += 1;
        self.has_records[host.class as usize] = true;
        self.judge(record, here, host.class, self.hosts.near(host, record.addresses[1 - here]));
    }

    /// `here` is the interface's place in the record: 0 for the source.
    fn judge(&mut self, record: &Record<'_>, here: usize, class: ClassId, other: Option<ClassId>) {
        let hosts = self.hosts;
        let gates = self.gates.entry((class, other)).or_insert_with(|| {
            let ends = [(class, other)].into_iter().chain(other.map(|it| (it, Some(class))));
            ends.flat_map(|(end, other)| {
                [Direction::Egress, Direction::Ingress].map(|way| hosts.gate(end, way, other))
            })
            .collect()
        });
        let (ours, theirs) = (record.addresses[here], record.addresses[1 - here]);
        let way = |is_inbound: usize| {
            let client = here ^ is_inbound;
            // A log gives no ICMP type, and an echo request is the kind that begins something.
            let port = match record.protocol {
                1 => 8 << 8,
                58 => 128 << 8,
                _ => record.ports[1 - client],
            };
            Way {
                gates: [
                    gates[is_inbound].get(theirs),
                    gates.get(3 - is_inbound).and_then(|it| it.get(ours)),
                ],
                protocol: record.protocol,
                port,
                client_port: record.ports[client],
            }
        };
        let ways = [way(0), way(1)];
        let closing = ways.map(Way::closing);
        if closing == [[false; 2]; 2] {
            return;
        }
        let (outward, inward) = (ways[0].likelihood(), ways[1].likelihood());
        let guess = if outward == inward { here } else { usize::from(inward > outward) };
        let shown = (record.protocol == 6 && record.flags & SYN != 0)
            .then(|| here ^ usize::from(record.flags & ACK != 0));
        let is_inbound = shown.unwrap_or(guess);
        let cut = (closing[is_inbound] != [false; 2]).then(|| {
            let direction = if is_inbound == 1 { Direction::Ingress } else { Direction::Egress };
            let port = if matches!(record.protocol, 6 | 17) { ways[is_inbound].port } else { 0 };
            Cut {
                class,
                other,
                direction,
                protocol: record.protocol,
                port,
                address: theirs,
                closes: closing[is_inbound],
            }
            .as_reported(hosts, ours)
        });
        // One that is not blocked matters only where it corrects a guess from another of its records.
        if cut.is_some() || is_inbound != guess {
            let mut ends = [0, 1].map(|end| (record.addresses[end], record.ports[end]));
            ends.sort();
            let connection =
                FixedState::default().hash_one((ends, record.protocol, hosts.class(class).cluster));
            self.sightings.push(Sighting {
                connection,
                cut,
                is_certain: shown.is_some(),
                time: record.time,
            });
            if self.sightings.len() >= BATCH {
                self.hand_in();
            }
        }
    }

    fn hand_in(&mut self) {
        let mut tally = self.tally.lock().expect("no reader has panicked");
        self.sightings.drain(..).for_each(|it| tally.add(it));
    }

    /// Gives the classes that had a record.
    pub fn finish(mut self) -> Vec<ClassId> {
        self.hand_in();
        (0..).zip(self.has_records).filter_map(|(id, has)| has.then_some(id)).collect()
    }
}

impl Way<'_> {
    fn passes_now(self, protocol: u8, port: u16) -> bool {
        self.gates.iter().flatten().all(|it| it[0].has(protocol, port))
    }

    /// At which of the two ends it passes now and would not.
    fn closing(self) -> [bool; 2] {
        let stops =
            self.gates.map(|gate| gate.is_some_and(|it| !it[1].has(self.protocol, self.port)));
        if stops != [false; 2] && self.passes_now(self.protocol, self.port) {
            stops
        } else {
            [false; 2]
        }
    }

    /// Without a SYN, the ports and the rules are all there is to tell a request from a reply.
    fn likelihood(self) -> impl Ord + use<> {
        const NFS: u16 = 2049;
        let has_ports = matches!(self.protocol, 6 | 17);
        let is_plausible = !has_ports || self.port < 32768 || self.client_port >= 1024;
        let passes = self.passes_now(self.protocol, self.port);
        let (protocol, port) =
            if has_ports { (self.protocol, self.client_port) } else { (UNUSED_PROTOCOL, 0) };
        let is_opened_on_purpose = passes && !self.passes_now(protocol, port);
        // NFS's clients send from low ports.
        (is_plausible, passes, is_opened_on_purpose, self.port == NFS, Reverse(self.port))
    }
}
