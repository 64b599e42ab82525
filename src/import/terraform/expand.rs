//! Expands `count`, `for_each` and `dynamic`, so that a block has the form that it has in a state.

use std::collections::BTreeMap;

use hcl_edit::expr::Expression;
use hcl_edit::structure::{Block, Body};

use super::Resource;
use super::eval::{Evaluator, Scope, subscript};
use crate::import::value::{Evaluated, Kind, Map, Problem, Value};

/// Expands a block into one resource, or into one for each step of its `count` or `for_each`.
pub fn instances(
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

/// Reads a block whose instances are not known, because of `problem`. Its arguments may still show
/// which security group it is about.
pub fn unexpanded(
    evaluator: &mut Evaluator,
    address: &str,
    kind: &str,
    block: &Block,
    scope: &Scope,
    problem: Problem,
) -> Evaluated<Resource> {
    let unknown = problem.clone().defer()?;
    let with_count = scope.with("count", &unknown);
    let values = body(evaluator, &block.body, &with_count.with("each", &unknown))?;
    let values = Value::of_map(&scope.at(block), values);
    Ok(Resource {
        unexpanded: Some(problem),
        ..Resource::new(address.into(), kind, "", None, values)
    })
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

/// Evaluates the attributes of a block. Nested blocks become lists, as they are in a state.
fn body(evaluator: &mut Evaluator, body: &Body, scope: &Scope) -> Evaluated<Map> {
    let mut map = Map::new();
    for attribute in body.attributes() {
        let value = evaluator.eval(&attribute.value, scope).or_else(Problem::defer)?;
        map.insert(attribute.key.as_str().into(), value);
    }
    let mut lists = BTreeMap::<&str, Vec<Value>>::new();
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
    let name = attribute("iterator")
        .and_then(Expression::as_variable)
        .map_or(name, |iterator| iterator.as_str());
    let steps = loop_over(evaluator, collection, scope)?;
    steps.iter().map(|(_, each)| nested(evaluator, content, &scope.with(name, each))).collect()
}
