//! One end of traffic, and how much of it a rule's peer takes in.

use std::collections::BTreeSet;

use serde::Serialize;

use super::Neighbourhood;
use crate::model::{Addresses, Family, GroupId, Network, Peer, PrefixLists};

#[derive(Clone, Debug)]
pub struct End {
    /// With none, nothing filters its traffic.
    pub groups: BTreeSet<GroupId>,
    /// It may be a machine that carries other groups too.
    pub may_carry_more: bool,
    pub whereabouts: Whereabouts,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Whereabouts {
    /// It is a machine, or a place, at each of these.
    At(Addresses),
    /// It has no address yet, and will get one beside other machines.
    Near(Neighbourhood),
    /// In a VPC of which no address is known, so any private network is taken to reach it.
    Private,
    Unknown,
}

/// How much of an end a rule's peer takes in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fit {
    Whole,
    Part,
    /// It turns on something that nodegate does not know.
    Unknown,
}

/// The same, in one family, with the addresses.
pub(super) enum Share {
    Whole,
    Part(Addresses),
    Unknown,
}

impl Whereabouts {
    pub fn near(neighbourhood: Neighbourhood) -> Self {
        if neighbourhood.likely.is_empty() { Self::Private } else { Self::Near(neighbourhood) }
    }
}

impl End {
    /// Addresses behind no security group.
    pub fn network(addresses: Addresses) -> Self {
        Self {
            groups: BTreeSet::new(),
            may_carry_more: false,
            whereabouts: Whereabouts::At(addresses),
        }
    }

    /// Whatever machines carry this group and no other.
    pub fn carrying(group: &GroupId) -> Self {
        Self {
            groups: [group.clone()].into(),
            may_carry_more: false,
            whereabouts: Whereabouts::Unknown,
        }
    }

    /// An end that every peer takes in some of, if it takes in some of any of these. `None` for no ends.
    pub fn any_of<'e>(ends: impl IntoIterator<Item = &'e Self>) -> Option<Self> {
        let mut ends = ends.into_iter();
        let mut any = ends.next()?.clone();
        for end in ends {
            any.groups.extend(end.groups.iter().cloned());
            any.may_carry_more |= end.may_carry_more;
            any.add_addresses_of(end);
        }
        Some(any)
    }

    pub fn add_addresses_of(&mut self, other: &Self) {
        match (&mut self.whereabouts, &other.whereabouts) {
            (Whereabouts::At(ours), Whereabouts::At(theirs)) => ours.add(theirs),
            (Whereabouts::Private, Whereabouts::Private) => {}
            (whereabouts, _) => *whereabouts = Whereabouts::Unknown,
        }
    }

    /// The part of this end that has one of the other's addresses, if any does.
    pub fn within(&self, other: &Self) -> Option<Self> {
        let (Whereabouts::At(ours), Whereabouts::At(theirs)) =
            (&self.whereabouts, &other.whereabouts)
        else {
            return None;
        };
        let both = ours.and(theirs);
        (!both.is_empty()).then(|| Self { whereabouts: Whereabouts::At(both), ..self.clone() })
    }

    pub fn has(&self, family: Family) -> bool {
        match &self.whereabouts {
            Whereabouts::At(addresses) => addresses.has(family),
            Whereabouts::Near(neighbourhood) => neighbourhood.likely.has(family),
            Whereabouts::Private | Whereabouts::Unknown => true,
        }
    }

    /// Whether its addresses are known, and none is of this family.
    pub fn surely_lacks(&self, family: Family) -> bool {
        matches!(&self.whereabouts, Whereabouts::At(addresses) if !addresses.has(family))
    }

    pub(super) fn addresses(&self, family: Family) -> Addresses {
        match &self.whereabouts {
            Whereabouts::At(addresses) => addresses.only(family),
            _ if self.has(family) => Addresses::all().only(family),
            _ => Addresses::default(),
        }
    }

    /// Whether the peer takes in some of it, or may.
    pub fn may_match(&self, peer: &Peer, lists: &PrefixLists) -> bool {
        Family::BOTH.into_iter().any(|family| self.share(peer, family, lists).is_some())
    }

    /// `None` if it takes in nothing of it.
    pub fn fit(&self, peer: &Peer, family: Family, lists: &PrefixLists) -> Option<Fit> {
        Some(match self.share(peer, family, lists)? {
            Share::Whole => Fit::Whole,
            Share::Part(_) => Fit::Part,
            Share::Unknown => Fit::Unknown,
        })
    }

    pub(super) fn share(&self, peer: &Peer, family: Family, lists: &PrefixLists) -> Option<Share> {
        let networks = match peer {
            _ if !self.has(family) => return None,
            Peer::Group(id) if self.groups.contains(id) => return Some(Share::Whole),
            Peer::Group(_) => return self.may_carry_more.then_some(Share::Unknown),
            Peer::Network(network) => std::slice::from_ref(network),
            Peer::PrefixList(id) => match lists.entries(id) {
                Some(entries) => entries,
                None => return Some(Share::Unknown),
            },
        };
        let mut networks = networks.iter().copied().filter(|it| it.family() == family);
        match &self.whereabouts {
            Whereabouts::At(addresses) => {
                let met: Addresses = networks.filter(|it| addresses.overlaps(*it)).collect();
                if met.is_empty() {
                    return None;
                }
                let is_whole = !addresses.without(&met).has(family);
                Some(if is_whole { Share::Whole } else { Share::Part(met) })
            }
            Whereabouts::Near(Neighbourhood { likely, possible }) => {
                // A rule for one address is meant for whatever has it now.
                let may_have_it = |it: &Network| possible.overlaps(*it) && !it.is_one_address();
                let met: Addresses = networks.filter(may_have_it).collect();
                let is_whole = !likely.without(&met).has(family);
                (!met.is_empty()).then_some(if is_whole { Share::Whole } else { Share::Unknown })
            }
            Whereabouts::Private => networks
                .any(|it| !it.is_public() || Addresses::private().overlaps(it))
                .then_some(Share::Whole),
            // A machine need not have an IPv6 address, so `::/0` is not enough.
            Whereabouts::Unknown if peer.is_anywhere() && family == Family::V4 => {
                networks.next().map(|_| Share::Whole)
            }
            Whereabouts::Unknown => networks.next().map(|_| Share::Unknown),
        }
    }
}
