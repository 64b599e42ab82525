//! Teams' connections. They become ordinary rules, but nothing that a team writes may harm another source.
//!
//! 1. `requests` gathers the connections from a team's files and namespaces, and checks them against its bounds.
//! 2. `admit` places them one by one, after every other source, while there is room for the whole connection.
//! 3. `keep` decides which of a team's other live rules stay while it cannot be read, or a connection is not in place.
//!
//! The guards that wait for a declared rule know only the configuration's own. `keep` does that job for a team, and
//! it keeps only that team's rules, and only within its bounds.

mod admit;
mod keep;
mod requests;

use std::collections::{BTreeMap, BTreeSet};

pub(super) use admit::admit;
pub(super) use keep::keep;
pub use keep::{Kept, is_within_bounds};
pub(super) use requests::gather;
pub use requests::{Refusal, Request};

use crate::model::{LiveRule, NodeGroupName, TeamName};

#[derive(Debug, Default)]
pub struct TeamPlacement<'a> {
    /// The connections that are within bounds and do not fit, by their positions among the situation's requests.
    pub over_limits: BTreeMap<usize, Refusal>,
    /// The pools that some connection needs an attached group for, whether or not it fits. If only those that
    /// fit counted, a rule's place would depend on the room that is left, which its place changes in turn.
    pub needing_a_group: BTreeSet<NodeGroupName>,
    /// Live rules that no connection asks for, and that stay all the same.
    pub kept: BTreeMap<(TeamName, Kept), Vec<&'a LiveRule>>,
}
