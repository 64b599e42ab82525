//! Reports the steps that failed earlier in the pass, or that may not be tried.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{
    ClusterName, Code, Failure, FailureKind, Finding, Findings, GroupId, Weight, text,
};
use crate::place::Situation;
use crate::plan::diff::attach::uses;
use crate::plan::{Setback, Step, Verb};
use crate::topology::Usage;

pub struct FailedStep {
    pub step: Step,
    pub setback: Setback,
}

/// One finding for the steps on a group that failed alike.
pub fn of(situation: Situation<'_>, steps: &[FailedStep]) -> Findings {
    let mut findings = Findings::default();
    let mut alike: BTreeMap<_, Vec<&FailedStep>> = BTreeMap::new();
    for it in steps {
        let cause = match &it.setback {
            Setback::GroupFull | Setback::InterfaceChanged => None,
            Setback::PausedCarrier(cluster) | Setback::PausedClaimant(cluster) => {
                Some((cluster.as_str(), None))
            }
            // EC2's message for a full interface adds nothing but an id.
            Setback::Failed(it) => {
                Some((it.code.as_str(), (it.kind != FailureKind::Full).then_some(&it.message)))
            }
        };
        alike
            .entry((&it.step.group, it.step.write.verb(), cause, it.step.source().team()))
            .or_default()
            .push(it);
    }
    for ((group, verb, _, team), steps) in alike {
        let FailedStep { step, setback } = steps[0];
        let what = text::list(steps.iter().map(|it| subject(&it.step)), 5);
        let context = attempt(verb, &what, group);
        let (weight, finding) = match setback {
            Setback::Failed(failure) => failed(verb, failure, &context),
            Setback::PausedCarrier(cluster) => {
                paused(&context, cluster, "its machines carry that group too")
            }
            Setback::PausedClaimant(cluster) => {
                paused(&context, cluster, "the rule is claimed for it")
            }
            Setback::InterfaceChanged => {
                let finding = Finding::new(
                    Code::NotWritten,
                    format!("{context}: the interface has changed or gone"),
                );
                (Weight::Warning, finding.fix(NODE_MAY_BE_ENDING))
            }
            Setback::GroupFull => {
                let usage = Usage::of(situation.snapshot, situation.config, group);
                let used = step.permission().map_or(0, |it| usage.used(it.direction));
                let message = format!("{context}: EC2 says that it is full, at {used} rules");
                let fix = "merge or remove rules, or raise the quota of rules per security group";
                (Weight::Held, Finding::new(Code::GroupFull, message).fix(fix))
            }
        };
        let finding = if verb == Verb::DeleteGroup {
            with_referrers(situation, group, finding)
        } else {
            finding
        };
        let is_drift = steps.iter().any(|it| it.step.change.is_drift);
        findings.push(
            if is_drift { weight } else { Weight::Warning },
            finding.on(group).of(step.change.node_groups.iter()).for_team(team),
        );
    }
    findings
}

const NODE_MAY_BE_ENDING: &str = "nothing to do if that node is ending; else run again";

fn paused(context: &str, cluster: &ClusterName, why: &str) -> (Weight, Finding) {
    let finding =
        Finding::new(Code::Paused, format!("{context}: cluster {cluster} is paused, and {why}"));
    (Weight::Held, finding.fix(format!("take {cluster} out of `paused`")))
}

fn with_referrers(situation: Situation<'_>, group: &GroupId, finding: Finding) -> Finding {
    let rules: Vec<_> =
        uses(situation.snapshot, group).filter(|rule| rule.group != *group).collect();
    if rules.is_empty() {
        return finding;
    }
    let holders: BTreeSet<_> = rules.iter().map(|rule| &rule.group).collect();
    let message =
        format!("{}; rules on {} still refer to it", finding.message, text::list(holders, 5));
    Finding { message, ..finding }.fix("have whoever made these rules remove them").listing(rules)
}

fn failed(verb: Verb, failure: &Failure, context: &str) -> (Weight, Finding) {
    let finding =
        |code, fix| Finding::new(code, format!("{context}: {}", failure.message)).fix(fix);
    match (failure.kind, verb) {
        (FailureKind::NotFound, Verb::Attach | Verb::Detach)
            if !failure.code.starts_with("InvalidGroup") =>
        {
            (Weight::Warning, finding(Code::NotWritten, NODE_MAY_BE_ENDING))
        }
        (FailureKind::NotFound, Verb::Strip) => {
            let fix = "run again: nodegate attaches a new group only once it has removed that group's default egress";
            (Weight::Held, finding(Code::NotWritten, fix))
        }
        (FailureKind::Full, _) => {
            let fix = "take a group off the interface, or raise the quota of groups per interface";
            (Weight::Held, finding(Code::InterfaceFull, fix))
        }
        (FailureKind::InUse, _) => {
            let fix = "the next pass tries again; if this persists, look for an interface or a rule that uses it";
            (Weight::Held, finding(Code::GroupInUse, fix))
        }
        (kind, _) if kind.is_refusal() => {
            let fix = match (kind, verb) {
                (FailureKind::NotFound | FailureKind::Invalid, Verb::Authorize) => {
                    "check that the peer exists, and that this VPC may refer to it"
                }
                _ => "run again: EC2's reads can lag behind its writes",
            };
            let message = format!("{context}: {}: {}", failure.code, failure.message);
            (Weight::Error, Finding::new(Code::RuleRefused, message).fix(fix))
        }
        _ => (Weight::Error, failure.finding(context)),
    }
}

fn subject(step: &Step) -> String {
    match (&step.change.rule, &step.change.network_interface_id) {
        (Some(rule), _) if rule.rules.is_empty() => rule.permission.to_string(),
        (Some(rule), _) => format!("{} (rule `{}`)", rule.permission, rule.rules[0]),
        (None, Some(interface)) => interface.to_string(),
        (None, None) => text::list(step.change.node_groups.iter(), 5),
    }
}

fn attempt(verb: Verb, what: &str, group: &GroupId) -> String {
    match verb {
        Verb::Authorize => format!("could not add {what} to {group}"),
        Verb::Claim | Verb::ZeroClaim | Verb::DeleteClaim => {
            format!("could not change the claim on {what} in {group}")
        }
        Verb::Describe => format!("could not change the description of {what} in {group}"),
        Verb::Revoke | Verb::Strip => format!("could not remove {what} from {group}"),
        Verb::CreateGroup => format!("could not create a group for {what}"),
        Verb::Attach => format!("could not put {group} on {what}"),
        Verb::Detach => format!("could not take {group} off {what}"),
        Verb::DeleteGroup => format!("could not delete {group}"),
    }
}
