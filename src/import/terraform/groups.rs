//! What Terraform's resources tell about each security group: whose nodes carry it.
//!
//! A group goes by its id in a state, and in source by the reference that would give its id.

use std::collections::{BTreeMap, BTreeSet};

use super::Resource;
use super::eks_module::Call;
use crate::import::Assumed;
use crate::import::carried::Names;
use crate::import::draft::{ALL, Draft, Peer};
use crate::import::value::{Evaluated, Kind, Value};
use crate::model::{Tags, tag, text};

pub const TELLING_KINDS: [&str; 4] =
    ["aws_security_group", "aws_eks_cluster", "aws_eks_node_group", "aws_launch_template"];

#[derive(Debug, Default)]
struct Group {
    name: Option<Value>,
    address: Option<String>,
    cluster: Option<String>,
    /// The node groups that carry it, or that its tags name.
    carriers: BTreeSet<String>,
    /// EKS made it for one node group, or its tags name one.
    is_dedicated: bool,
    is_cluster_tagged: bool,
    purpose: Option<Purpose>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Purpose {
    /// The cluster security group, which EKS makes.
    Primary,
    /// A further group of the control plane.
    ControlPlane,
    /// The EKS module's group for all its nodes, or one that is tagged as such for nodegate.
    AllNodes,
}

impl Group {
    fn owner(&self) -> Option<&String> {
        let is_own =
            self.is_dedicated && self.purpose != Some(Purpose::Primary) && self.carriers.len() == 1;
        self.carriers.first().filter(|_| is_own)
    }
}

#[derive(Debug, Default)]
pub struct Groups {
    by_id: BTreeMap<String, Group>,
    /// The node groups of each cluster.
    members: BTreeMap<Option<String>, BTreeSet<String>>,
    /// The node groups that have a group of their own, by cluster.
    owners: BTreeSet<(Option<String>, String)>,
    /// So a group that it does not give to nodes cannot be assumed to be theirs.
    pub describes_nodes: bool,
    pub clusters: BTreeSet<String>,
}

/// What became of a rule's group.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Placed {
    /// nodegate will look for the rule on this very group, as far as the source shows.
    InPlace,
    /// It will put a copy on some node group's own group.
    Copied,
    OnClusterGroup,
    /// The source does not show that nodes carry it.
    Unproven,
}

pub fn id_of(value: &Value) -> Evaluated<String> {
    match &value.kind {
        Kind::Reference(path) => Ok(path.to_string()),
        _ => Ok(value.text()?.trim().into()),
    }
}

impl Groups {
    pub fn of(resources: &[Resource], calls: &[Call], assumed: &Assumed) -> Self {
        let mut groups = Self::default();
        let of_kind =
            |kind| resources.iter().filter(move |it| it.kind.trim_start_matches("data.") == kind);

        let mut cluster_groups = BTreeMap::new();
        for cluster in of_kind("aws_eks_cluster") {
            let name = cluster.values.get_text("name");
            let id = cluster.nested_id("vpc_config", "cluster_security_group_id");
            groups.give_purpose(id.clone(), Purpose::Primary, name.as_ref());
            let further = cluster
                .values
                .get_items("vpc_config")
                .iter()
                .flat_map(|it| it.get_items("security_group_ids"));
            for id in further.filter_map(|it| id_of(it).ok()) {
                groups.give_purpose(id, Purpose::ControlPlane, name.as_ref());
            }
            groups.clusters.extend(name.clone());
            cluster_groups.insert(name, id);
        }
        let mut templates = BTreeMap::new();
        for template in of_kind("aws_launch_template") {
            let interfaces = template.values.get_items("network_interfaces").iter();
            let lists = interfaces.filter_map(|interface| interface.get("security_groups"));
            let lists = lists.chain(template.values.get("vpc_security_group_ids"));
            let ids: Vec<String> =
                lists.flat_map(Value::leaves).map(|id| id_of(id).unwrap_or_default()).collect();
            templates.extend(["id", "name"].map(|key| (template.id(key), ids.clone())));
        }
        for node_group in of_kind("aws_eks_node_group") {
            groups.add_node_group(node_group, &templates, &cluster_groups);
        }
        for call in calls {
            groups.add_call(call);
        }
        for group in of_kind("aws_security_group") {
            groups.add_group(group, assumed);
        }
        let owner = |group: &Group| Some((group.cluster.clone(), group.owner()?.clone()));
        groups.owners = groups.by_id.values().filter_map(owner).collect();
        groups.infer_from_cluster_tags();
        groups.describes_nodes |= groups
            .by_id
            .values()
            .any(|it| !it.carriers.is_empty() || it.purpose == Some(Purpose::AllNodes));
        groups
    }

    fn give_purpose(&mut self, id: String, purpose: Purpose, cluster: Option<&String>) {
        let group = self.by_id.entry(id).or_default();
        (group.purpose, group.cluster) = (Some(purpose), cluster.cloned());
    }

