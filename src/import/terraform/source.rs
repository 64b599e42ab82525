//! Terraform source to the resources that it would make, and its maps of rules.

use std::collections::BTreeSet;

use hcl_edit::expr::Expression;
use hcl_edit::structure::{Block, Body};

use super::eks_module::{self, Call};
use super::eval::{Evaluator, Scope, subscript};
use super::groups::TELLING_KINDS;
use super::maps::{self, RuleMap};
use super::module::{Module, Part};
use super::resource::warn_if_not_understood;
use super::{Resource, rule_kind};
use crate::import::draft::Harvest;
use crate::import::value::{Cause, Evaluated, Kind, Map, Problem, Value};
use crate::model::text;

/// Terragrunt's arguments to its module. A file's top-level attributes read as variables.
const INPUTS: &str = "var.inputs";

/// What a module's files declare.
#[derive(Default)]
pub struct Declared {
    pub resources: Vec<Resource>,
    pub maps: Vec<RuleMap>,
    pub calls: Vec<Call>,
    /// Some block that may make rules or nodes could not be read.
    pub is_partial: bool,
}

pub fn read(parts: &[Part], harvest: &mut Harvest) -> Evaluated<Declared> {
    let module = Module::new(parts)?;
    let mut reader = Reader {
        evaluator: Evaluator::new(&module),
        harvest,
        declared: Declared::default(),
        maps_taken: BTreeSet::new(),
        defaulted: BTreeSet::new(),
    };
    let mut blocks: Vec<_> = module.blocks.iter().collect();
    blocks.sort_by_key(|(address, (file, block))| {
        (!address.starts_with("module."), file.origin(*block))
    });
    for (address, (file, block)) in blocks {
        reader.block(address, block, &Scope::new(file))?;
    }
    reader.loose_maps()?;

    let Reader { mut evaluator, mut defaulted, declared, .. } = reader;
    defaulted.append(&mut evaluator.defaulted);
    for path in defaulted {
        if let Some(at) = module.origin(&path) {
            harvest.warn(
                at,
                format!("took the default of `{path}`; name the .tfvars file too if one sets it"),
            );
        }
    }
    Ok(declared)
}

struct Reader<'m, 'h> {
    evaluator: Evaluator<'m>,
    harvest: &'h mut Harvest,
    declared: Declared,
    /// The maps of rules that have gone into a module call or another map.
    maps_taken: BTreeSet<String>,
    /// The variables whose default went into a rule.
    defaulted: BTreeSet<String>,
}

impl Reader<'_, '_> {
    fn block(&mut self, address: &str, block: &Block, scope: &Scope) -> Evaluated<()> {
        let Self { evaluator, harvest, declared, .. } = self;
        let at = scope.at(block);
        let kind = address.rsplit_once('.').map_or("", |(kind, _)| kind);
        let is_eks = kind == "module" && eks_module::is_call(&block.body);
        let is_read_call = is_eks || kind == "module" && block.body.has_attribute(maps::OWN);
        if kind == "module" {
            let rules = if is_read_call { "any rules of its own" } else { "its rules, if any," };
            harvest.warn(&at, format!("`{address}` is not opened; {rules} are in the state"));
            let source = block.body.get_attribute("source").and_then(|it| it.value.as_str());
            declared.is_partial |= source.is_some_and(|it| it.contains("eks"));
        }
        let has_rules =
            is_read_call || rule_kind(kind).is_some() || has_inline_rules(kind, &block.body);
        if !has_rules && !TELLING_KINDS.contains(&kind.trim_start_matches("data.")) {
            warn_if_not_understood(kind, address, &at, harvest);
            return Ok(());
        }

        evaluator.maps_read.clear();
        let outcome = instances(evaluator, address, kind, block, scope);
        if has_rules {
            self.defaulted.append(&mut evaluator.defaulted);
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
            Err(problem) if has_rules => {
                harvest.leave_out(format!("`{address}`"), &problem);
                self.maps_taken.extend(maps_in(evaluator, block, scope));
                declared.is_partial = true;
            }
            Err(Problem { at, why, .. }) if kind.ends_with("aws_eks_node_group") => {
                harvest.warn(
                    at,
                    format!("`{address}` is not read, so nor is what its nodes carry: {why}"),
                );
                declared.is_partial = true;
            }
            Err(_) => {}
            Ok(calls) if is_read_call => {
                self.maps_taken.extend(maps_read);
                if calls.is_empty() {
                    self.maps_taken.extend(maps_in(evaluator, block, scope));
                }
                for call in &calls {
                    self.call(call, is_eks);
                }
            }
            Ok(instances) => declared.resources.extend(instances),
        }
        Ok(())
    }

    fn call(&mut self, call: &Resource, is_eks: bool) {
        let Declared { maps, calls, .. } = &mut self.declared;
        if is_eks {
            calls.extend(eks_module::read(call, maps, self.harvest));
        } else {
            maps.extend(maps::of(call, call.values.get_text("cluster_name").as_ref()));
        }
    }

    /// The maps that stand in a variable, a local or Terragrunt's `inputs`, and went into no call.
    fn loose_maps(&mut self) -> Evaluated<()> {
        let module = self.evaluator.module;
        if let Some(at) = module.origin(INPUTS) {
            let inputs = self.evaluator.resolve(INPUTS, &at)?;
            self.maps_taken.append(&mut self.evaluator.maps_read);
            match inputs.map() {
                Ok(_) => {
                    self.call(&Resource::new("inputs".into(), "module", "", None, inputs), true);
                }
                Err(problem) => self.harvest.leave_out("`inputs`", &problem),
            }
        }
        for path in maps::paths() {
            if let Some(at) = module.origin(&path).filter(|_| !self.maps_taken.contains(&path)) {
                let rules = self.evaluator.resolve(&path, &at)?;
                self.maps_taken.append(&mut self.evaluator.maps_read);
                self.declared.maps.push(RuleMap { path, rules, cluster: None });
            }
        }
        Ok(())
    }
}

/// The maps that a call is given, although it has no instance that would read them.
fn maps_in(evaluator: &mut Evaluator, block: &Block, scope: &Scope) -> BTreeSet<String> {
    for attribute in maps::NAMES.iter().filter_map(|name| block.body.get_attribute(name)) {
        let _ = evaluator.eval(&attribute.value, scope);
    }
    std::mem::take(&mut evaluator.maps_read)
}

fn has_inline_rules(kind: &str, body: &Body) -> bool {
    let is_inline = |name| {
        body.has_attribute(name)
            || body.has_blocks(name)
            || body.get_blocks("dynamic").any(|block| block.has_labels(&[name]))
    };
    kind == "aws_security_group" && ["ingress", "egress"].into_iter().any(is_inline)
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
