//! Expands the rules into the permissions that each group of one cluster should hold. Pure.

mod candidates;
mod expand;
mod expired;
mod peers;
mod unmatched;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

pub use unmatched::{is_paused, meant_to_except};

use crate::config::{Config, Rule, Scope};
use crate::model::{
    AccountId, ClaimKey, Direction, Findings, GroupId, NodeGroupName, Permission, Snapshot, Traffic,
};
use crate::placement::Placement;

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
    /// The node groups of this cluster that a scope selects.
    pub fn selected_by(self, scope: &'a Scope) -> impl Iterator<Item = &'a NodeGroupName> {
        let Snapshot { target, cluster, .. } = self.snapshot;
        let applies = scope.admits_cluster(target, &cluster.name);
        let all = cluster.node_groups.iter();
        all.filter(move |it| applies && scope.admits_node_group(it)).map(|it| &it.name)
    }

    /// Whether a node group that the scope selects carries the group.
    pub fn reaches(self, group: &GroupId, scope: &Scope) -> bool {
        let carriers = self.placement.carriers(group).iter();
        let mut carriers =
            carriers.filter_map(|name| self.snapshot.cluster.node_group(name.as_str()));
        carriers.any(|node_group| scope.admits_node_group(node_group))
    }
}

pub type ByGroup<T> = BTreeMap<GroupId, BTreeMap<Permission, T>>;

#[derive(Debug, Default)]
pub struct Desired<'a> {
    pub wanted: ByGroup<Wanted<'a>>,
    /// What is wanted, but cannot be placed or is not yet on every node.
    pub gaps: Vec<Gap<'a>>,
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
    pub findings: Findings,
}

#[derive(Debug, Default)]
pub struct Wanted<'a> {
    /// By name. The first gives the description.
    pub rules: Vec<&'a Rule>,
    /// The node groups that rely on it. With none, it is kept if it is there, and never written.
    pub node_groups: Vec<&'a NodeGroupName>,
    pub peer_account: Option<&'a AccountId>,
}

/// Traffic that a node group should have and lacks. Rules that overlap it must stay.
#[derive(Clone, Debug)]
pub struct Gap<'a> {
    pub rule: &'a Rule,
    pub node_group: &'a NodeGroupName,
    pub traffic: Traffic,
    /// How many missing permissions it stands for.
    pub missing: usize,
    /// The group that refused it for lack of room, if that is the cause.
    pub full: Option<GroupId>,
}

impl Gap<'_> {
    pub fn overlaps(&self, direction: Direction, traffic: Traffic) -> bool {
        self.rule.direction == direction && self.traffic.overlaps(traffic)
    }
}

impl<'a> Desired<'a> {
    pub fn of(situation: Situation<'a>) -> Self {
        expand::expand(situation)
    }

    /// Whether some wanted permission is in the group, or has it as its peer.
    pub fn uses(&self, group: &GroupId) -> bool {
        self.uses_without(group, &BTreeSet::new())
    }

    /// The same, were there never to be the `absent` groups.
    pub fn uses_without(&self, group: &GroupId, absent: &BTreeSet<&GroupId>) -> bool {
        let mut holders = self.wanted.iter().filter(|(holder, _)| !absent.contains(holder));
        holders.any(|(holder, wanted)| {
            wanted.keys().map(|it| it.peer.group()).any(|peer| {
                (holder == group || peer == Some(group))
                    && peer.is_none_or(|peer| !absent.contains(peer))
            })
        })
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
