//! The steps that most commands share.

use std::fmt::Write;
use std::process::ExitCode;

use indicatif::{ProgressBar, ProgressStyle};

use super::args::{Global, Output};
use super::{markdown, output, render};
use crate::config::{self, Config};
use crate::model::{Code, Finding, Findings};
use crate::reconcile::{Fleet, Options};
use crate::report::inventory::Inventory;
use crate::report::{Preview, Report, other_ends};

/// Loads the configuration. With text output, its warnings are printed to stderr. With other
/// formats they are returned, to become part of the result. On failure the errors have already been
/// printed.
pub fn load(global: &Global) -> Result<(Config, Findings), ExitCode> {
    let is_text = global.output.has_findings_as_text();
    match config::load(&global.config) {
        Ok((config, warnings)) if is_text => {
            output::note(&warnings.render());
            Ok((config, Findings::default()))
        }
        Ok((config, warnings)) => Ok((config, warnings.findings())),
        Err(errors) if is_text => {
            output::note(&errors.render());
            Err(ExitCode::FAILURE)
        }
        Err(errors) => Err(fail(global, errors.findings())),
    }
}

/// Prints why a command failed, in the requested format, and returns the exit code.
pub fn fail(global: &Global, findings: Findings) -> ExitCode {
    if global.output.has_findings_as_text() {
        output::note(&render::findings(&findings, None));
        return ExitCode::FAILURE;
    }
    show(global, &Report::failed(findings), render::Tense::Planned, "--once", ExitCode::FAILURE)
}

/// Prints the report of a pass. A guard's hold suggests running `command` with `--approve ID`.
pub fn show(
    global: &Global,
    report: &Report,
    tense: render::Tense,
    command: &str,
    code: ExitCode,
) -> ExitCode {
    let command = command_line(global, command);
    match global.output {
        Output::Json => output::print_json(report, code),
        Output::Text | Output::Csv => output::print(&render::report(report, tense, &command), code),
        Output::Markdown => {
            output::print(&markdown::plan(&Preview::of(report.clone()), &command), code)
        }
    }
}

/// `nodegate COMMAND` with this run's `--config`, `--cluster` and `--account` flags, quoted for a
/// shell.
pub fn command_line(global: &Global, command: &str) -> String {
    let configs = global.config.iter().map(|path| ("config", path.to_string_lossy().into_owned()));
    let clusters = global.cluster.iter().map(|name| ("cluster", name.clone()));
    let accounts = global.account.iter().map(|id| ("account", id.to_string()));
    let mut line = String::from("nodegate");
    for (flag, value) in configs.chain(clusters).chain(accounts) {
        let plain = value.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c));
        let value = if plain { value } else { format!("'{}'", value.replace('\'', r"'\''")) };
        let _ = write!(line, " --{flag} {value}");
    }
    format!("{line} {command}")
}

/// One pass over the fleet, with a progress bar on a terminal.
pub async fn pass(config: &Config, options: &Options) -> Report {
    pass_over(&Fleet::new(None), config, options).await
}

/// Like [`pass`], but reuses the sessions of an existing `fleet`.
pub async fn pass_over(fleet: &Fleet, config: &Config, options: &Options) -> Report {
    let bar = progress_bar("{pos}/{len} regions");
    let progress = |done: usize, all: usize| {
        bar.set_length(all as u64);
        bar.set_position(done as u64);
    };
    let report = fleet.pass(config, options, progress).await;
    bar.finish_and_clear();
    report
}

/// Adds the warnings about declared rules that the other end blocks.
pub fn warn_of_other_ends(config: &Config, report: &mut Report) {
    let warnings =
        other_ends::warnings(config, &Inventory::of(config, report), jiff::Timestamp::now());
    report.findings.warnings.extend(warnings);
}

/// Starts a progress bar, which is only drawn if stderr is a terminal.
pub fn progress_bar(words: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template(&["{spinner} {elapsed:>3} [{bar:30}] ", words].concat())
            .expect("a valid template");
    let bar = ProgressBar::new(1).with_style(style.progress_chars("=> "));
    bar.enable_steady_tick(std::time::Duration::from_millis(120));
    bar
}

/// The error for a pass that found no cluster. There is none if another error already explains that.
pub fn no_cluster_matches(report: &Report) -> Option<Finding> {
    let finding = Finding::new(Code::UnknownCluster, "no cluster was checked, as none matches");
    report
        .findings
        .errors
        .is_empty()
        .then(|| finding.fix("check `clusters`, the account and the region"))
}
