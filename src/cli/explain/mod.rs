//! `explain`: what can reach a node group's nodes, what they can reach, and because of which rule.

mod answer;
mod draw;
mod exposure;
mod question;

use std::collections::BTreeSet;
use std::process::ExitCode;

use jiff::Timestamp;
use serde::Serialize;

use super::args::{Global, Output};
use super::{output, render, survey};
use crate::model::{Code, Finding, Findings, NodeGroupName, text};
use crate::reconcile::Report;
use exposure::Exposure;
use question::Question;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// The node group's name; each selected cluster that has one of this name is explained
    node_group: String,
    #[command(flatten)]
    question: Question,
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
    let (name, question) = (NodeGroupName::new(args.node_group.trim()), &args.question);
    let now = Timestamp::now();
    let mut node_groups = Vec::new();
    for cluster in report.clusters() {
        if let Some(state) = cluster.state.as_ref().filter(|it| it.tallies.contains_key(&name)) {
            node_groups.push(survey::examine(
                &config,
                &state.snapshot,
                now,
                |situation, desired| {
                    Exposure::of(situation, desired, &cluster.changes, &name, question)
                },
            ));
        }
    }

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
