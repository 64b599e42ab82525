//! Terraform source to the resources that it would make, and its maps of rules.

use std::collections::BTreeSet;

use hcl_edit::expr::Expression;
use hcl_edit::structure::{Block, Body};

use super::eval::{Evaluator, Scope, subscript};
use super::groups::TELLING_KINDS;
use super::maps::{self, RuleMap};
use super::module::{Module, Part};
use super::{Resource, rule_kind};
use crate::import::draft::Harvest;
use crate::import::value::{Cause, Evaluated, Kind, Map, Problem, Value};
use crate::model::text;

pub fn read(parts: &[Part], harvest: &mut Harvest) -> Evaluated<(Vec<Resource>, Vec<RuleMap>)> {
    let module = Module::new(parts)?;
    let mut evaluator = Evaluator::new(&module);
    let (mut resources, mut found) = (Vec::new(), Vec::new());
    let mut maps_taken = BTreeSet::new();
    let mut defaulted = BTreeSet::new();

    let mut blocks: Vec<_> = module.blocks.iter().collect();
    let is_call = |address: &str| address.starts_with("module.");
    blocks.sort_by_key(|(address, (file, block))| (!is_call(address), file.origin(*block)));
    for (address, (file, block)) in blocks {
        let scope = Scope::new(file);
        let at = scope.at(*block);
        let kind = address.rsplit_once('.').map_or("", |(kind, _)| kind);
        let has_map = maps::NAMES.iter().any(|name| block.body.has_attribute(name));
        if is_call(address) && !has_map {
            harvest.warn(
                &at,
                format!("`{address}` is not opened; its rules, if any, are in the state"),
            );
            continue;
        }
        let has_rules = has_map || rule_kind(kind).is_some() || has_inline_rules(kind, &block.body);
        if !has_rules && !TELLING_KINDS.contains(&kind.trim_start_matches("data.")) {
            continue;
        }

        evaluator.maps_read.clear();
        let outcome = instances(&mut evaluator, address, kind, block, &scope);
        if has_rules {
            defaulted.append(&mut evaluator.defaulted);
        }
        let maps_read = std::mem::take(&mut evaluator.maps_read);
        match outcome {
            Err(problem) if problem.cause == Cause::TooLarge => return Err(problem),
            // The map says which node groups each rule is for, and the resource would not.
            _ if rule_kind(kind).is_some() && !maps_read.is_empty() => {
                let maps = text::list(&maps_read, 2);
                harvest.warn(
                    &at,
                    format!("`{address}` is made from {maps}, which is imported in its place"),
                );
            }
            Err(problem) if has_rules => harvest.leave_out(format!("`{address}`"), &problem),
            Err(_) => {}
            Ok(calls) if has_map => {
                maps_taken.extend(maps_read);
                found.extend(calls.iter().flat_map(maps_of));
            }
            Ok(instances) => resources.extend(instances),
        }
    }

    for path in maps::paths() {
        if let Some(at) = module.origin(&path).filter(|_| !maps_taken.contains(&path)) {
            let rules = evaluator.resolve(&path, &at)?;
            maps_taken.append(&mut evaluator.maps_read);
            found.push(RuleMap { path, rules, cluster: None });
        }
    }
    defaulted.append(&mut evaluator.defaulted);
    for path in defaulted {
        if let Some(at) = module.origin(&path) {
            harvest.warn(
                at,
                format!("took the default of `{path}`; name the .tfvars file too if one sets it"),
            );
        }
    }
    Ok((resources, found))
}

fn has_inline_rules(kind: &str, body: &Body) -> bool {
    let is_inline = |name| {
        body.has_attribute(name)
            || body.has_blocks(name)
            || body.get_blocks("dynamic").any(|block| block.has_labels(&[name]))
    };
    kind == "aws_security_group" && ["ingress", "egress"].into_iter().any(is_inline)
}

fn maps_of(call: &Resource) -> impl Iterator<Item = RuleMap> {
    // The EKS module has called it `name` since its version 21.
    let name = || call.values.get(maps::MODULE).and(call.values.get_text("name"));
    let cluster = call.values.get_text("cluster_name").or_else(name);
    maps::NAMES.into_iter().filter_map(move |name| {
        let rules = call.values.get(name)?.clone();
        Some(RuleMap { path: format!("{}.{name}", call.address), rules, cluster: cluster.clone() })
    })
}

