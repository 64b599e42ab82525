//! From the files' trees to a [`Config`], gathering every error on the way.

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
pub use values::{FALSE_WORDS, TRUE_WORDS, owner, spelt_as_description};

use super::yaml::{self, Entry, Node};
use super::{Config, Diagnostic, Diagnostics, Kubernetes, Source, keys};
use crate::model;
use fields::{Fields, Report};
use sets::Sets;

/// A rule of its own for every slot of some 300 security groups.
pub const MAX_RULES: usize = 20_000;
/// A security group holds about 1,000 at the very most, so this is passed only by mistake.
pub const MAX_PERMISSIONS: usize = 5_000;
/// Each is tried on every rule, and a person has to be able to read them all.
const MAX_POLICIES: usize = 1_000;
/// Each may have files to read, and has a series in the metrics of each of its clusters.
const MAX_TEAMS: usize = 1_000;
const DEFAULT_INTERVAL: Duration = Duration::from_secs(30);

pub fn config(
    sources: impl Iterator<Item = Arc<Source>>,
) -> Result<(Config, Diagnostics), Diagnostics> {
    let report = Report::default();
    let mut budget = yaml::Budget::default();
    let (mut documents, mut partial) = (Vec::new(), false);
    for source in sources {
        let parsed = yaml::parse(&source, &mut budget, &mut report.0.borrow_mut());
        if parsed.as_ref().is_some_and(Vec::is_empty) {
            // It may be half written, and to go on without it would remove its rules.
            let error = Diagnostic::new("the file is empty");
            report.error(source.name(), error.fix("write `rules: {}` in it, or delete it"));
        }
        partial |= parsed.as_ref().is_none_or(|it| it.iter().all(|root| root.as_map().is_none()));
        documents.extend(parsed.unwrap_or_default());
    }
    let config = assemble(&report, &documents, partial);
    let diagnostics = report.0.into_inner();
    match config {
        Some(config) if diagnostics.error_count() == 0 => Ok((config, diagnostics)),
        _ => Err(diagnostics),
    }
}

/// With `partial`, a file could not be read, so nothing is reported as missing: it may be in there.
fn assemble(report: &Report, documents: &[Node], partial: bool) -> Option<Config> {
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
    if !partial && !joined.policies.is_empty() && !has_rules && !top.mentions("owner") {
        let fix = "join them to a configuration, with a second `--config`";
        top.fail(Diagnostic::new("there are policies, but no `owner` and no rules").fix(fix));
    } else if !partial {
        top.check_required();
        if !has_rules {
            let fix = "add some; to have none, and remove those made before, write `rules: {}`";
            top.fail(Diagnostic::new("`rules` is missing or blank").fix(fix));
        }
    }
    let sets = Sets::read(report, &joined.sets, partial);
    let adopt = top.flag("adopt");
    let rules = within(report, joined.rules.as_deref().unwrap_or_default(), MAX_RULES, "rules");
    let rules: Vec<_> = rules.iter().map(|entry| rules::rule(&top, entry, &sets, adopt)).collect();
    let members = sets.members();
    let connections = joined.connections.as_deref().unwrap_or_default();
    let connections = within(report, connections, MAX_RULES / 2, "connections").iter();
    let connections: Vec<_> =
        connections.map(|entry| connections::from_file(report, entry, &members)).collect();
    let teams = within(report, joined.teams.as_deref().unwrap_or_default(), MAX_TEAMS, "teams");
    let teams: Vec<_> = teams.iter().map(|entry| teams::team(&top, entry, &members)).collect();
    let policies = within(report, &joined.policies, MAX_POLICIES, "policies");
    let policies: Vec<_> = policies.iter().map(|it| policies::policy(&top, it, &sets)).collect();
    let regions: BTreeSet<_> = top.many("regions", values::region).into_iter().collect();
    let owner = top.one("owner", values::owner);
    let discovery = report.clean(|| settings::discovery(&top));
    let is_discovery_read = discovery.is_some();
    let (discovery_nodes, discovery_tags) = discovery.unwrap_or_default();
    let mut config = Config {
        clusters: selectors::patterns(&top, "clusters", values::name_or_glob),
        regions: regions.into_iter().collect(),
        interval: top.one("interval", values::interval).unwrap_or(DEFAULT_INTERVAL),
        paused: selectors::patterns(&top, "paused", values::name_or_glob),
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
        // Last, so that they hide no other error. There is never a `Config` that lacks a rule.
        owner: owner?,
        rules: rules.into_iter().collect::<Option<_>>()?,
        connections: connections.into_iter().collect::<Option<_>>()?,
        teams: teams.into_iter().collect::<Option<_>>()?,
        policies: policies.into_iter().collect::<Option<_>>()?,
    };
    refuse_reserved_names(report, &config);
    teams::refuse_shared_namespaces(report, &config.teams);
    let expanded =
        config.connections.iter().flat_map(|it| it.rules(model::Source::Connections, adopt));
    config.rules.extend(expanded);
    config.rules.sort_by(|a, b| a.name.cmp(&b.name));
    if is_discovery_read && !partial {
        selectors::refuse_unmanaged_kinds(report, &config);
    }
    Some(config)
}

/// Plans tell rules apart by their names.
fn refuse_reserved_names(report: &Report, config: &Config) {
    let reserved = [
        ("webhooks: open", Kubernetes::RULE_PREFIX, config.opens_webhooks().is_some()),
        ("connections", "connections/", !config.connections.is_empty()),
        ("teams", "team/", !config.teams.is_empty()),
    ];
    for (key, prefix, _) in reserved.into_iter().filter(|(.., is_used)| *is_used) {
        for rule in config.rules.iter().filter(|rule| rule.name.starts_with(prefix)) {
            let message = format!("`{key}` names its own rules `{prefix}…` ({})", rule.origin);
            report.error(&rule.path(), Diagnostic::new(message).fix("rename this rule"));
        }
    }
}

fn within<'a, 'e>(
    report: &Report,
    entries: &'a [&'e Entry],
    most: usize,
    noun: &str,
) -> &'a [&'e Entry] {
    if entries.len() <= most {
        return entries;
    }
    let message = format!("there are {} {noun}, more than the limit of {most}", entries.len());
    report.error("", Diagnostic::new(message).fix("join them with lists, globs and sets"));
    &[]
}

fn too_many_permissions() -> Diagnostic {
    Diagnostic::new(format!(
        "its protocols, ports and peers make more than the limit of {MAX_PERMISSIONS} permissions"
    ))
    .fix("use port ranges, wider networks or a prefix list")
}
