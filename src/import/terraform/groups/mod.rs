//! Works out from Terraform's resources which nodes carry each security group.
//!
//! In a state, a group is identified by its id. In source, it is identified by the reference that
//! would give its id, such as `aws_security_group.db.id`.

mod launch_templates;
mod placement;

use std::collections::{BTreeMap, BTreeSet};

use self::launch_templates::LaunchTemplates;
pub use self::placement::Placement;
use super::Resource;
use super::eks_module::Call;
use crate::import::FileOptions;
use crate::import::other_groups::GroupNames;

use crate::import::value::{Evaluated, Kind, Value};
use crate::model::{Tags, tag};

pub const KINDS_THAT_DESCRIBE_GROUPS: [&str; 4] =
    ["aws_security_group", "aws_eks_cluster", "aws_eks_node_group", "aws_launch_template"];

#[derive(Debug, Default)]
#[allow(clippy::struct_excessive_bools, reason = "each is a separate piece of evidence")]
struct Group {
    name: Option<Value>,
    address: Option<String>,
    cluster: Option<String>,
    /// The node groups that carry it, or that its tags name.
    node_groups: BTreeSet<String>,
    /// Whether EKS created it for one node group, or its tags name one.
    is_dedicated: bool,
    /// Whether it has a `kubernetes.io/cluster/NAME` tag.
    is_cluster_tagged: bool,
    /// Whether a node group with an unknown name carries it.
    is_on_unnamed_nodes: bool,
    /// Whether `node_groups` comes from the tag of another group in the same launch template.
    is_inferred_from_template: bool,
    purpose: Option<Purpose>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Purpose {
    /// The cluster security group, which EKS makes.
    ClusterSecurityGroup,
    /// An additional group of the control plane.
    ControlPlane,
    /// The EKS module's group for all its nodes, or one that is tagged as such for nodegate.
    AllNodes,
}

impl Group {
    fn is_on_nodes(&self) -> bool {
        !self.node_groups.is_empty()
            || self.is_on_unnamed_nodes
            || self.purpose == Some(Purpose::AllNodes)
    }

    /// The node group whose own group this is.
    fn dedicated_to(&self) -> Option<&String> {
        let is_own = self.is_dedicated
            && self.purpose != Some(Purpose::ClusterSecurityGroup)
            && self.node_groups.len() == 1;
        if is_own { self.node_groups.first() } else { None }
    }
}

#[derive(Debug, Default)]
pub struct Groups {
    by_id: BTreeMap<String, Group>,
    /// The node groups of each cluster.
    node_groups_by_cluster: BTreeMap<Option<String>, BTreeSet<String>>,
    /// The node groups that have a group of their own, by cluster.
    with_own_group: BTreeSet<(Option<String>, String)>,
    /// Whether the input describes any nodes. If it does, a group that it does not put on them is
    /// not assumed to be theirs.
    pub describes_nodes: bool,
    pub clusters: BTreeSet<String>,
}

pub fn id_of(value: &Value) -> Evaluated<String> {
    match &value.kind {
        Kind::Reference(path) => Ok(path.to_string()),
        _ => Ok(value.text()?.trim().into()),
    }
}

impl Groups {
    pub fn of(resources: &[Resource], calls: &[Call], options: &FileOptions) -> Self {
        let mut groups = Self::default();
        let of_kind = |kind| {
            resources
                .iter()
                .filter(move |resource| resource.kind.trim_start_matches("data.") == kind)
        };

        let mut cluster_groups = BTreeMap::new();
        for cluster in of_kind("aws_eks_cluster") {
            let name = cluster.values.get_text("name");
            let id = cluster.nested_id("vpc_config", "cluster_security_group_id");
            groups.set_purpose(id.clone(), Purpose::ClusterSecurityGroup, name.as_ref());
            let additional = cluster
                .values
                .get_items("vpc_config")
                .iter()
                .flat_map(|config| config.get_items("security_group_ids"));
            for id in additional.filter_map(|id| id_of(id).ok()) {
                groups.set_purpose(id, Purpose::ControlPlane, name.as_ref());
            }
            groups.clusters.extend(name.clone());
            cluster_groups.insert(name, id);
        }
        let mut templates = LaunchTemplates::default();
        for template in of_kind("aws_launch_template") {
            templates.add(template);
        }
        for node_group in of_kind("aws_eks_node_group") {
            groups.add_node_group(node_group, &mut templates, &cluster_groups);
        }
        for call in calls {
            groups.add_call(call, &mut templates);
        }
        for group in of_kind("aws_security_group") {
            groups.add_group(group, options);
        }
        let node_group =
            |group: &Group| Some((group.cluster.clone(), group.dedicated_to()?.clone()));
        groups.with_own_group = groups.by_id.values().filter_map(node_group).collect();
        groups.infer_from_launch_templates(&templates);
        groups.infer_from_cluster_tags();
        groups.describes_nodes |= groups.by_id.values().any(Group::is_on_nodes);
        groups
    }

