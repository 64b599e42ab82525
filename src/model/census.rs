//! Which clusters and pools there are, as far as they have been read.

use std::collections::BTreeSet;

use super::{ClusterName, NodeGroupName, Tags, Target};

#[derive(Clone, Debug, Default)]
pub struct Census {
    /// Every cluster that EKS lists, selected or not.
    pub listed: BTreeSet<ClusterName>,
    /// The selected clusters.
    pub sites: Vec<Site>,
    /// The accounts, regions and clusters that could not be read, in words.
    pub unread: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Site {
    pub target: Target,
    pub cluster: ClusterName,
    /// `None` if the cluster has not been read.
    pub pools: Option<Vec<SitePool>>,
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
        Self { unread: vec![what], ..Self::default() }
    }
}

impl FromIterator<Self> for Census {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        let mut whole = Self::default();
        for part in parts {
            whole.listed.extend(part.listed);
            whole.sites.extend(part.sites);
            whole.unread.extend(part.unread);
        }
        whole
    }
}
