//! Sorts a region's interfaces into classes, and adds classes for the machines that do not exist yet.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::expected::{expected_nodes, launch_groups};
use super::names::{self, MachineName};
use super::{
    ByState, Class, ClassId, Cluster, ClusterId, Existence, Inventory, LocationId, Region, State,
    Vpc, VpcId, rules,
};
use crate::config::Config;
use crate::model::{self, Addresses, GroupId, Holder, Interface, InterfaceId, Machine, Partition};
use crate::reach::{Neighbourhood, Whereabouts};

pub(super) type Groups = BTreeSet<GroupId>;

struct Builder<'i, 'a> {
    inventory: &'i mut Inventory<'a>,
    partition: Partition,
    vpcs: BTreeMap<Option<&'a model::VpcId>, VpcId>,
    classes: BTreeMap<Class, ClassId>,
    locations: BTreeMap<Whereabouts, LocationId>,
    /// The interfaces that have a class already.
    classified: BTreeSet<&'a InterfaceId>,
    /// The groups that some cluster's nodes or control plane carry.
    of_clusters: BTreeSet<GroupId>,
    /// For each group that some cluster may write to, or has changes for: the first such cluster.
    writers: BTreeMap<GroupId, ClusterId>,
}

pub(super) fn add_region<'a>(
    inventory: &mut Inventory<'a>,
    config: &Config,
    clusters: Vec<Cluster<'a>>,
) {
    let rules = rules::of_region(&clusters);
    let partition = rules::partition(&rules);
    let (carriers, by_machine, load_balancer_groups) = Default::default();
    inventory.regions.push(Region { rules, carriers, by_machine, load_balancer_groups });
    let ids = inventory.clusters.len()..inventory.clusters.len() + clusters.len();
    inventory.clusters.extend(clusters);
    let (vpcs, classes, locations, classified, of_clusters, writers) = Default::default();
    let mut builder = Builder {
        inventory,
        partition,
        vpcs,
        classes,
        locations,
        classified,
        of_clusters,
        writers,
    };

    for id in ids.clone() {
        builder.add_cluster(id);
    }
    // Clusters that were read together share one listing of interfaces, which is added once for each VPC.
    let mut listings = BTreeSet::new();
    for id in ids.clone() {
        let snapshot = builder.inventory.clusters[id].now();
        let listing = snapshot.interfaces.whole().map(Arc::as_ptr);
        if listing.is_none() || listings.insert((listing, &snapshot.cluster.vpc)) {
            builder.add_other_machines(id);
        }
    }
    for vpc in builder.vpcs.values() {
        let vpc = &mut builder.inventory.vpcs[*vpc];
        vpc.neighbourhood = Neighbourhood::around(&vpc.addresses);
    }
    for id in ids {
        if !builder.inventory.clusters[id].is_only_expiries {
            builder.add_expected_machines(config, id);
        }
    }
    builder.add_placeholders();
}

