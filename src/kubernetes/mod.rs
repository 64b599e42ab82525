//! Everything that talks to Kubernetes. It is the only place that names the types of the `kube` crate.
//!
//! [`Kubernetes`] is the seam through which a pass reaches the API servers of one region. `client`
//! implements it for real clusters. Above it, a [`Reader`] follows pages and decodes `objects`.
//! `webhooks`, `node_pools` and `connections` turn those into the model.
//! `status` makes the only writes of a pass, to `Connection` resources. `changes` tells the daemon when to read again.
//! [`lease`] is apart from all that: it elects a leader in the cluster that nodegate itself runs in.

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
pub use reader::{Known, Reader};
pub use resource::{Resource, Verb};
pub use status::StatusWriter;

use crate::aws::{Reply, Token};
use crate::model::{Cluster, NamespacedName};

/// Signing in, timeouts and retries happen below this seam. Paging, decoding and all judgement happen above
/// it, where the seeded simulation reaches them.
pub trait Kubernetes {
    /// Gives the body of the reply, which is JSON.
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
    /// One page of the metadata of the CRDs with this name. A listing needs no further permission, as a `get` would.
    Definition(&'a str, Token),
    /// A merge patch for the status of a `Connection`.
    SetStatus(&'a NamespacedName, &'a Value),
    /// In this namespace.
    CreateEvent(&'a str, &'a Value),
}

impl Request<'_> {
    /// The permission that it needs, such as `get services`.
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
