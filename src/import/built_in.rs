//! Recognises the rules that eksctl and Terraform's EKS module create for every cluster.
//!
//! Those tools go on managing them, so they are not imported, neither from AWS nor from a state.

use wildmatch::WildMatch;

use crate::model::{Direction, LiveRule, Snapshot, Traffic, tag};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tool {
    EksModule,
    Eksctl,
}

/// The descriptions in versions 18 to 21 of the module. They are not globs, because people describe
/// their own rules in the same style: "Cluster API to node 15017/tcp webhook".
const EKS_MODULE: &[&str] = &[
    "Allow all egress",
    "Cluster API to node groups",
    "Cluster API to node kubelets",
    "Cluster API to node 4443/tcp webhook",
    "Cluster API to node 6443/tcp webhook",
    "Cluster API to node 8443/tcp webhook",
    "Cluster API to node 9443/tcp webhook",
    "Cluster API to node 10251/tcp webhook",
    "Egress all HTTPS to internet",
    "Egress NTP/TCP to internet",
    "Egress NTP/UDP to internet",
    "Node groups to cluster API",
    "Node to node CoreDNS",
    "Node to node CoreDNS UDP",
    "Node to node EFA",
    "Node to node ingress on ephemeral ports",
];

/// Globs for the descriptions in eksctl's `pkg/cfn/builder`, which include a node group's name.
const EKSCTL: &[&str] = &[
    "Allow nodes to communicate with each other (all ports)",
    "Allow managed and unmanaged nodes to communicate with each other (all ports)",
    "Allow unmanaged nodes to communicate with control plane (all ports)",
    "Allow private subnets to communicate with VPC endpoints",
    "Allow worker nodes in group * to communicate with control plane*",
    "[IngressInterCluster] Allow *worker nodes in group *",
    "[IngressInterClusterAPI] Allow *worker nodes in group *",
    "Allow control plane to * worker nodes in group *",
    "Allow *worker nodes in group * to communicate to itself (EFA-enabled)",
    "Allow SSH access to *worker nodes in group *",
    "Allow * (*) to communicate to controlplane",
];

impl Tool {
    /// The tool that gives one of its built-in rules this description.
    pub fn by_description(description: &str) -> Option<Self> {
        if EKS_MODULE.contains(&description) {
            Some(Self::EksModule)
        } else if EKSCTL.iter().any(|glob| WildMatch::new(glob).matches(description)) {
            Some(Self::Eksctl)
        } else {
            None
        }
    }

    /// The tool that a live rule is built into. A rule that nodegate has claimed is nodegate's.
    pub fn of_live_rule(snapshot: &Snapshot, rule: &LiveRule) -> Option<Self> {
        if rule.is_claimed() {
            return None;
        }
        if let Some(description) = &rule.description {
            return Self::by_description(description);
        }
        snapshot.groups.get(&rule.group)?.tags.get(tag::EKSCTL_CLUSTER)?;
        // Two rules on eksctl's groups have no description: the default egress, which
        // CloudFormation leaves in place, and SSH from each of `ssh.sourceSecurityGroupIds`.
        let permission = &rule.permission;
        let is_built_in = match permission.direction {
            Direction::Egress => permission.allows_everything(),
            Direction::Ingress => {
                permission.traffic == Traffic::tcp(22) && permission.peer.group().is_some()
            }
        };
        is_built_in.then_some(Self::Eksctl)
    }

    /// Why its rules are skipped. This completes "because it …" or "because each …".
    pub fn reason(self) -> &'static str {
        match self {
            Self::EksModule => "is built into Terraform's EKS module",
            Self::Eksctl => "is built into eksctl",
        }
    }
}
