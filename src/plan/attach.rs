//! The start of a group that nodegate makes for a pool: made, stripped, and put on the nodes.

use super::{DefaultEgress, History, Step, Write};
use crate::model::{
    Code, Direction, Finding, Findings, GroupId, GroupKind, LiveRule, Machine, NewGroup,
    NodeGroupName, Permission, Snapshot,
};
use crate::place::{Placement, Situation};
use crate::topology::{PoolState, attachable};

/// Creates the groups that are needed, and strips them of the egress that EC2 gives them.
pub fn prepare(situation: Situation<'_>, placement: &Placement<'_>) -> Vec<Step> {
    let snapshot = situation.snapshot;
    let mut steps = Vec::new();
    for (name, group) in needed(situation, placement) {
        // Another owner would delete a group that holds nothing, so none is made for held rules.
        if !snapshot.groups.contains_key(group) && placement.uses(group) {
            steps.extend(create(situation, name, group));
        }
        // After a failed read, nodes that carry the group may not have been seen.
        for rule in default_egress(snapshot, name, group).filter(|_| snapshot.doubt().is_none()) {
            let egress = DefaultEgress {
                permission: rule.permission.clone(),
                was_seen: true,
                absence_is_proof: true,
            };
            steps.push(strip(situation, group, egress));
        }
    }
    steps
}

/// Each node group with its attached group, made or planned.
fn needed<'a>(
    situation: Situation<'a>,
    placement: &'a Placement<'_>,
) -> impl Iterator<Item = (&'a NodeGroupName, &'a GroupId)> {
    let topology = situation.topology;
    let ready =
        placement.attached.iter().filter(|name| topology.pools[*name].state == PoolState::Ready);
    ready.filter_map(|name| Some((name, topology.attachable(name)?)))
}

fn create(situation: Situation<'_>, name: &NodeGroupName, planned: &GroupId) -> Option<Step> {
    let snapshot = situation.snapshot;
    let new = NewGroup::new(attachable::vpc_of(snapshot, name)?, &snapshot.cluster.name, name);
    let reason = "the node group has no group of its own";
    Some(for_node_group(Step::new(situation, planned, Write::CreateGroup(new), reason), name))
}

fn strip(situation: Situation<'_>, group: &GroupId, egress: DefaultEgress) -> Step {
    let permission = egress.permission.clone();
    let step = Step::new(situation, group, Write::Strip(egress), "EC2's default on a new group");
    step.about(&permission, None, Vec::new())
}

/// A default egress that no read has shown may still be there, or be on its way.
fn strip_unseen(situation: Situation<'_>, history: &History, group: &GroupId) -> Option<Step> {
    let is_settled = |it: &Permission| {
        history.is_stripped(group, it) || situation.snapshot.rule(group, it).is_some()
    };
    let [ipv4, ipv6] = Permission::default_egress();
    let (permission, absence_is_proof) = if !is_settled(&ipv4) {
        (ipv4, history.older_groups.contains(group))
    } else if !is_settled(&ipv6) {
        // It comes with the other, or in a VPC without IPv6 not at all.
        (ipv6, true)
    } else {
        return None;
    };
    Some(strip(situation, group, DefaultEgress { permission, was_seen: false, absence_is_proof }))
}

pub(super) fn for_node_group(mut step: Step, name: &NodeGroupName) -> Step {
    step.change.node_groups = [name.clone()].into();
    step.change.group_kind = GroupKind::Attached;
    step
}

/// Once a node carries the group, such a rule is someone's own doing, and not ours to remove.
fn default_egress<'a>(
    snapshot: &'a Snapshot,
    name: &NodeGroupName,
    group: &GroupId,
) -> impl Iterator<Item = &'a LiveRule> + use<'a> {
    let rules = snapshot.rules_of(group).filter(|_| is_on_no_node(snapshot, name, group));
    rules.into_iter().flatten().filter(|rule| is_default_egress(rule))
}

fn is_on_no_node(snapshot: &Snapshot, name: &NodeGroupName, group: &GroupId) -> bool {
    snapshot.carrying(name, group).is_some_and(|(nodes, _)| nodes == 0)
}

fn is_default_egress(rule: &LiveRule) -> bool {
    rule.permission.direction == Direction::Egress
        && rule.permission.allows_everything()
        && !rule.is_claimed()
}

/// The rules that are in the group or have it as their peer, less an untouched default egress.
pub(super) fn uses<'a>(
    snapshot: &'a Snapshot,
    group: &'a GroupId,
) -> impl Iterator<Item = &'a LiveRule> {
    let is_untouched = |rule: &LiveRule| is_default_egress(rule) && rule.description.is_none();
    let inside =
        snapshot.rules_of(group).into_iter().flatten().filter(move |rule| !is_untouched(rule));
    let outside = snapshot.rules.iter().filter(move |(id, _)| *id != group);
    let outside = outside.flat_map(|(_, rules)| rules.iter());
    inside.chain(outside.filter(move |rule| rule.permission.peer.group() == Some(group)))
}

/// Puts each needed group on the nodes that lack it, once it is known to allow only what it should.
pub fn attach(
    situation: Situation<'_>,
    placement: &Placement<'_>,
    history: &History,
    findings: &mut Findings,
) -> Vec<Step> {
    let snapshot = situation.snapshot;
    let mut steps = Vec::new();
    for (name, group) in needed(situation, placement) {
        let Some((made, nodes)) = snapshot.groups.get(group).zip(snapshot.nodes_of(name)) else {
            continue;
        };
        let primaries = nodes.into_iter().filter_map(Machine::primary);
        let mut lacking: Vec<_> =
            primaries.filter(|it| it.vpc == made.vpc && !it.groups.contains(group)).collect();
        if default_egress(snapshot, name, group).next().is_some()
            || !uses(snapshot, group).any(LiveRule::is_claimed)
        {
            continue;
        }
        lacking.retain(|interface| {
            let hold = attachable::breaks_controllers(snapshot, name, &interface.groups);
            hold.map(|hold| findings.held.push(hold)).is_none()
        });
        if lacking.is_empty() {
            continue;
        }
        if let Some(failure) = snapshot.doubt() {
            let message = format!(
                "not putting {group} on nodes: not all of its rules may have been seen ({failure})"
            );
            findings.held.push(
                Finding::new(Code::NotWritten, message).fix("run again").on(group).of([name]),
            );
        } else if is_on_no_node(snapshot, name, group)
            && let Some(step) = strip_unseen(situation, history, group)
        {
            steps.push(step);
        } else {
            let step = |write| Step::new(situation, group, write, "the node lacks the group");
            steps.extend(lacking.into_iter().cloned().map(Write::Attach).map(step));
        }
    }
    steps
}
