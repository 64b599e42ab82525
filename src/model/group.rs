//! What EC2 holds: security groups, their rules, and prefix lists.

use std::sync::Arc;

use super::{ClusterName, GroupId, NodeGroupName, Permission, VpcId, text};

/// Tag keys that mean something to nodegate.
pub mod tag {
    pub const CLUSTER: &str = "nodegate/cluster";
    pub const NODE_GROUP: &str = "nodegate/node-group";
    /// With the value `1`, on the groups that nodegate itself makes.
    pub const ATTACHED: &str = "nodegate/attached";
    /// Followed by an owner, on an outside group: its keeper lets that owner write to it.
    pub const ALLOW: &str = "nodegate/allow/";
    /// Followed by the cluster's name.
    pub const KUBERNETES_CLUSTER: &str = "kubernetes.io/cluster/";
    pub const EKSCTL_CLUSTER: &str = "alpha.eksctl.io/cluster-name";
    /// EKS puts these two on a managed node group's instances.
    pub const EKS_CLUSTER: &str = "eks:cluster-name";
    pub const EKS_NODE_GROUP: &str = "eks:nodegroup-name";
    /// EKS puts this on the cluster security group and on nodes of any kind. Nobody else can.
    pub const EKS_OWNED: &str = "aws:eks:cluster-name";
    pub const EKSCTL_NODE_GROUP: &str = "alpha.eksctl.io/nodegroup-name";
    /// With a cluster's name, on the groups that Karpenter's usual node class selects.
    pub const KARPENTER_DISCOVERY: &str = "karpenter.sh/discovery";
    /// On a pod's own interface: the id of the one on its node that it branches from.
    pub const TRUNK: &str = "vpcresources.k8s.aws/trunk-eni-id";
}

/// Tags or labels. A sorted list, since a large fleet holds many thousands with one entry each.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tags(Vec<(Arc<str>, Arc<str>)>);

impl Tags {
    pub const NONE: Self = Self(Vec::new());

    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(it, _)| *it == key).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }

    /// The clusters that a group with these tags is tagged for.
    pub fn clusters(&self) -> impl Iterator<Item = &str> {
        self.iter().filter_map(|(key, value)| match key {
            tag::CLUSTER | tag::EKSCTL_CLUSTER => Some(value),
            _ => key.strip_prefix(tag::KUBERNETES_CLUSTER),
        })
    }

    /// Sets a key, or with `None` removes it.
    pub fn set(&mut self, key: &str, value: Option<&str>) {
        self.0.retain(|(it, _)| &**it != key);
        self.0.extend(value.map(|value| (key.into(), value.into())));
        self.0.sort();
    }
}

impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Tags {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let pairs = pairs.into_iter().map(|(k, v)| (k.as_ref().into(), v.as_ref().into()));
        let mut pairs: Vec<_> = pairs.collect();
        pairs.sort();
        pairs.shrink_to_fit();
        Self(pairs)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SecurityGroup {
    pub id: GroupId,
    pub name: String,
    pub vpc: Option<VpcId>,
    pub tags: Tags,
    /// EC2's override of the rule quota for this group.
    pub max_rules: Option<usize>,
    /// How many rules the listing of groups shows, one for each peer. The rules themselves come
    /// from another call, and this is how a short answer to that one is noticed.
    pub rule_count: usize,
    /// What those rules allow, without their ids and claims.
    pub permissions: Vec<Permission>,
}

impl SecurityGroup {
    /// The groups that its rules name as peers.
    pub fn references(&self) -> impl Iterator<Item = &GroupId> {
        self.permissions.iter().filter_map(|it| it.peer.group())
    }

    pub fn is_tagged_for(&self, cluster: &ClusterName) -> bool {
        self.tags.clusters().any(|name| name == cluster.as_str())
    }

    /// The cluster and node group for which nodegate made this group. Tags alone do not prove
    /// that, as people copy them: the name must be the one that nodegate gives.
    pub fn made_for(&self) -> Option<(ClusterName, NodeGroupName)> {
        self.tags.get(tag::ATTACHED).filter(|value| *value == "1")?;
        let cluster = ClusterName::new(self.tags.get(tag::CLUSTER)?);
        let node_group = NodeGroupName::new(self.tags.get(tag::NODE_GROUP)?);
        (self.name == NewGroup::name_for(&cluster, &node_group)).then_some((cluster, node_group))
    }
}

/// What a group is to the node groups of one cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum GroupKind {
    /// One node group's alone. Takes any rule.
    Own,
    /// Made by nodegate for one node group, and put on its nodes after they start.
    Attached,
    /// Other machines carry it too. Takes rules for all node groups, or with `allow_shared`.
    Shared,
    /// Not the nodes', and tagged so that this owner may put the rules that name it there.
    Outside,
    /// Not nodegate's to write to.
    Other,
}

impl GroupKind {
    pub fn takes_node_rules(self) -> bool {
        matches!(self, Self::Own | Self::Attached | Self::Shared)
    }
}

impl std::fmt::Display for GroupKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Own => "own",
            Self::Attached => "attached",
            Self::Shared => "shared",
            Self::Outside => "outside",
            Self::Other => "other",
        })
    }
}

/// A group for a node group that has none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewGroup {
    pub vpc: VpcId,
    pub name: String,
    pub description: String,
    pub tags: Tags,
}

impl NewGroup {
    pub fn new(vpc: VpcId, cluster: &ClusterName, node_group: &NodeGroupName) -> Self {
        let tags = [
            (tag::CLUSTER, cluster.as_str()),
            (tag::NODE_GROUP, node_group.as_str()),
            (tag::ATTACHED, "1"),
        ];
        Self {
            vpc,
            name: Self::name_for(cluster, node_group),
            description: format!(
                "nodegate: node group {} of cluster {cluster}",
                spelt_for_ec2(node_group)
            ),
            tags: tags.into_iter().collect(),
        }
    }

    /// Names are unique in a VPC, so creating the group twice fails instead of making two. The
    /// hash keeps `a-b` with `c` apart from `a` with `b-c`.
    pub fn name_for(cluster: &ClusterName, node_group: &NodeGroupName) -> String {
        let hash = text::fingerprint(&format!("{cluster}/{node_group}"));
        format!("nodegate-{cluster}-{}-{hash}", spelt_for_ec2(node_group))
    }
}

/// A self-managed pool's name comes from a tag, and may be anything. A managed node group's comes
/// through unchanged, as it must: groups are known by their names.
fn spelt_for_ec2(name: &NodeGroupName) -> String {
    // Beside a cluster's name of 100 characters, this keeps within EC2's 255.
    const LONGEST: usize = 120;
    let spelt = |c: char| if c.is_ascii_alphanumeric() || "_./".contains(c) { c } else { '-' };
    name.as_str().chars().map(spelt).take(LONGEST).collect()
}
