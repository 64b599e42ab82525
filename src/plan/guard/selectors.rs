//! A typo in a rule's selectors or peers makes it match less. That must not remove the live rules
//! which it was meant to keep or to replace. A typo in the `except` of `exclusive` or of an enforced policy
//! must not take rules from the pool that it was meant for.

use std::collections::BTreeMap;

use super::{Case, Hold, Wait, cover, waiting};
use crate::config::{Rule, Scope};
use crate::model::{Code, LiveRule, NodeGroupName, Peer, TeamName, text};
use crate::place::{Declaration, Situation};
use crate::plan::diff::removals::{Cause, Removal};
use crate::plan::diff::unclaimed;
use crate::reach::{End, Role};
use crate::resolve::{Lookup, Place, Unresolved};

/// For entries that are sure to be mistakes, and for typos in an `except`. The way on is to correct the entry.
pub(super) fn misspelt_names<'a>(case: &Case<'a, '_>, going: &[Removal<'a>]) -> Vec<Hold<'a>> {
    waiting(going, |removal| {
        let because = if let Some(unresolved) =
            unclaimed::misspelt_exception(case.situation, removal)
        {
            format!(
                "in the `except` of {}, {unresolved}, and looks like the name of a node group that carries it",
                unclaimed::cause_in_words(removal)
            )
        } else if let Some((team, unresolved)) = misspelt_bound(case.situation, removal) {
            format!(
                "in the bounds of team `{team}`, {unresolved}, and looks like a name that is in use here"
            )
        } else {
            let mut rules = rules_in_doubt(case, removal);
            let (rule, unresolved) = rules.find(|(_, unresolved)| unresolved.is_an_error())?;
            format!(
                "rule `{}` ({}) covers the same ports, and {unresolved}",
                rule.name, rule.origin
            )
        };
        Some(Wait::in_doubt(because, "correct that name, or take it out"))
    })
}

/// An entry of a team's `clusters` or `node_groups` that was most likely meant to keep the rule within bounds.
fn misspelt_bound(
    situation: Situation<'_>,
    removal: &Removal<'_>,
) -> Option<(TeamName, Unresolved)> {
    let Situation { config, snapshot, topology, names, .. } = situation;
    let team = config.team(removal.source.team().filter(|_| removal.cause.is_an_edit())?)?;
    let unresolved = if team.is_in(&snapshot.cluster.name) {
        let (group, permission) = removal.live.key();
        let pools =
            permission.peer.group().into_iter().chain([group]).flat_map(|it| topology.pools_on(it));
        let left_out: Vec<_> =
            pools.filter(|pool| !team.bounds.node_groups.matches(pool.as_str())).collect();
        let entries =
            team.bounds.node_groups.iter().map(|it| Lookup::Pool(it.clone(), Scope::default()));
        let mut similar =
            entries.filter(|entry| left_out.iter().any(|pool| entry.is_similar_to(pool.as_str())));
        similar.find_map(|entry| names.unresolved(entry))
    } else {
        names.typo_for(&snapshot.cluster.name, &team.clusters)
    };
    // A glob may be waiting for its first match, and a pool that is not listed may merely have no node.
    let is_a_mistake = |unresolved: &Unresolved| match &unresolved.entry {
        Lookup::Pool(entry, _) => !entry.is_glob() && topology.listed_kinds.contains(&entry.kind),
        entry => entry.must_exist(),
    };
    unresolved.filter(is_a_mistake).map(|unresolved| (team.name, unresolved))
}

/// For the other entries. A glob may be waiting for its first match, so a person can approve.
pub(super) fn selects_nothing<'a>(case: &Case<'a, '_>, going: &[Removal<'a>]) -> Vec<Hold<'a>> {
    let mut by_reason: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for removal in going {
        if let Some((rule, unresolved)) = rules_in_doubt(case, removal).next() {
            let reason = (&rule.name, &rule.origin, unresolved.to_string());
            by_reason.entry(reason).or_default().push(*removal);
        }
    }
    let hold = |((name, origin, unresolved), held): ((_, _, String), Vec<_>)| {
        let message = format!(
            "{} would be removed, perhaps because of a typo: rule `{name}` ({origin}) covers the same ports, and {unresolved}",
            text::count(held.len(), "rule")
        );
        Hold::approvable(Code::SelectsNothing, held, message, "correct that rule, or delete it")
            .with_effects([format!("rule {name}")])
    };
    by_reason.into_iter().map(hold).collect()
}

