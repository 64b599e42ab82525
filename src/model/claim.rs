//! Claims: the tags on a rule that say who wants it, and until when. They are nodegate's only state.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;

use super::{ClusterName, Owner, Tags, TeamName, text};

const PREFIX: &str = "nodegate/";
/// EC2's limit on the length of a tag's key.
const MAX_KEY: usize = 128;

/// One origin of an owner's rules (not the source of any traffic). Each has a claim key of its own, so a rule's tags say where it came
/// from, and each source can give a rule up without regard to the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// Rules with `node_group`.
    NodeRules,
    /// Rules with `security_group`.
    GroupRules,
    /// `nodegate grant`.
    Grants,
    /// The top-level `connections`.
    Connections,
    /// The ports that `webhooks: open` finds in the cluster.
    Webhooks,
    /// One team's connections, from its files and its namespaces together.
    Team(TeamName),
    /// Enforced policies. They only remove, so no rule ever has this claim. As a source, their removals are
    /// counted and approved apart from those of an edit.
    Policies,
}

impl Source {
    /// Those that claim rules, but for the teams. Each comes with what stands between the owner and the cluster in its key. No cluster's name has a `/`.
    const FIXED: [(Self, &str); 5] = [
        (Self::NodeRules, ""),
        (Self::GroupRules, "group/"),
        (Self::Grants, "grant/"),
        (Self::Connections, "connections/"),
        (Self::Webhooks, "webhooks/"),
    ];

    pub fn team(self) -> Option<TeamName> {
        if let Self::Team(name) = self { Some(name) } else { None }
    }

    /// Whether its rules are the halves of connections.
    pub fn has_connections(self) -> bool {
        matches!(self, Self::Connections | Self::Team(_))
    }

    fn in_key(self) -> String {
        let fixed = Self::FIXED.into_iter().find(|(source, _)| *source == self);
        fixed.map_or_else(|| format!("{self}/"), |(_, text)| text.into())
    }

    fn from_key(middle: &str) -> Option<Self> {
        let fixed = Self::FIXED.into_iter().find(|(_, text)| *text == middle);
        let team = || TeamName::new(middle.strip_prefix("team/")?.strip_suffix('/')?);
        fixed.map(|(source, _)| source).or_else(|| team().map(Self::Team))
    }
}

/// The key or the command that makes its rules.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NodeRules => f.write_str("node_group"),
            Self::GroupRules => f.write_str("security_group"),
            Self::Grants => f.write_str("grant"),
            Self::Connections => f.write_str("connections"),
            Self::Webhooks => f.write_str("webhooks"),
            Self::Team(name) => write!(f, "team/{name}"),
            Self::Policies => f.write_str("policies"),
        }
    }
}

/// The tag key under which one source of one owner claims rules for one cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClaimKey {
    text: Arc<str>,
    source: Source,
}

impl ClaimKey {
    /// A key that is too long for EC2 is cut, and ends in a hash of the whole.
    pub fn new(owner: &Owner, source: Source, cluster: &ClusterName) -> Self {
        let key = format!("{PREFIX}{owner}/{}{cluster}", source.in_key());
        if key.chars().count() <= MAX_KEY {
            return Self { text: key.into(), source };
        }
        let hash = text::fingerprint(&key);
        let kept: String = key.chars().take(MAX_KEY - hash.len() - 1).collect();
        Self { text: format!("{kept}-{hash}").into(), source }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn source(&self) -> Source {
        self.source
    }
}

impl fmt::Display for ClaimKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// What a claim's key says.
#[derive(Clone, Copy, Debug)]
pub struct Claimant<'a> {
    pub key: &'a str,
    pub owner: &'a str,
    /// `None` for a source that only a later release knows.
    pub source: Option<Source>,
    /// If the key was cut, so is this. [`ClaimKey::new`] makes the same key from it again.
    pub cluster: &'a str,
}

impl<'a> Claimant<'a> {
    /// `None` for a tag that is no claim.
    pub fn of(key: &'a str) -> Option<Self> {
        let (owner, rest) = key.strip_prefix(PREFIX)?.split_once('/')?;
        let (middle, cluster) = rest.split_at(rest.rfind('/').map_or(0, |slash| slash + 1));
        Some(Self { key, owner, source: Source::from_key(middle), cluster })
    }

