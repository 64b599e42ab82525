//! Taking values out of one map of the tree, and reporting what is wrong under the key's path.

use std::cell::RefCell;

use super::values::{self, Parsed};
use crate::config::keys::{OTHER_SPELLINGS, Section};
use crate::config::yaml::{Entry, Node, Value};
use crate::config::{Diagnostic, Diagnostics, Span, quote};
use crate::model::text::nearest;

/// Where errors gather. A reader that meets one goes on with a default, so that one run finds them
/// all; what it builds from then on is thrown away.
#[derive(Default)]
pub struct Report(pub RefCell<Diagnostics>);

impl Report {
    pub fn error(&self, path: &str, diagnostic: Diagnostic) {
        self.0.borrow_mut().error(diagnostic.under(path));
    }

    pub fn warn(&self, path: &str, diagnostic: Diagnostic) {
        self.0.borrow_mut().warn(diagnostic.under(path));
    }

    /// Gives `None` if `read` reported an error, so that no further error is built on it.
    pub fn clean<T>(&self, read: impl FnOnce() -> T) -> Option<T> {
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
                .fix("write `key: value` lines, indented alike, with no `-` before them");
            self.error(path, error.at(&node.span));
        }
        node.as_map()
    }
}

pub struct Fields<'a> {
    pub report: &'a Report,
    path: String,
    /// Where the map is named, for what it lacks.
    place: Option<&'a Span>,
    section: &'static Section,
    /// Known keys that are not null.
    entries: Vec<&'a Entry>,
    /// Keys that were written but refused or misspelt, and so are not also reported as missing.
    attempted: Vec<&'static str>,
}

impl<'a> Fields<'a> {
    pub fn new(
        report: &'a Report,
        path: String,
        place: Option<&'a Span>,
        section: &'static Section,
        entries: impl IntoIterator<Item = &'a Entry>,
    ) -> Self {
        let mut fields =
            Self { report, path, place, section, entries: Vec::new(), attempted: Vec::new() };
        for entry in entries {
            fields.admit(entry);
        }
        fields
    }

    /// Reads `node` as a section, and reports the required keys that it lacks.
    pub fn open(
        report: &'a Report,
        path: String,
        place: &'a Span,
        section: &'static Section,
        node: &'a Node,
    ) -> Option<Self> {
        let entries = report.map(&path, node)?;
        let fields = Self::new(report, path, Some(place), section, entries);
        fields.check_required();
        Some(fields)
    }

    fn admit(&mut self, entry: &'a Entry) {
        let Some(key) = self.section.key(&entry.key) else { return self.unknown(entry) };
        let is_empty = match &entry.value.value {
            Value::Null { blank } => *blank,
            Value::Text(text) => text.trim().is_empty(),
            Value::List(_) => entry.value.flatten().is_empty(),
            Value::Map(entries) => entries.is_empty(),
        };
        if key.narrows && is_empty {
            let needed = self.section.required.contains(&key.name);
            let fix = if needed { "give it a value" } else { "give it a value, or remove the key" };
            let error = Diagnostic::new("this is empty").fix(fix).at(&entry.key_span);
            self.report.error(&self.path_of(key.name), error);
            self.attempted.push(key.name);
        } else if !entry.value.is_null() {
            self.entries.push(entry);
        }
    }

    fn unknown(&mut self, entry: &Entry) {
        let error = Diagnostic::new(format!("unknown key {}", quote(&entry.key)));
        let meant = if self.report.is_full() { None } else { self.meant_by(&entry.key) };
        self.attempted.extend(meant);
        let fix = meant.map_or_else(
            || {
                let names: Vec<_> = self.section.keys().map(|key| key.name).collect();
                format!("check its indentation; the keys here are {}", names.join(", "))
            },
            |name| format!("did you mean `{name}`?"),
        );
        self.fail_at(&entry.key_span, error.fix(fix));
    }

    fn meant_by(&self, written: &str) -> Option<&'static str> {
        let bare = |name: &str| name.to_ascii_lowercase().replace(['_', '-', ' '], "");
        let written = Some(written).filter(|it| it.len() <= values::LONGEST_NAME)?;
        let names = || self.section.keys().map(|key| key.name);
        let spelling = bare(written);
        let is_spelling_of = |name: &&str| {
            let mut others = OTHER_SPELLINGS.iter().filter(|(ours, _)| ours == name);
            bare(name) == spelling || others.any(|(_, theirs)| theirs.contains(&spelling.as_str()))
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

    /// Whether the key was written, well or not.
    pub fn mentions(&self, key: &str) -> bool {
        self.entry(key).is_some() || self.was_attempted(key)
    }

    /// Whether an error has been reported that is likely why the key seems to be lacking.
    pub fn was_attempted(&self, key: &str) -> bool {
        self.attempted.contains(&key)
    }

    /// Whether some key was refused or misspelt, which may be why another seems to be lacking.
    pub fn is_in_doubt(&self) -> bool {
        !self.attempted.is_empty()
    }

    pub fn one<T>(&self, key: &str, parse: impl Fn(&str) -> Parsed<T>) -> Option<T> {
        let node = &self.entry(key)?.value;
        self.report.scalar(&self.path_of(key), node, parse)
    }

    pub fn flag(&self, key: &str) -> bool {
        self.one(key, values::flag).unwrap_or(false)
    }

    pub fn many<T>(&self, key: &str, parse: impl Fn(&str) -> Parsed<T>) -> Vec<T> {
        self.placed(key, parse).into_iter().map(|(value, _)| value).collect()
    }

    /// Like [`Self::many`], with the place of each value.
    pub fn placed<T>(&self, key: &str, parse: impl Fn(&str) -> Parsed<T>) -> Vec<(T, &'a Span)> {
        let Some(entry) = self.entry(key) else { return Vec::new() };
        let path = self.path_of(key);
        let read = |node: &'a Node| Some((self.report.scalar(&path, node, &parse)?, &node.span));
        entry.value.flatten().into_iter().filter_map(read).collect()
    }

    pub fn section(&self, key: &str, section: &'static Section) -> Option<Self> {
        let entry = self.entry(key)?;
        Self::open(self.report, self.path_of(key), &entry.key_span, section, &entry.value)
    }

    /// An error in the map as a whole.
    pub fn fail(&self, error: Diagnostic) {
        match self.place {
            Some(place) => self.fail_at(place, error),
            None => self.report.error(&self.path, error),
        }
    }

    pub fn fail_at(&self, place: &Span, error: Diagnostic) {
        self.report.error(&self.path, error.at(place));
    }

    /// An error in the value of a key.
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
