//! The security groups of each launch template, and whether a node group uses the template.

use std::collections::BTreeMap;

use super::id_of;
use crate::import::terraform::Resource;
use crate::import::value::Value;

#[derive(Default)]
pub struct LaunchTemplates {
    pub all: Vec<LaunchTemplate>,
    /// A node group refers to its template by either of these.
    index_by_id_or_name: BTreeMap<String, usize>,
}

pub struct LaunchTemplate {
    /// A group whose id is unknown is an empty string, so that the template still has groups.
    pub security_groups: Vec<String>,
    pub has_named_node_group: bool,
    /// Whether a node group with an unknown name uses it.
    pub has_unnamed_node_group: bool,
}

impl LaunchTemplates {
    pub fn add(&mut self, template: &Resource) {
        let interfaces = template.values.get_items("network_interfaces").iter();
        let lists = interfaces.filter_map(|interface| interface.get("security_groups"));
        let lists = lists.chain(template.values.get("vpc_security_group_ids"));
        let security_groups =
            lists.flat_map(Value::leaves).map(|id| id_of(id).unwrap_or_default()).collect();
        for key in ["id", "name"] {
            self.index_by_id_or_name.insert(template.id(key), self.all.len());
        }
        self.all.push(LaunchTemplate {
            security_groups,
            has_named_node_group: false,
            has_unnamed_node_group: false,
        });
    }

    /// Finds the template that the first of `ids_or_names` to match one refers to.
    pub fn find<'a>(
        &mut self,
        ids_or_names: impl IntoIterator<Item = &'a Value>,
    ) -> Option<&mut LaunchTemplate> {
        let mut keys = ids_or_names.into_iter().filter_map(|key| id_of(key).ok());
        let index = keys.find_map(|key| self.index_by_id_or_name.get(&key).copied())?;
        self.all.get_mut(index)
    }
}
