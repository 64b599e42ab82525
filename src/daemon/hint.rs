//! An event, taken as a hint of where to look. Nothing in it is believed.
//!
//! AWS documents few of the events' shapes, so a hint goes by the ids and names that appear
//! anywhere in one.

use std::collections::{BTreeSet, HashSet};
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use serde_json::Value;

use crate::config::{Config, NamedGroup, PeerSpec};
use crate::model::{AccountId, Region, Snapshot, Target};

#[derive(Clone, Debug)]
pub struct Hint {
    /// moto's bus leaves it out.
    account: Option<AccountId>,
    region: Region,
    /// A cluster or a node group may have changed.
    pub is_from_eks: bool,
    /// It may be about something that no pass has seen yet: a node, or a cluster.
    pub may_be_new: bool,
    words: Vec<u64>,
}

impl Hint {
    /// `None` for anything that is not an event of EventBridge's.
    pub fn parse(message: &str) -> Option<Self> {
        let mut event: Value = serde_json::from_str(message).ok()?;
        let mut detail = event.get_mut("detail").map(Value::take).unwrap_or_default();
        // A call that was refused has changed nothing, and who made a call says nothing of where.
        let is_refused = detail.get("errorCode").is_some();
        detail.get_mut("userIdentity").map(Value::take);
        let mut words = Vec::new();
        if !is_refused {
            gather(&detail, &mut words);
            gather(&event["resources"], &mut words);
        }
        let is_from_eks = event["source"] == "aws.eks" && !is_refused;
        let is_a_start =
            detail["state"] == "running" && words.iter().any(|it| it.starts_with("i-"));
        Some(Self {
            account: event["account"].as_str().map(AccountId::new),
            region: Region::new(event["region"].as_str()?),
            is_from_eks,
            may_be_new: is_from_eks || is_a_start,
            words: words.into_iter().map(hash).collect(),
        })
    }

    pub fn mentions(&self, word: &str) -> bool {
        self.words.contains(&hash(word))
    }

    pub fn may_be_about(&self, target: &Target) -> bool {
        self.region == target.region && self.account.as_ref().is_none_or(|it| *it == target.account)
    }
}

fn gather<'a>(value: &'a Value, words: &mut Vec<&'a str>) {
    match value {
        // An ARN or a tag's key has the name after a slash.
        Value::String(text) => words.extend(text.split('/')),
        Value::Array(items) => items.iter().for_each(|item| gather(item, words)),
        Value::Object(fields) => fields.values().for_each(|field| gather(field, words)),
        _ => {}
    }
}

/// Two words with one hash cost a read.
fn hash(word: &str) -> u64 {
    FixedState::default().hash_one(word)
}

/// The ids and names by which an event can refer to one cluster.
#[derive(Debug, Default)]
pub struct Words(HashSet<u64>);

impl Words {
    pub fn of(config: &Config, snapshot: &Snapshot) -> Self {
        let rules = snapshot.rules.values().flat_map(|rules| rules.iter());
        let nodes =
            snapshot.seen_machines().filter(|it| it.pool_in(&snapshot.cluster.name).is_some());
        let of_nodes = nodes.flat_map(|node| {
            node.interfaces.iter().map(|it| it.id.as_str()).chain([node.id.as_str()])
        });
        let ids = rules.filter_map(|rule| Some(rule.id.as_ref()?.as_str())).chain(of_nodes);
        let groups = snapshot.groups.keys().map(|id| hash(&id.to_string()));
        Self(
            ids.chain([snapshot.cluster.name.as_str()])
                .map(hash)
                .chain(groups)
                .chain(named_in(config, snapshot).iter().map(|word| hash(word)))
                .collect(),
        )
    }

    pub fn are_in(&self, hint: &Hint) -> bool {
        hint.words.iter().any(|word| self.0.contains(word))
    }
}

/// The groups and prefix lists that the cluster's rules name. No pass reads such a group's rules before
/// it exists and its keeper has given consent, so only this makes those events count.
fn named_in(config: &Config, snapshot: &Snapshot) -> BTreeSet<String> {
    let rules = config.rules.iter();
    let mut words = BTreeSet::new();
    for rule in rules.filter(|it| it.scope.admits_cluster(&snapshot.target, &snapshot.cluster.name))
    {
        let holders = rule.scope.groups.iter().filter(|group| **group != NamedGroup::Cluster);
        words.extend(holders.map(ToString::to_string));
        words.extend(rule.peers.iter().filter_map(|peer| match &peer.spec {
            PeerSpec::GroupName(name) | PeerSpec::ListName(name) => Some(name.clone()),
            _ => None,
        }));
    }
    let of_teams = config.teams_in(&snapshot.cluster.name).map(|team| &team.bounds);
    for bounds in of_teams {
        let groups = bounds.security_groups.iter().filter(|group| **group != NamedGroup::Cluster);
        words.extend(groups.map(ToString::to_string).chain(bounds.prefix_list_names.clone()));
    }
    let by_name = snapshot.all_groups.values().filter(|group| words.contains(&group.name));
    let ids: Vec<_> = by_name.map(|group| group.id.to_string()).collect();
    words.extend(ids);
    words
}
