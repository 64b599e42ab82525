//! Misspelt names. A typo in a selector must neither remove a rule nor widen it.
//!
//! A pass sees one region, so it can tell that a name exists nowhere only if the configuration
//! covers no other.

use crate::config::{Config, Pattern, Scope};
use crate::model::{Cluster, ClusterName, NodeGroupName, PoolKind, Snapshot, text};

/// Whether the scope selects a cluster or node group that is not known to exist.
pub fn names_nothing(config: &Config, snapshot: &Snapshot, scope: &Scope) -> bool {
    let has_lost_node_group = || {
        scope.admits_cluster(&snapshot.target, &snapshot.cluster.name)
            && scope.node_groups.iter().any(|it| is_lost_node_group(snapshot, scope, it))
    };
    sees_all(config)
        && (scope.clusters.iter().any(|it| is_lost_cluster(snapshot, it)) || has_lost_node_group())
}

/// An entry of `except` that is not known to exist, and looks like this node group's name.
pub fn meant_to_except<'s>(
    config: &Config,
    snapshot: &Snapshot,
    scope: &'s Scope,
    name: &NodeGroupName,
) -> Option<&'s Pattern> {
    looks_excepted(&snapshot.cluster, scope, name)
        .filter(|it| sees_all(config) && is_lost_node_group(snapshot, scope, it))
}

/// An entry of `except` that this cluster lacks, though another may have it, and that looks like this
/// node group's name.
pub fn looks_excepted<'s>(
    cluster: &Cluster,
    scope: &'s Scope,
    name: &NodeGroupName,
) -> Option<&'s Pattern> {
    scope
        .except
        .iter()
        .find(|it| is_lacked_by(cluster, it) && text::meant(it.as_str(), [name.as_str()]).is_some())
}

/// Whether `paused` has the cluster, or a name that exists nowhere and looks like the cluster's.
pub fn is_paused(config: &Config, snapshot: &Snapshot, cluster: &ClusterName) -> bool {
    let name = cluster.as_str();
    let is_meant =
        |it: &Pattern| is_lost_cluster(snapshot, it) && text::meant(it.as_str(), [name]).is_some();
    config.paused.matches(name) || (sees_all(config) && config.paused.iter().any(is_meant))
}

fn is_lost_cluster(snapshot: &Snapshot, pattern: &Pattern) -> bool {
    !pattern.is_glob() && !snapshot.listed.iter().any(|name| pattern.matches(name.as_str()))
}

fn sees_all(config: &Config) -> bool {
    config.accounts.is_none() && config.regions.len() <= 1
}

fn is_lost_node_group(snapshot: &Snapshot, scope: &Scope, pattern: &Pattern) -> bool {
    let mut others =
        snapshot.known_neighbours().filter(|it| scope.clusters.admits(it.name.as_str()));
    is_lacked_by(&snapshot.cluster, pattern) && others.all(|it| is_lacked_by(it, pattern))
}

/// A pool of another kind leaves no trace at zero nodes, so its absence proves no slip.
fn is_lacked_by(cluster: &Cluster, pattern: &Pattern) -> bool {
    PoolKind::of(pattern.as_str()) == PoolKind::Managed
        && !pattern.is_glob()
        && cluster.node_group(pattern.as_str()).is_none()
}
