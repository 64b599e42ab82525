//! `nodegate grant`: opens a rule for a while, or closes it early.

use std::collections::BTreeSet;

use super::Planner;
use crate::config::Rule;
use crate::model::{GroupKind, LiveRule, Need, Source};
use crate::place::{Declaration, Placement, Situation};
use crate::plan::diff::removals::{Cause, Removal};
use crate::plan::{Draft, Leave, Plan, outcomes};

#[derive(Clone, Debug)]
pub enum Grant {
    /// The configuration's one rule is the grant. Nothing is removed.
    Open,
    /// Ends the grants that this rule stands for. The configuration has the file's rules.
    End(Box<Rule>),
}

impl Planner for Grant {
    fn plan(&self, mut draft: Draft<'_>) -> Result<Plan, Need> {
        let situation = draft.situation;
        let placement = Placement::for_writing(situation)?;
        match self {
            Self::Open => {
                draft.add(&placement);
                draft.forecast(Vec::new);
                if draft.has_no_steps() {
                    draft.warn(outcomes::open_without_the_grant(situation, &placement));
                }
                draft.report(outcomes::of_declarations(situation, &placement));
            }
            Self::End(grant) => {
                draft.remove(&placement, &to_end(situation, &placement, grant), None)?
            }
        }
        Ok(draft.finish(&placement))
    }

    fn follows_the_rules(&self) -> bool {
        matches!(self, Self::Open)
    }
}

fn to_end<'a>(
    situation: Situation<'a>,
    placement: &Placement<'a>,
    grant: &Rule,
) -> Vec<Removal<'a>> {
    let topology = situation.topology;
    let carried = situation.selected_by(&grant.scope).flat_map(|pool| topology.carried_by(pool));
    let groups: BTreeSet<_> =
        carried.filter(|id| grant.allow_shared || topology.kind(id) != GroupKind::Shared).collect();
    let declaration = Declaration::of(situation, grant);
    let is_meant = |rule: &&LiveRule| {
        (grant.scope.is_for_all_nodes() || groups.contains(&rule.group)) && declaration.has(rule)
    };

    let end = |rule: &'a LiveRule| {
        let grants = situation.claims(rule).standing().filter(|(_, claim)| claim.is_grant());
        let sources: Vec<Source> = grants.map(|(source, _)| source).collect();
        if !placement.wants(rule) {
            return Removal::giving_up(situation, rule, &sources, Cause::GrantEnded);
        }
        // The file declares it too, though no pass may have claimed it yet.
        sources
            .iter()
            .map(|source| Removal::new(rule, *source, Cause::GrantEnded, Leave::ZeroClaim))
            .collect()
    };
    situation.live_rules().filter(is_meant).flat_map(end).collect()
}
