//! Steps that failed earlier in the pass: what they hold back, and how they are reported.

use std::collections::BTreeMap;

use super::{Step, Verb};
use crate::desired::{Desired, Gap, Situation, lookup};
use crate::model::{Code, Failure, FailureKind, Finding, Findings, text};
use crate::placement::Usage;

pub struct Refused<'h> {
    pub step: Step,
    pub failure: &'h Failure,
}

/// A permission that could not be added is missing like one that could not be placed.
pub fn widen_gaps(refused: &[Refused<'_>], desired: &mut Desired<'_>) {
    for Refused { step, failure } in
        refused.iter().filter(|it| it.step.write.verb() == Verb::Authorize)
    {
        let group = &step.change.group;
        let Some(permission) = step.permission() else { continue };
        let Some(wanted) = lookup(&desired.wanted, group, permission) else { continue };
        desired.gaps.extend(wanted.node_groups.iter().map(|node_group| Gap {
            rule: wanted.rules[0],
            node_group,
            traffic: permission.traffic,
            missing: 1,
            full: (failure.kind == FailureKind::Full).then(|| group.clone()),
        }));
    }
}

/// One finding for the steps on a group that failed alike.
pub fn report(situation: Situation<'_>, refused: &[Refused<'_>], findings: &mut Findings) {
    let mut alike: BTreeMap<_, Vec<&Refused<'_>>> = BTreeMap::new();
    for it in refused {
        // EC2's message for a full group or interface adds nothing but an id.
        let message = (it.failure.kind != FailureKind::Full).then_some(&it.failure.message);
        alike
            .entry((&it.step.change.group, it.step.write.verb(), &it.failure.code, message))
            .or_default()
            .push(it);
    }
    for ((group, verb, ..), refused) in alike {
        let Refused { step, failure } = refused[0];
        let what = text::list(refused.iter().map(|it| subject(&it.step)), 5);
        let context = attempt(verb, &what, group.as_str());
        let (list, finding) = match (failure.kind, verb) {
            (FailureKind::NotFound, Verb::Attach | Verb::Detach)
                if !failure.code.starts_with("InvalidGroup") =>
            {
                let finding =
                    Finding::new(Code::NotWritten, format!("{context}: {}", failure.message));
                (
                    &mut findings.warnings,
                    finding.fix("nothing to do if that node is ending; else run again"),
                )
            }
            (FailureKind::Full, Verb::Attach) => {
                let finding =
                    Finding::new(Code::InterfaceFull, format!("{context}: {}", failure.message));
                (&mut findings.held, finding.fix("take a group off the interface, or raise the quota of groups per interface"))
            }
            (FailureKind::Full, _) => {
                let usage = Usage::of(situation.snapshot, situation.config, group);
                let used =
                    step.permission().map_or(0, |permission| usage.used(permission.direction));
                let finding = Finding::new(
                    Code::GroupFull,
                    format!("{context}: EC2 says that it is full, at {used} rules"),
                );
                (
                    &mut findings.held,
                    finding.fix(
                        "merge or remove rules, or raise the quota of rules per security group",
                    ),
                )
            }
            (FailureKind::InUse, _) => {
                let finding =
                    Finding::new(Code::GroupInUse, format!("{context}: {}", failure.message));
                let fix = "the next pass tries again; if it lasts, look for an interface or a rule that uses it";
                (&mut findings.held, finding.fix(fix))
            }
            (kind, _) if kind.is_refusal() => {
                let finding = Finding::new(
                    Code::RuleRefused,
                    format!("{context}: {}: {}", failure.code, failure.message),
                );
                let fix = match (kind, verb) {
                    (FailureKind::NotFound | FailureKind::Invalid, Verb::Authorize) => {
                        "check that the peer exists, and that this VPC may refer to it"
                    }
                    _ => "run again: EC2's reads can lag behind its writes",
                };
                (&mut findings.errors, finding.fix(fix))
            }
            _ => (&mut findings.errors, failure.finding(&context)),
        };
        list.push(finding.on(group).of(step.change.node_groups.iter()));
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

fn attempt(verb: Verb, what: &str, group: &str) -> String {
    match verb {
        Verb::Authorize => format!("could not add {what} to {group}"),
        Verb::Claim | Verb::Release | Verb::Unclaim => {
            format!("could not change the claim on {what} in {group}")
        }
        Verb::Describe => format!("could not change the description of {what} in {group}"),
        Verb::Revoke => format!("could not remove {what} from {group}"),
        Verb::CreateGroup => format!("could not create a group for {what}"),
        Verb::Attach => format!("could not put {group} on {what}"),
        Verb::Detach => format!("could not take {group} off {what}"),
        Verb::DeleteGroup => format!("could not delete {group}"),
    }
}
