//! A declared rule and its peers.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;

use super::{Pattern, Scope};
use crate::model::{
    AccountId, Claim, Direction, GrantNote, Origin, Peer, Permission, Source, Traffic,
};

/// A rule as it is declared. It expands to one permission for each combination of its traffic and
/// its peers.
#[derive(Clone, Debug)]
pub struct Rule {
    pub name: Arc<str>,
    pub origin: Origin,
    pub scope: Scope,
    pub direction: Direction,
    /// Sorted, without duplicates, and never empty.
    pub traffic: Vec<Traffic>,
    /// Sets are already expanded. There are no duplicates, and the list is never empty.
    pub peers: Vec<DeclaredPeer>,
    /// An empty description is stored as `None`.
    pub description: Option<Arc<str>>,
    /// Lets the rule reach more machines than it names. It may then go on a shared group, even one
    /// that the control plane uses. A `security_group` rule or a connection may also use a shared
    /// group as its peer, in place of a node group.
    pub allow_shared: bool,
    /// The rule's own `adopt`, or else the top-level one.
    pub adopt: bool,
    pub expires: Option<Timestamp>,
    /// What declared the rule. This is recorded in its claim.
    pub source: Source,
}

impl Rule {
    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires.is_some_and(|time| time <= now)
    }

    /// Whether this rule has the permission's direction and overlaps its protocol and ports. If so,
    /// the permission may be an earlier version of this rule. That is only a guess, so use it to
    /// hold a removal and never to cause one.
    pub fn overlaps(&self, permission: &Permission) -> bool {
        self.direction == permission.direction
            && self.traffic.iter().any(|traffic| traffic.overlaps(permission.traffic))
    }

    /// Whether this rule could expand to exactly this permission, as far as can be told without
    /// AWS. A peer that must be looked up is assumed to match any security group or prefix list.
    pub fn may_declare(&self, permission: &Permission) -> bool {
        let may_match = |peer: &DeclaredPeer| match peer.spec.fixed() {
            Some(fixed) => *fixed == permission.peer,
            None => !matches!(permission.peer, Peer::Network(_)),
        };
        self.direction == permission.direction
            && self.traffic.contains(&permission.traffic)
            && self.peers.iter().any(may_match)
    }

    /// Whether this rule would open the API server to its peers unintentionally, if it went on a
    /// security group that the control plane uses.
    pub fn may_open_api_server(&self, traffic: Traffic) -> bool {
        self.direction == Direction::Ingress
            && traffic.covers(Traffic::tcp(443))
            && self.scope.groups.is_empty()
            // A team's `allow_shared` only covers nodes. To reach the API server, a team needs
            // `security_groups: [cluster]`.
            && (!self.allow_shared || self.source.team().is_some())
    }

    /// The claim with which this rule's EC2 rules are tagged.
    pub fn claim(&self) -> Claim {
        match self.expires {
            None => Claim::Permanent,
            Some(time) if self.source == Source::Grants => Claim::Grant(time),
            Some(time) => Claim::Until(time),
        }
    }

    /// The text that a `require_description` policy checks. A grant always has a description, which
    /// names who made it, so only its `--reason` counts.
    pub fn description_for_policies(&self) -> Option<&str> {
        let description = self.description.as_deref();
        if self.source == Source::Grants {
            GrantNote::read(description).reason
        } else {
            description
        }
    }

    /// The first peer that is not allowed because the rule goes on an outside group. The owner of
    /// such a group has only agreed to let the cluster in, so networks, prefix lists and `self` are
    /// refused.
    pub fn peer_forbidden_on_outside_group(&self) -> Option<&PeerSpec> {
        if !self.scope.names_outside_groups() {
            return None;
        }
        let mut peers = self.peers.iter().map(|peer| &peer.spec);
        peers.find(|peer| !peer.is_a_group() || matches!(peer, PeerSpec::SelfGroup))
    }

    /// Whether a shared group may be used as the peer, for a node group that has no security group
    /// of its own.
    pub fn may_share_peer(&self, peer: &PeerSpec) -> bool {
        let PeerSpec::NodeGroup { is_all, .. } = peer else { return false };
        // On a rule for node groups, `allow_shared` only says where the rule itself may go.
        let flag_covers_peers = self.source.has_connections() || !self.scope.groups.is_empty();
        *is_all || (self.allow_shared && flag_covers_peers)
    }

    /// The names and globs in `source_node_group`.
    pub fn peer_node_groups(&self) -> impl Iterator<Item = &Pattern> {
        self.peers.iter().filter_map(|peer| match &peer.spec {
            PeerSpec::NodeGroup { pattern, .. } => Some(pattern),
            _ => None,
        })
    }

    /// How many permissions the rule expands to, assuming that each looked-up peer is one group.
    pub fn permission_count(&self) -> usize {
        self.traffic.len() * self.peers.len()
    }

    /// The rule's name in messages about the configuration, such as `rules.ssh`.
    pub fn path(&self) -> String {
        let section = if self.source.has_connections() { "" } else { "rules." };
        format!("{section}{}", self.name)
    }

    /// Traces a peer to where it was written: `rules.ssh → $admins → $vpn (network.yaml:4)`.
    pub fn trace_peer(&self, peer: &DeclaredPeer) -> String {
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
    /// The names of the sets through which the peer was included, outermost first, without the `$`.
    pub via: Arc<[Arc<str>]>,
    /// Where the value itself is written, which may be inside a set.
    pub origin: Origin,
}

/// A peer as it is written. Every variant but `Fixed` must be looked up in AWS.
#[derive(Clone, Debug)]
pub enum PeerSpec {
    /// A network, prefix list or group id. `account` is from the form `ACCOUNT/sg-…`.
    Fixed {
        peer: Peer,
        account: Option<AccountId>,
    },
    GroupName(String),
    /// `is_all` is true for the keyword `all`, and false for the glob `*`.
    NodeGroup {
        pattern: Pattern,
        is_all: bool,
    },
    /// `self`: the group that holds the rule.
    SelfGroup,
    ClusterGroup,
    ControlPlane,
    PrefixListName(String),
}

impl PeerSpec {
    pub fn is_a_group(&self) -> bool {
        match self {
            Self::Fixed { peer, .. } => peer.group().is_some(),
            Self::PrefixListName(_) => false,
            _ => true,
        }
    }

    pub fn list_name(&self) -> Option<&str> {
        if let Self::PrefixListName(name) = self { Some(name) } else { None }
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
            Self::SelfGroup => f.write_str("self"),
            Self::ControlPlane => f.write_str("the control plane"),
            Self::PrefixListName(name) => write!(f, "the prefix list named {name}"),
            Self::ClusterGroup => f.write_str("the cluster security group"),
        }
    }
}
