//! Clusters as people build them. `add_cluster` alone is the console's.

use super::Region;
use super::fixtures::owned;

/// The groups of a cluster whose maker adds two to EKS's.
#[derive(Clone, Debug)]
pub struct Layout {
    /// The cluster security group.
    pub cluster: String,
    /// On the control plane's interfaces, beside that.
    pub control_plane: String,
    /// For all nodes.
    pub nodes: String,
}

impl Region {
    /// As Terraform's EKS module makes it. Its nodes lack the cluster security group.
    pub fn add_module_cluster(&mut self, name: &str) -> Layout {
        let cluster = self.add_cluster(name);
        let control_plane = self.add_control_plane_group(name, &format!("{name}-cluster-2026"));
        let nodes = self.add_group(&format!("{name}-node-2026"));
        self.group(&nodes)
            .tag("Name", &format!("{name}-node"))
            .tag(&format!("kubernetes.io/cluster/{name}"), "owned");
        self.add_rule(&control_plane, &format!("ingress tcp 443 {nodes}"));
        for port in [443, 4443, 6443, 8443, 9443, 10250] {
            self.add_rule(&nodes, &format!("ingress tcp {port} {control_plane}"));
        }
        for traffic in ["tcp 53", "udp 53", "tcp 1025-65535"] {
            self.add_rule(&nodes, &format!("ingress {traffic} {nodes}"));
        }
        self.open_egress(&nodes);
        Layout { cluster, control_plane, nodes }
    }

    /// The cluster `prod` with every kind of node, which `config/nodegate.yaml` is written for. Gives the
    /// group of the node group `default`.
    pub fn add_mixed_cluster(&mut self) -> String {
        self.add_group_with_id("sg-12345", "app");
        let layout = self.add_module_cluster("prod");
        let default = self.add_remote_access_node_group("prod", "default");
        self.add_node("prod", "default");
        self.offer_to_karpenter("prod", &layout.nodes);
        let gpu = self.add_pool_group("prod", "karpenter/gpu");
        self.add_karpenter_node("prod", "gpu", &[&layout.nodes, &gpu]);
        self.add_karpenter_node("prod", "spot", &[&layout.nodes]);
        self.enable_auto_mode("prod", &["general-purpose"]);
        self.add_auto_node("prod", "general-purpose", &[]);
        self.add_self_managed_node("prod", "legacy", &[&layout.nodes]);
        default
    }

    /// Gives the rules of [`Self::add_module_cluster`] the descriptions by which `import` knows them.
    pub fn describe_the_modules_rules(&mut self, cluster: &str) {
        let [control_plane, nodes] = ["cluster", "node"].map(|role| {
            let name = format!("{cluster}-{role}-2026");
            self.groups.values().find(|group| group.name == name).unwrap().id.clone()
        });
        let mut describe = |group: &str, permission: String, description: &str| {
            self.rule(group, &permission).describe(description);
        };
        describe(&control_plane, format!("ingress tcp 443 {nodes}"), "Node groups to cluster API");
        for (port, whom) in [(443, "groups"), (10250, "kubelets")] {
            let description = format!("Cluster API to node {whom}");
            describe(&nodes, format!("ingress tcp {port} {control_plane}"), &description);
        }
        for port in [4443, 6443, 8443, 9443] {
            let description = format!("Cluster API to node {port}/tcp webhook");
            describe(&nodes, format!("ingress tcp {port} {control_plane}"), &description);
        }
        for (traffic, description) in [
            ("tcp 53", "Node to node CoreDNS"),
            ("udp 53", "Node to node CoreDNS UDP"),
            ("tcp 1025-65535", "Node to node ingress on ephemeral ports"),
        ] {
            describe(&nodes, format!("ingress {traffic} {nodes}"), description);
        }
        describe(&nodes, "egress all 0.0.0.0/0".into(), "Allow all egress");
    }