    /// Load balancers' groups are tagged for their cluster too. So the tag shows the nodes' group
    /// only if nothing else does, and no other group has it.
    fn infer_from_cluster_tags(&mut self) {
        let mut tagged = BTreeMap::<_, Vec<_>>::new();
        for group in
            self.by_id.values_mut().filter(|it| it.is_cluster_tagged && it.purpose.is_none())
        {
            tagged.entry(group.cluster.clone()).or_default().push(group);
        }
        for mut groups in tagged.into_values().filter(|_| !self.describes_nodes) {
            if let [group] = &mut groups[..]
                && group.carriers.is_empty()
            {
                group.purpose = Some(Purpose::AllNodes);
            }
        }
    }

    fn add_call(&mut self, call: &Call) {
        let cluster = call.cluster.as_ref();
        let output = |name: &str| format!("{}.{name}", call.address);
        let ids =
            |values: &[Value]| values.iter().filter_map(|it| id_of(it).ok()).collect::<Vec<_>>();
        self.describes_nodes = true;
        self.clusters.extend(call.cluster.clone());
        self.give_purpose(output("cluster_primary_security_group_id"), Purpose::Primary, cluster);
        for id in
            ids(&call.control_plane_groups).into_iter().chain([output("cluster_security_group_id")])
        {
            self.give_purpose(id, Purpose::ControlPlane, cluster);
        }
        let made = call.makes_node_group.then(|| output("node_security_group_id"));
        for id in ids(call.given_node_group.as_slice()).into_iter().chain(made) {
            self.give_purpose(id, Purpose::AllNodes, cluster);
        }
        for (name, groups) in &call.node_groups {
            self.add_member(name, cluster, ids(groups));
        }
    }

    fn add_member(&mut self, name: &str, cluster: Option<&String>, carried: Vec<String>) {
        self.members.entry(cluster.cloned()).or_default().insert(name.into());
        for id in carried {
            let group = self.by_id.entry(id).or_default();
            group.carriers.insert(name.into());
            group.cluster = group.cluster.take().or_else(|| cluster.cloned());
        }
    }

    fn add_node_group(
        &mut self,
        resource: &Resource,
        templates: &BTreeMap<String, Vec<String>>,
        cluster_groups: &BTreeMap<Option<String>, String>,
    ) {
        let values = &resource.values;
        self.describes_nodes = true;
        let prefix = || values.get_text("node_group_name_prefix").map(|prefix| prefix + "*");
        let Some(name) = values.get_text("node_group_name").or_else(prefix) else { return };
        let cluster = values.get_text("cluster_name");
        self.clusters.extend(cluster.clone());

        let template = values.get_items("launch_template").first();
        let chosen = template.and_then(|template| {
            ["id", "name"].iter().find_map(|key| templates.get(&id_of(template.get(key)?).ok()?))
        });
        let remote_access = resource.nested_id("resources", "remote_access_security_group_id");
        let mut carried = chosen.cloned().unwrap_or_default();
        // A template that is not in the source may have groups, which replace the cluster's.
        if carried.is_empty() && (template.is_none() || chosen.is_some()) {
            carried.extend(cluster_groups.get(&cluster).cloned());
        }
        let is_made = !values.get_items("remote_access").is_empty() || !remote_access.contains('.');
        if template.is_none() && is_made {
            self.by_id.entry(remote_access.clone()).or_default().is_dedicated = true;
            carried.push(remote_access);
        }
        self.add_member(&name, cluster.as_ref(), carried);
    }

    fn add_group(&mut self, resource: &Resource, assumed: &Assumed) {
        let values = &resource.values;
        // A data source may choose its group by `filter { name = "tag:eks" … }`.
        let filters = values.get_items("filter").iter().filter_map(|filter| {
            let [value] = filter.get_items("values") else { return None };
            Some((filter.get_text("name")?.strip_prefix("tag:")?.to_owned(), value.text().ok()?))
        });
        let tags: Tags = values.tags().chain(filters).collect();
        let group = self.by_id.entry(resource.id("id")).or_default();
        group.name = values.get("name").filter(|it| !it.is_blank()).cloned();
        group.address = Some(resource.address.clone());
        if let Some(name) = assumed.tagged_node_group(&tags) {
            group.is_dedicated = true;
            if group.carriers.is_empty() {
                group.carriers.insert(name.into());
            }
        }
        if tags.get(tag::CLUSTER).is_some() && group.carriers.is_empty() {
            group.purpose.get_or_insert(Purpose::AllNodes);
        }
        if let Some(cluster) = tags.clusters().next() {
            group.is_cluster_tagged = true;
            group.cluster.get_or_insert_with(|| cluster.into());
        }
    }

    pub fn is_by_prefix(&self, name: &str) -> bool {
        name.ends_with('*') && self.members.values().any(|names| names.contains(name))
    }

    pub fn cluster_of(&self, id: &str) -> Option<&str> {
        self.by_id.get(id)?.cluster.as_deref()
    }

    pub fn names(&self, id: &str) -> Names {
        let group = self.by_id.get(id);
        Names {
            label: id.into(),
            name: group.and_then(|it| it.name.as_ref()?.text().ok()),
            address: group.and_then(|it| it.address.clone()),
        }
    }

