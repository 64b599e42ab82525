//! A configuration that has passed every check.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{
    Accounts, Connection, Exclusive, Kubernetes, Limits, NamedGroup, Pattern, Patterns, PeerSpec,
    Policy, Rule, Scope, SetMembers, Team,
};
use crate::model::{ClusterName, Findings, Origin, Owner, PoolKind, Region, TeamName};

#[derive(Clone, Debug)]
pub struct Config {
    pub owner: Owner,
    /// Never empty.
    pub clusters: Patterns,
    /// Empty for the SDK's region.
    pub regions: Vec<Region>,
    pub interval: Duration,
    pub paused: Patterns,
    /// Sorted by name. The rules of the top-level `connections` are among them, and no team's are.
    pub rules: Vec<Rule>,
    /// Sorted by name.
    pub connections: Vec<Connection>,
    /// Sorted by name.
    pub teams: Vec<Team>,
    pub sets: Arc<SetMembers>,
    /// The tag keys under which a group names its node group.
    pub discovery_tags: Vec<String>,
    /// The kinds of pool to manage. `None` if the configuration does not say.
    pub discovery_nodes: Option<BTreeSet<PoolKind>>,
    /// With `None`, no call goes to any cluster's API server.
    pub kubernetes: Option<Kubernetes>,
    pub exclusive: Exclusive,
    pub limits: Limits,
    pub approve: Vec<String>,
    /// Sorted by name.
    pub policies: Vec<Policy>,
    pub accounts: Option<Accounts>,
    pub attach: bool,
    /// Twelve hex digits that stand for what the files say. Comments, layout, `x-` keys and teams' own
    /// files are no part of it.
    pub digest: String,
}

impl Config {
    /// Whether both ask for the same accounts and regions.
    pub fn selects_the_same_targets(&self, other: &Self) -> bool {
        let accounts = |config: &Self| {
            let texts = |it: &Patterns| it.iter().map(ToString::to_string).collect::<Vec<_>>();
            config.accounts.as_ref().map(|it| {
                (it.ids.clone(), it.exclude_ids.clone(), texts(&it.units), texts(&it.exclude_units))
            })
        };
        self.regions == other.regions && accounts(self) == accounts(other)
    }

    /// The rules that have not expired.
    pub fn current_rules(&self, now: Timestamp) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(move |rule| !rule.has_expired(now))
    }

    /// Whether pools of this kind get rules. The default is such that an upgrade opens nothing.
    pub fn manages(&self, kind: PoolKind) -> bool {
        self.discovery_nodes
            .as_ref()
            .map_or(kind == PoolKind::ManagedNodeGroup, |it| it.contains(&kind))
    }

    pub fn managed_kinds(&self) -> impl Iterator<Item = PoolKind> {
        PoolKind::ALL.into_iter().filter(|kind| self.manages(*kind))
    }

    /// For `grant`, which opens this rule and nothing else.
    pub fn with_only(mut self, rule: Rule) -> Self {
        if let Some(kubernetes) = &mut self.kubernetes {
            kubernetes.opens_webhooks = None;
        }
        Self { rules: vec![rule], ..self.without_declarations() }
    }

    /// Only the settings.
    pub fn without_declarations(self) -> Self {
        Self { rules: Vec::new(), connections: Vec::new(), teams: Vec::new(), ..self }
    }

    pub fn team(&self, name: TeamName) -> Option<&Team> {
        self.teams.iter().find(|team| team.name == name)
    }

    pub fn teams_in(&self, cluster: &ClusterName) -> impl Iterator<Item = &Team> {
        self.teams.iter().filter(move |team| team.is_in(cluster))
    }

    /// Whether some team declares connections as resources.
    pub fn has_namespaces(&self) -> bool {
        self.teams.iter().any(|team| !team.namespaces.is_empty())
    }

    pub fn has_namespaces_in(&self, cluster: &ClusterName) -> bool {
        self.teams_in(cluster).any(|team| !team.namespaces.is_empty())
    }

    /// The errors and warnings in the teams' files. They do not make the configuration invalid.
    pub fn findings_of_team_files(&self) -> Findings {
        let mut all = Findings::default();
        for team in &self.teams {
            all.extend(team.findings_of_files());
        }
        all
    }

    /// The peers of every rule, and all that teams may name.
    pub fn possible_peers(&self) -> impl Iterator<Item = &PeerSpec> {
        let of_rules = self.rules.iter().flat_map(|rule| &rule.peers).map(|peer| &peer.spec);
        of_rules.chain(self.teams.iter().flat_map(|team| &team.possible_peers))
    }

    /// The security groups that are, or may become, an end of a connection in this cluster.
    pub fn possible_group_ends(&self, cluster: &ClusterName) -> impl Iterator<Item = &NamedGroup> {
        let here = self.connections.iter().filter(|it| it.scope.clusters.admits(cluster.as_str()));
        let declared = here.flat_map(Connection::ends).flat_map(super::End::groups);
        declared.chain(self.teams_in(cluster).flat_map(|team| &team.bounds.security_groups))
    }

    /// Whether this cluster's API server is read.
    pub fn reads_kubernetes(&self, cluster: &ClusterName) -> bool {
        self.clusters.matches(cluster.as_str())
            && self.kubernetes.as_ref().is_some_and(|it| it.clusters.admits(cluster.as_str()))
    }

    /// Where `webhooks: open` is written, if it is.
    pub fn opens_webhooks(&self) -> Option<&Origin> {
        self.kubernetes.as_ref()?.opens_webhooks.as_ref()
    }

    /// The kinds of pool that are read from Kubernetes: those that get rules. A policy also judges pools that
    /// get none, so one with `labels` needs them all.
    pub fn node_pool_kinds(&self) -> impl Iterator<Item = PoolKind> {
        let is_judged = self.policies.iter().any(|policy| !policy.scope.labels.is_empty());
        let kinds = PoolKind::ALL.into_iter().filter(|kind| kind.has_node_pools());
        kinds.filter(move |kind| self.kubernetes.is_some() && (is_judged || self.manages(*kind)))
    }

    pub fn scopes(&self) -> impl Iterator<Item = &Scope> {
        let rules = self.rules.iter().map(|rule| &rule.scope);
        rules.chain(self.policies.iter().map(|it| &it.scope)).chain([&self.exclusive.scope])
    }

    pub fn unit_patterns(&self) -> impl Iterator<Item = &Pattern> {
        let accounts = self.accounts.iter().flat_map(|it| [&it.units, &it.exclude_units]);
        accounts.chain(self.scopes().map(|scope| &scope.units)).flat_map(Patterns::iter)
    }

    /// Whether a pass needs the organization's tree.
    pub fn uses_units(&self) -> bool {
        self.unit_patterns().next().is_some()
    }
}
