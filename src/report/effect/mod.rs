//! The traffic that a plan opens and closes, net of all the groups that a machine carries.

mod difference;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Report, Transition};
use crate::config::Config;
use crate::model::{
    AccountId, Action, ClusterName, GroupId, GroupKind, NodeGroupName, Permission, Region, Snapshot,
};
use crate::topology::Topology;
use difference::{Carriers, Difference, Piece};

#[derive(Default, Serialize)]
pub struct Effect {
    pub opened: Vec<Entry>,
    pub closed: Vec<Entry>,
    /// The removals that close nothing, as other rules allow the same.
    pub covered: Vec<Entry>,
}

#[derive(Serialize)]
pub struct Entry {
    pub account: AccountId,
    pub region: Region,
    pub cluster: ClusterName,
    pub node_groups: Vec<NodeGroupName>,
    /// Those that are no nodes: the control plane, or the machines of an outside group.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<String>,
    #[serde(flatten)]
    pub permission: Permission,
    /// What stays as it is, where the rest would take too many entries to spell out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub except: Vec<Permission>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<String>,
    /// The peer is the own group of the one pool that this is about.
    #[serde(skip)]
    pub peer_is_own: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Who {
    Pool(NodeGroupName),
    Other(String),
}

/// The groups of one interface, before and after.
type Groups = [BTreeSet<GroupId>; 2];

impl Effect {
    pub fn of(config: &Config, report: &Report) -> Self {
        let mut effect = Self::default();
        if report.changed() {
            for transition in Transition::all(report).iter().chain(&Transition::of_expiries(report))
            {
                effect.add(config, transition);
            }
        }
        effect
    }

    pub fn add(&mut self, config: &Config, transition: &Transition<'_>) {
        let (before, after) = (transition.before, &transition.after);
        if before.rules == after.rules && !transition.regroups() {
            return;
        }
        let carriers = Carriers::of(transition);
        let mut lists: [BTreeMap<_, BTreeSet<Who>>; 3] = Default::default();
        let [opened, closed, covered] = &mut lists;
        let mut closing = BTreeSet::new();
        let topologies = [before, after].map(|it| Topology::of(it, config));
        let ends = ends(transition, &topologies);
        for (groups, who) in &ends {
            for (piece, rule) in Difference::opened(transition, &carriers, groups).pieces() {
                let adds = transition
                    .changes
                    .iter()
                    .filter(|it| it.action == Action::Authorize && groups[1].contains(&it.group));
                let expires = adds
                    .filter_map(|it| it.rule.as_ref())
                    .find(|it| it.permission == *rule)
                    .and_then(|it| it.expires.clone());
                opened.entry((piece, expires)).or_default().extend(who.iter().cloned());
            }
            for (piece, rule) in Difference::closed(transition, &carriers, groups).pieces() {
                closing.extend(groups[0].iter().map(|group| (group, rule)));
                closed.entry((piece, None)).or_default().extend(who.iter().cloned());
            }
        }
        for change in transition.changes.iter().filter(|it| it.action == Action::Revoke) {
            let Some(rule) = change
                .rule
                .as_ref()
                .filter(|it| !closing.contains(&(&change.group, &it.permission)))
            else {
                continue;
            };
            for (_, who) in ends.iter().filter(|(groups, _)| groups[0].contains(&change.group)) {
                covered
                    .entry((Piece::whole(&rule.permission), None))
                    .or_default()
                    .extend(who.iter().cloned());
            }
        }
        for (all, list) in
            [&mut self.opened, &mut self.closed, &mut self.covered].into_iter().zip(lists)
        {
            all.extend(list.into_iter().map(|((piece, expires), who)| {
                Entry::new(before, &topologies[1], piece, expires, who)
            }));
        }
    }
}

impl Entry {
    fn new(
        snapshot: &Snapshot,
        topology: &Topology,
        piece: Piece,
        expires: Option<String>,
        who: BTreeSet<Who>,
    ) -> Self {
        let (mut node_groups, mut others) = (Vec::new(), Vec::new());
        for who in who {
            match who {
                Who::Pool(name) => node_groups.push(name),
                Who::Other(name) => others.push(name),
            }
        }
        let peer_is_own = piece.permission.peer.group().is_some_and(|id| {
            matches!(topology.kind(id), GroupKind::Own | GroupKind::Attached)
                && topology.pools_on(id) == node_groups
        });
        Self {
            peer_is_own,
            account: snapshot.target.account.clone(),
            region: snapshot.target.region.clone(),
            cluster: snapshot.cluster.name.clone(),
            node_groups,
            others,
            permission: piece.permission,
            except: piece.except,
            expires,
        }
    }
}

/// Every set of groups that the plan may bear on, with those who carry it.
fn ends(
    transition: &Transition<'_>,
    topologies: &[Topology; 2],
) -> BTreeMap<Groups, BTreeSet<Who>> {
    let before = transition.before;

    let mut ends: BTreeMap<Groups, BTreeSet<Who>> = BTreeMap::new();
    for (name, pool) in &topologies[0].pools {
        let nodes =
            before.seen_machines().filter(|it| it.pool_in(&before.cluster.name) == Some(name));
        let mut all: BTreeSet<Groups> = nodes
            .flat_map(|it| &it.interfaces)
            .map(|it| [it.groups.clone(), transition.groups_after(it).clone()])
            .collect();
        if all.is_empty() {
            // As its next nodes will be.
            all.extend(pool.likely_profiles().map(|profile| {
                let lasting = || {
                    profile.groups.iter().filter(|id| topologies[0].kind(id) != GroupKind::Attached)
                };
                topologies
                    .each_ref()
                    .map(|it| lasting().chain(it.attached(name)).cloned().collect())
            }));
        }
        for groups in all {
            ends.entry(groups).or_default().insert(Who::Pool(name.clone()));
        }
    }
    let control_plane: BTreeSet<_> = before.cluster.control_plane().cloned().collect();
    ends.entry([control_plane.clone(), control_plane])
        .or_default()
        .insert(Who::Other("the control plane".into()));
    let changed: BTreeSet<_> = transition.changes.iter().map(|it| &it.group).collect();
    let carried: BTreeSet<_> = ends.keys().flat_map(|groups| &groups[0]).cloned().collect();
    for id in
        changed.into_iter().filter(|id| before.rules.contains_key(*id) && !carried.contains(*id))
    {
        let name = before.groups.get(id).map_or(id.to_string(), |it| format!("{} ({id})", it.name));
        let mut all: BTreeSet<_> = transition
            .interfaces()
            .filter(|it| it.groups.contains(id))
            .map(|it| it.groups.clone())
            .collect();
        if all.is_empty() {
            all.insert([id.clone()].into());
        }
        for groups in all {
            ends.entry([groups.clone(), groups]).or_default().insert(Who::Other(name.clone()));
        }
    }
    ends
}
