//! Claims: the tags on a rule that say which owners want it. They are nodegate's only state.

use std::fmt;

use super::{ClusterName, Owner, Tags, text};

const PREFIX: &str = "nodegate/";
/// EC2's limit on the length of a tag's key.
const MAX_KEY: usize = 128;

/// The tag key under which one owner claims rules for one cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClaimKey(String);

impl ClaimKey {
    pub fn new(owner: &Owner, cluster: &ClusterName) -> Self {
        let key = format!("{PREFIX}{owner}/{cluster}");
        if key.chars().count() <= MAX_KEY {
            return Self(key);
        }
        let hash = text::fingerprint(&key);
        let kept: String = key.chars().take(MAX_KEY - hash.len() - 1).collect();
        Self(format!("{kept}-{hash}"))
    }

    /// The owner and cluster in a tag's key, if it is a claim's. Of a key that was cut, this gives
    /// the cut name, from which [`ClaimKey::new`] makes the same key again.
    pub fn split(key: &str) -> Option<(&str, &str)> {
        key.strip_prefix(PREFIX)?.split_once('/')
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    Wanted,
    /// Its owner has left, but could not revoke the rule, because another still wanted it.
    Released,
    /// Written in a format that this release does not know. It is left alone.
    Unknown,
}

impl Claim {
    pub const WANTED: &str = "1";
    pub const RELEASED: &str = "0";

    pub fn read(value: &str) -> Self {
        match value {
            Self::WANTED => Self::Wanted,
            Self::RELEASED => Self::Released,
            _ => Self::Unknown,
        }
    }
}

/// All the claims on a rule, as one claimant sees them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Claims {
    pub ours: Option<Claim>,
    /// Some nodegate has a claim on it, of any value.
    pub any: bool,
    /// Another claimant has not released it.
    pub others_want_it: bool,
}

impl Claims {
    pub fn read(tags: &Tags, ours: &ClaimKey) -> Self {
        let mut claims = Self::default();
        for (key, value) in tags.iter().filter(|(key, _)| ClaimKey::split(key).is_some()) {
            claims.any = true;
            if key == ours.0 {
                claims.ours = Some(Claim::read(value));
            } else if Claim::read(value) != Claim::Released {
                claims.others_want_it = true;
            }
        }
        claims
    }
}
