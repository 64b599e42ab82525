//! Instances of every kind, tagged as their makers tag them, and interfaces.

use std::collections::{BTreeMap, BTreeSet};

use super::{Instance, Interface, Region, Tags, VPC, tags};

/// Instances. Each is running, and each of these gives its id.
impl Region {
    /// A node of a managed node group, with an interface on each card of its launch template.
    pub fn add_node(&mut self, cluster: &str, node_group: &str) -> String {
        let found = &self.clusters[cluster];
        let cards = self.launch_cards(found, &found.node_groups[node_group]);
        let tags = [("eks:cluster-name", cluster), ("eks:nodegroup-name", node_group)];
        self.add_cluster_member(cluster, &tags, cards)
    }

    /// Karpenter tags the first interface as it tags the instance.
    pub fn add_karpenter_node(&mut self, cluster: &str, pool: &str, groups: &[&str]) -> String {
        let marks = [
            ("eks:eks-cluster-name", cluster),
            ("karpenter.sh/nodepool", pool),
            ("karpenter.k8s.aws/ec2nodeclass", "default"),
        ];
        let id = self.add_cluster_member(cluster, &marks, vec![set(groups)]);
        self.primary(&id).tags = tags(&marks);
        id
    }

    /// With no groups, it has the built-in node class's: the cluster security group.
    pub fn add_auto_node(&mut self, cluster: &str, pool: &str, groups: &[&str]) -> String {
        let marks = [
            ("eks:eks-cluster-name", cluster),
            ("eks:kubernetes-node-pool-name", pool),
            ("eks:kubernetes-node-class-name", "default"),
        ];
        let mut groups = set(groups);
        if groups.is_empty() {
            groups.extend(self.cluster(cluster).security_group.clone());
        }
        let id = self.add_cluster_member(cluster, &marks, vec![groups]);
        self.instances.get_mut(&id).unwrap().operated = true;
        id
    }

    /// As Terraform's EKS module makes it: nothing names its group but the Auto Scaling group.
    pub fn add_self_managed_node(&mut self, cluster: &str, name: &str, groups: &[&str]) -> String {
        let tags = [("aws:autoscaling:groupName", name), ("Name", "worker")];
        self.add_cluster_member(cluster, &tags, vec![set(groups)])
    }

    /// A self-managed node as eksctl makes it, which tags the first interface too.
    pub fn add_eksctl_node(&mut self, cluster: &str, name: &str, groups: &[&str]) -> String {
        let scaling_group = format!("eksctl-{cluster}-nodegroup-{name}-NodeGroup-1A2B3C");
        let id = self.add_self_managed_node(cluster, &scaling_group, groups);
        let marks = tags(&[
            ("alpha.eksctl.io/nodegroup-name", name),
            ("alpha.eksctl.io/nodegroup-type", "unmanaged"),
        ]);
        self.instances.get_mut(&id).unwrap().tags.extend(marks.clone());
        self.primary(&id).tags = marks;
        id
    }

    /// An instance of no cluster, such as a bastion.
    pub fn add_instance(&mut self, name: &str, groups: &[&str]) -> String {
        self.launch(VPC, tags(&[("Name", name)]), vec![set(groups)])
    }

    fn add_cluster_member(
        &mut self,
        cluster: &str,
        marks: &[(&str, &str)],
        cards: Vec<BTreeSet<String>>,
    ) -> String {
        let mut tags = tags(marks);
        tags.insert(format!("kubernetes.io/cluster/{cluster}"), "owned".into());
        tags.insert("aws:eks:cluster-name".into(), cluster.into());
        let vpc = self.cluster(cluster).vpc.clone();
        self.launch(&vpc, tags, cards)
    }

    fn launch(&mut self, vpc: &str, tags: Tags, cards: Vec<BTreeSet<String>>) -> String {
        let id = self.new_id("i");
        for (card, groups) in cards.into_iter().enumerate() {
            let interface = self.add_interface(vpc, Some(&id), groups);
            let interface = self.interface(&interface);
            (interface.card, interface.device) = (card, card.min(1));
        }
        let (state, vpc) = ("running".into(), vpc.into());
        self.instances
            .insert(id.clone(), Instance { id: id.clone(), state, vpc, tags, operated: false });
        id
    }

