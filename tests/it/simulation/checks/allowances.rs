//! Every allowance that the checks make, each with the limit of AWS that makes it necessary.

use std::collections::BTreeMap;

use jiff::Timestamp;
use nodegate::model::{Code, Finding};

use super::super::events::CLUSTERS;
use super::super::history::Command;
use super::super::pass::{Attempt, Pass, Shown};
use super::super::time;
use super::super::write::Write;
use super::{Case, Verdict};
use crate::sim::kubernetes::{
    AUTO_MODE_CLASSES, CONNECTIONS, DEFINITIONS, KARPENTER_CLASSES, NODE_POOLS,
};
use crate::sim::{Permission, Region, Rule};

/// In milliseconds: how long an expired rule is left to the pass.
const HEAD_START: u64 = 3000;

/// A state of AWS, and the time.
pub struct World<'a> {
    pub aws: &'a Region,
    pub now: Timestamp,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Evidence {
    /// **A listing can succeed and be short or stale, with nothing to show it.** A repair must not
    /// wait for a second read, so an add may rest on such an answer.
    OneRead,
    /// A removal must be right by the answers that were true.
    TwoReads,
}

/// **Two wrong answers that agree cannot be told from the truth.** So a pass gets only one.
pub fn may_be_lied_to(pass: &Pass) -> bool {
    !pass.was_lied_to
}

/// **EC2 has no conditional write, and no read that shows everything at one moment.** So a write
/// that is wrong for the world as it is now is still right if it is right for the listings that the
/// pass was shown, in any combination, with its own writes laid over them.
pub fn in_some_world(
    case: &Case,
    evidence: Evidence,
    check: &dyn Fn(&World) -> Verdict,
) -> Verdict {
    let Case { stage, pass } = case;
    let why = match check(&World { aws: stage.aws.now(), now: time(stage.clock) }) {
        Ok(cases) => return Ok(cases),
        Err(why) => why,
    };
    let mut kinds = BTreeMap::<_, Vec<Shown>>::new();
    let shown =
        pass.shown.iter().rev().filter(|(_, is_true)| *is_true || evidence == Evidence::OneRead);
    for shown in shown.map(|(shown, _)| shown.clone()).chain(remembered(case)) {
        let kind = match &shown {
            Shown::NodeGroups(cluster, _) => (0, cluster.clone()),
            Shown::Machines(_) => (1, String::new()),
            Shown::Groups(_) => (2, String::new()),
            Shown::Rules(_) => (3, String::new()),
            Shown::Entries(list, _) => (4, list.clone()),
            Shown::Clusters(_) => (5, String::new()),
            Shown::Objects(cluster, resource, _) => (6, format!("{cluster} {resource}")),
        };
        let alike = kinds.entry(kind).or_default();
        if !alike.contains(&shown) {
            alike.push(shown);
        }
    }
    let at_any_time = |aws: &Region| {
        let overlaid = |is_in_order| {
            let mut aws = aws.clone();
            lay_over_own_writes(case, &mut aws, is_in_order);
            moments(case, &aws).into_iter().find_map(|now| check(&World { aws: &aws, now }).ok())
        };
        // Clusters and expiries are worked on side by side, so a new claim on an expired rule can cross its revoke.
        let has_parts =
            pass.declared.clusters().len() > 1 || stage.clock >= pass.started_at + HEAD_START;
        overlaid(true).or_else(|| has_parts.then(|| overlaid(false))?)
    };
    let cases =
        any_combination(stage.aws.now(), &kinds.into_values().collect::<Vec<_>>(), &at_any_time)
            .ok_or(why)?;
    Ok([cases, vec!["a write rests on a truth that has changed"]].concat())
}

/// **EKS publishes no rates, and nodes fail to join when it throttles.** So a daemon goes by what EKS
/// said in an earlier pass: of other clusters, and for closing expired rules.
fn remembered(Case { stage, pass }: &Case) -> Vec<Shown> {
    let states = if pass.is_a_daemons { stage.aws.eks_states() } else { Vec::new() };
    let of = |cluster: &str, state: &BTreeMap<_, crate::sim::Cluster>| {
        Shown::NodeGroups(cluster.into(), state[cluster].node_groups.clone())
    };
    states.iter().flat_map(|state| CLUSTERS.map(|cluster| of(cluster, state))).collect()
}

