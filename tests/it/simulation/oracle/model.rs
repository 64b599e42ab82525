//! What one owner wants of one cluster, worked out from the documented behaviour alone.
//!
//! It does not say where a rule must go, only where it may: any of those places meets the need.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::super::declared::{
    DATABASE, Declared, DeclaredRule, KEPT, LABEL, NODE_GROUPS, OTHER_POOLS, Peer, matches,
};
use super::super::events::COMMON;
use super::super::has_lapsed;
pub use super::pools::Kind;
use super::pools::{self, Pool, Pools, is_offered, is_tagged_for};
use crate::sim::{Cluster, Group, Interface, NodeGroup, Permission, Region, Rule};
use crate::sim::{RuleRequest, Tags};

pub struct Model<'a> {
    pub aws: &'a Region,
    pub declared: &'a Declared,
    pub cluster: &'a Cluster,
    pub claim_key: String,
    pub now: u64,
    pub pools: Pools<'a>,
    kinds: BTreeMap<&'a str, Kind>,
    pub needs: Vec<Need<'a>>,
    pub expired: Vec<Need<'a>>,
}

/// One profile's need for one permission. That of whoever carries a shared group has no pool's name.
pub struct Need<'a> {
    pub pool: Rc<Pool<'a>>,
    pub profile: BTreeSet<&'a str>,
    pub rule: &'a DeclaredRule,
    pub peer: Resolved<'a>,
    /// Where it may be added.
    pub places: Vec<&'a Group>,
    /// Where it counts if it is there already.
    pub more_places: Vec<&'a Group>,
    /// It must be put in place or reported. Otherwise it may be, but need not.
    pub is_due: bool,
    /// Where it is in place, it must stay.
    pub is_protected: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resolved<'a> {
    To(&'a str),
    /// A peer's own group that others have come to carry: a rule may keep it, and none gains it.
    Kept(&'a str),
    Holder,
    /// A name that leads to no group.
    Nothing,
    /// A node group that has no group of its own.
    Groupless(&'a str),
}

impl<'a> Model<'a> {
    pub fn new(aws: &'a Region, declared: &'a Declared, cluster: &str, now: u64) -> Self {
        let cluster = &aws.clusters[cluster];
        let pools = pools::of(aws, cluster);
        let consent = format!("nodegate/allow/{}", declared.owner);
        let kind = |it: &'a Group| {
            (
                &*it.id,
                if it.tags.contains_key(&consent) {
                    Kind::Outside
                } else {
                    pools::kind(it, cluster, &pools, declared.every_kind)
                },
            )
        };
        let mut model = Self {
            aws,
            declared,
            cluster,
            claim_key: declared.claim_key(&cluster.name),
            kinds: aws.groups.values().map(kind).collect(),
            pools,
            now,
            needs: Vec::new(),
            expired: Vec::new(),
        };
        for rule in
            declared.rules.values().filter(|it| it.cluster.is_none_or(|it| it == cluster.name))
        {
            let needs = model.needs_of(rule);
            if rule.expires.is_some_and(|time| time <= now) {
                &mut model.expired
            } else {
                &mut model.needs
            }
            .extend(needs);
        }
        model
    }

    fn managed(&self) -> impl Iterator<Item = &Rc<Pool<'a>>> {
        self.pools.values().filter(|it| self.declared.every_kind || it.node_group.is_some())
    }

    fn needs_of(&self, rule: &'a DeclaredRule) -> Vec<Need<'a>> {
        let peers: Vec<_> = rule.peers.iter().flat_map(|peer| self.resolve(*peer)).collect();
        if rule.names_a_group() {
            return self.needs_on_a_named_group(rule, &peers);
        }
        let mut needs = Vec::new();
        for pool in self.managed().filter(|it| selects(rule, it)) {
            // Of the names in use, only these two could be taken for each other.
            let may_be_excepted = rule.except.is_some_and(|name| {
                !self.pools.contains_key(name)
                    && name.starts_with("web-")
                    && pool.name.starts_with("web-")
            });
            let is_protected = pool.node_group.is_none_or(|it| !self.is_drained(it));
            for profile in &pool.profiles {
                let (places, more_places) = self.places(rule, pool, profile);
                let only_attached =
                    !places.is_empty() && places.iter().all(|it| made_for(it).is_some());
                let is_due = match pool.status() {
                    "CREATING" => !places.is_empty() && !self.awaits_group(pool),
                    _ => !pool.is_leaving(),
                };
                let is_due = is_due && (self.declared.attach || !only_attached) && !may_be_excepted;
                needs.extend(peers.iter().map(|&(peer, is_sure)| Need {
                    pool: Rc::clone(pool),
                    profile: profile.clone(),
                    rule,
                    peer,
                    places: places.clone(),
                    more_places: more_places.clone(),
                    is_due: is_due && is_sure,
                    is_protected: is_protected && (is_sure || self.is_draining_peer(peer)),
                }));
            }
        }
        // A pool of another kind may be at zero, and come back on any shared group.
        let may_be_for_absent = self.declared.every_kind
            && rule.allow_shared
            && (rule.node_group == "all" || rule.node_group.contains('/'));
        let shared = self.aws.groups.values().filter(|it| self.kind(&it.id) == Kind::Shared);
        for group in shared.filter(|_| rule.is_cluster_wide() || may_be_for_absent) {
            needs.extend(peers.iter().map(|&(peer, is_sure)| Need {
                pool: Rc::default(),
                profile: [&*group.id].into(),
                rule,
                peer,
                places: vec![group],
                more_places: Vec::new(),
                is_due: false,
                is_protected: is_sure && rule.is_cluster_wide(),
            }));
        }
        needs
    }

    fn needs_on_a_named_group(
        &self,
        rule: &'a DeclaredRule,
        peers: &[(Resolved<'a>, bool)],
    ) -> Vec<Need<'a>> {
        let id = if rule.node_group == DATABASE {
            DATABASE
        } else {
            self.cluster.security_group.as_ref().unwrap()
        };
        let places = Vec::from_iter((self.kind(id) != Kind::Other).then(|| &self.aws.groups[id]));
        let need = |&(peer, is_sure): &(Resolved<'a>, bool)| Need {
            pool: Rc::default(),
            profile: [id].into(),
            rule,
            peer,
            places: places.clone(),
            more_places: Vec::new(),
            is_due: is_sure,
            is_protected: is_sure || self.is_draining_peer(peer),
        };
        peers.iter().map(need).collect()
    }

    fn places(
        &self,
        rule: &DeclaredRule,
        pool: &Pool,
        profile: &BTreeSet<&str>,
    ) -> (Vec<&'a Group>, Vec<&'a Group>) {
        let of_kind = |kind| {
            let groups = profile.iter().filter(|id| self.kind(id) == kind);
            groups.map(|id| &self.aws.groups[*id]).collect::<Vec<_>>()
        };
        let (mut places, mut shared) = (of_kind(Kind::Own), of_kind(Kind::Shared));
        let may_share = rule.is_cluster_wide() || (rule.allow_shared && !self.has_own_group(pool));
        if places.is_empty() && may_share && !self.awaits_group(pool) {
            places.clone_from(&shared);
        }
        // A profile that can take no new rule loses none that it has.
        let is_stuck = places.is_empty() && !self.groups_of(&pool.name, Kind::Own).is_empty();
        shared.retain(|it| rule.is_cluster_wide() || is_stuck || pool.is_named_by(it));
        // Once a pool has an own group, its old nodes' attached group takes no new rule.
        if places.is_empty() && self.has_own_group(pool) {
            shared.extend(of_kind(Kind::Attached));
            return (places, shared);
        }
        // A new node runs without the attached group at first, so it is a last resort for `all`.
        if places.is_empty() || !rule.is_cluster_wide() {
            places.extend(of_kind(Kind::Attached));
        }
        (places, shared)
    }

    /// One that is left on the old nodes of an update does not count.
    pub fn has_own_group(&self, pool: &Pool) -> bool {
        let launched = pool.node_group.map(|it| self.aws.launch_groups(self.cluster, it));
        let mut own = self.groups_of(&pool.name, Kind::Own).into_iter();
        own.any(|group| launched.as_ref().is_none_or(|ids| ids.contains(&group.id)))
    }

    /// Each with whether the documentation leaves no doubt that it is wanted.
    fn resolve(&self, peer: Peer) -> Vec<(Resolved<'a>, bool)> {
        let pattern = match peer {
            Peer::Fixed(peer) => return vec![(Resolved::To(peer), true)],
            Peer::Holder => return vec![(Resolved::Holder, true)],
            Peer::ClusterGroup => {
                return vec![(Resolved::To(self.cluster.security_group.as_ref().unwrap()), true)];
            }
            Peer::GroupNamed(name) => {
                let group = self.aws.groups.values().find(|group| group.name == name);
                return vec![(group.map_or(Resolved::Nothing, |it| Resolved::To(&it.id)), true)];
            }
            Peer::NodeGroup(pattern) => pattern,
        };
        let mut peers = Vec::new();
        for source in self.managed().filter(|it| matches(pattern, &it.name)) {
            let is_settled = ["ACTIVE", "UPDATING"].contains(&source.status());
            let (has_own, attached) =
                (self.has_own_group(source), self.groups_of(&source.name, Kind::Attached));
            if !has_own && (attached.is_empty() || !self.declared.attach) {
                let mut names = NODE_GROUPS.into_iter().chain(OTHER_POOLS);
                let name = names.find(|it| *it == source.name).unwrap();
                peers.push((Resolved::Groupless(name), is_settled && attached.is_empty()));
            }
            let is_sure = is_settled && !has_own && self.declared.attach;
            peers.extend(attached.iter().map(|it| (Resolved::To(&it.id), is_sure)));
            let own = self.groups_of(&source.name, Kind::Own).into_iter();
            let own = own.filter(|it| !self.is_doomed(&it.id));
            peers.extend(own.map(|it| (Resolved::To(&it.id), !source.is_leaving())));
            let was_own = self.groups_of(&source.name, Kind::Shared).into_iter();
            peers.extend(
                was_own
                    .filter(|it| source.is_named_by(it))
                    .map(|it| (Resolved::Kept(&it.id), false)),
            );
        }
        if peers.is_empty() { vec![(Resolved::Nothing, false)] } else { peers }
    }

    pub fn groups_of(&self, pool: &str, kind: Kind) -> Vec<&'a Group> {
        let ids = self.kinds.iter().filter(|(id, it)| **it == kind && self.carries(pool, id));
        ids.map(|(id, _)| &self.aws.groups[*id]).collect()
    }

    pub fn kind(&self, group: &str) -> Kind {
        self.kinds.get(group).copied().unwrap_or(Kind::Other)
    }

    pub fn carries(&self, pool: &str, group: &str) -> bool {
        self.pools.get(pool).is_some_and(|it| it.carries(group))
    }

    /// EKS has yet to make, or no longer has, a group that its nodes are to carry.
    pub fn awaits_group(&self, pool: &Pool) -> bool {
        let Some(node_group) = pool.node_group else { return false };
        let groups = self.aws.launch_groups(self.cluster, node_group);
        (node_group.remote_access && node_group.remote_access_group.is_none())
            || groups.iter().any(|id| !self.aws.groups.contains_key(id))
    }

    pub fn can_be_given_a_group(&self, name: &str) -> bool {
        let pool = &self.pools[name];
        self.declared.attach
            && (pool.node_group.is_some() || name.starts_with("self-managed/"))
            && !self.has_own_group(pool)
            && pool.profiles.iter().any(|it| !self.is_lone(it))
    }

    /// Beside one group that is not tagged for the cluster, a second would stop the load balancer
    /// controllers from finding the node's group.
    pub fn is_lone(&self, groups: &BTreeSet<impl AsRef<str>>) -> bool {
        groups.len() == 1
            && !groups.iter().any(|it| is_tagged_for(&self.aws.groups[it.as_ref()], self.cluster))
    }

    /// Its carriers include a paused cluster's machines, or it is tagged for that cluster.
    pub fn is_paused(&self, group: &Group) -> bool {
        self.declared.paused.is_some_and(|it| is_tagged_for(group, &self.aws.clusters[it]))
    }

    /// One of the rules names a node group that this cluster lacks, perhaps by a slip.
    pub fn may_be_misspelt(&self, permission: &Permission) -> bool {
        self.declared.rules.values().any(|rule| {
            let mut names = self.cluster.node_groups.keys();
            rule.node_group != "all"
                && !rule.names_a_group()
                && !rule.node_group.contains('/')
                && !names.any(|it| matches(rule.node_group, it))
                && overlap(&rule.traffic, permission)
        })
    }

    fn is_drained(&self, node_group: &NodeGroup) -> bool {
        let is_unused =
            |id: &String| self.aws.interfaces.values().all(|it| !it.groups.contains(id));
        match node_group.status.as_str() {
            "DELETE_FAILED" => true,
            "DELETING" => node_group.remote_access_group.as_ref().is_some_and(is_unused),
            _ => false,
        }
    }

    /// The own group of a node group whose pods may still be running.
    fn is_draining_peer(&self, peer: Resolved) -> bool {
        let Resolved::To(id) = peer else { return false };
        let mut sources = self.cluster.node_groups.values();
        let has_nodes = |it: &NodeGroup| !self.aws.nodes(&self.cluster.name, &it.name).is_empty();
        self.kind(id) == Kind::Own
            && sources.any(|it| self.carries(&it.name, id) && !self.is_drained(it) && has_nodes(it))
    }

    /// A remote-access group that EKS is about to delete, or the attached group of a node group
    /// that is gone.
    pub fn is_doomed(&self, group: &str) -> bool {
        let mut all = self.aws.clusters.values().flat_map(|it| it.node_groups.values());
        all.any(|it| it.remote_access_group.as_deref() == Some(group) && self.is_drained(it))
            || self.is_left_over(group)
    }

    pub fn is_left_over(&self, group: &str) -> bool {
        let made = self.aws.groups.get(group).and_then(made_for);
        made.is_some_and(|(cluster, name)| {
            cluster == self.cluster.name && !self.pools.contains_key(name)
        })
    }

    pub fn belongs_to_cluster(&self, group: &str) -> bool {
        self.cluster.security_group.as_deref() == Some(group)
            || self.pools.values().any(|it| it.carries(group))
            || self
                .aws
                .groups
                .get(group)
                .is_some_and(|it| is_tagged_for(it, self.cluster) || is_offered(it, self.cluster))
    }

    pub fn needs_for(
        &self,
        group: &Group,
        permission: &Permission,
    ) -> impl Iterator<Item = &Need<'a>> {
        self.needs.iter().filter(move |need| need.is_met_by(&group.id, permission))
    }

    /// An expired rule, or a reference that would block a node group's deletion.
    pub fn is_urgent(&self, group: &Group, rule: &Rule) -> bool {
        let lapsed = |need: &Need| need.is_like(&group.id, &rule.permission);
        let peer = &rule.permission.peer;
        // Nothing says for which node group a stranded rule was, so any expired rule may be its.
        let was_declared = |it: &DeclaredRule| {
            it.expires.is_some_and(|time| time <= self.now)
                && Permission { peer: peer.clone(), ..it.traffic.clone() } == rule.permission
        };
        let is_expired = self.expired.iter().any(lapsed)
            || (self.kind(&group.id) == Kind::Other
                && self.declared.rules.values().any(was_declared));
        self.has_lapsed(rule)
            || (self.claim(rule).is_some()
                && (self.is_doomed(peer) || self.is_left_behind(peer) || is_expired))
    }

    /// No claim on it stands, and one has run out.
    pub fn has_lapsed(&self, rule: &Rule) -> bool {
        claims(rule).all(|(_, it)| it == "0" || has_lapsed(it, self.now))
            && claims(rule).any(|(_, it)| it != "0")
    }

    /// It is tagged for a node group that has gone or is going, and no node carries it.
    pub fn is_left_behind(&self, id: &str) -> bool {
        let keys = ["eks", "alpha.eksctl.io/nodegroup-name", "nodegate/node-group"];
        let name = self
            .aws
            .groups
            .get(id)
            .and_then(|group| keys.iter().find_map(|key| group.tags.get(*key)));
        name.is_some_and(|name| {
            !name.contains('/') && self.pools.get(name).is_none_or(|it| it.is_leaving())
        }) && self.aws.interfaces.values().all(|it| !it.groups.contains(id))
    }

    /// One with a time reads as `1` until then, and as `0` afterwards.
    pub fn claim<'r>(&self, rule: &'r Rule) -> Option<&'r str> {
        rule.tags.get(&self.claim_key).map(|value| {
            match value.starts_with("until:") || value.starts_with("grant:") {
                true if has_lapsed(value, self.now) => "0",
                true => "1",
                false => value,
            }
        })
    }

    /// When the last of the grants on it ends, if that is yet to come.
    pub fn granted_until<'r>(&self, rule: &'r Rule) -> Option<&'r String> {
        claims(rule)
            .map(|it| it.1)
            .filter(|it| it.starts_with("grant:") && !has_lapsed(it, self.now))
            .max()
    }

    /// Some other claim is not given up.
    pub fn others_want(&self, rule: &Rule) -> bool {
        claims(rule).any(|(key, value)| {
            *key != self.claim_key && value != "0" && !has_lapsed(value, self.now)
        })
    }

    pub fn is_controllers(&self, rule: &Rule) -> bool {
        let description = rule.description.as_deref().unwrap_or_default();
        let peer = self.aws.groups.get(&rule.permission.peer);
        description.contains("elbv2.k8s.aws/")
            || description.starts_with("kubernetes.io/rule/")
            || rule.tags.contains_key("eks:eks-cluster-name")
            || peer.is_some_and(|it| it.name.starts_with("k8s-elb-"))
    }

    /// Whether exclusive mode takes this rule, if nobody wants it.
    pub fn is_excluded(&self, group: &Group, rule: &Rule) -> bool {
        let (exclusive, kind) = (self.declared.exclusive, self.kind(&group.id));
        (if rule.permission.egress { exclusive.egress } else { exclusive.ingress })
            && (matches!(kind, Kind::Own | Kind::Attached)
                || (kind == Kind::Shared && exclusive.shared))
            && self
                .pools
                .values()
                .filter(|it| it.carries(&group.id))
                .all(|it| !it.is_leaving() && (self.declared.every_kind || it.node_group.is_some()))
            && claims(rule).next().is_none()
            && rule.description.as_deref() != Some(KEPT)
            && !self.is_controllers(rule)
            && !self.belongs_to_cluster(&rule.permission.peer)
    }

    /// Whether this owner may revoke the rule, if it does not want it.
    pub fn may_revoke(&self, group: &Group, rule: &Rule) -> bool {
        (matches!(self.claim(rule), Some("0" | "1")) && !self.others_want(rule))
            || self.is_excluded(group, rule)
            || self.has_lapsed(rule)
    }

    /// The same, less what exclusive mode may leave because it does not know or manage all that
    /// carry the group.
    pub fn must_revoke(&self, group: &Group, rule: &Rule) -> bool {
        let is_auto_modes = self.cluster.auto_mode.is_some()
            && self.cluster.security_group.as_ref() == Some(&group.id);
        let has_others = group.id == COMMON
            || ((is_offered(group, self.cluster) || is_auto_modes) && !self.declared.every_kind)
            || self.pools.values().all(|it| !it.carries(&group.id));
        self.may_revoke(group, rule)
            && self.granted_until(rule).is_none()
            && (rule.tags.keys().any(|it| it.starts_with("nodegate/")) || !has_others)
            && !self.is_declared_next_door(group, rule)
    }

    pub fn is_declared_next_door(&self, group: &Group, rule: &Rule) -> bool {
        let mut others = self
            .declared
            .clusters
            .iter()
            .filter(|it| group.id == COMMON && **it != self.cluster.name);
        others.any(|cluster| {
            self.declared.rules.values().any(|it| {
                it.cluster.is_none_or(|it| it == *cluster)
                    && (it.is_cluster_wide() || it.allow_shared)
                    && Permission { peer: rule.permission.peer.clone(), ..it.traffic.clone() }
                        == rule.permission
            })
        })
    }

    /// The node group's primary interfaces that lack the group.
    pub fn nodes_without(&self, node_group: &str, group: &str) -> impl Iterator<Item = &Interface> {
        self.aws.interfaces.values().filter(move |it| {
            let owner = it.instance.as_ref().and_then(|id| self.aws.instances.get(id)?.pool());
            it.is_primary()
                && owner == Some((&self.cluster.name, node_group.into()))
                && !it.groups.contains(group)
        })
    }
}

