//! Attaching: an interface never loses a group that nodegate did not make, no other node gains
//! access, and a group is never attached while it has the default egress.

use std::collections::BTreeSet;

use super::super::history::Command;
use super::super::pass::Pass;
use super::allowances::{self, Evidence, World};
use super::{Case, Verdict, claims, each, require};
use crate::sim::{Interface, Permission, Region, Rule, Tags};

/// The cluster and pool for which nodegate made a group with these tags.
fn made_for(tags: &Tags) -> Option<(&str, String)> {
    tags.get("nodegate/attached")?;
    Some((tags.get("nodegate/cluster")?, tags.get("nodegate/node-group")?.clone()))
}

fn allows_everything(permission: &Permission) -> bool {
    permission.egress && permission.protocol == "-1" && permission.peer.ends_with("/0")
}

fn is_default_egress(rule: &Rule) -> bool {
    allows_everything(&rule.permission) && claims::of(rule).next().is_none()
}

fn may_change(pass: &Pass, tags: &Tags) -> bool {
    made_for(tags).is_some_and(|(cluster, _)| {
        pass.declared.clusters().contains(&cluster) && !pass.declared.is_paused(cluster)
    })
}

pub fn create(case: &Case, world: &World, tags: &Tags) -> Verdict {
    require!(
        case.pass.declared.settings.attach && may_change(case.pass, tags),
        "attach: it is off for {tags:?}"
    );
    let applies = &case.stage.first_applies;
    let has_it = |applied: &Region| applied.groups.values().any(|group| group.tags == *tags);
    require!(
        has_it(&*applies.of(case.pass, world)?)
            || has_it(&*applies.without_limits(case.pass, world)?),
        "attach: a first apply needs no group with {tags:?}"
    );
    Ok(vec!["a group is created"])
}

pub fn strip(world: &World, id: &str, permission: &Permission) -> Verdict {
    require!(allows_everything(permission), "attach: `{permission}` is no default egress");
    let group = world.aws.groups.get(id).filter(|group| made_for(&group.tags).is_some());
    require!(group.is_some(), "attach: nodegate did not make {id}");
    let is_claimed = group
        .unwrap()
        .rules
        .iter()
        .any(|rule| rule.permission == *permission && !is_default_egress(rule));
    let is_carried = world.aws.interfaces.values().any(|interface| interface.groups.contains(id));
    require!(!is_claimed || !is_carried, "attach: nodes rely on `{permission}`");
    Ok(Vec::new())
}

/// nodegate made it, and its pool is gone or no owner has a rule that uses it.
fn is_unused(pass: &Pass, world: &World, id: &str) -> Verdict {
    require!(
        matches!(pass.command, Command::Converge | Command::Release | Command::ReleaseStranded),
        "attach: {:?} takes {id} away",
        pass.command
    );
    let group = world.aws.groups.get(id).filter(|group| may_change(pass, &group.tags));
    require!(group.is_some(), "attach: nodegate did not make {id} for this owner's clusters");
    let (cluster, pool) = made_for(&group.unwrap().tags).unwrap();
    let has_nodes = world
        .aws
        .instances
        .values()
        .any(|it| it.state != "terminated" && it.pool() == Some((cluster, pool.clone())));
    let is_gone = !has_nodes && !world.aws.clusters[cluster].node_groups.contains_key(&pool);
    let is_used = world.aws.groups.values().any(|holder| {
        let mut rules =
            holder.rules.iter().filter(|rule| holder.id == id || rule.permission.peer == id);
        rules.any(|rule| claims::standing(rule, world.now).next().is_some())
    });
    require!(is_gone || !is_used, "attach: {id} is in use");
    Ok(Vec::new())
}

pub fn delete(pass: &Pass, world: &World, id: &str) -> Verdict {
    is_unused(pass, world, id)?;
    Ok(vec!["a group is deleted"])
}

/// The call replaces the interface's whole list, so it is judged against the read just before it.
pub fn set_groups(
    case: &Case,
    read_before: Option<&Interface>,
    groups: &BTreeSet<String>,
) -> Verdict {
    require!(
        read_before.is_some(),
        "attach: it replaces the groups of an interface that it has not just read"
    );
    let (before, aws) = (read_before.unwrap(), case.stage.aws.now());
    let detached = each(before.groups.difference(groups), |id| {
        allowances::in_some_world(case, Evidence::TwoReads, &|world| {
            is_unused(case.pass, world, id)
        })?;
        Ok(vec!["a group is detached"])
    })?;
    let attached =
        each(groups.difference(&before.groups).filter_map(|id| aws.groups.get(id)), |group| {
            let id = &group.id;
            require!(
                case.pass.declared.settings.attach && may_change(case.pass, &group.tags),
                "attach: it is off for {id}"
            );
            let pool = before.instance.as_ref().and_then(|node| aws.instances[node].pool());
            require!(
                pool == made_for(&group.tags) && before.is_primary(),
                "attach: {id} is not for this interface"
            );
            require!(
                !group.rules.iter().any(is_default_egress),
                "attach: {id} still has the default egress"
            );
            Ok(vec!["a group is attached"])
        })?;
    Ok([detached, attached].concat())
}
