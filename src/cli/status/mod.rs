//! `nodegate status`: shows whether the fleet is as declared, with a line for each node group.

pub mod draw;

use std::process::ExitCode;

use jiff::Timestamp;

use super::args::{Global, Output};
use super::{inspect, output, session, team};
use crate::model::Findings;
use crate::report::status::Overview;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    team: team::Flag,
}

pub async fn run(global: &Global, args: &Args) -> ExitCode {
    let (config, warnings) = match session::load(global) {
        Ok(loaded) => loaded,
        Err(code) => return code,
    };
    let team = match args.team.find(&config) {
        Ok(team) => team,
        Err(finding) => return session::fail(global, Findings::error(*finding)),
    };
    let (config, mut report) = inspect::read_fleet(global, (config, warnings), None, team).await;
    let unchecked = inspect::unchecked_clusters(global, &config, &report);
    report.findings.errors.extend(unchecked);
    if team.is_none() {
        session::warn_of_other_ends(&config, &mut report);
    }
    let now = Timestamp::now();
    let overview = Overview::of(&config, &report, team, now);
    let code = output::exit_code(overview.as_declared);
    if global.output == Output::Json {
        output::print_json(&overview, code)
    } else {
        output::print(&draw::overview(&overview, &report, now), code)
    }
}
