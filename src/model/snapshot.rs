//! Everything that planning knows about one cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{
    Cluster, ClusterName, Failure, GroupId, Interface, LiveRule, Node, PrefixLists, SecurityGroup,
    Target,
};

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub target: Target,
    pub cluster: Arc<Cluster>,
    /// The groups that its nodes carry, and those that rules and tags connect with them.
    pub groups: BTreeMap<GroupId, Arc<SecurityGroup>>,
    /// An entry for each group whose rules were read. That includes every group that is carried.
    pub rules: BTreeMap<GroupId, Arc<Vec<LiveRule>>>,
    pub prefix_lists: PrefixLists,
    /// Read only where a group that nodegate made is, or may come, into play.
    pub nodes: Vec<Node>,
    /// The interfaces that carry a group which nodegate made. Read only before one is deleted.
    pub carriers: Option<Vec<Interface>>,
    /// The region's other selected clusters. Read only when a plan depends on them.
    pub neighbours: Option<Arc<[Neighbour]>>,
    /// Reasons to think that this is not the whole truth. With any, nothing is removed.
    pub doubts: Vec<Failure>,
}

#[derive(Clone, Debug)]
pub struct Neighbour {
    pub name: ClusterName,
    /// `None` if it could not be read.
    pub cluster: Option<Arc<Cluster>>,
}

impl Snapshot {
    pub fn rules_of(&self, group: &GroupId) -> &[LiveRule] {
        self.rules.get(group).map_or(&[], |rules| rules)
    }

    /// The neighbours that are known so far, without this cluster itself.
    pub fn neighbours(&self) -> impl Iterator<Item = &Neighbour> {
        let all = self.neighbours.iter().flat_map(|neighbours| neighbours.iter());
        all.filter(|neighbour| neighbour.name != self.cluster.name)
    }
}
