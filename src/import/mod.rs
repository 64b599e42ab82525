//! Terraform, Ansible or a snapshot to a configuration.
//!
//! Each source's reader makes drafts of rules, and `document` writes those that the
//! configuration's own reader accepts. A rule is imported whole or not at all. Whatever is left out
//! is an error, and whatever is assumed or changed is a warning and a comment.

mod ansible;
mod built_in;
mod collector;
mod document;
mod draft;
mod input;
mod live;
mod name_prefix;
mod other_groups;
mod removed_blocks;
mod render;
mod rule;
mod settings;
mod terraform;
mod value;
mod yaml_text;

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Serialize;

use self::collector::Collector;
use self::draft::{ALL, Draft};
pub use self::live::{differences, has_unmanaged_pools, live};
use self::settings::Settings;
use self::value::{Evaluated, Problem};
use crate::config::{Config, Patterns, Sources};
use crate::model::{Code, Finding, Findings, Tags, text};

/// No real cluster has this name, so a configuration that still has it changes nothing.
const PLACEHOLDER_CLUSTER: &str = "YOUR-CLUSTER";
const DEFAULT_OWNER: &str = "imported";

#[derive(Debug, Default, Serialize)]
pub struct Imported {
    /// YAML that passes `validate`, or `None` if nothing could be imported.
    pub configuration: Option<String>,
    pub rules: usize,
    /// HCL that makes Terraform forget the imported resources of a state.
    pub removed_blocks: Option<String>,
    #[serde(flatten)]
    pub findings: Findings,
}

impl From<Findings> for Imported {
    fn from(findings: Findings) -> Self {
        Self { findings, ..Self::default() }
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

    /// Applies a rule to the node groups of `--node-group`, or else to all, because the input does
    /// not say which nodes carry `group`.
    fn assume_node_groups(&self, draft: &mut Draft, group: &str) {
        draft.body.node_groups.extend(self.node_groups.iter().cloned());
        if self.node_groups.is_empty() {
            draft.body.node_groups.insert(ALL.into());
            draft.notes.insert(format!(
                "Assumed `node_group: all`: the source does not say which node groups {group} is \
                 for. Use --node-group, or edit it; if that is no group of nodes, delete the rule."
            ));
        }
    }
}

/// Builds a configuration without rules from `--owner` and `--cluster`, which validates both.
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
    if let Err(problem) = read_rules(&input, options, &mut collector) {
        return Findings::error(problem.into()).into();
    }
    if collector.is_over_limit() {
        let finding = Finding::new(Code::NotImported, "the result would be larger than the limit");
        return Findings::error(finding.fix("import it in parts")).into();
    }
    other_groups::report(options, &mut collector);
    if collector.drafts.is_empty() && collector.findings.errors.is_empty() {
        let finding =
            Finding::new(Code::NotImported, "there are no rules for nodes in these files")
                .fix("`nodegate import --help` lists what it looks for");
        collector.findings.errors.push(finding);
    }
    let had_rules = !collector.drafts.is_empty();
    if !had_rules && collector.suggestions.is_empty() {
        return collector.findings.into();
    }
    let clusters = choose_clusters(options.clusters, &mut collector);
    if had_rules && collector.drafts.is_empty() {
        let finding = Finding::new(Code::NotImported, "`--cluster` leaves out every rule");
        collector.findings.errors.push(finding.fix("name a cluster that the source has"));
        return collector.findings.into();
    }
    let mut settings = Settings::new(options.base.owner.as_str(), clusters);
    settings.source = text::list(&input.names, 5);
    settings.keep_discovery(options.base);
    document::write(&settings, collector)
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

/// `--cluster` picks among the clusters that the source names, or else stands in for them.
fn choose_clusters(asked: &Patterns, collector: &mut Collector) -> BTreeSet<String> {
    let named = std::mem::take(&mut collector.clusters);
    if asked.is_empty() && named.is_empty() {
        collector.warn(
            "clusters",
            format!("the source names none; use --cluster, or replace {PLACEHOLDER_CLUSTER}"),
        );
        return [PLACEHOLDER_CLUSTER.into()].into();
    }
    let is_only = |draft: &Draft| named.len() == 1 && draft.body.clusters == named;
    let others: Vec<_> = named.iter().filter(|name| !asked.admits(name)).collect();
    for name in &others {
        let outcome = if named.len() == 1 {
            "its rules go to those of"
        } else {
            "its own rules are left out by"
        };
        collector.warn("clusters", format!("the source names `{name}`; {outcome} --cluster"));
    }
    collector.drafts.retain_mut(|draft| {
        if is_only(draft) {
            draft.body.clusters.clear();
            // The rules that Terraform made are in the other cluster, where nobody adopts them.
            draft.instances.retain(|_| others.is_empty());
        }
        let clusters = &draft.body.clusters;
        if clusters.is_empty() && named.len() > 1 {
            draft.notes.insert("Assumed every cluster: the source does not say which.".into());
        }
        clusters.is_empty() || clusters.iter().any(|name| !others.contains(&name))
    });
    if asked.is_empty() { named } else { asked.iter().map(ToString::to_string).collect() }
}

impl From<Problem> for Finding {
    fn from(problem: Problem) -> Self {
        Self::new(Code::NotImported, format!("{}: {}", problem.at, problem.why))
    }
}

impl Imported {
    /// The imported configuration, parsed so that a pass can run with it.
    pub fn config(&self) -> Option<Config> {
        let parsed = Sources::from_text("the result", self.configuration.as_ref()?).parse();
        parsed.ok().map(|(config, _)| config)
    }
}
