//! What to call a machine, so that a reader who does not know the fleet can tell what it is.

use std::collections::{BTreeMap, BTreeSet};

use super::{ClusterId, Inventory};
use crate::model::text::list;
use crate::model::{ClusterName, GroupId, Holder, Identity, Interface, NodeGroupName, Snapshot};

/// What a report calls a machine. All the nodes of a pool count as one machine.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MachineName {
    Pool(ClusterName, NodeGroupName),
    ControlPlane(ClusterName),
    /// A database, a bastion or a load balancer, as `name (id)` or `name (description)`.
    Other(String),
}

/// A sentence names at most this many machines. The JSON has them all.
const MAX_NAMES: usize = 8;

impl MachineName {
    pub fn is_a_pool(&self) -> bool {
        matches!(self, Self::Pool(..))
    }

    pub fn cluster(&self) -> Option<&ClusterName> {
        match self {
            Self::Pool(cluster, _) | Self::ControlPlane(cluster) => Some(cluster),
            Self::Other(_) => None,
        }
    }

    /// The name, with its cluster unless that is `here`.
    pub fn relative_to(&self, here: &ClusterName) -> String {
        let name = match self {
            Self::Pool(_, pool) => pool.as_str(),
            Self::ControlPlane(_) => "the control plane",
            Self::Other(name) => name,
        };
        match self.cluster().filter(|cluster| *cluster != here) {
            Some(cluster) => format!("{name} of cluster {cluster}"),
            None => name.into(),
        }
    }
}

impl Inventory<'_> {
    /// Names machines in a phrase such as "every node in prod, the control plane, bastion (i-0a1b)".
    pub fn describe<'w>(
        &self,
        here: ClusterId,
        all: impl IntoIterator<Item = &'w MachineName>,
    ) -> String {
        let here = &self.clusters[here];
        let (mut pools, mut others) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for machine in all.into_iter().collect::<BTreeSet<_>>() {
            match machine {
                MachineName::Pool(cluster, pool) => pools.entry(cluster).or_default().push(pool),
                _ => others.push(machine.relative_to(&here.report.name)),
            }
        }
        let nodes = pools.into_iter().map(|(name, pools)| {
            let mut clusters = self.clusters.iter().filter(|cluster| cluster.report.name == *name);
            let cluster = clusters.find(|cluster| cluster.now().target == here.now().target);
            let of_cluster = if *name == here.report.name {
                String::new()
            } else {
                format!(" of cluster {name}")
            };
            match pools[..] {
                [only] => format!("node group {only}{of_cluster}"),
                _ if cluster.is_some_and(|cluster| cluster.pools.len() == pools.len()) => {
                    format!("every node in {name}")
                }
                _ => format!("node groups {}{of_cluster}", list(pools, MAX_NAMES)),
            }
        });
        list(nodes.chain(others), MAX_NAMES)
    }
}

/// Names the machine that has an interface. The groups in `of_clusters` are left out of the name: nodes and control
/// planes carry them too, so they do not identify this machine.
pub(super) fn of_interface(
    snapshot: &Snapshot,
    interface: &Interface,
    of_clusters: &BTreeSet<GroupId>,
) -> MachineName {
    if let Some(cluster) = interface.control_plane_of() {
        return MachineName::ControlPlane(ClusterName::new(cluster));
    }
    let by_groups =
        group_names(snapshot, interface.groups.iter().filter(|id| !of_clusters.contains(*id)));
    let description = &*interface.description;
    let (name, detail) = match &interface.holder {
        Holder::Instance { id, .. } => {
            match snapshot.machines.whole().and_then(|machines| machines.listed.get(id)) {
                Some(Identity::Node(cluster, pool)) => {
                    return MachineName::Pool(cluster.clone(), pool.clone());
                }
                Some(Identity::Named(name)) => (&**name, id.as_str()),
                Some(Identity::Unnamed) | None => (by_groups.as_str(), id.as_str()),
            }
        }
        Holder::Pod => {
            return MachineName::Other(format!(
                "pods with {}",
                group_names(snapshot, interface.groups())
            ));
        }
        _ if interface.belongs_to_a_load_balancer() => {
            let name = description.trim_start_matches(Interface::OF_A_LOAD_BALANCER);
            return MachineName::Other(format!("the load balancer {name}"));
        }
        // All of a service's interfaces have the same description, such as `RDSNetworkInterface`.
        _ if !by_groups.is_empty() && !description.is_empty() => (by_groups.as_str(), description),
        _ if by_groups.is_empty() => (description, interface.id.as_str()),
        _ => (by_groups.as_str(), interface.id.as_str()),
    };
    MachineName::Other(if name.is_empty() { detail.into() } else { format!("{name} ({detail})") })
}

fn group_names<'g>(snapshot: &Snapshot, groups: impl Iterator<Item = &'g GroupId>) -> String {
    let name = |id: &GroupId| {
        snapshot.all_groups.get(id).map_or(id.to_string(), |group| group.name.clone())
    };
    groups.map(name).collect::<Vec<_>>().join("+")
}

pub(super) fn of_placeholder(snapshot: &Snapshot, group: &GroupId) -> MachineName {
    MachineName::Other(
        snapshot
            .all_groups
            .get(group)
            .map_or(group.to_string(), |found| format!("{} ({group})", found.name)),
    )
}
