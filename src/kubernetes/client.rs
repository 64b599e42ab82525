//! The real [`Kubernetes`] client. It calls a cluster's EKS endpoint, and authenticates with an EKS
//! token.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::error::Error;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use futures::future::LocalBoxFuture;
use futures::stream::LocalBoxStream;
use futures::{FutureExt, StreamExt};
use http::header::{AUTHORIZATION, HeaderValue};
use kube::api::{GetParams, ListParams, Patch, PatchParams, PostParams, WatchEvent, WatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};

use super::objects::{AnyObject, Metadata};
use super::reader::decode_list;
use super::{Kubernetes, Request, Resource, Verb};
use crate::aws::{EksTokens, Reply, SharedHooks};
use crate::model::{ApiServer, Cluster, ClusterName, Failure, FailureKind, NamespacedName, text};

/// The limit for one request, including retries. It is short because the cluster's pass waits this
/// long for an API server that hangs.
const TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Two quick retries cover a server that is busy or restarting, and a pooled connection that has
/// closed.
const RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_max_times(2);
/// An `EndpointSlice` names its Service in this label.
pub(super) const SERVICE_LABEL: &str = "kubernetes.io/service-name";

/// The HTTP clients for one region's clusters, cached across passes to reuse their connections.
#[derive(Default)]
pub struct Clients(RefCell<BTreeMap<ClusterName, (ApiServer, kube::Client)>>);

/// A region's clients, and the tokens that they send.
pub struct ApiClient {
    pub clients: Rc<Clients>,
    pub tokens: Arc<EksTokens>,
    /// Lets the daemon block writes to Kubernetes, as it does writes to AWS, while it is not the
    /// leader or is shutting down.
    pub hooks: Option<SharedHooks>,
}

type HttpRequest = http::Request<Vec<u8>>;

impl Kubernetes for ApiClient {
    fn send<'a>(
        &'a self,
        cluster: &'a Cluster,
        request: Request<'a>,
    ) -> LocalBoxFuture<'a, Reply<String>> {
        async move {
            let is_a_write = matches!(request, Request::SetStatus(..) | Request::CreateEvent(..));
            if is_a_write && self.hooks.as_ref().is_some_and(|hooks| !hooks.may_write()) {
                let failure = Failure::unavailable(
                    request.action(),
                    "Fenced",
                    "this process is not the leader, or is shutting down",
                );
                return Err(Failure { kind: FailureKind::Fenced, ..failure });
            }
            self.call(cluster, request.action(), http_request(&request), as_text).await
        }
        .boxed_local()
    }
}

impl ApiClient {
    /// Streams the metadata of each object that changes from now on. The server ends the stream
    /// after 290 s.
    pub(super) async fn watch(
        &self,
        cluster: &Cluster,
        resource: Resource,
    ) -> Reply<LocalBoxStream<'static, Reply<(Change, Metadata)>>> {
        // Without a resource version to start from, a watch would first send every existing object.
        let body = self.send(cluster, smallest_listing(resource)).await?;
        let version = decode_list(resource.action(Verb::List), &body)?.metadata.resource_version;

