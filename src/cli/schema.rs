//! `nodegate schema`: prints the configuration's JSON Schema.

use std::process::ExitCode;

use super::args::Global;
use super::output;
use crate::config;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {}

pub fn run(_global: &Global, _args: &Args) -> ExitCode {
    output::print_json(&config::json_schema(), ExitCode::SUCCESS)
}
