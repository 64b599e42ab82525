//! The ends of traffic in and around one cluster.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use super::{End, Whereabouts};
use crate::model::{
    Addresses, Cluster, ClusterName, Family, GroupId, GroupKind, Holder, Interface, NodeGroupName,
    Snapshot, tag, text,
};
use crate::topology::{Nodes, Topology};

/// Interfaces that are alike: they have the same role and the same groups.
#[derive(Debug)]
pub struct Party {
    pub role: Role,
    /// As a message calls it.
    pub name: String,
    pub end: End,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// With no name, those that a pool at zero will start.
    Nodes(Option<NodeGroupName>),
    /// Pods with an interface of their own.
    Pods,
    ControlPlane,
    HybridNodes,
    HybridPods,
    /// The API server, for a cluster that has no private endpoint.
    PublicEndpoint,
    /// What the API server calls on the internet, where it does so through the cluster's interfaces.
    OutsideWebhooks,
    LoadBalancer,
    /// A network load balancer that was made without one. Rules can admit it only by address.
    LoadBalancerWithoutGroup,
    /// An interface endpoint of the VPC.
    Endpoint,
    /// Any other AWS service: a database, a mount target.
    Service,
    /// An instance that is none of the cluster's nodes, or a pod on one.
    Stranger,
}

pub struct Surroundings {
    pub parties: Vec<Party>,
    /// The families that the cluster uses.
    pub families: Vec<Family>,
    /// Stands in for the addresses of what has no interface yet.
    pub typical: Whereabouts,
}

type Alike<'a> = BTreeMap<(Role, Cow<'a, BTreeSet<GroupId>>), (String, Addresses)>;

impl Surroundings {
    /// Of the snapshot's cluster, or of another that carries one of its groups.
    pub fn of(snapshot: &Snapshot, topology: &Topology, name: &ClusterName) -> Self {
        let cluster = snapshot.described(name);
        let suffix = if *name == snapshot.cluster.name {
            String::new()
        } else {
            format!(" of cluster {name}")
        };
        let (mut alike, mut ours) = (Alike::new(), Addresses::default());
        let mut add = |role: Role, groups, interface: Option<&Interface>| {
            let addresses = || interface.into_iter().flat_map(|it| it.addresses.iter().copied());
            if role.is_the_clusters() {
                ours.extend(addresses());
            }
            let name = || (role.name(interface, &suffix), Addresses::default());
            alike.entry((role.clone(), groups)).or_insert_with(name).1.extend(addresses());
        };

        let mut nodes = BTreeSet::new();
        for (machine, pool) in
            snapshot.seen_machines().filter_map(|it| Some((it, it.pool_in(name)?)))
        {
            nodes.insert(&machine.id);
            for interface in &machine.interfaces {
                add(
                    Role::Nodes(Some(pool.clone())),
                    Cow::Borrowed(&interface.groups),
                    Some(interface),
                );
            }
        }
        for (pool, groups) in at_launch(snapshot, topology, name).filter(|it| !it.1.is_empty()) {
            add(Role::Nodes(pool), Cow::Owned(groups), None);
        }
        let others = || {
            snapshot
                .seen_interfaces()
                .filter(|it| it.instance().is_none_or(|id| !nodes.contains(id)))
        };
        let elsewhere =
            others().filter(|it| it.instance().is_some() && snapshot.machines.whole().is_some());
        let elsewhere: BTreeSet<_> = elsewhere.map(|it| it.id.as_str()).collect();
        for interface in others() {
            let is_a_strangers_pod =
                interface.tags.get(tag::TRUNK).is_some_and(|it| elsewhere.contains(it));
            let is_near = interface.vpc.is_none()
                || cluster.is_none_or(|it| it.vpc.is_none() || it.vpc == interface.vpc);
            if let Some(role) = Role::of(interface, name, cluster).filter(|_| is_near) {
                let role = if is_a_strangers_pod { Role::Stranger } else { role };
                add(role, Cow::Borrowed(&interface.groups), Some(interface));
            }
        }
        if let Some(cluster) = cluster.filter(|it| it.control_plane().next().is_some()) {
            add(Role::ControlPlane, Cow::Owned(cluster.control_plane().cloned().collect()), None);
        }

        let is_ipv6 = cluster.is_some_and(|it| it.is_ipv6) || ours.has(Family::V6);
        let families: Vec<_> =
            [Family::V4].into_iter().chain(is_ipv6.then_some(Family::V6)).collect();
        let is_located = families.iter().all(|it| ours.has(*it));
        let typical = if is_located { Whereabouts::At(ours) } else { Whereabouts::Private };
        let party = |((role, groups), (name, addresses)): (
            (Role, Cow<'_, BTreeSet<_>>),
            (_, Addresses),
        )| {
            let is_known = !addresses.is_empty() && (is_located || !role.is_the_clusters());
            let whereabouts = if is_known { Whereabouts::At(addresses) } else { typical.clone() };
            Party {
                role,
                name,
                end: End { groups: groups.into_owned(), may_carry_more: false, whereabouts },
            }
        };
        let mut parties: Vec<_> = alike.into_iter().map(party).collect();
        let hybrid = cluster.into_iter().flat_map(|it| {
            [(Role::HybridNodes, &it.hybrid_nodes), (Role::HybridPods, &it.hybrid_pods)]
        });
        for (role, networks) in hybrid.filter(|(_, networks)| !networks.is_empty()) {
            let end = End::network(networks.iter().copied().collect());
            parties.push(Party { name: role.name(None, &suffix), role, end });
        }
        Self { parties, families, typical }
    }
}

/// The groups that nodes start with. An attached group comes later, so it is not among them.
fn at_launch<'a>(
    snapshot: &'a Snapshot,
    topology: &'a Topology,
    name: &'a ClusterName,
) -> impl Iterator<Item = (Option<NodeGroupName>, BTreeSet<GroupId>)> {
    let pools =
        topology.pools.iter().filter(|(_, pool)| *name == snapshot.cluster.name && !pool.is_gone());
    let profiles = pools.flat_map(|(pool, it)| {
        it.likely_profiles().map(|profile| {
            let groups =
                profile.groups.iter().filter(|it| topology.kind(it) != GroupKind::Attached);
            (Some(pool.clone()), groups.cloned().collect())
        })
    });
    let neighbour = snapshot.known_neighbours().filter(move |it| it.name == *name);
    let templates = neighbour.flat_map(|cluster| {
        cluster.node_groups.iter().flat_map(|node_group| {
            let cards = cluster.launch_groups(node_group).into_iter();
            cards.map(|groups| {
                (Some(node_group.name.clone()), groups.into_iter().cloned().collect())
            })
        })
    });
    let mut future: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (id, group) in &topology.groups {
        for carrier in group.carriers.iter().filter(|it| it.cluster == *name) {
            if let Nodes::Future(kind) = carrier.nodes {
                future.entry(kind).or_default().insert(id.clone());
            }
        }
    }
    profiles.chain(templates).chain(future.into_values().map(|groups| (None, groups)))
}

