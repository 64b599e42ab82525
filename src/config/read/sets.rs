//! Named lists of peers: checked once, and opened wherever they are used.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::address::{self, Item};
use super::fields::Report;
use super::values::LONGEST_NAME;
use crate::config::sets::Definition;
use crate::config::yaml::{Entry, MAX_DEPTH};
use crate::config::{Diagnostic, SetMembers, Span, quote};
use crate::model::text::nearest;
use crate::model::{AccountId, Origin, Peer};

/// A large set in each of many rules multiplies a small file. This is 25 peers for each of the
/// most rules allowed, and some 100 MiB.
const MAX_OPENED: usize = 500_000;

pub struct Member {
    pub peer: Peer,
    pub account: Option<AccountId>,
    pub origin: Origin,
}

/// The sets that a member came through, outermost first.
pub type Via = Arc<[Arc<str>]>;

struct Set<'a> {
    name: Arc<str>,
    members: Vec<Member>,
    /// The sets within it, by position.
    inner: Vec<(usize, &'a Span)>,
    /// An error was reported in it or below it, so it is not opened.
    broken: bool,
    /// How many levels of sets it spans, once it has been checked.
    height: Option<usize>,
}

pub struct Sets<'a> {
    report: &'a Report,
    positions: BTreeMap<&'a str, usize>,
    all: Vec<Set<'a>>,
    opened: Cell<usize>,
    /// A file could not be read, and a set that seems unknown may be in it.
    partial: bool,
}

impl<'a> Sets<'a> {
    pub fn read(report: &'a Report, entries: &[&'a Entry], partial: bool) -> Self {
        let positions = entries.iter().enumerate().map(|(at, it)| (it.key.as_str(), at)).collect();
        let mut sets = Self { report, positions, all: Vec::new(), opened: Cell::new(0), partial };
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
                    inner.extend(self.find(&path, &name, &node.span).map(|it| (it, &node.span)));
                }
                None => {}
            }
        }
        let broken = members.len() + inner.len() < nodes.len();
        Set { name: entry.key.as_str().into(), members, inner, broken, height: None }
    }

    fn find(&self, path: &str, name: &str, place: &Span) -> Option<usize> {
        let position = self.positions.get(name).copied();
        if position.is_none() && !self.partial {
            let known = self.positions.keys().copied().take(1000);
            let worth_it = !self.report.is_full() && name.len() <= LONGEST_NAME;
            let fix = match worth_it.then(|| nearest(name, known)).flatten() {
                Some(meant) => format!("did you mean `${meant}`?"),
                None => "define it under `sets`, or add the file that does with --config".into(),
            };
            let error = Diagnostic::new(format!("there is no set named {}", quote(name)));
            self.report.error(path, error.fix(fix).at(place));
        }
        position
    }

    /// Finds circles and excessive depth. `trail` holds the sets on the way to this one.
    fn check(&mut self, position: usize, trail: &mut Vec<usize>) {
        if self.all[position].height.is_some() {
            return;
        }
        trail.push(position);
        let mut height = 1;
        for (inner, place) in self.all[position].inner.clone() {
            let error = if let Some(first) = trail.iter().position(|it| *it == inner) {
                let circle = trail[first..].iter().chain([&inner]);
                let names: Vec<_> = circle.map(|it| format!("${}", self.all[*it].name)).collect();
                Diagnostic::new(format!("this set is circular: {}", names.join(" → ")))
            } else if trail.len() + self.all[inner].height.unwrap_or(1) > MAX_DEPTH {
                Diagnostic::new(format!("sets are nested beyond the limit of {MAX_DEPTH} levels"))
            } else {
                self.check(inner, trail);
                height = height.max(1 + self.all[inner].height.unwrap_or(0));
                self.all[position].broken |= self.all[inner].broken;
                continue;
            };
            let set = &mut self.all[position];
            set.broken = true;
            let error = error.fix("list the peers here, in place of this set").at(place);
            self.report.error(&format!("sets.{}", set.name), error);
        }
        self.all[position].height = Some(height);
        trail.pop();
    }

    /// Every member of a set and of those within it, or `None` if an error stands in the way.
    pub fn open(&self, path: &str, name: &str, place: &Span) -> Option<Vec<(&Member, Via)>> {
        let position = self.find(path, name, place)?;
        if self.all[position].broken || self.opened.get() > MAX_OPENED {
            return None;
        }
        let mut found = Vec::new();
        self.collect(position, &[], &mut BTreeSet::new(), &mut found);
        if self.opened.get() > MAX_OPENED {
            let message = format!("sets give more than the limit of {MAX_OPENED} peers in all");
            let error = Diagnostic::new(message).fix("put a long list in a managed prefix list");
            self.report.error(path, error.at(place));
            return None;
        }
        Some(found)
    }

    pub fn members(&self) -> SetMembers {
        let define = |set: &Set<'_>| {
            let members = set.members.iter().map(|it| (it.peer.clone(), it.account.clone()));
            let inner_sets = set.inner.iter().map(|(inner, _)| self.all[*inner].name.clone());
            (
                set.name.clone(),
                Definition { members: members.collect(), inner_sets: inner_sets.collect() },
            )
        };
        SetMembers(self.all.iter().map(define).collect())
    }

    /// Each set is entered once, or sets that each use the next one twice would take for ever.
    fn collect<'s>(
        &'s self,
        position: usize,
        outer: &[Arc<str>],
        entered: &mut BTreeSet<usize>,
        found: &mut Vec<(&'s Member, Via)>,
    ) {
        let set = &self.all[position];
        self.opened.update(|opened| opened + set.members.len() + set.inner.len());
        let via: Via = outer.iter().chain([&set.name]).cloned().collect();
        found.extend(set.members.iter().map(|member| (member, Arc::clone(&via))));
        for (inner, _) in &set.inner {
            if entered.insert(*inner) {
                self.collect(*inner, &via, entered, found);
            }
        }
    }
}
