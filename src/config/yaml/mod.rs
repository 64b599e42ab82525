//! Parses YAML or JSON into a tree with source locations, within fixed size limits.
//!
//! Scalars are kept as text, and the key decides what they mean. YAML's own typing would read
//! `012345678901` as octal, `1.20` as `1.2` and `123456e78901` as infinity.

mod build;
mod prescan;
mod shape;

use std::sync::Arc;

use super::{Diagnostic, Diagnostics, Source, Span};

/// Enough for the maximum of 20,000 rules at 400 bytes each.
pub const MAX_BYTES: usize = 8 << 20;
/// Limits memory, which `MAX_BYTES` alone does not: parsing a 2-byte value takes about 200 bytes.
pub const MAX_VALUES: usize = 1_000_000;
/// Far above what any configuration needs, and far below what the stack holds.
pub const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug)]
pub struct Node {
    pub value: Value,
    /// A tag such as `!vault`, without the `!`.
    pub tag: Option<Box<str>>,
    /// A list or map has its first entry's span, and an alias its anchor's. Where the parser gives
    /// no location (escapes, multi-line text, `[]`), it is the span of the preceding scalar.
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Value {
    /// An explicit `null` or `~`, or a missing value if `blank` is true.
    Null {
        blank: bool,
    },
    Text(String),
    List(Vec<Node>),
    /// The entries in file order, with merge keys resolved and no duplicate keys.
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

    /// Describes the node's type for an error message.
    pub fn kind(&self) -> &'static str {
        match self.value {
            Value::Null { .. } => "nothing",
            Value::Text(_) => "a single value",
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
        }
    }
}

/// What remains of the size limits, which all the files of one configuration share.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    bytes: usize,
    values: usize,
    /// The initial number of `values`, for the error message.
    max_values: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self { bytes: MAX_BYTES, values: MAX_VALUES, max_values: MAX_VALUES }
    }
}

impl Budget {
    /// Enough for the 1,000 connections that a team may have, at 500 bytes each.
    pub const BYTES_FOR_A_TEAM: usize = 512 << 10;

    /// A team's bytes are limited when its files are read. This limits values, which aliases
    /// multiply.
    pub fn for_a_team() -> Self {
        const VALUES: usize = 100_000;
        Self { values: VALUES, max_values: VALUES, ..Self::default() }
    }
}

/// Parses a file's non-empty documents. Returns `None` after a syntax error or an exceeded limit.
/// After other errors, such as a duplicate key, the tree is only good for finding further errors.
pub fn parse(
    source: &Arc<Source>,
    budget: &mut Budget,
    diagnostics: &mut Diagnostics,
) -> Option<Vec<Node>> {
    // Serde gives a scalar's raw text only to a caller that knows a scalar is next. So `shape`
    // first records each value's kind and charges the budget, and then `build` makes the tree.
    let documents = prescan::check(source, budget)
        .and_then(|()| shape::read(source, budget))
        .and_then(|shape| build::read(source, shape, diagnostics));
    documents.map_err(|error| diagnostics.error(error)).ok()
}

pub const ADVICE_ON_LIMITS: &str =
    "split the configuration among several owners; each alias counts as a copy of its anchor";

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
    // An error at the end of the file is shown at the end of its last non-blank line.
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
