//! Everything that planning knows about one cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{
    Cluster, ClusterName, Failure, GroupId, Interface, LiveRule, Node, NodeGroupName, PrefixLists,
    SecurityGroup, Target,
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
    /// The names of all the region's clusters, selected or not.
    pub listed: Arc<[ClusterName]>,
    /// The region's selected clusters.
    pub neighbours: Arc<[Neighbour]>,
    /// Every neighbour has answered or failed. A pass waits for that only when a plan needs it.
    pub heard_all_neighbours: bool,
    /// Reasons to think that this is not the whole truth. With any, nothing is removed.
    pub doubts: Vec<Failure>,
}

#[derive(Clone, Debug)]
pub struct Neighbour {
    pub name: ClusterName,
    /// `None` if it has not been read, or could not be.
    pub cluster: Option<Arc<Cluster>>,
}

impl Snapshot {
    pub fn rules_of(&self, group: &GroupId) -> &[LiveRule] {
        self.rules.get(group).map_or(&[], |rules| rules)
    }

    /// The neighbours, without this cluster itself.
    pub fn neighbours(&self) -> impl Iterator<Item = &Neighbour> {
        self.neighbours.iter().filter(|neighbour| neighbour.name != self.cluster.name)
    }

    /// Whether a group is in the cluster's VPC, as far as EKS and EC2 say.
    pub fn in_vpc(&self, group: &SecurityGroup) -> bool {
        self.cluster.vpc.is_none() || group.vpc == self.cluster.vpc
    }

    pub fn nodes_of<'a>(&'a self, name: &'a NodeGroupName) -> impl Iterator<Item = &'a Node> {
        self.nodes.iter().filter(move |node| node.node_group == *name)
    }

    /// How many of a node group's nodes carry a group, and how many nodes it has.
    pub fn carrying(&self, name: &NodeGroupName, group: &GroupId) -> (usize, usize) {
        let carrying = self.nodes_of(name).filter(|node| node.primary.groups.contains(group));
        (carrying.count(), self.nodes_of(name).count())
    }

    /// A group of which EC2's two listings disagree, in the way that a short read would cause.
    pub fn short_group(&self) -> Option<&GroupId> {
        let counted = |id| self.groups.get(id).map_or(0, |group| group.rule_count);
        self.rules.iter().find(|(id, rules)| rules.len() < counted(*id)).map(|(id, _)| id)
    }
}
