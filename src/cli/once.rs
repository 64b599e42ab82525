use std::process::ExitCode;

use super::args::Global;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    #[arg(long)]
    pub once: bool,
    #[arg(long)]
    pub dry_run: bool,
}

pub async fn run(_global: &Global, _args: &Args) -> ExitCode {
    todo!()
}
