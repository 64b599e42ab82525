//! Finds the Services that the control plane calls, and the ports that it dials for them.
//!
//! On EKS it does not go through a Service. It dials a pod's address and the target port, so that is the port
//! which the security groups must allow.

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

/// Services that are read at once.
const AT_ONCE: usize = 8;
/// The Service's port, where a reference gives none.
const DEFAULT_PORT: u16 = 443;

/// One reason for the control plane to call a Service.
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

/// The calls that a cluster's CRDs ask for. They hold for as long as no CRD has changed.
#[derive(Debug)]
pub(super) struct Conversions {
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
        let list = stream::iter(reads).buffered(AT_ONCE).try_concat().await?;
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

    /// CRDs are by far the largest objects that are read. So a later read lists only their metadata, and goes
    /// on to the whole objects if one has changed.
    async fn conversion_webhooks(&self) -> Reply<Calls> {
        let version = |metadata: Metadata| (metadata.uid, metadata.resource_version);
        if self.known.conversions.borrow().is_some() {
            let listed = self.list_metadata(Resource::Definitions).await?;
            let versions = listed.into_iter().map(|it| version(it.unwrap_or_default().metadata));
            let (versions, known) = (versions.collect(), self.known.conversions.borrow());
            if let Some(known) = known.as_ref().filter(|known| known.versions == versions) {
                return Ok(known.calls.clone());
            }
        }
        let (mut calls, mut versions) = (Calls::default(), BTreeSet::new());
        let listed = self.list(Resource::Definitions).await?;
        for Definition { metadata, spec } in keep_decoded(listed, &mut calls.undecoded) {
            let service = spec.conversion.and_then(|it| it.webhook?.client_config?.service);
            calls.add(Caller::Conversion(metadata.name.clone()), service);
            versions.insert(version(metadata));
        }
        self.known.conversions.replace(Some(Conversions { versions, calls: calls.clone() }));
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
                Ok((service, _)) if leads_elsewhere(&name, service) => return None,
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
        // A reference can hold any text, and these go into a URL.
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

/// Whether the Service leads out of the cluster, or is one of EKS's own, which lead back into the control plane.
fn leads_elsewhere(name: &NamespacedName, service: &Service) -> bool {
    let is_named_by_eks = name.namespace == "kube-system" && name.name.starts_with("eks-");
    service.spec.kind.as_deref() == Some("ExternalName")
        || (is_named_by_eks && !has_selector(service))
}

fn has_selector(service: &Service) -> bool {
    service.spec.selector.as_ref().is_some_and(|selector| !selector.is_empty())
}

/// As the API server finds them: the Service's port by its number, and then the slices' ports of the same name.
/// The Service itself is enough if it gives a number, so such a port opens before the first pod starts.
fn target_ports(
    service: &Service,
    slices: &[EndpointSlice],
    number: u16,
) -> Result<BTreeSet<u16>, UnknownPort> {
    let is_it = |port: &&ServicePort| {
        port.port == number && port.protocol.as_deref().is_none_or(|protocol| protocol == "TCP")
    };
    let port =
        service.spec.ports.iter().flatten().find(is_it).ok_or(UnknownPort::NoSuchPort(number))?;
    let with_pods = slices.iter().filter(|slice| slice.endpoints.iter().flatten().next().is_some());
    let mut ports: BTreeSet<_> = with_pods
        .flat_map(|slice| slice.ports.iter().flatten())
        .filter(|it| {
            it.name.as_deref().unwrap_or_default() == port.name.as_deref().unwrap_or_default()
        })
        .filter_map(|it| it.port)
        .collect();
    // Without a selector, the target port plays no part in the endpoints.
    if !has_selector(service) {
        return if ports.is_empty() { Err(UnknownPort::NoEndpoints) } else { Ok(ports) };
    }
    let in_the_service = match &port.target_port {
        Some(IntOrString::String(name)) if ports.is_empty() => {
            return Err(UnknownPort::NoPods(name.clone()));
        }
        Some(IntOrString::String(_)) => None,
        Some(IntOrString::Int(target)) => {
            u16::try_from(*target).ok().filter(|it| *it > 0).or(Some(number))
        }
        None => Some(number),
    };
    ports.extend(in_the_service);
    Ok(ports)
}

fn addresses(slices: &[EndpointSlice]) -> BTreeSet<Network> {
    let endpoints = slices.iter().flat_map(|slice| slice.endpoints.iter().flatten());
    let addresses = endpoints.flat_map(|endpoint| &endpoint.addresses);
    addresses.filter_map(|text| Network::as_written(text)).map(Network::new).collect()
}
