//! Whether the rules, all together, let a peer through.

use std::collections::BTreeSet;

use serde::Serialize;

use super::exposure::{Presence, Rule};
use super::{Party, Question, Verdict};
use crate::model::{Direction, Family, GroupId, RuleId, Snapshot, Traffic};
use crate::reach::{End, Fit, Packets, Rules, Whereabouts};
use crate::report::as_text;

#[derive(Serialize)]
pub struct Answer {
    #[serde(rename = "type", serialize_with = "as_text")]
    pub direction: Direction,
    /// `None` if no port was asked about, so that any traffic counts.
    pub protocol: Option<String>,
    pub verdict: Verdict,
    /// The rules that the verdict rests on, or for `unknown` those that might allow it.
    pub because: Vec<RuleId>,
    /// These nodes' groups allow more than the peer's own do.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub limited_by_peer: bool,
}

/// What an answer about one pool is made from.
pub struct Evidence<'a> {
    pub question: &'a Question,
    pub snapshot: &'a Snapshot,
    pub rules: &'a [Rule],
    pub profiles: Vec<&'a BTreeSet<GroupId>>,
    /// The pool's nodes, and the peer.
    pub ends: [&'a [End]; 2],
    /// There may be more rules.
    pub in_doubt: bool,
}

impl Evidence<'_> {
    /// One for each direction and protocol.
    pub fn answers(&self) -> Vec<Answer> {
        let Some(party) = &self.question.peer else { return Vec::new() };
        let mut asked: Vec<_> = self.question.traffic().into_iter().map(Some).collect();
        if asked.is_empty() {
            asked.push(None);
        }
        let pairs =
            Direction::BOTH.into_iter().flat_map(|way| asked.iter().map(move |it| (way, *it)));
        pairs.map(|(direction, traffic)| self.answer(party, direction, traffic)).collect()
    }

    fn answer(&self, party: &Party, direction: Direction, traffic: Option<Traffic>) -> Answer {
        let packets = &traffic.unwrap_or(Traffic::ALL).into();
        let on_profiles = self.profiles.iter().flat_map(|groups| {
            self.ends[1]
                .iter()
                .map(move |other| self.on_profile(party, groups, direction, other, packets))
        });
        let here = self.of_all(on_profiles);
        let verdict = if party.is_of_the_cluster() {
            here.min(self.at_both_ends(direction, packets))
        } else {
            here
        };
        let bearing = self.rules.iter().filter(|it| {
            it.permission.direction == direction
                && packets.overlaps(it.permission.traffic)
                && it.on_profile != Presence::None
        });
        Answer {
            direction,
            protocol: traffic.map(|it| it.protocol().to_string()),
            verdict,
            because: behind(verdict, bearing.collect()),
            limited_by_peer: verdict < here,
        }
    }

    /// Some of a profile's nodes may lack one of its groups, so each verdict has its own condition.
    fn on_profile(
        &self,
        party: &Party,
        groups: &BTreeSet<GroupId>,
        direction: Direction,
        other: &End,
        packets: &Packets,
    ) -> Verdict {
        let end = End {
            groups: groups.clone(),
            may_carry_more: false,
            whereabouts: Whereabouts::Unknown,
        };
        let with = |presences: &[Presence], at_best: Verdict| {
            let counts = |id: &GroupId, _: &_| {
                self.rules.iter().any(|it| it.group == *id && presences.contains(&it.on_profile))
            };
            let side = |family| {
                Rules::only(self.snapshot, &counts)
                    .side(&end, direction, other, family, packets)
                    .answer()
            };
            match Family::BOTH.map(side).into_iter().max().unwrap_or(Verdict::No) {
                Verdict::Partly if matches!(party, Party::Internet) => at_best,
                verdict => verdict.min(at_best),
            }
        };
        with(&[Presence::All], Verdict::Yes)
            .max(with(&[Presence::All, Presence::Some], Verdict::Partly))
            .max(with(&[Presence::Unknown], Verdict::Unknown))
    }

    fn at_both_ends(&self, direction: Direction, packets: &Packets) -> Verdict {
        let [mut senders, mut receivers] = self.ends;
        if direction == Direction::Ingress {
            std::mem::swap(&mut senders, &mut receivers);
        }
        let pairs = senders.iter().flat_map(|from| receivers.iter().map(move |to| (from, to)));
        self.of_all(pairs.map(|(from, to)| {
            let between =
                |family| Rules::of(self.snapshot).between(from, to, family, packets).answer();
            Family::BOTH.map(between).into_iter().max().unwrap_or(Verdict::No)
        }))
    }

    fn of_all(&self, each: impl Iterator<Item = Verdict>) -> Verdict {
        let each: BTreeSet<_> = each.collect();
        match each.last() {
            Some(Verdict::Yes) if each.len() > 1 => Verdict::Partly,
            None | Some(Verdict::No) if self.in_doubt => Verdict::Unknown,
            best => best.copied().unwrap_or(Verdict::No),
        }
    }
}

fn behind(verdict: Verdict, bearing: Vec<&Rule>) -> Vec<RuleId> {
    let (unsure, mut sure): (Vec<_>, Vec<_>) = bearing
        .into_iter()
        .partition(|it| it.peer_match == Fit::Unknown || it.on_profile == Presence::Unknown);
    let is_enough =
        |rule: &&Rule| rule.peer_match == Fit::Whole && rule.on_profile == Presence::All;
    if verdict == Verdict::Yes && sure.iter().any(is_enough) {
        sure.retain(is_enough);
    }
    let rules = if verdict == Verdict::Unknown { unsure } else { sure };
    rules.into_iter().map(|rule| rule.id.clone()).collect()
}
