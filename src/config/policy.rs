//! A policy: a check that every permission must pass.

use std::sync::Arc;

use super::Scope;
use crate::model::{Addresses, Direction, Network, Origin, Protocol, Traffic};

/// At least one of `deny`, `allow_only` and `require_description` is set.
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
    /// Whether unclaimed rules that break the policy are removed. If so, `severity` is `Error`.
    pub enforce: bool,
}

/// The networks in a policy's `allow_only`.
#[derive(Clone, Debug)]
pub struct Allowed {
    /// The networks as a list, for messages. Adjacent and overlapping ones are merged.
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

/// Selects permissions by `type`, `protocol` and `ports`. A field that is `None` matches
/// everything.
#[derive(Clone, Debug, Default)]
pub struct TrafficFilter {
    pub direction: Option<Direction>,
    /// Every combination of protocol and ports. Ports without a protocol mean TCP and UDP.
    pub traffic: Option<Vec<Traffic>>,
}

impl TrafficFilter {
    /// The protocols that are meant when `ports` is given without `protocol`.
    pub const PORT_PROTOCOLS: [Protocol; 2] = [Protocol::TCP, Protocol::UDP];

    /// Whether the filter matches any of this traffic.
    pub fn overlaps(&self, direction: Direction, traffic: Traffic) -> bool {
        self.matches(direction, |entry| entry.overlaps(traffic))
    }

    /// Whether one entry of the filter matches all of this traffic.
    pub fn covers(&self, direction: Direction, traffic: Traffic) -> bool {
        self.matches(direction, |entry| entry.covers(traffic))
    }

    fn matches(&self, direction: Direction, is_match: impl Fn(&Traffic) -> bool) -> bool {
        self.direction.is_none_or(|wanted| wanted == direction)
            && self.traffic.as_ref().is_none_or(|entries| entries.iter().any(is_match))
    }
}
