//! The two well-known maps of rules.

use super::Resource;
use super::groups::Groups;
use crate::import::Assumed;
use crate::import::draft::{ALL, Harvest, Peer};
use crate::import::rule::{self, Context};
use crate::import::value::Value;
use crate::model::{Direction, Protocol};

/// Has the keys of nodegate's own rules.
pub const OWN: &str = crate::config::RULES_ALIAS;
/// The EKS module's, for the one group that all its nodes carry.
pub const MODULE: &str = "node_security_group_additional_rules";
pub const NAMES: [&str; 2] = [OWN, MODULE];

/// Where they can stand outside a module call. A local may be made from a variable, so it is first.
pub fn paths() -> impl Iterator<Item = String> {
    ["local", "var"].into_iter().flat_map(|root| NAMES.map(|name| format!("{root}.{name}")))
}

pub struct RuleMap {
    /// Ends in one of [`NAMES`].
    pub path: String,
    pub rules: Value,
    pub cluster: Option<String>,
}

impl RuleMap {
    pub fn is_the_modules(&self) -> bool {
        self.path.ends_with(MODULE)
    }
}

/// Those among a module call's arguments.
pub fn of(call: &Resource, cluster: Option<&String>) -> impl Iterator<Item = RuleMap> {
    NAMES.into_iter().filter_map(move |name| {
        let rules = call.values.get(name)?.clone();
        Some(RuleMap { path: format!("{}.{name}", call.address), rules, cluster: cluster.cloned() })
    })
}

pub fn read(map: &RuleMap, groups: &Groups, assumed: &Assumed, harvest: &mut Harvest) {
    let mut entries = match map.rules.entries() {
        Ok(entries) => entries,
        Err(_) if map.rules.is_null() => return,
        Err(problem) => return harvest.leave_out(format!("`{}`", map.path), &problem),
    };
    entries.sort_by(|(_, a), (_, b)| a.at.cmp(&b.at));
    let is_modules = map.is_the_modules();
    for (key, value) in entries {
        if harvest.is_full() {
            return;
        }
        let name = key.text().unwrap_or_default();
        let context = Context {
            what: &format!("rule `{name}`"),
            // The module's own defaults, from its version 21 on.
            direction: is_modules.then_some(Direction::Ingress),
            protocol: is_modules.then_some(Protocol::TCP),
            is_resource: false,
            group: &|id| groups.peer(id, map.cluster.as_deref()),
        };
        let Some(mut draft) = rule::read(&value, &context, harvest) else { continue };
        draft.name = name;
        if draft.body.clusters.is_empty() {
            draft.body.clusters.extend(map.cluster.clone());
        }
        if draft.body.node_groups.is_empty() && is_modules && assumed.node_groups.is_empty() {
            draft.body.node_groups.insert(ALL.into());
            draft.notes.insert(
                "Assumed `node_group: all`: the EKS module gives every node the same group.".into(),
            );
        } else if draft.body.node_groups.is_empty() {
            assumed.apply(&mut draft, &format!("`{}`", map.path));
        }
        // To the module, `source_cluster_security_group` is its own group for the control plane.
        if is_modules
            && value
                .get("source_cluster_security_group")
                .is_some_and(|it| it.bool().unwrap_or(false))
        {
            draft.body.peers.remove(&Peer::ClusterGroup);
            draft.body.peers.insert(Peer::ControlPlane);
        }
        harvest.weigh(&draft);
        harvest.drafts.push(draft);
    }
}
