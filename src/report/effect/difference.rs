//! What one interface's groups allow in one state and not in the other.

use std::collections::{BTreeMap, BTreeSet};

use super::Groups;
use crate::model::{Addresses, Family, GroupId, Peer, Permission, Snapshot, Traffic};
use crate::reach::{End, Packets, Rules, Whereabouts};
use crate::report::Transition;

/// More would be harder to read than the rule with its exceptions.
const MOST_PIECES: usize = 8;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Piece {
    pub permission: Permission,
    pub except: Vec<Permission>,
}

/// The interfaces around a cluster, by their groups.
pub struct Carriers(BTreeMap<Groups, Addresses>);

pub struct Difference<'a> {
    /// The state that allows it, and the one that does not.
    states: [&'a Snapshot; 2],
    /// Where each of those stands in [`Groups`].
    order: [usize; 2],
    groups: &'a Groups,
    carriers: &'a Carriers,
    regroups: bool,
}

impl Piece {
    pub fn whole(permission: &Permission) -> Self {
        Self { permission: permission.clone(), except: Vec::new() }
    }
}

impl Carriers {
    pub fn of(transition: &Transition<'_>) -> Self {
        let mut all: BTreeMap<Groups, Addresses> = BTreeMap::new();
        // Unless all are listed, any group may have a carrier at any address.
        for it in transition.interfaces().filter(|_| transition.before.interfaces.whole().is_some())
        {
            all.entry([it.groups.clone(), transition.groups_after(it).clone()])
                .or_default()
                .extend(it.addresses.iter().copied());
        }
        Self(all)
    }
}

impl<'a> Difference<'a> {
    pub fn closed(
        transition: &'a Transition<'_>,
        carriers: &'a Carriers,
        groups: &'a Groups,
    ) -> Self {
        Self {
            states: [transition.before, &transition.after],
            order: [0, 1],
            groups,
            carriers,
            regroups: transition.regroups(),
        }
    }

    pub fn opened(
        transition: &'a Transition<'_>,
        carriers: &'a Carriers,
        groups: &'a Groups,
    ) -> Self {
        Self {
            states: [&transition.after, transition.before],
            order: [1, 0],
            ..Self::closed(transition, carriers, groups)
        }
    }

    /// Each with the rule that allows it.
    pub fn pieces(&self) -> Vec<(Piece, &'a Permission)> {
        let [with, without] = [0, 1].map(|state| self.rules(state));
        let mut pieces = Vec::new();
        for rule in with {
            let found = match &rule.peer {
                // A rule that stays takes in other machines once they are given its peer.
                Peer::Group(id) if self.regroups || !without.contains(rule) => {
                    self.of_a_group(rule, id)
                }
                _ if without.contains(rule) => continue,
                _ => self.of_addresses(rule, &without),
            };
            pieces.extend(found.into_iter().map(|piece| (piece, rule)));
        }
        pieces
    }

