//! Which groups may take a rule, for each profile of a pool. No live rule plays a part in this.
//!
//! A rule goes on the first of these that the profile has:
//!
//! 1. a group that is the pool's own;
//! 2. a shared group, if the rule is for all nodes. Also if it has `allow_shared`, and the pool has
//!    neither an own nor an attached group;
//! 3. the pool's attached group, with `attach`, if the pool has no own group.

use super::{Reason, Situation};
use crate::config::Rule;
use crate::model::{GroupId, GroupKind, NodeGroupName};
use crate::topology::{Obstacle, Pool, Profile, pools_named};

/// How far beyond its pools a rule may reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Breadth {
    /// Any other rule, also one for `all` that has `except` or `labels`.
    Narrow,
    AllowShared,
    AllNodes,
}

impl Breadth {
    pub fn of(rule: &Rule) -> Self {
        match (rule.scope.is_for_all_nodes(), rule.allow_shared) {
            (true, _) => Self::AllNodes,
            (false, true) => Self::AllowShared,
            (false, false) => Self::Narrow,
        }
    }
}

/// Where a rule may be, for one profile.
#[derive(Default)]
pub struct Slot<'a> {
    /// `None` for a named group, and for a pool that shows no group at all.
    pub profile: Option<&'a Profile>,
    /// A new rule goes on one of these. Exactly the same machines carry them all. There may be none.
    pub targets: Vec<&'a GroupId>,
    /// A copy that is already on one of these serves the profile too. They include the targets.
    pub usable: Vec<&'a GroupId>,
    /// Without the list of machines, the targets could be wrong.
    pub depends_on_machines: bool,
}

/// `gets_a_group` says that `attach` is about to make one for the pool. The error says why the pool's
/// nodes have nowhere for a new rule.
pub fn for_pool<'a>(
    situation: Situation<'a>,
    name: &'a NodeGroupName,
    breadth: Breadth,
    gets_a_group: bool,
) -> (Vec<Slot<'a>>, Option<Reason<'a>>) {
    let Situation { config, snapshot, topology, .. } = situation;
    let (pool, has_own) = (&topology.pools[name], topology.has_own_group(name));
    let (attachable, obstacle) = match group_to_attach(situation, name) {
        Ok(group) => (group, None),
        Err(obstacle) => (None, Some(obstacle)),
    };
    let has_attached = gets_a_group || (config.attach && topology.attached(name).is_some());
    let may_share = match breadth {
        // A new node starts without an attached group, so a rule for all nodes stays on a shared one.
        Breadth::AllNodes => true,
        Breadth::AllowShared => !has_own && !has_attached,
        Breadth::Narrow => false,
    };

    let slot = |profile: &'a Profile| {
        let of_kind = |kind| profile.groups.iter().filter(move |id| topology.kind(id) == kind);
        let mut slot = Slot {
            profile: Some(profile),
            targets: of_kind(GroupKind::Own).collect(),
            ..Slot::default()
        };
        if slot.targets.is_empty() && may_share {
            slot.targets = topology.best_shared(snapshot, profile);
            slot.usable.extend(of_kind(GroupKind::Shared));
        }
        if slot.targets.is_empty() && profile.takes_attached {
            slot.targets.extend(attachable);
        }
        slot.usable.extend(&slot.targets);
        if breadth != Breadth::AllNodes {
            // Another pool has come to carry this pool's own group. What is on it still serves.
            slot.usable.extend(
                of_kind(GroupKind::Shared).filter(|id| topology.is_meant_for_but_shared(id, name)),
            );
        }
        slot
    };
    let mut slots: Vec<_> = pool.profiles.iter().map(slot).collect();
    if slots.is_empty() {
        slots.push(Slot {
            targets: Vec::from_iter(attachable),
            usable: Vec::from_iter(attachable),
            ..Slot::default()
        });
    }

    let is_primary_interface =
        |slot: &Slot<'_>| slot.profile.is_none_or(|profile| profile.is_primary);
    let has_no_group = !has_own
        && (slots.iter().any(|slot| slot.targets.is_empty() && is_primary_interface(slot))
            || slots.iter().all(|slot| slot.targets.is_empty()));
    for slot in slots.iter_mut().filter(|slot| slot.targets.is_empty() && !has_no_group) {
        // These interfaces can take no new rule, so they lose none that they have.
        let groups = slot.profile.into_iter().flat_map(|profile| &profile.groups);
        slot.usable = groups.filter(|id| topology.kind(id).takes_node_rules()).collect();
    }
    choose_targets(situation, &mut slots, breadth);
    let why_not =
        || obstacle.map_or(Reason::NoGroup, |obstacle| Reason::Unattachable(name, obstacle));
    (slots, has_no_group.then(why_not))
}

