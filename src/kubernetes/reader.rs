//! Reads one cluster: follows listings to their ends, and decodes each object by itself.

use std::cell::RefCell;
use std::collections::BTreeSet;

use futures::join;
use jiff::Timestamp;
use serde::de::DeserializeOwned;

use super::connections::Listed;
use super::objects::{AnyObject, List};
use super::webhooks::Conversions;
use super::{Kubernetes, Request, Resource};
use crate::aws::{Page, Reply, Token, all_pages};
use crate::config::Config;
use crate::model::{Cluster, Failure, KubernetesState, NamespacedName, Read, Undecoded};

/// Objects in a page. A CRD can have a megabyte of schema, and a page is held in memory whole.
const PAGE: u32 = 100;

pub(super) type Decoded<T> = Result<T, Undecoded>;

pub struct Reader<'a> {
    pub kubernetes: &'a dyn Kubernetes,
    pub cluster: &'a Cluster,
    pub known: &'a Known,
    pub now: Timestamp,
}

/// What earlier reads of one cluster have learnt. Each read checks it against a fresh listing.
#[derive(Debug, Default)]
pub struct Known {
    pub(super) conversions: RefCell<Option<Conversions>>,
    /// The Services that webhooks name. A change of any other is no reason to read again.
    pub(super) services: RefCell<BTreeSet<NamespacedName>>,
    pub(super) connections: RefCell<Option<Listed>>,
}

impl Reader<'_> {
    /// With `earlier`, from the same pass, the connections are not read again. Otherwise a team that keeps adding
    /// some could keep the pass from ever getting to its removals.
    pub async fn read(
        &self,
        config: &Config,
        earlier: Option<&KubernetesState>,
    ) -> KubernetesState {
        let kinds: Vec<_> = config.node_pool_kinds().collect();
        let node_pools = async {
            if kinds.is_empty() { Read::NotAsked } else { self.node_pools(&kinds).await.into() }
        };
        let connections = async {
            match earlier {
                Some(earlier) => earlier.connections.clone(),
                None => self.connections(config).await,
            }
        };
        let (webhooks, node_pools, connections) = join!(self.webhooks(), node_pools, connections);
        KubernetesState { webhooks: webhooks.into(), node_pools, connections }
    }

    /// Every object of a kind. If the kind is not installed, there are none.
    pub(super) async fn list<T: DeserializeOwned>(
        &self,
        resource: Resource,
    ) -> Reply<Vec<Decoded<T>>> {
        let request = |token| Request::List { resource, only_metadata: false, limit: PAGE, token };
        match self.pages(resource, request).await {
            Err(failure) if resource.is_not_installed(&failure) => Ok(Vec::new()),
            reply => reply,
        }
    }

    pub(super) async fn list_metadata(&self, resource: Resource) -> Reply<Vec<Decoded<AnyObject>>> {
        // `kubectl apply` keeps a copy of the whole object in an annotation, so these are not always small.
        let limit = 2 * PAGE;
        self.pages(resource, |token| Request::List { resource, only_metadata: true, limit, token })
            .await
    }

    pub(super) async fn pages<'r, T: DeserializeOwned>(
        &self,
        resource: Resource,
        request: impl Fn(Token) -> Request<'r>,
    ) -> Reply<Vec<Decoded<T>>> {
        let action = request(None).action();
        all_pages(action, async |token| {
            let body = self.kubernetes.send(self.cluster, request(token)).await?;
            let list = decode_list(action, &body)?;
            let items = list.items.into_iter().flatten().map(|item| decode(resource, item.get()));
            Ok(Page { items: items.collect(), next: list.metadata.next })
        })
        .await
    }
}

pub(super) fn decode_list<'b>(action: &'static str, body: &'b str) -> Reply<List<'b>> {
    serde_json::from_str(body)
        .map_err(|error| Failure::incomplete(action, format!("the reply is not a list: {error}")))
}

pub(super) fn decode<T: DeserializeOwned>(resource: Resource, json: &str) -> Decoded<T> {
    serde_json::from_str(json).map_err(|error| {
        // The column moves whenever the object's version gains a digit, and would make each report a new one.
        let position = format!(" at line {} column {}", error.line(), error.column());
        Undecoded {
            kind: resource.kind(),
            name: serde_json::from_str::<AnyObject>(json).unwrap_or_default().metadata.name,
            error: error.to_string().replace(&position, ""),
        }
    })
}

/// The objects that were decoded. The rest are added to `undecoded`.
pub(super) fn keep_decoded<T>(objects: Vec<Decoded<T>>, undecoded: &mut Vec<Undecoded>) -> Vec<T> {
    objects.into_iter().filter_map(|object| object.map_err(|it| undecoded.push(it)).ok()).collect()
}
