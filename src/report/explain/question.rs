//! What is asked, and how one permission bears on it.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use crate::model::{
    Addresses, Family, GroupId, Network, NodeGroupName, Peer, PoolKind, PrefixLists, Protocol,
    Traffic,
};
use crate::reach::{End, Fit, Packets, Whereabouts};
use crate::report::inventory::{ClassId, ClusterId, Inventory, State, VpcId, Who};

#[derive(Debug, Serialize)]
pub struct Question {
    pub port: Option<u16>,
    /// Narrows a port to TCP or UDP.
    #[serde(skip)]
    pub protocol: Option<Protocol>,
    pub peer: Option<Party>,
}

/// The other end that is asked about.
#[derive(Clone, Debug)]
pub enum Party {
    Network(Network),
    /// The machines that carry it.
    Group(GroupId),
    /// Any public address.
    Internet,
    /// Of the same cluster.
    Pool(NodeGroupName),
    ControlPlane,
}

/// Some of the peer.
pub struct PeerEnd {
    pub end: End,
    /// Who it is, if its own groups are known, and so are judged too.
    pub machine: Option<Who>,
}

impl Question {
    /// Empty for any traffic. ICMP's types stand where ports do in a rule, but are no ports.
    pub fn traffic(&self) -> Vec<Traffic> {
        let both = self.port.into_iter().flat_map(|port| [Traffic::tcp(port), Traffic::udp(port)]);
        both.filter(|it| self.protocol.is_none_or(|protocol| it.protocol() == protocol)).collect()
    }

    pub fn is_about(&self, traffic: Traffic) -> bool {
        self.port.is_none() || self.traffic().into_iter().any(|it| traffic.covers(it))
    }

    /// `None` if a rule for this traffic and peer has no bearing on the question. `ends` are the peer's.
    pub fn fit(
        &self,
        ends: &[PeerEnd],
        traffic: Traffic,
        peer: &Peer,
        lists: &PrefixLists,
    ) -> Option<Fit> {
        if !self.is_about(traffic) {
            return None;
        }
        if self.peer.is_none() {
            return Some(Fit::Whole);
        }
        let fit = |PeerEnd { end, .. }: &PeerEnd| {
            let families =
                Family::BOTH.into_iter().filter(|it| Packets::of_family(*it).overlaps(traffic));
            families.filter_map(|family| end.fit(peer, family, lists)).min()
        };
        match ends.iter().filter_map(fit).min()? {
            Fit::Whole if ends.iter().any(|end| fit(end) != Some(Fit::Whole)) => Some(Fit::Part),
            best => Some(best),
        }
    }
}

impl Party {
    /// Whether it means other machines in each cluster.
    pub fn is_of_the_cluster(&self) -> bool {
        matches!(self, Self::Pool(_) | Self::ControlPlane)
    }

