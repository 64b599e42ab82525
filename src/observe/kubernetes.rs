//! Reading a cluster's API server. Each cluster is read by itself, so one that hangs delays no other.

use std::sync::Arc;

use super::{Described, Observer};
use crate::aws::{Cloud, Reply};
use crate::kubernetes::Reader;
use crate::model::{Cluster, FailureKind, KubernetesState, Snapshot};

impl<C: Cloud> Observer<'_, C> {
    /// `None` if the configuration leaves the cluster out, or the cluster is being created or deleted.
    pub(super) async fn read_kubernetes(
        &self,
        cluster: &Cluster,
        earlier: Option<&KubernetesState>,
    ) -> Option<Arc<KubernetesState>> {
        if !self.config.reads_kubernetes(&cluster.name) || !cluster.is_running() {
            return None;
        }
        let known = &self.cache.for_api_server(&cluster.name);
        let state = Reader { kubernetes: self.kubernetes, cluster, known, now: self.cloud.now() }
            .read(self.config, earlier)
            .await;
        if state.failures().next().is_some() {
            // The endpoint may be that of an earlier cluster of the same name.
            self.cache.outdate(&cluster.name);
        }
        Some(Arc::new(state))
    }

    /// For a later read in the same pass, which does not wait again for a server that was not available.
    pub(super) async fn read_kubernetes_again(
        &self,
        cluster: &Cluster,
        earlier: Option<Arc<KubernetesState>>,
    ) -> Option<Arc<KubernetesState>> {
        let was_unavailable = |state: &Arc<KubernetesState>| {
            state.failures().any(|failure| failure.kind == FailureKind::Unavailable)
        };
        if earlier.as_ref().is_some_and(was_unavailable) {
            return earlier;
        }
        self.read_kubernetes(cluster, earlier.as_deref()).await
    }

    /// Joins the first reads of EC2 and of Kubernetes, which were made side by side. EC2 is read again if a
    /// node class has a group whose rules were not read.
    pub async fn with_kubernetes(
        &self,
        mut snapshot: Snapshot,
        state: Arc<KubernetesState>,
    ) -> Reply<Snapshot> {
        let has_all_groups = state.groups().all(|group| snapshot.rules.contains_key(group));
        snapshot.kubernetes.insert(snapshot.cluster.name.clone(), state);
        if has_all_groups {
            return Ok(snapshot);
        }
        let cluster = Described { cluster: snapshot.cluster.clone(), cached: snapshot.cached };
        self.read_like(&snapshot, cluster, snapshot.kubernetes.clone()).await
    }
}