impl<'a> Builder<'_, 'a> {
    fn vpc(&mut self, id: Option<&'a model::VpcId>) -> VpcId {
        *self.vpcs.entry(id).or_insert_with(|| {
            let region = self.inventory.regions.len() - 1;
            self.inventory.vpcs.push(Vpc { region, is_unread: true, ..Vpc::default() });
            self.inventory.vpcs.len() - 1
        })
    }

    fn location(&mut self, whereabouts: Whereabouts) -> LocationId {
        *self.locations.entry(whereabouts).or_insert_with_key(|whereabouts| {
            self.inventory.locations.push(whereabouts.clone());
            self.inventory.locations.len() - 1
        })
    }

    fn class(&mut self, class: Class) -> ClassId {
        *self.classes.entry(class).or_insert_with_key(|class| {
            let Inventory { classes, interface_counts, vpcs, regions, .. } = &mut *self.inventory;
            let (id, vpc) = (classes.len(), &mut vpcs[class.vpc]);
            vpc.by_location.entry(class.location).or_default().push(id);
            for group in class.groups.iter().flatten().collect::<BTreeSet<_>>() {
                regions[vpc.region].carriers.entry(group.clone()).or_default().push(id);
            }
            regions[vpc.region].by_machine.entry(class.machine.clone()).or_default().push(id);
            classes.push(class.clone());
            interface_counts.push(0);
            id
        })
    }

    fn add_interface(
        &mut self,
        interface: &'a Interface,
        machine: MachineName,
        cluster: ClusterId,
        groups: ByState<Groups>,
    ) {
        let vpc = self.vpc(interface.vpc.as_ref());
        let location =
            self.location(Whereabouts::At(self.partition.one_of_each_part(&interface.addresses)));
        let (is_efa, existence) = (interface.is_efa, Existence::Running);
        let class =
            self.class(Class { machine, cluster, vpc, groups, location, is_efa, existence });
        self.inventory.interface_counts[class] += 1;
        let vpc = &mut self.inventory.vpcs[vpc];
        if interface.may_keep_client_addresses() {
            self.inventory.regions[vpc.region]
                .load_balancer_groups
                .extend(interface.groups.iter().cloned());
        }
        vpc.interfaces.push((interface, class));
        vpc.addresses.extend(interface.addresses.iter().copied());
    }

    /// Adds the cluster's nodes, and records its groups.
    fn add_cluster(&mut self, id: ClusterId) {
        let snapshots = self.inventory.clusters[id].snapshots.clone();
        let now = snapshots[State::Now];
        let vpc = self.vpc(now.cluster.vpc.as_ref());
        self.inventory.vpcs[vpc].is_unread &= now.interfaces.whole().is_none();
        let cluster = &mut self.inventory.clusters[id];
        cluster.vpc = vpc;
        cluster.pools = cluster.topology.pools.keys().cloned().collect();
        let changed = cluster.report.changes.iter().map(|change| &change.group);
        for group in cluster.topology.groups.keys().chain(changed) {
            self.writers.entry(group.clone()).or_insert(id);
        }
        let carried = cluster.topology.pools.values().flat_map(|pool| pool.carried.keys());
        self.of_clusters.extend(carried.chain(now.cluster.control_plane()).cloned());

        let machines = ByState::new(|state| {
            snapshots[state]
                .seen_machines()
                .map(|machine| (&machine.id, machine))
                .collect::<BTreeMap<_, _>>()
        });
        for node in now.seen_machines() {
            let Some(pool) = node.pool_in(&now.cluster.name) else { continue };
            for interface in &node.interfaces {
                if self.classified.insert(&interface.id) {
                    let later = |state| machines[state].get(&node.id).copied().unwrap_or(node);
                    let groups =
                        ByState::new(|state| groups_after(interface, node, later(state)).clone());
                    let machine = MachineName::Pool(now.cluster.name.clone(), pool.clone());
                    self.add_interface(interface, machine, id, groups);
                }
            }
        }
    }

    /// Adds every interface in the cluster's VPC that has no class yet.
    fn add_other_machines(&mut self, id: ClusterId) {
        let snapshot = self.inventory.clusters[id].now();
        let of_instances = snapshot.seen_machines().flat_map(|machine| &machine.interfaces);
        for interface in snapshot.seen_interfaces().chain(of_instances) {
            let is_in_the_vpc =
                snapshot.cluster.vpc.is_none() || interface.vpc == snapshot.cluster.vpc;
            if !is_in_the_vpc
                || interface.holder == Holder::Nobody
                || !self.classified.insert(&interface.id)
            {
                continue;
            }
            let machine = names::of_interface(snapshot, interface, &self.of_clusters);
            let writer = interface.groups.iter().find_map(|group| self.writers.get(group));
            let groups = ByState::new(|_| interface.groups.clone());
            self.add_interface(interface, machine, writer.copied().unwrap_or(id), groups);
        }
    }

    /// Adds a class for each kind of node, and for the control plane, unless a running machine has the same groups.
    fn add_expected_machines(&mut self, config: &Config, id: ClusterId) {
        let inventory = &*self.inventory;
        let cluster = &inventory.clusters[id];
        let (name, vpc) = (&cluster.report.name, cluster.vpc);
        if !cluster.now().cluster.is_described() {
            return;
        }
        let (mut running, mut addresses) = (BTreeSet::new(), Addresses::default());
        for (interface, class) in &inventory.vpcs[vpc].interfaces {
            let Class { machine, groups, .. } = &inventory.classes[*class];
            if machine.cluster() == Some(name) {
                running.insert((
                    machine.clone(),
                    launch_groups(&cluster.topology, &groups[State::Now]),
                ));
                addresses.extend(interface.addresses.iter().copied());
            }
        }
        let mut expected = expected_nodes(config, cluster);
        let control_plane: Groups = cluster.now().cluster.control_plane().cloned().collect();
        if !control_plane.is_empty() {
            expected.push((
                MachineName::ControlPlane(name.clone()),
                ByState::new(|_| control_plane.clone()),
            ));
        }
        expected.retain(|(machine, groups)| {
            !running
                .contains(&(machine.clone(), launch_groups(&cluster.topology, &groups[State::Now])))
        });

        let location = self.location(Whereabouts::near(Neighbourhood::around(&addresses)));
        for (machine, groups) in expected {
            if let MachineName::Pool(_, pool) = &machine {
                self.inventory.clusters[id].pools.insert(pool.clone());
            }
            self.class(Class {
                machine,
                cluster: id,
                vpc,
                groups,
                location,
                is_efa: false,
                existence: Existence::Expected,
            });
        }
    }

    /// Adds a class for each writable group that no known machine carries, or that unlisted machines may carry.
    fn add_placeholders(&mut self) {
        for (group, cluster) in std::mem::take(&mut self.writers) {
            let Cluster { vpc, topology, snapshots, .. } = &self.inventory.clusters[cluster];
            let (id, vpc) = (*vpc, &self.inventory.vpcs[*vpc]);
            let has_carriers = self.inventory.regions[vpc.region].carriers.contains_key(&group);
            let may_have_more = vpc.is_unread
                && topology.may_have_unseen_carriers(&snapshots[State::Now].cluster, &group);
            if matches!(group, GroupId::Planned(..)) || (has_carriers && !may_have_more) {
                continue;
            }
            let machine = names::of_placeholder(self.inventory.snapshot(id, State::Now), &group);
            let location = self.location(Whereabouts::near(vpc.neighbourhood.clone()));
            let groups = ByState::new(|_| [group.clone()].into());
            self.class(Class {
                machine,
                cluster,
                vpc: id,
                groups,
                location,
                is_efa: false,
                existence: Existence::Placeholder,
            });
        }
    }
}

/// The groups that an interface has once its node is `later`. A plan changes only a node's primary interface, and
/// the VPC CNI copies the change to the interfaces that had the same groups.
fn groups_after<'m>(interface: &'m Interface, now: &Machine, later: &'m Machine) -> &'m Groups {
    let own =
        later.interfaces.iter().find(|candidate| candidate.id == interface.id).unwrap_or(interface);
    match (now.primary(), later.primary()) {
        (Some(old), Some(new)) if old.groups == own.groups => &new.groups,
        _ => &own.groups,
    }
}
