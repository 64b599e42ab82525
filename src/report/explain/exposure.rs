//! The result of `explain` for one pool's nodes, or one group's machines. These types are also its JSON.

use std::sync::Arc;

use serde::Serialize;

use super::answer::Answer;
use crate::config;
use crate::model::{AccountId, ClusterName, GroupId, Origin, Permission, Region, RuleId};
use crate::reach::Fit;
use crate::report::Carried;

#[derive(Serialize)]
pub struct Exposure {
    pub account: AccountId,
    pub region: Region,
    pub cluster: ClusterName,
    /// The name of the pool or the group.
    pub name: String,
    /// `id` and `machines` are set only for a group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<GroupId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machines: Option<Vec<String>>,
    pub security_groups: Vec<Carried>,
    /// Empty unless the question names a peer.
    pub answers: Vec<Answer>,
    pub rules: Vec<Rule>,
    /// The other end: rules on outside groups that have these nodes as their peer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outside_rules: Vec<OutsideRule>,
    /// The declared rules that are relevant to the question, and are not fully in place.
    pub not_in_place: Vec<Declaration>,
    /// Reasons to think that the nodes have rules which are not among these.
    pub doubts: Vec<String>,
    /// The cluster has the pool that the question names as its peer.
    #[serde(skip)]
    pub(super) has_the_peer: bool,
}

#[derive(Serialize)]
pub struct Rule {
    #[serde(rename = "rule_id")]
    pub id: RuleId,
    #[serde(rename = "security_group_id")]
    pub group: GroupId,
    #[serde(flatten)]
    pub permission: Permission,
    /// The peer's name, if it is a group or a prefix list.
    pub peer_name: Option<String>,
    /// The peer's entries, if it is a prefix list that could be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer_entries: Option<Vec<String>>,
    /// The machines that carry the peer, if it is a group.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub peer_machines: Vec<String>,
    /// `peer_machines`, in a few words.
    #[serde(skip)]
    pub peer_summary: String,
    pub description: Option<Arc<str>>,
    /// The owners that have a claim on the rule.
    pub owners: Vec<String>,
    /// The sources of those claims, such as node rules or grants.
    pub sources: Vec<String>,
    /// EKS or a controller, if one of them maintains the rule.
    pub maintainer: Option<String>,
    pub declared: Vec<Declaration>,
    /// When its last claim runs out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<String>,
    /// The next pass would revoke it.
    pub to_be_removed: bool,
    pub peer_match: Fit,
    pub on_nodes: Presence,
}

#[derive(Serialize)]
pub struct OutsideRule {
    #[serde(rename = "security_group_id")]
    pub group: GroupId,
    #[serde(rename = "security_group_name")]
    pub name: String,
    #[serde(flatten)]
    pub permission: Permission,
    pub declared: Vec<Declaration>,
}

/// Which of the nodes carry a rule's group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    All,
    Some,
    None,
    Unknown,
}

#[derive(Serialize)]
pub struct Declaration {
    pub rule: Arc<str>,
    #[serde(flatten)]
    pub origin: Origin,
    pub expires: Option<String>,
}

impl Presence {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::All => "all",
            Self::Some => "some",
            Self::None => "none",
            Self::Unknown => "unknown",
        }
    }
}

impl Declaration {
    pub(super) fn of(rule: &config::Rule) -> Self {
        let expires = rule.expires.map(|time| time.to_string());
        Self { rule: rule.name.clone(), origin: rule.origin.clone(), expires }
    }
}

impl Exposure {
    pub fn place(&self) -> (&AccountId, &Region, &ClusterName) {
        (&self.account, &self.region, &self.cluster)
    }

    pub fn group_of(&self, rule: &Rule) -> Option<&Carried> {
        self.security_groups.iter().find(|group| group.id == rule.group)
    }

    /// Adds what another cluster declares for the same group.
    pub(super) fn merge_declarations(&mut self, other: Self) {
        for theirs in other.rules {
            if let Some(ours) = self
                .rules
                .iter_mut()
                .find(|ours| (&ours.group, &ours.permission) == (&theirs.group, &theirs.permission))
            {
                ours.to_be_removed |= theirs.to_be_removed;
                add_new(&mut ours.declared, theirs.declared);
            }
        }
        add_new(&mut self.not_in_place, other.not_in_place);
    }
}

fn add_new(known: &mut Vec<Declaration>, mut more: Vec<Declaration>) {
    more.retain(|new| known.iter().all(|old| old.rule != new.rule));
    known.append(&mut more);
}
