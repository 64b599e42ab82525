//! The end of a history, when a whole cycle of passes has changed nothing.

use nodegate::model::{Code, Finding};
use nodegate::report::Report;

use super::super::declared::{DeclaredRule, Peer, Typo, matches};
use super::super::pass::{Attempt, Pass};
use super::super::stage::Stage;
use super::super::time;
use super::allowances::{self, World};
use super::machines::{self, Connection, Machine, PACKETS, Reader};
use super::{Verdict, claims, enforcing, objects, opening, require, teams};
use crate::sim::{Group, Permission, Rule};

/// `last_pass` is the report of `pass`, and `status` was run after it.
pub fn the_end(stage: &Stage, pass: &Pass, last_pass: &Report, status: &Report) -> Verdict {
    require!(!last_pass.changed(), "settling: it reports a change and made none");
    for attempt in &pass.writes {
        require!(
            allowances::is_a_lasting_refusal(attempt) && !last_pass.findings.is_ok(),
            "settling: a second pass tries to {}",
            attempt.write
        );
    }
    let world = World { aws: stage.aws.now(), now: time(stage.clock) };
    let whole = objects::with_implied_rules(&pass.declared, world.aws);
    let reader = Reader { aws: world.aws, declared: &whole, now: world.now };
    let mut well_spelt = whole.clone();
    well_spelt.rules.retain(|_, rule| rule.typo.is_none());
    all_that_is_declared_passes(&Reader { declared: &well_spelt, ..reader }, last_pass)?;
    each_webhook_is_reached_or_reported(&reader, last_pass)?;
    enforcing::the_end(pass, &world, last_pass)?;
    let mut cases = teams::the_end(&reader, last_pass)?;

    let applied = stage.first_applies.without_limits(pass, &world)?;
    let machines = machines::running_or_to_come(world.aws, &pass.declared);
    for group in
        world.aws.groups.values().filter(|group| machines.iter().any(|it| it.carries(&group.id)))
    {
        for rule in &group.rules {
            for claim @ (key, _) in
                claims::standing(rule, world.now).filter(|(_, value)| *value != "2")
            {
                let Some(cluster) =
                    pass.declared.cluster_claimed_by(key).filter(|it| !pass.declared.is_paused(it))
                else {
                    continue;
                };
                let is_accounted_for =
                    opening::has_it(&applied, &pass.declared, &group.id, &rule.permission, claim)
                        || is_a_declared_copy(
                            &reader,
                            &machines,
                            (cluster, key),
                            (group, &rule.permission),
                        )
                        || (key.contains("/webhooks/")
                            && has_an_unknown_port(&reader, cluster, last_pass))
                        || waits_for_a_name(pass, last_pass, &rule.permission)
                        || [last_pass, status]
                            .iter()
                            .any(|report| is_reported(report, group, rule));
                require!(
                    is_accounted_for,
                    "settling: `{}` is still on {}, without a word",
                    rule.permission,
                    group.id
                );
            }
        }
    }
    cases.extend(last_pass.findings.is_ok().then_some("all is in place at the end"));
    Ok(cases)
}

/// What was opened for such a webhook stays.
fn has_an_unknown_port(reader: &Reader, cluster: &str, report: &Report) -> bool {
    objects::webhooks(reader.declared, &reader.aws.clusters[cluster])
        .iter()
        .any(|(_, port)| port.is_none())
        && report.findings.warnings.iter().any(|it| it.code == Code::WebhookPortUnknown)
}

fn each_webhook_is_reached_or_reported(reader: &Reader, report: &Report) -> Verdict {
    let machines = machines::running(reader.aws);
    let is_ipv6 = !reader.aws.ipv6_vpcs.is_empty();
    for cluster in reader.aws.clusters.values().filter(|it| !reader.declared.is_paused(&it.name)) {
        let in_use = || machines.iter().filter(|it| it.host.address.is_ipv6() == is_ipv6);
        let senders = in_use().filter(|it| it.control_plane_of.as_ref() == Some(&cluster.name));
        let has_pool = |(its, pool): &(String, String)| {
            *its == cluster.name
                && cluster.node_groups.get(pool).is_none_or(|it| it.status == "ACTIVE")
        };
        let nodes: Vec<_> = in_use().filter(|it| it.pool.as_ref().is_some_and(has_pool)).collect();
        for (name, port) in objects::webhooks(reader.declared, cluster) {
            let Some(port) = port else { continue };
            let is_blocked = |from: &Machine| {
                nodes.iter().any(|to| !reader.aws.passes(&from.host, &to.host, ("tcp", port)))
            };
            let mut warnings =
                report.findings.warnings.iter().filter(|it| it.code == Code::WebhookBlocked);
            require!(
                !senders.clone().any(is_blocked)
                    || warnings.any(|it| it.message.contains(&format!("`{name}`"))),
                "settling: the webhook {name} of {} is blocked, without a word",
                cluster.name
            );
        }
    }
    Ok(Vec::new())
}

/// A misspelt `except` takes nothing away from the pool that was meant, and is an error.
fn waits_for_a_name(pass: &Pass, report: &Report, permission: &Permission) -> bool {
    let mut rules = pass.declared.rules.values();
    rules.any(|rule| rule.typo == Some(Typo::Except) && rule.has_traffic_of(permission))
        && report.findings.errors.iter().any(|it| it.code == Code::UnknownNodeGroup)
}

/// The writes of a last cycle that still had some.
pub fn endless_writes(writes: &[Attempt]) -> Verdict {
    let applied = writes.iter().filter(|attempt| attempt.applied.is_some());
    let applied: Vec<_> = applied.map(|attempt| attempt.write.to_string()).collect();
    require!(
        allowances::is_a_fight_over_an_empty_group(writes),
        "settling: the passes never stop: {applied:?}"
    );
    Ok(vec!["two owners fight over a group whose every rule is refused"])
}

