//! The Kubernetes resource types that nodegate reads or writes.

use crate::config::Config;
use crate::model::{Failure, FailureKind, PoolKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    Get,
    List,
    Watch,
    Patch,
    Create,
}

macro_rules! resources {
    ($($variant:ident = $kind:literal $plural:literal in $group:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Resource { $($variant,)* }

        impl Resource {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn kind(self) -> &'static str {
                match self { $(Self::$variant => $kind,)* }
            }

            pub fn plural(self) -> &'static str {
                match self { $(Self::$variant => $plural,)* }
            }

            /// Empty for the core group.
            pub fn group(self) -> &'static str {
                match self { $(Self::$variant => $group,)* }
            }

            /// The verb and the resource, in the form that `kubectl auth can-i` takes.
            pub fn action(self, verb: Verb) -> &'static str {
                match (self, verb) { $(
                    (Self::$variant, Verb::Get) => concat!("get ", $plural),
                    (Self::$variant, Verb::List) => concat!("list ", $plural),
                    (Self::$variant, Verb::Watch) => concat!("watch ", $plural),
                    (Self::$variant, Verb::Patch) => concat!("patch ", $plural),
                    (Self::$variant, Verb::Create) => concat!("create ", $plural),
                )* }
            }
        }
    };
}

resources! {
    MutatingWebhooks = "MutatingWebhookConfiguration" "mutatingwebhookconfigurations" in "admissionregistration.k8s.io",
    ValidatingWebhooks = "ValidatingWebhookConfiguration" "validatingwebhookconfigurations" in "admissionregistration.k8s.io",
    ApiServices = "APIService" "apiservices" in "apiregistration.k8s.io",
    Definitions = "CustomResourceDefinition" "customresourcedefinitions" in "apiextensions.k8s.io",
    Services = "Service" "services" in "",
    EndpointSlices = "EndpointSlice" "endpointslices" in "discovery.k8s.io",
    NodePools = "NodePool" "nodepools" in "karpenter.sh",
    KarpenterClasses = "EC2NodeClass" "ec2nodeclasses" in "karpenter.k8s.aws",
    AutoModeClasses = "NodeClass" "nodeclasses" in "eks.amazonaws.com",
    Connections = "Connection" "connections" in "nodegate.io",
    ConnectionStatuses = "Connection" "connections/status" in "nodegate.io",
    Events = "Event" "events" in "events.k8s.io",
}

impl Resource {
    /// The resource types that nodegate uses with this configuration.
    pub fn needed_by(config: &Config) -> Vec<Self> {
        let classes: Vec<_> = config.node_pool_kinds().filter_map(Self::classes_of).collect();
        let is_needed = |resource: &Self| match resource {
            Self::NodePools => !classes.is_empty(),
            Self::KarpenterClasses | Self::AutoModeClasses => classes.contains(resource),
            Self::Connections | Self::ConnectionStatuses | Self::Events => config.has_namespaces(),
            _ => true,
        };
        Self::ALL.iter().copied().filter(is_needed).collect()
    }

    /// The node classes that pools of this kind refer to.
    pub fn classes_of(kind: PoolKind) -> Option<Self> {
        match kind {
            PoolKind::Karpenter => Some(Self::KarpenterClasses),
            PoolKind::AutoMode => Some(Self::AutoModeClasses),
            PoolKind::ManagedNodeGroup | PoolKind::SelfManaged => None,
        }
    }

    /// The verbs that nodegate uses on this type. `watch` always needs `list`, for the version to
    /// start from.
    pub fn verbs(self) -> &'static [Verb] {
        match self {
            Self::Services => &[Verb::Get, Verb::List, Verb::Watch],
            Self::ConnectionStatuses => &[Verb::Patch],
            Self::Events => &[Verb::Create],
            _ => &[Verb::List, Verb::Watch],
        }
    }

    /// Whether a failure only means that this type's CRD is not installed. A 404 for a built-in
    /// type is a real failure.
    pub fn is_not_installed(self, failure: &Failure) -> bool {
        matches!(
            self,
            Self::Connections | Self::NodePools | Self::KarpenterClasses | Self::AutoModeClasses
        ) && failure.kind == FailureKind::NotFound
    }

    pub fn version(self) -> &'static str {
        if self.group() == Self::Connections.group() { "v1alpha1" } else { "v1" }
    }

    /// The `apiVersion`. It is only valid for a type outside the core group.
    pub fn api_version(self) -> String {
        format!("{}/{}", self.group(), self.version())
    }

    /// The name that its CRD would have.
    pub fn definition_name(self) -> String {
        format!("{}.{}", self.plural(), self.group())
    }

    /// The URL path of its objects, in one namespace or in all.
    pub fn path(self, namespace: Option<&str>) -> String {
        let namespace = namespace.map(|name| format!("/namespaces/{name}")).unwrap_or_default();
        match self.group() {
            "" => format!("/api/v1{namespace}/{}", self.plural()),
            _ => format!("/apis/{}{namespace}/{}", self.api_version(), self.plural()),
        }
    }
}

impl Verb {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::List => "list",
            Self::Watch => "watch",
            Self::Patch => "patch",
            Self::Create => "create",
        }
    }
}
