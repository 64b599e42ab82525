//! Turns drafts into a configuration. The configuration parser validates every rule that is
//! written.

use std::collections::{BTreeMap, BTreeSet};

use super::collector::Collector;
use super::draft::{self, ALL, Body, Draft};
use super::exposure::Exposure;
use super::messages::{Messages, Topic, finding};
use super::other_groups::suggestions_heading;
use super::removed_blocks::removed_blocks;
use super::render::{entries, keys, names, render, split_by_protocol};
use super::settings::Settings;
use super::yaml_text::comment;
use super::{Document, Imported};
use crate::config::{Config, MAX_RULES, Sources};
use crate::model::{Code, Finding, Findings, text};

const FILE: &str = "the result";

/// Parses generated YAML. Messages lose their file and line, because the user never sees this text.
pub fn parse(yaml: &str) -> Result<(Config, Findings), Findings> {
    match Sources::from_text(FILE, yaml).parse() {
        Ok((config, warnings)) => Ok((config, without_locations(warnings.findings()))),
        Err(errors) => Err(without_locations(errors.findings())),
    }
}

fn without_locations(mut findings: Findings) -> Findings {
    for finding in findings.iter_mut() {
        let mut message = finding.message.as_str();
        if message.starts_with(FILE)
            && let Some((_location, rest)) = message.split_once(": ")
        {
            message = rest;
        }
        // `validate_rule` gives the rule that it checks the name `it`.
        finding.message =
            message.trim_start_matches("rules.it.").trim_start_matches("rules.it: ").into();
        finding.code = Code::NotImported;
    }
    findings
}

/// `source` says what was imported.
pub fn write(source: String, settings: &Settings, collector: Collector) -> Imported {
    let Collector { drafts, suggestions, mut messages, resources, .. } = collector;
    let mut rules: Vec<Draft> =
        drafts.into_iter().flat_map(split_by_protocol).take(MAX_RULES + 1).collect();
    if rules.len() > MAX_RULES {
        let error =
            finding(format!("the result would have more than the limit of {MAX_RULES} rules"));
        return Findings::error(error.fix("import fewer files or clusters at a time")).into();
    }
    let had_rules = !rules.is_empty();
    let mut rejected = BTreeSet::new();
    let mut yaml = render(settings, &rules);
    // Checking each rule on its own is slow, so it is done only if the whole has something to
    // report.
    if !parse(&yaml).is_ok_and(|(_, findings)| findings.warnings.is_empty()) {
        rules.retain_mut(|rule| {
            let is_valid = validate_rule(rule, &mut messages);
            if !is_valid {
                rejected.extend(rule.instances.iter().cloned());
                let warning = Exposure::of(&rule.body).map(|open| open.not_imported(&rule.source));
                messages.extend(Topic::OpenToInternet, warning);
            }
            is_valid
        });
        yaml = render(settings, &rules);
        if let Err(findings) = parse(&yaml) {
            messages.extend(Topic::Missing, findings.errors);
            return messages.into();
        }
    }
    if had_rules && rules.is_empty() {
        return messages.into();
    }
    warn_about_rules(&rules, &mut messages);

    let instances = rules.iter().flat_map(|rule| &rule.instances);
    let imported = instances.filter(|instance| !rejected.contains(*instance)).collect();
    let removed_blocks = removed_blocks(&resources, &imported, &mut messages);
    yaml += &commented_suggestions(settings, &rules, suggestions);
    if let Some(blocks) = &removed_blocks {
        yaml += "\n";
        yaml += &comment(
            "",
            "Once `nodegate --once` has adopted the rules, replace their Terraform resources \
             with these blocks. Terraform then forgets the rules without deleting them. \
             `--removed-blocks` prints only the blocks.",
        );
        yaml += "#\n";
        yaml += &commented_out(blocks);
    }
    Imported {
        document: Some(Document { source, yaml }),
        rules: rules.len(),
        removed_blocks,
        messages,
    }
}

fn commented_out(text: &str) -> String {
    text.lines().map(|line| format!("# {line}").trim_end().to_owned() + "\n").collect()
}

/// The valid suggestions as comments, under names that no imported rule has.
fn commented_suggestions(settings: &Settings, rules: &[Draft], suggestions: Vec<Draft>) -> String {
    let suggestions = draft::join(suggestions, |body| &mut body.peers, |draft| draft.name.clone());
    let mut suggestions: Vec<_> =
        suggestions.into_iter().flat_map(split_by_protocol).take(MAX_RULES).collect();
    suggestions.retain_mut(|rule| validate_rule(rule, &mut Messages::default()));
    if suggestions.is_empty() {
        return String::new();
    }
    let names = names(&[rules, &suggestions].concat()).into_iter().skip(rules.len());
    format!(
        "\n{}#\n{}",
        comment("", &suggestions_heading(&settings.owner)),
        commented_out(&entries(&suggestions, names))
    )
}

/// Checks one rule with the configuration parser, and returns whether to keep it. If only its
/// description is invalid, the rule is kept without the description.
fn validate_rule(rule: &mut Draft, messages: &mut Messages) -> bool {
    let parse_alone =
        |body: &Body| parse(&format!("owner: a\nclusters: [a]\nrules:\n  it:\n{}", keys(body)));
    let mut report = |what: &str, errors: Findings| {
        messages.extend(
            Topic::Missing,
            errors.errors.into_iter().map(|error| Finding {
                message: format!("{}{what} left out: {}", rule.source, error.message),
                ..error
            }),
        );
    };
    match parse_alone(&rule.body) {
        Ok((_, parsed)) => {
            rule.notes.extend(parsed.warnings.into_iter().map(|warning| warning.message));
        }
        Err(errors) => {
            let had_description = rule.body.description.take().is_some();
            if !had_description || parse_alone(&rule.body).is_err() {
                report(" is", errors);
                return false;
            }
            report(" has its description", errors);
        }
    }
    true
}

/// Warns about each rule that is open to the internet, and once about each note, however many rules
/// have it.
fn warn_about_rules(rules: &[Draft], messages: &mut Messages) {
    let mut rules_by_note: BTreeMap<&String, Vec<String>> = BTreeMap::new();
    for (rule, name) in rules.iter().zip(names(rules)) {
        if let Some(exposure) = Exposure::of(&rule.body) {
            messages.add(Topic::OpenToInternet, exposure.imported(&name, &target(&rule.body)));
        }
        for note in &rule.notes {
            rules_by_note.entry(note).or_default().push(format!("`{name}`"));
        }
    }
    for (note, names) in rules_by_note {
        let noun = if names.len() == 1 { "rule" } else { "rules" };
        messages.add(Topic::Assumed, finding(format!("{noun} {}: {note}", text::list(names, 3))));
    }
}

/// The nodes or the security group that a rule applies to.
fn target(rule: &Body) -> String {
    match rule.extra.get("security_group").map(String::as_str) {
        Some("cluster") => "the cluster security group".into(),
        Some(group) => format!("security group {group}"),
        None if rule.node_groups.contains(ALL) => "all node groups".into(),
        None => format!("the nodes of {}", text::list(&rule.node_groups, 5)),
    }
}
