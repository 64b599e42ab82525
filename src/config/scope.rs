//! Selectors: where a rule, a policy or exclusive mode applies.

use std::collections::BTreeMap;
use std::fmt;

use super::Patterns;
use crate::model::{AccountId, ClusterName, GroupId, NodeGroupName, PoolKind, Tags, Target};

/// A value of the `security_group` key.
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

/// An empty field means that the selector was not given. A selector that is written but empty is an
/// error, so it never gets here.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scope {
    /// This is empty for `node_group: all`.
    pub node_groups: Patterns,
    /// The `security_group` key. If it is set, the scope selects no node group.
    pub groups: Vec<NamedGroup>,
    pub except: Patterns,
    pub labels: BTreeMap<String, String>,
    pub clusters: Patterns,
    pub regions: Patterns,
    pub accounts: Vec<AccountId>,
    pub units: Patterns,
}

impl Scope {
    pub fn selects_cluster(&self, target: &Target, cluster: &ClusterName) -> bool {
        self.clusters.admits(cluster.as_str())
            && self.regions.admits(target.region.as_str())
            && self.selects_account(target)
            && self.selects_units(target)
    }

    pub fn selects_account(&self, target: &Target) -> bool {
        self.accounts.is_empty() || self.accounts.contains(&target.account)
    }

    pub fn selects_units(&self, target: &Target) -> bool {
        self.units.is_empty() || self.units.matches_any_unit(&target.units)
    }

    pub fn selects_pool(&self, name: &NodeGroupName, labels: &Tags) -> bool {
        self.selects_name(name)
            && self.labels.iter().all(|(key, value)| labels.get(key) == Some(value))
    }

    /// Like [`Self::selects_pool`], but ignores `labels`.
    pub fn selects_name(&self, name: &NodeGroupName) -> bool {
        self.groups.is_empty()
            && self.node_groups.admits(name.as_str())
            && !self.except.matches(name.as_str())
    }

    /// Whether the scope is certain to select every future node group of this kind. Their labels
    /// are unknown, so a scope with `labels` is not.
    pub fn selects_every(&self, kind: PoolKind) -> bool {
        self.groups.is_empty()
            && (self.node_groups.is_empty()
                || self.node_groups.iter().any(|pattern| pattern.matches_every_name_of(kind)))
            && !self.except.iter().any(|pattern| pattern.may_match(kind))
            && self.labels.is_empty()
    }

    /// Whether the scope could select some future node group of this kind. A scope with `labels` is
    /// taken to select none.
    pub fn may_select_kind(&self, kind: PoolKind) -> bool {
        self.may_select_kind_by_name(kind) && self.labels.is_empty()
    }

    /// Like [`Self::may_select_kind`], but ignores `labels`.
    pub fn may_select_kind_by_name(&self, kind: PoolKind) -> bool {
        self.groups.is_empty()
            && (self.node_groups.is_empty()
                || self.node_groups.iter().any(|pattern| pattern.may_match(kind)))
            && !self.except.iter().any(|pattern| pattern.matches_every_name_of(kind))
    }

    /// Whether the scope selects every node group that a cluster has or will have.
    pub fn is_for_all_nodes(&self) -> bool {
        self.groups.is_empty()
            && self.node_groups.is_empty()
            && self.except.is_empty()
            && self.labels.is_empty()
    }

    /// Whether the scope selects a security group even in a cluster that has no node groups.
    pub fn applies_without_node_groups(&self) -> bool {
        self.is_for_all_nodes() || !self.groups.is_empty()
    }

    pub fn names_outside_groups(&self) -> bool {
        self.groups.iter().any(|group| *group != NamedGroup::Cluster)
    }
}
