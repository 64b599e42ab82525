//! What can reach a node group's nodes, what they can reach, and because of which rule.

mod answer;
mod exposure;
mod question;

use jiff::Timestamp;

pub use answer::Answer;
pub use exposure::{Declaration, Exposure, Presence, Rule};
pub use question::{Party, Question};

pub use crate::reach::{Answer as Verdict, Fit};

use super::{Report, Transition, carried};
use crate::config::{Config, Pattern};
use crate::model::{RuleId, Snapshot};

/// One for each pool that matches, in each cluster. `after` asks about the state after the plan.
pub fn exposures(
    config: &Config,
    report: &Report,
    pools: &Pattern,
    question: &Question,
    after: bool,
    now: Timestamp,
) -> Vec<Exposure> {
    let of = |mut transition: Transition<'_>| {
        let (snapshot, changes) = if after {
            (with_rule_ids(&mut transition.after), &[][..])
        } else {
            (transition.before, transition.changes)
        };
        carried::examine(config, snapshot, now, |situation, placement| {
            let peer = question.peer.as_ref().map(|it| it.ends(situation)).unwrap_or_default();
            let names = situation.topology.pools.keys().filter(|name| pools.matches(name.as_str()));
            names
                .map(|name| Exposure::of(situation, placement, changes, name, question, &peer))
                .collect::<Vec<_>>()
        })
    };
    Transition::all(report).into_iter().flat_map(of).collect()
}

/// An answer cites rules by their ids, which those that are only planned lack.
fn with_rule_ids(snapshot: &mut Snapshot) -> &Snapshot {
    let rules = snapshot.rules.values_mut().flat_map(std::sync::Arc::make_mut);
    for (number, rule) in (1..).zip(rules.filter(|it| it.id.is_none())) {
        rule.id = Some(RuleId::new(format!("(planned {number})")));
    }
    snapshot
}
