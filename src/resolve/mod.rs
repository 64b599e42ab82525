//! Selectors against the fleet: what they match, and which names match nothing. Pure.

mod lost;
mod names;
mod overlap;

pub use lost::{is_paused, looks_excepted, meant_to_except, names_nothing};
pub use names::{Asked, Seen, SeenPool, unmatched};
pub use overlap::{Overlap, overlap};

use crate::config::Scope;
use crate::model::Site;

/// `all` matches a cluster that has no nodes, too.
pub fn matches(scope: &Scope, site: &Site) -> bool {
    scope.admits_cluster(&site.target, &site.cluster)
        && (scope.needs_no_pool()
            || site.pools.iter().any(|(name, labels)| scope.admits_pool(name, labels)))
}
