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
            "{permission} is open on {group}{until} without this grant, and will not close with it"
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
    let Situation { config, snapshot, topology, now, .. } = situation;
    let owner = config.owner.as_str();
    let hold = |live: &LiveRule| {
        let (group, permission) = live.key();
        let (message, fix) = if GrantNote::read(live.description.as_deref()).reason == Some(reason)
        {
            let (other, _) = live.tags.claims().find(|(claimant, claim)| {
                claimant.owner != owner && claim.is_grant() && claim.stands(now)
            })?;
            let message = format!(
                "{permission} on {group} has that reason, and owner `{}` has granted it",
                other.owner
            );
            (message, "run this with that owner's configuration too")
        } else {
            // A grant leaves the description as it is if another owner or cluster has claimed the rule.
            // That claim may have ended since.
            let ours = situation.claims(live).grant()?;
            let is_shared = live.tags.claims().any(|(claimant, _)| {
                claimant.owner != owner || !claimant.is_for(&snapshot.cluster.name)
            });
            let lasting_as_long = live.tags.claims().filter(|(_, claim)| !ours.outlasts(*claim));
            if !is_shared || lasting_as_long.count() > 1 {
                return None;
            }
            let message = format!(
                "{permission} stays open on {group} by a grant whose reason is unknown: another owner or cluster has claimed the rule too, so its description may be theirs"
            );
            (message, "if that grant is meant too, end it with the flags that opened it")
        };
        Some(
            Finding::new(Code::NotWritten, message).fix(fix).on(group).of(topology.pools_on(group)),
        )
    };
    Findings { held: situation.live_rules().filter_map(hold).collect(), ..Findings::default() }
}
