//! Which groups each pool carries, and which of them nodegate may write to. Pure.
//!
//! EKS and the machines say what is carried; tags say what is writable. A tag alone seldom makes a
//! group carried, because EKS's tags do not name the cluster and most clusters have a node group
//! called `default`.

pub mod attachable;
mod carriers;
mod deletions;
mod disputes;
pub mod listed;
mod maintainer;
pub mod named;
mod pools;
mod quota;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use attachable::Obstacle;
pub use carriers::{Carrier, Nodes};
pub use deletions::{Deletion, Use, is_left_behind};
pub use listed::{Labels, site};
pub use maintainer::{Maintainer, belongs_to_cluster, maintainer};
pub use pools::{Found, Pool, PoolState, Profile};
pub use quota::Usage;

use crate::config::Config;
use crate::model::{
    Cluster, ClusterName, GroupId, GroupKind, LiveRule, Machine, NodeGroupName, PoolKind,
    SecurityGroup, Snapshot, tag,
};
use pools::Position;

#[derive(Debug)]
pub struct Topology {
    /// Of every kind, managed or not.
    pub pools: BTreeMap<NodeGroupName, Pool>,
    /// Every group that some pool carries, and the shared and outside ones even if none does.
    pub groups: BTreeMap<GroupId, CarriedGroup>,
    /// What the first node of a Karpenter or Auto Mode pool will carry, for each of those kinds that the
    /// cluster is set up for.
    pub future: BTreeMap<PoolKind, Profile>,
    /// The kinds of which EKS or Kubernetes lists every pool, also at zero nodes.
    pub listed_kinds: BTreeSet<PoolKind>,
    /// The `NodePool`s that are not among `pools`, as none of their groups is known.
    pub without_groups: BTreeSet<NodeGroupName>,
    /// Groups that someone is about to delete, which a reference to them would prevent.
    pub being_deleted: BTreeMap<GroupId, (Deletion, Use)>,
    /// Only the region's other clusters can tell who else carries some group.
    pub needs_neighbours: bool,
    /// Who carries the groups whose rules were read, and that are not among `groups`.
    foreign: carriers::Carriers,
    /// With `attach`: for each pool of a kind that can have one, the group that would be made.
    planned: BTreeMap<NodeGroupName, GroupId>,
}

#[derive(Debug)]
pub struct CarriedGroup {
    pub kind: GroupKind,
    pub rules: Arc<Vec<LiveRule>>,
    /// This cluster's pools that carry it.
    pub pools: Arc<[NodeGroupName]>,
    /// Those, and whoever else does.
    pub carriers: BTreeSet<Carrier>,
    /// The pools among them that it was made or tagged for.
    pub meant_for: Vec<NodeGroupName>,
    /// Some cluster's control plane carries it.
    pub on_control_plane: bool,
    /// An instance that is no cluster's node carries it, such as a bastion.
    pub on_other_instances: bool,
    /// It has this owner's tag of consent, so someone else keeps it.
    pub has_consent: bool,
    /// Who else a shared group reaches.
    pub also_reaches: Option<&'static str>,
}

impl Topology {
    pub fn of(snapshot: &Snapshot, config: &Config) -> Self {
        let pools = pools::of(snapshot, config);
        let mut carriers = carriers::of(snapshot, &pools);
        let attachable =
            pools.iter().filter(|(name, _)| config.attach && name.kind().takes_attached_groups());
        let planned_for = |name: &NodeGroupName| {
            GroupId::Planned(Arc::new((snapshot.cluster.name.clone(), name.clone())))
        };
        let planned = attachable.map(|(name, _)| (name.clone(), planned_for(name))).collect();
        let (groups, future, being_deleted, foreign) = Default::default();
        let here = &snapshot.cluster.name;
        let mut without_groups = listed::node_pool_names(snapshot, config, here);
        without_groups.retain(|name| !pools.contains_key(name));
        let mut topology = Self {
            listed_kinds: listed::fully_listed_kinds(snapshot, config, here),
            without_groups,
            pools,
            groups,
            future,
            being_deleted,
            needs_neighbours: false,
            foreign,
            planned,
        };
        if snapshot.cluster.is_described() {
            for group in snapshot.rules.keys().filter_map(|id| snapshot.groups.get(id)) {
                let carriers = carriers.get(&group.id).cloned().unwrap_or_default();
                let carried = topology.classify(snapshot, config, group, carriers);
                topology.insert(snapshot, group, carried);
            }
        }
        carriers.retain(|id, _| !topology.groups.contains_key(id));
        topology.foreign = carriers;
        for id in
            snapshot.seen_machines().filter(|it| it.node_of.is_none()).flat_map(Machine::groups)
        {
            topology.groups.entry(id.clone()).and_modify(|group| group.on_other_instances = true);
        }
        topology.being_deleted = deletions::of(snapshot, &topology);
        topology
    }