impl Party {
    /// Tells it from other parties, and unlike its name stays the same while its interfaces come and go.
    pub fn identity(&self) -> String {
        match self.role {
            Role::Nodes(_) | Role::ControlPlane | Role::HybridNodes | Role::HybridPods => {
                self.name.clone()
            }
            _ => format!("{:?} with {}", self.role, text::list(&self.end.groups, usize::MAX)),
        }
    }
}

impl Role {
    pub fn is_nodes(&self) -> bool {
        matches!(self, Self::Nodes(_))
    }

    /// Nodes and pods.
    pub fn is_a_machine(&self) -> bool {
        matches!(self, Self::Nodes(_) | Self::Pods)
    }

    pub fn is_hybrid(&self) -> bool {
        matches!(self, Self::HybridNodes | Self::HybridPods)
    }

    pub fn is_the_clusters(&self) -> bool {
        self.is_a_machine() || *self == Self::ControlPlane
    }

    /// Nothing marks a Fargate pod's interface, so it is known by the cluster group. A branch interface
    /// counts as this cluster's unless its trunk is on another machine.
    fn of(interface: &Interface, name: &ClusterName, cluster: Option<&Cluster>) -> Option<Self> {
        let cluster_group = cluster.and_then(|it| it.security_group.as_ref());
        Some(match interface.holder {
            Holder::Nobody => return None,
            Holder::Instance { .. } => Self::Stranger,
            Holder::Pod => Self::Pods,
            Holder::Endpoint => Self::Endpoint,
            _ if interface.groups.is_empty() => Self::LoadBalancerWithoutGroup,
            _ if interface.control_plane_of() == Some(name.as_str()) => Self::ControlPlane,
            _ if interface.belongs_to_a_load_balancer() => Self::LoadBalancer,
            _ if cluster_group.is_some_and(|it| interface.groups.contains(it)) => Self::Pods,
            Holder::Service => Self::Service,
        })
    }

    fn name(&self, interface: Option<&Interface>, of_cluster: &str) -> String {
        let id = interface.map(|it| it.id.as_str()).unwrap_or_default();
        match (self, interface) {
            (Self::Nodes(Some(pool)), _) => format!("`{pool}`{of_cluster}"),
            (Self::Nodes(None), _) => format!("new nodes{of_cluster} from Karpenter or Auto Mode"),
            (Self::Pods, _) => format!("pods{of_cluster} with their own interface ({id})"),
            (Self::ControlPlane, _) => format!("the control plane{of_cluster}"),
            (Self::HybridNodes, _) => format!("the hybrid nodes{of_cluster}"),
            (Self::HybridPods, _) => format!("the hybrid pods{of_cluster}"),
            (Self::LoadBalancer | Self::LoadBalancerWithoutGroup, Some(it)) => {
                format!(
                    "the load balancer {}",
                    it.description.trim_start_matches(Interface::OF_A_LOAD_BALANCER)
                )
            }
            (_, Some(it)) if !it.description.is_empty() => format!("{} ({id})", it.description),
            _ => interface.and_then(Interface::instance).map_or(id.into(), ToString::to_string),
        }
    }
}
