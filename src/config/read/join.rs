//! Merges the top-level keys of several files and documents.

use std::collections::BTreeMap;

use super::fields::Report;
use super::values::MAX_NAME_LENGTH;
use crate::config::keys::{RULES_ALIAS, TOP};
use crate::config::yaml::{Entry, Node, Value};
use crate::config::{Diagnostic, quote};
use crate::model::text::fingerprint;

#[derive(Default)]
pub struct Joined<'a> {
    /// The top-level keys that have no field below, including unknown ones.
    pub settings: Vec<&'a Entry>,
    /// `None` if no file has the key. This list and those below are sorted by name.
    pub rules: Option<Vec<&'a Entry>>,
    pub sets: Vec<&'a Entry>,
    pub policies: Vec<&'a Entry>,
    pub connections: Option<Vec<&'a Entry>>,
    pub teams: Option<Vec<&'a Entry>>,
}

impl Joined<'_> {
    pub fn digest(&self) -> String {
        let rules = self.rules.as_deref().unwrap_or_default();
        let parts = [&self.settings, rules, &self.sets, &self.policies];
        let mut parts = parts.map(|entries| canonical_map(entries.iter().copied())).to_vec();
        for (key, entries) in [("connections", &self.connections), ("teams", &self.teams)] {
            if let Some(entries) = entries {
                parts.push(format!("{key}={}", canonical_map(entries.iter().copied())));
            }
        }
        fingerprint(&parts.join(","))
    }
}

/// Serialises a node for the digest, independently of quoting, layout and the order of keys.
fn canonical(node: &Node) -> String {
    match &node.value {
        Value::Null { .. } => "null".into(),
        Value::Text(text) => format!("{}:{text}", text.len()),
        Value::List(items) => {
            format!("[{}]", items.iter().map(canonical).collect::<Vec<_>>().join(","))
        }
        Value::Map(entries) => canonical_map(entries.iter()),
    }
}

fn canonical_map<'a>(entries: impl Iterator<Item = &'a Entry>) -> String {
    let serialise =
        |entry: &Entry| format!("{}:{}={}", entry.key.len(), entry.key, canonical(&entry.value));
    let mut entries: Vec<_> = entries.map(serialise).collect();
    entries.sort();
    format!("{{{}}}", entries.join(","))
}

pub fn join<'a>(report: &Report, documents: &'a [Node]) -> Joined<'a> {
    let mut joined = Joined::default();
    let entries = documents.iter().flat_map(|root| report.map("", root).unwrap_or_default());
    for entry in entries.filter(|entry| !entry.key.starts_with("x-")) {
        let section = match entry.key.as_str() {
            "kubernetes" if matches!(entry.value.value, Value::Null { blank: true }) => {
                let fix = "write `kubernetes: {}` for the defaults, or remove the key";
                let error = Diagnostic::new("this is empty").fix(fix);
                report.error("kubernetes", error.at(&entry.key_span));
                continue;
            }
            key @ ("rules" | RULES_ALIAS | "policies" | "connections" | "teams")
                if matches!(entry.value.value, Value::Null { blank: true }) =>
            {
                // A truncated file can end like this. If another file has the same key, nothing
                // else would report it.
                let fix = format!("indent its entries below it, or write `{key}: {{}}` for none");
                report.error(key, Diagnostic::new("this is empty").fix(fix).at(&entry.key_span));
                if key != "policies" {
                    // This avoids a second error, that `rules` is missing.
                    joined.rules.get_or_insert_default();
                }
                continue;
            }
            key if entry.value.is_null() && TOP.key(key).is_some_and(|known| !known.narrows) => {
                continue;
            }
            "rules" | RULES_ALIAS => joined.rules.get_or_insert_default(),
            "sets" => &mut joined.sets,
            "policies" => &mut joined.policies,
            "connections" => joined.connections.get_or_insert_default(),
            "teams" => joined.teams.get_or_insert_default(),
            _ => {
                joined.settings.push(entry);
                continue;
            }
        };
        let entries = report.map(&entry.key, &entry.value).unwrap_or_default();
        section.extend(entries.iter().filter(|named| check_named_entry(report, &entry.key, named)));
    }
    Joined {
        settings: sort_and_refuse_duplicates(report, "", joined.settings),
        rules: joined.rules.map(|rules| sort_and_refuse_duplicates(report, "rules", rules)),
        sets: sort_and_refuse_duplicates(report, "sets", joined.sets),
        policies: sort_and_refuse_duplicates(report, "policies", joined.policies),
        connections: joined
            .connections
            .map(|entries| sort_and_refuse_duplicates(report, "connections", entries)),
        teams: joined.teams.map(|entries| sort_and_refuse_duplicates(report, "teams", entries)),
    }
}

/// Whether a named entry, such as a rule or a set, should be read. It reports a bad name or a blank
/// value.
pub fn check_named_entry(report: &Report, path: &str, entry: &Entry) -> bool {
    let name = &entry.key;
    let error = match entry.value.value {
        // An explicit `null` drops the entry. A blank is an error, because a truncated file can end
        // in one.
        Value::Null { blank: false } => return false,
        Value::Null { blank: true } => Diagnostic::new(format!("{} is empty", quote(name)))
            .fix("indent its content below it, or remove it"),
        _ if name.trim().is_empty()
            || name.len() > MAX_NAME_LENGTH
            || name.starts_with('$')
            || crate::model::text::printable(name) != name.as_str() =>
        {
            Diagnostic::new(format!("{} is not a valid name", quote(name))).fix(format!(
                "use 1 to {MAX_NAME_LENGTH} printable characters, with no `$` in front"
            ))
        }
        _ => return true,
    };
    report.error(path, error.at(&entry.key_span));
    false
}

pub fn sort_and_refuse_duplicates<'a>(
    report: &Report,
    path: &str,
    entries: Vec<&'a Entry>,
) -> Vec<&'a Entry> {
    let mut by_name = BTreeMap::new();
    for entry in entries {
        let first: &Entry = by_name.entry(entry.key.as_str()).or_insert(entry);
        if !std::ptr::eq(first, entry) {
            let error = Diagnostic::new(format!("{} is given twice", quote(&entry.key)))
                .at(&entry.key_span)
                .also(&first.key_span, "also here");
            report.error(path, error.fix("keep one of the two: no file overrides another"));
        }
    }
    by_name.into_values().collect()
}

/// Tags such as `!vault` are meant for other programs. If they were ignored, `except: !db` would be
/// read as a blank.
pub fn refuse_tags(report: &Report, node: &Node) {
    if let Some(tag) = &node.tag {
        let tag = quote(&format!("!{tag}"));
        let error = Diagnostic::new(format!("the YAML tag {tag} is not supported"));
        report.error(
            "",
            error.fix("write the value itself; quote text that starts with `!`").at(&node.span),
        );
    }
    let values = node.as_map().unwrap_or_default().iter().map(|entry| &entry.value);
    for child in values.chain(node.as_list().unwrap_or_default()) {
        refuse_tags(report, child);
    }
}
