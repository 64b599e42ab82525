//! The command line. Each command has its own file, and `render` turns results into text.

mod accounts;
mod approval;
mod args;
mod command;
mod completions;
mod confirm;
mod contract;
mod crd;
mod daemon;
mod doctor;
mod explain;
mod grant;
mod iam_policy;
mod import;
mod inspect;
mod logging;
mod markdown;
mod once;
mod output;
mod plan;
mod rbac;
mod release;
mod render;
mod schema;
mod session;
mod status;
mod team;
mod usage;
mod validate;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::CommandFactory;

use args::LogFormat;
use command::{Cli, Command};

/// The commands and their flags. The manual's reference is generated from this.
pub fn definition() -> clap::Command {
    Cli::command()
}

pub fn main() -> ExitCode {
    let cli = match usage::parse() {
        Ok(cli) => cli,
        Err(code) => return code,
    };
    // A person at a terminal sees the diff, so logging each write as well would only repeat it.
    let is_interactive =
        std::io::stderr().is_terminal() && cli.global.log_format == LogFormat::Text;
    let is_daemon = cli.command.is_none() && !cli.once.once;
    if !is_daemon {
        logging::start(cli.global.log_format, !is_interactive);
    }

    match tokio::runtime::Builder::new_multi_thread().enable_all().build() {
        Ok(runtime) => {
            let code = runtime.block_on(run(&cli));
            // Dropping the runtime would wait for any DNS lookup that hangs.
            runtime.shutdown_background();
            code
        }
        Err(error) => {
            output::note(&format!("error: could not start threads: {error}\n"));
            ExitCode::FAILURE
        }
    }
}

async fn run(cli: &Cli) -> ExitCode {
    let global = &cli.global;
    match &cli.command {
        None if cli.once.once => once::run(global, &cli.once).await,
        None => daemon::run(global, &cli.daemon, cli.once.dry_run).await,
        Some(Command::Plan(args)) => plan::run(global, args).await,
        Some(Command::Validate(args)) => validate::run(global, args),
        Some(Command::Doctor(args)) => doctor::run(global, args).await,
        Some(Command::Contract(args)) => contract::run(global, args).await,
        Some(Command::Status(args)) => status::run(global, args).await,
        Some(Command::Explain(args)) => explain::run(global, args).await,
        Some(Command::Grant(args)) => grant::run(global, args).await,
        Some(Command::Import(args)) => import::run(global, args).await,
        Some(Command::Release(args)) => release::run(global, args).await,
        Some(Command::Accounts(args)) => accounts::run(global, args).await,
        Some(Command::Schema(args)) => schema::run(global, args),
        Some(Command::IamPolicy(args)) => iam_policy::run(global, args),
        Some(Command::Rbac(args)) => rbac::run(global, args),
        Some(Command::Crd(args)) => crd::run(global, args),
        Some(Command::Completions(args)) => completions::run(definition(), args),
    }
}
