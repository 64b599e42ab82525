//! The ports of a cluster's webhooks are lifelines too. While they cannot be read, any TCP port may be one.

use std::collections::BTreeMap;

use super::cut::Cuts;
use super::flow::Flow;
use super::profiles::Profile;
use super::{each_cluster, is_switched_on};
use crate::config::Config;
use crate::model::{ClusterName, Direction, Peer, Permission, Source, Traffic, Webhook, Webhooks};
use crate::place::Situation;
use crate::plan::diff::removals::{Cause, Removal};
use crate::plan::guard::traffic_diff::{Sides, TrafficDiff};
use crate::plan::guard::{Case, Hold, Wait, waiting};
use crate::reach::webhooks::Hosts;
use crate::reach::{End, Packets, Role, Surroundings};

/// Whether a rule like this could carry a webhook's traffic, and is guarded.
pub fn could_carry_a_webhook(config: &Config, permission: &Permission) -> bool {
    config.kubernetes.is_some()
        && is_switched_on(&config.limits, permission.direction)
        && permission.traffic.overlaps(Traffic::ALL_TCP)
}

pub(super) fn was_opened_for_a_webhook(situation: Situation<'_>, removal: &Removal<'_>) -> bool {
    removal.ends_claim_of(situation, Source::Webhooks)
}

/// Selects the removals to hold, among those that end some traffic.
type Counts<'f> = &'f dyn Fn(&Removal<'_>) -> bool;

/// Adds what the diff's candidates would end of one cluster's webhooks to the cuts of their groups.
pub(super) fn judge<'a>(
    situation: Situation<'a>,
    (cluster, around, profiles): (&ClusterName, &Surroundings, &[Profile]),
    diff: &TrafficDiff<'a>,
    cuts: &mut Cuts<'a>,
) {
    let mut judge = |flow: Flow<'_>, counts: Counts<'_>, identity: &str, in_words: &str| {
        if !diff.candidates.iter().any(|it| flow.on.overlaps(it.live.permission.traffic)) {
            return;
        }
        for (sender, receiver, loss) in flow.losses(situation, diff, &around.families) {
            for cause in loss.causes.into_iter().filter(|removal| counts(removal)) {
                let cut = cuts.entry(&cause.live.group).or_default();
                cut.add(situation, cause, sender, receiver, &loss.packets);
                cut.add_webhook(identity, in_words);
            }
        }
    };
    let Situation { config, snapshot, .. } = situation;
    let is_here = *cluster == snapshot.cluster.name;
    let Some(Webhooks { list, undecoded }) = situation.webhooks_of(cluster) else {
        if is_here && snapshot.cluster.is_running() {
            let in_words = "this closes a port that was opened for a webhook, which may still need it: the `kubernetes` key no longer covers this cluster";
            let counts = |removal: &Removal<'_>| was_opened_for_a_webhook(situation, removal);
            judge(on_an_unknown_port(profiles), &counts, "unread", in_words);
        }
        return;
    };
    // `webhooks: open` itself keeps what it has opened for a webhook whose port has become unknown. So a port
    // that it gives up cannot be that webhook's.
    let may_be_its_port = |removal: &Removal<'_>| {
        let is_given_up = removal.source == Source::Webhooks && removal.cause == Cause::Undeclared;
        !(is_given_up && is_here && config.opens_webhooks().is_some())
    };
    for webhook in list {
        let (hosts, service) = (Hosts::of(webhook, around), webhook.service.to_string());
        match &webhook.ports {
            Ok(ports) => {
                let ports = ports.iter().copied().map(Traffic::tcp).collect();
                let flow =
                    from_the_control_plane(profiles, ports, |role, end| hosts.include(role, end));
                judge(flow, &|_| true, &service, &format!("this would break {webhook}"));
            }
            Err(why) => {
                let in_words = format!("this may break {webhook}, whose port is unknown: {why}");
                let flow = if why.may_be_in_use() {
                    on_an_unknown_port(profiles)
                } else {
                    by_group(profiles)
                };
                judge(flow, &may_be_its_port, &service, &in_words);
            }
        }
    }
    for object in undecoded {
        let in_words = format!("this may break a webhook: {object}");
        judge(on_an_unknown_port(profiles), &may_be_its_port, &object.name, &in_words);
    }
}

