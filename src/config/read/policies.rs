//! Reads one policy.

use ipnet::IpNet;

use super::address::{self, Item};
use super::fields::Fields;
use super::sets::Sets;
use super::{selectors, traffic, values};
use crate::config::yaml::Entry;
use crate::config::{Diagnostic, Policy, Severity, keys};
use crate::model::{Network, Peer};

pub fn policy(top: &Fields<'_>, entry: &Entry, sets: &Sets<'_>) -> Option<Policy> {
    let path = format!("policies.{}", entry.key);
    let fields = Fields::open(top.report, path, &entry.key_span, &keys::POLICY, &entry.value)?;
    let policy = top.report.unless_errors(|| Policy {
        name: entry.key.as_str().into(),
        origin: entry.key_span.origin(),
        scope: selectors::scope(&fields),
        traffic: traffic::filter(&fields),
        deny: fields.flag("deny"),
        allow_only: fields.entry("allow_only").map(|_| allow_only(&fields, sets).into()),
        require_description: fields.flag("require_description"),
        severity: fields.one("severity", values::severity).unwrap_or(Severity::Error),
        enforce: fields.flag("enforce"),
    })?;
    if policy.deny && policy.allow_only.is_some() {
        let error = Diagnostic::new("`deny` cannot be combined with `allow_only`");
        fields.fail_on("deny", error.fix("keep one of the two"));
    }
    if policy.enforce && policy.severity == Severity::Warn {
        let error =
            Diagnostic::new("`enforce` removes rules, but `severity: warn` only reports them");
        fields.fail_on("enforce", error.fix("keep one of the two"));
    }
    let has_a_check = policy.deny || policy.allow_only.is_some() || policy.require_description;
    if !has_a_check && !fields.has_rejected_keys() {
        let fix = "add `deny: true`, `allow_only` or `require_description: true`";
        fields.fail(Diagnostic::new("this policy checks nothing").fix(fix));
    }
    Some(policy)
}

fn allow_only(fields: &Fields<'_>, sets: &Sets<'_>) -> Vec<Network> {
    let path = fields.path_of("allow_only");
    let mut networks = Vec::new();
    for (item, span) in fields.many_with_spans("allow_only", address::item) {
        let peers = match &item {
            Item::Peer(peer, _) => vec![peer],
            Item::Set(name) => {
                let members = sets.expand(&path, name, span).unwrap_or_default();
                members.into_iter().map(|(member, _)| &member.peer).collect()
            }
        };
        for peer in peers {
            let Peer::Network(network) = peer else {
                let fix = "list only networks; a rule's prefix list is checked by its entries, and its security groups always pass";
                let error = Diagnostic::new(format!("{peer} is not a network")).fix(fix);
                fields.report.error(&path, error.at(span));
                break;
            };
            networks.push(network.get());
        }
    }
    IpNet::aggregate(&networks).into_iter().map(Network::new).collect()
}
