//! The end of a history, when a whole cycle of passes has changed nothing: all that can be in
//! place is, all that should be gone is, and nothing is written in vain.

use nodegate::report::Report;

use super::super::declared::{Declared, Peer};
use super::super::pass::{Attempt, is_refusal};
use super::super::write::Write;
use super::attaching::{is_in_use, is_wanted_for};
use super::evidence::Case;
use super::model::{Kind, Model, Need, Resolved, claims, made_for, overlap};
use super::{Verdict, each, require};
use crate::sim::{Group, Rule};

pub fn judge_settled(case: &Case, report: &Report, owners: &[&Declared]) -> Verdict {
    require!(!report.changed(), "no false change: it reports a change and made none");
    // Only EC2 can say that a group is still full, or a peer still missing.
    // A node that cannot take a group leaves that group's first attachment to every pass.
    let is_probe = |it: &&Attempt| matches!(it.write, Write::Strip { .. }) && it.applied.is_none();
    for attempt in case.pass.writes.iter().filter(|it| !is_probe(it) || report.findings.is_ok()) {
        let code = attempt.error.as_deref().unwrap_or_default();
        let is_lasting = is_refusal(code)
            || ["DependencyViolation", "SecurityGroupsPerInterfaceLimitExceeded"].contains(&code);
        require!(
            is_lasting && !report.findings.is_ok(),
            "no false change: it tries to {} and gets {code}",
            attempt.write
        );
    }
    each(case.clusters(), |cluster| {
        let model = &case.model(cluster);
        each(model.needs.iter().filter(|it| it.is_due), |need| is_in_place(model, need))?;
        let groups = model.aws.groups.values().filter(|it| model.kind(&it.id) != Kind::Other);
        for group in groups.filter(|it| !model.is_paused(it)) {
            each(&group.rules, |rule| belongs(model, group, rule, report))?;
        }
        each(model.aws.groups.values().filter(|_| model.declared.attach), |group| {
            is_attached_or_gone(model, group, owners, case.clock)
        })
    })?;
    Ok(if report.findings.is_ok() { vec!["all is in place at the end"] } else { Vec::new() })
}

/// The writes of a last cycle that still had some. One fight is a documented limit: an owner makes
/// a group whose every rule EC2 refuses, and another deletes it as unused.
pub fn judge_unsettled<'a>(writes: impl Iterator<Item = &'a Attempt>) -> Verdict {
    let (mut made, mut refused) = (false, false);
    for Attempt { write, applied, error, .. } in writes {
        match (write, applied) {
            (Write::Authorize { .. }, None) => refused |= error.as_deref().is_some_and(is_refusal),
            (Write::CreateGroup { .. }, _) => made = true,
            (Write::DeleteGroup(_) | Write::Strip { .. }, _) | (_, None) => {}
            _ => return Err(format!("convergence: the passes never stop writing: {write}")),
        }
    }
    require!(made && refused, "convergence: the passes never stop writing");
    Ok(vec!["two owners fight over a group whose every rule is refused"])
}

fn is_in_place(model: &Model, need: &Need) -> Verdict {
    if !need.is_met() {
        require!(
            is_impossible(model, need),
            "convergence: {need} in {} is missing",
            model.cluster.name
        );
        return Ok(Vec::new());
    }
    let is_claimed_if_due = |(_, rule): (&Group, &Rule)| {
        let it = &rule.permission;
        let may_be_ekss = it.protocol == "-1" || (it.from, it.to) == (22, 22);
        match claims(rule).next() {
            None => !need.rule.adopt || may_be_ekss || model.is_controllers(rule),
            Some(_) => {
                model.claim(rule).is_some_and(|it| it != "0")
                    || claims(rule).all(|(_, it)| it == "2")
            }
        }
    };
    require!(
        need.rules().any(is_claimed_if_due) || is_refused_somewhere(model, need),
        "convergence: {need} in {} is not claimed",
        model.cluster.name
    );
    Ok(Vec::new())
}

/// Of the places that lack it, which may be the one that nodegate chose.
fn is_refused_somewhere(model: &Model, need: &Need) -> bool {
    let mut lacking = need.places.iter().filter(|it| need.rules().all(|(has, _)| has.id != it.id));
    lacking.any(|group| model.refusal(need, group).is_some())
}

fn is_impossible(model: &Model, need: &Need) -> bool {
    // A rule with a peer that cannot be resolved may be held whole.
    let mut siblings = model.needs.iter().filter(|it| std::ptr::eq(it.rule, need.rule));
    siblings.any(|it| it.peer == Resolved::Nothing)
        || need.places.iter().any(|it| model.is_paused(it))
        || (need.rule.names_a_group() && need.places.is_empty())
        || match need.peer {
            _ if need.places.is_empty() => {
                !model.can_be_given_a_group(&need.pool.name)
                    || need.is_unresolved()
                    || is_bad_peer(model, need)
            }
            Resolved::Groupless(peer) => !model.can_be_given_a_group(peer),
            _ => is_refused_somewhere(model, need),
        }
}

fn is_bad_peer(model: &Model, need: &Need) -> bool {
    matches!(need.peer, Resolved::To(id) if id.starts_with("sg-") && !model.aws.groups.contains_key(id))
}

