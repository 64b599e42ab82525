//! Works out the [`Overview`] from a pass that only read.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Cluster, Expiry, Group, NamedGroup, NodeGroup, NotChecked, Overview, State};
use crate::config::{Config, Pattern, Rule};
use crate::model::{
    Claim, Code, ConnectionState, Finding, Findings, GroupId, NodeGroupName, Source, Target,
    TeamName,
};
use crate::place::{Placement, Situation};
use crate::plan::Tally;
use crate::report::{Carried, ClusterReport, Grant, Report, carried, webhooks};
use crate::topology::{PoolState, Usage};

impl Overview {
    pub fn of(config: &Config, report: &Report, team: Option<TeamName>, now: Timestamp) -> Self {
        let mut expiring = BTreeMap::new();
        let (mut clusters, mut grants) = (Vec::new(), Vec::new());
        for region in &report.regions {
            for cluster in &region.clusters {
                let mut status = summary(config, &region.target, cluster, now);
                // A team is shown only its connections.
                if let Some(state) = &cluster.state
                    && team.is_none()
                {
                    carried::examine(config, &state.snapshot, now, |situation, placement| {
                        for expiry in expiries(placement, now) {
                            expiring.insert((expiry.expires, expiry.rule.clone()), expiry);
                        }
                        for mut grant in Grant::all_in(&state.snapshot, now) {
                            grant.node_groups = situation.topology.pools_on(&grant.group).to_vec();
                            grants.push(grant);
                        }
                        status.security_groups = named_groups(situation, placement);
                        status.not_checked = rules_without_their_pools(situation);
                        status.webhooks = webhooks::of(situation);
                        let describe =
                            |(name, tally)| node_group(situation, placement, cluster, name, tally);
                        status.node_groups = Some(state.managed().map(describe).collect());
                    });
                }
                clusters.push(status);
            }
        }
        grants.sort_by_key(|grant| grant.expires);

        let mut connections = clusters.iter().flat_map(|cluster| &cluster.connections);
        // A pool at zero nodes can leave a connection pending. That counts only for the team that asks.
        let is_team_waiting = team.is_some()
            && connections.any(|connection| connection.state == ConnectionState::Pending);
        let as_declared =
            clusters.iter().flat_map(Cluster::node_groups).all(NodeGroup::is_as_declared)
                && !is_team_waiting
                && report.findings.is_ok()
                && !report.has_drift();
        Self {
            team,
            as_declared,
            clusters,
            expiring: expiring.into_values().collect(),
            grants,
            findings: report.findings.clone(),
        }
    }
}

/// The cluster without its node groups, security groups and webhooks.
fn summary(config: &Config, target: &Target, cluster: &ClusterReport, now: Timestamp) -> Cluster {
    let (name, state) = (&cluster.name, cluster.state.as_ref());
    let paused = match state {
        Some(state) => Situation::with(config, &state.snapshot, now, |situation| {
            situation.names.pause(name).is_some()
        }),
        None => config.paused.matches(name.as_str()),
    };
    Cluster {
        account: target.account.clone(),
        region: target.region.clone(),
        name: name.clone(),
        selected: config.clusters.matches(name.as_str()),
        paused,
        group: state.and_then(|state| state.snapshot.cluster.security_group.clone()),
        pending_changes: cluster.changes.iter().filter(|change| change.is_drift).count(),
        node_groups: state.is_some().then(Vec::new),
        security_groups: Vec::new(),
        not_checked: Vec::new(),
        webhooks: None,
        connections: state.map(|state| state.connections.to_vec()).unwrap_or_default(),
    }
}

fn expiries(placement: &Placement<'_>, now: Timestamp) -> Vec<Expiry> {
    let in_force = placement.outcomes.iter().map(|outcome| &outcome.rule);
    let expired_in_place = placement.expired.values().flat_map(BTreeMap::values);
    // A copy of a rule that is kept but no longer updated closes at the time on its claim, whatever the
    // configuration says now.
    let mut claim_ends = BTreeMap::new();
    for (.., wanted) in placement.all().filter(|(.., wanted)| !wanted.is_extra) {
        let Some(end) = wanted.want.claim().and_then(Claim::end) else { continue };
        for rule in wanted.rules.iter().chain(&wanted.copy_of) {
            claim_ends
                .entry(&rule.name)
                .and_modify(|earliest| *earliest = end.min(*earliest))
                .or_insert(end);
        }
    }
    let expiry = |rule: &&Rule| {
        Some(Expiry {
            expires: rule.expires.into_iter().chain(claim_ends.get(&rule.name).copied()).min()?,
            rule: rule.name.clone(),
            origin: rule.origin.clone(),
            expired: rule.has_expired(now),
        })
    };
    in_force.chain(expired_in_place).filter_map(expiry).collect()
}

