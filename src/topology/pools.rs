//! A cluster's pools, and the groups on their interfaces.

use std::collections::{BTreeMap, BTreeSet};

use super::{listed, names_pool};
use crate::config::Config;
use crate::model::{
    Cluster, GroupId, Interface, Machine, NodeGroup, NodeGroupName, NodePool, Phase, PoolKind,
    SecurityGroup, Snapshot, Tags, tag, text,
};

#[derive(Debug)]
pub struct Pool {
    /// `discovery.nodes` has its kind, so it gets rules.
    pub is_managed: bool,
    pub labels: Tags,
    /// EKS or Kubernetes says which groups its next node will carry.
    pub is_listed: bool,
    pub state: PoolState,
    /// The groups of all its profiles.
    pub carried: BTreeMap<GroupId, Found>,
    pub profiles: Vec<Profile>,
    /// How many of its nodes have been seen.
    pub nodes: usize,
}

/// The groups that some interface of a pool carries, or will carry at launch.
#[derive(Debug)]
pub struct Profile {
    /// With the pool's attached group, if it `takes_attached`.
    pub groups: BTreeSet<GroupId>,
    /// A group that `attach` gives the pool is on these interfaces, or is expected to get there. nodegate
    /// puts it on primary interfaces. The VPC CNI copies it to the others, but not under custom
    /// networking, and other CNIs do not.
    pub takes_attached: bool,
    /// Some node has it on its primary interface.
    pub is_primary: bool,
    /// Only a group's tags speak for it: no launch template or interface has been seen with it.
    pub is_by_tags: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PoolState {
    Ready,
    /// It is being created, and its groups are not all there yet.
    Creating,
    /// It keeps the rules that it has, and gets no more.
    Deleting,
    /// Its groups are not known for sure.
    InDoubt {
        cause: String,
        fix: String,
    },
}

/// How a group is known to be carried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Found {
    ClusterSecurityGroup,
    RemoteAccess,
    LaunchTemplate,
    /// The pool's `EC2NodeClass` or `NodeClass` selects it.
    NodeClass,
    /// It has both `nodegate/cluster` and `nodegate/node-group`.
    NodegateTags,
    /// EKS names no group for this cluster, and it is tagged with the node group's name.
    NodeGroupTag,
    /// It is on a node's interface, and nothing else says so.
    Node,
}

pub type Pools = BTreeMap<NodeGroupName, Pool>;

pub fn of(snapshot: &Snapshot, config: &Config) -> Pools {
    let cluster = &snapshot.cluster;
    if !cluster.is_described() {
        return Pools::new();
    }
    let managed =
        cluster.node_groups.iter().map(|it| (it.name.clone(), launched(snapshot, config, it)));
    let mut pools: Pools = managed.collect();
    pools.extend(
        listed::own_node_pools(snapshot, config)
            .filter_map(|it| Some((it.name.clone(), from_class(snapshot, config, it)?))),
    );
    for name in cluster.auto_mode.iter().flatten() {
        let groups = cluster.security_group.iter().filter(|id| snapshot.rules.contains_key(*id));
        let pool = pools.entry(name.clone()).or_insert_with(|| Pool::new(config, name));
        pool.add(groups.map(|id| (id, Found::ClusterSecurityGroup)), Position::Primary);
    }

    let mut attached = BTreeMap::new();
    for (name, group) in tagged_for_a_pool(snapshot) {
        let Some(pool) = entry(&mut pools, config, &name) else { continue };
        if pool.carried.contains_key(&group.id) {
            continue;
        }
        pool.carried.insert(group.id.clone(), Found::NodegateTags);
        if group.made_for().is_some() {
            attached.insert(name, &group.id);
        } else {
            // It may be all that an interface carries: a pod's, under custom networking.
            let groups = [group.id.clone()].into();
            pool.profiles
                .push(Profile { is_by_tags: true, ..Profile::new(groups, Position::Apart) });
        }
    }
    for machine in snapshot.seen_machines() {
        if let Some(name) = machine.pool_in(&cluster.name)
            && let Some(pool) = entry(&mut pools, config, name)
        {
            add_node(snapshot, pool, machine, attached.get(name).copied());
        }
    }
    for (name, group) in attached {
        let Some(pool) = pools.get_mut(&name) else { continue };
        if pool.profiles.is_empty() {
            pool.profiles.push(Profile::new(BTreeSet::new(), Position::Primary));
        }
        for profile in pool.profiles.iter_mut().filter(|profile| profile.takes_attached) {
            profile.groups.insert(group.clone());
        }
    }
    for node_pool in listed::own_node_pools(snapshot, config) {
        pools
            .entry(node_pool.name.clone())
            .and_modify(|pool| pool.labels = node_pool.labels.clone());
    }
    pools
}

