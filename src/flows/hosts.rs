//! Whose an interface or an address is, and what its groups allow before and after the plan.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use foldhash::HashMap;

use crate::config::Config;
use crate::model::{
    Addresses, Direction, Family, GroupId, Interface, Network, NodeGroupName, Traffic,
};
use crate::reach::{End, Packets, Rules};
use crate::report::Transition;
use crate::report::flows::PoolId;
use crate::topology::Topology;

pub struct Hosts<'a> {
    pub clusters: Vec<(&'a Transition<'a>, Topology)>,
    classes: Vec<Class>,
    /// By an interface's id, and by its instance's for a primary one.
    by_id: HashMap<&'a str, Host>,
    /// For each VPC.
    by_address: Vec<ByAddress<ClassId>>,
}

pub type ClassId = u32;

/// Interfaces that are alike.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class {
    pub cluster: usize,
    pub pool: Option<NodeGroupName>,
    /// Before the plan, and after.
    pub groups: [BTreeSet<GroupId>; 2],
}

pub struct Host {
    pub class: ClassId,
    vpc: usize,
    addresses: ByAddress<()>,
    /// It is a node's, or carries a group that the plan may write to.
    pub is_the_clusters: bool,
}

/// What some groups allow for each address of the other end, before the plan and after.
pub type Gate = ByAddress<[Packets; 2]>;

impl<'a> Hosts<'a> {
    pub fn of(config: &Config, transitions: &'a [Transition<'a>]) -> Self {
        let clusters: Vec<_> =
            transitions.iter().map(|it| (it, Topology::of(it.before, config))).collect();
        // Clusters in one VPC see the same interfaces. Each goes to the cluster that it concerns most.
        let mut best: BTreeMap<&str, (u8, usize, Option<&NodeGroupName>, &Interface)> =
            BTreeMap::new();
        for (cluster, (transition, topology)) in clusters.iter().enumerate() {
            let snapshot = transition.before;
            let of_machines = snapshot.seen_machines().flat_map(|it| {
                it.interfaces
                    .iter()
                    .map(|interface| (it.pool_in(&snapshot.cluster.name), interface))
            });
            for (pool, interface) in
                of_machines.chain(snapshot.seen_interfaces().map(|it| (None, it)))
            {
                let concern = if pool.is_some() {
                    2
                } else {
                    interface.groups.iter().any(|it| topology.groups.contains_key(it)).into()
                };
                if best.get(interface.id.as_str()).is_none_or(|it| it.0 < concern) {
                    best.insert(interface.id.as_str(), (concern, cluster, pool, interface));
                }
            }
        }
        let (mut classes, mut class_ids, mut vpcs, mut by_id) =
            (Vec::new(), BTreeMap::new(), BTreeMap::new(), HashMap::default());
        let mut addresses: Vec<Vec<_>> = Vec::new();
        for (id, (concern, cluster, pool, interface)) in best {
            let transition = clusters[cluster].0;
            let class = Class {
                cluster,
                pool: pool.cloned(),
                groups: [interface.groups.clone(), transition.groups_after(interface).clone()],
            };
            let class = *class_ids.entry(class).or_insert_with_key(|class| {
                classes.push(class.clone());
                ClassId::try_from(classes.len() - 1).unwrap_or(ClassId::MAX)
            });
            let vpc =
                *vpcs.entry((&transition.before.target, &interface.vpc)).or_insert_with(|| {
                    addresses.push(Vec::new());
                    addresses.len() - 1
                });
            addresses[vpc].extend(interface.addresses.iter().map(|it| (*it, class)));
            let instance = interface
                .instance()
                .filter(|_| interface.is_primary())
                .map(crate::model::InstanceId::as_str);
            for id in instance.into_iter().chain([id]) {
                by_id.insert(
                    id,
                    Host {
                        class,
                        vpc,
                        addresses: interface.addresses.iter().map(|it| (*it, ())).collect(),
                        is_the_clusters: concern > 0,
                    },
                );
            }
        }
        Self {
            clusters,
            classes,
            by_id,
            by_address: addresses.into_iter().map(ByAddress::from_iter).collect(),
        }
    }

    pub fn host(&self, id: &str) -> Option<&Host> {
        self.by_id.get(id)
    }

    /// Who has an address in a host's VPC.
    pub fn near(&self, host: &Host, address: IpAddr) -> Option<ClassId> {
        self.by_address[host.vpc].get(address).copied()
    }

    pub fn class(&self, id: ClassId) -> &Class {
        &self.classes[id as usize]
    }

    pub fn class_count(&self) -> usize {
        self.classes.len()
    }

    pub fn pool_id(&self, id: ClassId) -> Option<PoolId> {
        let class = self.class(id);
        let snapshot = self.clusters[class.cluster].0.before;
        Some((
            snapshot.target.account.clone(),
            snapshot.target.region.clone(),
            snapshot.cluster.name.clone(),
            class.pool.clone()?,
        ))
    }

    /// `other` is `None` for an end that carries no group here.
    pub fn gate(&self, id: ClassId, direction: Direction, other: Option<ClassId>) -> Gate {
        let class = self.class(id);
        let transition = self.clusters[class.cluster].0;
        let end = |groups| End { groups, ..End::network(Addresses::all()) };
        let mut gate = Vec::new();
        for family in Family::BOTH {
            let [before, after] =
                [(0, transition.before), (1, &transition.after)].map(|(state, snapshot)| {
                    let other = end(other
                        .map(|it| self.class(it).groups[state].clone())
                        .unwrap_or_default());
                    Rules::of(snapshot).side(
                        &end(class.groups[state].clone()),
                        direction,
                        &other,
                        family,
                        &Traffic::ALL.into(),
                    )
                });
            // What a list that could not be opened may allow counts before, and not after.
            for (ours, was) in before.slices_at_most() {
                for (theirs, is) in after.slices() {
                    gate.extend(
                        ours.and(theirs).networks().map(|it| (it, [was.clone(), is.clone()])),
                    );
                }
            }
        }
        gate.into_iter().collect()
    }
}

impl Host {
    pub fn has(&self, address: IpAddr) -> bool {
        self.addresses.get(address).is_some()
    }
}

/// Networks that do not overlap, sorted for the millions of look-ups that a replay makes.
pub struct ByAddress<T>([Vec<(u128, u128, T)>; 2]);

fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(it) => it.to_bits().into(),
        IpAddr::V6(it) => it.to_bits(),
    }
}

impl<T> ByAddress<T> {
    pub fn get(&self, address: IpAddr) -> Option<&T> {
        let (ranges, number) = (&self.0[usize::from(address.is_ipv6())], number(address));
        let (_, last, value) = ranges[..ranges.partition_point(|it| it.0 <= number)].last()?;
        (number <= *last).then_some(value)
    }
}

impl<T> FromIterator<(Network, T)> for ByAddress<T> {
    fn from_iter<I: IntoIterator<Item = (Network, T)>>(all: I) -> Self {
        let mut ranges = [Vec::new(), Vec::new()];
        for (network, value) in all {
            ranges[usize::from(network.is_ipv6())].push((
                number(network.get().network()),
                number(network.get().broadcast()),
                value,
            ));
        }
        for family in &mut ranges {
            family.sort_by_key(|it| it.0);
        }
        Self(ranges)
    }
}
