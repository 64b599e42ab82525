//! One write, with the change that reports it.

use std::sync::Arc;

use super::Cleared;
use crate::desired::Situation;
use crate::model::{
    Action, Change, GroupId, Interface, InterfaceId, LiveRule, NewGroup, NewRule, Permission,
    RuleId, RuleText,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub write: Write,
    pub change: Change,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    Authorize(NewRule),
    Claim(RuleId),
    Describe(RuleId, NewRule),
    /// Revokes a rule, or gives up our claim on it. Only the guards can make a [`Cleared`].
    Remove(Cleared),
    CreateGroup(NewGroup),
    /// Revokes the egress that EC2 gave a new group, before any node carries it.
    Strip(RuleId),
    Attach(Interface),
    Detach(Interface),
    DeleteGroup,
}

/// The call that carries a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    Authorize,
    Claim,
    Describe,
    Revoke,
    /// Sets our claim to released.
    Release,
    /// Deletes our claim.
    Unclaim,
    CreateGroup,
    Attach,
    Detach,
    DeleteGroup,
}

/// What makes steps of different rounds the same step.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub verb: Verb,
    pub group: GroupId,
    permission: Option<Permission>,
    interface: Option<InterfaceId>,
}

impl Write {
    pub fn verb(&self) -> Verb {
        match self {
            Self::Authorize(_) => Verb::Authorize,
            Self::Claim(_) => Verb::Claim,
            Self::Describe(..) => Verb::Describe,
            Self::Remove(cleared) => cleared.verb(),
            Self::CreateGroup(_) => Verb::CreateGroup,
            Self::Strip(_) => Verb::Revoke,
            Self::Attach(_) => Verb::Attach,
            Self::Detach(_) => Verb::Detach,
            Self::DeleteGroup => Verb::DeleteGroup,
        }
    }

    /// The live rule that it is about.
    pub fn rule_id(&self) -> Option<&RuleId> {
        match self {
            Self::Claim(id) | Self::Describe(id, _) | Self::Strip(id) => Some(id),
            Self::Remove(cleared) => Some(&cleared.rule().id),
            _ => None,
        }
    }

    /// It takes something away, so two reads must agree on it first.
    pub fn removes(&self) -> bool {
        matches!(self, Self::Remove(_) | Self::Detach(_) | Self::DeleteGroup)
    }
}

impl Step {
    pub(super) fn new(
        situation: Situation<'_>,
        group: &GroupId,
        write: Write,
        reason: &'static str,
    ) -> Self {
        let Situation { snapshot, placement, .. } = situation;
        let carried = placement.groups.get(group);
        let interface = match &write {
            Write::Attach(interface) | Write::Detach(interface) => Some(interface),
            _ => None,
        };
        let action = match write.verb() {
            Verb::Authorize => Action::Authorize,
            Verb::Claim | Verb::Describe | Verb::Release | Verb::Unclaim => Action::Update,
            Verb::Revoke => Action::Revoke,
            Verb::CreateGroup => Action::CreateGroup,
            Verb::Attach => Action::Attach,
            Verb::Detach => Action::Detach,
            Verb::DeleteGroup => Action::DeleteGroup,
        };
        let change = Change {
            action,
            account: snapshot.target.account.clone(),
            region: snapshot.target.region.clone(),
            cluster: snapshot.cluster.name.clone(),
            node_groups: carried.map(|carried| carried.carriers.clone()).unwrap_or_default(),
            group: group.clone(),
            group_kind: placement.kind(group),
            also_reaches: carried.and_then(|carried| carried.also_reaches),
            rule: None,
            network_interface_id: interface.map(|interface| interface.id.clone()),
            instance_id: interface.and_then(|interface| interface.instance.clone()),
            reason,
        };
        Self { write, change }
    }

    pub(super) fn about(
        mut self,
        permission: &Permission,
        description: Option<&Arc<str>>,
        rules: Vec<Arc<str>>,
    ) -> Self {
        self.change.rule = Some(RuleText {
            permission: permission.clone(),
            description: description.cloned(),
            rules,
            rule_id: self
                .write
                .rule_id()
                .filter(|_| !matches!(self.write, Write::Strip(_)))
                .cloned(),
        });
        self
    }

    pub(super) fn about_live(self, rule: &LiveRule, rules: Vec<Arc<str>>) -> Self {
        self.about(&rule.permission, rule.description.as_ref(), rules)
    }

    pub fn permission(&self) -> Option<&Permission> {
        self.change.rule.as_ref().map(|rule| &rule.permission)
    }

    pub fn key(&self) -> Key {
        Key {
            verb: self.write.verb(),
            group: self.change.group.clone(),
            permission: self.permission().cloned(),
            interface: self.change.network_interface_id.clone(),
        }
    }
}
