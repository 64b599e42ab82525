//! How a declared rule stands. Guards, findings and `status` all go by this.

use std::sync::Arc;

use crate::config::{NamedGroup, Rule};
use crate::model::{GroupId, NodeGroupName, Origin, Peer, Permission, PrefixListId, Traffic};
use crate::topology::Obstacle;
use crate::topology::named::Unusable;

/// One outcome of one rule, for one pool or named group. A rule that is not in place there has one for
/// each reason.
#[derive(Clone, Debug)]
pub struct RuleOutcome<'a> {
    pub rule: &'a Rule,
    /// `None` for a named group, and for the groups that Karpenter's and Auto Mode's first nodes will carry.
    pub pool: Option<&'a NodeGroupName>,
    /// The group that has the rule or is to get it, if that is known.
    pub group: Option<&'a GroupId>,
    /// The part of the rule that this is about. `None` for all of it.
    pub traffic: Option<Traffic>,
    /// How many permissions this leaves without any group to go on.
    pub unplaced: usize,
    pub outcome: Outcome<'a>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome<'a> {
    InPlace,
    /// It follows with no help from a person.
    Pending(Reason<'a>),
    Blocked(Reason<'a>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason<'a> {
    /// This permission has a group, and is not on it yet. That is so before every add, and after one that failed.
    AwaitingAdd(Permission),
    /// This pool, the rule's own or its peer, is being created.
    Creating(&'a NodeGroupName),
    /// The pool is being deleted and still has nodes. It gets no new rule.
    Draining,
    /// The same holds for a pool that is the rule's peer, and no group stands for some of those nodes.
    PeerDraining,
    /// An attached group is not on every node yet.
    Attaching,
    /// An attached group is on every node, and the VPC CNI has yet to copy it to the pods' interfaces.
    CniCopying,

    /// The pool's groups are not known for sure.
    InDoubt(&'a NodeGroupName),
    /// An entry that matches nothing may have been meant to prevent the add. In words.
    UnresolvedName(String),
    /// A policy may forbid the add for pools that could not be read from Kubernetes. In words.
    PoolsUnread(String),
    /// The pool's nodes carry no group that may take the rule.
    NoGroup,
    /// Tags give this pool an own group, and it has nodes, none of which carries the group.
    OwnGroupOnNoNode(&'a NodeGroupName),
    /// The pool has a group for the rule, but interfaces with just these groups lack it. The peer is `None` for `self`.
    NoGroupOnProfile(Vec<&'a GroupId>, Option<Peer>),
    /// This pool, the rule's own or its peer, needs an attached group and cannot have one.
    Unattachable(&'a NodeGroupName, Obstacle),
    /// The group that the rule names may not be written to.
    Unusable(&'a NamedGroup, Unusable),
    /// With the place where the peer was written.
    Peer(&'a Origin, PeerProblem<'a>),
    /// Some interfaces of this peer lack the groups that stand for it.
    PartOfPeer(&'a NodeGroupName),
    /// For each policy that it breaks, the permission, the policy and the breach, in words.
    Policy(Vec<String>),
    /// The control plane carries this group too, and this peer has public addresses, or may have.
    OpensApiServer(&'a GroupId, Peer),
    /// Without the list of machines, it is not known where the rule would go.
    MachinesUnread,
    /// Once all pools' groups are known, another rule may give this pool an attached group. This one would then
    /// go there too, and not on a shared group.
    MayGetAGroup,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PeerProblem<'a> {
    NoClusterGroup,
    /// The name, and how many groups have it.
    GroupName(&'a str, usize),
    /// The name, and the lists that have it, if the lists could be read.
    ListName(&'a str, Option<Vec<&'a PrefixListId>>),
    NoSuchNodeGroup(&'a str),
    InDoubt(&'a NodeGroupName),
    /// No group may stand for this pool.
    NoGroup(&'a NodeGroupName),
    /// The same, where the peer is `all`, for which an attached group will not do.
    NoGroupAtLaunch(&'a NodeGroupName),
    /// An outside group may admit only the cluster's own groups.
    NotTheClusters {
        holder: &'a GroupId,
        peer: GroupId,
    },
}

/// Something worth a warning about a rule that is in place.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Caveat {
    /// It breaks a policy that only warns.
    Policy(String),
    /// It is on, or admits, a group that more machines carry than the rule names.
    ReachesMore { rule: Arc<str>, group: GroupId },
    /// This name in `except` is none of this cluster's, and looks like the pool's.
    NotExcepted(String, Option<Origin>),
}

impl<'a> From<Reason<'a>> for Outcome<'a> {
    fn from(reason: Reason<'a>) -> Self {
        match reason {
            Reason::AwaitingAdd(_)
            | Reason::Creating(_)
            | Reason::Draining
            | Reason::PeerDraining
            | Reason::Attaching
            | Reason::CniCopying => Self::Pending(reason),
            _ => Self::Blocked(reason),
        }
    }
}

impl Reason<'_> {
    /// The rule is there, and only some of the interfaces at one of its ends are left out.
    pub fn misses_only_some_interfaces(&self) -> bool {
        matches!(
            self,
            Self::NoGroupOnProfile(..)
                | Self::PartOfPeer(_)
                | Self::PeerDraining
                | Self::CniCopying
        )
    }
}

impl<'a> RuleOutcome<'a> {
    /// `None` if the rule is in place.
    pub fn reason(&self) -> Option<&Reason<'a>> {
        match &self.outcome {
            Outcome::InPlace => None,
            Outcome::Pending(reason) | Outcome::Blocked(reason) => Some(reason),
        }
    }
}