/// **An API server can be down while nodes need their rules, and a pool at zero or a new Connection leaves no trace
/// in AWS.** So while those cannot be read, a new rule may go where it would if AWS showed all that there is.
/// Gives the world to judge that in. Policies still go by the true one.
pub fn without_unread_objects(pass: &Pass, aws: &Region) -> Option<Region> {
    let unread = pass.unread.iter().filter_map(|(cluster, resource)| match *resource {
        NODE_POOLS | KARPENTER_CLASSES | AUTO_MODE_CLASSES => Some((cluster, NODE_POOLS)),
        CONNECTIONS | DEFINITIONS => Some((cluster, CONNECTIONS)),
        _ => None,
    });
    let mut unread = unread.peekable();
    unread.peek()?;
    let mut aws = aws.clone();
    for (cluster, resource) in unread {
        aws.clusters.get_mut(cluster)?.kubernetes.objects.remove(resource);
    }
    Some(aws)
}

/// **A write cannot be tied to a time.** So a rule may expire between the plan and its write.
fn moments(Case { stage, pass }: &Case, aws: &Region) -> Vec<Timestamp> {
    let (start, now) = (time(pass.started_at), time(stage.clock));
    let claims = aws.groups.values().flat_map(|group| &group.rules).flat_map(super::claims::of);
    let declared = super::teams::with_connection_rules(&pass.declared, aws);
    let ends = claims
        .map(|(_, value)| super::claims::end(value))
        .chain(declared.rules.values().filter_map(|rule| rule.expires));
    let mut moments: Vec<_> =
        ends.filter(|end| (start..=now).contains(end)).chain([start]).collect();
    moments.sort();
    moments.dedup();
    moments
}

fn any_combination<T>(
    aws: &Region,
    kinds: &[Vec<Shown>],
    attempt: &dyn Fn(&Region) -> Option<T>,
) -> Option<T> {
    let Some((kind, rest)) = kinds.split_first() else { return attempt(aws) };
    kind.iter().find_map(|shown| {
        let mut aws = aws.clone();
        match shown.clone() {
            Shown::NodeGroups(cluster, node_groups) => {
                aws.cluster(&cluster).node_groups = node_groups;
            }
            Shown::Machines(machines) => {
                aws.instances.clear();
                aws.interfaces.retain(|_, interface| interface.instance.is_none());
                for (id, (instance, interfaces)) in machines {
                    aws.instances.insert(id, instance);
                    aws.interfaces.extend(interfaces.into_iter().map(|it| (it.id.clone(), it)));
                }
            }
            Shown::Groups(groups) => aws.groups = groups,
            Shown::Clusters(names) => aws.clusters.retain(|name, _| names.contains(name)),
            Shown::Objects(cluster, resource, objects) => {
                if let Some(cluster) = aws.clusters.get_mut(&cluster) {
                    cluster.kubernetes.objects.insert(resource.into(), objects);
                }
            }
            Shown::Entries(list, entries) => {
                aws.prefix_lists.get_mut(&list).unwrap().entries = entries;
            }
            Shown::Rules(by_group) => {
                for (id, rules) in by_group {
                    aws.groups.entry(id).and_modify(|group| group.rules = rules);
                }
            }
        }
        any_combination(&aws, rest, attempt)
    })
}

/// **EC2's reads lag behind its writes.** So a write that it confirmed outranks a read.
fn lay_over_own_writes(case: &Case, aws: &mut Region, is_in_order: bool) {
    for Attempt { write, applied, .. } in &case.pass.writes {
        match (write, applied) {
            (Write::Authorize { group, .. }, Some(made)) if aws.groups.contains_key(group) => {
                let rules = &mut aws.group(group).rules;
                for rule in made {
                    if rules.iter().all(|it| it.permission != rule.permission) {
                        // **A reply can leave out a new rule's id.** Then an edit of it goes unseen.
                        let is_edited = rules.iter().any(|it| it.id == rule.id);
                        let id = if is_edited { String::new() } else { rule.id.clone() };
                        rules.push(Rule { id, ..rule.clone() });
                    }
                }
            }
            (Write::Revoke { .. }, Some(revoked))
                if !is_in_order
                    && revoked
                        .iter()
                        .all(|it| super::claims::has_expired(it, time(case.stage.clock))) => {}
            (Write::Revoke { group, rules, .. }, Some(_)) if aws.groups.contains_key(group) => {
                aws.group(group).rules.retain(|it| !rules.contains(&it.id));
            }
            (Write::Claim { rules, key, .. }, _)
                if !is_in_order
                    && rules.iter().all(|id| is_expired_without(case, aws, id, key)) => {}
            (Write::Claim { .. } | Write::SetGroups { .. }, Some(_)) => _ = write.apply(aws),
            _ => {}
        }
    }
}

