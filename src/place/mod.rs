//! Expands the rules into the permissions that each group of one cluster should hold. Pure.

mod expand;
mod expired;
mod findings;
mod gap;
mod named;
mod peers;
mod places;
mod shared;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

pub use gap::{Cause, Extent, Gap};
pub use peers::Peers;

use crate::config::{Config, PeerSpec, Rule, Scope};
use crate::model::{
    AccountId, Claim, ClaimKey, Claims, ClusterName, Findings, GroupId, GroupKind, Interface,
    LiveRule, NodeGroupName, Peer, Permission, Snapshot,
};
use crate::policy::Judge;
use crate::topology::Topology;
use gap::Remark;

/// What every step of planning one cluster starts from.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub config: &'a Config,
    pub snapshot: &'a Snapshot,
    pub topology: &'a Topology,
    pub claim: &'a ClaimKey,
    pub second_claim: &'a ClaimKey,
    pub judge: &'a Judge<'a>,
    pub now: Timestamp,
}

impl<'a> Situation<'a> {
    /// Works out the situation of a snapshot, for as long as `look` needs it.
    pub fn with<T>(
        config: &Config,
        snapshot: &Snapshot,
        now: Timestamp,
        look: impl FnOnce(Situation<'_>) -> T,
    ) -> T {
        let topology = &Topology::of(snapshot, config);
        let claim = &ClaimKey::new(&config.owner, &snapshot.cluster.name);
        let second_claim = &ClaimKey::second(&config.owner, &snapshot.cluster.name);
        let judge = &Judge::new(&snapshot.prefix_lists);
        look(Situation { config, snapshot, topology, claim, second_claim, judge, now })
    }

    pub fn applies_here(self, scope: &Scope) -> bool {
        scope.admits_cluster(&self.snapshot.target, &self.snapshot.cluster.name)
    }

    /// The managed pools of this cluster that a scope selects.
    pub fn selected_by(self, scope: &'a Scope) -> impl Iterator<Item = &'a NodeGroupName> {
        let applies = self.applies_here(scope);
        let pools = self.topology.managed();
        pools
            .filter(move |(name, it)| applies && scope.admits_pool(name, &it.labels))
            .map(|(name, _)| name)
    }

    /// The groups that a scope names here, and that may take its rule.
    pub fn named_by(self, scope: &'a Scope) -> impl Iterator<Item = &'a GroupId> {
        let names = scope.groups.iter().filter(move |_| self.applies_here(scope));
        names
            .filter_map(move |it| crate::topology::named::find(self.snapshot, self.config, it).ok())
    }

    /// Whether a rule on the group may reach a machine that the scope selects, in any cluster.
    pub fn reaches(self, group: &GroupId, scope: &Scope) -> bool {
        let mut carriers = self.topology.groups.get(group).into_iter().flat_map(|it| &it.carriers);
        (scope.is_cluster_wide() && self.applies_here(scope))
            || carriers.any(|carrier| carrier.may_be_in(self.snapshot, scope))
    }

    /// Whether another cluster's machines carry the rule's group, and it is declared for them. That
    /// cluster's part of the pass may have yet to claim it.
    pub fn is_declared_next_door(self, live: &LiveRule) -> bool {
        let Self { config, snapshot, topology, now, .. } = self;
        let carriers = topology.groups.get(&live.group).into_iter().flat_map(|it| &it.carriers);
        let mut others = carriers.filter(|it| {
            it.cluster != snapshot.cluster.name && config.clusters.matches(it.cluster.as_str())
        });
        others.any(|carrier| {
            config.rules.iter().any(|rule| {
                !rule.has_expired(now)
                    && (rule.scope.is_cluster_wide() || rule.allow_shared)
                    && carrier.may_be_in(snapshot, &rule.scope)
                    && rule.may_give(&live.permission)
                    && rule.peers.iter().any(|it| match &it.spec {
                        PeerSpec::Holder => live.permission.peer.group() == Some(&live.group),
                        spec => spec.fixed() == Some(&live.permission.peer),
                    })
            })
        })
    }

    /// For a rule of ours on an own group: the same rule of ours on the cluster security group.
    pub fn twin_on_the_cluster_group(self, live: &LiveRule) -> Option<&'a LiveRule> {
        let id = self.snapshot.cluster.security_group.as_ref()?;
        let is_own = self.topology.kind(&live.group) == GroupKind::Own && self.is_ours(live);
        let to_itself = (live.permission.peer.group() == Some(&live.group))
            .then(|| Permission { peer: Peer::Group(id.clone()), ..live.permission.clone() });
        let forms = to_itself.iter().chain([&live.permission]).filter(|_| is_own);
        forms.filter_map(|it| self.snapshot.rule(id, it)).find(|it| self.is_ours(it))
    }

    /// Whether a pass of ours has claimed it, and the claim stands.
    pub fn is_ours(self, rule: &LiveRule) -> bool {
        matches!(self.claims(rule).ours, Some(Claim::Wanted | Claim::Until(_)))
    }

    /// As it is for each of our two keys. To the one, the other is like another owner's.
    pub fn by_each_key(self) -> [Self; 2] {
        [self, Self { claim: self.second_claim, second_claim: self.claim, ..self }]
    }

    /// When the longest of our grants on a rule ends.
    pub fn grant_on(self, rule: &LiveRule) -> Option<Timestamp> {
        let ends = self.by_each_key().map(|it| match it.claims(rule).ours {
            Some(Claim::Grant(end)) => Some(end),
            _ => None,
        });
        ends.into_iter().max()?
    }

    pub fn claims(self, rule: &LiveRule) -> Claims {
        Claims::read(&rule.tags, self.claim, self.now, |key| {
            self.is_ours_for_a_deleted_cluster(key)
        })
    }

    /// A control plane's interfaces are a second witness, should the list of clusters be short.
    fn is_ours_for_a_deleted_cluster(self, key: &str) -> bool {
        let Self { config, snapshot, .. } = self;
        let is_for = |name: &str| {
            [ClaimKey::new, ClaimKey::second]
                .iter()
                .any(|of| of(&config.owner, &ClusterName::new(name)).as_str() == key)
        };
        ClaimKey::split(key).is_some_and(|(owner, _)| owner == config.owner.as_str())
            && !snapshot.listed.iter().any(|name| is_for(name.as_str()))
            && !snapshot.seen_interfaces().filter_map(Interface::control_plane_of).any(is_for)
    }
}

pub type ByGroup<T> = BTreeMap<GroupId, BTreeMap<Permission, T>>;

#[derive(Debug, Default)]
pub struct Placement<'a> {
    pub wanted: ByGroup<Wanted<'a>>,
    /// Where a declared rule is not wholly in place, and why.
    pub gaps: Vec<Gap<'a>>,
    remarks: BTreeMap<Remark, BTreeSet<&'a NodeGroupName>>,
    /// What expired rules stood for, on each group that they could have been on.
    pub expired: ByGroup<&'a Rule>,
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
    /// That of the declared rule which lasts longest.
    pub claim: Option<Claim>,
    /// The pools that rely on it.
    pub pools: Vec<&'a NodeGroupName>,
    pub peer_account: Option<&'a AccountId>,
}

impl<'a> Placement<'a> {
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
