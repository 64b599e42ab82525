//! Turns drafts into a configuration. The configuration parser validates every rule that is
//! written.

use std::collections::{BTreeMap, BTreeSet};

use super::Imported;
use super::collector::Collector;
use super::draft::{self, Body, Draft};
use super::other_groups::suggestions_heading;
use super::removed_blocks::removed_blocks;
use super::render::{entries, keys, names, render, split_by_protocol};
use super::settings::Settings;
use super::yaml_text::comment;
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

pub fn write(settings: &Settings, collector: Collector) -> Imported {
    let Collector { drafts, suggestions, mut findings, resources, .. } = collector;
    let mut rules: Vec<Draft> =
        drafts.into_iter().flat_map(split_by_protocol).take(MAX_RULES + 1).collect();
    if rules.len() > MAX_RULES {
        let message = format!("there are more than the limit of {MAX_RULES} rules");
        return Findings::error(Finding::new(Code::NotImported, message).fix("import in parts"))
            .into();
    }
    let had_rules = !rules.is_empty();
    let mut rejected = BTreeSet::new();
    let mut yaml = render(settings, &rules);
    if !parse(&yaml).is_ok_and(|(_, findings)| findings.warnings.is_empty()) {
        rules.retain_mut(|rule| {
            let is_accepted = validate_rule(rule, &mut findings);
            if !is_accepted {
                rejected.extend(rule.instances.iter().cloned());
            }
            is_accepted
        });
        yaml = render(settings, &rules);
        if let Err(errors) = parse(&yaml) {
            findings.errors.extend(errors.errors);
            return findings.into();
        }
    }
    if had_rules && rules.is_empty() {
        return findings.into();
    }

    let mut top = comment("", &format!("Made by `nodegate import` from {}.", settings.source));
    if !findings.errors.is_empty() {
        top += &comment("", "INCOMPLETE:");
        top.extend(
            findings.errors.iter().map(|error| comment("", &format!("- {}", error.message))),
        );
    }
    warn_of_notes(&rules, &mut findings);
    let imported = rules
        .iter()
        .flat_map(|rule| &rule.instances)
        .filter(|it| !rejected.contains(*it))
        .collect();
    let removed_blocks = removed_blocks(&resources, &imported, &mut findings);
    let mut configuration = top + &yaml + &commented_suggestions(settings, &rules, suggestions);
    if let Some(blocks) = &removed_blocks {
        configuration += "\n";
        configuration += &comment(
            "",
            "Once `nodegate --once` has adopted the rules, put these in place of their resources, \
             and Terraform will forget them. `--removed-blocks` prints them alone.",
        );
        configuration += "#\n";
        configuration += &commented_out(blocks);
    }
    Imported { configuration: Some(configuration), rules: rules.len(), removed_blocks, findings }
}

fn commented_out(text: &str) -> String {
    text.lines().map(|line| format!("# {line}").trim_end().to_owned() + "\n").collect()
}

/// The valid suggestions as comments, under names that no imported rule has.
fn commented_suggestions(settings: &Settings, rules: &[Draft], suggestions: Vec<Draft>) -> String {
    let suggestions = draft::join(suggestions, |body| &mut body.peers, |draft| draft.name.clone());
    let mut suggestions: Vec<_> =
        suggestions.into_iter().flat_map(split_by_protocol).take(MAX_RULES).collect();
    suggestions.retain_mut(|rule| validate_rule(rule, &mut Findings::default()));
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
fn validate_rule(rule: &mut Draft, findings: &mut Findings) -> bool {
    let parse_alone =
        |body: &Body| parse(&format!("owner: a\nclusters: [a]\nrules:\n  it:\n{}", keys(body)));
    let mut report = |what: &str, errors: Findings| {
        findings.errors.extend(errors.errors.into_iter().map(|error| Finding {
            message: format!("{}{what} left out: {}", rule.source, error.message),
            ..error
        }));
    };
    match parse_alone(&rule.body) {
        Ok((_, parsed)) => {
            rule.notes.extend(parsed.warnings.into_iter().map(|warning| warning.message))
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

/// One warning for each thing that is said, however many rules it is said of.
fn warn_of_notes(rules: &[Draft], findings: &mut Findings) {
    let mut said: BTreeMap<&String, Vec<String>> = BTreeMap::new();
    for (rule, name) in rules.iter().zip(names(rules)) {
        for note in &rule.notes {
            said.entry(note).or_default().push(name.clone());
        }
    }
    let warning = |(note, names)| {
        Finding::new(Code::NotImported, format!("{}: {note}", text::list(names, 3)))
    };
    findings.warnings.extend(said.into_iter().map(warning));
}
