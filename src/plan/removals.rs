//! Live rules that should go, before any guard has had its say.

use super::{Goal, Release};
use super::{exclusive, grants};
use crate::config::Rule;
use crate::model::{Claim, ClaimKey, Claims, GroupKind, HeldRule, LiveRule};
use crate::place::{Placement, Situation, lookup};
use crate::topology::is_left_behind;

#[derive(Clone, Copy, Debug)]
pub struct Removal<'a> {
    pub rule: &'a LiveRule,
    pub cause: Cause,
    pub how: Leave,
    /// Which of our keys it gives up.
    pub claim: &'a ClaimKey,
    /// The expired rule that it stood for.
    pub declared: Option<&'a Rule>,
}

/// The ways to leave a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leave {
    Revoke,
    /// Set our claim to released.
    Release,
    /// Delete our claim.
    Unclaim,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Undeclared,
    Exclusive,
    /// Its declared rule has expired, and our claim has no time.
    Expired,
    /// The time on its claims has passed, whoever's they are.
    Lapsed,
    /// Its declared rule has expired, and the time on our claim has yet to come.
    CutShort,
    DeletedPeer,
    /// `grant --end`.
    GrantEnded,
    /// The `release` command.
    GivenUp,
}

impl Cause {
    /// Time and deletions cause these, not an edit. They wait for no replacement.
    pub fn is_routine(self) -> bool {
        matches!(self, Self::Expired | Self::Lapsed | Self::DeletedPeer | Self::GrantEnded)
    }

    /// The configuration causes these, so a slip in it can.
    pub fn is_an_edit(self) -> bool {
        matches!(self, Self::Undeclared | Self::Exclusive | Self::CutShort)
    }
}

impl From<&Removal<'_>> for HeldRule {
    fn from(removal: &Removal<'_>) -> Self {
        removal.rule.into()
    }
}

pub fn find<'a>(
    situation: Situation<'a>,
    placement: &Placement<'a>,
    goal: &'a Goal,
) -> Vec<Removal<'a>> {
    let rules = situation.snapshot.rules.values().flat_map(|rules| rules.iter());
    match goal {
        Goal::Declared | Goal::LastGood => {
            rules.filter_map(|rule| unwanted(situation, placement, rule)).collect()
        }
        Goal::Expiries => {
            let all = rules.filter_map(|rule| unwanted(situation, placement, rule));
            // EKS's last word may lack a node group, for which another rule still declares the same.
            let current = || situation.config.current_rules(situation.now);
            all.filter(|it| match it.cause {
                Cause::Expired => !current().any(|rule| rule.may_give(&it.rule.permission)),
                cause => cause == Cause::Lapsed,
            })
            .collect()
        }
        Goal::Release(release) => {
            let keys = || situation.by_each_key().into_iter().rev();
            rules.filter_map(|rule| keys().find_map(|it| given_up(it, release, rule))).collect()
        }
        Goal::Grant => Vec::new(),
        Goal::EndGrant(grant) => grants::to_end(situation, placement, grant),
    }
}

/// How we leave a rule, if we have anything to leave. While another owner wants it, our claim is
/// set to released and not deleted: two owners who leave at once then both still see it as theirs
/// to revoke, where deleting would leave it open and unclaimed.
pub(super) fn way_to_leave(claims: Claims) -> Option<Leave> {
    match (claims.ours?, claims.others_want_it) {
        (Claim::Unknown, _) | (Claim::Released, true) => None,
        (_, false) => Some(Leave::Revoke),
        (_, true) => Some(Leave::Release),
    }
}

fn unwanted<'a>(
    situation: Situation<'a>,
    placement: &Placement<'a>,
    rule: &'a LiveRule,
) -> Option<Removal<'a>> {
    if lookup(&placement.wanted, &rule.group, &rule.permission).is_some() {
        return None;
    }
    let claims = situation.claims(rule);
    if !claims.any {
        let removal = Removal {
            rule,
            cause: Cause::Exclusive,
            how: Leave::Revoke,
            claim: situation.claim,
            declared: None,
        };
        return exclusive::removes(situation, rule).then_some(removal);
    }

    let declared = lookup(&placement.expired, &rule.group, &rule.permission).copied();
    if claims.has_lapsed {
        return Some(Removal {
            rule,
            cause: Cause::Lapsed,
            how: Leave::Revoke,
            claim: situation.claim,
            declared,
        });
    }
    let Situation { config, snapshot, topology, .. } = situation;
    let blocks_a_deletion = rule.permission.peer.group().is_some_and(|peer| {
        let is_left =
            || snapshot.groups.get(peer).is_some_and(|it| is_left_behind(snapshot, config, it));
        placement.doomed.contains(peer) || (*peer != rule.group && is_left())
    });
    let cause = match (claims.ours?, declared) {
        _ if blocks_a_deletion => Cause::DeletedPeer,
        (Claim::Grant(_), _) => return None,
        _ if !claims.others_want_it && situation.is_declared_next_door(rule) => return None,
        (Claim::Until(_), Some(_)) => Cause::CutShort,
        (_, Some(_)) => Cause::Expired,
        _ if topology.kind(&rule.group) == GroupKind::Other => return None,
        _ => Cause::Undeclared,
    };
    Some(Removal { rule, cause, how: way_to_leave(claims)?, claim: situation.claim, declared })
}

fn given_up<'a>(
    situation: Situation<'a>,
    release: &Release,
    rule: &'a LiveRule,
) -> Option<Removal<'a>> {
    let stranded = situation.topology.kind(&rule.group) == GroupKind::Other;
    let agreed = release
        .agreed
        .as_ref()
        .is_none_or(|agreed| rule.id.as_ref().is_some_and(|id| agreed.contains(id)));
    if !agreed || (release.only_stranded && !stranded) {
        return None;
    }
    let claims = situation.claims(rule);
    let how = if release.keep_rules {
        claims.ours.filter(|claim| *claim != Claim::Unknown).map(|_| Leave::Unclaim)
    } else {
        way_to_leave(claims)
    };
    Some(Removal { rule, cause: Cause::GivenUp, how: how?, claim: situation.claim, declared: None })
}
