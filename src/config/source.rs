//! The text of one file, and places in it.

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
    /// Reads UTF-8, or UTF-16 with a byte order mark, and makes every line end `\n`. Bytes that are
    /// neither become U+FFFD, which does no harm in a comment and is refused in a value.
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

    /// The range is in bytes, and is moved onto whole characters of the text.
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

    /// Orders spans as a reader meets them.
    pub(super) fn position(&self) -> (&str, usize) {
        (&self.source.name, self.start)
    }

    /// Its first line, in three parts: before it, of it, and after it.
    pub(super) fn line(&self) -> [&str; 3] {
        let text = &self.source.text;
        let first = self.source.line_starts[self.origin().line - 1];
        let last = text[self.start..].find('\n').map_or(text.len(), |at| self.start + at);
        let end = self.end.min(last);
        [&text[first..self.start], &text[self.start..end], &text[end..last]]
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.origin())
    }
}
