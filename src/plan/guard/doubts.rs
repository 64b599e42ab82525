//! Reasons to think that this pass does not know enough.

use super::{Case, Keep, Wait, lifelines, waiting};
use crate::model::{ClaimKey, Code, GroupId, GroupKind, NodeGroupName, Phase, Snapshot};
use crate::place::Situation;
use crate::plan::removals::{Cause, Removal};
use crate::plan::{Goal, History, Intent, Leave, Need};
use crate::topology::{PoolState, names_pool};

/// A reason to remove nothing in this cluster.
pub fn doubt(snapshot: &Snapshot, intent: &Intent, history: &History) -> Option<Wait> {
    failure(snapshot, history).or_else(|| invalid_files(intent))
}

fn failure(snapshot: &Snapshot, history: &History) -> Option<Wait> {
    let failure = history.trouble.as_ref().or(snapshot.doubt())?;
    let because = format!("this pass may not have seen or done everything ({failure})");
    Some(in_doubt(because, "nothing to do: the first pass without a failure goes ahead"))
}

fn invalid_files(intent: &Intent) -> Option<Wait> {
    let because = "the configuration on disk is not valid, or keeps changing";
    matches!(intent.goal, Goal::LastGood)
        .then(|| in_doubt(because, "mend it; `nodegate validate` says how"))
}

pub(super) fn in_doubt(because: impl Into<String>, fix: &'static str) -> Wait {
    Wait::new(Code::RemovalInDoubt, because, fix)
}

pub(super) fn pass_in_doubt<'a>(
    case: &Case<'a, '_>,
    going: &[Removal<'a>],
) -> Result<Vec<Keep<'a>>, Need> {
    let Case { situation: Situation { snapshot, .. }, intent, history, .. } = case;
    if !snapshot.interfaces.was_asked() {
        return Err(Need::Surroundings);
    }
    Ok(waiting(going, |removal| match removal.cause {
        _ if removal.rule.id.is_none() => {
            Some(in_doubt("this pass added it, and EC2 does not show it yet", "run again"))
        }
        // The guard for lifelines cannot judge by a listing that is short.
        Cause::Lapsed
            if snapshot.short.is_some()
                && lifelines::ports().overlaps(removal.rule.permission.traffic) =>
        {
            failure(snapshot, history)
        }
        // The rule itself says that its time is up, whatever else is unknown.
        Cause::Lapsed => None,
        Cause::Expired => failure(snapshot, history),
        _ => doubt(snapshot, intent, history),
    }))
}

#[expect(clippy::unnecessary_wraps, reason = "every reason has one signature")]
pub(super) fn unsettled_node_groups<'a>(
    case: &Case<'a, '_>,
    going: &[Removal<'a>],
) -> Result<Vec<Keep<'a>>, Need> {
    let situation = case.situation;
    Ok(waiting(going, |removal| {
        let group = &removal.rule.group;
        match removal.how {
            _ if removal.cause.is_routine() => None,
            // Unclaiming cuts nothing. It waits only if the group may wrongly seem stranded.
            Leave::Unclaim => carriers_unknown(situation, group)
                .filter(|_| situation.topology.kind(group) == GroupKind::Other),
            _ => {
                carriers_unknown(situation, group).or_else(|| old_nodes_as_peer(situation, removal))
            }
        }
    }))
}

/// Until EKS has settled, there is no telling which nodes carry a group that is not one node
/// group's own.
fn carriers_unknown(situation: Situation<'_>, group: &GroupId) -> Option<Wait> {
    let Situation { snapshot, topology, .. } = situation;
    if topology.kind(group) == GroupKind::Outside && !topology.is_the_clusters(group) {
        return None;
    }
    let is_own = matches!(topology.kind(group), GroupKind::Own | GroupKind::Attached);
    snapshot.cluster.node_groups.iter().find_map(|node_group| {
        let name = &node_group.name;
        match &topology.pools[name].state {
            PoolState::InDoubt { cause, .. }
                if !is_own || topology.pools_on(group).contains(name) =>
            {
                let because = format!("the groups of node group `{name}` are in doubt: {cause}");
                Some(in_doubt(because, "settle that node group first"))
            }
            PoolState::Creating if topology.kind(group) == GroupKind::Other => {
                let because = format!("node group `{name}` is being created, and may carry it");
                Some(in_doubt(because, "run again when it is active"))
            }
            _ if node_group.phase == Phase::Updating
                && (!is_own || topology.attached(name) == Some(group)) =>
            {
                Some(updating(name))
            }
            _ => None,
        }
    })
}

/// A new launch template can give a node group another group while old nodes carry the last.
fn old_nodes_as_peer(situation: Situation<'_>, removal: &Removal<'_>) -> Option<Wait> {
    let Situation { config, snapshot, topology, .. } = situation;
    let peer = snapshot.groups.get(removal.rule.permission.peer.group()?)?;
    let source = snapshot.cluster.node_groups.iter().find(|it| {
        let was_its =
            names_pool(config, peer, &it.name) || topology.attached(&it.name) == Some(&peer.id);
        it.phase == Phase::Updating && was_its && topology.kind(&peer.id) != GroupKind::Own
    })?;
    Some(updating(&source.name))
}

fn updating(name: &NodeGroupName) -> Wait {
    let because = format!("node group `{name}` is being updated, and its old nodes may need them");
    Wait::new(Code::NodeGroupUpdating, because, "nothing to do: they go when the update ends")
}

/// Without our claim only released ones would be left, and their owner would revoke the rule. That is
/// not what `--keep-rules` means.
#[expect(clippy::unnecessary_wraps, reason = "every reason has one signature")]
pub(super) fn last_standing_claim<'a>(
    case: &Case<'a, '_>,
    going: &[Removal<'a>],
) -> Result<Vec<Keep<'a>>, Need> {
    let situation = case.situation;
    Ok(waiting(going, |Removal { rule, how, .. }| {
        let is_last = *how == Leave::Unclaim
            && situation.is_ours(rule)
            && !situation.claims(rule).others_want_it;
        let (key, _) = rule.tags.claims().find(|(key, _)| {
            is_last && situation.by_each_key().iter().all(|it| *key != it.claim.as_str())
        })?;
        let because = format!(
            "owner `{}` has left, and would revoke it once this claim is gone",
            ClaimKey::split(key)?.0
        );
        Some(in_doubt(because, "run `release --keep-rules` as that owner first"))
    }))
}
