//! What a class's groups allow before and after the plan, arranged for millions of look-ups.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::ops::BitOr;

use super::by_address::ByAddress;
use crate::model::{Addresses, Direction, Family, GroupId, Protocol, Traffic};
use crate::reach::{End, Packets};
use crate::report::inventory::{ByState, ClassId, Inventory, State};

/// What is true of one packet at one end.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Marks(u8);

impl Marks {
    /// The rules allow it, or may.
    pub const NOW: Self = Self(1);
    const PLANNED: Self = Self(2);
    const UNHELD: Self = Self(4);
    /// A rule allows it for some group, which a peer that is not known may have carried.
    pub const FOR_A_GROUP: Self = Self(8);
    /// Such a rule goes, and none for the same group takes its place.
    pub const GOES_FOR_A_GROUP: Self = Self(16);

    /// On every ICMP packet: some type of ICMP is lost. A log does not say which type a record is of.
    pub const SOME_ICMP_GOES: Self = Self(32);

    /// A rule allows it for a group that something beyond the VPC may have: a network load balancer's, or one
    /// that no known machine carries.
    pub const FOR_AN_OUTSIDERS_GROUP: Self = Self(64);

    pub fn has(self, marks: Self) -> bool {
        self.0 & marks.0 == marks.0
    }

    /// It is allowed after the plan, and after its holds are lifted.
    pub fn stays(self) -> bool {
        self.has(Self::PLANNED | Self::UNHELD)
    }

    pub fn stays_while_held(self) -> bool {
        self.has(Self::PLANNED)
    }

    pub fn without_groups(self) -> Self {
        Self(self.0 & !(Self::FOR_A_GROUP | Self::GOES_FOR_A_GROUP).0)
    }

    fn allowed_in(state: State) -> Self {
        [Self::NOW, Self::PLANNED, Self::UNHELD][state as usize]
    }
}

impl BitOr for Marks {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// The number of the first packet of each stretch that has the same marks.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ByPacket(Vec<(u32, Marks)>);

impl ByPacket {
    fn of(sets: &[(Marks, Packets)]) -> Self {
        let ranges = sets.iter().flat_map(|(_, packets)| packets.ranges());
        let starts: BTreeSet<_> = ranges.flat_map(|it| [*it.start(), it.end() + 1]).collect();
        let marks = |packet| {
            sets.iter().filter(|it| it.1.has(packet)).fold(Marks::default(), |all, it| all | it.0)
        };
        Self(starts.into_iter().map(|start| (start, marks(start))).collect())
    }

    pub fn get(&self, packet: u32) -> Marks {
        self.0[..self.0.partition_point(|it| it.0 <= packet)]
            .last()
            .map_or(Marks::default(), |it| it.1)
    }
}

/// One class's rules in one direction.
pub struct Gate<'i> {
    pub for_addresses: ForAddresses,
    /// Whether the plan or its holds take any traffic away.
    pub loses_something: bool,
    by_group: ByState<BTreeMap<&'i GroupId, Packets>>,
}

/// What the rules allow a peer whose groups are not known.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct ForAddresses(ByAddress<ByPacket>);

impl ForAddresses {
    pub fn get(&self, address: IpAddr, packet: u32) -> Marks {
        self.0.get(address).map_or(Marks::default(), |it| it.get(packet))
    }
}

