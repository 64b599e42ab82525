//! Reads the sections `discovery`, `kubernetes`, `exclusive`, `limits` and `accounts`.

use std::collections::BTreeSet;

use wildmatch::WildMatch;

use super::fields::Fields;
use super::sets::Sets;
use super::values::{self, MAX_NAME_LENGTH, Parsed, invalid, is_made_of};
use super::{peers, selectors, traffic};
use crate::config::yaml::Node;
use crate::config::{
    Accounts, Diagnostic, Exclusive, Keep, Kubernetes, Limits, Pattern, Patterns, keys,
};
use crate::model::{PoolKind, tag};

/// The tags that EKS and eksctl put on a node group's security group, and nodegate's own.
const DEFAULT_TAGS: [&str; 4] =
    ["eks", tag::EKS_NODE_GROUP, tag::EKSCTL_NODE_GROUP, tag::NODE_GROUP];

/// Returns `discovery.nodes`, if it is set, and `discovery.tags`.
pub fn discovery(top: &Fields<'_>) -> (Option<BTreeSet<PoolKind>>, Vec<String>) {
    let (mut kinds, mut tags) = (BTreeSet::new(), Vec::new());
    if let Some(fields) = top.section("discovery", &keys::DISCOVERY) {
        kinds.extend(fields.many("nodes", pool_kinds).into_iter().flatten());
        tags = fields.many("tags", tag_key);
    }
    if tags.is_empty() {
        tags = DEFAULT_TAGS.map(String::from).into();
    }
    (if kinds.is_empty() { None } else { Some(kinds) }, tags)
}

fn pool_kinds(text: &str) -> Parsed<Vec<PoolKind>> {
    let is_meant =
        |kind: &PoolKind| values::is_all(text) || text.eq_ignore_ascii_case(kind.as_str());
    let kinds: Vec<_> = PoolKind::ALL.into_iter().filter(is_meant).collect();
    if kinds.is_empty() {
        let fix = "write `managed`, `karpenter`, `auto-mode`, `self-managed` or `all`";
        return Err(invalid(text, "a kind of node group", fix));
    }
    Ok(kinds)
}

fn tag_key(text: &str) -> Parsed<String> {
    if is_made_of(text, " +-=._:/@", 128) {
        return Ok(text.into());
    }
    Err(invalid(text, "a tag's key", "use up to 128 letters, digits and `+-=._:/@`"))
}

pub fn kubernetes(top: &Fields<'_>) -> Option<Kubernetes> {
    let fields = top.section("kubernetes", &keys::KUBERNETES)?;
    let is_open = |text: &str| match text.to_ascii_lowercase().as_str() {
        "guard" => Ok(false),
        "open" => Ok(true),
        _ => Err(invalid(text, "a webhook mode", "write `guard` or `open`")),
    };
    let open =
        if fields.one("webhooks", is_open) == Some(true) { fields.entry("webhooks") } else { None };
    Some(Kubernetes {
        clusters: selectors::patterns(&fields, "clusters", values::name_or_glob),
        opens_webhooks: open.map(|entry| entry.value.span.origin()),
    })
}

pub fn limits(top: &Fields<'_>) -> Limits {
    let default = Limits::default();
    let Some(fields) = top.section("limits", &keys::LIMITS) else { return default };
    Limits {
        max_revokes: fields.one("max_revokes", values::at_least(0)).unwrap_or(default.max_revokes),
        protect_egress: fields
            .one("protect_egress", values::flag)
            .unwrap_or(default.protect_egress),
        max_revoke_share: fields
            .one("max_revoke_share", values::share)
            .unwrap_or(default.max_revoke_share),
        protect_lifelines: fields
            .one("protect_lifelines", values::flag)
            .unwrap_or(default.protect_lifelines),
        max_grant: fields.one("max_grant", values::duration).unwrap_or(default.max_grant),
        rules_per_group: fields
            .one("rules_per_group", values::at_least(1))
            .unwrap_or(default.rules_per_group),
        reserve: fields.one("reserve", values::at_least(0)).unwrap_or(default.reserve),
        api_rate: fields.one("api_rate", values::rate).unwrap_or(default.api_rate),
    }
}

