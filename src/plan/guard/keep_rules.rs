//! `release --keep-rules` means that the rule stays. If only other owners' released claims were left on
//! it, those owners would revoke it.

use super::{Case, Hold, Wait, waiting};
use crate::plan::Leave;
use crate::plan::diff::removals::Removal;

pub(super) fn last_standing_claim<'a>(case: &Case<'a, '_>, going: &[Removal<'a>]) -> Vec<Hold<'a>> {
    let situation = case.situation;
    waiting(going, |Removal { live, how, .. }| {
        let claims = situation.claims(live);
        if *how != Leave::DeleteClaim || !claims.is_declared() || claims.others_want_it {
            return None;
        }
        let is_ours =
            |key: &str| claims.ours().any(|(source, _)| situation.key(source).as_str() == key);
        let (other, _) = live.tags.claims().find(|(claimant, _)| !is_ours(claimant.key))?;
        let because = format!(
            "owner `{}` has given up its claim, so its next pass would revoke the rule once this claim is gone too",
            other.owner
        );
        Some(Wait::in_doubt(because, "run `release --keep-rules` as that owner first"))
    })
}
