//! Judges each write, each report and the settled end of a history against nodegate's promises.
//!
//! It knows the simulated world and the documented behaviour, and nothing of the planner. A
//! verdict is the cases that were reached, or the promise that was broken.

mod additions;
mod attaching;
mod evidence;
mod model;
mod pools;
mod removals;
mod reports;
mod settled;

use std::collections::BTreeMap;

pub use evidence::{Basis, Case};
pub use reports::judge_report;
pub use settled::{judge_settled, judge_unsettled};

use super::pass::{Mode, Source};
use super::write::Write;
use crate::sim::Region;

pub type Verdict = Result<Vec<&'static str>, String>;

/// Returns a broken promise unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)*));
        }
    };
}
use require;

/// `failed` has the clusters in which a read or an add had failed when the write was sent.
pub fn judge_write(case: &Case, failed: &BTreeMap<String, &str>, write: &Write) -> Verdict {
    require!(case.pass.mode != Mode::DryRun, "a dry run writes");
    match write {
        Write::Authorize { group, rules, claim, value, .. } => {
            additions::authorize(case, group, rules, (claim, value))
        }
        Write::Modify { group, rules } => additions::describe(case, group, rules),
        Write::Claim { rules, key, value } => each(rules, |rule| match value.as_deref() {
            None | Some("0") => removals::give_up(case, rule, key),
            Some(value) => additions::claim(case, rule, (key, value)),
        }),
        Write::Revoke { group, rules, .. } => {
            each(rules, |rule| removals::revoke(case, failed, group, rule, rules))
        }
        Write::Strip { group, permission } => attaching::strip(case, group, permission),
        Write::CreateGroup { tags, .. } => attaching::create(case, tags),
        Write::DeleteGroup(group) => attaching::delete(case, group),
        Write::SetGroups { interface, groups } => attaching::set_groups(case, interface, groups),
    }
}

fn each<T>(items: impl IntoIterator<Item = T>, judge: impl Fn(T) -> Verdict) -> Verdict {
    Ok(items.into_iter().map(judge).collect::<Result<Vec<_>, _>>()?.concat())
}

/// The cluster that a read was surely made for. One cluster's read can take in another's groups.
pub fn cluster_read(aws: &Region, sources: &[Source]) -> Option<String> {
    let is_for = |cluster: &crate::sim::Cluster, source: &Source| match source {
        Source::Cluster(name) | Source::NodeGroups(name) | Source::NodeGroup(name, _) => {
            *name == cluster.name
        }
        Source::Rules(group) => cluster.security_group.as_ref() == Some(group),
        _ => false,
    };
    let mut clusters =
        aws.clusters.values().filter(|it| sources.iter().any(|source| is_for(it, source)));
    clusters.next().filter(|_| clusters.next().is_none()).map(|it| it.name.clone())
}
