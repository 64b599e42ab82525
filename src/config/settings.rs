//! The `kubernetes`, `exclusive`, `limits` and `accounts` sections.

use std::time::Duration;

use wildmatch::WildMatch;

use super::{Patterns, Scope, TrafficFilter};
use crate::model::{AccountId, Origin, Peer};

#[derive(Clone, Debug)]
pub struct Kubernetes {
    /// If this is empty, every managed cluster is read.
    pub clusters: Patterns,
    /// The file and line of `webhooks: open`, or `None` for `webhooks: guard`.
    pub opens_webhooks: Option<Origin>,
}

impl Kubernetes {
    /// The prefix of the names of the rules that `webhooks: open` generates.
    pub const RULE_PREFIX: &str = "webhooks/";
}

/// Where nodegate also removes rules that nobody has claimed.
#[derive(Clone, Debug, Default)]
pub struct Exclusive {
    pub ingress: bool,
    pub egress: bool,
    pub shared: bool,
    pub scope: Scope,
    pub keep: Vec<Keep>,
}

/// An entry of `exclusive.keep`: live rules that neither exclusive mode nor an enforced policy
/// removes. It has at least one condition.
#[derive(Clone, Debug)]
pub struct Keep {
    pub description: Option<WildMatch>,
    pub traffic: TrafficFilter,
    /// If this is empty, any peer matches.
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
    /// How many rules of each security group's quota the teams must leave free.
    pub reserve: usize,
    /// Multiplies EC2's published request rates. It is above zero.
    pub api_rate: f64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            // This is more than an everyday edit removes from one group, and fewer than a typical
            // group holds.
            max_revokes: 10,
            // The new rules are added first. So an edit that replaces every rule removes exactly
            // half, and needs no approval.
            max_revoke_share: 0.5,
            protect_egress: true,
            protect_lifelines: true,
            // A grant is for one incident. Access for longer than a day belongs in the
            // configuration.
            max_grant: Duration::from_hours(24),
            // EC2's default quota.
            rules_per_group: 60,
            // This leaves room for a few grants during an incident.
            reserve: 5,
            api_rate: 1.0,
        }
    }
}

/// The `accounts` section. At least one of `ids` and `units` is not empty.
#[derive(Clone, Debug)]
pub struct Accounts {
    /// The role's name, with its IAM path if it has one.
    pub role: String,
    pub external_id: Option<String>,
    pub ids: Vec<AccountId>,
    /// Organizational units, as paths, globs or ids.
    pub units: Patterns,
    pub exclude_ids: Vec<AccountId>,
    pub exclude_units: Patterns,
}