    /// The ids of a managed node group's instances that have not ended.
    pub fn nodes(&self, cluster: &str, node_group: &str) -> Vec<String> {
        let live = self.instances.values().filter(|it| it.state != "terminated");
        live.filter(|it| it.node_group() == Some((cluster, node_group)))
            .map(|it| it.id.clone())
            .collect()
    }

    /// Its interfaces go. The instance stays listed, as on EC2 for a while.
    pub fn end_node(&mut self, node: &str) {
        self.instances.get_mut(node).unwrap().state = "terminated".into();
        self.interfaces.retain(|_, it| it.instance.as_deref() != Some(node));
    }
}

/// Interfaces. Each that makes one gives its id.
impl Region {
    /// A further interface, as the VPC CNI makes for pods: with the primary one's groups.
    pub fn add_pod_interface(&mut self, node: &str) -> String {
        let Interface { vpc, groups, .. } = self.primary(node).clone();
        let device = self.interfaces_of(node).count();
        let id = self.add_interface(&vpc, Some(node), groups);
        self.interface(&id).device = device;
        id
    }

    /// The same under custom networking, where an `ENIConfig` names the groups.
    pub fn add_custom_pod_interface(&mut self, node: &str, groups: &[&str]) -> String {
        let id = self.add_pod_interface(node);
        let interface = self.interface(&id);
        (interface.groups, interface.custom) = (set(groups), true);
        id
    }

    /// A pod with security groups of its own.
    pub fn add_branch_interface(&mut self, groups: &[&str]) -> String {
        let id = self.add_interface(VPC, None, set(groups));
        self.interface(&id).kind = "branch".into();
        id
    }

    /// Of a control plane, a Fargate pod, a load balancer, a database or a NAT gateway.
    pub fn add_service_interface(
        &mut self,
        vpc: &str,
        description: &str,
        groups: &[&str],
    ) -> String {
        let id = self.add_interface(vpc, None, set(groups));
        let interface = self.interface(&id);
        (interface.description, interface.requester_managed) = (description.into(), true);
        id
    }

    pub fn add_interface(
        &mut self,
        vpc: &str,
        instance: Option<&str>,
        groups: BTreeSet<String>,
    ) -> String {
        let id = self.new_id("eni");
        let interface = Interface {
            id: id.clone(),
            vpc: vpc.into(),
            instance: instance.map(Into::into),
            groups,
            addresses: self.new_addresses(vpc),
            kind: "interface".into(),
            ..Interface::default()
        };
        self.interfaces.insert(id.clone(), interface);
        id
    }

    pub fn interface(&mut self, id: &str) -> &mut Interface {
        self.interfaces.get_mut(id).unwrap_or_else(|| panic!("there is no interface {id}"))
    }

    pub fn primary(&mut self, node: &str) -> &mut Interface {
        let mut all = self.interfaces.values_mut();
        let found = all.find(|it| it.is_primary() && it.instance.as_deref() == Some(node));
        found.unwrap_or_else(|| panic!("there is no node {node}"))
    }

    /// Plays the VPC CNI, which copies each primary interface's groups to the others on its card.
    pub fn run_cni(&mut self) {
        let primaries = self.interfaces.values().filter(|it| it.is_primary());
        let groups: BTreeMap<_, _> =
            primaries.map(|it| (it.instance.clone(), it.groups.clone())).collect();
        for interface in self.interfaces.values_mut().filter(|it| it.card == 0 && !it.custom) {
            if let Some(groups) = groups.get(&interface.instance) {
                interface.groups.clone_from(groups);
            }
        }
    }
}

fn set(groups: &[&str]) -> BTreeSet<String> {
    groups.iter().map(ToString::to_string).collect()
}
