//! How the fleet stands, worked out from a pass that only read. This is also the JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::carried::{self, Carried};
use super::webhooks::{self, Webhook};
use super::{ClusterReport, Grant, Report, as_text};
use crate::config::{Config, Pattern, Rule};
use crate::model::{
    AccountId, Claim, ClusterName, Code, ConnectionReport, ConnectionState, Finding, Findings,
    GroupId, GroupKind, NodeGroupName, Origin, PoolKind, Region, Source, Target, TeamName,
};
use crate::place::{Placement, Situation};
use crate::plan::Tally;

use crate::topology::{PoolState, Usage};

#[derive(Serialize)]
pub struct Overview {
    pub as_declared: bool,
    /// With `--team`. The clusters then have only that team's connections.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub team: Option<TeamName>,
    pub clusters: Vec<Cluster>,
    /// The soonest first.
    pub expiring: Vec<Expiry>,
    /// The soonest first.
    pub grants: Vec<Grant>,
    #[serde(flatten)]
    pub findings: Findings,
}

#[derive(Serialize)]
pub struct Cluster {
    pub account: AccountId,
    pub region: Region,
    pub name: ClusterName,
    /// If not, it shows only because this owner has rules in it.
    pub selected: bool,
    pub paused: bool,
    #[serde(rename = "cluster_security_group_id")]
    pub group: Option<GroupId>,
    pub pending_changes: usize,
    /// `None` if the cluster could not be read.
    pub node_groups: Option<Vec<NodeGroup>>,
    /// Those that rules name with `security_group`.
    pub security_groups: Vec<NamedGroup>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_checked: Vec<NotChecked>,
    /// `None` unless they were read from Kubernetes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhooks: Option<Vec<Webhook>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub connections: Vec<ConnectionReport>,
}

/// A rule that applies to the cluster, and is for node groups that the cluster does not have now. Such a pool's
/// first node may start before the rule is in place.
#[derive(Serialize)]
pub struct NotChecked {
    pub rule: Arc<str>,
    /// The names and globs that match nothing here, or the labels.
    pub lacks: String,
}

#[derive(Serialize)]
pub struct NamedGroup {
    pub id: GroupId,
    pub name: String,
    pub kind: GroupKind,
    pub in_place: usize,
    pub missing: usize,
    pub room: usize,
}

#[derive(Serialize)]
pub struct NodeGroup {
    pub name: NodeGroupName,
    pub kind: PoolKind,
    /// `None` if the instances could not be listed.
    pub nodes: Option<usize>,
    pub state: State,
    pub in_place: usize,
    pub missing: usize,
    pub room: Option<usize>,
    pub security_groups: Vec<Group>,
    /// The sets of groups that its interfaces carry.
    pub profiles: Vec<BTreeSet<GroupId>>,
    pub findings: BTreeSet<Code>,
}

#[derive(Serialize)]
pub struct Group {
    #[serde(flatten)]
    pub carried: Carried,
    /// How many of this node group's permissions belong on it.
    pub declared: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Ok,
    /// The next pass changes one of its groups.
    Pending,
    /// Some of its interfaces have no group that may take one of its rules.
    Partial,
    Creating,
    Deleting,
    Paused,
    Held,
    Error,
}

/// A rule with `expires` that is still in force somewhere, or still in place.
#[derive(Serialize)]
pub struct Expiry {
    pub rule: Arc<str>,
    #[serde(flatten)]
    pub origin: Origin,
    #[serde(serialize_with = "as_text")]
    pub expires: Timestamp,
    pub expired: bool,
}

