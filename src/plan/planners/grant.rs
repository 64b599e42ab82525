//! `nodegate grant`: opens a rule for a while, or closes it early.

use std::collections::BTreeSet;

use super::{Planner, Reads};
use crate::config::Rule;
use crate::model::{GroupKind, LiveRule, Source};
use crate::place::{Declaration, Need, Placement, Situation};
use crate::plan::diff::expired;
use crate::plan::diff::removals::{Cause, Removal};
use crate::plan::{Draft, Leave, Plan, outcomes};
use crate::topology::named;

#[derive(Clone, Debug)]
pub enum Grant {
    /// The configuration's one rule is the grant. Nothing is removed.
    Open,
    /// Ends the grants that this rule stands for. The configuration has the file's rules.
    End(Box<Rule>),
    /// The same for the grants that have this reason.
    EndByReason(String),
}

impl Planner for Grant {
    fn plan(&self, mut draft: Draft<'_>) -> Result<Plan, Need> {
        let situation = draft.situation;
        // A grant can outlast its cluster, on a group that other machines carry.
        let placement = Placement::for_writing_if_described(situation)?;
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
                draft.remove(&placement, &end_all(situation, &placement, meant), None)?;
                draft.report(outcomes::open_by_a_wider_grant(situation, &for_others_too));
            }
            Self::EndByReason(reason) => {
                let meant = situation.live_rules().filter(|live| {
                    situation.claims(live).is_granted()
                        && live.grant_note(situation.config.owner.as_str()).reason == Some(reason)
                });
                draft.remove(&placement, &end_all(situation, &placement, meant), None)?;
                draft.report(outcomes::grants_that_may_have_the_reason(situation, reason));
            }
        }
        draft.warn(outcomes::of_unread_kubernetes(situation));
        Ok(draft.finish(&placement))
    }

    /// To end grants, it also reads the groups that have lost their tags or their keeper's consent since.
    fn reads(&self) -> Reads {
        if matches!(self, Self::Open) { Reads::Usual } else { Reads::EveryClaim }
    }

    fn follows_the_rules(&self) -> bool {
        matches!(self, Self::Open)
    }
}

/// The granted rules on the groups that the grant names, or that reach its nodes. It gives those that it may end,
/// and those on shared groups that it may end only with `allow_shared`.
fn live_grants<'a>(
    situation: Situation<'a>,
    grant: &Rule,
) -> (Vec<&'a LiveRule>, Vec<&'a LiveRule>) {
    let (Situation { snapshot, topology, .. }, scope) = (situation, &grant.scope);
    let named = scope.groups.iter().flat_map(|name| named::matching(snapshot, name));
    let carried = situation.selected_by(scope).flat_map(|pool| topology.carried_by(pool));
    let groups: BTreeSet<_> = named.map(|group| &group.id).chain(carried).collect();
    let is_meant = |group| {
        groups.contains(group)
            || (scope.is_for_all_nodes() && topology.kind(group) != GroupKind::Outside)
    };
    let declaration = Declaration::of(situation, grant);
    situation
        .live_rules()
        .filter(|live| situation.claims(live).is_granted())
        .filter(|live| is_meant(&live.group) && declaration.has(live))
        .partition(|live| {
            scope.applies_without_node_groups()
                || grant.allow_shared
                || topology.kind(&live.group) != GroupKind::Shared
        })
}

fn end_all<'a>(
    situation: Situation<'a>,
    placement: &Placement<'a>,
    rules: impl IntoIterator<Item = &'a LiveRule>,
) -> Vec<Removal<'a>> {
    rules.into_iter().flat_map(|live| end(situation, placement, live)).collect()
}

fn end<'a>(
    situation: Situation<'a>,
    placement: &Placement<'a>,
    live: &'a LiveRule,
) -> Vec<Removal<'a>> {
    let claims = situation.claims(live);
    if claims.has_expired && !placement.wants(live) {
        return vec![expired::removal(situation, live)];
    }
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
