//! A file per command, and the renderers.

mod accounts;
mod args;
mod completions;
mod daemon;
mod explain;
mod iam_policy;
mod import;
mod logging;
mod once;
mod output;
mod plan;
mod release;
mod schema;
mod session;
mod status;
mod validate;

use std::process::ExitCode;

use clap::Parser;

use args::{Cli, Command};

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    logging::start(cli.global.log_format, cli.command.is_none());
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().build().expect("runtime");
    let code = runtime.block_on(run(&cli));
    runtime.shutdown_background();
    code
}

async fn run(cli: &Cli) -> ExitCode {
    let global = &cli.global;
    match &cli.command {
        None if cli.once.once => once::run(global, &cli.once).await,
        None => daemon::run(global, &cli.daemon, cli.once.dry_run).await,
        Some(Command::Plan(args)) => plan::run(global, args).await,
        Some(Command::Validate(args)) => validate::run(global, args),
        Some(Command::Status(args)) => status::run(global, args).await,
        Some(Command::Explain(args)) => explain::run(global, args).await,
        Some(Command::Import(args)) => import::run(global, args).await,
        Some(Command::Release(args)) => release::run(global, args).await,
        Some(Command::Accounts(args)) => accounts::run(global, args).await,
        Some(Command::Schema(args)) => schema::run(global, args),
        Some(Command::IamPolicy(args)) => iam_policy::run(global, args),
        Some(Command::Completions(args)) => completions::run(global, args),
    }
}