    /// A group is of the first kind that fits:
    ///
    /// | Kind | When |
    /// |---|---|
    /// | Own, or attached if nodegate made it | It was made or tagged for a managed pool, and no other pool or control plane carries it. |
    /// | Shared | It is the cluster security group, is tagged for the cluster, or was meant for one pool and others carry it. |
    /// | Outside | Its keeper has given this owner consent. |
    /// | Other | None of those. It takes no new rule. |
    fn classify(
        &self,
        snapshot: &Snapshot,
        config: &Config,
        group: &SecurityGroup,
        carriers: BTreeSet<Carrier>,
    ) -> CarriedGroup {
        let (cluster, id) = (&snapshot.cluster, &group.id);
        let here = || carriers.iter().filter(|it| it.cluster == cluster.name).map(|it| &it.nodes);
        let pools = here().filter_map(|nodes| match nodes {
            Nodes::Pool(name) => self.pools.get_key_value(name),
            _ => None,
        });
        let pools: Vec<_> = pools.collect();
        let meant_for = pools.iter().filter(|(name, pool)| {
            matches!(pool.carried[id], Found::RemoteAccess | Found::NodegateTags)
                || names_pool(config, group, name)
                || (pool.carried[id] == Found::NodeClass
                    && pools::has_both_tags(cluster, group, name))
        });
        let meant_for: Vec<_> = meant_for.map(|(name, _)| (*name).clone()).collect();

        let on_control_plane = [&**cluster]
            .into_iter()
            .chain(snapshot.known_neighbours())
            .flat_map(Cluster::control_plane)
            .any(|it| it == id);
        let names_another_cluster = group.tags.clusters().any(|name| name != cluster.name.as_str());
        let has_consent = named::has_consent(&config.owner, group) && snapshot.in_vpc(group);
        let on_managed_pool = pools.iter().any(|(_, pool)| pool.is_managed);
        let on_future_nodes =
            here().any(|it| matches!(it, Nodes::Future(kind) if config.manages(*kind)));
        let belongs_to_one_pool = carriers.len() == 1
            && !meant_for.is_empty()
            && !on_control_plane
            && !names_another_cluster;
        let names_a_pool = pools_named(config, group).next().is_some()
            || group.tags.get(tag::NODE_GROUP).is_some();

        let is_shared = if belongs_to_one_pool {
            false
        } else if cluster.is_cluster_group(id) || on_future_nodes {
            true
        } else if on_managed_pool {
            group.is_tagged_for(&cluster.name) || (!meant_for.is_empty() && !names_another_cluster)
        } else {
            // With no managed nodes it is still the cluster's, unless it is one pool's or has another keeper.
            group.is_tagged_for(&cluster.name)
                && !names_a_pool
                && (!has_consent || !pools.is_empty())
        };
        let kind = if belongs_to_one_pool && on_managed_pool {
            let is_attached =
                pools[0].1.carried[id] == Found::NodegateTags && group.made_for().is_some();
            if is_attached { GroupKind::Attached } else { GroupKind::Own }
        } else if is_shared {
            GroupKind::Shared
        } else if has_consent {
            GroupKind::Outside
        } else {
            GroupKind::Other
        };
        let also_reaches = if on_control_plane {
            "the control plane, and any other machine that carries it"
        } else if names_another_cluster || carriers.iter().any(|it| it.cluster != cluster.name) {
            "nodes of another cluster"
        } else {
            "any other machine that carries it"
        };
        CarriedGroup {
            kind,
            rules: snapshot.rules[id].clone(),
            pools: pools.iter().map(|(name, _)| (*name).clone()).collect(),
            carriers,
            meant_for,
            on_control_plane,
            on_other_instances: false,
            has_consent,
            also_reaches: (kind == GroupKind::Shared).then_some(also_reaches),
        }
    }