/// EKS alone says which managed node groups there are. A pool of any other kind also exists as soon as an
/// instance or a group names it.
fn entry<'p>(pools: &'p mut Pools, config: &Config, name: &NodeGroupName) -> Option<&'p mut Pool> {
    if name.kind() != PoolKind::ManagedNodeGroup && !pools.contains_key(name) {
        pools.insert(name.clone(), Pool::new(config, name));
    }
    pools.get_mut(name)
}

fn add_node(snapshot: &Snapshot, pool: &mut Pool, node: &Machine, attached: Option<&GroupId>) {
    let has_attached =
        |interface: &Interface| attached.is_some_and(|id| interface.groups.contains(id));
    let other_groups =
        |interface| Interface::groups(interface).filter(move |id| Some(*id) != attached);
    // If the primary interface has had the group for a while, the CNI would have copied it by now.
    let cni_may_yet_copy = |interface| {
        node.primary().is_some_and(|primary| {
            other_groups(interface).eq(other_groups(primary))
                && (!has_attached(primary) || snapshot.just_attached.contains(&node.id))
        })
    };
    let found = |id| {
        if snapshot.cluster.is_cluster_group(id) {
            Found::ClusterSecurityGroup
        } else {
            Found::Node
        }
    };
    pool.nodes += 1;
    for interface in &node.interfaces {
        let position = if interface.is_primary() {
            Position::Primary
        } else if has_attached(interface) || cni_may_yet_copy(interface) {
            Position::FollowsPrimary
        } else {
            Position::Apart
        };
        let groups = other_groups(interface).filter(|id| snapshot.rules.contains_key(*id));
        pool.add(groups.map(|id| (id, found(id))), position);
    }
}

/// How an interface stands to its node's primary one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Position {
    Primary,
    /// The VPC CNI gives it the primary one's groups.
    FollowsPrimary,
    Apart,
}

impl Profile {
    pub(super) fn new(groups: BTreeSet<GroupId>, position: Position) -> Self {
        let (takes_attached, is_primary) =
            (position != Position::Apart, position == Position::Primary);
        Self { groups, takes_attached, is_primary, is_by_tags: false }
    }

    /// Whether its interfaces carry the group, or will once `attach` has made it.
    pub fn has(&self, group: &GroupId) -> bool {
        self.groups.contains(group)
            || (self.takes_attached && matches!(group, GroupId::Planned(..)))
    }
}

impl Pool {
    fn new(config: &Config, name: &NodeGroupName) -> Self {
        Self {
            is_managed: config.manages(name.kind()),
            labels: Tags::default(),
            is_listed: false,
            state: PoolState::Ready,
            carried: BTreeMap::new(),
            profiles: Vec::new(),
            nodes: 0,
        }
    }

    fn add<'a>(
        &mut self,
        groups: impl IntoIterator<Item = (&'a GroupId, Found)>,
        position: Position,
    ) {
        let mut set = BTreeSet::new();
        for (id, found) in groups {
            self.carried.entry(id.clone()).or_insert(found);
            set.insert(id.clone());
        }
        let new = Profile::new(set, position);
        let is_same = |known: &&mut Profile| {
            known.groups == new.groups && known.takes_attached == new.takes_attached
        };
        match self.profiles.iter_mut().find(is_same) {
            Some(known) => {
                (known.is_primary, known.is_by_tags) = (known.is_primary || new.is_primary, false);
            }
            None if new.groups.is_empty() => {}
            None => self.profiles.push(new),
        }
    }

    /// It is being deleted, and its last node has ended.
    pub fn is_gone(&self) -> bool {
        self.state == PoolState::Deleting && self.nodes == 0
    }

    /// The groups of each profile, without repeats.
    pub fn distinct_profiles(&self) -> Vec<&BTreeSet<GroupId>> {
        let mut seen = BTreeSet::new();
        self.profiles
            .iter()
            .map(|profile| &profile.groups)
            .filter(|groups| seen.insert(*groups))
            .collect()
    }

    /// Its profiles, less those that tags suggest for a group which has been seen among others.
    pub fn likely_profiles(&self) -> impl Iterator<Item = &Profile> {
        let is_seen = |by_tags: &Profile| {
            self.profiles.iter().any(|it| !it.is_by_tags && it.groups.is_superset(&by_tags.groups))
        };
        self.profiles.iter().filter(move |profile| !profile.is_by_tags || !is_seen(profile))
    }
}

/// The groups in the cluster's VPC whose rules were read.
fn candidates(snapshot: &Snapshot) -> impl Iterator<Item = &SecurityGroup> {
    let read = snapshot.rules.keys().filter_map(|id| snapshot.groups.get(id));
    read.map(AsRef::as_ref).filter(|group| snapshot.in_vpc(group))
}

/// The groups that have both of nodegate's tags, each with the pool that it names.
fn tagged_for_a_pool(snapshot: &Snapshot) -> impl Iterator<Item = (NodeGroupName, &SecurityGroup)> {
    let ours = candidates(snapshot)
        .filter(|it| it.tags.get(tag::CLUSTER) == Some(snapshot.cluster.name.as_str()));
    ours.filter_map(|group| Some((NodeGroupName::new(group.tags.get(tag::NODE_GROUP)?), group)))
}

