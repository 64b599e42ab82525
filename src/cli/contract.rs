//! `contract`: whether EC2 behaves as nodegate assumes.

use std::process::ExitCode;

use anstyle::Style;
use tokio::signal::unix::{SignalKind, signal};

use super::args::{Global, Output};
use super::confirm::Confirmation;
use super::render::table::{self, Row, paragraph};
use super::render::{self, BOLD, DIM, GREEN, RED, YELLOW};
use super::{output, session};
use crate::aws::Aws;
use crate::contract::{self, Observation, Results, Tried};
use crate::model::{Code, Finding, Findings, Target, VpcId};

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// The VPC for the two scratch groups, in the account and region that you are signed in to
    #[arg(long, value_name = "ID", value_parser = vpc_id)]
    vpc: VpcId,
    #[command(flatten)]
    confirmation: Confirmation,
}

fn vpc_id(text: &str) -> Result<VpcId, &'static str> {
    let digits = text
        .strip_prefix("vpc-")
        .filter(|it| !it.is_empty() && it.bytes().all(|it| it.is_ascii_hexdigit()));
    digits.map(|_| VpcId::new(text)).ok_or("a VPC's id is `vpc-` and hex digits")
}

pub async fn run(global: &Global, args: &Args) -> ExitCode {
    match results(global, args).await {
        Ok(results) if global.output == Output::Json => {
            output::print_json(&results, output::exit_code(results.ok))
        }
        Ok(results) => output::print(&draw(&results), output::exit_code(results.ok)),
        Err(code) => code,
    }
}

async fn results(global: &Global, Args { vpc, confirmation }: &Args) -> Result<Results, ExitCode> {
    let fail = |finding| session::fail(global, Findings::error(finding));
    confirmation.check(global, "contract")?;
    if confirmation.dry_run {
        return Ok(Results { ok: true, ..Results::untried() });
    }
    let aws = Aws::new(None);
    let session =
        aws.session(None, None).await.map_err(|stopped| session::fail(global, stopped.findings))?;
    let target = Target {
        account: session.account().clone(),
        region: session.region().clone(),
        units: Vec::new(),
    };
    let caution = format!(
        "This makes two security groups in {vpc} ({target}), edits their rules, and deletes them.\nIt touches nothing else.\n"
    );
    if confirmation.asks() && !Confirmation::ask(&caution) {
        return Err(ExitCode::FAILURE);
    }
    // From here on, a signal must leave time to remove the groups.
    let listen = |kind| {
        signal(kind).map_err(|error| {
            fail(Finding::new(Code::Usage, format!("cannot handle signals: {error}")))
        })
    };
    let (mut interrupt, mut terminate) =
        (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let stop = async {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    Ok(contract::run(&*session.regional(&target, None).await, vpc, stop).await)
}

fn draw(results: &Results) -> String {
    let Results { version, assumptions, findings, .. } = results;
    let mut out = String::new();
    paragraph(&mut out, BOLD, 0, &format!("What nodegate {version} assumes of EC2"));
    table::all(&mut out, &assumptions.iter().flat_map(rows).collect::<Vec<_>>());
    out += &render::findings(findings, None);
    let with =
        |is: fn(&Observation) -> bool| assumptions.iter().filter(|it| is(&it.observation)).count();
    let tally = format!(
        "{} hold, {} differ, {} not tried.",
        with(|it| matches!(it, Observation::Holds)),
        with(|it| matches!(it, Observation::Differs(_))),
        with(|it| matches!(it, Observation::NotTried(_)))
    );
    paragraph(&mut out, BOLD, 0, &tally);
    out
}

fn rows(Tried { name, assumption, observation }: &Tried) -> Vec<Row> {
    let (style, word, seen) = match observation {
        Observation::Holds => (GREEN, "holds", ""),
        Observation::Differs(seen) => (RED, "DIFFERS", seen.as_str()),
        Observation::NotTried(cause) => (YELLOW, "not tried", cause.as_str()),
    };
    let mut rows = vec![vec![
        (style, word.into()),
        (DIM, (*name).into()),
        (Style::new(), (*assumption).into()),
    ]];
    if !seen.is_empty() {
        rows.push(vec![(DIM, String::new()), (DIM, String::new()), (style, seen.into())]);
    }
    rows
}
