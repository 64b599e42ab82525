//! The codes of findings.

use std::fmt;

use serde::Serialize;

macro_rules! codes {
    ($($(#[$about:meta])* $variant:ident = $text:literal,)*) => {
        /// The stable name of a kind of finding.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
        pub enum Code { $($(#[$about])* #[serde(rename = $text)] $variant,)* }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }
        }
    };
}

// A test makes the tables of `docs/reference/findings.md` from these comments.
codes! {
    // Holds that a person can approve
    /// Too many rules would be removed at once from one group, node group or cluster.
    /// Next step: Undo the edit, or approve.
    MassRemoval = "mass_removal",
    /// Nodes would have no egress left on a port that they need.
    /// Next step: Declare that egress, or approve.
    EgressLoss = "egress_loss",
    /// Traffic that the cluster needs would stop, such as DNS or a webhook's.
    /// Next step: Add the suggested rules, or approve.
    LifelineLoss = "lifeline_loss",
    /// A rule would be removed that may be the previous version of one whose selector or peer
    /// matches nothing.
    /// Next step: Correct the selector, or approve.
    SelectsNothing = "selects_nothing",
    /// A new rule fits only after the rule that it replaces has been removed. Without an approval
    /// id, no removal would make room, or a team's connection would use the reserve.
    /// Next step: Merge rules or raise the quota, or approve a short interruption.
    GroupFull = "group_full",
    /// Nodes that nodegate does not manage would lose a rule, and would not get its replacement.
    /// Next step: Set `discovery.nodes: all`, or approve.
    OthersRelyOnIt = "others_rely_on_it",
    /// Someone else's rule breaks an enforced policy, but also allows other ports or protocols.
    /// Next step: Narrow that rule where it is managed, list it in `exclusive.keep`, or approve.
    WiderThanPolicy = "wider_than_policy",

    // Removals that wait until their cause has gone
    /// A declared permission on the same ports is not in place yet, or some declared traffic passes
    /// only through the rule that would be removed.
    /// Next step: See the other finding about that rule.
    ReplacementMissing = "replacement_missing",
    /// A node group is being updated, and its old nodes may still need these rules.
    /// Next step: Wait.
    NodeGroupUpdating = "node_group_updating",
    /// A read or an addition failed, a node group's groups are unknown, Kubernetes cannot be read,
    /// a name looks misspelt, or the daemon's or a team's files are invalid.
    /// Next step: Fix the cause that the message gives.
    RemovalInDoubt = "removal_in_doubt",

    // Holds on rules that are not in place
    /// No security group reaches only that node group. As a warning: some interfaces of the node
    /// group, or of a peer, lack its group.
    /// Next step: Set `attach` or `allow_shared`, or tag a group for the node group.
    NoGroup = "no_group",
    /// EC2 does not show a group or launch template that EKS names, or the group may belong to
    /// another cluster. Or `security_group` does not match exactly one group in the VPC.
    /// Next step: Run again. If it persists, check the node group's health, or tag the group.
    GroupMissing = "group_missing",
    /// An outside group lacks the tag `nodegate/allow/OWNER`.
    /// Next step: Ask whoever manages the group to add it.
    NoConsent = "no_consent",
    /// The name of a group or prefix list matches none or several, or a node group that is a peer
    /// has no group of its own. Or a rule on an outside group has a peer that is not the cluster's.
    /// Next step: Correct the name, or give the node group a group.
    PeerUnresolved = "peer_unresolved",
    /// The permission breaks a policy. With `severity: warn` this is a warning, and the permission
    /// is added.
    /// Next step: Change the rule or the policy.
    PolicyViolation = "policy_violation",
    /// A rule for nodes would go on a group that the control plane carries, and so open TCP 443 on
    /// the API server to public addresses.
    /// Next step: Give the nodes a group of their own, narrow the rule, or set `allow_shared`.
    OpensApiServer = "opens_api_server",
    /// A node's network interface has no room for another security group.
    /// Next step: Take a group off it, or raise the quota.
    InterfaceFull = "interface_full",
    /// A group that nodegate made cannot be deleted yet. The finding lists the rules that still
    /// refer to it. As a warning: other people's rules keep a node group's or a cluster's group
    /// from being deleted.
    /// Next step: The next pass tries again. Remove the listed rules if they stay.
    GroupInUse = "group_in_use",
    /// The cluster is in `paused`, and changes are waiting.
    /// Next step: Take the cluster out of `paused`.
    Paused = "paused",
    /// One of these: a name in `except` or in a policy matches nothing; the instances or a node
    /// group's groups could not be read; a group was not attached because a read failed; a grant
    /// expired before it was in place; or `grant --end` left a grant open that you may have meant.
    /// As a warning: a node did not accept its attached group.
    /// Next step: Fix the cause that the message gives.
    NotWritten = "not_written",
    /// A team's connection is outside the team's bounds. As a warning: a resource is in a namespace
    /// that belongs to no team.
    /// Next step: Change the connection or the bounds.
    OutOfBounds = "out_of_bounds",

    // Warnings
    /// A glob or selector matches nothing, a pool has no nodes, `labels` fit only some of a pool's
    /// nodes, or `--approve` matches no hold. From `grant` this is an error. It is a hold if a
    /// team's connection names a node group that does not exist.
    NoMatch = "no_match",
    /// A node group gets its rules once its security groups exist, or once its node class has found
    /// some.
    NodeGroupCreating = "node_group_creating",
    /// The cluster has nodes outside managed node groups, and `discovery.nodes` is not set.
    UnmanagedNodes = "unmanaged_nodes",
    /// A declared rule also has a copy that is on a shared group or refers to one, and no node
    /// needs that copy.
    ExtraCopy = "extra_copy",
    /// The rules for one node group are on a group that other machines carry too.
    ReachesMore = "reaches_more",
    /// `exclusive` skips a group, because it does not select every pool that carries the group.
    NotExclusive = "not_exclusive",
    /// A group or an interface would exceed the quota that nodegate knows. Only EC2 can say for
    /// sure.
    QuotaNear = "quota",
    /// A peer group is not in the cluster's VPC, or a prefix list is not in the region, so EC2 may
    /// refuse the rule.
    UnknownPeer = "unknown_peer",
    /// Restricting one group has no effect, because the nodes carry another that allows everything.
    /// Or the rule that a grant asks for is already open, and will stay open after the grant.
    NoEffect = "no_effect",
    /// A rule has expired, but someone else keeps the same permission open.
    ExpiredStillOpen = "expired_still_open",
    /// Someone else's rule breaks a policy, on a group of the nodes or on one that a rule names. If
    /// the policy is enforced, the finding says why the rule stays.
    ForeignViolation = "foreign_policy_violation",
    /// This owner has rules on a group that nodegate no longer manages.
    Stranded = "stranded",
    /// A group that nodegate made is still there, although `attach` is off, you are leaving with
    /// `release --keep-rules`, or only unclaimed rules use it.
    AttachedGroupLeft = "attached_group_left",
    /// Something keeps undoing the daemon's writes.
    Fight = "fight",
    /// The daemon cannot read its queue of events, so drift is repaired only on the timer.
    EventsQueue = "events_queue",
    /// The configuration is valid, but may not mean what it seems to.
    ConfigWarning = "config_warning",
    /// Some flow log records are of machines that no longer exist, or say that AWS lost flows. Or a
    /// query may have left records out.
    FlowsIncomplete = "flows_incomplete",
    /// A declared rule lets nothing through, because the other end's groups do not allow the
    /// traffic. For a connection this is a hold.
    OtherEndBlocks = "other_end_blocks",
    /// The security groups keep the control plane from reaching a webhook. The finding has the rule
    /// that is missing.
    WebhookBlocked = "webhook_blocked",
    /// A webhook's port cannot be worked out, so nothing is opened or closed for it.
    WebhookPortUnknown = "webhook_port_unknown",
    /// A node class gives nodes two groups with the cluster's tag, so load balancer controllers
    /// cannot open ports on those nodes.
    TwoClusterGroups = "two_cluster_groups",

    // Errors
    /// The command line is wrong, or a grant matches several clusters.
    Usage = "usage",
    /// The configuration is invalid, and nothing was read from AWS. If the finding has a `team`,
    /// only that team's files are invalid. As a hold: one of a team's resources is.
    ConfigInvalid = "config_invalid",
    /// A cluster that is named without a glob does not exist. The other rules still apply. From
    /// `status` and `explain`: no cluster was checked, or `--cluster` matches one that the file
    /// leaves out. Without `--expect`, `explain` only warns of that.
    UnknownCluster = "unknown_cluster",
    /// A node group that is named without a glob does not exist. The other rules still apply.
    UnknownNodeGroup = "unknown_node_group",
    /// A path or id matches no organizational unit. Nothing is written anywhere, except to close
    /// expired rules.
    UnknownUnit = "unknown_organizational_unit",
    /// An account is not in the organization, or is not among the selected ones.
    UnknownAccount = "unknown_account",
    /// EC2 refused this particular write. The rest of its batch was written.
    RuleRefused = "rule_refused",
    /// IAM denied the action that the message names.
    AccessDenied = "access_denied",
    /// A call failed or timed out, even after retries.
    AwsError = "aws_error",
    /// One of EC2's lists may be missing something. Nothing is removed from that cluster.
    IncompleteRead = "incomplete_read",
    /// A cluster's API server, or one object in it, could not be read. From `grant` and `release`
    /// this is a warning.
    KubernetesUnread = "kubernetes_unread",
    /// A Connection's status could not be written. Its rules are not affected.
    StatusNotWritten = "status_not_written",
    /// The daemon cancelled a write, because it lost the Lease, is reloading, or is stopping.
    WriteFenced = "write_fenced",
    /// Something else changes the cluster's rules as fast as nodegate does.
    NotConverged = "not_converged",
    /// The time given to `--wait` ran out.
    WaitTimeout = "wait_timeout",
    /// `import` left something out. As a warning: it assumed or skipped something, or found a rule
    /// that is open to the internet.
    NotImported = "not_imported",
    /// The plan, or a removal that it holds, would block connections that are in the flow logs.
    TrafficInUse = "traffic_in_use",
    /// A flow log is truncated, lacks a field, or has a record that cannot be read.
    FlowsUnreadable = "flows_unreadable",
    /// The plan might block connections in the flow logs, but the logs do not show enough to tell.
    FlowsUnclear = "flows_unclear",
    /// The flow logs have no record of these clusters. As a warning: a pool loses traffic, and the
    /// logs have no record of it.
    NoFlows = "no_flows",
    /// `explain --expect` got a different answer.
    UnexpectedAnswer = "unexpected_answer",
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
