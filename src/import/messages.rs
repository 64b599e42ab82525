//! The warnings and errors of an import, in the order in which a person should read them.

use std::collections::BTreeMap;

use super::yaml_text::{bullet, comment};
use crate::model::text::count;
use crate::model::{Code, Finding, Findings};

/// What a message is about. The most important topic is first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    /// A rule opens SSH, RDP or all traffic to the internet, whether or not it was imported.
    OpenToInternet,
    /// An error: something is missing from the result, or there is no result.
    Missing,
    /// An error: a pass with the result of `--live` would not leave AWS as it is.
    WouldChange,
    /// A part of the input was not read, and may have rules.
    NotRead,
    /// Something was assumed, or is written differently than in the input.
    Assumed,
    /// A rule was left with the tool that manages it.
    Skipped,
}

impl Topic {
    fn is_error(self) -> bool {
        matches!(self, Self::Missing | Self::WouldChange)
    }

    fn heading(self) -> &'static str {
        match self {
            Self::OpenToInternet => "OPEN TO THE INTERNET:",
            Self::Missing => "INCOMPLETE:",
            Self::WouldChange => "DIFFERS FROM AWS:",
            Self::NotRead => "NOT READ, so rules may be missing:",
            Self::Assumed => "ASSUMED OR CHANGED:",
            Self::Skipped => "SKIPPED:",
        }
    }
}

/// Every message of an import has the same code.
pub fn finding(message: impl Into<String>) -> Finding {
    Finding::new(Code::NotImported, message)
}

/// "2 rules on `group` are not imported, because each `reason`".
pub fn skipped_rules(number: usize, group: &str, reason: &str) -> String {
    let (verb, subject) = if number == 1 { ("is", "it") } else { ("are", "each") };
    format!("{} on {group} {verb} not imported, because {subject} {reason}", count(number, "rule"))
}

#[derive(Debug, Default)]
pub struct Messages(BTreeMap<Topic, Vec<Finding>>);

impl Messages {
    /// The file lists this many messages of each of the lesser topics, so that its rules can still
    /// be found. stderr and JSON have them all.
    const MAX_IN_FILE: usize = 20;

    pub fn add(&mut self, topic: Topic, finding: Finding) {
        let list = self.0.entry(topic).or_default();
        // Each step of a loop may report the same line of the input.
        if list.last() != Some(&finding) {
            list.push(finding);
        }
    }

    pub fn extend(&mut self, topic: Topic, findings: impl IntoIterator<Item = Finding>) {
        for finding in findings {
            self.add(topic, finding);
        }
    }

    pub fn has_errors(&self) -> bool {
        self.0.keys().any(|topic| topic.is_error())
    }

    /// The messages of each topic, the most important first.
    pub fn by_topic(&self) -> impl Iterator<Item = Findings> {
        self.0.iter().map(|(topic, list)| {
            if topic.is_error() {
                Findings { errors: list.clone(), ..Findings::default() }
            } else {
                Findings { warnings: list.clone(), ..Findings::default() }
            }
        })
    }

    pub fn to_findings(&self) -> Findings {
        let mut all = Findings::default();
        for findings in self.by_topic() {
            all.extend(findings);
        }
        all
    }

    /// The messages as YAML comments, with a heading for each topic.
    pub fn to_comments(&self) -> String {
        let mut yaml = String::new();
        for (&topic, list) in &self.0 {
            yaml += "#\n";
            yaml += &comment("", topic.heading());
            let shown = match topic {
                Topic::OpenToInternet | Topic::Missing => list.len(),
                // `nodegate plan` shows these better, and its answer does not go stale.
                Topic::WouldChange => {
                    let differences = count(list.len(), "difference");
                    yaml += &bullet(&format!(
                        "A dry run with this file found {differences}. Read `nodegate plan` \
                         before the first pass."
                    ));
                    continue;
                }
                _ => list.len().min(Self::MAX_IN_FILE),
            };
            yaml.extend(list[..shown].iter().map(|finding| bullet(&finding.message)));
            if shown < list.len() {
                yaml += &bullet(&format!(
                    "and {} more, which the import printed as warnings",
                    list.len() - shown
                ));
            }
        }
        yaml
    }
}
