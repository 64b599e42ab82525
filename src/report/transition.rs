//! One cluster before and after a plan.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{ClusterReport, RegionReport, Report};
use crate::model::{Action, Change, GroupId, Interface, InterfaceId, LiveRule, Snapshot, Tags};

pub struct Transition<'a> {
    pub changes: &'a [Change],
    pub before: &'a Snapshot,
    pub after: Snapshot,
    /// The interfaces that gain or lose a group, with those that they then have.
    regrouped: BTreeMap<InterfaceId, BTreeSet<GroupId>>,
}

type ChangesByGroup<'a> = BTreeMap<&'a GroupId, Vec<&'a Change>>;

impl<'a> Transition<'a> {
    /// One for each cluster that could be read.
    pub fn all(report: &'a Report) -> Vec<Self> {
        let of_region = |region: &'a RegionReport| {
            let mut by_group = ChangesByGroup::new();
            for change in region.clusters.iter().flat_map(|cluster| &cluster.changes) {
                by_group.entry(&change.group).or_default().push(change);
            }
            region.clusters.iter().filter_map(move |cluster| Self::of(cluster, &by_group))
        };
        report.regions.iter().flat_map(of_region).collect()
    }

    /// For the expired rules that are closed apart from a cluster's pass.
    pub fn of_expiries(report: &'a Report) -> Vec<Self> {
        let expiries = report.regions.iter().flat_map(|region| &region.expiries);
        expiries.filter_map(|it| Self::of(it, &ChangesByGroup::new())).collect()
    }

    fn of(cluster: &'a ClusterReport, in_the_region: &ChangesByGroup<'_>) -> Option<Self> {
        let state = cluster.state.as_ref()?;
        let (before, mut after) = (&*state.snapshot, Snapshot::clone(&state.after));
        let on_its_groups = state.after.rules.keys().filter_map(|group| in_the_region.get(group));
        for change in on_its_groups.flatten().filter(|change| change.cluster != cluster.name) {
            take_in(&mut after, change);
        }
        let regrouped = regroup(before, &mut after);
        Some(Self { changes: &cluster.changes, before, after, regrouped })
    }

    pub fn groups_after<'s>(&'s self, interface: &'s Interface) -> &'s BTreeSet<GroupId> {
        self.regrouped.get(&interface.id).unwrap_or(&interface.groups)
    }

    pub fn regroups(&self) -> bool {
        !self.regrouped.is_empty()
    }

    /// All that have been seen, as they are before. Some come twice.
    pub fn interfaces(&self) -> impl Iterator<Item = &'a Interface> + use<'a> {
        self.before
            .seen_machines()
            .flat_map(|it| &it.interfaces)
            .chain(self.before.seen_interfaces())
    }
}

/// Another cluster's change counts here if both carry its group.
fn take_in(snapshot: &mut Snapshot, change: &Change) {
    let (Some(rule), GroupId::Ec2(_)) = (&change.rule, &change.group) else { return };
    let Some(rules) = snapshot.rules.get_mut(&change.group) else { return };
    match (change.action, rules.iter().position(|it| it.permission == rule.permission)) {
        (Action::Authorize, None) => Arc::make_mut(rules).push(LiveRule {
            id: None,
            group: change.group.clone(),
            permission: rule.permission.clone(),
            description: rule.description.clone(),
            tags: Tags::default(),
        }),
        (Action::Revoke, Some(position)) => drop(Arc::make_mut(rules).remove(position)),
        _ => {}
    }
}

/// A plan changes only a node's primary interface. The VPC CNI copies that to those which are like it.
fn regroup(before: &Snapshot, after: &mut Snapshot) -> BTreeMap<InterfaceId, BTreeSet<GroupId>> {
    let mut regrouped = BTreeMap::new();
    let machines = after.machines.whole_mut().into_iter().flat_map(|it| &mut it.list);
    for (old, new) in before
        .seen_machines()
        .zip(machines)
        .filter(|(old, new)| old.id == new.id && *old != &***new)
    {
        let primaries =
            old.primary().zip(new.primary()).map(|(old, new)| (&old.groups, new.groups.clone()));
        for (old, new) in old.interfaces.iter().zip(&mut Arc::make_mut(new).interfaces) {
            if let Some((_, groups)) = primaries.as_ref().filter(|(like, _)| **like == new.groups) {
                new.groups.clone_from(groups);
            }
            if old.groups != new.groups {
                regrouped.insert(new.id.clone(), new.groups.clone());
            }
        }
    }
    regrouped
}
