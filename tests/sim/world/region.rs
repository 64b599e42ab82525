//! What one region of one account holds. Every field is open, for tests to read and to change.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::kubernetes::Kubernetes;
use super::{Rule, Tags, scramble};

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Region {
    pub account: String,
    pub name: String,
    /// By name.
    pub clusters: BTreeMap<String, Cluster>,
    /// This and the following are by id.
    pub groups: BTreeMap<String, Group>,
    pub templates: BTreeMap<String, Template>,
    pub prefix_lists: BTreeMap<String, PrefixList>,
    pub instances: BTreeMap<String, Instance>,
    pub interfaces: BTreeMap<String, Interface>,
    /// Groups of other accounts that rules may name, as over a peering, with their accounts.
    pub peered_groups: BTreeMap<String, String>,
    /// VPCs whose new groups also get egress to `::/0`, and whose interfaces an IPv6 address.
    pub ipv6_vpcs: BTreeSet<String>,
    pub rules_per_group: usize,
    pub groups_per_interface: usize,
    ids_given: u64,
    addresses_given: u16,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cluster {
    pub name: String,
    pub status: String,
    pub vpc: String,
    pub security_group: Option<String>,
    pub control_plane_groups: Vec<String>,
    pub node_groups: BTreeMap<String, NodeGroup>,
    /// With Auto Mode on, its built-in pools.
    pub auto_mode: Option<Vec<String>>,
    /// The networks of hybrid nodes.
    pub remote_networks: Vec<String>,
    /// Those of their pods.
    pub remote_pod_networks: Vec<String>,
    /// The control plane sends to the internet through its interfaces in the VPC.
    pub customer_routed: bool,
    /// Its endpoint has no private address.
    pub public_only: bool,
    #[serde(skip)]
    pub kubernetes: Kubernetes,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NodeGroup {
    pub name: String,
    pub status: String,
    pub labels: Tags,
    /// It asks for remote access, whether or not EKS has made the group for that yet.
    pub remote_access: bool,
    pub remote_access_group: Option<String>,
    /// A launch template's id, and the pinned version.
    pub template: Option<(String, usize)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Group {
    pub id: String,
    pub name: String,
    pub description: String,
    pub vpc: String,
    pub tags: Tags,
    /// Overrides the region's `rules_per_group`.
    pub max_rules: Option<usize>,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Template {
    pub name: String,
    /// By number, from 1.
    pub versions: BTreeMap<usize, TemplateVersion>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TemplateVersion {
    /// On the instance.
    pub groups: Vec<String>,
    /// On each of its interfaces, one for each network card.
    pub interfaces: Vec<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PrefixList {
    pub name: String,
    /// What it counts against a group's quota: `MaxEntries`, or the weight of a list of AWS's.
    pub weight: usize,
    /// AWS's own lists show no `MaxEntries`.
    pub owned_by_aws: bool,
    pub entries: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Instance {
    pub id: String,
    /// `pending`, `running`, `shutting-down`, `terminated`, `stopping` or `stopped`.
    pub state: String,
    pub vpc: String,
    pub tags: Tags,
    /// AWS runs it, so listings hide it and its interfaces unless asked, and nobody may change it.
    pub operated: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Interface {
    pub id: String,
    pub vpc: String,
    pub instance: Option<String>,
    pub card: usize,
    pub device: usize,
    pub groups: BTreeSet<String>,
    pub addresses: Vec<String>,
    /// EC2's `InterfaceType`: `interface`, `branch`, `nat_gateway` and so on.
    pub kind: String,
    pub description: String,
    pub tags: Tags,
    /// An AWS service made it, for a machine of its own.
    pub requester_managed: bool,
    /// Made under custom networking, so the CNI does not give it the primary one's groups.
    pub custom: bool,
}

impl Region {
    pub fn new(account: &str, name: &str) -> Self {
        Self {
            account: account.into(),
            name: name.into(),
            rules_per_group: 60,
            groups_per_interface: 5,
            ids_given: scramble(scramble(0, account), name),
            ..Self::default()
        }
    }

    /// Ids are the same in every run, and like AWS's say nothing of their order.
    pub fn new_id(&mut self, prefix: &str) -> String {
        self.ids_given = self.ids_given.wrapping_add(1);
        format!("{prefix}-0{:016x}", scramble(self.ids_given, prefix))
    }

    /// The next free addresses of a VPC: in 10.0.0.0/16, and if it has IPv6 in `2600:1f18::/56`.
    pub fn new_addresses(&mut self, vpc: &str) -> Vec<String> {
        self.addresses_given += 1;
        let [high, low] = self.addresses_given.to_be_bytes();
        let ipv6 = format!("2600:1f18::{:x}", self.addresses_given);
        let ipv6 = self.ipv6_vpcs.contains(vpc).then_some(ipv6);
        [format!("10.0.{high}.{low}")].into_iter().chain(ipv6).collect()
    }

    /// The groups on each network card of a node that starts now.
    pub fn launch_cards(&self, cluster: &Cluster, node_group: &NodeGroup) -> Vec<BTreeSet<String>> {
        let pinned = node_group.template.as_ref();
        let version = pinned.and_then(|(id, number)| self.templates.get(id)?.versions.get(number));
        match version.map(|it| &it.interfaces).filter(|cards| cards.len() > 1) {
            Some(cards) => cards.iter().map(|groups| groups.iter().cloned().collect()).collect(),
            None => vec![self.launch_groups(cluster, node_group)],
        }
    }

    pub fn is_operated(&self, interface: &Interface) -> bool {
        interface
            .instance
            .as_ref()
            .and_then(|id| self.instances.get(id))
            .is_some_and(|it| it.operated)
    }

    /// The groups that a node of this node group starts with, on any card.
    pub fn launch_groups(&self, cluster: &Cluster, node_group: &NodeGroup) -> BTreeSet<String> {
        let pinned = node_group.template.as_ref();
        let version = pinned.and_then(|(id, number)| self.templates.get(id)?.versions.get(number));
        let groups = version.map(TemplateVersion::all_groups).unwrap_or_default();
        if groups.is_empty() {
            return cluster
                .security_group
                .iter()
                .chain(&node_group.remote_access_group)
                .cloned()
                .collect();
        }
        groups
    }

    pub fn interfaces_of(&self, instance: &str) -> impl Iterator<Item = &Interface> {
        self.interfaces.values().filter(move |it| it.instance.as_deref() == Some(instance))
    }
}

impl TemplateVersion {
    pub fn all_groups(&self) -> BTreeSet<String> {
        self.groups.iter().chain(self.interfaces.iter().flatten()).cloned().collect()
    }
}

impl Interface {
    pub fn is_primary(&self) -> bool {
        self.instance.is_some() && (self.card, self.device) == (0, 0)
    }
}

impl Instance {
    /// Its cluster, and its pool as nodegate's manual names it.
    pub fn pool(&self) -> Option<(&str, String)> {
        let kinds = [
            ("eks:nodegroup-name", ""),
            ("eks:kubernetes-node-pool-name", "auto/"),
            ("karpenter.sh/nodepool", "karpenter/"),
            ("aws:autoscaling:groupName", "self-managed/"),
        ];
        let name = |(key, prefix): (&str, &str)| Some(format!("{prefix}{}", self.tags.get(key)?));
        Some((self.tags.get("aws:eks:cluster-name")?, kinds.into_iter().find_map(name)?))
    }

    /// Its cluster and node group, by the tags that EKS sets.
    pub fn node_group(&self) -> Option<(&str, &str)> {
        Some((self.tags.get("eks:cluster-name")?, self.tags.get("eks:nodegroup-name")?))
    }
}

impl NodeGroup {
    pub fn status(&mut self, status: &str) -> &mut Self {
        self.status = status.into();
        self
    }

    pub fn label(&mut self, key: &str, value: &str) -> &mut Self {
        self.labels.insert(key.into(), value.into());
        self
    }
}

impl Group {
    pub fn tag(&mut self, key: &str, value: &str) -> &mut Self {
        self.tags.insert(key.into(), value.into());
        self
    }
}
