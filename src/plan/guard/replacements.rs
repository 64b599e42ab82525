//! A removal never takes traffic that the configuration still declares.

use std::collections::BTreeSet;

use super::loss::Trial;
use super::{Case, Keep, Wait, by_group, waiting};
use crate::config::Rule;
use crate::model::{Code, GroupId, GroupKind, LiveRule, NodeGroupName, text};
use crate::place::{Cause, Extent, Gap, Situation};
use crate::plan::removals::Removal;
use crate::plan::{Leave, Need, Setback};
use crate::reach::{End, Packets, Role, Surroundings};
use crate::topology::{PoolState, Usage};

/// While a wanted permission is missing, a rule that overlaps it may be what it replaces.
#[expect(clippy::unnecessary_wraps, reason = "every reason has one signature")]
pub(super) fn missing<'a>(
    case: &Case<'a, '_>,
    going: &[Removal<'a>],
) -> Result<Vec<Keep<'a>>, Need> {
    let mut keeps = Vec::new();
    for (group, mut removals) in by_group(going) {
        let replacing = |removal: &Removal<'_>| -> Vec<&Gap<'_>> {
            let waits = !removal.cause.is_routine() && removal.how != Leave::Unclaim;
            let gaps = case.placement.gaps.iter();
            gaps.filter(|gap| waits && waits_for(case.situation, removal.rule, gap)).collect()
        };
        keeps.extend(full_group(case, group, &mut removals, replacing));
        keeps.extend(waiting(&removals, |removal| {
            let names: BTreeSet<_> =
                replacing(removal).iter().map(|gap| format!("`{}`", gap.rule.name)).collect();
            let because = format!(
                "rule {} covers the same ports and is not yet in place",
                text::list(&names, 5)
            );
            let fix = "settle what keeps that rule out; this follows by itself";
            (!names.is_empty()).then(|| Wait::new(Code::ReplacementMissing, because, fix))
        }));
    }
    Ok(keeps)
}

/// A rule's old form also stays on own groups while the cluster group lacks the new one. It
/// is what tells the next pass that the old rule there is a copy, and is to be replaced.
fn waits_for(situation: Situation<'_>, live: &LiveRule, gap: &Gap<'_>) -> bool {
    let is_evidence = || {
        let twin =
            situation.twin_on_the_cluster_group(live).filter(|_| gap.rule.scope.groups.is_empty());
        twin.is_some_and(|twin| matches!(&gap.extent, Extent::Group(id) if *id == twin.group))
    };
    gap.may_replace(&live.permission) && (is_on(situation, gap, &live.group) || is_evidence())
}

fn is_on(situation: Situation<'_>, gap: &Gap<'_>, group: &GroupId) -> bool {
    let topology = situation.topology;
    // A node group whose groups are not all known may turn out to carry any shared one.
    let may_carry = |name| {
        let unsure = topology.pools[name].state == PoolState::Creating;
        topology.pools_on(group).contains(name)
            || (unsure && topology.kind(group) == GroupKind::Shared)
    };
    match &gap.extent {
        Extent::Pool => gap.pool.is_some_and(may_carry),
        // Nodes that carry a named group may get its traffic through their other groups.
        Extent::Group(id) if !gap.rule.scope.groups.is_empty() => {
            id == group || topology.pools_on(id).iter().any(may_carry)
        }
        Extent::Group(id) => id == group,
        Extent::SomeNamedGroup => {
            topology.kind(group) == GroupKind::Outside
                || situation.snapshot.cluster.is_cluster_group(group)
        }
        Extent::Profile(profile, _) => profile.groups.contains(group),
    }
}

/// Takes out the removals that would wait for ever: for adds that only their going makes room for.
fn full_group<'a, 'g>(
    case: &Case<'a, '_>,
    group: &GroupId,
    removals: &mut Vec<Removal<'a>>,
    replacing: impl Fn(&Removal<'_>) -> Vec<&'g Gap<'g>>,
) -> Option<Keep<'a>> {
    let refused = case
        .refused
        .iter()
        .filter(|it| matches!(it.setback, Setback::GroupFull) && it.step.group == *group);
    let adds: Vec<_> = refused.filter_map(|it| it.step.permission()).collect();
    adds.first()?;
    let usage = Usage::of(case.situation.snapshot, case.situation.config, group);
    let makes_room = |removal: &Removal<'_>| {
        removal.how == Leave::Revoke
            && adds.iter().any(|add| usage.share_a_pool(add, &removal.rule.permission))
    };
    if removals.iter().any(|it| makes_room(it) && replacing(it).is_empty()) {
        return None;
    }
    let full = Cause::Full(group.clone());
    let covers: Vec<_> = removals
        .extract_if(.., |it| makes_room(it) && replacing(it).iter().all(|gap| gap.cause == full))
        .collect();
    let direction = covers.first()?.rule.permission.direction;
    let message = format!(
        "{group} is full at {} {direction} rules: to make room for {}, {} on the same ports must go first, {}",
        usage.used(direction),
        text::count(adds.len(), "new rule"),
        text::count(covers.len(), "old rule"),
        if adds.len() > covers.len() {
            "and not all may fit even then"
        } else {
            "which leaves a short gap"
        },
    );
    Some(Keep::guard(Code::GroupFull, covers, message, "raise the group's quota"))
}

