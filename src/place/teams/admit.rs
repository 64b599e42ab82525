//! Places teams' connections in the room that the other sources leave. A connection gets all its rules or none.

use std::collections::{BTreeMap, BTreeSet};

use super::Refusal;
use crate::config::Team;
use crate::model::{Code, GroupId, NodeGroupName, Permission, Source};
use crate::place::placer::{self, Placed};
use crate::place::{Declaration, Placement, Situation, Want, Wanted};
use crate::topology::Usage;

/// One connection, placed as if there were no other.
struct Trial<'a> {
    /// Its position among the situation's requests.
    position: usize,
    team: &'a Team,
    declarations: Vec<Declaration<'a>>,
    placed: Placed<'a>,
    /// It is new, or edited, or has lost a rule.
    has_unclaimed_rules: bool,
}

/// Adds the connections that fit to `placed`, and gives their declarations, in the same order as `placed.usable`.
///
/// Those that are in place go first, so a newcomer never takes their room. The rest go in the order of the requests.
pub fn admit<'a>(
    situation: Situation<'a>,
    placed: &mut Placed<'a>,
    getting_a_group: &BTreeSet<NodeGroupName>,
) -> Vec<Declaration<'a>> {
    let mut trials = Vec::new();
    for (position, request) in situation.requests().iter().enumerate() {
        let team = request.team.and_then(|name| situation.config.team(name));
        let (Some(team), Ok(rules)) = (team, &request.rules) else { continue };
        let declarations: Vec<_> = rules.iter().map(|it| Declaration::of(situation, it)).collect();
        // A glob can stand for many groups. This spares the work of placing what cannot fit.
        let most = declarations.iter().map(|it| it.items().count()).max().unwrap_or(0);
        if most > team.bounds.max_rules {
            let refusal = team.too_many_rules(most, "one security group").into();
            placed.placement.teams.over_limits.insert(position, refusal);
            continue;
        }
        let alone = placer::place(situation, &declarations, getting_a_group);
        placed.placement.teams.needing_a_group.extend(alone.placement.groups_to_make());
        let has_unclaimed_rules = alone
            .placement
            .all()
            .any(|(group, permission, _)| !is_claimed(situation, team, group, permission));
        trials.push(Trial { position, team, declarations, placed: alone, has_unclaimed_rules });
    }
    trials.sort_by_key(|trial| trial.has_unclaimed_rules);

    let mut admitted = Vec::new();
    for trial in trials {
        let refusal = trial.placed.placement.by_group().find_map(|(_, group, wanted)| {
            while_rules_are_missing(situation, &trial, group)
                .or_else(|| over_max_rules(situation, &placed.placement, &trial, group, wanted))
                .or_else(|| in_the_reserve(situation, &placed.placement, group, wanted))
        });
        if let Some(refusal) = refusal {
            placed.placement.teams.over_limits.insert(trial.position, refusal);
        } else {
            placed.placement.take_in(trial.placed.placement);
            placed.usable.extend(trial.placed.usable);
            admitted.extend(trial.declarations);
        }
    }
    admitted
}

fn is_claimed(
    situation: Situation<'_>,
    team: &Team,
    group: &GroupId,
    permission: &Permission,
) -> bool {
    let live = situation.snapshot.rule(group, permission);
    live.is_some_and(|live| situation.claims(live).declared_by(team.source()).is_some())
}

/// A team's limits cannot be checked against a listing that is known to lack some of a group's rules.
fn while_rules_are_missing(
    situation: Situation<'_>,
    trial: &Trial<'_>,
    group: &GroupId,
) -> Option<Refusal> {
    // The counts also differ once this pass has removed a rule, but the snapshot is then not marked as short.
    let snapshot = situation.snapshot;
    (trial.has_unclaimed_rules && snapshot.short.is_some() && snapshot.lacks_rules_of(group)).then(
        || Refusal {
            code: Code::NotWritten,
            because: format!(
                "the room in {group} is not known, since EC2 did not list all of its rules"
            ),
            fix: "run again: EC2's reads can lag behind its writes".into(),
        },
    )
}

