//! What can reach a node group's nodes, what they can reach, and because of which rule.

mod answer;
mod exposure;
mod question;

use jiff::Timestamp;

pub use answer::Answer;
pub use exposure::{Declaration, Exposure, Presence, Rule};
pub use question::{Party, Question};

pub use crate::reach::{Answer as Verdict, Fit};

use super::{Report, carried};
use crate::config::Config;
use crate::model::NodeGroupName;

/// One for each cluster that has a node group of this name.
pub fn exposures(
    config: &Config,
    report: &Report,
    name: &NodeGroupName,
    question: &Question,
    now: Timestamp,
) -> Vec<Exposure> {
    let of = |cluster: &super::ClusterReport| {
        carried::examine(config, &cluster.state.as_ref()?.snapshot, now, |situation, desired| {
            let has_it = situation.placement.pools.contains_key(name);
            has_it.then(|| Exposure::of(situation, desired, &cluster.changes, name, question))
        })
    };
    report.clusters().filter_map(of).collect()
}
