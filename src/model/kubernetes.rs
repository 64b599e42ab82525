//! What a cluster's own API server says: its webhooks, its Karpenter and Auto Mode pools, and its connections.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use super::{
    ClusterName, Code, ConnectionResources, Failure, Finding, GroupId, Network, NodeGroupName,
    Read, Tags, text,
};

/// How to reach a cluster's API server, as EKS describes it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ApiServer {
    pub endpoint: String,
    /// PEM, in base64.
    pub certificate_authority: Option<String>,
    /// Its authentication mode is `CONFIG_MAP`, so it takes no access entries.
    pub lacks_access_entries: bool,
}

/// An entry for each cluster that has been asked.
pub type KubernetesStates = BTreeMap<ClusterName, Arc<KubernetesState>>;

/// The parts are read apart, so that a failure of one holds only what depends on it.
#[derive(Clone, Debug, Default)]
pub struct KubernetesState {
    pub webhooks: Read<Webhooks>,
    /// Not asked if the configuration has no use for them.
    pub node_pools: Read<NodePools>,
    /// Not asked if the cluster has none, and no team is meant to have any there.
    pub connections: Read<Arc<ConnectionResources>>,
}

#[derive(Clone, Debug, Default)]
pub struct Webhooks {
    pub list: Vec<Webhook>,
    /// Objects that may name any Service, since they could not be decoded.
    pub undecoded: Vec<Undecoded>,
}

/// One port of a Service that the control plane calls: for admission, an extension API or a conversion.
#[derive(Clone, Debug)]
pub struct Webhook {
    pub service: NamespacedName,
    /// Never empty.
    pub callers: BTreeSet<Caller>,
    /// The ports of the pods behind it, which are what the control plane dials. Never empty.
    pub ports: Result<BTreeSet<u16>, UnknownPort>,
    /// The addresses of those pods.
    pub pods: BTreeSet<Network>,
}

