//! Minimal versions of the Kubernetes types, with only the fields that nodegate uses.
//!
//! The full types would decode every CRD's schema, and could fail on fields that do not matter
//! here. A list is an `Option` wherever the API server may send `null` for it.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

/// One page of a listing. The items are decoded separately, so that a bad one does not fail the
/// others.
#[derive(Deserialize)]
pub struct List<'a> {
    pub metadata: ListMetadata,
    /// This may be `null`, but must be present, so that some other JSON is not mistaken for an
    /// empty list.
    #[serde(borrow, deserialize_with = "Option::deserialize")]
    pub items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListMetadata {
    #[serde(rename = "continue")]
    pub next: Option<String>,
    pub resource_version: Option<String>,
}

/// An object of any kind.
#[derive(Clone, Default, Deserialize)]
pub struct AnyObject {
    pub metadata: Metadata,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    /// Increases when the object's `spec` changes.
    pub generation: Option<i64>,
    pub labels: Option<BTreeMap<String, String>>,
    pub creation_timestamp: Option<String>,
    pub deletion_timestamp: Option<String>,
}

/// A `MutatingWebhookConfiguration` or a `ValidatingWebhookConfiguration`.
#[derive(Deserialize)]
pub struct WebhookConfiguration {
    pub metadata: Metadata,
    pub webhooks: Option<Vec<AdmissionWebhook>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionWebhook {
    pub name: String,
    pub client_config: ClientConfig,
}

#[derive(Deserialize)]
pub struct ClientConfig {
    /// `None` for a webhook with a `url`.
    pub service: Option<ServiceReference>,
}

#[derive(Deserialize)]
pub struct ServiceReference {
    pub namespace: String,
    pub name: String,
    pub port: Option<u16>,
}

#[derive(Deserialize)]
pub struct ApiService {
    pub metadata: Metadata,
    /// This has no Service if the API server serves the API itself.
    pub spec: ClientConfig,
}

/// A `CustomResourceDefinition`.
#[derive(Deserialize)]
pub struct Definition {
    pub metadata: Metadata,
    pub spec: DefinitionSpec,
}

#[derive(Deserialize)]
pub struct DefinitionSpec {
    pub conversion: Option<Conversion>,
}

#[derive(Deserialize)]
pub struct Conversion {
    pub webhook: Option<ConversionWebhook>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConversionWebhook {
    pub client_config: Option<ClientConfig>,
}

#[derive(Deserialize)]
pub struct Service {
    pub spec: ServiceSpec,
}

#[derive(Deserialize)]
pub struct ServiceSpec {
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub selector: Option<BTreeMap<String, String>>,
    pub ports: Option<Vec<ServicePort>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServicePort {
    pub name: Option<String>,
    pub protocol: Option<String>,
    pub port: u16,
    pub target_port: Option<IntOrString>,
}

#[derive(Deserialize)]
pub struct EndpointSlice {
    pub ports: Option<Vec<SlicePort>>,
    pub endpoints: Option<Vec<Endpoint>>,
}

#[derive(Deserialize)]
pub struct SlicePort {
    pub name: Option<String>,
    pub port: Option<u16>,
}

#[derive(Deserialize)]
pub struct Endpoint {
    pub addresses: Vec<String>,
}

#[derive(Deserialize)]
pub struct NodePool {
    pub metadata: Metadata,
    pub spec: NodePoolSpec,
}

#[derive(Deserialize)]
pub struct NodePoolSpec {
    pub template: NodeTemplate,
}

#[derive(Deserialize)]
pub struct NodeTemplate {
    pub metadata: Option<Metadata>,
    pub spec: NodeSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeSpec {
    pub node_class_ref: ClassReference,
    pub requirements: Option<Vec<Requirement>>,
}

#[derive(Deserialize)]
pub struct ClassReference {
    pub group: String,
    pub name: String,
}

#[derive(Deserialize)]
pub struct Requirement {
    pub key: String,
    pub operator: String,
    pub values: Option<Vec<String>>,
}

/// Karpenter's `EC2NodeClass`, or Auto Mode's `NodeClass`.
#[derive(Deserialize)]
pub struct NodeClass {
    pub metadata: Metadata,
    pub status: Option<NodeClassStatus>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeClassStatus {
    /// The security groups that the class's selectors resolved to.
    pub security_groups: Option<Vec<ClassGroup>>,
}

#[derive(Deserialize)]
pub struct ClassGroup {
    pub id: String,
}

/// `spec` and `status` are decoded later, so that a resource with a bad `spec` can still be traced
/// to its team and be given a status.
#[derive(Deserialize)]
pub struct Connection {
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: Value,
    #[serde(default)]
    pub status: Value,
}
