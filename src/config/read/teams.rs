//! Reads the `teams` section, and each team's own files.

use std::path::Path;
use std::sync::Arc;

use super::fields::{Fields, Report};
use super::values::{self, Parsed, invalid};
use super::{connections, join, limit_count, parse_file, peers, selectors, traffic};
use crate::config::yaml::{self, Entry, Node};
use crate::config::{
    Bounds, Connection, Diagnostic, Pattern, Patterns, SetMembers, Source, Team, TeamFiles, keys,
    quote,
};
use crate::model::{Addresses, Peer, TeamName, text};

/// A third of EC2's default quota of 60, so that one team cannot fill a security group.
const DEFAULT_MAX_RULES: usize = 20;

/// Returns `None` after reporting an error. The team's files are not read here.
pub fn team(top: &Fields<'_>, entry: &Entry, sets: &SetMembers) -> Option<Team> {
    let path = format!("teams.{}", entry.key);
    let fields = Fields::open(top.report, path, &entry.key_span, &keys::TEAM, &entry.value)?;
    let name = TeamName::new(&entry.key);
    if name.is_none() {
        let fix = format!("use up to {} lower-case letters, digits and `-`", TeamName::LONGEST);
        fields.fail(invalid(&entry.key, "a team's name", fix));
    }
    let origin = entry.key_span.origin();
    let folder = Path::new(&*origin.file).parent().unwrap_or(Path::new(""));
    let path = fields.one("files", |text| Ok(folder.join(text)));
    let namespaces = fields.many("namespaces", namespace);
    if !namespaces.is_empty() && !top.mentions("kubernetes") {
        let error =
            Diagnostic::new("nodegate needs the `kubernetes` key to read `Connection` resources");
        fields.fail_on("namespaces", error.fix("add `kubernetes: {}` to the configuration"));
    }
    if path.is_none() && namespaces.is_empty() {
        let warning = Diagnostic::new("this team has nowhere to declare connections");
        top.report.warn(
            &fields.path_of("files"),
            warning.fix("add `files` or `namespaces`").at(&entry.key_span),
        );
    }
    let mut files = TeamFiles::default();
    if path.is_some() {
        // Unread files count as invalid. If they counted as empty, the team's connections would be
        // closed.
        files.diagnostics.error(Diagnostic::new("the team's files have not been read"));
    }
    let bounds = bounds(&fields, sets);
    Some(Team {
        clusters: selectors::patterns(&fields, "clusters", values::name_or_glob),
        namespaces: namespaces.into_iter().collect(),
        possible_peers: bounds.as_peers(),
        bounds,
        files: files.into(),
        path,
        origin,
        name: name?,
    })
}

fn bounds(fields: &Fields<'_>, sets: &SetMembers) -> Bounds {
    let node_groups = selectors::patterns(fields, "node_groups", values::pool_or_glob);
    Bounds {
        node_groups: Patterns(node_groups.iter().map(Pattern::with_all_as_a_glob).collect()),
        security_groups: fields.many("security_groups", selectors::named_group),
        networks: networks(fields, sets),
        prefix_list_names: fields.many("prefix_list_names", peers::list_name),
        ports: fields.many("ports", traffic::port_range).into_iter().collect(),
        max_rules: fields.one("max_rules", values::at_least(0)).unwrap_or(DEFAULT_MAX_RULES),
        allow_shared: fields.flag("allow_shared"),
    }
}

fn networks(fields: &Fields<'_>, sets: &SetMembers) -> Addresses {
    let texts = fields.many_with_spans("networks", |text| Ok(text.to_owned()));
    let texts = texts.iter().map(|(text, span)| (text.as_str(), span.origin()));
    let peers =
        connections::networks(texts, sets).map_err(|error| fields.fail_on("networks", error));
    let networks = peers.iter().flatten().filter_map(|peer| match peer.spec.fixed()? {
        Peer::Network(network) => Some(*network),
        _ => None,
    });
    networks.collect()
}

