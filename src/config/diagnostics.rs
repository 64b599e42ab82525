//! Errors and warnings about files, each with its location and a suggested fix.

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::Span;
use crate::model::text::{count, printable};
use crate::model::{Code, Finding, Findings};

/// Nobody fixes more errors than this in one go, so the rest are only counted.
const MAX_LISTED: usize = 50;
/// Values, and the source line on each side of a marked value, are cut to about a terminal's width.
const MAX_SHOWN_CHARS: usize = 120;

#[derive(Clone, Debug)]
pub struct Diagnostic {
    message: String,
    notes: Vec<String>,
    fix: Option<String>,
    /// The location of the problem, then at most one related location with its label.
    spans: Vec<(Span, Option<&'static str>)>,
}

impl Diagnostic {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), notes: Vec::new(), fix: None, spans: Vec::new() }
    }

    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    pub fn note(mut self, note: String) -> Self {
        self.notes.push(note);
        self
    }

    pub fn at(mut self, span: &Span) -> Self {
        self.spans.insert(0, (span.clone(), None));
        self
    }

    /// Adds a related location, such as the first definition of a duplicate.
    pub fn also(mut self, span: &Span, label: &'static str) -> Self {
        self.spans.push((span.clone(), Some(label)));
        self
    }

    /// Prefixes the message with the path of a key, such as `rules.ssh.ports`.
    pub(super) fn for_key(self, path: &str) -> Self {
        if path.is_empty() {
            return self;
        }
        Self { message: format!("{path}: {}", self.message), ..self }
    }

    pub fn finding(&self, code: Code) -> Finding {
        let location = self.spans.first().map(|(span, _)| format!("{}: ", span.origin()));
        let mut parts = vec![location.unwrap_or_default(), self.message.clone()];
        for (span, label) in &self.spans {
            if let Some(label) = label {
                parts.push(format!(" ({label}: {})", span.origin()));
            }
        }
        parts.extend(self.notes.iter().map(|note| format!("; {note}")));
        Finding { fix: self.fix.clone(), ..Finding::new(code, parts.concat()) }
    }

    fn position(&self) -> Option<(&str, usize)> {
        self.spans.first().map(|(span, _)| span.position())
    }

    fn render(&self, level: Level<'static>, renderer: &Renderer) -> String {
        let mut group = Group::with_title(level.primary_title(printable(&self.message)));
        for (span, label) in &self.spans {
            // The renderer gets only this line, escaped and truncated, because a file can be a
            // single line of several megabytes.
            let [before, marked, after] = span.line();
            let cut = before.char_indices().rev().nth(MAX_SHOWN_CHARS).map_or(0, |(at, _)| at);
            let [before, marked, after] = [&before[cut..], truncate(marked), truncate(after)]
                .map(|part| printable(&part.replace('\t', " ")).into_owned());
            let kind =
                if label.is_some() { AnnotationKind::Context } else { AnnotationKind::Primary };
            let origin = span.origin();
            group = group.element(
                Snippet::source(format!("{before}{marked}{after}\n"))
                    .path(origin.file.to_string())
                    .line_start(origin.line)
                    .annotation(kind.span(before.len()..before.len() + marked.len()).label(*label)),
            );
        }
        let notes = self.notes.iter().map(|note| Level::NOTE.message(printable(note)));
        let help = self.fix.iter().map(|fix| Level::HELP.message(printable(fix)));
        renderer.render(&[group.elements(notes.chain(help))]) + "\n\n"
    }
}

fn truncate(text: &str) -> &str {
    text.char_indices().nth(MAX_SHOWN_CHARS).map_or(text, |(at, _)| &text[..at])
}

/// Puts a user's text in backticks for a message, and truncates it if it is long.
pub fn quote(text: &str) -> String {
    let shown = truncate(text);
    format!("`{shown}{}`", if shown.len() < text.len() { "…" } else { "" })
}

/// Keeps the first [`MAX_LISTED`] diagnostics, and counts them all.
#[derive(Clone, Default)]
struct CappedList {
    kept: Vec<Diagnostic>,
    total: usize,
}

impl CappedList {
    fn push(&mut self, diagnostic: Diagnostic) {
        self.total += 1;
        if self.kept.len() < MAX_LISTED {
            self.kept.push(diagnostic);
        }
    }

    /// The kept diagnostics in file order, then one such as "and 3 more errors" for the rest.
    fn listed(&self, noun: &str) -> Vec<Diagnostic> {
        let mut listed = self.kept.clone();
        listed.sort_by(|a, b| a.position().cmp(&b.position()));
        let omitted = self.total - listed.len();
        if omitted > 0 {
            listed
                .push(Diagnostic::new(format!("and {}", count(omitted, &format!("more {noun}")))));
        }
        listed
    }
}

#[derive(Clone, Default)]
pub struct Diagnostics {
    errors: CappedList,
    warnings: CappedList,
}

impl Diagnostics {
    pub fn error(&mut self, diagnostic: Diagnostic) {
        self.errors.push(diagnostic);
    }

    pub fn warn(&mut self, diagnostic: Diagnostic) {
        self.warnings.push(diagnostic);
    }

    pub fn error_count(&self) -> usize {
        self.errors.total
    }

    pub fn warning_count(&self) -> usize {
        self.warnings.total
    }

    /// Whether further errors will only be counted. Callers then skip the costly search for a "did
    /// you mean".
    pub(super) fn is_full(&self) -> bool {
        self.errors.total >= MAX_LISTED
    }

    /// Renders in rustc's style, with ANSI colour. The output stream strips the colour where it is
    /// unwanted.
    pub fn render(&self) -> String {
        self.render_with(&Renderer::styled())
    }

    fn render_with(&self, renderer: &Renderer) -> String {
        let (warnings, errors) = (self.warnings.listed("warning"), self.errors.listed("error"));
        let warnings = warnings.iter().map(|warning| warning.render(Level::WARNING, renderer));
        warnings.chain(errors.iter().map(|error| error.render(Level::ERROR, renderer))).collect()
    }

    pub fn findings(&self) -> Findings {
        let findings = |list: &CappedList, noun, code| {
            list.listed(noun).iter().map(|diagnostic| diagnostic.finding(code)).collect()
        };
        Findings {
            held: Vec::new(),
            warnings: findings(&self.warnings, "warning", Code::ConfigWarning),
            errors: findings(&self.errors, "error", Code::ConfigInvalid),
        }
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(error: Diagnostic) -> Self {
        let mut diagnostics = Self::default();
        diagnostics.error(error);
        diagnostics
    }
}

impl fmt::Debug for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n{}", self.render_with(&Renderer::plain()))
    }
}
