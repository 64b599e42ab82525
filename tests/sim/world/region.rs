//! What one region of one account holds. Every field is open, for tests to read and to change.

use std::collections::{BTreeMap, BTreeSet};

use super::{Rule, Tags, scramble};

#[derive(Clone, Debug, PartialEq, Eq)]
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
    /// VPCs whose new groups also get egress to `::/0`.
    pub ipv6_vpcs: BTreeSet<String>,
    pub rules_per_group: usize,
    pub groups_per_interface: usize,
    ids_given: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cluster {
    pub name: String,
    pub status: String,
    pub vpc: String,
    pub security_group: Option<String>,
    pub control_plane_groups: Vec<String>,
    pub node_groups: BTreeMap<String, NodeGroup>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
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

#[derive(Clone, Debug, PartialEq, Eq)]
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

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template {
    pub name: String,
    /// By number, from 1.
    pub versions: BTreeMap<usize, TemplateVersion>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TemplateVersion {
    /// On the instance.
    pub groups: Vec<String>,
    /// On each of its interfaces.
    pub interfaces: Vec<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PrefixList {
    pub name: String,
    /// What it counts against a group's quota: `MaxEntries`, or the weight of a list of AWS's.
    pub weight: usize,
    /// AWS's own lists show no `MaxEntries`.
    pub owned_by_aws: bool,
    pub entries: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    pub id: String,
    /// `pending`, `running`, `shutting-down`, `terminated`, `stopping` or `stopped`.
    pub state: String,
    pub vpc: String,
    pub tags: Tags,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interface {
    pub id: String,
    pub vpc: String,
    pub instance: Option<String>,
    pub card: usize,
    pub device: usize,
    pub groups: BTreeSet<String>,
}

impl Region {
    pub fn new(account: &str, name: &str) -> Self {
        Self {
            account: account.into(),
            name: name.into(),
            clusters: BTreeMap::new(),
            groups: BTreeMap::new(),
            templates: BTreeMap::new(),
            prefix_lists: BTreeMap::new(),
            instances: BTreeMap::new(),
            interfaces: BTreeMap::new(),
            peered_groups: BTreeMap::new(),
            ipv6_vpcs: BTreeSet::new(),
            rules_per_group: 60,
            groups_per_interface: 5,
            ids_given: scramble(scramble(0, account), name),
        }
    }

    /// Ids are the same in every run, and like AWS's say nothing of their order.
    pub fn new_id(&mut self, prefix: &str) -> String {
        self.ids_given = self.ids_given.wrapping_add(1);
        format!("{prefix}-0{:016x}", scramble(self.ids_given, prefix))
    }

    /// The groups that a node of this node group starts with.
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
