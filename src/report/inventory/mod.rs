//! Every machine in the clusters' VPCs, and the rules that it meets before and after a plan.
//!
//! The effect, `explain`, the replay of flow logs and `other_end_blocks` all put their questions to
//! [`reach`](crate::reach) about these machines. So each of them judges both ends of a connection, with the
//! changes of every cluster in the region.

mod classes;
mod names;
mod rules;
mod suggest;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;

pub use names::Who;
pub use suggest::Need;

use super::{ClusterReport, Report};
use crate::config::Config;
use crate::model::{Addresses, GroupId, Interface, NodeGroupName, Peer, Permission, Snapshot};
use crate::reach::{End, Neighbourhood, Rules, Whereabouts};
use crate::topology::Topology;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Now,
    /// After the plan's changes.
    Planned,
    /// After those, and the writes that are held or paused.
    Unheld,
}

/// A value for each [`State`].
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ByState<T>([T; 3]);

/// These are positions in the lists of an [`Inventory`].
pub type ClusterId = usize;
pub type ClassId = usize;
pub type VpcId = usize;
pub type LocationId = usize;

#[derive(Default)]
pub struct Inventory<'a> {
    pub clusters: Vec<Cluster<'a>>,
    pub classes: Vec<Class>,
    pub vpcs: Vec<Vpc<'a>>,
    /// Where classes are. The rules' networks cut the addresses into ranges, and a location has one sample address
    /// for each range that its class is in.
    locations: Vec<Whereabouts>,
    /// How many interfaces each class has.
    sizes: Vec<usize>,
    regions: Vec<Region>,
}

pub struct Cluster<'a> {
    pub report: &'a ClusterReport,
    pub snapshots: ByState<&'a Snapshot>,
    /// As it is now.
    pub topology: Topology,
    /// With those that are at zero.
    pub pools: BTreeSet<NodeGroupName>,
    pub vpc: VpcId,
    /// It is about expired rules that were closed apart from the cluster's pass, if it had one.
    is_only_expiries: bool,
}

/// Interfaces of one pool or machine that every rule treats alike.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class {
    pub who: Who,
    /// The cluster whose nodes they are. For other machines, one that keeps some of their groups, or else one
    /// in their VPC.
    pub cluster: ClusterId,
    pub vpc: VpcId,
    pub groups: ByState<BTreeSet<GroupId>>,
    pub location: LocationId,
    pub is_efa: bool,
    pub life: Life,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Life {
    Running,

    /// No such interface is running, and one will be: a node of a pool at zero, or of a new launch template.
    Expected,
    /// It stands in for whatever comes to carry a group that no known machine carries.
    StandIn,
}

#[derive(Default)]
pub struct Vpc<'a> {
    region: usize,
    pub interfaces: Vec<(&'a Interface, ClassId)>,
    /// Those of its interfaces.
    pub addresses: Addresses,
    pub neighbourhood: Neighbourhood,
    /// Its interfaces could not be listed, so only the clusters' own machines are known.
    pub is_unread: bool,
    by_location: BTreeMap<LocationId, Vec<ClassId>>,
}

struct Region {
    /// Only their rules, groups and prefix lists are the whole region's.
    rules: ByState<Snapshot>,
    /// The classes that carry each group, in any state.
    carriers: BTreeMap<GroupId, Vec<ClassId>>,
    by_machine: BTreeMap<Who, Vec<ClassId>>,
    /// The groups of network load balancers.
    forwarding: BTreeSet<GroupId>,
}

impl<'a> Inventory<'a> {
    pub fn of(config: &Config, report: &'a Report) -> Self {
        let mut inventory = Self::default();
        for region in &report.regions {
            let passes = region.clusters.iter().filter_map(|it| Cluster::of(config, it, false));
            let expiries = region.expiries.iter().filter_map(|it| Cluster::of(config, it, true));
            let clusters: Vec<_> = passes.chain(expiries).collect();
            if !clusters.is_empty() {
                classes::add_region(&mut inventory, config, clusters);
            }
        }
        inventory
    }

    /// The clusters that had a pass of their own.
    pub fn passed_clusters(&self) -> impl Iterator<Item = (ClusterId, &Cluster<'a>)> {
        self.clusters.iter().enumerate().filter(|(_, cluster)| !cluster.is_only_expiries)
    }

    /// The cluster as its plan leaves it, with what other clusters' plans do to its groups.
    pub fn cluster_after_every_plan(&self, id: ClusterId) -> Snapshot {
        let cluster = &self.clusters[id];
        let own = cluster.snapshots[State::Planned];
        let mut after = own.clone();
        let [now, planned] =
            [State::Now, State::Planned].map(|state| self.snapshot(cluster.vpc, state));
        rules::take_in_changes(&mut after, now, planned);
        after.rules.retain(|group, _| own.rules.contains_key(group));
        after
    }

    /// The rules of the VPC's whole region.
    pub fn snapshot(&self, vpc: VpcId, state: State) -> &Snapshot {
        &self.regions[self.vpcs[vpc].region].rules[state]
    }