    pub fn is_for(&self, cluster: &ClusterName) -> bool {
        let is_cut_key_for = |source| {
            self.key.len() >= MAX_KEY
                && ClaimKey::new(&Owner::new(self.owner), source, cluster).as_str() == self.key
        };
        self.cluster == cluster.as_str() || self.source.is_some_and(is_cut_key_for)
    }
}

/// What a claim's value says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    Permanent,
    /// Of a rule with `expires`.
    Until(Timestamp),
    /// Made by `grant`: it stands until then, though no file declares it.
    Grant(Timestamp),
    /// Given up, while another claim kept the rule.
    Released,
    /// Written in a format that this release does not know. It is left alone, and keeps its rule.
    Unknown,
}

impl Claim {
    pub fn read(value: &str) -> Self {
        let time = |prefix| value.strip_prefix(prefix)?.parse().ok();
        match (value, time("until:"), time("grant:")) {
            ("1", ..) => Self::Permanent,
            ("0", ..) => Self::Released,
            (_, Some(time), _) => Self::Until(time),
            (_, _, Some(time)) => Self::Grant(time),
            _ => Self::Unknown,
        }
    }

    /// The time that is written on it.
    pub fn end(self) -> Option<Timestamp> {
        if let Self::Until(time) | Self::Grant(time) = self { Some(time) } else { None }
    }

    pub fn is_grant(self) -> bool {
        matches!(self, Self::Grant(_))
    }

    pub fn has_expired(self, now: Timestamp) -> bool {
        self.end().is_some_and(|time| time <= now)
    }

    /// Whether it keeps a rule open.
    pub fn stands(self, now: Timestamp) -> bool {
        self != Self::Released && !self.has_expired(now)
    }

    pub fn outlasts(self, other: Self) -> bool {
        let end = |claim: Self| match claim {
            Self::Released => Timestamp::MIN,
            _ => claim.end().unwrap_or(Timestamp::MAX),
        };
        end(self) > end(other)
    }

    /// In a tie, this one.
    pub fn or_longer(self, other: Self) -> Self {
        if other.outlasts(self) { other } else { self }
    }

    /// In a tie, this one.
    pub fn or_shorter(self, other: Self) -> Self {
        if self.outlasts(other) { other } else { self }
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Permanent => f.write_str("1"),
            Self::Until(time) => write!(f, "until:{time}"),
            Self::Grant(time) => write!(f, "grant:{time}"),
            Self::Released => f.write_str("0"),
            Self::Unknown => f.write_str("?"),
        }
    }
}

impl Tags {
    /// The claims among a rule's tags.
    pub fn claims(&self) -> impl Iterator<Item = (Claimant<'_>, Claim)> {
        self.iter().filter_map(|(key, value)| Some((Claimant::of(key)?, Claim::read(value))))
    }

    /// As it is written, whether or not its time has passed.
    pub fn claim(&self, key: &ClaimKey) -> Option<Claim> {
        self.get(key.as_str()).map(Claim::read)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_tells_its_owner_source_and_cluster_even_when_it_is_cut() {
        let (owner, other) = (Owner::new("o".repeat(32)), ClusterName::new("c".repeat(99)));
        for cluster in ["prod", "group", "grant", &"c".repeat(100)].map(ClusterName::new) {
            let teams = ["team", "group", &"t".repeat(TeamName::LONGEST)];
            let teams = teams.map(|name| Source::Team(TeamName::new(name).unwrap()));
            for source in Source::FIXED.map(|(source, _)| source).into_iter().chain(teams) {
                let key = ClaimKey::new(&owner, source, &cluster);
                let claimant = Claimant::of(key.as_str()).unwrap();
                assert!(key.as_str().len() <= MAX_KEY);
                assert_eq!((claimant.owner, claimant.source), (owner.as_str(), Some(source)));
                assert!(claimant.is_for(&cluster) && !claimant.is_for(&other), "{key}");
                assert_eq!(ClaimKey::new(&owner, source, &ClusterName::new(claimant.cluster)), key);
            }
        }
        let later = Claimant::of("nodegate/platform/tenant/payments/prod").unwrap();
        assert_eq!((later.source, later.cluster), (None, "prod"));
    }
}
