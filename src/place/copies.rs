//! Live rules that are still declared, on groups where a new rule would not go.
//!
//! Machines that nodegate does not manage, or cannot see, may rely on such a copy, so it stays while it
//! is declared. But it is never added, does not follow an edit, and its claim never gets longer.

use std::collections::BTreeSet;

use super::declaration::Item;
use super::peers::Resolved;
use super::slots::Breadth;
use super::{ByGroup, Caveat, Declaration, Outcome, Placement, Situation, Want, teams};
use crate::config::Rule;
use crate::model::{GroupId, GroupKind, LiveRule, Source};
use crate::topology::{Labels, Nodes};

/// `usable` has, for each declaration, the groups on which a copy of it would serve some profile.
pub fn keep<'a>(
    situation: Situation<'a>,
    declarations: &[Declaration<'a>],
    usable: &[BTreeSet<&'a GroupId>],
    placement: &mut Placement<'a>,
) {
    let not_in_place = placement.outcomes.iter().filter(|it| it.outcome != Outcome::InPlace);
    let not_in_place: BTreeSet<_> = not_in_place.map(|it| &it.rule.name).collect();
    for live in situation.live_rules() {
        if is_wanted_as_it_is(situation, placement, live) {
            continue;
        }
        for (declaration, usable) in declarations.iter().zip(usable) {
            let rule = declaration.rule;
            if let Some(peer) = declaration.peer_of(live)
                && (usable.contains(&live.group) || stays_on(situation, rule, &live.group))
                && let Some((source, want)) = how_to_keep(situation, rule, live)
                && !belongs_to_a_group_rule(placement, source, live, want)
            {
                let is_needed = not_in_place.contains(&rule.name)
                    || !is_extra(situation, placement, rule, peer, live);
                // If another rule adds this permission here, a copy that no node needs must not outlast it.
                let is_ensured = placement
                    .get(source, &live.group, &live.permission)
                    .is_some_and(|it| matches!(it.want, Want::Ensure(_)));
                if is_ensured && !is_needed {
                    continue;
                }
                let wanted = placement.want(source, &live.group, live.permission.clone(), want);
                let another_rule_needs_it =
                    !wanted.rules.is_empty() || (wanted.copy_of.is_some() && !wanted.is_extra);
                wanted.is_extra = !is_needed && !another_rule_needs_it;
                wanted.copy_of.get_or_insert(rule);
                if want.claim().is_some() {
                    warn_if_it_reaches_more(situation, placement, rule, peer, live);
                }
            }
        }
    }
}

/// Whether keeping the rule could make no difference: it is wanted, and so is each claim of ours on it.
fn is_wanted_as_it_is(
    situation: Situation<'_>,
    placement: &Placement<'_>,
    live: &LiveRule,
) -> bool {
    let is_wanted = |(source, claim)| {
        placement
            .get(source, &live.group, &live.permission)
            .is_some_and(|it| it.want.claim() == Some(claim))
    };
    let claims = situation.claims(live);
    if claims.standing().next().is_some() {
        claims.standing().all(is_wanted)
    } else {
        placement.wants(live)
    }
}

/// Whether a rule for nodes keeps a copy on a group that none of its slots has.
fn stays_on(situation: Situation<'_>, rule: &Rule, group: &GroupId) -> bool {
    let Situation { config, snapshot, topology, .. } = situation;
    let (scope, pools) = (&rule.scope, topology.pools_on(group));
    let is_selected = |name| scope.selects_pool(name, &topology.pools[name].labels);
    let is_selected_by_its_labels = |name| {
        Labels::of(snapshot, config, &snapshot.cluster.name, name)
            .is_some_and(|labels| scope.selects_pool(name, labels.on_every_node))
    };
    // Karpenter's and Auto Mode's pools come back from zero on the groups that they had.
    let may_be_for_a_pool_at_zero = || {
        let mut future =
            topology.future.iter().filter(|(_, profile)| profile.groups.contains(group));
        !pools.iter().any(|name| scope.except.matches(name.as_str()))
            && (future.any(|(kind, _)| config.manages(*kind) && scope.may_select_kind(*kind))
                || topology.without_groups.iter().any(is_selected_by_its_labels)
                || scope.node_groups.iter().any(|entry| situation.may_name_a_pool_at_zero(entry)))
    };
    match (topology.kind(group), Breadth::of(rule)) {
        (GroupKind::Shared, Breadth::AllNodes) => true,
        (GroupKind::Shared, Breadth::AllowShared) => {
            pools.iter().any(|name| topology.pools[name].is_managed && is_selected(name))
                || may_be_for_a_pool_at_zero()
        }
        // The group has lost its tag, or its pool is no longer managed. The rule is stranded there.
        (GroupKind::Other | GroupKind::Outside, _) => {
            topology.is_carried(snapshot, group) && pools.iter().any(is_selected)
        }
        _ => false,
    }
}

/// The source whose claim holds the rule, and what it may want of it. `None` if keeping the rule would
/// take a new claim, or the renewal of one that has expired, or if it is outside a team's bounds.
fn how_to_keep(situation: Situation<'_>, rule: &Rule, live: &LiveRule) -> Option<(Source, Want)> {
    let team = rule.source.team().and_then(|name| situation.config.team(name));
    if team.is_some_and(|team| !teams::is_within_bounds(situation, team, live)) {
        return None;
    }
    if !live.is_claimed() {
        return Some((rule.source, Want::Keep(None)));
    }
    let claims = situation.claims(live);
    let (source, claim) = match (rule.source, claims.declared_by(rule.source)) {
        (Source::Grants, _) => return Some((Source::Grants, Want::Keep(Some(claims.grant()?)))),
        (source, Some(claim)) => (source, claim),
        // Claims of format 2 have `security_group` rules under the key for node rules, until a pass moves them.
        (Source::GroupRules, None) => (Source::NodeRules, claims.declared_by(Source::NodeRules)?),
        (_, None) => return None,
    };
    Some((source, Want::Keep(Some(claim.or_shorter(rule.claim())))))
}

/// A copy on `group` that gives the profile this permission for as long as it is declared.
pub fn serving<'a>(
    situation: Situation<'a>,
    item: Item<'a, '_>,
    group: &GroupId,
) -> Option<(&'a LiveRule, Source, Want)> {
    let live = situation.snapshot.rule(group, &item.on(group))?;
    let (source, want) = how_to_keep(situation, item.rule, live)?;
    // Someone else's rule will do, unless it is to be adopted.
    let will_do = want.claim().map_or(!item.rule.adopt, |claim| !item.rule.claim().outlasts(claim));
    will_do.then_some((live, source, want))
}

