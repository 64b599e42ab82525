//! One cluster's rules, with selectors that outlast the replacement of a node group.

use std::collections::BTreeMap;
use std::sync::Arc;

use wildmatch::WildMatch;

use crate::import::built_in;
use crate::import::collector::Collector;
use crate::import::draft::{ALL, Body, Draft, Peer};
use crate::import::name_prefix::{generated_name_prefix, glob_for_prefix};
use crate::model::{
    self, Claim, ClaimKey, Code, Finding, GroupId, GroupKind, LiveRule, NodeGroupName, Owner,
    Permission, Snapshot, Source, text,
};
use crate::topology::{PoolState, Topology, maintainer};

pub struct Cluster<'a> {
    pub snapshot: &'a Snapshot,
    pub topology: Topology,
    /// Of the result's owner.
    pub owner: &'a Owner,
}

/// The node groups that have a rule, each with the kind of group that holds it.
type NodeGroups<'a> = BTreeMap<&'a NodeGroupName, GroupKind>;

/// Where equal rules stand.
#[derive(Default)]
struct Copies<'a> {
    /// With a copy on the cluster security group: the node groups for which nodegate writes there.
    on_cluster_group: Option<NodeGroups<'a>>,
    elsewhere: NodeGroups<'a>,
}

impl Cluster<'_> {
    /// Rules of one traffic and one peer each.
    pub fn rules(&self, collector: &mut Collector) -> Vec<Body> {
        let found = self.importable(collector);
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
            // "All of them, from `db`" is one rule, although on `db` itself it reads as `self`.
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
        on_nodes.chain(self.on_outside_groups()).collect()
    }

    /// Whether the owner has rules here from `webhooks: open`.
    pub fn opens_webhooks(&self) -> bool {
        let key = ClaimKey::new(self.owner, Source::Webhooks, &self.snapshot.cluster.name);
        let mut rules = self.topology.groups.values().flat_map(|group| group.rules.iter());
        rules.any(|rule| rule.tags.claim(&key) == Some(Claim::Permanent))
    }

    /// Only those that the owner has claimed: the rest are their keeper's.
    fn on_outside_groups(&self) -> impl Iterator<Item = Body> {
        let groups = self.topology.groups.values().filter(|it| it.kind == GroupKind::Outside);
        let claimed = groups.flat_map(|it| it.rules.iter()).filter(|rule| {
            rule.tags.claims().any(|(claimant, claim)| {
                claimant.owner == self.owner.as_str()
                    && claimant.source.and_then(Source::team).is_none()
                    && claimant.is_for(&self.snapshot.cluster.name)
                    && matches!(claim, Claim::Permanent | Claim::Until(_))
            })
        });
        claimed.map(|rule| {
            let mut draft = draft(rule, self.peer(&rule.permission.peer));
            draft.put_on_group(&rule.group.to_string());
            draft.body
        })
    }

    /// The rules that are nodegate's to take over, with the node groups that they would be for.
    fn importable(&self, collector: &mut Collector) -> Vec<(&LiveRule, NodeGroups<'_>)> {
        let cluster = &self.snapshot.cluster.name;
        let mut error = |why| {
            collector
                .findings
                .errors
                .push(Finding::new(Code::NotImported, format!("{cluster}: {why}")));
        };
        if let Some(doubt) = self.snapshot.doubt() {
            error(format!("rules may be missing, as AWS's answers were in doubt: {doubt}"));
        }
        for (name, pool) in self.topology.managed() {
            if let PoolState::InDoubt { cause, .. } = &pool.state {
                error(format!("the rules of node group `{name}` are left out: {cause}"));
            }
        }
        let mut found = Vec::new();
        let mut built_in_rules = BTreeMap::<_, Vec<_>>::new();
        let is_writable = |kind| !matches!(kind, GroupKind::Other | GroupKind::Outside);
        for (group, carried) in self.topology.groups.iter().filter(|(_, it)| is_writable(it.kind)) {
            let rules = carried.rules.iter();
            let mut rules: Vec<_> =
                rules.filter(|rule| maintainer(self.snapshot, rule).is_none()).collect();
            rules.retain(|rule| {
                let tool = built_in::tool(self.snapshot, rule);
                tool.map(|it| built_in_rules.entry((it, group)).or_default().push(&rule.permission))
                    .is_none()
            });
            for rule in rules.extract_if(.., |rule| is_only_granted(rule)) {
                collector.warn(
                    cluster,
                    format!("{} on {group} is a grant, not imported", rule.permission),
                );
            }
            for rule in rules.extract_if(.., |rule| is_only_for_webhooks(rule)) {
                let rule = &rule.permission;
                collector.warn(
                    cluster,
                    format!("{rule} on {group} comes and goes with a webhook, not imported"),
                );
            }
            for rule in rules.extract_if(.., |rule| rule.is_only_for_teams()) {
                collector.warn(
                    cluster,
                    format!("{} on {group} is a team's, not imported", rule.permission),
                );
            }
            let node_groups: NodeGroups = carried
                .pools
                .iter()
                .filter(|name| self.writes_to(name, carried.kind))
                .map(|name| (name, carried.kind))
                .collect();
            if !node_groups.is_empty() || self.snapshot.cluster.is_cluster_group(group) {
                found.extend(rules.into_iter().map(|rule| (rule, node_groups.clone())));
            } else if !rules.is_empty() {
                let message = format!(
                    "{group} keeps {} that nodegate would not put there, as each node group that \
                     carries it has a group of its own or is not ready: {}",
                    text::count(rules.len(), "rule"),
                    text::list(rules.iter().map(|rule| &rule.permission), 3),
                );
                collector.warn(cluster, message);
            }
        }
        for ((tool, group), rules) in built_in_rules {
            let count = text::count(rules.len(), "rule");
            collector.warn(
                cluster,
                format!("{tool} keeps {count} on {group}, not imported: {}", text::list(rules, 20)),
            );
        }
        found
    }

    /// Whether a rule for this node group goes on a group of this kind.
    fn writes_to(&self, name: &NodeGroupName, kind: GroupKind) -> bool {
        let pool = &self.topology.pools[name];
        pool.is_managed
            && pool.state == PoolState::Ready
            && (kind == GroupKind::Own || self.topology.groups_of(name, GroupKind::Own).is_empty())
    }

    /// A rule for `all` never goes on a group that nodegate attached.
    fn covers_all_node_groups(&self, node_groups: &NodeGroups) -> bool {
        let mut staying = self.topology.managed().filter(|(_, it)| it.state != PoolState::Deleting);
        !node_groups.is_empty()
            && staying.all(|(name, _)| {
                node_groups.get(name).is_some_and(|kind| *kind != GroupKind::Attached)
            })
    }

    fn with_selectors(
        &self,
        body: Body,
        Copies { on_cluster_group, elsewhere }: &Copies,
    ) -> Vec<Body> {
        let draft = Draft { body, ..Draft::new(String::new(), model::Direction::Ingress) };
        let (mut on_nodes, mut on_cluster) = (draft.clone(), draft);
        on_cluster.put_on_cluster_group();
        let mut node_groups = elsewhere.clone();
        node_groups.extend(on_cluster_group.iter().flatten());
        let is_for_all = self.covers_all_node_groups(&node_groups);
        if is_for_all {
            on_nodes.body.node_groups.insert(ALL.into());
        }
        for (name, kind) in elsewhere.iter().filter(|_| !is_for_all) {
            on_nodes.add_node_group(&self.selector(name, |it| elsewhere.contains_key(it)));
            if *kind == GroupKind::Shared {
                on_nodes.allow_shared();
            }
        }
        let is_on_nodes = !on_nodes.body.node_groups.is_empty();
        let is_on_cluster =
            on_cluster_group.as_ref().is_some_and(|it| !is_for_all || it.is_empty());
        [is_on_nodes.then_some(on_nodes.body), is_on_cluster.then_some(on_cluster.body)]
            .into_iter()
            .flatten()
            .collect()
    }

    /// A pool's name, or a glob for its successors too if every pool that it matches `is_meant`.
    fn selector(&self, name: &NodeGroupName, is_wanted: impl Fn(&NodeGroupName) -> bool) -> String {
        let pools = || self.topology.pools.keys();
        let glob = generated_name_prefix(name.as_str()).map(|prefix| {
            glob_for_prefix(
                prefix,
                pools()
                    .map(NodeGroupName::as_str)
                    .filter(|it| generated_name_prefix(it) != Some(prefix)),
            )
        });
        let is_exact = |glob: &String| {
            pools().filter(|it| WildMatch::new(glob).matches(it.as_str())).all(&is_wanted)
        };
        // A name that comes from a tag may hold a `*`, which must not take in more than itself.
        glob.filter(is_exact).unwrap_or_else(|| name.as_str().replace('*', "?"))
    }

    /// By what a group is, where that names it alone: an id changes when the node group does.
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
                |name| Peer::NodeGroup(self.selector(name, |it| it == name)),
            ),
        }
    }

    fn dedicated_node_group(&self, group: &GroupId) -> Option<&NodeGroupName> {
        let [name] = self.topology.pools_on(group) else { return None };
        let kind = self.topology.kind(group);
        let is_its_only_group = matches!(kind, GroupKind::Own | GroupKind::Attached)
            && self.writes_to(name, kind)
            && self.topology.groups_of(name, kind).len() == 1;
        (is_its_only_group && !name.as_str().eq_ignore_ascii_case(ALL)).then_some(name)
    }
}

/// All but its place. A rule that closes by itself goes on doing so.
fn draft(rule: &LiveRule, peer: Peer) -> Draft {
    let mut draft = Draft::new(String::new(), rule.permission.direction);
    let body = &mut draft.body;
    body.traffic.insert(rule.permission.traffic);
    body.peers.insert(peer);
    body.description = rule.description.as_deref().map(Into::into);
    let declared = rule
        .unreleased_claims()
        .map(|(_, claim)| claim)
        .filter(|it| !matches!(it, Claim::Grant(_)));
    if let Some(Claim::Until(time)) = declared.reduce(Claim::or_longer) {
        body.extra.insert("expires".into(), time.to_string());
    }
    draft
}

fn is_only_granted(rule: &LiveRule) -> bool {
    rule.is_only_claimed_as(|_, claim| claim.is_grant())
}

fn is_only_for_webhooks(rule: &LiveRule) -> bool {
    rule.is_only_claimed_as(|claimant, _| claimant.source == Some(Source::Webhooks))
}
