//! A person's approval of what the guards hold.
//!
//! An id is a hash of one source's held removals, the guards that hold them, and what each guard says
//! would break. So it approves what was shown, and a new reason needs a new id.

use std::collections::{BTreeMap, BTreeSet};

use super::{Case, Hold};
use crate::model::{Code, LiveRule, Source, text};

/// What has been approved so far in a pass. Making some of the removals changes the id of the rest, so
/// the pass remembers each line that an id stood for, with that id or `force`.
#[derive(Clone, Debug, Default)]
pub struct Approvals(BTreeMap<String, String>);

impl Approvals {
    pub fn append(&mut self, more: &mut Self) {
        self.0.append(&mut more.0);
    }

    pub fn ids(&self) -> BTreeSet<String> {
        self.0.values().cloned().collect()
    }

    /// The id that let this rule past some guard.
    pub fn id_for(&self, rule: &LiveRule) -> Option<&str> {
        let codes = Code::ALL.iter().filter(|_| !self.0.is_empty());
        codes
            .into_iter()
            .find_map(|code| self.0.get(&line_for_rule(*code, rule)))
            .map(String::as_str)
    }
}

/// Takes the approvable holds out of `holds` if they are all approved, and notes that in `approved`.
/// Gives the id that approves them.
pub(super) fn lift(
    case: &Case<'_, '_>,
    source: Source,
    holds: &mut Vec<Hold<'_>>,
    approved: &mut Approvals,
) -> String {
    let Case { situation, intent, history, .. } = case;
    let lines: BTreeSet<_> = holds.iter().flat_map(lines_of).collect();
    let all_lines = Vec::from_iter(lines.iter().map(String::as_str)).join("\n");
    let id = text::fingerprint(&format!(
        "{} {}\n{all_lines}",
        situation.snapshot.target,
        situation.key(source)
    ));

    let is_named = intent.approve.contains(&id) || situation.config.approve.contains(&id);
    let new_lines: Vec<_> =
        lines.into_iter().filter(|line| !history.approved.0.contains_key(line)).collect();
    if is_named || intent.force || new_lines.is_empty() {
        holds.retain(|hold| hold.effects.is_none());
        approved.0.extend(
            new_lines
                .into_iter()
                .map(|line| (line, if is_named { id.clone() } else { "force".into() })),
        );
    }
    id
}

fn lines_of(hold: &Hold<'_>) -> Vec<String> {
    let Some(effects) = &hold.effects else { return Vec::new() };
    let rules = hold.removals.iter().map(|removal| line_for_rule(hold.code, removal.rule));
    rules.chain(effects.iter().map(|effect| format!("{}: {effect}", hold.code))).collect()
}

/// EC2 never reuses a rule's id, so an approval that is left in a file cannot match a later removal.
/// A rule that is edited keeps its id, and is not the one that the person saw.
fn line_for_rule(code: Code, rule: &LiveRule) -> String {
    format!(
        "{code}: {} {} {}",
        rule.group,
        rule.id.as_ref().map_or("", |id| id.as_str()),
        rule.permission
    )
}
