//! Rules to suggest to a person, as lines that can be pasted under `rules`.
//!
//! A line selects one cluster, and as few of its machines as a rule can. Where no valid rule would do,
//! the line is a YAML comment that says why.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::Situation;
use super::slots::{self, Breadth};
use crate::config::{self, Pair, Pattern, Policy, Severity, yaml_texts};
use crate::model::{Direction, GroupId, GroupKind, NodeGroupName, Peer, Permission, Traffic, text};

/// What a suggested rule selects.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Selector {
    AllPools,
    Pools { names: Vec<NodeGroupName>, allow_shared: bool },
    ClusterGroup,
    OutsideGroup(GroupId),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SuggestedPeer {
    Fixed(Peer),
    Pool(NodeGroupName),
    AllPools,
    ControlPlane,
}

/// The rules for one cluster. Those that differ only in their peers become one line.
#[derive(Clone)]
pub struct Suggestions<'a> {
    situation: Situation<'a>,
    /// Begins each rule's name.
    prefix: &'static str,
    expires: Option<Timestamp>,
    rules: BTreeMap<(Selector, Direction, Traffic), BTreeSet<SuggestedPeer>>,
    comments: BTreeSet<String>,
}

impl Selector {
    /// The narrowest selector whose rule reaches the interfaces that carry these groups. `pool` is given if
    /// they are nodes of this cluster. `None` if nodegate may write to none of the groups.
    pub fn reaching(
        situation: Situation<'_>,
        pool: Option<&NodeGroupName>,
        groups: &BTreeSet<GroupId>,
    ) -> Option<Self> {
        let Situation { snapshot, topology, .. } = situation;
        // Only a rule for all nodes goes on the groups of a pool that is yet to come.
        let is_to_come = pool.is_some_and(|name| {
            let profile =
                topology.future.get(&name.kind()).filter(|_| situation.config.manages(name.kind()));
            !topology.pools.contains_key(name)
                && profile.is_some_and(|it| !it.groups.is_disjoint(groups))
        });
        let pool = pool.and_then(|name| topology.pools.get_key_value(name));
        let pool = pool.filter(|(_, pool)| pool.is_managed).map(|(name, _)| name);
        let has_a_target =
            |breadth| pool.is_some_and(|pool| has_a_target(situation, pool, groups, breadth));
        if let Some(pool) = pool.filter(|pool| can_be_named(pool)) {
            for (breadth, allow_shared) in [(Breadth::Narrow, false), (Breadth::AllowShared, true)]
            {
                if has_a_target(breadth) {
                    return Some(Self::Pools { names: vec![pool.clone()], allow_shared });
                }
            }
        }
        let has_consent = |id: &&GroupId| topology.groups.get(*id).is_some_and(|it| it.has_consent);
        if let Some(group) = groups.iter().find(has_consent) {
            Some(Self::OutsideGroup(group.clone()))
        } else if groups.iter().any(|id| snapshot.cluster.is_cluster_group(id)) {
            Some(Self::ClusterGroup)
        } else {
            (is_to_come || has_a_target(Breadth::AllNodes)).then_some(Self::AllPools)
        }
    }

    /// Whether a rule with this selector surely reaches every machine that one with the other does.
    fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::AllPools, Self::Pools { allow_shared: false, .. }) => true,
            (
                Self::Pools { names, allow_shared },
                Self::Pools { names: fewer, allow_shared: same },
            ) => allow_shared == same && fewer.iter().all(|name| names.contains(name)),
            _ => self == other,
        }
    }

    fn pairs(&self) -> Vec<Pair> {
        match self {
            Self::AllPools => vec![("node_group", "all".into())],
            Self::Pools { names, .. } => {
                vec![("node_group", yaml_texts(names.iter().map(written)))]
            }
            Self::ClusterGroup => vec![("security_group", "cluster".into())],
            Self::OutsideGroup(id) => vec![("security_group", id.to_string())],
        }
    }
}

/// What a suggested rule allows for one of its peers.
type Entry = (Direction, Traffic, SuggestedPeer);

