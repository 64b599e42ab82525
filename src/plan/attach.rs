//! The life of a group that nodegate makes for a node group: create, attach, detach, delete.

use std::collections::BTreeSet;

use super::waits::Doubt;
use super::{Goal, Need, Step, Write};
use crate::desired::{Desired, Situation};
use crate::model::{
    ClaimKey, Claims, Code, Direction, Finding, Findings, GroupId, GroupKind, LiveRule, NewGroup,
    Node, NodeGroupName, Snapshot, tag,
};
use crate::placement::PoolState;

/// Creates the groups that are needed, and strips them of the egress that EC2 gives them.
pub fn prepare(
    situation: Situation<'_>,
    desired: &Desired<'_>,
    findings: &mut Findings,
) -> Vec<Step> {
    let (mut steps, mut impossible) = (Vec::new(), BTreeSet::new());
    for (name, group) in needed(situation, desired) {
        if !situation.snapshot.groups.contains_key(group) && desired.uses(group) {
            match create(situation, name, group) {
                Ok(step) => steps.push(step),
                Err(hold) => {
                    impossible.insert(group);
                    findings.held.push((*hold).of([name]));
                }
            }
        }
    }
    // Another owner would delete a group that holds nothing, so none is made for held rules.
    steps.retain(|step| desired.uses_without(&step.group, &impossible));

    for (name, group) in needed(situation, desired) {
        // After a failed read, nodes that carry the group may not have been seen.
        let is_sure = situation.snapshot.doubt().is_none();
        steps.extend(default_egress(situation, name, group).filter(|_| is_sure).map(|rule| {
            let reason = "EC2's default on a new group";
            Step::new(
                situation,
                group,
                Write::Strip(rule.id.clone(), rule.permission.clone()),
                reason,
            )
            .about_live(rule, Vec::new())
        }));
    }
    steps
}

/// Each node group with its attached group, or the placeholder for that.
fn needed<'a>(
    situation: Situation<'a>,
    desired: &'a Desired<'_>,
) -> impl Iterator<Item = (&'a NodeGroupName, &'a GroupId)> {
    let placement = situation.placement;
    let ready =
        desired.attached.iter().filter(|name| placement.pools[*name].state == PoolState::Ready);
    ready.filter_map(|name| Some((name, placement.attachable(name)?)))
}

fn create(
    situation: Situation<'_>,
    name: &NodeGroupName,
    placeholder: &GroupId,
) -> Result<Step, Box<Finding>> {
    let Situation { snapshot, placement, .. } = situation;
    let cluster = &snapshot.cluster;
    let hold = |cause: String, fix: String| {
        let message = format!("node group `{name}` cannot be given a group: {cause}");
        Box::new(Finding::new(Code::NoGroup, message).fix(fix))
    };

    // The load balancer controllers accept a node's only group as it is. Of several, they need
    // one that is tagged for the cluster, and without it they stop updating the nodes' rules.
    let cluster_tag = format!("{}{}", tag::KUBERNETES_CLUSTER, cluster.name);
    if let [only] = placement.carried_by(name).collect::<Vec<_>>()[..]
        && cluster.security_group.as_ref().is_some_and(|group| group != only)
        && snapshot.groups[only].tags.get(&cluster_tag).is_none()
    {
        return Err(hold(
            format!(
                "its only group, {only}, is not tagged for the cluster, so a second one would break the load balancer controllers"
            ),
            format!(
                "if only this node group carries {only}, tag it {}={name}; else add the cluster security group to its launch template",
                tag::NODE_GROUP
            ),
        ));
    }
    let vpc = cluster
        .vpc
        .clone()
        .or_else(|| snapshot.nodes_of(name)?.iter().find_map(|node| node.vpc.clone()));
    let vpc = vpc.ok_or_else(|| {
        hold("EKS names no VPC for the cluster".into(), "check the cluster in EKS".into())
    })?;

    let write = Write::CreateGroup(NewGroup::new(vpc, &cluster.name, name));
    Ok(for_node_group(
        Step::new(situation, placeholder, write, "the node group has no group of its own"),
        name,
    ))
}

fn for_node_group(mut step: Step, name: &NodeGroupName) -> Step {
    step.change.node_groups = [name.clone()].into();
    step.change.group_kind = GroupKind::Attached;
    step
}

/// Once a node carries the group, such a rule is someone's own doing, and not ours to remove.
fn default_egress<'a>(
    situation: Situation<'a>,
    name: &NodeGroupName,
    group: &GroupId,
) -> impl Iterator<Item = &'a LiveRule> + use<'a> {
    let carried = situation.snapshot.carrying(name, group).is_none_or(|(nodes, _)| nodes > 0);
    situation
        .snapshot
        .rules_of(group)
        .into_iter()
        .flatten()
        .filter(move |rule| !carried && is_default_egress(rule))
}

