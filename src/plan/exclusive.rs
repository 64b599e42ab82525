//! Exclusive mode: which rules that no owner has claimed are removed.

use crate::config::Keep;
use crate::desired::{Situation, meant_to_except};
use crate::model::{Direction, GroupId, GroupKind, LiveRule, NodeGroupName, Peer};
use crate::placement::{Maintainer, PoolState, belongs_to_cluster, maintainer};

/// The caller has checked that the rule has no claim and is not wanted.
pub fn removes(situation: Situation<'_>, rule: &LiveRule) -> bool {
    let Situation { config, snapshot, placement, .. } = situation;
    applies(situation, &rule.group, rule.permission.direction)
        && maintainer(snapshot, rule).is_none_or(|it| it == Maintainer::EksDefault)
        && !rule
            .permission
            .peer
            .group()
            .is_some_and(|peer| belongs_to_cluster(snapshot, placement, peer))
        && !config.exclusive.keep.iter().any(|keep| spares(keep, rule))
}

/// A shared group is covered only when every node group that carries it is.
pub fn applies(situation: Situation<'_>, group: &GroupId, direction: Direction) -> bool {
    let Situation { config, snapshot, placement, .. } = situation;
    let exclusive = &config.exclusive;
    let asked = match direction {
        Direction::Ingress => exclusive.ingress,
        Direction::Egress => exclusive.egress,
    };
    let kind_is_covered = || match placement.kind(group) {
        GroupKind::Own | GroupKind::Attached => true,
        GroupKind::Shared => exclusive.shared,
        GroupKind::Other => false,
    };
    let is_selected = |name: &NodeGroupName| {
        snapshot
            .cluster
            .node_group(name.as_str())
            .is_some_and(|it| exclusive.scope.admits_node_group(it))
            && meant_to_except(situation, &exclusive.scope, name).is_none()
    };
    // A node group that is leaving gets no more rules, so it must not lose the ones it lives on.
    let is_leaving = |name| placement.pools[name].state == PoolState::Leaving;
    asked
        && kind_is_covered()
        && exclusive.scope.admits_cluster(&snapshot.target, &snapshot.cluster.name)
        && placement.carriers(group).iter().all(|name| is_selected(name) && !is_leaving(name))
}

/// An entry spares the rules that lie within it. Were overlap enough, any entry with a port
/// would spare the allow-all rules too.
fn spares(keep: &Keep, rule: &LiveRule) -> bool {
    let permission = &rule.permission;
    let holds = |kept: &Peer| match (kept, &permission.peer) {
        (Peer::Network(kept), Peer::Network(network)) => network.within(&[*kept]),
        (kept, peer) => kept == peer,
    };
    keep.description
        .as_ref()
        .is_none_or(|it| it.matches(rule.description.as_deref().unwrap_or_default()))
        && keep.traffic.covers(permission.direction, permission.traffic)
        && (keep.peers.is_empty() || keep.peers.iter().any(holds))
}
