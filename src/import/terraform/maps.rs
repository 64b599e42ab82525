//! Reads the two Terraform variables that hold a map of rules.

use super::Resource;
use super::groups::Groups;
use crate::import::FileOptions;
use crate::import::collector::Collector;
use crate::import::draft::{ALL, Peer};
use crate::import::rule::{self, Context};
use crate::import::value::Value;
use crate::model::{Direction, Protocol};

/// `additional_nodegroup_sg_rules`, whose rules have the same keys as nodegate's.
pub const OWN: &str = crate::config::RULES_ALIAS;
/// The EKS module's extra rules for the one group that all its nodes carry.
pub const MODULE: &str = "node_security_group_additional_rules";
pub const NAMES: [&str; 2] = [OWN, MODULE];

/// Where the maps can be set outside a module call. Locals come first, because a local may be built
/// from the variable.
pub fn paths() -> impl Iterator<Item = String> {
    ["local", "var"].into_iter().flat_map(|root| NAMES.map(|name| format!("{root}.{name}")))
}

pub struct RuleMap {
    /// Where the map is set. It ends in one of [`NAMES`].
    pub path: String,
    pub rules: Value,
    pub cluster: Option<String>,
}

impl RuleMap {
    pub fn belongs_to_eks_module(&self) -> bool {
        self.path.ends_with(MODULE)
    }
}

/// The maps among a module call's arguments.
pub fn of(call: &Resource, cluster: Option<&String>) -> impl Iterator<Item = RuleMap> {
    NAMES.into_iter().filter_map(move |name| {
        let rules = call.values.get(name)?.clone();
        Some(RuleMap { path: format!("{}.{name}", call.address), rules, cluster: cluster.cloned() })
    })
}

pub fn read(map: &RuleMap, groups: &Groups, options: &FileOptions, collector: &mut Collector) {
    let mut entries = match map.rules.entries() {
        Ok(entries) => entries,
        Err(_) if map.rules.is_null() => return,
        Err(problem) => return collector.leave_out(format!("`{}`", map.path), &problem),
    };
    entries.sort_by(|(_, a), (_, b)| a.at.cmp(&b.at));
    let belongs_to_eks_module = map.belongs_to_eks_module();
    for (key, value) in entries {
        if collector.is_over_limit() {
            return;
        }
        let name = key.text().unwrap_or_default();
        let context = Context {
            what: &format!("rule `{name}`"),
            // Since version 21, the module defaults to ingress and TCP.
            direction: belongs_to_eks_module.then_some(Direction::Ingress),
            protocol: belongs_to_eks_module.then_some(Protocol::TCP),
            is_resource: false,
            group: &|id| groups.peer(id, map.cluster.as_deref()),
        };
        let Some(mut draft) = rule::read(&value, &context, collector) else { continue };
        draft.name = name;
        if draft.body.clusters.is_empty() {
            draft.body.clusters.extend(map.cluster.clone());
        }
        if draft.body.node_groups.is_empty()
            && belongs_to_eks_module
            && options.node_groups.is_empty()
        {
            draft.body.node_groups.insert(ALL.into());
            draft.notes.insert(
                "Assumed `node_group: all`, because the EKS module gives every node the \
                 same security group."
                    .into(),
            );
        } else if draft.body.node_groups.is_empty() {
            options.assume_node_groups(&mut draft, &format!("`{}`", map.path));
        }
        // In the module, `source_cluster_security_group` means the extra group that the module
        // gives the control plane. In nodegate, it means the group that EKS creates.
        if belongs_to_eks_module
            && value
                .get("source_cluster_security_group")
                .is_some_and(|flag| flag.bool().unwrap_or(false))
        {
            draft.body.peers.remove(&Peer::ClusterGroup);
            draft.body.peers.insert(Peer::ControlPlane);
        }
        collector.count_draft(&draft);
        collector.drafts.push(draft);
    }
}