    /// Leaves out a group that is not the cluster's, or that may belong to another pool than it seems to.
    fn insert(&mut self, snapshot: &Snapshot, group: &SecurityGroup, carried: CarriedGroup) {
        let cluster = &snapshot.cluster;
        if carried.pools.is_empty() && carried.kind == GroupKind::Other {
            return;
        }
        if let Some((_, name)) = group.made_for().filter(|_| carried.kind != GroupKind::Attached) {
            // It cannot serve, and a second one cannot be made.
            self.planned.remove(&name);
        }
        let found = carried.pools.first().map(|name| self.pools[name].carried[&group.id]);
        let is_made_by_eks =
            cluster.is_cluster_group(&group.id) || found == Some(Found::RemoteAccess);
        if !is_made_by_eks && matches!(carried.kind, GroupKind::Own | GroupKind::Shared) {
            // A neighbour that is slow to answer is waited for only if it may carry this group.
            let is_disputable =
                carried.kind == GroupKind::Own && !group.is_tagged_for(&cluster.name);
            self.needs_neighbours |=
                snapshot.neighbours().filter(|it| !it.cluster.was_asked()).any(|it| {
                    it.is_outside_this_pass
                        || is_disputable
                        || carried.other_clusters(&cluster.name).any(|other| *other == it.name)
                });
        }
        if let (GroupKind::Own, false, Some(found)) = (carried.kind, is_made_by_eks, found)
            && let Some(doubt) = disputes::of(snapshot, group, &carried.pools[0], found)
            && let Some(pool) = self.pools.get_mut(&carried.pools[0])
        {
            pool.state = doubt;
            pool.carried.remove(&group.id);
            return;
        }
        for carrier in carried.carriers.iter().filter(|it| it.cluster == cluster.name) {
            if let Nodes::Future(kind) = carrier.nodes {
                let new = || Profile::new(BTreeSet::new(), Position::Primary);
                self.future.entry(kind).or_insert_with(new).groups.insert(group.id.clone());
            }
        }
        self.groups.insert(group.id.clone(), carried);
    }

    pub fn managed(&self) -> impl Iterator<Item = (&NodeGroupName, &Pool)> {
        self.pools.iter().filter(|(_, pool)| pool.is_managed)
    }

    /// Whether a pool that is not among `pools` may exist all the same.
    pub fn may_be_out_of_sight(&self, name: &NodeGroupName) -> bool {
        !self.listed_kinds.contains(&name.kind()) || self.without_groups.contains(name)
    }

    /// Every pool's groups are known, so a group that is not among them is not carried.
    pub fn is_whole(&self) -> bool {
        self.pools.values().all(|it| matches!(it.state, PoolState::Ready | PoolState::Deleting))
    }

    pub fn has_a_pool_in_doubt(&self) -> bool {
        self.pools.values().any(|pool| matches!(pool.state, PoolState::InDoubt { .. }))
    }

    /// `Other` also for a group that nothing here carries.
    pub fn kind(&self, group: &GroupId) -> GroupKind {
        self.groups.get(group).map_or(GroupKind::Other, |carried| carried.kind)
    }

    /// Whether it is a shared group, or some pool carries it.
    pub fn is_shared_or_on_a_pool(&self, group: &GroupId) -> bool {
        self.groups
            .get(group)
            .is_some_and(|it| it.kind != GroupKind::Outside || !it.pools.is_empty())
    }

    /// Whether the cluster's nodes or its control plane carry it.
    pub fn is_carried(&self, snapshot: &Snapshot, group: &GroupId) -> bool {
        !self.pools_on(group).is_empty() || snapshot.cluster.control_plane().any(|id| id == group)
    }

