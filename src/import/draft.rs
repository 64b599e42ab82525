//! A draft is a rule that has been read from the input, but not yet named, validated or written.

use std::collections::{BTreeMap, BTreeSet};

use super::yaml_text::quote;
use crate::model::{Direction, Network, Traffic};

/// The value of `node_group` that selects every node group.
pub const ALL: &str = "all";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Peer {
    Network(Network),
    PrefixList(String),
    GroupId(String),
    GroupName(String),
    NodeGroup(String),
    /// `self: true`: the group that the rule is on.
    SameGroup,
    ClusterGroup,
    ControlPlane,
}

/// The content of a rule. Two drafts that differ in only one of these sets can be merged.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Body {
    pub node_groups: BTreeSet<String>,
    /// An empty set means every cluster of the configuration.
    pub clusters: BTreeSet<String>,
    pub direction: Direction,
    pub traffic: BTreeSet<Traffic>,
    pub peers: BTreeSet<Peer>,
    pub description: Option<String>,
    /// Any other keys of the rule, each with its value as YAML.
    pub extra: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub struct Draft {
    /// The rule's name in the input. It is empty if the input gives none.
    pub name: String,
    /// Where the rule comes from, as messages put it.
    pub source: String,
    pub body: Body,
    /// What was assumed or changed. Each note becomes a comment and a warning.
    pub notes: BTreeSet<String>,
    /// The addresses of the resource instances in a Terraform state that this rule replaces.
    pub instances: BTreeSet<String>,
}

impl Draft {
    pub fn new(source: String, direction: Direction) -> Self {
        let body = Body {
            node_groups: BTreeSet::new(),
            clusters: BTreeSet::new(),
            direction,
            traffic: BTreeSet::new(),
            peers: BTreeSet::new(),
            description: None,
            extra: BTreeMap::new(),
        };
        Self { name: String::new(), source, body, notes: [].into(), instances: [].into() }
    }

    /// Adds a node group to the rule. A node group that is really named `all` would be read as the
    /// keyword, so it is written as a glob that matches only that name.
    pub fn add_node_group(&mut self, name: &str) {
        if name.eq_ignore_ascii_case(ALL) {
            self.body.node_groups.insert(format!("{name}*"));
            self.body.extra.insert("except".into(), format!("\"{name}?*\""));
        } else {
            self.body.node_groups.insert(name.into());
        }
    }

    /// Puts the rule on a security group that `name` identifies, instead of on node groups.
    pub fn put_on_group(&mut self, name: &str) {
        self.body.node_groups.clear();
        self.body.extra.insert("security_group".into(), quote(name));
    }

    /// Puts the rule on the cluster security group, whichever nodes carry it.
    pub fn put_on_cluster_group(&mut self) {
        self.put_on_group("cluster");
        if self.body.peers.remove(&Peer::SameGroup) {
            self.body.peers.insert(Peer::ClusterGroup);
        }
    }

    pub fn allow_shared(&mut self) {
        self.body.extra.insert("allow_shared".into(), "true".into());
    }
}

/// Merges the drafts that have the same `key` and differ only in the set that `part` returns. The
/// merged drafts allow exactly the traffic that the separate ones did.
pub fn join<T: Ord, K: Ord>(
    drafts: Vec<Draft>,
    part: fn(&mut Body) -> &mut BTreeSet<T>,
    key: impl Fn(&Draft) -> K,
) -> Vec<Draft> {
    let mut joined: Vec<Draft> = Vec::new();
    let mut index_by_key = BTreeMap::new();
    for mut draft in drafts {
        let mut rest = draft.body.clone();
        let items = std::mem::take(part(&mut rest));
        let index = *index_by_key.entry((rest, key(&draft))).or_insert(joined.len());
        if let Some(first) = joined.get_mut(index) {
            part(&mut first.body).extend(items);
            first.notes.extend(std::mem::take(&mut draft.notes));
            first.instances.extend(draft.instances);
        } else {
            joined.push(draft);
        }
    }
    joined
}

/// Merges rules that differ only in their node groups. A rule for `all` is never merged with one
/// for named node groups.
pub fn join_node_groups(drafts: Vec<Draft>) -> Vec<Draft> {
    join(drafts, |body| &mut body.node_groups, |draft| draft.body.node_groups.contains(ALL))
}
