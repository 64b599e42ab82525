//! `nodegate validate`: checks the configuration, its policies and the teams' files, without AWS.

use std::process::ExitCode;

use anstyle::AnsiColor;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::args::{Global, Output};
use super::{output, session, team};
use crate::config::{Config, Diagnostic, Diagnostics, Rule, Sources, Team};
use crate::model::text::{count, list, printable};
use crate::model::{Code, Finding, Findings, Region, TeamName};
use crate::policy;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    team: team::Flag,
}

#[derive(Default)]
struct Validation {
    files: Vec<String>,
    config: Option<Config>,
    /// The team that `--team` names.
    team: Option<TeamName>,
    results: Vec<CheckResult>,
}

/// What one check has found, in the configuration or in one team's files.
struct CheckResult {
    /// The code to give its errors and warnings. `None` keeps the codes that the parser gave them.
    code: Option<Code>,
    team: Option<TeamName>,
    diagnostics: Diagnostics,
}

pub fn run(global: &Global, args: &Args) -> ExitCode {
    let outcome = match Validation::of(global, args, Timestamp::now()) {
        Ok(outcome) => outcome,
        Err(finding) => return session::fail(global, Findings::error(*finding)),
    };
    let code = output::exit_code(outcome.is_valid());
    if global.output == Output::Json {
        return output::print_json(&outcome.json(), code);
    }
    output::note(&outcome.results.iter().map(CheckResult::render).collect::<String>());
    output::print(&outcome.summary(), code)
}

impl Validation {
    /// Runs all checks. It only fails if `--team` names an unknown team.
    fn of(global: &Global, args: &Args, now: Timestamp) -> Result<Self, Box<Finding>> {
        let sources = Sources::read(&global.config);
        let files = sources.iter().flat_map(Sources::names).map(String::from).collect();
        let result = |code, diagnostics| CheckResult { code, team: None, diagnostics };
        let (mut config, mut parsing) = match sources.and_then(|sources| sources.parse()) {
            Ok(parsed) => parsed,
            Err(errors) => {
                return Ok(Self { files, results: vec![result(None, errors)], ..Self::default() });
            }
        };
        config.read_team_files();
        let (team, mut results) = (args.team.find(&config)?, Vec::new());
        if team.is_none() {
            for warning in config.rules.iter().filter_map(|rule| never_applies(&config, rule, now))
            {
                parsing.warn(warning);
            }
            let policies = policy::check(&config, &config.rules, now);
            results = vec![result(None, parsing), result(Some(Code::PolicyViolation), policies)];
        }
        let mut outcome = Self { files, team, ..Self::default() };
        for team in
            config.teams.iter().filter(|candidate| team.is_none_or(|name| name == candidate.name))
        {
            outcome
                .files
                .extend(team.files.sources.iter().flat_map(Sources::names).map(String::from));
            results.extend(check_team(&config, team, now));
        }
        Ok(Self { config: Some(config), results, ..outcome })
    }

    fn errors(&self) -> usize {
        self.results.iter().map(|result| result.diagnostics.error_count()).sum()
    }

    fn is_valid(&self) -> bool {
        self.config.is_some() && self.errors() == 0
    }

    fn json(&self) -> Value {
        let mut findings = Findings::default();
        for CheckResult { code, team, diagnostics } in &self.results {
            let mut of_check = diagnostics.findings();
            for finding in of_check.iter_mut() {
                (finding.code, finding.team) = (code.unwrap_or(finding.code), *team);
            }
            findings.extend(of_check);
        }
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
        let warnings =
            match self.results.iter().map(|result| result.diagnostics.warning_count()).sum() {
                0 => String::new(),
                warnings => format!(", {}", count(warnings, "warning")),
            };
        let (colour, verdict, facts) = match &self.config {
            Some(config) if self.is_valid() => {
                (AnsiColor::Green, "Valid", describe_contents(config, self.team))
            }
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

impl CheckResult {
    fn render(&self) -> String {
        match (self.team, self.diagnostics.render()) {
            (Some(team), text) if !text.is_empty() => format!("Team {team}:\n{text}"),
            (_, text) => text,
        }
    }
}

/// Checks a team's files for mistakes, against its bounds, and against the policies. Its
/// `Connection` resources are in the cluster, so only a pass can check those.
fn check_team(config: &Config, team: &Team, now: Timestamp) -> [CheckResult; 3] {
    let (mut parsing, mut bounds) = (team.files.diagnostics.clone(), Diagnostics::default());
    let mut rules = Vec::new();
    for connection in &team.files.connections {
        let about = |what: String| {
            Diagnostic::new(format!(
                "connections.{} ({}) {what}",
                connection.name, connection.origin
            ))
        };
        if connection.has_expired(now)
            && let Some(time) = connection.expires
        {
            parsing.warn(about(format!("expired at {time}")).fix("delete it, or move `expires`"));
            continue;
        }
        match team.rules_of(connection) {
            Ok(connection_rules) => rules.extend(connection_rules),
            Err(refusal) => bounds
                .error(about(format!("is out of bounds: {}", refusal.because)).fix(refusal.fix)),
        }
    }
    let policies = policy::check(config, &rules, now);
    [(None, parsing), (Some(Code::OutOfBounds), bounds), (Some(Code::PolicyViolation), policies)]
        .map(|(code, diagnostics)| CheckResult { code, team: Some(team.name), diagnostics })
}

fn describe_contents(config: &Config, team: Option<TeamName>) -> String {
    if let Some(team) = team.and_then(|name| config.team(name)) {
        let connections = count(team.files.connections.len(), "connection");
        return format!("{connections} in the files of team {}", team.name);
    }
    let teams = match config.teams.len() {
        0 => String::new(),
        teams => format!(", {}", count(teams, "team")),
    };
    let rules = count(config.rules.len(), "rule");
    let permissions = count(config.rules.iter().map(Rule::permission_count).sum(), "permission");
    let policies = match config.policies.len() {
        0 => String::new(),
        1 => ", 1 policy".into(),
        policies => format!(", {policies} policies"),
    };
    format!("{rules} with {permissions}{policies}{teams}")
}

/// A warning if a rule can never be in place, as far as that can be known without AWS.
fn never_applies(config: &Config, rule: &Rule, now: Timestamp) -> Option<Diagnostic> {
    let warning = |why: String, fix| {
        Diagnostic::new(format!("{} ({}) {why}", rule.path(), rule.origin)).fix(fix)
    };
    if rule.has_expired(now)
        && let Some(time) = rule.expires
    {
        return Some(warning(format!("expired at {time}"), "delete it, or move `expires`"));
    }
    let mut named = rule.scope.clusters.iter().filter(|cluster| !cluster.is_glob());
    if let Some(cluster) = named.find(|cluster| !config.clusters.matches(cluster.as_str())) {
        let why = format!("names the cluster {cluster}, which `clusters` does not include");
        return Some(warning(why, "correct the name, or add it to `clusters`"));
    }
    let is_read = |region: &Region| rule.scope.regions.admits(region.as_str());
    (!config.regions.is_empty() && !config.regions.iter().any(is_read)).then(|| {
        warning(
            "applies to none of the regions in `regions`".into(),
            "correct `region`, or add it to `regions`",
        )
    })
}
