//! Sorts a region's interfaces into classes, and adds classes for the machines that are yet to come.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::names::{self, Who};
use super::{
    ByState, Class, ClassId, Cluster, ClusterId, Inventory, Life, LocationId, Region, State, Vpc,
    VpcId, rules,
};
use crate::config::Config;
use crate::model::{
    self, Addresses, GroupId, GroupKind, Holder, Interface, InterfaceId, Machine, NodeGroupName,
    Partition, Snapshot,
};
use crate::reach::{Neighbourhood, Whereabouts};
use crate::topology::{Nodes, Topology, pools_named};

type Groups = BTreeSet<GroupId>;

struct Builder<'i, 'a> {
    inventory: &'i mut Inventory<'a>,
    partition: Partition,
    vpcs: BTreeMap<Option<&'a model::VpcId>, VpcId>,
    classes: BTreeMap<Class, ClassId>,
    locations: BTreeMap<Whereabouts, LocationId>,
    placed: BTreeSet<&'a InterfaceId>,
    /// The groups that some cluster's nodes or control plane carry.
    of_clusters: BTreeSet<GroupId>,
    /// For each group that a cluster may write to, or does: that cluster.
    writers: BTreeMap<GroupId, ClusterId>,
}

pub(super) fn add_region<'a>(
    inventory: &mut Inventory<'a>,
    config: &Config,
    clusters: Vec<Cluster<'a>>,
) {
    let rules = rules::of_region(&clusters);
    let partition = rules::partition(&rules);
    let (carriers, by_machine, forwarding) = Default::default();
    inventory.regions.push(Region { rules, carriers, by_machine, forwarding });
    let ids = inventory.clusters.len()..inventory.clusters.len() + clusters.len();
    inventory.clusters.extend(clusters);
    let (vpcs, classes, locations, placed, of_clusters, writers) = Default::default();
    let mut builder =
        Builder { inventory, partition, vpcs, classes, locations, placed, of_clusters, writers };

    ids.clone().for_each(|id| builder.add_cluster(id));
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
    builder.add_stand_ins();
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
            let Inventory { classes, sizes, vpcs, regions, .. } = &mut *self.inventory;
            let (id, vpc) = (classes.len(), &mut vpcs[class.vpc]);
            vpc.by_location.entry(class.location).or_default().push(id);
            for group in class.groups.iter().flatten().collect::<BTreeSet<_>>() {
                regions[vpc.region].carriers.entry(group.clone()).or_default().push(id);
            }
            regions[vpc.region].by_machine.entry(class.who.clone()).or_default().push(id);
            classes.push(class.clone());
            sizes.push(0);
            id
        })
    }

    fn add_interface(
        &mut self,
        interface: &'a Interface,
        who: Who,
        cluster: ClusterId,
        groups: ByState<Groups>,
    ) {
        let vpc = self.vpc(interface.vpc.as_ref());
        let location =
            self.location(Whereabouts::At(self.partition.one_of_each_part(&interface.addresses)));
        let (is_efa, life) = (interface.is_efa, Life::Running);
        let class = self.class(Class { who, cluster, vpc, groups, location, is_efa, life });
        self.inventory.sizes[class] += 1;
        let vpc = &mut self.inventory.vpcs[vpc];
        if interface.may_keep_client_addresses() {
            self.inventory.regions[vpc.region].forwarding.extend(interface.groups.iter().cloned());
        }
        vpc.interfaces.push((interface, class));
        vpc.addresses.extend(interface.addresses.iter().copied());
    }

    /// Adds its nodes, and notes its groups.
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
            snapshots[state].seen_machines().map(|it| (&it.id, it)).collect::<BTreeMap<_, _>>()
        });
        for node in now.seen_machines() {
            let Some(pool) = node.pool_in(&now.cluster.name) else { continue };
            for interface in &node.interfaces {
                if self.placed.insert(&interface.id) {
                    let later = |state| machines[state].get(&node.id).copied().unwrap_or(node);
                    let groups =
                        ByState::new(|state| groups_of(interface, node, later(state)).clone());
                    let who = Who::Pool(now.cluster.name.clone(), pool.clone());
                    self.add_interface(interface, who, id, groups);
                }
            }
        }
    }

    /// Adds every interface in the cluster's VPC that has no class yet.
    fn add_other_machines(&mut self, id: ClusterId) {
        let snapshot = self.inventory.clusters[id].now();
        let of_instances = snapshot.seen_machines().flat_map(|machine| &machine.interfaces);
        for interface in snapshot.seen_interfaces().chain(of_instances) {
            let is_near = snapshot.cluster.vpc.is_none() || interface.vpc == snapshot.cluster.vpc;
            if !is_near || interface.holder == Holder::Nobody || !self.placed.insert(&interface.id)
            {
                continue;
            }
            let who = names::of_interface(snapshot, interface, &self.of_clusters);
            let writer = interface.groups.iter().find_map(|group| self.writers.get(group));
            let groups = ByState::new(|_| interface.groups.clone());
            self.add_interface(interface, who, writer.copied().unwrap_or(id), groups);
        }
    }

    fn add_expected_machines(&mut self, config: &Config, id: ClusterId) {
        let inventory = &*self.inventory;
        let cluster = &inventory.clusters[id];
        let (name, vpc) = (&cluster.report.name, cluster.vpc);
        if !cluster.now().cluster.is_described() {
            return;
        }
        let (mut running, mut addresses) = (BTreeSet::new(), Addresses::default());
        for (interface, class) in &inventory.vpcs[vpc].interfaces {
            let Class { who, groups, .. } = &inventory.classes[*class];
            if who.cluster() == Some(name) {
                running
                    .insert((who.clone(), launch_groups(&cluster.topology, &groups[State::Now])));
                addresses.extend(interface.addresses.iter().copied());
            }
        }
        let mut expected = expected_nodes(config, cluster);
        let control_plane: Groups = cluster.now().cluster.control_plane().cloned().collect();
        if !control_plane.is_empty() {
            expected
                .push((Who::ControlPlane(name.clone()), ByState::new(|_| control_plane.clone())));
        }
        expected.retain(|(who, groups)| {
            !running.contains(&(who.clone(), launch_groups(&cluster.topology, &groups[State::Now])))
        });

        let location = self.location(Whereabouts::near(Neighbourhood::around(&addresses)));
        for (who, groups) in expected {
            if let Who::Pool(_, pool) = &who {
                self.inventory.clusters[id].pools.insert(pool.clone());
            }
            self.class(Class {
                who,
                cluster: id,
                vpc,
                groups,
                location,
                is_efa: false,
                life: Life::Expected,
            });
        }
    }

    fn add_stand_ins(&mut self) {
        for (group, cluster) in std::mem::take(&mut self.writers) {
            let Cluster { vpc, topology, snapshots, .. } = &self.inventory.clusters[cluster];
            let (id, vpc) = (*vpc, &self.inventory.vpcs[*vpc]);
            let has_carriers = self.inventory.regions[vpc.region].carriers.contains_key(&group);
            let may_have_more = vpc.is_unread
                && topology.may_have_unseen_carriers(&snapshots[State::Now].cluster, &group);
            if matches!(group, GroupId::Planned(..)) || (has_carriers && !may_have_more) {
                continue;
            }
            let who = names::of_stand_in(self.inventory.snapshot(id, State::Now), &group);
            let location = self.location(Whereabouts::near(vpc.neighbourhood.clone()));
            let groups = ByState::new(|_| [group.clone()].into());
            self.class(Class {
                who,
                cluster,
                vpc: id,
                groups,
                location,
                is_efa: false,
                life: Life::StandIn,
            });
        }
    }
}

