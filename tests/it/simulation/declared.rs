//! An owner's configuration. These types have the keys of nodegate's own format, so that they can be
//! written out as its file, but share no code with its reader.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::connections::{self, Bounds, DeclaredConnection, Team};
use super::{time, without_defaults};
use crate::sim::{ACCOUNT, Permission, REGION, Tags};

/// Exclusive mode is told to keep rules with this description.
pub const KEPT: &str = "break glass";

#[derive(Clone, Debug, Default)]
pub struct Declared {
    pub owner: String,
    pub settings: Settings,
    pub rules: BTreeMap<String, DeclaredRule>,
    pub connections: BTreeMap<String, DeclaredConnection>,
    pub teams: BTreeMap<String, Team>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// `staging` is selected as well as `prod`.
    pub with_staging: bool,
    pub paused: Option<String>,
    pub attach: bool,
    /// `discovery.nodes: all`.
    pub every_kind: bool,
    /// The `kubernetes` key, with this value for `webhooks`.
    pub webhooks: Option<Webhooks>,
    pub max_revokes: Option<usize>,
    pub reserve: Option<usize>,
    pub exclusive: Option<Exclusive>,
    pub policy: Option<Policy>,
    pub enforced: Option<Enforced>,
    pub typo: Option<SettingTypo>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Webhooks {
    Guard,
    Open,
}

/// Which name is misspelt in the file. The checks go by the name that was meant.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SettingTypo {
    Paused,
    ExclusiveExcept,
    PolicyNodeGroup,
    PolicyLabel,
    PolicyCluster,
    EnforcedExcept,
}

/// The same for a rule.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Typo {
    NodeGroup,
    Except,
    Label,
    Cluster,
    Region,
    Account,
    PeerNodeGroup,
    PeerGroupName,
}

/// Doubles the second letter of the name itself, if `is_misspelt`.
fn spelt(name: &str, is_misspelt: bool) -> String {
    let second = name.find('/').map_or(1, |slash| slash + 2);
    match name.get(second..=second).filter(|_| is_misspelt) {
        Some(letter) => format!("{}{letter}{}", &name[..second], &name[second..]),
        None => name.into(),
    }
}

fn spelt_labels(labels: &Tags, is_misspelt: bool) -> Tags {
    labels.iter().map(|(key, value)| (key.clone(), spelt(value, is_misspelt))).collect()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Exclusive {
    pub ingress: bool,
    pub egress: bool,
    pub shared: bool,
    pub except: Option<String>,
}

/// Denies one ingress port on the node groups with this label. `validate` cannot know the labels, so
/// it accepts the file, and leaves the verdict to the pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub ports: i32,
    pub labels: Tags,
    pub node_group: Option<String>,
    pub cluster: Option<String>,
}

/// Allows one ingress port only from `10.0.0.0/8`, with `enforce: true`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Enforced {
    pub ports: i32,
    pub node_group: Option<String>,
    pub except: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeclaredRule {
    pub node_group: Option<String>,
    pub security_group: Option<String>,
    pub except: Option<String>,
    pub labels: Option<Tags>,
    pub cluster: Option<String>,
    /// Direction, protocol and ports: `ingress tcp 22`.
    pub traffic: String,
    pub peers: Vec<Peer>,
    pub description: Option<String>,
    pub allow_shared: bool,
    pub adopt: bool,
    pub typo: Option<Typo>,
    /// Seconds from the operation that declares the rule.
    pub lasts: Option<u64>,
    /// That as a date.
    #[serde(skip)]
    pub expires: Option<Timestamp>,
    #[serde(skip)]
    pub source: Source,
}

