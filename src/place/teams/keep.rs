//! A team's live rules that none of its connections asks for, and that must not go yet.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Request, admit};
use crate::config::{Bounds, Team};
use crate::model::{GroupId, GroupKind, LiveRule, NodeGroupName, Peer, PrefixList, text};
use crate::place::{Placement, Reason, Situation};
use crate::resolve::{Lookup, Place};
use crate::topology::named::{self, Unusable};
use crate::topology::{PoolState, pool_at_zero};

/// Why a rule stays.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kept {
    /// Some of the team's connections are unknown. In words.
    Unread(String),
    /// This connection is not in place, and the rule may be its earlier form.
    ForConnection(Arc<str>),
}

pub fn keep<'a>(situation: Situation<'a>, placement: &mut Placement<'a>) {
    if situation.config.teams.is_empty() {
        return;
    }
    let unsettled = unsettled(situation, placement);
    for live in situation.live_rules() {
        for (source, claim) in situation.claims(live).standing() {
            let Some(team) = source.team().and_then(|name| situation.config.team(name)) else {
                continue;
            };
            if placement.get(source, &live.group, &live.permission).is_some()
                || !is_within_bounds(situation, team, live)
            {
                continue;
            }
            let for_a_connection = || {
                let one_more = [&live.permission].into_iter();
                let count = admit::count(placement, (source, &live.group), one_more);
                let name = connection_on_its_ports(situation, team, &unsettled, live)?;
                (count <= team.bounds.max_rules).then_some(Kept::ForConnection(name))
            };
            if let Some(why) =
                why_unread(situation, team).map(Kept::Unread).or_else(for_a_connection)
                && placement.keep(situation, source, live, claim)
            {
                placement.teams.kept.entry((team.name, why)).or_default().push(live);
            }
        }
    }
}

fn why_unread(situation: Situation<'_>, team: &Team) -> Option<String> {
    if !team.files.are_valid() {
        return Some("its files cannot be read, or are not valid".into());
    }
    if team.namespaces.is_empty() {
        return None;
    }
    let Some(resources) = situation.connection_resources() else {
        return situation.why_connections_are_unread();
    };
    let lost: Vec<_> =
        resources.lost.iter().filter(|it| team.namespaces.contains(&it.namespace)).collect();
    if lost.is_empty() {
        return None;
    }
    Some(format!(
        "the definition of Connection was deleted a few minutes ago, and {} may yet be applied again",
        text::list(lost, 3)
    ))
}

/// The connections that are refused, or wholly missing from some pool or group.
fn unsettled<'a>(situation: Situation<'a>, placement: &Placement<'a>) -> Vec<&'a Request> {
    let is_missing = |reason: &Reason<'_>| {
        // A group without consent is only checked, and is never written to.
        !reason.misses_only_some_interfaces()
            && !matches!(reason, Reason::Unusable(_, Unusable::NoConsent(..)))
    };
    let missing = placement.outcomes.iter().filter(|it| it.reason().is_some_and(is_missing));
    let missing: BTreeSet<_> = missing.map(|outcome| &outcome.rule.name).collect();
    let is_unsettled = |(position, request): &(usize, &Request)| {
        let Ok(rules) = &request.rules else { return true };
        placement.teams.over_limits.contains_key(position)
            || rules.iter().any(|rule| missing.contains(&rule.name))
            || !request.unmatched(situation).is_empty()
    };
    situation.requests().iter().enumerate().filter(is_unsettled).map(|(_, it)| it).collect()
}

/// One that is unsettled, or that seems to leave this cluster out only by a typo in its selectors.
fn connection_on_its_ports(
    situation: Situation<'_>,
    team: &Team,
    unsettled: &[&Request],
    live: &LiveRule,
) -> Option<Arc<str>> {
    let overlaps = |traffic: &[_]| traffic.iter().any(|it| live.permission.traffic.overlaps(*it));
    let mut of_the_team = unsettled.iter().filter(|request| request.team == Some(team.name));
    if let Some(request) = of_the_team.find(|it| it.traffic.as_deref().is_none_or(overlaps)) {
        return Some(request.name.clone());
    }
    let here = Place { cluster: &situation.snapshot.cluster.name, pool: None };
    let mut in_files = team.files.connections.iter().filter(|it| overlaps(&it.traffic));
    let misspelt = in_files.find(|it| {
        situation.names.typo_that_may_exclude(&it.scope, here, Lookup::is_similar_to).is_some()
    });
    misspelt.map(|connection| connection.name.clone())
}

/// Whether some connection within the team's bounds could have made the live rule.
pub fn is_within_bounds(situation: Situation<'_>, team: &Team, live: &LiveRule) -> bool {
    let (snapshot, bounds) = (situation.snapshot, &team.bounds);
    let is_for_a_pool = |group| stands_for_a_pool(situation, bounds, group);
    let is_listed = |group: &GroupId| {
        let mut named = bounds.security_groups.iter().flat_map(|it| named::matching(snapshot, it));
        named.any(|it| it.id == *group)
    };
    let ends_are_allowed = || match &live.permission.peer {
        Peer::Network(network) => is_for_a_pool(&live.group) && bounds.networks.contains(*network),
        Peer::PrefixList(id) => {
            let names = bounds.prefix_list_names.iter();
            let mut names = names.flat_map(|it| PrefixList::names_for(it, &snapshot.target.region));
            let list = snapshot.prefix_lists.get(id);
            is_for_a_pool(&live.group) && names.any(|name| list.is_some_and(|it| it.name == name))
        }
        Peer::Group(peer) => match (is_for_a_pool(&live.group), is_for_a_pool(peer)) {
            (true, true) => true,
            (true, false) => is_listed(peer),
            (false, true) => is_listed(&live.group),
            (false, false) => false,
        },
    };
    team.is_in(&snapshot.cluster.name)
        && bounds.has_traffic(live.permission.traffic)
        && ends_are_allowed()
}

fn stands_for_a_pool(situation: Situation<'_>, bounds: &Bounds, group: &GroupId) -> bool {
    let Situation { config, snapshot, topology, .. } = situation;
    let is_allowed = |name: &NodeGroupName| bounds.node_groups.matches(name.as_str());
    // Any group may turn out to be that pool's.
    if topology
        .pools
        .iter()
        .any(|(name, pool)| matches!(pool.state, PoolState::InDoubt { .. }) && is_allowed(name))
    {
        return true;
    }
    let mut pools = topology.pools_on(group).iter().filter(|name| is_allowed(name));
    if topology.kind(group) != GroupKind::Shared {
        let at_zero = || pool_at_zero(config, topology, snapshot.groups.get(group)?);
        return pools.next().is_some() || at_zero().is_some_and(|name| is_allowed(&name));
    }
    if !bounds.allow_shared {
        // What was on a pool's own group stays when another pool comes to carry that.
        return pools.any(|name| topology.is_meant_for_but_shared(group, name));
    }
    pools.next().is_some()
        || bounds.node_groups.iter().any(|it| situation.may_name_a_pool_at_zero(it))
}
