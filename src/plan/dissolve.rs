//! The end of a group that nodegate made: off the interfaces, and deleted.

use super::attach::{for_node_group, uses};
use super::guard::Wait;
use super::{Goal, Need, Step, Write};
use crate::model::{Code, Finding, Findings, GroupKind, LiveRule};
use crate::place::{Placement, Situation};
use crate::topology::PoolState;

/// Detaches, and then deletes, the groups that nothing needs any more.
pub fn steps(
    situation: Situation<'_>,
    placement: &Placement<'_>,
    goal: &Goal,
    doubt: Option<&Wait>,
    findings: &mut Findings,
) -> Result<Vec<Step>, Need> {
    let Situation { config, snapshot, topology, .. } = situation;
    let mut steps = Vec::new();
    for group in snapshot.groups.values() {
        let Some((_, name)) =
            group.made_for().filter(|(cluster, _)| *cluster == snapshot.cluster.name)
        else {
            continue;
        };
        let id = &group.id;
        let uses = || uses(snapshot, id);
        let left = |why: &str, fix: &str| {
            let message =
                format!("{id}, which nodegate made for node group `{name}`, is still there: {why}");
            Finding::new(Code::AttachedGroupLeft, message).fix(fix).on(id).of([&name])
        };

        let gone = placement.doomed.contains(id);
        let may_dissolve = match goal {
            Goal::Release(release) => !release.keep_rules && (gone || !release.only_stranded),
            _ if config.attach => true,
            _ => {
                if !uses().any(|rule| situation.claims(rule).others_want_it) {
                    let fix = "set `attach: true` again, or remove this owner's rules with `nodegate release`";
                    findings
                        .warnings
                        .push(left("`attach` is off, so new nodes do not get it", fix));
                }
                false
            }
        };
        let is_ready = || {
            topology
                .pools
                .get(&name)
                .is_some_and(|pool| matches!(pool.state, PoolState::Ready | PoolState::Leaving))
        };
        let unneeded =
            topology.kind(id) == GroupKind::Attached && is_ready() && !placement.uses(id);
        if !may_dissolve || !(gone || unneeded) {
            continue;
        }
        if !gone && uses().next().is_some() {
            if !uses().any(LiveRule::is_claimed) {
                let finding = left(
                    "rules that no owner claims are in it or refer to it",
                    "remove those rules",
                );
                findings.warnings.push(finding.listing(uses()));
            }
            continue;
        }
        if let Some(doubt) = doubt {
            findings.held.push(doubt.hold(&id.to_string()).on(id).of([&name]));
            continue;
        }

        let reason = if gone { "its node group is gone" } else { "no rule needs the group" };
        let carriers = snapshot.interfaces.whole().ok_or(Need::Surroundings)?;
        let carriers: Vec<_> = carriers.iter().filter(|it| it.groups.contains(id)).collect();
        let writes: Vec<_> = match carriers.iter().find(|it| it.groups.len() == 1) {
            _ if carriers.is_empty() => vec![Write::DeleteGroup],
            None => carriers.into_iter().cloned().map(Write::Detach).collect(),
            Some(interface) => {
                let message =
                    format!("{id} is no longer needed, but is the only group on {}", interface.id);
                let hold = Finding::new(Code::GroupInUse, message)
                    .fix("give that interface another group, or delete it");
                findings.held.push(hold.on(id).of([&name]));
                continue;
            }
        };
        steps.extend(
            writes
                .into_iter()
                .map(|write| for_node_group(Step::new(situation, id, write, reason), &name)),
        );
    }
    Ok(steps)
}
