//! A policy: a check that every permission must pass.

use std::sync::Arc;

use super::Scope;
use crate::model::{Addresses, Direction, Network, Origin, Protocol, Traffic};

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