    fn set_purpose(&mut self, id: String, purpose: Purpose, cluster: Option<&String>) {
        let group = self.by_id.entry(id).or_default();
        (group.purpose, group.cluster) = (Some(purpose), cluster.cloned());
    }

    /// Handles the launch templates that no named node group uses. If one of a template's groups is
    /// tagged for a node group, then those nodes carry the template's other groups too.
    fn infer_from_launch_templates(&mut self, templates: &LaunchTemplates) {
        for template in templates.all.iter().filter(|template| !template.has_named_node_group) {
            let groups = template.security_groups.iter().filter_map(|id| self.by_id.get(id));
            let tagged_for: Vec<String> = groups.filter_map(Group::dedicated_to).cloned().collect();
            for id in &template.security_groups {
                let group = self.by_id.entry(id.clone()).or_default();
                if group.is_dedicated || group.purpose.is_some() {
                    continue;
                }
                group.node_groups.extend(tagged_for.iter().cloned());
                group.is_inferred_from_template |= !tagged_for.is_empty();
                group.is_on_unnamed_nodes |= template.has_unnamed_node_group;
            }
        }
    }

    /// Treats the one group with a cluster's tag as the group of all its nodes. The groups of load
    /// balancers have that tag too, so this applies only if the input describes no nodes.
    fn infer_from_cluster_tags(&mut self) {
        if self.describes_nodes {
            return;
        }
        let mut by_cluster = BTreeMap::<_, Vec<_>>::new();
        for group in self.by_id.values_mut() {
            if group.is_cluster_tagged && group.purpose.is_none() {
                by_cluster.entry(group.cluster.clone()).or_default().push(group);
            }
        }
        for mut groups in by_cluster.into_values() {
            if let [group] = &mut groups[..]
                && group.node_groups.is_empty()
            {
                group.purpose = Some(Purpose::AllNodes);
            }
        }
    }

    fn add_call(&mut self, call: &Call, templates: &mut LaunchTemplates) {
        let cluster = call.cluster.as_ref();
        let output = |name: &str| format!("{}.{name}", call.address);
        let ids =
            |values: &[Value]| values.iter().filter_map(|id| id_of(id).ok()).collect::<Vec<_>>();
        self.describes_nodes = true;
        self.clusters.extend(call.cluster.clone());
        self.set_purpose(
            output("cluster_primary_security_group_id"),
            Purpose::ClusterSecurityGroup,
            cluster,
        );
        for id in
            ids(&call.control_plane_groups).into_iter().chain([output("cluster_security_group_id")])
        {
            self.set_purpose(id, Purpose::ControlPlane, cluster);
        }
        let made = call.creates_node_security_group.then(|| output("node_security_group_id"));
        for id in ids(call.given_node_security_group.as_slice()).into_iter().chain(made) {
            self.set_purpose(id, Purpose::AllNodes, cluster);
        }
        for node_group in &call.node_groups {
            let mut carried = ids(&node_group.security_groups);
            if let Some(template) = templates.find(&node_group.launch_template) {
                template.has_named_node_group = true;
                carried.clone_from(&template.security_groups);
            }
            self.add_named_node_group(&node_group.selector, cluster, carried);
        }
    }

    fn add_named_node_group(&mut self, name: &str, cluster: Option<&String>, carried: Vec<String>) {
        self.node_groups_by_cluster.entry(cluster.cloned()).or_default().insert(name.into());
        for id in carried {
            let group = self.by_id.entry(id).or_default();
            group.node_groups.insert(name.into());
            group.cluster = group.cluster.take().or_else(|| cluster.cloned());
        }
    }

