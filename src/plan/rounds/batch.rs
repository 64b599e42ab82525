//! Steps as calls to AWS, in as few as it takes.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{
    Claim, ClaimKey, Direction, Failure, GroupId, Interface, LiveRule, NewGroup, NewRule, Peer,
    Permission, RuleId,
};
use crate::plan::{Leave, Setback, Step, Verb, Write};

/// Steps with the same group, verb, direction and claim. EC2 takes all of a call or none of it, so a
/// refused batch is split until the steps that it refuses stand alone.
pub struct Batch {
    /// The steps of the next call. Never empty in a batch that is ready.
    sent: Vec<Step>,
    /// The parts that wait their turn.
    parts: Vec<Vec<Step>>,
}

/// One write to AWS, on a batch's group.
pub enum Call {
    Authorize(Direction, Vec<NewRule>, Vec<(ClaimKey, Claim)>),
    Describe(Vec<(RuleId, NewRule)>),
    SetClaim(Vec<RuleId>, Claim),
    DeleteClaim(Vec<RuleId>),
    Revoke(Direction, Vec<RuleId>),
    RevokeEgress(Permission),
    CreateGroup(NewGroup),
    SetGroups { planned_on: Interface, groups: BTreeSet<GroupId> },
    DeleteGroup,
}

/// What a call that did not fail gave back.
pub enum Response {
    Nothing,
    /// It may leave out some that were made.
    Rules(Vec<LiveRule>),
    Group(GroupId),
    /// The interface no longer has the groups that the write was planned on, so it was not made.
    InterfaceChanged,
}

impl Batch {
    pub(super) fn all(steps: Vec<Step>) -> Vec<Self> {
        let mut batches: BTreeMap<_, Vec<Step>> = BTreeMap::new();
        for step in steps {
            let interface = step.write.interface().map(|it| it.id.clone());
            let direction = step.permission().map(|permission| permission.direction);
            // Of a revoke by value, EC2 does not say which rule it missed.
            let alone = step.permission().filter(|_| step.write.verb() == Verb::Strip).cloned();
            let key = (
                interface,
                step.group.clone(),
                step.write.verb(),
                direction,
                alone,
                (step.claim.clone(), step.write.claim(), step.other_claims.clone()),
            );
            batches.entry(key).or_default().push(step);
        }
        batches.into_values().map(|sent| Self { sent, parts: Vec::new() }).collect()
    }

    pub fn group(&self) -> &GroupId {
        &self.sent[0].group
    }

    pub fn claim(&self) -> &ClaimKey {
        &self.sent[0].claim
    }

    /// Batches of one kind go to the same action of EC2, and so wait for each other there.
    pub fn kind(&self) -> (Verb, Option<Direction>) {
        (self.verb(), self.sent[0].permission().map(|it| it.direction))
    }

    pub fn call(&self) -> Call {
        let writes = || self.sent.iter().map(|step| &step.write);
        let ids = || writes().filter_map(Write::rule_id).cloned().collect::<Vec<_>>();
        let new_rules = || writes().filter_map(Write::new_rule).cloned();
        match &self.sent[0].write {
            Write::Authorize(rule, _) => Call::Authorize(
                rule.permission.direction,
                new_rules().collect(),
                self.sent[0].claims().collect(),
            ),
            Write::Describe(..) => Call::Describe(ids().into_iter().zip(new_rules()).collect()),
            Write::Claim(.., claim) => Call::SetClaim(ids(), *claim),
            Write::Remove(cleared) => match cleared.how() {
                Leave::Revoke => Call::Revoke(cleared.rule().permission.direction, ids()),
                Leave::ZeroClaim => Call::SetClaim(ids(), Claim::Released),
                Leave::DeleteClaim => Call::DeleteClaim(ids()),
            },
            Write::Strip(egress) => Call::RevokeEgress(egress.permission.clone()),
            Write::CreateGroup(new) => Call::CreateGroup(new.clone()),
            Write::Attach(interface) => Call::SetGroups {
                planned_on: interface.clone(),
                groups: interface.groups.iter().chain([self.group()]).cloned().collect(),
            },
            Write::Detach(interface) => Call::SetGroups {
                planned_on: interface.clone(),
                groups: interface.groups.iter().filter(|it| *it != self.group()).cloned().collect(),
            },
            Write::DeleteGroup => Call::DeleteGroup,
        }
    }

    pub(super) fn verb(&self) -> Verb {
        self.sent[0].write.verb()
    }

    /// How often a duplicate or not-found reply is taken for lag, and the call made again after a
    /// fresh read. Several steps get fewer tries, so that one bad rule does not keep out the rest.
    pub(super) fn retries(&self) -> u32 {
        match (self.verb(), self.sent.len()) {
            // With the growing pauses, this waits some 8 s for a new group's default egress.
            (Verb::Strip, _) => 5,
            (_, 1) => 3,
            _ => 2,
        }
    }

    /// If the reply proves that a default egress is not there: whether a read had shown it.
    pub(super) fn finds_default_egress_gone(&self, failure: &Failure) -> Option<bool> {
        let Write::Strip(egress) = &self.sent[0].write else { return None };
        (egress.absence_is_proof && failure.code == Failure::NO_SUCH_PERMISSION)
            .then_some(egress.was_seen)
    }

    pub(super) fn sent(&self) -> &[Step] {
        &self.sent
    }

    pub(super) fn sent_mut(&mut self) -> &mut Vec<Step> {
        &mut self.sent
    }

    pub(super) fn take_sent(&mut self) -> Vec<Step> {
        std::mem::take(&mut self.sent)
    }

    pub(super) fn split(&mut self, place: usize) {
        self.parts.push(self.sent.split_off(place));
    }

    /// Where one network does not fit, no other of its family will, and asking costs a call each.
    pub(super) fn take_failed(&mut self, setback: &Setback) -> Vec<Step> {
        let family = |step: &Step| match step.permission()?.peer {
            Peer::Network(network) => Some(network.is_ipv6()),
            _ => None,
        };
        let mut failed = self.take_sent();
        if let (Setback::GroupFull, full @ Some(_)) = (setback, family(&failed[0])) {
            for part in &mut self.parts {
                failed.extend(part.extract_if(.., |step| family(step) == full));
            }
        }
        failed
    }

    pub(super) fn rest(mut self) -> Option<Self> {
        while self.sent.is_empty() {
            self.sent = self.parts.pop()?;
        }
        Some(self)
    }
}

impl Response {
    /// The step with the id that EC2 gave its new group, and the id of its new rule.
    pub(super) fn complete(&self, step: Step) -> (Step, Option<RuleId>) {
        match self {
            Self::Nothing | Self::InterfaceChanged => (step, None),
            Self::Group(id) => (step.on(id), None),
            Self::Rules(rules) => {
                let rule = rules.iter().find(|rule| Some(&rule.permission) == step.permission());
                (step, rule.and_then(|rule| rule.id.clone()))
            }
        }
    }
}
