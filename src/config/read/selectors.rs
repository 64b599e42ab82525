//! The keys that say where a rule, a policy or exclusive mode applies.

use std::collections::BTreeMap;

use super::address::{self, Item};
use super::fields::{Fields, Report};
use super::values::{self, Parsed, is_all, is_made_of, not};
use crate::config::{Config, Diagnostic, NamedGroup, Pattern, Patterns, Scope};
use crate::model::{Peer, PoolKind};

pub fn scope(fields: &Fields<'_>) -> Scope {
    Scope {
        node_groups: node_groups(fields),
        groups: fields.many("security_group", named_group),
        except: patterns(fields, "except", |text| {
            if is_all(text) {
                return Err(Diagnostic::new("this leaves out every node group").fix("name some"));
            }
            values::pool_or_glob(text)
        }),
        labels: labels(fields),
        clusters: patterns(fields, "cluster", values::name_or_glob),
        regions: patterns(fields, "region", values::region_or_glob),
        accounts: fields.many("account", values::account),
        units: patterns(fields, "organizational_unit", values::unit),
    }
}

pub fn patterns(
    fields: &Fields<'_>,
    key: &str,
    parse: impl Fn(&str) -> Parsed<String>,
) -> Patterns {
    let placed = fields.placed(key, parse);
    Patterns(placed.iter().map(|(text, span)| Pattern::new(text, Some(span.origin()))).collect())
}

fn node_groups(fields: &Fields<'_>) -> Patterns {
    let named = patterns(fields, "node_group", values::pool_or_glob);
    if !named.iter().any(Pattern::is_all) {
        return named;
    }
    if named.0.len() > 1 {
        fields.fail_on("node_group", all_beside_names());
    }
    Patterns::default()
}

pub fn all_beside_names() -> Diagnostic {
    Diagnostic::new("`all` stands beside other node groups")
        .fix("write `all` alone, or only the names")
}

pub fn named_group(text: &str) -> Parsed<NamedGroup> {
    match address::item(text) {
        _ if text.eq_ignore_ascii_case("cluster") => Ok(NamedGroup::Cluster),
        Ok(Item::Peer(Peer::Group(id), None)) => Ok(NamedGroup::Id(id)),
        Err(error) if text.starts_with("sg-") => Err(error),
        Err(_) if !text.is_empty() => values::ec2_text(text).map(NamedGroup::Name),
        _ => Err(not(text, "a security group", "write `cluster`, an id or a name")),
    }
}

fn labels(fields: &Fields<'_>) -> BTreeMap<String, String> {
    let Some(entry) = fields.entry("labels") else { return BTreeMap::new() };
    let path = fields.path_of("labels");
    let mut labels = BTreeMap::new();
    for label in fields.report.map(&path, &entry.value).unwrap_or_default() {
        // Kubernetes allows a prefix of 253 characters, a `/`, and a name of 63.
        if !is_made_of(&label.key, "-_./", 317) {
            let error = not(&label.key, "a label's key", "use letters, digits and `-_./`");
            fields.report.error(&path, error.at(&label.key_span));
        }
        let value = fields.report.scalar(&path, &label.value, |text| {
            if text.is_empty() || is_made_of(text, "-_.", 63) {
                return Ok(text.to_owned());
            }
            Err(not(text, "a label's value", "use up to 63 letters, digits and `-_.`; no globs"))
        });
        labels.extend(value.map(|value| (label.key.clone(), value)));
    }
    labels
}

/// A pool of a kind that is not managed would never be selected, and nothing else would say so.
pub fn refuse_unmanaged_kinds(report: &Report, config: &Config) {
    let of_rules = config.rules.iter().flat_map(|rule| {
        // A connection's peer is where its other rule goes, so it would be reported twice.
        let peers = rule.peer_pools().filter(|_| !rule.source.has_connections());
        let patterns = rule.scope.node_groups.iter().chain(peers);
        patterns.map(|pattern| (rule.path(), pattern))
    });
    let of_exclusive = config.exclusive.scope.node_groups.iter().map(|it| ("exclusive".into(), it));
    let of_teams = config.teams.iter().flat_map(|team| {
        team.bounds.node_groups.iter().map(|pattern| (format!("teams.{}", team.name), pattern))
    });
    for (path, pattern) in of_rules.chain(of_exclusive).chain(of_teams) {
        let kind = pattern.kind;
        let may_be_another = pattern.is_glob() && kind == PoolKind::ManagedNodeGroup;
        if !config.manages(kind) && !may_be_another {
            let place = pattern.origin.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
            let message = format!(
                "`{pattern}`{place} is of the kind `{kind}`, which `discovery.nodes` leaves out"
            );
            let fix =
                format!("add `{kind}` to `discovery.nodes`, or write `discovery: {{nodes: all}}`");
            report.error(&path, Diagnostic::new(message).fix(fix));
        }
    }
}
