//! What one owner wants of one cluster, worked out from the documented behaviour alone.
//!
//! It does not say where a rule must go, only where it may: any of those places meets the need.

use std::collections::BTreeMap;

use super::super::declared::{Declared, DeclaredRule, KEPT, LABEL, Peer};
use crate::sim::{Cluster, Group, NodeGroup, Permission, Region, Rule};

const NODE_GROUP_TAGS: [&str; 4] =
    ["eks", "eks:nodegroup-name", "alpha.eksctl.io/nodegroup-name", "nodegate/node-group"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Own,
    Attached,
    Shared,
    Other,
}

pub struct Model<'a> {
    pub aws: &'a Region,
    pub declared: &'a Declared,
    pub cluster: &'a Cluster,
    pub claim_key: String,
    /// By node group.
    pub carried: BTreeMap<&'a str, Vec<(&'a Group, Kind)>>,
    pub needs: Vec<Need<'a>>,
    pub expired: Vec<Need<'a>>,
}

/// One node group's need for one permission.
pub struct Need<'a> {
    pub node_group: &'a NodeGroup,
    pub rule: &'a DeclaredRule,
    pub peer: Resolved<'a>,
    pub places: Vec<&'a Group>,
    /// It must be put in place or reported. Otherwise it may be, but need not.
    pub is_due: bool,
    /// Where it is in place, it must stay.
    pub is_protected: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resolved<'a> {
    To(&'a str),
    Holder,
    /// A name that leads to no group.
    Nothing,
    /// A node group that has no group of its own.
    Groupless(&'a str),
}

impl<'a> Model<'a> {
    pub fn new(aws: &'a Region, declared: &'a Declared, cluster: &str, now: u64) -> Self {
        let cluster = &aws.clusters[cluster];
        let mut model = Self {
            aws,
            declared,
            cluster,
            claim_key: declared.claim_key(&cluster.name),
            carried: carried(aws, cluster),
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

    fn needs_of(&self, rule: &'a DeclaredRule) -> Vec<Need<'a>> {
        let peers: Vec<_> = rule.peers.iter().flat_map(|peer| self.resolve(*peer)).collect();
        let mut needs = Vec::new();
        for node_group in self.cluster.node_groups.values().filter(|it| selects(rule, it)) {
            let places = self.places(rule, node_group);
            let only_attached =
                !places.is_empty() && places.iter().all(|it| made_for(it).is_some());
            let is_due = match node_group.status.as_str() {
                "CREATING" => !places.is_empty() && !self.awaits_group(node_group),
                status => !status.starts_with("DELET"),
            };
            // Of the names in use, only these two could be taken for each other.
            let may_be_excepted = rule.except.is_some_and(|name| {
                !self.cluster.node_groups.contains_key(name)
                    && name.starts_with("web-")
                    && node_group.name.starts_with("web-")
            });
            let is_due = is_due && (self.declared.attach || !only_attached) && !may_be_excepted;
            let is_protected = !self.is_drained(node_group);
            needs.extend(peers.iter().map(|&(peer, is_sure)| Need {
                node_group,
                rule,
                peer,
                places: places.clone(),
                is_due: is_due && is_sure,
                is_protected: is_protected && (is_sure || self.is_draining_peer(peer)),
            }));
        }
        needs
    }

    fn places(&self, rule: &DeclaredRule, node_group: &NodeGroup) -> Vec<&'a Group> {
        let mut places = self.groups_of(&node_group.name, Kind::Own);
        if places.is_empty()
            && (rule.is_cluster_wide() || rule.allow_shared)
            && !self.awaits_group(node_group)
        {
            places = self.groups_of(&node_group.name, Kind::Shared);
        }
        // A new node runs without the attached group at first, so it is a last resort for `all`.
        if places.is_empty() || !rule.is_cluster_wide() {
            places.extend(self.groups_of(&node_group.name, Kind::Attached));
        }
        places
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
        for source in self.cluster.node_groups.values().filter(|it| matches(pattern, &it.name)) {
            let is_settled = ["ACTIVE", "UPDATING"].contains(&source.status.as_str());
            let (own, attached) = (
                self.groups_of(&source.name, Kind::Own),
                self.groups_of(&source.name, Kind::Attached),
            );
            if own.is_empty() && (attached.is_empty() || !self.declared.attach) {
                peers.push((Resolved::Groupless(&source.name), is_settled && attached.is_empty()));
            }
            let is_sure = is_settled && own.is_empty() && self.declared.attach;
            peers.extend(attached.iter().map(|it| (Resolved::To(&it.id), is_sure)));
            let own = own.iter().filter(|it| !self.is_doomed(&it.id));
            peers.extend(own.map(|it| (Resolved::To(&it.id), !source.status.starts_with("DELET"))));
        }
        if peers.is_empty() { vec![(Resolved::Nothing, false)] } else { peers }
    }

    pub fn groups_of(&self, node_group: &str, kind: Kind) -> Vec<&'a Group> {
        self.carried[node_group].iter().filter(|(_, it)| *it == kind).map(|(it, _)| *it).collect()
    }

    pub fn kind(&self, group: &str) -> Kind {
        let found = self.carried.values().flatten().find(|(it, _)| it.id == group);
        found.map_or(Kind::Other, |(_, kind)| *kind)
    }

    pub fn carries(&self, node_group: &str, group: &str) -> bool {
        self.carried[node_group].iter().any(|(it, _)| it.id == group)
    }

    /// EKS has yet to make, or no longer has, a group that its nodes are to carry.
    pub fn awaits_group(&self, node_group: &NodeGroup) -> bool {
        let groups = self.aws.launch_groups(self.cluster, node_group);
        (node_group.remote_access && node_group.remote_access_group.is_none())
            || groups.iter().any(|id| !self.aws.groups.contains_key(id))
    }

    /// Beside one group that is not tagged for the cluster, a second would stop the load balancer
    /// controllers from finding the node's group.
    pub fn can_be_given_a_group(&self, node_group: &str) -> bool {
        let is_lone = matches!(self.carried[node_group][..], [(only, _)] if !is_tagged_for(only, self.cluster));
        self.declared.attach && !is_lone
    }

    /// One of the rules names a node group that this cluster lacks, perhaps by a slip.
    pub fn may_be_misspelt(&self, permission: &Permission) -> bool {
        self.declared.rules.values().any(|rule| {
            let mut names = self.cluster.node_groups.keys();
            rule.node_group != "all"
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
        self.kind(id) == Kind::Own
            && sources.any(|it| self.carries(&it.name, id) && !self.is_drained(it))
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
            cluster == self.cluster.name && !self.carried.contains_key(name)
        })
    }

    pub fn belongs_to_cluster(&self, group: &str) -> bool {
        self.cluster.security_group.as_deref() == Some(group)
            || self.carried.values().flatten().any(|(it, _)| it.id == group)
            || self.aws.groups.get(group).is_some_and(|it| is_tagged_for(it, self.cluster))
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
        self.claim(rule).is_some()
            && (self.is_doomed(&rule.permission.peer) || self.expired.iter().any(lapsed))
    }

    pub fn claim<'r>(&self, rule: &'r Rule) -> Option<&'r str> {
        rule.tags.get(&self.claim_key).map(String::as_str)
    }

    /// Some other claim is not given up.
    pub fn others_want(&self, rule: &Rule) -> bool {
        claims(rule).any(|(key, value)| *key != self.claim_key && value != "0")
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
            && !self
                .cluster
                .node_groups
                .values()
                .any(|it| it.status.starts_with("DELET") && self.carries(&it.name, &group.id))
            && claims(rule).next().is_none()
            && rule.description.as_deref() != Some(KEPT)
            && !self.is_controllers(rule)
            && !self.belongs_to_cluster(&rule.permission.peer)
    }

    /// Whether this owner may revoke the rule, if it does not want it.
    pub fn may_revoke(&self, group: &Group, rule: &Rule) -> bool {
        (matches!(self.claim(rule), Some("0" | "1")) && !self.others_want(rule))
            || self.is_excluded(group, rule)
    }

    /// The node group's primary interfaces that lack the group.
    pub fn nodes_without(
        &self,
        node_group: &str,
        group: &str,
    ) -> impl Iterator<Item = &crate::sim::Interface> {
        self.aws.interfaces.values().filter(move |it| {
            let owner = it.instance.as_ref().and_then(|id| self.aws.instances[id].node_group());
            it.is_primary()
                && owner == Some((&self.cluster.name, node_group))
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
            Resolved::To(peer) => Some(peer),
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
        self.is_like(group, permission) && self.places.iter().any(|it| it.id == group)
    }

    /// The live rules that meet it.
    pub fn rules(&self) -> impl Iterator<Item = (&'a Group, &'a Rule)> {
        let all =
            self.places.iter().flat_map(|&group| group.rules.iter().map(move |it| (group, it)));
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
        write!(f, "`{permission}` for {}", self.node_group.name)
    }
}

fn carried<'a>(aws: &'a Region, cluster: &'a Cluster) -> BTreeMap<&'a str, Vec<(&'a Group, Kind)>> {
    let launched: Vec<_> =
        cluster.node_groups.values().map(|it| (it, aws.launch_groups(cluster, it))).collect();
    let kind = |group: &Group| {
        let carriers: Vec<_> = launched.iter().filter(|(_, ids)| ids.contains(&group.id)).collect();
        let names = |it: &NodeGroup| {
            NODE_GROUP_TAGS.iter().any(|key| group.tags.get(*key) == Some(&it.name))
        };
        match carriers.iter().any(|(it, _)| names(it)) {
            true if carriers.len() == 1 => Kind::Own,
            true => Kind::Shared,
            false if is_tagged_for(group, cluster) => Kind::Shared,
            false => Kind::Other,
        }
    };
    let groups = launched.iter().map(|(node_group, ids)| {
        let attached = aws
            .groups
            .values()
            .filter(|it| made_for(it) == Some((&cluster.name, &node_group.name)));
        let named = ids.iter().filter_map(|id| aws.groups.get(id)).map(|it| (it, kind(it)));
        (node_group.name.as_str(), named.chain(attached.map(|it| (it, Kind::Attached))).collect())
    });
    groups.collect()
}

fn is_tagged_for(group: &Group, cluster: &Cluster) -> bool {
    group.tags.iter().any(|(key, value)| match key.strip_prefix("kubernetes.io/cluster/") {
        Some(name) => name == cluster.name,
        None => key == "nodegate/cluster" && *value == cluster.name,
    })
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

fn selects(rule: &DeclaredRule, node_group: &NodeGroup) -> bool {
    (rule.node_group == "all" || matches(rule.node_group, &node_group.name))
        && rule.except != Some(&node_group.name)
        && (!rule.labelled || node_group.labels.contains_key(LABEL.0))
}

fn matches(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |prefix| name.starts_with(prefix))
}
