//! The machines of a world, and which packets the configuration declares for them.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::super::declared::{Declared, DeclaredRule, Peer, matches};
use super::super::events::APP;
use super::objects;
use crate::sim::{Host, Interface, Packet, Permission, Region};

/// One within and one beside each range of ports that the histories use.
pub const PACKETS: [Packet; 11] = [
    ("tcp", 22),
    ("tcp", 53),
    ("tcp", 443),
    ("tcp", 5001),
    ("tcp", 5432),
    ("tcp", 9443),
    ("tcp", 10250),
    ("tcp", 15017),
    ("udp", 53),
    ("icmp", 2048),
    ("50", 0),
];
const OUTSIDERS: [&str; 6] =
    ["10.1.0.9", "10.9.0.9", "192.0.2.7", "198.51.100.9", "203.0.113.9", "2001:db8::9"];

/// One address of one interface, or a place outside the VPC.
#[derive(Clone, Debug)]
pub struct Machine {
    pub host: Host,
    /// The cluster and the pool, if it is a node.
    pub pool: Option<(String, String)>,
    pub control_plane_of: Option<String>,
}

impl Machine {
    pub fn carries(&self, group: &str) -> bool {
        self.host.groups.contains(group)
    }

    fn of(aws: &Region, interface: &Interface) -> impl Iterator<Item = Self> {
        let pool = interface.instance.as_ref().and_then(|id| aws.instances.get(id)?.pool());
        let pool = pool.map(|(cluster, name)| (cluster.to_owned(), name));
        let control_plane_of = interface.description.strip_prefix("Amazon EKS ").map(String::from);
        interface.hosts().map(move |host| Self {
            host,
            pool: pool.clone(),
            control_plane_of: control_plane_of.clone(),
        })
    }
}

/// Every interface, and some places outside.
pub fn running(aws: &Region) -> Vec<Machine> {
    let app = Host { groups: [APP.into()].into(), ..Host::outside("172.16.0.9") };
    let outside = OUTSIDERS.map(Host::outside).into_iter().chain([app]);
    let outside = outside.map(|host| Machine { host, pool: None, control_plane_of: None });
    aws.interfaces
        .values()
        .flat_map(|interface| Machine::of(aws, interface))
        .chain(outside)
        .collect()
}

/// Those, and the next node of each pool, which may be its first.
pub fn running_or_to_come(aws: &Region, declared: &Declared) -> Vec<Machine> {
    let mut machines = running(aws);
    for cluster in aws.clusters.values() {
        let tagged = |key: &'static str| {
            aws.groups.values().filter(move |it| it.tags.get(key) == Some(&cluster.name))
        };
        let mut pools: Vec<(String, BTreeSet<String>)> = Vec::new();
        pools.extend(
            cluster
                .node_groups
                .values()
                .map(|it| (it.name.clone(), aws.launch_groups(cluster, it))),
        );
        for group in tagged("nodegate/cluster") {
            // EKS starts no node for a managed node group that is gone.
            let may_start_nodes =
                |pool: &&String| pool.contains('/') || cluster.node_groups.contains_key(*pool);
            let pool = group.tags.get("nodegate/node-group").filter(may_start_nodes);
            pools.extend(pool.map(|pool| (pool.clone(), [group.id.clone()].into())));
        }
        pools.push((
            "karpenter/".into(),
            tagged("karpenter.sh/discovery").map(|it| it.id.clone()).collect(),
        ));
        pools.extend(
            cluster
                .auto_mode
                .iter()
                .flatten()
                .map(|it| (format!("auto/{it}"), cluster.security_group.iter().cloned().collect())),
        );
        pools.extend(
            objects::node_pools(declared, cluster).into_iter().map(|it| (it.name, it.groups)),
        );
        machines.extend(pools.into_iter().map(|(pool, groups)| Machine {
            host: Host { groups, ..Host::outside("10.0.255.1") },
            pool: Some((cluster.name.clone(), pool)),
            control_plane_of: None,
        }));
    }
    machines
}

/// One packet, as the groups of one machine see it.
pub struct Connection<'a> {
    pub at: &'a Machine,
    pub egress: bool,
    pub other: &'a Machine,
    pub packet: Packet,
}

impl Connection<'_> {
    pub fn is_allowed(&self, aws: &Region) -> bool {
        aws.allows(&self.at.host, self.egress, &self.other.host, self.packet)
    }
}

impl std::fmt::Display for Connection<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let way = if self.egress { "to" } else { "from" };
        let Self { at, other, packet, .. } = self;
        write!(
            f,
            "{packet:?} at {:?} {:?} {way} {:?} {:?}",
            at.pool, at.host, other.pool, other.host
        )
    }
}

