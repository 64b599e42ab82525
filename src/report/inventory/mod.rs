//! Every machine in the clusters' VPCs, and the rules that apply to it before and after a plan.
//!
//! A plan's effect, `explain`, the replay of flow logs and the warning `other_end_blocks` all ask
//! [`reach`](crate::reach) about these machines. So each of them judges both ends of a connection, and sees the
//! changes of every cluster in the region.
//!
//! To keep a large fleet cheap, interfaces that no rule can tell apart are judged once, as a [`Class`].

mod classes;
mod expected;
mod names;
mod rules;
mod suggest;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;

pub use names::MachineName;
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
    /// After the plan's changes, and also the writes that are held or paused.
    AfterHolds,
}

/// A value for each [`State`].
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ByState<T>([T; 3]);

/// Each of these ids is an index into one of the lists of an [`Inventory`].
pub type ClusterId = usize;
pub type ClassId = usize;
pub type VpcId = usize;
pub type LocationId = usize;

#[derive(Default)]
pub struct Inventory<'a> {
    pub clusters: Vec<Cluster<'a>>,
    pub classes: Vec<Class>,
    pub vpcs: Vec<Vpc<'a>>,
    /// The addresses of the classes. The rules' networks divide all addresses into ranges, and a location has one
    /// sample address for each range in which its class has an address.
    locations: Vec<Whereabouts>,
    /// How many interfaces each class has.
    interface_counts: Vec<usize>,
    regions: Vec<Region>,
}

pub struct Cluster<'a> {
    pub report: &'a ClusterReport,
    pub snapshots: ByState<&'a Snapshot>,
    /// The topology before the plan.
    pub topology: Topology,
    /// All its pools, including those at zero nodes.
    pub pools: BTreeSet<NodeGroupName>,
    pub vpc: VpcId,
    /// This entry is not the cluster's pass. It covers only expired rules that were revoked separately.
    is_only_expiries: bool,
}

/// An equivalence class: the interfaces of one pool or machine that every rule treats alike.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class {
    pub machine: MachineName,
    /// For nodes, their cluster. For other machines, a cluster that may write to one of their groups, or else any
    /// cluster in their VPC.
    pub cluster: ClusterId,
    pub vpc: VpcId,
    pub groups: ByState<BTreeSet<GroupId>>,
    pub location: LocationId,
    pub is_efa: bool,
    pub existence: Existence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Existence {
    Running,

    /// No such interface exists yet, but one will: a node of a pool at zero nodes, or of a new launch template.
    Expected,
    /// No known machine carries some group. This class represents any machine that comes to carry it.
    Placeholder,
}

#[derive(Default)]
pub struct Vpc<'a> {
    region: usize,
    pub interfaces: Vec<(&'a Interface, ClassId)>,
    /// The addresses of its interfaces.
    pub addresses: Addresses,
    pub neighbourhood: Neighbourhood,
    /// Its interfaces could not be listed, so only the clusters' own machines are known.
    pub is_unread: bool,
    by_location: BTreeMap<LocationId, Vec<ClassId>>,
}

struct Region {
    /// The whole region's rules, groups and prefix lists. The other fields of these snapshots have no meaning.
    rules: ByState<Snapshot>,
    /// The classes that carry each group, in any state.
    carriers: BTreeMap<GroupId, Vec<ClassId>>,
    by_machine: BTreeMap<MachineName, Vec<ClassId>>,
    /// The groups of network load balancers.
    load_balancer_groups: BTreeSet<GroupId>,
}

impl<'a> Inventory<'a> {
    pub fn of(config: &Config, report: &'a Report) -> Self {
        let mut inventory = Self::default();
        for region in &report.regions {
            let passes =
                region.clusters.iter().filter_map(|cluster| Cluster::of(config, cluster, false));
            let expiries =
                region.expiries.iter().filter_map(|cluster| Cluster::of(config, cluster, true));
            let clusters: Vec<_> = passes.chain(expiries).collect();
            if !clusters.is_empty() {
                classes::add_region(&mut inventory, config, clusters);
            }
        }
        inventory
    }

    /// The clusters that had a pass of their own.
    pub fn reconciled_clusters(&self) -> impl Iterator<Item = (ClusterId, &Cluster<'a>)> {
        self.clusters.iter().enumerate().filter(|(_, cluster)| !cluster.is_only_expiries)
    }

    /// The cluster after its own plan, and after the changes that other clusters' plans make to its groups.
    pub fn cluster_after_every_plan(&self, id: ClusterId) -> Snapshot {
        let cluster = &self.clusters[id];
        let own = cluster.snapshots[State::Planned];
        let mut after = own.clone();
        let [now, planned] =
            [State::Now, State::Planned].map(|state| self.snapshot(cluster.vpc, state));
        rules::apply_changes(&mut after, now, planned);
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
        End { groups: class.groups[state].clone(), ..self.end_without_groups(class.location) }
    }

    /// A machine of the VPC that carries this group alone.
    pub fn placeholder(&self, vpc: VpcId, group: &GroupId) -> End {
        End {
            whereabouts: Whereabouts::near(self.vpcs[vpc].neighbourhood.clone()),
            ..End::carrying(group)
        }
    }

