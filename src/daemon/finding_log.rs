//! Logs each finding once when it appears and once when it goes away, so that nothing is logged
//! while nothing changes.

use std::collections::{BTreeMap, BTreeSet};

use tracing::{Level, event, info};

use crate::model::{Change, Code, Finding, HeldRule, Weight, text};
use crate::report::Report;

#[derive(Default)]
pub struct FindingLog {
    /// The current findings, keyed by their weight and [`identity`].
    active: BTreeMap<(Weight, Finding), Finding>,
    /// The changes that a dry run has already logged.
    pending: BTreeSet<String>,
}

impl FindingLog {
    pub fn update(&mut self, report: &Report) {
        let keyed =
            |(weight, finding): (_, &Finding)| ((weight, identity(finding)), finding.clone());
        let active: BTreeMap<_, _> = report.findings.weighed().map(keyed).collect();
        for (key, finding) in self.active.iter().filter(|(key, _)| !active.contains_key(key)) {
            log(key.0, finding, false);
        }
        for (key, finding) in active.iter().filter(|(key, _)| !self.active.contains_key(key)) {
            log(key.0, finding, true);
        }
        self.active = active;

        let pending: BTreeSet<String> = report.changes().map(describe).collect();
        for change in self.pending.difference(&pending) {
            info!(state = %"ended", "would no longer {change}");
        }
        for change in pending.difference(&self.pending) {
            info!(state = %"started", "would {change}");
        }
        self.pending = pending;
    }
}

/// The parts of a finding that decide whether it is new. AWS's error messages are left out, because
/// they contain request ids and so differ every time.
fn identity(finding: &Finding) -> Finding {
    let mut identity = finding.clone();
    if matches!(
        finding.code,
        Code::AwsError | Code::AccessDenied | Code::IncompleteRead | Code::EventsQueue
    ) {
        identity.message.clear();
    }
    identity
}

fn log(weight: Weight, finding: &Finding, started: bool) {
    let kind = weight.as_str();
    let node_groups = Some(text::list(&finding.node_groups, 10)).filter(|list| !list.is_empty());
    let rule = |held: &HeldRule| match &held.rule_id {
        Some(id) => format!("{} ({id})", held.permission),
        None => held.permission.to_string(),
    };
    // The details are logged only when the finding starts.
    let if_started = |text: String| (started && !text.is_empty()).then_some(text);
    let permissions = if_started(text::list(finding.permissions.iter().map(rule), 50));
    let details = if_started(finding.details.join("; "));
    let suggested_rules = if_started(text::list(&finding.suggested_rules, 10));
    let (fix, approval) = if started {
        (finding.fix_without_flags(), finding.approval.as_ref())
    } else {
        (None, None)
    };
    macro_rules! log_at {
        ($level:expr, $state:literal, $prefix:literal) => {
            event!(
                $level,
                %kind,
                state = %$state,
                code = %finding.code,
                account = finding.account.as_ref().map(display),
                region = finding.region.as_ref().map(display),
                cluster = finding.cluster.as_ref().map(display),
                team = finding.team.map(display),
                node_groups = node_groups.map(display),
                security_group_id = finding.group.as_ref().map(display),
                approval = approval.map(display),
                details,
                permissions,
                fix,
                suggested_rules,
                "{}{}",
                $prefix,
                finding.message
            )
        };
    }
    match (started, weight) {
        (false, _) => log_at!(Level::INFO, "ended", "no longer: "),
        (true, Weight::Error) => log_at!(Level::ERROR, "started", ""),
        (true, _) => log_at!(Level::WARN, "started", ""),
    }
}

fn describe(change: &Change) -> String {
    let Change { account, region, cluster, .. } = change;
    format!("{change} in {account}/{region}/{cluster} ({})", change.why())
}
