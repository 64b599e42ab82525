//! The question that `explain` is asked, and whether a permission is relevant to it.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use crate::model::{
    Addresses, Family, GroupId, Network, NodeGroupName, Peer, PoolKind, PrefixLists, Protocol,
    Traffic,
};
use crate::reach::{End, Fit, Packets, Whereabouts};
use crate::report::inventory::{ClassId, ClusterId, Inventory, MachineName, State, VpcId};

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
    /// The machines that carry this group.
    Group(GroupId),
    /// Any public address.
    Internet,
    /// A pool of the same cluster.
    Pool(NodeGroupName),
    ControlPlane,
}

/// One part of the peer: a class of its machines, or addresses that no known machine has.
pub struct PeerEnd {
    pub end: End,
    /// Set if the peer's own groups are known. Its end is then judged too.
    pub machine: Option<MachineName>,
}

impl Question {
    /// The traffic that is asked about, or nothing if any traffic counts. A rule gives ICMP types in place of
    /// ports, but `--port` never matches those.
    pub fn traffic(&self) -> Vec<Traffic> {
        let both = self.port.into_iter().flat_map(|port| [Traffic::tcp(port), Traffic::udp(port)]);
        both.filter(|traffic| self.protocol.is_none_or(|protocol| traffic.protocol() == protocol))
            .collect()
    }

    pub fn is_about(&self, traffic: Traffic) -> bool {
        self.port.is_none() || self.traffic().into_iter().any(|asked| traffic.covers(asked))
    }

    /// How much of the asked peer a rule for this traffic and peer matches. `None` if the rule is irrelevant to the
    /// question. `ends` are the parts of the asked peer.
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
            let families = Family::BOTH
                .into_iter()
                .filter(|family| Packets::of_family(*family).overlaps(traffic));
            families.filter_map(|family| end.fit(peer, family, lists)).min()
        };
        match ends.iter().filter_map(fit).min()? {
            Fit::Whole if ends.iter().any(|end| fit(end) != Some(Fit::Whole)) => Some(Fit::Part),
            best => Some(best),
        }
    }
}

impl Party {
    /// Whether it means different machines in each cluster.
    pub fn is_of_the_cluster(&self) -> bool {
        matches!(self, Self::Pool(_) | Self::ControlPlane)
    }

    /// Returns an end for each class of its machines, and one for its other addresses. It returns none if the
    /// cluster has no such pool.
    pub fn ends(
        &self,
        inventory: &Inventory<'_>,
        cluster: ClusterId,
        state: State,
    ) -> Vec<PeerEnd> {
        let vpc = inventory.clusters[cluster].vpc;
        let class_end = |class: ClassId| PeerEnd {
            end: inventory.end(class, state),
            machine: Some(inventory.classes[class].machine.clone()),
        };
        match self {
            Self::Network(network) => in_network(inventory, vpc, *network, class_end),
            Self::Internet => {
                vec![PeerEnd { end: End::network(internet(inventory, vpc)), machine: None }]
            }
            Self::Pool(name) => {
                inventory.nodes(cluster, name, state).into_iter().map(class_end).collect()
            }
            Self::ControlPlane => {
                let machine =
                    MachineName::ControlPlane(inventory.clusters[cluster].report.name.clone());
                inventory.classes_of(vpc, &machine).iter().copied().map(class_end).collect()
            }
            Self::Group(id) => {
                let mut ends: Vec<_> =
                    inventory.machines_with(vpc, id, state).map(class_end).collect();
                if ends.is_empty() {
                    // Of a group in another VPC, only the id is known.
                    let name = inventory.snapshot(vpc, state).name_of(&Peer::Group(id.clone()));
                    ends.push(PeerEnd {
                        end: End { may_carry_more: true, ..End::carrying(id) },
                        machine: name.map(|name| {
                            MachineName::Other(format!(
                                "{name} ({id}), which no machine carries now"
                            ))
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
            .filter_map(|prefix| text.strip_prefix(prefix))
            .any(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let is_a_name = !text.is_empty()
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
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
            (_, Err(error)) if error != EXPECTED_FORMS => Err(error),
            _ => {
                Err(format!("{EXPECTED_FORMS}; or a node group, `eks/control-plane` or `internet`"))
            }
        }
    }

    /// Parses an address, a network or a group's id.
    pub fn fixed(text: &str) -> Result<Peer, String> {
        let text = text.trim().to_ascii_lowercase();
        if let Some(digits) = text.strip_prefix("sg-") {
            let valid = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
            return valid.then(|| Peer::Group(GroupId::new(&text))).ok_or(EXPECTED_FORMS.into());
        }
        let net = Network::as_written(&text).ok_or(EXPECTED_FORMS)?;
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

const EXPECTED_FORMS: &str = "give an address (10.0.0.1), a network (10.0.0.0/16) or an id (sg-…)";

fn in_network(
    inventory: &Inventory<'_>,
    vpc: VpcId,
    network: Network,
    class_end: impl Fn(ClassId) -> PeerEnd,
) -> Vec<PeerEnd> {
    let asked: Addresses = [network].into_iter().collect();
    let mut by_class: BTreeMap<ClassId, Addresses> = BTreeMap::new();
    for (interface, class) in &inventory.vpcs[vpc].interfaces {
        for address in interface.addresses.iter().filter(|address| address.overlaps(network)) {
            by_class.entry(*class).or_default().extend([*address]);
        }
    }
    let at = |(class, addresses): (ClassId, Addresses)| {
        let mut peer = class_end(class);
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

/// The public addresses, without the VPC's own. A VPC's IPv6 range is public too, so it has to be taken out.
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
