//! One team's part of what [`Converge`](super::Converge) would do: `plan --team` and `status --team`.

use super::Planner;
use crate::model::{Source, TeamName};
use crate::place::{Need, Placement};
use crate::plan::diff::removals;
use crate::plan::{Draft, Plan, outcomes};

/// Only for dry runs. The other sources are placed too, since they share the team's groups and rules.
#[derive(Clone, Copy, Debug)]
pub struct OneTeam(pub TeamName);

impl Planner for OneTeam {
    fn plan(&self, mut draft: Draft<'_>) -> Result<Plan, Need> {
        let (situation, source) = (draft.situation, Source::Team(self.0));
        let of_the_team = Placement::for_writing(situation)?.only(source);
        draft.add(&of_the_team);
        if draft.has_no_steps() {
            let of_all = Placement::of(situation);
            let mut unwanted = removals::unwanted(situation, &of_all);
            unwanted.retain(|removal| removal.ends_claim_of(situation, source));
            draft.remove(&of_all, &unwanted, None)?;
            draft.warn(outcomes::stranded_of_a_team(situation, &of_all, self.0));
        }
        if situation.config.team(self.0).is_some_and(|team| !team.namespaces.is_empty()) {
            draft.fail(outcomes::of_unread_connections(situation).into_iter().collect());
        }
        draft.report(outcomes::of_declarations(situation, &of_the_team));
        draft.report_connections(&of_the_team, Some(self.0))?;
        Ok(draft.finish(&of_the_team))
    }

    fn follows_the_rules(&self) -> bool {
        false
    }

    fn team(&self) -> Option<TeamName> {
        Some(self.0)
    }
}
