//! What became of a declared rule, where it is not simply wanted on a group.

use std::sync::Arc;

use crate::config::{NamedGroup, Rule};
use crate::model::{GroupId, NodeGroupName, Origin, Peer, Permission, Traffic};
use crate::topology::Profile;
use crate::topology::named::Unusable;

/// Traffic that is declared and lacking. Live rules that it may be meant to replace must stay.
#[derive(Clone, Debug)]
pub struct Gap<'a> {
    pub rule: &'a Rule,
    pub traffic: Traffic,
    /// `None` if it is lacking on a shared or named group, for whoever carries that.
    pub pool: Option<&'a NodeGroupName>,
    pub extent: Extent<'a>,
    /// How many missing permissions it stands for.
    pub missing: usize,
    pub cause: Cause,
}

/// Where the rule is lacking.
#[derive(Clone, Debug)]
pub enum Extent<'a> {
    /// On all of its pool.
    Pool,
    Group(GroupId),
    /// On a group that it names, and that was not found. Any may have been meant.
    SomeNamedGroup,
    /// On one profile, for one peer. `None` is `self`.
    Profile(&'a Profile, Option<Peer>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// This pool, the rule's own or its peer, is being created or is in doubt.
    Unready(NodeGroupName),
    /// The pool is being deleted, and gets no new rule.
    Draining,
    /// This name in `except` was not found, and looks like the pool's.
    Misspelt(String),
    NoGroup,
    /// Some of the pool's interfaces have a group for it, and some have none.
    NoGroupOnProfile,
    /// This pool, the rule's own or its peer, needs an attached group and cannot have one.
    Unattachable(NodeGroupName),
    /// An attached group is not yet on every node.
    Attaching,
    /// The group that it names may take no rule.
    Unusable(NamedGroup, Unusable),
    PeerUnresolved {
        origin: Origin,
        why: String,
        fix: String,
    },
    /// For each policy that it breaks, the permission, the policy and the breach, in words.
    Policy(Vec<String>),
    /// Without the machines, no group is known to be own.
    MachinesUnread,
    /// EC2 has no room for it in this group.
    Full(GroupId),
    /// Its write failed, or may not be made.
    NotWritten,
}

/// Something about a rule that is in place.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remark {
    /// It breaks a policy that only warns.
    Policy(String),
    /// It is on, or admits, a group that more machines carry than the rule names.
    ReachesMore { rule: Arc<str>, group: GroupId },
    /// This name in `except` is none of this cluster's, and looks like the pool's.
    NotExcepted(String, Option<Origin>),
    /// Some interfaces of its peer lack the group that stands for that peer.
    PartOfPeer { rule: Arc<str>, peer: NodeGroupName },
}

impl Gap<'_> {
    /// Whether a live rule may be what lets the lacking traffic through for now.
    pub fn may_replace(&self, live: &Permission) -> bool {
        let is_apart = match (&self.extent, &live.peer) {
            (Extent::Profile(_, Some(Peer::Network(ours))), Peer::Network(live)) => {
                !ours.overlaps(*live)
            }
            _ => false,
        };
        self.rule.direction == live.direction && self.traffic.overlaps(live.traffic) && !is_apart
    }
}
