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
    /// If this is empty, nodegate uses the region that the AWS SDK finds.
    pub regions: Vec<Region>,
    pub interval: Duration,
    pub paused: Patterns,
    /// Sorted by name. This includes the rules generated from the top-level `connections`, but not
    /// the teams' rules.
    pub rules: Vec<Rule>,
    /// Sorted by name.
    pub connections: Vec<Connection>,
    /// Sorted by name.
    pub teams: Vec<Team>,
    pub sets: Arc<SetMembers>,
    /// The tag keys whose value says which node group a security group belongs to.
    pub discovery_tags: Vec<String>,
    /// The kinds of node group to manage, or `None` if `discovery.nodes` is not set.
    pub discovery_nodes: Option<BTreeSet<PoolKind>>,
    /// If this is `None`, nodegate never calls a cluster's API server.
    pub kubernetes: Option<Kubernetes>,
    pub exclusive: Exclusive,
    pub limits: Limits,
    pub approve: Vec<String>,
    /// Sorted by name.
    pub policies: Vec<Policy>,
    pub accounts: Option<Accounts>,
    pub attach: bool,
    /// A hash of the files' content, as 12 hex digits. Comments, layout, `x-` keys and the teams'
    /// own files do not affect it.
    pub digest: String,
}

impl Config {
    /// Whether both configurations select the same accounts and regions.
    pub fn selects_the_same_targets(&self, other: &Self) -> bool {
        // Patterns are compared as text, because `==` would also compare their line numbers.
        let texts =
            |patterns: &Patterns| patterns.iter().map(ToString::to_string).collect::<Vec<_>>();
        let selected_accounts = |config: &Self| {
            let Accounts { ids, exclude_ids, units, exclude_units, .. } =
                config.accounts.as_ref()?;
            Some((ids.clone(), exclude_ids.clone(), texts(units), texts(exclude_units)))
        };
        self.regions == other.regions && selected_accounts(self) == selected_accounts(other)
    }

    /// The rules that have not expired.
    pub fn current_rules(&self, now: Timestamp) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(move |rule| !rule.has_expired(now))
    }

    /// Whether node groups of this kind get rules. By default only managed node groups do, so that
    /// upgrading nodegate never opens ports on more nodes.
    pub fn manages(&self, kind: PoolKind) -> bool {
        match &self.discovery_nodes {
            Some(kinds) => kinds.contains(&kind),
            None => kind == PoolKind::ManagedNodeGroup,
        }
    }

    pub fn managed_kinds(&self) -> impl Iterator<Item = PoolKind> {
        PoolKind::ALL.into_iter().filter(|kind| self.manages(*kind))
    }

    /// The same settings with `rule` as the only rule. `grant` uses this so that it opens nothing
    /// else, not even webhook ports.
    pub fn with_only_rule(mut self, rule: Rule) -> Self {
        if let Some(kubernetes) = &mut self.kubernetes {
            kubernetes.opens_webhooks = None;
        }
        Self { rules: vec![rule], ..self.without_declarations() }
    }

    /// The same settings, without any rules, connections or teams.
    pub fn without_declarations(self) -> Self {
        Self { rules: Vec::new(), connections: Vec::new(), teams: Vec::new(), ..self }
    }

    pub fn team(&self, name: TeamName) -> Option<&Team> {
        self.teams.iter().find(|team| team.name == name)
    }

    pub fn teams_in(&self, cluster: &ClusterName) -> impl Iterator<Item = &Team> {
        self.teams.iter().filter(move |team| team.is_in(cluster))
    }

    /// Whether any team declares its connections as Kubernetes resources.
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

    /// The peers of every rule, and the peers that the teams are allowed to name.
    pub fn possible_peers(&self) -> impl Iterator<Item = &PeerSpec> {
        let of_rules = self.rules.iter().flat_map(|rule| &rule.peers).map(|peer| &peer.spec);
        of_rules.chain(self.teams.iter().flat_map(|team| &team.possible_peers))
    }

    /// The security groups that a connection in this cluster names as an end, or that a team is
    /// allowed to name as one.
    pub fn possible_group_ends(&self, cluster: &ClusterName) -> impl Iterator<Item = &NamedGroup> {
        let in_cluster = self
            .connections
            .iter()
            .filter(|connection| connection.scope.clusters.admits(cluster.as_str()));
        let declared = in_cluster.flat_map(Connection::ends).flat_map(super::End::groups);
        declared.chain(self.teams_in(cluster).flat_map(|team| &team.bounds.security_groups))
    }

    /// Whether nodegate reads this cluster's API server.
    pub fn reads_kubernetes(&self, cluster: &ClusterName) -> bool {
        self.clusters.matches(cluster.as_str())
            && self
                .kubernetes
                .as_ref()
                .is_some_and(|section| section.clusters.admits(cluster.as_str()))
    }

    /// The file and line of `webhooks: open`, or `None` if that is not set.
    pub fn opens_webhooks(&self) -> Option<&Origin> {
        self.kubernetes.as_ref()?.opens_webhooks.as_ref()
    }

    /// The kinds of node group whose `NodePool` resources nodegate reads. These are normally just
    /// the managed kinds. Policies also apply to unmanaged node groups, so a policy that selects by
    /// `labels` needs every kind.
    pub fn node_pool_kinds(&self) -> impl Iterator<Item = PoolKind> {
        let policy_needs_labels =
            self.policies.iter().any(|policy| !policy.scope.labels.is_empty());
        let kinds = PoolKind::ALL.into_iter().filter(|kind| kind.has_node_pools());
        kinds.filter(move |kind| {
            self.kubernetes.is_some() && (policy_needs_labels || self.manages(*kind))
        })
    }

    pub fn scopes(&self) -> impl Iterator<Item = &Scope> {
        let rules = self.rules.iter().map(|rule| &rule.scope);
        rules.chain(self.policies.iter().map(|policy| &policy.scope)).chain([&self.exclusive.scope])
    }

    pub fn unit_patterns(&self) -> impl Iterator<Item = &Pattern> {
        let accounts =
            self.accounts.iter().flat_map(|accounts| [&accounts.units, &accounts.exclude_units]);
        accounts.chain(self.scopes().map(|scope| &scope.units)).flat_map(Patterns::iter)
    }

    /// Whether anything selects by organizational unit, so that a pass must read AWS Organizations.
    pub fn uses_units(&self) -> bool {
        self.unit_patterns().next().is_some()
    }
}
