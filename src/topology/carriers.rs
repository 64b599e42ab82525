//! Who carries each group, in this cluster or another.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::Labels;
use super::pools::Pools;
use crate::config::{Config, Scope};
use crate::model::{ClusterName, GroupId, NodeGroupName, PoolKind, Snapshot, tag};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Carrier {
    pub cluster: ClusterName,
    pub nodes: Nodes,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Nodes {
    Pool(NodeGroupName),
    /// Whichever pools of this kind come to be: the group is what their nodes start with.
    Future(PoolKind),
    /// Another cluster's control plane, or nodes of one that cannot be seen.
    Unknown,
}

pub type Carriers = BTreeMap<GroupId, BTreeSet<Carrier>>;

/// Of the groups whose rules were read.
pub fn of(snapshot: &Snapshot, pools: &Pools) -> Carriers {
    let here = &snapshot.cluster;
    let mut carriers = Carriers::new();
    let mut add = |group: &GroupId, cluster: &ClusterName, nodes: Nodes| {
        if snapshot.rules.contains_key(group) {
            carriers
                .entry(group.clone())
                .or_default()
                .insert(Carrier { cluster: cluster.clone(), nodes });
        }
    };
    for (name, pool) in pools {
        pool.carried.keys().for_each(|group| add(group, &here.name, Nodes::Pool(name.clone())));
    }
    for machine in snapshot.seen_machines() {
        if let Some((cluster, name)) = &machine.node_of
            && (*cluster != here.name || !pools.contains_key(name))
        {
            machine.groups().for_each(|group| add(group, cluster, Nodes::Pool(name.clone())));
        }
    }
    if let (Some(_), Some(group)) = (&here.auto_mode, &here.security_group) {
        add(group, &here.name, Nodes::Future(PoolKind::AutoMode));
    }
    for other in snapshot.known_neighbours() {
        other.control_plane().for_each(|group| add(group, &other.name, Nodes::Unknown));
        for node_group in other.node_groups.iter().filter(|it| it.launch_template.is_some()) {
            for group in other.launch_groups(node_group).into_iter().flatten() {
                add(group, &other.name, Nodes::Pool(node_group.name.clone()));
            }
        }
    }

    let listed = |name| snapshot.listed.iter().chain([&here.name]).find(|it| it.as_str() == name);
    let is_in_view = |name: &ClusterName| {
        *name == here.name
            || (snapshot.machines.whole().is_some()
                && snapshot.known_neighbours().any(|it| it.name == *name))
    };
    for group in snapshot.groups.values() {
        if let Some(cluster) = group.tags.get(tag::KARPENTER_DISCOVERY).and_then(listed) {
            add(&group.id, cluster, Nodes::Future(PoolKind::Karpenter));
        }
        for cluster in group.tags.clusters().filter_map(listed).filter(|name| !is_in_view(name)) {
            add(&group.id, cluster, Nodes::Unknown);
        }
    }
    carriers
}

impl Carrier {
    /// The kind of its nodes, unless they are unknown.
    pub fn kind(&self) -> Option<PoolKind> {
        match &self.nodes {
            Nodes::Pool(name) => Some(name.kind()),
            Nodes::Future(kind) => Some(*kind),
            Nodes::Unknown => None,
        }
    }

    /// Whether the configuration manages it, and the scope surely takes all of it.
    pub fn is_selected(&self, snapshot: &Snapshot, config: &Config, scope: &Scope) -> bool {
        self.kind().is_none_or(|kind| config.manages(kind))
            && self.is_surely_in(snapshot, config, scope)
    }

    /// Whether its cluster is one of the configuration's, and the scope surely takes all of it, managed or not.
    pub fn is_surely_in(&self, snapshot: &Snapshot, config: &Config, scope: &Scope) -> bool {
        snapshot.described(&self.cluster).is_some()
            && scope.selects_cluster(&snapshot.target, &self.cluster)
            && match &self.nodes {
                Nodes::Pool(name) => {
                    scope.selects_pool(name, Labels::certain(snapshot, config, &self.cluster, name))
                }
                Nodes::Future(kind) => scope.selects_every(*kind),
                Nodes::Unknown => scope.is_for_all_nodes(),
            }
    }

    /// Whether the scope may take some of it, managed or not.
    pub fn may_be_in(&self, snapshot: &Snapshot, config: &Config, scope: &Scope) -> bool {
        scope.selects_cluster(&snapshot.target, &self.cluster)
            && match &self.nodes {
                Nodes::Pool(name) => Labels::of(snapshot, config, &self.cluster, name)
                    .map_or(scope.selects_name(name), |labels| {
                        labels.may_be_selected_by(scope, name)
                    }),
                Nodes::Future(kind) => scope.may_select_kind(*kind),
                Nodes::Unknown => true,
            }
    }

    /// As a person in this cluster would say it.
    pub fn seen_from<'a>(&'a self, here: &'a ClusterName) -> impl fmt::Display + 'a {
        fmt::from_fn(move |f| {
            match &self.nodes {
                Nodes::Pool(name) => write!(f, "`{name}`"),
                Nodes::Future(PoolKind::AutoMode) => f.write_str("Auto Mode's nodes"),
                Nodes::Future(_) => f.write_str("Karpenter's nodes"),
                Nodes::Unknown => f.write_str("machines"),
            }?;
            if self.cluster == *here { Ok(()) } else { write!(f, " of cluster {}", self.cluster) }
        })
    }
}
