//! While some pools cannot be read from Kubernetes, the rules that they may need are not removed.

use super::{Case, Hold, Wait, could_hold, waiting};
use crate::config::Rule;
use crate::model::{Direction, Permission};
use crate::place::{Situation, UnknownPools};
use crate::plan::Leave;
use crate::plan::diff::removals::{Cause, Removal};
use crate::plan::diff::unclaimed;

pub(super) fn may_need_it<'a>(case: &Case<'a, '_>, going: &[Removal<'a>]) -> Vec<Hold<'a>> {
    let unknown = case.situation.unknown_pools();
    waiting(going, |removal| {
        if matches!(removal.cause, Cause::PeerDeleted | Cause::GrantEnded)
            || removal.how == Leave::DeleteClaim
        {
            return None;
        }
        unknown.iter().find_map(|pools| {
            let why = why_they_may_need(case, pools, removal)?;
            let fix =
                "wait: the removal goes ahead once Kubernetes can be read, or those pools are gone";
            Some(Wait::in_doubt(format!("{why}, and {}", pools.because), fix))
        })
    })
}

fn why_they_may_need(
    case: &Case<'_, '_>,
    pools: &UnknownPools,
    removal: &Removal<'_>,
) -> Option<String> {
    let situation @ Situation { config, now, .. } = case.situation;
    let (group, permission) = removal.live.key();
    let may_hold_it = pools.may_carry(situation, group);
    let may_be_its_peer =
        permission.peer.group().is_some_and(|peer| pools.may_carry(situation, peer));

    let may_be_for_them = |rule: &&Rule| {
        // Where the rule is placed anyway, all that it declares on this group is known.
        let is_placed_here = case.placement.targets.contains(&(&*rule.name, group));
        let as_holders = may_hold_it && !is_placed_here && pools.may_be_selected_by(&rule.scope);
        let as_peers =
            may_be_its_peer && rule.peer_node_groups().any(|entry| pools.may_be_named_by(entry));
        situation.applies_here(&rule.scope) && rule.overlaps(permission) && (as_holders || as_peers)
    };
    if let Some(rule) =
        config.current_rules(now).chain(situation.webhook_rules()).find(may_be_for_them)
    {
        return Some(format!(
            "rule `{}` may declare it for a pool that only Kubernetes knows",
            rule.name
        ));
    }
    if may_hold_it
        && unclaimed::scope_of(situation, removal).is_some_and(|it| !it.is_for_all_nodes())
    {
        return Some(format!(
            "{} may leave out a pool that carries the group",
            unclaimed::cause_in_words(removal)
        ));
    }
    let is_vital = pools.may_be_any() && removal.closes && may_be_a_lifeline(situation, permission);
    (is_vital && (may_hold_it || may_be_its_peer))
        .then(|| "a pool that only Kubernetes knows may depend on it".into())
}

fn may_be_a_lifeline(situation: Situation<'_>, permission: &Permission) -> bool {
    let admits_the_cluster = || {
        let mut ours =
            situation.surroundings().parties.iter().filter(|it| it.role.is_the_clusters());
        permission.peer.group().is_some()
            || ours.any(|it| it.end.may_match(&permission.peer, &situation.snapshot.prefix_lists))
    };
    could_hold(&situation.config.limits, permission)
        && (permission.direction == Direction::Egress || admits_the_cluster())
}
