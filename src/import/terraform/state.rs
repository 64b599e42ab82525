//! Reads the resources from a state file, or from what `terraform show -json` prints for a state or
//! a plan.

use std::collections::BTreeMap;

use super::eval::subscript;
use super::{Resource, rule_kind};
use crate::import::value::{Kind, Value};

pub fn is_state(document: &Value) -> bool {
    let has = |keys: &[&str]| keys.iter().any(|key| document.get(key).is_some());
    // A file of variables may well set `terraform_version`.
    has(&["format_version"])
        || (has(&["terraform_version"]) && has(&["resources", "lineage"]))
        || document.get("values").is_some_and(|values| values.get("root_module").is_some())
}

pub fn read(document: &Value) -> Vec<Resource> {
    let mut resources = Vec::new();
    let planned = document.get("planned_values");
    match planned.or_else(|| document.get("values")).and_then(|values| values.get("root_module")) {
        Some(root) => read_show_json_module(root, &mut resources),
        None => {
            resources
                .extend(document.get_items("resources").iter().flat_map(read_state_file_entry));
        }
    }
    if planned.is_some() {
        mark_unknown(document, &mut resources);
    } else {
        for resource in &mut resources {
            resource.exists = true;
        }
    }
    resources
}

fn kind(entry: &Value) -> String {
    let prefix = if entry.get_text("mode").as_deref() == Some("data") { "data." } else { "" };
    format!("{prefix}{}", entry.get_text("type").unwrap_or_default())
}

fn read_show_json_module(module: &Value, resources: &mut Vec<Resource>) {
    for entry in module.get_items("resources") {
        let text = |key| entry.get_text(key).unwrap_or_default();
        let values = entry.get("values").unwrap_or(entry).clone();
        resources.push(Resource::new(
            text("address"),
            &kind(entry),
            &text("name"),
            entry.get("index"),
            values,
        ));
    }
    for child in module.get_items("child_modules") {
        read_show_json_module(child, resources);
    }
}

fn read_state_file_entry(entry: &Value) -> Vec<Resource> {
    let (kind, name) = (kind(entry), entry.get_text("name").unwrap_or_default());
    let module = entry.get_text("module").map(|module| module + ".").unwrap_or_default();
    let instance = |instance: &Value| {
        let key = instance.get("index_key");
        let index = key.and_then(|key| subscript(key).ok()).unwrap_or_default();
        let values = instance.get("attributes").unwrap_or(instance).clone();
        Resource::new(format!("{module}{kind}.{name}{index}"), &kind, &name, key, values)
    };
    entry.get_items("instances").iter().map(instance).collect()
}

/// Marks the values that a plan does not know yet. The plan omits them, so the rule would otherwise
/// look narrower than it will be.
fn mark_unknown(plan: &Value, resources: &mut [Resource]) {
    let unknown: BTreeMap<String, &Value> = plan
        .get_items("resource_changes")
        .iter()
        .filter_map(|change| {
            Some((change.get_text("address")?, change.get("change")?.get("after_unknown")?))
        })
        .collect();
    for resource in resources {
        let (Some(Ok(unknown)), Ok(known)) =
            (unknown.get(&resource.address).map(|marks| marks.map()), resource.values.map())
        else {
            continue;
        };
        let at = resource.values.at.clone();
        let mut values = known.clone();
        // The provider marks `source_security_group_id` as unknown on every new rule, even on one
        // that has another kind of peer.
        let has_peer = ["cidr_blocks", "ipv6_cidr_blocks", "prefix_list_ids"]
            .iter()
            .any(|key| !resource.values.get_items(key).is_empty())
            || resource.values.get("self").is_some_and(|flag| flag.bool().unwrap_or(false));
        for (key, marks) in unknown {
            let is_inline =
                resource.kind == "aws_security_group" && ["ingress", "egress"].contains(&&**key);
            if is_inline {
                values
                    .extend(known.get(key).map(|blocks| (key.clone(), mark_blocks(blocks, marks))));
            } else if is_marked(marks)
                && rule_kind(&resource.kind).is_some()
                && !(has_peer && &**key == "source_security_group_id")
            {
                values.insert(key.clone(), not_yet_known(&resource.values, key));
            }
        }
        resource.values = Value::of_map(&at, values);
    }
}

/// Marks the unknown values of inline blocks. `marks` has one entry for each block.
fn mark_blocks(blocks: &Value, marks: &Value) -> Value {
    let marks = marks.leaves();
    let mark = |(index, block): (usize, &Value)| {
        let (Ok(known), Some(Ok(marks))) = (block.map(), marks.get(index).map(|marks| marks.map()))
        else {
            return block.clone();
        };
        let unknown = marks.iter().filter(|(_, marks)| is_marked(marks));
        let mut values = known.clone();
        values.extend(unknown.map(|(key, _)| (key.clone(), not_yet_known(block, key))));
        Value::of_map(&block.at, values)
    };
    Value::of_list(&blocks.at, blocks.leaves().into_iter().enumerate().map(mark))
}

fn is_marked(marks: &Value) -> bool {
    marks.leaves().iter().any(|mark| mark.bool().unwrap_or(false))
}

fn not_yet_known(within: &Value, key: &str) -> Value {
    let why = format!("its `{key}` is not known until the plan is applied");
    Value::new(&within.at, Kind::Unknown(why.into()))
}