    pub fn rules(&self, vpc: VpcId, state: State) -> Rules<'_> {
        Rules::of(self.snapshot(vpc, state))
    }

    pub fn end(&self, class: ClassId, state: State) -> End {
        let class = &self.classes[class];
        End { groups: class.groups[state].clone(), ..self.somewhere_at(class.location) }
    }

    /// A machine of the VPC that carries this group alone.
    pub fn stand_in(&self, vpc: VpcId, group: &GroupId) -> End {
        End {
            whereabouts: Whereabouts::near(self.vpcs[vpc].neighbourhood.clone()),
            ..End::carrying(group)
        }
    }

    /// An end with no groups.
    pub fn somewhere_at(&self, location: LocationId) -> End {
        End { whereabouts: self.locations[location].clone(), ..End::network(Addresses::default()) }
    }

    /// The classes that carry a group, in any VPC of this one's region. A stand-in is among them.
    pub fn carriers(
        &self,
        vpc: VpcId,
        group: &GroupId,
        state: State,
    ) -> impl Iterator<Item = ClassId> {
        let carriers = self.regions[self.vpcs[vpc].region].carriers.get(group);
        let has_it = move |id: &ClassId| self.classes[*id].groups[state].contains(group);
        carriers.into_iter().flatten().copied().filter(has_it)
    }

    /// The same without a stand-in, and without interfaces that have no address.
    pub fn machines_with(
        &self,
        vpc: VpcId,
        group: &GroupId,
        state: State,
    ) -> impl Iterator<Item = ClassId> {
        self.carriers(vpc, group, state)
            .filter(|id| self.classes[*id].life != Life::StandIn && self.has_addresses(*id))
    }

    /// The classes of a pool that have addresses, and known groups.
    pub fn nodes(&self, cluster: ClusterId, pool: &NodeGroupName, state: State) -> Vec<ClassId> {
        let who = Who::Pool(self.clusters[cluster].report.name.clone(), pool.clone());
        let is_one =
            |id: &ClassId| self.has_addresses(*id) && !self.classes[*id].groups[state].is_empty();
        self.classes_of(self.clusters[cluster].vpc, &who).iter().copied().filter(is_one).collect()
    }

    /// Those of a pool or a machine in the VPC's region.
    pub fn classes_of(&self, vpc: VpcId, who: &Who) -> &[ClassId] {
        self.regions[self.vpcs[vpc].region].by_machine.get(who).map_or(&[], Vec::as_slice)
    }

    /// Whether a network load balancer carries the group, which then stands for its clients at any address too.
    pub fn has_a_forwarder(&self, vpc: VpcId, group: &GroupId) -> bool {
        self.regions[self.vpcs[vpc].region].forwarding.contains(group)
    }

    /// Whether traffic between its own interfaces is worth telling of, as that between a pool's nodes is.
    pub fn talks_to_itself(&self, class: ClassId) -> bool {
        let Class { who, vpc, .. } = &self.classes[class];
        match who {
            Who::Pool(..) => true,
            Who::ControlPlane(_) => false,
            Who::Other(_) => {
                self.classes_of(*vpc, who).iter().map(|id| self.sizes[*id]).sum::<usize>() > 1
            }
        }
    }

    /// The rules of all the groups that a class carries.
    pub fn permissions(&self, class: ClassId, state: State) -> BTreeSet<&Permission> {
        let (class, rules) = (&self.classes[class], self.rules(self.classes[class].vpc, state));
        class.groups[state].iter().filter_map(|group| rules.on(group)).flatten().collect()
    }

    /// An interface that is only for EFA has none.
    fn has_addresses(&self, class: ClassId) -> bool {
        !matches!(&self.locations[self.classes[class].location], Whereabouts::At(it) if it.is_empty())
    }

    /// The machines that the peer of a rule in this VPC takes in, or may take in. No stand-in is among them.
    pub fn matching(&self, vpc: VpcId, peer: &Peer, state: State) -> Vec<ClassId> {
        let mut classes: Vec<_> = if let Peer::Group(group) = peer {
            self.carriers(vpc, group, state).collect()
        } else {
            let lists = &self.snapshot(vpc, state).prefix_lists;
            let locations = self.vpcs[vpc].by_location.iter();
            let matched =
                locations.filter(|(id, _)| self.somewhere_at(**id).may_match(peer, lists));
            matched.flat_map(|(_, classes)| classes).copied().collect()
        };
        classes.retain(|id| self.classes[*id].life != Life::StandIn);
        classes
    }

    /// The class's pool, if it is one of this cluster's.
    pub fn pool_in(&self, class: ClassId, cluster: ClusterId) -> Option<&NodeGroupName> {
        let class = &self.classes[class];
        match &class.who {
            Who::Pool(name, pool)
                if class.cluster == cluster && *name == self.clusters[cluster].report.name =>
            {
                Some(pool)
            }
            _ => None,
        }
    }
}

impl<'a> Cluster<'a> {
    /// `None` if it could not be read.
    fn of(config: &Config, report: &'a ClusterReport, is_only_expiries: bool) -> Option<Self> {
        let state = report.state.as_ref()?;
        Some(Self {
            report,
            snapshots: ByState([&*state.snapshot, &*state.after, &*state.unheld]),
            topology: Topology::of(&state.snapshot, config),
            pools: BTreeSet::new(),
            vpc: 0,
            is_only_expiries,
        })
    }

    pub fn now(&self) -> &'a Snapshot {
        self.snapshots[State::Now]
    }
}

impl State {
    pub const ALL: [Self; 3] = [Self::Now, Self::Planned, Self::Unheld];
}

impl<T> ByState<T> {
    pub fn new(value: impl FnMut(State) -> T) -> Self {
        Self(State::ALL.map(value))
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter()
    }
}

impl<T> Index<State> for ByState<T> {
    type Output = T;

    fn index(&self, state: State) -> &T {
        &self.0[state as usize]
    }
}
