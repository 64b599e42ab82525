//! One policy's verdict on one permission.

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

/// The caller has checked the policy's scope.
pub fn judge(
    policy: &Policy,
    permission: &Permission,
    description: Option<&str>,
    lists: &PrefixLists,
) -> Option<Breach> {
    let is_picked = policy.traffic.overlaps(permission.direction, permission.traffic);
    is_picked.then(|| judge_peer(policy, Some(&permission.peer), description, lists))?
}

/// Of traffic that the policy picks. No `peer` is a security group that has yet to be looked up.
pub(super) fn judge_peer(
    policy: &Policy,
    peer: Option<&Peer>,
    description: Option<&str>,
    lists: &PrefixLists,
) -> Option<Breach> {
    if policy.deny {
        return Some(Breach::Denied);
    }
    let undescribed =
        policy.require_description && description.is_none_or(|it| it.trim().is_empty());
    let outside = policy.allow_only.as_ref().and_then(|it| outside(peer?, it, lists));
    let undescribed = undescribed.then_some(Breach::Undescribed);
    // What is known comes before what could not be read.
    match outside {
        Some(Breach::ListUnread(_)) => undescribed.or(outside),
        _ => outside.or(undescribed),
    }
}

fn outside(peer: &Peer, allowed: &[Network], lists: &PrefixLists) -> Option<Breach> {
    match peer {
        Peer::Group(_) => None,
        Peer::Network(network) => (!network.within(allowed)).then_some(Breach::Outside(*network)),
        Peer::PrefixList(id) => match lists.get(id).and_then(|list| list.entries.as_ref()) {
            None => Some(Breach::ListUnread(id.clone())),
            Some(entries) => {
                let entry = entries.iter().find(|entry| !entry.within(allowed))?;
                Some(Breach::ListOutside(id.clone(), *entry))
            }
        },
    }
}
