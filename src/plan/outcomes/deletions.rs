//! The warning about rules that keep a group from being deleted, and that nodegate may not remove.

use std::collections::BTreeMap;

use crate::model::{Claim, Claimant, Code, Finding, LiveRule, text};
use crate::place::{Placement, Situation};
use crate::topology::{Deletion, Use};

pub fn warnings(situation: Situation<'_>, placement: &Placement<'_>) -> Vec<Finding> {
    let Situation { config, snapshot, topology, now, .. } = situation;
    let mut blocking: BTreeMap<_, Vec<&LiveRule>> = BTreeMap::new();
    for rule in
        situation.live_rules().filter(|rule| !topology.being_deleted.contains_key(&rule.group))
    {
        let Some((peer, (deletion, usage))) =
            rule.permission.peer.group().and_then(|id| topology.being_deleted.get_key_value(id))
        else {
            continue;
        };
        let (cluster, what) = match deletion {
            Deletion::NodeGroup(cluster, name) => {
                (cluster, format!("node group `{name}` of cluster {cluster}"))
            }
            Deletion::Cluster(cluster) => (cluster, format!("cluster {cluster}")),
            // nodegate deletes that group itself, and reports it if that fails.
            Deletion::AttachedGroup => continue,
        };
        // The groups of a cluster that is being deleted refer to each other, and go together.
        let goes_too = matches!(deletion, Deletion::Cluster(_))
            && snapshot
                .described(cluster)
                .is_some_and(|it| it.control_plane().any(|id| *id == rule.group));
        let concerns_this_cluster =
            *cluster == snapshot.cluster.name || topology.groups.contains_key(&rule.group);
        // A claim of this owner's for another cluster is given up by that cluster's part of the pass.
        let is_anothers = |(claimant, claim): (Claimant<'_>, Claim)| {
            claimant.owner != config.owner.as_str() && claim.stands(now)
        };
        let is_someone_elses = !rule.is_claimed() || rule.tags.claims().any(is_anothers);
        let why = match usage {
            Use::Unused if is_someone_elses => {
                "this owner did not add them, so it does not remove them"
            }
            Use::ByOthers if placement.wants(rule) => {
                "they stay while a machine that is not a node still carries that group"
            }
            _ => continue,
        };
        if concerns_this_cluster && !goes_too {
            blocking.entry((&rule.group, peer, what, why)).or_default().push(rule);
        }
    }
    let warning = |((group, peer, what, why), rules): ((_, _, String, _), Vec<_>)| {
        let message = format!(
            "{peer} belongs to {what}, which is being deleted, and cannot be deleted while {} on {group} refer to it; {why}",
            text::count(rules.len(), "rule")
        );
        Finding::new(Code::GroupInUse, message)
            .fix("if that group is to be deleted too, remove these rules where they are declared")
            .on(group)
            .listing(rules)
    };
    blocking.into_iter().map(warning).collect()
}
