//! Terraform's `removed` blocks, which drop a resource from the state without destroying it.

use std::collections::{BTreeMap, BTreeSet};

use super::messages::{Messages, Topic, finding};
use crate::model::text;

/// A block takes a resource with all its instances, so it is given only if all were imported.
pub fn removed_blocks(
    resources: &BTreeMap<String, BTreeSet<String>>,
    imported: &BTreeSet<&String>,
    messages: &mut Messages,
) -> Option<String> {
    let mut blocks = Vec::new();
    for (resource, instances) in resources {
        let not_imported: Vec<_> =
            instances.iter().filter(|instance| !imported.contains(instance)).collect();
        let is_address = resource.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
        if not_imported.is_empty() && is_address {
            blocks.push(format!(
                "removed {{\n  from = {resource}\n  lifecycle {{\n    destroy = false\n  }}\n}}\n"
            ));
        } else if not_imported.len() < instances.len() {
            let message = format!(
                "`{resource}` gets no `removed` block: nodegate would not take over {}",
                text::list(not_imported, 3)
            );
            messages.add(Topic::Skipped, finding(message));
        }
    }
    (!blocks.is_empty()).then(|| blocks.join("\n"))
}
