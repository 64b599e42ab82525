//! What wanted permissions lack: the rule itself, a claim, or its description.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::unclaimed;
use crate::config::{PeerSpec, Rule};
use crate::model::{Claim, GroupId, LiveRule, NewRule, Permission, Source};
use crate::place::{Claims, Placement, Situation, Want, Wanted};
use crate::plan::guard::could_hold;
use crate::plan::{Step, Write};
use crate::topology::maintainer;

pub fn steps(situation: Situation<'_>, placement: &Placement<'_>) -> Vec<Step> {
    let snapshot = situation.snapshot;
    let is_yet_to_be_made = |peer: &GroupId| {
        matches!(peer, GroupId::Planned(..)) && !snapshot.groups.contains_key(peer)
    };
    let mut steps = Vec::new();
    for (source, group, wanted) in placement.by_group() {
        // A group that is yet to be made, or a rule that refers to one, comes in a later round.
        let Some(live) = snapshot.rules_of(group) else { continue };
        let live: BTreeMap<_, _> = live.iter().map(|rule| (&rule.permission, rule)).collect();
        for (permission, wanted) in
            wanted.iter().filter(|(it, _)| !it.peer.group().is_some_and(is_yet_to_be_made))
        {
            let by_source = placement.by_source(group, permission).collect();
            let addition = Addition { situation, source, group, permission, wanted, by_source };
            steps.extend(match live.get(permission) {
                None => addition.authorize(),
                Some(live) => addition.claim(live).or_else(|| addition.describe(live)),
            });
        }
    }
    steps
}

/// One permission that one source wants on one group.
struct Addition<'a> {
    situation: Situation<'a>,
    source: Source,
    group: &'a GroupId,
    permission: &'a Permission,
    wanted: &'a Wanted<'a>,
    /// What every source wants of it.
    by_source: Vec<(Source, &'a Wanted<'a>)>,
}

