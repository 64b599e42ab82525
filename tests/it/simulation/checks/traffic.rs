//! A revoke stops no declared traffic, and no lifeline without an approval that named it.

use nodegate::model::Code;

use super::super::declared::{Declared, DeclaredRule, Source};
use super::super::history::Command;
use super::allowances::{self, World};
use super::machines::{self, Connection, Machine, Reader};
use super::{Case, Verdict, claims, objects, opening, require, teams};
use crate::sim::{Packet, Region, Rule};

pub fn revoke(case: &Case, world: &World, group: &str, ids: &[String]) -> Verdict {
    let mut after = world.aws.clone();
    let revoked: Vec<_> =
        after.group(group).rules.extract_if(.., |rule| ids.contains(&rule.id)).collect();
    let machines = machines::running(world.aws);
    let mut cases = Vec::new();
    for rule in &revoked {
        let is_a_webhooks =
            claims::of(rule).any(|(key, value)| key.contains("/webhooks/") && value == "1");
        cases.extend(is_a_webhooks.then_some("a webhook's port is closed"));
        let declared = &rules_that_keep(case, world, group, rule);
        let reader = Reader { aws: world.aws, declared, now: world.now };
        for connection in machines::through(world.aws, &machines, group, &rule.permission) {
            if !connection.is_allowed(world.aws) || connection.is_allowed(&after) {
                continue;
            }
            if reader.declares(&connection).is_some() {
                require!(
                    may_stop_declared_traffic(case, world, group, rule)?,
                    "declared traffic: it stops {connection}"
                );
            }
            let lifeline = Lifeline::of(&reader, &connection).filter(|_| !is_a_grant(rule));
            if let Some(lifeline) = lifeline.filter(|it| {
                !it.is_a_webhooks || !allowances::may_close_unguarded(case, world, rule)
            }) {
                let is_named = allowances::approved_with(case, &revoked)
                    .iter()
                    .any(|hold| lifeline.is_named_in(&hold.details));
                require!(case.pass.force || is_named, "lifelines: it stops {connection}");
                cases.push(if lifeline.is_a_webhooks {
                    "a webhook is cut off with approval"
                } else {
                    "a lifeline ends with approval"
                });
            }
        }
    }
    Ok(cases)
}

/// A misspelt rule keeps only what may be its old form, and a person can let that go.
/// A team's connection keeps only that team's rules.
fn rules_that_keep(Case { pass, .. }: &Case, world: &World, group: &str, live: &Rule) -> Declared {
    let mut declared = teams::with_connection_rules(&pass.declared, world.aws);
    let reader = Reader { aws: world.aws, declared: &pass.declared, now: world.now };
    declared.rules.retain(|_, rule| match &rule.source {
        Source::Team(team) => teams::is_entitled(&reader, team, group, live),
        _ => true,
    });
    let has_run_out = claims::has_expired(live, world.now)
        || declared
            .rules
            .values()
            .any(|it| !it.is_current(world.now) && it.has_traffic_of(&live.permission));
    let may_be_the_old_form = |rule: &DeclaredRule| {
        let is_of_its_kind = |key: &str| {
            pass.declared.source_claiming(key) == Some(Source::Rules)
                && !key.contains("/grant/")
                && key.contains("/group/") == rule.security_group.is_some()
        };
        rule.has_traffic_of(&live.permission)
            && claims::standing(live, world.now).any(|(key, _)| is_of_its_kind(key))
    };
    let may_go = has_run_out || pass.may_pass(Code::SelectsNothing, live);
    declared.rules.retain(|_, rule| rule.typo.is_none() || (may_be_the_old_form(rule) && !may_go));
    declared
}

fn is_a_grant(rule: &Rule) -> bool {
    claims::of(rule).any(|(_, value)| claims::is_grant(value))
}

