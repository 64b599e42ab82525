//! A connection: traffic from one end to another. It expands to an egress rule at the sender and an
//! ingress rule at the receiver.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;

use super::{DeclaredPeer, NamedGroup, Pattern, Patterns, PeerSpec, Rule, Scope};
use crate::model::{Direction, Origin, Peer, Source, Traffic, text};

#[derive(Clone, Debug)]
pub struct Connection {
    /// For a Kubernetes resource this is `NAMESPACE/NAME`. A name from a file cannot contain `/`,
    /// so the two never collide.
    pub name: Arc<str>,
    pub origin: Origin,
    /// At least one of the two ends is [`End::NodeGroups`].
    pub from: End,
    pub to: End,
    /// Sorted, without duplicates, and never empty.
    pub traffic: Vec<Traffic>,
    /// Only the selectors for clusters, regions, accounts and organizational units are set.
    pub scope: Scope,
    pub description: Option<Arc<str>>,
    pub expires: Option<Timestamp>,
    /// `None` if the key is absent. A team's connection then takes the team's `allow_shared`.
    pub allow_shared: Option<bool>,
}

/// One end of a connection. Its list is never empty.
#[derive(Clone, Debug)]
pub enum End {
    /// Names and globs, or the keyword `all`, which is not yet converted to `*`.
    NodeGroups(Patterns),
    SecurityGroups(Vec<NamedGroup>),
    /// Networks, or prefix lists by name.
    Addresses(Vec<DeclaredPeer>),
}

impl Connection {
    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires.is_some_and(|time| time <= now)
    }

    pub fn ends(&self) -> [&End; 2] {
        [&self.from, &self.to]
    }

    /// The end whose security group gets the rule for this direction, and the end that is its peer.
    pub fn holder_and_peer(&self, direction: Direction) -> (&End, &End) {
        match direction {
            Direction::Egress => (&self.from, &self.to),
            Direction::Ingress => (&self.to, &self.from),
        }
    }

    /// Such as `connections/orders/egress` or `team/payments/orders/ingress`.
    pub fn rule_name(&self, source: Source, direction: Direction) -> String {
        format!("{source}/{}/{direction}", self.name)
    }

    /// The egress rule for the sender and the ingress rule for the receiver. An end that consists
    /// of addresses has no security group, so it gets no rule.
    pub fn rules(&self, source: Source, adopt: bool) -> Vec<Rule> {
        let rule = |direction| {
            let (holder, peer) = self.holder_and_peer(direction);
            Some(Rule {
                name: self.rule_name(source, direction).into(),
                origin: self.origin.clone(),
                scope: holder.as_scope(&self.scope)?,
                direction,
                traffic: self.traffic.clone(),
                peers: peer.as_peers(&self.origin),
                description: self.description.clone(),
                allow_shared: self.allow_shared.unwrap_or(false),
                adopt,
                expires: self.expires,
                source,
            })
        };
        Direction::BOTH.into_iter().filter_map(rule).collect()
    }
}

impl End {
    pub fn pools(&self) -> impl Iterator<Item = &Pattern> {
        let patterns = if let Self::NodeGroups(patterns) = self { &patterns.0[..] } else { &[] };
        patterns.iter()
    }

    pub fn groups(&self) -> &[NamedGroup] {
        if let Self::SecurityGroups(groups) = self { groups } else { &[] }
    }

    pub fn addresses(&self) -> &[DeclaredPeer] {
        if let Self::Addresses(peers) = self { peers } else { &[] }
    }

    /// How many names, globs or networks it lists.
    pub fn entry_count(&self) -> usize {
        self.pools().count() + self.groups().len() + self.addresses().len()
    }

    /// The scope of the rule that goes on this end, or `None` if the end gets no rule.
    fn as_scope(&self, scope: &Scope) -> Option<Scope> {
        let scope = scope.clone();
        match self {
            Self::NodeGroups(patterns) if patterns.iter().any(Pattern::is_all) => Some(scope),
            Self::NodeGroups(patterns) => Some(Scope { node_groups: patterns.clone(), ..scope }),
            Self::SecurityGroups(groups) => Some(Scope { groups: groups.clone(), ..scope }),
            Self::Addresses(_) => None,
        }
    }

    fn as_peers(&self, origin: &Origin) -> Vec<DeclaredPeer> {
        let pools = self.pools().map(PeerSpec::from);
        let groups = self.groups().iter().map(PeerSpec::from);
        let declared = |spec| DeclaredPeer { spec, via: [].into(), origin: origin.clone() };
        pools.chain(groups).map(declared).chain(self.addresses().iter().cloned()).collect()
    }
}

impl From<&Pattern> for PeerSpec {
    fn from(pattern: &Pattern) -> Self {
        Self::NodeGroup { pattern: pattern.with_all_as_a_glob(), is_all: pattern.is_all() }
    }
}

impl From<&NamedGroup> for PeerSpec {
    fn from(group: &NamedGroup) -> Self {
        match group {
            NamedGroup::Cluster => Self::ClusterGroup,
            NamedGroup::Id(id) => Self::Fixed { peer: Peer::Group(id.clone()), account: None },
            NamedGroup::Name(name) => Self::GroupName(name.clone()),
        }
    }
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = |peer: &DeclaredPeer| {
            peer.spec.list_name().map_or_else(|| peer.spec.to_string(), Into::into)
        };
        f.write_str(&match self {
            Self::NodeGroups(patterns) => text::list(patterns.iter(), 3),
            Self::SecurityGroups(groups) => text::list(groups, 3),
            Self::Addresses(peers) => text::list(peers.iter().map(address), 3),
        })
    }
}

impl fmt::Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to {} on {}", self.from, self.to, text::list(&self.traffic, 4))
    }
}
