//! Reads one cluster. It follows each listing to its last page, and decodes each object separately.

use std::cell::RefCell;
use std::collections::BTreeSet;

use futures::join;
use jiff::Timestamp;
use serde::de::DeserializeOwned;

use super::connections::LastListing;
use super::objects::{AnyObject, List};
use super::webhooks::ConversionCache;
use super::{Kubernetes, Request, Resource};
use crate::aws::{Page, Reply, Token, all_pages};
use crate::config::Config;
use crate::model::{Cluster, Failure, KubernetesState, NamespacedName, Read, Undecoded};

/// Pages are small because a CRD can have a megabyte of schema, and a whole page is held in memory.
const PAGE_SIZE: u32 = 100;

pub(super) type Decoded<T> = Result<T, Undecoded>;

pub struct Reader<'a> {
    pub kubernetes: &'a dyn Kubernetes,
    pub cluster: &'a Cluster,
    pub known: &'a ReadCache,
    pub now: Timestamp,
}

/// What is cached from earlier reads of one cluster. Each read checks it against a fresh listing.
#[derive(Debug, Default)]
pub struct ReadCache {
    pub(super) conversions: RefCell<Option<ConversionCache>>,
    /// The Services that webhooks use. A change to any other Service does not start a pass.
    pub(super) services: RefCell<BTreeSet<NamespacedName>>,
    pub(super) connections: RefCell<Option<LastListing>>,
}

impl Reader<'_> {
    /// `earlier` is a previous read in the same pass, whose `Connection` resources are reused.
    /// Otherwise a team that keeps creating resources could stop the pass from ever reaching its
    /// removals.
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

    /// Lists every object of a type. If its CRD is not installed, the list is empty.
    pub(super) async fn list<T: DeserializeOwned>(
        &self,
        resource: Resource,
    ) -> Reply<Vec<Decoded<T>>> {
        let request =
            |token| Request::List { resource, only_metadata: false, limit: PAGE_SIZE, token };
        match self.pages(resource, request).await {
            Err(failure) if resource.is_not_installed(&failure) => Ok(Vec::new()),
            reply => reply,
        }
    }

    pub(super) async fn list_metadata(&self, resource: Resource) -> Reply<Vec<Decoded<AnyObject>>> {
        // `kubectl apply` copies the whole object into an annotation, so even metadata can be
        // large.
        let limit = 2 * PAGE_SIZE;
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
        // Drop the position. It shifts when the resource version gains a digit, which would make
        // the same error look like a new one.
        let position = format!(" at line {} column {}", error.line(), error.column());
        Undecoded {
            kind: resource.kind(),
            name: serde_json::from_str::<AnyObject>(json).unwrap_or_default().metadata.name,
            error: error.to_string().replace(&position, ""),
        }
    })
}

/// Returns the objects that were decoded, and adds the errors of the others to `undecoded`.
pub(super) fn keep_decoded<T>(objects: Vec<Decoded<T>>, undecoded: &mut Vec<Undecoded>) -> Vec<T> {
    let mut decoded = Vec::new();
    for object in objects {
        match object {
            Ok(object) => decoded.push(object),
            Err(error) => undecoded.push(error),
        }
    }
    decoded
}
