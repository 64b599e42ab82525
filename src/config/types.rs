//! A configuration that has passed every check.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{Connection, NamedGroup, Pattern, Patterns, Scope, SetMembers, Team};
use crate::model::{
    AccountId, Addresses, Claim, ClusterName, Direction, Findings, GrantNote, Network, Origin,
    Owner, Peer, Permission, PoolKind, Protocol, Region, Source, TeamName, Traffic,
};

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

#[derive(Clone, Debug)]
pub struct Kubernetes {
    /// Empty for every selected cluster.
    pub clusters: Patterns,
    /// Where `webhooks: open` is written. `None` for `guard`.
    pub opens_webhooks: Option<Origin>,
}

impl Kubernetes {
    /// Begins the names of the rules that `webhooks: open` makes.
    pub const RULE_PREFIX: &str = "webhooks/";
}

/// Stands for every combination of its traffic and its peers.
#[derive(Clone, Debug)]
pub struct Rule {
    pub name: Arc<str>,
    pub origin: Origin,
    pub scope: Scope,
    pub direction: Direction,
    /// Never empty; sorted, without repeats.
    pub traffic: Vec<Traffic>,
    /// Never empty; sets are opened, and there are no repeats.
    pub peers: Vec<DeclaredPeer>,
    /// Never empty.
    pub description: Option<Arc<str>>,
    /// The rule may reach more machines than it names: it may go on a shared group, even if that opens the
    /// API server, and a `security_group` rule or a connection may admit one in place of a pool.
    pub allow_shared: bool,
    /// The top-level default is already applied.
    pub adopt: bool,
    pub expires: Option<Timestamp>,
    pub source: Source,
}

impl Rule {
    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires.is_some_and(|time| time <= now)
    }

    /// Whether it has a permission's direction, and overlaps it in protocol and ports. A live rule like
    /// that may be this rule's old form. That is a guess, so it may only ever hold a removal.
    pub fn overlaps(&self, permission: &Permission) -> bool {
        self.direction == permission.direction
            && self.traffic.iter().any(|it| it.overlaps(permission.traffic))
    }

    /// Whether this could be exactly one of its permissions, without asking AWS. A peer that has to be
    /// looked up may be any group or prefix list.
    pub fn may_declare(&self, permission: &Permission) -> bool {
        let may_be = |peer: &DeclaredPeer| match peer.spec.fixed() {
            Some(fixed) => *fixed == permission.peer,
            None => !matches!(permission.peer, Peer::Network(_)),
        };
        self.direction == permission.direction
            && self.traffic.contains(&permission.traffic)
            && self.peers.iter().any(may_be)
    }

    /// Whether it would let its peers reach the API server if it went on a group that the control plane
    /// carries, without the configuration having asked for that.
    pub fn may_open_api_server(&self, traffic: Traffic) -> bool {
        self.direction == Direction::Ingress
            && traffic.covers(Traffic::tcp(443))
            && self.scope.groups.is_empty()
            // A team's `allow_shared` is for nodes. Only `security_groups: [cluster]` gives it the API server.
            && (!self.allow_shared || self.source.team().is_some())
    }

    /// The claim that it puts on its rules.
    pub fn claim(&self) -> Claim {
        let timed = if self.source == Source::Grants { Claim::Grant } else { Claim::Until };
        self.expires.map_or(Claim::Permanent, timed)
    }

    /// What `require_description` goes by. A grant's description always names its caller, so only its reason counts.
    pub fn stated_purpose(&self) -> Option<&str> {
        let description = self.description.as_deref();
        if self.source == Source::Grants {
            GrantNote::read(description).reason
        } else {
            description
        }
    }

    /// A keeper's consent is to admit the cluster. So a rule for an outside group may have no network, prefix list
    /// or `self` as its peer.
    pub fn peer_that_no_outside_group_admits(&self) -> Option<&PeerSpec> {
        let mut peers = self.peers.iter().map(|peer| &peer.spec);
        let peer = peers.find(|peer| !peer.is_a_group() || matches!(peer, PeerSpec::Holder));
        peer.filter(|_| self.scope.names_outside_groups())
    }

    /// Whether a shared group may stand for a node group that this peer names.
    pub fn may_share_peer(&self, peer: &PeerSpec) -> bool {
        let may_admit_more = self.source.has_connections() || !self.scope.groups.is_empty();
        matches!(peer, PeerSpec::NodeGroup { is_all, .. } if *is_all || (self.allow_shared && may_admit_more))
    }

    /// The names and globs in `source_node_group`.
    pub fn peer_pools(&self) -> impl Iterator<Item = &Pattern> {
        self.peers.iter().filter_map(|peer| match &peer.spec {
            PeerSpec::NodeGroup { pattern, .. } => Some(pattern),
            _ => None,
        })
    }

    /// How many permissions it stands for, if each peer that is looked up is one group.
    pub fn permission_count(&self) -> usize {
        self.traffic.len() * self.peers.len()
    }

    /// What messages about the files call it, such as `rules.ssh`.
    pub fn path(&self) -> String {
        let section = if self.source.has_connections() { "" } else { "rules." };
        format!("{section}{}", self.name)
    }

    /// The way back to where a peer was written: `rules.ssh → $admins → $vpn (network.yaml:4)`.
    pub fn chain(&self, peer: &DeclaredPeer) -> String {
        if self.source == Source::Webhooks {
            let services = self.description.as_deref().unwrap_or_default();
            return format!("`webhooks: open` ({}), {services}", self.origin);
        }
        let sets: Vec<String> = peer.via.iter().map(|set| format!(" → ${set}")).collect();
        format!("{}{} ({})", self.path(), sets.concat(), peer.origin)
    }
}

