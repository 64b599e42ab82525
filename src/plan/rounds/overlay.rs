//! What a write does to a snapshot.

use std::sync::Arc;

use crate::model::{
    Claim, GroupId, Interface, InterfaceId, LiveRule, NewRule, Permission, RuleId, SecurityGroup,
    Snapshot, Tags,
};
use crate::plan::{Leave, Plan, Step, Write};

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
    let Step { group, claim: key, .. } = step;
    let claim_is = |claim: Claim| {
        move |rule: &mut LiveRule| rule.tags.set(key.as_str(), Some(&claim.to_string()))
    };
    match &step.write {
        // Nothing may rest on a new group until a read has shown it with EC2's default rules.
        Write::CreateGroup(_) => Effect::NotSo,
        Write::DeleteGroup => {
            snapshot.rules.remove(group);
            snapshot.groups.remove(group).is_none().into()
        }
        Write::Attach(interface) => {
            snapshot.just_attached.extend(interface.instance().cloned());
            set_carried(snapshot, &interface.id, group, true)
        }
        Write::Detach(interface) => set_carried(snapshot, &interface.id, group, false),
        Write::Authorize(new, _) => {
            with_rules(snapshot, group, |rules| add(rules, step, new, new_rule))
        }
        Write::Strip(egress) => with_rules(snapshot, group, |rules| {
            remove(rules, |rule| rule.permission == egress.permission && !rule.is_claimed())
        }),
        Write::Describe(_, new) => {
            edit(snapshot, step, |rule| rule.description.clone_from(&new.description))
        }
        Write::Claim(.., claim) => edit(snapshot, step, claim_is(*claim)),
        Write::Remove(cleared) => match cleared.how() {
            Leave::ZeroClaim => edit(snapshot, step, claim_is(Claim::Released)),
            Leave::DeleteClaim => edit(snapshot, step, |rule| rule.tags.set(key.as_str(), None)),
            Leave::Revoke => {
                with_rules(snapshot, group, |rules| remove(rules, |rule| is_about(step, rule)))
            }
        },
    }
}

/// The cluster as it will be once the plan's holds are lifted. `None` if the plan holds no write.
pub(super) fn without_holds(snapshot: &Snapshot, plan: &Plan) -> Option<Snapshot> {
    if plan.set_back.is_empty() && plan.held_revokes.is_empty() {
        return None;
    }
    let mut snapshot = snapshot.clone();
    for step in &plan.set_back {
        apply(&mut snapshot, step, None);
    }
    for (group, permission) in &plan.held_revokes {
        with_rules(&mut snapshot, group, |rules| {
            remove(rules, |rule| rule.permission == *permission)
        });
    }
    Some(snapshot)
}

fn with_rules(
    snapshot: &mut Snapshot,
    group: &GroupId,
    change: impl FnOnce(&mut Vec<LiveRule>) -> Effect,
) -> Effect {
    snapshot.rules.get_mut(group).map_or(Effect::NotSo, |rules| change(Arc::make_mut(rules)))
}

fn add(rules: &mut Vec<LiveRule>, step: &Step, new: &NewRule, id: Option<&RuleId>) -> Effect {
    if let Some(rule) = rules.iter().find(|rule| rule.permission == new.permission) {
        return step.claims().all(|(key, claim)| rule.tags.claim(&key) == Some(claim)).into();
    }
    // With the id there, someone has since edited the rule: that read is newer than our write.
    if id.is_none() || rules.iter().all(|rule| rule.id.as_ref() != id) {
        rules.push(LiveRule {
            id: id.cloned(),
            group: step.group.clone(),
            permission: new.permission.clone(),
            description: new.description.clone(),
            tags: step.claims().map(|(key, claim)| (key.to_string(), claim.to_string())).collect(),
        });
    }
    Effect::NotSo
}

fn remove(rules: &mut Vec<LiveRule>, test: impl Fn(&LiveRule) -> bool) -> Effect {
    (rules.extract_if(.., |rule| test(rule)).count() == 0).into()
}

fn edit(snapshot: &mut Snapshot, step: &Step, change: impl FnOnce(&mut LiveRule)) -> Effect {
    with_rules(snapshot, &step.group, |rules| {
        let Some(rule) = rules.iter_mut().find(|rule| is_about(step, rule)) else {
            return Effect::NotSo;
        };
        let before = rule.clone();
        change(rule);
        (*rule == before).into()
    })
}

/// A rule that this pass added has no id here if the reply was lost, and goes by its content.
fn is_about(step: &Step, rule: &LiveRule) -> bool {
    match &rule.id {
        None => step.permission() == Some(&rule.permission),
        Some(id) => step.write.rule_id() == Some(id),
    }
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
