//! Whether the plan blocks the connection that a record is of, or might.
//!
//! A record does not always say which end began its connection, so both ways are judged. The verdict is, in
//! this order:
//!
//! 1. *Blocked*, if the likelier way passes now and would not.
//! 2. A doubt, if that way could depend on a rule that goes, and one of its ends is not known.
//! 3. A doubt about the direction, if either holds for the other way, and the log leaves that way open.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::net::IpAddr;
use std::sync::Mutex;

use foldhash::HashMap;
use foldhash::quality::FixedState;

use super::gates::{ByPacket, ForAddresses, Marks};
use super::hosts::{Hosts, Party};
use super::record::{ICMP, ICMPV6, Line, Record, TCP};
use super::tally::{Cut, Far, Sighting, Tally, Verdict};
use crate::model::Direction;
use crate::reach::Packets;
use crate::report::flows::{Counts, Doubt};
use crate::report::inventory::{ClassId, VpcId};

/// So many sightings share one turn at the tally's lock.
const BATCH: usize = 4096;
/// Reserved for experiments, so only a rule for all traffic allows it.
const UNUSED_PROTOCOL: u8 = 253;
const NFS: u16 = 2049;

/// One thread's.
pub struct Judge<'i> {
    hosts: &'i Hosts<'i>,
    tally: &'i Mutex<Tally>,
    links: HashMap<[Party; 2], Link<'i>>,
    sightings: Vec<Sighting>,
    has_records: Vec<bool>,
}

/// The rules between the end that a record was logged at, *here*, and the other.
struct Link<'i> {
    parties: [Party; 2],
    /// For each end, and then for its ingress and egress. An end that has gone may have had any of several.
    rules: [[Vec<EndRules<'i>>; 2]; 2],
}

struct EndRules<'i> {
    class: ClassId,
    for_addresses: &'i ForAddresses,
    for_the_others_groups: ByPacket,
}

/// A record's connection, with the end that it was logged at first.
#[derive(Clone, Copy)]
struct Connection<'r> {
    record: &'r Record<'r>,
    addresses: [IpAddr; 2],
    ports: [u16; 2],
    /// The end that sent the record's packets.
    sender: usize,
}

/// The connection as it would be if one of its ends had begun it.
#[derive(Clone, Copy, Default)]
struct Way {
    /// Today's rules are known to allow it.
    passes: bool,
    /// They do if an end that is not known carried the right group.
    may_pass: bool,
    /// At which ends the rules would stop it.
    stops: [bool; 2],
    /// Only held or paused writes would stop it.
    is_held: bool,
    /// It could depend on a rule of this class that goes, at this end.
    at_risk: Option<(ClassId, usize)>,
}

impl<'i> Judge<'i> {
    pub fn new(hosts: &'i Hosts<'i>, tally: &'i Mutex<Tally>) -> Self {
        let has_records = vec![false; hosts.inventory.classes.len()];
        Self { hosts, tally, links: HashMap::default(), sightings: Vec::new(), has_records }
    }

    pub fn take(&mut self, line: &Line<'_>, counts: &mut Counts) {
        counts.records += 1;
        let record = match line {
            Line::Accepted(record) => record,
            Line::Nothing => return,
            Line::Skipped => return counts.skipped += 1,
            Line::Elsewhere => return counts.unattributed += 1,
        };
        let hosts = self.hosts;
        let host = hosts.host(record.interface).or_else(|| hosts.host(record.instance));
        let here = host.and_then(|host| {
            let is_here = |end: &usize| {
                host.addresses.has(record.logged[*end])
                    || host.addresses.has(record.addresses[*end])
            };
            Some((host.class, record.logged_at().or_else(|| (0..2).find(is_here))?))
        });
        let Some((class, here)) = here else {
            counts.gone += 1;
            counts.unattributed += 1;
            return (0..hosts.vpc_count()).for_each(|vpc| self.of_a_gone_interface(record, vpc));
        };

        let (vpc, connection) = (hosts.inventory.classes[class].vpc, Connection::of(record, here));
        let parties = [Party::Known(class), hosts.at(vpc, connection.addresses[1])];
        let is_explained = self.judge(connection, parties);
        if !is_explained && matches!(parties[1], Party::Known(_)) {
            // The address may have been another machine's at the time.
            self.judge(connection, [parties[0], Party::Gone(vpc)]);
        }
        self.has_records[class] = true;
        if parties.iter().any(|party| hosts.is_the_clusters(*party)) {
            counts.judged += 1;
            counts.unexplained += u64::from(!is_explained);
        } else {
            counts.unattributed += 1;
        }
    }

