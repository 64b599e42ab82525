//! `validate`: the configuration and its policies, without AWS.

use std::process::ExitCode;

use anstyle::AnsiColor;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::args::{Global, Output};
use super::output;
use crate::config::{Config, Diagnostic, Diagnostics, Rule, Sources};
use crate::model::text::{count, list, printable};
use crate::model::{Code, Region};
use crate::policy;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {}

#[derive(Default)]
struct Validation {
    files: Vec<String>,
    config: Option<Config>,
    reading: Diagnostics,
    policies: Diagnostics,
}

pub fn run(global: &Global, _args: &Args) -> ExitCode {
    let outcome = match Sources::read(&global.config) {
        Ok(sources) => Validation::of(&sources, Timestamp::now()),
        Err(reading) => Validation { reading, ..Validation::default() },
    };
    let code = output::exit_code(outcome.is_valid());
    if global.output == Output::Json {
        return output::print_json(&outcome.json(), code);
    }
    output::note(&(outcome.reading.render() + &outcome.policies.render()));
    output::print(&outcome.summary(), code)
}

impl Validation {
    fn of(sources: &Sources, now: Timestamp) -> Self {
        let files = sources.names().map(String::from).collect();
        match sources.parse() {
            Err(reading) => Self { files, reading, ..Self::default() },
            Ok((config, mut reading)) => {
                for warning in config.rules.iter().filter_map(|rule| idle(&config, rule, now)) {
                    reading.warn(warning);
                }
                Self { files, reading, policies: policy::check(&config, now), config: Some(config) }
            }
        }
    }

    fn errors(&self) -> usize {
        self.reading.error_count() + self.policies.error_count()
    }

    fn is_valid(&self) -> bool {
        self.config.is_some() && self.errors() == 0
    }

    fn json(&self) -> Value {
        let mut of_policies = self.policies.findings();
        for finding in of_policies.iter_mut() {
            finding.code = Code::PolicyViolation;
        }
        let mut findings = self.reading.findings();
        findings.extend(of_policies);
        json!({
            "valid": self.is_valid(),
            "files": self.files,
            "digest": self.config.as_ref().map(|config| &config.digest),
            "configuration": self.config.as_ref().map(Config::describe),
            "warnings": findings.warnings,
            "errors": findings.errors,
        })
    }

    fn summary(&self) -> String {
        let warnings = match self.reading.warning_count() + self.policies.warning_count() {
            0 => String::new(),
            warnings => format!(", {}", count(warnings, "warning")),
        };
        let (colour, verdict, facts) = match &self.config {
            Some(config) if self.is_valid() => (AnsiColor::Green, "Valid", contents(config)),
            _ => (AnsiColor::Red, "Not valid", count(self.errors(), "error")),
        };
        let files = match list(&self.files, 3) {
            names if names.is_empty() => names,
            names => format!(" ({})", printable(&names)),
        };
        let style = colour.on_default().bold();
        format!("{style}{verdict}:{style:#} {facts}{warnings}{files}\n")
    }
}

fn contents(config: &Config) -> String {
    let rules = count(config.rules.len(), "rule");
    let permissions = count(config.rules.iter().map(Rule::permission_count).sum(), "permission");
    let policies = match config.policies.len() {
        0 => String::new(),
        1 => ", 1 policy".into(),
        policies => format!(", {policies} policies"),
    };
    format!("{rules} with {permissions}{policies}")
}

/// Why a rule can never be in place, where that shows without AWS.
fn idle(config: &Config, rule: &Rule, now: Timestamp) -> Option<Diagnostic> {
    let warning = |why: String, fix| {
        Diagnostic::new(format!("rules.{} ({}) {why}", rule.name, rule.origin)).fix(fix)
    };
    if let Some(time) = rule.expires.filter(|_| rule.has_expired(now)) {
        return Some(warning(format!("expired at {time}"), "delete it, or move `expires`"));
    }
    let mut named = rule.scope.clusters.iter().filter(|cluster| !cluster.is_glob());
    if let Some(cluster) = named.find(|cluster| !config.clusters.matches(cluster.as_str())) {
        let why = format!("names the cluster {cluster}, which `clusters` does not take in");
        return Some(warning(why, "correct the name, or add it to `clusters`"));
    }
    let is_read = |region: &Region| rule.scope.regions.admits(region.as_str());
    (!config.regions.is_empty() && !config.regions.iter().any(is_read)).then(|| {
        warning("is for no region in `regions`".into(), "correct `region`, or add it to `regions`")
    })
}
