//! A revoke that follows from the files must not stop traffic that they declare, whichever source or
//! cluster declares it. Access that was given for a time still ends with that time, and `release` is
//! not asked here.
//!
//! A rule that is in place carries its own traffic. This is for the rest: where some interface lacks
//! the rule, its traffic may be passing through another rule that is about to go.
//!
//! A team's rule counts only while it is on its way, as after a failed add. Otherwise a team could hold another
//! source's removal for good, by asking for something that has nowhere to go.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::replacements::Missing;
use super::traffic_diff::{Ends, TrafficDiff};
use super::{Case, Hold, Wait, waiting};
use crate::config::{PeerSpec, Rule};
use crate::model::{Addresses, Cluster, Code, GroupId, NodeGroupName, Peer};
use crate::place::{Declaration, Outcome, Situation};
use crate::plan::diff::removals::Removal;
use crate::reach::{End, Packets, Party, Role, Surroundings, Whereabouts};
use crate::topology::Labels;

pub(super) fn would_stop<'a>(case: &Case<'a, '_>, going: &[Removal<'a>]) -> Vec<Hold<'a>> {
    let situation @ Situation { config, snapshot, topology, now, .. } = case.situation;
    // `replacements` has run already. Of the removals that lack a replacement, it has left only those in a
    // full group, which a person may approve. They are skipped here.
    let missing = Missing::of(case);
    let is_candidate =
        |it: &Removal<'a>| it.cause.is_an_edit() && missing.replacing(it).next().is_none();
    let candidates: Vec<_> = going.iter().filter(|it| it.closes && is_candidate(it)).collect();

    let not_in_place = case.placement.outcomes.iter().filter(|it| match it.outcome {
        Outcome::InPlace => false,
        Outcome::Pending(_) => true,
        Outcome::Blocked(_) => it.rule.source.team().is_none(),
    });
    let not_in_place: BTreeSet<_> = not_in_place.map(|it| &it.rule.name).collect();
    // How a neighbour's rules stand is known only to its own part of the pass, so all of them are tried.
    let groups: BTreeSet<_> = candidates
        .iter()
        .flat_map(|it| it.live.permission.peer.group().into_iter().chain([&it.live.group]))
        .collect();
    let neighbours = snapshot.known_neighbours().filter(|it| {
        groups.iter().any(|id| topology.carriers_of(id).any(|carrier| carrier.cluster == it.name))
    });

    let mut relied_on = BTreeMap::new();
    for cluster in neighbours.chain([&*snapshot.cluster]) {
        let is_here = cluster.name == snapshot.cluster.name;
        let of_teams = situation.team_rules().filter(|_| is_here);
        let rules = config.current_rules(now).chain(of_teams).filter(|rule| {
            (!is_here || not_in_place.contains(&rule.name))
                && rule.scope.selects_cluster(&snapshot.target, &cluster.name)
                && candidates.iter().any(|removal| rule.overlaps(&removal.live.permission))
        });
        let rules: Vec<_> = rules.collect();
        if rules.is_empty() {
            continue;
        }
        let neighbour = (!is_here).then(|| Surroundings::of(snapshot, topology, &cluster.name));
        let around = neighbour.as_ref().unwrap_or_else(|| situation.surroundings());
        let ends = DeclaredEnds { situation, cluster, around };
        for rule in rules {
            let on_its_ports =
                |it: &Removal<'a>| rule.overlaps(&it.live.permission) && is_candidate(it);
            let until = rule.expires.unwrap_or(Timestamp::MAX);
            let diff = TrafficDiff::needed_until(case, going, on_its_ports, until);
            relied_on.extend(
                ends.causes_of_loss(rule, &diff)
                    .iter()
                    .map(|removal| (removal.key(), (rule, cluster))),
            );
        }
    }
    waiting(going, |removal| {
        let (rule, cluster) = relied_on.get(&removal.key())?;
        let place = if cluster.name == snapshot.cluster.name {
            String::new()
        } else {
            format!(" in cluster {}", cluster.name)
        };
        let because = format!(
            "some of the traffic that rule `{}` declares{place} would stop, because no other rule allows it yet",
            rule.name
        );
        Some(Wait::new(
            Code::ReplacementMissing,
            because,
            "see the other findings about that rule, or change it; the removal goes ahead once the rule is on every interface",
        ))
    })
}

/// The ends of declared traffic in one cluster.
struct DeclaredEnds<'a, 's> {
    situation: Situation<'a>,
    cluster: &'a Cluster,
    around: &'s Surroundings,
}

