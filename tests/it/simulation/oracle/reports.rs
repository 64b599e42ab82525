//! No false change and no silent failure: a report says what was written, and what is missing.

use nodegate::model::{Action, Code, Finding, NodeGroupName};
use nodegate::report::Report;

use super::super::cloud::plain_permission;
use super::super::declared::Peer;
use super::super::pass::{Attempt, Mode};
use super::super::write::Write;
use super::evidence::{Basis, Case};
use super::model::{Model, Need, Resolved, is_default_egress};
use super::{Verdict, require};
use crate::sim::Permission;

pub fn judge_report(case: &Case, report: &Report) -> Verdict {
    if case.pass.mode == Mode::DryRun {
        return Ok(Vec::new());
    }
    tells_what_was_written(case, report)?;
    // A daemon's pass leaves out the clusters that are in another, or that are not due.
    let is_taken = |name: &&&str| {
        !case.pass.has_cache || report.clusters().any(|it| it.name.as_str() == **name)
    };
    for cluster in case
        .pass
        .declared
        .clusters
        .iter()
        .filter(is_taken)
        .filter(|_| case.pass.mode != Mode::Expiries)
    {
        // One at a time, since a daemon remembers each node group from a different moment.
        for now in unreported(&case.model(cluster), report) {
            // Nothing gives away a short listing that lacks a group known only by its tags.
            let has_such_a_peer = now
                .rule
                .peers
                .iter()
                .any(|it| matches!(it, Peer::NodeGroup(name) if name.contains('/')));
            if case.pass.lied_to && (now.pool.node_group.is_none() || has_such_a_peer) {
                continue;
            }
            case.in_cluster(cluster, Basis::Memory, |model| {
                let is_it = |then: &Need| {
                    then.pool.name == now.pool.name && std::ptr::eq(then.rule, now.rule)
                };
                require!(
                    !unreported(model, report).any(is_it),
                    "no silent failure: {now} in {cluster} is missing"
                );
                Ok(Vec::new())
            })?;
        }
    }
    Ok(Vec::new())
}

fn unreported<'a>(model: &'a Model, report: &Report) -> impl Iterator<Item = &'a Need<'a>> {
    model.needs.iter().filter(move |need| {
        // A profile with nowhere for a rule, beside others that have, draws only a warning.
        let warnings = report.findings.warnings.iter();
        let warnings = warnings.filter(|it| it.code == Code::NoGroup && need.places.is_empty());
        let mut findings =
            report.findings.held.iter().chain(&report.findings.errors).chain(warnings);
        need.is_due && !need.is_met() && !findings.any(|it| concerns(it, model, need))
    })
}

/// A finding that names no node group and no group is about all of them.
fn concerns(finding: &Finding, model: &Model, need: &Need) -> bool {
    let name = &need.pool.name;
    let is_involved =
        |it: &NodeGroupName| it.as_str() == name || need.peer == Resolved::Groupless(it.as_str());
    finding.cluster.as_ref().is_none_or(|it| it.as_str() == model.cluster.name)
        && match &finding.group {
            _ if finding.node_groups.iter().any(is_involved) => true,
            Some(group) => {
                model.carries(name, &group.to_string())
                    || need.profile.contains(&*group.to_string())
            }
            None => finding.node_groups.is_empty(),
        }
}

fn tells_what_was_written(case: &Case, report: &Report) -> Verdict {
    let reported: Vec<(Action, String, Option<Permission>)> = report
        .changes()
        .map(|it| {
            (
                it.action,
                it.group.to_string(),
                it.rule.as_ref().map(|it| plain_permission(&it.permission)),
            )
        })
        .collect();
    let writes = &case.pass.writes;
    for (action, group, permission) in &reported {
        let made = |it: &Attempt| {
            let has_it =
                || it.applied.iter().flatten().any(|rule| case.has_been(rule, permission.as_ref()));
            match (action, &it.write) {
                // After a stale read, an earlier pass's rule looks like this unanswered write's.
                (Action::Authorize, Write::Authorize { group: id, .. }) => {
                    id == group && (has_it() || (it.in_doubt && case.pass.lied_to))
                }
                // A rule that is gone after an unanswered revoke may have gone by another's hand.
                (
                    Action::Revoke,
                    Write::Revoke { group: id, .. } | Write::Strip { group: id, .. },
                ) => id == group && (has_it() || it.in_doubt),
                (Action::Update, Write::Modify { .. } | Write::Claim { .. })
                | (Action::CreateGroup, Write::CreateGroup { .. })
                | (Action::Attach | Action::Detach, Write::SetGroups { .. })
                | (Action::DeleteGroup, Write::DeleteGroup(_)) => {
                    it.applied.is_some() || it.in_doubt
                }
                _ => false,
            }
        };
        require!(
            writes.iter().any(made),
            "no false change: it reports {action:?} of {permission:?} on {group}"
        );
    }
    for attempt in writes.iter().filter(|it| it.error.is_none()) {
        let (action, group) = match &attempt.write {
            Write::Authorize { group, .. } => (Action::Authorize, group),
            Write::Revoke { group, .. } | Write::Strip { group, .. } => (Action::Revoke, group),
            write => {
                require!(report.changed(), "it does not report: {write}");
                continue;
            }
        };
        for rule in attempt.applied.iter().flatten().filter(|it| !is_default_egress(it)) {
            let is_it = |it: &(Action, String, Option<Permission>)| {
                (it.0, &it.1) == (action, group) && case.has_been(rule, it.2.as_ref())
            };
            require!(reported.iter().any(is_it), "it does not report: {}", attempt.write);
        }
    }
    Ok(Vec::new())
}
