//! Live rules and claims that should go, before any guard has had its say.

use jiff::Timestamp;

use super::{expired, unclaimed};
use crate::config::{Policy, Rule};
use crate::model::{Claim, GroupId, GroupKind, HeldRule, LiveRule, Permission, Source};
use crate::place::{Placement, Situation};
use crate::topology::Use;

#[derive(Clone, Copy, Debug)]
pub struct Removal<'a> {
    pub live: &'a LiveRule,
    /// The source that gives the rule up. Exclusive mode and expiry count with the rules for node groups.
    pub source: Source,
    pub cause: Cause,
    pub how: Leave,
    /// The guards take the rule for gone. Either it is revoked, or the last lasting claim is given up,
    /// and only a grant or a shorter claim keeps it.
    pub closes: bool,
    /// The expired rule that it stood for.
    pub declared: Option<&'a Rule>,
    /// The enforced policy that it breaks.
    pub policy: Option<&'a Policy>,
}

/// The ways to leave a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leave {
    Revoke,
    /// Set our claim to `0`, since another claim keeps the rule. Deleting it would not do: if two owners
    /// did that at the same moment, the rule would stay open with no claim on it.
    ZeroClaim,
    /// Delete our claim.
    DeleteClaim,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Undeclared,
    /// No owner has claimed it, and exclusive mode or an enforced policy removes it.
    Unclaimed,
    /// Its declared rule has an `expires` in the past, and our claim still stands.
    ExpiredBeforeItsClaim,
    /// The time on its claims has passed, whoever's they are. See [`expired::Closing`].
    Expired {
        needs_guards: bool,
    },
    PeerDeleted,
    /// Another of our sources declares it and has claimed it.
    OtherSourceHasIt,
    /// `grant --end`.
    GrantEnded,
    /// `release`.
    ReleaseCommand,
    /// `release --to`.
    HandedOver,
}

impl Cause {
    /// An edit of the configuration causes these, so a mistake in one can.
    pub fn is_an_edit(self) -> bool {
        matches!(self, Self::Undeclared | Self::Unclaimed | Self::ExpiredBeforeItsClaim)
    }

    /// These are expected in the ordinary course of things, and wait for no replacement.
    pub fn is_routine(self) -> bool {
        matches!(self, Self::Expired { .. } | Self::PeerDeleted | Self::GrantEnded)
    }

    /// The rule lives on under a claim that nodegate itself has just seen to.
    pub fn only_moves_a_claim(self) -> bool {
        matches!(self, Self::OtherSourceHasIt | Self::HandedOver)
    }
}

impl From<&Removal<'_>> for HeldRule {
    fn from(removal: &Removal<'_>) -> Self {
        removal.live.into()
    }
}

impl<'a> Removal<'a> {
    pub fn new(live: &'a LiveRule, source: Source, cause: Cause, how: Leave) -> Self {
        Self {
            live,
            source,
            cause,
            how,
            closes: how == Leave::Revoke,
            declared: None,
            policy: None,
        }
    }

    /// What tells it from the other removals of a plan.
    pub fn key(&self) -> (&'a GroupId, &'a Permission, Source) {
        (&self.live.group, &self.live.permission, self.source)
    }

    pub fn revokes(&self) -> bool {
        self.how == Leave::Revoke
    }

    /// One revoke ends the claims of all sources, whichever it is counted for.
    pub fn ends_claim_of(&self, situation: Situation<'_>, source: Source) -> bool {
        self.source == source
            || (self.revokes() && situation.claims(self.live).declared_by(source).is_some())
    }

    /// These sources give up their claims on a rule. It is revoked if no other claim stands.
    pub fn giving_up(
        situation: Situation<'a>,
        rule: &'a LiveRule,
        sources: &[Source],
        cause: Cause,
    ) -> Vec<Self> {
        let claims = situation.claims(rule);
        let (leaving, staying): (Vec<_>, Vec<_>) =
            claims.standing().map(|(source, _)| source).partition(|it| sources.contains(it));
        if claims.others_want_it || !staying.is_empty() {
            let mut left = rule.clone();
            for source in &leaving {
                left.tags.set(situation.key(*source).as_str(), Some(&Claim::Released.to_string()));
            }
            let closes =
                rule.declared_until() == Timestamp::MAX && left.declared_until() < Timestamp::MAX;
            let removal =
                |source| Self { closes, ..Self::new(rule, source, cause, Leave::ZeroClaim) };
            return leaving.into_iter().map(removal).collect();
        }
        Vec::from_iter(
            leaving
                .first()
                .or(sources.first())
                .map(|source| Self::new(rule, *source, cause, Leave::Revoke)),
        )
    }
}

/// Everything of ours that the placement does not ask for, and the unclaimed rules that must go.
pub fn unwanted<'a>(situation: Situation<'a>, placement: &Placement<'a>) -> Vec<Removal<'a>> {
    let of_rule = |rule: &'a LiveRule| {
        if placement.wants(rule) {
            return claims_of_other_sources(situation, placement, rule);
        }
        if !rule.is_claimed() {
            return Vec::from_iter(unclaimed::removal(situation, rule));
        }
        let declared = placement.expired_rule(rule);
        let removals = if !situation.claims(rule).has_expired {
            undeclared(situation, rule, declared.is_some())
        } else if expired::is_another_clusters(situation.config, situation.snapshot, rule) {
            Vec::new()
        } else {
            vec![expired::removal(situation, rule)]
        };
        removals.into_iter().map(|removal| Removal { declared, ..removal }).collect()
    };
    situation.live_rules().flat_map(of_rule).collect()
}

/// A source gives up a rule that it does not want, once another of ours which does has claimed it.
fn claims_of_other_sources<'a>(
    situation: Situation<'a>,
    placement: &Placement<'a>,
    rule: &'a LiveRule,
) -> Vec<Removal<'a>> {
    // That takes two claims, and most rules have one tag.
    if rule.tags.iter().nth(1).is_none() {
        return Vec::new();
    }
    let claims = situation.claims(rule);
    let wants = |source: &Source| placement.get(*source, &rule.group, &rule.permission).is_some();
    let done_with_it = claims
        .declaring()
        .filter(|source| !wants(source) && claims.declaring().any(|it| wants(&it)));
    done_with_it
        .map(|source| Removal::new(rule, source, Cause::OtherSourceHasIt, Leave::ZeroClaim))
        .collect()
}

/// For a claimed rule that no source wants.
fn undeclared<'a>(
    situation: Situation<'a>,
    rule: &'a LiveRule,
    its_rule_has_expired: bool,
) -> Vec<Removal<'a>> {
    let Situation { snapshot, topology, .. } = situation;
    let claims = situation.claims(rule);
    let cause = if situation.use_of_departing_peer(rule) == Some(Use::Unused) {
        Cause::PeerDeleted
    } else if topology.kind(&rule.group) == GroupKind::Other
        && !topology.is_carried(snapshot, &rule.group)
    {
        // The group is no longer the cluster's, so the rule is stranded. `release --stranded` removes it.
        return Vec::new();
    } else if its_rule_has_expired {
        Cause::ExpiredBeforeItsClaim
    } else {
        Cause::Undeclared
    };
    // No file declares a grant, so it stays until its time.
    let goes = |claim: Claim| {
        claim != Claim::Unknown && (!claim.is_grant() || cause == Cause::PeerDeleted)
    };
    let sources: Vec<_> =
        claims.ours().filter(|(_, claim)| goes(*claim)).map(|(source, _)| source).collect();
    Removal::giving_up(situation, rule, &sources, cause)
}
