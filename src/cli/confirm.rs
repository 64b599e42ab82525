//! Asks for confirmation before a command writes.

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::builder::BoolishValueParser;

use super::args::{Global, Output};
use super::{output, session};
use crate::model::{Code, Finding, Findings};

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Confirmation {
    /// Make the changes without asking for confirmation. Without a terminal, or with `--output
    /// json`, the command cannot ask and needs this flag
    #[arg(short, long)]
    yes: bool,
    /// Show what the command would do, and write nothing
    #[arg(long, env = "NODEGATE_DRY_RUN", value_parser = BoolishValueParser::new())]
    pub dry_run: bool,
}

impl Confirmation {
    pub fn asks(&self) -> bool {
        !self.yes && !self.dry_run
    }

    /// Fails if the command needs confirmation but cannot ask, because stdin is not a terminal or
    /// the output is not text.
    pub fn check(&self, global: &Global, command: &str) -> Result<(), ExitCode> {
        if !self.asks() || (global.output == Output::Text && std::io::stdin().is_terminal()) {
            return Ok(());
        }
        let finding = Finding::new(
            Code::Usage,
            format!(
                "`{command}` must ask before it changes anything, but it can only ask on a terminal, with text output"
            ),
        );
        Err(session::fail(
            global,
            Findings::error(
                finding.fix("see the plan with `--dry-run`, then go ahead with `--yes`"),
            ),
        ))
    }

    pub fn ask(caution: &str) -> bool {
        output::note(&format!("\n{caution}Type yes to go ahead: "));
        let mut answer = String::new();
        let is_yes = std::io::stdin().read_line(&mut answer).is_ok()
            && answer.trim().eq_ignore_ascii_case("yes");
        if !is_yes {
            output::note("Nothing was changed.\n");
        }
        is_yes
    }
}
