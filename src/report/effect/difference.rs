//! Works out the traffic that one rule allows a class of machines in one state, and that no rule allows in the
//! other. For traffic that opens, the *allowing* state is after the plan. For traffic that closes, it is now.

use std::collections::{BTreeMap, BTreeSet};

use super::Transition;
use super::peer_sets::{Classes, PeerSets, members};
use crate::model::{Addresses, Direction, Family, GroupId, Peer, Permission, Traffic};
use crate::reach::{End, Packets};
use crate::report::inventory::{ClassId, Inventory, State};

/// A longer list would be harder to read than the whole rule with its exceptions.
const MAX_PIECES: usize = 8;

/// A part of a rule's traffic that opens or closes.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Piece {
    pub permission: Permission,
    pub except: Vec<Permission>,
    /// The known machines at the other end for which the traffic changes.
    pub machines: Classes,
    /// It also changes for the peer's other addresses, or for any machine that comes to carry the peer group.
    pub includes_unknown_peers: bool,
    pub is_only_efa: bool,
}

pub struct Difference<'i, 'a> {
    inventory: &'i Inventory<'a>,
    holder: ClassId,
    transition: Transition,
    /// The holder's rules in the allowing state, and in the other state.
    allowing: BTreeSet<&'i Permission>,
    other_rules: BTreeSet<&'i Permission>,
}

impl Piece {
    pub fn whole(permission: Permission) -> Self {
        Self {
            permission,
            except: Vec::new(),
            machines: Classes::new(),
            includes_unknown_peers: true,
            is_only_efa: false,
        }
    }
}

impl<'i, 'a> Difference<'i, 'a> {
    pub fn new(inventory: &'i Inventory<'a>, holder: ClassId, transition: Transition) -> Self {
        let [allowing, other_rules] =
            transition.states().map(|state| inventory.permissions(holder, state));
        Self { inventory, holder, transition, allowing, other_rules }
    }

