//! Only its own: what a pass may do to a rule, by the rule's tags alone.

use std::collections::BTreeMap;

use nodegate::model::Code;

use super::super::declared::KEPT;
use super::super::events::{BALANCER, DATABASE};
use super::super::history::Command;
use super::super::pass::Pass;
use super::super::write::Write;
use super::allowances::{self, World};
use super::{Verdict, claims, each, enforcing, machines, require, teams};
use crate::sim::{Rule, RuleRequest};

pub fn is_ours_to_write(pass: &Pass, key: &str) -> Verdict {
    let cluster = pass.declared.cluster_claimed_by(key);
    require!(
        cluster.is_some_and(|cluster| pass.declared.clusters().contains(&cluster)
            && !pass.declared.is_paused(cluster)),
        "only its own: {key} is another's claim, or a paused cluster's"
    );
    Ok(Vec::new())
}

fn is_ours(pass: &Pass, key: &str) -> bool {
    is_ours_to_write(pass, key).is_ok()
}

pub fn is_a_controllers(rule: &Rule) -> bool {
    rule.description
        .as_ref()
        .is_some_and(|text| text.contains("k8s.aws") || text.contains("kubernetes.io"))
        || rule.tags.contains_key("eks:eks-cluster-name")
        || rule.permission.peer == BALANCER
}

fn exclusive_may_take(pass: &Pass, group: &str, rule: &Rule) -> bool {
    let is_on = pass
        .declared
        .settings
        .exclusive
        .as_ref()
        .is_some_and(|it| if rule.permission.egress { it.egress } else { it.ingress });
    is_on
        && !is_a_controllers(rule)
        && rule.description.as_deref() != Some(KEPT)
        && group != DATABASE
}

/// Only nodes of the pool in `exclusive.except` carry the group.
fn is_spared(pass: &Pass, world: &World, group: &str) -> bool {
    let except = pass.declared.settings.exclusive.as_ref().and_then(|it| it.except.as_ref());
    let machines = machines::running(world.aws);
    let mut carriers = machines.iter().filter(|it| it.carries(group)).peekable();
    carriers.peek().is_some()
        && carriers.all(|it| it.pool.as_ref().is_some_and(|(_, pool)| Some(pool) == except))
}

pub fn claim(pass: &Pass, world: &World, id: &str, (key, value): (&str, &str)) -> Verdict {
    let (group, rule) = claims::find_rule(world.aws, id)?;
    let old = rule.tags.get(key);
    require!(
        old.is_none_or(|old| old != "2"),
        "only its own: the claim on {id} is of an unknown format"
    );
    let shortens = old.is_some_and(|old| claims::end(old) > claims::end(value));
    if let Command::ReleaseTo(new_owner) = &pass.command {
        let ours = key.replacen(new_owner, &pass.declared.owner, 1);
        require!(
            ours != key
                && is_ours(pass, &ours)
                && rule.tags.get(&ours).is_some_and(|ours| ours == value)
                && !shortens,
            "claims: {key}={value} is no copy of a claim on {id}, or shortens the new owner's"
        );
        return Ok(vec!["a rule is handed over"]);
    }
    is_ours_to_write(pass, key)?;
    require!(
        !shortens || !old.is_some_and(|old| claims::is_grant(old)),
        "claims: it shortens the grant on {id}"
    );
    if claims::of(rule).next().is_some() {
        return Ok(Vec::from_iter(old.is_none().then_some("a second claim goes on a rule")));
    }
    let adopts =
        pass.declared.rules.values().any(|it| it.adopt && it.has_traffic_of(&rule.permission));
    require!(
        (adopts && !is_a_controllers(rule))
            || (claims::is_grant(value) && exclusive_may_take(pass, &group.id, rule)),
        "only its own: it claims {id}, which is someone else's"
    );
    Ok(vec!["a rule is adopted"])
}

pub fn give_up(pass: &Pass, world: &World, id: &str, key: &str) -> Verdict {
    let (_, rule) = claims::find_rule(world.aws, id)?;
    if let Command::ReleaseTo(new_owner) = &pass.command {
        let theirs = key.replacen(&pass.declared.owner, new_owner, 1);
        let end = |key: &str| rule.tags.get(key).map(|value| claims::end(value));
        require!(end(&theirs) >= end(key), "claims: it gives up {id} before the new owner has it");
        // A rule that everyone has left is handed over as it is, for the new owner to revoke.
        if theirs == key && claims::standing(rule, world.now).next().is_none() {
            return Ok(Vec::new());
        }
    }
    is_ours_to_write(pass, key)?;
    let old = rule.tags.get(key).filter(|old| *old != "2");
    require!(old.is_some(), "only its own: it has no claim on {id} to give up");
    may_end(pass, world, id, old.unwrap())?;
    Ok(vec!["a claim is given up"])
}

/// Whether this command may end a claim of its owner's.
fn may_end(pass: &Pass, world: &World, id: &str, claim: &str) -> Verdict {
    let is_grant = claims::is_grant(claim);
    let description =
        claims::find_rule(world.aws, id)?.1.description.as_deref().unwrap_or_default();
    let may = match &pass.command {
        _ if claims::end(claim) <= world.now => true,
        Command::Release | Command::ReleaseStranded | Command::ReleaseTo(_) => true,
        Command::EndGrant(_) => is_grant,
        Command::EndReason(reason) => is_grant && description.split(' ').next() == Some(reason),
        // A reference to a group that is being deleted goes, but no history grants one.
        Command::Converge => !is_grant,
        _ => false,
    };
    require!(may, "only its own: {:?} ends the claim {claim} on {id}", pass.command);
    Ok(Vec::from_iter((is_grant && claims::end(claim) > world.now).then_some("a grant is ended")))
}