/// A rule can be wholly in place and still not admit all of a node group that it names as its peer:
/// those interfaces that lack the group which stands for it.
#[expect(clippy::unnecessary_wraps, reason = "every reason has one signature")]
pub(super) fn declared_peers<'a>(
    case: &Case<'a, '_>,
    going: &[Removal<'a>],
) -> Result<Vec<Keep<'a>>, Need> {
    let situation = case.situation;
    let mut keeps = Vec::new();
    let rules = situation.config.current_rules(situation.now);
    // Where a rule is lacking, `missing` keeps what overlaps it, whatever the peers.
    let is_awaited =
        |live: &LiveRule| case.placement.gaps.iter().any(|gap| waits_for(situation, live, gap));
    for rule in rules.filter(|it| it.peer_pools().next().is_some()) {
        let trial = Trial::new(situation, going, |it| {
            it.cause.is_an_edit() && rule.has_ports_of(&it.rule.permission) && !is_awaited(it.rule)
        });
        if !trial.is_empty() {
            let lost = lost_to_peers(situation, rule, &trial);
            keeps.extend(waiting(going, |removal| {
                let (_, peer) = lost.iter().find(|(it, _)| it.key() == removal.rule.key())?;
                let because = format!("rule `{}` has `{peer}` as a peer, and some of its interfaces get through only by this", rule.name);
                let fix = "give those interfaces that node group's own group; old nodes of an update go by themselves";
                Some(Wait::new(Code::ReplacementMissing, because, fix))
            }));
        }
    }
    Ok(keeps)
}

fn lost_to_peers<'a>(
    situation: Situation<'a>,
    rule: &'a Rule,
    trial: &Trial<'a>,
) -> Vec<(&'a LiveRule, NodeGroupName)> {
    let Situation { snapshot, topology, .. } = situation;
    let around = Surroundings::of(snapshot, topology, &snapshot.cluster.name);
    let ends = |test: &dyn Fn(&NodeGroupName) -> bool| -> Vec<(&NodeGroupName, End)> {
        let pools = around.parties.iter().filter_map(|party| match &party.role {
            Role::Nodes(Some(name)) if test(name) => Some((name, party.end.clone())),
            _ => None,
        });
        // An attached group counts as on every profile.
        let with_attached = |(name, mut end): (_, End)| {
            end.groups.extend(topology.attached(name).cloned());
            (name, end)
        };
        pools.map(with_attached).collect()
    };
    let is_running = |name: &NodeGroupName| {
        let is_draining = || snapshot.nodes_of(name).is_some_and(|nodes| !nodes.is_empty());
        topology.pools.get(name).is_some_and(|it| {
            it.is_managed
                && (it.state == PoolState::Ready
                    || (it.state == PoolState::Leaving && is_draining()))
        })
    };
    let peers =
        ends(&|name| is_running(name) && rule.peer_pools().any(|it| it.matches(name.as_str())));
    let asked: Packets = rule.traffic.iter().copied().collect();
    let mut lost = Vec::new();
    let selected = ends(&|name| situation.selected_by(&rule.scope).any(|it| it == name));
    let named = || situation.named_by(&rule.scope);
    let carrying = around
        .parties
        .iter()
        .map(|it| &it.end)
        .filter(|end| named().any(|it| end.groups.contains(it)));
    let named = carrying.cloned().chain(named().map(End::carrying));
    for holder in selected.into_iter().map(|(_, end)| end).chain(named) {
        for (name, peer) in &peers {
            let culprits =
                trial.one_side(&holder, rule.direction, peer, &around.families, &asked).culprits;
            lost.extend(culprits.iter().map(|it| (it.rule, (*name).clone())));
        }
    }
    lost
}
