//! Reads the arguments of a call of Terraform's EKS module. The module's own source is not read.

use hcl_edit::structure::Body;

use super::Resource;
use super::maps::{self, RuleMap};
use crate::import::collector::Collector;
use crate::import::messages::{Topic, finding};
use crate::import::name_prefix::glob_for_prefix;
use crate::import::rule;
use crate::import::value::{Evaluated, Problem, Value};
use crate::model::Direction;

const NODE_GROUPS: &str = "eks_managed_node_groups";
const DEFAULTS: &str = "eks_managed_node_group_defaults";
const SELF_MANAGED: [&str; 2] = ["self_managed_node_groups", "self_managed_node_group_defaults"];
/// The arguments for one node group's own rules. Versions 18 and 21 use them, and the versions in
/// between ignore them.
const RULES: [(&str, Option<Direction>); 3] = [
    ("security_group_rules", None),
    ("security_group_ingress_rules", Some(Direction::Ingress)),
    ("security_group_egress_rules", Some(Direction::Egress)),
];
/// This pair and the next hold an argument's name before version 21, and its name since then.
const CONTROL_PLANE_RULES: [&str; 2] =
    ["cluster_security_group_additional_rules", "security_group_additional_rules"];
const CONTROL_PLANE_GROUPS: [&str; 2] =
    ["cluster_additional_security_group_ids", "additional_security_group_ids"];

pub fn is_call(body: &Body) -> bool {
    let source = body.get_attribute("source").and_then(|source| source.value.as_str());
    source.is_some_and(|source| source.ends_with("terraform-aws-modules/eks/aws"))
        || [maps::MODULE, NODE_GROUPS, SELF_MANAGED[0]].iter().any(|key| body.has_attribute(key))
}

/// One instance of the module.
pub struct Call {
    pub address: String,
    pub cluster: Option<String>,
    /// Whether the module creates the security group that all its nodes carry.
    pub creates_node_security_group: bool,
    /// The existing security group that the module uses instead, if it creates none.
    pub given_node_security_group: Option<Value>,
    pub control_plane_groups: Vec<Value>,
    /// The managed node groups that the module is certain to create.
    pub node_groups: Vec<NodeGroup>,
}

pub struct NodeGroup {
    /// Its name, or a glob if Terraform adds a timestamp to the name.
    pub selector: String,
    /// The extra security groups that its nodes carry.
    pub security_groups: Vec<Value>,
    /// The id or name of the launch template that it is given, if the module creates none for it.
    pub launch_template: Option<Value>,
}

/// The module's switches are all on by default.
fn is_on(values: &Value, switch: &str) -> Evaluated<bool> {
    values.get(switch).map_or(Ok(true), Value::bool)
}

/// Reads one call, and adds its maps of rules to `found`. Returns `None` if `create` is false or
/// unknown.
pub fn read(call: &Resource, found: &mut Vec<RuleMap>, collector: &mut Collector) -> Option<Call> {
    let Resource { address, values, .. } = call;
    let cluster = values.get_text("cluster_name").or_else(|| values.get_text("name"));
    let mut is_on = |switch: &str, what: String| match is_on(values, switch) {
        Ok(true) => true,
        Ok(false) => {
            let message =
                format!("{}: {what} is not imported, because `{switch}` is false", values.at);
            collector.report(Topic::Skipped, finding(message));
            false
        }
        Err(problem) => {
            collector.leave_out(what, &problem);
            false
        }
    };
    if !is_on("create", format!("`{address}`")) {
        return None;
    }
    let creates_node_security_group = match values.get(maps::MODULE) {
        Some(_) => is_on("create_node_security_group", format!("`{address}.{}`", maps::MODULE)),
        None => self::is_on(values, "create_node_security_group").unwrap_or(false),
    };
    found.extend(
        maps::of(call, cluster.as_ref())
            .filter(|map| creates_node_security_group || !map.belongs_to_eks_module()),
    );

    for key in CONTROL_PLANE_RULES {
        if let Some(rules) = values.get(key) {
            let message = format!(
                "{}: `{key}` is not imported, because it is for the control plane's group",
                rules.at
            );
            collector.report(Topic::Skipped, finding(message));
            for (name, rule) in rules.entries().unwrap_or_default() {
                let what = format!("rule `{}` of `{key}`", name.text().unwrap_or_default());
                rule::warn_if_open(&rule, &what, Some(Direction::Ingress), collector);
            }
        }
    }
    report_rules_of_node_groups(values, collector);
    Some(Call {
        address: address.clone(),
        cluster,
        creates_node_security_group,
        given_node_security_group: if creates_node_security_group {
            None
        } else {
            values.get("node_security_group_id").cloned()
        },
        control_plane_groups: CONTROL_PLANE_GROUPS
            .iter()
            .flat_map(|key| values.get_items(key))
            .cloned()
            .collect(),
        node_groups: node_groups(values),
    })
}

