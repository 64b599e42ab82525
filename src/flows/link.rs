//! Judges whether the plan blocks a logged connection, by the rules at both of its ends.
//!
//! A record does not always say which end is the client, so there are two scenarios to judge. The verdict is
//! the first of these that applies:
//!
//! 1. *Blocked*: in the likelier scenario, the connection passes now and would not after the plan.
//! 2. *Unclear*: in that scenario it could depend on a rule that the plan removes, and one end is not known.
//! 3. *Unclear direction*: 1 or 2 holds in the other scenario, and the log does not rule that scenario out.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::connection::{BOTH_ENDS, Connection, LOCAL, REMOTE};
use super::hosts::{Hosts, LoggedEnd};
use super::rule_index::{ByPacket, Flags, ForAddresses};
use super::tally::{Impact, Observation, PeerKey, Verdict};
use crate::model::Direction;
use crate::reach::Packets;
use crate::report::flows::Doubt;
use crate::report::inventory::{ClassId, VpcId};

/// This protocol number is reserved for experiments, so only a rule for all traffic allows it.
const UNUSED_PROTOCOL: u8 = 253;
const NFS_PORT: u16 = 2049;

/// The rules that apply between two machines.
pub struct Link<'i> {
    /// The local end, and then the remote one.
    ends: [LoggedEnd; 2],
    /// Indexed by end, and then by direction. A known machine has one set of rules. One that no longer exists
    /// may have had any of several, and an end outside the VPC has none.
    rules: [[Vec<EndRules<'i>>; 2]; 2],
}

/// What one class of interfaces allows with the other end, in one direction.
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
    pub observation: Option<Observation>,
}

/// What the rules do to a connection, supposing that a given end is its client.
#[derive(Clone, Copy, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
struct Scenario<'l> {
    /// Today's rules are known to allow it.
    passes: bool,
    /// Today's rules allow it if an end that is not known carried the right group.
    may_pass: bool,
    /// Today's rules allow it, or allow it for a group that this kind of peer can have carried: any group for a
    /// machine that no longer exists, and an external group for a peer outside the VPC.
    is_plausible: bool,
    /// For each end, whether its rules would block the connection after the plan and its held writes.
    blocked_at: [bool; 2],
    /// The plan's own changes do not block it, so only held or paused writes could.
    survives_the_plan: bool,
    /// These rules lose something that the connection could depend on.
    at_risk: Option<&'l EndRules<'l>>,
    /// The connection is ICMP, and these rules lose some type of ICMP.
    other_icmp_at_risk: Option<&'l EndRules<'l>>,
}

impl<'i> Link<'i> {
    pub fn new(hosts: &'i Hosts<'i>, ends: [LoggedEnd; 2]) -> Self {
        let rules = |end: usize, direction| {
            // Classes with the same rules give the same verdict, so only the first of them is kept.
            let mut distinct = BTreeMap::new();
            for class in hosts.possible_classes(ends[end], direction) {
                let rule_index = hosts.rule_index(class, direction);
                let for_groups = match ends[1 - end] {
                    LoggedEnd::Known(other) => {
                        rule_index.for_groups(&hosts.inventory.classes[other].groups)
                    }
                    LoggedEnd::Gone(_) | LoggedEnd::Outside => ByPacket::default(),
                };
                distinct.entry((&rule_index.for_addresses, for_groups)).or_insert(class);
            }
            let rules =
                distinct.into_iter().map(|((for_addresses, for_the_others_groups), class)| {
                    EndRules { end, class, for_addresses, for_the_others_groups }
                });
            rules.collect()
        };
        Self {
            ends,
            rules: BOTH_ENDS.map(|end| Direction::BOTH.map(|direction| rules(end, direction))),
        }
    }

