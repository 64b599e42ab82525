//! Joining the top levels of several files and documents into one.

use std::collections::BTreeMap;

use super::fields::Report;
use super::values::LONGEST_NAME;
use crate::config::keys::{RULES_ALIAS, TOP};
use crate::config::yaml::{Entry, Node, Value};
use crate::config::{Diagnostic, quote};
use crate::model::text::fingerprint;

#[derive(Default)]
pub struct Joined<'a> {
    /// Every other top-level key, known or not.
    pub settings: Vec<&'a Entry>,
    /// Sorted by name, like the next two. `None` if no file has the key.
    pub rules: Option<Vec<&'a Entry>>,
    pub sets: Vec<&'a Entry>,
    pub policies: Vec<&'a Entry>,
    /// Like `rules`.
    pub connections: Option<Vec<&'a Entry>>,
    pub teams: Option<Vec<&'a Entry>>,
}

impl Joined<'_> {
    pub fn digest(&self) -> String {
        let rules = self.rules.as_deref().unwrap_or_default();
        let parts = [&self.settings, rules, &self.sets, &self.policies];
        let mut parts = parts.map(|entries| plain_map(entries.iter().copied())).to_vec();
        for (key, entries) in [("connections", &self.connections), ("teams", &self.teams)] {
            parts.extend(
                entries.iter().map(|it| format!("{key}={}", plain_map(it.iter().copied()))),
            );
        }
        fingerprint(&parts.join(","))
    }
}

/// The same text for the same values, however they were written.
fn plain(node: &Node) -> String {
    match &node.value {
        Value::Null { .. } => "null".into(),
        Value::Text(text) => format!("{}:{text}", text.len()),
        Value::List(items) => {
            format!("[{}]", items.iter().map(plain).collect::<Vec<_>>().join(","))
        }
        Value::Map(entries) => plain_map(entries.iter()),
    }
}

fn plain_map<'a>(entries: impl Iterator<Item = &'a Entry>) -> String {
    let entry = |it: &Entry| format!("{}:{}={}", it.key.len(), it.key, plain(&it.value));
    let mut entries: Vec<_> = entries.map(entry).collect();
    entries.sort();
    format!("{{{}}}", entries.join(","))
}

pub fn join<'a>(report: &Report, documents: &'a [Node]) -> Joined<'a> {
    let mut joined = Joined::default();
    let entries = documents.iter().flat_map(|root| report.map("", root).unwrap_or_default());
    for entry in entries.filter(|entry| !entry.key.starts_with("x-")) {
        let named = match entry.key.as_str() {
            "kubernetes" if matches!(entry.value.value, Value::Null { blank: true }) => {
                let fix = "write `kubernetes: {}` for the defaults, or remove the key";
                let error = Diagnostic::new("this is empty").fix(fix);
                report.error("kubernetes", error.at(&entry.key_span));
                continue;
            }
            key @ ("rules" | RULES_ALIAS | "policies" | "connections" | "teams")
                if matches!(entry.value.value, Value::Null { blank: true }) =>
            {
                // A file that was cut off can end like this, with another file giving the key too.
                let fix = format!("indent its entries below it, or write `{key}: {{}}` for none");
                report.error(key, Diagnostic::new("this is empty").fix(fix).at(&entry.key_span));
                joined.rules = joined.rules.or((key != "policies").then(Vec::new));
                continue;
            }
            key if entry.value.is_null() && TOP.key(key).is_some_and(|it| !it.narrows) => continue,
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
        named.extend(entries.iter().filter(|it| is_named_well(report, &entry.key, it)));
    }
    Joined {
        settings: distinct(report, "", joined.settings),
        rules: joined.rules.map(|rules| distinct(report, "rules", rules)),
        sets: distinct(report, "sets", joined.sets),
        policies: distinct(report, "policies", joined.policies),
        connections: joined.connections.map(|entries| distinct(report, "connections", entries)),
        teams: joined.teams.map(|entries| distinct(report, "teams", entries)),
    }
}

pub fn is_named_well(report: &Report, path: &str, entry: &Entry) -> bool {
    let name = &entry.key;
    let error = match entry.value.value {
        // Only a written `null` drops an entry: a blank is what a file that was cut off ends in.
        Value::Null { blank: false } => return false,
        Value::Null { blank: true } => Diagnostic::new(format!("{} is empty", quote(name)))
            .fix("indent its content below it, or remove it"),
        _ if name.trim().is_empty()
            || name.len() > LONGEST_NAME
            || name.starts_with('$')
            || crate::model::text::printable(name) != name.as_str() =>
        {
            Diagnostic::new(format!("{} is not a name", quote(name)))
                .fix(format!("use 1 to {LONGEST_NAME} printable characters, with no `$` in front"))
        }
        _ => return true,
    };
    report.error(path, error.at(&entry.key_span));
    false
}

pub fn distinct<'a>(report: &Report, path: &str, entries: Vec<&'a Entry>) -> Vec<&'a Entry> {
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

/// A tag means something to another program, and `except: !db` would otherwise be a blank.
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
