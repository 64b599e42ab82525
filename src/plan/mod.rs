//! Plans the next writes for one cluster. Pure.
//!
//! A plan goes through these stages. [`Situation::with`] runs the first two, and [`planners::Converge`]
//! shows the rest in order.
//!
//! | Stage | Question |
//! |---|---|
//! | [`topology`](crate::topology) | Which machines carry which groups? |
//! | [`resolve`](crate::resolve) | Does each name match something, anywhere in the fleet? |
//! | [`place`](crate::place) | Which permissions should each group hold? |
//! | `diff` | What must be added, and what should go? |
//! | `guard` | What may go now, and what waits? |
//! | `outcomes` | What is a person told? |
//!
//! A plan holds only the first kind of write that there is to make. [`Rounds`] makes those writes and
//! plans again, so a removal is only ever planned when all that can be added is in place:
//!
//! 1. Make groups; add rules, claims and descriptions.
//! 2. Put nodegate's groups on nodes.
//! 3. Remove rules, as far as the guards let them go.
//! 4. Take nodegate's unused groups off nodes, and delete them.

mod diff;
mod draft;
mod guard;
mod history;
mod memory;
mod notes;
mod outcomes;
pub mod planners;
mod rounds;
mod step;

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

pub use diff::expired::Closing;
pub use diff::removals::Leave;
pub use draft::Draft;
pub use guard::{Approvals, Cleared};
pub use history::{History, Setback};
pub use memory::Memory;
pub use outcomes::{Tallies, Tally};
pub use planners::{Planner, Reads};
pub use rounds::{Batch, Call, Fetched, Finished, Next, Response, Rounds, Written};
pub use step::{DefaultEgress, Key, Step, Verb, Write};

use crate::config::Config;
use crate::model::{ConnectionReport, Finding, Findings, GroupId, Permission, Snapshot};
use crate::place::{Need, Situation};
use crate::resolve::Pause;

/// What the person behind a pass asked for, beyond the configuration.
#[derive(Clone, Debug)]
pub struct Intent {
    pub planner: Arc<dyn Planner>,
    /// Approval ids, beside those in the configuration.
    pub approve: Vec<String>,
    /// Approves whatever the guards hold.
    pub force: bool,
}

impl Default for Intent {
    fn default() -> Self {
        Self { planner: Arc::new(planners::Converge::default()), approve: Vec::new(), force: false }
    }
}

#[derive(Debug, Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// If the cluster is paused, the steps are only reported.
    pub pause: Option<Pause>,
    /// Complete only in the last round, when no steps remain.
    pub findings: Findings,
    /// The rules that would be revoked if no guard held them.
    pub held_revokes: Vec<(GroupId, Permission)>,
    /// The steps that are not tried: they have failed, or another cluster's pause stops them.
    pub set_back: Vec<Step>,
    /// Reasons to expect that AWS will refuse some of the steps.
    pub cautions: Vec<Finding>,
    /// The adds that a dry run takes for refused, so that it meets the guard for full groups.
    pub over_quota: BTreeSet<Key>,
    /// The groups of some node group were not found, perhaps because the EKS data is from the cache.
    pub lacks_groups: bool,
    /// What a person's approval has let past the guards in this round.
    pub approved: Approvals,
    pub tallies: Tallies,
    pub connections: Vec<ConnectionReport>,
    groups: notes::Groups,
}

/// The error names a read that must be made first.
pub fn plan(
    config: &Config,
    snapshot: &Snapshot,
    intent: &Intent,
    history: &History,
    now: Timestamp,
) -> Result<Plan, Need> {
    Situation::with(config, snapshot, now, |situation| {
        situation.knows_its_neighbours()?;
        let plan = intent.planner.plan(Draft::new(situation, intent, history))?;
        let pending = situation.names.pending();
        if pending.is_empty() { Ok(plan) } else { Err(Need::Names(pending)) }
    })
}
