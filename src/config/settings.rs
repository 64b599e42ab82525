//! The `kubernetes`, `exclusive`, `limits` and `accounts` sections.

use std::time::Duration;

use super::{Patterns, Scope, TrafficFilter};
use crate::model::{AccountId, Origin, Peer};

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
