//! Turns one cluster's rules into drafts, with selectors that still work after a node group is
//! replaced.

use std::collections::BTreeMap;
use std::sync::Arc;

use wildmatch::WildMatch;

use super::filter::Importable;
use crate::import::collector::Collector;
use crate::import::draft::{ALL, Body, Draft, Peer};
use crate::import::name_prefix::{generated_name_prefix, glob_for_prefix};
use crate::model::{
    self, Claim, ClaimKey, GroupId, GroupKind, LiveRule, NodeGroupName, Owner, Permission,
    Snapshot, Source,
};
use crate::topology::{PoolState, Topology};

pub struct Cluster<'a> {
    pub snapshot: &'a Snapshot,
    pub topology: Topology,
    /// The owner of the imported configuration.
    pub owner: &'a Owner,
}

/// The node groups that have a rule, each with the kind of group that holds it.
pub type NodeGroups<'a> = BTreeMap<&'a NodeGroupName, GroupKind>;

/// The groups that have a copy of one rule.
#[derive(Default)]
struct Copies<'a> {
    /// `Some` if the cluster security group has a copy. It holds the node groups whose rules
    /// nodegate puts on that group, which may be none.
    on_cluster_group: Option<NodeGroups<'a>>,
    /// The node groups that have a copy on another group.
    elsewhere: NodeGroups<'a>,
}

