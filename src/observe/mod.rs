//! Reads what a plan needs, into a snapshot for each cluster. It writes nothing and judges nothing.

mod cache;
mod clusters;
mod ec2;
mod eks;
mod groups;
mod interfaces;
mod kubernetes;
mod machines;
mod pools;
mod short;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use cache::Cache;
pub use clusters::FirstReads;
pub use ec2::{AllRules, RulesByGroup, rules_by_group};
pub use eks::Described;

use crate::aws::{Cloud, Reply};
use crate::config::{Config, NamedGroup};
use crate::kubernetes::Kubernetes;
use crate::model::{
    Census, Cluster, ClusterName, GroupId, KubernetesStates, Neighbour, PoolKind, Snapshot, Target,
};
use crate::topology::{self, Topology};

/// How much is read beyond what a pass needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    Pass,
    /// Also this owner's rules, wherever in the region they are.
    Release,
    /// Also what only a person's questions need: prefix lists' entries and every interface.
    Survey,
}

/// Reads one region of one account.
pub struct Observer<'a, C> {
    cloud: &'a C,
    kubernetes: &'a dyn Kubernetes,
    config: &'a Config,
    pub target: &'a Target,
    cache: &'a Cache,
    depth: Depth,
    began: interfaces::Mark,
    /// If there is one, each cluster's first read takes its rules from it.
    all_rules: Option<&'a AllRules>,
    /// Every cluster that EKS lists.
    pub listed: Arc<[ClusterName]>,
    /// The clusters to work on: the selected ones, and those in which something was left behind.
    pub clusters: BTreeSet<ClusterName>,
    /// For each cluster, the groups on which this owner has claims. Not known at the depth of a pass.
    claimed: BTreeMap<ClusterName, BTreeSet<GroupId>>,
    /// The rules of this group are read too, and those of all the groups that its machines carry.
    pub asked_group: Option<&'a NamedGroup>,
}

