//! The warning `other_end_blocks`: a declared rule is in place, and lets nothing through, because the
//! groups of the machines at its other end do not allow the traffic.
//!
//! A rule is judged separately for each port, each node group that it names and each peer that it names. `all`
//! counts as one name, because such a rule may be meant only for those node groups that allow the traffic.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::carried;
use super::inventory::{ClassId, ClusterId, Existence, Inventory, MachineName, Need, State};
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

/// One end of a rule, as the configuration names it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum DeclaredEnd<'a> {
    AllPools,
    /// A pool that it names, or the control plane.
    Named(&'a MachineName),
    Group(&'a GroupId),
    Peer(&'a Peer),
}

/// The classes that carry a rule (its holders), and those at its other end.
#[derive(Default)]
struct Ends {
    holders: BTreeSet<ClassId>,
    peers: BTreeSet<ClassId>,
}

type Machines<'a> = BTreeSet<&'a MachineName>;

struct ClusterCheck<'a> {
    config: &'a Config,
    inventory: &'a Inventory<'a>,
    cluster: ClusterId,
    now: Timestamp,
}

pub fn warnings(config: &Config, inventory: &Inventory<'_>, now: Timestamp) -> Vec<Finding> {
    let mut warnings = Vec::new();
    for (id, cluster) in inventory.reconciled_clusters() {
        let snapshot = cluster.snapshots[STATE];
        // Without all the interfaces, a machine's groups and addresses are not known for sure.
        if snapshot.interfaces.whole().is_some() {
            let check = ClusterCheck { config, inventory, cluster: id, now };
            let found =
                carried::examine(config, snapshot, now, |_, placement| check.warnings(placement));
            warnings.extend(
                found
                    .into_iter()
                    .map(|finding| finding.at(&snapshot.target).in_cluster(&snapshot.cluster.name)),
            );
        }
    }
    let mut findings = Findings { warnings, ..Findings::default() };
    findings.tidy();
    findings.warnings
}

impl<'a> ClusterCheck<'a> {
    /// Returns one warning for each rule, set of holders and set of blocking peers, so that each warning is true of
    /// every machine that it names.
    fn warnings(&self, placement: &Placement<'_>) -> Vec<Finding> {
        let mut by_machines: BTreeMap<_, (&Rule, BTreeSet<Traffic>, Ends)> = BTreeMap::new();
        for (rule, traffic, ends) in self.blocked(placement) {
            let key = (&rule.name, self.machines(&ends.holders), self.machines(&ends.peers));
            let (_, all_traffic, all) =
                by_machines.entry(key).or_insert_with(|| (rule, BTreeSet::new(), Ends::default()));
            all_traffic.insert(traffic);
            all.holders.extend(ends.holders);
            all.peers.extend(ends.peers);
        }
        by_machines
            .values()
            .map(|(rule, traffic, ends)| self.finding(rule, traffic, ends))
            .collect()
    }

    /// Each part of a rule that lets nothing through. A part is one port, one named holder and one named peer.
    fn blocked<'p>(&self, placement: &Placement<'p>) -> Vec<(&'p Rule, Traffic, Ends)> {
        let snapshot = self.inventory.clusters[self.cluster].snapshots[STATE];
        let mut blocked: BTreeMap<_, (&Rule, Ends)> = BTreeMap::new();
        let mut passing = BTreeSet::new();
        for (group, permission, wanted) in placement.all() {
            if !may_be_in_the_vpc(&permission.peer) {
                continue;
            }
            let is_in_place = snapshot.rule(group, permission).is_some();
            // A declared connection has a rule at each end, or else a check of its own.
            for &rule in wanted.rules.iter().filter(|rule| !rule.source.has_connections()) {
                for (peer, peers) in self.peers(rule, permission) {
                    for (holder, holders) in self.holders(rule, group, &wanted.pools) {
                        let part = (&rule.name, permission.traffic, holder, peer);
                        if passing.contains(&part) {
                            continue;
                        }
                        if self.lets_any_through(permission, &holders, &peers) {
                            blocked.remove(&part);
                            passing.insert(part);
                            continue;
                        }
                        let (_, ends) =
                            blocked.entry(part).or_insert_with(|| (rule, Ends::default()));
                        if is_in_place {
                            ends.holders.extend(holders);
                            ends.peers.extend(&peers);
                        }
                    }
                }
            }
        }
        blocked
            .into_iter()
            .map(|((_, traffic, ..), (rule, ends))| (rule, traffic, ends))
            .filter(|(.., ends)| !ends.holders.is_empty())
            .collect()
    }

    /// The machines that carry the group and that the rule is declared for. `pools` are the pools for which the
    /// planner put the rule on this group.
    fn holders<'g>(
        &self,
        rule: &Rule,
        group: &'g GroupId,
        pools: &[&NodeGroupName],
    ) -> BTreeMap<DeclaredEnd<'g>, Vec<ClassId>>
    where
        'a: 'g,
    {
        let Self { inventory, cluster, .. } = *self;
        let pools: BTreeSet<_> = pools.iter().copied().collect();
        let mut holders: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for id in inventory.carriers(inventory.clusters[cluster].vpc, group, STATE) {
            let end = match inventory.pool_in(id, cluster) {
                _ if !rule.scope.groups.is_empty() => DeclaredEnd::Group(group),
                Some(_) if rule.scope.is_for_all_nodes() => DeclaredEnd::AllPools,
                Some(pool) if pools.contains(pool) && rule.scope.selects_name(pool) => {
                    DeclaredEnd::Named(&inventory.classes[id].machine)
                }
                _ => continue,
            };
            holders.entry(end).or_default().push(id);
        }
        holders
    }

    /// The machines that the rule's author meant the permission's peer to match.
    fn peers<'p>(
        &self,
        rule: &Rule,
        permission: &'p Permission,
    ) -> BTreeMap<DeclaredEnd<'p>, Vec<ClassId>>
    where
        'a: 'p,
    {
        let Self { inventory, cluster, .. } = *self;
        let any_peer =
            |matches: &dyn Fn(&PeerSpec) -> bool| rule.peers.iter().any(|peer| matches(&peer.spec));
        let is_by_address = permission.peer.group().is_none();
        let is_for_all = any_peer(&|spec| {
            matches!(spec, PeerSpec::NodeGroup { is_all: true, .. } | PeerSpec::SelfGroup)
        });
        let (mut named, mut nodes, mut others) =
            (BTreeMap::<_, Vec<_>>::new(), Vec::new(), Vec::new());
        for id in inventory.matching(inventory.clusters[cluster].vpc, &permission.peer, STATE) {
            let (class, pool) = (&inventory.classes[id], inventory.pool_in(id, cluster));
            let is_named = any_peer(&|spec| match spec {
                PeerSpec::NodeGroup { pattern, is_all: false } => {
                    pool.is_some_and(|pool| pattern.matches(pool.as_str()))
                }
                PeerSpec::ControlPlane => matches!(class.machine, MachineName::ControlPlane(_)),
                _ => false,
            });
            if is_by_address {
                if class.existence == Existence::Running {
                    others.push(id);
                }
            } else if is_named {
                named.entry(DeclaredEnd::Named(&class.machine)).or_default().push(id);
            } else if pool.is_some() && is_for_all {
                nodes.push(id);
            } else {
                others.push(id);
            }
        }
        // A shared group also matches machines that the rule does not name. They count only if it names none.
        if !nodes.is_empty() {
            named.insert(DeclaredEnd::AllPools, nodes);
        }
        if named.is_empty() && !others.is_empty() {
            named.insert(DeclaredEnd::Peer(&permission.peer), others);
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
        let (inventory, holders) = (self.inventory, self.representatives(holders));
        let (direction, asked) = (permission.direction.opposite(), permission.traffic.into());
        self.representatives(peers).into_iter().any(|peer| {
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

    /// Keeps one of the classes that have the same groups and location, as the rules treat them alike.
    fn representatives<'c>(&self, classes: impl IntoIterator<Item = &'c ClassId>) -> Vec<ClassId> {
        let (all, mut seen) = (&self.inventory.classes, BTreeSet::new());
        classes
            .into_iter()
            .copied()
            .filter(|id| seen.insert((&all[*id].groups[STATE], all[*id].location)))
            .collect()
    }

    fn machines(&self, classes: &BTreeSet<ClassId>) -> Machines<'a> {
        classes.iter().map(|id| &self.inventory.classes[*id].machine).collect()
    }

    fn finding(&self, rule: &Rule, traffic: &BTreeSet<Traffic>, ends: &Ends) -> Finding {
        let Self { config, inventory, cluster, now } = *self;
        let direction = rule.direction.opposite();
        let [holders, blockers] = [&ends.holders, &ends.peers]
            .map(|classes| inventory.describe(cluster, self.machines(classes)));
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
        for holder in self.representatives(&ends.holders) {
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
        let fix = format!("if you want that traffic to pass, allow the {direction} too");
        Finding {
            suggested_rules: inventory.suggest(config, now, "other-end", rule.expires, needs),
            ..Finding::new(Code::OtherEndBlocks, message).fix(fix).of(pools)
        }
    }
}

/// Whether the change adds a rule that this warning could be about.
pub fn may_be_blocked(change: &Change) -> bool {
    change.action == Action::Authorize
        && change.rule.as_ref().is_some_and(|rule| may_be_in_the_vpc(&rule.permission.peer))
}

/// A wide network or a prefix list may be meant for machines outside the VPC, so it is not judged.
fn may_be_in_the_vpc(peer: &Peer) -> bool {
    match peer {
        Peer::Network(network) => Neighbourhood::is_narrower_than_a_vpc(*network),
        Peer::PrefixList(_) => false,
        Peer::Group(_) => true,
    }
}
