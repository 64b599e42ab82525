//! Attaching: an interface never loses a group that nodegate did not make, no other node gains
//! access, and a group is never attached while it has the default egress.

use std::collections::BTreeSet;

use super::super::pass::{Mode, Source};
use super::super::write::Write;
use super::evidence::{Basis, Case};
use super::model::{Kind, Model, Resolved, claims, is_default_egress, made_for};
use super::{Verdict, each, require};
use crate::sim::{Group, Permission, Tags};

pub fn create(case: &Case, tags: &Tags) -> Verdict {
    let tag = |key| tags.get(key).map_or("", String::as_str);
    let (cluster, name) = (tag("nodegate/cluster"), tag("nodegate/node-group"));
    require!(case.pass.declared.attach, "attach: it is off");
    require!(
        tag("nodegate/attached") == "1" && case.clusters().any(|it| it == cluster),
        "attach: the tags are {tags:?}"
    );
    case.in_cluster(cluster, Basis::OneRead, |model| {
        let is_ready = model.pools.get(name).is_some_and(|it| !model.awaits_group(it));
        require!(is_ready && model.can_be_given_a_group(name), "attach: {name} needs no group");
        require!(is_wanted_for(model, name), "attach: no rule needs a group for {name}");
        Ok(vec!["a group is created"])
    })
}

/// Whether one of this owner's rules has nowhere else to go, or names the node group as its peer.
pub fn is_wanted_for(model: &Model, name: &str) -> bool {
    let attached = model.groups_of(name, Kind::Attached);
    model.needs.iter().any(|need| {
        (need.pool.name == name && need.places.iter().all(|it| made_for(it).is_some()))
            || need.peer == Resolved::Groupless(name)
            || attached.iter().any(|it| need.peer == Resolved::To(&it.id))
    })
}

/// Taking the default egress from a group that no node carries takes nothing from anyone.
pub fn strip(case: &Case, id: &str, permission: &Permission) -> Verdict {
    let is_default =
        permission.egress && permission.protocol == "-1" && permission.peer.ends_with("/0");
    require!(is_default, "attach: `{permission}` is no default egress");
    if !case.timeline.now().groups.contains_key(id) {
        return Ok(Vec::new());
    }
    case.in_some_cluster(Basis::OneRead, |model| {
        let group = model.aws.groups.get(id).ok_or_else(|| format!("there is no group {id}"))?;
        let is_ours = made_for(group).is_some_and(|(cluster, _)| cluster == model.cluster.name);
        require!(is_ours, "attach: nodegate did not make {id} for this cluster");
        let mut primaries = model.aws.interfaces.values().filter(|it| it.is_primary());
        let is_claimed =
            group.rules.iter().any(|it| it.permission == *permission && !is_default_egress(it));
        require!(
            !is_claimed || !primaries.any(|it| it.groups.contains(id)),
            "attach: nodes rely on `{permission}`"
        );
        Ok(Vec::new())
    })
}

pub fn delete(case: &Case, group: &str) -> Verdict {
    is_spent(case, group)?;
    Ok(vec!["a group is deleted"])
}

pub fn set_groups(case: &Case, id: &str, groups: &BTreeSet<String>) -> Verdict {
    let last = |source| case.pass.reads.get(&source);
    let Some(read) = last(Source::Interface(id.into())) else {
        return Err("attach: it replaces the groups of an interface that it has not read".into());
    };
    // The call replaces the list, so a change since that read is lost whatever nodegate does.
    let then = case.timeline.at(read.version);
    let now = case.timeline.now();
    let Some(before) = then.interfaces.get(id).or(now.interfaces.get(id)) else {
        return Ok(Vec::new());
    };
    let node = before.instance.as_ref().and_then(|it| now.instances[it].pool());
    let node = node.as_ref().map(|(cluster, pool)| (*cluster, pool.as_str()));
    // Another cluster may list the instances at any moment, so the reads are counted and not ordered.
    let earlier =
        case.pass.writes.iter().filter(
            |it| matches!(&it.write, Write::SetGroups { interface, .. } if interface == id),
        );
    require!(earlier.count() < read.count, "attach: {id} was not read just before");
    let detached = each(before.groups.difference(groups), |group| {
        is_spent(case, group)?;
        Ok(vec!["a group is detached"])
    })?;
    let attached = each(groups.difference(&before.groups), |group| {
        let Some(group) = now.groups.get(group) else {
            return Ok(Vec::new());
        };
        require!(case.pass.declared.attach, "attach: it is off");
        require!(
            node.is_some() && node == made_for(group) && before.is_primary(),
            "attach: {} is not for this interface",
            group.id
        );
        require!(
            case.clusters().any(|it| Some(it) == node.map(|it| it.0)),
            "attach: the cluster is paused, or another's"
        );
        require!(
            !group.rules.iter().any(is_default_egress),
            "attach: {} still has the default egress",
            group.id
        );
        Ok(vec!["a group is attached"])
    })?;
    Ok([detached, attached].concat())
}

/// nodegate made it, and its node group is gone or nobody has a use for it.
fn is_spent(case: &Case, id: &str) -> Verdict {
    require!(
        case.pass.mode != Mode::LastGood,
        "attach: it takes {id} away while its configuration is broken"
    );
    case.in_some_cluster(Basis::TwoReads(id), |model| {
        let group = model.aws.groups.get(id).ok_or_else(|| format!("there is no group {id}"))?;
        let Some((_, name)) = made_for(group).filter(|(cluster, _)| *cluster == model.cluster.name)
        else {
            return Err(format!("attach: nodegate did not make {id} for this cluster"));
        };
        require!(
            !model.pools.contains_key(name) || !is_in_use(model, group),
            "no wipe: {id} is in use"
        );
        Ok(Vec::new())
    })
}

/// Some owner has a rule in it, or one that names it as a peer.
pub fn is_in_use(model: &Model, group: &Group) -> bool {
    model.aws.groups.values().any(|holder| {
        let mut rules = holder
            .rules
            .iter()
            .filter(|it| holder.id == group.id || it.permission.peer == group.id);
        rules.any(|rule| claims(rule).any(|(_, value)| value != "0"))
    })
}
