//! Connections and teams, as an owner's files and its cluster's resources have them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{time, without_defaults};

/// Teams are in this cluster only, each with the namespace of its own name.
pub const TEAMS_CLUSTER: &str = "prod";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeclaredConnection {
    pub from: End,
    pub to: End,
    pub protocol: String,
    /// The first port and the last.
    pub ports: (i32, i32),
    /// Seconds from the operation that declares it. Resources have none.
    #[serde(default)]
    pub lasts: Option<u64>,
    /// That as a date.
    #[serde(skip)]
    pub expires: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum End {
    NodeGroup(String),
    SecurityGroup(String),
    CidrBlocks([String; 1]),
}

#[derive(Clone, Debug, Default)]
pub struct Team {
    /// `None` while the configuration has no such team. Its file may be there all the same.
    pub bounds: Option<Bounds>,
    /// Those of its file.
    pub connections: BTreeMap<String, DeclaredConnection>,
    /// The file is cut off in the middle.
    pub is_broken: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Bounds {
    pub node_groups: Vec<String>,
    pub security_groups: Vec<String>,
    pub networks: Vec<String>,
    /// The last port that it may use. The first is 1.
    pub last_port: i32,
    pub max_rules: Option<usize>,
    pub allow_shared: bool,
}

impl DeclaredConnection {
    /// The connection as it is declared at this moment.
    pub fn starting_at(&self, clock: u64) -> Self {
        let expires = self.lasts.map(|seconds| time((clock / 1000 + seconds) * 1000));
        Self { expires, ..self.clone() }
    }

    pub fn is_current(&self, now: Timestamp) -> bool {
        self.expires.is_none_or(|end| end > now)
    }

    /// Such as `5432-5432`.
    pub fn port_range(&self) -> String {
        format!("{}-{}", self.ports.0, self.ports.1)
    }

    pub fn to_spec(&self) -> Value {
        json!({"from": self.from, "to": self.to, "protocol": self.protocol, "ports": [self.port_range()]})
    }

    pub fn from_spec(spec: &Value) -> Self {
        let (first, last) = spec["ports"][0].as_str().unwrap().split_once('-').unwrap();
        let mut spec = spec.clone();
        spec["ports"] = json!([first, last].map(|port| port.parse::<i32>().unwrap()));
        serde_json::from_value(spec).unwrap()
    }

    fn to_json(&self) -> Value {
        let end = |end: &End| match end {
            End::NodeGroup(pattern) => json!({"node_group": pattern}),
            End::SecurityGroup(id) => json!({"security_group": id}),
            End::CidrBlocks(networks) => json!({"cidr_blocks": networks}),
        };
        without_defaults(json!({
            "from": end(&self.from),
            "to": end(&self.to),
            "protocol": self.protocol,
            "ports": self.port_range(),
            "expires": self.expires.map(|end| end.to_string()),
        }))
    }
}

/// The value of a file's `connections`.
pub fn to_json(connections: &BTreeMap<String, DeclaredConnection>) -> Value {
    connections.iter().map(|(name, connection)| (name.clone(), connection.to_json())).collect()
}

impl Team {
    /// Its entry in the configuration's `teams`.
    pub fn to_json(&self, name: &str, has_a_namespace: bool) -> Option<Value> {
        let bounds = self.bounds.as_ref()?;
        Some(json!({
            "clusters": TEAMS_CLUSTER,
            "files": name,
            "namespaces": has_a_namespace.then_some(name),
            "node_groups": bounds.node_groups,
            "security_groups": bounds.security_groups,
            "networks": bounds.networks,
            "ports": format!("1-{}", bounds.last_port),
            "max_rules": bounds.max_rules,
            "allow_shared": bounds.allow_shared,
        }))
    }

    pub fn file(&self) -> String {
        let text = json!({"connections": to_json(&self.connections)}).to_string();
        if self.is_broken { text[..text.len() / 2].into() } else { text }
    }
}