    /// An end at this location that carries no groups.
    pub fn end_without_groups(&self, location: LocationId) -> End {
        End { whereabouts: self.locations[location].clone(), ..End::network(Addresses::default()) }
    }

    /// The classes that carry a group, in any VPC of this VPC's region. This includes a placeholder.
    pub fn carriers(
        &self,
        vpc: VpcId,
        group: &GroupId,
        state: State,
    ) -> impl Iterator<Item = ClassId> {
        let carriers = self.regions[self.vpcs[vpc].region].carriers.get(group);
        let carries_group = move |id: &ClassId| self.classes[*id].groups[state].contains(group);
        carriers.into_iter().flatten().copied().filter(carries_group)
    }

    /// Like [`Self::carriers`], but without a placeholder or interfaces that have no address.
    pub fn machines_with(
        &self,
        vpc: VpcId,
        group: &GroupId,
        state: State,
    ) -> impl Iterator<Item = ClassId> {
        self.carriers(vpc, group, state).filter(|id| {
            self.classes[*id].existence != Existence::Placeholder && self.has_addresses(*id)
        })
    }

    /// The classes of a pool that have addresses, and known groups.
    pub fn nodes(&self, cluster: ClusterId, pool: &NodeGroupName, state: State) -> Vec<ClassId> {
        let machine = MachineName::Pool(self.clusters[cluster].report.name.clone(), pool.clone());
        let is_usable =
            |id: &ClassId| self.has_addresses(*id) && !self.classes[*id].groups[state].is_empty();
        self.classes_of(self.clusters[cluster].vpc, &machine)
            .iter()
            .copied()
            .filter(is_usable)
            .collect()
    }

    /// The classes of a pool or a machine in the VPC's region.
    pub fn classes_of(&self, vpc: VpcId, machine: &MachineName) -> &[ClassId] {
        self.regions[self.vpcs[vpc].region].by_machine.get(machine).map_or(&[], Vec::as_slice)
    }

    /// Whether a network load balancer carries the group. A rule for that group then also admits the load
    /// balancer's clients, whatever their addresses.
    pub fn is_on_a_load_balancer(&self, vpc: VpcId, group: &GroupId) -> bool {
        self.regions[self.vpcs[vpc].region].load_balancer_groups.contains(group)
    }

    /// Whether traffic among this machine's own interfaces is worth reporting, as traffic among a pool's nodes is.
    pub fn has_internal_traffic(&self, class: ClassId) -> bool {
        let Class { machine, vpc, .. } = &self.classes[class];
        match machine {
            MachineName::Pool(..) => true,
            MachineName::ControlPlane(_) => false,
            MachineName::Other(_) => {
                self.classes_of(*vpc, machine)
                    .iter()
                    .map(|id| self.interface_counts[*id])
                    .sum::<usize>()
                    > 1
            }
        }
    }

    /// The rules of all the groups that a class carries.
    pub fn permissions(&self, class: ClassId, state: State) -> BTreeSet<&Permission> {
        let (class, rules) = (&self.classes[class], self.rules(self.classes[class].vpc, state));
        class.groups[state].iter().filter_map(|group| rules.on(group)).flatten().collect()
    }

    /// An EFA-only interface has no address.
    fn has_addresses(&self, class: ClassId) -> bool {
        !matches!(&self.locations[self.classes[class].location], Whereabouts::At(addresses) if addresses.is_empty())
    }

    /// The classes that the peer of a rule in this VPC matches, or may match. This leaves out placeholders.
    pub fn matching(&self, vpc: VpcId, peer: &Peer, state: State) -> Vec<ClassId> {
        let mut classes: Vec<_> = if let Peer::Group(group) = peer {
            self.carriers(vpc, group, state).collect()
        } else {
            let lists = &self.snapshot(vpc, state).prefix_lists;
            let locations = self.vpcs[vpc].by_location.iter();
            let matched =
                locations.filter(|(id, _)| self.end_without_groups(**id).may_match(peer, lists));
            matched.flat_map(|(_, classes)| classes).copied().collect()
        };
        classes.retain(|id| self.classes[*id].existence != Existence::Placeholder);
        classes
    }

    /// The class's pool, if it is one of this cluster's.
    pub fn pool_in(&self, class: ClassId, cluster: ClusterId) -> Option<&NodeGroupName> {
        let class = &self.classes[class];
        match &class.machine {
            MachineName::Pool(name, pool)
                if class.cluster == cluster && *name == self.clusters[cluster].report.name =>
            {
                Some(pool)
            }
            _ => None,
        }
    }
}

impl<'a> Cluster<'a> {
    /// `None` if the cluster could not be read.
    fn of(config: &Config, report: &'a ClusterReport, is_only_expiries: bool) -> Option<Self> {
        let state = report.state.as_ref()?;
        Some(Self {
            report,
            snapshots: ByState([&*state.snapshot, &*state.after, &*state.after_holds]),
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
    pub const ALL: [Self; 3] = [Self::Now, Self::Planned, Self::AfterHolds];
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