/// Whether every target is a group that is tagged for the pool, and that neither its nodes nor its node class have.
pub fn reach_no_node(name: &NodeGroupName, pool: &Pool, slots: &[Slot<'_>]) -> bool {
    let mut with_a_target = slots.iter().filter(|slot| !slot.targets.is_empty()).peekable();
    (pool.nodes > 0 || (pool.is_listed && name.kind().has_node_pools()))
        && with_a_target.peek().is_some()
        && with_a_target.all(|slot| slot.profile.is_some_and(|profile| profile.is_by_tags))
}

/// The group that `attach` has made, or would make, for a pool that has no own group.
fn group_to_attach<'a>(
    situation: Situation<'a>,
    name: &NodeGroupName,
) -> Result<Option<&'a GroupId>, Obstacle> {
    let Situation { snapshot, topology, .. } = situation;
    let group = topology.attachable(name).filter(|_| !topology.has_own_group(name));
    if group.is_some()
        && topology.attached(name).is_none()
        && let Some(obstacle) = Obstacle::for_pool(snapshot, name, &topology.pools[name])
    {
        return Err(obstacle);
    }
    Ok(group)
}

/// For the first node of a pool that does not exist yet.
pub fn for_future_nodes<'a>(situation: Situation<'a>, profile: &'a Profile) -> Slot<'a> {
    let Situation { snapshot, topology, .. } = situation;
    let usable =
        profile.groups.iter().filter(|id| topology.kind(id) == GroupKind::Shared).collect();
    let mut slots = [Slot {
        profile: Some(profile),
        targets: topology.best_shared(snapshot, profile),
        usable,
        depends_on_machines: false,
    }];
    choose_targets(situation, &mut slots, Breadth::AllNodes);
    let [slot] = slots;
    slot
}

pub fn for_named_group(group: &GroupId) -> Slot<'_> {
    Slot { targets: vec![group], usable: vec![group], ..Slot::default() }
}

/// Narrows each slot's targets to one group and those that are interchangeable with it. The slots with
/// the fewest go first, so that one copy serves as many profiles as it can.
fn choose_targets<'a>(situation: Situation<'a>, slots: &mut [Slot<'a>], breadth: Breadth) {
    let Situation { snapshot, topology, .. } = situation;
    let drawbacks = |id: &&'a GroupId| {
        let group = topology.groups.get(*id);
        let profiles = profiles_on(situation, id).count().cast_signed();
        // `allow_shared` should spill onto as few other pools as it can. Otherwise fewer copies are better.
        let spills = breadth == Breadth::AllowShared && topology.kind(id) == GroupKind::Shared;
        let names_another_cluster = snapshot.groups.get(*id).is_some_and(|it| {
            it.tags.clusters().any(|name| name != snapshot.cluster.name.as_str())
        });
        (
            group.is_some_and(|it| it.on_other_instances),
            names_another_cluster,
            if spills { profiles } else { -profiles },
            *id,
        )
    };
    slots.sort_by_key(|slot| (slot.targets.is_empty(), slot.targets.len()));
    let mut chosen: Vec<&GroupId> = Vec::new();
    for slot in slots {
        slot.depends_on_machines = depends_on_machines(situation, slot, breadth);
        let earlier = chosen.iter().copied().find(|id| slot.targets.contains(id));
        let best = match slot.targets[..] {
            [only] => Some(only),
            _ => earlier.or_else(|| slot.targets.iter().copied().min_by_key(drawbacks)),
        };
        if let Some(best) = best {
            slot.targets.retain(|id| *id == best || are_interchangeable(situation, best, id));
            chosen.push(best);
        }
    }
}

