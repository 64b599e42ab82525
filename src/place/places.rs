//! The groups that may take one rule, on each profile of one pool.

use super::Situation;
use crate::config::Rule;
use crate::model::{GroupId, GroupKind, NodeGroupName};
use crate::topology::{Profile, attachable};

/// How far beyond its node groups a rule may reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Breadth {
    Narrow,
    AllowShared,
    ClusterWide,
}

impl Breadth {
    pub fn of(rule: &Rule) -> Self {
        match (rule.scope.is_cluster_wide(), rule.allow_shared) {
            (true, _) => Self::ClusterWide,
            (_, true) => Self::AllowShared,
            _ => Self::Narrow,
        }
    }
}

/// Where a rule may be, for one profile.
pub struct Place<'a> {
    /// `None` for a pool that shows no group at all.
    pub profile: Option<&'a Profile>,
    /// A new rule goes on one of these. There may be none.
    pub takes: Vec<&'a GroupId>,
    /// The rule counts, and stays, on any of these that has it.
    pub keeps: Vec<&'a GroupId>,
    /// Once the pool has the rule on some own group, a copy on one of these serves this profile.
    pub may_serve: Vec<&'a GroupId>,
}

pub struct Places<'a> {
    /// The most constrained first, so that one copy serves as many profiles as it can.
    pub each: Vec<Place<'a>>,
    /// The nodes themselves have nowhere for it, and not merely some of their interfaces.
    pub is_homeless: bool,
    /// That is because no attached group can be made.
    pub is_unattachable: bool,
}

/// `gets_attached` says that the pool is about to be given a group, for whichever rule.
pub fn of<'a>(
    situation: Situation<'a>,
    name: &NodeGroupName,
    breadth: Breadth,
    gets_attached: bool,
) -> Places<'a> {
    let Situation { config, snapshot, topology, .. } = situation;
    let (pool, has_own) = (&topology.pools[name], topology.has_own_group(name));
    let has_attached = gets_attached || (config.attach && topology.attached(name).is_some());
    let attachable = topology.attachable(name).filter(|_| !has_own);
    let is_unattachable = attachable.is_some()
        && topology.attached(name).is_none()
        && attachable::obstacle(snapshot, name, pool).is_some();
    let attachable = attachable.filter(|_| !is_unattachable);
    // A new node starts without an attached group, so rules for every node never move there.
    let may_share = match breadth {
        Breadth::ClusterWide => true,
        Breadth::AllowShared => !has_own && !has_attached,
        Breadth::Narrow => false,
    };

    let place = |profile: Option<&'a Profile>| {
        let groups = || profile.into_iter().flat_map(|profile| &profile.groups);
        let of_kind = |kind| groups().filter(|it| topology.kind(it) == kind).collect::<Vec<_>>();
        let (own, shared) = (of_kind(GroupKind::Own), of_kind(GroupKind::Shared));
        if own.is_empty() && may_share && !shared.is_empty() {
            let takes = profile.map(|it| topology.shared_for(snapshot, it)).unwrap_or_default();
            return Place { profile, takes, keeps: shared, may_serve: Vec::new() };
        }
        // Only a primary interface gets an attached group, so none is made for the others' sake.
        let may_attach = own.is_empty() && (!may_share || profile.is_none_or(|it| it.is_primary));
        let takes: Vec<_> = own.into_iter().chain(attachable.filter(|_| may_attach)).collect();
        if breadth == Breadth::ClusterWide {
            return Place { profile, keeps: takes.clone(), takes, may_serve: shared };
        }
        let was_own = shared.into_iter().filter(|id| topology.was_own(id, name));
        let keeps = takes.iter().copied().chain(was_own).collect();
        Place { profile, takes, keeps, may_serve: Vec::new() }
    };
    let mut each: Vec<_> = pool.profiles.iter().map(|profile| place(Some(profile))).collect();
    if each.is_empty() {
        each.push(place(None));
    }

    let is_lost = |it: &Place<'_>| it.takes.is_empty() && it.profile.is_none_or(|it| it.is_primary);
    let is_homeless =
        !has_own && (each.iter().any(is_lost) || each.iter().all(|it| it.takes.is_empty()));
    for place in each.iter_mut().filter(|it| it.takes.is_empty() && !is_homeless) {
        // It can take no new rule, so it loses none that it has.
        let groups = place.profile.into_iter().flat_map(|profile| &profile.groups);
        place.keeps = groups
            .filter(|id| !matches!(topology.kind(id), GroupKind::Other | GroupKind::Outside))
            .chain(attachable)
            .collect();
    }
    each.sort_by_key(|place| (place.takes.is_empty(), place.keeps.len()));
    Places { each, is_homeless, is_unattachable }
}
