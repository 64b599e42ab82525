//! What a pass over one cluster can tell of misspelt names, before it writes.
//!
//! A typo in a selector must neither remove a rule nor widen it. Each answer here is a guess, so it
//! only ever holds a write.

use std::cell::OnceCell;

use super::lookup;
use crate::config::{Config, Pattern, Scope};
use crate::model::{
    Census, Cluster, ClusterName, Need, NodeGroupName, Site, SitePool, Snapshot, text,
};

pub struct Typos<'a> {
    config: &'a Config,
    snapshot: &'a Snapshot,
    /// The managed node groups of this region. It is made when first needed.
    region: OnceCell<Census>,
}

/// An entry of `except` that this cluster lacks, and that looks like the name of one of its pools.
pub enum Exception<'a> {
    /// No cluster is known to have it, so it was probably meant for that pool.
    Misspelt(&'a Pattern),
    /// Another cluster has it, or may have.
    MayBeElsewhere(&'a Pattern),
}

impl<'a> Typos<'a> {
    pub fn new(config: &'a Config, snapshot: &'a Snapshot) -> Self {
        Self { config, snapshot, region: OnceCell::new() }
    }

    /// Whether `paused` has the cluster, or a name that exists nowhere and looks like the cluster's.
    pub fn is_paused(&self, cluster: &ClusterName) -> bool {
        let is_meant =
            |entry: &Pattern| self.is_no_cluster(entry) && looks_like(entry, cluster.as_str());
        self.config.paused.matches(cluster.as_str()) || self.config.paused.iter().any(is_meant)
    }

    pub fn exception<'s>(&self, scope: &'s Scope, pool: &NodeGroupName) -> Option<Exception<'s>> {
        let entry = scope
            .except
            .iter()
            .find(|it| self.is_lacked_here(it) && looks_like(it, pool.as_str()))?;
        Some(if self.is_no_node_group(scope, entry) {
            Exception::Misspelt(entry)
        } else {
            Exception::MayBeElsewhere(entry)
        })
    }

    /// Whether the scope names a cluster or a managed node group that exists nowhere.
    pub fn has_unknown_name(&self, scope: &Scope) -> bool {
        let applies_here = scope.admits_cluster(&self.snapshot.target, &self.snapshot.cluster.name);
        scope.clusters.iter().any(|entry| self.is_no_cluster(entry))
            || (applies_here
                && scope.node_groups.iter().any(|entry| self.is_no_node_group(scope, entry)))
    }

    /// For a scope that selects nothing here. `None` if it selects something in another cluster, and
    /// otherwise what it matches, in words.
    pub fn selects_nothing_elsewhere(&self, scope: &Scope) -> Result<Option<String>, Need> {
        let snapshot = self.snapshot;
        let census = snapshot.census.as_ref().ok_or(Need::Census)?;
        let mut others = census
            .sites
            .iter()
            .filter(|it| (&it.target, &it.cluster) != (&snapshot.target, &snapshot.cluster.name));
        Ok(match &census.unread[..] {
            _ if others.any(|site| lookup::selects_something(scope, site)) => None,
            [] => Some("no node group anywhere".into()),
            unread => Some(format!(
                "none of the node groups that could be read (not {})",
                text::list(unread, 3)
            )),
        })
    }

    /// A pass sees one region, so it can tell that a name exists nowhere only if there is no other.
    fn sees_the_whole_fleet(&self) -> bool {
        self.config.accounts.is_none() && self.config.regions.len() <= 1
    }

    fn is_no_cluster(&self, entry: &Pattern) -> bool {
        self.sees_the_whole_fleet()
            && !entry.is_glob()
            && !lookup::matches_a_cluster(entry, self.snapshot.listed.iter())
    }

    fn is_no_node_group(&self, scope: &Scope, entry: &Pattern) -> bool {
        self.sees_the_whole_fleet()
            && self.is_lacked_here(entry)
            && !lookup::matches_a_pool(entry, lookup::pools_in(self.region(), scope))
    }

    fn is_lacked_here(&self, entry: &Pattern) -> bool {
        !entry.is_glob()
            && !entry.kind.can_vanish_at_zero()
            && self.snapshot.cluster.node_group(entry.as_str()).is_none()
    }

    fn region(&self) -> &Census {
        let site = |cluster: &Cluster| {
            let pools = cluster.node_groups.iter().map(|it| SitePool {
                name: it.name.clone(),
                labels: it.labels.clone(),
                is_managed: true,
            });
            Site {
                target: self.snapshot.target.clone(),
                cluster: cluster.name.clone(),
                pools: Some(pools.collect()),
            }
        };
        self.region.get_or_init(|| Census {
            sites: self.snapshot.known_neighbours().map(site).collect(),
            ..Census::default()
        })
    }
}

fn looks_like(entry: &Pattern, name: &str) -> bool {
    text::meant(entry.as_str(), [name]).is_some()
}
