//! Whether the rules, all together, let a peer through.

use std::collections::BTreeSet;

use serde::Serialize;

use super::exposure::{Presence, Rule};
use super::question::{self, Fit, Party, Question};
use crate::model::{Direction, GroupId, PrefixLists, RuleId, Traffic};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// Every address of the peer, with every node.
    Yes,
    /// Known only for some of the addresses, or some of the nodes.
    Partly,
    Unknown,
    No,
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
fn as_text<S: serde::Serializer>(direction: &Direction, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(direction)
}

/// One answer for each direction and protocol. `in_doubt` says that there may be more rules.
pub fn all(
    question: &Question,
    rules: &[Rule],
    profiles: &[&BTreeSet<GroupId>],
    lists: &PrefixLists,
    in_doubt: bool,
) -> Vec<Answer> {
    let Some(party) = &question.peer else { return Vec::new() };
    let mut asked: Vec<_> = question.traffic().into_iter().map(Some).collect();
    if asked.is_empty() {
        asked.push(None);
    }
    let on_profile = |direction, traffic: Option<Traffic>, groups: &BTreeSet<GroupId>| {
        let bears = |rule: &&Rule| {
            rule.permission.direction == direction
                && traffic.is_none_or(|it| rule.permission.traffic.covers(it))
                && groups.contains(&rule.group)
                && rule.on_profile != Presence::None
        };
        let (unsure, sure): (Vec<_>, Vec<_>) = rules
            .iter()
            .filter(bears)
            .partition(|it| it.peer_match == Fit::Unknown || it.on_profile == Presence::Unknown);
        let everywhere: Vec<_> =
            sure.iter().copied().filter(|rule| rule.on_profile == Presence::All).collect();
        let enough = enough(party, traffic, &everywhere, lists);
        if !enough.is_empty() {
            (Verdict::Yes, enough)
        } else if !sure.is_empty() {
            (Verdict::Partly, sure)
        } else if !unsure.is_empty() || in_doubt {
            (Verdict::Unknown, unsure)
        } else {
            (Verdict::No, Vec::new())
        }
    };
    let answer = |direction, traffic: Option<Traffic>| {
        let none = BTreeSet::new();
        let profiles = profiles.iter().copied().chain(profiles.is_empty().then_some(&none));
        let (verdict, because) =
            together(profiles.map(|groups| on_profile(direction, traffic, groups)).collect());
        Answer {
            direction,
            protocol: traffic.map(|it| it.protocol().to_string()),
            verdict,
            because: rules
                .iter()
                .map(|rule| &rule.id)
                .filter(|id| because.contains(id))
                .cloned()
                .collect(),
        }
    };
    let pairs = Direction::BOTH.into_iter().flat_map(|way| asked.iter().map(move |it| (way, *it)));
    pairs.map(|(direction, traffic)| answer(direction, traffic)).collect()
}

/// The verdict on a pool, from those on its profiles.
fn together(each: Vec<(Verdict, Vec<&Rule>)>) -> (Verdict, BTreeSet<&RuleId>) {
    let any = |verdict| each.iter().any(|(it, _)| *it == verdict);
    let (verdict, behind): (_, &[Verdict]) = if each.iter().all(|(it, _)| *it == Verdict::Yes) {
        (Verdict::Yes, &[Verdict::Yes])
    } else if any(Verdict::Yes) || any(Verdict::Partly) {
        (Verdict::Partly, &[Verdict::Yes, Verdict::Partly])
    } else if any(Verdict::Unknown) {
        (Verdict::Unknown, &[Verdict::Unknown])
    } else {
        (Verdict::No, &[])
    };
    let rules = each.into_iter().filter(|(it, _)| behind.contains(it)).flat_map(|(_, rules)| rules);
    (verdict, rules.map(|rule| &rule.id).collect())
}

/// The rules that each take in the whole party, or else those that do so between them for one and
/// the same traffic.
fn enough<'a>(
    party: &Party,
    traffic: Option<Traffic>,
    rules: &[&'a Rule],
    lists: &PrefixLists,
) -> Vec<&'a Rule> {
    let whole: Vec<_> = rules.iter().copied().filter(|it| it.peer_match == Fit::Whole).collect();
    let (Party::Network(asked), true) = (party, whole.is_empty()) else { return whole };
    let between_them = |traffic: Traffic| {
        let pieces: Vec<_> =
            rules.iter().copied().filter(|it| it.permission.traffic.covers(traffic)).collect();
        let networks =
            pieces.iter().filter_map(|it| question::networks(&it.permission.peer, lists));
        asked.within(&networks.flatten().copied().collect::<Vec<_>>()).then_some(pieces)
    };
    let mut candidates = rules.iter().map(|rule| traffic.unwrap_or(rule.permission.traffic));
    candidates.find_map(between_them).unwrap_or_default()
}
