//! How full a group is. EC2 keeps four counters for it, by direction and address family, and the quota
//! applies to each.

use crate::config::Config;
use crate::model::{Direction, GroupId, Peer, Permission, PrefixList, Snapshot};

const FAMILIES: [&str; 2] = ["IPv4", "IPv6"];

#[derive(Clone, Copy, Debug)]
pub struct Usage<'a> {
    snapshot: &'a Snapshot,
    pub limit: usize,
    /// By direction, then by family.
    used: [[usize; 2]; 2],
    has_prefix_lists: bool,
}

impl<'a> Usage<'a> {
    pub fn of(snapshot: &'a Snapshot, config: &Config, group: &GroupId) -> Self {
        let max_rules = snapshot.groups.get(group).and_then(|group| group.max_rules);
        let limit = max_rules.unwrap_or(config.limits.rules_per_group);
        let mut usage = Self { snapshot, limit, used: [[0; 2]; 2], has_prefix_lists: false };
        for rule in snapshot.rules_of(group).into_iter().flatten() {
            usage.add(&rule.permission);
        }
        usage
    }

    pub fn add(&mut self, permission: &Permission) {
        self.has_prefix_lists |= permission.peer.prefix_list().is_some();
        let weights = self.weights(&permission.peer);
        for (used, weight) in self.used[permission.direction as usize].iter_mut().zip(weights) {
            *used += weight;
        }
    }

    /// Adds the permission if it fits, and says whether it did.
    pub fn try_add(&mut self, permission: &Permission) -> bool {
        self.has_prefix_lists |= permission.peer.prefix_list().is_some();
        let fits = self.overfilled_by(permission).is_none();
        if fits {
            self.add(permission);
        }
        fits
    }

    /// Whether EC2 is sure to count the same. How it counts a prefix list is partly a guess.
    pub fn is_exact(&self) -> bool {
        !self.has_prefix_lists
    }

    /// The group holds more than its stated quota, so the true one is higher.
    pub fn is_overfull(&self) -> bool {
        self.used.into_iter().flatten().any(|used| used > self.limit)
    }

    /// The count in the fullest counter that a permission counts in, if that is exact.
    pub fn count_for(&self, permission: &Permission) -> Option<usize> {
        let is_exact = self.is_exact() && permission.peer.prefix_list().is_none();
        self.counters(permission).map(|(_, used, _)| used).max().filter(|_| is_exact)
    }

    /// The room in the fullest counter.
    pub fn room(&self) -> usize {
        self.limit.saturating_sub(self.used.into_iter().flatten().max().unwrap_or(0))
    }

    /// The room in the fullest counter that a permission counts in.
    pub fn room_for(&self, permission: &Permission) -> usize {
        let used = self.counters(permission).map(|(_, used, _)| used).max();
        self.limit.saturating_sub(used.unwrap_or(0))
    }

    /// The family of a counter that adding the permission would overfill.
    pub fn overfilled_by(&self, permission: &Permission) -> Option<&'static str> {
        let mut counters = self.counters(permission);
        counters.find(|(_, used, weight)| used + weight > self.limit).map(|(family, ..)| family)
    }

    /// The count in the fuller counter of a direction.
    pub fn used(&self, direction: Direction) -> usize {
        self.used[direction as usize].into_iter().max().unwrap_or(0)
    }

    /// Whether removing one makes room for the other.
    pub fn count_against_same_quota(&self, a: &Permission, b: &Permission) -> bool {
        let both = self.weights(&a.peer).into_iter().zip(self.weights(&b.peer));
        a.direction == b.direction && both.into_iter().any(|(a, b)| a > 0 && b > 0)
    }

    /// Each counter that a permission counts in: its family, its count, and the permission's weight.
    fn counters(
        &self,
        permission: &Permission,
    ) -> impl Iterator<Item = (&'static str, usize, usize)> {
        let (used, weights) =
            (self.used[permission.direction as usize], self.weights(&permission.peer));
        (0..2).map(move |i| (FAMILIES[i], used[i], weights[i])).filter(|(.., weight)| *weight > 0)
    }

    fn weights(&self, peer: &Peer) -> [usize; 2] {
        match peer {
            Peer::Network(network) if network.is_ipv6() => [0, 1],
            Peer::Network(_) => [1, 0],
            Peer::Group(_) => [1, 1],
            // AWS does not say whether a list counts in one family or both. Both warns sooner.
            Peer::PrefixList(id) => [self.snapshot.prefix_lists.get(id).map_or(1, weight); 2],
        }
    }
}

/// A list counts by its maximum size. AWS's own lists have none, but have published weights, which are 1 unless listed here.
fn weight(list: &PrefixList) -> usize {
    const PUBLISHED: [(&str, usize); 6] = [
        ("cloudfront", 55),
        ("route53-healthchecks", 25),
        ("vpc-lattice", 10),
        ("s3express", 6),
        ("groundstation", 5),
        ("ec2-instance-connect", 2),
    ];
    let published = PUBLISHED.iter().find(|(service, _)| list.name.contains(service));
    list.max_entries.or(published.map(|(_, weight)| *weight)).unwrap_or(1)
}