impl<C: Cloud> Observer<'_, C> {
    /// A snapshot for each cluster, in their order. They share their reads of EC2, and do not wait for Kubernetes.
    pub async fn snapshots(
        &self,
        clusters: &[Described],
        neighbours: &Arc<[Neighbour]>,
    ) -> Reply<Vec<Snapshot>> {
        let (kubernetes, is_survey) = (KubernetesStates::new(), self.depth == Depth::Survey);
        self.read(clusters, neighbours, kubernetes, is_survey, self.all_rules).await
    }

    /// The same cluster anew, with nothing from the cache.
    pub async fn again(&self, earlier: &Snapshot) -> Reply<Snapshot> {
        let (name, mut kubernetes) = (&earlier.cluster.name, earlier.kubernetes.clone());
        let cluster = self.describe(name, false).await?;
        let state = self.read_kubernetes_again(&cluster.cluster, kubernetes.remove(name)).await;
        kubernetes.extend(state.map(|state| (name.clone(), state)));
        self.read_like(earlier, cluster, kubernetes).await
    }

    /// Reads as much of EC2 as the earlier snapshot has.
    async fn read_like(
        &self,
        earlier: &Snapshot,
        cluster: Described,
        kubernetes: KubernetesStates,
    ) -> Reply<Snapshot> {
        let with_interfaces = earlier.interfaces.was_asked();
        let mut snapshots =
            self.read(&[cluster], &earlier.neighbours, kubernetes, with_interfaces, None).await?;
        Ok(Snapshot { census: earlier.census.clone(), ..snapshots.remove(0) })
    }

    /// What EKS says of a cluster now.
    pub async fn cluster_again(&self, name: &ClusterName) -> Reply<Arc<Cluster>> {
        Ok(self.describe(name, false).await?.cluster)
    }

    /// The snapshot, with what only the guards need: every interface, and prefix lists' entries.
    pub async fn with_surroundings(&self, snapshot: &Snapshot) -> Snapshot {
        let interfaces = self.interfaces(&[&snapshot.cluster], self.began).await;
        let short = interfaces.whole().and_then(|all| short::by_interfaces(snapshot, all));
        let short = snapshot.short.clone().or(short);
        let mut snapshots = [Snapshot { interfaces, short, ..snapshot.clone() }];
        self.fill_prefix_lists(&mut snapshots).await;
        let [snapshot] = snapshots;
        snapshot
    }

    /// The same if the snapshot lacks them, and also the prefix lists in the rules of the VPC's other groups.
    pub async fn with_other_ends(&self, snapshot: &Snapshot) -> Snapshot {
        let mut snapshot = if snapshot.interfaces.was_asked() {
            snapshot.clone()
        } else {
            self.with_surroundings(snapshot).await
        };
        self.add_other_ends_prefix_lists(&mut snapshot).await;
        snapshot
    }

    /// Which pools the selected clusters have.
    pub async fn census(&self, reads: &FirstReads<'_>) -> Census {
        let neighbours = reads.all().await;
        let (mut census, mut described) = (Census::default(), Vec::new());
        for Neighbour { name, cluster, .. } in neighbours.iter() {
            match cluster.whole() {
                Some(it) if !it.is_described() => {}
                Some(it) => described.push(Described { cluster: it.clone(), cached: false }),
                None => _ = census.unread.insert(format!("cluster {name} in {}", self.target)),
            }
        }
        // EKS alone knows the managed node groups.
        let needs_only_eks = self.config.managed_kinds().eq([PoolKind::ManagedNodeGroup])
            && self.config.node_pool_kinds().next().is_none();
        let snapshots = if needs_only_eks {
            Ok(described
                .iter()
                .map(|it| Snapshot::new(self.target.clone(), it.cluster.clone()))
                .collect())
        } else {
            let names = described.iter().map(|it| &it.cluster.name);
            let names = names.filter(|_| self.config.node_pool_kinds().next().is_some());
            let kubernetes = reads.kubernetes_of(names).await;
            for (name, _) in kubernetes.iter().filter(|(_, it)| it.node_pools.failure().is_some()) {
                census.unread.insert(format!("the NodePools of cluster {name} in {}", self.target));
            }
            // Which pools there are does not depend on rules.
            self.read(&described, &neighbours, kubernetes, false, Some(&AllRules::none())).await
        };
        if !snapshots
            .as_ref()
            .is_ok_and(|all: &Vec<_>| all.iter().all(|it| it.machines.failure().is_none()))
        {
            census.unread.insert(format!("the machines in {}", self.target));
        }
        for snapshot in snapshots.iter().flatten() {
            let topology = Topology::of(snapshot, self.config);
            census.sites.push(topology::site(
                snapshot,
                self.config,
                &snapshot.cluster.name,
                topology.pools.keys(),
            ));
        }
        census
    }

    async fn read(
        &self,
        described: &[Described],
        neighbours: &Arc<[Neighbour]>,
        kubernetes: KubernetesStates,
        with_interfaces: bool,
        all_rules: Option<&AllRules>,
    ) -> Reply<Vec<Snapshot>> {
        let clusters: Vec<_> = described.iter().map(|it| &*it.cluster).collect();
        let (index, (machines, interfaces)) =
            futures::join!(self.index(&clusters), self.machines(&clusters, with_interfaces));
        let begun = |it: &Described| Snapshot {
            cached: it.cached,
            machines: machines.clone(),
            interfaces: interfaces.clone(),
            listed: self.listed.clone(),
            neighbours: neighbours.clone(),
            kubernetes: kubernetes.clone(),
            ..Snapshot::new(self.target.clone(), it.cluster.clone())
        };
        let mut snapshots: Vec<_> = described.iter().map(begun).collect();
        self.fill_groups(&mut snapshots, index?, all_rules).await?;
        self.fill_prefix_lists(&mut snapshots).await;
        for snapshot in &mut snapshots {
            machines::keep_what_concerns(snapshot);
            snapshot.short = short::listing(snapshot, interfaces.whole().map(|all| all.as_slice()));
        }
        Ok(snapshots)
    }
}
