//! The rules that a hold suggests, as lines to paste into the configuration.

use std::collections::BTreeSet;

use crate::config::{peer_key, rule_text};
use crate::model::{Family, GroupId, GroupKind, Peer, Permission};
use crate::place::Situation;

/// Whom a suggested rule is for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum For {
    /// The machines that carry the group.
    Carriers,
    /// The control plane. A rule for nodes need not go on a group that it carries.
    ControlPlane,
}

/// The rule that would put this permission on the group.
pub fn rule(
    situation: Situation<'_>,
    group: &GroupId,
    permission: &Permission,
    whom: For,
) -> String {
    let Situation { snapshot, topology, .. } = situation;
    let (pools, id) = (topology.pools_on(group), group.to_string());
    let is_only_for_the_cluster_group = snapshot.cluster.is_cluster_group(group)
        && (whom == For::ControlPlane || !topology.takes_rules_for_all(group));
    let place = match (topology.kind(group), pools) {
        (GroupKind::Own | GroupKind::Attached, [name]) => ("node_group", name.as_str()),
        (GroupKind::Outside, _) => ("security_group", id.as_str()),
        _ if is_only_for_the_cluster_group => ("security_group", "cluster"),
        _ => ("node_group", "all"),
    };
    let is_wider = place.1 == "all" && topology.managed().count() > pools.len();
    let note = if is_wider { " (which opens it on the other node groups too)" } else { "" };
    format!("{}{note}", line(place, permission))
}

/// The rules that would give these groups EC2's default egress again.
pub fn default_egress(situation: Situation<'_>, groups: &BTreeSet<&GroupId>) -> BTreeSet<String> {
    let Situation { snapshot, topology, .. } = situation;
    let is_for_every_pool =
        topology.managed().all(|(pool, _)| topology.carried_by(pool).any(|it| groups.contains(it)));
    let families = &situation.surroundings().families;
    let defaults = Permission::default_egress().into_iter().filter(|default| {
        matches!(default.peer, Peer::Network(it) if it.family() == Family::V4 || families.contains(&Family::V6))
    });
    let is_on_unmanaged_pools = |group: &GroupId| {
        let pools = topology.pools_on(group);
        !pools.is_empty() && topology.managed().all(|(pool, _)| !pools.contains(pool))
    };
    let mut rules = BTreeSet::new();
    for default in defaults {
        for group in groups {
            if snapshot.cluster.is_cluster_group(group) {
                rules.insert(line(("security_group", "cluster"), &default));
            } else if is_on_unmanaged_pools(group) {
                rules.insert(line(("node_group", "all"), &default));
                rules.insert(
                    "`discovery: {nodes: all}`, without which no rule reaches some of the nodes"
                        .into(),
                );
            } else if is_for_every_pool && topology.kind(group).takes_node_rules() {
                rules.insert(line(("node_group", "all"), &default));
            } else {
                rules.insert(rule(situation, group, &default, For::Carriers));
            }
        }
    }
    rules
}

fn line(place: (&str, &str), Permission { direction, traffic, peer }: &Permission) -> String {
    format!(
        "`{}`",
        rule_text(&[place], *direction, *traffic, (peer_key(peer), &[peer.to_string()]))
    )
}