    /// One for each class of its machines, and one for its other addresses. None if the cluster has no such pool.
    pub fn ends(
        &self,
        inventory: &Inventory<'_>,
        cluster: ClusterId,
        state: State,
    ) -> Vec<PeerEnd> {
        let vpc = inventory.clusters[cluster].vpc;
        let machine = |class: ClassId| PeerEnd {
            end: inventory.end(class, state),
            machine: Some(inventory.classes[class].who.clone()),
        };
        match self {
            Self::Network(network) => in_network(inventory, vpc, *network, machine),
            Self::Internet => {
                vec![PeerEnd { end: End::network(internet(inventory, vpc)), machine: None }]
            }
            Self::Pool(name) => {
                inventory.nodes(cluster, name, state).into_iter().map(machine).collect()
            }
            Self::ControlPlane => {
                let who = Who::ControlPlane(inventory.clusters[cluster].report.name.clone());
                inventory.classes_of(vpc, &who).iter().copied().map(machine).collect()
            }
            Self::Group(id) => {
                let mut ends: Vec<_> =
                    inventory.machines_with(vpc, id, state).map(machine).collect();
                if ends.is_empty() {
                    // Of a group in another VPC, only the id is known.
                    let name = inventory.snapshot(vpc, state).name_of(&Peer::Group(id.clone()));
                    ends.push(PeerEnd {
                        end: End { may_carry_more: true, ..End::carrying(id) },
                        machine: name.map(|name| {
                            Who::Other(format!("{name} ({id}), which no machine carries now"))
                        }),
                    });
                }
                ends
            }
        }
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let is_an_id = ["sg-", "pl-"]
            .iter()
            .filter_map(|it| text.strip_prefix(it))
            .any(|it| it.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let is_a_name = !text.is_empty()
            && text.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
        match (text, Self::fixed(text)) {
            ("internet", _) => Ok(Self::Internet),
            ("eks/control-plane", _) => Ok(Self::ControlPlane),
            (_, Ok(Peer::Network(network))) => Ok(Self::Network(network)),
            (_, Ok(Peer::Group(id))) => Ok(Self::Group(id)),
            _ if (is_a_name && !is_an_id)
                || NodeGroupName::new(text).kind() != PoolKind::ManagedNodeGroup =>
            {
                Ok(Self::Pool(NodeGroupName::new(text)))
            }
            (_, Err(error)) if error != FORMS => Err(error),
            _ => Err(format!("{FORMS}; or a node group, `eks/control-plane` or `internet`")),
        }
    }

    /// An address, a network or a group's id.
    pub fn fixed(text: &str) -> Result<Peer, String> {
        let text = text.trim().to_ascii_lowercase();
        if let Some(digits) = text.strip_prefix("sg-") {
            let valid = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
            return valid.then(|| Peer::Group(GroupId::new(&text))).ok_or(FORMS.into());
        }
        let net = Network::as_written(&text).ok_or(FORMS)?;
        if net != net.trunc() {
            return Err(format!(
                "give {} for the host, or {} for the network",
                net.addr(),
                net.trunc()
            ));
        }
        Ok(Peer::Network(Network::new(net)))
    }
}

const FORMS: &str = "give an address (10.0.0.1), a network (10.0.0.0/16) or an id (sg-…)";

fn in_network(
    inventory: &Inventory<'_>,
    vpc: VpcId,
    network: Network,
    machine: impl Fn(ClassId) -> PeerEnd,
) -> Vec<PeerEnd> {
    let asked: Addresses = [network].into_iter().collect();
    let mut by_class: BTreeMap<ClassId, Addresses> = BTreeMap::new();
    for (interface, class) in &inventory.vpcs[vpc].interfaces {
        for address in interface.addresses.iter().filter(|it| it.overlaps(network)) {
            by_class.entry(*class).or_default().extend([*address]);
        }
    }
    let at = |(class, addresses): (ClassId, Addresses)| {
        let mut peer = machine(class);
        peer.end.whereabouts = Whereabouts::At(addresses.and(&asked));
        peer
    };
    let mut ends: Vec<_> = by_class.into_iter().map(at).collect();
    let rest = asked.without(&inventory.vpcs[vpc].addresses);
    if !rest.is_empty() {
        // A private address may be a machine's in a peered VPC, which may carry any group.
        let may_carry_more = !internet(inventory, vpc).contains(network);
        ends.push(PeerEnd { end: End { may_carry_more, ..End::network(rest) }, machine: None });
    }
    ends
}

/// A VPC's IPv6 range looks like any public one.
fn internet(inventory: &Inventory<'_>, vpc: VpcId) -> Addresses {
    let vpc = &inventory.vpcs[vpc];
    Addresses::public()
        .without(&vpc.neighbourhood.possible.only(Family::V6))
        .without(&vpc.addresses)
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Network(network) if network.is_one_address() => network.get().addr().fmt(f),
            Self::Network(network) => network.fmt(f),
            Self::Group(id) => id.fmt(f),
            Self::Internet => f.write_str("internet"),
            Self::Pool(name) => name.fmt(f),
            Self::ControlPlane => f.write_str("eks/control-plane"),
        }
    }
}

impl Serialize for Party {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