    /// The cluster of `docs/tutorial.md`: Terraform's module with Karpenter, and two rules that people added.
    pub fn add_tutorial_cluster(&mut self) {
        let nodes = self.add_module_cluster("prod").nodes;
        self.describe_the_modules_rules("prod");
        self.add_rule(&nodes, "ingress tcp 9100 10.70.0.0/24").describe("Prometheus");
        self.add_rule(&nodes, "ingress tcp 22 0.0.0.0/0").describe("debugging");
        self.offer_to_karpenter("prod", &nodes);
        self.add_template_node_group("prod", "system", &[&nodes]);
        for _ in 0..2 {
            self.add_node("prod", "system");
            self.add_karpenter_node("prod", "default", &[&nodes]);
        }
    }

    /// As eksctl makes it. Its managed node groups carry the cluster security group, and its
    /// self-managed ones the group for all nodes and one from `add_eksctl_group`.
    pub fn add_eksctl_cluster(&mut self, name: &str) -> Layout {
        let cluster = self.add_cluster(name);
        let stack = format!("eksctl-{name}-cluster");
        let control_plane =
            self.add_control_plane_group(name, &format!("{stack}-ControlPlaneSecurityGroup"));
        let nodes = self.add_group(&format!("{stack}-ClusterSharedNodeSecurityGroup"));
        for group in [&control_plane, &nodes] {
            self.group(group).tag("alpha.eksctl.io/cluster-name", name);
            self.open_egress(group);
        }
        for (group, peer) in [(&nodes, &nodes), (&nodes, &cluster), (&cluster, &nodes)] {
            self.add_rule(group, &format!("ingress all {peer}"));
        }
        Layout { cluster, control_plane, nodes }
    }

    /// The group that eksctl makes for one self-managed node group.
    pub fn add_eksctl_group(&mut self, cluster: &str, layout: &Layout, name: &str) -> String {
        let id = self.add_group(&format!("eksctl-{cluster}-nodegroup-{name}-SG"));
        self.group(&id)
            .tag("alpha.eksctl.io/cluster-name", cluster)
            .tag("alpha.eksctl.io/nodegroup-name", name)
            .tag(&format!("kubernetes.io/cluster/{cluster}"), "owned");
        for ports in ["443", "1025-65535"] {
            self.add_rule(&id, &format!("ingress tcp {ports} {}", layout.control_plane));
        }
        self.add_rule(&layout.control_plane, &format!("ingress tcp 443 {id}"));
        self.open_egress(&id);
        id
    }

    /// A further group on the control plane's interfaces.
    pub fn add_control_plane_group(&mut self, cluster: &str, name: &str) -> String {
        let id = self.add_group(name);
        self.cluster(cluster).control_plane_groups.push(id.clone());
        let description = format!("Amazon EKS {cluster}");
        for interface in self.interfaces.values_mut().filter(|it| it.description == description) {
            interface.groups.insert(id.clone());
        }
        id
    }

    /// Tags a group so that Karpenter's usual node class selects it.
    pub fn offer_to_karpenter(&mut self, cluster: &str, group: &str) {
        self.group(group).tag("karpenter.sh/discovery", cluster);
    }

    pub fn enable_auto_mode(&mut self, cluster: &str, built_in_pools: &[&str]) {
        self.cluster(cluster).auto_mode = Some(owned(built_in_pools));
    }

    /// A group without rules that has both of nodegate's tags: for a node class, or for the pods
    /// under custom networking.
    pub fn add_pool_group(&mut self, cluster: &str, pool: &str) -> String {
        let id = self.add_group(&format!("{cluster}-{pool}"));
        self.group(&id).tag("nodegate/cluster", cluster).tag("nodegate/node-group", pool);
        id
    }

    /// The egress that EC2 gives a new group.
    pub fn open_egress(&mut self, group: &str) {
        self.add_rule(group, "egress all 0.0.0.0/0");
        if self.ipv6_vpcs.contains(&self.groups[group].vpc) {
            self.add_rule(group, "egress all ::/0");
        }
    }
}
