//! `status`: whether the fleet is as declared, a line for each node group.

pub mod draw;

use std::process::ExitCode;

use jiff::Timestamp;

use super::args::{Global, Output};
use super::{output, session, survey};
use crate::report::status::Overview;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {}

pub async fn run(global: &Global, _args: &Args) -> ExitCode {
    let (config, mut report) = match session::load(global) {
        Ok(loaded) => survey::read(global, loaded, None).await,
        Err(code) => return code,
    };
    let unchecked = survey::unchecked_clusters(global, &config, &report);
    report.findings.errors.extend(unchecked);
    session::warn_of_other_ends(&config, &mut report);
    let now = Timestamp::now();
    let overview = Overview::of(&config, &report, now);
    let code = output::exit_code(overview.as_declared);
    if global.output == Output::Json {
        output::print_json(&overview, code)
    } else {
        output::print(&draw::overview(&overview, &report, now), code)
    }
}
