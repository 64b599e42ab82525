//! Reads one rule.

use super::fields::Fields;
use super::sets::Sets;
use super::{MAX_PERMISSIONS, address, peers, selectors, too_many_permissions, traffic, values};
use crate::config::yaml::Entry;
use crate::config::{Diagnostic, PeerSpec, Rule, keys};
use crate::model::{Peer, Protocol, Source};

/// Returns `None` after reporting an error.
pub fn rule(top: &Fields<'_>, entry: &Entry, sets: &Sets<'_>, adopt: bool) -> Option<Rule> {
    let path = format!("rules.{}", entry.key);
    let fields = Fields::open(top.report, path, &entry.key_span, &keys::RULE, &entry.value)?;
    // Refuse huge lists before parsing them. This counts duplicates too, but nobody writes
    // thousands of those.
    let lists = address::KEYS.iter().chain(&["ports"]).filter_map(|key| fields.entry(key));
    if lists.map(|list| list.value.flatten().len()).any(|items| items > MAX_PERMISSIONS) {
        fields.fail(too_many_permissions());
        return None;
    }
    check_node_group_or_security_group(&fields);
    let scope = selectors::scope(&fields);
    let direction = fields.one("type", values::direction);
    let traffic = traffic::of_rule(&fields);
    let peers = peers::of_rule(&fields, sets);
    let description = fields.one("description", values::ec2_text).filter(|text| !text.is_empty());
    let allow_shared = fields.flag("allow_shared");
    let adopt = fields.one("adopt", values::flag).unwrap_or(adopt);
    let expires = fields.one("expires", values::time);
    let source = if scope.groups.is_empty() { Source::NodeRules } else { Source::GroupRules };
    let rule = Rule {
        name: entry.key.as_str().into(),
        origin: entry.key_span.origin(),
        scope,
        direction: direction?,
        traffic,
        peers: peers?,
        description: description.map(Into::into),
        allow_shared,
        adopt,
        expires,
        source,
    };
    check(&fields, &rule);
    (rule.permission_count() > 0).then_some(rule)
}

fn check_node_group_or_security_group(fields: &Fields<'_>) {
    let node_key = ["node_group", "except", "labels"].into_iter().find(|key| fields.mentions(key));
    match (fields.mentions("security_group"), node_key) {
        (true, Some(key)) => {
            let error =
                Diagnostic::new(format!("`{key}` cannot be combined with `security_group`"));
            fields.fail_on(
                key,
                error.fix(
                    "a rule goes either on node groups or on security groups, so split it in two",
                ),
            );
        }
        (false, _) if !fields.mentions("node_group") => {
            let error = Diagnostic::new("`node_group` is missing");
            fields.fail(
                error.fix("add `node_group: all`, a list of node groups, or `security_group`"),
            );
        }
        _ => {}
    }
}

/// Checks the conditions that involve more than one key.
fn check(fields: &Fields<'_>, rule: &Rule) {
    if rule.permission_count() > MAX_PERMISSIONS {
        fields.fail(too_many_permissions());
    }
    if let Some(peer) = rule.peer_forbidden_on_outside_group() {
        let error = Diagnostic::new(format!(
            "a rule on an outside security group may have only the cluster's own security groups as peers, and {peer} is not one"
        ));
        fields.fail_on("security_group", error.fix("use `source_node_group`, `source_control_plane` or `source_cluster_security_group`"));
    }
    if rule.description.as_ref().is_some_and(|text| text.contains('&'))
        && rule.peers.iter().any(|peer| peer.spec.is_a_group())
    {
        fields.fail_on("description", ampersand_with_group_peer());
    }
    let has_protocol = |protocol| rule.traffic.iter().any(|traffic| traffic.protocol() == protocol);
    let is_ipv6 =
        |spec: &PeerSpec| matches!(spec.fixed(), Some(Peer::Network(network)) if network.is_ipv6());
    if has_protocol(Protocol::ICMP)
        && !has_protocol(Protocol::ICMPV6)
        && rule.peers.iter().any(|peer| is_ipv6(&peer.spec))
    {
        let warning = Diagnostic::new("`icmp` has no effect for an IPv6 peer");
        fields.warn_on("protocol", warning.fix("use `icmpv6` for those peers"));
    }
}

pub fn ampersand_with_group_peer() -> Diagnostic {
    Diagnostic::new("EC2 does not allow `&` in a description if the peer is a security group")
        .fix("write `and`")
}
