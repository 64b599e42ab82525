//! Makes the rules for `webhooks: open`. They are ordinary rules, for the ports of a cluster's webhooks.
//!
//! Each port has two rules: ingress on all nodes from the control plane, and the control plane's egress to them.
//! Their description names the Services behind the port, and the objects that call them. If a Service's port later
//! becomes unknown, or an object cannot be decoded, that description shows which port to keep. Other ports still close.

use std::collections::{BTreeMap, BTreeSet};

use super::{Placement, Situation};
use crate::config::{
    DeclaredPeer, Kubernetes, NamedGroup, Pattern, PeerSpec, Rule, Scope, sanitize_description,
};
use crate::model::{
    Claim, Direction, Family, LiveRule, Origin, Permission, Source, Traffic, Webhooks,
};
use crate::reach::{Fit, Role, webhooks};

/// It is stored in AWS, and read back by [`names_in`].
const DESCRIPTION: &str = "Kubernetes webhooks: ";

pub fn rules(situation: Situation<'_>) -> Vec<Rule> {
    let webhooks = situation.webhooks_of(&situation.snapshot.cluster.name);
    let Some((origin, webhooks)) = situation.config.opens_webhooks().zip(webhooks) else {
        return Vec::new();
    };
    let mut rules = Vec::new();
    for (port, names) in names_by_port(situation, webhooks) {
        let description = describe(&names);
        rules.extend(Direction::BOTH.map(|direction| rule(origin, direction, port, &description)));
    }
    rules
}

fn names_by_port(situation: Situation<'_>, webhooks: &Webhooks) -> BTreeMap<u16, BTreeSet<String>> {
    let mut by_port: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for webhook in &webhooks.list {
        for port in webhook.known_ports() {
            let names = by_port.entry(port).or_default();
            names.insert(webhook.service.to_string());
            names.extend(webhook.callers.iter().map(|caller| caller.object().into()));
        }
    }
    // A name whose port is unknown stays in the description, so that the port stays open when the other names go.
    let unknown = webhooks.names_with_unknown_ports();
    for live in claimed(situation).filter(|_| !unknown.is_empty()) {
        let is_its_port = |(port, _): &(&u16, _)| live.permission.traffic == Traffic::tcp(**port);
        if let Some((_, names)) = by_port.iter_mut().find(is_its_port) {
            names.extend(
                names_in(situation, live).map_or(unknown.clone(), |named| &named & &unknown),
            );
        }
    }
    by_port
}

fn rule(origin: &Origin, direction: Direction, port: u16, description: &str) -> Rule {
    let (suffix, scope, peer) = match direction {
        Direction::Ingress => ("", Scope::default(), PeerSpec::ControlPlane),
        Direction::Egress => (
            "/egress",
            Scope { groups: vec![NamedGroup::Cluster], ..Scope::default() },
            PeerSpec::NodeGroup { pattern: Pattern::new("*", None), is_all: true },
        ),
    };
    Rule {
        name: format!("{}{port}{suffix}", Kubernetes::RULE_PREFIX).into(),
        origin: origin.clone(),
        scope,
        direction,
        traffic: vec![Traffic::tcp(port)],
        peers: vec![DeclaredPeer { spec: peer, via: [].into(), origin: origin.clone() }],
        description: Some(description.into()),
        allow_shared: false,
        adopt: false,
        expires: None,
        source: Source::Webhooks,
    }
}

fn describe(names: &BTreeSet<String>) -> String {
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let description = format!("{DESCRIPTION}{}", names.join(", "));
    // If EC2 would not take the names as they are, or not that many, they could not be read back.
    if sanitize_description(&description) == description {
        return description;
    }
    "Kubernetes webhooks".into()
}

/// `None` if the rule may be any webhook's: the names did not fit, or it has another rule's description. Also if
/// another owner or cluster claims it too, since nobody then updates its description.
fn names_in(situation: Situation<'_>, live: &LiveRule) -> Option<BTreeSet<String>> {
    let ours = situation.key(Source::Webhooks);
    if live
        .tags
        .claims()
        .any(|(claimant, claim)| claim == Claim::Permanent && claimant.key != ours.as_str())
    {
        return None;
    }
    let names = live.description.as_deref()?.strip_prefix(DESCRIPTION)?;
    Some(names.split(", ").map(Into::into).collect())
}

