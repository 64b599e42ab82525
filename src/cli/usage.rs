//! Parses the command line, and rejects flags that would be ignored.

use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, FromArgMatches};

use super::args::Output;
use super::command::{Cli, Command};
use super::output;
use crate::model::{Code, Finding, Findings};
use crate::report::Report;

const ONE_PASS_ONLY: [&str; 3] = ["approve", "force", "wait"];
const DAEMON_OR_ONE_PASS: [&str; 2] = ["once", "dry_run"];

/// On `Err`, the help or the usage error has been printed, and the value is the exit code.
pub fn parse() -> Result<Cli, ExitCode> {
    let mut command = Cli::command();
    let parsed = command.try_get_matches_from_mut(std::env::args_os()).and_then(|matches| {
        let mut cli = Cli::from_arg_matches(&matches)?;
        // `NODEGATE_OUTPUT` may be meant for another command, so fall back to text instead of
        // failing.
        if unsupported_output(&cli).is_some()
            && matches.value_source("output") == Some(ValueSource::EnvVariable)
        {
            cli.global.output = Output::Text;
        }
        match misplaced_flag(&cli, &command, &matches).or_else(|| flag_on_both_sides(&command)) {
            Some(message) => Err(command.error(ErrorKind::ArgumentConflict, message)),
            None => Ok(cli),
        }
    });
    parsed.map_err(|error| print_error(&with_better_tips(error)))
}

fn with_better_tips(mut error: clap::Error) -> clap::Error {
    let has_context = |error: &clap::Error, kind, word: &str| {
        error.get(kind) == Some(&ContextValue::String(word.into()))
    };
    // Never suggest `--force`. A typo for `--once` looks much like it, and it turns the guards off.
    if has_context(&error, ContextKind::SuggestedArg, "--force") {
        error.remove(ContextKind::SuggestedArg);
        error.remove(ContextKind::Usage);
    }
    if has_context(&error, ContextKind::InvalidSubcommand, "apply") {
        let tip = "`nodegate --once` applies the configuration".into();
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip]));
    }
    error
}

/// An error message if the command does not support the requested output format.
fn unsupported_output(cli: &Cli) -> Option<&'static str> {
    match (cli.global.output, &cli.command) {
        (Output::Text | Output::Json, _)
        | (Output::Markdown, Some(Command::Plan(_)))
        | (Output::Csv, Some(Command::Explain(_))) => None,
        (Output::Markdown, _) => Some("only `plan` has `--output markdown`"),
        (Output::Csv, _) => Some("only `explain` has `--output csv`"),
    }
}

/// An error message if a repeatable flag is given both before and after the command.
///
/// clap would keep only the later values, and dropping a `--config` file would remove its rules. To
/// see both sides, this parses the arguments again with the flags made non-global.
fn flag_on_both_sides(command: &clap::Command) -> Option<String> {
    let shared: Vec<_> = command.get_arguments().filter(|arg| arg.is_global_set()).collect();
    let local = || shared.iter().map(|&arg| arg.clone().global(false));
    let without_globals = Cli::command()
        .mut_args(|arg| arg.global(false))
        .mut_subcommands(|subcommand| subcommand.args(local()));
    let before = without_globals.try_get_matches_from(std::env::args_os()).ok()?;
    let (name, after) = before.subcommand()?;
    let is_typed = |side: &ArgMatches, id| side.value_source(id) == Some(ValueSource::CommandLine);
    let flag = ["config", "cluster", "account"]
        .into_iter()
        .find(|id| is_typed(&before, id) && is_typed(after, id))?;
    Some(format!("`--{flag}` is given both before and after `{name}`; put all of them on one side"))
}

/// An error message if a flag was typed that the command would ignore. Environment variables are
/// exempt, so that the daemon and other commands can share one environment.
fn misplaced_flag(cli: &Cli, command: &clap::Command, matches: &ArgMatches) -> Option<String> {
    if let Some(why) = unsupported_output(cli) {
        return Some(why.into());
    }
    let typed = |arg: &&clap::Arg| {
        matches.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine)
    };
    // With these, a person would expect a narrower policy or another account, and would not get it.
    let cannot_be_narrowed = matches!(
        cli.command,
        Some(Command::IamPolicy(_) | Command::Rbac(_) | Command::Contract(_))
    );
    let is_typed = |id: &&str| matches.value_source(id) == Some(ValueSource::CommandLine);
    if cannot_be_narrowed
        && let Some(flag) = ["cluster", "account"].into_iter().find(is_typed)
        && let Some(name) = matches.subcommand_name()
    {
        return Some(format!("`--{flag}` has no effect on `{name}`; leave it out"));
    }
    let is_local = |arg: &&clap::Arg| {
        !arg.is_global_set() && !matches!(arg.get_id().as_str(), "help" | "version")
    };
    command.get_arguments().filter(is_local).filter(typed).find_map(|arg| {
        let (id, flag) = (arg.get_id().as_str(), arg.get_long()?);
        match matches.subcommand_name() {
            Some(name) => Some(format!(
                "`--{flag}` cannot come before `{name}`; see `nodegate {name} --help`"
            )),
            None if DAEMON_OR_ONE_PASS.contains(&id) => None,
            None if ONE_PASS_ONLY.contains(&id) => {
                (!cli.once.once).then(|| format!("`--{flag}` needs `--once`"))
            }
            None => {
                cli.once.once.then(|| format!("`--{flag}` is for the daemon, not for `--once`"))
            }
        }
    })
}

/// Prints help or a usage error. An error exits with 1 instead of clap's 2, because `plan
/// --detailed-exitcode` uses 2 for changes.
fn print_error(error: &clap::Error) -> ExitCode {
    let text = error.render();
    if !error.use_stderr() {
        return output::print(&text.ansi().to_string(), ExitCode::SUCCESS);
    }
    output::note(&text.ansi().to_string());
    if !asks_for_json() {
        return ExitCode::FAILURE;
    }
    let text = text.to_string();
    let message = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    let finding = Finding::new(Code::Usage, message.trim()).fix("see `nodegate --help`");
    output::print_json(&Report::failed(Findings::error(finding)), ExitCode::FAILURE)
}

/// Whether JSON output was requested. Parsing has failed, so this searches the raw arguments.
fn asks_for_json() -> bool {
    let words: Vec<_> = std::env::args_os().collect();
    words.iter().any(|word| word == "--output=json" || word == "-ojson")
        || words
            .windows(2)
            .any(|pair| (pair[0] == "--output" || pair[0] == "-o") && pair[1] == "json")
        || std::env::var_os("NODEGATE_OUTPUT").is_some_and(|format| format == "json")
}
