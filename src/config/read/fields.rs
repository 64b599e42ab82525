//! Reads the values of one YAML map, and reports each error under its key's path.

use std::cell::RefCell;

use super::values::{self, Parsed};
use crate::config::keys::{OTHER_SPELLINGS, Section};
use crate::config::yaml::{Entry, Node, Value};
use crate::config::{Diagnostic, Diagnostics, Span, quote};
use crate::model::text::nearest;

/// Collects errors and warnings. After an error, a reader continues with a default value so that
/// one run finds every error. The resulting configuration is discarded.
#[derive(Default)]
pub struct Report(pub RefCell<Diagnostics>);

impl Report {
    pub fn error(&self, path: &str, diagnostic: Diagnostic) {
        self.0.borrow_mut().error(diagnostic.for_key(path));
    }

    pub fn warn(&self, path: &str, diagnostic: Diagnostic) {
        self.0.borrow_mut().warn(diagnostic.for_key(path));
    }

    /// Runs `read`, and returns `None` if it reported an error. This avoids follow-on errors from a
    /// default value.
    pub fn unless_errors<T>(&self, read: impl FnOnce() -> T) -> Option<T> {
        let before = self.0.borrow().error_count();
        let value = read();
        (self.0.borrow().error_count() == before).then_some(value)
    }

    pub fn is_full(&self) -> bool {
        self.0.borrow().is_full()
    }

    pub fn scalar<T>(
        &self,
        path: &str,
        node: &Node,
        parse: impl Fn(&str) -> Parsed<T>,
    ) -> Option<T> {
        let parsed = match node.as_str() {
            Some(text) => parse(text.trim()),
            None => Err(Diagnostic::new(format!("expected a single value, found {}", node.kind()))),
        };
        parsed.map_err(|error| self.error(path, error.at(&node.span))).ok()
    }

    pub fn map<'a>(&self, path: &str, node: &'a Node) -> Option<&'a [Entry]> {
        if node.as_map().is_none() {
            let error = Diagnostic::new(format!("expected a map, found {}", node.kind()))
                .fix("write `key: value` lines with the same indentation, and no `-` before them");
            self.error(path, error.at(&node.span));
        }
        node.as_map()
    }
}

/// One YAML map, checked against the keys that its section allows.
pub struct Fields<'a> {
    pub report: &'a Report,
    path: String,
    /// The map's own key, where errors such as a missing key are shown. `None` at the top level.
    span: Option<&'a Span>,
    section: &'static Section,
    /// The entries whose key is known and whose value is not null.
    entries: Vec<&'a Entry>,
    /// Keys that were misspelt or wrongly left empty. They are not reported again as missing.
    rejected: Vec<&'static str>,
}

impl<'a> Fields<'a> {
    pub fn new(
        report: &'a Report,
        path: String,
        span: Option<&'a Span>,
        section: &'static Section,
        entries: impl IntoIterator<Item = &'a Entry>,
    ) -> Self {
        let mut fields =
            Self { report, path, span, section, entries: Vec::new(), rejected: Vec::new() };
        for entry in entries {
            fields.add(entry);
        }
        fields
    }

    /// Reads `node` as a section, and reports any required key that is missing.
    pub fn open(
        report: &'a Report,
        path: String,
        span: &'a Span,
        section: &'static Section,
        node: &'a Node,
    ) -> Option<Self> {
        let entries = report.map(&path, node)?;
        let fields = Self::new(report, path, Some(span), section, entries);
        fields.check_required();
        Some(fields)
    }

    fn add(&mut self, entry: &'a Entry) {
        let Some(key) = self.section.key(&entry.key) else { return self.report_unknown_key(entry) };
        let is_empty = match &entry.value.value {
            Value::Null { blank } => *blank,
            Value::Text(text) => text.trim().is_empty(),
            Value::List(_) => entry.value.flatten().is_empty(),
            Value::Map(entries) => entries.is_empty(),
        };
        if key.narrows && is_empty {
            let is_required = self.section.required.contains(&key.name);
            let fix =
                if is_required { "give it a value" } else { "give it a value, or remove the key" };
            let error = Diagnostic::new("this is empty").fix(fix).at(&entry.key_span);
            self.report.error(&self.path_of(key.name), error);
            self.rejected.push(key.name);
        } else if !entry.value.is_null() {
            self.entries.push(entry);
        }
    }

