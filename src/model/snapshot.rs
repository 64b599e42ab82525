//! Everything that planning knows about one cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{
    Census, Cluster, ClusterName, Failure, GroupId, InstanceId, Interface, KubernetesState,
    KubernetesStates, LiveRule, Machine, Machines, NodeGroupName, Peer, Permission, PrefixLists,
    Read, SecurityGroup, Target,
};

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub target: Target,
    pub cluster: Arc<Cluster>,
    /// Some of what EKS said in it is from an earlier pass.
    pub cached: bool,
    /// The groups that its nodes carry, and those that rules and tags connect with them.
    pub groups: BTreeMap<GroupId, Arc<SecurityGroup>>,
    /// Every group that was listed with them: those of its VPC, and perhaps of others.
    pub all_groups: Arc<BTreeMap<GroupId, Arc<SecurityGroup>>>,
    /// An entry for each group whose rules were read.
    pub rules: BTreeMap<GroupId, Arc<Vec<LiveRule>>>,
    pub prefix_lists: PrefixLists,
    pub machines: Read<Machines>,
    /// The nodes that nodegate has just put a group on. The VPC CNI has yet to copy it to their pods'
    /// interfaces.
    pub just_attached: BTreeSet<InstanceId>,
    /// All those in its VPC. Read only when something is to be removed, or a question is asked.
    pub interfaces: Read<Arc<Vec<Interface>>>,
    /// Two of its listings disagree in the way that a short one would cause.
    pub short: Option<Failure>,
    /// The names of all the region's clusters, selected or not.
    pub listed: Arc<[ClusterName]>,
    /// The region's selected clusters.
    pub neighbours: Arc<[Neighbour]>,
    /// What has been read from the API servers of this cluster and of its neighbours. A neighbour's is read
    /// only if a plan asks for it.
    pub kubernetes: KubernetesStates,
    /// The rest of the fleet. It is read only if a write depends on a name that is not found here.
    pub census: Arc<Census>,
}

/// Another selected cluster in the same region.
#[derive(Clone, Debug)]
pub struct Neighbour {
    pub name: ClusterName,
    /// Not asked until EKS has answered. A pass waits for that only when a plan needs it.
    pub cluster: Read<Arc<Cluster>>,
    /// `--cluster` leaves it out, so it is read only if a plan asks for it. One that another of the
    /// daemon's passes is busy with is not left out, but slow to answer.
    pub is_outside_this_pass: bool,
}

impl Snapshot {
    /// Of a cluster of which EC2 has not been asked anything yet.
    pub fn new(target: Target, cluster: Arc<Cluster>) -> Self {
        Self {
            target,
            cluster,
            cached: false,
            groups: BTreeMap::new(),
            all_groups: Arc::default(),
            rules: BTreeMap::new(),
            prefix_lists: Read::NotAsked,
            machines: Read::NotAsked,
            just_attached: BTreeSet::new(),
            interfaces: Read::NotAsked,
            short: None,
            listed: Arc::new([]),
            neighbours: Arc::new([]),
            kubernetes: BTreeMap::new(),
            census: Arc::default(),
        }
    }

    /// For keeping: without the listings of the whole VPC, which are far larger than the cluster's own part.
    pub fn without_the_vpc(&self) -> Self {
        let mut kept =
            Self { interfaces: Read::NotAsked, all_groups: Arc::default(), ..self.clone() };
        if let Some(machines) = kept.machines.whole_mut() {
            machines.listed = Arc::default();
        }
        kept
    }

    /// A reason to think that this is not the whole truth. With one, nothing is removed.
    pub fn doubt(&self) -> Option<&Failure> {
        self.doubts().next()
    }

    pub fn doubts(&self) -> impl Iterator<Item = &Failure> {
        let reads =
            [self.prefix_lists.failure(), self.machines.failure(), self.interfaces.failure()];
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

    /// The name that AWS has for a group or a prefix list.
    pub fn name_of(&self, peer: &Peer) -> Option<&str> {
        match peer {
            Peer::Network(_) => None,
            Peer::PrefixList(id) => Some(&self.prefix_lists.get(id)?.name),
            Peer::Group(id) => Some(&self.groups.get(id).or(self.all_groups.get(id))?.name),
        }
    }

    /// The neighbours, without this cluster itself.
    pub fn neighbours(&self) -> impl Iterator<Item = &Neighbour> {
        self.neighbours.iter().filter(|neighbour| neighbour.name != self.cluster.name)
    }

    /// The neighbours that EKS has described.
    pub fn known_neighbours(&self) -> impl Iterator<Item = &Cluster> {
        self.neighbours().filter_map(|it| it.cluster.whole()).map(AsRef::as_ref)
    }

    /// This cluster or a neighbour, if EKS has described it.
    pub fn described(&self, name: &ClusterName) -> Option<&Cluster> {
        let mut clusters = [&*self.cluster].into_iter().chain(self.known_neighbours());
        clusters.find(|it| it.name == *name && it.is_described())
    }

    /// `None` if this cluster's API server has not been asked.
    pub fn own_kubernetes(&self) -> Option<&KubernetesState> {
        self.kubernetes.get(&self.cluster.name).map(AsRef::as_ref)
    }

    pub fn awaits_neighbours(&self) -> bool {
        self.neighbours().any(|neighbour| !neighbour.cluster.was_asked())
    }

    /// Whether a group is in the cluster's VPC, as far as EKS and EC2 say.
    pub fn in_vpc(&self, group: &SecurityGroup) -> bool {
        self.cluster.vpc.is_none() || group.vpc == self.cluster.vpc
    }

    /// The machines that have been seen. That one is not among them proves nothing.
    pub fn seen_machines(&self) -> impl Iterator<Item = &Machine> {
        self.machines.whole().into_iter().flat_map(|it| &it.list).map(AsRef::as_ref)
    }

    /// The interfaces that have been seen. That one is not among them proves nothing.
    pub fn seen_interfaces(&self) -> impl Iterator<Item = &Interface> {
        self.interfaces.whole().into_iter().flat_map(|all| all.iter())
    }

    /// Whether the listing of rules shows fewer for the group than the listing of groups does.
    pub fn lacks_rules_of(&self, id: &GroupId) -> bool {
        let both = self.rules.get(id).zip(self.groups.get(id));
        both.is_some_and(|(rules, group)| rules.len() < group.rule_count)
    }

    pub fn is_on_a_seen_interface(&self, group: &GroupId) -> bool {
        self.seen_interfaces().any(|interface| interface.groups.contains(group))
    }

    /// `None` unless the instances were listed.
    pub fn nodes_of(&self, name: &NodeGroupName) -> Option<Vec<&Machine>> {
        let nodes = self.seen_machines().filter(|it| it.pool_in(&self.cluster.name) == Some(name));
        self.machines.whole().map(|_| nodes.collect())
    }

    /// How many of a pool's nodes carry a group on their primary interface, and how many have one.
    pub fn carrying(&self, name: &NodeGroupName, group: &GroupId) -> Option<(usize, usize)> {
        let primaries: Vec<_> =
            self.nodes_of(name)?.into_iter().filter_map(Machine::primary).collect();
        Some((primaries.iter().filter(|it| it.groups.contains(group)).count(), primaries.len()))
    }
}
