//! Says when a grant's end leaves its traffic open.

use crate::model::{Claim, Code, Finding, Findings, GrantNote, GroupId, LiveRule, Permission};
use crate::place::{Placement, Situation, Wanted};

pub fn open_without_the_grant(situation: Situation<'_>, placement: &Placement<'_>) -> Vec<Finding> {
    let warning = |(group, permission, wanted): (&GroupId, &Permission, &Wanted<'_>)| {
        let (live, grant) =
            (situation.snapshot.rule(group, permission)?, wanted.rules.first()?.claim());
        let standing =
            live.tags.claims().map(|(_, claim)| claim).filter(|claim| claim.stands(situation.now));
        // A rule with no claim is a person's, and stays for good.
        let longest =
            if live.is_claimed() { standing.reduce(Claim::or_longer)? } else { Claim::Permanent };
        let until = longest.end().map(|end| format!(" until {end}")).unwrap_or_default();
        let message = format!(
            "{permission} is already open on {group}{until}, and will stay open when this grant ends"
        );
        longest.outlasts(grant).then(|| {
            Finding::new(Code::NoEffect, message).on(group).of(situation.topology.pools_on(group))
        })
    };
    placement.all().filter_map(warning).collect()
}

/// For `grant --end`: these granted rules are on shared groups, and it was not told that it may end those.
pub fn open_by_a_wider_grant(situation: Situation<'_>, rules: &[&LiveRule]) -> Findings {
    let hold = |live: &&LiveRule| {
        let message = format!(
            "{} stays open by a grant on {}, which is carried by {}",
            live.permission,
            live.group,
            situation.machines_on(&live.group)
        );
        Finding::new(Code::NotWritten, message)
            .fix("pass `--allow-shared` to end that grant, for all of those machines")
            .on(&live.group)
            .of(situation.topology.pools_on(&live.group))
    };
    Findings { held: rules.iter().map(hold).collect(), ..Findings::default() }
}

/// For `grant --end --reason`: the grants that stay, though they may have been made for that reason.
pub fn grants_that_may_have_the_reason(situation: Situation<'_>, reason: &str) -> Findings {
    let hold = |live: &LiveRule| {
        let finding = ours_with_an_unknown_reason(situation, live, reason)
            .or_else(|| another_owners(situation, live, reason))?;
        Some(finding.on(&live.group).of(situation.topology.pools_on(&live.group)))
    };
    Findings { held: situation.live_rules().filter_map(hold).collect(), ..Findings::default() }
}

fn ours_with_an_unknown_reason(
    situation: Situation<'_>,
    live: &LiveRule,
    reason: &str,
) -> Option<Finding> {
    let (owner, claims) = (situation.config.owner.as_str(), situation.claims(live));
    let note = live.grant_note(owner);
    if !claims.is_granted() || note.reason == Some(reason) {
        return None;
    }
    // Such a rule is open with or without our grant.
    let another_claim_lasts_as_long = claims.grant().is_some_and(|ours| {
        live.tags.claims().filter(|(_, claim)| !ours.outlasts(*claim)).count() > 1
    });
    if another_claim_lasts_as_long && !is_described_with(live, reason) {
        return None;
    }
    // A grant leaves the description as it is if another owner or cluster has claimed the rule.
    // That claim may have ended since.
    let is_shared = live.tags.claims().any(|(claimant, _)| {
        claimant.owner != owner || !claimant.is_for(&situation.snapshot.cluster.name)
    });
    let why = if is_shared {
        "another owner or cluster has claimed the rule too, so its description may be theirs"
    } else if note.caller.is_none() {
        "its description names no caller, so it may have been changed"
    } else {
        return None;
    };
    let (group, permission) = live.key();
    let message =
        format!("{permission} stays open on {group} by a grant whose reason is unknown: {why}");
    let fix = "if that grant is meant too, end it with the flags that opened it";
    Some(Finding::new(Code::NotWritten, message).fix(fix))
}

fn another_owners(situation: Situation<'_>, live: &LiveRule, reason: &str) -> Option<Finding> {
    let (other, _) = live.tags.claims().find(|(claimant, claim)| {
        claimant.owner != situation.config.owner.as_str()
            && claim.is_grant()
            && (claim.stands(situation.now) || live.has_expired(situation.now))
    })?;
    let (group, permission) = live.key();
    let message = format!(
        "{permission} on {group} has that reason, and owner `{}` has granted it",
        other.owner
    );
    let fix = "run this with that owner's configuration too";
    is_described_with(live, reason).then(|| Finding::new(Code::NotWritten, message).fix(fix))
}

fn is_described_with(live: &LiveRule, reason: &str) -> bool {
    GrantNote::read(live.description.as_deref()).reason == Some(reason)
}
