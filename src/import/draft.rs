//! Rules on their way into a configuration, and what is to be said about them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use super::scalar::quote;
use super::value::{Cause, Problem};
use crate::config::yaml;
use crate::model::{Code, Direction, Finding, Findings, Network, Origin, Traffic};

pub const ALL: &str = "all";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Peer {
    Network(Network),
    PrefixList(String),
    GroupId(String),
    GroupName(String),
    NodeGroup(String),
    Holder,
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
        if self.body.peers.remove(&Peer::Holder) {
            self.body.peers.insert(Peer::ClusterGroup);
        }
    }

    pub fn allow_shared(&mut self) {
        self.body.extra.insert("allow_shared".into(), "true".into());
    }
}

/// A glob for the node groups that Terraform names `prefix` and a timestamp. Where another one's
/// name begins the same, it takes in the first digits of the year.
pub fn by_prefix<'a>(prefix: &str, mut others: impl Iterator<Item = &'a str>) -> String {
    if others.any(|name| name.starts_with(prefix)) {
        format!("{prefix}20*")
    } else {
        format!("{prefix}*")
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

/// All that the readers of the sources have found.
#[derive(Debug, Default)]
pub struct Harvest {
    pub drafts: Vec<Draft>,
    /// Rules of other groups that admit the nodes. They are written commented out.
    pub offers: Vec<Draft>,
    /// For each group that nodes are not shown to carry: where its first rule is, and each rule.
    pub passed: BTreeMap<String, (Origin, Vec<String>)>,
    /// The values of `--node-security-group` that named a group.
    pub vouched: BTreeSet<String>,
    /// The input is for several tools, so no reader sees all its groups.
    pub is_mixed: bool,
    pub findings: Findings,
    /// The clusters that the source names.
    pub clusters: BTreeSet<String>,
    /// The rule resources of a Terraform state, each with its instances.
    pub resources: BTreeMap<String, BTreeSet<String>>,
    /// The bytes of text in the drafts and findings.
    bytes: usize,
}

impl Harvest {
    /// A name is repeated in each rule that it is about, so a small source can make a huge result.
    /// This allows for a configuration of the largest size, and the messages about it.
    const MAX_BYTES: usize = 4 * yaml::MAX_BYTES;

    /// Readers stop when it is, and nothing is imported.
    pub fn is_full(&self) -> bool {
        self.bytes > Self::MAX_BYTES
    }

    /// Counts a draft towards the limit.
    pub fn weigh(&mut self, draft: &Draft) {
        let texts = draft.body.node_groups.iter().chain(&draft.body.clusters).chain(&draft.notes);
        let texts = texts.chain([&draft.source]).map(|text| text.len() + size_of::<String>());
        self.bytes += texts.sum::<usize>() + draft.body.traffic.len() * size_of::<Traffic>();
    }

    pub fn weigh_text(&mut self, bytes: usize) {
        self.bytes += bytes + size_of::<String>();
    }

    pub fn warn(&mut self, at: impl Display, message: impl Display) {
        let message = format!("{at}: {message}");
        self.bytes += message.len();
        self.findings.warnings.push(Finding::new(Code::NotImported, message));
    }

    /// Reports that `what` is missing from the result.
    pub fn leave_out(&mut self, what: impl Display, problem: &Problem) {
        let message = format!("{}: {what} is left out: {}", problem.at, problem.why);
        self.bytes += message.len();
        let fix = match problem.cause {
            Cause::Unresolved => {
                "name the files that set it too, or import `terraform show -json` or `--live`"
            }
            Cause::Invalid | Cause::TooLarge => "correct the source, or write it in by hand",
        };
        self.findings.errors.push(Finding::new(Code::NotImported, message).fix(fix));
    }
}
