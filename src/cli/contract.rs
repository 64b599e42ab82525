//! `contract`: whether EC2 behaves as nodegate assumes.

use std::process::ExitCode;

use anstyle::Style;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::args::{Global, Output};
use super::confirm::Confirmation;
use super::render::table::{self, Row, paragraph};
use super::render::{self, BOLD, DIM, GREEN, RED, YELLOW};
use super::{output, session};
use crate::aws::Aws;
use crate::contract::{AssumptionResult, Observation, Results, Scratch};
use crate::model::{Code, Finding, Findings, Target, VpcId};

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// The VPC for the scratch groups, in the account and region that you are signed in to
    #[arg(long, value_name = "ID", value_parser = vpc_id)]
    vpc: VpcId,
    #[command(flatten)]
    confirmation: Confirmation,
}

fn vpc_id(text: &str) -> Result<VpcId, &'static str> {
    let digits = text.strip_prefix("vpc-").unwrap_or_default();
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err("a VPC's id is `vpc-` and hex digits");
    }
    Ok(VpcId::new(text))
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
        "This creates three security groups in {vpc} ({target}), edits their rules, and deletes them.\nIt touches nothing else.\n"
    );
    if confirmation.asks() && !Confirmation::ask(&caution) {
        return Err(ExitCode::FAILURE);
    }
    let signals = Signals::listen().map_err(|error| {
        let finding = Finding::new(Code::Usage, format!("cannot handle signals: {error}"));
        session::fail(global, Findings::error(finding))
    })?;
    let cloud = session.regional(&target, None).await;
    Ok(test_and_clean_up(&Scratch::new(&cloud, &target, vpc), signals).await)
}

/// The first signal stops the tests, and the scratch groups are still deleted. Ctrl-C after that stops the
/// deletion too, and the results then name the groups that may be left.
async fn test_and_clean_up(scratch: &Scratch<'_>, mut signals: Signals) -> Results {
    // After SIGKILL, or once the terminal has gone, this line is the only record of the groups.
    output::note(&format!("The scratch groups are named {}*.\n", scratch.name_prefix));
    let mut results = Results::untried();
    let was_stopped = tokio::select! {
        () = results.test_assumptions(scratch) => false,
        () = signals.any() => true,
    };
    let give_up = async {
        if !was_stopped {
            signals.any().await;
        }
        let leftovers = scratch.leftovers();
        let deleting = if leftovers.is_empty() {
            String::new()
        } else {
            format!(" Deleting the scratch groups first: {}.", leftovers.join(", "))
        };
        output::note(&format!("Stopping.{deleting} Press Ctrl-C to quit without waiting.\n"));
        // Only Ctrl-C counts here. A closing terminal can send SIGHUP twice, and `timeout` SIGTERM.
        signals.interrupt.recv().await;
    };
    tokio::select! {
        biased;
        () = give_up => {}
        () = scratch.delete_all() => {}
    }
    results.finish(scratch)
}

/// The signals that would otherwise end the process before it has deleted the scratch groups.
struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hangup: Signal,
}

impl Signals {
    fn listen() -> std::io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: signal(SignalKind::hangup())?,
        })
    }

    async fn any(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
            _ = self.hangup.recv() => {}
        }
    }
}

fn draw(results: &Results) -> String {
    let Results { version, assumptions, findings, .. } = results;
    let mut out = String::new();
    paragraph(&mut out, BOLD, 0, &format!("What nodegate {version} assumes of EC2"));
    table::all(&mut out, &assumptions.iter().flat_map(rows).collect::<Vec<_>>());
    out += &render::findings(findings, None);
    let (mut hold, mut differ, mut not_tried) = (0, 0, 0);
    for result in assumptions {
        match result.observation {
            Observation::Holds => hold += 1,
            Observation::Differs(_) => differ += 1,
            Observation::NotTried(_) => not_tried += 1,
        }
    }
    let tally = format!("{hold} hold, {differ} differ, {not_tried} not tried.");
    paragraph(&mut out, BOLD, 0, &tally);
    out
}

fn rows(AssumptionResult { name, assumption, observation }: &AssumptionResult) -> Vec<Row> {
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
