//! Other people's rules that break a policy, and are still there.

use std::collections::BTreeSet;

use crate::config::Policy;
use crate::model::{Code, Finding, LiveRule, text};
use crate::place::{Placement, Situation};
use crate::plan::diff::enforce::{self, Exemption};
use crate::plan::diff::unclaimed::Spared;
use crate::policy::Breach;

pub struct Violation<'a> {
    pub policy: &'a Policy,
    rule: &'a LiveRule,
    breach: Breach,
}

/// On the groups of the nodes, and on those that rules name with `security_group`.
pub fn find(situation: Situation<'_>) -> Vec<Violation<'_>> {
    let Situation { config, topology, .. } = situation;
    if config.policies.is_empty() {
        return Vec::new();
    }
    let named: BTreeSet<_> =
        situation.declared_rules().flat_map(|rule| situation.named_by(&rule.scope)).collect();
    let groups = topology
        .groups
        .iter()
        .filter(|(group, _)| topology.is_shared_or_on_a_pool(group) || named.contains(group));
    let rules = groups.flat_map(|(_, carried)| carried.rules.iter());
    let rules: Vec<_> = rules.filter(|rule| !situation.claims(rule).is_declared()).collect();

    let mut violations = Vec::new();
    for policy in config.policies.iter().filter(|policy| situation.applies_here(&policy.scope)) {
        for rule in &rules {
            if let Some(breach) = enforce::breach(situation, policy, rule)
                && situation.reaches(&rule.group, &policy.scope)
            {
                violations.push(Violation { policy, rule, breach });
            }
        }
    }
    violations
}

pub fn warnings(situation: Situation<'_>, placement: &Placement<'_>) -> Vec<Finding> {
    let warning = |violation: &Violation<'_>| {
        let Violation { policy, rule, breach } = violation;
        let (group, permission) = rule.key();
        let whose =
            if situation.claims(rule).grant().is_some() { "a granted" } else { "someone else's" };
        let verb = if matches!(breach, Breach::ListUnread(_)) { "may break" } else { "breaks" };
        let mut message = format!(
            "{whose} rule on {group}, {permission}, {verb} policy `{}`: {breach}",
            policy.name
        );
        let fix = if policy.enforce {
            let (why, fix) = why_it_stays(situation, placement, violation);
            message = format!("{message}. `enforce` leaves it, because {why}");
            fix
        } else if situation.topology.kind(group).takes_node_rules() {
            "change it where it is managed, or set `enforce: true` on the policy"
        } else {
            CHANGE_IT
        };
        let warning = Finding::new(Code::ForeignViolation, message).fix(fix);
        warning.on(group).of(situation.topology.pools_on(group)).listing([*rule])
    };
    find(situation).iter().map(warning).collect()
}

const CHANGE_IT: &str = "change it where it is managed";

/// The reason, and the next step.
fn why_it_stays(
    situation: Situation<'_>,
    placement: &Placement<'_>,
    Violation { policy, rule, breach }: &Violation<'_>,
) -> (String, &'static str) {
    if let Some((claimant, _)) = rule.unreleased_claims().chain(rule.tags.claims()).next() {
        let why = format!("owner `{}` has claimed it", claimant.owner);
        return (why, "have that owner remove it, or end its grant");
    }
    if placement.wants(rule) {
        return (
            "this configuration declares the same rule".into(),
            "change the rule or the policy",
        );
    }
    match enforce::exemption(situation, policy, rule, breach) {
        None => {
            ("its removal is held, or has failed".into(), "see the other findings for this group")
        }
        Some(Exemption::ListUnread) => (
            "it may be allowed".into(),
            "check that the prefix list still exists, and is shared with this account",
        ),
        Some(Exemption::OutsideGroup) => ("it is on an outside group".into(), CHANGE_IT),
        Some(Exemption::OnNoNode) => ("no node carries that group".into(), CHANGE_IT),
        Some(Exemption::NotTheClustersGroup) => (
            "nodegate may not write to that group".into(),
            "change it where it is managed; or tag the group for the cluster, and include its nodes in `discovery.nodes`",
        ),
        Some(Exemption::OtherCarriers(carriers)) => {
            let here = &situation.snapshot.cluster.name;
            let carriers = text::list(carriers.iter().map(|it| it.seen_from(here)), 5);
            let fix = "change it where it is managed, or include those nodes with `clusters` and the policy's selectors";
            (format!("the group is also carried by {carriers}"), fix)
        }
        Some(Exemption::Spared(spared @ Spared::Kept)) => {
            (spared.to_string(), "change it where it is managed, or narrow that entry")
        }
        Some(Exemption::Spared(spared)) => (spared.to_string(), CHANGE_IT),
    }
}