    /// The rules that can make a difference: those that only the allowing state has, and those whose peer group is
    /// attached to or detached from some machine.
    pub fn rules(
        &self,
        is_attached_or_detached: impl Fn(&Peer) -> bool,
    ) -> impl Iterator<Item = &'i Permission> {
        self.allowing.iter().copied().filter(move |rule| {
            !self.other_rules.contains(rule) || is_attached_or_detached(&rule.peer)
        })
    }

    /// Whether the holder's other rules allow all that this one does, for every one of its peers.
    pub fn is_covered(&self, rule: &'i Permission, peer_sets: &mut PeerSets<'i, 'a>) -> bool {
        let is_covered = |end: End| {
            let mut slices =
                Family::BOTH.into_iter().flat_map(|family| self.not_allowed(rule, &end, family));
            slices.all(|(_, packets)| packets.is_empty())
        };
        let machines = self.machines(rule, peer_sets);
        self.addresses(&rule.peer).is_some_and(|addresses| is_covered(End::network(addresses)))
            || machines
                .iter()
                .all(|(id, _)| is_covered(self.inventory.end(*id, self.other_state())))
    }

    /// The parts of the rule's traffic that open or close.
    pub fn pieces(&self, rule: &'i Permission, peer_sets: &mut PeerSets<'i, 'a>) -> Vec<Piece> {
        let Self { holder, transition, .. } = *self;
        let machines = self.machines(rule, peer_sets);
        let mut pieces = self.for_unknown_peers(rule, !machines.is_empty());

        let (mut by_packets, mut efa) = (BTreeMap::<_, Classes>::new(), Classes::new());
        let (allowed, pairs) = (Packets::from(rule.traffic), &mut peer_sets.pairs);
        let carries_efa = rule.traffic == Traffic::ALL && rule.peer.group().is_some();
        for (other, set) in machines {
            let packets = pairs.difference(holder, rule.direction, other, transition).and(&allowed);
            if carries_efa
                && !is_all_of(rule, &packets)
                && pairs.efa_differs(holder, rule.direction, other, transition)
            {
                efa.extend(set.clone());
            }
            if !packets.is_empty() {
                by_packets.entry(packets).or_default().extend(set);
            }
        }
        for (packets, machines) in by_packets {
            for piece in as_pieces(rule, &packets) {
                let is_the_same = |existing: &&mut Piece| {
                    (&existing.permission, &existing.except) == (&piece.permission, &piece.except)
                };
                match pieces.iter_mut().find(is_the_same) {
                    Some(same) => same.machines.extend(machines.clone()),
                    None => pieces.push(Piece {
                        machines: machines.clone(),
                        includes_unknown_peers: false,
                        ..piece
                    }),
                }
            }
        }
        if !efa.is_empty() {
            let whole = Piece::whole(rule.clone());
            pieces.push(Piece {
                machines: efa,
                includes_unknown_peers: false,
                is_only_efa: true,
                ..whole
            });
        }
        pieces
    }

    /// What changes for the part of the rule's peer that is not a known machine.
    fn for_unknown_peers(&self, rule: &Permission, has_known_peers: bool) -> Vec<Piece> {
        if self.other_rules.contains(rule) {
            return Vec::new(); // The rule stays. Only the machines that carry its peer change.
        }
        let Peer::Group(group) = &rule.peer else { return self.for_unused_addresses(rule) };
        if has_known_peers && !self.may_match_unknown_machines(rule, group) {
            return Vec::new();
        }
        let not_allowed = self.not_allowed(rule, &End::carrying(group), Family::V4);
        as_pieces(rule, &Packets::union(not_allowed.iter().map(|(_, packets)| packets)))
    }

    /// Whether the peer group may match more than the machines that are known to carry it.
    fn may_match_unknown_machines(&self, rule: &Permission, group: &GroupId) -> bool {
        let (inventory, vpc) = (self.inventory, self.inventory.classes[self.holder].vpc);
        inventory.vpcs[vpc].is_unread
            || (rule.direction == Direction::Ingress && inventory.is_on_a_load_balancer(vpc, group))
    }

    fn allowing_state(&self) -> State {
        self.transition.states()[0]
    }

    fn other_state(&self) -> State {
        self.transition.states()[1]
    }

    /// The machines that the rule's peer matches, in sets that the rules treat alike. Each set comes with one class
    /// that represents it.
    fn machines(
        &self,
        rule: &'i Permission,
        peer_sets: &mut PeerSets<'i, 'a>,
    ) -> Vec<(ClassId, Classes)> {
        let mut sets = peer_sets.of(self.holder, rule.direction, &rule.peer, self.allowing_state());
        let holder = &self.inventory.classes[self.holder];
        if !self.inventory.has_internal_traffic(self.holder) {
            for id in self.inventory.classes_of(holder.vpc, &holder.machine) {
                for set in &mut sets {
                    set.remove(*id..=*id);
                }
            }
        }
        let first = |set: &Classes| members(set).next();
        sets.into_iter().filter_map(|set| Some((first(&set)?, set))).collect()
    }

    /// For each range of the other end's addresses: the packets that the rule allows, and that the holder's groups
    /// are not sure to allow in the other state.
    fn not_allowed(
        &self,
        rule: &Permission,
        other: &End,
        family: Family,
    ) -> Vec<(Addresses, Packets)> {
        let (state, vpc) = (self.other_state(), self.inventory.classes[self.holder].vpc);
        let end = self.inventory.end(self.holder, state);
        let allowed = Packets::from(rule.traffic).and(&Packets::of_family(family));
        let side =
            self.inventory.rules(vpc, state).side(&end, rule.direction, other, family, &allowed);
        // `reach` takes an end without groups to allow everything. Here it is a pool whose groups are not known, so
        // nothing is sure to be allowed.
        let missing = |packets: &Packets| {
            if end.groups.is_empty() { allowed.clone() } else { allowed.without(packets) }
        };
        side.slices().map(|(addresses, packets)| (addresses.clone(), missing(packets))).collect()
    }

    fn addresses(&self, peer: &Peer) -> Option<Addresses> {
        let vpc = self.inventory.classes[self.holder].vpc;
        self.inventory.snapshot(vpc, State::Now).prefix_lists.addresses_of(peer)
    }

    /// Whether each of these addresses belongs to a machine in the VPC.
    fn all_belong_to_machines(&self, addresses: &Addresses) -> bool {
        let taken = &self.inventory.vpcs[self.inventory.classes[self.holder].vpc].addresses;
        addresses.networks().all(|network| taken.contains(network))
    }

    /// What changes for the peer's addresses that no machine in the VPC has. Only the holder's end can be judged
    /// for those.
    fn for_unused_addresses(&self, rule: &Permission) -> Vec<Piece> {
        let Some(addresses) = self.addresses(&rule.peer) else {
            return vec![Piece::whole(rule.clone())];
        };
        let mut not_allowed: BTreeMap<Packets, Addresses> = BTreeMap::new();
        for family in Family::BOTH {
            for (slice, packets) in self.not_allowed(rule, &End::network(addresses.clone()), family)
            {
                if !packets.is_empty() && !self.all_belong_to_machines(&slice) {
                    not_allowed.entry(packets).or_default().add(&slice);
                }
            }
        }
        let overlaps_rule = |other: &&&Permission| {
            other.same_ports(rule)
                && self
                    .addresses(&other.peer)
                    .is_some_and(|theirs| !theirs.and(&addresses).is_empty())
        };
        let except: Vec<_> =
            self.other_rules.iter().filter(overlaps_rule).map(|rule| (*rule).clone()).collect();
        if except.is_empty() && !not_allowed.is_empty() {
            return vec![Piece::whole(rule.clone())];
        }
        let mut pieces = Vec::new();
        for (packets, slice) in &not_allowed {
            let peers: Vec<_> = if *slice == addresses {
                vec![rule.peer.clone()]
            } else {
                slice.networks().take(MAX_PIECES + 1).map(Peer::Network).collect()
            };
            let traffic = if is_all_of(rule, packets) {
                Some(vec![rule.traffic])
            } else {
                packets.spelt_exactly()
            };
            let Some(traffic) =
                traffic.filter(|traffic| pieces.len() + traffic.len() * peers.len() <= MAX_PIECES)
            else {
                return vec![Piece { except, ..Piece::whole(rule.clone()) }];
            };
            for peer in peers {
                let piece =
                    |&traffic| Piece::whole(Permission { traffic, peer: peer.clone(), ..*rule });
                pieces.extend(traffic.iter().map(piece));
            }
        }
        pieces
    }
}