    /// The record's interface is not there now, or has lost the address.
    fn of_a_gone_interface(&mut self, record: &Record<'_>, vpc: VpcId) {
        let parties = record.addresses.map(|address| self.hosts.at(vpc, address));
        for here in 0..2 {
            let may_be_here = match (record.logged_at(), parties[here]) {
                (_, Party::Outside)
                    if self.hosts.at(vpc, record.logged[here]) == Party::Outside =>
                {
                    false
                }
                (Some(end), _) => end == here,
                // Its address may have gone to another machine since.
                (None, Party::Known(_)) => parties[1 - here] != Party::Gone(vpc),
                (None, _) => true,
            };
            if may_be_here {
                self.judge(Connection::of(record, here), [Party::Gone(vpc), parties[1 - here]]);
            }
        }
    }

    /// Gives whether today's rules explain the record.
    fn judge(&mut self, connection: Connection<'_>, parties: [Party; 2]) -> bool {
        let hosts = self.hosts;
        let link = self.links.entry(parties).or_insert_with(|| Link::new(hosts, parties));
        let shown = connection.client_by_flags();
        let ways = [0, 1].map(|client| {
            let is_ruled_out = shown != Some(client) && !connection.may_be_client(client);
            if is_ruled_out {
                Way::default()
            } else {
                link.way(hosts, connection, client, connection.packet(client))
            }
        });
        let is_explained =
            shown.map_or(ways[0].passes || ways[1].passes, |client| ways[client].passes);
        if ways.iter().all(|way| !way.is_cut() && way.at_risk.is_none()) {
            return is_explained;
        }

        let guessed = || link.guess(hosts, connection, &ways);
        let cut = match shown {
            Some(client) => link.cut(hosts, connection, client, ways[client]),
            None => guessed(),
        };
        // A SYN that clears a connection matters only if it corrects a guess from its other records.
        if cut.is_some() || (shown.is_some() && guessed().is_some()) {
            let class = link.rules.iter().flatten().flatten().next().map_or(0, |it| it.class);
            let connection_id = connection.id(hosts.inventory.classes[class].vpc);
            let (is_certain, time) = (shown.is_some(), connection.record.time);
            self.sightings.push(Sighting { connection: connection_id, cut, is_certain, time });
            if self.sightings.len() >= BATCH {
                self.hand_in();
            }
        }
        is_explained
    }

    fn hand_in(&mut self) {
        let mut tally = self.tally.lock().expect("no reader has panicked");
        self.sightings.drain(..).for_each(|it| tally.add(self.hosts, &it));
    }

    /// Gives the classes that had a record.
    pub fn finish(mut self) -> Vec<ClassId> {
        self.hand_in();
        (0..).zip(self.has_records).filter_map(|(id, has)| has.then_some(id)).collect()
    }
}

impl<'i> Link<'i> {
    fn new(hosts: &'i Hosts<'i>, parties: [Party; 2]) -> Self {
        let rules = |end: usize, direction| {
            let mut distinct = BTreeMap::new();
            for class in hosts.classes_of(parties[end], direction) {
                let gate = hosts.gate(class, direction);
                let for_groups = match parties[1 - end] {
                    Party::Known(other) => gate.for_groups(&hosts.inventory.classes[other].groups),
                    Party::Gone(_) | Party::Outside => ByPacket::default(),
                };
                distinct.entry((&gate.for_addresses, for_groups)).or_insert(class);
            }
            let rules =
                distinct.into_iter().map(|((for_addresses, for_the_others_groups), class)| {
                    EndRules { class, for_addresses, for_the_others_groups }
                });
            rules.collect()
        };
        Self {
            parties,
            rules: [0, 1].map(|end| Direction::BOTH.map(|direction| rules(end, direction))),
        }
    }

