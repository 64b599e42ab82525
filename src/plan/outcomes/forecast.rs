//! What AWS is likely to refuse. Only a dry run has a use for it: a pass finds out.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Code, Finding};
use crate::place::Situation;
use crate::plan::diff::removals::Removal;
use crate::plan::{Key, Step, Write};
use crate::topology::Usage;

/// EC2's default quota. It can be raised, so passing it is only a warning.
const GROUPS_PER_INTERFACE: usize = 5;

/// Warnings about the steps, and the adds to take for refused.
pub fn of<'a>(
    situation: Situation<'_>,
    steps: &[Step],
    removals: impl FnOnce() -> Vec<Removal<'a>>,
) -> (Vec<Finding>, BTreeSet<Key>) {
    let Situation { config, snapshot, topology, .. } = situation;
    let (mut cautions, mut overflow) = (Vec::new(), Vec::new());
    let (mut usages, mut overfilled) = (BTreeMap::new(), BTreeMap::new());
    for step @ Step { group, write, change, .. } in steps {
        match write {
            Write::Authorize(rule, _) => {
                let usage =
                    usages.entry(group).or_insert_with(|| Usage::of(snapshot, config, group));
                if let Some(family) = usage.overfilled_by(&rule.permission) {
                    overfilled.entry((group, rule.permission.direction)).or_insert(family);
                    overflow.push(step);
                }
                usage.add(&rule.permission);
                if let Some(peer) = rule.permission.peer.group()
                    && rule.peer_account.is_none()
                    && !snapshot.groups.contains_key(peer)
                {
                    let message = format!(
                        "{peer} is not in the cluster's VPC, so EC2 refuses it unless it is in a connected one"
                    );
                    cautions.push(Finding::new(Code::UnknownPeer, message).fix("check the id"));
                }
                if let Some(list) = rule.permission.peer.prefix_list()
                    && snapshot.prefix_lists.whole().is_some_and(|lists| !lists.contains_key(list))
                {
                    let message =
                        format!("EC2 does not show the prefix list {list} in this region");
                    cautions.push(Finding::new(Code::UnknownPeer, message).fix("check the id"));
                }
            }
            Write::Attach(interface) if interface.groups.len() >= GROUPS_PER_INTERFACE => {
                let message = format!(
                    "{} has {} groups, and the default quota is {GROUPS_PER_INTERFACE}",
                    interface.id,
                    interface.groups.len()
                );
                let fix =
                    "take a group off the interface, or raise the quota of groups per interface";
                cautions.push(
                    Finding::new(Code::QuotaNear, message).fix(fix).of(change.node_groups.iter()),
                );
            }
            _ => {}
        }
    }
    for ((group, direction), family) in overfilled {
        let usage = &usages[group];
        let message = format!(
            "{group} would have {} {family} {direction} rules once the new ones are added, and its quota is {}",
            usage.used(direction),
            usage.limit
        );
        let fix =
            "merge rules or raise the quota; if it is raised already, set `limits.rules_per_group`";
        cautions.push(
            Finding::new(Code::QuotaNear, message).fix(fix).on(group).of(topology.pools_on(group)),
        );
    }
    (cautions, over_quota(&overflow, removals))
}

/// Only EC2 knows a group's true quota, so a dry run takes every add to fit, and warns. But where
/// an add would fit only once the rule that it replaces has gone, a person must see that hold.
fn over_quota<'a>(
    overflow: &[&Step],
    removals: impl FnOnce() -> Vec<Removal<'a>>,
) -> BTreeSet<Key> {
    if overflow.is_empty() {
        return BTreeSet::new();
    }
    let removals = removals();
    let replaces = |step: &&&Step| {
        let going = removals.iter().filter(|it| it.revokes() && it.live.group == step.group);
        going
            .map(|it| &it.live.permission)
            .any(|old| step.permission().is_some_and(|new| new.same_ports(old)))
    };
    let groups: BTreeSet<_> = overflow.iter().filter(replaces).map(|step| &step.group).collect();
    overflow.iter().filter(|step| groups.contains(&step.group)).map(|step| step.key()).collect()
}