fn namespace(text: &str) -> Parsed<String> {
    if text::is_a_dns_label(text) {
        return Ok(text.into());
    }
    let fix = "use up to 63 lower-case letters, digits and `-`; there are no globs here";
    Err(invalid(text, "a namespace", fix))
}

/// Each `Connection` resource must belong to only one team, so that it is clear whose bounds apply.
pub fn refuse_shared_namespaces(report: &Report, teams: &[Team]) {
    for (position, team) in teams.iter().enumerate() {
        for other in &teams[..position] {
            if let Some(namespace) = team.namespaces.intersection(&other.namespaces).next()
                && team
                    .clusters
                    .iter()
                    .any(|a| other.clusters.iter().any(|b| a.may_match_the_same_name_as(b)))
            {
                let message = format!(
                    "the team `{}` ({}) has the namespace {} too, and their `clusters` overlap",
                    other.name,
                    other.origin,
                    quote(namespace)
                );
                let error = Diagnostic::new(message)
                    .fix("give the namespace to only one team in each cluster");
                report.error(&format!("teams.{}.namespaces", team.name), error);
            }
        }
    }
}

/// Reads one team's files. Each team has its own size limits, so that no team can use up another's.
pub fn files(sources: impl Iterator<Item = Arc<Source>>, sets: &SetMembers) -> TeamFiles {
    let (report, mut budget) = (Report::default(), yaml::Budget::for_a_team());
    let mut documents = Vec::new();
    for source in sources {
        documents.extend(parse_file(
            &report,
            &source,
            &mut budget,
            "write `connections: {}` in it",
        ));
    }
    let entries = documents.iter().flat_map(|root| connection_entries(&report, root)).collect();
    let entries = join::sort_and_refuse_duplicates(&report, "connections", entries);
    let entries = limit_count(&report, &entries, Team::MAX_CONNECTIONS, "connections");
    let mut connections: Vec<_> =
        entries.iter().filter_map(|entry| connection(&report, entry, sets)).collect();
    let diagnostics = report.0.take();
    if diagnostics.error_count() > 0 {
        connections.clear();
    }
    TeamFiles { connections, diagnostics, sources: None }
}

fn connection_entries<'a>(report: &'a Report, root: &'a Node) -> Vec<&'a Entry> {
    join::refuse_tags(report, root);
    let Some(entries) = report.map("", root) else { return Vec::new() };
    let mut connections = None;
    for entry in entries.iter().filter(|entry| !entry.key.starts_with("x-")) {
        if entry.key == "connections" {
            connections = Some(&entry.value).filter(|value| !value.is_null());
        } else {
            let message = format!("{} is not allowed in a team's file", quote(&entry.key));
            let fix = "a team's file may contain only `connections`; ask the platform team for anything else";
            report.error("", Diagnostic::new(message).fix(fix).at(&entry.key_span));
        }
    }
    let Some(connections) = connections else {
        let fix = "indent the connections below it, or write `connections: {}` for none";
        report.error(
            "",
            Diagnostic::new("`connections` is missing or blank").fix(fix).at(&root.span),
        );
        return Vec::new();
    };
    let entries = report.map("connections", connections).unwrap_or_default();
    entries.iter().filter(|entry| join::check_named_entry(report, "connections", entry)).collect()
}

fn connection(report: &Report, entry: &Entry, sets: &SetMembers) -> Option<Connection> {
    let connection = connections::from_file(report, entry, sets)?;
    // Selecting by unit needs a read of AWS Organizations, and a misspelt unit stops the whole
    // pass. A team must not be able to cause either.
    if !connection.scope.units.is_empty() {
        let error = Diagnostic::new("a team may not select by `organizational_unit`")
            .fix("use `cluster`, `region` or `account`");
        report.error(&format!("connections.{}", entry.key), error.at(&entry.key_span));
    }
    Some(connection)
}