/// **EC2's reads lag behind its writes.** So its reply to an add counts as the first read of the new rules.
/// A listing must then have shown them too.
pub fn were_added_and_then_listed(pass: &Pass, ids: &[String]) -> bool {
    let adds = pass.writes.iter().filter(|it| matches!(it.write, Write::Authorize { .. }));
    let confirmed = adds.filter(|it| !it.in_doubt).flat_map(|it| it.applied.iter().flatten());
    let was_listed = |id: &String| {
        pass.shown.iter().any(|(shown, _)| {
            matches!(shown, Shown::Rules(rules) if rules.values().flatten().any(|it| it.id == *id))
        })
    };
    ids.iter().all(|id| confirmed.clone().any(|rule| rule.id == *id) && was_listed(id))
}

fn is_expired_without(case: &Case, aws: &Region, id: &str, key: &str) -> bool {
    super::claims::find_rule(aws, id).is_ok_and(|(_, rule)| {
        !rule.tags.contains_key(key) && super::claims::has_expired(rule, time(case.stage.clock))
    })
}

/// **A call whose reply is lost may or may not have happened.** So it may be made again, and what a
/// later read shows may be taken for its result.
pub fn may_have_happened(attempt: &Attempt) -> bool {
    attempt.applied.is_some() || attempt.in_doubt
}

/// **One call revokes the rules of only one group.** So of several revokes that end a lifeline together,
/// any may come last, and the approval that names the lifeline may be that of an earlier one, or of
/// another rule in the same call.
pub fn approved_with<'a>(case: &Case<'a>, rules: &'a [Rule]) -> Vec<&'a Finding> {
    let pass = case.pass;
    let revokes =
        pass.writes.iter().filter(|attempt| matches!(attempt.write, Write::Revoke { .. }));
    let earlier = revokes.flat_map(|attempt| attempt.applied.iter().flatten());
    earlier.chain(rules).flat_map(|rule| pass.approvals_of(Code::LifelineLoss, rule)).collect()
}

/// **Any call can fail or hang, and an outage must not keep a port open.** So an expired grant goes although
/// the file declares the same traffic, if the pass that would claim the rule has failed or had three seconds.
pub fn may_not_wait_for_a_claim(case @ Case { stage, pass }: &Case, rule: &Rule) -> bool {
    let is_over_by = |clock: u64| {
        let grants = super::claims::of(rule).filter(|(_, value)| super::claims::is_grant(value));
        grants
            .map(|(_, value)| super::claims::end(value))
            .max()
            .is_some_and(|end| end <= time(clock))
    };

    if pass.command == Command::Expire {
        is_over_by(stage.clock.saturating_sub(HEAD_START))
    } else {
        is_over_by(stage.clock) && is_stuck(case)
    }
}

/// **Any call can fail or hang, and an outage must not keep a port open.** So an expired rule goes although a
/// webhook relies on it, if the pass that would hold it has failed or had three seconds.
pub fn may_close_unguarded(case: &Case, world: &World, rule: &Rule) -> bool {
    super::claims::has_expired(rule, world.now)
        && (case.pass.command == Command::Expire || is_stuck(case))
}

/// The pass has met a failure or a lie, or has used up its head start.
fn is_stuck(Case { stage, pass }: &Case) -> bool {
    pass.has_had_a_failure || pass.was_lied_to || stage.clock >= pass.started_at + HEAD_START
}

