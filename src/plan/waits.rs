//! Reasons for a removal to wait, which no flag lifts.

use super::guards::Case;
use super::removals::{Cause, Removal};
use super::{Goal, History, Intent, Leave};
use crate::desired::{self, Extent, Gap, Situation};
use crate::model::{
    Claim, ClaimKey, Claims, Code, Finding, GroupId, GroupKind, NodeGroupName, Phase, Snapshot,
    text,
};
use crate::placement::{PoolState, names_pool};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wait {
    code: Code,
    because: String,
    fix: &'static str,
    /// It waits for nothing but adds that this same group has no room for.
    pub for_room: bool,
    /// Another cluster may have the name that seems misspelt.
    pub needs_neighbours: bool,
}

impl Wait {
    fn new(code: Code, because: String, fix: &'static str) -> Self {
        Self { code, because, fix, for_room: false, needs_neighbours: false }
    }

    /// `what` is kept, for this reason.
    pub fn hold(&self, what: &str) -> Finding {
        Finding::new(self.code, format!("keeping {what}: {}", self.because)).fix(self.fix)
    }
}

/// A reason to remove nothing in this cluster.
#[derive(Debug)]
pub struct Doubt {
    pub wait: Wait,
    spares_expired: bool,
}

pub fn doubt(snapshot: &Snapshot, intent: &Intent, history: &History) -> Option<Doubt> {
    if let Some(failure) = history.trouble.as_ref().or(snapshot.doubt()) {
        let because = format!("this pass may not have seen or done everything ({failure})");
        let fix = "nothing to do: the first pass without a failure goes ahead";
        return Some(Doubt {
            wait: Wait::new(Code::RemovalInDoubt, because, fix),
            spares_expired: false,
        });
    }
    matches!(intent.goal, Goal::LastGood).then(|| {
        let because = "the configuration on disk is not valid".into();
        let wait =
            Wait::new(Code::RemovalInDoubt, because, "mend it; `nodegate validate` says how");
        Doubt { wait, spares_expired: true }
    })
}

/// The reasons that can apply to one group's removals.
pub struct Waits<'a, 'c> {
    case: Case<'a, 'c>,
    whole_group: Option<Wait>,
    gaps: Vec<&'c Gap<'a>>,
}

