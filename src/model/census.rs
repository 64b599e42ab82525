//! Which pools the whole fleet has.

use super::{ClusterName, NodeGroupName, Tags, Target};

#[derive(Clone, Debug, Default)]
pub struct Census {
    pub sites: Vec<Site>,
    /// The accounts, regions and clusters that could not be read, in words.
    pub unread: Vec<String>,
}

/// A selected cluster, with the name and labels of each pool that gets rules.
#[derive(Clone, Debug)]
pub struct Site {
    pub target: Target,
    pub cluster: ClusterName,
    pub pools: Vec<(NodeGroupName, Tags)>,
}

impl Census {
    pub fn unread(what: String) -> Self {
        Self { sites: Vec::new(), unread: vec![what] }
    }
}

impl FromIterator<Self> for Census {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        let (sites, unread): (Vec<_>, Vec<_>) =
            parts.into_iter().map(|it| (it.sites, it.unread)).unzip();
        Self { sites: sites.concat(), unread: unread.concat() }
    }
}