    pub fn is_the_control_planes(&self, id: &str) -> bool {
        self.by_id.get(id).is_some_and(|it| it.purpose == Some(Purpose::ControlPlane))
    }

    /// How a rule of `cluster` is best written to name a group.
    pub fn peer(&self, value: &Value, cluster: Option<&str>) -> Evaluated<Peer> {
        let id = id_of(value)?;
        let is_reference = matches!(value.kind, Kind::Reference(_));
        let is_near = |group: &&Group| {
            group.cluster.as_deref().zip(cluster).map_or(self.clusters.len() <= 1, |(a, b)| a == b)
        };
        let group = self.by_id.get(&id);
        let near = group.filter(is_near);
        let purpose = near.and_then(|it| it.purpose);
        let of_the_control_plane = self
            .by_id
            .values()
            .filter(|it| it.purpose == Some(Purpose::ControlPlane))
            .filter(is_near);
        if purpose == Some(Purpose::Primary)
            || is_reference
                && self.clusters.is_empty()
                && id.ends_with(".cluster_primary_security_group_id")
        {
            Ok(Peer::ClusterGroup)
        } else if purpose == Some(Purpose::ControlPlane) && of_the_control_plane.count() == 1 {
            Ok(Peer::ControlPlane)
        } else if let Some(owner) =
            near.and_then(Group::owner).filter(|it| !it.eq_ignore_ascii_case(ALL))
        {
            Ok(Peer::NodeGroup(owner.clone()))
        } else if let Some(name) = group.and_then(|it| it.name.as_ref()).filter(|_| is_reference) {
            Ok(Peer::GroupName(name.text()?))
        } else if purpose == Some(Purpose::AllNodes) && is_reference {
            Ok(Peer::NodeGroup(ALL.into()))
        } else {
            Ok(Peer::GroupId(value.text()?.trim().into()))
        }
    }

    /// The same for an outside group's rule, which may name the cluster's nodes and nothing else.
    pub fn nodes_behind(&self, value: &Value) -> Evaluated<Peer> {
        let is_everyones = |it: &&Group| {
            self.clusters.len() <= 1 && it.owner().is_none() && self.is_on_all_nodes(it)
        };
        match self.by_id.get(&id_of(value)?).filter(is_everyones) {
            Some(group) if group.purpose != Some(Purpose::Primary) => {
                Ok(Peer::NodeGroup(ALL.into()))
            }
            _ => self.peer(value, None),
        }
    }

    fn is_on_all_nodes(&self, group: &Group) -> bool {
        let is_shared = group.purpose == Some(Purpose::Primary) || group.is_cluster_tagged;
        group.purpose == Some(Purpose::AllNodes)
            || is_shared && self.members.get(&group.cluster) == Some(&group.carriers)
    }

    /// Gives a rule on the group `id` its cluster, and its node groups if the source shows them.
    pub fn place(&self, id: &str, assumed: &Assumed, draft: &mut Draft) -> Placed {
        let unknown = Group::default();
        let group = self.by_id.get(id).unwrap_or(&unknown);
        let only = self.clusters.first().filter(|_| self.clusters.len() == 1);
        draft.body.clusters.extend(group.cluster.as_ref().or(only).cloned());
        if let Some(owner) = group.owner() {
            draft.add_node_group(owner);
            return Placed::InPlace;
        }
        let has_own =
            |name: &&String| self.owners.contains(&(group.cluster.clone(), (*name).clone()));
        let owners: Vec<_> = group.carriers.iter().filter(has_own).collect();
        let is_primary = group.purpose == Some(Purpose::Primary)
            || id.ends_with(".cluster_primary_security_group_id");
        if is_primary && (!self.is_on_all_nodes(group) || !owners.is_empty()) {
            return Placed::OnClusterGroup;
        }
        if group.purpose == Some(Purpose::AllNodes) {
            assumed.apply(draft, &format!("`{}`", self.names(id).name.as_deref().unwrap_or(id)));
            return Placed::InPlace;
        }
        if group.carriers.is_empty() {
            return Placed::Unproven;
        }
        let is_shared = is_primary || group.is_cluster_tagged;
        if self.is_on_all_nodes(group) {
            draft.body.node_groups.insert(ALL.into());
        } else {
            for name in &group.carriers {
                draft.add_node_group(name);
            }
            // Until this group is tagged, that would let the rule go on one that other nodes carry.
            if is_shared {
                draft.allow_shared();
            }
        }
        if !owners.is_empty() {
            draft.notes.insert(format!(
                "It is on `{id}` now. nodegate will add it to the own group of {} instead, and \
                 the original stays Terraform's.",
                text::list(owners, 5)
            ));
            return Placed::Copied;
        }
        if !is_shared && !group.is_dedicated {
            draft.notes.insert(format!(
                "nodegate writes only to tagged groups: tag `{id}` with {}, or tag it with {} and set `allow_shared`.", tag::NODE_GROUP, tag::CLUSTER
            ));
        }
        Placed::InPlace
    }
}
