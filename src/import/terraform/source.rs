//! Reads Terraform source into the resources that it would create, and its maps of rules.

use std::collections::BTreeSet;

use hcl_edit::structure::{Block, Body};

use super::eks_module::{self, Call};
use super::eval::{Evaluator, Scope};
use super::expand::{instances, unexpanded};
use super::groups::KINDS_THAT_DESCRIBE_GROUPS;
use super::maps::{self, RuleMap};
use super::module::{Module, Part};
use super::resource::warn_if_unsupported;
use super::{Resource, rule_kind};
use crate::import::collector::Collector;
use crate::import::messages::{Topic, finding};
use crate::import::value::{Cause, Evaluated, Problem};
use crate::model::text;

/// Terragrunt's arguments to its module. A file's top-level attributes read as variables.
const INPUTS: &str = "var.inputs";

/// What a module's files declare.
#[derive(Default)]
pub struct Declared {
    pub resources: Vec<Resource>,
    pub maps: Vec<RuleMap>,
    pub calls: Vec<Call>,
    /// Whether a module or a node group could not be read, so the input may have nodes that it does
    /// not show.
    pub is_partial: bool,
}

pub fn read(parts: &[Part], collector: &mut Collector) -> Evaluated<Declared> {
    let module = Module::new(parts)?;
    let mut reader = Reader {
        evaluator: Evaluator::new(&module),
        collector,
        declared: Declared::default(),
        maps_used: BTreeSet::new(),
        defaulted: BTreeSet::new(),
    };
    let mut blocks: Vec<_> = module.blocks.iter().collect();
    blocks.sort_by_key(|(address, (file, block))| {
        (!address.starts_with("module."), file.origin(*block))
    });
    for (address, (file, block)) in blocks {
        reader.block(address, block, &Scope::new(file))?;
    }
    reader.standalone_maps()?;

    let Reader { mut evaluator, mut defaulted, declared, .. } = reader;
    defaulted.append(&mut evaluator.defaulted);
    for path in defaulted {
        if let Some(at) = module.origin(&path) {
            let message = format!("{at}: no file sets `{path}`, so its default is used");
            collector.report(
                Topic::Assumed,
                finding(message).fix("if a .tfvars file sets it, pass that file to import too"),
            );
        }
    }
    Ok(declared)
}

struct Reader<'m, 'h> {
    evaluator: Evaluator<'m>,
    collector: &'h mut Collector,
    declared: Declared,
    /// The rule maps that a module call or another map uses, and that must not be imported again.
    maps_used: BTreeSet<String>,
    /// The variables whose default went into a rule.
    defaulted: BTreeSet<String>,
}

impl Reader<'_, '_> {
    fn block(&mut self, address: &str, block: &Block, scope: &Scope) -> Evaluated<()> {
        let Self { evaluator, collector, declared, .. } = self;
        let at = scope.at(block);
        let kind = address.rsplit_once('.').map_or("", |(kind, _)| kind);
        let is_eks = kind == "module" && eks_module::is_call(&block.body);
        let is_known_module = is_eks || kind == "module" && block.body.has_attribute(maps::OWN);
        if kind == "module" {
            let message = if is_known_module {
                format!("{at}: only the arguments of `{address}` are read, not the module's source")
            } else {
                format!("{at}: the source of `{address}` is not read")
            };
            let fix = "if the module declares rules that you want, import the output of \
                 `terraform show -json`";
            collector.report(Topic::NotRead, finding(message).fix(fix));
            let source =
                block.body.get_attribute("source").and_then(|source| source.value.as_str());
            declared.is_partial |= source.is_some_and(|source| source.contains("eks"));
        }
        let has_rules =
            is_known_module || rule_kind(kind).is_some() || has_inline_rules(kind, &block.body);
        if !has_rules && !KINDS_THAT_DESCRIBE_GROUPS.contains(&kind.trim_start_matches("data.")) {
            warn_if_unsupported(kind, address, &at, collector);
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
                let message = format!(
                    "{at}: `{address}` is built from {maps}, so that map is imported instead"
                );
                collector.report(Topic::Skipped, finding(message));
            }
            Err(problem) if is_known_module => {
                collector.leave_out(format!("`{address}`"), &problem);
                self.maps_used.extend(maps_in(evaluator, block, scope));
                declared.is_partial = true;
            }
            Err(problem) if has_rules => {
                declared
                    .resources
                    .push(unexpanded(evaluator, address, kind, block, scope, problem)?);
                evaluator.maps_read.clear();
            }
            Err(Problem { at, why, .. }) if kind.ends_with("aws_eks_node_group") => {
                let message = format!(
                    "{at}: `{address}` is not read, so the security groups of its nodes are \
                     not known: {why}"
                );
                collector.report(
                    Topic::NotRead,
                    finding(message).fix(
                        "pass the file that sets the value, or name the groups with \
                     --node-security-group",
                    ),
                );
                declared.is_partial = true;
            }
            Err(_) => {}
            Ok(calls) if is_known_module => {
                self.maps_used.extend(maps_read);
                if calls.is_empty() {
                    self.maps_used.extend(maps_in(evaluator, block, scope));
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
            calls.extend(eks_module::read(call, maps, self.collector));
        } else {
            maps.extend(maps::of(call, call.values.get_text("cluster_name").as_ref()));
        }
    }

    /// Reads the maps in variables, locals and Terragrunt's `inputs` that no module call uses.
    fn standalone_maps(&mut self) -> Evaluated<()> {
        let module = self.evaluator.module;
        if let Some(at) = module.origin(INPUTS) {
            let inputs = self.evaluator.resolve(INPUTS, &at)?;
            self.maps_used.append(&mut self.evaluator.maps_read);
            match inputs.map() {
                Ok(_) => {
                    self.call(&Resource::new("inputs".into(), "module", "", None, inputs), true);
                }
                Err(problem) => self.collector.leave_out("`inputs`", &problem),
            }
        }
        for path in maps::paths() {
            if !self.maps_used.contains(&path)
                && let Some(at) = module.origin(&path)
            {
                let rules = self.evaluator.resolve(&path, &at)?;
                self.maps_used.append(&mut self.evaluator.maps_read);
                self.declared.maps.push(RuleMap { path, rules, cluster: None });
            }
        }
        Ok(())
    }
}

/// The maps that a module call refers to. This is for a call without instances, whose arguments are
/// otherwise never evaluated.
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
