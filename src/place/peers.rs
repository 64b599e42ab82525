//! Turns the peers that a rule names into networks, prefix lists and groups of one cluster.

use std::collections::BTreeSet;

use super::{PeerProblem, Reason, Situation};
use crate::config::{DeclaredPeer, Pattern, PeerSpec, Rule};
use crate::model::{AccountId, Cluster, GroupId, GroupKind, NodeGroupName, Peer, PrefixList};
use crate::topology::{Obstacle, Pool, PoolState, Use, pool_at_zero};

#[derive(Default)]
pub struct Peers<'a> {
    /// The peers that the rule is added for.
    pub to_add: Vec<Resolved<'a>>,
    /// Groups that the rule goes on admitting where it already does, and admits nowhere else.
    pub only_kept: Vec<Resolved<'a>>,
    /// Why some peer is not among the `to_add`, or not all of it.
    pub problems: Vec<Reason<'a>>,
}

pub struct Resolved<'a> {
    /// `None` for `self`: the group that holds the rule.
    pub peer: Option<Peer>,
    pub account: Option<&'a AccountId>,
    pub declared: &'a DeclaredPeer,
    /// It is only kept, and every node that it admits is admitted by one of the `to_add` too.
    pub is_extra: bool,
}

impl<'a> Resolved<'a> {
    fn new(peer: Option<Peer>, declared: &'a DeclaredPeer) -> Self {
        Self { peer, account: None, declared, is_extra: false }
    }

    fn group(id: &GroupId, declared: &'a DeclaredPeer) -> Self {
        Self::new(Some(Peer::Group(id.clone())), declared)
    }

    pub fn group_id(&self) -> Option<&GroupId> {
        self.peer.as_ref()?.group()
    }

    pub fn is_a_pool_peer(&self) -> bool {
        matches!(self.declared.spec, PeerSpec::NodeGroup { .. })
    }
}

impl<'a> Peers<'a> {
    pub fn of(situation: Situation<'a>, rule: &'a Rule) -> Self {
        let mut peers = Self::default();
        for declared in &rule.peers {
            Lookup { situation, rule, declared, peers: &mut peers }
                .any(&situation.snapshot.cluster);
        }
        let mut seen = BTreeSet::new();
        peers.to_add.retain(|it| {
            it.account.is_some() || it.group_id().is_none_or(|id| seen.insert(id.clone()))
        });

        // A reference would keep a group from being deleted, so none is added once nothing may be using it.
        let use_of =
            |peer: &Resolved<'_>| Some(situation.topology.being_deleted.get(peer.group_id()?)?.1);
        let unsure = peers
            .to_add
            .extract_if(.., |peer| matches!(use_of(peer), Some(Use::Unused | Use::Unknown)));
        peers.only_kept.extend(unsure);
        peers.only_kept.retain(|peer| use_of(peer) != Some(Use::Unused));
        peers
    }

    /// Unlike the groups of pools, these can be looked up for a neighbouring cluster too.
    pub fn other_than_pools(
        situation: Situation<'a>,
        rule: &'a Rule,
        cluster: &'a Cluster,
    ) -> Self {
        let mut peers = Self::default();
        for declared in
            rule.peers.iter().filter(|it| !matches!(it.spec, PeerSpec::NodeGroup { .. }))
        {
            Lookup { situation, rule, declared, peers: &mut peers }.any(cluster);
        }
        peers
    }
}

/// Looks up one of a rule's peers.
struct Lookup<'a, 'p> {
    situation: Situation<'a>,
    rule: &'a Rule,
    declared: &'a DeclaredPeer,
    peers: &'p mut Peers<'a>,
}

