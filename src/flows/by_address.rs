//! Values by network, sorted for the millions of look-ups that a replay makes.

use std::net::IpAddr;

use crate::model::Network;

/// The networks do not overlap.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct ByAddress<T>([Vec<(u128, u128, T)>; 2]);

fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(it) => it.to_bits().into(),
        IpAddr::V6(it) => it.to_bits(),
    }
}

impl<T> ByAddress<T> {
    pub fn get(&self, address: IpAddr) -> Option<&T> {
        let (ranges, number) = (&self.0[usize::from(address.is_ipv6())], number(address));
        let (_, last, value) = ranges[..ranges.partition_point(|it| it.0 <= number)].last()?;
        (number <= *last).then_some(value)
    }

    pub fn has(&self, address: IpAddr) -> bool {
        self.get(address).is_some()
    }
}

impl<T> FromIterator<(Network, T)> for ByAddress<T> {
    fn from_iter<I: IntoIterator<Item = (Network, T)>>(all: I) -> Self {
        let mut ranges = [Vec::new(), Vec::new()];
        for (network, value) in all {
            let (first, last) =
                (number(network.get().network()), number(network.get().broadcast()));
            ranges[usize::from(network.is_ipv6())].push((first, last, value));
        }
        for family in &mut ranges {
            family.sort_by_key(|it| it.0);
        }
        Self(ranges)
    }
}

impl FromIterator<Network> for ByAddress<()> {
    fn from_iter<I: IntoIterator<Item = Network>>(networks: I) -> Self {
        networks.into_iter().map(|network| (network, ())).collect()
    }
}
