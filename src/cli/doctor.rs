//! `nodegate doctor`: tests whether the configuration can work with the current credentials.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anstyle::Style;

use super::args::{Global, Output};
use super::iam_policy::{self, IntendedUse};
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
    intended: IntendedUse,
}

pub async fn run(global: &Global, Args { intended }: &Args) -> ExitCode {
    let (config, warnings) = match session::load(global) {
        Ok(loaded) => loaded,
        Err(code) => return code,
    };
    let (fleet, options) =
        (Fleet::new(None), Options { dry_run: true, survey: true, ..global.options() });
    let mut report = session::pass_over(&fleet, &config, &options).await;
    report.findings.extend(warnings);
    let policy = iam_policy::for_both_sides(&config, intended);
    let doctor = Doctor {
        fleet: &fleet,
        config: &config,
        options: &options,
        policy: &policy,
        queue: intended.events_queue.as_ref(),
        new_owner: intended.to.as_ref(),
        makes_grants: intended.grant,
    };
    let diagnosis = match doctor.examine(&report).await {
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

    let number_of = |verdict| checks.iter().filter(|check| check.result == verdict).count();
    let verdict = if diagnosis.ok { "Ready" } else { "Not ready" };
    let tally = format!(
        "{} passed, {} failed, {} not tried",
        count(number_of(CheckResult::Ok), "check"),
        number_of(CheckResult::Failed),
        number_of(CheckResult::NotTried)
    );
    paragraph(
        &mut out,
        BOLD,
        0,
        &format!("{verdict}: {tally}.{} Nothing was changed.", render::finding_counts(findings)),
    );
    out
}

fn first_and_count(resources: &[&String]) -> String {
    match resources.len() {
        1 => resources[0].clone(),
        all => format!("{} and {} more", resources[0], all - 1),
    }
}

/// One row for each action and result. An action that was tried on some resource gets no "not
/// tried" row for the others.
fn rows(checks: &[Check]) -> Vec<Row> {
    let mut resources = BTreeMap::<_, Vec<_>>::new();
    for check in checks {
        let position = checks.iter().position(|other| other.action == check.action);
        resources.entry((check.result, position, check.action)).or_default().push(&check.resource);
    }
    let was_tried = |action| {
        checks.iter().any(|check| check.action == action && check.result != CheckResult::NotTried)
    };
    resources
        .retain(|&(result, _, action), _| result != CheckResult::NotTried || !was_tried(action));
    let row = |((result, _, action), mut resources): ((CheckResult, _, &str), Vec<&String>)| {
        resources.dedup();
        let result = match result {
            CheckResult::Ok => (GREEN, "ok".into()),
            CheckResult::NotTried => (YELLOW, "not tried".into()),
            CheckResult::Failed => (RED, "FAILED".into()),
        };
        vec![result, (Style::new(), action.into()), (DIM, first_and_count(&resources))]
    };
    resources.into_iter().map(row).collect()
}
