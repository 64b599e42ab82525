//! Which groups each pool carries, and which of them nodegate may write to. Pure.
//!
//! EKS and the machines say what is carried; tags say what is writable. A tag alone seldom makes a
//! group carried, because EKS's tags do not name the cluster and most clusters have a node group
//! called `default`.

pub mod attachable;
mod carriers;
mod disputes;
mod endings;
mod maintainer;
pub mod named;
mod pools;
mod quota;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use carriers::{Carrier, Nodes};
pub use endings::{is_left_behind, is_of_a_dying_cluster};
pub use maintainer::{Maintainer, belongs_to_cluster, maintainer};
pub use pools::{Found, Pool, PoolState, Profile};
pub use quota::Usage;

use crate::config::Config;
use crate::model::{
    ClusterName, Existence, GroupId, GroupKind, LiveRule, NodeGroupName, PoolKind, SecurityGroup,
    Snapshot, tag,
};

#[derive(Debug)]
pub struct Topology {
    /// Of every kind, managed or not.
    pub pools: BTreeMap<NodeGroupName, Pool>,
    /// Every group that some pool carries, and the shared and outside ones even if none does.
    pub groups: BTreeMap<GroupId, CarriedGroup>,
    /// Only the region's other clusters can tell who else carries some group.
    pub needs_neighbours: bool,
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
    /// Who else a shared group reaches.
    pub also_reaches: Option<&'static str>,
}

