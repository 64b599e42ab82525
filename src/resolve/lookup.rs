//! What a name or a selector matches in a census.

use crate::config::{Pattern, Scope};
use crate::model::{Census, ClusterName, Site, SitePool};

pub fn matches_a_cluster<'a>(
    pattern: &Pattern,
    names: impl IntoIterator<Item = &'a ClusterName>,
) -> bool {
    names.into_iter().any(|name| pattern.matches(name.as_str()))
}

pub fn matches_a_pool<'a>(
    pattern: &Pattern,
    pools: impl IntoIterator<Item = &'a SitePool>,
) -> bool {
    pools.into_iter().any(|pool| pattern.matches(pool.name.as_str()))
}

/// The selected clusters that a scope applies to.
pub fn sites_in<'a>(
    census: &'a Census,
    scope: &'a Scope,
) -> impl Iterator<Item = &'a Site> + Clone {
    census.sites.iter().filter(|site| scope.admits_cluster(&site.target, &site.cluster))
}

/// The pools that are known in those clusters.
pub fn pools_in<'a>(
    census: &'a Census,
    scope: &'a Scope,
) -> impl Iterator<Item = &'a SitePool> + Clone {
    sites_in(census, scope).flat_map(|site| site.pools.iter().flatten())
}

/// Whether a rule with this scope has somewhere to go in a cluster. `all` needs no pool for that.
pub fn selects_something(scope: &Scope, site: &Site) -> bool {
    let is_selected =
        |pool: &SitePool| pool.is_managed && scope.admits_pool(&pool.name, &pool.labels);
    scope.admits_cluster(&site.target, &site.cluster)
        && site
            .pools
            .as_ref()
            .is_some_and(|pools| scope.needs_no_pool() || pools.iter().any(is_selected))
}
