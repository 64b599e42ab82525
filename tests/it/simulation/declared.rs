//! An owner's configuration in the simulation's own terms, and the edits that people make to it.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{chance, pick, time};
use crate::sim::Permission;

pub const CLUSTERS: [&str; 2] = ["prod", "staging"];
/// Both clusters draw on the same names, so a tag never tells their groups apart.
pub const NODE_GROUPS: [&str; 4] = ["default", "db", "web-a", "web-b"];
pub const OTHER_POOLS: [&str; 4] =
    ["karpenter/gpu", "karpenter/spot", "auto/system", "self-managed/vms"];
pub const LABEL: (&str, &str) = ("tier", "data");
/// Exclusive mode is told to keep rules with this description.
pub const KEPT: &str = "break glass";

pub const APP_GROUP: &str = "sg-a99";
/// An outside group. In a rule it stands where a node group's name does, as does `cluster`.
pub const DATABASE: &str = "sg-da7a";
pub const NO_SUCH_GROUP: &str = "sg-404";
pub const PREFIX_LIST: &str = "pl-0ff1ce";
/// The group called `late` is made in the course of some histories.
pub const GROUP_NAMES: [&str; 2] = ["app", "late"];

// Few values, so that owners and people often want the same rule, or overlapping ones.
pub const NETWORKS: [&str; 5] =
    ["0.0.0.0/0", "10.0.0.0/8", "10.1.0.0/16", "192.0.2.7/32", "2001:db8::/32"];
const INGRESS: [&str; 6] = ["tcp 22", "tcp 22", "tcp 5432", "tcp 5000-6000", "icmp -1/-1", "all"];
const EGRESS: [&str; 6] = ["tcp 443", "tcp 10250", "udp 53", "tcp 0-65535", "all", "all"];

#[derive(Clone, Debug)]
pub struct Declared {
    pub owner: &'static str,
    pub clusters: &'static [&'static str],
    pub paused: Option<&'static str>,
    pub rules: BTreeMap<String, DeclaredRule>,
    pub exclusive: Exclusive,
    pub attach: bool,
    /// `discovery.nodes: all`.
    pub every_kind: bool,
    pub max_revokes: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Exclusive {
    pub ingress: bool,
    pub egress: bool,
    pub shared: bool,
}

