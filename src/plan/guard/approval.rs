//! A person's approval of what the guards hold.
//!
//! An id is a hash of one source's held removals, the guards that hold them, and what each guard says
//! would break. So it approves what was shown, and a new reason needs a new id.

use std::collections::{BTreeMap, BTreeSet};

use super::{Case, Hold, LiftedBy};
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

/// The id that approves one source's holds.
pub(super) fn id(case: &Case<'_, '_>, source: Source, holds: &[Hold<'_>]) -> String {
    let lines: BTreeSet<_> = holds.iter().flat_map(lines_of).collect();
    let (target, key) = (&case.situation.snapshot.target, case.situation.key(source));
    text::fingerprint(&format!("{target} {key}\n{}", Vec::from_iter(lines).join("\n")))
}

/// Takes the approvable holds out of `holds` if they are all approved, and notes that in `approved`.
pub(super) fn lift(
    case: &Case<'_, '_>,
    id: &str,
    holds: &mut Vec<Hold<'_>>,
    approved: &mut Approvals,
) {
    let Case { situation, intent, history, .. } = case;
    let is_named = intent.approve.iter().chain(&situation.config.approve).any(|named| named == id);
    let lines = holds.iter().flat_map(lines_of);
    let new_lines: Vec<_> = lines.filter(|line| !history.approved.0.contains_key(line)).collect();
    if is_named || intent.force || new_lines.is_empty() {
        holds.retain(|hold| !hold.is_approvable());
        approved.0.extend(
            new_lines
                .into_iter()
                .map(|line| (line, if is_named { id } else { "force" }.to_owned())),
        );
    }
}

fn lines_of(hold: &Hold<'_>) -> Vec<String> {
    let LiftedBy::Approval(effects) = &hold.lifted_by else { return Vec::new() };
    let rules = hold.removals.iter().map(|removal| line_for_rule(hold.code, removal.live));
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
