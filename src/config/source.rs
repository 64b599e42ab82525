//! The text of one file, and spans within it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::model::{Origin, text};

pub struct Source {
    name: Arc<str>,
    text: String,
    line_starts: Vec<usize>,
}

impl Source {
    /// Decodes UTF-8, or UTF-16 with a byte order mark, and converts line endings to `\n`. Invalid
    /// bytes become U+FFFD, which is harmless in a comment and is refused in a value.
    pub fn decode(name: &str, bytes: &[u8]) -> Arc<Self> {
        let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n");
        let after_breaks = text.match_indices('\n').map(|(at, _)| at + 1);
        let line_starts = std::iter::once(0).chain(after_breaks).collect();
        Arc::new(Self { name: text::printable(name).into(), text, line_starts })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// `range` is in bytes. It is clamped to the text and widened to character boundaries.
    pub fn span(self: &Arc<Self>, range: Range<usize>) -> Span {
        let start = self.text.floor_char_boundary(range.start);
        let end = self.text.ceil_char_boundary(range.end.clamp(start, self.text.len()));
        Span { source: Arc::clone(self), start, end }
    }
}

#[derive(Clone)]
pub struct Span {
    source: Arc<Source>,
    start: usize,
    end: usize,
}

impl Span {
    pub fn origin(&self) -> Origin {
        let line = self.source.line_starts.partition_point(|start| *start <= self.start);
        Origin { file: Arc::clone(&self.source.name), line }
    }

    /// A sort key: the file name, then the offset in the file.
    pub(super) fn position(&self) -> (&str, usize) {
        (&self.source.name, self.start)
    }

    /// The line on which the span starts, split into the text before, inside and after the span.
    pub(super) fn line(&self) -> [&str; 3] {
        let text = &self.source.text;
        let line_start = self.source.line_starts[self.origin().line - 1];
        let line_end = text[self.start..].find('\n').map_or(text.len(), |at| self.start + at);
        let end = self.end.min(line_end);
        [&text[line_start..self.start], &text[self.start..end], &text[end..line_end]]
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.origin())
    }
}