        let action = resource.action(Verb::Watch);
        let request = watch_request(resource, &version.unwrap_or_default());
        let open =
            async |client: kube::Client, request| client.request_events::<AnyObject>(request).await;
        let events = self.call(cluster, action, request, open).await?;
        let changes = events.filter_map(move |event| async move {
            match event {
                Ok(WatchEvent::Added(object) | WatchEvent::Modified(object)) => {
                    Some(Ok((Change::Written, object.metadata)))
                }
                Ok(WatchEvent::Deleted(object)) => Some(Ok((Change::Deleted, object.metadata))),
                Ok(WatchEvent::Bookmark(_)) => None,
                Ok(WatchEvent::Error(status)) => {
                    Some(Err(to_failure(action, &kube::Error::Api(status))))
                }
                Err(error) => Some(Err(to_failure(action, &error))),
            }
        });
        Ok(changes.boxed_local())
    }

    /// Tests one RBAC permission for `doctor`, by making a request that needs it. Writes are dry
    /// runs.
    ///
    /// The API server checks permissions first. So the test passes even if the type or the object
    /// does not exist, or the empty event is rejected as invalid.
    pub async fn check_permissions(
        &self,
        cluster: &Cluster,
        resource: Resource,
        verb: Verb,
    ) -> Reply<()> {
        let action = resource.action(verb);
        let any_object = NamespacedName { namespace: "default".into(), name: "kubernetes".into() };
        let reply = match verb {
            Verb::Get => self.send(cluster, Request::Service(&any_object)).await.map(drop),
            Verb::List => self.send(cluster, smallest_listing(resource)).await.map(drop),
            Verb::Watch => {
                let open = async |client: kube::Client, request| {
                    client.request_stream(request).await.map(drop)
                };
                self.call(cluster, action, watch_request(resource, ""), open).await
            }
            Verb::Patch => {
                let request =
                    status_request(&any_object, &json!({}), &PatchParams::default().dry_run());
                self.call(cluster, action, request, as_text).await.map(drop)
            }
            Verb::Create => {
                let params = PostParams { dry_run: true, field_manager: None };
                let request = event_request(&any_object.namespace, &json!({}), &params);
                self.call(cluster, action, request, as_text).await.map(drop)
            }
        };
        match reply {
            Err(failure) if resource.is_not_installed(&failure) => Ok(()),
            Err(failure)
                if !matches!(verb, Verb::List | Verb::Watch) && failure.kind.is_refusal() =>
            {
                Ok(())
            }
            reply => reply,
        }
    }

    async fn call<T>(
        &self,
        cluster: &Cluster,
        action: &'static str,
        request: Result<HttpRequest, kube::core::request::Error>,
        send: impl AsyncFn(kube::Client, HttpRequest) -> kube::Result<T>,
    ) -> Reply<T> {
        let not_sent = |error: &(dyn Error + 'static)| {
            Failure::unavailable(action, "NotSent", &text::root_causes(error))
        };
        let attempts = async {
            let client = self.client(cluster).await.map_err(|error| not_sent(&*error))?;
            let mut request = request.map_err(|error| not_sent(&error))?;
            let bearer = format!("Bearer {}", self.tokens.get(&cluster.name).await?);
            let mut bearer = HeaderValue::try_from(bearer).map_err(|error| not_sent(&error))?;
            bearer.set_sensitive(true);
            request.headers_mut().insert(AUTHORIZATION, bearer);
            let attempt = || send(client.clone(), request.clone());
            attempt
                .retry(RETRIES)
                .when(is_retryable)
                .await
                .map_err(|error| to_failure(action, &error))
        };
        let reply = tokio::time::timeout(TIMEOUT, attempts).await.unwrap_or_else(|_| {
            let message = format!("the API server gave no reply within {} s", TIMEOUT.as_secs());
            Err(Failure::unavailable(action, ApiServer::TIMEOUT, &message))
        });
        if reply.as_ref().is_err_and(|failure| failure.code == ApiServer::UNAUTHORIZED) {
            self.tokens.discard(&cluster.name).await;
        }
        reply
    }

    async fn client(&self, cluster: &Cluster) -> Result<kube::Client, Box<dyn Error>> {
        let server = cluster.api_server.as_ref().ok_or("EKS names no endpoint for the cluster")?;
        if let Some((cached_server, client)) = self.clients.0.borrow().get(&cluster.name)
            && cached_server == server
        {
            return Ok(client.clone());
        }
        // Going through a kubeconfig makes kube parse the certificates and honour HTTPS_PROXY and
        // NO_PROXY.
        let kubeconfig: Kubeconfig = serde_json::from_value(json!({
            "current-context": "eks",
            "contexts": [{"name": "eks", "context": {"cluster": "eks"}}],
            "clusters": [{"name": "eks", "cluster": {
                "server": server.endpoint,
                "certificate-authority-data": server.certificate_authority,
            }}],
        }))?;
        let mut config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        // kube's own retries go on for minutes, and would hide the server's answer behind a timeout.
        config.default_retry = false;
        let client = kube::Client::try_from(config).map_err(|error| match error {
            // kube's own message includes the proxy's URL, which may contain a password.
            kube::Error::ProxyProtocolUnsupported { .. }
            | kube::Error::ProxyProtocolDisabled { .. } => {
                "HTTPS_PROXY must start with http:// or https://".into()
            }
            error => Box::<dyn Error>::from(error),
        })?;
        self.clients.0.borrow_mut().insert(cluster.name.clone(), (server.clone(), client.clone()));
        Ok(client)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    /// Created or edited.
    Written,
    Deleted,
}

