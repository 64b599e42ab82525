//! Expands the rules into the permissions that each group of one cluster should hold. Pure.

mod expand;
mod expired;
mod findings;
mod gap;
mod peers;
mod places;
mod shared;
mod unmatched;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

pub use gap::{Cause, Extent, Gap};
pub use unmatched::{is_paused, meant_to_except};

use crate::config::{Config, Rule, Scope};
use crate::model::{
    AccountId, Claim, ClaimKey, Claims, Findings, GroupId, LiveRule, NodeGroupName, Permission,
    Snapshot,
};
use crate::placement::Placement;
use gap::Remark;

/// What every step of planning one cluster starts from.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub config: &'a Config,
    pub snapshot: &'a Snapshot,
    pub placement: &'a Placement,
    pub claim: &'a ClaimKey,
    pub now: Timestamp,
}

impl<'a> Situation<'a> {
    pub fn applies_here(self, scope: &Scope) -> bool {
        scope.admits_cluster(&self.snapshot.target, &self.snapshot.cluster.name)
    }

    /// The managed pools of this cluster that a scope selects.
    pub fn selected_by(self, scope: &'a Scope) -> impl Iterator<Item = &'a NodeGroupName> {
        let applies = self.applies_here(scope);
        let pools = self.placement.managed();
        pools
            .filter(move |(name, it)| applies && scope.admits_pool(name, &it.labels))
            .map(|(name, _)| name)
    }

    /// Whether a rule on the group may reach a machine that the scope selects, in any cluster.
    pub fn reaches(self, group: &GroupId, scope: &Scope) -> bool {
        let mut carriers = self.placement.groups.get(group).into_iter().flat_map(|it| &it.carriers);
        (scope.is_cluster_wide() && self.applies_here(scope))
            || carriers.any(|carrier| carrier.may_be_in(self.snapshot, scope))
    }

    pub fn is_ours(self, rule: &LiveRule) -> bool {
        Claims::read(&rule.tags, self.claim).ours == Some(Claim::Wanted)
    }
}

pub type ByGroup<T> = BTreeMap<GroupId, BTreeMap<Permission, T>>;

#[derive(Debug, Default)]
pub struct Desired<'a> {
    pub wanted: ByGroup<Wanted<'a>>,
    /// Where a declared rule is not wholly in place, and why.
    pub gaps: Vec<Gap<'a>>,
    remarks: BTreeMap<Remark, BTreeSet<&'a NodeGroupName>>,
    /// What expired rules stood for, on each group that they could have been on.
    pub expired: ByGroup<&'a Rule>,
    /// Rules that name a cluster or node group which was not found. They may be meant for any.
    pub unmatched: Vec<&'a Rule>,
    /// Node groups that rules would reach, or name as peers, through a group from nodegate.
    pub attached: BTreeSet<NodeGroupName>,
    /// Groups that are about to be deleted, and so are no wanted peers.
    pub doomed: BTreeSet<GroupId>,
    /// Another cluster may be deleting a peer, or have a node group whose name seems misspelt.
    pub needs_neighbours: bool,
}

#[derive(Debug, Default)]
pub struct Wanted<'a> {
    /// The first gives the description. With none, it is kept if it is there, and never written.
    pub rules: Vec<&'a Rule>,
    /// The pools that rely on it.
    pub pools: Vec<&'a NodeGroupName>,
    pub peer_account: Option<&'a AccountId>,
}

impl<'a> Desired<'a> {
    pub fn of(situation: Situation<'a>) -> Self {
        // Who gets an attached group is settled first, so that no rule passes through a shared
        // group on its way there.
        let first = expand::expand(situation, &BTreeSet::new());
        let is_coming = |name: &&NodeGroupName| first.uses(&GroupId::Planned((*name).clone()));
        let coming: BTreeSet<_> = first.attached.iter().filter(is_coming).cloned().collect();
        if coming.is_empty() { first } else { expand::expand(situation, &coming) }
    }

    /// What a person is told of the gaps, and of rules that are in place in a way worth knowing.
    pub fn findings(&self, situation: Situation<'_>) -> Findings {
        findings::of(situation, self)
    }

    /// Whether some wanted permission is in the group, or has it as its peer.
    pub fn uses(&self, group: &GroupId) -> bool {
        let mut permissions = self.wanted.values().flat_map(BTreeMap::keys);
        self.wanted.get(group).is_some_and(|it| !it.is_empty())
            || permissions.any(|it| it.peer.group() == Some(group))
    }

    /// For giving up every rule.
    pub fn nothing(situation: Situation<'a>) -> Self {
        Self { doomed: peers::doomed(situation, true), ..Self::default() }
    }
}

pub fn lookup<'m, T>(
    map: &'m ByGroup<T>,
    group: &GroupId,
    permission: &Permission,
) -> Option<&'m T> {
    map.get(group)?.get(permission)
}
