//! Rules, as EC2 holds them and as they are sent to it.

use super::{AccountId, Claim, Claimant, GrantNote, GroupId, Permission, RuleId, Source, Tags};
use jiff::Timestamp;
use std::sync::Arc;

/// A rule as EC2 holds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LiveRule {
    /// `None` for a rule that this pass added, until a reply or a read shows its id.
    pub id: Option<RuleId>,
    pub group: GroupId,
    pub permission: Permission,
    /// Never empty.
    pub description: Option<Arc<str>>,
    pub tags: Tags,
}

impl LiveRule {
    /// EC2 holds a permission at most once in a group, so this names the rule, id or no id.
    pub fn key(&self) -> (&GroupId, &Permission) {
        (&self.group, &self.permission)
    }

    pub fn is_claimed(&self) -> bool {
        self.tags.claims().next().is_some()
    }

    /// Every claim that has not been given up, whether or not its time has passed.
    pub fn unreleased_claims(&self) -> impl Iterator<Item = (Claimant<'_>, Claim)> {
        self.tags.claims().filter(|(_, claim)| *claim != Claim::Released)
    }

    /// Whether it has such a claim, and each of them passes the test.
    pub fn is_only_claimed_as(&self, test: impl Fn(&Claimant<'_>, Claim) -> bool) -> bool {
        self.unreleased_claims().next().is_some()
            && self.unreleased_claims().all(|(claimant, claim)| test(&claimant, claim))
    }

    pub fn is_only_for_teams(&self) -> bool {
        self.is_only_claimed_as(|claimant, _| claimant.source.and_then(Source::team).is_some())
    }

    /// What the description says about this owner's grant. A rule has one description, so this is empty where that
    /// may be about another owner's grant, or about a declared rule.
    pub fn grant_note(&self, owner: &str) -> GrantNote<'_> {
        let note = GrantNote::read(self.description.as_deref());
        let may_have_written_it = |claimant: Claimant<'_>| match claimant.source {
            Some(Source::Grants) => claimant.owner != owner,
            _ => note.caller.is_none(),
        };
        let mut claims = self.tags.claims();
        let is_in_doubt = claims.any(|(claimant, claim)| {
            !(claim.is_grant() && claimant.owner == owner) && may_have_written_it(claimant)
        });
        if is_in_doubt { GrantNote::default() } else { note }
    }

    /// When its last claim runs out. `None` if some claim has no end, or no claim has a time.
    pub fn closes_at(&self) -> Option<Timestamp> {
        let claims = self.tags.claims().map(|(_, claim)| claim);
        claims.reduce(Claim::or_longer)?.end()
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.closes_at().is_some_and(|end| end <= now)
    }

    /// Of the claims that have run out, the one that kept it open the longest.
    pub fn last_to_expire(&self, now: Timestamp) -> Option<Claim> {
        let claims = self.tags.claims().map(|(_, claim)| claim);
        claims.filter(|claim| claim.has_expired(now)).reduce(Claim::or_longer)
    }

    /// Until when it can be relied on, by its claims. Grants do not count, and a rule that nobody has
    /// claimed is there for good.
    pub fn declared_until(&self) -> Timestamp {
        let ends = self.tags.claims().map(|(_, claim)| match claim {
            Claim::Permanent | Claim::Unknown => Timestamp::MAX,
            Claim::Until(end) => end,
            Claim::Grant(_) | Claim::Released => Timestamp::MIN,
        });
        ends.max().unwrap_or(Timestamp::MAX)
    }
}

/// A rule as it is sent to EC2.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewRule {
    pub permission: Permission,
    pub description: Option<Arc<str>>,
    /// The account of a peer group, where the configuration gives it.
    pub peer_account: Option<AccountId>,
}
