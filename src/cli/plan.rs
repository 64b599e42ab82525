use std::process::ExitCode;

use super::args::Global;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {}

pub async fn run(_global: &Global, _args: &Args) -> ExitCode {
    todo!()
}
