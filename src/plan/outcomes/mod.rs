//! What a person is told: findings and counts, drawn from the outcomes of the other stages. Nothing
//! that is made here steers a write.

mod connections;
mod declarations;
mod deletions;
mod failed_steps;
mod forecast;
mod grants;
mod kubernetes;
mod leftovers;
mod machines;
mod other_peoples;
mod tally;
mod unwritten_ends;
mod violations;
mod webhooks;

pub use connections::Connections;
pub use declarations::{of as of_declarations, unattachable};
pub use failed_steps::{FailedStep, of as of_failed_steps};
pub use forecast::of as forecast;
pub use grants::{grants_that_may_have_the_reason, open_by_a_wider_grant, open_without_the_grant};
pub use kubernetes::{unread as of_unread_kubernetes, unread_connections as of_unread_connections};
pub use leftovers::of_a_team as stranded_of_a_team;
pub use tally::{Tallies, Tally, of as tallies};

use crate::model::Finding;
use crate::place::{Need, Placement, Situation};

/// What is worth knowing about the cluster once nothing is left to write.
pub fn warnings(situation: Situation<'_>, placement: &Placement<'_>) -> Result<Vec<Finding>, Need> {
    let of_webhooks = webhooks::warnings(situation)?;
    let of_aws = [
        machines::warnings,
        other_peoples::warnings,
        violations::warnings,
        leftovers::warnings,
        deletions::warnings,
    ]
    .iter()
    .flat_map(|warnings| warnings(situation, placement));
    Ok(of_aws.chain(kubernetes::warnings(situation, placement)).chain(of_webhooks).collect())
}
