//! Whether the rules, all together, let a peer through.

use serde::Serialize;

use super::exposure::{Presence, Rule};
use super::question::{self, Fit, Party, Question};
use crate::model::{Direction, PrefixLists, RuleId, Traffic};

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
    lists: &PrefixLists,
    in_doubt: bool,
) -> Vec<Answer> {
    let Some(party) = &question.peer else { return Vec::new() };
    let mut asked: Vec<_> = question.traffic().into_iter().map(Some).collect();
    if asked.is_empty() {
        asked.push(None);
    }
    let answer = |direction, traffic: Option<Traffic>| {
        let bears = |rule: &&Rule| {
            rule.permission.direction == direction
                && traffic.is_none_or(|it| rule.permission.traffic.covers(it))
                && rule.on_nodes != Presence::None
        };
        let (unsure, sure): (Vec<_>, Vec<_>) = rules
            .iter()
            .filter(bears)
            .partition(|it| it.peer_match == Fit::Unknown || it.on_nodes == Presence::Unknown);
        let everywhere: Vec<_> =
            sure.iter().copied().filter(|rule| rule.on_nodes == Presence::All).collect();
        let enough = enough(party, traffic, &everywhere, lists);
        let (verdict, because) = if !enough.is_empty() {
            (Verdict::Yes, enough)
        } else if !sure.is_empty() {
            (Verdict::Partly, sure)
        } else if !unsure.is_empty() || in_doubt {
            (Verdict::Unknown, unsure)
        } else {
            (Verdict::No, Vec::new())
        };
        Answer {
            direction,
            protocol: traffic.map(|it| it.protocol().to_string()),
            verdict,
            because: because.into_iter().map(|rule| rule.id.clone()).collect(),
        }
    };
    let pairs = Direction::BOTH.into_iter().flat_map(|way| asked.iter().map(move |it| (way, *it)));
    pairs.map(|(direction, traffic)| answer(direction, traffic)).collect()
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
    let together = |traffic: Traffic| {
        let pieces: Vec<_> =
            rules.iter().copied().filter(|it| it.permission.traffic.covers(traffic)).collect();
        let networks =
            pieces.iter().filter_map(|it| question::networks(&it.permission.peer, lists));
        asked.within(&networks.flatten().copied().collect::<Vec<_>>()).then_some(pieces)
    };
    let mut candidates = rules.iter().map(|rule| traffic.unwrap_or(rule.permission.traffic));
    candidates.find_map(together).unwrap_or_default()
}
