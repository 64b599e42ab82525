//! `Connection` resources as Kubernetes holds them, and how any connection stands.
//!
//! The comments on the types that derive `JsonSchema` are what `kubectl explain` prints.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Code, NamespacedName, Origin, Protocol, TeamName};

/// All that one cluster has.
#[derive(Clone, Debug, Default)]
pub struct ConnectionResources {
    /// The oldest first.
    pub list: Vec<ConnectionResource>,
    /// Those that went when their definition was deleted, and have not been made again since it came back.
    pub lost: BTreeSet<NamespacedName>,
}

#[derive(Clone, Debug)]
pub struct ConnectionResource {
    pub name: NamespacedName,
    pub uid: String,
    pub generation: i64,
    /// The error says why it cannot be decoded.
    pub spec: Result<ConnectionSpec, String>,
    pub status: ConnectionStatus,
}

/// The traffic to allow. At least one end is a node group. It covers every pod on those nodes.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ConnectionSpec {
    /// The end that opens the connection.
    pub from: ConnectionEnd,
    /// The end that listens.
    pub to: ConnectionEnd,
    /// Ports such as 5432, or ranges such as "8000-8099".
    #[schemars(length(min = 1, max = 100))]
    pub ports: Vec<Port>,
    /// tcp, which is the default, or udp.
    #[serde(default)]
    pub protocol: Transport,
    /// Goes on the security group rules. Up to 255 of the characters that EC2 allows.
    #[schemars(length(max = 255))]
    pub description: Option<String>,
    /// When the connection closes: a time such as 2030-01-31T18:00:00Z, or a date for its first moment in UTC.
    #[serde(default, deserialize_with = "not_null")]
    #[schemars(with = "String", length(min = 1, max = 64), extend("nullable" = true))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<String>,
}

/// It has exactly one of these fields.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ConnectionEnd {
    /// A node group's name or a glob, such as web or karpenter/payments.
    #[schemars(length(min = 1, max = 255))]
    pub node_group: Option<String>,
    /// A security group's name or id, written as the team's bounds have it.
    #[schemars(length(min = 1, max = 255))]
    pub security_group: Option<String>,
    /// IPv4 or IPv6 networks, or the platform's sets of them, such as $partners.
    #[serde(default)]
    #[schemars(length(min = 1, max = 100), inner(length(max = 255)))]
    pub cidr_blocks: Vec<String>,
    /// Prefix lists by name, such as aws/s3.
    #[serde(default)]
    #[schemars(length(min = 1, max = 100), inner(length(max = 255)))]
    pub prefix_list_names: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "a port must be a number, or a range in quotes")]
pub enum Port {
    Number(i64),
    Range(String),
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(extend("enum" = ["tcp", "udp", "TCP", "UDP"]))]
pub enum Transport {
    #[default]
    #[serde(alias = "TCP")]
    Tcp,
    #[serde(alias = "UDP")]
    Udp,
}

/// What nodegate last found. Only nodegate writes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ConnectionStatus {
    /// The generation that the conditions are about. It is -1 until nodegate has seen the resource.
    pub observed_generation: i64,
    /// The owner of the nodegate that wrote this.
    pub owner: String,
    /// The team that has this namespace. Empty if there is none.
    pub team: String,
    /// Ready is true while the traffic passes. Stalled is there while only a person can make it pass.
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub observed_generation: i64,
    pub last_transition_time: String,
}

/// How one connection stands in one cluster, whether it is from a file or a resource.
#[derive(Clone, Debug, Serialize)]
pub struct ConnectionReport {
    pub name: Arc<str>,
    /// `None` for the configuration's own, and for a resource in a namespace that no team has.
    pub team: Option<TeamName>,
    #[serde(flatten)]
    pub origin: Origin,
    /// Such as `web to orders-db on tcp 5432`. `None` if it is not valid.
    pub traffic: Option<String>,
    pub state: ConnectionState,
    /// The code of the finding that says why it is not ready, if there is one.
    pub code: Option<Code>,
    pub message: String,
    pub fix: Option<String>,
    /// For a resource, its position in [`ConnectionResources::list`].
    #[serde(skip)]
    pub resource: Option<usize>,
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ConnectionState {
    /// The traffic passes.
    Ready,
    /// It may follow with no help from a person.
    Pending,
    Expired,
    /// A person must change something.
    Held,
}

/// A template with a value missing gives `expires: null`, which must not make a connection permanent.
fn not_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    String::deserialize(deserializer).map(Some)
}

impl JsonSchema for Port {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Port".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "x-kubernetes-int-or-string": true,
            "minimum": 0,
            "maximum": 65535,
            "pattern": "^([0-9]{1,5}(-[0-9]{1,5})?|all)$",
        })
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Range(range) => f.write_str(range),
        }
    }
}

impl From<Transport> for Protocol {
    fn from(transport: Transport) -> Self {
        match transport {
            Transport::Tcp => Self::TCP,
            Transport::Udp => Self::UDP,
        }
    }
}

impl ConnectionState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Pending => "pending",
            Self::Expired => "expired",
            Self::Held => "held",
        }
    }
}