    pub fn judge(&self, hosts: &Hosts<'_>, connection: &Connection<'_>, vpc: VpcId) -> Judgement {
        let known_client = connection.client_by_flags();
        let scenario =
            |client| self.scenario(hosts, connection, client, connection.first_packet(client));
        let is_possible = |client| known_client == Some(client) || connection.may_be_client(client);
        let mut scenarios = [Scenario::default(); 2];
        for client in BOTH_ENDS.into_iter().filter(|client| is_possible(*client)) {
            scenarios[client] = scenario(client);
        }
        // The record was accepted, so the rules allowed it in one scenario. If none that the ports suggest fits,
        // judge both.
        if !scenarios[LOCAL].is_plausible && !scenarios[REMOTE].is_plausible {
            scenarios = BOTH_ENDS.map(scenario);
        }
        let is_explained = match known_client {
            Some(client) => scenarios[client].passes,
            None => scenarios.iter().any(|scenario| scenario.passes),
        };
        if scenarios
            .iter()
            .all(|scenario| scenario.at_risk.is_none() && scenario.other_icmp_at_risk.is_none())
        {
            return Judgement { is_explained, observation: None };
        }

        let guessed = || self.guess_impact(hosts, connection, &scenarios);
        let impact = match known_client {
            Some(client) => self.impact(hosts, connection, client, scenarios[client]),
            None => guessed(),
        };
        // A SYN that shows a connection to be unaffected matters only if it corrects a guess from the connection's
        // other records.
        if impact.is_none() && (known_client.is_none() || guessed().is_none()) {
            return Judgement { is_explained, observation: None };
        }
        let (is_certain, time) = (known_client.is_some(), connection.record.time);
        let observation = Observation { connection: connection.id(vpc), impact, is_certain, time };
        Judgement { is_explained, observation: Some(observation) }
    }