impl Topology {
    pub fn of(snapshot: &Snapshot, config: &Config) -> Self {
        let pools = pools::of(snapshot, config);
        let mut carriers = carriers::of(snapshot, &pools);
        let attachable =
            pools.iter().filter(|(_, it)| config.attach && it.kind.takes_attached_groups());
        let planned =
            attachable.map(|(name, _)| (name.clone(), GroupId::Planned(name.clone()))).collect();
        let mut topology =
            Self { pools, groups: BTreeMap::new(), needs_neighbours: false, planned };
        if snapshot.cluster.existence == Existence::Described {
            for group in snapshot.rules.keys().filter_map(|id| snapshot.groups.get(id)) {
                let carriers = carriers.remove(&group.id).unwrap_or_default();
                let carried = topology.classify(snapshot, config, group, carriers);
                topology.take(snapshot, group, carried);
            }
        }
        topology
    }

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
        });
        let meant_for: Vec<_> = meant_for.map(|(name, _)| (*name).clone()).collect();

        let on_control_plane = cluster.control_plane().any(|it| it == id);
        let theirs = group.tags.clusters().any(|name| name != cluster.name.as_str());
        let awaits_managed =
            here().any(|it| matches!(it, Nodes::Future(kind) if config.manages(*kind)));
        let has_managed = pools.iter().any(|(_, pool)| pool.is_managed);
        let is_alone = carriers.len() == 1 && !on_control_plane && !theirs;
        let is_for_one_pool = config.discovery_tags.iter().any(|key| group.tags.get(key).is_some())
            || group.tags.get(tag::NODE_GROUP).is_some();

        let kind = match (is_alone && !meant_for.is_empty(), has_managed) {
            (true, true)
                if pools[0].1.carried[id] == Found::NodegateTags && group.made_for().is_some() =>
            {
                GroupKind::Attached
            }
            (true, true) => GroupKind::Own,
            (true, false) => GroupKind::Other,
            _ if cluster.is_cluster_group(id) || awaits_managed => GroupKind::Shared,
            // With no nodes it stays shared, unless it is the leftover of one pool.
            _ if group.is_tagged_for(&cluster.name) && (has_managed || !is_for_one_pool) => {
                GroupKind::Shared
            }
            (_, true) if !meant_for.is_empty() && !theirs => GroupKind::Shared,
            _ => GroupKind::Other,
        };
        let is_outside =
            kind == GroupKind::Other && named::has_consent(config, group) && snapshot.in_vpc(group);
        let kind = if is_outside { GroupKind::Outside } else { kind };
        let also_reaches = match (
            on_control_plane,
            theirs || carriers.iter().any(|it| it.cluster != cluster.name),
        ) {
            (true, _) => "the control plane, and any other node that carries it",
            (_, true) => "nodes of another cluster",
            _ => "any other node that carries it",
        };
        CarriedGroup {
            kind,
            rules: snapshot.rules[id].clone(),
            pools: pools.iter().map(|(name, _)| (*name).clone()).collect(),
            carriers,
            meant_for,
            also_reaches: (kind == GroupKind::Shared).then_some(also_reaches),
        }
    }

    /// Takes in a group, unless it is none of the cluster's, or is in dispute.
    fn take(&mut self, snapshot: &Snapshot, group: &SecurityGroup, carried: CarriedGroup) {
        let cluster = &snapshot.cluster;
        if carried.pools.is_empty() && carried.kind == GroupKind::Other {
            return;
        }
        if let Some((_, name)) = group.made_for().filter(|_| carried.kind != GroupKind::Attached) {
            // It cannot serve, and a second one cannot be made.
            self.planned.remove(&name);
        }
        let found = carried.pools.first().map(|name| self.pools[name].carried[&group.id]);
        let is_ekss = cluster.is_cluster_group(&group.id) || found == Some(Found::RemoteAccess);
        if !is_ekss && matches!(carried.kind, GroupKind::Own | GroupKind::Shared) {
            // A neighbour that is slow to answer is waited for only if it may carry this group.
            let is_disputable =
                carried.kind == GroupKind::Own && !group.is_tagged_for(&cluster.name);
            self.needs_neighbours |=
                snapshot.neighbours().filter(|it| !it.cluster.was_asked()).any(|it| {
                    it.is_left_out
                        || is_disputable
                        || carried.other_clusters(&cluster.name).any(|other| *other == it.name)
                });
        }
        if let (GroupKind::Own, false, Some(found)) = (carried.kind, is_ekss, found)
            && let Some(doubt) = disputes::of(snapshot, group, &carried.pools[0], found)
            && let Some(pool) = self.pools.get_mut(&carried.pools[0])
        {
            pool.state = doubt;
            pool.carried.remove(&group.id);
            return;
        }
        self.groups.insert(group.id.clone(), carried);
    }

    pub fn managed(&self) -> impl Iterator<Item = (&NodeGroupName, &Pool)> {
        self.pools.iter().filter(|(_, pool)| pool.is_managed)
    }

    /// Every pool's groups are known, so a group that is not among them is not carried.
    pub fn is_whole(&self) -> bool {
        self.pools.values().all(|it| matches!(it.state, PoolState::Ready | PoolState::Leaving))
    }

    /// `Other` also for a group that nothing here carries.
    pub fn kind(&self, group: &GroupId) -> GroupKind {
        self.groups.get(group).map_or(GroupKind::Other, |carried| carried.kind)
    }

    /// Whether it is a shared group, or some pool carries it.
    pub fn is_the_clusters(&self, group: &GroupId) -> bool {
        self.groups
            .get(group)
            .is_some_and(|it| it.kind != GroupKind::Outside || !it.pools.is_empty())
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

    /// The shared groups that best stand for a profile. The cluster security group comes last, as the
    /// control plane carries it too.
    pub fn shared_for<'p>(&self, snapshot: &Snapshot, profile: &'p Profile) -> Vec<&'p GroupId> {
        let mut shared: Vec<_> =
            profile.groups.iter().filter(|id| self.kind(id) == GroupKind::Shared).collect();
        if shared.len() > 1 {
            shared.retain(|id| snapshot.cluster.security_group.as_ref() != Some(*id));
        }
        shared
    }

    /// Whether its nodes start with an own group. One that is left on old nodes does not count.
    pub fn has_own_group(&self, name: &NodeGroupName) -> bool {
        let pool = &self.pools[name];
        let lasts = |found: Found| found != Found::Node || pool.kind != PoolKind::Managed;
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
    pub fn was_own(&self, group: &GroupId, name: &NodeGroupName) -> bool {
        self.groups
            .get(group)
            .is_some_and(|it| it.kind == GroupKind::Shared && it.meant_for.contains(name))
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

/// The pool that a group names, if it is of a managed kind that leaves no trace at zero nodes, and
/// shows none.
pub fn dormant_pool(
    config: &Config,
    topology: &Topology,
    group: &SecurityGroup,
) -> Option<NodeGroupName> {
    let mut named = pools_named(config, group);
    let is_present = pools_named(config, group).any(|name| topology.pools.contains_key(&name));
    named.find(|name| {
        let kind = PoolKind::of(name.as_str());
        !is_present && kind != PoolKind::Managed && config.manages(kind)
    })
}
