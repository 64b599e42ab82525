//! What a call of Terraform's EKS module shows, without opening the module.

use hcl_edit::structure::Body;

use super::Resource;
use super::maps::{self, RuleMap};
use crate::import::collector::Collector;
use crate::import::name_prefix::glob_for_prefix;
use crate::import::value::{Evaluated, Problem, Value};

const NODE_GROUPS: &str = "eks_managed_node_groups";
const DEFAULTS: &str = "eks_managed_node_group_defaults";
const SELF_MANAGED: [&str; 2] = ["self_managed_node_groups", "self_managed_node_group_defaults"];
/// Of one node group, in version 18 and from version 21 on. The versions between ignore them.
const RULES: [&str; 3] =
    ["security_group_rules", "security_group_ingress_rules", "security_group_egress_rules"];
/// Each pair is the spelling before version 21, and from it on.
const CONTROL_PLANE_RULES: [&str; 2] =
    ["cluster_security_group_additional_rules", "security_group_additional_rules"];
const CONTROL_PLANE_GROUPS: [&str; 2] =
    ["cluster_additional_security_group_ids", "additional_security_group_ids"];

pub fn is_call(body: &Body) -> bool {
    let source = body.get_attribute("source").and_then(|it| it.value.as_str());
    source.is_some_and(|it| it.ends_with("terraform-aws-modules/eks/aws"))
        || [maps::MODULE, NODE_GROUPS, SELF_MANAGED[0]].iter().any(|key| body.has_attribute(key))
}

/// One instance of the module.
pub struct Call {
    pub address: String,
    pub cluster: Option<String>,
    /// It makes the group that all its nodes carry.
    pub makes_node_group: bool,
    /// The group that it was given in place of that one.
    pub given_node_group: Option<Value>,
    pub control_plane_groups: Vec<Value>,
    /// Each one's name or glob, with the further groups that it carries.
    pub node_groups: Vec<(String, Vec<Value>)>,
}

/// The module's switches are all on by default.
fn is_on(values: &Value, switch: &str) -> Evaluated<bool> {
    values.get(switch).map_or(Ok(true), Value::bool)
}

/// `None` if the call makes nothing, or may not.
pub fn read(call: &Resource, found: &mut Vec<RuleMap>, collector: &mut Collector) -> Option<Call> {
    let Resource { address, values, .. } = call;
    let cluster = values.get_text("cluster_name").or_else(|| values.get_text("name"));
    let mut is_on = |switch: &str, what: String| match is_on(values, switch) {
        Ok(true) => true,
        Ok(false) => {
            collector.warn(&values.at, format!("{what} makes no rule, as `{switch}` is false"));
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
    let makes_node_group = match values.get(maps::MODULE) {
        Some(_) => is_on("create_node_security_group", format!("`{address}.{}`", maps::MODULE)),
        None => self::is_on(values, "create_node_security_group").unwrap_or(false),
    };
    found.extend(
        maps::of(call, cluster.as_ref())
            .filter(|map| makes_node_group || !map.belongs_to_eks_module()),
    );

    for key in CONTROL_PLANE_RULES {
        if let Some(rules) = values.get(key) {
            collector.warn(
                &rules.at,
                format!("`{key}` is for the control plane's group, so it is not imported"),
            );
        }
    }
    report_rules_of_node_groups(values, collector);
    Some(Call {
        address: address.clone(),
        cluster,
        makes_node_group,
        given_node_group: values
            .get("node_security_group_id")
            .filter(|_| !makes_node_group)
            .cloned(),
        control_plane_groups: CONTROL_PLANE_GROUPS
            .iter()
            .flat_map(|key| values.get_items(key))
            .cloned()
            .collect(),
        node_groups: node_groups(values),
    })
}

/// Those of which it is certain that they are made, and under which name.
fn node_groups(call: &Value) -> Vec<(String, Vec<Value>)> {
    let entries = call.get(NODE_GROUPS).and_then(|it| it.map().ok()).into_iter().flatten();
    let read = |(key, entry): (&std::rc::Rc<str>, &Value)| {
        let setting = |key| entry.get(key).or_else(|| call.get(DEFAULTS)?.get(key));
        let is_on = |key| setting(key).map_or(Some(true), |it| it.bool().ok());
        entry.map().ok().filter(|_| is_on("create") == Some(true))?;
        let name = entry.get("name").map_or(Some(key.to_string()), |it| it.text().ok())?;
        let groups = setting("vpc_security_group_ids").map(Value::leaves).unwrap_or_default();
        Some((name, is_on("use_name_prefix")?, groups.into_iter().cloned().collect()))
    };
    let all: Vec<(String, bool, Vec<Value>)> = entries.filter_map(read).collect();
    let selector = |(name, is_prefix, groups): &(String, bool, Vec<Value>)| {
        let names = all.iter().map(|(name, ..)| name.as_str());
        (
            if *is_prefix { glob_for_prefix(&format!("{name}-"), names) } else { name.clone() },
            groups.clone(),
        )
    };
    all.iter().map(selector).collect()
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
                groups.iter().map(|(name, it)| (format!("node group `{name}`"), it.clone())),
            ),
            Err(_) => owners.push((format!("`{key}`"), groups.clone())),
        }
    }
    for (owner, values) in owners.iter().filter(|(_, it)| is_on(it, "create").unwrap_or(true)) {
        if let Err(Problem { at, why, .. }) = values.map() {
            collector.warn(at, format!("{owner} is not read, nor any rule in it: {why}"));
        }
        for rules in RULES.iter().filter_map(|key| values.get(key)) {
            let entries = rules
                .entries()
                .map_err(|it| collector.leave_out(format!("each rule of {owner}"), &it));
            for (name, rule) in entries.unwrap_or_default() {
                let port = rule
                    .get_text("from_port")
                    .map(|it| format!(" (port {it})"))
                    .unwrap_or_default();
                let what = format!("rule `{}`{port} of {owner}", name.text().unwrap_or_default());
                let why = "whether the module makes it, and on which group, depends on its version";
                collector.leave_out(what, &Problem::unresolved(&rule.at, why));
            }
        }
    }
}