/// Leaves out a node group whose name is unknown, or that may not be created.
fn node_groups(call: &Value) -> Vec<NodeGroup> {
    let Some(Ok(entries)) = call.get(NODE_GROUPS).map(Value::map) else { return Vec::new() };
    let mut found = Vec::new();
    for (key, entry) in entries {
        let setting = |key| entry.get(key).or_else(|| call.get(DEFAULTS)?.get(key));
        let switch = |key| setting(key).map_or(Ok(true), Value::bool);
        let name = entry.get("name").map_or(Ok(key.to_string()), Value::text);
        if entry.map().is_ok()
            && let (Ok(name), Ok(true), Ok(is_prefix)) =
                (name, switch("create"), switch("use_name_prefix"))
        {
            let groups = setting("vpc_security_group_ids").map(Value::leaves).unwrap_or_default();
            let launch_template = match switch("create_launch_template") {
                Ok(false) => setting("launch_template_id")
                    .or_else(|| setting("launch_template_name"))
                    .cloned(),
                _ => None,
            };
            let node_group = NodeGroup {
                selector: name,
                launch_template,
                security_groups: groups.into_iter().cloned().collect(),
            };
            found.push((node_group, is_prefix));
        }
    }
    let names: Vec<String> = found.iter().map(|(group, _)| group.selector.clone()).collect();
    let mut node_groups = Vec::new();
    for (mut node_group, is_prefix) in found {
        if is_prefix {
            let prefix = format!("{}-", node_group.selector);
            node_group.selector = glob_for_prefix(&prefix, names.iter().map(String::as_str));
        }
        node_groups.push(node_group);
    }
    node_groups
}

fn report_rules_of_node_groups(call: &Value, collector: &mut Collector) {
    let mut owners: Vec<_> = [DEFAULTS, SELF_MANAGED[1]]
        .iter()
        .filter_map(|key| Some((format!("`{key}`"), call.get(key)?.clone())))
        .collect();
    for (key, groups) in
        [NODE_GROUPS, SELF_MANAGED[0]].iter().filter_map(|key| Some((key, call.get(key)?)))
    {
        match groups.map() {
            Ok(groups) => owners.extend(
                groups.iter().map(|(name, group)| (format!("node group `{name}`"), group.clone())),
            ),
            Err(_) => owners.push((format!("`{key}`"), groups.clone())),
        }
    }
    for (owner, values) in
        owners.iter().filter(|(_, values)| is_on(values, "create").unwrap_or(true))
    {
        if let Err(Problem { at, why, .. }) = values.map() {
            let message =
                format!("{at}: {owner} is not read, so any rules in it are missing: {why}");
            collector.report(
                Topic::NotRead,
                finding(message).fix("import the output of `terraform show -json`"),
            );
        }
        for (key, direction) in RULES {
            let Some(rules) = values.get(key) else { continue };
            let entries = rules
                .entries()
                .map_err(|problem| collector.leave_out(format!("each rule of {owner}"), &problem));
            for (name, rule) in entries.unwrap_or_default() {
                let port = rule
                    .get_text("from_port")
                    .map(|port| format!(" (port {port})"))
                    .unwrap_or_default();
                let what = format!("rule `{}`{port} of {owner}", name.text().unwrap_or_default());
                let why = "the module's version decides whether it is created, and on which group";
                rule::warn_if_open(&rule, &what, direction, collector);
                collector.leave_out(what, &Problem::unresolved(&rule.at, why));
            }
        }
    }
}
