//! No false change: a report says what was written, and nothing else.

use nodegate::model::{Action, Change};
use nodegate::report::Report;

use super::super::cloud::plain_permission;
use super::super::history::Command;
use super::super::pass::Attempt;
use super::super::write::Write;
use super::{Case, Verdict, allowances, require};

pub fn report(case: &Case, report: &Report) -> Verdict {
    if matches!(case.pass.command, Command::Plan | Command::Status) {
        return Ok(Vec::new());
    }
    let writes = &case.pass.writes;
    for change in report.changes() {
        let is_behind_it = |attempt: &Attempt| {
            let rules = attempt.applied.iter().flatten();
            let is_about_a_rule = matches!(change.action, Action::Authorize | Action::Revoke);
            is_of_the_kind(change, &attempt.write)
                && allowances::may_have_happened(attempt)
                && (!is_about_a_rule
                    || attempt.in_doubt
                    || rules.into_iter().any(|rule| is_about(case, change, rule)))
        };
        require!(
            writes.iter().any(is_behind_it),
            "reports: it reports {change}, which it did not write"
        );
    }
    for Attempt { write, applied, .. } in writes.iter().filter(|attempt| attempt.error.is_none()) {
        let changes = || report.changes().filter(|change| is_of_the_kind(change, write));
        let mut rules = applied.iter().flatten();
        require!(
            changes().next().is_some()
                && rules.all(|rule| changes().any(|change| is_about(case, change, rule))),
            "reports: it does not report: {write}"
        );
    }
    Ok(Vec::new())
}

fn is_about(case: &Case, change: &Change, rule: &crate::sim::Rule) -> bool {
    allowances::has_been(
        case,
        rule,
        change.rule.as_ref().map(|it| plain_permission(&it.permission)).as_ref(),
    )
}

fn is_of_the_kind(change: &Change, write: &Write) -> bool {
    match (change.action, write) {
        (Action::Authorize, Write::Authorize { group, .. })
        | (Action::Revoke, Write::Revoke { group, .. } | Write::Strip { group, .. }) => {
            change.group.to_string() == *group
        }
        (Action::Update, Write::Modify { .. } | Write::Claim { .. })
        | (Action::CreateGroup, Write::CreateGroup { .. })
        | (Action::Attach | Action::Detach, Write::SetGroups { .. })
        | (Action::DeleteGroup, Write::DeleteGroup(_)) => true,
        _ => false,
    }
}
