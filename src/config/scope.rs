//! Selectors: where a rule, a policy or exclusive mode applies.

use std::collections::BTreeMap;
use std::fmt;

use super::Patterns;
use crate::model::{AccountId, ClusterName, GroupId, NodeGroupName, PoolKind, Tags, Target};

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
