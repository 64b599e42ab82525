//! The live rules that expired rules stand for.

use super::peers::Peers;
use super::{ByGroup, Situation, shared};
use crate::config::Rule;
use crate::model::{GroupId, GroupKind, LiveRule};

/// What expired rules stood for, less what a current rule stands for too.
pub fn live_rules(situation: Situation<'_>) -> ByGroup<&Rule> {
    let Situation { config, topology, now, .. } = situation;
    let live_of = |has_expired| {
        let mut found = ByGroup::new();
        for rule in config.rules.iter().filter(|rule| rule.has_expired(now) == has_expired) {
            let groups = situation.selected_by(&rule.scope).flat_map(|it| topology.carried_by(it));
            let shared = shared::groups_for(situation, rule).into_iter().map(|(id, _)| id);
            let stranded = situation.snapshot.rules.keys().filter(|id| {
                situation.applies_here(&rule.scope) && topology.kind(id) == GroupKind::Other
            });
            note_live(
                situation,
                rule,
                groups.chain(shared).chain(stranded).chain(situation.named_by(&rule.scope)),
                &mut found,
            );
        }
        found
    };
    let mut expired = live_of(true);
    if !expired.is_empty() {
        for (group, current) in live_of(false) {
            expired.entry(group).or_default().retain(|it, _| !current.contains_key(it));
        }
    }
    expired
}

/// Notes the live rules on `groups` that `rule` stands for.
fn note_live<'a>(
    situation: Situation<'a>,
    rule: &'a Rule,
    groups: impl Iterator<Item = &'a GroupId>,
    found: &mut ByGroup<&'a Rule>,
) {
    let peers = Peers::of(situation, rule);
    for group in groups {
        for LiveRule { permission, .. } in situation.snapshot.rules_of(group).into_iter().flatten()
        {
            if peers.give(rule, group, permission) {
                found.entry(group.clone()).or_default().entry(permission.clone()).or_insert(rule);
            }
        }
    }
}
