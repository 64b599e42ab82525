//! Sets of IP addresses.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use ipnet::{IpNet, IpSubnets, Ipv4Subnets, Ipv6Subnets};
use rangemap::RangeInclusiveSet;

use super::Network;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    V4,
    V6,
}

impl Family {
    pub const BOTH: [Self; 2] = [Self::V4, Self::V6];
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Addresses([RangeInclusiveSet<u128>; 2]);

/// What is not routed on the internet: the private ranges, carrier-grade NAT's, which pods often
/// have, and the local ones.
static PRIVATE: LazyLock<Addresses> = LazyLock::new(|| {
    let ranges = "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 \
        fc00::/7 fe80::/10";
    ranges.split(' ').filter_map(Network::as_written).map(Network::new).collect()
});

impl Addresses {
    pub fn all() -> Self {
        Self([[0..=u32::MAX.into()].into(), [0..=u128::MAX].into()])
    }

    pub fn private() -> &'static Self {
        &PRIVATE
    }

    /// Where a machine on the internet may be.
    pub fn public() -> Self {
        let networks = |text: &str| -> Self {
            text.split(' ').filter_map(Network::as_written).map(Network::new).collect()
        };
        networks("0.0.0.0/0 2000::/3").without(&networks("0.0.0.0/8 224.0.0.0/3")).without(&PRIVATE)
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(RangeInclusiveSet::is_empty)
    }

    pub fn has(&self, family: Family) -> bool {
        !self.0[family as usize].is_empty()
    }

    pub fn only(&self, family: Family) -> Self {
        let mut only = Self::default();
        only.0[family as usize].clone_from(&self.0[family as usize]);
        only
    }

    pub fn and(&self, other: &Self) -> Self {
        Self([0, 1].map(|it| &self.0[it] & &other.0[it]))
    }

    pub fn without(&self, other: &Self) -> Self {
        Self([0, 1].map(|it| self.0[it].iter().flat_map(|range| other.0[it].gaps(range)).collect()))
    }

    pub fn add(&mut self, other: &Self) {
        for (ours, theirs) in self.0.iter_mut().zip(&other.0) {
            ours.extend(theirs.iter().cloned());
        }
    }

    pub fn contains(&self, network: Network) -> bool {
        self.0[network.family() as usize].gaps(&range(network)).next().is_none()
    }

    pub fn overlaps(&self, network: Network) -> bool {
        self.0[network.family() as usize].overlaps(&range(network))
    }

    /// The fewest networks that make it up.
    #[expect(clippy::cast_possible_truncation, reason = "the first set holds IPv4 addresses")]
    pub fn networks(&self) -> impl Iterator<Item = Network> {
        let v4 = |it: &u128| Ipv4Addr::from_bits(*it as u32);
        let v6 = |it: &u128| Ipv6Addr::from_bits(*it);
        let v4 = self.0[0]
            .iter()
            .map(move |it| Ipv4Subnets::new(v4(it.start()), v4(it.end()), 0).into());
        let v6 = self.0[1]
            .iter()
            .map(move |it| Ipv6Subnets::new(v6(it.start()), v6(it.end()), 0).into());
        v4.chain(v6).flat_map(|it: IpSubnets| it).map(Network::new)
    }
}

impl FromIterator<Network> for Addresses {
    fn from_iter<I: IntoIterator<Item = Network>>(networks: I) -> Self {
        let mut addresses = Self::default();
        addresses.extend(networks);
        addresses
    }
}

impl Extend<Network> for Addresses {
    fn extend<I: IntoIterator<Item = Network>>(&mut self, networks: I) {
        for network in networks {
            self.0[network.family() as usize].insert(range(network));
        }
    }
}

/// All addresses, cut into parts so that each of some networks has all of a part or none of it.
pub struct Partition {
    /// Where each part begins, for each family.
    starts: [BTreeSet<u128>; 2],
}

impl Partition {
    /// The first address of each part that the networks reach into.
    pub fn one_of_each_part(&self, networks: &[Network]) -> Addresses {
        let mut addresses = Addresses::default();
        for network in networks {
            let (family, range) = (network.family() as usize, range(*network));
            let first = self.starts[family].range(..=range.start()).next_back();
            let starts = first.into_iter().chain(self.starts[family].range(range));
            addresses.0[family].extend(starts.map(|start| *start..=*start));
        }
        addresses
    }
}

impl FromIterator<Network> for Partition {
    fn from_iter<I: IntoIterator<Item = Network>>(networks: I) -> Self {
        let mut starts = [BTreeSet::from([0]), BTreeSet::from([0])];
        for network in networks {
            let (start, end) = range(network).into_inner();
            starts[network.family() as usize]
                .extend([Some(start), end.checked_add(1)].into_iter().flatten());
        }
        Self { starts }
    }
}

fn range(network: Network) -> RangeInclusive<u128> {
    let number = |address| match address {
        IpAddr::V4(it) => it.to_bits().into(),
        IpAddr::V6(it) => it.to_bits(),
    };
    let net: IpNet = network.get();
    number(net.network())..=number(net.broadcast())
}
