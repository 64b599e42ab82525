//! Warnings about machines: those that are not managed, or that get more than was meant.

use std::collections::BTreeSet;

use crate::model::{Code, Finding, GroupId, GroupKind, Holder, PoolKind, text};
use crate::place::{Placement, Situation};

pub fn warnings(situation: Situation<'_>, placement: &Placement<'_>) -> Vec<Finding> {
    let is_own =
        |id: &&GroupId| matches!(situation.topology.kind(id), GroupKind::Own | GroupKind::Attached);
    let own: BTreeSet<_> = placement.by_group().map(|(_, id, _)| id).filter(is_own).collect();
    own.into_iter()
        .filter_map(|id| strangers_on(situation, id))
        .chain(unmanaged(situation))
        .collect()
}

fn unmanaged(situation: Situation<'_>) -> Option<Finding> {
    let Situation { config, snapshot, topology, .. } = situation;
    let is_there = |kind, nodes| kind == PoolKind::AutoMode || nodes > 0;
    let pools = topology
        .pools
        .iter()
        .filter(|(name, pool)| !pool.is_managed && is_there(name.kind(), pool.nodes));
    let pools: Vec<_> = pools.map(|(name, _)| name).collect();
    if config.discovery_nodes.is_some()
        || (pools.is_empty() && snapshot.cluster.auto_mode.is_none())
    {
        return None;
    }
    let who = if pools.is_empty() { "Auto Mode's".into() } else { text::list(&pools, 8) };
    let message = format!(
        "some nodes are outside managed node groups, and get rules only through the security groups that they share: {who}"
    );
    let fix = "set `discovery: {nodes: all}` to manage them, or `discovery: {nodes: managed}` to leave them";
    Some(Finding::new(Code::UnmanagedNodes, message).fix(fix).of(pools))
}

/// The machines on an own group that are no cluster's nodes.
fn strangers_on(situation: Situation<'_>, id: &GroupId) -> Option<Finding> {
    let snapshot = situation.snapshot;
    let instances = snapshot.seen_machines().filter(|it| it.node_of.is_none());
    let instances =
        instances.filter(|it| it.groups().any(|group| group == id)).map(|it| it.id.to_string());
    let services = snapshot.seen_interfaces().filter(|it| {
        matches!(it.holder, Holder::Service | Holder::Endpoint) && it.groups.contains(id)
    });
    let services = services.map(|it| format!("{} ({})", it.id, it.description));
    let strangers: BTreeSet<_> = instances.chain(services).collect();
    let pools = situation.topology.pools_on(id);
    (!strangers.is_empty()).then(|| {
        let message = format!(
            "the rules of `{}` on {id} also reach {}",
            text::list(pools, 1),
            text::list(&strangers, 5)
        );
        let fix = "take the group off those machines, if they should not get these rules";
        Finding::new(Code::ReachesMore, message).fix(fix).on(id).of(pools)
    })
}
