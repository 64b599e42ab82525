//! Reads the keys that say where a rule, a policy or exclusive mode applies.

use std::collections::BTreeMap;

use super::address::{self, Item};
use super::fields::{Fields, Report};
use super::values::{self, Parsed, invalid, is_all, is_made_of};
use crate::config::{Config, Diagnostic, NamedGroup, Pattern, Patterns, Scope};
use crate::model::{Peer, PoolKind};

pub fn scope(fields: &Fields<'_>) -> Scope {
    Scope {
        node_groups: node_groups(fields),
        groups: fields.many("security_group", named_group),
        except: patterns(fields, "except", |text| {
            if is_all(text) {
                return Err(Diagnostic::new("`all` would leave out every node group")
                    .fix("list the node groups to leave out"));
            }
            values::pool_or_glob(text)
        }),
        labels: labels(fields),
        clusters: patterns(fields, "cluster", values::name_or_glob),
        regions: patterns(fields, "region", values::region_or_glob),
        accounts: fields.many("account", values::account),
        units: patterns(fields, "organizational_unit", values::organizational_unit),
    }
}

pub fn patterns(
    fields: &Fields<'_>,
    key: &str,
    parse: impl Fn(&str) -> Parsed<String>,
) -> Patterns {
    let texts = fields.many_with_spans(key, parse);
    Patterns(texts.iter().map(|(text, span)| Pattern::new(text, Some(span.origin()))).collect())
}

/// Someone who writes `paused: all` in an incident wants every write stopped, so `all` is a keyword here too.
pub fn paused(top: &Fields<'_>) -> Patterns {
    let written = patterns(top, "paused", values::name_or_glob);
    Patterns(written.iter().map(Pattern::with_all_as_a_glob).collect())
}

fn node_groups(fields: &Fields<'_>) -> Patterns {
    let named = patterns(fields, "node_group", values::pool_or_glob);
    if !named.iter().any(Pattern::is_all) {
        return named;
    }
    if named.0.len() > 1 {
        fields.fail_on("node_group", all_with_other_names());
    }
    Patterns::default()
}

pub fn all_with_other_names() -> Diagnostic {
    Diagnostic::new("`all` cannot be combined with other node groups")
        .fix("write `all` alone, or only the names")
}

pub fn named_group(text: &str) -> Parsed<NamedGroup> {
    match address::item(text) {
        _ if text.eq_ignore_ascii_case("cluster") => Ok(NamedGroup::Cluster),
        Ok(Item::Peer(Peer::Group(id), None)) => Ok(NamedGroup::Id(id)),
        Err(error) if text.starts_with("sg-") => Err(error),
        // Text that is not an id, a network or a set is a group's name.
        Err(_) if !text.is_empty() => values::ec2_text(text).map(NamedGroup::Name),
        _ => Err(invalid(text, "a security group", "write `cluster`, an id or a name")),
    }
}

fn labels(fields: &Fields<'_>) -> BTreeMap<String, String> {
    let Some(entry) = fields.entry("labels") else { return BTreeMap::new() };
    let path = fields.path_of("labels");
    let mut labels = BTreeMap::new();
    for label in fields.report.map(&path, &entry.value).unwrap_or_default() {
        // Kubernetes allows a prefix of 253 characters, a `/`, and a name of 63.
        if !is_made_of(&label.key, "-_./", 317) {
            let error = invalid(&label.key, "a label's key", "use letters, digits and `-_./`");
            fields.report.error(&path, error.at(&label.key_span));
        }
        let value = fields.report.scalar(&path, &label.value, |text| {
            if text.is_empty() || is_made_of(text, "-_.", 63) {
                return Ok(text.to_owned());
            }
            Err(invalid(
                text,
                "a label's value",
                "use up to 63 letters, digits and `-_.`; no globs",
            ))
        });
        labels.extend(value.map(|value| (label.key.clone(), value)));
    }
    labels
}

/// Refuses a node group whose kind `discovery.nodes` leaves out. It would silently never be
/// selected.
pub fn refuse_unmanaged_kinds(report: &Report, config: &Config) {
    let in_rules = config.rules.iter().flat_map(|rule| {
        // The peer of a connection's rule is the scope of its other rule, so it would be reported
        // twice.
        let peers = rule.peer_node_groups().filter(|_| !rule.source.has_connections());
        let patterns = rule.scope.node_groups.iter().chain(peers);
        patterns.map(|pattern| (rule.path(), pattern))
    });
    let in_exclusive =
        config.exclusive.scope.node_groups.iter().map(|pattern| ("exclusive".into(), pattern));
    let in_teams = config.teams.iter().flat_map(|team| {
        team.bounds.node_groups.iter().map(|pattern| (format!("teams.{}", team.name), pattern))
    });
    for (path, pattern) in in_rules.chain(in_exclusive).chain(in_teams) {
        let kind = pattern.kind;
        // A glob without a prefix, such as `*`, can match node groups of any kind.
        let may_match_other_kinds = pattern.is_glob() && kind == PoolKind::ManagedNodeGroup;
        if !config.manages(kind) && !may_match_other_kinds {
            let location = pattern.written_at();
            let message = format!(
                "`{pattern}`{location} names a node group of the kind `{kind}`, which `discovery.nodes` leaves out"
            );
            let fix =
                format!("add `{kind}` to `discovery.nodes`, or write `discovery: {{nodes: all}}`");
            report.error(&path, Diagnostic::new(message).fix(fix));
        }
    }
}
