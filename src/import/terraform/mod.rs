//! Imports Terraform source, states and plans. Each is first turned into a list of resources, and
//! those are then turned into rules.

mod built_in;
mod eks_module;
mod eval;
mod expand;
mod file;
mod functions;
mod groups;
mod maps;
mod module;
mod resource;
mod rules;
mod source;
mod state;

pub use file::File;
pub use module::Part;
pub use state::is_state;

use self::groups::Groups;
use self::resource::{Resource, rule_kind, warn_if_unsupported};
use self::rules::read_resources;
use super::FileOptions;
use super::collector::Collector;
use super::messages::{Topic, finding};
use super::value::{Evaluated, Value};

/// Whether a JSON document is a `.tfvars.json` with one of the maps of rules.
pub fn has_map(document: &Value) -> bool {
    maps::NAMES.iter().any(|name| document.get(name).is_some())
}

pub fn read_source(
    parts: &[Part],
    options: &FileOptions,
    collector: &mut Collector,
) -> Evaluated<()> {
    let source::Declared { resources, maps: rule_maps, calls, is_partial } =
        source::read(parts, collector)?;
    let mut groups = Groups::of(&resources, &calls, options);
    groups.describes_nodes |= is_partial || !rule_maps.is_empty();
    let maps_in_calls = rule_maps.iter().filter(|map| map.path.starts_with("module.")).count();
    for map in &rule_maps {
        collector.clusters.extend(map.cluster.clone());
        if map.cluster.is_none() && map.path.starts_with("module.") && maps_in_calls > 1 {
            let message = format!(
                "{}: the input does not say which cluster `{}` is for, so its rules go \
                 to every cluster",
                map.rules.at, map.path
            );
            collector.report(Topic::Assumed, finding(message).fix("add `cluster` to those rules"));
        }
        maps::read(map, &groups, options, collector);
    }
    read_resources(&resources, &groups, options, collector);
    Ok(())
}

pub fn read_states(documents: &[Value], options: &FileOptions, collector: &mut Collector) {
    let resources: Vec<Resource> = documents.iter().flat_map(state::read).collect();
    for Resource { kind, address, values, .. } in &resources {
        warn_if_unsupported(kind, address, &values.at, collector);
    }
    read_resources(&resources, &Groups::of(&resources, &[], options), options, collector);
}
