//! A removal that nothing keeps.

use std::sync::Arc;

use crate::model::{Claim, ClaimKey, LiveRule};
use crate::place::Situation;
use crate::plan::removals::{Cause, Removal};
use crate::plan::{Leave, Step, Write};

/// Its fields are private, so only the gate can make one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cleared {
    rule: LiveRule,
    how: Leave,
    cause: Cause,
    claim: ClaimKey,
    declared: Option<Arc<str>>,
}

impl Cleared {
    pub(super) fn new(removal: &Removal<'_>) -> Self {
        let Removal { rule, cause, how, claim, declared } = *removal;
        Self {
            rule: rule.clone(),
            how,
            cause,
            claim: claim.clone(),
            declared: declared.map(|rule| rule.name.clone()),
        }
    }

    pub fn rule(&self) -> &LiveRule {
        &self.rule
    }

    pub fn how(&self) -> Leave {
        self.how
    }

    pub(in crate::plan) fn is_an_edit(&self) -> bool {
        self.cause.is_an_edit()
    }

    pub(in crate::plan) fn step(self, situation: Situation<'_>) -> Step {
        let has_a_time = || {
            self.rule.tags.claims().all(|(_, it)| it != Claim::Wanted)
                && self.rule.tags.claim(&self.claim).and_then(Claim::end).is_some()
        };
        let reason = match (self.how, self.cause) {
            (Leave::Release, Cause::GrantEnded) => {
                "the grant is ended; the rule is wanted without it"
            }
            (_, Cause::GrantEnded) => "the grant is ended",
            (Leave::Release, _) => "claim released; another owner or a grant keeps the rule",
            (Leave::Unclaim, _) if has_a_time() => {
                "claim deleted; the rule stays, and no longer closes by itself"
            }
            (Leave::Unclaim, _) => "claim deleted; the rule stays",
            (_, Cause::Undeclared) => "no longer declared",
            (_, Cause::Exclusive) => "not declared, and exclusive is on",
            (_, Cause::Expired | Cause::Lapsed) => "expired",
            (_, Cause::CutShort) => "its `expires` was moved into the past",
            (_, Cause::DeletedPeer) => "its peer is being deleted",
            (_, Cause::GivenUp) => "released",
        };
        let (rule, names) = (self.rule.clone(), self.declared.iter().cloned().collect());
        let claim = self.claim.clone();
        Step {
            claim,
            ..Step::new(situation, &rule.group, Write::Remove(self), reason)
                .about_live(&rule, names)
        }
    }
}
