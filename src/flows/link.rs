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

use super::connection::Connection;
use super::gates::{ByPacket, ForAddresses, Marks};
use super::hosts::{Hosts, LoggedEnd};
use super::tally::{Cut, Far, Sighting, Verdict};
use crate::model::Direction;
use crate::reach::Packets;
use crate::report::flows::Doubt;
use crate::report::inventory::{ClassId, VpcId};

/// Reserved for experiments, so only a rule for all traffic allows it.
const UNUSED_PROTOCOL: u8 = 253;
const NFS: u16 = 2049;

/// The rules between the end that a record was logged at, *here*, and the other.
pub struct Link<'i> {
    ends: [LoggedEnd; 2],
    /// For each end, and then for its ingress and egress. An end that has gone may have had any of several.
    rules: [[Vec<EndRules<'i>>; 2]; 2],
}

struct EndRules<'i> {
    end: usize,
    class: ClassId,
    for_addresses: &'i ForAddresses,
    for_the_others_groups: ByPacket,
}

pub struct Judgement {
    /// Today's rules are known to allow the connection.
    pub is_explained: bool,
    /// `None` if the record has no bearing on the report.
    pub sighting: Option<Sighting>,
}

/// The connection as it would be if one of its ends had begun it.
#[derive(Clone, Copy, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
struct Way<'l> {
    /// Today's rules are known to allow it.
    passes: bool,
    /// They do if an end that is not known carried the right group.
    may_pass: bool,
    /// They do, or the peer is of a kind that can have carried that group: a machine that has gone, or for an
    /// outsider's group one beyond the VPC.
    accounts_for_the_record: bool,
    /// At which ends the rules would stop it.
    stops: [bool; 2],
    /// The plan's own changes leave it alone, so only held or paused writes could stop it.
    survives_the_plan: bool,
    /// It could depend on one of these rules that goes.
    at_risk: Option<&'l EndRules<'l>>,
    /// It is ICMP, and these rules lose some type of that.
    other_icmp_at_risk: Option<&'l EndRules<'l>>,
}

impl<'i> Link<'i> {
    pub fn new(hosts: &'i Hosts<'i>, ends: [LoggedEnd; 2]) -> Self {
        let rules = |end: usize, direction| {
            let mut distinct = BTreeMap::new();
            for class in hosts.classes_of(ends[end], direction) {
                let gate = hosts.gate(class, direction);
                let for_groups = match ends[1 - end] {
                    LoggedEnd::Known(other) => {
                        gate.for_groups(&hosts.inventory.classes[other].groups)
                    }
                    LoggedEnd::Gone(_) | LoggedEnd::Outside => ByPacket::default(),
                };
                distinct.entry((&gate.for_addresses, for_groups)).or_insert(class);
            }
            let rules =
                distinct.into_iter().map(|((for_addresses, for_the_others_groups), class)| {
                    EndRules { end, class, for_addresses, for_the_others_groups }
                });
            rules.collect()
        };
        Self {
            ends,
            rules: [0, 1].map(|end| Direction::BOTH.map(|direction| rules(end, direction))),
        }
    }

    pub fn judge(&self, hosts: &Hosts<'_>, connection: &Connection<'_>, vpc: VpcId) -> Judgement {
        let shown = connection.client_by_flags();
        let way = |client| self.way(hosts, connection, client, connection.packet(client));
        let is_possible = |client| shown == Some(client) || connection.may_be_client(client);
        let mut ways = [Way::default(); 2];
        for client in (0..2).filter(|client| is_possible(*client)) {
            ways[client] = way(client);
        }
        // The ports make the other way most unlikely, but the record was accepted, so one of the two has passed.
        if !ways[0].accounts_for_the_record && !ways[1].accounts_for_the_record {
            ways = [way(0), way(1)];
        }
        let is_explained =
            shown.map_or(ways[0].passes || ways[1].passes, |client| ways[client].passes);
        if ways.iter().all(|way| way.at_risk.or(way.other_icmp_at_risk).is_none()) {
            return Judgement { is_explained, sighting: None };
        }

        let guessed = || self.guess(hosts, connection, &ways);
        let cut = match shown {
            Some(client) => self.cut(hosts, connection, client, ways[client]),
            None => guessed(),
        };
        // A SYN that clears a connection matters only if it corrects a guess from its other records.
        if cut.is_none() && (shown.is_none() || guessed().is_none()) {
            return Judgement { is_explained, sighting: None };
        }
        let (is_certain, time) = (shown.is_some(), connection.record.time);
        let sighting = Sighting { connection: connection.id(vpc), cut, is_certain, time };
        Judgement { is_explained, sighting: Some(sighting) }
    }

