//! Translates Terraform's security groups into the selectors and peers of a nodegate rule.

use super::{Group, Groups, Purpose, id_of};
use crate::import::FileOptions;
use crate::import::draft::{ALL, Draft, Peer};
use crate::import::value::{Evaluated, Kind, Value};
use crate::model::{tag, text};

/// Where nodegate will keep an imported rule, compared with where Terraform has it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    /// On the same group, as far as the input shows.
    InPlace,
    /// On the own group of some node group, so the original stays with Terraform.
    Copied,
    OnClusterGroup,
    /// Nowhere, because the input does not show that nodes carry the group.
    NotShownOnNodes,
}

impl Groups {
    /// Turns a group's id or reference into a peer, for a rule in `cluster`. It names the group by
    /// its role where it can, because that outlasts an id.
    pub fn peer(&self, value: &Value, cluster: Option<&str>) -> Evaluated<Peer> {
        let id = id_of(value)?;
        let is_reference = matches!(value.kind, Kind::Reference(_));
        let is_in_cluster = |group: &&Group| match (group.cluster.as_deref(), cluster) {
            (Some(theirs), Some(ours)) => theirs == ours,
            _ => self.clusters.len() <= 1,
        };
        let group = self.by_id.get(&id);
        let in_cluster = group.filter(is_in_cluster);
        let purpose = in_cluster.and_then(|group| group.purpose);

        let is_module_output = is_reference && id.ends_with(".cluster_primary_security_group_id");
        if purpose == Some(Purpose::ClusterSecurityGroup)
            || (is_module_output && self.clusters.is_empty())
        {
            return Ok(Peer::ClusterGroup);
        }
        let control_plane_groups = self
            .by_id
            .values()
            .filter(|group| group.purpose == Some(Purpose::ControlPlane))
            .filter(is_in_cluster);
        if purpose == Some(Purpose::ControlPlane) && control_plane_groups.count() == 1 {
            return Ok(Peer::ControlPlane);
        }
        if let Some(node_group) = in_cluster.and_then(Group::dedicated_to)
            && !node_group.eq_ignore_ascii_case(ALL)
        {
            return Ok(Peer::NodeGroup(node_group.clone()));
        }
        if is_reference && let Some(Group { name: Some(name), .. }) = group {
            return Ok(Peer::GroupName(name.text()?));
        }
        if is_reference && purpose == Some(Purpose::AllNodes) {
            return Ok(Peer::NodeGroup(ALL.into()));
        }
        Ok(Peer::GroupId(value.text()?.trim().into()))
    }

    /// Like [`Groups::peer`], for a rule on a group that no node carries. There, a group that all
    /// nodes share becomes `source_node_group: all`.
    pub fn peer_on_other_group(&self, value: &Value) -> Evaluated<Peer> {
        if let Some(group) = self.by_id.get(&id_of(value)?)
            && self.clusters.len() <= 1
            && group.dedicated_to().is_none()
            && group.purpose != Some(Purpose::ClusterSecurityGroup)
            && self.is_on_all_nodes(group)
        {
            return Ok(Peer::NodeGroup(ALL.into()));
        }
        self.peer(value, None)
    }

    fn is_on_all_nodes(&self, group: &Group) -> bool {
        let is_shared =
            group.purpose == Some(Purpose::ClusterSecurityGroup) || group.is_cluster_tagged;
        group.purpose == Some(Purpose::AllNodes)
            || is_shared
                && self.node_groups_by_cluster.get(&group.cluster) == Some(&group.node_groups)
    }

    /// Sets the cluster of a rule on the group `id`, and its node groups if the input shows them.
    pub fn place(&self, id: &str, options: &FileOptions, draft: &mut Draft) -> Placement {
        let unknown = Group::default();
        let group = self.by_id.get(id).unwrap_or(&unknown);
        let only_cluster = if self.clusters.len() == 1 { self.clusters.first() } else { None };
        draft.body.clusters.extend(group.cluster.as_ref().or(only_cluster).cloned());
        if let Some(node_group) = group.dedicated_to() {
            draft.add_node_group(node_group);
            return Placement::InPlace;
        }
        let has_own = |name: &&String| {
            self.with_own_group.contains(&(group.cluster.clone(), (*name).clone()))
        };
        let with_own_group: Vec<_> = group.node_groups.iter().filter(has_own).collect();
        let is_cluster_group = group.purpose == Some(Purpose::ClusterSecurityGroup)
            || id.ends_with(".cluster_primary_security_group_id");
        if is_cluster_group && (!self.is_on_all_nodes(group) || !with_own_group.is_empty()) {
            return Placement::OnClusterGroup;
        }
        let label = format!("`{}`", self.names(id).name.as_deref().unwrap_or(id));
        if group.purpose == Some(Purpose::AllNodes) {
            options.assume_node_groups(draft, &label);
            return Placement::InPlace;
        }
        if !group.is_on_nodes() {
            return Placement::NotShownOnNodes;
        }
        let is_shared = is_cluster_group || group.is_cluster_tagged;
        if group.node_groups.is_empty() {
            options.assume_node_groups(draft, &label);
        } else if self.is_on_all_nodes(group) {
            draft.body.node_groups.insert(ALL.into());
        } else {
            for name in &group.node_groups {
                draft.add_node_group(name);
            }
            // On an untagged group, `allow_shared` would send the rule to some other, shared group
            // that more nodes carry.
            if is_shared {
                draft.allow_shared();
            }
        }
        if group.is_inferred_from_template {
            draft.notes.insert(format!(
                "Assumed that the nodes of {} carry {label}, because it is in a launch \
                 template with their own security group.",
                text::list(&group.node_groups, 5)
            ));
        }
        if !with_own_group.is_empty() {
            draft.notes.insert(format!(
                "Terraform has this rule on `{id}`. nodegate will put a copy on the own security \
                 group of {} instead, and the original stays with Terraform.",
                text::list(with_own_group, 5)
            ));
            return Placement::Copied;
        }
        if !is_shared && !group.is_dedicated {
            draft.notes.insert(format!(
                "nodegate writes only to tagged groups. Tag `{id}` with `{}`, or tag it \
                 with `{}` and set `allow_shared` on this rule.",
                tag::NODE_GROUP,
                tag::CLUSTER
            ));
        }
        Placement::InPlace
    }
}
