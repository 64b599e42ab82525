//! The machines and interfaces of the clusters' VPCs. Whole VPCs are listed, since what matters
//! about a group is who else carries it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::ec2::{distinct, listing_or_all};
use super::interfaces::Mark;
use super::{Observer, pools};
use crate::aws::{Api, Cloud, InterfaceFilter, Page, Reply};
use crate::model::{
    Cluster, ClusterName, Identity, Instance, InstanceId, Interface, Machine, Machines, Read,
    Snapshot, VpcId,
};

impl<C: Cloud> Observer<'_, C> {
    pub(super) async fn machines(
        &self,
        clusters: &[&Cluster],
        with_interfaces: bool,
    ) -> (Read<Machines>, Read<Arc<Vec<Interface>>>) {
        // Interfaces come first, so that an instance which has one must be in the later listing.
        let interfaces = if with_interfaces {
            self.interfaces(clusters, self.cache.interfaces.now()).await
        } else {
            Read::NotAsked
        };
        (self.instances(clusters).await.into(), interfaces)
    }

    async fn instances(&self, clusters: &[&Cluster]) -> Reply<Machines> {
        // Page by page, as the tags of a large fleet outweigh all the rest.
        let page = async |vpcs: Option<&[VpcId]>, token| {
            let Page { items, next } = self.cloud.instances(vpcs, token).await?;
            Ok(Page { items: items.into_iter().map(machine).collect(), next })
        };
        Ok(machines(listing_or_all(Api::DescribeInstances, vpcs(clusters).as_deref(), page).await?))
    }

    /// From a listing that began no earlier than `since`.
    pub(super) async fn interfaces(
        &self,
        clusters: &[&Cluster],
        since: Mark,
    ) -> Read<Arc<Vec<Interface>>> {
        let page = async |vpcs: Option<&[VpcId]>, token| {
            self.cloud.interfaces(InterfaceFilter::Vpcs(vpcs), token).await
        };
        let vpcs = vpcs(clusters);
        let list = listing_or_all(Api::DescribeNetworkInterfaces, vpcs.as_deref(), page);
        self.cache.interfaces.get(vpcs.clone(), since, list).await.into()
    }
}

/// `None` if some cluster's is not known, so that the whole region must be read.
pub(super) fn vpcs(clusters: &[&Cluster]) -> Option<Vec<VpcId>> {
    let vpcs: Option<Vec<_>> = clusters.iter().map(|cluster| cluster.vpc.as_ref()).collect();
    vpcs.map(distinct)
}

/// An instance, and the machine unless it is ending.
type Listed = (InstanceId, (Identity, Option<Arc<Machine>>));

fn machine(instance: Instance) -> Listed {
    let Instance { id, is_ending, tags, interfaces } = instance;
    let node_of = pools::node_of(&tags);
    let identity = match (node_of.clone(), tags.get("Name")) {
        (Some((cluster, pool)), _) => Identity::Node(cluster, pool),
        (None, Some(name)) if !name.is_empty() => Identity::Named(name.into()),
        (None, _) => Identity::Unnamed,
    };
    let machine = Machine { id: id.clone(), node_of, interfaces };
    (id, (identity, (!is_ending).then(|| Arc::new(machine))))
}

/// EC2's order is not stable, so an instance can show on two pages.
fn machines(listed: impl IntoIterator<Item = Listed>) -> Machines {
    let by_id = BTreeMap::from_iter(listed);
    let list = by_id.values().filter_map(|(_, machine)| machine.clone()).collect();
    let listed = by_id.into_iter().map(|(id, (identity, _))| (id, identity)).collect();
    Machines { list, listed: Arc::new(listed) }
}

/// Keeps the cluster's nodes, the machines that carry one of the groups whose rules were read, and
/// the other nodes of their clusters and of those that the groups are tagged for.
pub(super) fn keep_what_concerns(snapshot: &mut Snapshot) {
    let Snapshot { cluster, groups, rules, machines: Read::Whole(machines), .. } = snapshot else {
        return;
    };
    let carries = |machine: &Machine| {
        cluster.is_described() && machine.groups().any(|it| rules.contains_key(it))
    };
    let on_groups = machines.list.iter().filter(|machine| carries(machine));
    let mut clusters: BTreeSet<_> =
        on_groups.filter_map(|it| Some(it.node_of.as_ref()?.0.clone())).collect();
    let read = rules.keys().filter_map(|id| groups.get(id));
    clusters.extend(read.flat_map(|group| group.tags.clusters()).map(ClusterName::new));
    clusters.insert(cluster.name.clone());
    machines.list.retain(|machine| match &machine.node_of {
        Some((cluster, _)) => clusters.contains(cluster),
        None => carries(machine),
    });
    machines.list.shrink_to_fit();
}
