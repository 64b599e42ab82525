//! One write, with the change that reports it.

use std::sync::Arc;

use super::{Cleared, Leave};
use crate::model::{
    Action, Change, Claim, ClaimKey, GroupId, Interface, InterfaceId, LiveRule, NewGroup, NewRule,
    Permission, RuleId, RuleText, Source,
};
use crate::place::Situation;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub group: GroupId,
    pub write: Write,
    /// The key of the claim that it writes, if it writes one.
    pub claim: ClaimKey,
    /// For a new rule that several sources want: the claims of the others, which go on in the same call.
    pub other_claims: Vec<(ClaimKey, Claim)>,
    pub change: Change,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    Authorize(NewRule, Claim),
    Claim(RuleId, Permission, Claim),
    Describe(RuleId, NewRule),
    /// Revokes a rule, or gives up our claim on it. Only the guards can make a [`Cleared`].
    Remove(Cleared),
    CreateGroup(NewGroup),
    /// Revokes the egress that EC2 gave a new group, before any node carries it.
    Strip(DefaultEgress),
    Attach(Interface),
    Detach(Interface),
    DeleteGroup,
}

/// It is revoked by value, since it can be there before a read shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DefaultEgress {
    pub permission: Permission,
    pub was_seen: bool,
    /// If EC2 answers that there is no such rule, it has gone, and is not merely late.
    pub absence_is_proof: bool,
}

/// The call that carries a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    Authorize,
    Claim,
    Describe,
    Revoke,
    /// Sets our claim to released.
    ZeroClaim,
    /// Deletes our claim.
    DeleteClaim,
    CreateGroup,
    Strip,
    Attach,
    Detach,
    DeleteGroup,
}

/// What makes steps of different rounds the same step.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub verb: Verb,
    pub group: GroupId,
    claim: ClaimKey,
    permission: Option<Permission>,
    interface: Option<InterfaceId>,
}

impl Key {
    pub fn is_the_revoke_of(&self, rule: &LiveRule) -> bool {
        self.verb == Verb::Revoke
            && self.group == rule.group
            && self.permission.as_ref() == Some(&rule.permission)
    }
}

impl Write {
    pub fn verb(&self) -> Verb {
        match self {
            Self::Authorize(..) => Verb::Authorize,
            Self::Claim(..) => Verb::Claim,
            Self::Describe(..) => Verb::Describe,
            Self::Remove(cleared) => match cleared.how() {
                Leave::Revoke => Verb::Revoke,
                Leave::ZeroClaim => Verb::ZeroClaim,
                Leave::DeleteClaim => Verb::DeleteClaim,
            },
            Self::CreateGroup(_) => Verb::CreateGroup,
            Self::Strip(_) => Verb::Strip,
            Self::Attach(_) => Verb::Attach,
            Self::Detach(_) => Verb::Detach,
            Self::DeleteGroup => Verb::DeleteGroup,
        }
    }

    /// The live rule that it is about.
    pub fn rule_id(&self) -> Option<&RuleId> {
        match self {
            Self::Claim(id, ..) | Self::Describe(id, _) => Some(id),
            Self::Remove(cleared) => cleared.rule().id.as_ref(),
            _ => None,
        }
    }

    /// The rule that it revokes.
    pub fn revokes(&self) -> Option<&RuleId> {
        self.rule_id().filter(|_| self.verb() == Verb::Revoke)
    }

    /// The claim that it sets, for a rule that is wanted.
    pub fn claim(&self) -> Option<Claim> {
        if let Self::Authorize(_, claim) | Self::Claim(.., claim) = self {
            Some(*claim)
        } else {
            None
        }
    }

    pub fn new_rule(&self) -> Option<&NewRule> {
        match self {
            Self::Authorize(rule, _) | Self::Describe(_, rule) => Some(rule),
            _ => None,
        }
    }

    pub fn permission(&self) -> Option<&Permission> {
        match self {
            Self::Claim(_, permission, _) | Self::Strip(DefaultEgress { permission, .. }) => {
                Some(permission)
            }
            Self::Remove(cleared) => Some(&cleared.rule().permission),
            _ => self.new_rule().map(|rule| &rule.permission),
        }
    }

    pub fn interface(&self) -> Option<&Interface> {
        match self {
            Self::Attach(interface) | Self::Detach(interface) => Some(interface),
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
        let Situation { snapshot, topology, .. } = situation;
        let carried = topology.groups.get(group);
        let interface = write.interface();
        let action = match write.verb() {
            Verb::Authorize => Action::Authorize,
            Verb::Claim | Verb::Describe | Verb::ZeroClaim | Verb::DeleteClaim => Action::Update,
            Verb::Revoke | Verb::Strip => Action::Revoke,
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
            node_groups: carried.map(|carried| carried.pools.clone()).unwrap_or_default(),
            group: group.clone(),
            group_name: (snapshot.groups.get(group))
                .filter(|_| topology.pools_on(group).is_empty())
                .map(|it| it.name.as_str().into()),
            peer_name: write
                .permission()
                .and_then(|it| situation.name_of(&it.peer))
                .map(Into::into),
            group_kind: topology.kind(group),
            also_reaches: carried.and_then(|carried| carried.also_reaches),
            rule: None,
            network_interface_id: interface.map(|interface| interface.id.clone()),
            instance_id: interface.and_then(|interface| interface.instance().cloned()),
            reason,
            policy: None,
            grant_note: None,
            also_admits: None,
            is_drift: true,
        };
        Self {
            group: group.clone(),
            write,
            claim: situation.key(Source::NodeRules),
            other_claims: Vec::new(),
            change,
        }
    }

    /// For a step that writes another claim than that of the rules for node groups.
    pub(super) fn under(self, claim: ClaimKey) -> Self {
        Self { claim, ..self }
    }

    /// With the id that EC2 gave the group which it made.
    pub(super) fn on(mut self, group: &GroupId) -> Self {
        (self.group, self.change.group) = (group.clone(), group.clone());
        self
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
            expires: self.write.claim().and_then(Claim::end).map(|time| time.to_string()),
            rule_id: self.write.rule_id().cloned(),
        });
        self
    }

    pub(super) fn about_live(self, rule: &LiveRule, rules: Vec<Arc<str>>) -> Self {
        self.about(&rule.permission, rule.description.as_ref(), rules)
    }

    pub fn permission(&self) -> Option<&Permission> {
        self.write.permission()
    }

    /// Each claim that it sets, for a rule that is wanted.
    pub fn claims(&self) -> impl Iterator<Item = (ClaimKey, Claim)> {
        let first = self.write.claim().map(|claim| (self.claim.clone(), claim));
        first.into_iter().chain(self.other_claims.iter().cloned())
    }

    /// The source that it writes for.
    pub fn source(&self) -> Source {
        self.claim.source()
    }

    pub fn key(&self) -> Key {
        Key {
            verb: self.write.verb(),
            group: self.group.clone(),
            claim: self.claim.clone(),
            permission: self.permission().cloned(),
            interface: self.write.interface().map(|interface| interface.id.clone()),
        }
    }
}
