//! Whether the rules, all together, let a peer through.

use std::collections::BTreeSet;

use serde::Serialize;

use super::exposure::{Presence, Rule};
use super::{Question, Verdict};
use crate::model::{Direction, Family, GroupId, RuleId, Snapshot, Traffic};
use crate::reach::{End, Fit, Rules, Whereabouts};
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
}

/// One answer for each direction and protocol. `in_doubt` says that there may be more rules.
pub fn all(
    question: &Question,
    snapshot: &Snapshot,
    rules: &[Rule],
    profiles: &[&BTreeSet<GroupId>],
    in_doubt: bool,
) -> Vec<Answer> {
    let Some(other) = question.peer.as_ref().map(super::Party::end) else { return Vec::new() };
    let mut asked: Vec<_> = question.traffic().into_iter().map(Some).collect();
    if asked.is_empty() {
        asked.push(None);
    }
    let answer = |direction, traffic: Option<Traffic>| {
        let packets = traffic.unwrap_or(Traffic::ALL).into();
        // Some of a profile's nodes may lack one of its groups, so each verdict has its own condition.
        let on_profile = |groups: &BTreeSet<GroupId>| {
            let end = End {
                groups: groups.clone(),
                may_carry_more: false,
                whereabouts: Whereabouts::Unknown,
            };
            let with = |presences: &[Presence], at_best: Verdict| {
                let counts = |id: &GroupId, _: &_| {
                    rules.iter().any(|it| it.group == *id && presences.contains(&it.on_profile))
                };
                let side = |family| {
                    Rules::only(snapshot, &counts)
                        .side(&end, direction, &other, family, &packets)
                        .answer()
                };
                Family::BOTH.map(side).into_iter().max().unwrap_or(Verdict::No).min(at_best)
            };
            with(&[Presence::All], Verdict::Yes)
                .max(with(&[Presence::All, Presence::Some], Verdict::Partly))
                .max(with(&[Presence::Unknown], Verdict::Unknown))
        };
        let each: BTreeSet<_> = profiles.iter().map(|groups| on_profile(groups)).collect();
        let verdict = match each.last() {
            Some(Verdict::Yes) if each.len() > 1 => Verdict::Partly,
            None | Some(Verdict::No) if in_doubt => Verdict::Unknown,
            best => best.copied().unwrap_or(Verdict::No),
        };
        let bearing = rules.iter().filter(|it| {
            it.permission.direction == direction
                && packets.overlaps(it.permission.traffic)
                && it.on_profile != Presence::None
        });
        Answer {
            direction,
            protocol: traffic.map(|it| it.protocol().to_string()),
            verdict,
            because: behind(verdict, bearing.collect()),
        }
    };
    let pairs = Direction::BOTH.into_iter().flat_map(|way| asked.iter().map(move |it| (way, *it)));
    pairs.map(|(direction, traffic)| answer(direction, traffic)).collect()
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
