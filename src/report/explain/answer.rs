//! Whether the rules at both ends, all together, let a peer through.

use std::collections::BTreeSet;

use serde::Serialize;

use super::exposure::{Presence, Rule};
use super::question::PeerEnd;
use super::{Party, Question, Verdict};
use crate::model::{ClusterName, Direction, Family, RuleId, Traffic};
use crate::reach::{End, Fit, Packets, Rules};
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
    /// The peer's own groups block some traffic that these machines' groups allow.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub limited_by_peer: bool,
    /// The peer's machines whose groups block that traffic.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub limited_by: Vec<String>,
}

/// What the answers about one pool or group are made from.
pub struct Evidence<'a> {
    pub question: &'a Question,
    pub cluster: &'a ClusterName,
    /// The rules of the whole region.
    pub all_rules: Rules<'a>,
    /// The rules of these machines that are relevant to the question.
    pub rules: &'a [Rule],
    /// An end for each class of these machines.
    pub ends: &'a [End],
    pub peer: &'a [PeerEnd],
    /// These machines may have rules that are not in `rules`.
    pub in_doubt: bool,
    /// It is not known which groups the machines carry.
    pub is_unread: bool,
}

impl Evidence<'_> {
    /// Returns an answer for each direction and protocol.
    pub fn answers(&self) -> Vec<Answer> {
        if self.question.peer.is_none() {
            return Vec::new();
        }
        let mut asked: Vec<_> = self.question.traffic().into_iter().map(Some).collect();
        if asked.is_empty() {
            asked.push(None);
        }
        let pairs = Direction::BOTH
            .into_iter()
            .flat_map(|direction| asked.iter().map(move |traffic| (direction, *traffic)));
        pairs.map(|(direction, traffic)| self.answer(direction, traffic)).collect()
    }

    fn answer(&self, direction: Direction, traffic: Option<Traffic>) -> Answer {
        let packets = &traffic.unwrap_or(Traffic::ALL).into();
        let (mut at_this_end, mut at_both_ends, mut limiting) =
            (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for (end, peer) in
            self.ends.iter().flat_map(|end| self.peer.iter().map(move |peer| (end, peer)))
        {
            let by_our_groups = self.at_this_end(end, direction, &peer.end, packets);
            let verdict = match &peer.machine {
                Some(_) => self.at_both_ends(end, direction, &peer.end, packets),
                None => by_our_groups,
            };
            if verdict < by_our_groups {
                limiting.extend(&peer.machine);
            }
            at_this_end.insert(by_our_groups);
            at_both_ends.insert(verdict);
        }
        let verdict = self.combine(&at_both_ends);
        let limited_by_peer = verdict < self.combine(&at_this_end);
        let relevant = self.rules.iter().filter(|rule| {
            rule.permission.direction == direction
                && packets.overlaps(rule.permission.traffic)
                && rule.on_nodes != Presence::None
        });
        if !limited_by_peer {
            limiting.clear();
        }
        Answer {
            direction,
            protocol: traffic.map(|traffic| traffic.protocol().to_string()),
            verdict,
            because: cited_rules(verdict, relevant.collect()),
            limited_by_peer,
            limited_by: limiting.iter().map(|machine| machine.relative_to(self.cluster)).collect(),
        }
    }

    fn at_this_end(
        &self,
        end: &End,
        direction: Direction,
        peer: &End,
        packets: &Packets,
    ) -> Verdict {
        let verdict = in_the_best_family(|family| {
            if end.surely_lacks(family) {
                Verdict::No
            } else {
                self.all_rules.side(end, direction, peer, family, packets).answer()
            }
        });
        if verdict == Verdict::Partly && matches!(self.question.peer, Some(Party::Internet)) {
            return Verdict::Yes; // One public address that gets through is enough.
        }
        verdict
    }

    fn at_both_ends(
        &self,
        end: &End,
        direction: Direction,
        peer: &End,
        packets: &Packets,
    ) -> Verdict {
        let (sender, receiver) =
            if direction == Direction::Egress { (end, peer) } else { (peer, end) };
        in_the_best_family(|family| {
            self.all_rules.between(sender, receiver, family, packets).answer()
        })
    }

    /// Combines the verdicts of all pairs of ends.
    fn combine(&self, verdicts: &BTreeSet<Verdict>) -> Verdict {
        match verdicts.last() {
            _ if self.is_unread => Verdict::Unknown,
            Some(Verdict::Yes) if verdicts.len() > 1 => Verdict::Partly,
            None | Some(Verdict::No) if self.in_doubt => Verdict::Unknown,
            best => best.copied().unwrap_or(Verdict::No),
        }
    }
}

fn in_the_best_family(verdict: impl Fn(Family) -> Verdict) -> Verdict {
    verdict(Family::V4).max(verdict(Family::V6))
}

/// The rules to cite for a verdict. If some rules give a `yes` by themselves, only those are cited.
fn cited_rules(verdict: Verdict, relevant: Vec<&Rule>) -> Vec<RuleId> {
    let (unsure, mut sure): (Vec<_>, Vec<_>) = relevant
        .into_iter()
        .partition(|rule| rule.peer_match == Fit::Unknown || rule.on_nodes == Presence::Unknown);
    let is_enough = |rule: &&Rule| rule.peer_match == Fit::Whole && rule.on_nodes == Presence::All;
    if verdict == Verdict::Yes && sure.iter().any(is_enough) {
        sure.retain(is_enough);
    }
    let rules = if verdict == Verdict::Unknown { unsure } else { sure };
    rules.into_iter().map(|rule| rule.id.clone()).collect()
}
