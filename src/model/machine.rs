//! Machines and their interfaces.

use std::collections::{BTreeMap, BTreeSet};

use std::sync::Arc;

use super::{ClusterName, GroupId, InstanceId, InterfaceId, Network, NodeGroupName, Tags, VpcId};

/// A network interface that carries at least one group, or is a load balancer's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interface {
    pub id: InterfaceId,
    pub holder: Holder,
    pub groups: BTreeSet<GroupId>,
    /// With the prefixes that are delegated to it, from which pods get theirs.
    pub addresses: Vec<Network>,
    pub vpc: Option<VpcId>,
    pub description: Arc<str>,
    /// It is an Elastic Fabric Adapter. EFA's own packets have no IP address, so only a rule for all traffic
    /// with a group as its peer lets them through.
    pub is_efa: bool,
    /// Shown only by a listing of interfaces, not by one of instances.
    pub tags: Tags,
}

/// Whose an interface is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holder {
    /// The primary interface is device 0 of network card 0.
    Instance { id: InstanceId, is_primary: bool },
    /// A pod with security groups of its own.
    Pod,
    /// A machine that this account cannot list: a control plane, a database, a Fargate pod.
    Service,
    /// An interface endpoint of the VPC.
    Endpoint,
    /// It is attached to nothing.
    Nobody,
}

impl Interface {
    /// How every kind of Elastic Load Balancer begins the descriptions of its interfaces.
    pub const OF_A_LOAD_BALANCER: &str = "ELB ";

    pub fn groups(&self) -> impl Iterator<Item = &GroupId> {
        self.groups.iter()
    }

    pub fn instance(&self) -> Option<&InstanceId> {
        if let Holder::Instance { id, .. } = &self.holder { Some(id) } else { None }
    }

    /// EKS describes a control plane's interfaces so.
    pub fn control_plane_of(&self) -> Option<&str> {
        self.description.strip_prefix("Amazon EKS ").filter(|_| self.holder == Holder::Service)
    }

    pub fn belongs_to_a_load_balancer(&self) -> bool {
        self.holder == Holder::Service && self.description.starts_with(Self::OF_A_LOAD_BALANCER)
    }

    /// A network load balancer can pass packets on with the client's address. A rule for its group then admits
    /// clients at any address.
    pub fn may_keep_client_addresses(&self) -> bool {
        self.belongs_to_a_load_balancer() && self.description.starts_with("ELB net/")
    }

    pub fn is_primary(&self) -> bool {
        matches!(self.holder, Holder::Instance { is_primary: true, .. })
    }
}

/// An instance, as EC2 lists it.
#[derive(Clone, Debug)]
pub struct Instance {
    pub id: InstanceId,
    pub is_ending: bool,
    pub tags: Tags,
    pub interfaces: Vec<Interface>,
}

/// An instance that is not ending.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Machine {
    pub id: InstanceId,
    /// `None` for one that is no cluster's node, such as a bastion.
    pub node_of: Option<(ClusterName, NodeGroupName)>,
    pub interfaces: Vec<Interface>,
}

impl Machine {
    pub fn primary(&self) -> Option<&Interface> {
        self.interfaces.iter().find(|interface| interface.is_primary())
    }

    pub fn groups(&self) -> impl Iterator<Item = &GroupId> {
        self.interfaces.iter().flat_map(|interface| &interface.groups)
    }

    /// Its pool, if it is a node of this cluster.
    pub fn pool_in(&self, cluster: &ClusterName) -> Option<&NodeGroupName> {
        self.node_of.as_ref().filter(|(its, _)| its == cluster).map(|(_, pool)| pool)
    }
}

/// The machines that concern one cluster.
#[derive(Clone, Debug, Default)]
pub struct Machines {
    /// Its nodes, other machines that carry its groups, and the nodes of their clusters.
    pub list: Vec<Arc<Machine>>,
    /// Every instance that was listed, ending or not.
    pub listed: Arc<BTreeMap<InstanceId, Identity>>,
}

/// What an instance's tags say that it is.
#[derive(Clone, Debug)]
pub enum Identity {
    Node(ClusterName, NodeGroupName),
    /// By its `Name` tag.
    Named(Arc<str>),
    Unnamed,
}
