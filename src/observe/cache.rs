//! Reads that the passes over one target share.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::interfaces::InterfaceListings;
use crate::kubernetes::ReadCache;
use crate::model::{Cluster, ClusterName};

/// EKS publishes no rates, and nodes fail to join when it throttles. A settled node group's groups
/// change only through an update, which takes about this long.
const KEEP: SignedDuration = SignedDuration::from_mins(10);

#[derive(Debug, Default)]
pub struct Cache {
    /// What EKS said in earlier passes. It is only used to find that all is well: before any write, EKS
    /// is read again.
    clusters: RefCell<BTreeMap<ClusterName, Entry>>,
    pub(super) interfaces: InterfaceListings,
    kubernetes: RefCell<BTreeMap<ClusterName, Rc<ReadCache>>>,
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    /// When its oldest part was read.
    pub time: Timestamp,
    pub cluster: Arc<Cluster>,
}

impl Cache {
    /// Makes the next pass ask EKS about the cluster anew.
    pub fn outdate(&self, name: &ClusterName) {
        if let Some(entry) = self.clusters.borrow_mut().get_mut(name) {
            entry.time = Timestamp::MIN;
        }
    }

    /// What earlier reads of the cluster's API server have learnt.
    pub fn for_api_server(&self, name: &ClusterName) -> Rc<ReadCache> {
        self.kubernetes.borrow_mut().entry(name.clone()).or_default().clone()
    }

    /// Each cluster, as EKS last described it.
    pub fn clusters(&self) -> Vec<Arc<Cluster>> {
        self.clusters.borrow().values().map(|entry| entry.cluster.clone()).collect()
    }

    /// However old.
    pub(super) fn last(&self, name: &ClusterName) -> Option<Arc<Cluster>> {
        self.clusters.borrow().get(name).map(|entry| entry.cluster.clone())
    }

    pub(super) fn retain(&self, names: &BTreeSet<ClusterName>) {
        self.clusters.borrow_mut().retain(|name, _| names.contains(name));
        self.kubernetes.borrow_mut().retain(|name, _| names.contains(name));
    }

    pub(super) fn put(&self, entry: Entry) {
        self.clusters.borrow_mut().insert(entry.cluster.name.clone(), entry);
    }

    pub(super) fn get(&self, name: &ClusterName, now: Timestamp) -> Option<Entry> {
        let is_young =
            |entry: &&Entry| (SignedDuration::ZERO..KEEP).contains(&now.duration_since(entry.time));
        self.clusters.borrow().get(name).filter(is_young).cloned()
    }
}
