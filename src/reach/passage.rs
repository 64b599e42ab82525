//! What passes, for each address.

use super::Packets;
use super::end::Share;
use crate::model::{Addresses, Family};

/// What one end's groups allow, for each slice of the other end's addresses.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Side(Vec<(Addresses, Allowed)>);

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Allowed {
    surely: Packets,
    /// That, and what turns on something unknown.
    perhaps: Packets,
}

#[derive(Clone, Debug)]
pub struct Passage {
    /// By the receiver's addresses.
    pub out: Side,
    /// By the sender's.
    pub into: Side,
}

/// Whether some packet that was asked about passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    No,
    Unknown,
    /// For some of the addresses.
    Partly,
    /// One and the same packet, for all of them.
    Yes,
}

impl Side {
    pub(super) fn closed(addresses: Addresses) -> Self {
        Self(Vec::from_iter((!addresses.is_empty()).then(|| (addresses, Allowed::default()))))
    }

    pub(super) fn allow(&mut self, share: &Share, packets: &Packets) {
        let mut left_out = Vec::new();
        for (addresses, allowed) in &mut self.0 {
            if let Share::Part(part) = share {
                let (inside, outside) = (addresses.and(part), addresses.without(part));
                if inside.is_empty() {
                    continue;
                }
                left_out.extend((!outside.is_empty()).then(|| (outside, allowed.clone())));
                *addresses = inside;
            }
            allowed.perhaps.add(packets);
            if !matches!(share, Share::Unknown) {
                allowed.surely.add(packets);
            }
        }
        self.0.append(&mut left_out);
    }

    /// With these packets allowed for every address, as a rule for one of the other end's groups does.
    pub fn also_allowing(mut self, packets: &Packets, family: Family) -> Self {
        self.allow(&Share::Whole, &packets.and(&Packets::of_family(family)));
        self
    }

    /// The packets that are sure to pass, for each slice of addresses.
    pub fn slices(&self) -> impl Iterator<Item = (&Addresses, &Packets)> {
        self.0.iter().map(|(addresses, allowed)| (addresses, &allowed.surely))
    }

    /// The same, with the packets that may pass.
    pub fn slices_at_most(&self) -> impl Iterator<Item = (&Addresses, &Packets)> {
        self.0.iter().map(|(addresses, allowed)| (addresses, &allowed.perhaps))
    }

    pub fn answer(&self) -> Answer {
        answer(&self.0.iter().map(|(_, allowed)| allowed.clone()).collect::<Vec<_>>())
    }

    /// The packets whose answer falls, for some address, in the order yes, unknown, no.
    pub fn lost_in(&self, later: &Self) -> Packets {
        Packets::union(self.beside(later).map(|(now, later)| now.lost_in(later)))
    }

    /// The pairs of slices that have an address in common.
    fn beside<'a>(
        &'a self,
        later: &'a Self,
    ) -> impl Iterator<Item = (&'a Allowed, &'a Allowed)> + Clone {
        self.0.iter().flat_map(|(ours, now)| {
            let meeting = later.0.iter().filter(|(theirs, _)| !ours.and(theirs).is_empty());
            meeting.map(move |(_, later)| (now, later))
        })
    }
}

impl Passage {
    pub fn answer(&self) -> Answer {
        let pairs = self
            .out
            .0
            .iter()
            .flat_map(|(_, out)| self.into.0.iter().map(|(_, into)| out.and(into)));
        answer(&pairs.collect::<Vec<_>>())
    }

    /// The packets whose answer falls, for some pair of addresses, in the order yes, unknown, no.
    pub fn lost_in(&self, later: &Self) -> Packets {
        let into: Vec<_> = self.into.beside(&later.into).collect();
        Packets::union(self.out.beside(&later.out).flat_map(|out| {
            into.iter().map(move |into| out.0.and(into.0).lost_in(&out.1.and(into.1)))
        }))
    }
}

impl Allowed {
    fn and(&self, other: &Self) -> Self {
        Self { surely: self.surely.and(&other.surely), perhaps: self.perhaps.and(&other.perhaps) }
    }

    fn lost_in(&self, later: &Self) -> Packets {
        Packets::union([self.surely.without(&later.surely), self.perhaps.without(&later.perhaps)])
    }
}

fn answer(each: &[Allowed]) -> Answer {
    let everywhere = each.iter().map(|it| it.surely.clone()).reduce(|a, b| a.and(&b));
    match everywhere {
        Some(packets) if !packets.is_empty() => Answer::Yes,
        _ if each.iter().any(|it| !it.surely.is_empty()) => Answer::Partly,
        _ if each.iter().any(|it| !it.perhaps.is_empty()) => Answer::Unknown,
        _ => Answer::No,
    }
}
