//! Names and globs, as selectors use them.

use std::fmt;

use wildmatch::WildMatch;

use crate::model::{Origin, PoolKind, Unit};

/// A name, or a glob with `*` and `?`.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    text: String,
    glob: Option<WildMatch>,
    /// For a node group pattern, the kind that its prefix (such as `karpenter/`) names.
    pub kind: PoolKind,
    /// `None` if the pattern came from the command line.
    pub origin: Option<Origin>,
}

impl Pattern {
    /// `all` is a keyword, so a node group that is really named `all` is written `managed/all`.
    pub const MANAGED: &str = "managed/";

    pub fn new(text: &str, origin: Option<Origin>) -> Self {
        let glob = text.contains(['*', '?']).then(|| WildMatch::new(text));
        Self { text: text.into(), glob, kind: PoolKind::by_prefix(text), origin }
    }

    /// The name or glob without a `managed/` prefix. `Display` gives it as it was written.
    pub fn as_str(&self) -> &str {
        self.text.strip_prefix(Self::MANAGED).unwrap_or(&self.text)
    }

    /// Whether this is the keyword `all`, which means every node group.
    pub fn is_all(&self) -> bool {
        self.text.eq_ignore_ascii_case("all")
    }

    /// Converts the keyword `all` to `*`, and leaves any other pattern as it is.
    pub fn with_all_as_a_glob(&self) -> Self {
        if self.is_all() { Self::new("*", self.origin.clone()) } else { self.clone() }
    }

    /// For messages: ` (file:line)`, or nothing if the pattern came from the command line.
    pub fn written_at(&self) -> String {
        self.origin.as_ref().map(|origin| format!(" ({origin})")).unwrap_or_default()
    }

    pub fn is_glob(&self) -> bool {
        self.glob.is_some()
    }

    pub fn matches(&self, name: &str) -> bool {
        self.glob.as_ref().map_or_else(|| self.as_str() == name, |glob| glob.matches(name))
    }

    /// Whether this pattern matches every name that `inner` matches. It can give a false negative,
    /// but never a false positive.
    pub fn covers(&self, inner: &Self) -> bool {
        // `inner` is matched as plain text. That is unsound if this pattern has a `?`, which would
        // match a `*` in `inner` as if it were one character.
        let is_sound = !inner.is_glob() || !self.text.contains('?');
        self.text == inner.text || (is_sound && self.matches(inner.as_str()))
    }

    /// Whether some name could match both patterns. Two globs are assumed to overlap unless their
    /// literal beginnings or endings differ.
    pub fn may_match_the_same_name_as(&self, other: &Self) -> bool {
        fn literal_starts_agree(
            a: impl Iterator<Item = char>,
            b: impl Iterator<Item = char>,
        ) -> bool {
            let mut fixed = a.zip(b).take_while(|(a, b)| *a != '*' && *b != '*');
            fixed.all(|(a, b)| a == b || a == '?' || b == '?')
        }
        let (a, b) = (self.as_str(), other.as_str());
        match (self.is_glob(), other.is_glob()) {
            (true, true) => {
                literal_starts_agree(a.chars(), b.chars())
                    && literal_starts_agree(a.chars().rev(), b.chars().rev())
            }
            (true, false) => self.matches(b),
            (false, _) => other.matches(a),
        }
    }

    /// Whether this could match some node group of `kind`, which must be a kind whose names have a
    /// prefix.
    pub fn may_match(&self, kind: PoolKind) -> bool {
        let literal_prefix = self.text.split(['*', '?']).next().unwrap_or_default();
        literal_prefix.starts_with(kind.prefix())
            || (self.is_glob() && kind.prefix().starts_with(literal_prefix))
    }

    /// Whether this matches every possible node group of `kind`.
    pub(super) fn matches_every_name_of(&self, kind: PoolKind) -> bool {
        self.text
            .strip_suffix('*')
            .is_some_and(|literal_prefix| kind.prefix().starts_with(literal_prefix))
    }

    pub fn matches_unit(&self, unit: &Unit) -> bool {
        self.text == unit.id || self.matches(&unit.path)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Patterns(pub Vec<Pattern>);

impl Patterns {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Pattern> {
        self.0.iter()
    }

    /// Whether any pattern matches. An empty list matches nothing.
    pub fn matches(&self, name: &str) -> bool {
        self.iter().any(|pattern| pattern.matches(name))
    }

    /// Whether a single pattern matches every name that `inner` matches.
    pub fn covers(&self, inner: &Pattern) -> bool {
        self.iter().any(|pattern| pattern.covers(inner))
    }

    /// Like [`Self::matches`], but an empty list is a selector that was not given, and matches
    /// everything.
    pub fn admits(&self, name: &str) -> bool {
        self.is_empty() || self.matches(name)
    }

    /// Whether any pattern matches any of the organizational units that contain an account.
    pub fn matches_any_unit(&self, units: &[Unit]) -> bool {
        self.iter().any(|pattern| units.iter().any(|unit| pattern.matches_unit(unit)))
    }
}
