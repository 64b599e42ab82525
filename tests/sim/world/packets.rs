//! Whether one packet passes, as the security groups at its two ends decide.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;

use super::{Interface, PeerKind, Permission, Region};

/// One address. With no groups, nothing filters its traffic.
#[derive(Clone, Debug)]
pub struct Host {
    pub address: IpAddr,
    pub groups: BTreeSet<String>,
}

/// A protocol, and its port. For ICMP, the type times 256 plus the code.
pub type Packet = (&'static str, i32);

impl Host {
    pub fn outside(address: &str) -> Self {
        Self { address: address.parse().unwrap(), groups: BTreeSet::new() }
    }
}

impl Interface {
    pub fn hosts(&self) -> impl Iterator<Item = Host> {
        self.addresses.iter().map(|it| Host { groups: self.groups.clone(), ..Host::outside(it) })
    }
}

impl Permission {
    pub fn matches(&self, (protocol, port): Packet) -> bool {
        let any_or = |ours, its| ours == -1 || ours == its;
        match &*self.protocol {
            "-1" => true,
            ours if ours != protocol => false,
            "tcp" | "udp" => (self.from..=self.to).contains(&port),
            _ => any_or(self.from, port / 256) && any_or(self.to, port % 256),
        }
    }
}

impl Region {
    pub fn passes(&self, from: &Host, to: &Host, packet: Packet) -> bool {
        from.address.is_ipv6() == to.address.is_ipv6()
            && self.allows(from, true, to, packet)
            && self.allows(to, false, from, packet)
    }

    /// By the groups of `host` alone.
    pub fn allows(&self, host: &Host, egress: bool, other: &Host, packet: Packet) -> bool {
        let groups = host.groups.iter().filter_map(|id| self.groups.get(id));
        let mut rules = groups.flat_map(|it| &it.rules).map(|it| &it.permission);
        packet.0 != if other.address.is_ipv6() { "icmp" } else { "icmpv6" }
            && (host.groups.is_empty()
                || rules
                    .any(|it| it.egress == egress && it.matches(packet) && self.is_peer(it, other)))
    }

    pub fn is_peer(&self, permission: &Permission, host: &Host) -> bool {
        let contains = |network: &String| network.parse::<IpNet>().unwrap().contains(&host.address);
        match permission.peer_kind() {
            PeerKind::Group => host.groups.contains(&permission.peer),
            PeerKind::PrefixList => {
                self.prefix_lists[&permission.peer].entries.iter().any(contains)
            }
            PeerKind::Ipv4 | PeerKind::Ipv6 => contains(&permission.peer),
        }
    }

    /// Each connection that a cluster lives on and that passes now, as text.
    pub fn lifelines(&self, cluster: &str) -> BTreeSet<String> {
        let is_node = |it: &&Interface| {
            let pool = it.instance.as_ref().and_then(|id| self.instances.get(id)?.pool());
            pool.is_some_and(|(its, _)| its == cluster)
        };
        let nodes: Vec<_> =
            self.interfaces.values().filter(is_node).flat_map(Interface::hosts).collect();
        let control_plane =
            self.interfaces.values().filter(|it| it.description == format!("Amazon EKS {cluster}"));
        let control_plane: Vec<_> = control_plane.flat_map(Interface::hosts).collect();
        let mut open = BTreeSet::new();
        for (senders, receivers, packets, kind) in [
            (&nodes, &control_plane, &[("tcp", 443)][..], "to the API"),
            (&control_plane, &nodes, &[("tcp", 443), ("tcp", 10250)], "from the API"),
            (&nodes, &nodes, &[("tcp", 53), ("udp", 53), ("tcp", 10250)], "among nodes"),
        ] {
            for (from, to) in
                senders.iter().flat_map(|from| receivers.iter().map(move |to| (from, to)))
            {
                let passing = packets
                    .iter()
                    .filter(|it| from.address != to.address && self.passes(from, to, **it));
                open.extend(passing.map(|it| {
                    format!("{} to {} on {} {} {kind}", from.address, to.address, it.0, it.1)
                }));
            }
        }
        open
    }
}
