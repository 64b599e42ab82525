//! What one rule allows a class of machines in one state, and nothing allows it in the other.

use std::collections::{BTreeMap, BTreeSet};

use super::Shift;
use super::cells::{Cells, Classes, members};
use crate::model::{Addresses, Direction, Family, GroupId, Peer, Permission, Traffic};
use crate::reach::{End, Packets};
use crate::report::inventory::{ClassId, Inventory, State};

/// More would be harder to read than the rule with its exceptions.
const MOST_PIECES: usize = 8;

/// Some traffic that opens or closes.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Piece {
    pub permission: Permission,
    pub except: Vec<Permission>,
    /// The machines at the other end for which it does.
    pub machines: Classes,
    /// It also does for the peer's other addresses, or for whatever comes to carry the peer.
    pub is_for_others_too: bool,
    pub is_only_efa: bool,
}

pub struct Difference<'i, 'a> {
    inventory: &'i Inventory<'a>,
    holder: ClassId,
    shift: Shift,
    /// The holder's rules in the state that allows the traffic, and in the other state.
    allowing: BTreeSet<&'i Permission>,
    other_rules: BTreeSet<&'i Permission>,
}

impl Piece {
    pub fn whole(permission: Permission) -> Self {
        Self {
            permission,
            except: Vec::new(),
            machines: Classes::new(),
            is_for_others_too: true,
            is_only_efa: false,
        }
    }
}

impl<'i, 'a> Difference<'i, 'a> {
    pub fn new(inventory: &'i Inventory<'a>, holder: ClassId, shift: Shift) -> Self {
        let [allowing, other_rules] =
            shift.states().map(|state| inventory.permissions(holder, state));
        Self { inventory, holder, shift, allowing, other_rules }
    }