fn from_the_control_plane(
    profiles: &[Profile],
    on: Packets,
    to: impl Fn(&Role, &End) -> bool,
) -> Flow<'_> {
    Flow {
        senders: profiles.iter().filter(|it| it.role == Role::ControlPlane).collect(),
        receivers: profiles.iter().filter(|it| to(&it.role, &it.end)).collect(),
        on,
        through: |_, _| true,
        sides: Sides::Both,
    }
}

/// A webhook can be without pods for months. So that it does not hold every edit for that long, rules from public
/// networks do not count, and nor do those for SSH that go by address.
fn on_an_unknown_port(profiles: &[Profile]) -> Flow<'_> {
    let through = |rule: &Permission, _: &Role| match rule.peer {
        _ if rule.direction == Direction::Egress => true,
        Peer::Network(network) if network.is_public() => false,
        Peer::Network(_) | Peer::PrefixList(_) => rule.traffic != Traffic::tcp(22),
        Peer::Group(_) => true,
    };
    Flow {
        through,
        ..from_the_control_plane(profiles, Traffic::ALL_TCP.into(), |role, _| role.is_nodes())
    }
}

/// For a webhook whose Service is missing. It may come back, but more often it has been left behind by an uninstall.
/// So only rules that admit the control plane by its group count.
fn by_group(profiles: &[Profile]) -> Flow<'_> {
    let through = |rule: &Permission, _: &Role| {
        rule.direction == Direction::Egress || rule.peer.group().is_some()
    };
    Flow { through, ..on_an_unknown_port(profiles) }
}

/// The removals that end TCP from the control plane to the nodes or pods of a cluster whose webhooks are unread.
pub fn unread<'a>(case: &Case<'a, '_>, going: &[Removal<'a>]) -> Vec<Hold<'a>> {
    let situation = case.situation;
    // A grant must be able to end during an outage, and a reference to an unused group carries nothing.
    let may_wait = |it: &Removal<'a>| {
        !matches!(it.cause, Cause::GrantEnded | Cause::PeerDeleted)
            && could_carry_a_webhook(situation.config, &it.live.permission)
    };
    let diffs: Vec<_> = TrafficDiff::in_turn(case, going, may_wait, |_| false).collect();
    let mut held = BTreeMap::new();
    let is_unread = |cluster: &ClusterName| situation.why_webhooks_are_unread(cluster).is_some();
    each_cluster(situation, &diffs, is_unread, |cluster, around, profiles| {
        let flow = from_the_control_plane(profiles, Traffic::ALL_TCP.into(), |role, _| {
            role.is_a_machine()
        });
        let losses = diffs.iter().flat_map(|diff| flow.losses(situation, diff, &around.families));
        held.extend(losses.flat_map(|(.., loss)| loss.causes).map(|cause| (cause.key(), cluster)));
    });
    waiting(going, |removal| {
        let why = situation.why_webhooks_are_unread(held.get(&removal.key())?)?;
        let because = format!("it lets the control plane reach nodes, and {why}");
        Some(Wait::in_doubt(
            because,
            "fix the cause of `kubernetes_unread`; the removal then goes ahead",
        ))
    })
}

/// Whether a rule covers a webhook's known port, or has one of the control plane's groups as its peer.
pub fn may_rely_on(situation: Situation<'_>, permission: &Permission) -> bool {
    let cluster = &situation.snapshot.cluster;
    let mut ports = situation
        .webhooks_of(&cluster.name)
        .into_iter()
        .flat_map(|it| &it.list)
        .flat_map(Webhook::known_ports);
    let names_the_control_plane =
        cluster.control_plane().any(|id| permission.peer.group() == Some(id));
    could_carry_a_webhook(situation.config, permission)
        && (names_the_control_plane
            || ports.any(|port| permission.traffic.covers(Traffic::tcp(port))))
}