impl<'a> DeclaredEnds<'a, '_> {
    fn causes_of_loss(&self, rule: &'a Rule, diff: &TrafficDiff<'a>) -> Vec<Removal<'a>> {
        let (packets, peers): (Packets, _) =
            (rule.traffic.iter().copied().collect(), self.peers(rule, diff));
        let has_self = rule.peers.iter().any(|peer| matches!(peer.spec, PeerSpec::SelfGroup));
        let (families, peers): (_, Ends<'_>) = (&self.around.families, peers.iter().collect());
        let mut causes = Vec::new();
        for holder in &self.holders(rule) {
            let at_risk = diff.at_risk(holder, rule.direction, &peers, families, &packets);
            for peer in at_risk.iter().map(|it| peers.each[*it]).chain(has_self.then_some(holder)) {
                causes
                    .extend(diff.one_side(holder, rule.direction, peer, families, &packets).causes);
            }
        }
        causes
    }

    /// The machines that the rule is for.
    fn holders(&self, rule: &Rule) -> Vec<End> {
        let Situation { config, snapshot, .. } = self.situation;
        let is_selected =
            |pool: &NodeGroupName| match Labels::of(snapshot, config, &self.cluster.name, pool) {
                Some(labels) => rule.scope.selects_pool(pool, labels.on_every_node),
                None => rule.scope.selects_name(pool),
            };
        let named = self
            .situation
            .named_in(self.cluster, &rule.scope)
            .flat_map(|group| self.carrying(group));
        self.pools(is_selected).into_iter().chain(named).collect()
    }

    fn peers(&self, rule: &'a Rule, diff: &TrafficDiff<'a>) -> Vec<End> {
        let lists = &self.situation.snapshot.prefix_lists;
        let mut ends = self
            .pools(|pool| rule.peer_node_groups().any(|pattern| pattern.matches(pool.as_str())));
        for peer in Declaration::peers_other_than_pools(self.situation, rule, self.cluster) {
            match peer {
                Peer::Network(_) | Peer::PrefixList(_) => {
                    ends.push(End::network(
                        lists.addresses_of(&peer).unwrap_or_else(Addresses::all),
                    ));
                }
                Peer::Group(id) => {
                    ends.extend(self.carrying(&id).into_iter().chain(self.unknown(&id)));
                }
            }
        }
        // A network takes in the machines that are in it, and those may get through by their groups.
        let known = || self.around.parties.iter().map(|party| &party.end);
        let admitted = diff.candidates.iter().filter_map(|it| it.live.permission.peer.group());
        let unknown: Vec<_> = admitted.filter_map(|group| self.unknown(group)).collect();
        let networks = ends.iter().filter(|end| end.groups.is_empty());
        let inside: Vec<_> = networks
            .flat_map(|network| known().chain(&unknown).filter_map(|end| end.within(network)))
            .collect();
        ends.into_iter().chain(inside).collect()
    }

    /// The interfaces of the managed pools that pass the test. A pool that is being deleted and has no
    /// node left has none.
    fn pools(&self, test: impl Fn(&NodeGroupName) -> bool) -> Vec<End> {
        let Situation { config, snapshot, .. } = self.situation;
        let has_nodes = |pool| {
            snapshot
                .seen_machines()
                .any(|machine| machine.pool_in(&self.cluster.name) == Some(pool))
        };
        let is_gone = |pool: &'_ NodeGroupName| {
            self.cluster.node_group(pool.as_str()).is_some_and(|it| it.phase.is_being_deleted())
        };
        let parties = self.around.parties.iter().filter(|party| {
            matches!(&party.role, Role::Nodes(Some(pool)) if config.manages(pool.kind()) && test(pool) && (!is_gone(pool) || has_nodes(pool)))
        });
        // Pools with the same groups are judged once.
        let mut profiles: BTreeMap<_, End> = BTreeMap::new();
        for Party { end, .. } in parties {
            profiles
                .entry(&end.groups)
                .and_modify(|it| it.add_addresses_of(end))
                .or_insert_with(|| end.clone());
        }
        profiles.into_values().collect()
    }

    /// A group's machines that cannot be seen from here, and so may have any private address.
    fn unknown(&self, group: &GroupId) -> Option<End> {
        let may_exist = self.situation.topology.may_have_unseen_carriers(self.cluster, group);
        let whereabouts = Whereabouts::At(Addresses::private().clone());
        may_exist.then(|| End { whereabouts, ..End::carrying(group) })
    }

    /// The known machines that carry a group, and any other that may carry it alone.
    fn carrying(&self, group: &GroupId) -> Vec<End> {
        let known = self
            .around
            .parties
            .iter()
            .map(|party| &party.end)
            .filter(|end| end.groups.contains(group));
        known
            .cloned()
            .chain([End { whereabouts: Whereabouts::Private, ..End::carrying(group) }])
            .collect()
    }
}
