//! The warning `other_end_blocks`: a declared rule is in place, and lets nothing through, because the
//! groups of the machines at its other end do not allow the traffic.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::carried;
use super::inventory::{ClassId, ClusterId, Inventory, Life, Need, State, Who};
use crate::config::{Config, PeerSpec, Rule};
use crate::model::text::list;
use crate::model::{Code, Family, Finding, GroupId, NodeGroupName, Peer, Permission, Traffic};
use crate::place::Wanted;
use crate::reach::{Answer, Neighbourhood};

/// They are about the state after the plan.
const STATE: State = State::Planned;

/// What is blocked of one declared rule.
#[derive(Default)]
struct Blocked<'a> {
    traffic: BTreeSet<Traffic>,
    /// The machines that have the rule, and those that block it.
    holders: BTreeSet<&'a Who>,
    blockers: BTreeSet<&'a Who>,
    needs: BTreeSet<Need>,
}

pub fn warnings(config: &Config, inventory: &Inventory<'_>, now: Timestamp) -> Vec<Finding> {
    let mut warnings = Vec::new();
    for (id, cluster) in inventory.passed_clusters() {
        let snapshot = cluster.snapshots[STATE];
        // Without all the interfaces, a machine's groups and addresses are not known for sure.
        if snapshot.interfaces.whole().is_none() {
            continue;
        }
        carried::examine(config, snapshot, now, |_, placement| {
            let mut by_rule: BTreeMap<&str, (&Rule, Blocked<'_>)> = BTreeMap::new();
            for (group, permission, wanted) in placement.all() {
                for rule in &wanted.rules {
                    let declared = Declared { inventory, cluster: id, rule, group, permission };
                    for (holders, blockers) in declared.blocked(wanted) {
                        let (_, blocked) =
                            by_rule.entry(&rule.name).or_insert_with(|| (rule, Blocked::default()));
                        blocked.add(inventory, permission, &holders, &blockers);
                    }
                }
            }
            for (rule, blocked) in by_rule.into_values() {
                let suggested_rules =
                    inventory.suggest(config, now, "other-end", blocked.needs.iter().copied());
                let finding = Finding { suggested_rules, ..blocked.finding(inventory, id, rule) };
                warnings.push(finding.at(&snapshot.target).in_cluster(&snapshot.cluster.name));
            }
        });
    }
    warnings
}

/// One permission of a declared rule, on one group.
struct Declared<'i, 'a> {
    inventory: &'i Inventory<'a>,
    cluster: ClusterId,
    rule: &'i Rule,
    group: &'i GroupId,
    permission: &'i Permission,
}

impl Declared<'_, '_> {
    /// The classes that the rule is for, with each set of peers that blocks all of its traffic with them.
    fn blocked(&self, wanted: &Wanted<'_>) -> Vec<(Vec<ClassId>, Vec<ClassId>)> {
        let Self { inventory, cluster, group, permission, .. } = *self;
        let mut peers = self.intended_peers();
        if peers.is_empty() {
            return Vec::new();
        }
        let pools: BTreeSet<_> = wanted.pools.iter().collect();
        let is_intended = |id: &ClassId| {
            pools.is_empty()
                || inventory.pool_in(*id, cluster).is_some_and(|it| pools.contains(&it))
        };
        let vpc = inventory.clusters[cluster].vpc;
        let holders: Vec<_> = inventory.carriers(vpc, group, STATE).filter(is_intended).collect();
        let Some(first) = holders.first() else { return Vec::new() };
        let blocks_all = |peers: &[ClassId]| {
            let holders = unlike(inventory, &holders);
            unlike(inventory, peers)
                .iter()
                .all(|peer| holders.iter().all(|holder| self.is_blocked(*holder, *peer)))
        };
        // Most rules are not blocked, which their first pair shows.
        peers.retain(|peers| {
            self.is_blocked(*first, peers[0])
                && blocks_all(peers)
                && inventory.clusters[cluster].snapshots[STATE].rule(group, permission).is_some()
        });
        peers.into_iter().map(|peers| (holders.clone(), peers)).collect()
    }

    /// The machines that the rule is meant to take in. Each node group that it names is a set of its own. Any
    /// other peer is one set, as a rule for many may be meant only for those that allow the traffic.
    fn intended_peers(&self) -> Vec<Vec<ClassId>> {
        let Self { inventory, cluster, rule, permission, .. } = *self;
        // A wider network may be meant for machines beyond the VPC.
        let is_in_the_vpc = match permission.peer {
            Peer::Network(network) => Neighbourhood::is_narrower_than_a_vpc(network),
            Peer::PrefixList(_) => false,
            Peer::Group(_) => true,
        };
        if !is_in_the_vpc {
            return Vec::new();
        }
        let mut all = inventory.matching(inventory.clusters[cluster].vpc, &permission.peer, STATE);
        if permission.peer.group().is_none() {
            all.retain(|id| inventory.classes[*id].life == Life::Running);
            return Vec::from_iter(Some(all).filter(|all| !all.is_empty()));
        }
        let specs = || rule.peers.iter().map(|peer| &peer.spec);
        let is_named = |pool: &NodeGroupName| {
            specs().any(|spec| matches!(spec, PeerSpec::NodeGroup { pattern, is_all: false } if pattern.matches(pool.as_str())))
        };
        let is_the_named_control_plane = |id: ClassId| {
            matches!(inventory.classes[id].who, Who::ControlPlane(_))
                && specs().any(|spec| matches!(spec, PeerSpec::ControlPlane))
        };
        let mut named: BTreeMap<&Who, Vec<ClassId>> = BTreeMap::new();
        for &id in &all {
            if inventory.pool_in(id, cluster).is_some_and(is_named)
                || is_the_named_control_plane(id)
            {
                named.entry(&inventory.classes[id].who).or_default().push(id);
            }
        }
        if !named.is_empty() {
            return named.into_values().collect();
        }
        // A group that nodes carry stands for them, whoever else carries it.
        if all.iter().any(|id| inventory.pool_in(*id, cluster).is_some()) {
            all.retain(|id| inventory.pool_in(*id, cluster).is_some());
        }
        Vec::from_iter(Some(all).filter(|all| !all.is_empty()))
    }

    fn is_blocked(&self, holder: ClassId, peer: ClassId) -> bool {
        let Self { inventory, permission, .. } = *self;
        let rules = inventory.rules(inventory.classes[peer].vpc, STATE);
        let [holder, peer] = [holder, peer].map(|id| inventory.end(id, STATE));
        let (direction, asked) = (permission.direction.opposite(), permission.traffic.into());
        Family::BOTH.into_iter().all(|family| {
            !peer.has(family)
                || rules.side(&peer, direction, &holder, family, &asked).answer() == Answer::No
        })
    }
}

/// One class of each set that has the same groups and location.
fn unlike(inventory: &Inventory<'_>, classes: &[ClassId]) -> Vec<ClassId> {
    let mut seen = BTreeSet::new();
    let is_new = |id: &ClassId| {
        seen.insert((&inventory.classes[*id].groups[STATE], inventory.classes[*id].location))
    };
    classes.iter().copied().filter(is_new).collect()
}

impl<'a> Blocked<'a> {
    fn add(
        &mut self,
        inventory: &'a Inventory<'_>,
        permission: &Permission,
        holders: &[ClassId],
        blockers: &[ClassId],
    ) {
        self.traffic.insert(permission.traffic);
        self.holders.extend(holders.iter().map(|id| &inventory.classes[*id].who));
        self.blockers.extend(blockers.iter().map(|id| &inventory.classes[*id].who));
        let (direction, traffic) = (permission.direction.opposite(), permission.traffic);
        let holders = unlike(inventory, holders);
        for &class in blockers {
            let need = |holder: &ClassId| Need {
                class,
                direction,
                traffic,
                other: Some(*holder),
                address: None,
            };
            self.needs.extend(holders.iter().map(need));
        }
    }

    fn finding(&self, inventory: &Inventory<'_>, cluster: ClusterId, rule: &Rule) -> Finding {
        let [holders, blockers] = [&self.holders, &self.blockers]
            .map(|all| inventory.describe(cluster, all.iter().copied()));
        let missing = rule.direction.opposite();
        let message = format!(
            "rule `{}` ({}) has no effect for {blockers}, whose groups allow no {missing} {} {} {holders}",
            rule.name,
            rule.origin,
            list(&self.traffic, 6),
            missing.preposition(),
        );
        let here = &inventory.clusters[cluster].report.name;
        let pools: BTreeSet<_> = (self.holders.iter().chain(&self.blockers))
            .filter_map(|who| match who {
                Who::Pool(cluster, pool) if cluster == here => Some(pool),
                _ => None,
            })
            .collect();
        Finding::new(Code::OtherEndBlocks, message)
            .fix(format!("allow that {missing} too"))
            .of(pools)
    }
}
