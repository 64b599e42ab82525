//! `nodegate crd`: prints the custom resource definition for `Connection`.

use std::process::ExitCode;

use super::args::{Global, Output};
use super::output;
use crate::kubernetes::crd;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {}

pub fn run(global: &Global, _args: &Args) -> ExitCode {
    let definition = crd::definition();
    if global.output == Output::Json {
        return output::print_json(&definition, ExitCode::SUCCESS);
    }
    output::print(
        &serde_yaml::to_string(&definition).expect("JSON is valid YAML"),
        ExitCode::SUCCESS,
    )
}
