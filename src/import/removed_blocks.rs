//! Terraform's `removed` blocks, which drop a resource from the state without destroying it.

use std::collections::{BTreeMap, BTreeSet};

use super::messages::{Messages, Topic, finding};
use crate::model::text;

/// A rule resource in a state.
#[derive(Debug, Default)]
pub struct RuleResource {
    /// The address of each of its instances.
    pub instances: BTreeSet<String>,
    pub is_in_eks_module: bool,
}

/// Writes a block for each resource that can have one. For any other with `imported` instances, a
/// warning says how to make Terraform forget them.
pub fn removed_blocks(
    resources: &BTreeMap<String, RuleResource>,
    imported: &BTreeSet<&String>,
    messages: &mut Messages,
) -> Option<String> {
    let mut blocks = Vec::new();
    for (address, resource) in resources {
        let (taken_over, staying): (Vec<_>, Vec<_>) =
            resource.instances.iter().partition(|instance| imported.contains(instance));
        if taken_over.is_empty() {
            continue;
        }
        let reason = if resource.is_in_eks_module {
            "the EKS module declares it, and Terraform refuses a block for a \
             resource that is still declared"
                .into()
        } else if !staying.is_empty() {
            format!(
                "a block covers every instance, and nodegate would not take over {}",
                text::list(staying, 3)
            )
        } else if !address.chars().all(|c| c.is_alphanumeric() || "._-".contains(c)) {
            "that is not a valid address".into()
        } else {
            blocks.push(format!(
                "removed {{\n  from = {address}\n  lifecycle {{\n    destroy = false\n  }}\n}}\n"
            ));
            continue;
        };
        let quoted: Vec<_> = taken_over
            .iter()
            .map(|instance| format!("'{}'", instance.replace('\'', r"'\''")))
            .collect();
        let fix = format!(
            "once nodegate has adopted the imported rules, delete them from the \
             Terraform source, and before the next apply run: terraform state rm {}",
            quoted.join(" ")
        );
        let message = format!("`{address}` gets no `removed` block, because {reason}");
        messages.add(Topic::Skipped, finding(message).fix(fix));
    }
    (!blocks.is_empty()).then(|| blocks.join("\n"))
}
