//! The live rules that expired rules stand for.

use super::peers::Peers;
use super::{ByGroup, Situation};
use crate::config::Rule;
use crate::model::{GroupId, LiveRule};

/// What expired rules stood for, less what a current rule stands for too.
pub fn expired(situation: Situation<'_>) -> ByGroup<&Rule> {
    let Situation { config, placement, now, .. } = situation;
    let marks_of = |has_expired| {
        let mut marks = ByGroup::new();
        for rule in config.rules.iter().filter(|rule| rule.has_expired(now) == has_expired) {
            let groups = situation.selected_by(&rule.scope).flat_map(|it| placement.carried_by(it));
            mark_live(situation, rule, groups, &mut marks);
        }
        marks
    };
    let mut expired = marks_of(true);
    if !expired.is_empty() {
        for (group, current) in marks_of(false) {
            expired.entry(group).or_default().retain(|it, _| !current.contains_key(it));
        }
    }
    expired
}

/// Notes the live rules on `groups` that `rule` stands for.
fn mark_live<'a>(
    situation: Situation<'a>,
    rule: &'a Rule,
    groups: impl Iterator<Item = &'a GroupId>,
    marks: &mut ByGroup<&'a Rule>,
) {
    let peers = Peers::of(situation, rule);
    for group in groups {
        for LiveRule { permission, .. } in situation.snapshot.rules_of(group) {
            if rule.traffic.contains(&permission.traffic)
                && peers
                    .found
                    .iter()
                    .any(|it| it.permission_on(group, rule, permission.traffic) == *permission)
            {
                marks.entry(group.clone()).or_default().entry(permission.clone()).or_insert(rule);
            }
        }
    }
}
