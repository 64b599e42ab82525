//! Every key of the configuration. The reader accepts these and no others, the JSON Schema is made
//! from them, and so are the tables in `docs/reference/configuration.md`.

pub struct Section {
    pub name: &'static str,
    groups: &'static [&'static [Key]],
    pub required: &'static [&'static str],
}

impl Section {
    pub fn keys(&self) -> impl Iterator<Item = &'static Key> {
        self.groups.iter().copied().flatten()
    }

    pub fn key(&self, name: &str) -> Option<&'static Key> {
        self.keys().find(|key| key.name == name)
    }
}

pub struct Key {
    pub name: &'static str,
    pub shape: Shape,
    pub about: &'static str,
    /// To leave it out takes in more. So `[]` or a blank, which is what remains when its entries
    /// are commented out or a template's variable is unset, is refused, and not read as absent.
    pub narrows: bool,
}

pub enum Shape {
    One(Scalar),
    /// A list, or one value for a list of one.
    Many(Scalar),
    Labels,
    Sets,
    Section(&'static Section),
    Sections(&'static Section),
    /// A map from names to sections.
    Named(&'static Section),
}

#[derive(Clone, Copy)]
pub enum Scalar {
    Text,
    Flag,
    Number,
    Port,
    Protocol,
    Word(&'static [&'static str]),
}

use Scalar::{Flag, Number, Port, Protocol, Text, Word};
use Shape::{Many, One};

const fn key(name: &'static str, shape: Shape, about: &'static str) -> Key {
    Key { name, shape, about, narrows: false }
}

const fn narrowing(name: &'static str, shape: Shape, about: &'static str) -> Key {
    Key { name, shape, about, narrows: true }
}

/// The name under which Terraform modules commonly take these rules.
pub const RULES_ALIAS: &str = "additional_nodegroup_sg_rules";

#[rustfmt::skip]
pub const TOP: Section = Section { name: "configuration", required: &["owner", "clusters"], groups: &[&[
    key("owner", One(Text), "A name for whoever owns these rules, which becomes part of the tag on each rule. It can have up to 32 characters from `a-z`, `0-9` and `-`."),
    narrowing("clusters", Many(Text), "The EKS clusters to manage: names or globs."),
    narrowing("regions", Many(Text), "The regions to look in. Default: the region that the AWS SDK finds."),
    key("interval", One(Text), "The time between the daemon's passes, such as `30s` (the default) or `5m`; at most `24h`."),
    key("paused", Many(Text), "Clusters that nodegate reads but does not write to: `all`, names or globs."),
    key("sets", Shape::Sets, "Named lists of networks, prefix lists, group ids and other sets, used as `$name`."),
    key("rules", Shape::Named(&RULE), "The rules, by name. `rules: {}` says that there are none."),
    key(RULES_ALIAS, Shape::Named(&RULE), "Another name for `rules`."),
    key("connections", Shape::Named(&CONNECTION), "Traffic from one end to another, by name. Each connection gets a rule at both ends."),
    key("teams", Shape::Named(&TEAM), "Teams that declare connections of their own, by name, each with its bounds."),
    key("adopt", One(Flag), "The default for each rule's `adopt`. Default: `false`."),
    key("attach", One(Flag), "Create a security group for a node group that needs one and has none, and put it on the nodes. Default: `false`."),
    key("discovery", Shape::Section(&DISCOVERY), "Which kinds of nodes are managed, and how their own security groups are recognised."),
    key("kubernetes", Shape::Section(&KUBERNETES), "Also read webhooks and Karpenter's pools from the clusters' API servers. `{}` takes the defaults. Without this key, nodegate never connects to a cluster."),
    key("exclusive", Shape::Section(&EXCLUSIVE), "Also remove rules that no nodegate has claimed."),
    key("limits", Shape::Section(&LIMITS), "The guards' thresholds, quotas, and the rate of calls to AWS."),
    key("approve", Many(Text), "The approval ids of held removals that may go ahead. `plan` prints them."),
    key("policies", Shape::Named(&POLICY), "Checks that every permission must pass, by name."),
    key("accounts", Shape::Section(&ACCOUNTS), "The AWS accounts to manage. Default: the caller's own."),
]]};

#[rustfmt::skip]
const POOLS: &[Key] = &[
    narrowing("node_group", Many(Text), "`all`, or names or globs of node groups."),
    narrowing("except", Many(Text), "Leave out these node groups: names or globs."),
    narrowing("labels", Shape::Labels, "Only node groups that have all of these Kubernetes labels. Karpenter's and Auto Mode's pools need the `kubernetes` key."),
];

#[rustfmt::skip]
const PLACES: &[Key] = &[
    narrowing("cluster", Many(Text), "Only in these clusters: names or globs."),
    narrowing("region", Many(Text), "Only in these regions: names or globs."),
    narrowing("account", Many(Text), "Only in these accounts: ids of 12 digits."),
    narrowing("organizational_unit", Many(Text), "Only in accounts at or below these units: paths, globs or ids."),
];

const TYPE: Key = key("type", One(Word(&["ingress", "egress"])), "`ingress` or `egress`.");
const PORTS: Key =
    key("ports", Many(Port), "Ports such as `22`, ranges such as `8000-8099`, or `all`.");

/// A policy or an entry of `keep` that lacks one of these applies to more traffic.
const DIRECTION_AND_PORTS_FILTER: &[Key] =
    &[Key { narrows: true, ..TYPE }, Key { narrows: true, ..PORTS }];

#[rustfmt::skip]
const TRAFFIC: &[Key] = &[
    narrowing("protocol", Many(Protocol), "`tcp`, `udp`, `icmp`, `icmpv6`, `all` (or `-1`), or a protocol's number."),
    narrowing("from_port", One(Port), "The first port, instead of `ports`. For ICMP, the type, or `-1` for any."),
    narrowing("to_port", One(Port), "The last port, together with `from_port`. For ICMP, the code, or `-1` for any."),
];

#[rustfmt::skip]
const FIXED_PEERS: &[Key] = &[
    key("cidr_blocks", Many(Text), "IPv4 networks or addresses, or sets."),
    key("ipv6_cidr_blocks", Many(Text), "IPv6 networks or addresses, or sets."),
    key("prefix_list_ids", Many(Text), "Prefix lists (`pl-…`), or sets."),
    key("source_security_group_id", Many(Text), "Security groups (`sg-…` or `ACCOUNT/sg-…`), or sets."),
];

#[rustfmt::skip]
pub const RULE: Section = Section { name: "rule", required: &["type", "protocol"], groups: &[POOLS, PLACES, &[TYPE, PORTS], TRAFFIC, FIXED_PEERS, &[
    narrowing("security_group", Many(Text), "Instead of `node_group`: `cluster` for the cluster security group, or the ids or names of outside groups."),
    key("prefix_list_names", Many(Text), "Prefix lists by name. A name such as `aws/s3` means AWS's own list in the cluster's region."),
    key("source_security_group_name", Many(Text), "Security groups by name, looked up in the cluster's VPC."),
    key("source_node_group", Many(Text), "Node groups of the same cluster, by name or glob. Each stands for its own security group. With `all`, a node group that has none stands for its shared group."),
    key("self", One(Flag), "`true`: the security group that the rule is on."),
    key("source_cluster_security_group", One(Flag), "`true`: the cluster security group."),
    key("source_control_plane", One(Flag), "`true`: the control plane's additional security groups, or the cluster security group if it has none."),
    key("description", One(Text), "The rule's description in EC2, of up to 255 characters. Changing it does not interrupt traffic."),
    key("allow_shared", One(Flag), "`true`: the rule may go on a security group that other machines carry too, including the control plane. On a `security_group` rule, it lets a `source_node_group` without a group of its own be admitted by its shared group."),
    key("adopt", One(Flag), "`true`: take over an equal rule that someone else made. Default: the top-level `adopt`."),
    narrowing("expires", One(Text), "When the rule is removed: a time, or a date, which means the start of that day. It is in UTC unless it has an offset."),
]]};

#[rustfmt::skip]
pub const CONNECTION: Section = Section { name: "connection", required: &["from", "to"], groups: &[&[
    narrowing("from", Shape::Section(&END), "The end that opens the connection. It gets an egress rule."),
    narrowing("to", Shape::Section(&END), "The end that listens. It gets an ingress rule."),
    PORTS,
], TRAFFIC, PLACES, &[
    key("description", One(Text), "The description of both rules in EC2, of up to 255 characters."),
    key("allow_shared", One(Flag), "`true`: a shared group may stand for a node group that has none of its own, at either end."),
    narrowing("expires", One(Text), "When both rules are removed: a time, or a date, which means the start of that day. It is in UTC unless it has an offset."),
]]};

#[rustfmt::skip]
pub const END: Section = Section { name: "end", required: &[], groups: &[&[
    narrowing("node_group", Many(Text), "`all`, or names or globs of node groups."),
    narrowing("security_group", Many(Text), "The names or ids of security groups in the cluster's VPC, or `cluster` for the cluster security group."),
    narrowing("cidr_blocks", Many(Text), "IPv4 or IPv6 networks or addresses, or sets of them."),
    narrowing("prefix_list_names", Many(Text), "Prefix lists by name, such as `aws/s3`."),
]]};

#[rustfmt::skip]
pub const TEAM: Section = Section { name: "team", required: &["clusters"], groups: &[&[
    narrowing("clusters", Many(Text), "The clusters in which the team may have connections: names or globs."),
    narrowing("files", One(Text), "The file or folder of the team's connections, relative to this file."),
    key("namespaces", Many(Text), "The namespaces whose `Connection` resources are the team's. Needs `kubernetes`."),
    key("node_groups", Many(Text), "The node groups that may be an end: `all`, names or globs."),
    key("security_groups", Many(Text), "The security groups that may be an end: names, ids or `cluster`."),
    key("networks", Many(Text), "The networks, or sets of them, within which `cidr_blocks` must lie."),
    key("prefix_list_names", Many(Text), "The prefix lists that may be an end, by name."),
    key("ports", Many(Port), "The TCP and UDP ports that the team may open: ports, ranges or `all`."),
    key("max_rules", One(Number), "The most rules that the team may have on one security group. Default: `20`."),
    key("allow_shared", One(Flag), "`true`: a shared group may stand for a node group of the team's that has none of its own. Default: `false`."),
]]};

#[rustfmt::skip]
pub const DISCOVERY: Section = Section { name: "discovery", required: &[], groups: &[&[
    narrowing("nodes", Many(Word(&["managed", "karpenter", "auto-mode", "self-managed", "all"])), "The kinds of nodes that get rules: `managed` (the default), `karpenter`, `auto-mode`, `self-managed`, or `all`."),
    narrowing("tags", Many(Text), "The keys of the tags that hold a node group's name on its own security group. This replaces the default list."),
]]};

#[rustfmt::skip]
pub const KUBERNETES: Section = Section { name: "kubernetes", required: &[], groups: &[&[
    narrowing("clusters", Many(Text), "Read only these of the selected clusters: names or globs. Default: all of them."),
    narrowing("webhooks", One(Word(&["guard", "open"])), "`guard` (the default) warns of a blocked webhook, and holds a removal that would block one. `open` also keeps their ports open."),
]]};

#[rustfmt::skip]
pub const EXCLUSIVE: Section = Section { name: "exclusive", required: &[], groups: &[POOLS, PLACES, &[
    key("ingress", One(Flag), "`true`: remove unclaimed ingress rules from node groups' own security groups."),
    key("egress", One(Flag), "`true`: remove unclaimed egress rules, the default allow-all among them."),
    key("shared", One(Flag), "`true`: remove them from shared security groups too."),
    key("keep", Shape::Sections(&KEEP), "Unclaimed rules that neither exclusive mode nor an enforced policy removes. An entry matches a rule if all its keys do."),
]]};

#[rustfmt::skip]
pub const KEEP: Section = Section { name: "keep", required: &[], groups: &[DIRECTION_AND_PORTS_FILTER, TRAFFIC, FIXED_PEERS, &[
    key("description", One(Text), "The description of the rules to keep, or a glob."),
]]};

#[rustfmt::skip]
pub const LIMITS: Section = Section { name: "limits", required: &[], groups: &[&[
    key("max_revokes", One(Number), "Removing more rules than this from one security group needs approval. Default: `10`."),
    key("max_revoke_share", One(Number), "Removing more than `max_revokes` rules from one cluster needs approval if they are also more than this share of the owner's rules there. Default: `0.5`."),
    key("protect_egress", One(Flag), "`false`: never hold the removal of an egress rule because of the traffic that it would end. Default: `true`."),
    key("protect_lifelines", One(Flag), "`false`: never hold the removal of an ingress rule because of the traffic that it would end. Default: `true`."),
    key("max_grant", One(Text), "The longest time for which `grant` opens a rule. Default: `24h`."),
    key("rules_per_group", One(Number), "The account's quota of rules per security group. It is used for groups that do not state their own. Default: `60`."),
    key("reserve", One(Number), "How many rules of each group's quota teams may not use. Default: `5`."),
    key("api_rate", One(Number), "The share of EC2's published request rates that nodegate may use, such as `0.5`. Default: `1`."),
]]};

#[rustfmt::skip]
pub const POLICY: Section = Section { name: "policy", required: &[], groups: &[POOLS, PLACES, DIRECTION_AND_PORTS_FILTER, TRAFFIC, &[
    key("deny", One(Flag), "`true`: forbid every permission that the policy applies to."),
    narrowing("allow_only", Many(Text), "Networks, or sets of them. Every address of the peer must be within them. A peer that is a security group always passes."),
    key("require_description", One(Flag), "`true`: every permission that the policy applies to needs a description."),
    key("severity", One(Word(&["error", "warn"])), "`error` (the default) fails `validate` and holds the permission; `warn` only reports it."),
    key("enforce", One(Flag), "`true`: also remove other people's unclaimed rules that break it. Default: `false`."),
]]};

#[rustfmt::skip]
pub const ACCOUNTS: Section = Section { name: "accounts", required: &["role"], groups: &[&[
    key("role", One(Text), "The name of the IAM role to assume in each account, with its IAM path if it has one. The caller's own account needs none."),
    key("external_id", One(Text), "The external id that the role's trust policy asks for."),
    key("ids", Many(Text), "Accounts, by their ids of 12 digits."),
    key("organizational_units", Many(Text), "Organizational units: paths such as `Root/Prod`, globs or ids. Each selects the active accounts in it and below it."),
    key("exclude", Many(Text), "Accounts and units to leave out. This overrides `ids` and `organizational_units`."),
]]};

/// What other tools, and habit, call our keys: in lower case, without `_`.
pub const OTHER_SPELLINGS: &[(&str, &[&str])] = &[
    ("protocol", &["proto", "ipprotocol"]),
    ("type", &["direction", "ingress", "egress"]),
    ("ports", &["port", "portrange"]),
    ("from_port", &["icmptype"]),
    ("to_port", &["icmpcode"]),
    ("cidr_blocks", &["cidr", "cidrs", "cidrip", "cidripv4", "ipranges", "source", "destination"]),
    ("ipv6_cidr_blocks", &["cidripv6", "ipv6ranges"]),
    ("prefix_list_ids", &["ipprefix", "sourceprefixlistid", "destinationprefixlistid"]),
    ("source_security_group_id", &["groupid", "securitygroups", "referencedsecuritygroupid"]),
    ("source_security_group_id", &["destinationsecuritygroupid"]),
    ("source_security_group_name", &["groupname"]),
    ("source_node_group", &["sourcenodesecuritygroup"]),
    ("security_group", &["securitygroupid"]),
    ("description", &["ruledesc", "desc", "comment"]),
    ("except", &["exclude"]),
    ("exclude", &["except"]),
    ("clusters", &["clustername"]),
    ("networks", &["cidrblocks", "cidrs"]),
    ("rules", &["nodesecuritygroupadditionalrules", "rulesegress", "securitygroupingress"]),
    ("role", &["rolearn", "rolename"]),
];
