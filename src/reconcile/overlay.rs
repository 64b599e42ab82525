//! What a write does to a snapshot.

use std::sync::Arc;

use crate::model::{Claim, ClaimKey, GroupId, InterfaceId, LiveRule, NewRule, RuleId, Snapshot};
use crate::plan::{Step, Verb, Write};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    /// The snapshot showed the write's result before.
    AlreadySo,
    NotSo,
}

impl From<bool> for Effect {
    fn from(already: bool) -> Self {
        if already { Self::AlreadySo } else { Self::NotSo }
    }
}

/// Applying a write twice is the same as applying it once.
pub(super) fn apply(
    snapshot: &mut Snapshot,
    step: &Step,
    new_rule: Option<&RuleId>,
    claim: &ClaimKey,
) -> Effect {
    let group = &step.change.group;
    match &step.write {
        // Nothing may rest on a new group until a read has shown it with EC2's default rules.
        Write::CreateGroup(new) => snapshot.groups.values().any(|it| it.name == new.name).into(),
        Write::DeleteGroup => {
            snapshot.rules.remove(group);
            snapshot.groups.remove(group).is_none().into()
        }
        Write::Attach(interface) => set_carried(snapshot, &interface.id, group, true),
        Write::Detach(interface) => set_carried(snapshot, &interface.id, group, false),
        write => match (snapshot.rules.get_mut(group).map(Arc::make_mut), write) {
            (None, _) => Effect::NotSo,
            (Some(rules), Write::Authorize(new)) => add(rules, group, new, new_rule, claim),
            (Some(rules), _) => edit(rules, write, claim),
        },
    }
}

fn add(
    rules: &mut Vec<LiveRule>,
    group: &GroupId,
    new: &NewRule,
    id: Option<&RuleId>,
    claim: &ClaimKey,
) -> Effect {
    if let Some(rule) = rules.iter().find(|rule| rule.permission == new.permission) {
        return (rule.tags.get(claim.as_str()) == Some(Claim::WANTED)).into();
    }
    // With the id there, someone has since edited the rule: that read is newer than our write.
    if !rules.iter().any(|rule| Some(&rule.id) == id) {
        rules.push(LiveRule {
            id: id.cloned().unwrap_or_else(|| RuleId::new(RuleId::UNSEEN)),
            group: group.clone(),
            permission: new.permission.clone(),
            description: new.description.clone(),
            tags: [(claim.as_str(), Claim::WANTED)].into_iter().collect(),
        });
    }
    Effect::NotSo
}

fn edit(rules: &mut Vec<LiveRule>, write: &Write, claim: &ClaimKey) -> Effect {
    // A rule that this pass added and then revoked must not live on, and count as a way out.
    let is_unseen_twin = |rule: &LiveRule| {
        rule.id.as_str() == RuleId::UNSEEN
            && matches!(write, Write::Remove(it) if it.rule().permission == rule.permission)
    };
    let is_it = |rule: &LiveRule| Some(&rule.id) == write.rule_id() || is_unseen_twin(rule);
    let Some(position) = rules.iter().position(is_it) else {
        return (write.verb() == Verb::Revoke).into();
    };
    let before = rules[position].clone();
    let rule = &mut rules[position];
    match (write, write.verb()) {
        (Write::Describe(_, new), _) => rule.description.clone_from(&new.description),
        (_, Verb::Claim) => rule.tags.set(claim.as_str(), Some(Claim::WANTED)),
        (_, Verb::Release) => rule.tags.set(claim.as_str(), Some(Claim::RELEASED)),
        (_, Verb::Unclaim) => rule.tags.set(claim.as_str(), None),
        _ => {
            rules.remove(position);
            return Effect::NotSo;
        }
    }
    (*rule == before).into()
}

fn set_carried(
    snapshot: &mut Snapshot,
    interface: &InterfaceId,
    group: &GroupId,
    carried: bool,
) -> Effect {
    let primaries = snapshot.nodes.iter_mut().map(|node| &mut node.primary);
    let mut already = false;
    for it in
        primaries.chain(snapshot.carriers.iter_mut().flatten()).filter(|it| it.id == *interface)
    {
        already = !if carried { it.groups.insert(group.clone()) } else { it.groups.remove(group) };
    }
    already.into()
}
