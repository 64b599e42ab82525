//! A person's word that what the guards hold may go.

use std::collections::BTreeSet;

use super::{Case, Keep};
use crate::model::{Code, Permission, RuleId, text};
use crate::plan::Approvals;

/// Takes out the records that are approved. Gives the id that approves the rest, and what it has
/// newly let go.
pub(super) fn lift(case: &Case<'_, '_>, keeps: &mut Vec<Keep<'_>>) -> (String, Approvals) {
    let Case { situation, intent, history, .. } = case;
    let was_approved = |keep: &Keep<'_>| keys(keep).all(|key| history.approved.contains_key(&key));
    keeps.retain(|keep| !keep.is_liftable || !was_approved(keep));
    let id = id(case, keeps.iter().filter(|keep| keep.is_liftable));
    let is_named = intent.approve.contains(&id) || situation.config.approve.contains(&id);
    let by = if is_named { &id } else { "force" };
    let mut approvals = Approvals::new();
    for keep in keeps.extract_if(.., |keep| (is_named || intent.force) && keep.is_liftable) {
        approvals.extend(keys(&keep).map(|key| (key, by.to_owned())));
    }
    (id, approvals)
}

fn keys(keep: &Keep<'_>) -> impl Iterator<Item = (Option<RuleId>, Permission, Code)> {
    keep.covers.iter().map(|it| (it.rule.id.clone(), it.rule.permission.clone(), keep.code))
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
