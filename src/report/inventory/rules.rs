//! Merges the rules that a region's clusters have read, and the changes that each plans for them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{ByState, Cluster, State};
use crate::model::{GroupId, LiveRule, Network, Partition, Peer, Read, Snapshot, Tags};

pub(super) fn of_region(clusters: &[Cluster<'_>]) -> ByState<Snapshot> {
    let now = merged(clusters);
    ByState::new(|state| {
        let mut snapshot = now.clone();
        for cluster in clusters {
            apply_changes(&mut snapshot, cluster.now(), cluster.snapshots[state]);
        }
        snapshot
    })
}

fn merged(clusters: &[Cluster<'_>]) -> Snapshot {
    let first = clusters[0].now();
    let mut merged = Snapshot::new(first.target.clone(), first.cluster.clone());
    let (mut groups, mut lists, mut listings) = (BTreeMap::new(), BTreeMap::new(), BTreeSet::new());
    for snapshot in clusters.iter().map(Cluster::now) {
        // A snapshot that was read to revoke an expired rule has only that rule, and lists no groups.
        let is_partial = snapshot.all_groups.is_empty();
        for (id, rules) in
            snapshot.rules.iter().filter(|(id, _)| !(is_partial && groups.contains_key(*id)))
        {
            merged.rules.entry(id.clone()).or_insert_with(|| rules.clone());
        }
        // Clusters that were read together share one listing.
        if listings.insert(Arc::as_ptr(&snapshot.all_groups)) {
            groups
                .extend(snapshot.all_groups.iter().map(|(id, group)| (id.clone(), group.clone())));
        }
        for (id, list) in snapshot.prefix_lists.whole().into_iter().flatten() {
            if list.entries.is_some() || !lists.contains_key(id) {
                lists.insert(id.clone(), list.clone());
            }
        }
    }
    Snapshot { all_groups: Arc::new(groups), prefix_lists: Read::Whole(lists), ..merged }
}

/// Applies to `region` the differences between the rules of `now` and of `later`.
pub(super) fn apply_changes(region: &mut Snapshot, now: &Snapshot, later: &Snapshot) {
    for (group, new) in later.rules.iter().filter(|(id, new)| now.rules.get(*id) != Some(new)) {
        let permissions = |rules: &'_ [LiveRule]| -> BTreeSet<_> {
            rules.iter().map(|rule| rule.permission.clone()).collect()
        };
        let (before, after) =
            (permissions(now.rules_of(group).unwrap_or_default()), permissions(new));
        if !region.rules.contains_key(group) {
            region.rules.insert(group.clone(), Arc::new(listed_rules(region, group)));
        }
        let Some(rules) = region.rules.get_mut(group).map(Arc::make_mut) else { continue };
        rules.retain(|rule| after.contains(&rule.permission) || !before.contains(&rule.permission));
        let present = permissions(rules);
        let is_added = |rule: &&LiveRule| {
            !before.contains(&rule.permission) && !present.contains(&rule.permission)
        };
        rules.extend(new.iter().filter(is_added).cloned());
    }
}

/// The rules of a group as the listing of groups shows them, which is without ids, descriptions or tags.
fn listed_rules(region: &Snapshot, group: &GroupId) -> Vec<LiveRule> {
    let permissions =
        region.all_groups.get(group).into_iter().flat_map(|listed| &listed.permissions);
    let rule = |permission: &_| LiveRule {
        id: None,
        group: group.clone(),
        permission: Clone::clone(permission),
        description: None,
        tags: Tags::default(),
    };
    permissions.map(rule).collect()
}

/// Divides all addresses into ranges, wherever a rule's network or a prefix list's entry begins or ends.
pub(super) fn partition(rules: &ByState<Snapshot>) -> Partition {
    let now = &rules[State::Now];
    let read =
        rules.iter().flat_map(|snapshot| snapshot.rules.values()).flat_map(|rules| rules.iter());
    let listed = now.all_groups.values().flat_map(|group| &group.permissions);
    let peers = read.map(|rule| &rule.permission).chain(listed).map(|permission| &permission.peer);
    let networks = peers
        .filter_map(|peer| if let Peer::Network(network) = peer { Some(network) } else { None });
    let lists = now.prefix_lists.whole().into_iter().flat_map(BTreeMap::values);
    let entries = lists.flat_map(|list| list.entries.iter().flatten());
    let distinct: BTreeSet<&Network> = networks.chain(entries).collect();
    distinct.into_iter().copied().collect()
}
