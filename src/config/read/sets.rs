//! Reads `sets`, the named lists of peers. Each set is checked once, and expanded wherever it is
//! used.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::address::{self, Item};
use super::fields::Report;
use super::values::MAX_NAME_LENGTH;
use crate::config::sets::Definition;
use crate::config::yaml::{Entry, MAX_DEPTH};
use crate::config::{Diagnostic, SetMembers, Span, quote};
use crate::model::text::nearest;
use crate::model::{AccountId, Origin, Peer};

/// The limit on peers expanded from sets, over all rules. Without it, a small file that uses a
/// large set in many rules could exhaust memory. It allows 25 peers for each of 20,000 rules, which
/// takes about 100 MiB.
const MAX_EXPANDED: usize = 500_000;

pub struct Member {
    pub peer: Peer,
    pub account: Option<AccountId>,
    pub origin: Origin,
}

/// The sets through which a member was included, outermost first.
pub type Via = Arc<[Arc<str>]>;

struct Set<'a> {
    name: Arc<str>,
    members: Vec<Member>,
    /// The nested sets, as indexes into [`Sets::all`].
    inner: Vec<(usize, &'a Span)>,
    /// An error was reported in this set or a nested one, so it is never expanded.
    has_error: bool,
    /// The number of levels of sets, counting this one. `None` until the set has been checked.
    height: Option<usize>,
}

pub struct Sets<'a> {
    report: &'a Report,
    positions: BTreeMap<&'a str, usize>,
    all: Vec<Set<'a>>,
    /// The running total that [`MAX_EXPANDED`] limits.
    expanded: Cell<usize>,
    /// A file could not be parsed. Unknown sets are then not reported, because they may be in it.
    has_unread_file: bool,
}

impl<'a> Sets<'a> {
    pub fn read(report: &'a Report, entries: &[&'a Entry], has_unread_file: bool) -> Self {
        let positions =
            entries.iter().enumerate().map(|(at, entry)| (entry.key.as_str(), at)).collect();
        let mut sets =
            Self { report, positions, all: Vec::new(), expanded: Cell::new(0), has_unread_file };
        sets.all = entries.iter().map(|entry| sets.define(entry)).collect();
        for position in 0..sets.all.len() {
            sets.check(position, &mut Vec::new());
        }
        sets
    }

    fn define(&self, entry: &'a Entry) -> Set<'a> {
        let path = format!("sets.{}", entry.key);
        let (mut members, mut inner) = (Vec::new(), Vec::new());
        let nodes = entry.value.flatten();
        for node in &nodes {
            match self.report.scalar(&path, node, address::item) {
                Some(Item::Peer(peer, account)) => {
                    members.push(Member { peer, account, origin: node.span.origin() });
                }
                Some(Item::Set(name)) => {
                    inner.extend(
                        self.find(&path, &name, &node.span).map(|index| (index, &node.span)),
                    );
                }
                None => {}
            }
        }
        let has_error = members.len() + inner.len() < nodes.len();
        Set { name: entry.key.as_str().into(), members, inner, has_error, height: None }
    }

    fn find(&self, path: &str, name: &str, span: &Span) -> Option<usize> {
        let position = self.positions.get(name).copied();
        if position.is_none() && !self.has_unread_file {
            // Edit distances are costly, so the search for a similar name is bounded.
            let known = self.positions.keys().copied().take(1000);
            let should_search = !self.report.is_full() && name.len() <= MAX_NAME_LENGTH;
            let suggestion = if should_search { nearest(name, known) } else { None };
            let fix = match suggestion {
                Some(meant) => format!("did you mean `${meant}`?"),
                None => {
                    "define it under `sets`, or pass the file that defines it to --config".into()
                }
            };
            let error = Diagnostic::new(format!("there is no set named {}", quote(name)));
            self.report.error(path, error.fix(fix).at(span));
        }
        position
    }

    /// Reports cycles and excessive nesting. `ancestors` holds the sets that lead to this one.
    fn check(&mut self, position: usize, ancestors: &mut Vec<usize>) {
        if self.all[position].height.is_some() {
            return;
        }
        ancestors.push(position);
        let mut height = 1;
        for (inner, span) in self.all[position].inner.clone() {
            let error = if let Some(first) =
                ancestors.iter().position(|ancestor| *ancestor == inner)
            {
                let cycle = ancestors[first..].iter().chain([&inner]);
                let names: Vec<_> =
                    cycle.map(|index| format!("${}", self.all[*index].name)).collect();
                Diagnostic::new(format!("this set is circular: {}", names.join(" → ")))
            } else if ancestors.len() + self.all[inner].height.unwrap_or(1) > MAX_DEPTH {
                Diagnostic::new(format!("sets are nested beyond the limit of {MAX_DEPTH} levels"))
            } else {
                self.check(inner, ancestors);
                height = height.max(1 + self.all[inner].height.unwrap_or(0));
                self.all[position].has_error |= self.all[inner].has_error;
                continue;
            };
            let set = &mut self.all[position];
            set.has_error = true;
            let error = error.fix("replace this reference with the peers themselves").at(span);
            self.report.error(&format!("sets.{}", set.name), error);
        }
        self.all[position].height = Some(height);
        ancestors.pop();
    }

    /// Every member of a set and of its nested sets. Returns `None` after an error.
    pub fn expand(&self, path: &str, name: &str, span: &Span) -> Option<Vec<(&Member, Via)>> {
        let position = self.find(path, name, span)?;
        if self.all[position].has_error || self.expanded.get() > MAX_EXPANDED {
            return None;
        }
        let mut found = Vec::new();
        self.collect(position, &[], &mut BTreeSet::new(), &mut found);
        if self.expanded.get() > MAX_EXPANDED {
            let message =
                format!("the sets expand to more than the limit of {MAX_EXPANDED} peers in total");
            let error = Diagnostic::new(message).fix("put a long list in a managed prefix list");
            self.report.error(path, error.at(span));
            return None;
        }
        Some(found)
    }

    pub fn members(&self) -> SetMembers {
        let define = |set: &Set<'_>| {
            let members =
                set.members.iter().map(|member| (member.peer.clone(), member.account.clone()));
            let inner_sets = set.inner.iter().map(|(inner, _)| self.all[*inner].name.clone());
            (
                set.name.clone(),
                Definition { members: members.collect(), inner_sets: inner_sets.collect() },
            )
        };
        SetMembers(self.all.iter().map(define).collect())
    }

    /// Each set is visited only once. Otherwise a chain of sets that each use the next one twice
    /// would take exponential time.
    fn collect<'s>(
        &'s self,
        position: usize,
        outer: &[Arc<str>],
        visited: &mut BTreeSet<usize>,
        found: &mut Vec<(&'s Member, Via)>,
    ) {
        let set = &self.all[position];
        self.expanded.update(|expanded| expanded + set.members.len() + set.inner.len());
        let via: Via = outer.iter().chain([&set.name]).cloned().collect();
        found.extend(set.members.iter().map(|member| (member, Arc::clone(&via))));
        for (inner, _) in &set.inner {
            if visited.insert(*inner) {
                self.collect(*inner, &via, visited, found);
            }
        }
    }
}
