//! What is wrong with a file: where, what, and the fix.

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::Span;
use crate::model::text::{count, printable};
use crate::model::{Code, Finding, Findings};

/// More than anyone mends in one sitting. The rest are only counted.
const MOST_KEPT: usize = 50;
/// How much is shown, in characters, of a value and of the line on either side of it.
const MOST_SHOWN: usize = 120;

#[derive(Clone, Debug)]
pub struct Diagnostic {
    message: String,
    notes: Vec<String>,
    fix: Option<String>,
    /// The place itself, then at most one other that explains it.
    places: Vec<(Span, Option<&'static str>)>,
}

impl Diagnostic {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), notes: Vec::new(), fix: None, places: Vec::new() }
    }

    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    pub fn note(mut self, note: String) -> Self {
        self.notes.push(note);
        self
    }

    pub fn at(mut self, span: &Span) -> Self {
        self.places.insert(0, (span.clone(), None));
        self
    }

    pub fn also(mut self, span: &Span, label: &'static str) -> Self {
        self.places.push((span.clone(), Some(label)));
        self
    }

    /// Names the key that it is about, such as `rules.ssh.ports`.
    pub(super) fn under(self, path: &str) -> Self {
        if path.is_empty() {
            return self;
        }
        Self { message: format!("{path}: {}", self.message), ..self }
    }

    pub fn finding(&self, code: Code) -> Finding {
        let place = self.places.first().map(|(span, _)| format!("{}: ", span.origin()));
        let others = self.places.iter().filter_map(|(span, label)| Some((span, (*label)?)));
        let others: Vec<_> =
            others.map(|(span, label)| format!(" ({label}: {})", span.origin())).collect();
        let message = format!("{}{}{}", place.unwrap_or_default(), self.message, others.concat());
        let message = [&[message], &self.notes[..]].concat().join("; ");
        Finding { fix: self.fix.clone(), ..Finding::new(code, message) }
    }

    fn render(&self, level: Level<'static>, renderer: &Renderer) -> String {
        let mut group = Group::with_title(level.primary_title(printable(&self.message)));
        for (span, label) in &self.places {
            // Only this line is handed over, escaped and cut: a file can be one line of megabytes.
            let [before, marked, after] = span.line();
            let cut = before.char_indices().rev().nth(MOST_SHOWN).map_or(0, |(at, _)| at);
            let [before, marked, after] = [&before[cut..], head(marked), head(after)]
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

fn head(text: &str) -> &str {
    text.char_indices().nth(MOST_SHOWN).map_or(text, |(at, _)| &text[..at])
}

/// A user's text as a message shows it.
pub fn quote(text: &str) -> String {
    let shown = head(text);
    format!("`{shown}{}`", if shown.len() < text.len() { "…" } else { "" })
}

#[derive(Clone, Default)]
struct Pile {
    kept: Vec<Diagnostic>,
    total: usize,
}

impl Pile {
    fn push(&mut self, diagnostic: Diagnostic) {
        self.total += 1;
        if self.kept.len() < MOST_KEPT {
            self.kept.push(diagnostic);
        }
    }

    fn listed(&self, noun: &str) -> Vec<Diagnostic> {
        let mut listed = self.kept.clone();
        listed.sort_by(|a, b| {
            let [a, b] = [a, b].map(|it| it.places.first().map(|(span, _)| span.position()));
            a.cmp(&b)
        });
        let rest = self.total - listed.len();
        let more = count(rest, &format!("more {noun}"));
        listed.extend((rest > 0).then(|| Diagnostic::new(format!("and {more}"))));
        listed
    }
}

#[derive(Clone, Default)]
pub struct Diagnostics {
    errors: Pile,
    warnings: Pile,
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

    /// Further errors are only counted, so no effort need go into their wording.
    pub(super) fn is_full(&self) -> bool {
        self.errors.total >= MOST_KEPT
    }

    /// Like rustc's, with ANSI colour, which the output stream strips where it is unwanted.
    pub fn render(&self) -> String {
        self.render_with(&Renderer::styled())
    }

    fn render_with(&self, renderer: &Renderer) -> String {
        let (warnings, errors) = (self.warnings.listed("warning"), self.errors.listed("error"));
        let warnings = warnings.iter().map(|it| it.render(Level::WARNING, renderer));
        warnings.chain(errors.iter().map(|it| it.render(Level::ERROR, renderer))).collect()
    }

    pub fn findings(&self) -> Findings {
        let findings =
            |pile: &Pile, noun, code| pile.listed(noun).iter().map(|it| it.finding(code)).collect();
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
