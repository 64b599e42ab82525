//! Other people's rules that break a policy, and which of them `enforce: true` removes.

use super::unclaimed::{self, Spared};
use crate::config::Policy;
use crate::model::{GroupKind, LiveRule};
use crate::place::Situation;
use crate::policy::Breach;
use crate::reach::Packets;
use crate::topology::{Carrier, maintainer};

/// Why an enforced policy leaves an unclaimed rule that breaks it.
pub enum Exemption<'a> {
    /// The rule's peer is a prefix list whose entries are unknown, so it may not break the policy at all.
    ListUnread,
    OutsideGroup,
    /// Nothing says that the group is this cluster's to change.
    NotTheClustersGroup,
    /// It is tagged for the cluster, but is on no node. A classic load balancer's own group is like that.
    OnNoNode,
    /// They carry the group too, and the policy does not select them.
    OtherCarriers(Vec<&'a Carrier>),
    Spared(Spared),
}

/// How a live rule breaks a policy. The caller has checked that the policy applies to the rule's group.
pub fn breach(situation: Situation<'_>, policy: &Policy, rule: &LiveRule) -> Option<Breach> {
    // Nobody can be asked to describe the rules that EKS or a controller makes.
    let stand_in = || maintainer(situation.snapshot, rule).map(|_| "needs no description");
    situation.judge.permission(
        policy,
        &rule.permission,
        rule.description.as_deref().or_else(stand_in),
    )
}

/// The enforced policy that removes a rule. Of several, it is the one whose removal is least likely to be held.
pub fn removing_policy<'a>(situation: Situation<'a>, rule: &LiveRule) -> Option<&'a Policy> {
    let removes = |policy: &&Policy| {
        policy.enforce
            && situation.applies_here(&policy.scope)
            && breach(situation, policy, rule)
                .is_some_and(|breach| exemption(situation, policy, rule, &breach).is_none())
            && situation.reaches(&rule.group, &policy.scope)
    };
    situation.config.policies.iter().filter(removes).min_by_key(|policy| {
        (is_wider(rule, policy), !policy.scope.is_for_all_nodes(), !policy.scope.except.is_empty())
    })
}

pub fn exemption<'a>(
    situation: Situation<'a>,
    policy: &Policy,
    rule: &LiveRule,
    breach: &Breach,
) -> Option<Exemption<'a>> {
    let Situation { config, snapshot, topology, .. } = situation;
    if matches!(breach, Breach::ListUnread(_)) {
        return Some(Exemption::ListUnread);
    }
    match topology.kind(&rule.group) {
        GroupKind::Outside => return Some(Exemption::OutsideGroup),
        GroupKind::Other => return Some(Exemption::NotTheClustersGroup),
        GroupKind::Own | GroupKind::Attached | GroupKind::Shared => {}
    }
    if topology.carriers_of(&rule.group).next().is_none()
        && !snapshot.cluster.is_cluster_group(&rule.group)
    {
        return Some(Exemption::OnNoNode);
    }
    // A policy also applies to pools that get no rules, so `discovery.nodes` does not matter here.
    let carriers = topology.carriers_of(&rule.group);
    let others: Vec<_> =
        carriers.filter(|carrier| !carrier.is_surely_in(snapshot, config, &policy.scope)).collect();
    if !others.is_empty() {
        return Some(Exemption::OtherCarriers(others));
    }
    unclaimed::why_spared(situation, rule).map(Exemption::Spared)
}

/// What a rule allows beyond the protocols and ports that the policy is about.
pub fn other_traffic(rule: &LiveRule, policy: &Policy) -> Packets {
    let Some(of_policy) = &policy.traffic.traffic else { return Packets::default() };
    Packets::from(rule.permission.traffic).without(&of_policy.iter().copied().collect())
}

pub fn is_wider(rule: &LiveRule, policy: &Policy) -> bool {
    !other_traffic(rule, policy).is_empty()
}
