//! Whatever is added, claimed or made to last longer, a first apply would open too, for as long.

use std::rc::Rc;

use super::super::declared::Declared;
use super::super::history::Command;
use super::allowances::{self, World};
use super::machines::Reader;
use super::{Case, Verdict, claims, each, first_apply, machines, objects, require};
use crate::sim::{Permission, Region};

pub fn add(
    case: &Case,
    world: &World,
    group: &str,
    permissions: &[&Permission],
    claim: (&str, &str),
) -> Verdict {
    each(permissions, |permission| {
        ends_as_declared(case, world, permission, claim.1)?;
        a_first_apply_has_it(case, world, group, permission, claim)
    })?;
    let is_at_zero = |pool: &objects::NodePool| {
        let mut nodes = world.aws.instances.values().filter(|it| it.state != "terminated");
        pool.groups.contains(group)
            && !nodes.any(|it| it.pool().is_some_and(|(_, name)| name == pool.name))
    };
    let mut pools =
        world.aws.clusters.values().flat_map(|it| objects::node_pools(&case.pass.declared, it));
    Ok(vec![match claim {
        (_, value) if claims::is_grant(value) => "a grant is made",
        (key, _) if key.contains("/webhooks/") => "a webhook's port is opened",
        _ if pools.any(|it| is_at_zero(&it)) => {
            "a rule is added for a pool that only Kubernetes knows"
        }
        (key, _) if key.contains("/group/") => "a rule is added to a named group",
        _ => "a rule is added for node groups",
    }])
}

pub fn claim(case: &Case, world: &World, id: &str, (key, value): (&str, &str)) -> Verdict {
    // `ownership` checks that this copies a claim which the rule has.
    if matches!(case.pass.command, Command::ReleaseTo(_)) {
        return Ok(Vec::new());
    }
    let (group, rule) = claims::find_rule(world.aws, id)?;
    ends_as_declared(case, world, &rule.permission, value)?;
    if rule.tags.get(key).is_some_and(|old| claims::end(old) >= claims::end(value)) {
        return Ok(vec!["a claim is shortened"]);
    }
    a_first_apply_has_it(case, world, &group.id, &rule.permission, (key, value))
}

fn ends_as_declared(case: &Case, world: &World, permission: &Permission, value: &str) -> Verdict {
    let declared = objects::with_implied_rules(&case.pass.declared, world.aws);
    let mut rules =
        declared.current_rules(world.now).filter(|rule| rule.has_traffic_of(permission));
    require!(
        rules.any(|rule| rule.expires.unwrap_or(jiff::Timestamp::MAX) == claims::end(value)),
        "claims: no current rule for `{permission}` ends as {value} does"
    );
    require!(
        claims::is_grant(value) == matches!(case.pass.command, Command::Grant(_)),
        "claims: only `grant` makes a grant, and it makes nothing else"
    );
    Ok(Vec::new())
}

fn a_first_apply_has_it(
    case: &Case,
    world: &World,
    group: &str,
    permission: &Permission,
    claim: (&str, &str),
) -> Verdict {
    let declared = &*case.pass.declared;
    let is_applied_in = |aws: &Region| {
        let (applies, world) = (&case.stage.first_applies, &World { aws, now: world.now });
        let is_in = |applied: Rc<Region>| has_it(&applied, declared, group, permission, claim);
        Ok::<_, String>(
            is_in(applies.of(case.pass, world)?)
                || is_in(applies.without_reserve(case.pass, world)?)
                || is_in(applies.without_limits(case.pass, world)?)
                || is_in(applies.without_teams(case.pass, world)?),
        )
    };
    let is_right_by_aws_alone = || {
        let (reader, machines) = (
            Reader { aws: world.aws, declared, now: world.now },
            machines::running_or_to_come(world.aws, declared),
        );
        let aws = allowances::without_unread_objects(case.pass, world.aws);
        let aws = aws.filter(|_| !first_apply::is_denied(&reader, &machines, group, permission));
        aws.map_or(Ok(false), |aws| is_applied_in(&aws))
    };
    require!(
        is_applied_in(world.aws)? || is_right_by_aws_alone()?,
        "opening: a first apply does not put `{permission}` on {group} as {claim:?}"
    );
    Ok(Vec::new())
}

/// Whether the world has the rule, claimed for at least as long, on that group or on one that exactly
/// the same machines carry.
pub fn has_it(
    aws: &Region,
    declared: &Declared,
    group: &str,
    permission: &Permission,
    (key, value): (&str, &str),
) -> bool {
    let is_on = |holder: &str| {
        let to_itself = Permission { peer: holder.into(), ..permission.clone() };
        aws.groups.get(holder).into_iter().flat_map(|it| &it.rules).any(|rule| {
            (rule.permission == *permission
                || (permission.peer == group && rule.permission == to_itself))
                && rule
                    .tags
                    .get(key)
                    .is_some_and(|theirs| claims::end(theirs) >= claims::end(value))
        })
    };
    is_on(group) || {
        let machines = machines::running_or_to_come(aws, declared);
        let is_alike = |other: &&String| {
            machines.iter().all(|machine| machine.carries(group) == machine.carries(other))
        };
        machines.iter().any(|machine| machine.carries(group))
            && aws.groups.keys().filter(is_alike).any(|other| is_on(other))
    }
}