fn rules_without_their_pools(situation: Situation<'_>) -> Vec<NotChecked> {
    let Situation { config, snapshot, topology, now, .. } = situation;
    let is_absent =
        |entry: &&Pattern| topology.managed().all(|(name, _)| !entry.matches(name.as_str()));
    let not_checked = |rule: &Rule| {
        // `all` as a peer becomes `*`. It means whichever pools there are, so none can be missing.
        let entries = rule
            .scope
            .node_groups
            .iter()
            .chain(rule.peer_node_groups().filter(|pattern| pattern.as_str() != "*"));
        let mut lacks: Vec<_> =
            entries.filter(is_absent).map(|entry| format!("`{entry}`")).collect();
        if !rule.scope.labels.is_empty() && situation.selected_by(&rule.scope).next().is_none() {
            lacks.push("a node group with its labels".into());
        }
        (!lacks.is_empty()).then(|| NotChecked { rule: rule.name.clone(), lacks: lacks.join(", ") })
    };
    let applies =
        |rule: &&Rule| snapshot.cluster.is_described() && situation.applies_here(&rule.scope);
    config.current_rules(now).filter(applies).filter_map(not_checked).collect()
}

fn named_groups(situation: Situation<'_>, placement: &Placement<'_>) -> Vec<NamedGroup> {
    let Situation { config, snapshot, topology, .. } = situation;
    let named: BTreeSet<_> =
        situation.declared_rules().flat_map(|rule| situation.named_by(&rule.scope)).collect();
    let names_a_group =
        |rule: &Rule| !rule.scope.groups.is_empty() && rule.source != Source::Webhooks;
    let describe = |id: &GroupId| {
        let wanted = placement
            .on(id)
            .filter(|(_, wanted)| wanted.rules.iter().any(|rule| names_a_group(rule)));
        let (in_place, missing): (Vec<_>, Vec<_>) =
            wanted.partition(|(permission, _)| snapshot.rule(id, permission).is_some());
        let outcomes = placement
            .outcomes
            .iter()
            .filter(|outcome| names_a_group(outcome.rule) && outcome.group == Some(id));
        NamedGroup {
            id: id.clone(),
            name: snapshot.all_groups[id].name.clone(),
            kind: topology.kind(id),
            in_place: in_place.len(),
            missing: missing.len() + outcomes.map(|outcome| outcome.unplaced).sum::<usize>(),
            room: Usage::of(snapshot, config, id).room(),
        }
    };
    named.into_iter().map(describe).collect()
}

fn node_group(
    situation: Situation<'_>,
    placement: &Placement<'_>,
    cluster: &ClusterReport,
    name: &NodeGroupName,
    tally: &Tally,
) -> NodeGroup {
    let pool = &situation.topology.pools[name];
    // A finding that names neither node groups nor a group is about the whole cluster, unless it is a team's.
    let is_about_this_pool = |finding: &&Finding| match &finding.group {
        _ if !finding.node_groups.is_empty() => finding.node_groups.contains(name),
        Some(group) => pool.carried.contains_key(group),
        None => finding.team.is_none(),
    };
    let codes = |list: &[Finding]| -> Vec<Code> {
        list.iter().filter(is_about_this_pool).map(|finding| finding.code).collect()
    };
    let Findings { held, warnings, errors } = &cluster.findings;
    let (held, errors) = (codes(held), codes(errors));
    let has_changes =
        cluster.changes.iter().any(|change| change.is_drift && change.node_groups.contains(name));
    let state = match pool.state {
        _ if !errors.is_empty() => State::Error,
        _ if held.iter().any(|code| *code != Code::Paused) => State::Held,
        _ if !held.is_empty() => State::Paused,
        PoolState::Creating => State::Creating,
        _ if has_changes || tally.missing > tally.partial => State::Pending,
        _ if tally.partial > 0 || tally.is_partial_as_a_peer => State::Partial,
        PoolState::Deleting => State::Deleting,
        PoolState::Ready | PoolState::InDoubt { .. } => State::Ok,
    };

    let group = |carried: Carried| {
        let declared =
            placement.on(&carried.id).filter(|(_, wanted)| wanted.pools.contains(&name)).count();
        Group { carried, declared }
    };
    NodeGroup {
        name: name.clone(),
        kind: name.kind(),
        state,
        nodes: tally.nodes,
        profiles: pool.distinct_profiles().into_iter().cloned().collect(),
        in_place: tally.in_place,
        missing: tally.missing,
        room: tally.room,
        security_groups: Carried::by(situation, name).into_iter().map(group).collect(),
        findings: held.into_iter().chain(errors).chain(codes(warnings)).collect(),
    }
}
