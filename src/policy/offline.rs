//! What the policies say of the rules without AWS: the check behind `validate`.

use jiff::Timestamp;

use super::{Breach, Judge};
use crate::config::{Config, DeclaredPeer, Diagnostic, Diagnostics, Policy, Rule, Severity};
use crate::model::text::count;
use crate::model::{Peer, PrefixListId, Read, Traffic};
use crate::resolve::{Overlap, overlap};

/// Enough offending peers to show the pattern.
const MOST_PEERS: usize = 5;

/// An error for each rule that surely breaks a policy of severity `error`; a warning for each other
/// that breaks one, or may.
pub fn check<'r>(
    config: &Config,
    rules: impl IntoIterator<Item = &'r Rule>,
    now: Timestamp,
) -> Diagnostics {
    let (mut diagnostics, judge) = (Diagnostics::default(), Judge::new(&Read::NotAsked));
    for rule in rules.into_iter().filter(|rule| !rule.has_expired(now)) {
        for policy in &config.policies {
            let picked = |it: &&Traffic| policy.traffic.overlaps(rule.direction, **it);
            let Some(&traffic) = rule.traffic.iter().find(picked) else { continue };
            let (unread, sure): (Vec<_>, Vec<_>) = breaches(&judge, policy, rule)
                .partition(|(_, breach)| matches!(breach, Breach::ListUnread(_)));
            if unread.is_empty() && sure.is_empty() {
                continue;
            }
            let overlap = overlap(config, rule, &policy.scope);
            if overlap == Overlap::Never {
                continue;
            }
            let is_sure = overlap == Overlap::Surely && !sure.is_empty();
            let shown = if sure.is_empty() { &unread } else { &sure };
            let diagnostic = describe(policy, rule, traffic, shown, is_sure);
            if is_sure && policy.severity == Severity::Error {
                diagnostics.error(diagnostic);
            } else {
                diagnostics.warn(diagnostic);
            }
        }
    }
    diagnostics
}

/// Once a policy picks some of a rule's traffic, its verdict depends on the peer alone.
fn breaches<'a>(
    judge: &'a Judge<'_>,
    policy: &'a Policy,
    rule: &'a Rule,
) -> impl Iterator<Item = (&'a DeclaredPeer, Breach)> {
    rule.peers.iter().filter_map(move |declared| {
        let description = rule.description.as_deref();
        let by_name =
            declared.spec.list_name().map(|name| Peer::PrefixList(PrefixListId::new(name)));
        let breach = judge.peer(policy, declared.spec.fixed().or(by_name.as_ref()), description)?;
        Some((declared, breach))
    })
}

fn describe(
    policy: &Policy,
    rule: &Rule,
    traffic: Traffic,
    breaches: &[(&DeclaredPeer, Breach)],
    is_sure: bool,
) -> Diagnostic {
    let verb = if is_sure { "breaks" } else { "may break" };
    let message = format!("{} {verb} the policy {} ({})", rule.path(), policy.name, policy.origin);
    let mut diagnostic = Diagnostic::new(message);
    let direction = rule.direction;
    for (peer, breach) in breaches.iter().take(MOST_PEERS) {
        let why = match breach {
            Breach::ListUnread(_) => "only AWS knows its entries".into(),
            breach => breach.to_string(),
        };
        diagnostic = diagnostic
            .note(format!("{direction} {traffic} {} {}: {why}", direction.preposition(), peer.spec))
            .note(format!("written at {}", rule.trace_peer(peer)));
    }
    if breaches.len() > MOST_PEERS {
        diagnostic =
            diagnostic.note(format!("and {}", count(breaches.len() - MOST_PEERS, "more peer")));
    }
    diagnostic.fix(match breaches.first() {
        _ if !is_sure => "this depends on what is in AWS: `nodegate plan` gives the verdict",
        Some((_, Breach::Undescribed)) => "add a `description` to the rule",
        Some((_, Breach::Denied)) => "remove the rule, or leave out what the policy denies",
        _ => "narrow the rule's peers or ports, or have the policy allow them",
    })
}