/// Where a `security_group` rule asks for the same, for as long, the rule is that one's and no copy. So
/// it closes when that rule is deleted.
fn belongs_to_a_group_rule(
    placement: &Placement<'_>,
    source: Source,
    live: &LiveRule,
    want: Want,
) -> bool {
    let of_group_rules =
        placement.get(Source::GroupRules, &live.group, &live.permission).map(|wanted| wanted.want);
    source == Source::NodeRules
        && matches!((of_group_rules, want.claim()), (Some(Want::Ensure(theirs)), Some(ours)) if !ours.outlasts(theirs))
}

/// Whether every node that the copy serves is served without it, given that the rule is in place.
fn is_extra(
    situation: Situation<'_>,
    placement: &Placement<'_>,
    rule: &Rule,
    peer: &Resolved<'_>,
    live: &LiveRule,
) -> bool {
    let Situation { snapshot, topology, .. } = situation;
    let group = &live.group;
    if peer.is_extra
        || topology.kind(group) != GroupKind::Shared
        || !rule.scope.groups.is_empty()
        || matches!(rule.source, Source::Grants | Source::Webhooks)
    {
        return peer.is_extra;
    }
    let mut carriers = topology.carriers_of(group);
    let serves_other_nodes = carriers.any(|carrier| {
        let is_ours = carrier.cluster == snapshot.cluster.name
            && carrier.kind().is_some_and(|kind| situation.config.manages(kind));
        let is_present = matches!(carrier.nodes, Nodes::Pool(_));
        // A rule for all nodes is placed for future nodes too. Other rules are not.
        let is_served = is_ours && (is_present || rule.scope.is_for_all_nodes());
        !is_served && carrier.may_be_in(snapshot, situation.config, &rule.scope)
    });
    // With `self`, the copy joins pools that their own groups do not.
    let joins_pools = peer.peer.is_none() && topology.pools_on(group).len() > 1;
    let is_a_target = placement.targets.contains(&(&*rule.name, group));
    Breadth::of(rule) != Breadth::Narrow && !serves_other_nodes && !joins_pools && !is_a_target
}

fn warn_if_it_reaches_more<'a>(
    situation: Situation<'a>,
    placement: &mut Placement<'a>,
    rule: &'a Rule,
    peer: &Resolved<'_>,
    live: &LiveRule,
) {
    let topology = situation.topology;
    // `allow_shared` consents to other machines, but not to those that the rule's `except` names.
    let reaches_an_exception = || {
        topology.pools_on(&live.group).iter().any(|pool| rule.scope.except.matches(pool.as_str()))
    };
    let holder = Some(&live.group).filter(|_| {
        rule.scope.groups.is_empty()
            && (Breadth::of(rule) == Breadth::Narrow || reaches_an_exception())
    });
    let admitted = peer
        .group_id()
        .filter(|_| peer.is_a_pool_peer() && !rule.may_share_peer(&peer.declared.spec));
    for group in [holder, admitted]
        .into_iter()
        .flatten()
        .filter(|group| topology.kind(group) == GroupKind::Shared)
    {
        let pools = situation
            .selected_by(&rule.scope)
            .filter(|pool| topology.pools_on(&live.group).contains(pool));
        let caveat = Caveat::ReachesMore { rule: rule.name.clone(), group: group.clone() };
        placement.warn(rule.source, caveat, pools);
    }
}

/// The live rules that expired rules stood for, on the groups where those could have put them.
pub fn of_expired_rules<'a>(
    situation: Situation<'a>,
    expired: &[Declaration<'a>],
) -> ByGroup<&'a Rule> {
    let topology = situation.topology;
    let could_be_on = |rule: &'a Rule, group: &GroupId| match topology.kind(group) {
        GroupKind::Other => true,
        _ if !rule.scope.groups.is_empty() => situation.named_by(&rule.scope).any(|id| id == group),
        GroupKind::Shared if rule.scope.is_for_all_nodes() || stays_on(situation, rule, group) => {
            true
        }
        _ => situation.selected_by(&rule.scope).any(|pool| topology.pools_on(group).contains(pool)),
    };
    let mut found = ByGroup::new();
    for declaration in expired {
        for live in situation
            .live_rules()
            .filter(|live| declaration.has(live) && could_be_on(declaration.rule, &live.group))
        {
            found
                .entry(live.group.clone())
                .or_default()
                .entry(live.permission.clone())
                .or_insert(declaration.rule);
        }
    }
    found
}
