//! The steps that most commands share.

use std::process::ExitCode;

use super::args::Global;
use crate::config::Config;
use crate::model::Findings;
use crate::reconcile::{Options, Report};

/// Reads the configuration, with its warnings. On failure it has said why, in the asked format.
pub fn load(_global: &Global) -> Result<(Config, Findings), ExitCode> {
    todo!()
}

/// Says why a command could not do its work, in the asked format.
pub fn fail(_global: &Global, _findings: Findings) -> ExitCode {
    todo!()
}

/// One pass over the fleet, with a progress bar on a terminal.
pub async fn pass(_config: &Config, _options: &Options) -> Report {
    todo!()
}
