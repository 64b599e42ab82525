//! `release`: giving up this owner's rules.

use std::process::ExitCode;

use super::args::{Global, Output};
use super::confirm::Confirmation;
use super::output;
use super::render::{self, Tense};
use super::session::{self, Approval};

use crate::plan::{Goal, Release};
use crate::reconcile::{Fleet, Options};

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// Only the rules on groups that nodegate may no longer write to
    #[arg(long)]
    stranded: bool,
    /// Delete only the claims: the rules stay, and their ids are printed
    #[arg(long)]
    keep_rules: bool,
    #[command(flatten)]
    confirmation: Confirmation,
    #[command(flatten)]
    approval: Approval,
}

pub async fn run(global: &Global, args: &Args) -> ExitCode {
    let Args { confirmation, .. } = args;
    let (config, warnings) =
        match confirmation.check(global, "release").and_then(|()| session::load(global)) {
            Ok(loaded) => loaded,
            Err(code) => return code,
        };
    let options = |dry_run, agreed| {
        let release = Release { only_stranded: args.stranded, keep_rules: args.keep_rules, agreed };
        Options {
            dry_run,
            intent: args.approval.intent(Goal::Release(release)),
            ..global.options()
        }
    };
    let flags = [(args.stranded, " --stranded"), (args.keep_rules, " --keep-rules")];
    let command: String =
        flags.iter().filter(|(set, _)| *set).fold("release".into(), |line, (_, flag)| line + flag);

    let fleet = Fleet::new(None);
    let mut agreed = None;
    if confirmation.asks() {
        let plan = session::pass_over(&fleet, &config, &options(true, None)).await;
        let code = session::show(
            global,
            &plan,
            Tense::Planned,
            &command,
            output::exit_code(plan.findings.is_ok()),
        );
        if !plan.changed() {
            return code;
        }
        if !Confirmation::ask(&format!(
            "A daemon that still runs as `{}` will put its rules back.\n",
            config.owner
        )) {
            return ExitCode::FAILURE;
        }
        // With the held rules left out, the guards would judge another set than the one shown.
        let held = plan
            .findings
            .held
            .iter()
            .flat_map(|hold| &hold.permissions)
            .filter_map(|it| it.rule_id.clone());
        agreed = Some(
            plan.changes().filter_map(|it| it.rule.as_ref()?.rule_id.clone()).chain(held).collect(),
        );
    }

    let mut report =
        session::pass_over(&fleet, &config, &options(confirmation.dry_run, agreed)).await;
    report.findings.extend(warnings);
    args.approval.note_unmatched(&mut report);
    let tense = if confirmation.dry_run { Tense::Planned } else { Tense::Done };
    let code =
        session::show(global, &report, tense, &command, output::exit_code(report.findings.is_ok()));
    if args.keep_rules && global.output == Output::Text {
        return output::print(&render::rule_ids(&report), code);
    }
    code
}