    fn way(
        &self,
        hosts: &Hosts<'_>,
        connection: &Connection<'_>,
        client: usize,
        packet: u32,
    ) -> Way<'_> {
        let mut way = Way {
            passes: true,
            may_pass: true,
            accounts_for_the_record: true,
            survives_the_plan: true,
            ..Way::default()
        };
        for end in 0..2 {
            let (direction, address) = (direction_at(end, client), connection.addresses[1 - end]);
            for rules in &self.rules[end][direction as usize] {
                let mut marks = rules.for_addresses.get(address, packet)
                    | rules.for_the_others_groups.get(packet);
                // A load balancer can keep a client's public address, so that says nothing on ingress.
                let has_no_unknown_group = || match self.ends[1 - end] {
                    LoggedEnd::Known(_) => true,
                    LoggedEnd::Gone(_) => false,
                    LoggedEnd::Outside => {
                        direction == Direction::Egress && hosts.is_public(address)
                    }
                };
                if marks.has(Marks::FOR_A_GROUP) && has_no_unknown_group() {
                    marks = marks.without_groups();
                }
                if !marks.stays() && (marks.has(Marks::NOW) || marks.has(Marks::GOES_FOR_A_GROUP)) {
                    way.at_risk.get_or_insert(rules);
                }
                if marks.has(Marks::SOME_ICMP_GOES) {
                    way.other_icmp_at_risk.get_or_insert(rules);
                }
                if matches!(self.ends[end], LoggedEnd::Known(_)) {
                    way.passes &= marks.has(Marks::NOW);
                    way.may_pass &= marks.has(Marks::NOW) || marks.has(Marks::FOR_A_GROUP);
                    way.accounts_for_the_record &= marks.has(Marks::NOW)
                        || match self.ends[1 - end] {
                            LoggedEnd::Known(_) => false,
                            LoggedEnd::Gone(_) => marks.has(Marks::FOR_A_GROUP),
                            LoggedEnd::Outside => marks.has(Marks::FOR_AN_OUTSIDERS_GROUP),
                        };
                    way.stops[end] = !marks.stays();
                    way.survives_the_plan &= marks.stays_while_held();
                }
            }
        }
        way.passes &= matches!(self.ends[0], LoggedEnd::Known(_));
        way.at_risk = way.at_risk.filter(|_| way.may_pass);
        way
    }

    /// The verdict on a record that does not say who began the connection.
    fn guess(
        &self,
        hosts: &Hosts<'_>,
        connection: &Connection<'_>,
        ways: &[Way<'_>; 2],
    ) -> Option<Cut> {
        let likelier = match [0, 1].map(|client| connection.may_be_client(client)) {
            [true, false] => 0,
            [false, true] => 1,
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
        connection: &Connection<'_>,
        client: usize,
        way: Way<'_>,
    ) -> impl Ord + use<> {
        let (record, port) = (connection.record, connection.ports[1 - client]);
        let passes = |way: Way<'_>| {
            if self.ends.iter().any(|it| matches!(it, LoggedEnd::Gone(_))) {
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
        connection: &Connection<'_>,
        client: usize,
        way: Way<'_>,
    ) -> Option<Cut> {
        let rules = way.at_risk.or(way.other_icmp_at_risk)?;
        let (class, end, verdict) = match (self.ends, (rules.class, rules.end)) {
            ([LoggedEnd::Known(here), there], _) if way.is_cut() => {
                let (class, end) = reported_end(hosts, here, there, client, way);
                (class, end, Verdict::Blocked { is_held: way.survives_the_plan })
            }
            (_, (class, end)) if way.at_risk.is_none() => {
                (class, end, Verdict::Unclear(Doubt::IcmpType))
            }
            (_, (class, end)) if self.ends[end] == LoggedEnd::Known(class) => {
                (class, end, Verdict::Unclear(Doubt::UnknownPeer))
            }
            (_, (class, end)) => (class, end, Verdict::Unclear(Doubt::MachineGone)),
        };
        let other =
            if let LoggedEnd::Known(other) = self.ends[1 - end] { Some(other) } else { None };
        // Nodes and pods come and go, so their pool stands for them.
        let is_a_pool = other.is_some_and(|other| hosts.inventory.classes[other].who.is_a_pool());
        Some(Cut {
            verdict,
            class,
            is_class_known: self.ends[end] == LoggedEnd::Known(class),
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
    there: LoggedEnd,
    client: usize,
    way: Way<'_>,
) -> (ClassId, usize) {
    let LoggedEnd::Known(there) = there else { return (here, 0) };
    let rank = |class: ClassId, end: usize| {
        (hosts.inventory.classes[class].who.is_a_pool(), way.stops[end], end == client)
    };
    if rank(there, 1) > rank(here, 0) { (there, 1) } else { (here, 0) }
}

fn direction_at(end: usize, client: usize) -> Direction {
    if end == client { Direction::Egress } else { Direction::Ingress }
}

impl Way<'_> {
    fn is_cut(self) -> bool {
        self.passes && self.stops != [false; 2]
    }
}
