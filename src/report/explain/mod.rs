//! What can reach a node group's nodes or a security group's machines, what they can reach, and because of
//! which rule.

mod answer;
mod exposure;
mod inquiry;
mod question;

use std::collections::BTreeMap;

use jiff::Timestamp;

pub use answer::Answer;
pub use exposure::{Declaration, Exposure, Presence, Rule};
pub use question::{Party, Question};

pub use crate::reach::{Answer as Verdict, Fit};

use super::carried;
use super::inventory::{Inventory, State};
use crate::config::{Config, NamedGroup, Pattern};
use crate::model::{RuleId, Snapshot};
use crate::topology::named;
use inquiry::{Inquiry, Subject};

/// Whom the question is about.
pub enum Subjects {
    Pools(Pattern),
    Group(NamedGroup),
}

/// Returns an exposure for each pool or group that matches, in each cluster. `state` is `Now` or `Planned`.
pub fn exposures(
    config: &Config,
    inventory: &Inventory<'_>,
    subjects: &Subjects,
    question: &Question,
    state: State,
    now: Timestamp,
) -> Vec<Exposure> {
    let mut all = Vec::new();
    for (id, cluster) in inventory.reconciled_clusters() {
        if !cluster.now().cluster.is_described() {
            continue;
        }
        let after = (state == State::Planned)
            .then(|| with_rule_ids(inventory.cluster_after_every_plan(id)));
        let snapshot = after.as_ref().unwrap_or(cluster.now());
        let matching: Vec<_> = match subjects {
            Subjects::Pools(pattern) => cluster
                .pools
                .iter()
                .filter(|name| pattern.matches(name.as_str()))
                .map(Subject::Pool)
                .collect(),
            Subjects::Group(name) => {
                let groups = named::matching(snapshot, name).filter(|group| snapshot.in_vpc(group));
                groups.map(|group| Subject::Group(&group.id)).collect()
            }
        };
        carried::examine(config, snapshot, now, |situation, placement| {
            let peer = question
                .peer
                .as_ref()
                .map(|party| party.ends(inventory, id, state))
                .unwrap_or_default();
            let inquiry = Inquiry {
                inventory,
                cluster: id,
                state,
                situation,
                placement,
                question,
                peer: &peer,
            };
            all.extend(matching.iter().map(|subject| inquiry.about(*subject)));
        });
    }
    match subjects {
        Subjects::Pools(_) => all,
        Subjects::Group(_) => once_for_each_group(all, question),
    }
}

/// Every cluster in a VPC sees the same groups, so their exposures are merged. They stay apart only if the peer
/// means different machines in each cluster.
fn once_for_each_group(mut all: Vec<Exposure>, question: &Question) -> Vec<Exposure> {
    if question.peer.as_ref().is_some_and(Party::is_of_the_cluster) {
        if all.iter().any(|exposure| exposure.has_the_peer) {
            all.retain(|exposure| exposure.has_the_peer);
        }
        return all;
    }
    let mut by_group: BTreeMap<_, Exposure> = BTreeMap::new();
    for exposure in all {
        let key = (exposure.account.clone(), exposure.region.clone(), exposure.id.clone());
        match by_group.get_mut(&key) {
            Some(first) => first.merge_declarations(exposure),
            None => {
                by_group.insert(key, exposure);
            }
        }
    }
    by_group.into_values().collect()
}

/// Gives ids to the rules that are only planned, because an answer cites rules by id.
fn with_rule_ids(mut snapshot: Snapshot) -> Snapshot {
    let rules = snapshot.rules.values_mut().flat_map(std::sync::Arc::make_mut);
    for (number, rule) in (1..).zip(rules.filter(|rule| rule.id.is_none())) {
        rule.id = Some(RuleId::new(format!("(planned {number})")));
    }
    snapshot
}
