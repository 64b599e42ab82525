//! What is asked, and how one permission bears on it.

use std::collections::BTreeMap;
use std::fmt;

use ipnet::IpNet;
use serde::Serialize;

use crate::model::{
    Addresses, Family, GroupId, Interface, Network, NodeGroupName, Peer, PoolKind, PrefixLists,
    Protocol, Traffic,
};
use crate::place::Situation;
use crate::reach::{End, Fit, Packets, Surroundings, Whereabouts};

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
        ends: &[End],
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
        let families =
            Family::BOTH.into_iter().filter(|it| Packets::of_family(*it).overlaps(traffic));
        families
            .flat_map(|family| ends.iter().filter_map(move |end| end.fit(peer, family, lists)))
            .min()
    }
}

impl Party {
    /// Whether its own groups are known, and are judged too.
    pub fn is_of_the_cluster(&self) -> bool {
        matches!(self, Self::Pool(_) | Self::ControlPlane)
    }

    /// One for each set of groups that it has. None if the cluster has no such pool.
    pub fn ends(&self, situation: Situation<'_>) -> Vec<End> {
        let Situation { snapshot, topology, .. } = situation;
        let cluster = &snapshot.cluster;
        let unborn = |groups| End {
            groups,
            may_carry_more: false,
            whereabouts: Surroundings::of(snapshot, topology, &cluster.name).typical,
        };
        match self {
            // A machine behind a private address may carry any group, here or in a peered VPC.
            Self::Network(network) => vec![End {
                may_carry_more: !internet(situation).contains(*network),
                ..End::network([*network].into_iter().collect())
            }],
            Self::Group(id) => vec![End { may_carry_more: true, ..End::carrying(id) }],
            Self::Internet => vec![End::network(internet(situation))],
            Self::Pool(name) => {
                let nodes =
                    snapshot.seen_machines().filter(|it| it.pool_in(&cluster.name) == Some(name));
                let profiles = topology
                    .pools
                    .get(name)
                    .into_iter()
                    .flat_map(|it| it.likely_profiles().collect::<Vec<_>>());
                running(nodes.flat_map(|it| &it.interfaces))
                    .unwrap_or_else(|| profiles.map(|it| unborn(it.groups.clone())).collect())
            }
            Self::ControlPlane => running(
                snapshot
                    .seen_interfaces()
                    .filter(|it| it.control_plane_of() == Some(cluster.name.as_str())),
            )
            .unwrap_or_else(|| vec![unborn(cluster.control_plane().cloned().collect())]),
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

fn running<'a>(interfaces: impl Iterator<Item = &'a Interface>) -> Option<Vec<End>> {
    let mut alike: BTreeMap<_, Addresses> = BTreeMap::new();
    for it in interfaces {
        alike.entry(&it.groups).or_default().extend(it.addresses.iter().copied());
    }
    let end = |(groups, addresses): (&_, Addresses)| End {
        groups: Clone::clone(groups),
        may_carry_more: false,
        whereabouts: if addresses.is_empty() {
            Whereabouts::Private
        } else {
            Whereabouts::At(addresses)
        },
    };
    (!alike.is_empty()).then(|| alike.into_iter().map(end).collect())
}

/// A VPC's IPv6 range looks like any public one. It is a /56 unless its owner chose otherwise.
fn internet(situation: Situation<'_>) -> Addresses {
    let own = situation.snapshot.seen_interfaces().flat_map(|it| &it.addresses);
    let range = |it: &Network| IpNet::new(it.get().addr(), 56).map_or(*it, Network::new);
    Addresses::public().without(&own.map(range).collect())
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Network(network) => match network.get() {
                net if net.prefix_len() == net.max_prefix_len() => net.addr().fmt(f),
                net => net.fmt(f),
            },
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