fn covers(wide: &Entry, narrow: &Entry) -> bool {
    let (wide_direction, wide_traffic, wide_peer) = wide;
    let (direction, traffic, peer) = narrow;
    let has_peer = || match (wide_peer, peer) {
        (
            SuggestedPeer::Fixed(Peer::Network(wide)),
            SuggestedPeer::Fixed(Peer::Network(narrow)),
        ) => wide.get().contains(&narrow.get()),
        (wide, narrow) => wide == narrow,
    };
    wide_direction == direction && wide_traffic.covers(*traffic) && has_peer()
}

/// Whether a rule of this breadth for the pool would reach its interfaces that carry these groups.
fn has_a_target<'a>(
    situation: Situation<'a>,
    pool: &'a NodeGroupName,
    groups: &BTreeSet<GroupId>,
    breadth: Breadth,
) -> bool {
    let attachable = situation.topology.attachable(pool);
    let (slots, why_not) = slots::for_pool(situation, pool, breadth, false);
    let reaches_them = |slot: &slots::Slot<'_>| {
        let is_theirs = slot.profile.is_none_or(|profile| {
            profile.groups.iter().all(|id| groups.contains(id) || Some(id) == attachable)
        });
        slot.targets.iter().any(|id| groups.contains(*id) || (is_theirs && Some(*id) == attachable))
    };
    why_not.is_none() && slots.iter().any(reaches_them)
}

/// The name of a self-managed pool comes from a tag, and a file has no way to escape these characters.
pub fn can_be_named(pool: &NodeGroupName) -> bool {
    !pool.as_str().contains(['*', '?', ',']) && text::printable(pool.as_str()) == pool.as_str()
}

fn written(pool: &NodeGroupName) -> String {
    let prefix = if Pattern::new(pool.as_str(), None).is_all() { Pattern::MANAGED } else { "" };
    format!("{prefix}{pool}")
}

impl<'a> Suggestions<'a> {
    pub fn new(situation: Situation<'a>, prefix: &'static str) -> Self {
        Self { situation, prefix, expires: None, rules: BTreeMap::new(), comments: BTreeSet::new() }
    }

    pub fn expiring(self, expires: Option<Timestamp>) -> Self {
        Self { expires, ..self }
    }

    pub fn add(
        &mut self,
        selector: Selector,
        direction: Direction,
        traffic: Traffic,
        peer: SuggestedPeer,
    ) {
        let permission = Permission { direction, traffic, peer: peer.as_policies_see_it() };
        let forbids = |policy: &&Policy| {
            policy.severity == Severity::Error
                && self.applies(policy, &selector)
                && self.situation.judge.permission(policy, &permission, Some(DESCRIPTION)).is_some()
        };
        let preposition = direction.preposition();
        let peer_text = if matches!(peer, SuggestedPeer::ControlPlane) {
            "the control plane".into()
        } else {
            peer.pair().1
        };
        if let (Selector::OutsideGroup(id), None) = (&selector, permission.peer.group()) {
            self.comment(&format!("{id} needs {direction} {traffic} {preposition} {peer_text}, which only whoever manages that group may add"));
        } else if let Some(policy) = self.situation.config.policies.iter().find(forbids) {
            let name = &policy.name;
            self.comment(&format!(
                "the policy `{name}` forbids {direction} {traffic} {preposition} {peer_text}"
            ));
        } else {
            self.rules.entry((selector, direction, traffic)).or_default().insert(peer);
        }
    }

