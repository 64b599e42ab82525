//! Machines, their interfaces, and the pools that nodes belong to.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use super::{
    ClusterName, Failure, GroupId, InstanceId, InterfaceId, Network, NodeGroupName, Tags, VpcId,
};

/// Who makes a pool's nodes. A pool is a set of nodes that are made alike; to users, a node group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PoolKind {
    /// A managed node group of EKS.
    Managed,
    Karpenter,
    AutoMode,
    SelfManaged,
}

impl PoolKind {
    pub const ALL: [Self; 4] = [Self::Managed, Self::Karpenter, Self::AutoMode, Self::SelfManaged];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Managed => "managed",
            Self::Karpenter => "karpenter",
            Self::AutoMode => "auto-mode",
            Self::SelfManaged => "self-managed",
        }
    }

    /// What the names of its pools begin with. EKS allows no `/` in a managed node group's.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Managed => "",
            Self::Karpenter => "karpenter/",
            Self::AutoMode => "auto/",
            Self::SelfManaged => "self-managed/",
        }
    }

    /// The kind that a pool's name says.
    pub fn of(name: &str) -> Self {
        let prefixed = Self::ALL[1..].iter().find(|kind| name.starts_with(kind.prefix()));
        prefixed.copied().unwrap_or(Self::Managed)
    }

    pub fn pool(self, name: &str) -> NodeGroupName {
        NodeGroupName::new(format!("{}{name}", self.prefix()))
    }

    /// Karpenter replaces a node that gains a group, and Auto Mode refuses the change.
    pub fn takes_attached_groups(self) -> bool {
        matches!(self, Self::Managed | Self::SelfManaged)
    }
}

impl fmt::Display for PoolKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A network interface that carries at least one group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interface {
    pub id: InterfaceId,
    pub holder: Holder,
    pub groups: BTreeSet<GroupId>,
    /// With the prefixes that are delegated to it, from which pods get theirs.
    pub addresses: Vec<Network>,
    pub vpc: Option<VpcId>,
    pub description: Arc<str>,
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
    /// It is attached to nothing.
    Nobody,
}

impl Interface {
    pub fn instance(&self) -> Option<&InstanceId> {
        if let Holder::Instance { id, .. } = &self.holder { Some(id) } else { None }
    }

    /// EKS describes a control plane's interfaces so.
    pub fn control_plane_of(&self) -> Option<&str> {
        self.description.strip_prefix("Amazon EKS ").filter(|_| self.holder == Holder::Service)
    }

    /// Every kind of Elastic Load Balancer describes its interfaces so.
    pub fn is_a_load_balancers(&self) -> bool {
        self.holder == Holder::Service && self.description.starts_with("ELB ")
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
    pub listed: Arc<BTreeSet<InstanceId>>,
    /// IAM denied listing instances, so these are pieced together from interfaces. Few of those
    /// are tagged, so a machine that seems to be no node may be one.
    pub denial: Option<Failure>,
}
