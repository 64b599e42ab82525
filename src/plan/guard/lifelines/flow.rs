//! What some removals would end of one kind of traffic.

use std::collections::BTreeSet;

use super::profiles::Profile;
use crate::model::{Direction, Family, GroupId, Permission};
use crate::place::Situation;
use crate::plan::guard::traffic_diff::{Ends, Loss, Sides, TrafficDiff};
use crate::reach::{End, Packets, Role, Rules};

/// Traffic from each of the senders to each of the receivers.
pub struct Flow<'p> {
    pub senders: Vec<&'p Profile>,
    pub receivers: Vec<&'p Profile>,
    pub on: Packets,
    /// Only traffic that passes by such rules counts. The role is the receiver's.
    pub through: fn(&Permission, &Role) -> bool,
    pub sides: Sides,
}

impl<'p> Flow<'p> {
    /// What the diff's candidates would end, with the sender and the receiver.
    pub fn losses<'a>(
        &self,
        situation: Situation<'a>,
        diff: &TrafficDiff<'a>,
        families: &[Family],
    ) -> Vec<(&'p Profile, &'p Profile, Loss<'a>)> {
        let Self { senders, on: asked, through, sides, .. } = self;
        let Some(any_sender) = End::any_of(senders.iter().map(|it| &it.end)) else {
            return Vec::new();
        };
        // Most of a large VPC admits none of the senders, and so has nothing to lose.
        let admits_some = |receiver: &&Profile| {
            let (rules, lists) = (Rules::of(situation.snapshot), &situation.snapshot.prefix_lists);
            let admits = |rule: &Permission| {
                rule.direction == Direction::Ingress
                    && asked.overlaps(rule.traffic)
                    && through(rule, &receiver.role)
                    && families.iter().any(|it| any_sender.fit(&rule.peer, *it, lists).is_some())
            };
            let groups = &receiver.end.groups;
            groups.is_empty()
                || groups.iter().any(|it| rules.on(it).is_none_or(|mut all| all.any(admits)))
        };
        let receivers: Vec<_> = self.receivers.iter().copied().filter(admits_some).collect();

        // A pair can lose traffic only if the groups of one of its ends allow less than they did.
        let [from, to] =
            [senders, &receivers].map(|all| all.iter().map(|it| &it.end).collect::<Ends<'_>>());
        let mut pairs = BTreeSet::new();
        for (sender, end) in from.each.iter().enumerate().filter(|_| *sides == Sides::Both) {
            let at_risk = diff.at_risk(end, Direction::Egress, &to, families, asked);
            pairs.extend(at_risk.into_iter().map(|receiver| (sender, receiver)));
        }
        for (receiver, end) in to.each.iter().enumerate() {
            let at_risk = diff.at_risk(end, Direction::Ingress, &from, families, asked);
            pairs.extend(at_risk.into_iter().map(|sender| (sender, receiver)));
        }

        let loss = |(from, to): (usize, usize)| {
            let (sender, receiver) = (senders[from], receivers[to]);
            let counts = |_: &GroupId, rule: &Permission| through(rule, &receiver.role);
            let loss = diff.between((&sender.end, &receiver.end), *sides, families, asked, &counts);
            (!loss.causes.is_empty()).then_some((sender, receiver, loss))
        };
        pairs.into_iter().filter_map(loss).collect()
    }
}
