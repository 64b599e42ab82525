//! Handles the security groups that the input does not show on any node.
//!
//! Their rules are imported only if `--node-security-group` names the group, or if the input has
//! rules for no other group. Otherwise they are skipped with a warning.

use wildmatch::WildMatch;

use super::FileOptions;
use super::collector::Collector;
use super::draft::{Draft, Peer};
use super::messages::{Topic, finding};
use super::value::Value;
use crate::model::{tag, text};

/// The names that the input has for one security group.
pub struct GroupNames {
    /// What messages call it: its id, its Terraform address or its name.
    pub label: String,
    pub name: Option<String>,
    pub address: Option<String>,
}

impl FileOptions<'_> {
    /// Whether to import the rules of a group that the input does not show on any node.
    /// `is_only_group` says that the input describes no nodes, and has rules for no other group.
    pub(super) fn accepts_group(
        &self,
        group: &GroupNames,
        is_only_group: bool,
        collector: &mut Collector,
    ) -> bool {
        if self.node_security_groups.is_empty() {
            return is_only_group && !collector.has_several_tools;
        }
        let mut is_named = false;
        for flag in self.node_security_groups {
            let mut names = [&group.label].into_iter().chain(&group.name).chain(&group.address);
            if names.any(|name| WildMatch::new(flag).matches(name)) {
                collector.matched_flags.insert(flag.clone());
                is_named = true;
            }
        }
        is_named
    }
}

impl Collector {
    /// Records a rule that is skipped because of its group. [`report`] lists it later.
    pub fn skip_rule(&mut self, group: &GroupNames, rule: &Value) {
        let ports = ["ports", "from_port"].iter().find_map(|key| rule.get(key));
        let ports = ports.map(Value::leaves).unwrap_or_default();
        let ports: Vec<_> = ports
            .iter()
            .filter_map(|port| port.text().ok())
            .filter(|port| port != "0" && port != "-1")
            .collect();
        let line = rule.at.line;
        let summary = if ports.is_empty() {
            format!("the rule on line {line}")
        } else {
            format!("port {} on line {line}", text::list(ports, 3))
        };
        self.count_text(group.label.len() + summary.len());
        let (_, rules) = self
            .skipped
            .entry(group.label.clone())
            .or_insert_with(|| (rule.at.clone(), Vec::new()));
        rules.push(summary);
    }

    /// Suggests the part of a skipped rule that admits the nodes, as a `security_group` rule.
    pub fn suggest(&mut self, group: &GroupNames, mut draft: Draft) {
        let name_or_id = match &group.name {
            Some(name) => name,
            None if group.label.starts_with("sg-") => &group.label,
            None => return,
        };
        draft.body.peers.retain(|peer| matches!(peer, Peer::NodeGroup(_) | Peer::ClusterGroup));
        if !draft.body.peers.is_empty() {
            draft.put_on_group(name_or_id);
            self.count_draft(&draft);
            self.suggestions.push(draft);
        }
    }
}

/// Reports the groups that were skipped, and each `--node-security-group` that matched none.
pub fn report(options: &FileOptions, collector: &mut Collector) {
    for (group, (at, rules)) in std::mem::take(&mut collector.skipped) {
        let message = format!(
            "{at}: the rules of `{group}` are not imported, because nothing shows \
             that nodes carry it. Skipped: {}",
            text::list(rules, 20)
        );
        let fix = format!("if nodes do carry it, add --node-security-group '{group}'");
        collector.report(Topic::Skipped, finding(message).fix(fix));
    }
    for flag in options.node_security_groups {
        if !collector.matched_flags.contains(flag) {
            let message = format!(
                "`--node-security-group {flag}` names no group that would otherwise be skipped"
            );
            let fix = "copy the group's name from its warning; if it has no warning, drop the flag";
            collector.report(Topic::Missing, finding(message).fix(fix));
        }
    }
}

/// The comment above the suggestions.
pub fn suggestions_heading(owner: &str) -> String {
    format!(
        "These rules let the nodes into other security groups, and are not imported. For \
         nodegate to manage one, move it under `rules`, and ask that group's owner to tag the \
         group `{}{owner}`.",
        tag::ALLOW
    )
}
