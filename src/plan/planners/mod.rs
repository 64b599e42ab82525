//! The things that a pass can be asked to do. Each builds its plan with a [`Draft`].

mod converge;
mod expire;
mod grant;
mod release;
mod team;

use std::fmt::Debug;

pub use converge::Converge;
pub use expire::Expire;
pub use grant::Grant;
pub use release::{Disposal, Release};
pub use team::OneTeam;

use super::{Draft, Plan};
use crate::model::TeamName;
use crate::place::Need;

pub trait Planner: Debug + Send + Sync {
    fn plan(&self, draft: Draft<'_>) -> Result<Plan, Need>;

    fn reads(&self) -> Reads {
        Reads::Usual
    }

    /// Whether it sees to the expired rules on a cluster's groups, along with everything else.
    fn closes_expired_rules(&self) -> bool {
        false
    }

    /// Whether it acts on the configuration's rules, so that a name in them which matches nothing matters.
    fn follows_the_rules(&self) -> bool {
        true
    }

    /// The one team that it is about, if so. Only that team's clusters are then read.
    fn team(&self) -> Option<TeamName> {
        None
    }
}

/// What a planner needs to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reads {
    Usual,
    /// Also this owner's rules, wherever in the region they are.
    EveryClaim,
}
