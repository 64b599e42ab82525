//! The start of a group that nodegate makes for a pool: made, stripped, and put on the nodes.

use crate::model::{
    Code, Direction, Finding, Findings, GroupId, GroupKind, LiveRule, Machine, NewGroup,
    NodeGroupName, Permission, Snapshot,
};
use crate::place::{Placement, Situation};
use crate::plan::{DefaultEgress, History, Step, Write, outcomes};
use crate::topology::{Obstacle, PoolState, attachable};

/// Creates the groups that are needed, and strips them of the egress that EC2 gives them.
pub fn prepare(situation: Situation<'_>, placement: &Placement<'_>) -> Vec<Step> {
    let snapshot = situation.snapshot;
    let mut steps = Vec::new();
    for (name, group) in needed(situation, placement) {
        // A listing that looks short may hide the rule that makes the group needless.
        if !snapshot.groups.contains_key(group) && snapshot.short.is_none() {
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

/// The pools whose attached group, made or planned, some rule relies on. None is made for a rule that is
/// held, since another owner would delete a group that holds nothing.
fn needed<'a>(
    situation: Situation<'a>,
    placement: &Placement<'_>,
) -> Vec<(&'a NodeGroupName, &'a GroupId)> {
    let Situation { config, snapshot, topology, .. } = situation;
    let relied_on = if config.attach { placement.groups_relied_on() } else { return Vec::new() };
    // A grant on the group is for the pool's new nodes too.
    let has_a_grant = |group| {
        snapshot
            .rules_of(group)
            .into_iter()
            .flatten()
            .any(|rule| situation.claims(rule).grant().is_some())
    };
    let ready = topology.managed().filter(|(_, pool)| pool.state == PoolState::Ready);
    let attachable = ready.filter_map(|(name, _)| Some((name, topology.attachable(name)?)));
    attachable.filter(|(_, group)| relied_on.contains(group) || has_a_grant(*group)).collect()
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
pub fn uses<'a>(snapshot: &'a Snapshot, group: &'a GroupId) -> impl Iterator<Item = &'a LiveRule> {
    let is_untouched = |rule: &LiveRule| is_default_egress(rule) && rule.description.is_none();
    let inside =
        snapshot.rules_of(group).into_iter().flatten().filter(move |rule| !is_untouched(rule));
    let outside = snapshot.rules.iter().filter(move |(id, _)| *id != group);
    let outside = outside.flat_map(|(_, rules)| rules.iter());
    inside.chain(outside.filter(move |rule| rule.permission.peer.group() == Some(group)))
}

/// Puts each needed group on the nodes that lack it, once it is known to allow only what it should.
pub fn to_nodes(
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
            || !uses(snapshot, group).any(|rule| rule.is_claimed() || placement.wants(rule))
        {
            continue;
        }
        lacking.retain(|interface| {
            let obstacle = Obstacle::for_interface(snapshot, &interface.groups);
            findings
                .held
                .extend(obstacle.iter().map(|it| outcomes::unattachable(situation, name, it)));
            obstacle.is_none()
        });
        if lacking.is_empty() {
            continue;
        }
        if let Some(failure) = snapshot.doubt() {
            let message = format!(
                "not attaching {group} to nodes yet: a read failed, so the group may have rules that nodegate has not seen ({failure})"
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
