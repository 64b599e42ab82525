//! Translates Terraform's security groups into the selectors and peers of a nodegate rule.

use super::{Group, Groups, Purpose, id_of};
use crate::import::FileOptions;
use crate::import::draft::{ALL, Draft, Peer};
use crate::import::value::{Evaluated, Kind, Value};
use crate::model::{tag, text};

/// What became of a rule's group.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    /// nodegate will look for the rule on this very group, as far as the source shows.
    InPlace,
    /// It will put a copy on some node group's own group.
    Copied,
    OnClusterGroup,
    /// The source does not show that nodes carry it.
    NotShownOnNodes,
}

impl Groups {
    /// How a rule of `cluster` is best written to name a group.
    pub fn peer(&self, value: &Value, cluster: Option<&str>) -> Evaluated<Peer> {
        let id = id_of(value)?;
        let is_reference = matches!(value.kind, Kind::Reference(_));
        let is_in_cluster = |group: &&Group| {
            group.cluster.as_deref().zip(cluster).map_or(self.clusters.len() <= 1, |(a, b)| a == b)
        };
        let group = self.by_id.get(&id);
        let in_cluster = group.filter(is_in_cluster);
        let purpose = in_cluster.and_then(|it| it.purpose);
        let of_the_control_plane = self
            .by_id
            .values()
            .filter(|it| it.purpose == Some(Purpose::ControlPlane))
            .filter(is_in_cluster);
        if purpose == Some(Purpose::ClusterSecurityGroup)
            || is_reference
                && self.clusters.is_empty()
                && id.ends_with(".cluster_primary_security_group_id")
        {
            Ok(Peer::ClusterGroup)
        } else if purpose == Some(Purpose::ControlPlane) && of_the_control_plane.count() == 1 {
            Ok(Peer::ControlPlane)
        } else if let Some(node_group) =
            in_cluster.and_then(Group::dedicated_to).filter(|it| !it.eq_ignore_ascii_case(ALL))
        {
            Ok(Peer::NodeGroup(node_group.clone()))
        } else if let Some(name) = group.and_then(|it| it.name.as_ref()).filter(|_| is_reference) {
            Ok(Peer::GroupName(name.text()?))
        } else if purpose == Some(Purpose::AllNodes) && is_reference {
            Ok(Peer::NodeGroup(ALL.into()))
        } else {
            Ok(Peer::GroupId(value.text()?.trim().into()))
        }
    }

    /// The same for an outside group's rule, which may name the cluster's nodes and nothing else.
    pub fn peer_on_other_group(&self, value: &Value) -> Evaluated<Peer> {
        let stands_for_all_nodes = |it: &&Group| {
            self.clusters.len() <= 1 && it.dedicated_to().is_none() && self.is_on_all_nodes(it)
        };
        match self.by_id.get(&id_of(value)?).filter(stands_for_all_nodes) {
            Some(group) if group.purpose != Some(Purpose::ClusterSecurityGroup) => {
                Ok(Peer::NodeGroup(ALL.into()))
            }
            _ => self.peer(value, None),
        }
    }

    fn is_on_all_nodes(&self, group: &Group) -> bool {
        let is_shared =
            group.purpose == Some(Purpose::ClusterSecurityGroup) || group.is_cluster_tagged;
        group.purpose == Some(Purpose::AllNodes)
            || is_shared
                && self.node_groups_by_cluster.get(&group.cluster) == Some(&group.node_groups)
    }

    /// Gives a rule on the group `id` its cluster, and its node groups if the source shows them.
    pub fn place(&self, id: &str, options: &FileOptions, draft: &mut Draft) -> Placement {
        let unknown = Group::default();
        let group = self.by_id.get(id).unwrap_or(&unknown);
        let only = self.clusters.first().filter(|_| self.clusters.len() == 1);
        draft.body.clusters.extend(group.cluster.as_ref().or(only).cloned());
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
        if group.purpose == Some(Purpose::AllNodes) {
            options.assume_node_groups(
                draft,
                &format!("`{}`", self.names(id).name.as_deref().unwrap_or(id)),
            );
            return Placement::InPlace;
        }
        if group.node_groups.is_empty() {
            return Placement::NotShownOnNodes;
        }
        let is_shared = is_cluster_group || group.is_cluster_tagged;
        if self.is_on_all_nodes(group) {
            draft.body.node_groups.insert(ALL.into());
        } else {
            for name in &group.node_groups {
                draft.add_node_group(name);
            }
            // Until this group is tagged, that would let the rule go on one that other nodes carry.
            if is_shared {
                draft.allow_shared();
            }
        }
        if !with_own_group.is_empty() {
            draft.notes.insert(format!(
                "It is on `{id}` now. nodegate will add it to the own group of {} instead, and \
                 the original stays Terraform's.",
                text::list(with_own_group, 5)
            ));
            return Placement::Copied;
        }
        if !is_shared && !group.is_dedicated {
            draft.notes.insert(format!(
                "nodegate writes only to tagged groups: tag `{id}` with {}, or tag it with {} and set `allow_shared`.", tag::NODE_GROUP, tag::CLUSTER
            ));
        }
        Placement::InPlace
    }
}