impl Overview {
    pub fn of(config: &Config, report: &Report, team: Option<TeamName>, now: Timestamp) -> Self {
        let mut expiring = BTreeMap::new();
        let (mut clusters, mut grants) = (Vec::new(), Vec::new());
        for region in &report.regions {
            let Target { account, region: region_name, .. } = &region.target;
            for cluster in &region.clusters {
                let state = cluster.state.as_ref();
                let (mut security_groups, mut not_checked, mut webhooks) =
                    (Vec::new(), Vec::new(), None);
                let node_groups = state.map(|state| {
                    if team.is_some() {
                        return Vec::new();
                    }
                    carried::examine(config, &state.snapshot, now, |situation, placement| {
                        for expiry in expiries(placement, now) {
                            expiring.insert((expiry.expires, expiry.rule.clone()), expiry);
                        }
                        grants.extend(Grant::all_in(&state.snapshot, now).into_iter().map(
                            |grant| Grant {
                                node_groups: situation.topology.pools_on(&grant.group).to_vec(),
                                ..grant
                            },
                        ));
                        security_groups = named_groups(situation, placement);
                        not_checked = rules_without_their_pools(situation);
                        webhooks = webhooks::of(situation);
                        let line =
                            |(name, tally)| node_group(situation, placement, cluster, name, tally);
                        state.managed().map(line).collect()
                    })
                });
                clusters.push(Cluster {
                    account: account.clone(),
                    region: region_name.clone(),
                    name: cluster.name.clone(),
                    selected: config.clusters.matches(cluster.name.as_str()),
                    paused: state.map_or(config.paused.matches(cluster.name.as_str()), |it| {
                        Situation::with(config, &it.snapshot, now, |it| {
                            it.names.pause(&cluster.name).is_some()
                        })
                    }),
                    group: state.and_then(|it| it.snapshot.cluster.security_group.clone()),
                    pending_changes: cluster.changes.iter().filter(|it| it.is_drift).count(),
                    node_groups,
                    security_groups,
                    not_checked,
                    webhooks,
                    connections: state.map(|it| it.connections.to_vec()).unwrap_or_default(),
                });
            }
        }
        grants.sort_by_key(|grant| grant.expires);
        let each_is = clusters.iter().flat_map(Cluster::node_groups).all(NodeGroup::is_as_declared);
        // A pool at zero can leave a connection pending. Only the team that asks about its own counts that.
        let mut connections =
            clusters.iter().flat_map(|it| &it.connections).filter(|_| team.is_some());
        let none_waits = connections.all(|it| it.state != ConnectionState::Pending);
        Self {
            team,
            as_declared: each_is && none_waits && report.findings.is_ok() && !report.has_drift(),
            clusters,
            expiring: expiring.into_values().collect(),
            grants,
            findings: report.findings.clone(),
        }
    }

    pub fn node_groups(&self) -> impl Iterator<Item = &NodeGroup> {
        self.clusters.iter().flat_map(Cluster::node_groups)
    }
}

impl Cluster {
    fn node_groups(&self) -> impl Iterator<Item = &NodeGroup> {
        self.node_groups.iter().flatten()
    }
}

impl NodeGroup {
    pub fn is_as_declared(&self) -> bool {
        self.missing == 0 && matches!(self.state, State::Ok | State::Creating | State::Deleting)
    }
}

fn expiries(placement: &Placement<'_>, now: Timestamp) -> Vec<Expiry> {
    let in_force = placement.outcomes.iter().map(|outcome| &outcome.rule);
    let lingering = placement.expired.values().flat_map(BTreeMap::values);
    // A copy that is only kept closes at the time on its claim, whatever its rule says now.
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
    in_force.chain(lingering).filter_map(expiry).collect()
}

fn rules_without_their_pools(situation: Situation<'_>) -> Vec<NotChecked> {
    let Situation { config, snapshot, topology, now, .. } = situation;
    let is_absent =
        |entry: &&Pattern| topology.managed().all(|(name, _)| !entry.matches(name.as_str()));
    let not_checked = |rule: &Rule| {
        // `all` as a peer is `*`, and is for whichever pools there are.
        let entries =
            rule.scope.node_groups.iter().chain(rule.peer_pools().filter(|it| it.as_str() != "*"));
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
        let wanted =
            placement.on(id).filter(|(_, it)| it.rules.iter().any(|rule| names_a_group(rule)));
        let (there, lacking): (Vec<_>, Vec<_>) =
            wanted.partition(|(it, _)| snapshot.rule(id, it).is_some());
        let outcomes =
            placement.outcomes.iter().filter(|it| names_a_group(it.rule) && it.group == Some(id));
        NamedGroup {
            id: id.clone(),
            name: snapshot.all_groups[id].name.clone(),
            kind: topology.kind(id),
            in_place: there.len(),
            missing: lacking.len() + outcomes.map(|it| it.unplaced).sum::<usize>(),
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
    let concerns = |finding: &&Finding| match &finding.group {
        _ if !finding.node_groups.is_empty() => finding.node_groups.contains(name),
        Some(group) => pool.carried.contains_key(group),
        None => finding.team.is_none(),
    };
    let codes = |list: &[Finding]| -> Vec<Code> {
        list.iter().filter(concerns).map(|finding| finding.code).collect()
    };
    let Findings { held, warnings, errors } = &cluster.findings;
    let (held, errors) = (codes(held), codes(errors));
    let changes = cluster.changes.iter().any(|it| it.is_drift && it.node_groups.contains(name));
    let state = match pool.state {
        _ if !errors.is_empty() => State::Error,
        _ if held.iter().any(|code| *code != Code::Paused) => State::Held,
        _ if !held.is_empty() => State::Paused,
        PoolState::Creating => State::Creating,
        _ if changes || tally.missing > tally.partial => State::Pending,
        _ if tally.partial > 0 || tally.is_partial_as_a_peer => State::Partial,
        PoolState::Deleting => State::Deleting,
        PoolState::Ready | PoolState::InDoubt { .. } => State::Ok,
    };

    let group = |carried: Carried| {
        let declared = placement.on(&carried.id).filter(|(_, it)| it.pools.contains(&name)).count();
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
