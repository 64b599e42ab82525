//! The policies that a permission would break on a group.

use super::Situation;
use super::declaration::Item;
use crate::config::{Policy, Severity};
use crate::model::{GroupId, NodeGroupName};
use crate::resolve::{Lookup, Place};

/// Each breach, in words. A policy for any machine that carries the group counts, as the rule reaches
/// them all.
pub fn breaches(
    situation: Situation<'_>,
    item: Item<'_, '_>,
    pool: Option<&NodeGroupName>,
    group: &GroupId,
) -> Vec<(Severity, String)> {
    let breach = |policy: &Policy| {
        let permission = item.on(group);
        let description = item.rule.description_for_policies();
        let breach = situation.judge.permission(policy, &permission, description)?;
        // A group that is yet to be made has no carriers.
        let applies = situation.reaches(group, &policy.scope)
            || situation.selected_by(&policy.scope).any(|selected| Some(selected) == pool);
        applies.then(|| {
            let message = format!(
                "{permission} breaks policy `{}` ({}): {breach}; from {}",
                policy.name,
                policy.origin,
                item.rule.trace_peer(item.peer.declared)
            );
            (policy.severity, message)
        })
    };
    situation.config.policies.iter().filter_map(breach).collect()
}

/// The policies that would deny it if they applied, whatever their selectors are.
pub fn that_would_deny<'a>(
    situation: Situation<'a>,
    item: Item<'_, '_>,
    group: &GroupId,
) -> impl Iterator<Item = &'a Policy> {
    let (permission, description) = (item.on(group), item.rule.description_for_policies());
    situation.config.policies.iter().filter(move |policy| {
        policy.severity == Severity::Error
            && situation.judge.permission(policy, &permission, description).is_some()
    })
}

/// Why the permission may not be added: a policy would deny it for pools that Kubernetes has not shown.
pub fn doubt(situation: Situation<'_>, item: Item<'_, '_>, group: &GroupId) -> Option<String> {
    let may_apply_here = |policy: &&Policy| {
        let (names, scope) = (situation.names, &policy.scope);
        let here = Place { cluster: &situation.snapshot.cluster.name, pool: None };
        situation.applies_here(scope)
            || names.typo_that_may_exclude(scope, here, Lookup::is_similar_to).is_some()
    };
    let mut policies = that_would_deny(situation, item, group).filter(may_apply_here);
    policies.find_map(|policy| {
        let mut unknown = situation.unknown_pools().iter();
        let pools = unknown.find(|it| {
            it.may_be_selected_by(&policy.scope) && it.may_be_reached_through(situation, group)
        })?;
        Some(format!(
            "it may break policy `{}` ({}), and {}",
            policy.name, policy.origin, pools.because
        ))
    })
}
