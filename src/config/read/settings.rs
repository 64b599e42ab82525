//! The sections of settings: `discovery`, `kubernetes`, `exclusive`, `limits` and `accounts`.

use std::collections::BTreeSet;

use super::fields::Fields;
use super::sets::Sets;
use super::values::{self, LONGEST_NAME, Parsed, is_made_of, not};
use super::{peers, selectors, traffic};
use crate::config::yaml::Node;
use crate::config::{
    Accounts, Diagnostic, Exclusive, Keep, Kubernetes, Limits, Pattern, Patterns, keys,
};
use crate::model::{PoolKind, tag};

/// What EKS, eksctl and nodegate's own documentation put on a node group's security group.
const DEFAULT_TAGS: [&str; 4] =
    ["eks", tag::EKS_NODE_GROUP, tag::EKSCTL_NODE_GROUP, tag::NODE_GROUP];

/// The kinds of nodes, if any are given, and the tags.
pub fn discovery(top: &Fields<'_>) -> (Option<BTreeSet<PoolKind>>, Vec<String>) {
    let fields = top.section("discovery", &keys::DISCOVERY);
    let kinds = fields.iter().flat_map(|it| it.many("nodes", pool_kinds)).flatten();
    let kinds = Some(kinds.collect::<BTreeSet<_>>()).filter(|kinds| !kinds.is_empty());
    (kinds, discovery_tags(fields.as_ref()))
}

fn pool_kinds(text: &str) -> Parsed<Vec<PoolKind>> {
    let is_meant =
        |kind: &PoolKind| values::is_all(text) || text.eq_ignore_ascii_case(kind.as_str());
    let kinds: Vec<_> = PoolKind::ALL.into_iter().filter(is_meant).collect();
    if kinds.is_empty() {
        let fix = "write `managed`, `karpenter`, `auto-mode`, `self-managed` or `all`";
        return Err(not(text, "a kind of nodes", fix));
    }
    Ok(kinds)
}

fn discovery_tags(fields: Option<&Fields<'_>>) -> Vec<String> {
    let key = |text: &str| {
        let valid = is_made_of(text, " +-=._:/@", 128).then(|| text.to_owned());
        valid
            .ok_or_else(|| not(text, "a tag's key", "use up to 128 letters, digits and `+-=._:/@`"))
    };
    let given = fields.map(|it| it.many("tags", key));
    given.filter(|tags| !tags.is_empty()).unwrap_or_else(|| DEFAULT_TAGS.map(String::from).into())
}

pub fn kubernetes(top: &Fields<'_>) -> Option<Kubernetes> {
    let fields = top.section("kubernetes", &keys::KUBERNETES)?;
    let is_open = |text: &str| match text.to_ascii_lowercase().as_str() {
        "guard" => Ok(false),
        "open" => Ok(true),
        _ => Err(not(text, "a way to treat webhooks", "write `guard` or `open`")),
    };
    let open = fields.entry("webhooks").filter(|_| fields.one("webhooks", is_open) == Some(true));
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
        top.fail_on("exclusive", Diagnostic::new("this takes a flag for each direction").fix(fix));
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
    // A glob that no description could match would spare nothing.
    let glob = |text: &str| values::ec2_text(&text.replace('?', "*")).map(|_| text.to_owned());
    let (description, traffic, peers) = report.clean(|| {
        (fields.one("description", glob), traffic::filter(&fields), peers::fixed(&fields, sets))
    })?;
    let keep = Keep {
        description: description.map(|text| Pattern::new(&text, Some(node.span.origin()))),
        traffic,
        peers: peers?.iter().filter_map(|peer| peer.spec.fixed().cloned()).collect(),
    };
    let picks_traffic = keep.traffic.direction.is_some() || keep.traffic.traffic.is_some();
    if keep.description.is_none()
        && !picks_traffic
        && keep.peers.is_empty()
        && !fields.is_in_doubt()
    {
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
    let excluded = |text: &str| {
        let is_numeric = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
        let id = is_numeric.then(|| values::account(text)).transpose()?;
        Ok((id, values::unit(text)?))
    };
    for ((id, unit), place) in fields.placed("exclude", excluded) {
        match id {
            Some(id) => exclude_ids.push(id),
            None => exclude_units.0.push(Pattern::new(&unit, Some(place.origin()))),
        }
    }
    let (mut ids, units) = top.report.clean(|| {
        let units = selectors::patterns(&fields, "organizational_units", values::unit);
        (fields.many("ids", values::account), units)
    })?;
    ids.sort();
    ids.dedup();
    if ids.is_empty() && units.is_empty() && !fields.is_in_doubt() {
        let fix = "add `ids`, or `organizational_units: [Root]` for the whole organization";
        fields.fail(Diagnostic::new("this selects no account").fix(fix));
    }
    Some(Accounts { role: role?, external_id, ids, units, exclude_ids, exclude_units })
}

fn role(text: &str) -> Parsed<String> {
    let name = text.trim_start_matches('/');
    if is_made_of(name, "+=,.@_-/", LONGEST_NAME) && !name.ends_with('/') {
        return Ok(name.into());
    }
    Err(not(text, "a role's name", "write the name, not the ARN, which differs in each account"))
}

/// The character set and lengths are those of STS's `AssumeRole`.
fn external_id(text: &str) -> Parsed<String> {
    if text.len() >= 2 && is_made_of(text, "+=,.@:/_-", 1224) {
        return Ok(text.into());
    }
    Err(Diagnostic::new("this is not an external id")
        .fix("use 2 to 1224 letters, digits and `+=,.@:/_-`"))
}
