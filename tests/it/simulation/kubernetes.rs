//! nodegate's seam to Kubernetes, served in process.

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use nodegate::aws::Reply;
use nodegate::kubernetes::{Kubernetes, Request};
use nodegate::model::{Cluster, Failure, FailureKind};

use super::cloud::SimulatedCloud;
use crate::sim::kubernetes::{DEFINITIONS, Listing, SERVICES, SLICES};
use crate::sim::{self, Answer};

impl Kubernetes for SimulatedCloud {
    fn send<'a>(
        &'a self,
        cluster: &'a Cluster,
        request: Request<'a>,
    ) -> LocalBoxFuture<'a, Reply<String>> {
        async move {
            let name = cluster.name.as_str();
            let (resource, namespace) = match &request {
                Request::List { resource, .. } => (resource.plural(), None),
                Request::Service(service) => (SERVICES, Some(service.namespace.as_str())),
                Request::Slices(service, _) => (SLICES, Some(service.namespace.as_str())),
                Request::Definition(..) => (DEFINITIONS, None),
                Request::SetStatus(..) | Request::CreateEvent(..) => ("status", None),
            };
            let reply = self
                .line
                .ask_kubernetes((name, resource, namespace), |objects| answer(objects, &request));
            reply.await.map_err(|refusal| {
                let kind = match &*refusal.code {
                    "NotFound" => FailureKind::NotFound,
                    "Unauthorized" | "Forbidden" => FailureKind::Denied,
                    _ => FailureKind::Unavailable,
                };
                Failure {
                    kind,
                    ..Failure::from_reply(request.action(), &refusal.code, &refusal.message)
                }
            })
        }
        .boxed_local()
    }
}

fn answer(objects: &sim::kubernetes::Kubernetes, request: &Request<'_>) -> Answer<String> {
    match request {
        Request::List { resource, only_metadata, token, .. } => objects.list(&Listing {
            resource: resource.plural(),
            only_metadata: *only_metadata,
            token: token.as_deref(),
            ..Listing::default()
        }),
        Request::Service(service) => Ok(objects.get(SERVICES, &service.to_string())?.to_string()),
        Request::Slices(service, _) => objects.list(&Listing {
            resource: SLICES,
            of_service: Some((&service.namespace, &service.name)),
            ..Listing::default()
        }),
        Request::Definition(name, _) => {
            objects.list(&Listing { resource: DEFINITIONS, name: Some(name), ..Listing::default() })
        }
        // They may fail, but are not stored. The checks read how each connection stands from the pass's report.
        Request::SetStatus(..) | Request::CreateEvent(..) => Ok("{}".into()),
    }
}
