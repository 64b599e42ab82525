//! The traffic that a cluster lives on. `docs/reference/guards.md` has the same table.

use crate::model::{Direction, Peer, Permission, Traffic};
use crate::plan::guard::traffic_diff::Sides;
use crate::reach::Role;

const HTTPS: Traffic = Traffic::tcp(443);
pub const KUBELET: Traffic = Traffic::tcp(10250);
pub const DNS: [Traffic; 2] = [Traffic::tcp(53), Traffic::udp(53)];
/// The ports on which every cluster lives.
pub const VITAL_PORTS: [Traffic; 4] = [HTTPS, KUBELET, DNS[0], DNS[1]];
/// VXLAN by its standard port and by Linux's, Geneve, and the two of `WireGuard` in Calico and Cilium.
pub const OVERLAY_PORTS: [Traffic; 5] = [
    Traffic::udp(4789),
    Traffic::udp(8472),
    Traffic::udp(6081),
    Traffic::udp(51820),
    Traffic::udp(51871),
];

/// It counts only as far as it passes now.
pub struct Lifeline {
    pub from: fn(&Role) -> bool,
    pub to: fn(&Role) -> bool,
    pub on: &'static [Traffic],
    /// Only traffic that passes by such rules counts. The role is the receiver's.
    pub through: fn(&Permission, &Role) -> bool,
    pub sides: Sides,
    /// With a direction, it is guarded only against the removal of unclaimed rules in that direction.
    /// Nobody has named those rules, so nobody has thought about what relies on them.
    pub only_for_unclaimed_rules: Option<Direction>,
}

const fn row(from: fn(&Role) -> bool, to: fn(&Role) -> bool, on: &'static [Traffic]) -> Lifeline {
    Lifeline {
        from,
        to,
        on,
        through: |_, _| true,
        sides: Sides::Both,
        only_for_unclaimed_rules: None,
    }
}

const fn unclaimed(
    direction: Direction,
    from: fn(&Role) -> bool,
    to: fn(&Role) -> bool,
) -> Lifeline {
    Lifeline { only_for_unclaimed_rules: Some(direction), ..row(from, to, &[Traffic::ALL]) }
}

macro_rules! is {
    ($($role:ident)|+) => {
        |role| matches!(role, $(Role::$role { .. })|+)
    };
}

pub const LIFELINES: [Lifeline; 17] = [
    row(is!(Nodes | Pods | HybridNodes | HybridPods), is!(ControlPlane), &[HTTPS]),
    row(is!(Nodes | Pods), is!(PublicEndpoint), &[HTTPS]),
    row(is!(ControlPlane), is!(Nodes), &[HTTPS, KUBELET]),
    row(is!(ControlPlane), is!(HybridNodes), &[KUBELET]),
    // A webhook may be on any port.
    row(is!(ControlPlane), is!(HybridPods), &[Traffic::ALL_TCP]),
    row(is!(ControlPlane), is!(OutsideWebhooks), &[HTTPS]),
    row(is!(Nodes | Pods), is!(Nodes), &DNS),
    row(is!(Nodes), is!(Pods), &DNS),
    row(is!(Nodes), is!(Endpoint), &[HTTPS]),
    Lifeline {
        through: |rule, _| !opens_the_kubelet_to_the_internet(rule),
        ..row(is!(Nodes), is!(Nodes), &[KUBELET])
    },
    // Nothing in AWS shows that a cluster has an overlay, but a rule for just its port does.
    Lifeline {
        through: |rule, _| {
            rule.direction == Direction::Egress || OVERLAY_PORTS.contains(&rule.traffic)
        },
        ..row(is!(Nodes), is!(Nodes), &OVERLAY_PORTS)
    },
    Lifeline {
        through: |rule, _| {
            rule.direction == Direction::Ingress || OVERLAY_PORTS.contains(&rule.traffic)
        },
        ..row(is!(Nodes), is!(Nodes), &OVERLAY_PORTS)
    },
    unclaimed(Direction::Egress, is!(Nodes | Pods), is!(Nodes | Pods | ControlPlane | HybridPods)),
    unclaimed(Direction::Egress, is!(ControlPlane), is!(Nodes | Pods)),
    Lifeline {
        through: was_made_for_the_sender,
        ..unclaimed(
            Direction::Egress,
            is!(Nodes | Pods),
            is!(Service | Endpoint | LoadBalancer | Stranger),
        )
    },
    Lifeline {
        through: |rule, _| rule.peer.group().is_some(),
        sides: Sides::ReceiverOnly,
        ..unclaimed(Direction::Ingress, is!(LoadBalancer), is!(Nodes | Pods | ControlPlane))
    },
    Lifeline {
        through: |rule, _| matches!(rule.peer, Peer::Network(network) if !network.is_public()),
        sides: Sides::ReceiverOnly,
        ..unclaimed(Direction::Ingress, is!(LoadBalancerWithoutGroup), is!(Nodes))
    },
];

/// Closing such a rule must not need an approval.
pub fn opens_the_kubelet_to_the_internet(rule: &Permission) -> bool {
    rule.direction == Direction::Ingress
        && rule.traffic.covers(KUBELET)
        && matches!(rule.peer, Peer::Network(network) if network.is_public())
}

/// A rule that admits machines by their group was made for them. One that admits a private network may
/// have been, if an AWS service carries it.
fn was_made_for_the_sender(rule: &Permission, receiver: &Role) -> bool {
    match rule.peer {
        _ if rule.direction == Direction::Egress => true,
        Peer::Group(_) => true,
        Peer::Network(network) => *receiver != Role::Stranger && !network.is_public(),
        Peer::PrefixList(_) => *receiver != Role::Stranger,
    }
}
