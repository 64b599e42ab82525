//! `nodegate grant`: opens a rule for a while, or closes it early.

use std::collections::BTreeSet;

use super::Planner;
use crate::config::Rule;
use crate::model::{GroupKind, LiveRule, Source};
use crate::place::{Declaration, Need, Placement, Situation};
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
                let (meant, for_others_too) = live_grants(situation, grant);
                let removals: Vec<_> =
                    meant.into_iter().flat_map(|live| end(situation, &placement, live)).collect();
                draft.remove(&placement, &removals, None)?;
                draft.report(outcomes::open_by_a_wider_grant(situation, &for_others_too));
            }
        }
        draft.warn(outcomes::of_unread_kubernetes(situation));
        Ok(draft.finish(&placement))
    }

    fn follows_the_rules(&self) -> bool {
        matches!(self, Self::Open)
    }
}

/// The granted rules that reach the grant's nodes: those that it may end, and those on shared groups that
/// it may not, since it is neither for all nodes nor has `allow_shared`.
fn live_grants<'a>(
    situation: Situation<'a>,
    grant: &Rule,
) -> (Vec<&'a LiveRule>, Vec<&'a LiveRule>) {
    let (topology, is_for_all) = (situation.topology, grant.scope.is_for_all_nodes());
    let carried: BTreeSet<_> =
        situation.selected_by(&grant.scope).flat_map(|pool| topology.carried_by(pool)).collect();
    let declaration = Declaration::of(situation, grant);
    situation
        .live_rules()
        .filter(|live| situation.claims(live).grant().is_some())
        .filter(|live| (is_for_all || carried.contains(&live.group)) && declaration.has(live))
        .partition(|live| {
            is_for_all || grant.allow_shared || topology.kind(&live.group) != GroupKind::Shared
        })
}

fn end<'a>(
    situation: Situation<'a>,
    placement: &Placement<'a>,
    live: &'a LiveRule,
) -> Vec<Removal<'a>> {
    let claims = situation.claims(live);
    let grants = claims.standing().filter(|(_, claim)| claim.is_grant());
    let sources: Vec<Source> = grants.map(|(source, _)| source).collect();
    if !placement.wants(live) {
        return Removal::giving_up(situation, live, &sources, Cause::GrantEnded);
    }
    // The file declares it too, though no pass may have claimed it yet.
    sources
        .iter()
        .map(|source| Removal::new(live, *source, Cause::GrantEnded, Leave::ZeroClaim))
        .collect()
}
