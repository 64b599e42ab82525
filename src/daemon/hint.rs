//! An AWS event, used only as a hint about which cluster needs a pass. No write is based on what an
//! event says.
//!
//! AWS documents the shape of few events, so a hint is simply all the ids and names that appear
//! anywhere in one.

use std::collections::{BTreeSet, HashSet};
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use serde_json::Value;

use crate::config::{Config, NamedGroup, PeerSpec};
use crate::model::{AccountId, Region, Snapshot, Target};

#[derive(Clone, Debug)]
pub struct Hint {
    /// `None` if the event has no account, as with moto's event bus.
    account: Option<AccountId>,
    region: Region,
    /// The event came from EKS, so cached data about a cluster or its node groups may be stale.
    pub is_from_eks: bool,
    /// The event may be about a node or a cluster that no pass has seen yet.
    pub may_be_new: bool,
    /// Hashes of the strings in the event.
    words: Vec<u64>,
}

impl Hint {
    /// Returns `None` if the message is not an `EventBridge` event.
    pub fn parse(message: &str) -> Option<Self> {
        let mut event: Value = serde_json::from_str(message).ok()?;
        let mut detail = event.get_mut("detail").map(Value::take).unwrap_or_default();
        // A refused call changed nothing, so its words are ignored. So is the caller's identity,
        // which says nothing about what changed.
        let is_refused = detail.get("errorCode").is_some();
        detail.get_mut("userIdentity").map(Value::take);
        let mut words = Vec::new();
        if !is_refused {
            collect_words(&detail, &mut words);
            collect_words(&event["resources"], &mut words);
        }
        let is_from_eks = event["source"] == "aws.eks" && !is_refused;
        let is_instance_start =
            detail["state"] == "running" && words.iter().any(|word| word.starts_with("i-"));
        Some(Self {
            account: event["account"].as_str().map(AccountId::new),
            region: Region::new(event["region"].as_str()?),
            is_from_eks,
            may_be_new: is_from_eks || is_instance_start,
            words: words.into_iter().map(hash).collect(),
        })
    }

    pub fn mentions(&self, word: &str) -> bool {
        self.words.contains(&hash(word))
    }

    pub fn may_be_about(&self, target: &Target) -> bool {
        self.region == target.region
            && self.account.as_ref().is_none_or(|account| *account == target.account)
    }
}

fn collect_words<'a>(value: &'a Value, words: &mut Vec<&'a str>) {
    match value {
        // In an ARN or a tag key, the name follows a slash.
        Value::String(text) => words.extend(text.split('/')),
        Value::Array(items) => items.iter().for_each(|item| collect_words(item, words)),
        Value::Object(fields) => fields.values().for_each(|field| collect_words(field, words)),
        _ => {}
    }
}

/// A hash collision is harmless: it only causes an unnecessary pass.
fn hash(word: &str) -> u64 {
    FixedState::default().hash_one(word)
}

/// Hashes of the ids and names by which an event can refer to one cluster.
#[derive(Debug, Default)]
pub struct ClusterIdentifiers(HashSet<u64>);

impl ClusterIdentifiers {
    pub fn of(config: &Config, snapshot: &Snapshot) -> Self {
        let rules = snapshot.rules.values().flat_map(|rules| rules.iter());
        let nodes = snapshot
            .seen_machines()
            .filter(|machine| machine.pool_in(&snapshot.cluster.name).is_some());
        let node_ids = nodes.flat_map(|node| {
            node.interfaces.iter().map(|interface| interface.id.as_str()).chain([node.id.as_str()])
        });
        let ids = rules.filter_map(|rule| Some(rule.id.as_ref()?.as_str())).chain(node_ids);
        let groups = snapshot.groups.keys().map(|id| hash(&id.to_string()));
        Self(
            ids.chain([snapshot.cluster.name.as_str()])
                .map(hash)
                .chain(groups)
                .chain(names_in_config(config, snapshot).iter().map(|word| hash(word)))
                .collect(),
        )
    }

    pub fn appear_in(&self, hint: &Hint) -> bool {
        hint.words.iter().any(|word| self.0.contains(word))
    }
}

/// The security groups and prefix lists that the configuration names for this cluster. Passes do
/// not read such a group until it exists and has a consent tag. Without these names, the events
/// that create or tag it would be ignored.
fn names_in_config(config: &Config, snapshot: &Snapshot) -> BTreeSet<String> {
    let rules = config.rules.iter();
    let mut words = BTreeSet::new();
    for rule in
        rules.filter(|rule| rule.scope.selects_cluster(&snapshot.target, &snapshot.cluster.name))
    {
        let groups = rule.scope.groups.iter().filter(|group| **group != NamedGroup::Cluster);
        words.extend(groups.map(ToString::to_string));
        words.extend(rule.peers.iter().filter_map(|peer| match &peer.spec {
            PeerSpec::GroupName(name) | PeerSpec::PrefixListName(name) => Some(name.clone()),
            _ => None,
        }));
    }
    let team_bounds = config.teams_in(&snapshot.cluster.name).map(|team| &team.bounds);
    for bounds in team_bounds {
        let groups = bounds.security_groups.iter().filter(|group| **group != NamedGroup::Cluster);
        words.extend(groups.map(ToString::to_string).chain(bounds.prefix_list_names.clone()));
    }
    let by_name = snapshot.all_groups.values().filter(|group| words.contains(&group.name));
    let ids: Vec<_> = by_name.map(|group| group.id.to_string()).collect();
    words.extend(ids);
    words
}
