//! Predicts the groups of the nodes that have not started yet.

use std::collections::BTreeMap;

use super::classes::Groups;
use super::{ByState, Cluster, MachineName};
use crate::config::Config;
use crate::model::{GroupId, GroupKind, NodeGroupName, Snapshot};
use crate::topology::{Nodes, Topology, pools_named};

/// The groups that a node has at launch: all but the one that nodegate attaches afterwards.
pub(super) fn launch_groups(topology: &Topology, groups: &Groups) -> Groups {
    groups.iter().filter(|id| topology.kind(id) != GroupKind::Attached).cloned().collect()
}

/// The groups that each pool's next nodes will have.
pub(super) fn expected_nodes(
    config: &Config,
    cluster: &Cluster<'_>,
) -> Vec<(MachineName, ByState<Groups>)> {
    let Cluster { report, snapshots, topology, .. } = cluster;
    let of_pool = |pool: &NodeGroupName| MachineName::Pool(report.name.clone(), pool.clone());
    let attached = ByState::new(|state| attached_groups(snapshots[state]));
    let mut expected = Vec::new();
    for (name, pool) in topology.pools.iter().filter(|(_, pool)| !pool.is_gone()) {
        for profile in pool.likely_profiles() {
            let groups = ByState::new(|state| {
                let mut groups = launch_groups(topology, &profile.groups);
                if profile.takes_attached
                    && let Some(&group) = attached[state].get(name)
                {
                    groups.insert(group.clone());
                }
                groups
            });
            if groups.iter().any(|groups| !groups.is_empty()) {
                expected.push((of_pool(name), groups));
            }
        }
    }
    let unseen = pools_known_only_by_groups(config, cluster.now(), topology);
    expected.extend(
        unseen.iter().map(|(name, groups)| (of_pool(name), ByState::new(|_| groups.clone()))),
    );
    expected
}

fn attached_groups(snapshot: &Snapshot) -> BTreeMap<NodeGroupName, &GroupId> {
    let made = snapshot.groups.values().filter_map(|group| Some((group.made_for()?, &group.id)));
    made.filter(|((cluster, _), _)| *cluster == snapshot.cluster.name)
        .map(|((_, pool), id)| (pool, id))
        .collect()
}

/// The pools that are known only by their groups. That is all that is left of a Karpenter, Auto Mode or
/// self-managed pool at zero nodes. A group that names no pool is listed under a glob for its kind, such as
/// `karpenter/*`.
fn pools_known_only_by_groups(
    config: &Config,
    snapshot: &Snapshot,
    topology: &Topology,
) -> BTreeMap<NodeGroupName, Groups> {
    let mut pools: BTreeMap<_, Groups> = BTreeMap::new();
    for group in snapshot.rules.keys().filter_map(|id| snapshot.groups.get(id)) {
        let carriers = topology
            .carriers_of(&group.id)
            .filter(|carrier| carrier.cluster == snapshot.cluster.name);
        for carrier in carriers {
            if let Nodes::Future(kind) = carrier.nodes {
                pools.entry(kind.pool("*")).or_default().insert(group.id.clone());
            }
        }
        let is_idle = group.is_tagged_for(&snapshot.cluster.name)
            && pools_named(config, group).all(|name| !topology.pools.contains_key(&name));
        if is_idle
            && let Some(name) =
                pools_named(config, group).find(|name| topology.may_be_out_of_sight(name))
        {
            pools.entry(name).or_default().insert(group.id.clone());
        }
    }
    // If a known pool of the same kind carries exactly these groups, it already represents the future nodes.
    pools.retain(|name, groups| {
        let of_the_kind = topology.pools.iter().filter(|(known, _)| known.kind() == name.kind());
        of_the_kind.flat_map(|(_, pool)| &pool.profiles).all(|profile| profile.groups != *groups)
    });
    pools
}
