//! What an entry of a selector matches in a census.

use std::collections::BTreeSet;
use std::fmt;

use super::is_similar;
use crate::config::{Config, Pattern, Scope};
use crate::model::{AccountId, Census, Detail, PoolKind, Site, SitePool};

/// One entry of a selector, as a question to the fleet.
#[derive(Clone, Debug, PartialEq)]
pub enum Lookup {
    Account(AccountId),
    Region(Pattern),
    Cluster(Pattern),
    /// A name or glob for pools. It is looked for in the clusters that the scope applies to.
    Pool(Pattern, Scope),
    /// A key and its value, in the same clusters.
    Label(String, String, Scope),
    /// All of a scope's selectors together.
    Selectors(Scope),
}

impl Lookup {
    /// What a census must have read to answer it.
    pub fn detail(&self) -> Detail {
        match self {
            Self::Account(_) | Self::Region(_) | Self::Cluster(_) => Detail::Clusters,
            Self::Pool(..) | Self::Label(..) | Self::Selectors(_) => Detail::ClustersAndPools,
        }
    }

    pub fn is_found_in(&self, census: &Census) -> bool {
        match self {
            Self::Account(id) => census.targets.iter().any(|target| target.account == *id),
            Self::Region(entry) => {
                census.targets.iter().any(|target| entry.matches(target.region.as_str()))
            }
            Self::Cluster(entry) => census.listed.iter().any(|name| entry.matches(name.as_str())),
            Self::Pool(entry, scope) => {
                pools_in(census, scope).any(|pool| entry.matches(pool.name.as_str()))
            }
            Self::Label(key, value, scope) => {
                pools_in(census, scope).any(|pool| pool.labels.get(key) == Some(value))
            }
            Self::Selectors(scope) => {
                let is_selected = |pool: &SitePool| {
                    pool.is_managed && scope.selects_pool(&pool.name, &pool.labels)
                };
                (scope.applies_without_node_groups() && sites_in(census, scope).next().is_some())
                    || pools_in(census, scope).any(is_selected)
            }
        }
    }

    /// Whether it is the exact name of a cluster or a managed node group. EKS lists all of those, so
    /// one that is not found is an error.
    pub fn must_exist(&self) -> bool {
        match self {
            Self::Cluster(entry) => !entry.is_glob(),
            Self::Pool(entry, _) => !entry.is_glob() && entry.kind == PoolKind::ManagedNodeGroup,
            _ => false,
        }
    }

    /// Whether it is ordinary for this to match nothing. A pool of a kind that is not `listed` leaves no trace
    /// at zero nodes, and a file without `accounts` or `regions` may be run in each account or region by turns.
    pub fn may_normally_match_nothing(&self, config: &Config, listed: &BTreeSet<PoolKind>) -> bool {
        match self {
            Self::Account(_) => config.accounts.is_none(),
            Self::Region(_) => config.regions.is_empty(),
            Self::Pool(entry, _) => !listed.contains(&entry.kind),
            _ => false,
        }
    }

    /// Whether it looks like a typo for this account, region, cluster, pool or `key=value`.
    pub fn is_similar_to(&self, name: &str) -> bool {
        is_similar(&self.to_string(), name)
    }
}

impl fmt::Display for Lookup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Account(id) => id.fmt(f),
            Self::Region(entry) | Self::Cluster(entry) | Self::Pool(entry, _) => entry.fmt(f),
            Self::Label(key, value, _) => write!(f, "{key}={value}"),
            Self::Selectors(_) => f.write_str("its selectors"),
        }
    }
}

/// The selected clusters that a scope applies to.
pub fn sites_in<'a>(
    census: &'a Census,
    scope: &'a Scope,
) -> impl Iterator<Item = &'a Site> + Clone {
    census.sites.iter().filter(|site| scope.selects_cluster(&site.target, &site.cluster))
}

/// The pools that are known in those clusters.
pub fn pools_in<'a>(
    census: &'a Census,
    scope: &'a Scope,
) -> impl Iterator<Item = &'a SitePool> + Clone {
    sites_in(census, scope).flat_map(|site| site.pools.iter().flatten())
}
