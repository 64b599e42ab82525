//! One rule.

use super::fields::Fields;
use super::sets::Sets;
use super::{MAX_PERMISSIONS, address, peers, selectors, too_many_permissions, traffic, values};
use crate::config::yaml::Entry;
use crate::config::{Diagnostic, PeerSpec, Rule, keys};
use crate::model::{Peer, Protocol, Source};

/// `None` after an error.
pub fn rule(top: &Fields<'_>, entry: &Entry, sets: &Sets<'_>, adopt: bool) -> Option<Rule> {
    let path = format!("rules.{}", entry.key);
    let fields = Fields::open(top.report, path, &entry.key_span, &keys::RULE, &entry.value)?;
    // Before the work of reading them. Repeats count here, but nobody writes thousands.
    let lists = address::KEYS.iter().chain(&["ports"]).filter_map(|key| fields.entry(key));
    if lists.map(|list| list.value.flatten().len()).any(|items| items > MAX_PERMISSIONS) {
        fields.fail(too_many_permissions());
        return None;
    }
    check_place(&fields);
    let scope = selectors::scope(&fields);
    let direction = fields.one("type", values::direction);
    let traffic = traffic::of_rule(&fields);
    let peers = peers::of_rule(&fields, sets);
    let description = fields.one("description", values::ec2_text).filter(|it| !it.is_empty());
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

fn check_place(fields: &Fields<'_>) {
    let of_nodes = ["node_group", "except", "labels"].into_iter().find(|key| fields.mentions(key));
    match (fields.mentions("security_group"), of_nodes) {
        (true, Some(key)) => {
            let error = Diagnostic::new(format!("`{key}` stands beside `security_group`"));
            fields.fail_on(
                key,
                error.fix("a rule goes on node groups or on named groups: make it two rules"),
            );
        }
        (false, _) if !fields.mentions("node_group") => {
            let error = Diagnostic::new("`node_group` is missing");
            fields.fail(error.fix("add `node_group`, with `all` or names; or `security_group`"));
        }
        _ => {}
    }
}

/// What is wrong only in a combination of keys.
fn check(fields: &Fields<'_>, rule: &Rule) {
    if rule.permission_count() > MAX_PERMISSIONS {
        fields.fail(too_many_permissions());
    }
    if let Some(peer) = rule.peer_that_no_outside_group_admits() {
        let error = Diagnostic::new(format!(
            "on an outside group the peers must be the cluster's own, and {peer} is not"
        ));
        fields.fail_on("security_group", error.fix("use `source_node_group`, `source_control_plane` or `source_cluster_security_group`"));
    }
    if rule.description.as_ref().is_some_and(|text| text.contains('&'))
        && rule.peers.iter().any(|peer| peer.spec.is_a_group())
    {
        fields.fail_on("description", ampersand_beside_a_group());
    }
    let has = |protocol| rule.traffic.iter().any(|traffic| traffic.protocol() == protocol);
    let is_ipv6 = |spec: &PeerSpec| matches!(spec.fixed(), Some(Peer::Network(it)) if it.is_ipv6());
    if has(Protocol::ICMP)
        && !has(Protocol::ICMPV6)
        && rule.peers.iter().any(|it| is_ipv6(&it.spec))
    {
        let warning = Diagnostic::new("`icmp` allows nothing with an IPv6 peer");
        fields.warn_on("protocol", warning.fix("use `icmpv6` for those peers"));
    }
}

pub fn ampersand_beside_a_group() -> Diagnostic {
    Diagnostic::new("EC2 does not allow `&` where the peer is a security group").fix("write `and`")
}
