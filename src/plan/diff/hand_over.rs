//! `release --to`: another owner gets each of our claims, and only then do we give ours up.

use std::collections::BTreeSet;

use super::removals::{Cause, Removal};
use crate::model::{
    Claim, ClaimKey, Code, Finding, Findings, GroupId, GroupKind, LiveRule, Owner, Source, tag,
};
use crate::place::{Need, Situation};
use crate::plan::{Leave, Step, Write};
use crate::topology::named;

#[derive(Default)]
pub struct Handover<'a> {
    pub new_claims: Vec<Step>,
    /// Those of ours that the new owner has matched.
    pub old_claims: Vec<Removal<'a>>,
    /// With any of these, nothing is handed over.
    pub refusals: Findings,
}

pub fn to<'a>(
    situation: Situation<'a>,
    owner: &Owner,
    rules: &[(&'a LiveRule, Vec<Source>)],
) -> Result<Handover<'a>, Need> {
    // The interfaces are what shows that a listing was short.
    if !rules.is_empty() && !situation.snapshot.interfaces.was_asked() {
        return Err(Need::Surroundings);
    }
    let mut handover = Handover::default();
    let mut without_consent = BTreeSet::new();
    for &(rule, ref sources) in rules {
        let claims = situation.claims(rule);
        // Everyone has left this rule, and it has yet to be revoked. That falls to the new owner.
        let is_abandoned =
            claims.standing().next().is_none() && !claims.others_want_it && !claims.has_expired;
        for (source, claim) in claims.ours().filter(|(source, claim)| {
            sources.contains(source) && (*claim != Claim::Released || is_abandoned)
        }) {
            if needs_consent(situation, rule, source)
                && !situation
                    .snapshot
                    .groups
                    .get(&rule.group)
                    .is_some_and(|it| named::has_consent(owner, it))
            {
                without_consent.insert(&rule.group);
            }
            let their_source = if claim.is_grant() { Source::Grants } else { source };
            let key = ClaimKey::new(owner, their_source, &situation.snapshot.cluster.name);
            if rule.tags.claim(&key).is_none_or(|theirs| claim.outlasts(theirs)) {
                let write =
                    rule.id.clone().map(|id| Write::Claim(id, rule.permission.clone(), claim));
                let step = |write| {
                    Step::new(situation, &rule.group, write, "claimed for the new owner")
                        .under(key)
                        .about_live(rule, Vec::new())
                };
                handover.new_claims.extend(write.map(step));
            } else if claim != Claim::Released {
                handover.old_claims.push(Removal::new(
                    rule,
                    source,
                    Cause::HandedOver,
                    Leave::ZeroClaim,
                ));
            }
        }
    }
    let in_doubt = situation.snapshot.doubt().map(|failure| {
        let message = format!(
            "nothing is handed over: a read failed, so some rules may have been missed ({failure})"
        );
        Finding::new(Code::NotWritten, message).fix("run again")
    });
    let held: Vec<_> =
        without_consent.into_iter().map(|group| no_consent(owner, group)).chain(in_doubt).collect();
    if held.is_empty() {
        return Ok(handover);
    }
    Ok(Handover { refusals: Findings { held, ..Findings::default() }, ..Handover::default() })
}

fn needs_consent(situation: Situation<'_>, rule: &LiveRule, source: Source) -> bool {
    situation.topology.kind(&rule.group) == GroupKind::Outside
        || (source == Source::GroupRules
            && situation
                .snapshot
                .cluster
                .security_group
                .as_ref()
                .is_some_and(|id| *id != rule.group))
}

fn no_consent(owner: &Owner, group: &GroupId) -> Finding {
    let message = format!(
        "nothing is handed over: some of the rules are on the outside group {group}, which has no consent tag for the owner `{owner}`"
    );
    let fix = format!(
        "ask whoever manages that group to run `aws ec2 create-tags --resources {group} --tags Key={}{owner},Value=true`",
        tag::ALLOW
    );
    Finding::new(Code::NoConsent, message).fix(fix).on(group)
}
