//! What Terraform's resources tell about each security group: whose nodes carry it.
//!
//! A group goes by its id in a state, and in source by the reference that would give its id.

use std::collections::{BTreeMap, BTreeSet};

use super::Resource;
use crate::import::Assumed;
use crate::import::draft::{ALL, Draft, Peer};
use crate::import::value::{Evaluated, Kind, Value};
use crate::model::{Tags, tag, text};

pub const TELLING_KINDS: [&str; 4] =
    ["aws_security_group", "aws_eks_cluster", "aws_eks_node_group", "aws_launch_template"];

#[derive(Debug, Default)]
struct Group {
    name: Option<String>,
    cluster: Option<String>,
    /// The node groups that carry it, or that its tags name.
    carriers: BTreeSet<String>,
    /// EKS made it for one node group, or its tags name one.
    is_dedicated: bool,
    is_cluster_tagged: bool,
    /// The cluster security group, which EKS makes.
    is_primary: bool,
}

impl Group {
    fn owner(&self) -> Option<&String> {
        let is_own = self.is_dedicated && !self.is_primary && self.carriers.len() == 1;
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
    /// Some group is known to be carried, so the source is the kind that would say so of others.
    knows_carriers: bool,
    pub clusters: BTreeSet<String>,
}

/// What became of a rule's group.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Placed {
    /// nodegate will look for the rule on this very group, as far as the source shows.
    InPlace,
    /// It will put a copy on some node group's own group.
    Copied,
    /// The source shows which groups nodes carry, and has nothing on this one.
    Unknown,
    /// The group is one of the source's, and no node group carries it.
    NotOnNodes,
}

pub fn id_of(value: &Value) -> Evaluated<String> {
    match &value.kind {
        Kind::Reference(path) => Ok(path.to_string()),
        _ => Ok(value.text()?.trim().into()),
    }
}

impl Groups {
    pub fn of(resources: &[Resource], assumed: &Assumed) -> Self {
        let mut groups = Self::default();
        let of_kind =
            |kind| resources.iter().filter(move |it| it.kind.trim_start_matches("data.") == kind);

        let mut cluster_groups = BTreeMap::new();
        for cluster in of_kind("aws_eks_cluster") {
            let name = cluster.values.get_text("name");
            let id = cluster.nested_id("vpc_config", "cluster_security_group_id");
            let group = groups.by_id.entry(id.clone()).or_default();
            (group.is_primary, group.cluster) = (true, name.clone());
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
        for group in of_kind("aws_security_group") {
            groups.add_group(group, assumed);
        }
        let owner = |group: &Group| Some((group.cluster.clone(), group.owner()?.clone()));
        groups.owners = groups.by_id.values().filter_map(owner).collect();
        groups.knows_carriers = groups
            .by_id
            .values()
            .any(|group| !group.carriers.is_empty() || group.is_cluster_tagged);
        groups
    }

    fn add_node_group(
        &mut self,
        resource: &Resource,
        templates: &BTreeMap<String, Vec<String>>,
        cluster_groups: &BTreeMap<Option<String>, String>,
    ) {
        let values = &resource.values;
        let prefix = || values.get_text("node_group_name_prefix").map(|prefix| prefix + "*");
        let Some(name) = values.get_text("node_group_name").or_else(prefix) else { return };
        let cluster = values.get_text("cluster_name");
        self.clusters.extend(cluster.clone());
        self.members.entry(cluster.clone()).or_default().insert(name.clone());

        let template = values.get_items("launch_template").first();
        let chosen = template.and_then(|template| {
            ["id", "name"].iter().find_map(|key| templates.get(&id_of(template.get(key)?).ok()?))
        });
        let remote_access = resource.nested_id("resources", "remote_access_security_group_id");
        let mut carried = chosen.cloned().unwrap_or_default();
        if carried.is_empty() {
            carried.extend(cluster_groups.get(&cluster).cloned());
        }
        let is_made = !values.get_items("remote_access").is_empty() || !remote_access.contains('.');
        if template.is_none() && is_made {
            self.by_id.entry(remote_access.clone()).or_default().is_dedicated = true;
            carried.push(remote_access);
        }
        for id in carried {
            let group = self.by_id.entry(id).or_default();
            group.carriers.insert(name.clone());
            group.cluster = group.cluster.take().or_else(|| cluster.clone());
        }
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
        group.name = values.get_text("name");
        if let Some(name) = assumed.tagged_node_group(&tags) {
            group.is_dedicated = true;
            if group.carriers.is_empty() {
                group.carriers.insert(name.into());
            }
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

    /// How a rule of `cluster` is best written to name a group.
    pub fn peer(&self, value: &Value, cluster: Option<&str>) -> Evaluated<Peer> {
        let id = id_of(value)?;
        let is_reference = matches!(value.kind, Kind::Reference(_));
        let is_near = |group: &&Group| {
            group.cluster.as_deref().zip(cluster).map_or(self.clusters.len() <= 1, |(a, b)| a == b)
        };
        let group = self.by_id.get(&id);
        let near = group.filter(is_near);
        if near.is_some_and(|group| group.is_primary)
            || is_reference
                && self.clusters.is_empty()
                && id.ends_with(".cluster_primary_security_group_id")
        {
            Ok(Peer::ClusterGroup)
        } else if let Some(owner) =
            near.and_then(Group::owner).filter(|it| !it.eq_ignore_ascii_case(ALL))
        {
            Ok(Peer::NodeGroup(owner.clone()))
        } else if let Some(name) = group.and_then(|it| it.name.clone()).filter(|_| is_reference) {
            Ok(Peer::GroupName(name))
        } else {
            Ok(Peer::GroupId(value.text()?.trim().into()))
        }
    }

    /// Gives a rule on the group `id` its node groups and its cluster.
    pub fn place(&self, id: &str, assumed: &Assumed, draft: &mut Draft) -> Placed {
        let unknown = Group::default();
        let group = self.by_id.get(id).unwrap_or(&unknown);
        let only = self.clusters.first().filter(|_| self.clusters.len() == 1);
        draft.body.clusters.extend(group.cluster.as_ref().or(only).cloned());
        if let Some(owner) = group.owner() {
            draft.add_node_group(owner);
            return Placed::InPlace;
        }
        let is_shared = group.is_primary || group.is_cluster_tagged;
        let known = self.members.get(&group.cluster);
        if group.carriers.is_empty() {
            let is_declared = self.by_id.contains_key(id);
            if is_declared
                && self.knows_carriers
                && (!is_shared || group.is_primary && known.is_some())
            {
                return Placed::NotOnNodes;
            }
            assumed.apply(draft, &format!("`{}`", group.name.as_deref().unwrap_or(id)));
            let is_stranger = !is_declared && self.knows_carriers && assumed.node_groups.is_empty();
            return if is_stranger { Placed::Unknown } else { Placed::InPlace };
        }
        if is_shared && known == Some(&group.carriers) {
            draft.body.node_groups.insert(ALL.into());
        } else {
            for name in &group.carriers {
                draft.add_node_group(name);
            }
            draft.allow_shared();
        }
        let has_own =
            |name: &&String| self.owners.contains(&(group.cluster.clone(), (*name).clone()));
        let owners: Vec<_> = group.carriers.iter().filter(has_own).collect();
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
                "nodegate writes only to tagged groups: tag `{id}` with {} or {}.",
                tag::CLUSTER,
                tag::NODE_GROUP
            ));
        }
        Placed::InPlace
    }
}