    fn report_unknown_key(&mut self, entry: &Entry) {
        let error = Diagnostic::new(format!("unknown key {}", quote(&entry.key)));
        let suggestion = if self.report.is_full() { None } else { self.suggest_key(&entry.key) };
        self.rejected.extend(suggestion);
        let fix = if let Some(name) = suggestion {
            format!("did you mean `{name}`?")
        } else {
            let names: Vec<_> = self.section.keys().map(|key| key.name).collect();
            format!("check its indentation; the keys here are {}", names.join(", "))
        };
        self.fail_at(&entry.key_span, error.fix(fix));
    }

    fn suggest_key(&self, written: &str) -> Option<&'static str> {
        let normalise = |name: &str| name.to_ascii_lowercase().replace(['_', '-', ' '], "");
        if written.len() > values::MAX_NAME_LENGTH {
            return None;
        }
        let names = || self.section.keys().map(|key| key.name);
        let spelling = normalise(written);
        let is_spelling_of = |name: &&str| {
            let mut others = OTHER_SPELLINGS.iter().filter(|(key, _)| key == name);
            normalise(name) == spelling
                || others.any(|(_, spellings)| spellings.contains(&spelling.as_str()))
        };
        names().find(is_spelling_of).or_else(|| nearest(written, names()))
    }

    pub fn check_required(&self) {
        for key in self.section.required.iter().filter_map(|name| self.section.key(name)) {
            if !self.mentions(key.name) {
                let error = Diagnostic::new(format!("`{}` is missing", key.name));
                self.fail(error.note(key.about.into()).fix(format!("add `{}`", key.name)));
            }
        }
    }

    pub fn path_of(&self, key: &str) -> String {
        if self.path.is_empty() { key.into() } else { format!("{}.{key}", self.path) }
    }

    pub fn entry(&self, key: &str) -> Option<&'a Entry> {
        self.entries.iter().copied().find(|entry| entry.key == key)
    }

    /// Whether the key was written, even if it was rejected.
    pub fn mentions(&self, key: &str) -> bool {
        self.entry(key).is_some() || self.was_rejected(key)
    }

    /// Whether the key was misspelt or wrongly left empty, which has already been reported.
    pub fn was_rejected(&self, key: &str) -> bool {
        self.rejected.contains(&key)
    }

    /// Whether any key was rejected. Callers then skip errors such as "this rule has no peer",
    /// which are probably a consequence.
    pub fn has_rejected_keys(&self) -> bool {
        !self.rejected.is_empty()
    }

    /// Parses a key's single value. Returns `None` if the key is absent, or after reporting an
    /// error.
    pub fn one<T>(&self, key: &str, parse: impl Fn(&str) -> Parsed<T>) -> Option<T> {
        let node = &self.entry(key)?.value;
        self.report.scalar(&self.path_of(key), node, parse)
    }

    pub fn flag(&self, key: &str) -> bool {
        self.one(key, values::flag).unwrap_or(false)
    }

    /// Parses a key's value or list of values. Invalid ones are reported and left out.
    pub fn many<T>(&self, key: &str, parse: impl Fn(&str) -> Parsed<T>) -> Vec<T> {
        self.many_with_spans(key, parse).into_iter().map(|(value, _)| value).collect()
    }

    /// Like [`Self::many`], with the span of each value.
    pub fn many_with_spans<T>(
        &self,
        key: &str,
        parse: impl Fn(&str) -> Parsed<T>,
    ) -> Vec<(T, &'a Span)> {
        let Some(entry) = self.entry(key) else { return Vec::new() };
        let path = self.path_of(key);
        let read = |node: &'a Node| Some((self.report.scalar(&path, node, &parse)?, &node.span));
        entry.value.flatten().into_iter().filter_map(read).collect()
    }

    pub fn section(&self, key: &str, section: &'static Section) -> Option<Self> {
        let entry = self.entry(key)?;
        Self::open(self.report, self.path_of(key), &entry.key_span, section, &entry.value)
    }

    /// Reports an error about the map as a whole.
    pub fn fail(&self, error: Diagnostic) {
        match self.span {
            Some(span) => self.fail_at(span, error),
            None => self.report.error(&self.path, error),
        }
    }

    pub fn fail_at(&self, span: &Span, error: Diagnostic) {
        self.report.error(&self.path, error.at(span));
    }

    /// Reports an error about one key's value.
    pub fn fail_on(&self, key: &str, error: Diagnostic) {
        match self.entry(key) {
            Some(entry) => self.report.error(&self.path_of(key), error.at(&entry.value.span)),
            None => self.fail(error),
        }
    }

    pub fn warn_on(&self, key: &str, warning: Diagnostic) {
        if let Some(entry) = self.entry(key) {
            self.report.warn(&self.path_of(key), warning.at(&entry.value.span));
        }
    }
}