/// The declared rules that have an unresolved entry, and whose old form the live rule may be.
fn rules_in_doubt<'a>(
    case: &Case<'a, '_>,
    removal: &Removal<'a>,
) -> impl Iterator<Item = (&'a Rule, Unresolved)> {
    let (situation, live) = (case.situation, removal.live);
    let is_its_concern = move |rule: &Rule| {
        removal.cause == Cause::Unclaimed || removal.ends_claim_of(situation, rule.source)
    };
    let on_the_same_ports = situation.config.current_rules(situation.now).filter(move |rule| {
        removal.cause.is_an_edit() && is_its_concern(rule) && rule.overlaps(&live.permission)
    });
    let in_doubt = on_the_same_ports.filter_map(move |rule| {
        let is_placed_here = case.placement.targets.contains(&(&*rule.name, &live.group));
        let by_selectors = if is_placed_here { None } else { in_selectors(situation, rule, live) };
        Some((rule, by_selectors.or_else(|| in_peers(situation, rule, live, is_placed_here))?))
    });
    // Gives none if declared rules cover the live one, since its removal then closes nothing. That is slow
    // to find out, so it is asked only once some rule is in doubt.
    in_doubt.take_while(move |_| !cover::is_covered(case, live))
}

/// An entry that may be why the rule leaves out some machines that carry the live rule's group.
fn in_selectors<'a>(
    situation: Situation<'a>,
    rule: &'a Rule,
    live: &LiveRule,
) -> Option<Unresolved> {
    let Situation { config, snapshot, topology, names, .. } = situation;
    let (scope, cluster) = (&rule.scope, &snapshot.cluster.name);
    let still_declares_it = || Declaration::of(situation, rule).has(live);
    let pools = topology.pools_on(&live.group).iter().filter(|_| scope.groups.is_empty());
    let pools = pools.map(|name| Some((name, &topology.pools[name].labels)));
    let by_one_entry =
        pools.chain(scope.applies_without_node_groups().then_some(None)).find_map(|pool| {
            names.typo_that_may_exclude(scope, Place { cluster, pool }, |entry, name| {
                let is_of_its_kind = match entry {
                    Lookup::Pool(entry, _) => {
                        pool.is_some_and(|(pool, _)| pool.kind() == entry.kind)
                    }
                    _ => true,
                };
                // Where matching nothing is ordinary, it takes more than the ports to suspect a typo.
                !entry.may_normally_match_nothing(config, &topology.listed_kinds)
                    || entry.is_similar_to(name)
                    || (is_of_its_kind && still_declares_it())
            })
        });
    // Each entry may match something, and all of them together nothing.
    by_one_entry.or_else(|| {
        let selects_here = (situation.applies_here(scope) && scope.applies_without_node_groups())
            || situation.selected_by(scope).next().is_some();
        (!selects_here && still_declares_it())
            .then(|| names.unresolved(Lookup::Selectors(scope.clone())))?
    })
}

/// An entry of `source_node_group`, where the rule is for machines that carry the live rule's group.
fn in_peers<'a>(
    situation: Situation<'a>,
    rule: &'a Rule,
    live: &LiveRule,
    is_placed_here: bool,
) -> Option<Unresolved> {
    let Situation { config, topology, names, .. } = situation;
    let is_for_this_group = || {
        let carriers = topology.pools_on(&live.group);
        is_placed_here || situation.selected_by(&rule.scope).any(|pool| carriers.contains(pool))
    };
    let on_its_peer = live.permission.peer.group().map_or(&[][..], |peer| topology.pools_on(peer));
    rule.peer_node_groups().filter(|_| is_for_this_group()).find_map(|pattern| {
        let entry = Lookup::Pool(pattern.clone(), rule.scope.clone());
        let may_be_meant = !entry.may_normally_match_nothing(config, &topology.listed_kinds)
            || on_its_peer.iter().any(|pool| {
                entry.is_similar_to(pool.as_str())
                    || (pool.kind() == pattern.kind
                        && rule.traffic.contains(&live.permission.traffic))
            })
            || pools_inside(situation, &live.permission.peer)
                .any(|pool| entry.is_similar_to(pool.as_str()));
        may_be_meant.then(|| names.unresolved(entry))?
    })
}

/// The pools that have an address in this network or prefix list. A peer that is a group gives no pools.
fn pools_inside<'a>(
    situation: Situation<'a>,
    peer: &Peer,
) -> impl Iterator<Item = &'a NodeGroupName> {
    let network = situation.snapshot.prefix_lists.addresses_of(peer).map(End::network);
    network.into_iter().flat_map(move |network| {
        situation.surroundings().parties.iter().filter_map(move |party| match &party.role {
            Role::Nodes(pool) if party.end.within(&network).is_some() => pool.as_ref(),
            _ => None,
        })
    })
}
