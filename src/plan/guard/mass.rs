//! The guard against an edit that drops many rules at once.
//!
//! It counts the removals that wait, and those that this pass has made: a limit on what is left could
//! be met by instalments.

use std::collections::BTreeSet;

use super::{Case, Keep, by_group};
use crate::model::{Code, GroupId, GroupKind, text};
use crate::place::Situation;
use crate::plan::Need;
use crate::plan::removals::Removal;

const UNDO: &str = "undo the edit that dropped them";

#[expect(clippy::unnecessary_wraps, reason = "every reason has one signature")]
pub(super) fn too_many<'a>(
    case: &Case<'a, '_>,
    going: &[Removal<'a>],
) -> Result<Vec<Keep<'a>>, Need> {
    let Situation { config, topology, .. } = case.situation;
    let edits = by_group(case.removals.iter().filter(|it| it.cause.is_an_edit()));
    let limit = config.limits.max_revokes;
    // The same permission on a node's group and on its pods' is one rule to whoever wrote it.
    let over = |groups: &[&GroupId], place: &dyn Fn() -> String| {
        let covers: Vec<_> =
            groups.iter().filter_map(|it| edits.get(it)).flatten().copied().collect();
        let gone = case.history.removed().filter(|it| groups.contains(&&it.group));
        let all: BTreeSet<_> =
            covers.iter().map(|it| it.rule).chain(gone).map(|it| &it.permission).collect();
        (all.len() > limit).then(|| {
            let rules = text::count(all.len(), "rule");
            let message =
                format!("{rules} would go from {}, and `limits.max_revokes` is {limit}", place());
            Keep::guard(Code::MassRemoval, covers, message, UNDO)
        })
    };

    let mut keeps: Vec<_> =
        edits.keys().filter_map(|group| over(&[group], &|| group.to_string())).collect();
    let of_pools = topology.pools.keys().filter_map(|name| {
        let own = [GroupKind::Own, GroupKind::Attached]
            .map(|kind| topology.groups_of(name, kind))
            .concat();
        over(&own, &|| format!("the own groups of `{name}`"))
    });
    for wider in of_pools.chain(of_the_cluster(case)) {
        let held: BTreeSet<_> =
            keeps.iter().flat_map(|it| &it.covers).map(|it| it.rule.key()).collect();
        if wider.covers.iter().any(|it| !held.contains(&it.rule.key())) {
            keeps.push(wider);
        }
    }
    // An approval is asked for only when it would let something go.
    let going: BTreeSet<_> = going.iter().map(|it| it.rule.key()).collect();
    keeps.retain(|keep| keep.covers.iter().any(|it| going.contains(&it.rule.key())));
    Ok(keeps)
}

#[expect(clippy::cast_precision_loss, reason = "these are counts of rules")]
fn of_the_cluster<'a>(case: &Case<'a, '_>) -> Option<Keep<'a>> {
    let situation @ Situation { config, snapshot, .. } = case.situation;
    let covers =
        case.removals.iter().filter(|it| it.cause.is_an_edit() && situation.is_ours(it.rule));
    let covers: Vec<_> = covers.copied().collect();
    let gone = case.history.removed().filter(|rule| situation.is_ours(rule)).count();
    let (count, limit, share) =
        (covers.len() + gone, config.limits.max_revokes, config.limits.max_revoke_share);
    let all = || {
        snapshot.rules.values().flat_map(|it| it.iter()).filter(|it| situation.is_ours(it)).count()
            + gone
    };
    (count > limit && count as f64 > share * all() as f64).then(|| {
        let message = format!(
            "{count} of this owner's {} in the cluster would go; `limits.max_revokes` is {limit}, and `limits.max_revoke_share` is {share}",
            text::count(all(), "rule")
        );
        Keep::guard(Code::MassRemoval, covers, message, UNDO)
    })
}