pub fn describe(pass: &Pass, world: &World, id: &str, request: &RuleRequest) -> Verdict {
    let (_, rule) = claims::find_rule(world.aws, id)?;
    let standing: Vec<_> = claims::standing(rule, world.now).collect();
    require!(
        !standing.is_empty() && standing.iter().all(|(key, _)| is_ours(pass, key)),
        "only its own: it is not the sole claimant of {id}"
    );
    let declared = teams::with_connection_rules(&pass.declared, world.aws);
    let mut rules = declared.rules.values().filter(|it| it.has_traffic_of(&request.permission));
    let is_a_webhooks = standing.iter().any(|(key, _)| key.contains("/webhooks/"))
        && request.description.as_ref().is_some_and(|it| it.starts_with("Kubernetes webhooks"));
    require!(
        is_a_webhooks || rules.any(|it| it.description == request.description),
        "only its own: no rule describes {id} so"
    );
    Ok(vec!["a description is changed"])
}

pub fn revoke(pass: &Pass, world: &World, group: &str, ids: &[String]) -> Verdict {
    require!(world.aws.groups.contains_key(group), "only its own: there is no group {group}");
    let reads_needed = if allowances::were_added_and_then_listed(pass, ids) { 1 } else { 2 };
    require!(
        pass.reads_of(group) >= reads_needed,
        "only its own: it revokes on the word of one read"
    );
    require!(
        !matches!(pass.command, Command::Grant(_) | Command::ReleaseTo(_)),
        "only its own: {:?} revokes",
        pass.command
    );
    let was_sent = |id: &String| {
        let mut earlier =
            pass.writes.iter().filter(|attempt| allowances::may_have_happened(attempt));
        earlier.any(
            |attempt| matches!(&attempt.write, Write::Revoke { rules, .. } if rules.contains(id)),
        )
    };
    let is_there = |id: &String| claims::find_rule(world.aws, id).is_ok();
    let rules = ids
        .iter()
        .filter(|id| is_there(id) || !was_sent(id))
        .map(|id| Ok(claims::find_rule(world.aws, id)?.1));
    let rules = rules.collect::<Result<Vec<_>, String>>()?;
    let cases = each(&rules, |rule| revoke_one(pass, world, group, rule))?;
    Ok([cases, not_in_bulk(pass, world, group, &rules)?].concat())
}

fn revoke_one(pass: &Pass, world: &World, group: &str, rule: &Rule) -> Verdict {
    let id = &rule.id;
    if claims::has_expired(rule, world.now) {
        let is_for_expiries = pass.command == Command::Expire;
        return Ok(vec![if is_for_expiries {
            "the loop for expiries revokes a rule"
        } else {
            "an expired rule is revoked"
        }]);
    }
    if claims::of(rule).next().is_none() {
        let is_exclusives = pass.command == Command::Converge
            && exclusive_may_take(pass, group, rule)
            && !is_spared(pass, world, group);
        return if is_exclusives {
            Ok(vec!["exclusive mode revokes a rule"])
        } else {
            enforcing::revoke(pass, world, group, rule)
        };
    }
    require!(
        claims::of(rule).any(|(key, _)| is_ours(pass, key)),
        "only its own: {id} has the tags {:?}",
        rule.tags
    );
    let cases = each(claims::standing(rule, world.now), |(key, value)| {
        require!(is_ours(pass, key) && value != "2", "only its own: {key} still wants {id}");
        may_end(pass, world, id, value)
    })?;
    Ok([cases, vec!["an unwanted rule is revoked"]].concat())
}

/// Of one source's rules that close something, no more than the limit go in one call without an approval.
fn not_in_bulk(pass: &Pass, world: &World, group: &str, rules: &[&Rule]) -> Verdict {
    let mut after = world.aws.clone();
    after.group(group).rules.retain(|it| rules.iter().all(|gone| gone.id != it.id));
    let machines = machines::running(world.aws);
    let closes_something = |rule: &Rule| {
        let mut connections =
            machines::through(world.aws, &machines, group, &rule.permission).into_iter();
        // An emptied file counts, whatever other people's rules allow.
        let is_emptied = pass.declared.rules.is_empty();
        connections.any(|it| is_emptied || !it.is_allowed(&after))
    };
    let is_an_edit = |rule: &&&Rule| {
        !claims::has_expired(rule, world.now)
            && !rule.permission.peer.starts_with("sg-")
            && closes_something(rule)
    };
    let is_for_a_named_group = |rule: &&Rule| {
        claims::of(rule).any(|(key, _)| is_ours(pass, key) && key.contains("/group/"))
    };
    let edits =
        rules.iter().filter(is_an_edit).filter(|_| pass.command == Command::Converge).copied();
    let mut by_source = BTreeMap::<_, Vec<_>>::new();
    for rule in edits {
        let source =
            claims::of(rule).filter_map(|(key, _)| pass.declared.source_claiming(key)).min();
        by_source
            .entry((is_for_a_named_group(&rule), source.unwrap_or_default()))
            .or_default()
            .push(rule);
    }
    let limit = pass.declared.settings.max_revokes.unwrap_or(10);
    each(by_source.values().filter(|rules| rules.len() > limit), |rules| {
        require!(
            rules.iter().any(|rule| pass.may_pass(Code::MassRemoval, rule)),
            "only its own: {} rules go, and the limit is {limit}",
            rules.len()
        );
        Ok(vec!["a mass removal is approved"])
    })
}
