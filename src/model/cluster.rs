//! What EKS says of a cluster and its node groups.

use std::collections::BTreeSet;

use super::{ApiServer, ClusterName, GroupId, Network, NodeGroupName, Tags, VpcId};

/// EKS's statuses, sorted by what they mean for a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// `CREATING`, `PENDING`.
    Creating,
    /// `ACTIVE`, `DEGRADED`, `CREATE_FAILED`, `FAILED`: nothing is under way.
    Settled,
    /// `UPDATING`, and any status that this release does not know.
    Updating,
    Deleting,
    DeleteFailed,
}

impl Phase {
    pub fn from_status(status: &str) -> Self {
        match status {
            "CREATING" | "PENDING" => Self::Creating,
            "ACTIVE" | "DEGRADED" | "CREATE_FAILED" | "FAILED" => Self::Settled,
            "DELETING" => Self::Deleting,
            "DELETE_FAILED" => Self::DeleteFailed,
            _ => Self::Updating,
        }
    }

    pub fn is_being_deleted(self) -> bool {
        matches!(self, Self::Deleting | Self::DeleteFailed)
    }
}

/// A pass also looks at clusters of which it has only the name, for what was left behind in them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Existence {
    Described,
    /// EKS says that there is no such cluster.
    Gone,
    /// The configuration does not select it, so EKS was not asked.
    Unselected,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cluster {
    pub name: ClusterName,
    pub existence: Existence,
    pub phase: Phase,
    pub vpc: Option<VpcId>,
    /// `None` until EKS has made it.
    pub api_server: Option<ApiServer>,
    /// The cluster security group, which EKS makes.
    pub security_group: Option<GroupId>,
    /// Further groups, which only the control plane's interfaces carry.
    pub control_plane_groups: BTreeSet<GroupId>,
    /// With Auto Mode on, the built-in pools that it has.
    pub auto_mode: Option<Vec<NodeGroupName>>,
    /// The networks of its hybrid nodes, and those of their pods.
    pub hybrid_nodes: Vec<Network>,
    pub hybrid_pods: Vec<Network>,
    /// Its `controlPlaneEgressMode` is `CUSTOMER_ROUTED`: the API server reaches OIDC issuers and outside
    /// webhooks through the cluster's own interfaces, and so through their groups.
    pub is_customer_routed: bool,
    /// Its pods have IPv6 addresses.
    pub is_ipv6: bool,
    /// EKS says that its endpoint has no private address, so nodes reach it over the internet.
    pub is_public_only: bool,
    /// Sorted by name. Describing a cluster leaves this empty; the pass fills it in.
    pub node_groups: Vec<NodeGroup>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeGroup {
    pub name: NodeGroupName,
    pub phase: Phase,
    /// Kubernetes labels.
    pub labels: Tags,
    /// Present if the node group asks for remote access, or EKS names a group for it.
    pub remote_access: Option<RemoteAccess>,
    pub launch_template: Option<LaunchTemplate>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RemoteAccess {
    /// The group that EKS makes for it, once it has.
    pub group: Option<GroupId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LaunchTemplate {
    pub id: Option<String>,
    pub name: Option<String>,
    /// The version that the node group is pinned to.
    pub version: Option<String>,
    /// The groups on each interface that has any in that version, the primary one first. `None` if
    /// the version does not exist. The pass fills this in.
    pub groups: Option<Vec<BTreeSet<GroupId>>>,
}

impl LaunchTemplate {
    /// A name can pass to a new template, and `$Latest` and `$Default` to a new version.
    pub fn is_same_fixed_version(&self, other: &Self) -> bool {
        self.id.is_some()
            && self.version.as_ref().is_some_and(|version| version.parse::<u64>().is_ok())
            && (&self.id, &self.version) == (&other.id, &other.version)
    }
}

impl Cluster {
    pub fn is_cluster_group(&self, group: &GroupId) -> bool {
        self.security_group.as_ref() == Some(group)
    }

    /// A cluster with nothing but a name.
    pub fn bare(name: ClusterName, existence: Existence) -> Self {
        Self {
            name,
            existence,
            phase: Phase::Settled,
            vpc: None,
            api_server: None,
            security_group: None,
            control_plane_groups: BTreeSet::new(),
            auto_mode: None,
            hybrid_nodes: Vec::new(),
            hybrid_pods: Vec::new(),
            is_customer_routed: false,
            is_ipv6: false,
            is_public_only: false,
            node_groups: Vec::new(),
        }
    }

    pub fn is_described(&self) -> bool {
        self.existence == Existence::Described
    }

    /// Whether its API server can be expected to answer.
    pub fn is_running(&self) -> bool {
        self.is_described() && matches!(self.phase, Phase::Settled | Phase::Updating)
    }

    pub fn node_group(&self, name: &str) -> Option<&NodeGroup> {
        self.node_groups.iter().find(|node_group| node_group.name.as_str() == name)
    }

    /// The groups on each interface of a node that starts now, the primary one first. A launch
    /// template's groups replace the cluster security group; they do not add to it.
    pub fn launch_groups<'a>(&'a self, node_group: &'a NodeGroup) -> Vec<BTreeSet<&'a GroupId>> {
        match node_group.launch_template.as_ref().map(|template| &template.groups) {
            Some(None) => Vec::new(),
            Some(Some(sets)) if !sets.is_empty() => {
                sets.iter().map(|it| it.iter().collect()).collect()
            }
            _ => vec![self.security_group.iter().chain(node_group.remote_access_group()).collect()],
        }
    }

    pub fn control_plane(&self) -> impl Iterator<Item = &GroupId> {
        self.security_group.iter().chain(&self.control_plane_groups)
    }

    /// Every group that EKS names for the control plane or for a node group.
    pub fn groups_named_by_eks(&self) -> impl Iterator<Item = &GroupId> {
        let on_nodes = self.node_groups.iter().flat_map(|it| self.launch_groups(it)).flatten();
        self.control_plane().chain(on_nodes)
    }
}

impl NodeGroup {
    /// EKS refuses remote access beside a launch template, so there it is never believed.
    pub fn remote_access_group(&self) -> Option<&GroupId> {
        self.remote_access.as_ref().filter(|_| self.launch_template.is_none())?.group.as_ref()
    }
}
