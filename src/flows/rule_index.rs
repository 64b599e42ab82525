//! What the groups of a class of interfaces allow before and after the plan, indexed for millions of look-ups.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::ops::BitOr;

use super::by_address::ByAddress;
use crate::model::{Addresses, Direction, Family, GroupId, Protocol, Traffic};
use crate::reach::{End, Packets};
use crate::report::inventory::{ByState, ClassId, Inventory, State};

/// A set of bit flags: what one end's rules say about one packet.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flags(u8);

impl Flags {
    /// Today's rules allow the packet, or may.
    pub const ALLOWED_NOW: Self = Self(1);
    const ALLOWED_AFTER_PLAN: Self = Self(2);
    const ALLOWED_AFTER_HOLDS: Self = Self(4);
    /// A rule allows the packet for some group, which a peer that is not known may have carried.
    pub const GROUP_RULE: Self = Self(8);
    /// The plan removes such a rule, and no rule for the same group replaces it.
    pub const GROUP_RULE_REMOVED: Self = Self(16);
    /// Set on every ICMP packet if the plan blocks some type of ICMP, because a log does not give the type.
    pub const SOME_ICMP_REMOVED: Self = Self(32);
    /// A rule allows the packet for a group that can stand for a peer outside the VPC: a network load balancer's
    /// group, or one that no known machine in the VPC carries.
    pub const EXTERNAL_GROUP_RULE: Self = Self(64);

    pub fn has(self, flags: Self) -> bool {
        self.0 & flags.0 == flags.0
    }

    /// Whether the packet is allowed after the plan, and also after the held writes.
    pub fn stays_allowed(self) -> bool {
        self.has(Self::ALLOWED_AFTER_PLAN | Self::ALLOWED_AFTER_HOLDS)
    }

    pub fn is_allowed_after_plan(self) -> bool {
        self.has(Self::ALLOWED_AFTER_PLAN)
    }

    pub fn without_group_rules(self) -> Self {
        Self(self.0 & !(Self::GROUP_RULE | Self::GROUP_RULE_REMOVED).0)
    }

    fn allowed_in(state: State) -> Self {
        match state {
            State::Now => Self::ALLOWED_NOW,
            State::Planned => Self::ALLOWED_AFTER_PLAN,
            State::AfterHolds => Self::ALLOWED_AFTER_HOLDS,
        }
    }
}

impl BitOr for Flags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// The flags of every packet, as sorted runs. Each run starts at a [`Packets::number`], and lasts until the next.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ByPacket(Vec<(u32, Flags)>);

impl ByPacket {
    fn of(sets: &[(Flags, Packets)]) -> Self {
        let ranges = sets.iter().flat_map(|(_, packets)| packets.ranges());
        let starts: BTreeSet<_> =
            ranges.flat_map(|range| [*range.start(), range.end() + 1]).collect();
        let flags = |packet| {
            let matching = sets.iter().filter(|(_, packets)| packets.has(packet));
            matching.fold(Flags::default(), |all, (flags, _)| all | *flags)
        };
        Self(starts.into_iter().map(|start| (start, flags(start))).collect())
    }

    pub fn get(&self, packet: u32) -> Flags {
        let started = self.0.partition_point(|(start, _)| *start <= packet);
        self.0[..started].last().map_or(Flags::default(), |(_, flags)| *flags)
    }
}

/// The rules of one class of interfaces, in one direction.
pub struct RuleIndex<'i> {
    pub for_addresses: ForAddresses,
    /// Whether the plan or its holds take any traffic away.
    pub loses_something: bool,
    by_group: ByState<BTreeMap<&'i GroupId, Packets>>,
}

/// What the rules allow a peer whose groups are not known.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct ForAddresses(ByAddress<ByPacket>);

impl ForAddresses {
    pub fn get(&self, address: IpAddr, packet: u32) -> Flags {
        self.0.get(address).map_or(Flags::default(), |by_packet| by_packet.get(packet))
    }
}