    fn way(
        &self,
        hosts: &Hosts<'_>,
        connection: Connection<'_>,
        client: usize,
        packet: u32,
    ) -> Way {
        let mut way = Way { passes: true, may_pass: true, is_held: true, ..Way::default() };
        for end in 0..2 {
            let (direction, address) = (direction_at(end, client), connection.addresses[1 - end]);
            for rules in &self.rules[end][direction as usize] {
                let mut marks = rules.for_addresses.get(address, packet)
                    | rules.for_the_others_groups.get(packet);
                // A load balancer can keep a client's public address, so that says nothing on ingress.
                let has_no_unknown_group = || match self.parties[1 - end] {
                    Party::Known(_) => true,
                    Party::Gone(_) => false,
                    Party::Outside => direction == Direction::Egress && hosts.is_public(address),
                };
                if marks.has(Marks::FOR_A_GROUP) && has_no_unknown_group() {
                    marks = marks.without_groups();
                }
                if !marks.stays() && (marks.has(Marks::NOW) || marks.has(Marks::GOES_FOR_A_GROUP)) {
                    way.at_risk.get_or_insert((rules.class, end));
                }
                if matches!(self.parties[end], Party::Known(_)) {
                    way.passes &= marks.has(Marks::NOW);
                    way.may_pass &= marks.has(Marks::NOW) || marks.has(Marks::FOR_A_GROUP);
                    way.stops[end] = !marks.stays();
                    way.is_held &= marks.stays_while_held();
                }
            }
        }
        way.passes &= matches!(self.parties[0], Party::Known(_));
        way.at_risk = way.at_risk.filter(|_| way.may_pass);
        way
    }

    /// The verdict on a record that does not say who began the connection.
    fn guess(&self, hosts: &Hosts<'_>, connection: Connection<'_>, ways: &[Way; 2]) -> Option<Cut> {
        let likelier = match [0, 1].map(|client| connection.may_be_client(client)) {
            [true, false] => return self.cut(hosts, connection, 0, ways[0]),
            [false, true] => return self.cut(hosts, connection, 1, ways[1]),
            _ => (0..2)
                .max_by_key(|client| self.likelihood(hosts, connection, *client, ways[*client]))?,
        };
        self.cut(hosts, connection, likelier, ways[likelier]).or_else(|| {
            let cut = self.cut(hosts, connection, 1 - likelier, ways[1 - likelier])?;
            Some(Cut { verdict: Verdict::Unclear(Doubt::Direction), ..cut })
        })
    }

    /// Without a SYN, the rules and the ports are all there is to tell a request from a reply.
    fn likelihood(
        &self,
        hosts: &Hosts<'_>,
        connection: Connection<'_>,
        client: usize,
        way: Way,
    ) -> impl Ord + use<> {
        let (record, port) = (connection.record, connection.ports[1 - client]);
        let passes = |way: Way| {
            if self.parties.iter().any(|it| matches!(it, Party::Gone(_))) {
                way.may_pass
            } else {
                way.passes
            }
        };
        let any_other_packet = if record.has_ports() {
            Packets::number(record.protocol, connection.ports[client])
        } else {
            Packets::number(UNUSED_PROTOCOL, 0)
        };
        let is_opened_on_purpose =
            passes(way) && !passes(self.way(hosts, connection, client, any_other_packet));
        // NFS's clients send from low ports.
        (passes(way), is_opened_on_purpose, port == NFS, Reverse(port), client == connection.sender)
    }

