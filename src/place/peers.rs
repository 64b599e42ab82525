//! Turns the peers that a rule names into the peers of one cluster.

use std::collections::BTreeSet;

use super::gap::Remark;
use super::{Cause, Situation};
use crate::config::{DeclaredPeer, Pattern, PeerSpec, Rule};
use crate::model::{
    AccountId, Cluster, Existence, GroupId, GroupKind, NodeGroupName, Peer, Permission, PoolKind,
    PrefixList, Snapshot, Traffic, text,
};
use crate::topology::{Pool, PoolState, attachable, dormant_pool, is_of_a_dying_cluster};

const OR_SHARE: &str = "; or set `allow_shared: true` on the rule, which admits every machine that carries its shared group";

#[derive(Default)]
pub struct Peers<'a> {
    pub found: Vec<Resolved<'a>>,
    /// Groups that a rule keeps admitting where it does, and admits nowhere anew: a pool's own
    /// group that others have come to carry, or whose pool shows no nodes; and the shared groups of
    /// pools that are draining or may be at zero.
    pub lingering: Vec<Resolved<'a>>,
    /// One for each peer that is not found, or not yet whole.
    pub lacking: Vec<Cause>,
    /// Pools that are peers through a group from nodegate.
    pub attached: Vec<&'a NodeGroupName>,
    pub remarks: Vec<Remark>,
}

pub struct Resolved<'a> {
    /// `None` for the group that holds the rule.
    pub peer: Option<Peer>,
    pub account: Option<&'a AccountId>,
    pub declared: &'a DeclaredPeer,
}

impl<'a> Resolved<'a> {
    fn to(group: &GroupId, declared: &'a DeclaredPeer) -> Self {
        Self { peer: Some(Peer::Group(group.clone())), account: None, declared }
    }

    pub fn permission_on(&self, holder: &GroupId, rule: &Rule, traffic: Traffic) -> Permission {
        let peer = self.peer.clone().unwrap_or_else(|| Peer::Group(holder.clone()));
        Permission { direction: rule.direction, traffic, peer }
    }

    pub fn group(&self) -> Option<&GroupId> {
        self.peer.as_ref()?.group()
    }
}

impl<'a> Peers<'a> {
    pub fn of(situation: Situation<'a>, rule: &'a Rule) -> Self {
        let snapshot = situation.snapshot;
        let mut peers = Self::default();
        for declared in &rule.peers {
            match &declared.spec {
                PeerSpec::Fixed { peer, account } => {
                    peers.found.push(Resolved {
                        peer: Some(peer.clone()),
                        account: account.as_ref(),
                        declared,
                    });
                }
                PeerSpec::Holder => {
                    peers.found.push(Resolved { peer: None, account: None, declared });
                }
                PeerSpec::ControlPlane if !snapshot.cluster.control_plane_groups.is_empty() => {
                    let further = snapshot.cluster.control_plane_groups.iter();
                    peers.found.extend(further.map(|group| Resolved::to(group, declared)));
                }
                PeerSpec::ClusterGroup | PeerSpec::ControlPlane => {
                    match &snapshot.cluster.security_group {
                        Some(group) => peers.found.push(Resolved::to(group, declared)),
                        None => peers.unresolved(
                            declared,
                            "needs the cluster security group, and EKS names none".into(),
                            "name the group with `source_security_group_id`",
                        ),
                    }
                }
                PeerSpec::ListName(name) => peers.prefix_list(snapshot, declared, name),
                PeerSpec::GroupName(name) => peers.named(situation, declared, name),
                PeerSpec::NodeGroup { pattern, .. } => {
                    peers.pools(situation, rule, declared, pattern);
                }
            }
        }
        let mut seen = BTreeSet::new();
        peers.found.retain(|it| {
            it.account.is_some() || it.group().is_none_or(|id| seen.insert(id.clone()))
        });
        peers
    }

    /// Whether the rule, with these peers, stands for a permission on a group.
    pub fn give(&self, rule: &Rule, group: &GroupId, permission: &Permission) -> bool {
        let mut peers = self.found.iter().chain(&self.lingering);
        rule.traffic.contains(&permission.traffic)
            && peers.any(|it| it.permission_on(group, rule, permission.traffic) == *permission)
    }