/// A plan changes only a node's primary interface. The VPC CNI copies that to those which were like it.
fn groups_of<'m>(interface: &'m Interface, now: &Machine, later: &'m Machine) -> &'m Groups {
    let own = later.interfaces.iter().find(|it| it.id == interface.id).unwrap_or(interface);
    match (now.primary(), later.primary()) {
        (Some(old), Some(new)) if old.groups == own.groups => &new.groups,
        _ => &own.groups,
    }
}

/// Those that a node starts with: all but an attached one.
fn launch_groups(topology: &Topology, groups: &Groups) -> Groups {
    groups.iter().filter(|id| topology.kind(id) != GroupKind::Attached).cloned().collect()
}

/// The groups that each pool's next nodes will have.
fn expected_nodes(config: &Config, cluster: &Cluster<'_>) -> Vec<(Who, ByState<Groups>)> {
    let Cluster { report, snapshots, topology, .. } = cluster;
    let of_pool = |pool: &NodeGroupName| Who::Pool(report.name.clone(), pool.clone());
    let attached = ByState::new(|state| attached_groups(snapshots[state]));
    let mut expected = Vec::new();
    for (name, pool) in topology.pools.iter().filter(|(_, pool)| !pool.is_gone()) {
        for profile in pool.likely_profiles() {
            let groups = ByState::new(|state| {
                let mut groups = launch_groups(topology, &profile.groups);
                groups.extend(
                    attached[state].get(name).filter(|_| profile.takes_attached).copied().cloned(),
                );
                groups
            });
            if groups.iter().any(|groups| !groups.is_empty()) {
                expected.push((of_pool(name), groups));
            }
        }
    }
    let unseen = pools_without_a_trace(config, cluster.now(), topology);
    expected.extend(
        unseen.iter().map(|(name, groups)| (of_pool(name), ByState::new(|_| groups.clone()))),
    );
    expected
}

fn attached_groups(snapshot: &Snapshot) -> BTreeMap<NodeGroupName, &GroupId> {
    let made = snapshot.groups.values().filter_map(|group| Some((group.made_for()?, &group.id)));
    made.filter(|((cluster, _), _)| *cluster == snapshot.cluster.name)
        .map(|((_, pool), id)| (pool, id))
        .collect()
}

/// Karpenter's, Auto Mode's and self-managed pools leave only their groups behind at zero nodes. A group that
/// names no pool goes under a glob for its kind, such as `karpenter/*`.
fn pools_without_a_trace(
    config: &Config,
    snapshot: &Snapshot,
    topology: &Topology,
) -> BTreeMap<NodeGroupName, Groups> {
    let mut pools: BTreeMap<_, Groups> = BTreeMap::new();
    for group in snapshot.rules.keys().filter_map(|id| snapshot.groups.get(id)) {
        let carriers =
            topology.carriers_of(&group.id).filter(|it| it.cluster == snapshot.cluster.name);
        for carrier in carriers {
            if let Nodes::Future(kind) = carrier.nodes {
                pools.entry(kind.pool("*")).or_default().insert(group.id.clone());
            }
        }
        let is_idle = group.is_tagged_for(&snapshot.cluster.name)
            && pools_named(config, group).all(|name| !topology.pools.contains_key(&name));
        if let Some(name) =
            pools_named(config, group).find(|it| is_idle && topology.may_be_out_of_sight(it))
        {
            pools.entry(name).or_default().insert(group.id.clone());
        }
    }
    // A known pool of the kind that carries just these groups speaks for those to come.
    pools.retain(|name, groups| {
        let of_the_kind = topology.pools.iter().filter(|(known, _)| known.kind() == name.kind());
        of_the_kind.flat_map(|(_, pool)| &pool.profiles).all(|profile| profile.groups != *groups)
    });
    pools
}