    /// The verdict if this end began the connection. `None` if the plan leaves it alone.
    fn cut(
        &self,
        hosts: &Hosts<'_>,
        connection: Connection<'_>,
        client: usize,
        way: Way,
    ) -> Option<Cut> {
        let (class, end, verdict) = match (self.parties, way.at_risk?) {
            ([Party::Known(here), there], _) if way.is_cut() => {
                let (class, end) = reported_end(hosts, here, there, client, way);
                (class, end, Verdict::Blocked { is_held: way.is_held })
            }
            (_, (class, end)) if self.parties[end] == Party::Known(class) => {
                (class, end, Verdict::Unclear(Doubt::UnknownPeer))
            }
            (_, (class, end)) => (class, end, Verdict::Unclear(Doubt::MachineGone)),
        };
        let other =
            if let Party::Known(other) = self.parties[1 - end] { Some(other) } else { None };
        // Nodes and pods come and go, so their pool stands for them.
        let is_a_pool = other.is_some_and(|other| hosts.inventory.classes[other].who.is_a_pool());
        Some(Cut {
            verdict,
            class,
            is_class_known: self.parties[end] == Party::Known(class),
            other,
            direction: direction_at(end, client),
            protocol: connection.record.protocol,
            port: Some(connection.ports[1 - client]),
            client_port: connection.ports[client],
            far: if is_a_pool { Far::Pool } else { Far::Address(connection.addresses[1 - end]) },
            stops: [way.stops[end], way.stops[1 - end]],
        })
    }
}

/// A blocked connection is reported from the side of a pool, and of two pools from the one that blocks it. So
/// the records of both its ends agree.
fn reported_end(
    hosts: &Hosts<'_>,
    here: ClassId,
    there: Party,
    client: usize,
    way: Way,
) -> (ClassId, usize) {
    let Party::Known(there) = there else { return (here, 0) };
    let rank = |class: ClassId, end: usize| {
        (hosts.inventory.classes[class].who.is_a_pool(), way.stops[end], end == client)
    };
    if rank(there, 1) > rank(here, 0) { (there, 1) } else { (here, 0) }
}

fn direction_at(end: usize, client: usize) -> Direction {
    if end == client { Direction::Egress } else { Direction::Ingress }
}

impl Way {
    fn is_cut(self) -> bool {
        self.passes && self.stops != [false; 2]
    }
}

impl<'r> Connection<'r> {
    /// `here` is 0 if the record was logged at its source.
    fn of(record: &'r Record<'r>, here: usize) -> Self {
        let order = [here, 1 - here];
        let (addresses, ports) =
            (order.map(|end| record.addresses[end]), order.map(|end| record.ports[end]));
        Self { record, addresses, ports, sender: here }
    }

    /// The packet that begins it. A log gives no ICMP type, and an echo request is the kind that begins something.
    fn packet(self, client: usize) -> u32 {
        let port = match self.record.protocol {
            ICMP => 8 << 8,
            ICMPV6 => 128 << 8,
            _ => self.ports[1 - client],
        };
        Packets::number(self.record.protocol, port)
    }

    /// A record has the flags of all its packets. It shows ACK only where that came with a SYN.
    fn client_by_flags(self) -> Option<usize> {
        const SYN: u16 = 2;
        const ACK: u16 = 16;
        let Record { protocol, flags, .. } = *self.record;
        (protocol == TCP && flags & SYN != 0).then(|| self.sender ^ usize::from(flags & ACK != 0))
    }

    /// A client's port can be anything from 1024 up, since NAT uses them all. Those of NFS and the like take
    /// one from 512 to 1023, to call a service below the ephemeral range.
    fn may_be_client(self, end: usize) -> bool {
        let (port, server_port) = (self.ports[end], self.ports[1 - end]);
        port >= 1024 || server_port < 1024 || (port >= 512 && server_port < 32768)
    }

    /// The same for all its records, in both directions and at both ends.
    fn id(self, vpc: VpcId) -> u64 {
        let mut ends = [0, 1].map(|end| (self.addresses[end], self.ports[end]));
        ends.sort();
        FixedState::default().hash_one((ends, self.record.protocol, vpc))
    }
}
