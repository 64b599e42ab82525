//! Converts the files' YAML trees to a [`Config`], and collects every error instead of stopping at
//! the first.

mod address;
mod connections;
mod fields;
mod join;
mod peers;
mod policies;
mod rules;
mod selectors;
mod sets;
mod settings;
mod teams;
mod traffic;
mod values;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

pub use connections::{from_resource as connection_from_resource, traffic_of_resource};
pub use selectors::named_group;
pub use teams::files as team_files;
pub use values::{FALSE_WORDS, TRUE_WORDS, owner, sanitize_description};

use super::yaml::{self, Entry, Node};
use super::{Config, Diagnostic, Diagnostics, Kubernetes, Source, keys};
use crate::model;
use fields::{Fields, Report};
use sets::Sets;

/// Enough to fill about 300 security groups, at EC2's default quota, with one permission per rule.
pub const MAX_RULES: usize = 20_000;
/// The limit for one rule. A security group can hold 1,000 at most, so only a mistake exceeds it.
pub const MAX_PERMISSIONS: usize = 5_000;
/// Every policy is checked against every rule, so this limits the time that takes.
const MAX_POLICIES: usize = 1_000;
/// Each team adds files to read, and a metric series for each of its clusters.
const MAX_TEAMS: usize = 1_000;
const DEFAULT_INTERVAL: Duration = Duration::from_secs(30);

pub fn config(
    sources: impl Iterator<Item = Arc<Source>>,
) -> Result<(Config, Diagnostics), Diagnostics> {
    let report = Report::default();
    let mut budget = yaml::Budget::default();
    let (mut documents, mut has_unread_file) = (Vec::new(), false);
    for source in sources {
        let parsed =
            parse_file(&report, &source, &mut budget, "write `rules: {}` in it, or delete it");
        has_unread_file |= !parsed.iter().any(|root| root.as_map().is_some());
        documents.extend(parsed);
    }
    let config = assemble(&report, &documents, has_unread_file);
    let diagnostics = report.0.into_inner();
    match config {
        Some(config) if diagnostics.error_count() == 0 => Ok((config, diagnostics)),
        _ => Err(diagnostics),
    }
}

/// Returns the documents of one file, or none if it cannot be parsed.
///
/// An empty file is an error. It may be half written, and skipping it would remove its rules.
fn parse_file(
    report: &Report,
    source: &Arc<Source>,
    budget: &mut yaml::Budget,
    fix_if_empty: &str,
) -> Vec<Node> {
    let parsed = yaml::parse(source, budget, &mut report.0.borrow_mut());
    if parsed.as_ref().is_some_and(Vec::is_empty) {
        report.error(source.name(), Diagnostic::new("the file is empty").fix(fix_if_empty));
    }
    parsed.unwrap_or_default()
}

