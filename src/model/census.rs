//! Which clusters and pools there are, as far as they have been read.

use std::collections::BTreeSet;

use super::{ClusterName, NodeGroupName, PoolKind, Tags, Target};

#[derive(Clone, Debug, Default)]
pub struct Census {
    /// The accounts and regions that the configuration selects, whether or not they could be read.
    pub targets: BTreeSet<Target>,
    /// Every cluster that EKS lists, selected or not.
    pub listed: BTreeSet<ClusterName>,
    /// The selected clusters.
    pub sites: Vec<Site>,
    /// The accounts, regions and clusters that could not be read, in words.
    pub unread: BTreeSet<String>,
    /// What the whole fleet has been asked for. `None` if only a part of it has been asked.
    pub asked_everywhere: Option<Detail>,
}

/// How much a census reads. A cluster's name costs one call for a region; pools cost a call each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    Clusters,
    ClustersAndPools,
}

/// One selected cluster.
#[derive(Clone, Debug)]
pub struct Site {
    pub target: Target,
    pub cluster: ClusterName,
    /// `None` if the cluster has not been read.
    pub pools: Option<Vec<SitePool>>,
    /// The kinds of which `pools` has every pool, even one with no node.
    pub listed_kinds: BTreeSet<PoolKind>,
}

#[derive(Clone, Debug)]
pub struct SitePool {
    pub name: NodeGroupName,
    pub labels: Tags,
    /// `discovery.nodes` has its kind, so it gets rules.
    pub is_managed: bool,
}

impl Census {
    pub fn unread(what: String) -> Self {
        Self { unread: [what].into(), ..Self::default() }
    }

    /// Of one account and region, in which EKS lists these clusters.
    pub fn of_clusters(target: &Target, listed: &[ClusterName]) -> Self {
        Self {
            targets: [target.clone()].into(),
            listed: listed.iter().cloned().collect(),
            ..Self::default()
        }
    }

    pub fn add(&mut self, part: Self) {
        self.targets.extend(part.targets);
        self.listed.extend(part.listed);
        self.sites.extend(part.sites);
        self.unread.extend(part.unread);
    }
}

impl FromIterator<Self> for Census {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        let mut whole = Self::default();
        for part in parts {
            whole.add(part);
        }
        whole
    }
}