/// One resource, or one for each step of its `count` or `for_each`.
fn instances(
    evaluator: &mut Evaluator,
    address: &str,
    kind: &str,
    block: &Block,
    scope: &Scope,
) -> Evaluated<Vec<Resource>> {
    let at = scope.at(block);
    let attribute = |name| block.body.get_attribute(name).map(|attribute| &attribute.value);
    let steps: Vec<Option<(Value, &str, Value)>> = match (attribute("count"), attribute("for_each"))
    {
        (Some(count), _) => {
            let count = evaluator.eval(count, scope)?.number()?;
            evaluator.budget.spend(&at, usize::try_from(count).unwrap_or(0).saturating_mul(10))?;
            let indexes = (0..count).map(|index| Value::new(&at, Kind::Number(index)));
            let count =
                |index: &Value| Value::of_map(&at, [("index".into(), index.clone())].into());
            indexes.map(|index| Some((index.clone(), "count", count(&index)))).collect()
        }
        (_, Some(collection)) => {
            let steps = loop_over(evaluator, collection, scope)?.into_iter();
            steps.map(|(key, each)| Some((key, "each", each))).collect()
        }
        _ => vec![None],
    };
    let instance = |step: Option<(Value, &str, Value)>| {
        let (values, address, key) = match step {
            Some((key, name, bound)) => {
                let values = body(evaluator, &block.body, &scope.with(name, &bound))?;
                (values, format!("{address}{}", subscript(&key)?), Some(key))
            }
            None => (body(evaluator, &block.body, scope)?, address.to_owned(), None),
        };
        let values = Value::of_map(&at, values);
        evaluator.budget.spend_bytes(&at, values.size())?;
        let name = block.labels.last().map_or("", |label| label.as_str());
        Ok(Resource::new(address, kind, name, key.as_ref(), values))
    };
    steps.into_iter().map(instance).collect()
}

/// Each key of a collection, with the object that `each` stands for there.
fn loop_over(
    evaluator: &mut Evaluator,
    collection: &Expression,
    scope: &Scope,
) -> Evaluated<Vec<(Value, Value)>> {
    let collection = evaluator.eval(collection, scope)?;
    let entries = collection.entries()?;
    evaluator.budget.spend(&collection.at, entries.len() * 10)?;
    let step = |(key, value): (Value, Value)| {
        let each = [("key".into(), key.clone()), ("value".into(), value)];
        (key, Value::of_map(&collection.at, each.into()))
    };
    Ok(entries.into_iter().map(step).collect())
}

/// The attributes of a block, with its nested blocks as lists, which is how a state has them.
fn body(evaluator: &mut Evaluator, body: &Body, scope: &Scope) -> Evaluated<Map> {
    let mut map = Map::new();
    for attribute in body.attributes() {
        let value = evaluator.eval(&attribute.value, scope).or_else(Problem::defer)?;
        map.insert(attribute.key.as_str().into(), value);
    }
    let mut lists = std::collections::BTreeMap::<&str, Vec<Value>>::new();
    for block in body.blocks().filter(|block| !block.has_ident("lifecycle")) {
        match (block.ident.as_str(), &block.labels[..]) {
            ("dynamic", [name]) => {
                let blocks = dynamic(evaluator, name.as_str(), block, scope);
                let blocks =
                    blocks.or_else(|problem| problem.defer().map(|unknown| vec![unknown]))?;
                lists.entry(name.as_str()).or_default().extend(blocks);
            }
            (name, _) => lists.entry(name).or_default().push(nested(evaluator, block, scope)?),
        }
    }
    let at = scope.at(body);
    map.extend(lists.into_iter().map(|(name, items)| (name.into(), Value::of_list(&at, items))));
    Ok(map)
}

fn nested(evaluator: &mut Evaluator, block: &Block, scope: &Scope) -> Evaluated {
    let at = scope.at(block);
    evaluator.budget.spend(&at, 4)?;
    Ok(Value::of_map(&at, body(evaluator, &block.body, scope)?))
}

fn dynamic(
    evaluator: &mut Evaluator,
    name: &str,
    block: &Block,
    scope: &Scope,
) -> Evaluated<Vec<Value>> {
    let attribute = |name| block.body.get_attribute(name).map(|attribute| &attribute.value);
    let Some((collection, content)) =
        attribute("for_each").zip(block.body.get_blocks("content").next())
    else {
        return Err(Problem::invalid(&scope.at(block), "it needs `for_each` and `content`"));
    };
    let name =
        attribute("iterator").and_then(Expression::as_variable).map_or(name, |it| it.as_str());
    let steps = loop_over(evaluator, collection, scope)?;
    steps.iter().map(|(_, each)| nested(evaluator, content, &scope.with(name, each))).collect()
}
