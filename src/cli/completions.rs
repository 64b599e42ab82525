//! `nodegate completions`.

use std::process::ExitCode;

use clap_complete::Shell;

use super::output;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// The shell to print the script for
    shell: Shell,
}

pub fn run(mut command: clap::Command, args: &Args) -> ExitCode {
    // The generator panics if its pipe is closed, so it writes to a buffer instead of stdout.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "nodegate", &mut script);
    output::print(&String::from_utf8_lossy(&script), ExitCode::SUCCESS)
}