fn belongs(model: &Model, group: &Group, rule: &Rule, report: &Report) -> Verdict {
    let (id, claim) = (&rule.id, model.claim(rule));
    let needs: Vec<_> = model.needs_for(group, &rule.permission).collect();
    if !needs.is_empty() {
        let is_described =
            needs.iter().any(|it| it.rule.description == rule.description.as_deref());
        let is_sole =
            claim == Some("1") && claims(rule).count() == 1 && needs.iter().all(|it| it.is_due);
        let may_be_a_copy =
            needs.iter().all(|it| it.rules().count() > 1 || is_refused_somewhere(model, it));
        require!(
            is_described || !is_sole || may_be_a_copy,
            "convergence: {id} is described as {:?}",
            rule.description
        );
        return Ok(Vec::new());
    }
    if (claim != Some("1") && !model.must_revoke(group, rule))
        || model.is_declared_next_door(group, rule)
    {
        return Ok(Vec::new());
    }
    let waits = model.needs.iter().any(|need| {
        let is_everywhere = |(holder, it): (&Group, &Rule)| {
            let mut ends = [holder].into_iter().chain(model.aws.groups.get(&it.permission.peer));
            ends.all(|end| {
                made_for(end).is_none_or(|(_, name)| {
                    model.declared.attach && model.nodes_without(name, &end.id).next().is_none()
                })
            })
        };
        // A claimed rule also waits with its copy on the cluster group, for what is to replace that.
        let cluster_group = model.aws.groups.get(model.cluster.security_group.as_ref().unwrap());
        let has_a_copy = cluster_group.is_some_and(|it| {
            need.profile.contains(&*it.id)
                && !need.rule.names_a_group()
                && claim.is_some()
                && it.rules.iter().any(|it| {
                    overlap(&it.permission, &rule.permission) && model.claim(it).is_some()
                })
        });
        // A rule on a named group is for the nodes that carry it, which have other groups too.
        let is_beside = need.rule.names_a_group()
            && model
                .pools
                .values()
                .any(|it| it.carries(&group.id) && need.profile.iter().any(|id| it.carries(id)));
        (need.profile.contains(&*group.id) || has_a_copy || is_beside)
            && overlap(&need.rule.traffic, &rule.permission)
            && (!(need.is_due && need.is_met() && need.rules().all(is_everywhere))
                || is_refused_somewhere(model, need))
    });
    // Some interfaces of a peer lack the group that stands for it, and this may be their way in.
    let waits = waits
        || model.needs.iter().any(|need| {
            let Resolved::To(peer) = need.peer else { return false };
            let mut sources = model.pools.values().filter(|it| it.carries(peer));
            overlap(&need.rule.traffic, &rule.permission)
                && need.rule.peers.iter().any(|it| matches!(it, Peer::NodeGroup(_)))
                && sources.any(|pool| pool.profiles.iter().any(|it| !it.contains(peer)))
        });
    require!(
        waits || model.may_be_misspelt(&rule.permission),
        "convergence: {id} `{}` is still there",
        rule.permission
    );
    require!(
        !report.findings.is_ok(),
        "no silent failure: {id} `{}` is kept without a word",
        rule.permission
    );
    Ok(Vec::new())
}

fn is_attached_or_gone(model: &Model, group: &Group, owners: &[&Declared], now: u64) -> Verdict {
    let Some((cluster, name)) = made_for(group).filter(|it| it.0 == model.cluster.name) else {
        return Ok(Vec::new());
    };
    // Another owner may manage that kind of pool.
    if name.contains('/') && !model.declared.every_kind {
        return Ok(Vec::new());
    }
    let id = &group.id;
    let others = model.aws.groups.values().filter(|it| it.id != *id);
    let is_referenced = others.flat_map(|it| &it.rules).any(|it| it.permission.peer == *id);
    if !model.pools.contains_key(name) {
        require!(is_referenced, "convergence: {id} outlives its node group");
    } else if !is_in_use(model, group) {
        let mut owners = owners.iter().filter(|it| it.clusters.contains(&cluster));
        let is_wanted = owners.any(|it| {
            let model = Model::new(model.aws, it, cluster, now);
            // A rule that may share goes on the group once that exists, though EC2 refuses it there.
            let is_refused_there = |need: &Need| {
                need.places.iter().any(|it| it.id == *id) && is_bad_peer(&model, need)
            };
            is_wanted_for(&model, name) || model.needs.iter().any(is_refused_there)
        });
        require!(
            is_wanted || is_referenced || !group.rules.is_empty(),
            "convergence: {id} is of no use"
        );
    } else if model.groups_of(name, Kind::Own).is_empty()
        && model.needs.iter().any(|need| {
            need.is_due
                && need.rules().any(|(it, rule)| it.id == *id || rule.permission.peer == *id)
        })
    {
        for interface in model.nodes_without(name, id) {
            let is_full = interface.groups.len() >= model.aws.groups_per_interface;
            require!(
                is_full || model.is_lone(&interface.groups),
                "convergence: {} lacks {id}",
                interface.id
            );
        }
    }
    Ok(Vec::new())
}
