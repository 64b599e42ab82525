//! The checks on each write, each report and the end of a history.
//!
//! None of them knows where a rule ought to go. They know packets, machines, tags and what the
//! configuration says, and they ask the real planner what a first apply would do. After every write:
//!
//! | Check | Promise | In |
//! |---|---|---|
//! | `declared traffic` | Declared traffic that passed has not stopped. | `traffic` |
//! | `lifelines` | A lifeline, such as a webhook's port, has stopped only with an approval that named it, or because a grant ended. | `traffic` |
//! | `opening` | Nothing has opened that a first apply would leave closed. | `opening` |
//! | `first apply` | A first apply opens only what is declared, and what its plan says that a shared group also reaches. | `first_apply` |
//! | `claims` | No claim has become longer than its declaration. | `opening` |
//! | `only its own` | Other people's rules and claims are left alone. | `ownership` |
//! | `enforcing` | An enforced policy removes only what breaks it, and a wider rule only with approval. | `enforcing` |
//! | `teams` | A team stays within its `max_rules` and out of the reserve, and keeps its rules while it cannot be read. | `teams` |
//! | `attach` | An interface loses no group that nodegate did not make, and only the right nodes gain one. | `attaching` |
//!
//! Every allowance that they make is in `allowances`.

mod allowances;
mod attaching;
mod claims;
mod enforcing;
mod first_apply;
mod machines;
mod objects;
mod opening;
mod ownership;
mod reports;
mod settled;
mod teams;
mod traffic;

pub use allowances::may_be_lied_to;
pub use first_apply::{FirstApplies, apply_to_copy};
pub use reports::report;
pub use settled::{endless_writes, the_end};

use super::history::Command;
use super::pass::Pass;
use super::stage::Stage;
use super::write::Write;
use crate::sim::Interface;
use allowances::Evidence;

/// The cases that were reached, or the check that failed, a colon, and why.
pub type Verdict = Result<Vec<&'static str>, String>;

pub struct Case<'a> {
    pub stage: &'a Stage,
    pub pass: &'a Pass,
}

/// Fails a check unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)*));
        }
    };
}
use require;

/// `read_before` is the interface that the write is to, if the pass has just read it.
pub fn write(case: &Case, write: &Write, read_before: Option<&Interface>) -> Verdict {
    require!(
        !matches!(case.pass.command, Command::Plan | Command::Status),
        "only its own: a dry run writes"
    );
    let for_an_add = |check: &dyn Fn(&allowances::World) -> Verdict| {
        allowances::in_some_world(case, Evidence::OneRead, check)
    };
    let for_a_removal = |check: &dyn Fn(&allowances::World) -> Verdict| {
        allowances::in_some_world(case, Evidence::TwoReads, check)
    };
    match write {
        Write::Authorize { group, rules, claims, .. } => {
            let permissions: Vec<_> = rules.iter().map(|rule| &rule.permission).collect();
            require!(!claims.is_empty(), "only its own: it adds rules with no claim");
            each(claims, |(key, value)| {
                ownership::is_ours_to_write(case.pass, key)?;
                for_an_add(&|world| {
                    let cases = opening::add(case, world, group, &permissions, (key, value))?;
                    Ok([cases, teams::add(case.pass, world, group, &permissions, key, claims)?]
                        .concat())
                })
            })
        }
        Write::Claim { rules, key, value: Some(value) } if value != "0" => each(rules, |id| {
            for_an_add(&|world| {
                let cases = ownership::claim(case.pass, world, id, (key, value))?;
                Ok([cases, opening::claim(case, world, id, (key, value))?].concat())
            })
        }),
        Write::Claim { rules, key, .. } => each(rules, |id| {
            for_a_removal(&|world| {
                let cases = ownership::give_up(case.pass, world, id, key)?;
                Ok([cases, teams::end_of_claims(case.pass, world, id, Some(key))?].concat())
            })
        }),
        Write::Modify { rules, .. } => each(rules, |(id, request)| {
            for_an_add(&|world| ownership::describe(case.pass, world, id, request))
        }),
        Write::Revoke { group, rules, .. } => for_a_removal(&|world| {
            let as_read =
                allowances::with_expired_rules_as_last_read(case, world.aws, group, rules);
            if as_read.as_ref().is_some_and(|aws| !aws.groups.contains_key(group)) {
                // The group is gone, so the revoke closes nothing.
                return Ok(Vec::new());
            }
            let world = &allowances::World { aws: as_read.as_ref().unwrap_or(world.aws), ..*world };
            let cases = ownership::revoke(case.pass, world, group, rules)?;
            let of_teams = each(rules, |id| teams::end_of_claims(case.pass, world, id, None))?;
            Ok([cases, of_teams, traffic::revoke(case, world, group, rules)?].concat())
        }),
        Write::Strip { group, permission } => {
            for_an_add(&|world| attaching::strip(world, group, permission))
        }
        Write::CreateGroup { tags, .. } => {
            for_an_add(&|world| attaching::create(case, world, tags))
        }
        Write::DeleteGroup(group) => {
            for_a_removal(&|world| attaching::delete(case.pass, world, group))
        }
        Write::SetGroups { groups, .. } => attaching::set_groups(case, read_before, groups),
    }
}

fn each<T>(items: impl IntoIterator<Item = T>, check: impl Fn(T) -> Verdict) -> Verdict {
    Ok(items.into_iter().map(check).collect::<Result<Vec<_>, _>>()?.concat())
}