#[derive(Clone, Debug)]
pub struct DeclaredPeer {
    pub spec: PeerSpec,
    /// The sets that it came through, outermost first, without the `$`.
    pub via: Arc<[Arc<str>]>,
    /// Where the value itself stands.
    pub origin: Origin,
}

#[derive(Clone, Debug)]
pub enum PeerSpec {
    /// A network, prefix list or group id. `account` is from the form `ACCOUNT/sg-…`.
    Fixed {
        peer: Peer,
        account: Option<AccountId>,
    },
    GroupName(String),
    /// `is_all` tells `all` from a glob that matches as much.
    NodeGroup {
        pattern: Pattern,
        is_all: bool,
    },
    /// `self`: the group that holds the rule.
    Holder,
    ClusterGroup,
    ControlPlane,
    ListName(String),
}

impl PeerSpec {
    pub fn is_a_group(&self) -> bool {
        self.list_name().is_none() && self.fixed().is_none_or(|peer| peer.group().is_some())
    }

    pub fn list_name(&self) -> Option<&str> {
        if let Self::ListName(name) = self { Some(name) } else { None }
    }

    /// The peer, if it is known without asking AWS.
    pub fn fixed(&self) -> Option<&Peer> {
        match self {
            Self::Fixed { peer, .. } => Some(peer),
            _ => None,
        }
    }
}

impl fmt::Display for PeerSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed { peer, account: None } => peer.fmt(f),
            Self::Fixed { peer, account: Some(account) } => write!(f, "{account}/{peer}"),
            Self::GroupName(name) => write!(f, "the group named {name}"),
            Self::NodeGroup { pattern, .. } => write!(f, "node group {pattern}"),
            Self::Holder => f.write_str("self"),
            Self::ControlPlane => f.write_str("the control plane"),
            Self::ListName(name) => write!(f, "the prefix list named {name}"),
            Self::ClusterGroup => f.write_str("the cluster security group"),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Exclusive {
    pub ingress: bool,
    pub egress: bool,
    pub shared: bool,
    pub scope: Scope,
    pub keep: Vec<Keep>,
}

/// Describes rules that exclusive mode and enforced policies spare. It has at least one key.
#[derive(Clone, Debug)]
pub struct Keep {
    pub description: Option<super::Pattern>,
    pub traffic: TrafficFilter,
    /// Empty for any peer.
    pub peers: Vec<Peer>,
}

/// Picks permissions by `type`, `protocol` and `ports`. An absent key picks everything.
#[derive(Clone, Debug, Default)]
pub struct TrafficFilter {
    pub direction: Option<Direction>,
    /// Every combination of protocol and ports. Ports without a protocol mean TCP and UDP.
    pub traffic: Option<Vec<Traffic>>,
}

impl TrafficFilter {
    /// The protocols that `ports` alone stands for.
    pub const PORT_PROTOCOLS: [Protocol; 2] = [Protocol::TCP, Protocol::UDP];

    /// Whether the filter picks any of this traffic.
    pub fn overlaps(&self, direction: Direction, traffic: Traffic) -> bool {
        self.test(direction, |ours| ours.overlaps(traffic))
    }

    /// Whether one entry of the filter picks all of this traffic.
    pub fn covers(&self, direction: Direction, traffic: Traffic) -> bool {
        self.test(direction, |ours| ours.covers(traffic))
    }

    fn test(&self, direction: Direction, test: impl Fn(&Traffic) -> bool) -> bool {
        self.direction.is_none_or(|ours| ours == direction)
            && self.traffic.as_ref().is_none_or(|ours| ours.iter().any(test))
    }
}

#[derive(Clone, Debug)]
pub struct Limits {
    pub max_revokes: usize,
    /// From 0 to 1.
    pub max_revoke_share: f64,
    pub protect_egress: bool,
    pub protect_lifelines: bool,
    pub max_grant: Duration,
    pub rules_per_group: usize,
    /// The last slots of each group, which teams do not use.
    pub reserve: usize,
    /// A factor on EC2's published request rates; above zero.
    pub api_rate: f64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            // More than an everyday edit takes from one group, and less than a full set of rules.
            max_revokes: 10,
            // An edit that replaces every rule adds as many as it removes, and so passes.
            max_revoke_share: 0.5,
            protect_egress: true,
            protect_lifelines: true,
            max_grant: Duration::from_hours(24),
            // EC2's default quota.
            rules_per_group: 60,
            // Room for a few grants during an incident.
            reserve: 5,
            api_rate: 1.0,
        }
    }
}

/// It has at least one of `deny`, `allow_only` and `require_description`.
#[derive(Clone, Debug)]
pub struct Policy {
    pub name: Arc<str>,
    pub origin: Origin,
    pub scope: Scope,
    pub traffic: TrafficFilter,
    pub deny: bool,
    pub allow_only: Option<Allowed>,
    pub require_description: bool,
    pub severity: Severity,
    /// It also removes the unclaimed rules that break it. Its severity is then `Error`.
    pub enforce: bool,
}

#[derive(Clone, Debug)]
pub struct Allowed {
    /// As they were written.
    pub networks: Vec<Network>,
    pub addresses: Addresses,
}

impl From<Vec<Network>> for Allowed {
    fn from(networks: Vec<Network>) -> Self {
        Self { addresses: networks.iter().copied().collect(), networks }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warn,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warn => "warn",
        }
    }
}

/// It has `ids`, `organizational_units` or both.
#[derive(Clone, Debug)]
pub struct Accounts {
    /// The role's name, with its IAM path if it has one.
    pub role: String,
    pub external_id: Option<String>,
    pub ids: Vec<AccountId>,
    /// Paths, globs or ids.
    pub units: Patterns,
    pub exclude_ids: Vec<AccountId>,
    pub exclude_units: Patterns,
}