impl<'i> RuleIndex<'i> {
    pub fn of(inventory: &'i Inventory<'_>, id: ClassId, direction: Direction) -> Self {
        let class = &inventory.classes[id];
        let by_group = ByState::new(|state| {
            inventory.rules(class.vpc, state).by_group(&class.groups[state], direction)
        });
        let for_a_group = Packets::union(by_group[State::Now].values());
        let is_external = |group: &GroupId| {
            inventory.is_on_a_load_balancer(class.vpc, group)
                || inventory
                    .machines_with(class.vpc, group, State::Now)
                    .all(|carrier| inventory.classes[carrier].vpc != class.vpc)
        };
        let external = by_group[State::Now].iter().filter(|(group, _)| is_external(group));
        let for_external_groups = Packets::union(external.map(|(_, packets)| packets));
        let removed_for_a_group =
            Packets::union(by_group[State::Now].iter().flat_map(|(group, packets)| {
                let later =
                    [State::Planned, State::AfterHolds].map(|state| by_group[state].get(group));
                later.map(|later| {
                    later.map_or_else(|| packets.clone(), |later| packets.without(later))
                })
            }));

        let mut loses_something = !removed_for_a_group.is_empty();
        let mut by_network = Vec::new();
        for (addresses, allowed) in allowed_by_address(inventory, id, direction) {
            let lost = lost(&allowed);
            loses_something |= !lost.is_empty();
            let for_groups = [
                (Flags::GROUP_RULE, with_all_of_icmp(&for_a_group)),
                (Flags::GROUP_RULE_REMOVED, with_all_of_icmp(&removed_for_a_group)),
                (Flags::EXTERNAL_GROUP_RULE, for_external_groups.clone()),
                (Flags::SOME_ICMP_REMOVED, icmp_in(&lost)),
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

    /// What the rules allow for a peer that carries these groups, in addition to what they allow for its address.
    pub fn for_groups(&self, groups: &ByState<BTreeSet<GroupId>>) -> ByPacket {
        let allowed = State::ALL.map(|state| {
            let rules = groups[state].iter().filter_map(|id| self.by_group[state].get(id));
            (Flags::allowed_in(state), Packets::union(rules))
        });
        ByPacket::of(
            &[&allowed[..], &[(Flags::SOME_ICMP_REMOVED, icmp_in(&lost(&allowed)))]].concat(),
        )
    }
}

/// Divides all addresses into sets that the rules treat alike. Each set comes with the packets that are allowed in
/// each state, in the order of [`State::ALL`].
fn allowed_by_address(
    inventory: &Inventory<'_>,
    id: ClassId,
    direction: Direction,
) -> Vec<(Addresses, Vec<(Flags, Packets)>)> {
    let class = &inventory.classes[id];
    let permissions = ByState::new(|state| inventory.permissions(id, state));
    let (anywhere, everything) = (End::network(Addresses::all()), Traffic::ALL.into());
    let mut slices = vec![(Addresses::all(), Vec::new())];
    for state in State::ALL {
        // A prefix list that could not be read may allow the traffic. That counts as allowed, except where it would
        // hide the removal of a rule.
        let removed = permissions[State::Now]
            .difference(&permissions[state])
            .filter(|rule| rule.direction == direction);
        let removed: Packets = removed.map(|rule| rule.traffic).collect();
        let mut subdivided = Vec::new();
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
                let allowed = (
                    Flags::allowed_in(state),
                    Packets::union([surely, &perhaps.without(&removed)]),
                );
                for (addresses, earlier) in &slices {
                    let both = part.and(addresses);
                    if !both.is_empty() {
                        subdivided.push((both, [earlier, std::slice::from_ref(&allowed)].concat()));
                    }
                }
            }
        }
        slices = subdivided;
    }
    slices
}

/// The packets that are allowed now, and not in some later state.
fn lost(allowed: &[(Flags, Packets)]) -> Packets {
    Packets::union(allowed.iter().map(|(_, later)| allowed[0].1.without(later)))
}

/// Every type of ICMP or `ICMPv6`, if `packets` has any type of that protocol.
fn icmp_in(packets: &Packets) -> Packets {
    [Protocol::ICMP, Protocol::ICMPV6]
        .map(Traffic::whole)
        .into_iter()
        .filter(|icmp| packets.overlaps(*icmp))
        .collect()
}

/// A log gives no ICMP type, so a rule for any one type may be what allowed a record.
fn with_all_of_icmp(packets: &Packets) -> Packets {
    Packets::union([packets, &icmp_in(packets)])
}
