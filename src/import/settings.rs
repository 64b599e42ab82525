//! The settings that stand above the rules in an imported configuration.

use std::collections::BTreeSet;

use super::DEFAULT_OWNER;
use super::render::list;
use super::yaml_text::quote;
use crate::config::Config;
use crate::model::PoolKind;

pub struct Settings {
    pub owner: String,
    clusters: BTreeSet<String>,
    /// Any other settings, as YAML.
    pub extra_yaml: String,
}

impl Settings {
    pub fn new(owner: &str, clusters: BTreeSet<String>) -> Self {
        Self { owner: owner.into(), clusters, extra_yaml: String::new() }
    }

    /// Copies the `discovery` settings of `config` that differ from the defaults.
    pub fn keep_discovery(&mut self, config: &Config) {
        let mut keys = String::new();
        match config.managed_kinds().collect::<Vec<_>>()[..] {
            [PoolKind::ManagedNodeGroup] => {}
            ref kinds if kinds == PoolKind::ALL => keys += "  nodes: all\n",
            ref kinds => keys += &list("  ", "nodes", kinds.iter().map(ToString::to_string)),
        }
        if super::base(None, &[])
            .is_ok_and(|defaults| defaults.discovery_tags != config.discovery_tags)
        {
            keys += &list("  ", "tags", config.discovery_tags.iter().map(|key| quote(key)));
        }
        if !keys.is_empty() {
            self.extra_yaml += "discovery:\n";
            self.extra_yaml += &keys;
        }
    }

    pub fn to_yaml(&self) -> String {
        let hint = if self.owner == DEFAULT_OWNER {
            " # Name your team here before the first pass."
        } else {
            ""
        };
        let clusters = list("", "clusters", self.clusters.iter().map(|name| quote(name)));
        format!("owner: {}{hint}\n{clusters}{}", quote(&self.owner), self.extra_yaml)
    }
}
