//! Finds the Services that the control plane calls, and the pod ports behind them.
//!
//! On EKS the control plane does not use a Service's cluster IP. It connects straight to a pod's
//! address and target port, so that is the port that the security groups must allow.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream, try_join};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::objects::{
    ApiService, Definition, EndpointSlice, Metadata, Service, ServicePort, ServiceReference,
    WebhookConfiguration,
};
use super::reader::{Decoded, decode, keep_decoded};
use super::{Reader, Request, Resource};
use crate::aws::Reply;
use crate::model::text::is_a_dns_label;
use crate::model::{
    Caller, FailureKind, NamespacedName, Network, Undecoded, UnknownPort, Webhook, Webhooks,
};

/// How many Services are read concurrently.
const CONCURRENT_READS: usize = 8;
/// Kubernetes' default for a webhook's Service reference that gives no port.
const DEFAULT_PORT: u16 = 443;

/// One use of a Service by the control plane: an admission webhook, an aggregated API or a
/// conversion webhook.
#[derive(Clone, Debug)]
struct Call {
    caller: Caller,
    service: NamespacedName,
    port: u16,
}

#[derive(Clone, Debug, Default)]
struct Calls {
    list: Vec<Call>,
    undecoded: Vec<Undecoded>,
}

/// The conversion webhooks of a cluster's CRDs. The cache is valid until any CRD changes.
#[derive(Debug)]
pub(super) struct ConversionCache {
    /// The uid and the resource version of each CRD.
    versions: BTreeSet<(String, String)>,
    calls: Calls,
}

/// For each port of one Service, its callers.
type CallersByPort = BTreeMap<u16, BTreeSet<Caller>>;

impl Reader<'_> {
    pub(super) async fn webhooks(&self) -> Reply<Webhooks> {
        let calls: [Calls; 4] = try_join!(
            self.admission_webhooks(Resource::ValidatingWebhooks),
            self.admission_webhooks(Resource::MutatingWebhooks),
            self.extension_apis(),
            self.conversion_webhooks(),
        )?
        .into();
        let (mut services, mut undecoded) = (BTreeMap::<_, CallersByPort>::new(), Vec::new());
        for calls in calls {
            undecoded.extend(calls.undecoded);
            for Call { caller, service, port } in calls.list {
                services.entry(service).or_default().entry(port).or_default().insert(caller);
            }
        }
        // Record the names first, so that a change during the reads wakes the daemon again.
        self.known.services.replace(services.keys().cloned().collect());
        let reads =
            services.into_iter().map(|(name, callers)| self.webhooks_of_service(name, callers));
        let list = stream::iter(reads).buffered(CONCURRENT_READS).try_concat().await?;
        Ok(Webhooks { list, undecoded })
    }

    async fn admission_webhooks(&self, resource: Resource) -> Reply<Calls> {
        let mut calls = Calls::default();
        for object in
            keep_decoded::<WebhookConfiguration>(self.list(resource).await?, &mut calls.undecoded)
        {
            for webhook in object.webhooks.into_iter().flatten() {
                let caller = Caller::Admission {
                    configuration: object.metadata.name.clone(),
                    webhook: webhook.name,
                };
                calls.add(caller, webhook.client_config.service);
            }
        }
        Ok(calls)
    }

    async fn extension_apis(&self) -> Reply<Calls> {
        let (mut calls, listed) = (Calls::default(), self.list(Resource::ApiServices).await?);
        for object in keep_decoded::<ApiService>(listed, &mut calls.undecoded) {
            calls.add(Caller::ApiService(object.metadata.name), object.spec.service);
        }
        Ok(calls)
    }

    /// CRDs are by far the largest objects that nodegate reads. So after the first read, this lists
    /// only their metadata, and fetches the full objects only if one has changed.
    async fn conversion_webhooks(&self) -> Reply<Calls> {
        let version = |metadata: Metadata| (metadata.uid, metadata.resource_version);
        if self.known.conversions.borrow().is_some() {
            let listed = self.list_metadata(Resource::Definitions).await?;
            let versions = listed.into_iter().map(|crd| version(crd.unwrap_or_default().metadata));
            let versions: BTreeSet<_> = versions.collect();
            if let Some(cache) = &*self.known.conversions.borrow()
                && cache.versions == versions
            {
                return Ok(cache.calls.clone());
            }
        }
        let (mut calls, mut versions) = (Calls::default(), BTreeSet::new());
        let listed = self.list(Resource::Definitions).await?;
        for Definition { metadata, spec } in keep_decoded(listed, &mut calls.undecoded) {
            let service =
                spec.conversion.and_then(|conversion| conversion.webhook?.client_config?.service);
            calls.add(Caller::Conversion(metadata.name.clone()), service);
            versions.insert(version(metadata));
        }
        self.known.conversions.replace(Some(ConversionCache { versions, calls: calls.clone() }));
        Ok(calls)
    }

    async fn webhooks_of_service(
        &self,
        name: NamespacedName,
        callers: CallersByPort,
    ) -> Reply<Vec<Webhook>> {
        let found = self.service(&name).await?;
        let webhook = |(port, callers)| {
            let (ports, pods) = match &found {
                Ok((service, _)) if is_served_off_the_nodes(&name, service) => return None,
                Ok((service, slices)) => (target_ports(service, slices, port), addresses(slices)),
                Err(unknown) => (Err(unknown.clone()), BTreeSet::new()),
            };
            Some(Webhook { service: name.clone(), callers, ports, pods })
        };
        Ok(callers.into_iter().filter_map(webhook).collect())
    }

    async fn service(
        &self,
        name: &NamespacedName,
    ) -> Reply<Result<(Service, Vec<EndpointSlice>), UnknownPort>> {
        // A webhook's Service reference can hold any text, and these names go into a URL.
        if !is_a_dns_label(&name.namespace) || !is_a_dns_label(&name.name) {
            return Ok(Err(UnknownPort::NoService));
        }
        let service = self.kubernetes.send(self.cluster, Request::Service(name));
        let slices = self.pages(Resource::EndpointSlices, |token| Request::Slices(name, token));
        let (service, slices) = match futures::join!(service, slices) {
            (Err(failure), _) if failure.kind == FailureKind::NotFound => {
                return Ok(Err(UnknownPort::NoService));
            }
            (service, slices) => (decode(Resource::Services, &service?), slices?),
        };
        let slices: Decoded<Vec<_>> = slices.into_iter().collect();
        Ok(service.and_then(|service| Ok((service, slices?))).map_err(UnknownPort::Undecoded))
    }
}