impl<'a> Need<'a> {
    pub fn peer_on<'g>(&self, group: &'g str) -> Option<&'g str>
    where
        'a: 'g,
    {
        match self.peer {
            Resolved::To(peer) | Resolved::Kept(peer) => Some(peer),
            Resolved::Holder => Some(group),
            Resolved::Nothing | Resolved::Groupless(_) => None,
        }
    }

    /// The same permission, on whichever group.
    pub fn is_like(&self, group: &str, permission: &Permission) -> bool {
        let (ours, it) = (&self.rule.traffic, permission);
        (ours.egress, ours.from, ours.to) == (it.egress, it.from, it.to)
            && ours.protocol == it.protocol
            && self.peer_on(group) == Some(&it.peer)
    }

    pub fn is_met_by(&self, group: &str, permission: &Permission) -> bool {
        let mut places = self.places.iter().chain(&self.more_places);
        self.is_like(group, permission) && places.any(|it| it.id == group)
    }

    pub fn allows_adding(&self, group: &str, permission: &Permission) -> bool {
        self.is_like(group, permission)
            && !matches!(self.peer, Resolved::Kept(_))
            && self.places.iter().any(|it| it.id == group)
    }

    /// The live rules that meet it.
    pub fn rules(&self) -> impl Iterator<Item = (&'a Group, &'a Rule)> {
        let all = self
            .places
            .iter()
            .chain(&self.more_places)
            .flat_map(|&group| group.rules.iter().map(move |it| (group, it)));
        all.filter(|(group, rule)| self.is_like(&group.id, &rule.permission))
    }

    pub fn is_met(&self) -> bool {
        self.rules().next().is_some()
    }

    pub fn is_unresolved(&self) -> bool {
        self.peer_on("").is_none()
    }
}

