//! The marks of the tools that make clusters: Terraform's EKS module, and eksctl.

use wildmatch::WildMatch;

use crate::model::{Direction, LiveRule, Snapshot, tag};

const MODULE: &str = "Terraform's EKS module";
const EKSCTL: &str = "eksctl";

/// How each describes the rules that it makes for the cluster itself.
const DESCRIPTIONS: [(&str, &str); 14] = [
    (MODULE, "Cluster API to node groups"),
    (MODULE, "Cluster API to node kubelets"),
    (MODULE, "Cluster API to node */tcp webhook"),
    (MODULE, "Node groups to cluster API"),
    (MODULE, "Node to node CoreDNS*"),
    (MODULE, "Node to node ingress on ephemeral ports"),
    (MODULE, "Node to node EFA"),
    (MODULE, "Allow all egress"),
    (EKSCTL, "Allow nodes to communicate with each other (all ports)"),
    (EKSCTL, "Allow managed and unmanaged nodes to communicate with each other (all ports)"),
    (EKSCTL, "Allow unmanaged nodes to communicate with control plane (all ports)"),
    (EKSCTL, "Allow worker nodes in group * to communicate with control plane*"),
    (EKSCTL, "Allow control plane to * worker nodes in group *"),
    (EKSCTL, "Allow SSH access to *worker nodes in group *"),
];

/// The tool that keeps a rule, if it is one of these.
pub fn tool(snapshot: &Snapshot, rule: &LiveRule) -> Option<&'static str> {
    let Some(description) = &rule.description else {
        // CloudFormation leaves a new group's default egress in place.
        let is_eksctls = snapshot.groups.get(&rule.group)?.tags.get(tag::EKSCTL_CLUSTER).is_some();
        let is_default =
            rule.permission.direction == Direction::Egress && rule.permission.allows_everything();
        return (is_eksctls && is_default && !rule.is_claimed()).then_some(EKSCTL);
    };
    let known = DESCRIPTIONS.iter().find(|(_, glob)| WildMatch::new(glob).matches(description));
    known.filter(|_| !rule.is_claimed()).map(|(tool, _)| *tool)
}