    fn unresolved(&mut self, declared: &DeclaredPeer, why: String, fix: impl Into<String>) {
        self.lacking.push(Cause::PeerUnresolved {
            origin: declared.origin.clone(),
            why,
            fix: fix.into(),
        });
    }

    fn named(&mut self, situation: Situation<'a>, declared: &'a DeclaredPeer, name: &str) {
        let snapshot = situation.snapshot;
        let groups = snapshot.groups.values();
        let named: Vec<_> = groups.filter(|it| it.name == name && snapshot.in_vpc(it)).collect();
        if let [group] = named[..] {
            return self.found.push(Resolved::to(&group.id, declared));
        }
        let how_many = if named.is_empty() { "none" } else { "several" };
        self.unresolved(
            declared,
            format!("names the security group `{name}`, and the cluster's VPC has {how_many} of that name"),
            "check the name and its letter case, or use `source_security_group_id`",
        );
    }

    fn prefix_list(&mut self, snapshot: &Snapshot, declared: &'a DeclaredPeer, name: &str) {
        let region = &snapshot.target.region;
        let names = PrefixList::names_for(name, region);
        let lists = snapshot.prefix_lists.whole().map(|all| {
            all.values().filter(|it| names.contains(&it.name)).map(|it| &it.id).collect::<Vec<_>>()
        });
        let why = match lists.as_deref() {
            Some([id]) => {
                let peer = Some(Peer::PrefixList((*id).clone()));
                return self.found.push(Resolved { peer, account: None, declared });
            }
            None => "the lists could not be read".into(),
            Some([]) => format!("{region} has none named {}", names.join(" or ")),
            Some(ids) => format!("{region} has several of that name: {}", text::list(ids, 5)),
        };
        self.unresolved(
            declared,
            format!("names the prefix list `{name}`, and {why}"),
            "check the name and its letter case, or use `prefix_list_ids`",
        );
    }

    fn pools(
        &mut self,
        situation: Situation<'a>,
        rule: &Rule,
        declared: &'a DeclaredPeer,
        pattern: &Pattern,
    ) {
        let Situation { config, snapshot, topology, .. } = situation;
        let must_exist = !pattern.is_glob() && PoolKind::of(pattern.as_str()) == PoolKind::Managed;
        if must_exist && !topology.pools.contains_key(pattern.as_str()) {
            return self.unresolved(
                declared,
                format!("has the node group `{pattern}` as a peer, and this cluster has none of that name"),
                "correct the name, or limit the rule with `cluster`",
            );
        }
        for (name, pool) in topology.managed().filter(|(name, _)| pattern.matches(name.as_str())) {
            self.pool(situation, rule, declared, name, pool);
        }
        // A pool that is at zero comes back on some shared group.
        let may_be_at_zero = !topology.pools.contains_key(pattern.as_str())
            && config
                .managed_kinds()
                .any(|kind| kind != PoolKind::Managed && pattern.may_match(kind));
        let keeps_shared =
            rule.may_share_peer(&declared.spec) && (may_be_at_zero || pattern.as_str() == "*");
        for group in snapshot.groups.values() {
            let is_dormant = || {
                dormant_pool(config, topology, group)
                    .is_some_and(|name| pattern.matches(name.as_str()))
            };
            if is_dormant() || (keeps_shared && topology.kind(&group.id) == GroupKind::Shared) {
                self.lingering.push(Resolved::to(&group.id, declared));
            }
        }
    }