impl Addition<'_> {
    /// Where several sources want the rule, the one with the longest claim adds it for them all.
    fn authorize(&self) -> Option<Step> {
        let ensuring = |&(source, wanted): &(Source, &Wanted<'_>)| match wanted.want {
            Want::Ensure(claim) => Some((source, claim)),
            Want::Keep(_) => None,
        };
        let sources = || self.by_source.iter().filter_map(ensuring);
        let (source, claim) = sources()
            .reduce(|longest, next| if next.1.outlasts(longest.1) { next } else { longest })?;
        if source != self.source {
            return None;
        }
        let rule = self.new_rule()?;
        let reason = if claim.is_grant() { "granted" } else { "declared" };
        let description = rule.description.clone();
        let mut step = self.step(Write::Authorize(rule, claim), reason).about(
            self.permission,
            description.as_ref(),
            self.rule_names(),
        );
        let others = sources().filter(|(other, _)| *other != source);
        step.other_claims =
            others.map(|(other, claim)| (self.situation.key(other), claim)).collect();
        step.change.also_admits = self.also_admits();
        Some(step)
    }

    fn claim(&self, live: &LiveRule) -> Option<Step> {
        let (claim, claims) = (self.wanted.want.claim()?, self.situation.claims(live));
        let reason = match claims.of(self.source) {
            Some(ours) if ours == claim || ours == Claim::Unknown => return None,
            // A grant is never cut short: not by a shorter grant, and not by a declared rule.
            Some(ours) if ours.is_grant() && !claim.outlasts(ours) => return None,
            _ if claim.is_grant() => self.may_grant(live, claim).then_some("granted")?,
            Some(Claim::Permanent) => "its expiry is recorded in its claim",
            Some(Claim::Released) => "claimed again",
            Some(Claim::Grant(_)) => "claimed, replacing a shorter grant",
            Some(_) => "its time changed",
            None if claims.ours().next().is_some() => "claimed for the rule that declares it",
            None if live.is_claimed() => "claim added beside another owner's",
            None => self.may_adopt(live).then_some("adopted")?,
        };
        let write = Write::Claim(live.id.clone()?, live.permission.clone(), claim);
        let mut step = self.step(write, reason).about_live(live, self.rule_names());
        step.change.is_drift = claim.is_grant() || !self.stays_open_anyway(&claims, claim);
        Some(step)
    }

    /// Whether a declared claim of ours keeps the rule open for at least as long as `new` would. Writing
    /// `new` is then bookkeeping, as is putting a time on a permanent claim. To move a time that this source
    /// has already written is a real change.
    fn stays_open_anyway(&self, claims: &Claims, new: Claim) -> bool {
        let is_first_of_its_source = claims.of(self.source).is_none();
        claims.standing().any(|(_, existing)| match existing {
            Claim::Permanent => true,
            Claim::Until(_) => is_first_of_its_source && !new.outlasts(existing),
            _ => false,
        })
    }

    /// A person's own rule must not close with our grant. One that exclusive mode would take is nobody's, unless it
    /// may be a lifeline: no guard would hold it when the grant expires.
    fn may_grant(&self, live: &LiveRule, grant: Claim) -> bool {
        let is_nobodys = || {
            unclaimed::removal(self.situation, live).is_some_and(|removal| {
                removal.policy.is_none()
                    && unclaimed::misspelt_exception(self.situation, &removal).is_none()
                    && !could_hold(&self.situation.config.limits, &live.permission)
            })
        };
        self.situation.claims(live).grant().is_none_or(|earlier| grant.outlasts(earlier))
            && (live.is_claimed() || is_nobodys())
    }

    fn may_adopt(&self, live: &LiveRule) -> bool {
        self.wanted.rules.iter().any(|rule| rule.adopt)
            && maintainer(self.situation.snapshot, live).is_none()
    }

    /// A description is changed only on a rule that is ours alone. It is that of the longest grant, which is
    /// found by its reason. A declared rule gets its own back once no grant is on it.
    fn describe(&self, live: &LiveRule) -> Option<Step> {
        if self.describing_rule()?.description == live.description {
            return None;
        }
        let claims = self.situation.claims(live);
        let ours = self.wanted.rules.first()?;
        let is_ours_alone = match ours.claim() {
            grant @ Claim::Grant(_) => claims.grant() == Some(grant),
            _ => {
                claims.is_declared()
                    && claims.standing().all(|(source, _)| claims.declared_by(source).is_some())
            }
        };
        // Of several sources, the one whose rule gives the description writes it.
        let is_our_turn = self
            .describing_rule()
            .is_some_and(|rule| rule.source == ours.source && rule.name == ours.name);
        if !is_ours_alone || claims.others_want_it || !is_our_turn {
            return None;
        }
        let rule = self.new_rule()?;
        let description = rule.description.clone();
        let step = self.step(Write::Describe(live.id.clone()?, rule), "description changed");
        Some(step.about(self.permission, description.as_ref(), self.rule_names()))
    }

    /// The declared rules, of every source, that rely on the permission.
    fn declared_rules(&self) -> impl Iterator<Item = &Rule> {
        self.by_source.iter().flat_map(|(_, wanted)| wanted.rules.iter().copied())
    }

    /// The first of those by name gives the description. The configuration's own come first, then a webhook's, and
    /// a team's last.
    fn describing_rule(&self) -> Option<&Rule> {
        let rank = |source: Source| (source.team().is_some(), source == Source::Webhooks);
        self.declared_rules().min_by_key(|rule| (rank(rule.source), &rule.name))
    }

    fn new_rule(&self) -> Option<NewRule> {
        Some(NewRule {
            permission: self.permission.clone(),
            description: self.describing_rule()?.description.clone(),
            peer_account: self.wanted.peer_account.cloned(),
        })
    }

    /// Who else the peer takes in, where a shared group stands for a pool or for the control plane.
    fn also_admits(&self) -> Option<&'static str> {
        let peer = self.situation.topology.groups.get(self.permission.peer.group()?)?;
        let mut declared = self.declared_rules().flat_map(|rule| &rule.peers);
        peer.also_reaches.filter(|_| {
            declared
                .any(|it| matches!(it.spec, PeerSpec::NodeGroup { .. } | PeerSpec::ControlPlane))
        })
    }

    fn step(&self, write: Write, reason: &'static str) -> Step {
        let mut step = Step::new(self.situation, self.group, write, reason);
        let grant = self.wanted.rules.iter().find(|rule| rule.source == Source::Grants);
        step.change.grant_note = grant.and_then(|grant| grant.description.clone());
        step.under(self.situation.key(self.source))
    }

    fn rule_names(&self) -> Vec<Arc<str>> {
        let mut names: Vec<_> = self.declared_rules().map(|rule| rule.name.clone()).collect();
        names.sort();
        names
    }
}