    fn add_node_group(
        &mut self,
        resource: &Resource,
        templates: &mut LaunchTemplates,
        cluster_groups: &BTreeMap<Option<String>, String>,
    ) {
        let values = &resource.values;
        self.describes_nodes = true;
        let prefix = || values.get_text("node_group_name_prefix").map(|prefix| prefix + "*");
        let template = values.get_items("launch_template").first();
        let mut chosen = template
            .and_then(|block| templates.find(block.get("id").into_iter().chain(block.get("name"))));
        let Some(name) = values.get_text("node_group_name").or_else(prefix) else {
            if let Some(chosen) = chosen {
                chosen.has_unnamed_node_group = true;
            }
            return;
        };
        let cluster = values.get_text("cluster_name");
        self.clusters.extend(cluster.clone());

        let remote_access = resource.nested_id("resources", "remote_access_security_group_id");
        let mut carried = Vec::new();
        if let Some(chosen) = &mut chosen {
            chosen.has_named_node_group = true;
            carried.clone_from(&chosen.security_groups);
        }
        // EKS uses the cluster security group only if the launch template has no groups. That is
        // not known for a template that is missing from the input.
        if carried.is_empty() && (template.is_none() || chosen.is_some()) {
            carried.extend(cluster_groups.get(&cluster).cloned());
        }
        // In a state, `remote_access` is a real id. In source, it is a reference, which has dots.
        let has_remote_access =
            !values.get_items("remote_access").is_empty() || !remote_access.contains('.');
        if template.is_none() && has_remote_access {
            self.by_id.entry(remote_access.clone()).or_default().is_dedicated = true;
            carried.push(remote_access);
        }
        self.add_named_node_group(&name, cluster.as_ref(), carried);
    }

    fn add_group(&mut self, resource: &Resource, options: &FileOptions) {
        let values = &resource.values;
        // A data source may choose its group by `filter { name = "tag:eks" … }`.
        let filters = values.get_items("filter").iter().filter_map(|filter| {
            let [value] = filter.get_items("values") else { return None };
            Some((filter.get_text("name")?.strip_prefix("tag:")?.to_owned(), value.text().ok()?))
        });
        let tags: Tags = values.tags().chain(filters).collect();
        let group = self.by_id.entry(resource.id("id")).or_default();
        group.name = values.get("name").filter(|name| !name.is_blank()).cloned();
        group.address = Some(resource.address.clone());
        if let Some(name) = options.tagged_node_group(&tags) {
            group.is_dedicated = true;
            if group.node_groups.is_empty() {
                group.node_groups.insert(name.into());
            }
        }
        if tags.get(tag::CLUSTER).is_some() && group.node_groups.is_empty() {
            group.purpose.get_or_insert(Purpose::AllNodes);
        }
        if let Some(cluster) = tags.clusters().next() {
            group.is_cluster_tagged = true;
            group.cluster.get_or_insert_with(|| cluster.into());
        }
    }

    pub fn is_prefix_glob(&self, name: &str) -> bool {
        name.ends_with('*')
            && self.node_groups_by_cluster.values().any(|names| names.contains(name))
    }

    pub fn cluster_of(&self, id: &str) -> Option<&str> {
        self.by_id.get(id)?.cluster.as_deref()
    }

    pub fn names(&self, id: &str) -> GroupNames {
        let group = self.by_id.get(id);
        GroupNames {
            label: id.into(),
            name: group.and_then(|group| group.name.as_ref()?.text().ok()),
            address: group.and_then(|group| group.address.clone()),
        }
    }

    /// Whether nodes carry an instance of the security group resource at `address`.
    pub fn has_instance_on_nodes(&self, address: &str) -> bool {
        let prefix = format!("{address}[");
        let instances =
            self.by_id.range(prefix.clone()..).take_while(|(id, _)| id.starts_with(&prefix));
        instances.map(|(_, group)| group).any(Group::is_on_nodes)
    }

    pub fn is_on_control_plane(&self, id: &str) -> bool {
        self.by_id.get(id).is_some_and(|group| group.purpose == Some(Purpose::ControlPlane))
    }
}