    /// Drops each rule that allows only what another of these rules allows. Of equal rules, the first stays.
    pub fn drop_overlaps<'s>(all: impl IntoIterator<Item = &'s mut Self>)
    where
        'a: 's,
    {
        let mut all: Vec<_> = all.into_iter().collect();
        let mut by_selector: BTreeMap<Selector, BTreeMap<Entry, usize>> = BTreeMap::new();
        for (index, suggestions) in all.iter_mut().enumerate() {
            for ((selector, direction, traffic), peers) in std::mem::take(&mut suggestions.rules) {
                let entries = by_selector.entry(selector).or_default();
                for peer in peers {
                    entries.entry((direction, traffic, peer)).or_insert(index);
                }
            }
        }
        for (selector, entries) in &by_selector {
            let wider: Vec<_> = by_selector.iter().filter(|(it, _)| it.covers(selector)).collect();
            for (entry, index) in entries {
                let is_covered = wider.iter().any(|(other_selector, others)| {
                    others.keys().any(|other| {
                        (*other_selector, other) != (selector, entry) && covers(other, entry)
                    })
                });
                if !is_covered {
                    let (direction, traffic, peer) = entry.clone();
                    let key = (selector.clone(), direction, traffic);
                    all[*index].rules.entry(key).or_default().insert(peer);
                }
            }
        }
    }

    pub fn comment(&mut self, text: &str) {
        let cluster = &self.situation.snapshot.cluster.name;
        self.comments.insert(text::printable(&format!("# in {cluster}, {text}")).into());
    }

    pub fn lines(&self) -> Vec<String> {
        let rules = self.rules.iter().map(|((selector, direction, traffic), peers)| {
            let mut pairs = selector.pairs();
            pairs.extend(self.this_cluster());
            pairs.push(("type", direction.to_string()));
            pairs.extend(config::traffic_pairs(*traffic));
            let mut by_key: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for (key, value) in peers.iter().map(SuggestedPeer::pair) {
                by_key.entry(key).or_default().push(value);
            }
            pairs.extend(by_key.into_iter().map(|(key, values)| match key {
                CONTROL_PLANE => (key, "true".into()),
                _ => (key, yaml_texts(values)),
            }));
            if matches!(selector, Selector::Pools { allow_shared: true, .. }) {
                pairs.push(("allow_shared", "true".into()));
            }
            pairs.extend(self.expires.map(|time| ("expires", yaml_texts([time]))));
            if self.situation.config.policies.iter().any(|policy| policy.require_description) {
                pairs.push(("description", DESCRIPTION.into()));
            }
            let rule = config::rule_text(&pairs);
            format!("{}: {rule}", self.name(*traffic, &rule))
        });
        rules.chain(self.comments.iter().cloned()).collect()
    }

    /// Clusters of one name can exist in several regions and accounts.
    fn this_cluster(&self) -> Vec<Pair> {
        let Situation { config, snapshot, .. } = self.situation;
        let mut pairs = vec![("cluster", yaml_texts([&snapshot.cluster.name]))];
        if config.regions.len() > 1 {
            pairs.push(("region", yaml_texts([&snapshot.target.region])));
        }
        if config.accounts.is_some() {
            pairs.push(("account", format!("\"{}\"", snapshot.target.account)));
        }
        pairs
    }

    /// It ends in a hash of the rule, so rules that differ have different names.
    fn name(&self, traffic: Traffic, rule: &str) -> String {
        let traffic = traffic.to_string().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let mut name = format!("{}-{traffic}-{}", self.prefix, text::fingerprint(rule));
        // The file may have this line from an earlier plan, edited since.
        while self.situation.config.rules.iter().any(|rule| *rule.name == name) {
            name += "-again";
        }
        name
    }

    fn applies(&self, policy: &Policy, selector: &Selector) -> bool {
        let situation @ Situation { snapshot, topology, .. } = self.situation;
        let reaches = |group: &GroupId| situation.reaches(group, &policy.scope);
        match selector {
            Selector::AllPools => situation.applies_here(&policy.scope),
            Selector::ClusterGroup => snapshot.cluster.security_group.iter().any(reaches),
            Selector::OutsideGroup(id) => reaches(id),
            Selector::Pools { names, allow_shared } => {
                let mut shared =
                    names.iter().flat_map(|it| topology.groups_of(it, GroupKind::Shared));
                situation.selected_by(&policy.scope).any(|pool| names.contains(pool))
                    || (*allow_shared && shared.any(reaches))
            }
        }
    }
}

/// The only key for a peer whose value is `true` rather than a name.
const CONTROL_PLANE: &str = "source_control_plane";

/// For a file whose policies ask for one.
const DESCRIPTION: &str = "suggested by nodegate";

impl SuggestedPeer {
    fn pair(&self) -> (&'static str, String) {
        match self {
            Self::Fixed(peer) => (config::peer_key(peer), peer.to_string()),
            Self::Pool(name) => ("source_node_group", written(name)),
            Self::AllPools => ("source_node_group", "all".into()),
            Self::ControlPlane => (CONTROL_PLANE, "true".into()),
        }
    }

    /// Policies treat all groups alike, so any id serves for one that is looked up.
    fn as_policies_see_it(&self) -> Peer {
        match self {
            Self::Fixed(peer) => peer.clone(),
            Self::Pool(_) | Self::AllPools | Self::ControlPlane => Peer::Group(GroupId::new("any")),
        }
    }
}