/// **A revoke cannot be made to depend on a rule's state.** So an expired rule may be claimed anew, or go, even
/// with its group, after the last two reads of it. Those may lack other rules. At most one of them is stale.
/// If that has happened to all of these rules, this gives the world with them as they were read.
pub fn with_expired_rules_as_last_read(
    Case { stage, pass }: &Case,
    aws: &Region,
    group: &str,
    ids: &[String],
) -> Option<Region> {
    let has_expired = |rule: &Rule| super::claims::has_expired(rule, time(stage.clock));
    let as_last_read = |id: &String| {
        let as_shown = pass.shown.iter().rev().filter_map(|(shown, _)| match shown {
            Shown::Rules(by_group) => by_group.get(group)?.iter().find(|rule| rule.id == *id),
            _ => None,
        });
        let expired: Vec<_> = as_shown.take(2).filter(|rule| has_expired(rule)).collect();
        let is_still_so =
            super::claims::find_rule(stage.aws.now(), id).is_ok_and(|(_, rule)| has_expired(rule));
        (expired.len() == 2 && !is_still_so).then(|| expired[0].clone())
    };
    let rules: Vec<_> = ids.iter().map(as_last_read).collect::<Option<_>>()?;
    let mut aws = aws.clone();
    if let Some(group) = aws.groups.get_mut(group) {
        group.rules.retain(|rule| !ids.contains(&rule.id));
        group.rules.extend(rules);
    }
    Some(aws)
}

/// **A person can edit a rule in place, and it keeps its id.** So a report may give a revoked rule's
/// content as it was read.
pub fn has_been(case: &Case, rule: &Rule, permission: Option<&Permission>) -> bool {
    let is_it = |it: &Rule| it.id == rule.id && Some(&it.permission) == permission;
    is_it(rule) || case.pass.shown.iter().any(|(shown, _)| matches!(shown, Shown::Rules(rules) if rules.values().flatten().any(is_it)))
}

/// **Only a write shows whether a group is full, a peer exists, or a group is in use.** So a settled
/// pass may still ask, if it reports the answer.
pub fn is_a_lasting_refusal(attempt: &Attempt) -> bool {
    let codes = [
        "RulesPerSecurityGroupLimitExceeded",
        "SecurityGroupsPerInterfaceLimitExceeded",
        "InvalidGroup.NotFound",
        "DependencyViolation",
    ];
    // **A new group's default egress can show late,** so it is revoked by value before each first attachment.
    let is_a_probe = matches!(attempt.write, Write::Strip { .. }) && attempt.applied.is_none();
    is_a_probe || attempt.error.as_deref().is_some_and(|code| codes.contains(&code))
}

/// **Only a write shows whether a group is full.** So the revokes that were approved to make room may all go once
/// EC2 has refused an add, though the first of them has made some.
pub fn was_told_it_is_full(pass: &Pass, group: &str) -> bool {
    pass.writes.iter().any(|attempt| {
        matches!(&attempt.write, Write::Authorize { group: to, .. } if to == group)
            && attempt.error.as_deref() == Some("RulesPerSecurityGroupLimitExceeded")
    })
}

/// **EC2 cannot set a slot aside, and has no conditional write.** So a team's rule may be planned before another
/// cluster's part of the same pass adds this one to a group that they both write to.
pub fn came_from_another_cluster(pass: &Pass, rule: &Rule, cluster: &str) -> bool {
    let mut added = pass.writes.iter().flat_map(|attempt| attempt.applied.iter().flatten());
    added.any(|it| it.id == rule.id)
        && super::claims::of(rule)
            .any(|(key, _)| pass.declared.cluster_claimed_by(key).is_some_and(|it| it != cluster))
}

/// **EC2 judges a rule only when it is added to a group that exists.** So an owner makes a group
/// before it learns that every rule for it is refused, and another owner deletes that group as unused.
pub fn is_a_fight_over_an_empty_group(writes: &[Attempt]) -> bool {
    let is_part = |it: &Attempt| {
        it.applied.is_none()
            || matches!(
                it.write,
                Write::CreateGroup { .. } | Write::DeleteGroup(_) | Write::Strip { .. }
            )
    };
    let is_refused_add =
        |it: &Attempt| matches!(it.write, Write::Authorize { .. }) && is_a_lasting_refusal(it);
    writes.iter().all(is_part) && writes.iter().any(is_refused_add)
}