fn all_that_is_declared_passes(reader: &Reader, report: &Report) -> Verdict {
    each_blocked(reader, |connection, cluster| {
        let mut findings = report.findings.weighed().map(|(_, finding)| finding);
        require!(
            findings.any(|it| explains(it, cluster, connection)),
            "settling: {connection} is declared, does not pass, and has no finding"
        );
        Ok(Vec::new())
    })
}

/// Checks each sample packet that is declared and does not pass, with the cluster that declares it.
pub fn each_blocked(reader: &Reader, check: impl Fn(&Connection, &str) -> Verdict) -> Verdict {
    let machines = machines::running(reader.aws);
    for (rule, cluster) in reader.rules() {
        let traffic = rule.permission("0.0.0.0/0");
        for at in machines.iter().filter(|machine| reader.selects(rule, cluster, machine)) {
            let others = machines
                .iter()
                .filter(|other| other.host.address.is_ipv6() == at.host.address.is_ipv6());
            let packets = || {
                PACKETS.into_iter().filter(|packet| {
                    traffic.matches(*packet) && (packet.0 != "icmp" || at.host.address.is_ipv4())
                })
            };
            for connection in others.flat_map(|other| {
                packets().map(move |packet| Connection {
                    at,
                    egress: traffic.egress,
                    other,
                    packet,
                })
            }) {
                if !connection.is_allowed(reader.aws)
                    && let Some(cluster) = reader.declares(&connection)
                {
                    check(&connection, cluster)?;
                }
            }
        }
    }
    Ok(Vec::new())
}

/// Whether a finding says that some rule is not in place, for one of the connection's ends.
fn explains(finding: &Finding, cluster: &str, connection: &Connection) -> bool {
    let codes = [
        "no_group",
        "group_missing",
        "no_consent",
        "peer_unresolved",
        "policy_violation",
        "opens_api_server",
        "interface_full",
        "out_of_bounds",
        "paused",
        "not_written",
        "group_full",
        "rule_refused",
        "attached_group_left",
    ];
    let concerns = |machine: &Machine| {
        let is_named = machine
            .pool
            .as_ref()
            .is_some_and(|(_, pool)| finding.node_groups.iter().any(|it| it.as_str() == pool));
        is_named || finding.group.as_ref().is_some_and(|group| machine.carries(&group.to_string()))
    };
    let is_about_all = finding.node_groups.is_empty() && finding.group.is_none();
    codes.contains(&finding.code.as_str())
        && finding.cluster.as_ref().is_some_and(|it| it.as_str() == cluster)
        && (is_about_all || concerns(connection.at) || concerns(connection.other))
}

/// A current rule has the same traffic, for a machine that carries the group and from a machine that
/// the peer takes in. Others may be on either only if the rule allows that.
fn is_a_declared_copy(
    reader: &Reader,
    machines: &[Machine],
    (cluster, key): (&str, &str),
    (group, permission): (&Group, &Permission),
) -> bool {
    let carriers =
        |id: &str| machines.iter().filter(|machine| machine.carries(id)).collect::<Vec<_>>();
    let may_be_at_zero = |pattern: &str| pattern.contains('/');
    let holds = |rule: &DeclaredRule| {
        let is_selected = |machine: &&Machine| reader.selects(rule, cluster, machine);
        let on_it = carriers(&group.id);
        match &rule.node_group {
            None => reader.named_group(rule, cluster) == Some(&group.id),
            Some(_) if rule.is_for_all() => true,
            Some(pattern) if rule.allow_shared => {
                on_it.iter().any(is_selected) || may_be_at_zero(pattern)
            }
            Some(_) => on_it.iter().all(is_selected),
        }
    };
    let admits = |rule: &DeclaredRule, peer: &Peer| match peer {
        Peer::Holder => permission.peer == group.id,
        Peer::NodeGroup(pattern) => {
            let is_named = |it: &&Machine| {
                reader.managed_pool(cluster, it).is_some_and(|pool| matches(pattern, pool))
            };
            let behind_it = carriers(&permission.peer);
            let may_share = rule.may_share_peers();
            permission.peer.starts_with("sg-")
                && (pattern == "all"
                    || behind_it.iter().all(is_named)
                    || (may_share && (behind_it.iter().any(is_named) || may_be_at_zero(pattern))))
        }
        _ => reader.fixed_peer(peer, cluster).as_ref() == Some(&permission.peer),
    };
    let mut rules = reader
        .rules()
        .filter(|(rule, applies_in)| *applies_in == cluster && rule.has_traffic_of(permission));
    let source = reader.declared.source_claiming(key);
    rules.any(|(rule, _)| {
        Some(&rule.source) == source.as_ref()
            && holds(rule)
            && rule.peers.iter().any(|peer| admits(rule, peer))
    })
}

/// A finding lists the rule, or says that its group or its peer reaches more than was meant.
fn is_reported(report: &Report, group: &Group, rule: &Rule) -> bool {
    report.findings.weighed().any(|(_, finding)| {
        let is_listed = finding
            .permissions
            .iter()
            .any(|held| held.rule_id.as_ref().is_some_and(|id| id.as_str() == rule.id));
        let is_on = |id: &str| finding.group.as_ref().is_some_and(|it| it.to_string() == id);
        is_listed
            || (finding.code == Code::ReachesMore
                && (is_on(&group.id) || is_on(&rule.permission.peer)))
            || (finding.code == Code::Paused && is_on(&group.id))
    })
}