    /// Applies the rules of both ends to the packet with which `client` opens the connection.
    fn scenario(
        &self,
        hosts: &Hosts<'_>,
        connection: &Connection<'_>,
        client: usize,
        first_packet: u32,
    ) -> Scenario<'_> {
        let mut scenario = Scenario {
            passes: true,
            may_pass: true,
            is_plausible: true,
            survives_the_plan: true,
            ..Scenario::default()
        };
        for end in BOTH_ENDS {
            let (direction, address) = (direction_at(end, client), connection.addresses[1 - end]);
            for rules in &self.rules[end][direction as usize] {
                let mut flags = rules.for_addresses.get(address, first_packet)
                    | rules.for_the_others_groups.get(first_packet);
                // A load balancer can keep its client's public address, so on ingress a public peer may still stand
                // for a group.
                let has_no_unknown_group = || match self.ends[1 - end] {
                    LoggedEnd::Known(_) => true,
                    LoggedEnd::Gone(_) => false,
                    LoggedEnd::Outside => {
                        direction == Direction::Egress && hosts.is_public(address)
                    }
                };
                if flags.has(Flags::GROUP_RULE) && has_no_unknown_group() {
                    flags = flags.without_group_rules();
                }
                if !flags.stays_allowed()
                    && (flags.has(Flags::ALLOWED_NOW) || flags.has(Flags::GROUP_RULE_REMOVED))
                {
                    scenario.at_risk.get_or_insert(rules);
                }
                if flags.has(Flags::SOME_ICMP_REMOVED) {
                    scenario.other_icmp_at_risk.get_or_insert(rules);
                }
                if matches!(self.ends[end], LoggedEnd::Known(_)) {
                    scenario.passes &= flags.has(Flags::ALLOWED_NOW);
                    scenario.may_pass &=
                        flags.has(Flags::ALLOWED_NOW) || flags.has(Flags::GROUP_RULE);
                    scenario.is_plausible &= flags.has(Flags::ALLOWED_NOW)
                        || match self.ends[1 - end] {
                            LoggedEnd::Known(_) => false,
                            LoggedEnd::Gone(_) => flags.has(Flags::GROUP_RULE),
                            LoggedEnd::Outside => flags.has(Flags::EXTERNAL_GROUP_RULE),
                        };
                    scenario.blocked_at[end] = !flags.stays_allowed();
                    scenario.survives_the_plan &= flags.is_allowed_after_plan();
                }
            }
        }
        // The rules of a machine that no longer exists are not known.
        scenario.passes &= matches!(self.ends[LOCAL], LoggedEnd::Known(_));
        if !scenario.may_pass {
            scenario.at_risk = None;
        }
        scenario
    }

    /// Judges a record that does not say which end is the client.
    fn guess_impact(
        &self,
        hosts: &Hosts<'_>,
        connection: &Connection<'_>,
        scenarios: &[Scenario<'_>; 2],
    ) -> Option<Impact> {
        let likelier = match BOTH_ENDS.map(|client| connection.may_be_client(client)) {
            [true, false] => LOCAL,
            [false, true] => REMOTE,
            _ => BOTH_ENDS.into_iter().max_by_key(|client| {
                self.likelihood(hosts, connection, *client, scenarios[*client])
            })?,
        };
        self.impact(hosts, connection, likelier, scenarios[likelier]).or_else(|| {
            let impact = self.impact(hosts, connection, 1 - likelier, scenarios[1 - likelier])?;
            Some(Impact { verdict: Verdict::Unclear(Doubt::Direction), ..impact })
        })
    }

    /// Ranks a scenario: the greater value is the likelier. Without a SYN, only the rules and the ports can tell a
    /// request from a reply.
    fn likelihood(
        &self,
        hosts: &Hosts<'_>,
        connection: &Connection<'_>,
        client: usize,
        scenario: Scenario<'_>,
    ) -> impl Ord + use<> {
        let (record, server_port) = (connection.record, connection.ports[1 - client]);
        let passes = |scenario: Scenario<'_>| {
            if self.ends.iter().any(|end| matches!(end, LoggedEnd::Gone(_))) {
                scenario.may_pass
            } else {
                scenario.passes
            }
        };
        let any_other_packet = if record.has_ports() {
            Packets::number(record.protocol, connection.ports[client])
        } else {
            Packets::number(UNUSED_PROTOCOL, 0)
        };
        // A rule for this very port says more than a rule that allows any port.
        let is_opened_on_purpose =
            passes(scenario) && !passes(self.scenario(hosts, connection, client, any_other_packet));
        // The lower port is taken for the server's, except that NFS's clients send from ports below 2049.
        (
            passes(scenario),
            is_opened_on_purpose,
            server_port == NFS_PORT,
            Reverse(server_port),
            client == connection.sender,
        )
    }

    /// What the plan does to the connection if this end is the client. `None` if the plan does not affect it.
    fn impact(
        &self,
        hosts: &Hosts<'_>,
        connection: &Connection<'_>,
        client: usize,
        scenario: Scenario<'_>,
    ) -> Option<Impact> {
        let rules = scenario.at_risk.or(scenario.other_icmp_at_risk)?;
        let (mut class, mut end) = (rules.class, rules.end);
        let verdict = if let [LoggedEnd::Known(local), remote] = self.ends
            && scenario.becomes_blocked()
        {
            (class, end) = reported_end(hosts, local, remote, client, scenario);
            Verdict::Blocked { is_held: scenario.survives_the_plan }
        } else if scenario.at_risk.is_none() {
            Verdict::Unclear(Doubt::IcmpType)
        } else if self.ends[end] == LoggedEnd::Known(class) {
            Verdict::Unclear(Doubt::UnknownPeer)
        } else {
            Verdict::Unclear(Doubt::MachineGone)
        };
        let other =
            if let LoggedEnd::Known(other) = self.ends[1 - end] { Some(other) } else { None };
        // Nodes and pods come and go, so they are reported by their pool and not by their address.
        let is_a_pool =
            other.is_some_and(|other| hosts.inventory.classes[other].machine.is_a_pool());
        Some(Impact {
            verdict,
            class,
            is_class_known: self.ends[end] == LoggedEnd::Known(class),
            other,
            direction: direction_at(end, client),
            protocol: connection.record.protocol,
            port: Some(connection.ports[1 - client]),
            client_port: connection.ports[client],
            peer: if is_a_pool {
                PeerKey::Pool
            } else {
                PeerKey::Address(connection.addresses[1 - end])
            },
            blocked_at: [scenario.blocked_at[end], scenario.blocked_at[1 - end]],
        })
    }
}

/// Chooses the end from which a blocked connection is reported: a pool, then the end that blocks it, then the
/// client. The records from both ends thus give the same entry.
fn reported_end(
    hosts: &Hosts<'_>,
    local: ClassId,
    remote: LoggedEnd,
    client: usize,
    scenario: Scenario<'_>,
) -> (ClassId, usize) {
    let LoggedEnd::Known(remote) = remote else { return (local, LOCAL) };
    let rank = |class: ClassId, end: usize| {
        (
            hosts.inventory.classes[class].machine.is_a_pool(),
            scenario.blocked_at[end],
            end == client,
        )
    };
    if rank(remote, REMOTE) > rank(local, LOCAL) { (remote, REMOTE) } else { (local, LOCAL) }
}

/// The direction of the rules that a new connection meets at this end.
fn direction_at(end: usize, client: usize) -> Direction {
    if end == client { Direction::Egress } else { Direction::Ingress }
}

impl Scenario<'_> {
    fn becomes_blocked(self) -> bool {
        self.passes && self.blocked_at != [false; 2]
    }
}