/// If `has_unread_file` is true, missing keys are not reported, because they may be in that file.
fn assemble(report: &Report, documents: &[Node], has_unread_file: bool) -> Option<Config> {
    for root in documents {
        join::refuse_tags(report, root);
    }
    let joined = join::join(report, documents);
    let digest = joined.digest();
    let top = Fields::new(report, String::new(), None, &keys::TOP, joined.settings);
    let has_connections = joined.connections.is_some() || joined.teams.is_some();
    let has_rules = joined.rules.is_some()
        || has_connections
        || top.mentions("rules")
        || top.mentions(keys::RULES_ALIAS);
    if !has_unread_file && !joined.policies.is_empty() && !has_rules && !top.mentions("owner") {
        let fix = "also pass the configuration that they apply to, with a second `--config`";
        top.fail(Diagnostic::new("there are policies, but no `owner` and no rules").fix(fix));
    } else if !has_unread_file {
        top.check_required();
        if !has_rules {
            let fix =
                "add rules, or write `rules: {}` to remove all the rules that this owner has added";
            top.fail(Diagnostic::new("`rules` is missing or blank").fix(fix));
        }
    }
    let sets = Sets::read(report, &joined.sets, has_unread_file);
    let adopt = top.flag("adopt");
    let rules =
        limit_count(report, joined.rules.as_deref().unwrap_or_default(), MAX_RULES, "rules");
    let rules: Vec<_> = rules.iter().map(|entry| rules::rule(&top, entry, &sets, adopt)).collect();
    let members = sets.members();
    let connections = joined.connections.as_deref().unwrap_or_default();
    // A connection expands to two rules.
    let connections = limit_count(report, connections, MAX_RULES / 2, "connections").iter();
    let connections: Vec<_> =
        connections.map(|entry| connections::from_file(report, entry, &members)).collect();
    let teams =
        limit_count(report, joined.teams.as_deref().unwrap_or_default(), MAX_TEAMS, "teams");
    let teams: Vec<_> = teams.iter().map(|entry| teams::team(&top, entry, &members)).collect();
    let policies = limit_count(report, &joined.policies, MAX_POLICIES, "policies");
    let policies: Vec<_> =
        policies.iter().map(|entry| policies::policy(&top, entry, &sets)).collect();
    let regions: BTreeSet<_> = top.many("regions", values::region).into_iter().collect();
    let owner = top.one("owner", values::owner);
    let discovery = report.unless_errors(|| settings::discovery(&top));
    let is_discovery_valid = discovery.is_some();
    let (discovery_nodes, discovery_tags) = discovery.unwrap_or_default();
    let mut config = Config {
        clusters: selectors::patterns(&top, "clusters", values::name_or_glob),
        regions: regions.into_iter().collect(),
        interval: top.one("interval", values::interval).unwrap_or(DEFAULT_INTERVAL),
        paused: selectors::paused(&top),
        discovery_nodes,
        discovery_tags,
        kubernetes: settings::kubernetes(&top),
        exclusive: settings::exclusive(&top, &sets),
        limits: settings::limits(&top),
        approve: top.many("approve", values::approval),
        accounts: settings::accounts(&top),
        attach: top.flag("attach"),
        digest,
        sets: members.into(),
        // These come last, so that an early return hides no other error. One invalid entry fails
        // the whole configuration, because leaving it out would remove its rules.
        owner: owner?,
        rules: rules.into_iter().collect::<Option<_>>()?,
        connections: connections.into_iter().collect::<Option<_>>()?,
        teams: teams.into_iter().collect::<Option<_>>()?,
        policies: policies.into_iter().collect::<Option<_>>()?,
    };
    refuse_reserved_names(report, &config);
    teams::refuse_shared_namespaces(report, &config.teams);
    let expanded = config
        .connections
        .iter()
        .flat_map(|connection| connection.rules(model::Source::Connections, adopt));
    config.rules.extend(expanded);
    config.rules.sort_by(|a, b| a.name.cmp(&b.name));
    if is_discovery_valid && !has_unread_file {
        selectors::refuse_unmanaged_kinds(report, &config);
    }
    Some(config)
}

/// Plans identify rules by name, so a declared rule must not collide with a generated one.
fn refuse_reserved_names(report: &Report, config: &Config) {
    let reserved = [
        ("webhooks: open", Kubernetes::RULE_PREFIX, config.opens_webhooks().is_some()),
        ("connections", "connections/", !config.connections.is_empty()),
        ("teams", "team/", !config.teams.is_empty()),
    ];
    for (key, prefix, _) in reserved.into_iter().filter(|(.., is_used)| *is_used) {
        for rule in config.rules.iter().filter(|rule| rule.name.starts_with(prefix)) {
            let message = format!(
                "this name ({}) is reserved, because `{key}` names its own rules `{prefix}…`",
                rule.origin
            );
            report.error(&rule.path(), Diagnostic::new(message).fix("rename this rule"));
        }
    }
}

/// Returns `entries`, or reports an error and returns none if there are more than `max`.
fn limit_count<'a, 'e>(
    report: &Report,
    entries: &'a [&'e Entry],
    max: usize,
    noun: &str,
) -> &'a [&'e Entry] {
    if entries.len() <= max {
        return entries;
    }
    let message = format!("there are {} {noun}, more than the limit of {max}", entries.len());
    report.error("", Diagnostic::new(message).fix("combine them, using lists, globs and sets"));
    &[]
}

fn too_many_permissions() -> Diagnostic {
    Diagnostic::new(format!(
        "its protocols, ports and peers expand to more than the limit of {MAX_PERMISSIONS} permissions"
    ))
    .fix("use port ranges, wider networks or a prefix list")
}
