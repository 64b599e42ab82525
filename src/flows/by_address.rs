//! A map from networks to values, sorted for the millions of look-ups by address that a replay makes.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::model::Network;

/// The networks must not overlap. Each is stored as its first and last address.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct ByAddress<T> {
    v4: Vec<(u32, u32, T)>,
    v6: Vec<(u128, u128, T)>,
}

impl<T> ByAddress<T> {
    pub fn get(&self, address: IpAddr) -> Option<&T> {
        match address {
            IpAddr::V4(address) => find(&self.v4, &address.to_bits()),
            IpAddr::V6(address) => find(&self.v6, &address.to_bits()),
        }
    }

    pub fn has(&self, address: IpAddr) -> bool {
        self.get(address).is_some()
    }
}

fn find<'r, N: Ord, T>(ranges: &'r [(N, N, T)], address: &N) -> Option<&'r T> {
    let (_, last, value) =
        ranges[..ranges.partition_point(|(first, ..)| first <= address)].last()?;
    (address <= last).then_some(value)
}

impl<T> FromIterator<(Network, T)> for ByAddress<T> {
    fn from_iter<I: IntoIterator<Item = (Network, T)>>(all: I) -> Self {
        let (mut v4, mut v6) = (Vec::new(), Vec::new());
        for (network, value) in all {
            match network.get() {
                IpNet::V4(net) => {
                    v4.push((net.network().to_bits(), net.broadcast().to_bits(), value));
                }
                IpNet::V6(net) => {
                    v6.push((net.network().to_bits(), net.broadcast().to_bits(), value));
                }
            }
        }
        v4.sort_by_key(|(first, ..)| *first);
        v6.sort_by_key(|(first, ..)| *first);
        Self { v4, v6 }
    }
}

impl FromIterator<Network> for ByAddress<()> {
    fn from_iter<I: IntoIterator<Item = Network>>(networks: I) -> Self {
        networks.into_iter().map(|network| (network, ())).collect()
    }
}
