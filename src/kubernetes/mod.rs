//! Everything that talks to Kubernetes. No other module uses the `kube` crate's types.
//!
//! A pass reaches the API servers of one region through the [`Kubernetes`] trait, which `client`
//! implements for real clusters. A [`Reader`] uses it to page through listings and decode them into
//! `objects`, which `webhooks`, `node_pools` and `connections` convert to the model. `status` makes
//! a pass's only writes: the statuses and events of `Connection` resources. `changes` tells the
//! daemon when to read again.
//!
//! [`lease`] is separate from the rest. It elects a leader in the cluster where nodegate itself
//! runs.

mod changes;
mod client;
mod connections;
pub mod crd;
pub mod lease;
mod node_pools;
mod objects;
pub mod rbac;
mod reader;
mod resource;
mod status;
mod webhooks;

use futures::future::LocalBoxFuture;
use serde_json::Value;

pub use changes::Changes;
pub use client::{ApiClient, Clients};
pub use reader::{ReadCache, Reader};
pub use resource::{Resource, Verb};
pub use status::StatusWriter;

use crate::aws::{Reply, Token};
use crate::model::{Cluster, NamespacedName};

/// Sends one request to a cluster's API server.
///
/// An implementation handles only authentication, timeouts and retries. Paging and decoding are
/// left to the callers, so that the simulation tests, which replace this trait, exercise them.
pub trait Kubernetes {
    /// Returns the JSON body of the response.
    fn send<'a>(
        &'a self,
        cluster: &'a Cluster,
        request: Request<'a>,
    ) -> LocalBoxFuture<'a, Reply<String>>;
}

#[derive(Clone, Debug)]
pub enum Request<'a> {
    /// One page of a cluster-wide listing.
    List {
        resource: Resource,
        only_metadata: bool,
        limit: u32,
        token: Token,
    },
    Service(&'a NamespacedName),
    /// One page of a Service's `EndpointSlice`s.
    Slices(&'a NamespacedName, Token),
    /// One page of the metadata of the CRD with this name. It is a filtered `list`, because a `get`
    /// would need another RBAC permission.
    Definition(&'a str, Token),
    /// A merge patch for the status of a `Connection`.
    SetStatus(&'a NamespacedName, &'a Value),
    /// Creates an event in the given namespace.
    CreateEvent(&'a str, &'a Value),
}

impl Request<'_> {
    /// The RBAC permission that the request needs, such as `get services`.
    pub fn action(&self) -> &'static str {
        match self {
            Self::List { resource, .. } => resource.action(Verb::List),
            Self::Service(_) => Resource::Services.action(Verb::Get),
            Self::Slices(..) => Resource::EndpointSlices.action(Verb::List),
            Self::Definition(..) => Resource::Definitions.action(Verb::List),
            Self::SetStatus(..) => Resource::ConnectionStatuses.action(Verb::Patch),
            Self::CreateEvent(..) => Resource::Events.action(Verb::Create),
        }
    }
}
