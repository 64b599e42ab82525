//! Reasons to think that this pass does not know enough.

use std::collections::BTreeSet;

use super::{Case, Hold, Wait, could_hold, waiting};
use crate::model::{
    Code, Failure, GroupId, GroupKind, Neighbour, NodeGroupName, Phase, Snapshot, Traffic,
};
use crate::place::{Need, Situation};
use crate::plan::diff::removals::{Cause, Removal};
use crate::plan::{History, Leave};
use crate::topology::{PoolState, names_pool};

/// A reason to take nothing away in this cluster: some read, or some write of any source, has failed.
pub fn any_failure(snapshot: &Snapshot, history: &History) -> Option<Wait> {
    history
        .failed_read
        .as_ref()
        .or(snapshot.doubt())
        .or(history.failed_writes.values().next())
        .map(after)
}

fn after(failure: &Failure) -> Wait {
    let because = format!("a call failed, so this pass may have missed something ({failure})");
    Wait::in_doubt(
        because,
        "fix that failure if it persists; the next pass that has none goes ahead",
    )
}

/// The guards need every interface, and they look at every cluster that carries a rule's group.
pub(super) fn ask_for_reads(situation: Situation<'_>, going: &[Removal<'_>]) -> Result<(), Need> {
    if !going.is_empty() && !situation.snapshot.interfaces.was_asked() {
        return Err(Need::Surroundings);
    }
    let mut neighbours =
        going.iter().flat_map(|removal| neighbours_on(situation, &removal.live.group));
    if neighbours.any(|it| !it.cluster.was_asked()) {
        return Err(Need::Neighbours);
    }
    let tcp =
        going.iter().filter(|removal| removal.live.permission.traffic.overlaps(Traffic::ALL_TCP));
    let carriers = tcp.flat_map(|removal| neighbours_on(situation, &removal.live.group));
    situation.require_kubernetes_of(carriers.map(|it| &it.name))
}

fn neighbours_on<'a>(
    situation: Situation<'a>,
    group: &GroupId,
) -> impl Iterator<Item = &'a Neighbour> {
    let clusters: BTreeSet<_> =
        situation.topology.carriers_of(group).map(|it| &it.cluster).collect();
    situation.snapshot.neighbours().filter(move |neighbour| clusters.contains(&neighbour.name))
}

pub(super) fn failed_reads_and_writes<'a>(
    case: &Case<'a, '_>,
    going: &[Removal<'a>],
) -> Vec<Hold<'a>> {
    let Case { situation, history, files_in_doubt, .. } = *case;
    let snapshot = situation.snapshot;
    // A neighbour that cannot be read may be why some pool's groups are in doubt.
    let unread_rival = snapshot
        .neighbours()
        .find_map(|it| it.cluster.failure())
        .filter(|_| !situation.topology.is_whole());
    waiting(going, |removal| {
        let failed_read = || {
            snapshot.doubt().or_else(|| {
                neighbours_on(situation, &removal.live.group).find_map(|it| it.cluster.failure())
            })
        };
        let any_failure = || {
            history
                .failed_read
                .as_ref()
                .or_else(failed_read)
                .or(history.failed_writes.get(&removal.source))
                .map(after)
        };
        match removal.cause {
            _ if removal.live.id.is_none() => Some(Wait::in_doubt(
                "this pass added it, and EC2 does not show it yet",
                "run again",
            )),
            // Its time is up whatever the files say, and whatever else this pass could not write.
            Cause::Expired { .. } => failed_read().or(unread_rival).map(after),
            _ => any_failure().or_else(|| files_in_doubt.cloned()),
        }
    })
}

pub(super) fn unsettled_node_groups<'a>(
    case: &Case<'a, '_>,
    going: &[Removal<'a>],
) -> Vec<Hold<'a>> {
    let situation = case.situation;
    waiting(going, |removal| {
        let group = &removal.live.group;
        // Whether the file keeps a rule whose grant is ended depends on which nodes carry its group.
        let may_be_declared = || {
            let mut rules = situation.config.current_rules(situation.now);
            removal.cause == Cause::GrantEnded
                && removal.revokes()
                && rules.any(|rule| rule.may_declare(&removal.live.permission))
        };
        // A policy for all nodes forbids the rule whichever of them carry the group, and an update can take hours.
        let need_not_wait = removal.policy.is_some_and(|it| it.scope.is_for_all_nodes())
            && !could_hold(&situation.config.limits, &removal.live.permission);
        match removal.how {
            _ if removal.cause.is_routine() && !may_be_declared() => None,
            _ if need_not_wait => None,
            // Deleting a claim cuts nothing. It waits only if the group may wrongly seem stranded.
            Leave::DeleteClaim => carriers_unknown(situation, group)
                .filter(|_| situation.topology.kind(group) == GroupKind::Other),
            _ => {
                carriers_unknown(situation, group).or_else(|| old_nodes_as_peer(situation, removal))
            }
        }
    })
}

/// Until EKS has settled, there is no telling which nodes carry a group that is not one node group's own.
/// EKS names only a node group's new launch template, so during an update its old nodes may carry any
/// shared group. And the attached group that serves them may seem unneeded, if the new template has an own one.
fn carriers_unknown(situation: Situation<'_>, group: &GroupId) -> Option<Wait> {
    let Situation { snapshot, topology, .. } = situation;
    if topology.kind(group) == GroupKind::Outside && !topology.is_shared_or_on_a_pool(group) {
        return None;
    }
    let is_own = matches!(topology.kind(group), GroupKind::Own | GroupKind::Attached);
    let updating_pools =
        snapshot.cluster.node_groups.iter().filter(|it| it.phase == Phase::Updating);
    let updating_pools: BTreeSet<_> = updating_pools.map(|it| &it.name).collect();
    topology.pools.iter().find_map(|(name, pool)| match &pool.state {
        PoolState::InDoubt { cause, .. } if !is_own || topology.pools_on(group).contains(name) => {
            let because =
                format!("the groups of node group `{name}` are not known for sure: {cause}");
            Some(Wait::in_doubt(because, "see the other finding about that node group"))
        }
        PoolState::Creating if topology.kind(group) == GroupKind::Other => {
            let because = format!("node group `{name}` is being created, and may carry that group");
            Some(Wait::in_doubt(because, "run again when it is active"))
        }
        _ if updating_pools.contains(name)
            && (!is_own || topology.attached(name) == Some(group)) =>
        {
            Some(updating(name))
        }
        _ => None,
    })
}

/// A new launch template can give a node group another group while old nodes carry the last.
fn old_nodes_as_peer(situation: Situation<'_>, removal: &Removal<'_>) -> Option<Wait> {
    let Situation { config, snapshot, topology, .. } = situation;
    let peer = snapshot.groups.get(removal.live.permission.peer.group()?)?;
    let node_group = snapshot.cluster.node_groups.iter().find(|it| {
        let was_its =
            names_pool(config, peer, &it.name) || topology.attached(&it.name) == Some(&peer.id);
        it.phase == Phase::Updating && was_its && topology.kind(&peer.id) != GroupKind::Own
    })?;
    Some(updating(&node_group.name))
}

fn updating(name: &NodeGroupName) -> Wait {
    let because = format!("node group `{name}` is being updated, and its old nodes may need them");
    Wait::new(Code::NodeGroupUpdating, because, "wait: they are removed when the update ends")
}