/// What tells the control plane to call a Service.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Caller {
    /// One webhook of a mutating or validating configuration.
    Admission {
        configuration: String,
        webhook: String,
    },
    ApiService(String),
    /// The conversion webhook of this CRD.
    Conversion(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NamespacedName {
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UnknownPort {
    NoService,
    /// The Service lacks this port.
    NoSuchPort(u16),
    /// The Service gives its target port by this name, and only a pod can say which number that is.
    NoPods(String),
    /// The Service has no selector, so only its endpoints can give the port.
    NoEndpoints,
    Undecoded(Undecoded),
}

#[derive(Clone, Debug, Default)]
pub struct NodePools {
    pub list: Vec<NodePool>,
    /// `NodePool`s of which only the name is known. It does not tell Karpenter's from Auto Mode's.
    pub undecoded: Vec<Undecoded>,
}

#[derive(Clone, Debug)]
pub struct NodePool {
    pub name: NodeGroupName,
    /// The labels that every node of the pool gets.
    pub labels: Tags,
    /// They limit the labels that only some nodes get.
    pub requirements: Vec<Requirement>,
    /// Its node class, in words.
    pub class: String,
    /// What its next node will carry. Empty while its class is missing or selects no group, and then no node can start.
    pub groups: Result<BTreeSet<GroupId>, Undecoded>,
    pub is_being_deleted: bool,
}

/// A condition on the value of one label, as a `NodePool` spells it.
#[derive(Clone, Debug)]
pub struct Requirement {
    pub key: String,
    pub operator: String,
    pub values: Vec<String>,
}

/// An object that does not have the shape of its kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Undecoded {
    pub kind: &'static str,
    pub name: String,
    pub error: String,
}

impl KubernetesState {
    pub fn failures(&self) -> impl Iterator<Item = &Failure> {
        [self.webhooks.failure(), self.node_pools.failure(), self.connections.failure()]
            .into_iter()
            .flatten()
    }

    /// Every object that was read and could not be decoded.
    pub fn undecoded(&self) -> BTreeSet<&Undecoded> {
        let mut found = BTreeSet::new();
        if let Some(Webhooks { list, undecoded }) = self.webhooks.whole() {
            found.extend(undecoded);
            found.extend(list.iter().filter_map(|webhook| match &webhook.ports {
                Err(UnknownPort::Undecoded(object)) => Some(object),
                _ => None,
            }));
        }
        if let Some(NodePools { list, undecoded }) = self.node_pools.whole() {
            found.extend(undecoded);
            found.extend(list.iter().filter_map(|pool| pool.groups.as_ref().err()));
        }
        found
    }

    /// The groups that the pools' next nodes will carry.
    pub fn groups(&self) -> impl Iterator<Item = &GroupId> {
        let pools = self.node_pools.whole().into_iter().flat_map(|pools| &pools.list);
        pools.flat_map(|pool| pool.groups.iter().flatten())
    }
}

impl ApiServer {
    /// The Kubernetes group to which `nodegate rbac` binds its role.
    pub const GROUP: &str = "nodegate";
    /// The codes of a [`Failure`] for HTTP's 401 and 403, and for no reply at all.
    pub const UNAUTHORIZED: &str = "Unauthorized";
    pub const FORBIDDEN: &str = "Forbidden";
    pub const UNREACHABLE: &str = "Unreachable";
    pub const TIMEOUT: &str = "Timeout";
    /// The definition of `Connection` is missing, or is being deleted.
    pub const NOT_DEFINED: &str = "NotDefined";

    /// The error to report for a failed read of a cluster. `context` says what could not be done.
    pub fn finding(server: Option<&Self>, failure: &Failure, context: &str) -> Finding {
        let group = Self::GROUP;
        let fix = match (failure.code.as_str(), server) {
            (Self::UNAUTHORIZED, Some(server)) if server.lacks_access_entries => format!(
                "the cluster's authentication mode is CONFIG_MAP: map nodegate's IAM role to the group `{group}` in aws-auth, or change the mode to API_AND_CONFIG_MAP and make an access entry"
            ),
            (Self::UNAUTHORIZED, _) => format!(
                "give nodegate's IAM role an access entry in this cluster, with `--kubernetes-groups {group}`"
            ),
            (Self::FORBIDDEN, _) => format!(
                "run `nodegate rbac | kubectl apply -f -`, and check that the access entry has the Kubernetes group `{group}`"
            ),
            (Self::UNREACHABLE | Self::TIMEOUT, Some(server)) => format!(
                "check that this machine can reach {}; a private endpoint needs a route, and a rule for TCP 443 on the cluster security group",
                server.endpoint
            ),
            (Self::NOT_DEFINED, _) => {
                "run `nodegate crd | kubectl apply -f -`, or set `crd.install` in the chart".into()
            }
            _ => "run again; `nodegate doctor` tries each request".into(),
        };
        Finding::new(Code::KubernetesUnread, format!("{context}: {failure}")).fix(fix)
    }
}

impl NodePool {
    /// Prefixes of the labels that describe a node's machine. A node gets them even if no requirement names them.
    const ABOUT_THE_MACHINE: [&str; 8] = [
        "karpenter.sh/capacity-type",
        "karpenter.k8s.aws/instance-",
        "eks.amazonaws.com/instance-",
        "node.kubernetes.io/instance-type",
        "kubernetes.io/arch",
        "kubernetes.io/os",
        "topology.kubernetes.io/zone",
        "topology.k8s.aws/zone-id",
    ];

    /// Whether at least some of its nodes can get this label.
    pub fn may_have_label(&self, key: &str, value: &str) -> bool {
        if let Some(on_every_node) = self.labels.get(key) {
            return on_every_node == value;
        }
        let mut requirements = self.requirements.iter().filter(|it| it.key == key).peekable();
        if requirements.peek().is_none() {
            return Self::ABOUT_THE_MACHINE.iter().any(|start| key.starts_with(start));
        }
        requirements.all(|requirement| requirement.allows(value))
    }
}

impl Requirement {
    fn allows(&self, value: &str) -> bool {
        let number = |text: &str| text.parse::<i64>().ok();
        let numbers = number(value).zip(self.values.first().and_then(|bound| number(bound)));
        match self.operator.as_str() {
            "In" => self.values.iter().any(|it| it == value),
            "NotIn" => self.values.iter().all(|it| it != value),
            "DoesNotExist" => false,
            "Gt" => numbers.is_some_and(|(value, bound)| value > bound),
            "Lt" => numbers.is_some_and(|(value, bound)| value < bound),
            // `Exists`, and any operator of a later Karpenter.
            _ => true,
        }
    }
}

impl Webhook {
    /// Empty if they are unknown.
    pub fn known_ports(&self) -> impl Iterator<Item = u16> {
        self.ports.iter().flatten().copied()
    }
}

impl Webhooks {
    /// The Services whose port cannot be worked out, and the objects that cannot be decoded.
    pub fn names_with_unknown_ports(&self) -> BTreeSet<String> {
        let unknown = self.list.iter().filter(|webhook| webhook.ports.is_err());
        let services = unknown.map(|webhook| webhook.service.to_string());
        services.chain(self.undecoded.iter().map(|object| object.name.clone())).collect()
    }
}

impl Caller {
    /// The name of the Kubernetes object.
    pub fn object(&self) -> &str {
        let (Self::Admission { configuration: name, .. }
        | Self::ApiService(name)
        | Self::Conversion(name)) = self;
        name
    }
}

impl UnknownPort {
    /// False if the Service or its port is missing, as the control plane then has nothing to dial.
    pub fn may_be_in_use(&self) -> bool {
        matches!(self, Self::NoPods(_) | Self::NoEndpoints | Self::Undecoded(_))
    }
}

impl fmt::Display for Webhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (Service {})", text::list(&self.callers, 2), self.service)
    }
}

impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Admission { configuration, webhook } => {
                write!(f, "the webhook `{webhook}` of `{configuration}`")
            }
            Self::ApiService(name) => write!(f, "the APIService `{name}`"),
            Self::Conversion(name) => write!(f, "the conversion webhook of `{name}`"),
        }
    }
}

impl fmt::Display for NamespacedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl fmt::Display for UnknownPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoService => f.write_str("the Service does not exist"),
            Self::NoSuchPort(port) => write!(f, "the Service has no port {port}"),
            Self::NoPods(name) => {
                write!(
                    f,
                    "the Service names its target port `{name}`, and has no pod from which to read the number"
                )
            }
            Self::NoEndpoints => {
                f.write_str("the Service has no selector, and no endpoint on that port")
            }
            Self::Undecoded(object) => object.fmt(f),
        }
    }
}

impl fmt::Display for Undecoded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} `{}` cannot be decoded ({})", self.kind, self.name, self.error)
    }
}
