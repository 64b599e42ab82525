//! The rules that traffic meets: those that are live, or those that a plan would leave.

use std::collections::{BTreeMap, BTreeSet};

use super::end::Share;
use super::{End, Packets, Passage, Side};
use crate::model::{Direction, Family, GroupId, Permission, Snapshot};

type Filter<'a> = &'a dyn Fn(&GroupId, &Permission) -> bool;

#[derive(Clone, Copy)]
pub struct Rules<'a> {
    snapshot: &'a Snapshot,
    counts: Filter<'a>,
}

impl<'a> Rules<'a> {
    pub fn of(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, counts: &|_, _| true }
    }

    /// As if the snapshot had no rules but these.
    pub fn only(snapshot: &'a Snapshot, counts: Filter<'a>) -> Self {
        Self { snapshot, counts }
    }

    /// `None` if nothing is known of the group. The listing of groups speaks for one whose rules were
    /// not read.
    pub fn on(self, group: &GroupId) -> Option<impl Iterator<Item = &'a Permission>> {
        let live = self.snapshot.rules_of(group);
        let listed = self.snapshot.all_groups.get(group).filter(|_| live.is_none());
        let all = live.into_iter().flatten().map(|rule| &rule.permission);
        let all = all.chain(listed.into_iter().flat_map(|it| &it.permissions));
        (live.is_some() || listed.is_some()).then(|| all.filter(move |it| (self.counts)(group, it)))
    }

    /// What these groups allow for each group that their rules have as a peer.
    pub fn by_group(
        self,
        groups: &BTreeSet<GroupId>,
        direction: Direction,
    ) -> BTreeMap<&'a GroupId, Packets> {
        let mut by_group: BTreeMap<_, Packets> = BTreeMap::new();
        let rules = groups.iter().filter_map(|group| self.on(group)).flatten();
        for rule in rules.filter(|rule| rule.direction == direction) {
            if let Some(peer) = rule.peer.group() {
                by_group.entry(peer).or_default().add(&rule.traffic.into());
            }
        }
        by_group
    }

    /// What passes from `sender` to `receiver`, of the packets that are `asked` about.
    pub fn between(self, sender: &End, receiver: &End, family: Family, asked: &Packets) -> Passage {
        Passage {
            out: self.side(sender, Direction::Egress, receiver, family, asked),
            into: self.side(receiver, Direction::Ingress, sender, family, asked),
        }
    }

    /// What the groups of one `end` allow with the `other`.
    pub fn side(
        self,
        end: &End,
        direction: Direction,
        other: &End,
        family: Family,
        asked: &Packets,
    ) -> Side {
        let asked = asked.and(&Packets::of_family(family));
        let mut side = Side::closed(other.addresses(family));
        if end.groups.is_empty() {
            side.allow(&Share::Whole, &asked);
        }
        for group in &end.groups {
            let Some(rules) = self.on(group) else {
                side.allow(&Share::Unknown, &asked);
                continue;
            };
            for rule in rules.filter(|it| it.direction == direction && asked.overlaps(it.traffic)) {
                if let Some(share) = other.share(&rule.peer, family, &self.snapshot.prefix_lists) {
                    side.allow(&share, &asked.and(&rule.traffic.into()));
                }
            }
        }
        side
    }
}
