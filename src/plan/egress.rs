//! The egress guard: would these removals cut nodes off?

use std::collections::{BTreeMap, BTreeSet};

use super::Leave;
use super::removals::Removal;
use crate::desired::Situation;
use crate::model::{Direction, GroupId, GroupKind, LiveRule, Traffic, text};
use crate::placement::belongs_to_cluster;

/// What EKS documents as the least that nodes need: the API server, the kubelets, and DNS.
const ESSENTIAL: [Traffic; 4] = [HTTPS, Traffic::tcp(10250), Traffic::tcp(53), Traffic::udp(53)];
/// Nodes also need this to beyond the cluster, for AWS's APIs and for images.
const HTTPS: Traffic = Traffic::tcp(443);

/// For each group whose removals do harm, what the harm is.
pub fn losses(situation: Situation<'_>, removals: &[Removal<'_>]) -> BTreeMap<GroupId, String> {
    let Situation { config, snapshot, placement, .. } = situation;
    // New nodes start without an attached group, so it is no way out and no loss.
    let counts = |group: &GroupId| placement.kind(group) != GroupKind::Attached;
    let revoked = removals.iter().filter(|it| it.how == Leave::Revoke).map(|it| it.rule);
    let revoked = revoked
        .filter(|rule| rule.permission.direction == Direction::Egress && counts(&rule.group));
    let (going, touched): (BTreeSet<_>, BTreeSet<_>) =
        revoked.map(|it| (it.key(), &it.group)).unzip();
    let mut losses = BTreeMap::new();
    if going.is_empty() || !config.limits.protect_egress {
        return losses;
    }

    let egress = |groups: &[&GroupId]| -> Vec<&LiveRule> {
        let rules = groups.iter().filter_map(|group| snapshot.rules_of(group)).flatten();
        rules.filter(|rule| rule.permission.direction == Direction::Egress).collect()
    };
    for &group in &touched {
        if egress(&[group]).iter().all(|rule| going.contains(&rule.key())) {
            losses.insert(group.clone(), format!("{group} would lose its last egress rule"));
        }
    }

    // Machines that nodegate cannot see may carry a group that is not own, and nothing else.
    let alone = touched.iter().filter(|group| placement.kind(group) != GroupKind::Own);
    let alone = alone.map(|group| (group.to_string(), vec![*group]));
    let node_groups = placement.pools.iter().flat_map(|(name, pool)| {
        pool.profiles.iter().map(move |profile| {
            (
                format!("node group `{name}`"),
                profile.groups.iter().filter(|it| counts(it)).collect(),
            )
        })
    });
    for (who, groups) in node_groups.chain(alone) {
        let rules = egress(&groups);
        let (mut lost, mut culprits) = (Vec::new(), BTreeSet::new());
        for (traffic, beyond) in ESSENTIAL.map(|it| (it, false)).into_iter().chain([(HTTPS, true)])
        {
            let is_inside = |rule: &LiveRule| {
                rule.permission
                    .peer
                    .group()
                    .is_some_and(|peer| belongs_to_cluster(snapshot, &snapshot.cluster, peer))
            };
            let ways = rules.iter().filter(|rule| {
                rule.permission.traffic.covers(traffic) && !(beyond && is_inside(rule))
            });
            let ways: Vec<_> = ways.collect();
            if !ways.is_empty() && ways.iter().all(|rule| going.contains(&rule.key())) {
                lost.push(format!("{traffic}{}", if beyond { " beyond the cluster" } else { "" }));
                culprits.extend(ways.iter().map(|rule| &rule.group));
            }
        }
        for group in culprits {
            let harm =
                || format!("{who} would lose its way out on {}", text::list(&lost, lost.len()));
            losses.entry(group.clone()).or_insert_with(harm);
        }
    }
    losses
}
