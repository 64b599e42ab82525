//! Rules that EKS or a controller keeps for itself. They are never adopted or imported.

use crate::model::{Cluster, Direction, GroupId, LiveRule, SecurityGroup, Snapshot, Traffic, tag};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Maintainer {
    /// Part of what EKS gives a group when it makes it. Exclusive mode or a policy may remove these.
    EksDefault,
    /// EKS needs it, and puts it back on every cluster update.
    Eks,
    LoadBalancerController,
    /// Kubernetes' own, older controller for classic and network load balancers.
    CloudProvider,
    AutoMode,
}

impl Maintainer {
    /// The controller that signs its rules with such a description.
    pub fn by_description(description: &str) -> Option<Self> {
        if description.contains("elbv2.k8s.aws/targetGroupBinding") {
            Some(Self::LoadBalancerController)
        } else {
            description.contains("kubernetes.io/rule/nlb/").then_some(Self::CloudProvider)
        }
    }
}

impl std::fmt::Display for Maintainer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::EksDefault | Self::Eks => "EKS",
            Self::LoadBalancerController => "load balancer controller",
            Self::CloudProvider => "Kubernetes cloud provider",
            Self::AutoMode => "EKS Auto Mode",
        })
    }
}

pub fn maintainer(snapshot: &Snapshot, rule: &LiveRule) -> Option<Maintainer> {
    let cluster = &snapshot.cluster;
    let permission = &rule.permission;
    let description = rule.description.as_deref().unwrap_or_default();
    let peer_name =
        permission.peer.group().and_then(|id| snapshot.groups.get(id)).map(|it| &it.name);
    let on_cluster_group = cluster.is_cluster_group(&rule.group);
    let on_remote_access =
        || cluster.node_groups.iter().any(|it| it.remote_access_group() == Some(&rule.group));

    if let Some(controller) = Maintainer::by_description(description) {
        Some(controller)
    } else if peer_name.is_some_and(|name| name.starts_with("k8s-elb-")) {
        // A classic load balancer's rule has no description: its peer's name is the only clue.
        Some(Maintainer::CloudProvider)
    } else if rule.tags.get("eks:eks-cluster-name").is_some() {
        Some(Maintainer::AutoMode)
    } else if on_cluster_group
        && permission.traffic == Traffic::ALL
        && permission.peer.group() == Some(&rule.group)
    {
        Some(Maintainer::Eks)
    } else {
        // EKS's first rules have neither descriptions nor tags, and are known by their shape.
        let bare = description.is_empty() && rule.tags.iter().next().is_none();
        let has_shape = match permission.direction {
            Direction::Egress => {
                permission.allows_everything() && (on_cluster_group || on_remote_access())
            }
            Direction::Ingress => {
                [Traffic::tcp(22), Traffic::tcp(3389)].contains(&permission.traffic)
                    && (permission.peer.is_anywhere() || permission.peer.group().is_some())
                    && on_remote_access()
            }
        };
        (bare && has_shape).then_some(Maintainer::EksDefault)
    }
}

/// Whether a group is a cluster's control plane's, is carried by its nodes, or is tagged for it.
pub fn belongs_to_cluster(snapshot: &Snapshot, cluster: &Cluster, group: &GroupId) -> bool {
    let is_tagged = |group: &SecurityGroup| {
        let keys = [tag::EKS_CLUSTER, tag::EKS_OWNED, tag::KARPENTER_DISCOVERY];
        group.is_tagged_for(&cluster.name)
            || keys.iter().any(|key| group.tags.get(key) == Some(cluster.name.as_str()))
    };
    let mut nodes = snapshot.seen_machines().filter(|it| it.pool_in(&cluster.name).is_some());
    snapshot.groups.get(group).is_some_and(|it| is_tagged(it))
        || cluster.groups_named_by_eks().any(|it| it == group)
        || nodes.any(|node| node.groups().any(|it| it == group))
}
