//! Misspelt names. A typo in a selector makes a rule match less, and must not remove it.

use super::Situation;
use crate::config::Scope;
use crate::model::Cluster;

/// Whether the scope names a cluster or node group that exists nowhere, or nowhere that is known.
/// A pass sees one region, so it can tell only if the configuration covers no other.
pub fn names_nothing(situation: Situation<'_>, scope: &Scope) -> bool {
    let Situation { config, snapshot, .. } = situation;
    if config.accounts.is_some() || config.regions.len() > 1 {
        return false;
    }
    let here = &snapshot.cluster;
    let is_cluster = |name: &str| {
        here.name.as_str() == name || snapshot.neighbours().any(|it| it.name.as_str() == name)
    };
    let is_node_group = |name: &str| {
        let has =
            |it: &Cluster| scope.clusters.admits(it.name.as_str()) && it.node_group(name).is_some();
        has(here) || snapshot.neighbours().filter_map(|it| it.cluster.as_deref()).any(has)
    };
    let lost_cluster = scope.clusters.iter().any(|it| !it.is_glob() && !is_cluster(it.as_str()));
    let lost_node_group =
        || scope.node_groups.iter().any(|it| !it.is_glob() && !is_node_group(it.as_str()));
    lost_cluster || (scope.admits_cluster(&snapshot.target, &here.name) && lost_node_group())
}