fn is_default_egress(rule: &LiveRule) -> bool {
    rule.permission.direction == Direction::Egress
        && rule.permission.allows_everything()
        && !is_claimed(rule)
}

fn is_claimed(rule: &LiveRule) -> bool {
    rule.tags.iter().any(|(key, _)| ClaimKey::split(key).is_some())
}

/// The rules that are in the group or have it as their peer, less an untouched default egress.
fn uses<'a>(snapshot: &'a Snapshot, group: &'a GroupId) -> impl Iterator<Item = &'a LiveRule> {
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
    desired: &Desired<'_>,
    findings: &mut Findings,
) -> Vec<Step> {
    let snapshot = situation.snapshot;
    let mut steps = Vec::new();
    for (name, group) in needed(situation, desired) {
        let Some((made, nodes)) = snapshot.groups.get(group).zip(snapshot.nodes_of(name)) else {
            continue;
        };
        let in_vpc = nodes.into_iter().filter(|node| node.vpc == made.vpc);
        let lacking: Vec<_> = in_vpc.filter(|node| !node.primary.groups.contains(group)).collect();
        if lacking.is_empty()
            || default_egress(situation, name, group).next().is_some()
            || !uses(snapshot, group).any(is_claimed)
        {
            continue;
        }
        if let Some(failure) = snapshot.doubt() {
            let message = format!(
                "not putting {group} on nodes: not all of its rules may have been seen ({failure})"
            );
            findings.held.push(
                Finding::new(Code::NotWritten, message).fix("run again").on(group).of([name]),
            );
            continue;
        }
        let step = |node: &&Node| {
            Step::new(
                situation,
                group,
                Write::Attach(node.primary.clone()),
                "the node lacks the group",
            )
        };
        steps.extend(lacking.iter().map(step));
    }
    steps
}

/// Detaches, and then deletes, the groups that nothing needs any more.
pub fn dissolve(
    situation: Situation<'_>,
    desired: &Desired<'_>,
    goal: &Goal,
    doubt: Option<&Doubt>,
    findings: &mut Findings,
) -> Result<Vec<Step>, Need> {
    let Situation { config, snapshot, placement, claim, .. } = situation;
    let mut steps = Vec::new();
    for group in snapshot.groups.values() {
        let Some((_, name)) =
            group.made_for().filter(|(cluster, _)| *cluster == snapshot.cluster.name)
        else {
            continue;
        };
        let id = &group.id;
        let uses = || uses(snapshot, id);
        let left = |why: &str, fix: &str| {
            let message =
                format!("{id}, which nodegate made for node group `{name}`, is still there: {why}");
            Finding::new(Code::AttachedGroupLeft, message).fix(fix).on(id).of([&name])
        };

        let gone = desired.doomed.contains(id);
        let may_dissolve = match goal {
            Goal::Release(release) => !release.keep_rules && (gone || !release.only_stranded),
            _ if config.attach => true,
            _ => {
                if !uses().any(|rule| Claims::read(&rule.tags, claim).others_want_it) {
                    let fix = "set `attach: true` again, or remove this owner's rules with `nodegate release`";
                    findings
                        .warnings
                        .push(left("`attach` is off, so new nodes do not get it", fix));
                }
                false
            }
        };
        let is_ready = || {
            placement
                .pools
                .get(&name)
                .is_some_and(|pool| matches!(pool.state, PoolState::Ready | PoolState::Leaving))
        };
        let unneeded = placement.kind(id) == GroupKind::Attached && is_ready() && !desired.uses(id);
        if !may_dissolve || !(gone || unneeded) {
            continue;
        }
        if !gone && uses().next().is_some() {
            if !uses().any(is_claimed) {
                let finding = left(
                    "rules that no owner claims are in it or refer to it",
                    "remove those rules",
                );
                findings.warnings.push(finding.listing(uses()));
            }
            continue;
        }
        if let Some(doubt) = doubt {
            findings.held.push(doubt.wait.hold(&id.to_string()).on(id).of([&name]));
            continue;
        }

        let reason = if gone { "its node group is gone" } else { "no rule needs the group" };
        let carriers = snapshot.interfaces.whole().ok_or(Need::Interfaces)?;
        let carriers: Vec<_> = carriers.iter().filter(|it| it.groups.contains(id)).collect();
        let writes: Vec<_> = match carriers.iter().find(|it| it.groups.len() == 1) {
            _ if carriers.is_empty() => vec![Write::DeleteGroup],
            None => carriers.into_iter().cloned().map(Write::Detach).collect(),
            Some(interface) => {
                let message =
                    format!("{id} is no longer needed, but is the only group on {}", interface.id);
                let hold = Finding::new(Code::GroupInUse, message)
                    .fix("give that interface another group, or delete it");
                findings.held.push(hold.on(id).of([&name]));
                continue;
            }
        };
        steps.extend(
            writes
                .into_iter()
                .map(|write| for_node_group(Step::new(situation, id, write, reason), &name)),
        );
    }
    Ok(steps)
}