/// Whether nodegate's two tags say that a group is for this pool.
pub(super) fn has_both_tags(
    cluster: &Cluster,
    group: &SecurityGroup,
    name: &NodeGroupName,
) -> bool {
    group.tags.get(tag::CLUSTER) == Some(cluster.name.as_str())
        && group.tags.get(tag::NODE_GROUP) == Some(name.as_str())
}

/// A Karpenter or Auto Mode pool, as its node class says that its nodes start. `None` if the class gives no groups.
fn from_class(snapshot: &Snapshot, config: &Config, node_pool: &NodePool) -> Option<Pool> {
    let groups = node_pool.groups.as_ref().ok().filter(|groups| !groups.is_empty())?;
    let (shown, missing): (Vec<_>, Vec<_>) =
        groups.iter().partition(|id| snapshot.rules.contains_key(*id));
    let found = |id| {
        if snapshot.cluster.is_cluster_group(id) {
            Found::ClusterSecurityGroup
        } else {
            Found::NodeClass
        }
    };
    let mut pool = Pool { is_listed: true, ..Pool::new(config, &node_pool.name) };
    pool.add(shown.into_iter().map(|id| (id, found(id))), Position::Primary);
    if node_pool.is_being_deleted {
        pool.state = PoolState::Deleting;
    } else if !missing.is_empty() {
        pool.state = PoolState::InDoubt {
            cause: format!(
                "EC2 does not show {}, which its {} names",
                text::list(missing, 5),
                node_pool.class
            ),
            fix: "run again; if this persists, check the status of that class".into(),
        };
    }
    Some(pool)
}

/// A managed node group, as EKS says that its nodes start.
fn launched(snapshot: &Snapshot, config: &Config, node_group: &NodeGroup) -> Pool {
    let (cluster, name) = (&snapshot.cluster, &node_group.name);
    let found = |id| match id {
        _ if cluster.is_cluster_group(id) => Found::ClusterSecurityGroup,
        _ if node_group.remote_access_group() == Some(id) => Found::RemoteAccess,
        _ => Found::LaunchTemplate,
    };
    let mut pool =
        Pool { labels: node_group.labels.clone(), is_listed: true, ..Pool::new(config, name) };
    let mut missing = BTreeSet::new();
    for (card, groups) in cluster.launch_groups(node_group).into_iter().enumerate() {
        let (shown, unseen): (Vec<_>, Vec<_>) =
            groups.into_iter().partition(|id| snapshot.rules.contains_key(*id));
        pool.add(
            shown.into_iter().map(|id| (id, found(id))),
            if card == 0 { Position::Primary } else { Position::Apart },
        );
        missing.extend(unseen);
    }

    // A real cluster always has a cluster security group. Where EKS names one, groups that do not
    // show are a bad read, and going by tags could pick another cluster's `default`.
    let by_tags_alone = cluster.security_group.is_none() && pool.carried.is_empty();
    let has_both_tags = |group: &SecurityGroup| has_both_tags(cluster, group, name);
    if by_tags_alone {
        let is_foreign =
            |it: &SecurityGroup| it.tags.clusters().any(|it| it != cluster.name.as_str());
        let tagged = candidates(snapshot)
            .filter(|it| names_pool(config, it, name) && !is_foreign(it) && !has_both_tags(it));
        pool.add(tagged.map(|group| (&group.id, Found::NodeGroupTag)), Position::Primary);
        missing.clear();
    }
    let doubt = doubt(node_group, &missing, by_tags_alone);
    let has_none = || pool.carried.is_empty() && !candidates(snapshot).any(has_both_tags);
    pool.state = match (node_group.phase, doubt) {
        (phase, _) if phase.is_being_deleted() => PoolState::Deleting,
        (Phase::Creating, doubt) if doubt.is_some() || has_none() => PoolState::Creating,
        (_, None) => PoolState::Ready,
        (_, Some(cause)) => PoolState::InDoubt {
            cause,
            fix: "run again; if this persists, check the node group's health in EKS".into(),
        },
    };
    pool
}

fn doubt(
    node_group: &NodeGroup,
    missing: &BTreeSet<&GroupId>,
    by_tags_alone: bool,
) -> Option<String> {
    match &node_group.launch_template {
        Some(template) if template.groups.is_none() => Some(format!(
            "EC2 does not show version {} of its launch template {}",
            template.version.as_deref().unwrap_or("$Default"),
            template.id.as_deref().or(template.name.as_deref()).unwrap_or("(unnamed)"),
        )),
        _ if !missing.is_empty() => {
            Some(format!("EC2 does not show {}, which EKS names for it", text::list(missing, 5)))
        }
        None if !by_tags_alone
            && node_group.remote_access.as_ref().is_some_and(|it| it.group.is_none()) =>
        {
            Some("it has remote access, but EKS names no group for that".into())
        }
        _ => None,
    }
}
