//! One thing that a pass writes, as it is reported.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::{
    AccountId, ClusterName, GroupId, GroupKind, InstanceId, InterfaceId, NodeGroupName, Permission,
    Region, RuleId,
};

/// In the order in which a pass takes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Action {
    CreateGroup,
    Authorize,
    /// A rule's description or claim.
    Update,
    Attach,
    Revoke,
    Detach,
    DeleteGroup,
}

impl Action {
    pub const ALL: [Self; 7] = [
        Self::CreateGroup,
        Self::Authorize,
        Self::Update,
        Self::Attach,
        Self::Revoke,
        Self::Detach,
        Self::DeleteGroup,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::CreateGroup => "create_group",
            Self::Authorize => "authorize",
            Self::Update => "update",
            Self::Attach => "attach",
            Self::Revoke => "revoke",
            Self::Detach => "detach",
            Self::DeleteGroup => "delete_group",
        }
    }
}

impl Serialize for Action {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    pub action: Action,
    pub account: AccountId,
    pub region: Region,
    pub cluster: ClusterName,
    /// The node groups that carry the group.
    pub node_groups: Arc<[NodeGroupName]>,
    /// In a plan, a group that is yet to be made has a placeholder here.
    #[serde(rename = "security_group_id")]
    pub group: GroupId,
    /// Only for a group that no node group carries.
    #[serde(rename = "security_group_name", skip_serializing_if = "Option::is_none")]
    pub group_name: Option<Box<str>>,
    pub group_kind: GroupKind,
    /// Who else the group reaches, if it is shared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub also_reaches: Option<&'static str>,
    /// Who else the rule's peer takes in, if a shared group stands for a node group there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub also_admits: Option<&'static str>,
    /// What the rule's peer stands for, if it is a group or a prefix list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer_name: Option<Box<str>>,
    /// Present for `authorize`, `update` and `revoke`.
    #[serde(flatten)]
    pub rule: Option<RuleText>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network_interface_id: Option<InterfaceId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_id: Option<InstanceId>,
    /// Why, in a few words.
    pub reason: &'static str,
    /// The enforced policy that a revoked rule breaks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<Arc<str>>,
    /// If it opens or ends a grant: the description that has the grant's caller and reason.
    #[serde(skip)]
    pub grant_note: Option<Arc<str>>,
    /// Until it is made, something is not as declared. Putting a time on a claim is no such change.
    #[serde(skip)]
    pub is_drift: bool,
}

impl Change {
    /// The `reason`, with the policy's name if there is one.
    pub fn why(&self) -> Cow<'static, str> {
        self.policy
            .as_ref()
            .map_or(self.reason.into(), |name| format!("breaks policy `{name}`").into())
    }

    /// Puts one cluster's changes in an order that does not depend on when each was made.
    pub fn sort(changes: &mut [Self]) {
        fn key(it: &Change) -> impl Ord {
            let permission = it.rule.as_ref().map(|rule| &rule.permission);
            (
                &it.node_groups,
                it.group_kind,
                &it.group,
                it.action,
                permission,
                &it.network_interface_id,
                // One rule can get a claim and a description in the same round.
                it.reason,
            )
        }
        changes.sort_by(|a, b| key(a).cmp(&key(b)));
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.action.as_str())?;
        match (&self.rule, &self.network_interface_id) {
            (Some(rule), _) => write!(f, " {}", rule.permission)?,
            (None, Some(interface)) => write!(f, " {interface}")?,
            (None, None) => {}
        }
        write!(f, " on {}", self.group)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct RuleText {
    #[serde(flatten)]
    pub permission: Permission,
    pub description: Option<Arc<str>>,
    /// The names of the declared rules behind it.
    pub rules: Vec<Arc<str>>,
    /// When the claim that is written lapses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<String>,
    /// EC2's id, for a rule that existed before the pass.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule_id: Option<RuleId>,
}
