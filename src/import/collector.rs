//! Collects the rules and the messages that the readers of the input produce.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use super::draft::Draft;
use super::value::{Cause, Problem};
use crate::config::yaml;
use crate::model::{Code, Finding, Findings, Origin, Traffic};

/// Everything that the readers of the input have found so far.
#[derive(Debug, Default)]
pub struct Collector {
    pub drafts: Vec<Draft>,
    /// Rules on other groups, such as a database's, that admit the nodes. They are written
    /// commented out.
    pub suggestions: Vec<Draft>,
    /// For each group that nodes are not shown to carry: where its first rule is, and each rule.
    pub skipped: BTreeMap<String, (Origin, Vec<String>)>,
    /// The values of `--node-security-group` that matched a group.
    pub matched_flags: BTreeSet<String>,
    /// Whether the input mixes Terraform source, states and Ansible. Each has its own reader, which
    /// then does not see every group.
    pub has_several_tools: bool,
    pub findings: Findings,
    /// The clusters that the source names.
    pub clusters: BTreeSet<String>,
    /// The rule resources of a Terraform state, each with its instances.
    pub resources: BTreeMap<String, BTreeSet<String>>,
    /// The bytes of text in the drafts and findings.
    bytes: usize,
}

impl Collector {
    /// A name is repeated in each rule that it is about, so a small source can make a huge result.
    /// This allows for a configuration of the largest size, and the messages about it.
    const MAX_BYTES: usize = 4 * yaml::MAX_BYTES;

    /// Whether the result has grown too large. The readers then stop, and nothing is imported.
    pub fn is_over_limit(&self) -> bool {
        self.bytes > Self::MAX_BYTES
    }

    /// Counts a draft towards the size limit.
    pub fn count_draft(&mut self, draft: &Draft) {
        let texts = draft.body.node_groups.iter().chain(&draft.body.clusters).chain(&draft.notes);
        let texts = texts.chain([&draft.source]).map(|text| text.len() + size_of::<String>());
        self.bytes += texts.sum::<usize>() + draft.body.traffic.len() * size_of::<Traffic>();
    }

    /// Counts a piece of text towards the size limit.
    pub fn count_text(&mut self, bytes: usize) {
        self.bytes += bytes + size_of::<String>();
    }

    pub fn warn(&mut self, at: impl Display, message: impl Display) {
        let message = format!("{at}: {message}");
        self.bytes += message.len();
        self.findings.warnings.push(Finding::new(Code::NotImported, message));
    }

    /// Reports that `what` is missing from the result.
    pub fn leave_out(&mut self, what: impl Display, problem: &Problem) {
        let message = format!("{}: {what} is left out: {}", problem.at, problem.why);
        self.bytes += message.len();
        let fix = match problem.cause {
            Cause::Unresolved => {
                "name the files that set it too, or import `terraform show -json` or `--live`"
            }
            Cause::Invalid | Cause::TooLarge => "correct the source, or write it in by hand",
        };
        self.findings.errors.push(Finding::new(Code::NotImported, message).fix(fix));
    }
}