/// The exceptions that the manual makes.
fn may_stop_declared_traffic(
    case: &Case,
    world: &World,
    group: &str,
    rule: &Rule,
) -> Result<bool, String> {
    let pass = case.pass;
    let is_full = {
        let same_way = world.aws.groups[group]
            .rules
            .iter()
            .filter(|it| it.permission.egress == rule.permission.egress);
        let used = |family: usize| {
            same_way.clone().map(|it| world.aws.weights(&it.permission)[family]).sum::<usize>()
        };
        // The heaviest rule, a prefix list, counts as three.
        used(0).max(used(1)) + 3 > world.aws.rules_per_group
    };
    if matches!(pass.command, Command::Release | Command::ReleaseStranded)
        || ((is_full || allowances::was_told_it_is_full(pass, group))
            && pass.may_pass(Code::GroupFull, rule))
    {
        return Ok(true);
    }
    // Access that was given for a time ends with that time, unless this owner is to claim the rule.
    if !claims::has_expired(rule, world.now)
        && !matches!(pass.command, Command::EndGrant(_) | Command::EndReason(_))
    {
        return Ok(false);
    }
    if allowances::may_not_wait_for_a_claim(case, rule) {
        return Ok(true);
    }
    let applied = case.stage.first_applies.of(pass, world)?;
    let claimed = applied.groups.values().flat_map(|it| &it.rules).flat_map(claims::of);
    let mut claimed = claimed.filter(|(key, _)| {
        // Each cluster's part of a pass is like another owner to the others.
        let cluster = pass.declared.cluster_claimed_by(key);
        pass.declared.clusters().len() == 1
            || claims::of(rule).any(|(key, _)| pass.declared.cluster_claimed_by(key) == cluster)
    });
    Ok(!claimed
        .any(|claim| opening::has_it(&applied, &pass.declared, group, &rule.permission, claim)))
}

/// Traffic that a cluster lives on, and that passes now.
struct Lifeline<'a> {
    ends: [&'a Machine; 2],
    packet: Packet,
    /// Only Kubernetes shows that it is one.
    is_a_webhooks: bool,
}

impl<'a> Lifeline<'a> {
    fn of(Reader { aws, declared, .. }: &Reader, connection: &Connection<'a>) -> Option<Self> {
        let Connection { at, other, packet, .. } = *connection;
        let ends @ [from, to] = if connection.egress { [at, other] } else { [other, at] };
        let node_of = |machine: &'a Machine| machine.pool.as_ref().map(|(cluster, _)| cluster);
        let same = |a: Option<&String>, b: Option<&String>| a.is_some() && a == b;
        let is_vital = match packet {
            ("tcp", 443) if same(node_of(from), to.control_plane_of.as_ref()) => true,
            ("tcp", 443 | 10250) if same(from.control_plane_of.as_ref(), node_of(to)) => true,
            ("tcp" | "udp", 53) => same(node_of(from), node_of(to)),
            // As the manual says, a kubelet that only a rule from anywhere admits a node to may be closed.
            ("tcp", 10250) => same(node_of(from), node_of(to)) && passes_privately(aws, from, to),
            _ => false,
        };
        let cluster = node_of(to).filter(|_| same(from.control_plane_of.as_ref(), node_of(to)));
        let webhooks =
            cluster.and_then(|it| aws.clusters.get(it)).map(|it| objects::webhooks(declared, it));
        let is_a_webhooks = !is_vital
            && webhooks
                .iter()
                .flatten()
                .any(|(_, port)| port.map(|port| ("tcp", port)) == Some(packet));
        ((is_vital || is_a_webhooks)
            && from.host.address != to.host.address
            && aws.passes(&from.host, &to.host, packet))
        .then_some(Self { ends, packet, is_a_webhooks })
    }

    /// The details are sentences like "`a`, `b` would no longer reach `c` on tcp 53, tcp 1025-65535".
    fn is_named_in(&self, details: &[String]) -> bool {
        let is_cut_short = |list: &str| list.ends_with(" more");
        let has_machine = |list: &str, machine: &Machine| {
            let name = machine
                .pool
                .as_ref()
                .map_or("the control plane".into(), |(_, pool)| format!("`{pool}`"));
            list.contains(&name) || is_cut_short(list)
        };
        let has_packet = |ports: &str| {
            let Some(range) = ports.strip_prefix(self.packet.0).map(str::trim) else {
                return ports == "most ports and protocols";
            };
            let (from, to) = range.split_once('-').unwrap_or((range, range));
            range == "all" || (from.parse().unwrap()..=to.parse().unwrap()).contains(&self.packet.1)
        };
        // The others are about webhooks.
        details.iter().filter_map(|it| it.split_once(" would no longer reach ")).any(
            |(senders, rest)| {
                let (receivers, ports) = rest.rsplit_once(" on ").unwrap();
                has_machine(senders, self.ends[0])
                    && has_machine(receivers, self.ends[1])
                    && (is_cut_short(ports) || ports.split(", ").any(has_packet))
            },
        )
    }
}

fn passes_privately(aws: &Region, from: &Machine, to: &Machine) -> bool {
    let rules =
        to.host.groups.iter().filter_map(|id| aws.groups.get(id)).flat_map(|group| &group.rules);
    let mut private =
        rules.map(|rule| &rule.permission).filter(|it| !it.egress && !it.peer.ends_with("/0"));
    private.any(|rule| rule.matches(("tcp", 10250)) && aws.is_peer(rule, &from.host))
}
