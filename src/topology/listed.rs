//! The pools that EKS or Kubernetes lists, whether or not they have nodes, and their labels.

use std::collections::BTreeSet;

use crate::config::{Config, Scope};
use crate::model::{
    ClusterName, NodeGroupName, NodePool, NodePools, PoolKind, Site, SitePool, Snapshot, Tags,
};

/// A pool's Kubernetes labels.
#[derive(Clone, Copy)]
pub struct Labels<'a> {
    pub on_every_node: &'a Tags,
    /// It may give further labels to some of its nodes.
    node_pool: Option<&'a NodePool>,
}

static NO_LABELS: Tags = Tags::NONE;

impl<'a> Labels<'a> {
    /// Of a pool in the snapshot's cluster or another. `None` if they are not known.
    pub fn of(
        snapshot: &'a Snapshot,
        config: &Config,
        cluster: &ClusterName,
        pool: &NodeGroupName,
    ) -> Option<Self> {
        let only = |on_every_node| Some(Self { on_every_node, node_pool: None });
        if pool.kind() == PoolKind::ManagedNodeGroup {
            return only(&snapshot.described(cluster)?.node_group(pool.as_str())?.labels);
        }
        if !is_read(config, cluster, pool.kind()) {
            return only(&NO_LABELS);
        }
        let listed = node_pools(snapshot, config, cluster)?;
        if let Some(found) = listed.list.iter().find(|it| it.name == *pool) {
            return Some(Self { on_every_node: &found.labels, node_pool: Some(found) });
        }
        // Nodes keep the labels of a NodePool that has been deleted, until they have drained.
        let has_nodes = snapshot.seen_machines().any(|it| it.pool_in(cluster) == Some(pool));
        let is_undecoded = listed.undecoded.iter().any(|it| pool.kind().pool(&it.name) == *pool);
        only(&NO_LABELS).filter(|_| !has_nodes && !is_undecoded)
    }

    /// The labels that every node of a pool is known to have. They are empty if nothing is known.
    pub fn certain(
        snapshot: &'a Snapshot,
        config: &Config,
        cluster: &ClusterName,
        pool: &NodeGroupName,
    ) -> &'a Tags {
        Self::of(snapshot, config, cluster, pool).map_or(&NO_LABELS, |labels| labels.on_every_node)
    }

    /// Whether the scope takes at least some of the pool's nodes.
    pub fn may_be_selected_by(self, scope: &Scope, pool: &NodeGroupName) -> bool {
        let Some(node_pool) = self.node_pool else {
            return scope.selects_pool(pool, self.on_every_node);
        };
        scope.selects_name(pool)
            && scope.labels.iter().all(|(key, value)| node_pool.may_have_label(key, value))
    }
}

/// Whether the configuration has this cluster's pools of this kind read from Kubernetes.
fn is_read(config: &Config, cluster: &ClusterName, kind: PoolKind) -> bool {
    config.reads_kubernetes(cluster) && config.node_pool_kinds().any(|it| it == kind)
}

/// `None` unless they have been read.
pub fn node_pools<'a>(
    snapshot: &'a Snapshot,
    config: &Config,
    cluster: &ClusterName,
) -> Option<&'a NodePools> {
    let state = snapshot.kubernetes.get(cluster).filter(|_| config.reads_kubernetes(cluster))?;
    state.node_pools.whole()
}

/// The `NodePool`s of the snapshot's own cluster.
pub fn own_node_pools<'a>(
    snapshot: &'a Snapshot,
    config: &Config,
) -> impl Iterator<Item = &'a NodePool> {
    node_pools(snapshot, config, &snapshot.cluster.name).into_iter().flat_map(|it| &it.list)
}

/// The kinds of which every pool is known. A pool of any other kind leaves no trace at zero nodes.
pub fn fully_listed_kinds(
    snapshot: &Snapshot,
    config: &Config,
    cluster: &ClusterName,
) -> BTreeSet<PoolKind> {
    let from_kubernetes =
        config.node_pool_kinds().filter(|_| node_pools(snapshot, config, cluster).is_some());
    from_kubernetes.chain([PoolKind::ManagedNodeGroup]).collect()
}

/// Every name that a `NodePool` of the cluster may stand for.
pub fn node_pool_names(
    snapshot: &Snapshot,
    config: &Config,
    cluster: &ClusterName,
) -> BTreeSet<NodeGroupName> {
    let Some(NodePools { list, undecoded }) = node_pools(snapshot, config, cluster) else {
        return BTreeSet::new();
    };
    let of_any_kind =
        undecoded.iter().flat_map(|it| config.node_pool_kinds().map(|kind| kind.pool(&it.name)));
    list.iter().map(|pool| pool.name.clone()).chain(of_any_kind).collect()
}

/// A cluster for a census: with these pools, and those that Kubernetes lists.
pub fn site<'n>(
    snapshot: &Snapshot,
    config: &Config,
    cluster: &ClusterName,
    pools: impl Iterator<Item = &'n NodeGroupName>,
) -> Site {
    let mut names = node_pool_names(snapshot, config, cluster);
    names.extend(pools.cloned());
    let pool = |name: NodeGroupName| SitePool {
        labels: Labels::certain(snapshot, config, cluster, &name).clone(),
        is_managed: config.manages(name.kind()),
        name,
    };
    Site {
        target: snapshot.target.clone(),
        cluster: cluster.clone(),
        pools: Some(names.into_iter().map(pool).collect()),
        listed_kinds: fully_listed_kinds(snapshot, config, cluster),
    }
}