impl Calls {
    fn add(&mut self, caller: Caller, reference: Option<ServiceReference>) {
        if let Some(ServiceReference { namespace, name, port }) = reference {
            let (service, port) =
                (NamespacedName { namespace, name }, port.unwrap_or(DEFAULT_PORT));
            self.list.push(Call { caller, service, port });
        }
    }
}

/// Whether the Service points outside the cluster, or is one of EKS's own, which the control plane
/// itself serves.
fn is_served_off_the_nodes(name: &NamespacedName, service: &Service) -> bool {
    let is_named_by_eks = name.namespace == "kube-system" && name.name.starts_with("eks-");
    service.spec.kind.as_deref() == Some("ExternalName")
        || (is_named_by_eks && !has_selector(service))
}

fn has_selector(service: &Service) -> bool {
    service.spec.selector.as_ref().is_some_and(|selector| !selector.is_empty())
}

/// Resolves a Service port to pod ports as the API server does: it finds the Service's port by
/// number, and then the `EndpointSlice` ports with the same name. A numeric `targetPort` is
/// included too, so that the port can be opened before the first pod starts.
fn target_ports(
    service: &Service,
    slices: &[EndpointSlice],
    number: u16,
) -> Result<BTreeSet<u16>, UnknownPort> {
    let is_called_port = |port: &&ServicePort| {
        port.port == number && port.protocol.as_deref().is_none_or(|protocol| protocol == "TCP")
    };
    let port = service
        .spec
        .ports
        .iter()
        .flatten()
        .find(is_called_port)
        .ok_or(UnknownPort::NoSuchPort(number))?;
    let with_pods = slices.iter().filter(|slice| slice.endpoints.iter().flatten().next().is_some());
    let mut ports: BTreeSet<_> = with_pods
        .flat_map(|slice| slice.ports.iter().flatten())
        .filter(|slice_port| {
            slice_port.name.as_deref().unwrap_or_default()
                == port.name.as_deref().unwrap_or_default()
        })
        .filter_map(|slice_port| slice_port.port)
        .collect();
    // Kubernetes ignores `targetPort` on a Service without a selector.
    if !has_selector(service) {
        return if ports.is_empty() { Err(UnknownPort::NoEndpoints) } else { Ok(ports) };
    }
    let target_port = match &port.target_port {
        Some(IntOrString::String(name)) if ports.is_empty() => {
            return Err(UnknownPort::NoPods(name.clone()));
        }
        Some(IntOrString::String(_)) => None,
        Some(IntOrString::Int(target)) => {
            u16::try_from(*target).ok().filter(|target| *target > 0).or(Some(number))
        }
        None => Some(number),
    };
    ports.extend(target_port);
    Ok(ports)
}

fn addresses(slices: &[EndpointSlice]) -> BTreeSet<Network> {
    let endpoints = slices.iter().flat_map(|slice| slice.endpoints.iter().flatten());
    let addresses = endpoints.flat_map(|endpoint| &endpoint.addresses);
    addresses.filter_map(|text| Network::as_written(text)).map(Network::new).collect()
}
