//! Warnings about this owner's rules that a pass leaves in place, and that `release --stranded` removes.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Claim, Code, Existence, Finding, GroupId, GroupKind, LiveRule, TeamName, text};
use crate::place::{Placement, Situation};
use crate::topology::pool_at_zero;

pub fn warnings(situation: Situation<'_>, placement: &Placement<'_>) -> Vec<Finding> {
    // While some pool's groups are unknown, any group may turn out to be needed.
    if !situation.topology.is_whole() {
        return Vec::new();
    }
    [extra_copies(situation, placement), stranded(situation, placement, None)].concat()
}

pub fn of_a_team(
    situation: Situation<'_>,
    placement: &Placement<'_>,
    team: TeamName,
) -> Vec<Finding> {
    if situation.topology.is_whole() {
        stranded(situation, placement, Some(team))
    } else {
        Vec::new()
    }
}

fn extra_copies(situation: Situation<'_>, placement: &Placement<'_>) -> Vec<Finding> {
    let Situation { snapshot, topology, .. } = situation;
    let mut copies: BTreeMap<_, Vec<&LiveRule>> = BTreeMap::new();
    for (group, permission, wanted) in
        placement.all().filter(|(.., it)| it.is_extra && it.want.claim().is_some())
    {
        if let Some((rule, live)) = wanted.copy_of.zip(snapshot.rule(group, permission)) {
            copies.entry((group, &rule.name)).or_default().push(live);
        }
    }
    let warning = |((group, name), rules): ((&GroupId, _), Vec<&LiveRule>)| {
        // A copy is extra for the group that it is on, or for the one that it admits.
        let peers = rules.iter().filter_map(|rule| rule.permission.peer.group());
        let is_too_wide =
            |id: &&GroupId| matches!(topology.kind(id), GroupKind::Shared | GroupKind::Attached);
        let groups: BTreeSet<_> = peers.chain([group]).filter(is_too_wide).collect();
        let carriers =
            groups.iter().map(|id| format!("; {id} is carried by {}", situation.machines_on(id)));
        let message = format!(
            "{group} has {} that no node needs, left from an earlier placement of rule `{name}`{}",
            text::count(rules.len(), "rule"),
            carriers.collect::<String>(),
        );
        let fix =
            "unless some other machine relies on that, `nodegate release --stranded` removes it";
        Finding::new(Code::ExtraCopy, message)
            .fix(fix)
            .on(group)
            .of(topology.pools_on(group))
            .listing(rules)
    };
    copies.into_iter().map(warning).collect()
}

fn stranded(
    situation: Situation<'_>,
    placement: &Placement<'_>,
    only: Option<TeamName>,
) -> Vec<Finding> {
    let Situation { config, snapshot, topology, .. } = situation;
    let is_for_a_pool_at_zero =
        |id| snapshot.groups.get(id).is_some_and(|it| pool_at_zero(config, topology, it).is_some());
    let is_stranded = |rule: &&LiveRule| {
        situation.claims(rule).standing().any(|(source, claim)| {
            claim != Claim::Unknown
                && (only.is_none() || source.team() == only)
                && placement.is_stranded(situation, rule, source)
        })
    };
    let mut warnings = Vec::new();
    for (group, rules) in snapshot
        .rules
        .iter()
        .filter(|(id, _)| !topology.being_deleted.contains_key(*id) && !is_for_a_pool_at_zero(*id))
    {
        let ours: Vec<_> = rules.iter().filter(is_stranded).collect();
        if !ours.is_empty() {
            let message = format!(
                "{group} still has {} that this owner added, but nodegate no longer manages that group",
                text::count(ours.len(), "rule")
            );
            warnings.push(
                Finding::new(Code::Stranded, message)
                    .fix(how_to_release(situation, group))
                    .on(group)
                    .for_team(only)
                    .listing(ours),
            );
        }
    }
    warnings
}

fn how_to_release(situation: Situation<'_>, group: &GroupId) -> String {
    let Situation { snapshot, topology, .. } = situation;
    let cluster = &snapshot.cluster;
    let machines = snapshot.seen_machines().filter(|it| it.groups().any(|id| id == group));
    let nodes = machines.filter_map(|it| Some(&it.node_of.as_ref()?.1));
    let losers: BTreeSet<_> =
        nodes.chain(topology.pools_on(group)).map(|name| format!("`{name}`")).collect();
    let (caution, flag) =
        if cluster.existence == Existence::Unselected && snapshot.listed.contains(&cluster.name) {
            (
                "unless another file of this owner manages that cluster, ",
                format!(" --cluster {}", cluster.name),
            )
        } else {
            ("", String::new())
        };
    let command = format!("{caution}`nodegate release --stranded{flag}` removes them");
    if losers.is_empty() {
        return command;
    }
    format!(
        "{command}, but the nodes of {} still carry the group, and would lose what these rules allow",
        text::list(&losers, 5)
    )
}
