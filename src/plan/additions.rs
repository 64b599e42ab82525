//! What wanted permissions lack: the rule itself, our claim, or its description.

use std::collections::{BTreeMap, BTreeSet};

use super::{Step, Write};
use crate::desired::{Desired, Situation, Wanted};
use crate::model::{Claim, Claims, GroupId, LiveRule, NewRule, Permission, RuleId};
use crate::placement::maintainer;

pub fn steps(situation: Situation<'_>, desired: &Desired<'_>) -> Vec<Step> {
    let Situation { snapshot, placement, .. } = situation;
    let placeholders = placement.pools.values().filter_map(|pool| pool.placeholder.as_ref());
    let unmade: BTreeSet<_> =
        placeholders.filter(|id| !snapshot.groups.contains_key(*id)).collect();

    let mut steps = Vec::new();
    for (group, wanted) in desired.wanted.iter().filter(|(group, _)| !unmade.contains(group)) {
        let live: BTreeMap<_, _> =
            snapshot.rules_of(group).iter().map(|rule| (&rule.permission, rule)).collect();
        for (permission, wanted) in wanted {
            if permission.peer.group().is_none_or(|peer| !unmade.contains(peer)) {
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
    if live.id.as_str() == RuleId::UNSEEN {
        return None;
    }
    let claims = Claims::read(&live.tags, situation.claim);
    let adopt = || {
        wanted.rules.iter().any(|rule| rule.adopt) && maintainer(situation.snapshot, live).is_none()
    };
    let reason = match claims.ours {
        Some(Claim::Wanted) if !claims.others_want_it && live.description != *description => {
            return Some(declared(
                Write::Describe(live.id.clone(), new_rule()),
                "description changed",
            ));
        }
        Some(Claim::Released) => "claimed again",
        None if claims.any => "claim added beside another owner's",
        None if adopt() => "adopted",
        _ => return None,
    };
    Some(
        Step::new(situation, group, Write::Claim(live.id.clone()), reason)
            .about_live(live, names()),
    )
}
