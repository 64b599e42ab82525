//! Which rules a hold suggests, so that the traffic which it guards is declared.

use std::collections::BTreeSet;

use crate::model::{Family, GroupId, GroupKind, Peer, Permission};
use crate::place::Situation;
use crate::place::suggest::{Selector, SuggestedPeer, Suggestions, can_be_named};
use crate::topology::Nodes;

/// Whom a suggested rule is for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum For {
    /// The machines that carry the group.
    Carriers,
    /// The control plane. A rule for nodes might go on a group that the control plane lacks.
    ControlPlane,
}

/// The rules that would give the machines on a group these permissions.
pub fn rules<'a, 'p>(
    situation: Situation<'a>,
    group: &GroupId,
    permissions: impl IntoIterator<Item = (&'p Permission, For)>,
) -> Suggestions<'a> {
    let mut suggestions = Suggestions::new(situation, PREFIX);
    for (permission, whom) in permissions {
        let selector = selector(situation, group, whom, &mut suggestions);
        add(&mut suggestions, selector, permission);
    }
    suggestions
}

/// The lines that would give these groups EC2's default egress again.
pub fn default_egress(situation: Situation<'_>, groups: &BTreeSet<&GroupId>) -> Vec<String> {
    let Situation { snapshot, topology, .. } = situation;
    let is_for_every_pool =
        topology.managed().all(|(pool, _)| topology.carried_by(pool).any(|it| groups.contains(it)));
    let families = &situation.surroundings().families;
    let defaults = Permission::default_egress().into_iter().filter(|default| {
        matches!(default.peer, Peer::Network(it) if it.family() == Family::V4 || families.contains(&Family::V6))
    });
    let mut suggestions = Suggestions::new(situation, PREFIX);
    for default in defaults {
        for group in groups {
            // The control plane's egress depends on the cluster security group, so that group gets its own rule.
            let selector = selector(situation, group, For::ControlPlane, &mut suggestions);
            let is_for_nodes = topology.kind(group).takes_node_rules()
                && !snapshot.cluster.is_cluster_group(group);
            let selector =
                if is_for_every_pool && is_for_nodes { Selector::AllPools } else { selector };
            add(&mut suggestions, selector, &default);
        }
    }
    Suggestions::drop_overlaps([&mut suggestions]);
    suggestions.lines()
}

const PREFIX: &str = "needed";

fn add(suggestions: &mut Suggestions<'_>, selector: Selector, permission: &Permission) {
    let peer = SuggestedPeer::Fixed(permission.peer.clone());
    suggestions.add(selector, permission.direction, permission.traffic, peer);
}

/// Selects exactly the pools that carry the group, unless only a rule for `all` would reach them.
fn selector(
    situation: Situation<'_>,
    group: &GroupId,
    whom: For,
    suggestions: &mut Suggestions<'_>,
) -> Selector {
    let Situation { snapshot, topology, .. } = situation;
    if topology.kind(group) == GroupKind::Outside {
        return Selector::OutsideGroup(group.clone());
    }
    let is_for_the_group_itself = whom == For::ControlPlane || !topology.takes_rules_for_all(group);
    if snapshot.cluster.is_cluster_group(group) && is_for_the_group_itself {
        return Selector::ClusterGroup;
    }
    let (names, unmanaged): (Vec<_>, Vec<_>) =
        topology.pools_on(group).iter().cloned().partition(|name| topology.pools[name].is_managed);
    if names.is_empty() && !unmanaged.is_empty() {
        suggestions
            .comment("no rule reaches some of the nodes until you set `discovery: {nodes: all}`");
    }
    let is_shared = !matches!(topology.kind(group), GroupKind::Own | GroupKind::Attached);
    let has_others = topology.managed().count() > names.len();
    // Only a rule for all nodes goes on the groups of nodes that are yet to come.
    let awaits_nodes = topology.carriers_of(group).any(
        |carrier| matches!(carrier.nodes, Nodes::Future(kind) if situation.config.manages(kind)),
    );
    // With `allow_shared`, a rule would go on an attached group, which new nodes start without.
    let has_attached_groups =
        is_shared && names.iter().any(|it| !topology.groups_of(it, GroupKind::Attached).is_empty());
    if names.is_empty() || awaits_nodes || has_attached_groups || !names.iter().all(can_be_named) {
        if has_others {
            suggestions.comment("the rule for `all` also selects node groups that do not need it");
        }
        Selector::AllPools
    } else {
        Selector::Pools { names, allow_shared: is_shared }
    }
}