/// The checks turn connections into rules, which are in no file.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    #[default]
    Rules,
    Connections,
    Team(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Peer {
    GroupNamed(String),
    NodeGroup(String),
    #[serde(rename = "self")]
    Holder,
    ClusterGroup,
    ControlPlane,
    /// A network or an id.
    #[serde(untagged)]
    Fixed(String),
}

impl DeclaredRule {
    /// The rule as it is declared at this moment.
    pub fn starting_at(&self, clock: u64) -> Self {
        let expires = self.lasts.map(|seconds| time((clock / 1000 + seconds) * 1000));
        Self { expires, ..self.clone() }
    }

    pub fn is_current(&self, now: Timestamp) -> bool {
        self.expires.is_none_or(|end| end > now)
    }

    pub fn is_for_all(&self) -> bool {
        self.node_group.as_deref() == Some("all") && self.except.is_none() && self.labels.is_none()
    }

    /// Whether a group that its peers share with other machines may stand for them.
    pub fn may_share_peers(&self) -> bool {
        self.allow_shared && (self.security_group.is_some() || self.source != Source::Rules)
    }

    pub fn applies_in(&self, cluster: &str) -> bool {
        self.cluster.as_ref().is_none_or(|only| only == cluster)
    }

    pub fn permission(&self, peer: &str) -> Permission {
        Permission::parse(&format!("{} {peer}", self.traffic))
    }

    /// Whether a permission has exactly this rule's direction, protocol and ports.
    pub fn has_traffic_of(&self, permission: &Permission) -> bool {
        self.permission(&permission.peer) == *permission
    }

    fn to_json(&self) -> Value {
        let Permission { egress, protocol, from, to, .. } = self.permission("0.0.0.0/0");
        let has = |typo| self.typo == Some(typo);
        let name = |name: &Option<String>, typo| name.as_ref().map(|it| spelt(it, has(typo)));
        let mut rule = json!({
            "node_group": name(&self.node_group, Typo::NodeGroup),
            "security_group": self.security_group,
            "except": name(&self.except, Typo::Except),
            "labels": self.labels.as_ref().map(|it| spelt_labels(it, has(Typo::Label))),
            "cluster": name(&self.cluster, Typo::Cluster),
            "region": has(Typo::Region).then(|| REGION.replace('1', "11")),
            "account": has(Typo::Account).then(|| ACCOUNT.replacen('1', "7", 1)),
            "type": if egress { "egress" } else { "ingress" },
            "protocol": protocol,
            "from_port": from,
            "to_port": to,
            "description": self.description,
            "allow_shared": self.allow_shared,
            "adopt": self.adopt,
            "expires": self.expires.map(|end| end.to_string()),
            "self": self.peers.contains(&Peer::Holder),
            "source_cluster_security_group": self.peers.contains(&Peer::ClusterGroup),
            "source_control_plane": self.peers.contains(&Peer::ControlPlane),
        });
        for peer in &self.peers {
            let (key, value) = match peer {
                Peer::Fixed(id) if id.starts_with("sg-") => ("source_security_group_id", id),
                Peer::Fixed(id) if id.starts_with("pl-") => ("prefix_list_ids", id),
                Peer::Fixed(network) if network.contains(':') => ("ipv6_cidr_blocks", network),
                Peer::Fixed(network) => ("cidr_blocks", network),
                Peer::GroupNamed(name) => ("source_security_group_name", name),
                Peer::NodeGroup(name) => ("source_node_group", name),
                Peer::Holder | Peer::ClusterGroup | Peer::ControlPlane => continue,
            };
            let value = spelt(
                value,
                match peer {
                    Peer::NodeGroup(_) => has(Typo::PeerNodeGroup),
                    Peer::GroupNamed(_) => has(Typo::PeerGroupName),
                    _ => false,
                },
            );
            match rule[key].as_array_mut() {
                Some(list) => list.push(json!(value)),
                None => rule[key] = json!([value]),
            }
        }
        rule
    }
}

impl Declared {
    pub fn clusters(&self) -> &'static [&'static str] {
        if self.settings.with_staging { &["prod", "staging"] } else { &["prod"] }
    }

    /// Whether it has this cluster's API server read.
    pub fn reads(&self, cluster: &str) -> bool {
        self.settings.webhooks.is_some() && self.clusters().contains(&cluster)
    }

    /// Of each team that the configuration has.
    pub fn bounds(&self) -> impl Iterator<Item = (&str, &Bounds)> {
        self.teams.iter().filter_map(|(name, team)| Some((&**name, team.bounds.as_ref()?)))
    }

    /// Teams have namespaces whenever Kubernetes is read.
    pub fn has_namespaces(&self) -> bool {
        self.settings.webhooks.is_some()
    }

    pub fn file_connections(
        &mut self,
    ) -> impl Iterator<Item = &mut BTreeMap<String, DeclaredConnection>> {
        self.teams.values_mut().map(|team| &mut team.connections).chain([&mut self.connections])
    }

    pub fn is_paused(&self, cluster: &str) -> bool {
        self.settings.paused.as_deref() == Some(cluster)
    }

    pub fn current_rules(&self, now: Timestamp) -> impl Iterator<Item = &DeclaredRule> {
        self.rules.values().filter(move |rule| rule.is_current(now))
    }

    /// As cases for the count of what the histories reach.
    pub fn typos(&self) -> impl Iterator<Item = &'static str> {
        let in_rules = self.rules.values().filter_map(|rule| rule.typo).map(|typo| match typo {
            Typo::NodeGroup => "a typo in `node_group`",
            Typo::Except => "a typo in `except`",
            Typo::Label => "a typo in `labels`",
            Typo::Cluster => "a typo in `cluster`",
            Typo::Region | Typo::Account => "a typo in `region` or `account`",
            Typo::PeerNodeGroup | Typo::PeerGroupName => "a typo in a peer",
        });
        in_rules.chain(self.settings.typo.map(|typo| match typo {
            SettingTypo::Paused => "a typo in `paused`",
            SettingTypo::ExclusiveExcept => "a typo in `exclusive`",
            SettingTypo::EnforcedExcept => "a typo in an enforced policy",
            _ => "a typo in a policy",
        }))
    }

    /// The cluster in a claim's key, if the claim is this owner's.
    pub fn cluster_claimed_by<'k>(&self, key: &'k str) -> Option<&'k str> {
        key.strip_prefix("nodegate/")?
            .strip_prefix(&self.owner)?
            .strip_prefix('/')?
            .rsplit('/')
            .next()
    }

    /// The source in a claim's key, if the claim is this owner's.
    pub fn source_claiming(&self, key: &str) -> Option<Source> {
        self.cluster_claimed_by(key)?;
        Some(match key.split('/').collect::<Vec<_>>()[2..] {
            ["team", team, _] => Source::Team(team.into()),
            ["connections", _] => Source::Connections,
            _ => Source::Rules,
        })
    }

    /// As JSON, which the reader takes as YAML.
    pub fn to_text(&self) -> String {
        let Settings {
            paused,
            attach,
            every_kind,
            max_revokes,
            reserve,
            exclusive,
            policy,
            enforced,
            typo,
            ..
        } = &self.settings;
        let name = |name: &Option<String>, at| name.as_ref().map(|it| spelt(it, *typo == Some(at)));
        let rules: serde_json::Map<_, _> =
            self.rules.iter().map(|(name, rule)| (name.clone(), rule.to_json())).collect();
        let exclusive = exclusive.as_ref().filter(|it| it.ingress || it.egress).map(|exclusive| {
            let except = name(&exclusive.except, SettingTypo::ExclusiveExcept);
            let mut exclusive = json!(Exclusive { except, ..exclusive.clone() });
            exclusive["keep"] = json!([{"description": KEPT}]);
            exclusive
        });
        // An enforced policy spares what `keep` matches, also while exclusive mode is off.
        let exclusive = exclusive
            .or_else(|| enforced.as_ref().map(|_| json!({"keep": [{"description": KEPT}]})));
        let denial = policy.as_ref().map(|Policy { ports, labels, node_group, cluster }| {
            json!({
                "type": "ingress",
                "ports": ports,
                "labels": spelt_labels(labels, *typo == Some(SettingTypo::PolicyLabel)),
                "node_group": name(node_group, SettingTypo::PolicyNodeGroup),
                "cluster": name(cluster, SettingTypo::PolicyCluster),
                "deny": true,
            })
        });
        let enforced = enforced.as_ref().map(|Enforced { ports, node_group, except }| {
            json!({
                "type": "ingress",
                "ports": ports,
                "node_group": node_group,
                "except": name(except, SettingTypo::EnforcedExcept),
                // `validate` does not know the region, so it accepts a file whose own rules break the policy.
                "region": REGION,
                "allow_only": "10.0.0.0/8",
                "enforce": true,
            })
        });
        let policies = [("denial", denial), ("enforced", enforced)].into_iter();
        let policies: Value = policies.filter_map(|(name, it)| Some((name, it?))).collect();
        // `validate` finds a misspelt cluster by itself, unless a glob selects the clusters.
        let has_typo =
            typo.is_some() || self.rules.values().any(|rule| rule.typo == Some(Typo::Cluster));
        let selector =
            |name: &&str| if has_typo { format!("{}*", &name[..1]) } else { (*name).into() };
        let teams = self.teams.iter().filter_map(|(name, team)| {
            Some((name.clone(), team.to_json(name, self.has_namespaces())?))
        });
        without_defaults(json!({
            "owner": self.owner,
            "clusters": self.clusters().iter().map(selector).collect::<Vec<_>>(),
            "paused": name(paused, SettingTypo::Paused),
            "attach": attach,
            "discovery": every_kind.then(|| json!({"nodes": "all"})),
            "kubernetes": self.settings.webhooks.map(|it| json!({"webhooks": it})),
            "limits": max_revokes.or(*reserve).map(|_| json!({"max_revokes": max_revokes, "reserve": reserve})),
            "exclusive": exclusive,
            "policies": policies,
            "rules": rules,
            "connections": connections::to_json(&self.connections),
            "teams": teams.collect::<Value>(),
        }))
        .to_string()
    }
}

/// Whether `all`, a name or a glob takes in a pool.
pub fn matches(pattern: &str, pool: &str) -> bool {
    pattern == "all"
        || pattern.strip_suffix('*').map_or(pattern == pool, |start| pool.starts_with(start))
}
