//! Selectors: where a rule, a policy or exclusive mode applies.

use std::collections::BTreeMap;
use std::fmt;

use wildmatch::WildMatch;

use crate::model::{
    AccountId, ClusterName, GroupId, NodeGroupName, Origin, PoolKind, Tags, Target, Unit,
};

/// A name, or a glob with `*` and `?`.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    text: String,
    glob: Option<WildMatch>,
    /// As a pattern for pools: the kind that its prefix names.
    pub kind: PoolKind,
    /// Absent for one from the command line.
    pub origin: Option<Origin>,
}

impl Pattern {
    /// `all` stands for every node group, so one that has this very name is written `managed/all`.
    pub const MANAGED: &str = "managed/";

    pub fn new(text: &str, origin: Option<Origin>) -> Self {
        let glob = text.contains(['*', '?']).then(|| WildMatch::new(text));
        Self { text: text.into(), glob, kind: PoolKind::by_prefix(text), origin }
    }

    /// The name or the glob. `Display` gives it as it was written.
    pub fn as_str(&self) -> &str {
        self.text.strip_prefix(Self::MANAGED).unwrap_or(&self.text)
    }

    /// Whether it is the word for every node group.
    pub fn is_all(&self) -> bool {
        self.text.eq_ignore_ascii_case("all")
    }

    pub fn with_all_as_a_glob(&self) -> Self {
        if self.is_all() { Self::new("*", self.origin.clone()) } else { self.clone() }
    }

    pub fn is_glob(&self) -> bool {
        self.glob.is_some()
    }

    pub fn matches(&self, name: &str) -> bool {
        self.glob.as_ref().map_or_else(|| self.as_str() == name, |glob| glob.matches(name))
    }

    /// Whether it matches every name that `inner` does. It may miss a case, but never invents one.
    pub fn covers(&self, inner: &Self) -> bool {
        // A `?` here would match a `*` there as if that were one character.
        let can_match_its_text = !inner.is_glob() || !self.text.contains('?');
        self.text == inner.text || (can_match_its_text && self.matches(inner.as_str()))
    }

    /// It says no only if the two begin, or end, differently.
    pub fn may_match_the_same_name_as(&self, other: &Self) -> bool {
        fn agree(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> bool {
            let mut fixed = a.zip(b).take_while(|(a, b)| *a != '*' && *b != '*');
            fixed.all(|(a, b)| a == b || a == '?' || b == '?')
        }
        let (a, b) = (self.as_str(), other.as_str());
        match (self.is_glob(), other.is_glob()) {
            (true, true) => agree(a.chars(), b.chars()) && agree(a.chars().rev(), b.chars().rev()),
            (true, false) => self.matches(b),
            (false, _) => other.matches(a),
        }
    }

    /// Whether it could match the name of some pool of a kind that has a prefix.
    pub fn may_match(&self, kind: PoolKind) -> bool {
        let head = self.text.split(['*', '?']).next().unwrap_or_default();
        head.starts_with(kind.prefix()) || (self.is_glob() && kind.prefix().starts_with(head))
    }

    /// Whether it matches the name of every pool of a kind.
    fn matches_every(&self, kind: PoolKind) -> bool {
        self.text.strip_suffix('*').is_some_and(|head| kind.prefix().starts_with(head))
    }

    pub fn matches_unit(&self, unit: &Unit) -> bool {
        self.text == unit.id || self.matches(&unit.path)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Patterns(pub Vec<Pattern>);

impl Patterns {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Pattern> {
        self.0.iter()
    }

    /// Whether one of them matches; so never, if there are none.
    pub fn matches(&self, name: &str) -> bool {
        self.iter().any(|pattern| pattern.matches(name))
    }

    /// Whether one of them matches every name that `inner` does.
    pub fn covers(&self, inner: &Pattern) -> bool {
        self.iter().any(|pattern| pattern.covers(inner))
    }

    /// As a selector, where having none means that it was not given.
    pub fn admits(&self, name: &str) -> bool {
        self.is_empty() || self.matches(name)
    }

    /// Whether one of them matches one of the units above an account.
    pub fn matches_any_unit(&self, units: &[Unit]) -> bool {
        self.iter().any(|pattern| units.iter().any(|unit| pattern.matches_unit(unit)))
    }
}

/// What `security_group` names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NamedGroup {
    Cluster,
    Id(GroupId),
    Name(String),
}

impl fmt::Display for NamedGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cluster => f.write_str("cluster"),
            Self::Id(id) => id.fmt(f),
            Self::Name(name) => f.write_str(name),
        }
    }
}

/// An empty field is a selector that was not given: the reader refuses one that is written empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scope {
    /// Empty for `all`.
    pub node_groups: Patterns,
    /// With any of these, it takes no node group.
    pub groups: Vec<NamedGroup>,
    pub except: Patterns,
    pub labels: BTreeMap<String, String>,
    pub clusters: Patterns,
    pub regions: Patterns,
    pub accounts: Vec<AccountId>,
    pub units: Patterns,
}

impl Scope {
    pub fn admits_cluster(&self, target: &Target, cluster: &ClusterName) -> bool {
        self.clusters.admits(cluster.as_str())
            && self.regions.admits(target.region.as_str())
            && self.admits_account(target)
            && self.admits_units(target)
    }

    pub fn admits_account(&self, target: &Target) -> bool {
        self.accounts.is_empty() || self.accounts.contains(&target.account)
    }

    pub fn admits_units(&self, target: &Target) -> bool {
        self.units.is_empty() || self.units.matches_any_unit(&target.units)
    }

    pub fn admits_pool(&self, name: &NodeGroupName, labels: &Tags) -> bool {
        self.admits_name(name)
            && self.labels.iter().all(|(key, value)| labels.get(key) == Some(value))
    }

    /// Whatever the labels.
    pub fn admits_name(&self, name: &NodeGroupName) -> bool {
        self.groups.is_empty()
            && self.node_groups.admits(name.as_str())
            && !self.except.matches(name.as_str())
    }

    /// Whether it takes every pool that a kind without labels may come to have.
    pub fn admits_every(&self, kind: PoolKind) -> bool {
        self.groups.is_empty()
            && (self.node_groups.is_empty()
                || self.node_groups.iter().any(|it| it.matches_every(kind)))
            && !self.except.iter().any(|it| it.may_match(kind))
            && self.labels.is_empty()
    }

    /// Whether it could take some such pool.
    pub fn may_admit(&self, kind: PoolKind) -> bool {
        self.may_admit_a_name(kind) && self.labels.is_empty()
    }

    /// The same, whatever the labels.
    pub fn may_admit_a_name(&self, kind: PoolKind) -> bool {
        self.groups.is_empty()
            && (self.node_groups.is_empty() || self.node_groups.iter().any(|it| it.may_match(kind)))
            && !self.except.iter().any(|it| it.matches_every(kind))
    }

    /// Whether it takes every node group that a cluster has or will have.
    pub fn is_for_all_nodes(&self) -> bool {
        self.groups.is_empty()
            && self.node_groups.is_empty()
            && self.except.is_empty()
            && self.labels.is_empty()
    }

    /// Whether it takes something in a cluster that has no nodes.
    pub fn needs_no_pool(&self) -> bool {
        self.is_for_all_nodes() || !self.groups.is_empty()
    }

    pub fn names_outside_groups(&self) -> bool {
        self.groups.iter().any(|group| *group != NamedGroup::Cluster)
    }
}
