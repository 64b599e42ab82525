//! A person's word that what the guards hold may go.

use std::collections::BTreeSet;

use super::{Case, Keep};
use crate::model::text;
use crate::plan::Approvals;

/// Takes out the records that are approved. Gives the id that approves the rest, and what it has
/// newly let go.
pub(super) fn lift(case: &Case<'_, '_>, keeps: &mut Vec<Keep<'_>>) -> (String, Approvals) {
    let Case { situation, intent, history, .. } = case;
    keeps.retain(|keep| !keep.is_liftable || !approvals(keep).is_subset(&history.approved));
    let id = id(case, keeps.iter().filter(|keep| keep.is_liftable));
    let is_approved =
        intent.force || intent.approve.contains(&id) || situation.config.approve.contains(&id);
    let lifted = keeps.extract_if(.., |keep| is_approved && keep.is_liftable);
    (id, lifted.flat_map(|keep| approvals(&keep)).collect())
}

fn approvals(keep: &Keep<'_>) -> Approvals {
    keep.covers
        .iter()
        .map(|it| (keep.code, it.rule.id.clone(), it.rule.permission.clone()))
        .collect()
}

/// EC2 never reuses a rule's id, so an approval left in a file cannot match a later removal.
fn id<'a: 'k, 'k>(case: &Case<'_, '_>, keeps: impl Iterator<Item = &'k Keep<'a>>) -> String {
    let rules = keeps.flat_map(|keep| &keep.covers).map(|removal| removal.rule);
    let lines: BTreeSet<_> = rules
        .filter_map(|it| Some(format!("{} {} {}\n", it.group, it.id.as_ref()?, it.permission)))
        .collect();
    let (situation, lines) = (case.situation, lines.into_iter().collect::<String>());
    text::fingerprint(&format!("{} {}\n{lines}", situation.snapshot.target, situation.claim))
}
