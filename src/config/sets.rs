//! The configuration's sets, for what is read after it: teams' connections, and `grant`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::model::{AccountId, Peer};

/// By name. A set is expanded only when it is used, since expanding them all can multiply a small file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SetMembers(pub(super) BTreeMap<Arc<str>, Definition>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Definition {
    pub members: Vec<Member>,
    pub inner_sets: Vec<Arc<str>>,
}

/// The account is from the form `ACCOUNT/sg-…`.
type Member = (Peer, Option<AccountId>);

impl SetMembers {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(AsRef::as_ref)
    }

    /// The members of a set and of those within it. It is empty if there is no such set.
    pub fn expand(&self, name: &str) -> Vec<&Member> {
        let (mut members, mut seen, mut waiting) = (Vec::new(), BTreeSet::new(), vec![name]);
        while let Some(name) = waiting.pop() {
            if let Some(set) = self.0.get(name).filter(|_| seen.insert(name)) {
                members.extend(&set.members);
                waiting.extend(set.inner_sets.iter().rev().map(AsRef::as_ref));
            }
        }
        members
    }
}
