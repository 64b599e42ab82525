//! Logs what stands, when it starts and when it ends, so that a quiet fleet has a quiet log.

use std::collections::{BTreeMap, BTreeSet};

use tracing::{Level, event, info};

use crate::model::{Change, Code, Finding, HeldRule, Weight, text};
use crate::report::Report;

#[derive(Default)]
pub struct News {
    /// By what makes two findings the same one.
    standing: BTreeMap<(Weight, Finding), Finding>,
    /// The changes that a dry run has announced.
    pending: BTreeSet<String>,
}

impl News {
    pub fn update(&mut self, report: &Report) {
        let keyed =
            |(weight, finding): (_, &Finding)| ((weight, identity(finding)), finding.clone());
        let standing: BTreeMap<_, _> = report.findings.weighed().map(keyed).collect();
        for (key, finding) in self.standing.iter().filter(|(key, _)| !standing.contains_key(key)) {
            log(key.0, finding, false);
        }
        for (key, finding) in standing.iter().filter(|(key, _)| !self.standing.contains_key(key)) {
            log(key.0, finding, true);
        }
        self.standing = standing;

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

/// AWS words the same failure anew each time, with request ids and encoded details.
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
    let rule = |it: &HeldRule| match &it.rule_id {
        Some(id) => format!("{} ({id})", it.permission),
        None => it.permission.to_string(),
    };
    let permissions = Some(text::list(finding.permissions.iter().map(rule), 50))
        .filter(|it| started && !it.is_empty());
    let details = Some(finding.details.join("; ")).filter(|it| started && !it.is_empty());
    let fix = finding.fix_without_flags().filter(|_| started);
    let suggested_rules =
        Some(text::list(&finding.suggested_rules, 10)).filter(|it| started && !it.is_empty());
    macro_rules! at {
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
                approval = finding.approval.as_ref().filter(|_| started).map(display),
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
        (false, _) => at!(Level::INFO, "ended", "no longer: "),
        (true, Weight::Error) => at!(Level::ERROR, "started", ""),
        (true, _) => at!(Level::WARN, "started", ""),
    }
}

fn describe(change: &Change) -> String {
    let Change { account, region, cluster, .. } = change;
    format!("{change} in {account}/{region}/{cluster} ({})", change.why())
}
