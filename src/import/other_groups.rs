//! Handles the security groups that the input does not show on any node.
//!
//! Their rules are imported only if `--node-security-group` names the group, or if the input has
//! rules for no other group. Otherwise they are skipped with a warning.

use wildmatch::WildMatch;

use super::FileOptions;
use super::collector::Collector;
use super::draft::{Draft, Peer};
use super::value::Value;
use crate::model::{Code, Finding, Origin, tag, text};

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
    /// Lists a rule that stays with its tool.
    pub fn skip_rule(&mut self, group: &GroupNames, rule: &Value) {
        let ports = ["ports", "from_port"].iter().find_map(|key| rule.get(key));
        let ports = ports.map(Value::leaves).unwrap_or_default();
        let ports: Vec<_> = ports
            .iter()
            .filter_map(|it| it.text().ok())
            .filter(|it| it != "0" && it != "-1")
            .collect();
        let line = format!("line {}", rule.at.line);
        let brief =
            if ports.is_empty() { line } else { format!("{} ({line})", text::list(ports, 3)) };
        self.count_text(group.label.len() + brief.len());
        self.skipped
            .entry(group.label.clone())
            .or_insert_with(|| (rule.at.clone(), Vec::new()))
            .1
            .push(brief);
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

pub fn report(options: &FileOptions, collector: &mut Collector) {
    let warning = |(group, (at, rules)): (String, (Origin, Vec<String>))| {
        let message = format!(
            "{at}: the rules of `{group}` are not imported, as nothing shows that nodes carry it: {}",
            text::list(rules, 20)
        );
        Finding::new(Code::NotImported, message)
            .fix(format!("if they do, add --node-security-group '{group}'"))
    };
    collector
        .findings
        .warnings
        .extend(std::mem::take(&mut collector.skipped).into_iter().map(warning));
    for name in
        options.node_security_groups.iter().filter(|it| !collector.matched_flags.contains(*it))
    {
        let message =
            format!("`--node-security-group {name}` names no group whose rules are in question");
        let fix = "give a group as the warnings spell it; one that nodes are shown to carry needs no flag";
        collector.findings.errors.push(Finding::new(Code::NotImported, message).fix(fix));
    }
}

/// The comment above the suggestions.
pub fn suggestions_heading(owner: &str) -> String {
    format!(
        "These rules admit the nodes to other groups. For nodegate to keep one, move it under \
         `rules`, and have that group's keeper tag it `{}{owner}`.",
        tag::ALLOW
    )
}
