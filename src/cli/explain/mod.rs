//! `nodegate explain`: what can reach some machines, what they can reach, and which rules allow it.

mod csv;
mod draw;

use std::collections::BTreeSet;
use std::process::ExitCode;

use clap::ValueEnum;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::args::{Global, Output, Transport};
use super::{inspect, output, render, session};
use crate::config::{Config, NamedGroup, Pattern, Sources, default_path};
use crate::model::{Code, Direction, Finding, Findings, NodeGroupName, Weight, text};
use crate::report::Report;
use crate::report::explain::{self, Exposure, Party, Question, Subjects, Verdict};
use crate::report::inventory::{Inventory, State};

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// The node group to explain. With `all` or a glob, the result is one line for each node group,
    /// on what can reach it
    #[arg(required_unless_present = "security_group")]
    node_group: Option<String>,

    /// Explain the machines that carry this security group, instead of a node group. Give its name,
    /// its id, or `cluster` for the cluster security group
    #[arg(long, value_name = "NAME", conflicts_with = "node_group", value_parser = super::args::security_group)]
    security_group: Option<NamedGroup>,

    /// Ask only about this port, on both TCP and UDP unless you give `--protocol`
    #[arg(long, value_name = "N")]
    port: Option<u16>,

    /// Ask about `--port` on this protocol only
    #[arg(long, requires = "port")]
    protocol: Option<Transport>,

    /// Ask whether traffic with this peer is allowed. Give an address, a network, a security
    /// group's id, a node group of the same cluster, `eks/control-plane` or `internet`
    #[arg(long, value_name = "PEER", value_parser = Party::parse)]
    peer: Option<Party>,

    /// Answer as if the current plan had been applied. Changes that are held or paused are not
    /// included
    #[arg(long)]
    after: bool,

    /// Exit with code 1 unless every answer about ingress from `--peer` is this one. It also exits
    /// with 1 if something could not be read, or a cluster was left out
    #[arg(long, value_name = "ANSWER", requires = "peer")]
    expect: Option<Expected>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Expected {
    Yes,
    No,
}

#[derive(Serialize)]
struct Explanation<'a> {
    question: &'a Question,
    node_groups: &'a [Exposure],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    security_groups: &'a [Exposure],
    warnings: &'a [Finding],
    errors: &'a [Finding],
}

impl Args {
    fn subjects(&self) -> Subjects {
        let name = self.node_group.as_deref().unwrap_or_default().trim();
        match &self.security_group {
            Some(group) => Subjects::Group(group.clone()),
            None => Subjects::Pools(Pattern::new(name, None).with_all_as_a_glob()),
        }
    }
}

pub async fn run(global: &Global, args: &Args) -> ExitCode {
    let (config, report) = match load(global, args) {
        Ok(loaded) => inspect::read_fleet(global, loaded, args.security_group.clone(), None).await,
        Err(code) => return code,
    };
    let (inventory, subjects, now) =
        (Inventory::of(&config, &report), args.subjects(), Timestamp::now());
    let question = &Question {
        port: args.port,
        protocol: args.protocol.map(Into::into),
        peer: args.peer.clone(),
    };
    let state = if args.after { State::Planned } else { State::Now };
    let exposures = explain::exposures(&config, &inventory, &subjects, question, state, now);
    let is_summary = matches!(&subjects, Subjects::Pools(pattern) if pattern.is_glob());

    let mut findings = relevant_findings(&report, args);
    let weight = if args.expect.is_some() { Weight::Error } else { Weight::Warning };
    if let Some(unchecked) = inspect::unchecked_clusters(global, &config, &report) {
        findings.push(weight, unchecked);
    }
    findings.errors.extend(unknown_names(&inventory, args, exposures.is_empty()));
    findings.errors.extend(
        args.expect
            .map(|expected| unmet_expectations(expected, &exposures, is_summary))
            .unwrap_or_default(),
    );
    let code = output::exit_code(findings.is_ok());
    let text = match global.output {
        Output::Json => {
            let Findings { warnings, errors, .. } = &findings;
            let (node_groups, security_groups) =
                exposures.split_at(if args.security_group.is_some() { 0 } else { exposures.len() });
            let explanation =
                Explanation { question, node_groups, security_groups, warnings, errors };
            return output::print_json(&explanation, code);
        }
        Output::Csv => csv::table(&exposures, now),
        _ if is_summary => draw::fleet(&exposures, question),
        _ => exposures
            .iter()
            .map(|exposure| draw::exposure(exposure, question))
            .collect::<Vec<_>>()
            .join("\n"),
    };
    let code = output::print(&text, code);
    output::note(&render::findings(&findings, None));
    code
}

