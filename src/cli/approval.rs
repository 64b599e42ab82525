//! `--approve` and `--force`.

use std::sync::Arc;

use crate::model::{Code, Finding};
use crate::plan::{Intent, Planner};
use crate::report::Report;

/// The flags that approve held removals.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Approval {
    /// Approve the removals that a guard holds under this id, which the hold's message gives.
    /// Repeat the flag for several holds. The daemon does not take it
    #[arg(long, value_name = "ID", value_delimiter = ',', env = "NODEGATE_APPROVE", value_parser = approval_id)]
    approve: Vec<String>,
    /// Approve every removal that the guards hold. The daemon does not take this flag
    // This flag has no environment variable, because one left set would turn the guards off for
    // every later run.
    #[arg(long)]
    force: bool,
}

impl Approval {
    pub fn intent(&self, planner: impl Planner + 'static) -> Intent {
        Intent { planner: Arc::new(planner), approve: self.approve.clone(), force: self.force }
    }

    /// Adds a warning for each `--approve` id that matched no hold.
    pub fn warn_of_unused_ids(&self, report: &mut Report) {
        for id in &self.approve {
            if report.clusters().next().is_some() && !report.used_approval(id) {
                let message = format!("`--approve {id}` matches no hold, so it approved nothing");
                let fix = "take the id from the latest plan: it changes whenever the held rules or the reasons for the hold do";
                report.findings.warnings.push(Finding::new(Code::NoMatch, message).fix(fix));
            }
        }
    }
}

fn approval_id(text: &str) -> Result<String, &'static str> {
    let id = text.trim().to_ascii_lowercase();
    let valid = id.len() == 12 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    valid.then_some(id).ok_or("an approval id is the 12 hex digits that a hold gives")
}
