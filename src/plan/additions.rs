//! What wanted permissions lack: the rule itself, our claim, or its description.

use std::collections::BTreeMap;

use super::{Step, Write};
use crate::desired::{Desired, Situation, Wanted};
use crate::model::{Claim, Claims, GroupId, LiveRule, NewRule, Permission};
use crate::placement::maintainer;

pub fn steps(situation: Situation<'_>, desired: &Desired<'_>) -> Vec<Step> {
    let snapshot = situation.snapshot;
    let mut steps = Vec::new();
    for (group, wanted) in &desired.wanted {
        // A group that is yet to be made, or one that refers to it, comes in a later round.
        let Some(live) = snapshot.rules_of(group) else { continue };
        let is_unmade = |peer: &GroupId| {
            matches!(peer, GroupId::Planned(_)) && !snapshot.groups.contains_key(peer)
        };
        let live: BTreeMap<_, _> = live.iter().map(|rule| (&rule.permission, rule)).collect();
        for (permission, wanted) in wanted {
            if !permission.peer.group().is_some_and(is_unmade) {
                steps.extend(step(
                    situation,
                    group,
                    permission,
                    wanted,
                    live.get(permission).copied(),
                ));
            }
        }
    }
    steps
}

fn step(
    situation: Situation<'_>,
    group: &GroupId,
    permission: &Permission,
    wanted: &Wanted<'_>,
    live: Option<&LiveRule>,
) -> Option<Step> {
    let description = &wanted.rules.first()?.description;
    let names = || wanted.rules.iter().map(|rule| rule.name.clone()).collect();
    let new_rule = || NewRule {
        permission: permission.clone(),
        description: description.clone(),
        peer_account: wanted.peer_account.cloned(),
    };
    let declared = |write, reason| {
        Step::new(situation, group, write, reason).about(permission, description.as_ref(), names())
    };

    let Some(live) = live else {
        return Some(declared(Write::Authorize(new_rule()), "declared"));
    };
    let id = live.id.as_ref()?;
    let claims = Claims::read(&live.tags, situation.claim);
    let adopt = || {
        wanted.rules.iter().any(|rule| rule.adopt) && maintainer(situation.snapshot, live).is_none()
    };
    let reason = match claims.ours {
        Some(Claim::Wanted) if !claims.others_want_it && live.description != *description => {
            return Some(declared(Write::Describe(id.clone(), new_rule()), "description changed"));
        }
        Some(Claim::Released) => "claimed again",
        None if claims.any => "claim added beside another owner's",
        None if adopt() => "adopted",
        _ => return None,
    };
    Some(
        Step::new(situation, group, Write::Claim(id.clone(), permission.clone()), reason)
            .about_live(live, names()),
    )
}