impl<'a> Lookup<'a, '_> {
    fn any(&mut self, cluster: &Cluster) {
        let declared = self.declared;
        match &declared.spec {
            PeerSpec::Fixed { peer, account } => {
                self.peers.to_add.push(Resolved {
                    account: account.as_ref(),
                    ..Resolved::new(Some(peer.clone()), declared)
                });
            }
            PeerSpec::SelfGroup => self.peers.to_add.push(Resolved::new(None, declared)),
            PeerSpec::ControlPlane if !cluster.control_plane_groups.is_empty() => {
                self.add(&cluster.control_plane_groups);
            }
            PeerSpec::ClusterGroup | PeerSpec::ControlPlane => match &cluster.security_group {
                Some(group) => self.add([group]),
                None => self.fail(PeerProblem::NoClusterGroup),
            },
            PeerSpec::PrefixListName(name) => self.prefix_list(name),
            PeerSpec::GroupName(name) => self.group_by_name(name),
            PeerSpec::NodeGroup { pattern, is_all } => self.pools(pattern, *is_all),
        }
    }

    fn add<'g>(&mut self, groups: impl IntoIterator<Item = &'g GroupId>) {
        self.peers.to_add.extend(groups.into_iter().map(|id| Resolved::group(id, self.declared)));
    }

    fn keep(&mut self, group: &GroupId, is_extra: bool) {
        self.peers.only_kept.push(Resolved { is_extra, ..Resolved::group(group, self.declared) });
    }

    fn fail(&mut self, problem: PeerProblem<'a>) {
        self.peers.problems.push(Reason::Peer(&self.declared.origin, problem));
    }

    fn group_by_name(&mut self, name: &'a str) {
        let snapshot = self.situation.snapshot;
        let named: Vec<_> =
            snapshot.groups.values().filter(|it| it.name == name && snapshot.in_vpc(it)).collect();
        match named[..] {
            [group] => self.add([&group.id]),
            _ => self.fail(PeerProblem::GroupName(name, named.len())),
        }
    }

    fn prefix_list(&mut self, name: &'a str) {
        let snapshot = self.situation.snapshot;
        let names = PrefixList::names_for(name, &snapshot.target.region);
        let lists: Option<Vec<_>> = snapshot.prefix_lists.whole().map(|all| {
            all.values().filter(|it| names.contains(&it.name)).map(|it| &it.id).collect()
        });
        match lists.as_deref() {
            Some(&[id]) => self
                .peers
                .to_add
                .push(Resolved::new(Some(Peer::PrefixList(id.clone())), self.declared)),
            _ => self.fail(PeerProblem::ListName(name, lists)),
        }
    }

    fn pools(&mut self, pattern: &'a Pattern, is_all: bool) {
        let Situation { config, snapshot, topology, .. } = self.situation;
        if !pattern.is_glob()
            && !topology.may_be_out_of_sight(&NodeGroupName::new(pattern.as_str()))
            && !topology.pools.contains_key(pattern.as_str())
        {
            return self.fail(PeerProblem::NoSuchNodeGroup(pattern.as_str()));
        }
        // The groups on the interfaces that no added peer stands for.
        let mut uncovered = BTreeSet::new();
        for (name, pool) in topology.managed().filter(|(name, _)| pattern.matches(name.as_str())) {
            let groups = self.pool(name, pool, is_all);
            let lacking: Vec<_> = pool
                .profiles
                .iter()
                .filter(|profile| !groups.iter().any(|id| profile.has(id)))
                .collect();
            uncovered.extend(lacking.iter().flat_map(|profile| &profile.groups));
            if !lacking.is_empty() && !groups.is_empty() && pool.state == PoolState::Ready {
                self.peers.problems.push(Reason::PartOfPeer(name));
            }
            if pool.state == PoolState::Deleting && pool.nodes > 0 && !lacking.is_empty() {
                self.peers.problems.push(Reason::PeerDraining);
            }
            self.add(groups);
            for group in topology
                .carried_by(name)
                .filter(|group| topology.is_meant_for_but_shared(group, name))
            {
                self.keep(group, false);
            }
            if let Some(group) = topology.attached(name).filter(|_| is_all) {
                self.keep(group, !uncovered.contains(group));
            }
        }
        for group in snapshot.groups.values() {
            if pool_at_zero(config, topology, group)
                .is_some_and(|name| pattern.matches(name.as_str()))
            {
                self.keep(&group.id, false);
            }
        }
        if self.rule.may_share_peer(&self.declared.spec) {
            self.shared_groups(pattern, is_all, &uncovered);
        }
    }

    /// The groups that stand for one pool.
    fn pool(&mut self, name: &'a NodeGroupName, pool: &'a Pool, is_all: bool) -> Vec<&'a GroupId> {
        let Situation { snapshot, topology, .. } = self.situation;
        let mut groups = topology.groups_of(name, GroupKind::Own);
        // A new node starts without an attached group, and `all` must take it in from the start.
        let attachable = topology.attachable(name).filter(|_| !is_all);
        let shared =
            || pool.profiles.iter().flat_map(|profile| topology.best_shared(snapshot, profile));
        let may_share = self.rule.may_share_peer(&self.declared.spec) && shared().next().is_some();
        let obstacle = || Obstacle::for_pool(snapshot, name, pool);
        match (&pool.state, attachable) {
            (PoolState::Deleting, _)
                if snapshot.nodes_of(name).is_some_and(|nodes| nodes.is_empty()) =>
            {
                groups.clear();
            }
            (PoolState::InDoubt { .. }, _) => self.fail(PeerProblem::InDoubt(name)),
            (PoolState::Creating, _) => self.peers.problems.push(Reason::Creating(name)),
            _ if topology.has_own_group(name) => {}
            (state, Some(group))
                if topology.attached(name).is_some()
                    || (*state == PoolState::Ready && obstacle().is_none()) =>
            {
                groups.push(group);
                self.peers.problems.extend(super::slots::attachment(self.situation, name));
            }
            (PoolState::Deleting, _) => {}
            (PoolState::Ready, _) if may_share => groups.extend(shared()),
            (PoolState::Ready, Some(_)) => {
                self.peers.problems.extend(obstacle().map(|it| Reason::Unattachable(name, it)));
            }
            (PoolState::Ready, None) if is_all => self.fail(PeerProblem::NoGroupAtLaunch(name)),
            (PoolState::Ready, None) => self.fail(PeerProblem::NoGroup(name)),
        }
        groups
    }

    /// A reference to a shared group stays while the peer is `all`, or a pool that may carry the group.
    fn shared_groups(&mut self, pattern: &Pattern, is_all: bool, uncovered: &BTreeSet<&GroupId>) {
        let Situation { config, topology, .. } = self.situation;
        let names_a_pool_at_zero = self.situation.may_name_a_pool_at_zero(pattern);
        for (id, group) in
            topology.groups.iter().filter(|(_, group)| group.kind == GroupKind::Shared)
        {
            let mut future =
                topology.future.iter().filter(|(_, profile)| profile.groups.contains(id));
            let awaits_nodes =
                future.any(|(kind, _)| config.manages(*kind) && pattern.may_match(*kind));
            let on_named_pool = group
                .pools
                .iter()
                .any(|name| topology.pools[name].is_managed && pattern.matches(name.as_str()));
            if is_all || on_named_pool || awaits_nodes || names_a_pool_at_zero {
                let is_needed = awaits_nodes
                    || uncovered.contains(id)
                    || (is_all && self.situation.left_out_carriers(id).next().is_some());
                self.keep(id, !is_needed);
            }
        }
    }
}