    fn rules(&self, state: usize) -> BTreeSet<&'a Permission> {
        let rules = Rules::of(self.states[state]);
        self.groups[self.order[state]].iter().filter_map(|id| rules.on(id)).flatten().collect()
    }

    /// For each slice of the other end: what a rule allows that the second state is not sure to.
    fn lacking(&self, rule: &Permission, other: &End, family: Family) -> Vec<(Addresses, Packets)> {
        let end = End {
            groups: self.groups[self.order[1]].clone(),
            may_carry_more: false,
            whereabouts: Whereabouts::Unknown,
        };
        let allowed = Packets::from(rule.traffic).and(&Packets::of_family(family));
        let side = Rules::of(self.states[1]).side(&end, rule.direction, other, family, &allowed);
        // To the engine, no groups are no filter; here they are a pool of which nothing is known.
        let still = |packets: &Packets| {
            if end.groups.is_empty() { allowed.clone() } else { allowed.without(packets) }
        };
        side.slices().map(|(addresses, packets)| (addresses.clone(), still(packets))).collect()
    }

    fn addresses(&self, peer: &Peer) -> Option<Addresses> {
        self.states[0].prefix_lists.addresses_of(peer)
    }

    fn of_addresses(&self, rule: &Permission, others: &BTreeSet<&Permission>) -> Vec<Piece> {
        let Some(addresses) = self.addresses(&rule.peer) else { return vec![Piece::whole(rule)] };
        let mut lacking: BTreeMap<Packets, Addresses> = BTreeMap::new();
        for family in Family::BOTH {
            for (slice, packets) in self
                .lacking(rule, &End::network(addresses.clone()), family)
                .into_iter()
                .filter(|it| !it.1.is_empty())
            {
                lacking.entry(packets).or_default().add(&slice);
            }
        }
        let meets = |it: &&&Permission| {
            it.same_ports(rule)
                && self.addresses(&it.peer).is_some_and(|its| !its.and(&addresses).is_empty())
        };
        let except: Vec<_> = others.iter().filter(meets).map(|it| (*it).clone()).collect();
        if except.is_empty() && !lacking.is_empty() {
            return vec![Piece::whole(rule)];
        }
        let spell = |(packets, slice): (&Packets, &Addresses)| {
            let is_all = Family::BOTH.iter().any(|it| *packets == Packets::of_family(*it));
            let traffic = if is_all { vec![Traffic::ALL] } else { packets.spelt_exactly()? };
            let peers: Vec<_> = if *slice == addresses {
                vec![rule.peer.clone()]
            } else {
                slice.networks().take(MOST_PIECES + 1).map(Peer::Network).collect()
            };
            Some(
                peers
                    .iter()
                    .flat_map(|peer| {
                        traffic.iter().map(|it| Permission {
                            direction: rule.direction,
                            traffic: *it,
                            peer: peer.clone(),
                        })
                    })
                    .collect::<Vec<_>>(),
            )
        };
        few(
            lacking.iter().map(spell).collect::<Option<Vec<_>>>().map(|it| it.concat()),
            rule,
            except,
        )
    }

    /// What it differs in for some machine that carries the group.
    fn of_a_group(&self, rule: &Permission, id: &GroupId) -> Vec<Piece> {
        let carriers = self.carriers.0.iter().filter(|(groups, addresses)| {
            groups[self.order[0]].contains(id) && !addresses.is_empty()
        });
        let mut ends: Vec<_> = carriers
            .map(|(groups, addresses)| {
                (
                    End {
                        groups: groups[self.order[1]].clone(),
                        ..End::network(addresses.clone())
                    },
                    &Family::BOTH[..],
                )
            })
            .collect();
        if ends.is_empty() {
            ends.push((End::carrying(id), &[Family::V4]));
        }
        let (mut lacking, mut allowed) = (Packets::default(), Packets::default());
        for (end, families) in &ends {
            for &family in families.iter().filter(|it| end.has(**it)) {
                allowed.add(&Packets::from(rule.traffic).and(&Packets::of_family(family)));
                self.lacking(rule, end, family)
                    .iter()
                    .for_each(|(_, packets)| lacking.add(packets));
            }
        }
        let staying = allowed.without(&lacking);
        if staying.is_empty() && !lacking.is_empty() {
            return vec![Piece::whole(rule)];
        }
        let on_peer = |traffic: Vec<Traffic>| {
            traffic.into_iter().map(|traffic| Permission { traffic, ..rule.clone() }).collect()
        };
        few(lacking.spelt_exactly().map(on_peer), rule, on_peer(staying.spelt()))
    }
}

fn few(spelt: Option<Vec<Permission>>, rule: &Permission, except: Vec<Permission>) -> Vec<Piece> {
    match spelt.filter(|it| it.len() <= MOST_PIECES) {
        Some(spelt) => spelt.iter().map(Piece::whole).collect(),
        None => vec![Piece { permission: rule.clone(), except }],
    }
}