    /// The rules that can make a difference. One that stays does if machines gain or lose its peer.
    pub fn rules(
        &self,
        is_regrouped: impl Fn(&Peer) -> bool,
    ) -> impl Iterator<Item = &'i Permission> {
        self.allowing
            .iter()
            .copied()
            .filter(move |rule| !self.other_rules.contains(rule) || is_regrouped(&rule.peer))
    }

    /// Whether the holder's other rules allow all that this one does, for every one of its peers.
    pub fn is_covered(&self, rule: &'i Permission, cells: &mut Cells<'i, 'a>) -> bool {
        let is_covered = |end: End| {
            let mut slices =
                Family::BOTH.into_iter().flat_map(|family| self.lacking(rule, &end, family));
            slices.all(|(_, packets)| packets.is_empty())
        };
        let machines = self.machines(rule, cells);
        self.addresses(&rule.peer).is_some_and(|addresses| is_covered(End::network(addresses)))
            || machines.iter().all(|(id, _)| is_covered(self.inventory.end(*id, self.states()[1])))
    }

    pub fn pieces(&self, rule: &'i Permission, cells: &mut Cells<'i, 'a>) -> Vec<Piece> {
        let Self { holder, shift, .. } = *self;
        let machines = self.machines(rule, cells);

        let mut pieces = match &rule.peer {
            _ if self.other_rules.contains(rule) => Vec::new(),
            Peer::Group(id) if !machines.is_empty() && !self.stands_for_more(rule, id) => {
                Vec::new()
            }
            Peer::Group(id) => {
                let lacking = self.lacking(rule, &End::carrying(id), Family::V4);
                spell(rule, &Packets::union(lacking.iter().map(|(_, packets)| packets)))
            }
            _ => self.of_addresses(rule),
        };

        let (mut alike, mut efa) = (BTreeMap::<_, Classes>::new(), Classes::new());
        let (allowed, pairs) = (Packets::from(rule.traffic), &mut cells.pairs);
        let carries_efa = rule.traffic == Traffic::ALL && rule.peer.group().is_some();
        for (other, cell) in machines {
            let packets = pairs.difference(holder, rule.direction, other, shift).and(&allowed);
            if carries_efa
                && !is_all_of(rule, &packets)
                && pairs.efa_differs(holder, rule.direction, other, shift)
            {
                efa.extend(cell.clone());
            }
            if !packets.is_empty() {
                alike.entry(packets).or_default().extend(cell);
            }
        }
        for (packets, machines) in alike {
            for piece in spell(rule, &packets) {
                let is_the_same = |it: &&mut Piece| {
                    (&it.permission, &it.except) == (&piece.permission, &piece.except)
                };
                match pieces.iter_mut().find(is_the_same) {
                    Some(same) => same.machines.extend(machines.clone()),
                    None => pieces.push(Piece {
                        machines: machines.clone(),
                        is_for_others_too: false,
                        ..piece
                    }),
                }
            }
        }
        if !efa.is_empty() {
            let whole = Piece::whole(rule.clone());
            pieces.push(Piece {
                machines: efa,
                is_for_others_too: false,
                is_only_efa: true,
                ..whole
            });
        }
        pieces
    }

    /// Whether the group that is the rule's peer may stand for more than the machines that are known to carry it.
    fn stands_for_more(&self, rule: &Permission, group: &GroupId) -> bool {
        let (inventory, vpc) = (self.inventory, self.inventory.classes[self.holder].vpc);
        inventory.vpcs[vpc].is_unread
            || (rule.direction == Direction::Ingress && inventory.has_a_forwarder(vpc, group))
    }

    fn states(&self) -> [State; 2] {
        self.shift.states()
    }

    /// The machines that the rule's peer takes in, as cells, each with one of its classes.
    fn machines(&self, rule: &'i Permission, cells: &mut Cells<'i, 'a>) -> Vec<(ClassId, Classes)> {
        let mut cells = cells.of(self.holder, rule.direction, &rule.peer, self.states()[0]);
        let holder = &self.inventory.classes[self.holder];
        if !self.inventory.talks_to_itself(self.holder) {
            for id in self.inventory.classes_of(holder.vpc, &holder.who) {
                for cell in &mut cells {
                    cell.remove(*id..=*id);
                }
            }
        }
        let first = |cell: &Classes| members(cell).next();
        cells.into_iter().filter_map(|cell| Some((first(&cell)?, cell))).collect()
    }

    /// For each slice of the other end: what a rule allows that the holder's groups are not sure to allow
    /// in the second state.
    fn lacking(&self, rule: &Permission, other: &End, family: Family) -> Vec<(Addresses, Packets)> {
        let (state, vpc) = (self.states()[1], self.inventory.classes[self.holder].vpc);
        let end = self.inventory.end(self.holder, state);
        let allowed = Packets::from(rule.traffic).and(&Packets::of_family(family));
        let side =
            self.inventory.rules(vpc, state).side(&end, rule.direction, other, family, &allowed);
        // To `reach`, no groups are no filter. Here they are a pool of which nothing is known.
        let still = |packets: &Packets| {
            if end.groups.is_empty() { allowed.clone() } else { allowed.without(packets) }
        };
        side.slices().map(|(addresses, packets)| (addresses.clone(), still(packets))).collect()
    }

    fn addresses(&self, peer: &Peer) -> Option<Addresses> {
        let vpc = self.inventory.classes[self.holder].vpc;
        self.inventory.snapshot(vpc, State::Now).prefix_lists.addresses_of(peer)
    }

    /// Whether each of them is the address of a machine in the VPC.
    fn are_all_taken(&self, addresses: &Addresses) -> bool {
        let taken = &self.inventory.vpcs[self.inventory.classes[self.holder].vpc].addresses;
        addresses.networks().all(|network| taken.contains(network))
    }

    /// For the peer's addresses that no machine in the VPC has. Only the holder's end can be judged for those.
    fn of_addresses(&self, rule: &Permission) -> Vec<Piece> {
        let Some(addresses) = self.addresses(&rule.peer) else {
            return vec![Piece::whole(rule.clone())];
        };
        let mut lacking: BTreeMap<Packets, Addresses> = BTreeMap::new();
        for family in Family::BOTH {
            for (slice, packets) in self.lacking(rule, &End::network(addresses.clone()), family) {
                if !packets.is_empty() && !self.are_all_taken(&slice) {
                    lacking.entry(packets).or_default().add(&slice);
                }
            }
        }
        let meets = |other: &&&Permission| {
            other.same_ports(rule)
                && self.addresses(&other.peer).is_some_and(|its| !its.and(&addresses).is_empty())
        };
        let except: Vec<_> =
            self.other_rules.iter().filter(meets).map(|it| (*it).clone()).collect();
        if except.is_empty() && !lacking.is_empty() {
            return vec![Piece::whole(rule.clone())];
        }
        let mut pieces = Vec::new();
        for (packets, slice) in &lacking {
            let peers: Vec<_> = if *slice == addresses {
                vec![rule.peer.clone()]
            } else {
                slice.networks().take(MOST_PIECES + 1).map(Peer::Network).collect()
            };
            let traffic = if is_all_of(rule, packets) {
                Some(vec![rule.traffic])
            } else {
                packets.spelt_exactly()
            };
            let Some(traffic) =
                traffic.filter(|it| pieces.len() + it.len() * peers.len() <= MOST_PIECES)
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

/// Whether the packets are all that the rule allows, in some family.
fn is_all_of(rule: &Permission, packets: &Packets) -> bool {
    let allowed = |family| Packets::from(rule.traffic).and(&Packets::of_family(family));
    Family::BOTH
        .map(allowed)
        .iter()
        .any(|allowed| !allowed.is_empty() && allowed.without(packets).is_empty())
}

/// Some of a rule's packets, with its peer: as a few rules, or else as the rule with exceptions.
fn spell(rule: &Permission, packets: &Packets) -> Vec<Piece> {
    let with_peer = |traffic| Permission { traffic, ..rule.clone() };
    if is_all_of(rule, packets) {
        return vec![Piece::whole(rule.clone())];
    }
    let spelt = packets.spelt();
    if spelt.len() <= MOST_PIECES && spelt != [Traffic::ALL] {
        return spelt.into_iter().map(|traffic| Piece::whole(with_peer(traffic))).collect();
    }
    // Of the two ICMP protocols, the other family's never passes, and is not worth naming.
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
