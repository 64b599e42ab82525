//! `explain`: what can reach a node group's nodes, what they can reach, and because of which rule.

mod draw;

use std::collections::BTreeSet;
use std::process::ExitCode;

use jiff::Timestamp;
use serde::Serialize;

use super::args::{Global, Output};
use super::{output, render, survey};
use crate::model::{Code, Finding, Findings, NodeGroupName, text};
use crate::report::Report;
use crate::report::explain::{self, Exposure, Party, Question};

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// The node group's name; each selected cluster that has one of this name is explained
    node_group: String,
    /// Only this TCP or UDP port
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Only this other end: an address, a network or a security group's id
    #[arg(long, value_name = "ADDRESS", value_parser = Party::parse)]
    peer: Option<Party>,
}

#[derive(Serialize)]
struct Explanation<'a> {
    question: &'a Question,
    node_groups: Vec<Exposure>,
    warnings: &'a [Finding],
    errors: &'a [Finding],
}

pub async fn run(global: &Global, args: &Args) -> ExitCode {
    let (config, report) = match survey::read(global).await {
        Ok(read) => read,
        Err(code) => return code,
    };
    let name = NodeGroupName::new(args.node_group.trim());
    let question = &Question { port: args.port, peer: args.peer.clone() };
    let node_groups = explain::exposures(&config, &report, &name, question, Timestamp::now());

    let mut findings = bearing_on_the_answer(&report);
    if node_groups.is_empty() {
        findings.errors.push(unknown(&name, &report));
    }
    let code = output::exit_code(findings.is_ok());
    if global.output == Output::Json {
        let Findings { warnings, errors, .. } = &findings;
        return output::print_json(&Explanation { question, node_groups, warnings, errors }, code);
    }
    let texts: Vec<_> = node_groups.iter().map(|it| draw::exposure(it, question)).collect();
    let code = output::print(&texts.join("\n"), code);
    output::note(&render::findings(&findings, None));
    code
}

/// The answer is about what is in AWS, so what is wrong with some rule does not spoil it. What
/// could not be read does.
fn bearing_on_the_answer(report: &Report) -> Findings {
    let Findings { mut warnings, mut errors, .. } = report.findings.clone();
    warnings.retain(|it| it.code == Code::ConfigWarning);
    errors.retain(|it| it.code != Code::UnknownNodeGroup);
    Findings { held: Vec::new(), warnings, errors }
}

fn unknown(name: &NodeGroupName, report: &Report) -> Finding {
    let states: Vec<_> = report.clusters().filter_map(|cluster| cluster.state.as_ref()).collect();
    let known: BTreeSet<_> =
        states.iter().flat_map(|state| state.tallies.keys()).map(NodeGroupName::as_str).collect();
    let fix = match text::meant(name.as_str(), known.iter().copied()) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None if known.is_empty() => "check `clusters`, the account and the region".into(),
        None => format!("there are {}", text::list(&known, 8)),
    };
    let clusters = text::count(states.len(), "cluster");
    let message = format!("no node group is named `{name}` in the {clusters} that could be read");
    Finding::new(Code::UnknownNodeGroup, message).fix(fix)
}