/// Whether the packets are all that the rule allows, in at least one address family.
fn is_all_of(rule: &Permission, packets: &Packets) -> bool {
    let allowed = |family| Packets::from(rule.traffic).and(&Packets::of_family(family));
    Family::BOTH
        .map(allowed)
        .iter()
        .any(|allowed| !allowed.is_empty() && allowed.without(packets).is_empty())
}

/// Expresses some of a rule's packets as a few permissions with the rule's peer, or else as the whole rule with
/// exceptions.
fn as_pieces(rule: &Permission, packets: &Packets) -> Vec<Piece> {
    let with_peer = |traffic| Permission { traffic, ..rule.clone() };
    if is_all_of(rule, packets) {
        return vec![Piece::whole(rule.clone())];
    }
    let spelt = packets.spelt();
    if spelt.len() <= MAX_PIECES && spelt != [Traffic::ALL] {
        return spelt.into_iter().map(|traffic| Piece::whole(with_peer(traffic))).collect();
    }
    // ICMP never passes over IPv6, nor `ICMPv6` over IPv4, so that is not worth listing as an exception.
    let mut staying = Packets::from(rule.traffic).without(packets);
    for icmp in
        Family::BOTH.map(|family| Packets::from(Traffic::ALL).without(&Packets::of_family(family)))
    {
        if icmp.without(&staying).is_empty() && rule.traffic == Traffic::ALL {
            staying = staying.without(&icmp);
            break;
        }
    }
    let except = staying.spelt().into_iter().filter(|traffic| !packets.overlaps(*traffic));
    vec![Piece { except: except.map(with_peer).collect(), ..Piece::whole(rule.clone()) }]
}
