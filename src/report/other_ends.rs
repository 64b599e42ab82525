//! The warning `other_end_blocks`: a declared rule is in place, and lets nothing through, because the
//! groups of the machines at its other end do not allow the traffic.
//!
//! A rule is judged for each port, each node group that it names and each peer that it names. `all` counts as
//! one name, since such a rule may well be meant only for those that allow the traffic.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::carried;
use super::inventory::{ClassId, ClusterId, Inventory, Life, Need, State, Who};
use crate::config::{Config, PeerSpec, Rule};
use crate::model::text::list;
use crate::model::{
    Action, Change, Code, Family, Finding, Findings, GroupId, NodeGroupName, Peer, Permission,
    Traffic,
};
use crate::place::Placement;
use crate::reach::{Answer, Neighbourhood};

/// The warnings are about the state after the plan.
const STATE: State = State::Planned;

/// One end of a rule, as its author thinks of it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Meant<'a> {
    AllPools,
    /// A pool that it names, or the control plane.
    Named(&'a Who),
    Group(&'a GroupId),
    Peer(&'a Peer),
}

/// The classes that have a rule, and those at its other end.
#[derive(Default)]
struct Ends {
    holders: BTreeSet<ClassId>,
    peers: BTreeSet<ClassId>,
}

type Machines<'a> = BTreeSet<&'a Who>;

struct Check<'a> {
    config: &'a Config,
    inventory: &'a Inventory<'a>,
    cluster: ClusterId,
    now: Timestamp,
}

pub fn warnings(config: &Config, inventory: &Inventory<'_>, now: Timestamp) -> Vec<Finding> {
    let mut warnings = Vec::new();
    for (id, cluster) in inventory.passed_clusters() {
        let snapshot = cluster.snapshots[STATE];
        // Without all the interfaces, a machine's groups and addresses are not known for sure.
        if snapshot.interfaces.whole().is_some() {
            let check = Check { config, inventory, cluster: id, now };
            let found =
                carried::examine(config, snapshot, now, |_, placement| check.warnings(placement));
            warnings.extend(
                found
                    .into_iter()
                    .map(|it| it.at(&snapshot.target).in_cluster(&snapshot.cluster.name)),
            );
        }
    }
    let mut findings = Findings { warnings, ..Findings::default() };
    findings.tidy();
    findings.warnings
}

impl<'a> Check<'a> {
    /// One for each rule, set of holders and set of blockers, so that each says only what is true of them all.
    fn warnings(&self, placement: &Placement<'_>) -> Vec<Finding> {
        let mut alike: BTreeMap<_, (&Rule, BTreeSet<Traffic>, Ends)> = BTreeMap::new();
        for (rule, traffic, ends) in self.blocked(placement) {
            let key = (&rule.name, self.machines(&ends.holders), self.machines(&ends.peers));
            let (_, all_traffic, all) =
                alike.entry(key).or_insert_with(|| (rule, BTreeSet::new(), Ends::default()));
            all_traffic.insert(traffic);
            all.holders.extend(ends.holders);
            all.peers.extend(ends.peers);
        }
        alike.values().map(|(rule, traffic, ends)| self.finding(rule, traffic, ends)).collect()
    }

    /// Each part of a rule for which no pair of ends lets anything through.
    fn blocked<'p>(&self, placement: &Placement<'p>) -> Vec<(&'p Rule, Traffic, Ends)> {
        let snapshot = self.inventory.clusters[self.cluster].snapshots[STATE];
        // `None` once some pair passes.
        let mut parts: BTreeMap<_, Option<(&Rule, Ends)>> = BTreeMap::new();
        for (group, permission, wanted) in
            placement.all().filter(|(_, it, _)| may_be_in_the_vpc(&it.peer))
        {
            // A connection has a rule at each end, or else a check of its own.
            for &rule in wanted.rules.iter().filter(|rule| !rule.source.has_connections()) {
                for (peer, peers) in self.peers(rule, permission) {
                    for (holder, holders) in self.holders(rule, group, &wanted.pools) {
                        let part = parts.entry((&rule.name, permission.traffic, holder, peer));
                        let part = part.or_insert_with(|| Some((rule, Ends::default())));
                        if part.is_some() && self.lets_any_through(permission, &holders, &peers) {
                            *part = None;
                        } else if let Some((_, ends)) =
                            part.as_mut().filter(|_| snapshot.rule(group, permission).is_some())
                        {
                            ends.holders.extend(holders);
                            ends.peers.extend(&peers);
                        }
                    }
                }
            }
        }
        let parts = parts
            .into_iter()
            .filter_map(|((_, traffic, ..), part)| part.map(|(rule, ends)| (rule, traffic, ends)));
        parts.filter(|(.., ends)| !ends.holders.is_empty()).collect()
    }

    /// The machines on the group that the rule is for. `pools` are those that it is on that group for.
    fn holders<'g>(
        &self,
        rule: &Rule,
        group: &'g GroupId,
        pools: &[&NodeGroupName],
    ) -> BTreeMap<Meant<'g>, Vec<ClassId>>
    where
        'a: 'g,
    {
        let Self { inventory, cluster, .. } = *self;
        let pools: BTreeSet<_> = pools.iter().copied().collect();
        let mut holders: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for id in inventory.carriers(inventory.clusters[cluster].vpc, group, STATE) {
            let meant = match inventory.pool_in(id, cluster) {
                _ if !rule.scope.groups.is_empty() => Meant::Group(group),
                Some(_) if rule.scope.is_for_all_nodes() => Meant::AllPools,
                Some(pool) if pools.contains(pool) && rule.scope.admits_name(pool) => {
                    Meant::Named(&inventory.classes[id].who)
                }
                _ => continue,
            };
            holders.entry(meant).or_default().push(id);
        }
        holders
    }

    /// The machines that the permission's peer is meant to take in.
    fn peers<'p>(
        &self,
        rule: &Rule,
        permission: &'p Permission,
    ) -> BTreeMap<Meant<'p>, Vec<ClassId>>
    where
        'a: 'p,
    {
        let Self { inventory, cluster, .. } = *self;
        let has =
            |is_it: &dyn Fn(&PeerSpec) -> bool| rule.peers.iter().any(|peer| is_it(&peer.spec));
        let is_by_address = permission.peer.group().is_none();
        let is_for_all = has(&|spec| {
            matches!(spec, PeerSpec::NodeGroup { is_all: true, .. } | PeerSpec::Holder)
        });
        let (mut named, mut nodes, mut others) =
            (BTreeMap::<_, Vec<_>>::new(), Vec::new(), Vec::new());
        for id in inventory.matching(inventory.clusters[cluster].vpc, &permission.peer, STATE) {
            let (class, pool) = (&inventory.classes[id], inventory.pool_in(id, cluster));
            let is_named = has(&|spec| match spec {
                PeerSpec::NodeGroup { pattern, is_all: false } => {
                    pool.is_some_and(|it| pattern.matches(it.as_str()))
                }
                PeerSpec::ControlPlane => matches!(class.who, Who::ControlPlane(_)),
                _ => false,
            });
            if is_by_address {
                others.extend((class.life == Life::Running).then_some(id));
            } else if is_named {
                named.entry(Meant::Named(&class.who)).or_default().push(id);
            } else if pool.is_some() && is_for_all {
                nodes.push(id);
            } else {
                others.push(id);
            }
        }
        // A shared group that stands for some machines takes in others too, which nobody meant.
        if !nodes.is_empty() {
            named.insert(Meant::AllPools, nodes);
        }
        if named.is_empty() && !others.is_empty() {
            named.insert(Meant::Peer(&permission.peer), others);
        }
        named
    }

    /// Whether the groups of some peer allow some of the traffic with some holder, or may.
    fn lets_any_through(
        &self,
        permission: &Permission,
        holders: &[ClassId],
        peers: &[ClassId],
    ) -> bool {
        let (inventory, holders) = (self.inventory, self.unlike(holders));
        let (direction, asked) = (permission.direction.opposite(), permission.traffic.into());
        self.unlike(peers).into_iter().any(|peer| {
            let (rules, peer) =
                (inventory.rules(inventory.classes[peer].vpc, STATE), inventory.end(peer, STATE));
            holders.iter().map(|holder| inventory.end(*holder, STATE)).any(|holder| {
                let mut families = Family::BOTH.into_iter().filter(|family| peer.has(*family));
                families.any(|family| {
                    rules.side(&peer, direction, &holder, family, &asked).answer() != Answer::No
                })
            })
        })
    }

    /// One class of each set that has the same groups and location.
    fn unlike<'c>(&self, classes: impl IntoIterator<Item = &'c ClassId>) -> Vec<ClassId> {
        let (all, mut seen) = (&self.inventory.classes, BTreeSet::new());
        classes
            .into_iter()
            .copied()
            .filter(|id| seen.insert((&all[*id].groups[STATE], all[*id].location)))
            .collect()
    }

    fn machines(&self, classes: &BTreeSet<ClassId>) -> Machines<'a> {
        classes.iter().map(|id| &self.inventory.classes[*id].who).collect()
    }

    fn finding(&self, rule: &Rule, traffic: &BTreeSet<Traffic>, ends: &Ends) -> Finding {
        let Self { config, inventory, cluster, now } = *self;
        let direction = rule.direction.opposite();
        let [holders, blockers] =
            [&ends.holders, &ends.peers].map(|it| inventory.describe(cluster, self.machines(it)));
        let ports = if traffic.contains(&Traffic::ALL) {
            String::new()
        } else {
            format!(" {}", list(traffic, 6))
        };
        let message = format!(
            "rule `{}` ({}) has no effect for {blockers}, whose groups allow no {direction}{ports} {} {holders}",
            rule.name,
            rule.origin,
            direction.preposition(),
        );
        let mut needs = Vec::new();
        for holder in self.unlike(&ends.holders) {
            for &class in &ends.peers {
                needs.extend(traffic.iter().map(|&traffic| Need {
                    class,
                    direction,
                    traffic,
                    other: Some(holder),
                    address: None,
                }));
            }
        }
        let pools: BTreeSet<_> = ends
            .holders
            .union(&ends.peers)
            .filter_map(|id| inventory.pool_in(*id, cluster))
            .collect();
        let fix = format!("if that traffic is meant, allow the {direction} too");
        Finding {
            suggested_rules: inventory.suggest(config, now, "other-end", rule.expires, needs),
            ..Finding::new(Code::OtherEndBlocks, message).fix(fix).of(pools)
        }
    }
}

/// Whether the change adds a rule that this warning could be about.
pub fn may_be_blocked(change: &Change) -> bool {
    change.action == Action::Authorize
        && change.rule.as_ref().is_some_and(|it| may_be_in_the_vpc(&it.permission.peer))
}

/// A wide network or a prefix list may be meant for machines beyond it.
fn may_be_in_the_vpc(peer: &Peer) -> bool {
    match peer {
        Peer::Network(network) => Neighbourhood::is_narrower_than_a_vpc(*network),
        Peer::PrefixList(_) => false,
        Peer::Group(_) => true,
    }
}
