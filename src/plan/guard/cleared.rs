//! A removal that nothing holds.

use std::sync::Arc;

use crate::model::{Claim, LiveRule, Source};
use crate::place::Situation;
use crate::place::teams::is_within_bounds;
use crate::plan::diff::removals::{Cause, Removal};
use crate::plan::{Leave, Step, Write};

/// Its fields are private, so only the gate can make one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cleared {
    rule: LiveRule,
    source: Source,
    how: Leave,
    closes: bool,
    cause: Cause,
    declared: Option<Arc<str>>,
    policy: Option<Arc<str>>,
}

impl Cleared {
    pub(super) fn new(removal: &Removal<'_>) -> Self {
        let Removal { live, source, cause, how, closes, declared, policy } = *removal;
        Self {
            rule: live.clone(),
            source,
            how,
            closes,
            cause,
            declared: declared.map(|rule| rule.name.clone()),
            policy: policy.map(|policy| policy.name.clone()),
        }
    }

    pub fn rule(&self) -> &LiveRule {
        &self.rule
    }

    pub fn how(&self) -> Leave {
        self.how
    }

    pub fn source(&self) -> Source {
        self.source
    }

    pub(in crate::plan) fn has_expired(&self) -> bool {
        matches!(self.cause, Cause::Expired { .. })
    }

    /// Whether `mass_removal` may count it.
    pub(in crate::plan) fn is_closed_by_an_edit(&self) -> bool {
        self.cause.is_an_edit() && self.closes
    }

    pub(in crate::plan) fn step(self, situation: Situation<'_>) -> Step {
        let key = situation.key(self.source);
        let would_have_expired = || {
            self.rule.tags.claims().all(|(_, claim)| claim != Claim::Permanent)
                && self.rule.tags.claim(&key).and_then(Claim::end).is_some()
        };
        let reason = match (self.how, self.cause) {
            (_, Cause::OtherSourceHasIt) => {
                "claim released; another of this owner's rules declares it"
            }
            (_, Cause::HandedOver) => "claim released; the new owner has the rule",
            (Leave::ZeroClaim, Cause::GrantEnded) => {
                "the grant is ended; the rule is wanted without it"
            }
            (_, Cause::GrantEnded) => "the grant is ended",
            (Leave::ZeroClaim, _) => "claim released; another owner or a grant keeps the rule",
            (Leave::DeleteClaim, _) if would_have_expired() => {
                "claim deleted; the rule stays, and no longer closes by itself"
            }
            (Leave::DeleteClaim, _) => "claim deleted; the rule stays",
            (_, Cause::Undeclared) if self.source == Source::Webhooks => {
                "no longer opened for a webhook"
            }
            (_, Cause::Undeclared) if let Some(name) = self.source.team() => {
                match situation.config.team(name) {
                    None => "its team is no longer in the configuration",
                    Some(team) if is_within_bounds(situation, team, &self.rule) => {
                        "no longer declared"
                    }
                    Some(_) => "outside its team's bounds",
                }
            }
            (_, Cause::Undeclared) => "no longer declared",
            (_, Cause::Unclaimed) if self.policy.is_some() => "breaks an enforced policy",
            (_, Cause::Unclaimed) => "not declared, and exclusive is on",
            (_, Cause::Expired { .. }) => "expired",
            (_, Cause::ExpiredBeforeItsClaim) => "its `expires` is in the past",
            (_, Cause::PeerDeleted) => "its peer is being deleted",
            (_, Cause::ReleaseCommand) => "released",
        };
        let ending_claim = match self.how {
            Leave::Revoke => {
                self.rule.tags.claims().map(|(_, claim)| claim).reduce(Claim::or_longer)
            }
            Leave::ZeroClaim | Leave::DeleteClaim => self.rule.tags.claim(&key),
        };
        let (is_drift, policy) = (self.cause != Cause::OtherSourceHasIt, self.policy.clone());
        let (rule, names) = (self.rule.clone(), self.declared.iter().cloned().collect());
        let mut step = Step::new(situation, &rule.group, Write::Remove(self), reason)
            .under(key)
            .about_live(&rule, names);
        (step.change.is_drift, step.change.policy) = (is_drift, policy);
        step.change.grant_note =
            rule.description.filter(|_| ending_claim.is_some_and(Claim::is_grant));
        step
    }
}
