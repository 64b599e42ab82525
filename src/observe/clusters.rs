//! Finding a region's clusters, and the first read of each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{LocalBoxFuture, Shared, join_all};

use super::{AllRules, Cache, Depth, Described, Observer};
use crate::aws::{Api, Cloud, GroupFilter, Reply, all_pages};
use crate::config::Config;
use crate::kubernetes::Kubernetes;
use crate::model::{
    ClusterName, GroupId, KubernetesState, KubernetesStates, Neighbour, Read, Target,
};

impl<'a, C: Cloud> Observer<'a, C> {
    /// Lists the region's clusters.
    pub async fn start(
        cloud: &'a C,
        kubernetes: &'a dyn Kubernetes,
        config: &'a Config,
        target: &'a Target,
        cache: &'a Cache,
        depth: Depth,
        all_rules: Option<&'a AllRules>,
    ) -> Reply<Self> {
        let began = cache.interfaces.now();
        let is_selected = |name: &ClusterName| config.clusters.matches(name.as_str());
        let page = async |token| cloud.clusters(token).await;
        let listed = BTreeSet::from_iter(all_pages(Api::ListClusters.action(), page).await?);
        let clusters = listed.iter().filter(|name| is_selected(name)).cloned().collect();
        let (listed, claimed) = (listed.into_iter().collect(), BTreeMap::new());
        let mut observer = Self {
            cloud,
            kubernetes,
            config,
            target,
            cache,
            depth,
            began,
            all_rules,
            listed,
            clusters,
            claimed,
            asked_group: None,
        };

        // An attached group outlives its cluster, and is all that leads to it then.
        let seeks_leftovers = matches!(depth, Depth::Release | Depth::Survey);
        if config.attach || seeks_leftovers {
            let groups = observer.groups(GroupFilter::Attached).await?;
            let makers = groups.iter().filter_map(|group| Some(group.made_for()?.0));
            observer.clusters.extend(makers.filter(is_selected));
        }
        if seeks_leftovers {
            observer.find_claims().await?;
        }
        cache.retain(&observer.clusters);
        Ok(observer)
    }

    /// Adds the clusters for which this owner has claims, be they gone or no longer selected.
    async fn find_claims(&mut self) -> Reply<()> {
        let owner = self.config.owner.as_str();
        let listed = self.all_rules.unwrap_or(&AllRules::default()).get(self.cloud).await?;
        for rule in listed.values().flat_map(|rules| rules.iter()) {
            for (claimant, _) in
                rule.tags.claims().filter(|(it, _)| it.owner == owner && it.source.is_some())
            {
                let known = self
                    .clusters
                    .iter()
                    .chain(self.listed.iter())
                    .find(|name| claimant.is_for(name));
                let name = known.cloned().unwrap_or_else(|| ClusterName::new(claimant.cluster));
                self.claimed.entry(name.clone()).or_default().insert(rule.group.clone());
                self.clusters.insert(name);
            }
        }
        Ok(())
    }

    /// Makes it read these groups with this cluster, whether or not the file selects it or its nodes carry them.
    pub fn include(&mut self, cluster: &ClusterName, groups: BTreeSet<GroupId>) {
        self.clusters.insert(cluster.clone());
        self.claimed.insert(cluster.clone(), groups);
    }

    /// `taken` are the clusters that the pass works on, of those that the run `covers`.
    pub fn first_reads<'s>(
        &'s self,
        covers: BTreeSet<ClusterName>,
        taken: BTreeSet<ClusterName>,
    ) -> FirstReads<'s> {
        let read = |name: &ClusterName| {
            let name = name.clone();
            async move { self.describe(&name, true).await }.boxed_local().shared()
        };
        let reads: BTreeMap<_, _> =
            self.clusters.iter().map(|name| (name.clone(), read(name))).collect();
        let in_kubernetes = |(name, described): (&ClusterName, &FirstRead<'s>)| {
            let described = described.clone();
            let read =
                async move { self.read_kubernetes(&described.await.ok()?.cluster, None).await };
            (name.clone(), read.boxed_local().shared())
        };
        FirstReads {
            kubernetes: reads.iter().map(in_kubernetes).collect(),
            reads,
            covers,
            taken,
            cache: self.cache,
        }
    }
}

type FirstRead<'a> = Shared<LocalBoxFuture<'a, Reply<Described>>>;

/// The first read of each cluster, from EKS and then from its API server. It starts when something first waits for it, so a cluster
/// that the pass leaves out is read only if a plan needs its neighbours.
pub struct FirstReads<'a> {
    reads: BTreeMap<ClusterName, FirstRead<'a>>,
    kubernetes: BTreeMap<ClusterName, Shared<LocalBoxFuture<'a, Option<Arc<KubernetesState>>>>>,
    covers: BTreeSet<ClusterName>,
    taken: BTreeSet<ClusterName>,
    cache: &'a Cache,
}

impl<'a> FirstReads<'a> {
    pub fn asked_for(&self) -> impl Iterator<Item = (&ClusterName, &FirstRead<'a>)> {
        self.reads.iter().filter(|(name, _)| self.taken.contains(*name))
    }

    /// A neighbour for which EKS has not answered in this pass is taken as it was last described.
    pub fn so_far(&self) -> Arc<[Neighbour]> {
        let neighbour = |(name, read): (&ClusterName, &FirstRead<'_>)| {
            let reply = read.peek().cloned().map(|reply| reply.map(|it| it.cluster));
            let reply = reply.or_else(|| self.cache.last(name).map(Ok));
            Neighbour {
                name: name.clone(),
                cluster: reply.map_or(Read::NotAsked, Read::from),
                is_outside_this_pass: !self.covers.contains(name),
            }
        };
        self.reads.iter().map(neighbour).collect()
    }

    /// `None` for a cluster whose API server is not to be read.
    pub async fn kubernetes(&self, name: &ClusterName) -> Option<Arc<KubernetesState>> {
        self.kubernetes.get(name)?.clone().await
    }

    /// It has an entry for each name, so a plan that asked for one does not ask again.
    pub async fn kubernetes_of<'n>(
        &self,
        names: impl Iterator<Item = &'n ClusterName>,
    ) -> KubernetesStates {
        let read = async |name: &ClusterName| {
            (name.clone(), self.kubernetes(name).await.unwrap_or_default())
        };
        join_all(names.map(read)).await.into_iter().collect()
    }

    pub async fn all(&self) -> Arc<[Neighbour]> {
        join_all(self.reads.values().cloned()).await;
        self.so_far()
    }
}
