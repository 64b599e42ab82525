//! `doctor`: whether this configuration can work here.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anstyle::Style;

use super::args::{Global, Output};
use super::iam_policy::{self, Needs};
use super::render::table::{self, Row, paragraph};
use super::render::{self, BOLD, DIM, GREEN, RED, YELLOW};
use super::{output, session, status};
use crate::doctor::{Check, CheckResult, Diagnosis, Doctor};
use crate::model::text::count;
use crate::reconcile::{Fleet, Options};

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    needs: Needs,
}

pub async fn run(global: &Global, Args { needs }: &Args) -> ExitCode {
    let (config, warnings) = match session::load(global) {
        Ok(loaded) => loaded,
        Err(code) => return code,
    };
    let (fleet, options) =
        (Fleet::new(None), Options { dry_run: true, survey: true, ..global.options() });
    let mut survey = session::pass_over(&fleet, &config, &options).await;
    survey.findings.extend(warnings);
    let policy = iam_policy::whole(&config, needs);
    let doctor = Doctor {
        fleet: &fleet,
        config: &config,
        options: &options,
        policy: &policy,
        queue: needs.events_queue.as_ref(),
        new_owner: needs.to.as_ref(),
        makes_grants: needs.grant,
    };
    let diagnosis = match doctor.examine(&survey).await {
        Ok(diagnosis) => diagnosis,
        Err(findings) => return session::fail(global, findings),
    };
    let code = output::exit_code(diagnosis.ok);
    if global.output == Output::Json {
        output::print_json(&diagnosis, code)
    } else {
        output::print(&draw(&diagnosis), code)
    }
}

fn draw(diagnosis: &Diagnosis) -> String {
    let Diagnosis { identity, checks, findings, .. } = diagnosis;
    let mut out = String::new();
    paragraph(&mut out, BOLD, 0, &format!("Signed in as {identity}"));
    out.push('\n');
    for checks in checks.chunk_by(|a, b| (&a.account, &a.region) == (&b.account, &b.region)) {
        if let (Some(account), Some(region)) = (&checks[0].account, &checks[0].region) {
            paragraph(&mut out, BOLD, 0, &format!("Calls in {account} {region}"));
        }
        table::all(&mut out, &rows(checks));
    }
    for cluster in &diagnosis.clusters {
        status::draw::cluster(&mut out, cluster);
    }
    paragraph(&mut out, BOLD, 0, "What this cannot prove");
    for text in diagnosis.unproven {
        paragraph(&mut out, DIM, 2, &format!("- {text}"));
    }
    out.push('\n');
    out += &render::findings(findings, None);

    let with = |verdict| checks.iter().filter(|it| it.result == verdict).count();
    let verdict = if diagnosis.ok { "Ready" } else { "Not ready" };
    let tally = format!(
        "{} passed, {} failed, {} not tried",
        count(with(CheckResult::Ok), "check"),
        with(CheckResult::Failed),
        with(CheckResult::NotTried)
    );
    paragraph(
        &mut out,
        BOLD,
        0,
        &format!("{verdict}: {tally}.{} Nothing was changed.", render::tallies(findings)),
    );
    out
}

fn first_of(resources: &[&String]) -> String {
    match resources.len() {
        1 => resources[0].clone(),
        all => format!("{} and {} more", resources[0], all - 1),
    }
}

/// A line for each action and result. An action that passed somewhere needs no line for the rest.
fn rows(checks: &[Check]) -> Vec<Row> {
    let mut resources = BTreeMap::<_, Vec<_>>::new();
    for check in checks {
        let place = checks.iter().position(|it| it.action == check.action);
        resources.entry((check.result, place, check.action)).or_default().push(&check.resource);
    }
    let was_tried =
        |action| checks.iter().any(|it| it.action == action && it.result != CheckResult::NotTried);
    resources
        .retain(|&(result, _, action), _| result != CheckResult::NotTried || !was_tried(action));
    let row = |((result, _, action), mut resources): ((CheckResult, _, &str), Vec<&String>)| {
        resources.dedup();
        let result = match result {
            CheckResult::Ok => (GREEN, "ok".into()),
            CheckResult::NotTried => (YELLOW, "not tried".into()),
            CheckResult::Failed => (RED, "FAILED".into()),
        };
        vec![result, (Style::new(), action.into()), (DIM, first_of(&resources))]
    };
    resources.into_iter().map(row).collect()
}
