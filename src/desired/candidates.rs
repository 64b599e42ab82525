//! The groups that may take one rule for one node group.

use super::Situation;
use crate::config::Rule;
use crate::model::{GroupId, GroupKind, NodeGroupName, tag};

pub enum Candidates<'a> {
    /// The rule stays on whichever of `all` has it. A new one goes on one of `preferred`.
    Groups {
        all: Vec<&'a GroupId>,
        preferred: Vec<&'a GroupId>,
    },
    /// Through a group from nodegate, which may have to be made first.
    Attached(&'a GroupId),
    Nowhere,
}

pub fn candidates<'a>(
    situation: Situation<'a>,
    rule: &Rule,
    name: &NodeGroupName,
) -> Candidates<'a> {
    let Situation { config, snapshot, placement, .. } = situation;
    let own = placement.groups_of(name, GroupKind::Own);
    if !own.is_empty() {
        return Candidates::Groups { all: own.clone(), preferred: own };
    }

    let has_attached = config.attach && placement.attached(name).is_some();
    let shared = placement.groups_of(name, GroupKind::Shared);
    // A new node starts without an attached group, so rules for every node never move there.
    let may_share = rule.scope.is_cluster_wide() || (rule.allow_shared && !has_attached);
    if may_share && !shared.is_empty() {
        // The cluster security group comes last, as it also opens the control plane.
        let cluster_group = snapshot.cluster.security_group.as_ref();
        let mut preferred = shared.clone();
        preferred.retain(|group| shared.len() == 1 || Some(*group) != cluster_group);
        Candidates::Groups { all: shared, preferred }
    } else {
        placement.attachable(name).map_or(Candidates::Nowhere, Candidates::Attached)
    }
}

/// The ways to give a rule somewhere to go.
pub fn ways_out(situation: Situation<'_>, names: &[&NodeGroupName]) -> String {
    let shares = |name| !situation.placement.groups_of(name, GroupKind::Shared).is_empty();
    let sharing = if names.iter().all(|name| shares(name)) {
        "set `allow_shared: true` on the rule, which opens it on every machine that carries the shared group".into()
    } else {
        format!(
            "tag a group that the cluster's nodes share with {}={}",
            tag::CLUSTER,
            situation.snapshot.cluster.name
        )
    };
    let name = if let [name] = names { name.as_str() } else { "NAME" };
    format!(
        "set `attach: true`, and nodegate gives the node group a group; or tag a group that only it \
         carries with {}={name}; or {sharing}",
        tag::NODE_GROUP
    )
}