    /// The pools, present or to come, of any cluster. A rule on another cluster's group can come up for
    /// removal here, for example when it has expired, and the guards must then look at that cluster.
    pub fn carriers_of(&self, group: &GroupId) -> impl Iterator<Item = &Carrier> + use<'_> {
        let here = self.groups.get(group).map(|carried| &carried.carriers);
        here.or_else(|| self.foreign.get(group)).into_iter().flatten()
    }

    /// This cluster's pools that carry a group.
    pub fn pools_on(&self, group: &GroupId) -> &[NodeGroupName] {
        self.groups.get(group).map_or(&[], |carried| &carried.pools)
    }

    pub fn carried_by(&self, name: &NodeGroupName) -> impl Iterator<Item = &GroupId> + use<'_> {
        self.pools.get(name).into_iter().flat_map(|pool| pool.carried.keys())
    }

    /// A pool's groups of one kind.
    pub fn groups_of(&self, name: &NodeGroupName, kind: GroupKind) -> Vec<&GroupId> {
        self.carried_by(name).filter(|group| self.kind(group) == kind).collect()
    }

    /// A profile's shared groups that reach the fewest machines which are not nodes.
    pub fn best_shared<'p>(&self, snapshot: &Snapshot, profile: &'p Profile) -> Vec<&'p GroupId> {
        let drawbacks = |id: &GroupId| {
            let group = &self.groups[id];
            (
                group.has_consent,
                snapshot.cluster.is_cluster_group(id),
                group.on_control_plane,
                group.on_other_instances,
            )
        };
        let shared = || profile.groups.iter().filter(|id| self.kind(id) == GroupKind::Shared);
        let fewest = shared().map(drawbacks).min();
        shared().filter(|id| Some(drawbacks(id)) == fewest).collect()
    }

    /// Whether its nodes start with an own group. One that is left on old nodes does not count.
    pub fn has_own_group(&self, name: &NodeGroupName) -> bool {
        let pool = &self.pools[name];
        let lasts = |found: Found| found != Found::Node || !pool.is_listed;
        pool.carried
            .iter()
            .any(|(group, found)| self.kind(group) == GroupKind::Own && lasts(*found))
    }

    /// Whether a rule for `all` goes on this shared group, for want of own ones.
    pub fn takes_rules_for_all(&self, group: &GroupId) -> bool {
        self.pools_on(group)
            .iter()
            .any(|name| self.pools[name].is_managed && !self.has_own_group(name))
    }

    /// Whether a group is meant to be a pool's own, and others carry it too.
    pub fn is_meant_for_but_shared(&self, group: &GroupId, name: &NodeGroupName) -> bool {
        self.groups
            .get(group)
            .is_some_and(|it| it.kind == GroupKind::Shared && it.meant_for.contains(name))
    }

    /// Whether machines that cannot be seen from here may carry a group, such as those of a peered VPC.
    pub fn may_have_unseen_carriers(&self, cluster: &Cluster, group: &GroupId) -> bool {
        !cluster.is_cluster_group(group)
            && !matches!(self.kind(group), GroupKind::Own | GroupKind::Attached)
    }

    /// Whether a group goes away with a pool or a cluster that is being deleted.
    pub fn is_of_a_deleted_pool(&self, group: &GroupId) -> bool {
        let is_own = matches!(self.kind(group), GroupKind::Own | GroupKind::Attached);
        let mut pools = self.pools_on(group).iter();
        self.being_deleted.contains_key(group)
            || (is_own && pools.all(|name| self.pools[name].state == PoolState::Deleting))
    }

    /// The group that nodegate made for a pool.
    pub fn attached(&self, name: &NodeGroupName) -> Option<&GroupId> {
        self.carried_by(name).find(|group| self.kind(group) == GroupKind::Attached)
    }

    /// The same, or the one that would be made. `None` unless `attach` is on and applies to it.
    pub fn attachable(&self, name: &NodeGroupName) -> Option<&GroupId> {
        self.planned.get(name).map(|planned| self.attached(name).unwrap_or(planned))
    }
}

impl CarriedGroup {
    pub fn other_clusters<'a>(
        &'a self,
        here: &'a ClusterName,
    ) -> impl Iterator<Item = &'a ClusterName> {
        self.carriers.iter().map(|carrier| &carrier.cluster).filter(move |name| *name != here)
    }
}

/// The pools that a group's tags name. eksctl's tag does not say of which kind its node group is.
pub fn pools_named<'a>(
    config: &'a Config,
    group: &'a SecurityGroup,
) -> impl Iterator<Item = NodeGroupName> {
    let values = config.discovery_tags.iter().filter_map(|key| Some((key, group.tags.get(key)?)));
    values.flat_map(|(key, name)| {
        let self_managed =
            (key == tag::EKSCTL_NODE_GROUP).then(|| PoolKind::SelfManaged.pool(name));
        self_managed.into_iter().chain([NodeGroupName::new(name)])
    })
}

pub fn names_pool(config: &Config, group: &SecurityGroup, name: &NodeGroupName) -> bool {
    pools_named(config, group).any(|named| named == *name)
}

/// The pool that a group is tagged for, if that pool gets rules and has no node now.
pub fn pool_at_zero(
    config: &Config,
    topology: &Topology,
    group: &SecurityGroup,
) -> Option<NodeGroupName> {
    let mut named = pools_named(config, group);
    let is_present = pools_named(config, group).any(|name| topology.pools.contains_key(&name));
    named.find(|name| {
        !is_present && topology.may_be_out_of_sight(name) && config.manages(name.kind())
    })
}
