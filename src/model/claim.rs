//! Claims: the tags on a rule that say which owners want it. They are nodegate's only state.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;

use super::{ClusterName, Owner, Tags, text};

const PREFIX: &str = "nodegate/";
/// Before the cluster, in a second key. No cluster's name has a `/`.
const SECOND: &str = "grant/";
/// EC2's limit on the length of a tag's key.
const MAX_KEY: usize = 128;

/// The tag key under which one owner claims rules for one cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClaimKey(Arc<str>);

impl ClaimKey {
    pub fn new(owner: &Owner, cluster: &ClusterName) -> Self {
        Self::fitted(&format!("{PREFIX}{owner}/{cluster}"))
    }

    /// Holds a grant on a rule that is declared too, so that each can end without the other.
    pub fn second(owner: &Owner, cluster: &ClusterName) -> Self {
        Self::fitted(&format!("{PREFIX}{owner}/{SECOND}{cluster}"))
    }

    fn fitted(key: &str) -> Self {
        if key.chars().count() <= MAX_KEY {
            return Self(key.into());
        }
        let hash = text::fingerprint(key);
        let kept: String = key.chars().take(MAX_KEY - hash.len() - 1).collect();
        Self(format!("{kept}-{hash}").into())
    }

    /// The owner and cluster in a tag's key, if it is a claim's. Of a key that was cut, this gives
    /// the cut name, from which [`ClaimKey::new`] makes the same key again.
    pub fn split(key: &str) -> Option<(&str, &str)> {
        let (owner, cluster) = key.strip_prefix(PREFIX)?.split_once('/')?;
        Some((owner, cluster.strip_prefix(SECOND).unwrap_or(cluster)))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ClaimKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What a claim's value says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    Wanted,
    /// Wanted until then, as a rule with `expires` is.
    Until(Timestamp),
    /// The same, made by `grant`: it stands though no file declares it.
    Grant(Timestamp),
    /// Its owner has left, but could not revoke the rule, because another still wanted it.
    Released,
    /// Written in a format that this release does not know. It is left alone.
    Unknown,
}

impl Claim {
    pub fn read(value: &str) -> Self {
        let time = |prefix| value.strip_prefix(prefix)?.parse().ok();
        match (value, time("until:"), time("grant:")) {
            ("1", ..) => Self::Wanted,
            ("0", ..) => Self::Released,
            (_, Some(time), _) => Self::Until(time),
            (_, _, Some(time)) => Self::Grant(time),
            _ => Self::Unknown,
        }
    }

    pub fn end(self) -> Option<Timestamp> {
        if let Self::Until(time) | Self::Grant(time) = self { Some(time) } else { None }
    }

    pub fn has_lapsed(self, now: Timestamp) -> bool {
        self.end().is_some_and(|time| time <= now)
    }

    /// Whether it keeps a rule open.
    pub fn stands(self, now: Timestamp) -> bool {
        self != Self::Released && !self.has_lapsed(now)
    }

    /// Of two standing claims, the one that lasts longer; in a tie, this one.
    pub fn or_longer(self, other: Self) -> Self {
        let end = |it: Self| it.end().unwrap_or(Timestamp::MAX);
        if end(other) > end(self) { other } else { self }
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Wanted => f.write_str("1"),
            Self::Until(time) => write!(f, "until:{time}"),
            Self::Grant(time) => write!(f, "grant:{time}"),
            Self::Released => f.write_str("0"),
            Self::Unknown => f.write_str("?"),
        }
    }
}

impl Tags {
    /// The claims among a rule's tags, each with its key.
    pub fn claims(&self) -> impl Iterator<Item = (&str, Claim)> {
        let claims = self.iter().filter(|(key, _)| ClaimKey::split(key).is_some());
        claims.map(|(key, value)| (key, Claim::read(value)))
    }

    /// As it is written, whether or not its time has passed.
    pub fn claim(&self, key: &ClaimKey) -> Option<Claim> {
        self.get(key.as_str()).map(Claim::read)
    }
}

/// All the claims on a rule, as one claimant sees them at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Claims {
    /// One that has lapsed reads as released.
    pub ours: Option<Claim>,
    /// Some nodegate has a claim on it, of any value.
    pub any: bool,
    /// Another claimant's claim stands.
    pub others_want_it: bool,
    /// No claim stands, and at least one ran out.
    pub has_lapsed: bool,
}

impl Claims {
    /// `is_void` picks the keys of others' claims that count for nothing.
    pub fn read(
        tags: &Tags,
        ours: &ClaimKey,
        now: Timestamp,
        is_void: impl Fn(&str) -> bool,
    ) -> Self {
        let mut claims = Self::default();
        for (key, claim) in tags.claims() {
            claims.any = true;
            claims.has_lapsed |= claim.has_lapsed(now);
            if key == ours.as_str() {
                claims.ours = Some(if claim.stands(now) { claim } else { Claim::Released });
            } else {
                claims.others_want_it |= claim.stands(now) && !is_void(key);
            }
        }
        claims.has_lapsed &=
            !claims.others_want_it && claims.ours.is_none_or(|it| it == Claim::Released);
        claims
    }
}