/// The live rules on which this source's claim stands.
fn claimed(situation: Situation<'_>) -> impl Iterator<Item = &LiveRule> {
    let key = situation.key(Source::Webhooks);
    situation.live_rules().filter(move |live| live.tags.claim(&key) == Some(Claim::Permanent))
}

/// Keeps what was opened for webhooks whose ports are unknown now. That is all of them if the cluster is unread.
pub fn keep<'a>(situation: Situation<'a>, placement: &mut Placement<'a>) {
    let Situation { config, snapshot, .. } = situation;
    if config.opens_webhooks().is_none() {
        return;
    }
    let here = &snapshot.cluster.name;
    let unknown =
        situation.webhooks_of(here).map(Webhooks::names_with_unknown_ports).unwrap_or_default();
    let may_be_needed = |live: &&LiveRule| {
        if unknown.is_empty() {
            return situation.why_webhooks_are_unread(here).is_some();
        }
        // A port that is known is placed in the ordinary way.
        !situation.webhook_rules().iter().any(|rule| rule.overlaps(&live.permission))
            && names_in(situation, live).is_none_or(|named| !named.is_disjoint(&unknown))
    };
    for live in claimed(situation).filter(may_be_needed) {
        placement.keep(situation, Source::Webhooks, live, Claim::Permanent);
    }
}

/// The egress rules that are needed, given the placement of all the other rules.
///
/// Most control planes may send anywhere. A rule for each port and each group of nodes would only use up the
/// cluster security group's quota, so it is left out where a permanent rule already allows it.
pub fn needed_egress<'a>(situation: Situation<'a>, placement: &Placement<'a>) -> Vec<&'a Rule> {
    let Situation { config, snapshot, .. } = situation;
    let mut rules: Vec<_> =
        situation.webhook_rules().iter().filter(|it| it.direction == Direction::Egress).collect();
    if rules.is_empty() {
        return rules;
    }
    let lasting = lasting_egress(situation, placement);
    let parties = situation.surroundings().parties.iter();
    let nodes = parties
        .filter(|it| matches!(&it.role, Role::Nodes(Some(pool)) if config.manages(pool.kind())));
    rules.retain(|rule| {
        nodes.clone().any(|party| {
            let is_allowed = |family| {
                lasting.iter().filter(|egress| rule.overlaps(egress)).any(|egress| {
                    party.end.fit(&egress.peer, family, &snapshot.prefix_lists) == Some(Fit::Whole)
                })
            };
            // The nodes of an IPv6 cluster have IPv4 addresses too.
            !is_allowed(Family::V4) || !is_allowed(webhooks::family(snapshot, &party.end))
        })
    });
    rules
}

/// What the control plane's groups will go on allowing without this source, to networks and to groups.
fn lasting_egress<'p>(
    situation: Situation<'p>,
    placement: &'p Placement<'_>,
) -> Vec<&'p Permission> {
    let Situation { config, snapshot, .. } = situation;
    let exclusive = &config.exclusive;
    let is_locked_down =
        exclusive.egress && exclusive.shared && situation.applies_here(&exclusive.scope);
    let is_someone_elses_for_good = |live: &&LiveRule| {
        if !live.is_claimed() {
            // Exclusive mode spares a rule whose peer is one of the cluster's groups.
            return !is_locked_down || live.permission.peer.group().is_some();
        }
        // Two owners that both open webhooks must not each rely on the other.
        live.tags.claims().any(|(claimant, claim)| {
            claim == Claim::Permanent
                && claimant.owner != config.owner.as_str()
                && claimant.source != Some(Source::Webhooks)
        })
    };
    let mut lasting = Vec::new();
    for group in snapshot.cluster.control_plane() {
        let declared = placement.on(group).filter(|(_, wanted)| {
            // A team can drop its rule at any time.
            let lasts = |rule: &&Rule| {
                !matches!(rule.source, Source::Webhooks | Source::Team(_)) && rule.expires.is_none()
            };
            wanted.rules.iter().any(lasts)
        });
        lasting.extend(declared.map(|(permission, _)| permission));
        let live = snapshot.rules_of(group).into_iter().flatten();
        lasting.extend(live.filter(is_someone_elses_for_good).map(|live| &live.permission));
    }
    // A prefix list's entries are read only for some plans, and the answer must not change with that.
    lasting.retain(|it| it.direction == Direction::Egress && it.peer.prefix_list().is_none());
    lasting
}