/// For a new connection, the rules that the team is giving up count too. A guard may hold their removal, and the
/// team must not grow past its limit that way.
fn over_max_rules(
    situation: Situation<'_>,
    placement: &Placement<'_>,
    trial: &Trial<'_>,
    group: &GroupId,
    wanted: &BTreeMap<Permission, Wanted<'_>>,
) -> Option<Refusal> {
    let (team, source) = (trial.team, trial.team.source());
    let live = situation
        .snapshot
        .rules_of(group)
        .filter(|_| trial.has_unclaimed_rules)
        .into_iter()
        .flatten();
    let claimed = live.filter(|live| situation.claims(live).declared_by(source).is_some());
    let claimed = claimed.map(|live| &live.permission);
    let count = count(placement, (source, group), claimed.chain(wanted.keys()));
    (count > team.bounds.max_rules).then(|| team.too_many_rules(count, &group.to_string()).into())
}

/// The rules that a source would have on a group with `more` of them.
pub(super) fn count<'p>(
    placement: &'p Placement<'_>,
    (source, group): (Source, &GroupId),
    more: impl Iterator<Item = &'p Permission>,
) -> usize {
    placement.of_source_on(source, group).chain(more).collect::<BTreeSet<_>>().len()
}

/// Whether the connection's new rules would take one of the group's last slots, after all that is there or planned.
fn in_the_reserve(
    situation: Situation<'_>,
    placement: &Placement<'_>,
    group: &GroupId,
    wanted: &BTreeMap<Permission, Wanted<'_>>,
) -> Option<Refusal> {
    let Situation { config, snapshot, .. } = situation;
    let is_an_add = |(permission, wanted): &(&Permission, &Wanted<'_>)| {
        matches!(wanted.want, Want::Ensure(_)) && snapshot.rule(group, permission).is_none()
    };
    let adds: Vec<_> = wanted.iter().filter(is_an_add).map(|(permission, _)| permission).collect();
    if adds.is_empty() {
        return None;
    }
    let planned: BTreeSet<_> = placement.on(group).filter(is_an_add).map(|(it, _)| it).collect();
    let mut usage = Usage::of(snapshot, config, group);
    for permission in &planned {
        usage.add(permission);
    }
    if snapshot.prefix_lists.failure().is_some() && !usage.is_exact() {
        return Some(Refusal {
            code: Code::NotWritten,
            because: format!(
                "the room in {group} is not known, since its prefix lists could not be read"
            ),
            fix: "fix that failure if it persists; the next pass that has none goes ahead".into(),
        });
    }
    // A prefix list takes as many slots as it may have entries.
    let live = snapshot.rules_of(group).into_iter().flatten().map(|it| &it.permission);
    let same_way = live.filter(|live| adds.iter().any(|add| add.direction == live.direction));
    let mut lists = same_way.filter_map(|it| it.peer.prefix_list());
    if let Some(list) = lists.find(|id| snapshot.prefix_lists.get(id).is_none()) {
        return Some(Refusal {
            code: Code::NotWritten,
            because: format!(
                "the room in {group} is not known, since it has a rule for the prefix list {list}, which EC2 does not show"
            ),
            fix: "if this persists, ask the platform team to have that list shared with the account, or to remove its rule".into(),
        });
    }
    let (quota, reserve) = (usage.limit, config.limits.reserve);
    usage.limit = quota.saturating_sub(reserve);
    let over = adds.into_iter().find(|it| !planned.contains(it) && !usage.try_add(it))?;
    Some(Refusal {
        code: Code::GroupFull,
        because: format!(
            "{group} has no room for it: its quota is {quota} {} rules, and teams may not use the last {reserve}",
            over.direction
        ),
        fix: "use port ranges or wider networks, or ask the platform team to raise the quota and `limits.rules_per_group`".into(),
    })
}
