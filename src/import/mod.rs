//! Imports rules from Terraform, Ansible or AWS into a configuration.
//!
//! The reader of each kind of input produces drafts of rules, and `document` writes those that the
//! configuration parser accepts. A rule is imported whole or not at all. A rule that could not be
//! imported is an error. Whatever was assumed or skipped is a warning. `messages` puts both in
//! order.

mod ansible;
mod built_in;
mod collector;
mod document;
mod draft;
mod exposure;
mod input;
mod live;
mod messages;
mod name_prefix;
mod other_groups;
mod removed_blocks;
mod render;
mod rule;
mod settings;
mod terraform;
mod unreadable;
mod value;
mod yaml_text;

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Serialize, Serializer};

use self::collector::Collector;
use self::draft::{ALL, Draft};
pub use self::live::{differences, has_unmanaged_pools, live};
use self::messages::finding;
pub use self::messages::{Messages, Topic};
use self::settings::Settings;
use self::value::{Evaluated, Problem, Value};
use self::yaml_text::comment;
use crate::config::{Config, Patterns};
use crate::model::{Code, Finding, Findings, Tags, tag, text};

/// No real cluster has this name, so a configuration that still has it changes nothing.
const PLACEHOLDER_CLUSTER: &str = "YOUR-CLUSTER";
const DEFAULT_OWNER: &str = "imported";

#[derive(Debug, Default)]
pub struct Imported {
    /// `None` if nothing could be imported.
    document: Option<Document>,
    pub rules: usize,
    /// HCL that makes Terraform forget the imported resources of a state.
    pub removed_blocks: Option<String>,
    pub messages: Messages,
}

#[derive(Debug)]
struct Document {
    /// What was imported, as the first comment of the file puts it.
    source: String,
    yaml: String,
}

impl Imported {
    /// YAML that passes `validate`, with the messages as comments at its top.
    pub fn configuration(&self) -> Option<String> {
        let Document { source, yaml } = self.document.as_ref()?;
        let title = comment("", &format!("Made by `nodegate import` from {source}."));
        let messages = self.messages.to_comments();
        let gap = if messages.is_empty() { "" } else { "\n" };
        Some(format!("{title}{messages}{gap}{yaml}"))
    }

    /// The imported configuration, parsed so that a pass can run with it.
    pub fn config(&self) -> Option<Config> {
        document::parse(&self.document.as_ref()?.yaml).ok().map(|(config, _warnings)| config)
    }
}

impl Serialize for Imported {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Json<'a> {
            configuration: Option<String>,
            rules: usize,
            removed_blocks: Option<&'a str>,
            #[serde(flatten)]
            findings: Findings,
        }
        let json = Json {
            configuration: self.configuration(),
            rules: self.rules,
            removed_blocks: self.removed_blocks.as_deref(),
            findings: self.messages.to_findings(),
        };
        json.serialize(serializer)
    }
}

impl From<Messages> for Imported {
    fn from(messages: Messages) -> Self {
        Self { messages, ..Self::default() }
    }
}

/// An import that failed before it read any rule.
impl From<Findings> for Imported {
    fn from(findings: Findings) -> Self {
        let mut messages = Messages::default();
        messages.extend(Topic::Missing, findings.errors);
        messages.extend(Topic::Assumed, findings.warnings);
        messages.into()
    }
}

/// The command-line options of an import from files. They supply what the files do not say.
pub struct FileOptions<'a> {
    /// The owner and the discovery tags come from this configuration.
    pub base: &'a Config,
    pub clusters: &'a Patterns,
    pub node_groups: &'a [String],
    /// The security groups that the user says nodes carry: names, ids, addresses or globs.
    pub node_security_groups: &'a [String],
}

impl FileOptions<'_> {
    fn tagged_node_group<'t>(&self, tags: &'t Tags) -> Option<&'t str> {
        self.base.discovery_tags.iter().find_map(|key| tags.get(key))
    }

    /// Whether a group's `tags` may mark it as a group of nodes, even if their values are unknown.
    fn may_be_tagged_for_nodes(&self, tags: &Value) -> bool {
        let Ok(tags) = tags.map() else { return true };
        tags.contains_key(tag::CLUSTER)
            || self.base.discovery_tags.iter().any(|key| tags.contains_key(key.as_str()))
    }

    /// Applies a rule to the node groups of `--node-group`, or else to all, because the input does
    /// not say which nodes carry `group`.
    fn assume_node_groups(&self, draft: &mut Draft, group: &str) {
        draft.body.node_groups.extend(self.node_groups.iter().cloned());
        if self.node_groups.is_empty() {
            draft.body.node_groups.insert(ALL.into());
            draft.notes.insert(format!(
                "Assumed `node_group: all`, because the input does not say which node groups \
                 carry {group}. If only some do, name them with --node-group. If none does, \
                 delete the rule."
            ));
        }
    }
}

/// Builds a configuration without rules from `--owner` and `--cluster`. Parsing it checks both flags.
pub fn base(owner: Option<&str>, clusters: &[String]) -> Result<Config, Findings> {
    let clusters = if clusters.is_empty() { &[PLACEHOLDER_CLUSTER.into()] } else { clusters };
    let settings =
        Settings::new(owner.unwrap_or(DEFAULT_OWNER), clusters.iter().cloned().collect());
    match document::parse(&format!("{}rules: {{}}\n", settings.to_yaml())) {
        Ok((config, _warnings)) => Ok(config),
        Err(mut findings) => {
            for finding in findings.iter_mut() {
                finding.code = Code::Usage;
            }
            Err(findings)
        }
    }
}

