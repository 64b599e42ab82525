//! Closes the rules whose time is up, and does nothing else. The daemon runs it when a rule expires,
//! even if the cluster's own pass is stuck. A whole pass always follows.

use super::{Planner, Reads};
use crate::place::{Declaration, Need, Placement};
use crate::plan::diff::removals::Removal;
use crate::plan::{Draft, Plan};

#[derive(Clone, Copy, Debug)]
pub struct Expire;

impl Planner for Expire {
    fn plan(&self, mut draft: Draft<'_>) -> Result<Plan, Need> {
        let situation = draft.situation;
        let mut expired: Vec<_> = situation
            .live_rules()
            .filter_map(|rule| Removal::if_expired(situation, rule))
            .collect();
        // The cached EKS data may lack the node group that a current rule wants this for. The whole pass
        // can tell whether to claim it or to close it.
        let declarations = Declaration::all_current(situation);
        expired.retain(|removal| !declarations.iter().any(|it| it.may_have(removal.live)));

        let nothing = Placement::default();
        draft.remove(&nothing, &expired, None)?;
        Ok(draft.finish(&nothing))
    }

    fn reads(&self) -> Reads {
        Reads::BesideAPass
    }
}
