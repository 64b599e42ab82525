//! Collects the rules and the messages that the readers of the input produce.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use super::draft::Draft;
use super::exposure::Exposure;
use super::messages::{Messages, Topic, finding};
use super::removed_blocks::RuleResource;
use super::value::{Cause, Problem};
use crate::config::yaml;
use crate::model::{Finding, Origin, Traffic};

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
    pub messages: Messages,
    /// The clusters that the source names.
    pub clusters: BTreeSet<String>,
    /// The rule resources of a Terraform state, by their address without instance keys.
    pub resources: BTreeMap<String, RuleResource>,
    /// The bytes of text in the drafts and messages.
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

    pub fn report(&mut self, topic: Topic, finding: Finding) {
        self.bytes += finding.message.len();
        self.messages.add(topic, finding);
    }

    /// Warns if a rule that is not imported is open to the internet.
    pub fn warn_if_open(&mut self, draft: &Draft) {
        if let Some(exposure) = Exposure::of(&draft.body) {
            self.report(Topic::OpenToInternet, exposure.not_imported(&draft.source));
        }
    }

    /// Reports the error that `what` is missing from the result.
    pub fn leave_out(&mut self, what: impl Display, problem: &Problem) {
        let message = format!("{}: {what} is left out: {}", problem.at, problem.why);
        let fix = match problem.cause {
            Cause::Unresolved => {
                "import the output of `terraform show -json` or use `--live`, where \
                 every value is known; or, if another file sets the value, pass that file \
                 too"
            }
            Cause::Invalid | Cause::TooLarge => {
                "correct the input and import again, or add it to the result by hand"
            }
        };
        self.report(Topic::Missing, finding(message).fix(fix));
    }
}