impl std::fmt::Display for Need<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let permission =
            Permission { peer: format!("{:?}", self.peer), ..self.rule.traffic.clone() };
        write!(f, "`{permission}` for {} on {:?}", self.pool.name, self.profile)
    }
}

/// The cluster and node group for which nodegate made this group.
pub fn made_for(group: &Group) -> Option<(&str, &str)> {
    group.tags.get("nodegate/attached")?;
    Some((group.tags.get("nodegate/cluster")?, group.tags.get("nodegate/node-group")?))
}

pub fn claims(rule: &Rule) -> impl Iterator<Item = (&String, &String)> {
    rule.tags.iter().filter(|(key, _)| key.starts_with("nodegate/"))
}

/// What EC2 puts in every new group.
pub fn is_default_egress(rule: &Rule) -> bool {
    let it = &rule.permission;
    it.egress && it.protocol == "-1" && it.peer.ends_with("/0") && claims(rule).next().is_none()
}

/// Whether some packet matches both, whatever the peers.
pub fn overlap(a: &Permission, b: &Permission) -> bool {
    let same = a.protocol == b.protocol && a.from <= b.to && b.from <= a.to;
    a.egress == b.egress && (same || a.protocol == "-1" || b.protocol == "-1")
}

fn selects(rule: &DeclaredRule, pool: &Pool) -> bool {
    (rule.node_group == "all" || matches(rule.node_group, &pool.name))
        && rule.except != Some(&pool.name)
        && (!rule.labelled || pool.node_group.is_some_and(|it| it.labels.contains_key(LABEL.0)))
}

impl Model<'_> {
    /// The code with which EC2 would refuse the need's rule on this group.
    pub fn refusal(&self, need: &Need, group: &Group) -> Option<String> {
        let permission =
            Permission { peer: need.peer_on(&group.id)?.into(), ..need.rule.traffic.clone() };
        let request = RuleRequest { permission, description: None, peer_account: None };
        Some(self.aws.clone().authorize(&group.id, &[request], &Tags::new()).err()?.code)
    }
}
