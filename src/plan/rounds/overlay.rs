//! What a write does to a snapshot.

use std::sync::Arc;

use crate::model::{
    Claim, ClaimKey, GroupId, Interface, InterfaceId, LiveRule, NewRule, Permission, RuleId,
    SecurityGroup, Snapshot, Tags,
};
use crate::plan::{Leave, Step, Verb, Write};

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
pub(super) fn apply(snapshot: &mut Snapshot, step: &Step, new_rule: Option<&RuleId>) -> Effect {
    let Step { group, claim, .. } = step;
    match &step.write {
        // Nothing may rest on a new group until a read has shown it with EC2's default rules.
        Write::CreateGroup(_) => Effect::NotSo,
        Write::DeleteGroup => {
            snapshot.rules.remove(group);
            snapshot.groups.remove(group).is_none().into()
        }
        Write::Attach(interface) => set_carried(snapshot, &interface.id, group, true),
        Write::Detach(interface) => set_carried(snapshot, &interface.id, group, false),
        write => match (snapshot.rules.get_mut(group).map(Arc::make_mut), write) {
            (None, _) => Effect::NotSo,
            (Some(rules), Write::Authorize(new, value)) => {
                add(rules, group, new, new_rule, (claim, &value.to_string()))
            }
            (Some(rules), Write::Strip(egress)) => {
                let is_default =
                    |it: &mut LiveRule| it.permission == egress.permission && !it.is_claimed();
                (rules.extract_if(.., is_default).count() == 0).into()
            }
            (Some(rules), _) => edit(rules, write, claim),
        },
    }
}

fn add(
    rules: &mut Vec<LiveRule>,
    group: &GroupId,
    new: &NewRule,
    id: Option<&RuleId>,
    (claim, value): (&ClaimKey, &str),
) -> Effect {
    if let Some(rule) = rules.iter().find(|rule| rule.permission == new.permission) {
        return (rule.tags.get(claim.as_str()) == Some(value)).into();
    }
    // With the id there, someone has since edited the rule: that read is newer than our write.
    if id.is_none() || rules.iter().all(|rule| rule.id.as_ref() != id) {
        rules.push(LiveRule {
            id: id.cloned(),
            group: group.clone(),
            permission: new.permission.clone(),
            description: new.description.clone(),
            tags: [(claim.as_str(), value)].into_iter().collect(),
        });
    }
    Effect::NotSo
}

fn edit(rules: &mut Vec<LiveRule>, write: &Write, claim: &ClaimKey) -> Effect {
    // A rule that this pass added has no id here if the reply was lost, and goes by its content.
    let is_it = |rule: &LiveRule| match &rule.id {
        None => write.removes() && write.permission() == Some(&rule.permission),
        id => id.as_ref() == write.rule_id(),
    };
    let Some(position) = rules.iter().position(is_it) else {
        return (write.verb() == Verb::Revoke).into();
    };
    let before = rules[position].clone();
    let rule = &mut rules[position];
    match write {
        Write::Describe(_, new) => rule.description.clone_from(&new.description),
        Write::Claim(.., value) => rule.tags.set(claim.as_str(), Some(&value.to_string())),
        Write::Remove(it) if it.how() == Leave::Release => {
            rule.tags.set(claim.as_str(), Some(&Claim::Released.to_string()));
        }
        Write::Remove(it) if it.how() == Leave::Unclaim => rule.tags.set(claim.as_str(), None),
        _ => {
            rules.remove(position);
            return Effect::NotSo;
        }
    }
    (*rule == before).into()
}

fn set_carried(
    snapshot: &mut Snapshot,
    id: &InterfaceId,
    group: &GroupId,
    carried: bool,
) -> Effect {
    let has_it = |interfaces: &[Interface]| interfaces.iter().any(|it| it.id == *id);
    let machines = snapshot.machines.whole_mut().into_iter().flat_map(|it| &mut it.list);
    let on_nodes = machines
        .filter(|it| has_it(&it.interfaces))
        .flat_map(|it| &mut Arc::make_mut(it).interfaces);
    let listed = snapshot.interfaces.whole_mut().into_iter().flat_map(Arc::make_mut);
    let mut already = false;
    for it in on_nodes.chain(listed).filter(|it| it.id == *id) {
        already = !if carried { it.groups.insert(group.clone()) } else { it.groups.remove(group) };
    }
    already.into()
}

/// For a dry run, which has no later read: the group as EC2 would make it.
pub(super) fn make_planned_group(snapshot: &mut Snapshot, step: &Step) {
    let Write::CreateGroup(new) = &step.write else { return };
    let id = &step.group;
    let group = SecurityGroup {
        id: id.clone(),
        name: new.name.clone(),
        vpc: Some(new.vpc.clone()),
        tags: new.tags.clone(),
        max_rules: None,
        rule_count: 0,
        permissions: Vec::new(),
    };
    let [permission, _] = Permission::default_egress();
    let (description, tags) = (None, Tags::default());
    let default_egress = LiveRule { id: None, group: id.clone(), permission, description, tags };
    snapshot.groups.insert(id.clone(), Arc::new(group));
    snapshot.rules.insert(id.clone(), Arc::new(vec![default_egress]));
}
