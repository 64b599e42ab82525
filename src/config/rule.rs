//! A declared rule and its peers.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;

use super::{Pattern, Scope};
use crate::model::{
    AccountId, Claim, Direction, GrantNote, Origin, Peer, Permission, Source, Traffic,
};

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
