//! The guard against an edit that drops many of one source's rules at once.
//!
//! It also counts the removals that wait, and those that this pass has made. Otherwise any number
//! could go, a few at a time. It does not count what declared rules still allow, or the rules of a deleted
//! node group whose nodes have gone.

use std::collections::BTreeSet;

use super::{Case, Hold, cover, grouped};
use crate::model::{Code, GroupId, GroupKind, LiveRule, Peer, Source, text};
use crate::place::Situation;
use crate::plan::diff::removals::Removal;

const UNDO: &str = "undo the edit that dropped them";

pub(super) fn too_many<'a>(case: &Case<'a, '_>, going: &[Removal<'a>]) -> Vec<Hold<'a>> {
    let edits = case.removals.iter().filter(|removal| removal.cause.is_an_edit() && removal.closes);
    let sources = grouped(edits, |removal| removal.source);
    let mut holds: Vec<_> =
        sources.iter().flat_map(|(source, edits)| of_source(case, *source, edits)).collect();
    // An approval is asked for only when it would let something go.
    let going: BTreeSet<_> = going.iter().map(Removal::key).collect();
    holds.retain(|hold| hold.removals.iter().any(|removal| going.contains(&removal.key())));
    holds
}

fn is_counted(case: &Case<'_, '_>, rule: &LiveRule) -> bool {
    let Situation { snapshot, topology, .. } = case.situation;
    let is_retired =
        |group| topology.is_of_a_deleted_pool(group) && !snapshot.is_on_a_seen_interface(group);
    !is_retired(&rule.group)
        && !rule.permission.peer.group().is_some_and(|peer| topology.is_of_a_deleted_pool(peer))
        && !cover::is_covered(case, rule)
}

/// A webhook's port or a connection has a rule for each node group, and at both ends. Deleting one is an ordinary edit
/// however many rules that makes, so here a port counts once for each end that is not the cluster's own machines.
fn count_across_pools<'r>(
    situation: Situation<'_>,
    rules: impl Iterator<Item = &'r LiveRule>,
) -> usize {
    let Situation { snapshot, topology, .. } = situation;
    let is_the_clusters = |end: &Peer| {
        end.group().is_some_and(|id| {
            topology.is_carried(snapshot, id) || topology.is_shared_or_on_a_pool(id)
        })
    };
    let port_and_far_end = |rule: &LiveRule| {
        let ends = [rule.permission.peer.clone(), Peer::Group(rule.group.clone())];
        (rule.permission.traffic, ends.into_iter().find(|end| !is_the_clusters(end)))
    };
    rules.map(port_and_far_end).collect::<BTreeSet<_>>().len()
}

fn of_source<'a>(case: &Case<'a, '_>, source: Source, all_edits: &[Removal<'a>]) -> Vec<Hold<'a>> {
    let (topology, limit) = (case.situation.topology, case.situation.config.limits.max_revokes);
    let mut gone = case.history.closed_by_edits(source);
    if all_edits.len() + gone.len() <= limit {
        return Vec::new();
    }
    let rules = all_edits.iter().map(|it| it.live).chain(gone.iter().copied());
    if (source == Source::Webhooks || source.has_connections())
        && count_across_pools(case.situation, rules) <= limit
    {
        return Vec::new();
    }
    gone.retain(|rule| is_counted(case, rule));
    let edits: Vec<_> = all_edits.iter().filter(|it| is_counted(case, it.live)).copied().collect();
    let by_group = grouped(&edits, |removal| &removal.live.group);
    // The same permission on a node's group and on its pods' is one rule to whoever wrote it.
    let over_the_limit = |groups: &[&GroupId], place: &dyn Fn() -> String| {
        let removals: Vec<_> =
            groups.iter().filter_map(|group| by_group.get(group)).flatten().copied().collect();
        let rules = removals
            .iter()
            .map(|it| it.live)
            .chain(gone.iter().copied().filter(|rule| groups.contains(&&rule.group)));
        let count = rules.map(|rule| &rule.permission).collect::<BTreeSet<_>>().len();
        (count > limit).then(|| {
            let message = format!(
                "{} would be removed from {} at once, which is more than `limits.max_revokes` ({limit})",
                text::count(count, "rule"),
                place()
            );
            let fix =
                if source == Source::Policies { "narrow the policy that they break" } else { UNDO };
            Hold::approvable(Code::MassRemoval, removals, message, fix)
        })
    };

    let mut holds: Vec<_> = by_group
        .keys()
        .filter_map(|group| over_the_limit(&[group], &|| group.to_string()))
        .collect();
    let of_pools = topology.pools.keys().filter_map(|pool| {
        let own = [GroupKind::Own, GroupKind::Attached]
            .map(|kind| topology.groups_of(pool, kind))
            .concat();
        over_the_limit(&own, &|| format!("the own groups of `{pool}`"))
    });
    for wider in of_pools.chain(of_the_cluster(case, source, &edits, &gone)) {
        let held: BTreeSet<_> =
            holds.iter().flat_map(|hold| &hold.removals).map(Removal::key).collect();
        if wider.removals.iter().any(|removal| !held.contains(&removal.key())) {
            holds.push(wider);
        }
    }
    holds
}

#[expect(clippy::cast_precision_loss, reason = "these are counts of rules")]
fn of_the_cluster<'a>(
    case: &Case<'a, '_>,
    source: Source,
    edits: &[Removal<'a>],
    gone: &[&LiveRule],
) -> Option<Hold<'a>> {
    let situation = case.situation;
    let (limit, share) =
        (situation.config.limits.max_revokes, situation.config.limits.max_revoke_share);
    let removals: Vec<_> =
        edits.iter().filter(|removal| removal.live.is_claimed()).copied().collect();
    let count = removals.len() + gone.iter().filter(|rule| rule.is_claimed()).count();
    if count <= limit {
        return None;
    }
    let going = case
        .removals
        .iter()
        .filter(|removal| removal.source == source && removal.cause.is_an_edit() && removal.closes);
    let going: BTreeSet<_> = going.map(|removal| removal.live.key()).collect();
    let staying = situation.live_rules().filter(|rule| {
        situation.claims(rule).declared_by(source).is_some() && !going.contains(&rule.key())
    });
    let all = count + staying.count();
    (count as f64 > share * all as f64).then(|| {
        let (whose, kind) = match source {
            Source::Team(_) => ("the team's", "rule"),
            Source::GroupRules => ("this owner's", "`security_group` rule"),
            Source::Connections => ("this owner's", "connection rule"),
            _ => ("this owner's", "rule"),
        };
        let message = format!(
            "{count} of {whose} {} in the cluster would be removed at once, which is over both `limits.max_revokes` ({limit}) and `limits.max_revoke_share` ({share})",
            text::count(all, kind)
        );
        Hold::approvable(Code::MassRemoval, removals, message, UNDO)
    })
}
