//! Everything that planning knows about one cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{
    Cluster, ClusterName, Failure, GroupId, Interface, LiveRule, Node, NodeGroupName, Permission,
    PrefixLists, Read, SecurityGroup, Target,
};

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub target: Target,
    pub cluster: Arc<Cluster>,
    /// Some of what EKS said in it is from an earlier pass.
    pub cached: bool,
    /// The groups that its nodes carry, and those that rules and tags connect with them.
    pub groups: BTreeMap<GroupId, Arc<SecurityGroup>>,
    /// An entry for each group whose rules were read.
    pub rules: BTreeMap<GroupId, Arc<Vec<LiveRule>>>,
    pub prefix_lists: PrefixLists,
    /// Read only where a group that nodegate made is, or may come, into play.
    pub nodes: Read<Vec<Node>>,
    /// The interfaces that carry a group which nodegate made. Read only before one is deleted.
    pub interfaces: Read<Vec<Interface>>,
    /// Two of its listings disagree in the way that a short one would cause.
    pub short: Option<Failure>,
    /// The names of all the region's clusters, selected or not.
    pub listed: Arc<[ClusterName]>,
    /// The region's selected clusters.
    pub neighbours: Arc<[Neighbour]>,
}

#[derive(Clone, Debug)]
pub struct Neighbour {
    pub name: ClusterName,
    /// Not asked until EKS has answered. A pass waits for that only when a plan needs it.
    pub cluster: Read<Arc<Cluster>>,
}

impl Snapshot {
    /// Of a cluster of which EC2 has not been asked anything yet.
    pub fn new(target: Target, cluster: Arc<Cluster>) -> Self {
        Self {
            target,
            cluster,
            cached: false,
            groups: BTreeMap::new(),
            rules: BTreeMap::new(),
            prefix_lists: Read::NotAsked,
            nodes: Read::NotAsked,
            interfaces: Read::NotAsked,
            short: None,
            listed: Arc::new([]),
            neighbours: Arc::new([]),
        }
    }

    /// A reason to think that this is not the whole truth. With one, nothing is removed.
    pub fn doubt(&self) -> Option<&Failure> {
        self.doubts().next()
    }

    pub fn doubts(&self) -> impl Iterator<Item = &Failure> {
        let reads = [self.prefix_lists.failure(), self.nodes.failure(), self.interfaces.failure()];
        reads.into_iter().flatten().chain(&self.short)
    }

    /// `None` if they were not read.
    pub fn rules_of(&self, group: &GroupId) -> Option<&[LiveRule]> {
        self.rules.get(group).map(|rules| rules.as_slice())
    }

    /// The rule, if it has been seen.
    pub fn rule(&self, group: &GroupId, permission: &Permission) -> Option<&LiveRule> {
        self.rules_of(group)?.iter().find(|rule| rule.permission == *permission)
    }

    /// The neighbours, without this cluster itself.
    pub fn neighbours(&self) -> impl Iterator<Item = &Neighbour> {
        self.neighbours.iter().filter(|neighbour| neighbour.name != self.cluster.name)
    }

    /// The neighbours that EKS has described.
    pub fn known_neighbours(&self) -> impl Iterator<Item = &Cluster> {
        self.neighbours().filter_map(|it| it.cluster.whole()).map(AsRef::as_ref)
    }

    pub fn awaits_neighbours(&self) -> bool {
        self.neighbours().any(|neighbour| !neighbour.cluster.was_asked())
    }

    /// Whether a group is in the cluster's VPC, as far as EKS and EC2 say.
    pub fn in_vpc(&self, group: &SecurityGroup) -> bool {
        self.cluster.vpc.is_none() || group.vpc == self.cluster.vpc
    }

    /// `None` if the nodes were not read.
    pub fn nodes_of(&self, name: &NodeGroupName) -> Option<Vec<&Node>> {
        Some(self.nodes.whole()?.iter().filter(|node| node.node_group == *name).collect())
    }

    /// How many of a node group's nodes carry a group, and how many nodes it has.
    pub fn carrying(&self, name: &NodeGroupName, group: &GroupId) -> Option<(usize, usize)> {
        let nodes = self.nodes_of(name)?;
        Some((nodes.iter().filter(|node| node.primary.groups.contains(group)).count(), nodes.len()))
    }
}