/// Loads the configuration. If there is none but `--cluster` is given, makes one up that covers
/// every kind of pool in those clusters.
fn load(global: &Global, args: &Args) -> Result<(Config, Findings), ExitCode> {
    if args.after
        || global.cluster.is_empty()
        || !global.config.is_empty()
        || default_path().is_ok()
    {
        return session::load(global);
    }
    let text = json!({"owner": "nodegate-explain", "clusters": global.cluster, "discovery": {"nodes": "all"}, "rules": {}});
    match Sources::from_text("--cluster", &text.to_string()).parse() {
        Ok((config, _)) => Ok((config, Findings::default())),
        Err(errors) => Err(session::fail(global, errors.findings())),
    }
}

/// The findings that affect the answer. The answer describes what is in AWS, so a problem with a
/// declared rule does not matter, but a failed read does.
fn relevant_findings(report: &Report, args: &Args) -> Findings {
    let Findings { held, mut warnings, mut errors } = report.findings.clone();
    errors.retain(|error| error.code != Code::UnknownNodeGroup);
    warnings.retain(|warning| warning.code == Code::ConfigWarning);
    // With `--after`, mention the holds, because the answer does not include the held changes.
    if args.after {
        warnings.extend(held);
    }
    Findings { held: Vec::new(), warnings, errors }
}

/// One error for each cluster where an answer differs from `--expect`.
fn unmet_expectations(expected: Expected, all: &[Exposure], is_summary: bool) -> Vec<Finding> {
    let (verdict, word) =
        if expected == Expected::Yes { (Verdict::Yes, "yes") } else { (Verdict::No, "no") };
    let differs = |exposure: &&Exposure| {
        exposure
            .answers
            .iter()
            .any(|answer| answer.direction == Direction::Ingress && answer.verdict != verdict)
    };
    let differing: Vec<_> = all.iter().filter(differs).collect();
    let finding = |all: &[&Exposure]| {
        let names = all.iter().map(|exposure| &exposure.name);
        let pools: Vec<_> = all
            .iter()
            .filter(|exposure| exposure.id.is_none())
            .map(|exposure| NodeGroupName::new(&exposure.name))
            .collect();
        let message = format!("the answer is not `{word}` for {}", text::list(names, usize::MAX));
        let Exposure { account, region, cluster, name, .. } = all[0];
        let is_partly_met = all[0]
            .answers
            .iter()
            .any(|answer| answer.direction == Direction::Ingress && answer.verdict == verdict);
        let fix = match expected {
            Expected::Yes if is_partly_met => {
                "`--port` asks about both TCP and UDP: choose one with `--protocol`".into()
            }
            _ if is_summary => format!("run `explain {name}` to see its rules"),
            _ => format!(
                "the rules above show why; `--expect` needs a plain `{word}` in every answer about ingress"
            ),
        };
        let finding = Finding::new(Code::UnexpectedAnswer, message).of(&pools).fix(fix);
        Finding {
            account: Some(account.clone()),
            region: Some(region.clone()),
            cluster: Some(cluster.clone()),
            ..finding
        }
    };
    differing.chunk_by(|a, b| a.place() == b.place()).map(finding).collect()
}

/// Errors for the node groups and the security group that the question names, and that were not found.
fn unknown_names(inventory: &Inventory<'_>, args: &Args, has_no_subject: bool) -> Vec<Finding> {
    let clusters: Vec<_> = inventory.reconciled_clusters().map(|(_, cluster)| cluster).collect();
    let unknown = |(code, noun), name: &str, known: &BTreeSet<&str>| {
        let fix = match text::meant(name, known.iter().copied()) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None if known.is_empty() => "check `clusters`, the account and the region".into(),
            None => format!("there are {}", text::list(known, 8)),
        };
        let clusters = text::count(clusters.len(), "cluster");
        Finding::new(
            code,
            format!("no {noun} is named `{name}` in the {clusters} that could be read"),
        )
        .fix(fix)
    };
    let mut errors = Vec::new();
    let pools =
        clusters.iter().flat_map(|cluster| &cluster.pools).map(NodeGroupName::as_str).collect();
    let unknown_pool = (Code::UnknownNodeGroup, "node group");
    if has_no_subject && let Some(name) = &args.node_group {
        errors.push(unknown(unknown_pool, name.trim(), &pools));
    }
    if has_no_subject && let Some(name) = &args.security_group {
        let groups = clusters.iter().flat_map(|cluster| {
            cluster.now().all_groups.values().filter(|group| cluster.now().in_vpc(group))
        });
        let groups = groups.map(|group| group.name.as_str()).collect();
        errors.push(unknown((Code::GroupMissing, "security group"), &name.to_string(), &groups));
    }
    if let Some(Party::Pool(peer)) = &args.peer
        && !pools.contains(peer.as_str())
    {
        errors.push(unknown(unknown_pool, peer.as_str(), &pools));
    }
    errors
}
