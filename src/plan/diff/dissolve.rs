//! Detaches and deletes the groups that nodegate made, once nothing needs them.

use super::attach::{for_node_group, uses};
use crate::model::{
    Code, Finding, Findings, GroupId, GroupKind, Interface, LiveRule, NodeGroupName,
};
use crate::place::{Need, Placement, Situation};
use crate::plan::guard::Wait;
use crate::plan::{Step, Write};
use crate::topology::{Deletion, PoolState};

/// Which attached groups may be deleted, if any.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Which {
    /// `attach` is off. They are only reported.
    ReportOnly,
    /// This owner is leaving with `release --keep-rules`. They are only reported.
    LeftBehind,
    OfDeletedPools,
    /// Those, and the ones that no rule uses.
    Unused,
}

/// Detaches, and then deletes, the groups that nothing needs any more.
pub fn steps(
    situation: Situation<'_>,
    placement: &Placement<'_>,
    which: Which,
    doubt: Option<&Wait>,
    findings: &mut Findings,
) -> Result<Vec<Step>, Need> {
    let Situation { snapshot, topology, .. } = situation;
    let made = snapshot.groups.values().filter_map(|group| Some((&group.id, group.made_for()?)));
    let mut steps = Vec::new();
    for (id, (_, pool)) in made.filter(|(_, (cluster, _))| *cluster == snapshot.cluster.name) {
        let uses = || uses(snapshot, id);
        let left = |why: &str, fix: &str| {
            let message =
                format!("{id}, which nodegate made for node group `{pool}`, is still there: {why}");
            Finding::new(Code::AttachedGroupLeft, message).fix(fix).on(id).of([&pool])
        };
        let only_a_warning = match which {
            Which::ReportOnly => Some(left(
                "`attach` is off, so new nodes do not get it",
                "set `attach: true` again; a pass then also deletes the group, if no rule needs it",
            )),
            Which::LeftBehind => Some(left(
                "once this owner has left, new nodes will not get it, and will lack what its rules allow",
                "add the group to the node group's launch template before any node is replaced",
            )),
            Which::OfDeletedPools | Which::Unused => None,
        };
        if let Some(warning) = only_a_warning {
            // Another owner that uses the group goes on attaching it.
            if !uses().any(|rule| situation.claims(rule).others_want_it) {
                findings.warnings.push(warning.listing(uses()));
            }
            continue;
        }

        let pool_is_gone =
            matches!(topology.being_deleted.get(id), Some((Deletion::AttachedGroup, _)));
        if !pool_is_gone {
            if which != Which::Unused
                || !is_unneeded(situation, placement, id, &pool)
                || uses().any(LiveRule::is_claimed)
            {
                continue;
            }
            if uses().next().is_some() {
                let finding = left(
                    "it holds rules that nodegate did not add, or such rules refer to it",
                    "remove those rules",
                );
                findings.warnings.push(finding.listing(uses()));
                continue;
            }
        }
        let writes = match doubt {
            Some(doubt) => Err(Box::new(doubt.finding(&id.to_string()))),
            None => take_away(id, snapshot.interfaces.whole().ok_or(Need::Surroundings)?),
        };
        let reason =
            if pool_is_gone { "its node group is gone" } else { "no rule needs the group" };
        match writes {
            Ok(writes) => steps.extend(
                writes
                    .into_iter()
                    .map(|write| for_node_group(Step::new(situation, id, write, reason), &pool)),
            ),
            Err(hold) => findings.held.push(hold.on(id).of([&pool])),
        }
    }
    Ok(steps)
}

fn is_unneeded(
    situation: Situation<'_>,
    placement: &Placement<'_>,
    id: &GroupId,
    pool: &NodeGroupName,
) -> bool {
    let topology = situation.topology;
    topology.kind(id) == GroupKind::Attached
        && topology
            .pools
            .get(pool)
            .is_some_and(|pool| matches!(pool.state, PoolState::Ready | PoolState::Deleting))
        && !placement
            .all()
            .any(|(group, permission, _)| group == id || permission.peer.group() == Some(id))
}

/// Detaches the group from the interfaces that have it or, once none has, deletes it.
fn take_away(id: &GroupId, interfaces: &[Interface]) -> Result<Vec<Write>, Box<Finding>> {
    let carriers: Vec<_> =
        interfaces.iter().filter(|interface| interface.groups.contains(id)).collect();
    if let Some(interface) = carriers.iter().find(|interface| interface.groups.len() == 1) {
        let message =
            format!("{id} is no longer needed, but is the only group on {}", interface.id);
        return Err(Finding::new(Code::GroupInUse, message)
            .fix("give that interface another group, or delete it")
            .into());
    }
    Ok(if carriers.is_empty() {
        vec![Write::DeleteGroup]
    } else {
        carriers.into_iter().cloned().map(Write::Detach).collect()
    })
}