pub fn exclusive(top: &Fields<'_>, sets: &Sets<'_>) -> Exclusive {
    if top.entry("exclusive").is_some_and(|entry| entry.value.as_str().is_some()) {
        let fix = "write `exclusive: {ingress: true, egress: true}`, or leave it out";
        top.fail_on(
            "exclusive",
            Diagnostic::new("this must be a map, with `true` or `false` for each direction")
                .fix(fix),
        );
        return Exclusive::default();
    }
    let Some(fields) = top.section("exclusive", &keys::EXCLUSIVE) else {
        return Exclusive::default();
    };
    let entries = fields.entry("keep").map(|entry| entry.value.flatten()).unwrap_or_default();
    Exclusive {
        ingress: fields.flag("ingress"),
        egress: fields.flag("egress"),
        shared: fields.flag("shared"),
        scope: selectors::scope(&fields),
        keep: entries.into_iter().filter_map(|node| keep(&fields, node, sets)).collect(),
    }
}

fn keep(exclusive: &Fields<'_>, node: &Node, sets: &Sets<'_>) -> Option<Keep> {
    let (report, path) = (exclusive.report, exclusive.path_of("keep"));
    let fields = Fields::open(report, path, &node.span, &keys::KEEP, node)?;
    // Refuse characters that EC2 does not allow in a description, because such a glob would match
    // no rule and so keep none. `?` is allowed as a wildcard.
    let glob = |text: &str| values::ec2_text(&text.replace('?', "*")).map(|_| text.to_owned());
    let (description, traffic, peers) = report.unless_errors(|| {
        (fields.one("description", glob), traffic::filter(&fields), peers::fixed(&fields, sets))
    })?;
    let keep = Keep {
        description: description.map(|text| WildMatch::new(&text)),
        traffic,
        peers: peers?.iter().filter_map(|peer| peer.spec.fixed().cloned()).collect(),
    };
    let has_a_condition = keep.description.is_some()
        || keep.traffic.direction.is_some()
        || keep.traffic.traffic.is_some()
        || !keep.peers.is_empty();
    if !has_a_condition && !fields.has_rejected_keys() {
        let fix = "give it a description, a type, a protocol, ports or a peer";
        fields.fail(Diagnostic::new("this entry would keep every rule").fix(fix));
    }
    Some(keep)
}

pub fn accounts(top: &Fields<'_>) -> Option<Accounts> {
    let fields = top.section("accounts", &keys::ACCOUNTS)?;
    let role = fields.one("role", role);
    let external_id = fields.one("external_id", external_id);
    let (mut exclude_ids, mut exclude_units) = (Vec::new(), Patterns::default());
    let account_or_unit = |text: &str| {
        // Digits and dashes are taken for an account id, so a mistyped id is an error and not a unit.
        let is_numeric = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
        let id = if is_numeric { Some(values::account(text)?) } else { None };
        Ok((id, values::organizational_unit(text)?))
    };
    for ((id, unit), span) in fields.many_with_spans("exclude", account_or_unit) {
        match id {
            Some(id) => exclude_ids.push(id),
            None => exclude_units.0.push(Pattern::new(&unit, Some(span.origin()))),
        }
    }
    let (mut ids, units) = top.report.unless_errors(|| {
        let units =
            selectors::patterns(&fields, "organizational_units", values::organizational_unit);
        (fields.many("ids", values::account), units)
    })?;
    ids.sort();
    ids.dedup();
    if ids.is_empty() && units.is_empty() && !fields.has_rejected_keys() {
        let fix = "add `ids`, or `organizational_units: [Root]` for the whole organization";
        fields.fail(Diagnostic::new("this selects no account").fix(fix));
    }
    Some(Accounts { role: role?, external_id, ids, units, exclude_ids, exclude_units })
}

fn role(text: &str) -> Parsed<String> {
    let name = text.trim_start_matches('/');
    if is_made_of(name, "+=,.@_-/", MAX_NAME_LENGTH) && !name.ends_with('/') {
        return Ok(name.into());
    }
    Err(invalid(
        text,
        "a role's name",
        "write the name, not the ARN, which differs in each account",
    ))
}

/// The character set and lengths are those of STS's `AssumeRole`.
fn external_id(text: &str) -> Parsed<String> {
    if text.len() >= 2 && is_made_of(text, "+=,.@:/_-", 1224) {
        return Ok(text.into());
    }
    Err(Diagnostic::new("this is not an external id")
        .fix("use 2 to 1224 letters, digits and `+=,.@:/_-`"))
}