impl Cluster<'_> {
    /// The cluster's rules, each with one protocol, one port range and one peer.
    pub fn rules(&self, collector: &mut Collector) -> Vec<Body> {
        let Importable { on_node_groups: found, on_outside_groups } = self.importable(collector);
        let mut by_permission: BTreeMap<(&Permission, &Option<Arc<str>>), NodeGroups> =
            BTreeMap::new();
        for (rule, node_groups) in &found {
            by_permission
                .entry((&rule.permission, &rule.description))
                .or_default()
                .extend(node_groups);
        }
        let mut rules: BTreeMap<Body, Copies> = BTreeMap::new();
        for (rule, node_groups) in &found {
            // If every node group admits the group of `db`, that is one rule from `db`. The copy on
            // that group itself must not become `self`.
            let with_same_peer = &by_permission[&(&rule.permission, &rule.description)];
            let is_same_peer_everywhere = with_same_peer.len() > node_groups.len()
                && self.covers_all_node_groups(with_same_peer);
            let has_one_such_group = |(name, kind): (&&NodeGroupName, &GroupKind)| {
                self.topology.groups_of(name, *kind).len() == 1
            };
            let is_self = rule.permission.peer.group() == Some(&rule.group)
                && node_groups.iter().all(has_one_such_group);
            let peer = if is_self && !is_same_peer_everywhere {
                Peer::SameGroup
            } else {
                self.peer(&rule.permission.peer)
            };
            let copies = rules.entry(draft(rule, peer).body).or_default();
            if self.snapshot.cluster.is_cluster_group(&rule.group) {
                copies.on_cluster_group = Some(node_groups.clone());
            } else {
                copies.elsewhere.extend(node_groups);
            }
        }
        let on_nodes =
            rules.into_iter().flat_map(|(body, copies)| self.with_selectors(body, &copies));
        let on_outside_groups = on_outside_groups.into_iter().map(|rule| {
            let mut draft = draft(rule, self.peer(&rule.permission.peer));
            draft.put_on_group(&rule.group.to_string());
            draft.body
        });
        on_nodes.chain(on_outside_groups).collect()
    }

    /// Whether the owner has rules here from `webhooks: open`.
    pub fn opens_webhooks(&self) -> bool {
        let key = ClaimKey::new(self.owner, Source::Webhooks, &self.snapshot.cluster.name);
        let mut rules = self.topology.groups.values().flat_map(|group| group.rules.iter());
        rules.any(|rule| rule.tags.claim(&key) == Some(Claim::Permanent))
    }

    /// Whether a rule for this node group goes on a group of this kind.
    pub fn writes_to(&self, name: &NodeGroupName, kind: GroupKind) -> bool {
        let pool = &self.topology.pools[name];
        pool.is_managed
            && pool.state == PoolState::Ready
            && (kind == GroupKind::Own || self.topology.groups_of(name, GroupKind::Own).is_empty())
    }

    /// Whether a rule that these node groups have can be written as a rule for `all`. Such a rule
    /// never goes on a group that nodegate attached.
    fn covers_all_node_groups(&self, node_groups: &NodeGroups) -> bool {
        let has_rule =
            |name| node_groups.get(name).is_some_and(|kind| *kind != GroupKind::Attached);
        !node_groups.is_empty()
            && self
                .topology
                .managed()
                .all(|(name, pool)| pool.state == PoolState::Deleting || has_rule(name))
    }

    /// Says where a rule goes. It may become two rules: one for node groups, and one for the
    /// cluster security group.
    fn with_selectors(&self, body: Body, copies: &Copies) -> Vec<Body> {
        let Copies { on_cluster_group, elsewhere } = copies;
        let draft = Draft { body, ..Draft::new(String::new(), model::Direction::Ingress) };
        let mut node_groups = elsewhere.clone();
        node_groups.extend(on_cluster_group.iter().flatten());
        let is_for_all = self.covers_all_node_groups(&node_groups);

        let mut on_nodes = draft.clone();
        if is_for_all {
            on_nodes.body.node_groups.insert(ALL.into());
        } else {
            for (name, kind) in elsewhere {
                on_nodes.add_node_group(&self.selector(name, |pool| elsewhere.contains_key(pool)));
                if *kind == GroupKind::Shared {
                    on_nodes.allow_shared();
                }
            }
        }
        let mut rules = Vec::new();
        if !on_nodes.body.node_groups.is_empty() {
            rules.push(on_nodes.body);
        }
        // A rule for `all` reaches the cluster security group only if some node group's rules go
        // there.
        if let Some(users) = on_cluster_group
            && (!is_for_all || users.is_empty())
        {
            let mut on_cluster = draft;
            on_cluster.put_on_cluster_group();
            rules.push(on_cluster.body);
        }
        rules
    }

    /// Selects a pool. A name that Terraform generated becomes a glob that also matches the pool's
    /// replacement, unless the glob would match a pool that is not wanted.
    fn selector(&self, name: &NodeGroupName, is_wanted: impl Fn(&NodeGroupName) -> bool) -> String {
        let pools = || self.topology.pools.keys();
        if let Some(prefix) = generated_name_prefix(name.as_str()) {
            let others = pools()
                .map(NodeGroupName::as_str)
                .filter(|other| generated_name_prefix(other) != Some(prefix));
            let glob = glob_for_prefix(prefix, others);
            if pools().filter(|pool| WildMatch::new(&glob).matches(pool.as_str())).all(is_wanted) {
                return glob;
            }
        }
        // A name that comes from a tag may contain a `*`, which must not act as a wildcard.
        name.as_str().replace('*', "?")
    }

    /// Names a peer group by its role where possible, because its id changes when a node group is
    /// replaced.
    fn peer(&self, peer: &model::Peer) -> Peer {
        match peer {
            model::Peer::Network(network) => Peer::Network(*network),
            model::Peer::PrefixList(id) => Peer::PrefixList(id.to_string()),
            model::Peer::Group(id) if self.snapshot.cluster.is_cluster_group(id) => {
                Peer::ClusterGroup
            }
            model::Peer::Group(id)
                if self.snapshot.cluster.control_plane_groups.iter().eq([id]) =>
            {
                Peer::ControlPlane
            }
            model::Peer::Group(id) => self.dedicated_node_group(id).map_or_else(
                || Peer::GroupId(id.to_string()),
                |name| Peer::NodeGroup(self.selector(name, |pool| pool == name)),
            ),
        }
    }

    /// The node group for which `source_node_group` would mean exactly this security group.
    fn dedicated_node_group(&self, group: &GroupId) -> Option<&NodeGroupName> {
        let [name] = self.topology.pools_on(group) else { return None };
        let kind = self.topology.kind(group);
        let is_its_only_group = matches!(kind, GroupKind::Own | GroupKind::Attached)
            && self.writes_to(name, kind)
            && self.topology.groups_of(name, kind).len() == 1;
        (is_its_only_group && !name.as_str().eq_ignore_ascii_case(ALL)).then_some(name)
    }
}

/// Drafts a live rule, without selectors yet. A rule that expires keeps its expiry.
fn draft(rule: &LiveRule, peer: Peer) -> Draft {
    let mut draft = Draft::new(String::new(), rule.permission.direction);
    let body = &mut draft.body;
    body.traffic.insert(rule.permission.traffic);
    body.peers.insert(peer);
    body.description = rule.description.as_deref().map(Into::into);
    let declared =
        rule.unreleased_claims().map(|(_, claim)| claim).filter(|claim| !claim.is_grant());
    if let Some(Claim::Until(time)) = declared.reduce(Claim::or_longer) {
        body.extra.insert("expires".into(), time.to_string());
    }
    draft
}
