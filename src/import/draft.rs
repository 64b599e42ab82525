//! Rules on their way into a configuration, and what is to be said about them.

use std::collections::{BTreeMap, BTreeSet};

use super::yaml_text::quote;
use crate::model::{Direction, Network, Traffic};

pub const ALL: &str = "all";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Peer {
    Network(Network),
    PrefixList(String),
    GroupId(String),
    GroupName(String),
    NodeGroup(String),
    SameGroup,
    ClusterGroup,
    ControlPlane,
}

/// What a rule says. Two drafts that differ in one of its sets can be one rule.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Body {
    pub node_groups: BTreeSet<String>,
    /// Empty for every cluster of the configuration.
    pub clusters: BTreeSet<String>,
    pub direction: Direction,
    pub traffic: BTreeSet<Traffic>,
    pub peers: BTreeSet<Peer>,
    pub description: Option<String>,
    /// Further keys, with their values as YAML.
    pub extra: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub struct Draft {
    /// Empty where the source gives none.
    pub name: String,
    /// Where it comes from, for messages.
    pub source: String,
    pub body: Body,
    /// What was assumed or changed. Each becomes a comment and a warning.
    pub notes: BTreeSet<String>,
    /// The instances in a Terraform state that it stands for.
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

    /// Limits it to one node group, whose name must not be read as the keyword.
    pub fn add_node_group(&mut self, name: &str) {
        if name.eq_ignore_ascii_case(ALL) {
            self.body.node_groups.insert(format!("{name}*"));
            self.body.extra.insert("except".into(), format!("\"{name}?*\""));
        } else {
            self.body.node_groups.insert(name.into());
        }
    }

    /// Makes it a rule on `cluster`, or on an outside group.
    pub fn put_on_group(&mut self, name: &str) {
        self.body.node_groups.clear();
        self.body.extra.insert("security_group".into(), quote(name));
    }

    /// On the cluster security group, whoever carries that.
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

/// Joins the drafts that are the same but for the set that `part` picks, and whose `key` is the
/// same too. The result allows exactly what they did.
pub fn join<T: Ord, K: Ord>(
    drafts: Vec<Draft>,
    part: fn(&mut Body) -> &mut BTreeSet<T>,
    key: impl Fn(&Draft) -> K,
) -> Vec<Draft> {
    let mut joined: Vec<Draft> = Vec::new();
    let mut places = BTreeMap::new();
    for mut draft in drafts {
        let mut rest = draft.body.clone();
        let items = std::mem::take(part(&mut rest));
        let place = *places.entry((rest, key(&draft))).or_insert(joined.len());
        if let Some(first) = joined.get_mut(place) {
            part(&mut first.body).extend(items);
            first.notes.extend(std::mem::take(&mut draft.notes));
            first.instances.extend(draft.instances);
        } else {
            joined.push(draft);
        }
    }
    joined
}

/// Joins equal rules of several node groups. `all` takes part in no list.
pub fn join_node_groups(drafts: Vec<Draft>) -> Vec<Draft> {
    join(drafts, |body| &mut body.node_groups, |draft| draft.body.node_groups.contains(ALL))
}