/// Imports from files and folders. The path `-` stands for the standard input.
pub fn files(paths: &[PathBuf], options: &FileOptions) -> Imported {
    let mut collector = Collector::default();
    let input = match input::read(paths) {
        Ok(input) => input,
        Err(findings) => return findings.into(),
    };
    if input.is_empty() && !input.not_read.is_empty() {
        return Findings { errors: input.not_read, ..Findings::default() }.into();
    }
    collector.messages.extend(Topic::NotRead, input.not_read.clone());
    if let Err(problem) = read_rules(&input, options, &mut collector) {
        return Findings::error(problem.into()).into();
    }
    if collector.is_over_limit() {
        let error = finding("the result would be larger than a configuration may be");
        return Findings::error(error.fix("import fewer files at a time")).into();
    }
    other_groups::report(options, &mut collector);
    if collector.drafts.is_empty() && !collector.messages.has_errors() {
        let fix = "`nodegate import --live --cluster NAME` imports the rules that are in \
             AWS now, whichever tool made them; `nodegate import --help` lists what \
             is read from files";
        collector.report(
            Topic::Missing,
            finding("there are no rules for nodes in these files").fix(fix),
        );
    }
    let had_rules = !collector.drafts.is_empty();
    if !had_rules && collector.suggestions.is_empty() {
        return collector.messages.into();
    }
    let named = text::list(&collector.clusters, 5);
    let clusters = choose_clusters(options.clusters, &mut collector);
    if had_rules && collector.drafts.is_empty() {
        let error =
            finding("`--cluster` leaves out every rule, because they are all for other clusters");
        collector
            .report(Topic::Missing, error.fix(format!("the input names these clusters: {named}")));
        return collector.messages.into();
    }
    let mut settings = Settings::new(options.base.owner.as_str(), clusters);

    settings.keep_discovery(options.base);
    document::write(text::list(&input.names, 5), &settings, collector)
}

fn read_rules(
    input: &input::Input,
    options: &FileOptions,
    collector: &mut Collector,
) -> Evaluated<()> {
    let is_present =
        [!input.terraform.is_empty(), !input.states.is_empty(), !input.ansible.is_empty()];
    collector.has_several_tools = is_present.into_iter().filter(|present| *present).count() > 1;
    terraform::read_source(&input.terraform, options, collector)?;
    terraform::read_states(&input.states, options, collector);
    ansible::read(&input.ansible, options, collector)
}

/// Returns the clusters of the result, and drops the rules of any others. If the input names
/// several clusters, `--cluster` picks among them. If it names one that `--cluster` does not
/// match, or none, `--cluster` replaces it.
fn choose_clusters(asked: &Patterns, collector: &mut Collector) -> BTreeSet<String> {
    let named = std::mem::take(&mut collector.clusters);
    if asked.is_empty() && named.is_empty() {
        let warning = finding(format!(
            "the input names no cluster, so `clusters` is set to the placeholder \
             {PLACEHOLDER_CLUSTER}"
        ));
        collector.report(Topic::Assumed, warning.fix("add --cluster NAME, or edit `clusters`"));
        return [PLACEHOLDER_CLUSTER.into()].into();
    }
    let excluded: Vec<_> = named.iter().filter(|name| !asked.admits(name)).collect();
    for name in &excluded {
        if named.len() == 1 {
            let message = format!(
                "the input is for cluster `{name}`, but its rules are imported for the \
                 clusters that --cluster names"
            );
            collector.report(Topic::Assumed, finding(message));
        } else {
            let message = format!(
                "the rules of cluster `{name}` are not imported, because --cluster does not name it"
            );
            collector.report(Topic::Skipped, finding(message));
        }
    }
    // Asking for the input's cluster and for others must not give its rules to those others.
    let adds_clusters =
        excluded.is_empty() && asked.iter().any(|entry| !named.contains(entry.as_str()));
    for mut draft in std::mem::take(&mut collector.drafts) {
        if named.len() == 1 && draft.body.clusters == named && !adds_clusters {
            draft.body.clusters.clear();
            if !excluded.is_empty() {
                // Terraform's rules are in the excluded cluster, where nodegate will not adopt
                // them.
                draft.instances.clear();
            }
        }
        let clusters = &draft.body.clusters;
        if clusters.is_empty() && (named.len() > 1 || (adds_clusters && !named.is_empty())) {
            draft.notes.insert(
                "Assumed every cluster, because the input does not say which one this is \
                 for. Add `cluster` to limit it."
                    .into(),
            );
        }
        if clusters.is_empty() || clusters.iter().any(|name| !excluded.contains(&name)) {
            collector.drafts.push(draft);
        } else {
            collector.warn_if_open(&draft);
        }
    }
    if asked.is_empty() { named } else { asked.iter().map(ToString::to_string).collect() }
}

impl From<Problem> for Finding {
    fn from(problem: Problem) -> Self {
        finding(format!("{}: {}", problem.at, problem.why)).fix(
            "leave that file out and name the others one by one, or import the \
             output of `terraform show -json`, or use `--live`",
        )
    }
}