    fn pool(
        &mut self,
        situation: Situation<'a>,
        rule: &Rule,
        declared: &'a DeclaredPeer,
        name: &'a NodeGroupName,
        pool: &Pool,
    ) {
        let Situation { snapshot, topology, .. } = situation;
        if pool.state == PoolState::Leaving
            && snapshot.nodes_of(name).is_some_and(|it| it.is_empty())
        {
            return;
        }
        let own = topology.groups_of(name, GroupKind::Own);
        let shared: Vec<_> =
            pool.profiles.iter().flat_map(|it| topology.shared_for(snapshot, it)).collect();
        self.found.extend(own.iter().map(|group| Resolved::to(group, declared)));
        let was_own = topology.carried_by(name).filter(|group| topology.was_own(group, name));
        self.lingering.extend(was_own.map(|group| Resolved::to(group, declared)));

        let is_peer = format!("has the node group `{name}` as a peer");
        match (&pool.state, topology.attachable(name)) {
            (PoolState::InDoubt { cause, fix }, _) => {
                self.unresolved(declared, format!("{is_peer}, and {cause}"), fix);
            }
            (PoolState::Creating, _) => self.lacking.push(Cause::Unready(name.clone())),
            (state, _) if topology.has_own_group(name) => {
                let lacks_it =
                    pool.profiles.iter().any(|it| own.iter().all(|id| !it.groups.contains(*id)));
                if lacks_it && *state == PoolState::Ready {
                    self.remarks
                        .push(Remark::PartOfPeer { rule: rule.name.clone(), peer: name.clone() });
                }
            }
            (_, Some(group)) if topology.attached(name).is_some() => {
                self.through(situation, declared, name, group);
            }
            (PoolState::Leaving, _) => {
                let draining = shared.iter().filter(|_| rule.may_share_peer(&declared.spec));
                self.lingering.extend(draining.map(|group| Resolved::to(group, declared)));
            }
            (PoolState::Ready, Some(group))
                if attachable::obstacle(snapshot, name, pool).is_none() =>
            {
                self.through(situation, declared, name, group);
            }
            (PoolState::Ready, _) if rule.may_share_peer(&declared.spec) && !shared.is_empty() => {
                self.found.extend(shared.iter().map(|group| Resolved::to(group, declared)));
            }
            (PoolState::Ready, Some(_)) => self.lacking.push(Cause::Unattachable(name.clone())),
            (PoolState::Ready, None) => self.unresolved(
                declared,
                format!("{is_peer}, which has no security group of its own"),
                super::findings::how_to_get_a_group(situation, &[name])
                    + if rule.scope.groups.is_empty() { "" } else { OR_SHARE },
            ),
        }
    }

    fn through(
        &mut self,
        situation: Situation<'a>,
        declared: &'a DeclaredPeer,
        name: &'a NodeGroupName,
        group: &GroupId,
    ) {
        self.found.push(Resolved::to(group, declared));
        self.attached.push(name);
        if !is_on_every_node(situation, name) {
            self.lacking.push(Cause::Attaching);
        }
    }
}

/// Whether a pool has an attached group, and all its nodes carry it.
pub fn is_on_every_node(situation: Situation<'_>, name: &NodeGroupName) -> bool {
    let attached = situation.topology.attached(name);
    let nodes = attached.and_then(|group| situation.snapshot.carrying(name, group));
    nodes.is_some_and(|(carrying, all)| carrying == all)
}

/// Groups whose deletion a reference would block: those that EKS is deleting in any known cluster,
/// and, if `attach`, those that nodegate made for a node group that is gone.
pub fn doomed(situation: Situation<'_>, attach: bool) -> BTreeSet<GroupId> {
    let snapshot = situation.snapshot;
    let clusters = snapshot.known_neighbours().chain([&*snapshot.cluster]);
    let mut doomed: BTreeSet<_> = clusters.flat_map(Cluster::doomed_groups).cloned().collect();
    let of_dying_clusters =
        snapshot.groups.values().filter(|it| is_of_a_dying_cluster(snapshot, it));
    doomed.extend(of_dying_clusters.map(|group| group.id.clone()));
    // Of a cluster that is not selected, EKS was not asked, so no node group is known to be gone.
    let selected = snapshot.cluster.existence != Existence::Unselected;
    for group in snapshot.groups.values().filter(|_| attach && selected) {
        // EC2's list of instances is a second witness, should EKS's list of node groups be short.
        if let Some((cluster, name)) = group.made_for()
            && cluster == snapshot.cluster.name
            && !situation.topology.groups.contains_key(&group.id)
            && snapshot.nodes_of(&name).is_some_and(|nodes| nodes.is_empty())
        {
            doomed.insert(group.id.clone());
        }
    }
    doomed
}
