//! Closes some expired rules, and does nothing else. `reconcile::expiry` runs it.

use std::collections::BTreeSet;

use super::Planner;
use crate::model::{ClusterName, LiveRule, RuleId};
use crate::place::{Need, Placement};
use crate::plan::diff::expired::{self, Closing};
use crate::plan::diff::removals::{Cause, Removal};
use crate::plan::{Draft, Plan};

#[derive(Clone, Debug)]
pub struct Expire {
    /// Each goes only if it has still expired.
    pub rules: BTreeSet<RuleId>,
    /// Unless this is [`Closing::ThroughTheGuards`], the snapshot has nothing but rules.
    pub closing: Closing,
    /// For such a snapshot: the clusters that were last seen to carry the rules' group. One may be paused.
    pub carriers: Vec<ClusterName>,
}

impl Planner for Expire {
    fn plan(&self, mut draft: Draft<'_>) -> Result<Plan, Need> {
        let situation = draft.situation;
        let placement = Placement::for_writing_if_described(situation)?;
        let is_meant = |rule: &&LiveRule| {
            rule.id.as_ref().is_some_and(|id| self.rules.contains(id))
                && rule.has_expired(situation.now)
                && !placement.wants(rule)
        };
        let removal = |rule| {
            let mut declared =
                situation.config.rules.iter().filter(|it| it.has_expired(situation.now));
            let removal = expired::removal(situation, rule);
            let declared = declared.find(|it| {
                it.may_declare(&removal.live.permission) && situation.applies_here(&it.scope)
            });
            Removal { declared, ..removal }
        };
        let needs_guards = self.closing == Closing::ThroughTheGuards;
        let mut removals: Vec<_> = situation.live_rules().filter(is_meant).map(removal).collect();
        removals.retain(|removal| removal.cause == Cause::Expired { needs_guards });

        draft.ignores_unconfirmed_pauses = !needs_guards;
        draft.remembered_carriers.clone_from(&self.carriers);
        draft.remove(&placement, &removals, None)?;
        Ok(draft.finish(&placement))
    }
}
