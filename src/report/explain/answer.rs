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
    /// These machines' groups allow more than the peer's own do.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub limited_by_peer: bool,
    /// The peer's machines that allow less.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub limited_by: Vec<String>,
}

/// What the answers about one pool or group are made from.
pub struct Evidence<'a> {
    pub question: &'a Question,
    pub cluster: &'a ClusterName,
    /// Those of the whole region.
    pub all_rules: Rules<'a>,
    /// Those of these machines that bear on the question.
    pub rules: &'a [Rule],
    /// One for each class of these machines, and the same for the peer.
    pub ends: &'a [End],
    pub peer: &'a [PeerEnd],
    /// There may be more rules.
    pub in_doubt: bool,
    /// It is not known which groups the machines carry.
    pub is_unread: bool,
}

impl Evidence<'_> {
    /// One for each direction and protocol.
    pub fn answers(&self) -> Vec<Answer> {
        if self.question.peer.is_none() {
            return Vec::new();
        }
        let mut asked: Vec<_> = self.question.traffic().into_iter().map(Some).collect();
        if asked.is_empty() {
            asked.push(None);
        }
        let pairs =
            Direction::BOTH.into_iter().flat_map(|way| asked.iter().map(move |it| (way, *it)));
        pairs.map(|(direction, traffic)| self.answer(direction, traffic)).collect()
    }

    fn answer(&self, direction: Direction, traffic: Option<Traffic>) -> Answer {
        let packets = &traffic.unwrap_or(Traffic::ALL).into();
        let (mut here, mut both, mut limiting) =
            (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for (end, peer) in
            self.ends.iter().flat_map(|end| self.peer.iter().map(move |peer| (end, peer)))
        {
            let by_our_groups = self.at_this_end(end, direction, &peer.end, packets);
            let verdict = match &peer.machine {
                Some(_) => self.at_both_ends(end, direction, &peer.end, packets),
                None => by_our_groups,
            };
            limiting.extend(peer.machine.as_ref().filter(|_| verdict < by_our_groups));
            here.insert(by_our_groups);
            both.insert(verdict);
        }
        let verdict = self.of_all(&both);
        let limited_by_peer = verdict < self.of_all(&here);
        let bearing = self.rules.iter().filter(|it| {
            it.permission.direction == direction
                && packets.overlaps(it.permission.traffic)
                && it.on_nodes != Presence::None
        });
        let limiting = limiting.into_iter().filter(|_| limited_by_peer);
        Answer {
            direction,
            protocol: traffic.map(|it| it.protocol().to_string()),
            verdict,
            because: behind(verdict, bearing.collect()),
            limited_by_peer,
            limited_by: limiting.map(|who| who.seen_from(self.cluster)).collect(),
        }
    }

    fn at_this_end(
        &self,
        end: &End,
        direction: Direction,
        peer: &End,
        packets: &Packets,
    ) -> Verdict {
        match in_the_best_family(|family| {
            if end.surely_lacks(family) {
                Verdict::No
            } else {
                self.all_rules.side(end, direction, peer, family, packets).answer()
            }
        }) {
            // One public address that gets through is enough.
            Verdict::Partly if matches!(self.question.peer, Some(Party::Internet)) => Verdict::Yes,
            verdict => verdict,
        }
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

    /// One verdict from those of every pair of ends.
    fn of_all(&self, each: &BTreeSet<Verdict>) -> Verdict {
        match each.last() {
            _ if self.is_unread => Verdict::Unknown,
            Some(Verdict::Yes) if each.len() > 1 => Verdict::Partly,
            None | Some(Verdict::No) if self.in_doubt => Verdict::Unknown,
            best => best.copied().unwrap_or(Verdict::No),
        }
    }
}

fn in_the_best_family(verdict: impl Fn(Family) -> Verdict) -> Verdict {
    verdict(Family::V4).max(verdict(Family::V6))
}

fn behind(verdict: Verdict, bearing: Vec<&Rule>) -> Vec<RuleId> {
    let (unsure, mut sure): (Vec<_>, Vec<_>) = bearing
        .into_iter()
        .partition(|it| it.peer_match == Fit::Unknown || it.on_nodes == Presence::Unknown);
    let is_enough = |rule: &&Rule| rule.peer_match == Fit::Whole && rule.on_nodes == Presence::All;
    if verdict == Verdict::Yes && sure.iter().any(is_enough) {
        sure.retain(is_enough);
    }
    let rules = if verdict == Verdict::Unknown { unsure } else { sure };
    rules.into_iter().map(|rule| rule.id.clone()).collect()
}
