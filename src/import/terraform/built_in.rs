//! Finds the built-in rules of the EKS module and of eksctl among the resources of a state or plan.
//!
//! The descriptions are the ones that `--live` goes by. A state also shows who declares each
//! resource, so a user's own "Allow all egress" is not mistaken for the module's.

use std::collections::{BTreeMap, BTreeSet};

use super::Resource;
use crate::import::built_in::Tool;
use crate::import::collector::Collector;
use crate::import::messages::{Topic, finding, skipped_rules};
use crate::import::value::Value;
use crate::model::{Origin, text};

/// The module's resources for the rules of its two groups. Every call has one or both.
const MODULE_RESOURCES: [&str; 2] =
    [".aws_security_group_rule.node", ".aws_security_group_rule.cluster"];

pub struct BuiltInRules {
    /// The addresses of the calls of the EKS module, such as `module.eks`.
    module_calls: BTreeSet<String>,
    /// For each group and tool: where its first skipped rule is, and the description of each.
    skipped: BTreeMap<(String, Tool), (Origin, Vec<String>)>,
}

impl BuiltInRules {
    /// A state does not record a module's source, so the EKS module is recognised by its rules.
    pub fn new(resources: &[Resource]) -> Self {
        let mut module_calls = BTreeSet::new();
        for resource in resources {
            let description = resource.values.get_text("description");
            if description.as_deref().and_then(Tool::by_description) == Some(Tool::EksModule) {
                let declaration = resource.declaration();
                let call = MODULE_RESOURCES.iter().find_map(|name| declaration.strip_suffix(name));
                module_calls.extend(call.map(String::from));
            }
        }
        Self { module_calls, skipped: BTreeMap::new() }
    }

    pub fn is_in_eks_module(&self, resource: &Resource) -> bool {
        let declaration = resource.declaration();
        declaration
            .match_indices('.')
            .any(|(end, _)| self.module_calls.contains(&declaration[..end]))
    }

    /// Returns whether `rule` is built in, and if so records it for the report. It is either the
    /// values of `resource` or one of its inline blocks.
    pub fn skip(&mut self, resource: &Resource, rule: &Value, group: &str) -> bool {
        let Some(description) = rule.get_text("description") else { return false };
        let Some(tool) = Tool::by_description(&description) else { return false };
        let is_built_in = match tool {
            Tool::EksModule => self.is_in_eks_module(resource),
            // eksctl's rules have no resource, but a state lists them in the group that they are
            // on.
            Tool::Eksctl => resource.exists && resource.kind == "aws_security_group",
        };
        if is_built_in {
            let entry = self.skipped.entry((group.into(), tool));
            let (_, descriptions) = entry.or_insert_with(|| (rule.at.clone(), Vec::new()));
            descriptions.push(format!("\"{description}\""));
        }
        is_built_in
    }

    pub fn report(self, collector: &mut Collector) {
        for ((group, tool), (at, descriptions)) in self.skipped {
            let skipped = skipped_rules(descriptions.len(), &format!("`{group}`"), tool.reason());
            let message = format!("{at}: {skipped}: {}", text::list(descriptions, 3));
            collector.report(Topic::Skipped, finding(message));
        }
    }
}