/// The sample connections that a rule lets through.
pub fn through<'a>(
    aws: &Region,
    machines: &'a [Machine],
    group: &str,
    rule: &Permission,
) -> Vec<Connection<'a>> {
    let mut connections = Vec::new();
    for at in machines.iter().filter(|machine| machine.carries(group)) {
        for other in machines.iter().filter(|it| {
            it.host.address.is_ipv6() == at.host.address.is_ipv6() && aws.is_peer(rule, &it.host)
        }) {
            let packets = PACKETS.into_iter().filter(|packet| rule.matches(*packet));
            connections.extend(packets.map(|packet| Connection {
                at,
                egress: rule.egress,
                other,
                packet,
            }));
        }
    }
    connections
}

/// A configuration, read as a person would.
pub struct Reader<'a> {
    pub aws: &'a Region,
    pub declared: &'a Declared,
    pub now: Timestamp,
}

impl<'a> Reader<'a> {
    /// Each current rule, with each cluster that it applies in.
    pub fn rules(&self) -> impl Iterator<Item = (&'a DeclaredRule, &'static str)> {
        let Self { aws, declared, now } = *self;
        declared.current_rules(now).flat_map(move |rule| {
            declared
                .clusters()
                .iter()
                .filter(|cluster| aws.clusters.contains_key(**cluster) && rule.applies_in(cluster))
                .map(move |cluster| (rule, *cluster))
        })
    }

    /// The cluster for which the connection is declared.
    pub fn declares(&self, connection: &Connection) -> Option<&'static str> {
        let found = self.rules().find(|(rule, cluster)| {
            let traffic = rule.permission("0.0.0.0/0");
            traffic.egress == connection.egress
                && traffic.matches(connection.packet)
                && self.selects(rule, cluster, connection.at)
                && rule.peers.iter().any(|peer| self.is_peer(peer, cluster, connection))
        });
        found.map(|(_, cluster)| cluster)
    }

    pub fn selects(&self, rule: &DeclaredRule, cluster: &str, machine: &Machine) -> bool {
        if rule.security_group.is_some() {
            return self.named_group(rule, cluster).is_some_and(|group| machine.carries(group));
        }
        self.managed_pool(cluster, machine)
            .is_some_and(|pool| self.selects_pool(rule, cluster, pool))
    }

    pub fn selects_pool(&self, rule: &DeclaredRule, cluster: &str, pool: &str) -> bool {
        let labels = || objects::labels(self.declared, &self.aws.clusters[cluster], pool);
        rule.node_group.as_ref().is_some_and(|pattern| matches(pattern, pool))
            && rule.except.as_deref() != Some(pool)
            && rule.labels.as_ref().is_none_or(|wanted| *wanted == labels())
    }

    /// The group that the rule names, if it may be written to.
    pub fn named_group(&self, rule: &DeclaredRule, cluster: &str) -> Option<&'a str> {
        match rule.security_group.as_deref()? {
            "cluster" => self.aws.clusters[cluster].security_group.as_deref(),
            id => {
                let consent = format!("nodegate/allow/{}", self.declared.owner);
                self.aws
                    .groups
                    .get(id)
                    .filter(|group| group.tags.contains_key(&consent))
                    .map(|group| &*group.id)
            }
        }
    }

    /// The machine's pool, if it is in this cluster and of a kind that the owner manages.
    pub fn managed_pool<'m>(&self, cluster: &str, machine: &'m Machine) -> Option<&'m str> {
        let (its_cluster, pool) = machine.pool.as_ref()?;
        let is_managed = if pool.contains('/') {
            self.declared.settings.every_kind
        } else {
            self.aws.clusters.get(its_cluster)?.node_groups.contains_key(pool)
        };
        (its_cluster == cluster && is_managed).then_some(pool)
    }

    /// The network or id that a peer stands for, unless it depends on the machines.
    pub fn fixed_peer(&self, peer: &Peer, cluster: &str) -> Option<String> {
        match peer {
            Peer::Fixed(peer) => Some(peer.clone()),
            Peer::GroupNamed(name) => {
                self.aws.groups.values().find(|group| group.name == *name).map(|it| it.id.clone())
            }
            Peer::ClusterGroup => self.aws.clusters[cluster].security_group.clone(),
            Peer::ControlPlane => {
                let cluster = &self.aws.clusters[cluster];
                cluster.control_plane_groups.first().or(cluster.security_group.as_ref()).cloned()
            }
            Peer::NodeGroup(_) | Peer::Holder => None,
        }
    }

    fn is_peer(
        &self,
        peer: &Peer,
        cluster: &str,
        Connection { at, other, .. }: &Connection,
    ) -> bool {
        match peer {
            // Whichever group holds the rule, these two both carry it.
            Peer::Holder => other.host.groups == at.host.groups && other.pool == at.pool,
            Peer::NodeGroup(pattern) => {
                self.managed_pool(cluster, other).is_some_and(|pool| matches(pattern, pool))
            }
            _ => self.fixed_peer(peer, cluster).is_some_and(|peer| {
                self.aws.is_peer(&Permission::parse(&format!("ingress all {peer}")), &other.host)
            }),
        }
    }
}
