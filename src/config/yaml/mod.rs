//! YAML or JSON to a small tree that knows where each value stands, within fixed limits.
//!
//! A scalar stays the text that was written. YAML would make `012345678901` an octal number,
//! `1.20` into `1.2` and `123456e78901` into infinity; here the key decides what its text means.

mod build;
mod prescan;
mod shape;

use std::sync::Arc;

use super::{Diagnostic, Diagnostics, Source, Span};

/// Room for the most rules allowed, at 400 bytes each.
pub const MAX_BYTES: usize = 8 << 20;
/// Bounds memory, which bytes alone do not: a value of two bytes takes some 200 to read.
pub const MAX_VALUES: usize = 1_000_000;
/// Far above what any configuration needs, and far below what the stack holds.
pub const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug)]
pub struct Node {
    pub value: Value,
    /// A tag such as `!vault`, without the `!`.
    pub tag: Option<Box<str>>,
    /// Of a list or a map, its first entry. Of an alias, what it stands for. Where the parser gives
    /// no place (escapes, several lines, `[]`), the key or the value before it.
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Value {
    /// `null` or `~`; or, if `blank`, nothing at all.
    Null {
        blank: bool,
    },
    Text(String),
    List(Vec<Node>),
    /// In the order written, with merge keys resolved and no key twice.
    Map(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub key_span: Span,
    pub value: Node,
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null { .. })
    }

    pub fn as_str(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_list(&self) -> Option<&[Node]> {
        match &self.value {
            Value::List(items) => Some(items),
            _ => None,
        }
    }

    pub fn as_map(&self) -> Option<&[Entry]> {
        match &self.value {
            Value::Map(entries) => Some(entries),
            _ => None,
        }
    }

    /// The items of a list, and of the lists within it. Anything else is a list of one.
    pub fn flatten(&self) -> Vec<&Node> {
        match self.as_list() {
            Some(items) => items.iter().flat_map(Self::flatten).collect(),
            None => vec![self],
        }
    }

    /// What it is, for a message.
    pub fn kind(&self) -> &'static str {
        match self.value {
            Value::Null { .. } => "nothing",
            Value::Text(_) => "a single value",
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
        }
    }
}

/// What is left of the limits, which hold for all the files of one run together.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    bytes: usize,
    values: usize,
    /// What `values` began as.
    most_values: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self { bytes: MAX_BYTES, values: MAX_VALUES, most_values: MAX_VALUES }
    }
}

impl Budget {
    /// Enough for the 1,000 connections that a team may have, at 500 bytes each.
    pub const BYTES_FOR_A_TEAM: usize = 512 << 10;

    /// The bytes are limited as the files are read. The values are limited here, since aliases multiply them.
    pub fn for_a_team() -> Self {
        const VALUES: usize = 100_000;
        Self { values: VALUES, most_values: VALUES, ..Self::default() }
    }
}

/// The documents of a file, less the empty ones.
///
/// A syntax error or a limit ends the file, and gives `None`. Other errors, such as a repeated key,
/// are added to `diagnostics` beside a tree that is good for finding more errors, and nothing else.
pub fn parse(
    source: &Arc<Source>,
    budget: &mut Budget,
    diagnostics: &mut Diagnostics,
) -> Option<Vec<Node>> {
    // Serde hands over a scalar's text only to a caller that knows a scalar comes next. So one
    // reading finds the shape, and spends the budget, and a second one builds the tree.
    let documents = prescan::check(source, budget)
        .and_then(|()| shape::read(source, budget))
        .and_then(|shape| build::read(source, shape, diagnostics));
    documents.map_err(|error| diagnostics.error(error)).ok()
}

pub const ADVICE_ON_LIMITS: &str =
    "split it among several owners; an alias counts as what it stands for";

pub(super) fn too_large() -> Diagnostic {
    Diagnostic::new(format!("the input is larger than the limit of {} MiB", MAX_BYTES >> 20))
        .fix(ADVICE_ON_LIMITS)
}

fn too_many_values(limit: usize) -> Diagnostic {
    Diagnostic::new(format!("the input has more than the limit of {limit} keys and values"))
        .fix(ADVICE_ON_LIMITS)
}

fn too_deep() -> Diagnostic {
    Diagnostic::new(format!("lists and maps are nested beyond the limit of {MAX_DEPTH} levels"))
        .fix("look for brackets that are never closed, or an alias inside its own anchor")
}

/// Points `diagnostic` at the place where the parser stopped.
fn locate(diagnostic: Diagnostic, source: &Arc<Source>, error: &serde_yaml::Error) -> Diagnostic {
    let at = error.location().map_or(0, |location| location.index());
    // The end of the file is shown as the end of its last line.
    let at = at.min(source.text().trim_end().len());
    diagnostic.at(&source.span(at..at + 1))
}

fn syntax_error(source: &Arc<Source>, error: &serde_yaml::Error) -> Diagnostic {
    let message = error.to_string();
    let at = error.location().map_or(0, |location| location.index());
    let line = source.span(at..at).line().concat();
    let fix = if message.contains("repetition limit") {
        return locate(too_many_values(MAX_VALUES), source, error);
    } else if message.contains("alias") || message.contains("unknown anchor") {
        "put a glob that starts with `*` in quotes; an alias needs its `&anchor` above it"
    } else if message.contains("Unicode character escape") {
        "write the character itself, not as a pair of `\\u` escapes; `jq .` does that for JSON"
    } else if line.starts_with("```") {
        "remove the Markdown fence around the file"
    } else if source.text().lines().any(|line| line.trim_start().starts_with("//")) {
        "a comment starts with `#`, not `//`"
    } else if line.contains('\t') {
        "indent with spaces, not tabs"
    } else if source.text().contains('\u{a0}') {
        "the file has a no-break space, as text copied from a web page does: type ordinary ones"
    } else {
        "check the indentation, quotes and brackets here and just above; quote text that has `: `"
    };
    locate(Diagnostic::new(format!("this is not valid YAML: {message}")).fix(fix), source, error)
}
