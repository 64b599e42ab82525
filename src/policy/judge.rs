//! One policy's verdict on one permission.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::config::Policy;
use crate::model::{Network, Peer, Permission, PrefixListId, PrefixLists};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Breach {
    #[error("it is denied")]
    Denied,
    #[error("{0} is not within the allowed networks")]
    Outside(Network),
    #[error("{0} holds {1}, which is not within the allowed networks")]
    ListOutside(PrefixListId, Network),
    #[error("the entries of {0} could not be read")]
    ListUnread(PrefixListId),
    #[error("it has no description")]
    Undescribed,
}

/// It looks through each prefix list once for each policy, however many groups name the list.
pub struct Judge<'a> {
    lists: &'a PrefixLists,
    verdicts: RefCell<Verdicts>,
}

/// By the policy's name and the list.
type Verdicts = BTreeMap<(Arc<str>, PrefixListId), Option<Breach>>;

impl<'a> Judge<'a> {
    pub fn new(lists: &'a PrefixLists) -> Self {
        Self { lists, verdicts: RefCell::default() }
    }

    /// The caller has checked the policy's scope.
    pub fn permission(
        &self,
        policy: &Policy,
        permission: &Permission,
        description: Option<&str>,
    ) -> Option<Breach> {
        let is_picked = policy.traffic.overlaps(permission.direction, permission.traffic);
        is_picked.then(|| self.peer(policy, Some(&permission.peer), description))?
    }

    /// Of traffic that the policy picks. No `peer` is a security group that has yet to be looked up.
    pub(super) fn peer(
        &self,
        policy: &Policy,
        peer: Option<&Peer>,
        description: Option<&str>,
    ) -> Option<Breach> {
        if policy.deny {
            return Some(Breach::Denied);
        }
        let undescribed =
            policy.require_description && description.is_none_or(|it| it.trim().is_empty());
        let undescribed = undescribed.then_some(Breach::Undescribed);
        // What is known comes before what could not be read.
        match peer.and_then(|peer| self.outside(policy, peer)) {
            unread @ Some(Breach::ListUnread(_)) => undescribed.or(unread),
            outside => outside.or(undescribed),
        }
    }

    fn outside(&self, policy: &Policy, peer: &Peer) -> Option<Breach> {
        let allowed = &policy.allow_only.as_ref()?.addresses;
        let id = match peer {
            Peer::Group(_) => return None,
            Peer::Network(it) => return (!allowed.contains(*it)).then_some(Breach::Outside(*it)),
            Peer::PrefixList(id) => id,
        };
        let look = || match self.lists.get(id).and_then(|list| list.entries.as_ref()) {
            None => Some(Breach::ListUnread(id.clone())),
            Some(entries) => {
                let entry = entries.iter().find(|entry| !allowed.contains(**entry))?;
                Some(Breach::ListOutside(id.clone(), *entry))
            }
        };
        self.verdicts
            .borrow_mut()
            .entry((policy.name.clone(), id.clone()))
            .or_insert_with(look)
            .clone()
    }
}