fn smallest_listing(resource: Resource) -> Request<'static> {
    Request::List { resource, only_metadata: true, limit: 1, token: None }
}

fn watch_request(
    resource: Resource,
    version: &str,
) -> Result<HttpRequest, kube::core::request::Error> {
    kube::core::Request::new(resource.path(None)).watch_metadata(&WatchParams::default(), version)
}

async fn as_text(client: kube::Client, request: HttpRequest) -> kube::Result<String> {
    client.request_text(request).await
}

fn status_request(
    name: &NamespacedName,
    patch: &Value,
    params: &PatchParams,
) -> Result<HttpRequest, kube::core::request::Error> {
    let connections = kube::core::Request::new(Resource::Connections.path(Some(&name.namespace)));
    connections.patch_subresource("status", &name.name, params, &Patch::Merge(patch))
}

fn event_request(
    namespace: &str,
    event: &Value,
    params: &PostParams,
) -> Result<HttpRequest, kube::core::request::Error> {
    kube::core::Request::new(Resource::Events.path(Some(namespace)))
        .create(params, event.to_string().into())
}

/// No listing sets a resource version, so each returns current data, even after etcd is restored
/// from a backup.
fn http_request(request: &Request<'_>) -> Result<HttpRequest, kube::core::request::Error> {
    let objects =
        |resource: Resource, namespace| kube::core::Request::new(resource.path(namespace));
    match request.clone() {
        Request::List { resource, only_metadata, limit, token } => {
            let params = ListParams { continue_token: token, ..ListParams::default().limit(limit) };
            if only_metadata {
                objects(resource, None).list_metadata(&params)
            } else {
                objects(resource, None).list(&params)
            }
        }
        Request::Service(service) => objects(Resource::Services, Some(&service.namespace))
            .get(&service.name, &GetParams::default()),
        Request::Slices(service, token) => {
            let of_service =
                ListParams::default().labels(&format!("{SERVICE_LABEL}={}", service.name));
            let params = ListParams { continue_token: token, ..of_service.limit(100) };
            objects(Resource::EndpointSlices, Some(&service.namespace)).list(&params)
        }
        Request::Definition(name, token) => {
            let by_name = ListParams::default().fields(&format!("metadata.name={name}"));
            objects(Resource::Definitions, None)
                .list_metadata(&ListParams { continue_token: token, ..by_name })
        }
        Request::SetStatus(name, patch) => status_request(name, patch, &PatchParams::default()),
        Request::CreateEvent(namespace, event) => {
            event_request(namespace, event, &PostParams::default())
        }
    }
}

fn is_retryable(error: &kube::Error) -> bool {
    match error {
        kube::Error::Api(status) => status.code == 429 || status.code >= 500,
        _ => true,
    }
}

fn to_failure(action: &'static str, error: &kube::Error) -> Failure {
    let kube::Error::Api(status) = error else {
        return Failure::unavailable(action, ApiServer::UNREACHABLE, &text::root_causes(error));
    };
    // A proxy can answer with a whole page of HTML.
    let message: String = status.message.chars().take(400).collect();
    let (kind, code) = match status.code {
        401 => (FailureKind::Denied, ApiServer::UNAUTHORIZED),
        403 => (FailureKind::Denied, ApiServer::FORBIDDEN),
        404 => (FailureKind::NotFound, "NotFound"),
        409 => (FailureKind::Duplicate, "Conflict"),
        422 => (FailureKind::Invalid, "Invalid"),
        _ => (FailureKind::Unavailable, "BadReply"),
    };
    Failure {
        kind,
        ..Failure::unavailable(action, code, &format!("HTTP {}: {message}", status.code))
    }
}
