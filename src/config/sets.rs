//! The configuration's sets, kept for input that is read later: teams' connections and the
//! arguments of `grant`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::model::{AccountId, Peer};

/// The sets by name. Each is expanded only when it is used, because expanding all the nested sets
/// of even a small file can take a great deal of memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SetMembers(pub(super) BTreeMap<Arc<str>, Definition>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Definition {
    pub members: Vec<Member>,
    pub inner_sets: Vec<Arc<str>>,
}

/// A peer, and its account if it was written as `ACCOUNT/sg-…`.
type Member = (Peer, Option<AccountId>);

impl SetMembers {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(AsRef::as_ref)
    }

    /// The members of a set and of the sets nested in it. The result is empty if there is no such
    /// set.
    pub fn expand(&self, name: &str) -> Vec<&Member> {
        let (mut members, mut seen, mut pending) = (Vec::new(), BTreeSet::new(), vec![name]);
        while let Some(name) = pending.pop() {
            if seen.insert(name)
                && let Some(set) = self.0.get(name)
            {
                members.extend(&set.members);
                pending.extend(set.inner_sets.iter().rev().map(AsRef::as_ref));
            }
        }
        members
    }
}
