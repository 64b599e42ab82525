//! A typo in `except` or in a policy's selectors would make a rule open more than was meant. So while
//! such an entry is unresolved, the adds that it may have been meant to prevent are held.

use super::declaration::Item;
use super::{Caveat, Placement, Reason, Situation, policies};
use crate::config::Scope;
use crate::model::{GroupId, NodeGroupName};
use crate::resolve::{Lookup, Place};
use crate::topology::{Labels, Nodes};

/// Whether any entry could hold this rule's adds. It saves asking for each of them.
pub fn may_hold(situation: Situation<'_>, item: Item<'_, '_>) -> bool {
    !item.rule.scope.except.is_empty() || !situation.config.policies.is_empty()
}

/// Why the permission may not be added to the group, or claimed there, for this pool.
pub fn hold<'a>(
    situation: Situation<'a>,
    item: Item<'a, '_>,
    pool: Option<&NodeGroupName>,
    group: &GroupId,
) -> Option<Reason<'a>> {
    let by_exception = pool.and_then(|pool| exception(situation, &item.rule.scope, pool));
    by_exception.or_else(|| policy(situation, item, pool, group)).map(Reason::UnresolvedName)
}

fn exception(situation: Situation<'_>, scope: &Scope, pool: &NodeGroupName) -> Option<String> {
    // An exact name that is not found is an error, and nothing says which pool it was meant for.
    let may_be_meant = |entry: &Lookup| entry.must_exist() || entry.is_similar_to(pool.as_str());
    let unresolved = situation.names.unresolved_exception(scope, may_be_meant)?;
    Some(format!("in its `except`, {unresolved}"))
}

fn policy(
    situation: Situation<'_>,
    item: Item<'_, '_>,
    pool: Option<&NodeGroupName>,
    group: &GroupId,
) -> Option<String> {
    let Situation { config, snapshot, topology, names, .. } = situation;
    let here = &snapshot.cluster.name;
    policies::that_would_deny(situation, item, group).find_map(|policy| {
        // A rule reaches every pool that carries its group. A group that is yet to be made has none.
        let carriers = topology.carriers_of(group).filter_map(|carrier| match &carrier.nodes {
            Nodes::Pool(name) => Some((&carrier.cluster, name)),
            Nodes::Future(_) | Nodes::Unknown => None,
        });
        let pools = carriers.chain(pool.map(|pool| (here, pool))).map(|(cluster, name)| {
            let labels = Labels::certain(snapshot, config, cluster, name);
            Place { cluster, pool: Some((name, labels)) }
        });
        let whole_cluster =
            policy.scope.is_for_all_nodes().then_some(Place { cluster: here, pool: None });
        let unresolved = pools
            .chain(whole_cluster)
            .find_map(|place| names.typo_that_may_exclude(&policy.scope, place, Lookup::is_similar_to))?;
        Some(format!(
            "it would break policy `{}` ({}), which may be meant to apply there: the policy's {unresolved}",
            policy.name, policy.origin
        ))
    })
}

/// Warns of a name in `except` that another cluster has, beside a similar one here.
pub fn warn_if_not_excepted<'a>(
    situation: Situation<'_>,
    placement: &mut Placement<'a>,
    scope: &Scope,
    pool: &'a NodeGroupName,
) {
    let entry = scope.except.iter().find(|entry| {
        if situation.topology.pools.contains_key(entry.as_str())
            || !crate::resolve::is_similar(entry.as_str(), pool.as_str())
        {
            return false;
        }
        let lookup = Lookup::Pool((*entry).clone(), scope.clone());
        lookup.must_exist() && situation.names.unresolved(lookup).is_none()
    });
    if let Some(entry) = entry {
        let caveat = Caveat::NotExcepted(entry.to_string(), entry.origin.clone());
        placement.caveats.entry((None, caveat)).or_default().insert(pool);
    }
}
