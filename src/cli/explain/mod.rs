//! `explain`: what can reach some nodes, what they can reach, and because of which rule.

mod draw;

use std::collections::BTreeSet;
use std::process::ExitCode;

use clap::ValueEnum;
use serde::Serialize;
use serde_json::json;

use super::args::{Global, Output, Transport};
use super::{output, render, session, survey};
use crate::config::{Config, Pattern, Sources, default_path};
use crate::model::{Code, Direction, Finding, Findings, NodeGroupName, text};
use crate::report::Report;
use crate::report::explain::{self, Exposure, Party, Question, Verdict};

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// A node group's name; or `all` or a glob, for a line on each
    node_group: String,

    /// Only this TCP or UDP port
    #[arg(long, value_name = "N")]
    port: Option<u16>,

    /// Only this protocol of the port
    #[arg(long, requires = "port")]
    protocol: Option<Transport>,

    /// Only this other end: an address, a network, a security group's id, a node group,
    /// `eks/control-plane` or `internet`
    #[arg(long, value_name = "PEER", value_parser = Party::parse)]
    peer: Option<Party>,

    /// Answer for the state after the plan
    #[arg(long)]
    after: bool,

    /// Exit with 1 unless every answer on ingress is this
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
    node_groups: Vec<Exposure>,
    warnings: &'a [Finding],
    errors: &'a [Finding],
}

pub async fn run(global: &Global, args: &Args) -> ExitCode {
    let (config, report) = match load(global, args) {
        Ok(loaded) => survey::read(global, loaded).await,
        Err(code) => return code,
    };
    let name = args.node_group.trim();
    let known: BTreeSet<_> = report
        .clusters()
        .filter_map(|it| it.state.as_ref())
        .flat_map(|it| it.tallies.keys())
        .map(NodeGroupName::as_str)
        .collect();
    let pools = Pattern::new(if name.eq_ignore_ascii_case("all") { "*" } else { name }, None);
    let question = &Question {
        port: args.port,
        protocol: args.protocol.map(Into::into),
        peer: args.peer.clone(),
    };
    let node_groups =
        explain::exposures(&config, &report, &pools, question, args.after, jiff::Timestamp::now());
    let mut findings = bearing_on_the_answer(&report, args);
    findings.errors.extend(node_groups.is_empty().then(|| unknown(name, &known, &report)));
    if let Some(Party::Pool(peer)) = &args.peer
        && !known.contains(peer.as_str())
    {
        findings.errors.push(unknown(peer.as_str(), &known, &report));
    }
    findings.errors.extend(
        args.expect.map(|it| unexpected(it, &node_groups, pools.is_glob())).unwrap_or_default(),
    );
    let code = output::exit_code(findings.is_ok());
    if global.output == Output::Json {
        let Findings { warnings, errors, .. } = &findings;
        return output::print_json(&Explanation { question, node_groups, warnings, errors }, code);
    }
    let text = if pools.is_glob() {
        draw::fleet(&node_groups, question)
    } else {
        node_groups.iter().map(|it| draw::exposure(it, question)).collect::<Vec<_>>().join("\n")
    };
    let code = output::print(&text, code);
    output::note(&render::findings(&findings, None));
    code
}

/// With `--cluster` and no configuration, it looks at every kind of pool in those clusters.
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

/// The answer is about what is in AWS, so what is wrong with some rule does not spoil it. What
/// could not be read does.
fn bearing_on_the_answer(report: &Report, args: &Args) -> Findings {
    let Findings { held, mut warnings, mut errors } = report.findings.clone();
    errors.retain(|it| it.code != Code::UnknownNodeGroup);
    warnings.retain(|it| it.code == Code::ConfigWarning);
    // What is held is no part of the state after the plan.
    warnings.extend(held.into_iter().filter(|_| args.after));
    Findings { held: Vec::new(), warnings, errors }
}

/// One error for each cluster.
fn unexpected(expected: Expected, all: &[Exposure], is_of_many: bool) -> Vec<Finding> {
    let (verdict, word) =
        if expected == Expected::Yes { (Verdict::Yes, "yes") } else { (Verdict::No, "no") };
    let differs = |it: &&Exposure| {
        it.answers.iter().any(|it| it.direction == Direction::Ingress && it.verdict != verdict)
    };
    let differing: Vec<_> = all.iter().filter(differs).collect();
    let finding = |all: &[&Exposure]| {
        let names = all.iter().map(|it| &it.name);
        let message =
            format!("the answer is not `{word}` for {}", text::list(names.clone(), usize::MAX));
        let Exposure { account, region, cluster, name, .. } = all[0];
        let is_met_in_part = all[0]
            .answers
            .iter()
            .any(|it| it.direction == Direction::Ingress && it.verdict == verdict);
        let fix = match expected {
            Expected::Yes if is_met_in_part => {
                "a port stands for TCP and UDP: choose one with `--protocol`".into()
            }
            _ if is_of_many => format!("ask the same of `{name}` alone, to see its rules"),
            _ => format!("every answer on ingress must be a plain `{word}`"),
        };
        let finding = Finding::new(Code::UnexpectedAnswer, message).of(names).fix(fix);
        Finding {
            account: Some(account.clone()),
            region: Some(region.clone()),
            cluster: Some(cluster.clone()),
            ..finding
        }
    };
    differing.chunk_by(|a, b| a.place() == b.place()).map(finding).collect()
}

fn unknown(name: &str, known: &BTreeSet<&str>, report: &Report) -> Finding {
    let fix = match text::meant(name, known.iter().copied()) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None if known.is_empty() => "check `clusters`, the account and the region".into(),
        None => format!("there are {}", text::list(known, 8)),
    };
    let clusters =
        text::count(report.clusters().filter(|it| it.state.is_some()).count(), "cluster");
    let message = format!("no node group is named `{name}` in the {clusters} that could be read");
    Finding::new(Code::UnknownNodeGroup, message).fix(fix)
}