#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is a key of a rule")]
pub struct DeclaredRule {
    /// `all`, a name or a glob.
    pub node_group: &'static str,
    pub except: Option<&'static str>,
    /// Only node groups with [`LABEL`].
    pub labelled: bool,
    pub cluster: Option<&'static str>,
    /// Direction, protocol and ports. Its peer means nothing.
    pub traffic: Permission,
    pub peers: Vec<Peer>,
    pub description: Option<&'static str>,
    pub allow_shared: bool,
    pub adopt: bool,
    /// On the simulation's clock.
    pub expires: Option<u64>,
    pub is_grant: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    /// A network or an id.
    Fixed(&'static str),
    GroupNamed(&'static str),
    NodeGroup(&'static str),
    Holder,
    ClusterGroup,
}

pub fn random_traffic(rng: &mut Rng) -> Permission {
    let (direction, choices) =
        if chance(rng, 35) { ("egress", EGRESS) } else { ("ingress", INGRESS) };
    Permission::parse(&format!("{direction} {} 0.0.0.0/0", pick(rng, &choices)))
}

fn random_peers(rng: &mut Rng) -> Vec<Peer> {
    let mut peers = Vec::new();
    for _ in 0..pick(rng, &[1, 1, 1, 2, 2, 4]) {
        let peer = match rng.u8(..100) {
            0..62 => Peer::Fixed(pick(rng, &NETWORKS)),
            62..69 => Peer::Fixed(APP_GROUP),
            69 => Peer::Fixed(NO_SUCH_GROUP),
            70..74 => Peer::Fixed(PREFIX_LIST),
            74..80 => Peer::GroupNamed(pick(rng, &GROUP_NAMES)),
            80..92 => Peer::NodeGroup(pick(rng, &["default", "db", "web-*"])),
            92..96 => Peer::Holder,
            _ => Peer::ClusterGroup,
        };
        if !peers.contains(&peer) {
            peers.push(peer);
        }
    }
    peers
}

impl DeclaredRule {
    fn random(rng: &mut Rng, clusters: &[&'static str], now: u64) -> Self {
        let node_group = pick(rng, &["all", "all", "all", "default", "db", "web-*"]);
        Self {
            node_group,
            except: (node_group == "all" && chance(rng, 12)).then(|| pick(rng, &NODE_GROUPS)),
            labelled: chance(rng, 8),
            cluster: chance(rng, 10).then(|| pick(rng, clusters)),
            traffic: random_traffic(rng),
            peers: random_peers(rng),
            description: pick(rng, &[None, Some("one"), Some("two")]),
            allow_shared: chance(rng, 25),
            adopt: chance(rng, 20),
            expires: chance(rng, 12).then(|| (now / 1000 + rng.u64(5..120)) * 1000),
            is_grant: false,
        }
    }

    pub fn is_cluster_wide(&self) -> bool {
        self.node_group == "all" && self.except.is_none() && !self.labelled
    }

    pub fn names_a_group(&self) -> bool {
        [DATABASE, "cluster"].contains(&self.node_group)
    }

    fn to_json(&self) -> Value {
        let Permission { egress, protocol, from, to, .. } = &self.traffic;
        let mut rule = json!({
            if self.names_a_group() { "security_group" } else { "node_group" }: self.node_group,
            "type": if *egress { "egress" } else { "ingress" },
            "protocol": protocol,
            "from_port": from,
            "to_port": to,
        });
        for (key, value) in [
            ("except", self.except.map(Value::from)),
            ("labels", self.labelled.then(|| json!({LABEL.0: LABEL.1}))),
            ("cluster", self.cluster.map(Value::from)),
            ("description", self.description.map(Value::from)),
            ("allow_shared", self.allow_shared.then_some(true.into())),
            ("adopt", self.adopt.then_some(true.into())),
            ("expires", self.expires.map(|at| time(at).to_string().into())),
            ("self", self.peers.contains(&Peer::Holder).then_some(true.into())),
            (
                "source_cluster_security_group",
                self.peers.contains(&Peer::ClusterGroup).then_some(true.into()),
            ),
        ] {
            if let Some(value) = value {
                rule[key] = value;
            }
        }
        for peer in &self.peers {
            let (key, value) = match *peer {
                Peer::Fixed(id) if id.starts_with("sg-") => ("source_security_group_id", id),
                Peer::Fixed(id) if id.starts_with("pl-") => ("prefix_list_ids", id),
                Peer::Fixed(network) if network.contains(':') => ("ipv6_cidr_blocks", network),
                Peer::Fixed(network) => ("cidr_blocks", network),
                Peer::GroupNamed(name) => ("source_security_group_name", name),
                Peer::NodeGroup(name) => ("source_node_group", name),
                Peer::Holder | Peer::ClusterGroup => continue,
            };
            match rule[key].as_array_mut() {
                Some(list) => list.push(value.into()),
                None => rule[key] = json!([value]),
            }
        }
        rule
    }
}

impl Exclusive {
    fn random(rng: &mut Rng) -> Self {
        Self { ingress: chance(rng, 70), egress: chance(rng, 50), shared: chance(rng, 40) }
    }
}

impl Declared {
    pub fn random(rng: &mut Rng, owner: &'static str, attach: bool) -> Self {
        let clusters = if chance(rng, 70) { &CLUSTERS[..1] } else { &CLUSTERS };
        let mut declared = Self {
            owner,
            rules: BTreeMap::new(),
            clusters,
            every_kind: chance(rng, 50),
            paused: None,
            exclusive: if chance(rng, 25) { Exclusive::random(rng) } else { Exclusive::default() },
            attach: attach && chance(rng, 80),
            max_revokes: pick(rng, &[1, 2, 3, 10]),
        };
        (0..rng.u8(1..=4)).for_each(|index| declared.add_rule(rng, format!("r{index}"), 0));
        declared
    }

    fn add_rule(&mut self, rng: &mut Rng, name: String, now: u64) {
        let mut rule = DeclaredRule::random(rng, self.clusters, now);
        if self.every_kind && chance(rng, 25) {
            let pools =
                pick(rng, &["karpenter/gpu", "karpenter/*", "auto/system", "self-managed/vms"]);
            if chance(rng, 70) {
                (rule.node_group, rule.except) = (pools, None);
            } else {
                rule.peers = vec![Peer::NodeGroup(pools)];
            }
        }
        if chance(rng, 14) {
            (rule.node_group, rule.except, rule.labelled, rule.allow_shared) =
                (pick(rng, &[DATABASE, DATABASE, "cluster"]), None, false, false);
            rule.peers = vec![pick(
                rng,
                &[
                    Peer::NodeGroup("web-*"),
                    Peer::NodeGroup("default"),
                    Peer::NodeGroup("db"),
                    Peer::ClusterGroup,
                ],
            )];
        }
        self.rules.insert(name, rule);
    }

    pub fn edit(&mut self, rng: &mut Rng, now: u64) {
        let name = format!("r{}", rng.u8(..5));
        match (rng.u8(..100), self.rules.get_mut(&name)) {
            (0..8, _) => self.rules.clear(),
            (8..14, _) => self.exclusive = Exclusive::random(rng),
            (14..17, _) => self.paused = self.paused.xor(Some(pick(rng, self.clusters))),
            (17..21, _) => self.attach = !self.attach,
            (_, None) => self.add_rule(rng, name, now),
            (21..45, _) => drop(self.rules.remove(&name)),
            (45..93, Some(rule)) if rule.names_a_group() => rule.traffic = random_traffic(rng),
            (45..70, Some(rule)) => rule.peers = random_peers(rng),
            (70..78, Some(rule)) => rule.traffic = random_traffic(rng),
            (78..86, Some(rule)) => rule.description = pick(rng, &[None, Some("three")]),
            (86..93, Some(rule)) => rule.allow_shared = !rule.allow_shared,
            (_, Some(rule)) => rule.node_group = pick(rng, &["default", "db", "web-*"]),
        }
    }

    /// What `grant` asks for: often what a rule of the file does too.
    pub fn granting(&self, rng: &mut Rng, now: u64) -> Self {
        let like =
            rng.choice(self.rules.values()).filter(|it| !it.names_a_group() && chance(rng, 60));
        let mut rule =
            like.cloned().unwrap_or_else(|| DeclaredRule::random(rng, self.clusters, now));
        rule.peers.retain(|it| matches!(it, Peer::Fixed(peer) if NETWORKS.contains(peer)));
        rule.peers.resize(1, Peer::Fixed(pick(rng, &NETWORKS)));
        let expires = Some((now / 1000 + rng.u64(20..120)) * 1000);
        let rule = DeclaredRule { expires, is_grant: true, adopt: false, ..rule };
        Self { rules: [("grant".into(), rule)].into(), ..self.clone() }
    }

    pub fn second_key(&self, cluster: &str) -> String {
        self.claim_key(&format!("grant/{cluster}"))
    }

    /// What `release` asks for.
    pub fn emptied(&self) -> Self {
        Self { rules: BTreeMap::new(), exclusive: Exclusive::default(), ..self.clone() }
    }

    pub fn claim_key(&self, cluster: &str) -> String {
        ["nodegate/", self.owner, "/", cluster].concat()
    }

    /// As JSON, which the reader takes as YAML.
    pub fn to_text(&self) -> String {
        let rules: serde_json::Map<_, _> =
            self.rules.iter().map(|(name, rule)| (name.clone(), rule.to_json())).collect();
        let mut config = json!({
            "owner": self.owner,
            "clusters": self.clusters,
            "attach": self.attach,
            "limits": {"max_revokes": self.max_revokes},
        });
        if self.every_kind {
            config["discovery"] = json!({"nodes": "all"});
        }
        if let Some(paused) = self.paused {
            config["paused"] = paused.into();
        }
        let Exclusive { ingress, egress, shared } = self.exclusive;
        if ingress || egress {
            let keep = json!([{"description": KEPT}]);
            config["exclusive"] =
                json!({"ingress": ingress, "egress": egress, "shared": shared, "keep": keep});
        }
        config["rules"] = rules.into();
        config.to_string()
    }
}

pub fn matches(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |prefix| name.starts_with(prefix))
}
