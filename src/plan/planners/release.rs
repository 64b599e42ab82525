//! `nodegate release`: gives up this owner's rules.

use std::collections::BTreeSet;

use super::{Planner, Reads};
use crate::model::{Claim, LiveRule, Owner, RuleId, Source};
use crate::place::{Need, Placement, Situation};
use crate::plan::diff::removals::{Cause, Removal};
use crate::plan::diff::{dissolve, hand_over};
use crate::plan::{Draft, Leave, Plan, outcomes};

#[derive(Clone, Debug, Default)]
pub struct Release {
    /// Only the rules on groups that nodegate may no longer write to, and extra copies.
    pub only_stranded: bool,
    pub disposal: Disposal,
    /// The rules that a person was shown and agreed to. No others are touched.
    pub agreed: Option<BTreeSet<RuleId>>,
}

/// What becomes of the rules.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Disposal {
    /// They are revoked, unless another owner wants them.
    #[default]
    Remove,
    /// They stay, with no claim of ours.
    Keep,
    /// They stay, and this owner claims them in our place.
    HandTo(Owner),
}

impl Planner for Release {
    fn plan(&self, mut draft: Draft<'_>) -> Result<Plan, Need> {
        let situation = draft.situation;
        let rules = self.rules(situation)?;
        let nothing = Placement::default();
        match &self.disposal {
            Disposal::Remove => {
                let removals = rules.iter().flat_map(|(rule, sources)| {
                    Removal::giving_up(situation, rule, sources, Cause::ReleaseCommand)
                });
                draft.remove(&nothing, &removals.collect::<Vec<_>>(), None)?;
                if draft.has_no_steps() {
                    let which = if self.only_stranded {
                        dissolve::Which::OfDeletedPools
                    } else {
                        dissolve::Which::Unused
                    };
                    draft.dissolve(&nothing, which, None)?;
                }
            }
            Disposal::Keep => {
                let claims = rules
                    .iter()
                    .flat_map(|(rule, sources)| sources.iter().map(move |source| (*rule, *source)));
                let removals = claims.map(|(rule, source)| {
                    Removal::new(rule, source, Cause::ReleaseCommand, Leave::DeleteClaim)
                });
                draft.remove(&nothing, &removals.collect::<Vec<_>>(), None)?;
                if !self.only_stranded {
                    draft.dissolve(&nothing, dissolve::Which::LeftBehind, None)?;
                }
            }
            Disposal::HandTo(owner) => {
                let handover = hand_over::to(situation, owner, &rules)?;
                draft.report(handover.refusals);
                draft.propose(handover.new_claims);
                if draft.has_no_steps() {
                    draft.remove(&nothing, &handover.old_claims, None)?;
                }
            }
        }
        draft.warn(outcomes::of_unread_kubernetes(situation));
        Ok(draft.finish(&nothing))
    }

    fn reads(&self) -> Reads {
        Reads::EveryClaim
    }

    fn follows_the_rules(&self) -> bool {
        false
    }
}

impl Release {
    /// The rules to give up, each with the sources whose claims on it go.
    fn rules<'a>(
        &self,
        situation: Situation<'a>,
    ) -> Result<Vec<(&'a LiveRule, Vec<Source>)>, Need> {
        let placement =
            if self.only_stranded { Some(Placement::for_writing(situation)?) } else { None };
        let goes = |rule: &LiveRule, source| {
            placement.as_ref().is_none_or(|placement| {
                placement.is_stranded(situation, rule, source)
                    || placement
                        .get(source, &rule.group, &rule.permission)
                        .is_some_and(|wanted| wanted.is_extra)
            })
        };
        let is_agreed = |rule: &&LiveRule| {
            self.agreed
                .as_ref()
                .is_none_or(|agreed| rule.id.as_ref().is_some_and(|id| agreed.contains(id)))
        };
        let with_sources = |rule| {
            let claims = situation.claims(rule);
            let ours = claims
                .ours()
                .filter(|(source, claim)| *claim != Claim::Unknown && goes(rule, *source));
            (rule, ours.map(|(source, _)| source).collect::<Vec<_>>())
        };
        Ok(situation
            .live_rules()
            .filter(is_agreed)
            .map(with_sources)
            .filter(|(_, sources)| !sources.is_empty())
            .collect())
    }
}