impl<'a, 'c> Waits<'a, 'c> {
    pub fn on(case: Case<'a, 'c>, group: &GroupId) -> Self {
        let placement = case.situation.placement;
        // A node group whose groups are not all known may turn out to carry any shared one.
        let may_carry = |name| {
            let unsure = placement.pools[name].state == PoolState::Creating;
            placement.pools_on(group).contains(name)
                || (unsure && placement.kind(group) == GroupKind::Shared)
        };
        let is_here = |gap: &&Gap<'a>| match &gap.extent {
            Extent::Pool => gap.pool.is_some_and(may_carry),
            Extent::Group(id) => id == group,
            Extent::Profile(profile, _) => profile.groups.contains(group),
        };
        let gaps = case.desired.gaps.iter().filter(is_here).collect();
        Self { case, whole_group: whole_group(case, group), gaps }
    }

    pub fn of(&self, removal: &Removal<'_>) -> Option<Wait> {
        if let Some(doubt) = self.case.doubt
            && !(doubt.spares_expired && removal.cause == Cause::Expired)
        {
            return Some(doubt.wait.clone());
        }
        if removal.rule.id.is_none() {
            let because = "this pass added it, and EC2 does not show it yet".into();
            return Some(Wait::new(Code::RemovalInDoubt, because, "run again"));
        }
        let is_stranded =
            self.case.situation.placement.kind(&removal.rule.group) == GroupKind::Other;
        if removal.cause.is_routine() {
            return None;
        }
        if removal.how == Leave::Unclaim {
            let unsettled = self.whole_group.clone().filter(|_| is_stranded);
            return unsettled.or_else(|| self.left_to_a_leaver(removal));
        }
        self.whole_group
            .clone()
            .or_else(|| self.old_nodes_as_peer(removal))
            .or_else(|| self.misspelt(removal))
            .or_else(|| self.unreplaced(removal))
    }

    /// A rule whose claims are all released is revoked, which is not what keeping it means.
    fn left_to_a_leaver(&self, removal: &Removal<'_>) -> Option<Wait> {
        let (tags, ours) = (&removal.rule.tags, self.case.situation.claim);
        let claims = Claims::read(tags, ours);
        let (other, _) = tags
            .iter()
            .filter(|(key, _)| *key != ours.as_str())
            .find_map(|(key, _)| ClaimKey::split(key))?;
        (claims.ours == Some(Claim::Wanted) && !claims.others_want_it).then(|| {
            let because =
                format!("owner `{other}` has left, and would revoke it once this claim is gone");
            Wait::new(
                Code::RemovalInDoubt,
                because,
                "run `release --keep-rules` as that owner first",
            )
        })
    }

    /// A new launch template can give a node group another group while old nodes carry the last.
    fn old_nodes_as_peer(&self, removal: &Removal<'_>) -> Option<Wait> {
        let Situation { config, snapshot, placement, .. } = self.case.situation;
        let peer = snapshot.groups.get(removal.rule.permission.peer.group()?)?;
        let mut node_groups = snapshot.cluster.node_groups.iter();
        let source = node_groups.find(|it| {
            let was_its = names_pool(config, peer, &it.name)
                || placement.attached(&it.name) == Some(&peer.id);
            it.phase == Phase::Updating && was_its && placement.kind(&peer.id) != GroupKind::Own
        })?;
        Some(updating(&source.name))
    }

    fn misspelt(&self, removal: &Removal<'_>) -> Option<Wait> {
        let live = &removal.rule.permission;
        let rule = self.case.desired.unmatched.iter().find(|rule| {
            rule.direction == live.direction
                && rule.traffic.iter().any(|it| it.overlaps(live.traffic))
        })?;
        let because = format!(
            "rule `{}` ({}) covers the same ports, and names a cluster or node group that was not found",
            rule.name, rule.origin
        );
        let wait = Wait::new(Code::RemovalInDoubt, because, "correct that name, or take it out");
        Some(Wait { needs_neighbours: self.case.situation.snapshot.awaits_neighbours(), ..wait })
    }

    /// While a wanted permission is missing, a rule that overlaps it may be what it replaces.
    fn unreplaced(&self, removal: &Removal<'_>) -> Option<Wait> {
        let permission = &removal.rule.permission;
        let gaps = self.gaps.iter().filter(|gap| gap.may_replace(permission));
        let mut names: Vec<_> = gaps.clone().map(|gap| format!("`{}`", gap.rule.name)).collect();
        if names.is_empty() {
            return None;
        }
        names.sort();
        names.dedup();
        let because =
            format!("rule {} covers the same ports and is not yet in place", text::list(names, 5));
        let wait = Wait::new(
            Code::ReplacementMissing,
            because,
            "settle what keeps that rule out; this follows by itself",
        );
        Some(Wait {
            for_room: gaps
                .clone()
                .all(|gap| gap.cause == desired::Cause::Full(removal.rule.group.clone())),
            ..wait
        })
    }
}

/// Until EKS has settled, there is no telling which nodes carry a group that is not one node
/// group's own.
fn whole_group(case: Case<'_, '_>, group: &GroupId) -> Option<Wait> {
    let (snapshot, placement) = (case.situation.snapshot, case.situation.placement);
    let is_own = matches!(placement.kind(group), GroupKind::Own | GroupKind::Attached);
    snapshot.cluster.node_groups.iter().find_map(|node_group| {
        let name = &node_group.name;
        match &placement.pools[name].state {
            PoolState::InDoubt { cause, .. }
                if !is_own || placement.pools_on(group).contains(name) =>
            {
                let because = format!("the groups of node group `{name}` are in doubt: {cause}");
                Some(Wait::new(Code::RemovalInDoubt, because, "settle that node group first"))
            }
            PoolState::Creating if placement.kind(group) == GroupKind::Other => {
                let because = format!("node group `{name}` is being created, and may carry it");
                Some(Wait::new(Code::RemovalInDoubt, because, "run again when it is active"))
            }
            _ if node_group.phase == Phase::Updating
                && (!is_own || placement.attached(name) == Some(group)) =>
            {
                Some(updating(name))
            }
            _ => None,
        }
    })
}

fn updating(name: &NodeGroupName) -> Wait {
    let because = format!("node group `{name}` is being updated, and its old nodes may need them");
    Wait::new(Code::NodeGroupUpdating, because, "nothing to do: they go when the update ends")
}
