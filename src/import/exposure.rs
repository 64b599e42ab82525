//! Spots rules that open SSH, RDP or all traffic to the whole internet.

use std::collections::BTreeSet;
use std::fmt;

use super::draft::{Body, Peer};
use super::messages::finding;
use crate::model::{Direction, Finding, Network, Protocol, Traffic, text};

/// No organisation has a network wider than a /8. So `0.0.0.0/1`, which is half of the internet,
/// counts as well as `0.0.0.0/0`.
const WIDEST_ALLOCATION: u8 = 8;

const REMOTE_ACCESS: [(Traffic, &str); 2] =
    [(Traffic::tcp(22), "SSH (tcp 22)"), (Traffic::tcp(3389), "RDP (tcp 3389)")];

/// What a rule opens, and to which networks.
pub struct Exposure {
    services: String,
    networks: Vec<Network>,
}

impl Exposure {
    /// Egress does not count, because every new security group allows all of it.
    pub fn new(
        direction: Direction,
        traffic: &BTreeSet<Traffic>,
        networks: impl IntoIterator<Item = Network>,
    ) -> Option<Self> {
        let is_internet = |network: &Network| {
            network.get().prefix_len() < WIDEST_ALLOCATION && network.is_public()
        };
        let networks: Vec<_> = networks.into_iter().filter(is_internet).collect();
        if direction == Direction::Egress || networks.is_empty() {
            return None;
        }
        let mut services = Vec::new();
        if traffic.iter().any(|traffic| traffic.protocol() == Protocol::All) {
            services.push("all traffic");
        } else {
            for (port, name) in REMOTE_ACCESS {
                if traffic.iter().any(|traffic| traffic.covers(port)) {
                    services.push(name);
                }
            }
        }
        (!services.is_empty()).then(|| Self { services: services.join(" and "), networks })
    }

    pub fn of(rule: &Body) -> Option<Self> {
        let networks = rule.peers.iter().filter_map(|peer| match peer {
            Peer::Network(network) => Some(*network),
            _ => None,
        });
        Self::new(rule.direction, &rule.traffic, networks)
    }

    /// The warning for a rule of the result. `target` says which nodes or group it applies to.
    pub fn imported(&self, name: &str, target: &str) -> Finding {
        finding(format!(
            "rule `{name}` {self} on {target}. It is imported, so nodegate will keep \
             it open"
        ))
        .fix(
            "if that is not intended, let nodegate adopt the rule, and then narrow \
             or delete it in the configuration",
        )
    }

    /// The warning for a rule that stays with its current tool.
    pub fn not_imported(&self, rule: &str) -> Finding {
        finding(format!("{rule} {self}. It is not imported, so nodegate will not close it"))
            .fix("if that is not intended, narrow or delete the rule in the tool that manages it")
    }
}

impl fmt::Display for Exposure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "opens {} to the internet ({})", self.services, text::list(&self.networks, 3))
    }
}