/// Whether the slot's targets could be wrong if the list of machines is missing. Call it before they are narrowed.
fn depends_on_machines(situation: Situation<'_>, slot: &Slot<'_>, breadth: Breadth) -> bool {
    let Situation { config, snapshot, topology, .. } = situation;
    // Only the machines show that no other pool carries a group.
    let must_spare_other_pools = breadth != Breadth::AllNodes;
    // Who else carries each group decides between them. The cluster security group comes last anyway.
    let groups = || slot.profile.into_iter().flat_map(|profile| &profile.groups);
    let candidates = groups().filter(|id| {
        topology.kind(id).takes_node_rules() && !snapshot.cluster.is_cluster_group(id)
    });
    // A group that is tagged for another pool is a candidate too, if an unseen node of that pool carries it.
    let is_for_another_pool = |id: &GroupId| {
        let mut pools =
            snapshot.groups.get(id).into_iter().flat_map(|group| pools_named(config, group));
        !topology.kind(id).takes_node_rules() && pools.next().is_some()
    };
    // An attached group is the last resort, and an unseen node may carry a better one.
    let is_attached =
        |id: &&GroupId| !matches!(topology.kind(id), GroupKind::Own | GroupKind::Shared);
    must_spare_other_pools
        || candidates.count() > 1
        || groups().any(is_for_another_pool)
        || slot.targets.iter().any(is_attached)
}

fn profiles_on<'a>(
    situation: Situation<'a>,
    group: &'a GroupId,
) -> impl Iterator<Item = &'a Profile> {
    let topology = situation.topology;
    let of_pools = topology.pools_on(group).iter().flat_map(|name| &topology.pools[name].profiles);
    of_pools.chain(topology.future.values()).filter(|profile| profile.groups.contains(group))
}

/// Whether every known machine, running or to come, carries both groups or neither.
fn are_interchangeable(situation: Situation<'_>, a: &GroupId, b: &GroupId) -> bool {
    let Situation { snapshot, topology, .. } = situation;
    let others = snapshot
        .seen_machines()
        .filter(|machine| machine.pool_in(&snapshot.cluster.name).is_none());
    let profiles =
        profiles_on(situation, a).chain(profiles_on(situation, b)).map(|profile| &profile.groups);
    let mut sets = profiles
        .chain(others.flat_map(|machine| &machine.interfaces).map(|interface| &interface.groups));
    topology.carriers_of(a).eq(topology.carriers_of(b))
        && sets.all(|groups| groups.contains(a) == groups.contains(b))
}

/// Why the pool's attached group is not yet on all the interfaces that it is expected to reach.
pub fn attachment<'a>(situation: Situation<'a>, name: &NodeGroupName) -> Option<Reason<'a>> {
    let Situation { snapshot, topology, .. } = situation;
    let Some((group, nodes)) = topology.attached(name).zip(snapshot.nodes_of(name)) else {
        return Some(Reason::Attaching);
    };
    if nodes.iter().filter_map(|node| node.primary()).any(|primary| !primary.groups.contains(group))
    {
        return Some(Reason::Attaching);
    }
    let just_attached = nodes.iter().filter(|node| snapshot.just_attached.contains(&node.id));
    just_attached
        .flat_map(|node| &node.interfaces)
        .any(|it| !it.groups.contains(group))
        .then_some(Reason::CniCopying)
}
