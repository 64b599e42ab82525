//! Warnings about webhooks that the control plane cannot reach, or whose ports are unknown.

use std::collections::BTreeSet;

use crate::model::{Code, Direction, Finding, Peer, Traffic, UnknownPort, Webhook, text};
use crate::place::suggest::{Selector, SuggestedPeer, Suggestions};
use crate::place::{Need, Situation};
use crate::reach::webhooks::{self, Gap};
use crate::reach::{Party, Role};

/// The VPC's interfaces are asked for only if an answer depends on them. They are the largest read that there is.
pub fn warnings(situation: Situation<'_>) -> Result<Vec<Finding>, Need> {
    let Situation { snapshot, topology, .. } = situation;
    let mut warnings = Vec::new();
    for webhook in situation.webhooks_of(&snapshot.cluster.name).into_iter().flat_map(|it| &it.list)
    {
        let around = situation.surroundings();
        let mut gaps = webhooks::gaps(snapshot, topology, around, webhook);
        let needs_interfaces =
            gaps.iter().any(|gap| gap.is_unknown) || webhooks::has_unlocated_pods(webhook, around);
        if needs_interfaces && !snapshot.interfaces.was_asked() {
            return Err(Need::Surroundings);
        }
        gaps.retain(|gap| !gap.is_unknown);
        warnings.extend((!gaps.is_empty()).then(|| blocked(situation, webhook, &gaps)));
        warnings.extend(unknown_port(webhook));
    }
    Ok(warnings)
}

fn unknown_port(webhook: &Webhook) -> Option<Finding> {
    let why = webhook.ports.as_ref().err()?;
    let fix = match why {
        // That is an error of its own.
        UnknownPort::Undecoded(_) => return None,
        _ if why.may_be_in_use() => {
            "nothing to do if its pods are yet to start; a numeric `targetPort` needs no pod"
        }
        _ => "correct the Service, or delete the webhook if it has been left behind",
    };
    let message =
        format!("the port of {webhook} is unknown: {why}. Nothing opens or closes for it");
    Some(Finding::new(Code::WebhookPortUnknown, message).fix(fix))
}

fn blocked(situation: Situation<'_>, webhook: &Webhook, gaps: &[Gap<'_>]) -> Finding {
    let ports: BTreeSet<_> = gaps.iter().map(|gap| Traffic::tcp(gap.port)).collect();
    let machines: BTreeSet<_> = gaps.iter().map(|gap| &gap.party.name).collect();
    let lacking =
        match (gaps.iter().any(|gap| gap.lacks_ingress), gaps.iter().any(|gap| gap.lacks_egress)) {
            (true, false) => "their groups do not let it in",
            (false, true) => "its own groups do not let it out",
            _ => "neither end's groups allow that",
        };
    let message = format!(
        "{webhook} is blocked: the control plane cannot reach {} on {}, as {lacking}",
        text::list(machines, 5),
        text::list(ports, 5),
    );
    let fix = if situation.config.opens_webhooks().is_some() {
        "`webhooks: open` has not opened it there: see the other findings, and what is suggested for this cluster"
    } else {
        "add the rules that are suggested for this cluster, or set `kubernetes: {webhooks: open}`"
    };
    let pools = gaps.iter().filter_map(|gap| {
        if let Role::Nodes(pool) = &gap.party.role { pool.as_ref() } else { None }
    });
    let mut suggestions = Suggestions::new(situation, "webhook");
    for gap in gaps {
        suggest(situation, gap, &mut suggestions);
    }
    Finding {
        suggested_rules: suggestions.lines(),
        ..Finding::new(Code::WebhookBlocked, message).fix(fix).of(pools.collect::<BTreeSet<_>>())
    }
}

fn suggest(situation: Situation<'_>, gap: &Gap<'_>, suggestions: &mut Suggestions<'_>) {
    let (party, traffic) = (gap.party, Traffic::tcp(gap.port));
    let Some((selector, peer)) = in_a_rule(situation, party) else {
        return suggestions
            .comment("no rule reaches some of the nodes until you set `discovery: {nodes: all}`");
    };
    match selector {
        _ if !gap.lacks_ingress => {}
        Some(selector) => suggestions.add(selector, Direction::Ingress, traffic, SuggestedPeer::ControlPlane),
        None => suggestions.comment(&format!(
            "{} need ingress {traffic} from the control plane, on a group that nodegate may not write to",
            party.name
        )),
    }
    match peer {
        _ if !gap.lacks_egress => {}
        Some(peer) => suggestions.add(Selector::ClusterGroup, Direction::Egress, traffic, peer),
        None => suggestions.comment(&format!(
            "the cluster security group needs egress {traffic} to {}",
            party.name
        )),
    }
}

/// How a rule would select these machines, and how it would have them as its peer. `None` for nodes that get no rules.
fn in_a_rule(
    situation: Situation<'_>,
    party: &Party,
) -> Option<(Option<Selector>, Option<SuggestedPeer>)> {
    let Role::Nodes(pool) = &party.role else {
        let group = party.end.groups.first().cloned().map(Peer::Group);
        return Some((
            Selector::reaching(situation, None, &party.end.groups),
            group.map(SuggestedPeer::Fixed),
        ));
    };
    let is_managed = match pool {
        Some(pool) => situation.config.manages(pool.kind()),
        None => situation
            .topology
            .future
            .iter()
            .any(|(kind, it)| situation.config.manages(*kind) && it.groups == party.end.groups),
    };
    is_managed.then_some((Some(Selector::AllPools), Some(SuggestedPeer::AllPools)))
}
