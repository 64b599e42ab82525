//! Where further machines are likely to be, going by those that are known.
//!
//! nodegate does not read a VPC's ranges or its subnets, so this is an estimate.

use std::collections::BTreeMap;

use ipnet::IpNet;

use crate::model::{Addresses, Network};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Neighbourhood {
    /// The smallest networks around the known addresses. A new machine is taken to be in one of these.
    pub likely: Addresses,
    /// The largest ranges that their VPC can have. It may be anywhere in these.
    pub possible: Addresses,
}

impl Neighbourhood {
    pub fn around(addresses: &Addresses) -> Self {
        let mut hulls: BTreeMap<Network, IpNet> = BTreeMap::new();
        for network in addresses.networks() {
            let subnet = network.widened(if network.is_ipv6() { 64 } else { 24 }).get();
            let hull = hulls.entry(network.widened(widest_vpc(network))).or_insert(subnet);
            while let Some(wider) = hull.supernet().filter(|_| !hull.contains(&subnet)) {
                *hull = wider;
            }
        }
        Self {
            likely: hulls.values().copied().map(Network::new).collect(),
            possible: hulls.into_keys().collect(),
        }
    }

    /// Whether a network is too small to be all of a VPC's range, as a subnet or one address is.
    pub fn is_narrower_than_a_vpc(network: Network) -> bool {
        network.get().prefix_len() > widest_vpc(network)
    }
}

/// An IPv4 range of a VPC is at most a /16. An IPv6 one is a /56, unless its owner chose otherwise.
fn widest_vpc(network: Network) -> u8 {
    if network.is_ipv6() { 56 } else { 16 }
}
