//! Reading a cluster and its node groups.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream, try_join};

use super::Observer;
use super::cache::Entry;
use crate::aws::{Api, Cloud, Reply, all_pages};
use crate::config::PeerSpec;
use crate::model::{Cluster, ClusterName, Existence, FailureKind, NodeGroup, NodeGroupName, Phase};

/// Node groups of one cluster that are described at once. It is half of what a region may have
/// under way, so a cluster for which EKS hangs leaves room for the others.
const AT_ONCE: usize = 8;

#[derive(Clone)]
pub struct Described {
    pub cluster: Arc<Cluster>,
    /// Some of it is from an earlier pass.
    pub cached: bool,
}

/// Something that was listed a moment ago may be gone by now.
fn unless_gone<T>(reply: Reply<T>) -> Reply<Option<T>> {
    match reply {
        Err(failure) if failure.kind == FailureKind::NotFound => Ok(None),
        reply => reply.map(Some),
    }
}

impl<C: Cloud> Observer<'_, C> {
    pub(super) async fn describe(
        &self,
        name: &ClusterName,
        may_use_cache: bool,
    ) -> Reply<Described> {
        let bare =
            |why| Described { cluster: Arc::new(Cluster::bare(name.clone(), why)), cached: false };
        if !self.config.clusters.matches(name.as_str()) {
            return Ok(bare(Existence::Unselected));
        }
        let now = self.cloud.now();
        let earlier = self.cache.get(name, now).filter(|_| may_use_cache);
        let known = earlier.as_ref().map(|entry| &*entry.cluster);

        let cluster = async {
            match known.filter(|cluster| cluster.phase == Phase::Settled) {
                Some(cluster) => Ok(cluster.clone()),
                None => self.cloud.cluster(name).await,
            }
        };
        let names = all_pages(Api::ListNodegroups.action(), async |token| {
            self.cloud.node_groups(name, token).await
        });
        let Some((mut cluster, names)) = unless_gone(try_join!(cluster, names))? else {
            return Ok(bare(Existence::Gone));
        };
        cluster.node_groups = self.node_groups(name, names.into_iter().collect(), known).await?;

        let cluster = Arc::new(cluster);
        let time = earlier.as_ref().map_or(now, |entry| entry.time);
        self.cache.put(Entry { time, cluster: cluster.clone() });
        Ok(Described { cluster, cached: earlier.is_some() })
    }

    async fn node_groups(
        &self,
        cluster: &ClusterName,
        names: BTreeSet<NodeGroupName>,
        known: Option<&Cluster>,
    ) -> Reply<Vec<NodeGroup>> {
        let (mut kept, mut asked) = (Vec::new(), Vec::new());
        for name in &names {
            match known.and_then(|it| it.node_group(name.as_str())).filter(|it| self.may_keep(it)) {
                Some(node_group) => kept.push(node_group.clone()),
                None => asked
                    .push(async move { unless_gone(self.cloud.node_group(cluster, name).await) }),
            }
        }
        let read: Vec<_> = stream::iter(asked).buffer_unordered(AT_ONCE).try_collect().await?;
        let mut node_groups: Vec<_> = read.into_iter().flatten().collect();
        self.open_templates(cluster, &mut node_groups).await?;

        node_groups.extend(kept);
        node_groups.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(node_groups)
    }

    /// A peer is always read anew: if it is being deleted, our references to it are in the way.
    fn may_keep(&self, node_group: &NodeGroup) -> bool {
        let is_peer = |spec: &PeerSpec| match spec {
            PeerSpec::NodeGroup { pattern, .. } => pattern.matches(node_group.name.as_str()),
            PeerSpec::Fixed { peer, .. } => {
                peer.group().is_some_and(|id| node_group.remote_access_group() == Some(id))
            }
            _ => false,
        };
        node_group.phase == Phase::Settled && !self.config.possible_peers().any(is_peer)
    }

    /// Node groups often share a template, so each version is read once. A numbered version never changes, so even a
    /// write may rest on an earlier pass's read of it.
    async fn open_templates(
        &self,
        cluster: &ClusterName,
        node_groups: &mut [NodeGroup],
    ) -> Reply<()> {
        let earlier = self.cache.get(cluster, self.cloud.now());
        let known = earlier.iter().flat_map(|entry| &entry.cluster.node_groups);
        let known: Vec<_> = known.filter_map(|it| it.launch_template.as_ref()).collect();
        let mut users: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for template in node_groups.iter_mut().filter_map(|it| it.launch_template.as_mut()) {
            let key = (template.id.clone(), template.name.clone(), template.version.clone());
            users.entry(key).or_default().push(template);
        }
        let open = users.into_values().map(async |templates| {
            let same = known.iter().find(|it| it.is_same_fixed_version(templates[0]));
            let groups = match same.and_then(|it| it.groups.clone()) {
                Some(groups) => Some(groups),
                None => unless_gone(self.cloud.template_groups(templates[0]).await)?,
            };
            for template in templates {
                template.groups.clone_from(&groups);
            }
            Ok(())
        });
        try_join_all(open).await.map(drop)
    }
}
