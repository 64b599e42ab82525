//! Names and globs, as selectors use them.

use std::fmt;

use wildmatch::WildMatch;

use crate::model::{Origin, PoolKind, Unit};

/// A name, or a glob with `*` and `?`.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    text: String,
    glob: Option<WildMatch>,
    /// As a pattern for pools: the kind that its prefix names.
    pub kind: PoolKind,
    /// Absent for one from the command line.
    pub origin: Option<Origin>,
}

impl Pattern {
    /// `all` stands for every node group, so one that has this very name is written `managed/all`.
    pub const MANAGED: &str = "managed/";

    pub fn new(text: &str, origin: Option<Origin>) -> Self {
        let glob = text.contains(['*', '?']).then(|| WildMatch::new(text));
        Self { text: text.into(), glob, kind: PoolKind::by_prefix(text), origin }
    }

    /// The name or the glob. `Display` gives it as it was written.
    pub fn as_str(&self) -> &str {
        self.text.strip_prefix(Self::MANAGED).unwrap_or(&self.text)
    }

    /// Whether it is the word for every node group.
    pub fn is_all(&self) -> bool {
        self.text.eq_ignore_ascii_case("all")
    }

    pub fn with_all_as_a_glob(&self) -> Self {
        if self.is_all() { Self::new("*", self.origin.clone()) } else { self.clone() }
    }

    pub fn is_glob(&self) -> bool {
        self.glob.is_some()
    }

    pub fn matches(&self, name: &str) -> bool {
        self.glob.as_ref().map_or_else(|| self.as_str() == name, |glob| glob.matches(name))
    }

    /// Whether it matches every name that `inner` does. It may miss a case, but never invents one.
    pub fn covers(&self, inner: &Self) -> bool {
        // A `?` here would match a `*` there as if that were one character.
        let can_match_its_text = !inner.is_glob() || !self.text.contains('?');
        self.text == inner.text || (can_match_its_text && self.matches(inner.as_str()))
    }

    /// It says no only if the two begin, or end, differently.
    pub fn may_match_the_same_name_as(&self, other: &Self) -> bool {
        fn agree(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> bool {
            let mut fixed = a.zip(b).take_while(|(a, b)| *a != '*' && *b != '*');
            fixed.all(|(a, b)| a == b || a == '?' || b == '?')
        }
        let (a, b) = (self.as_str(), other.as_str());
        match (self.is_glob(), other.is_glob()) {
            (true, true) => agree(a.chars(), b.chars()) && agree(a.chars().rev(), b.chars().rev()),
            (true, false) => self.matches(b),
            (false, _) => other.matches(a),
        }
    }

    /// Whether it could match the name of some pool of a kind that has a prefix.
    pub fn may_match(&self, kind: PoolKind) -> bool {
        let head = self.text.split(['*', '?']).next().unwrap_or_default();
        head.starts_with(kind.prefix()) || (self.is_glob() && kind.prefix().starts_with(head))
    }

    /// Whether it matches the name of every pool of a kind.
    pub(super) fn matches_every(&self, kind: PoolKind) -> bool {
        self.text.strip_suffix('*').is_some_and(|head| kind.prefix().starts_with(head))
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

    /// Whether one of them matches; so never, if there are none.
    pub fn matches(&self, name: &str) -> bool {
        self.iter().any(|pattern| pattern.matches(name))
    }

    /// Whether one of them matches every name that `inner` does.
    pub fn covers(&self, inner: &Pattern) -> bool {
        self.iter().any(|pattern| pattern.covers(inner))
    }

    /// As a selector, where having none means that it was not given.
    pub fn admits(&self, name: &str) -> bool {
        self.is_empty() || self.matches(name)
    }

    /// Whether one of them matches one of the units above an account.
    pub fn matches_any_unit(&self, units: &[Unit]) -> bool {
        self.iter().any(|pattern| units.iter().any(|unit| pattern.matches_unit(unit)))
    }
}
