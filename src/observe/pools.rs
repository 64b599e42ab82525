//! Which cluster and pool an instance belongs to, by the tags that each kind's maker sets.

use crate::model::{ClusterName, NodeGroupName, PoolKind, Tags, tag};

/// Karpenter and Auto Mode both name the cluster so.
const CLUSTER: &str = "eks:eks-cluster-name";

/// `None` for an instance that is tagged for no cluster. Whatever a tag says follows the kind's
/// prefix, so no value can pass for a pool of another kind.
pub fn node_of(tags: &Tags) -> Option<(ClusterName, NodeGroupName)> {
    // The most particular first: Auto Mode is built on Karpenter, and any node has a cluster's tag.
    let (cluster, pool) = managed(tags)
        .or_else(|| auto_mode(tags))
        .or_else(|| karpenter(tags))
        .or_else(|| self_managed(tags))?;
    Some((ClusterName::new(cluster), pool))
}

type Found<'a> = Option<(&'a str, NodeGroupName)>;

fn managed(tags: &Tags) -> Found<'_> {
    let name = first(tags, &[tag::EKS_NODE_GROUP]).filter(|name| !name.contains('/'))?;
    Some((first(tags, &[tag::EKS_CLUSTER])?, PoolKind::ManagedNodeGroup.pool(name)))
}

fn auto_mode(tags: &Tags) -> Found<'_> {
    let name = first(tags, &["eks:kubernetes-node-pool-name"])?;
    Some((cluster(tags)?, PoolKind::AutoMode.pool(name)))
}

fn karpenter(tags: &Tags) -> Found<'_> {
    let name = first(tags, &["karpenter.sh/nodepool"])?;
    // Before version 1, it had a tag of its own for the cluster.
    let cluster = cluster(tags).or_else(|| first(tags, &["karpenter.sh/managed-by"]))?;
    Some((cluster, PoolKind::Karpenter.pool(name)))
}

fn self_managed(tags: &Tags) -> Found<'_> {
    let name = first(tags, &[tag::EKSCTL_NODE_GROUP, "aws:autoscaling:groupName", "Name"]);
    Some((cluster(tags)?, PoolKind::SelfManaged.pool(name.unwrap_or("unnamed"))))
}

fn cluster(tags: &Tags) -> Option<&str> {
    let by_key = tags.iter().filter_map(|(key, value)| {
        Some((value != "owned", key.strip_prefix(tag::KUBERNETES_CLUSTER)?))
    });
    first(tags, &[tag::EKS_OWNED, CLUSTER]).or_else(|| Some(by_key.min()?.1))
}

fn first<'a>(tags: &'a Tags, keys: &[&str]) -> Option<&'a str> {
    keys.iter().filter_map(|key| tags.get(key)).find(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_kind_is_known_by_its_own_tags_and_none_can_pose_as_another() {
        for (tags, expected) in [
            ("eks:cluster-name=a eks:nodegroup-name=web", "a web"),
            ("eks:eks-cluster-name=a karpenter.sh/nodepool=spot", "a karpenter/spot"),
            ("karpenter.sh/managed-by=a karpenter.sh/nodepool=spot", "a karpenter/spot"),
            (
                "eks:eks-cluster-name=a karpenter.sh/nodepool=x eks:kubernetes-node-pool-name=y",
                "a auto/y",
            ),
            (
                "kubernetes.io/cluster/a=owned Name=n aws:autoscaling:groupName=g",
                "a self-managed/g",
            ),
            (
                "kubernetes.io/cluster/a=shared kubernetes.io/cluster/b=owned Name=",
                "b self-managed/unnamed",
            ),
            ("aws:eks:cluster-name=a Name=karpenter/spot", "a self-managed/karpenter/spot"),
            (
                "aws:eks:cluster-name=a eks:cluster-name=a eks:nodegroup-name=auto/x",
                "a self-managed/unnamed",
            ),
            ("karpenter.sh/nodepool=spot Name=bastion", ""),
        ] {
            let tags = tags.split(' ').map(|pair| pair.split_once('=').unwrap()).collect();
            let found = super::node_of(&tags).map(|(cluster, pool)| format!("{cluster} {pool}"));
            assert_eq!(found.unwrap_or_default(), expected);
        }
    }
}
