//! What wanted permissions lack: the rule itself, our claim, or its description.

use std::collections::BTreeMap;

use super::{Step, Write, grants};
use crate::config::PeerSpec;
use crate::model::{Claim, GroupId, LiveRule, NewRule, Permission};
use crate::place::{Placement, Situation, Wanted};
use crate::topology::maintainer;

pub fn steps(situation: Situation<'_>, placement: &Placement<'_>) -> Vec<Step> {
    let snapshot = situation.snapshot;
    let mut steps = Vec::new();
    for (group, wanted) in &placement.wanted {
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
    let (claim, declared) = (wanted.claim?, wanted.rules.first());
    let description = declared.and_then(|rule| rule.description.as_ref());
    let names = || wanted.rules.iter().map(|rule| rule.name.clone()).collect();
    let new_rule = || NewRule {
        permission: permission.clone(),
        description: description.cloned(),
        peer_account: wanted.peer_account.cloned(),
    };
    let write = |write, reason| {
        declared.map(|_| {
            Step::new(situation, group, write, reason).about(permission, description, names())
        })
    };

    let Some(live) = live else {
        let mut step = write(
            Write::Authorize(new_rule(), claim),
            if matches!(claim, Claim::Grant(_)) { "granted" } else { "declared" },
        )?;
        let mut peers = wanted.rules.iter().flat_map(|rule| &rule.peers);
        let by_name =
            peers.any(|it| matches!(it.spec, PeerSpec::NodeGroup { .. } | PeerSpec::ControlPlane));
        let peer = permission
            .peer
            .group()
            .filter(|_| by_name)
            .and_then(|it| situation.topology.groups.get(it));
        step.change.also_admits = peer.and_then(|it| it.also_reaches);
        return Some(step);
    };
    if matches!(claim, Claim::Grant(_)) && situation.claims(live).ours != Some(claim) {
        return grants::lengthen(situation, live, claim);
    }
    let (id, claims) = (live.id.as_ref()?, situation.claims(live));
    let adopt = || {
        wanted.rules.iter().any(|rule| rule.adopt) && maintainer(situation.snapshot, live).is_none()
    };
    let has_lapsed =
        live.tags.claim(situation.claim).is_some_and(|it| it.has_lapsed(situation.now));
    let reason = match claims.ours {
        Some(Claim::Unknown) => return None,
        Some(grant @ Claim::Grant(_)) if grant != claim => {
            match grants::make_way(situation, live, grant) {
                Some(step) => return Some(step),
                None => "claimed beside a grant",
            }
        }
        Some(ours) if ours == claim => {
            let is_outdated = !claims.others_want_it && live.description.as_ref() != description;
            return is_outdated
                .then(|| write(Write::Describe(id.clone(), new_rule()), "description changed"))?;
        }
        Some(Claim::Wanted) => "its time is put on its claim",
        Some(Claim::Until(_) | Claim::Grant(_)) => "its time changed",
        Some(Claim::Released) if declared.is_some() || has_lapsed => "claimed again",
        None if declared.is_some() && claims.any => "claim added beside another owner's",
        None if adopt() => "adopted",
        _ => return None,
    };
    let write = Write::Claim(id.clone(), permission.clone(), claim);
    let mut step = Step::new(situation, group, write, reason).about_live(live, names());
    step.change.is_drift = claims.ours != Some(Claim::Wanted);
    Some(step)
}
