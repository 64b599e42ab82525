//! Brings a cluster to what the configuration declares: `plan`, `--once` and the daemon.

use super::Planner;
use crate::place::{Need, Placement};
use crate::plan::diff::{dissolve, removals};
use crate::plan::guard::Wait;
use crate::plan::{Draft, Plan, outcomes};

#[derive(Clone, Copy, Debug, Default)]
pub struct Converge {
    /// The files on disk are broken or keep changing, and this is the last good configuration. What
    /// its author wants now is unknown, so nothing is removed but expired rules.
    pub is_outdated: bool,
}

impl Planner for Converge {
    fn plan(&self, mut draft: Draft<'_>) -> Result<Plan, Need> {
        let situation = draft.situation;
        let placement = Placement::for_writing(situation)?;
        let unwanted = || {
            let mut removals = removals::unwanted(situation, &placement);
            // The guards never hold a claim that only moves between sources. It closes nothing, so it is
            // put off, with no finding, until the files are valid again.
            removals.retain(|removal| !(self.is_outdated && removal.cause.only_moves_a_claim()));
            removals
        };
        let files_in_doubt = self.is_outdated.then(Wait::for_valid_files);

        draft.add(&placement);
        draft.forecast(unwanted);
        if draft.has_no_steps() {
            draft.remove(&placement, &unwanted(), files_in_doubt.as_ref())?;
        }
        if draft.has_no_steps() {
            let which = if situation.config.attach {
                dissolve::Which::Unused
            } else {
                dissolve::Which::ReportOnly
            };
            draft.dissolve(&placement, which, files_in_doubt.as_ref())?;
        }
        if draft.has_no_steps() {
            draft.warn(outcomes::warnings(situation, &placement)?);
        }
        draft.fail(outcomes::of_unread_kubernetes(situation));
        draft.report(outcomes::of_declarations(situation, &placement));
        draft.report_connections(&placement, None)?;
        Ok(draft.finish(&placement))
    }

    fn closes_expired_rules(&self) -> bool {
        true
    }
}