impl<'i> Gate<'i> {
    pub fn of(inventory: &'i Inventory<'_>, id: ClassId, direction: Direction) -> Self {
        let class = &inventory.classes[id];
        let by_group = ByState::new(|state| {
            inventory.rules(class.vpc, state).by_group(&class.groups[state], direction)
        });
        let for_a_group = Packets::union(by_group[State::Now].values());
        let is_an_outsiders = |group: &GroupId| {
            inventory.has_a_forwarder(class.vpc, group)
                || inventory
                    .machines_with(class.vpc, group, State::Now)
                    .all(|it| inventory.classes[it].vpc != class.vpc)
        };
        let of_outsiders = by_group[State::Now].iter().filter(|(group, _)| is_an_outsiders(group));
        let for_an_outsiders_group = Packets::union(of_outsiders.map(|(_, packets)| packets));
        let goes_for_a_group =
            Packets::union(by_group[State::Now].iter().flat_map(|(group, packets)| {
                let later = [State::Planned, State::Unheld].map(|state| by_group[state].get(group));
                later.map(|later| {
                    later.map_or_else(|| packets.clone(), |later| packets.without(later))
                })
            }));

        let mut loses_something = !goes_for_a_group.is_empty();
        let mut by_network = Vec::new();
        for (addresses, allowed) in slices(inventory, id, direction) {
            let lost = lost(&allowed);
            loses_something |= !lost.is_empty();
            let for_groups = [
                (Marks::FOR_A_GROUP, with_all_of_icmp(&for_a_group)),
                (Marks::GOES_FOR_A_GROUP, with_all_of_icmp(&goes_for_a_group)),
                (Marks::FOR_AN_OUTSIDERS_GROUP, for_an_outsiders_group.clone()),
                (Marks::SOME_ICMP_GOES, icmp_in(&lost)),
            ];
            let by_packet = ByPacket::of(&[&allowed[..], &for_groups].concat());
            by_network.extend(addresses.networks().map(|network| (network, by_packet.clone())));
        }
        Self {
            for_addresses: ForAddresses(by_network.into_iter().collect()),
            loses_something,
            by_group,
        }
    }

    /// What the rules allow besides, for a peer that carries these groups.
    pub fn for_groups(&self, groups: &ByState<BTreeSet<GroupId>>) -> ByPacket {
        let allowed = State::ALL.map(|state| {
            let rules = groups[state].iter().filter_map(|id| self.by_group[state].get(id));
            (Marks::allowed_in(state), Packets::union(rules))
        });
        ByPacket::of(&[&allowed[..], &[(Marks::SOME_ICMP_GOES, icmp_in(&lost(&allowed)))]].concat())
    }
}

/// For each slice of all addresses, what is allowed in each state, in their order.
fn slices(
    inventory: &Inventory<'_>,
    id: ClassId,
    direction: Direction,
) -> Vec<(Addresses, Vec<(Marks, Packets)>)> {
    let class = &inventory.classes[id];
    let permissions = ByState::new(|state| inventory.permissions(id, state));
    let (anywhere, everything) = (End::network(Addresses::all()), Traffic::ALL.into());
    let mut slices = vec![(Addresses::all(), Vec::new())];
    for state in State::ALL {
        // What a prefix list that could not be opened may allow counts, but must not hide the removal of a rule.
        let going = permissions[State::Now]
            .difference(&permissions[state])
            .filter(|it| it.direction == direction);
        let going: Packets = going.map(|it| it.traffic).collect();
        let mut finer = Vec::new();
        for family in Family::BOTH {
            let end = inventory.end(id, state);
            let side = inventory.rules(class.vpc, state).side(
                &end,
                direction,
                &anywhere,
                family,
                &everything,
            );
            for ((part, surely), (_, perhaps)) in side.slices().zip(side.slices_at_most()) {
                let allowed =
                    (Marks::allowed_in(state), Packets::union([surely, &perhaps.without(&going)]));
                for (addresses, earlier) in &slices {
                    let both = part.and(addresses);
                    if !both.is_empty() {
                        finer.push((both, [earlier, std::slice::from_ref(&allowed)].concat()));
                    }
                }
            }
        }
        slices = finer;
    }
    slices
}

/// What is allowed in the first state, and not in all the others.
fn lost(allowed: &[(Marks, Packets)]) -> Packets {
    Packets::union(allowed.iter().map(|(_, later)| allowed[0].1.without(later)))
}

/// All of each ICMP protocol that the packets have some of.
fn icmp_in(packets: &Packets) -> Packets {
    [Protocol::ICMP, Protocol::ICMPV6]
        .map(Traffic::whole)
        .into_iter()
        .filter(|it| packets.overlaps(*it))
        .collect()
}

/// A log gives no ICMP type, so a rule for any type may be the one that a record passed by.
fn with_all_of_icmp(packets: &Packets) -> Packets {
    Packets::union([packets, &icmp_in(packets)])
}
