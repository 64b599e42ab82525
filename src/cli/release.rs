//! `nodegate release`: removes this owner's rules, stops managing them, or hands them over.

use std::process::ExitCode;

use super::approval::Approval;
use super::args::{Global, Output};
use super::confirm::Confirmation;
use super::render::{self, Tense};
use super::{output, session};
use crate::model::{Code, Finding, Findings, Owner};
use crate::plan::planners::{Disposal, Release};
use crate::reconcile::{Fleet, Options};

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// Release only stranded rules, which are on security groups that nodegate no longer manages,
    /// and extra copies of rules that no node needs
    #[arg(long)]
    stranded: bool,
    /// Leave the rules in place, delete only this owner's claims on them, and print their ids.
    /// Grants and expiring rules then never close
    #[arg(long)]
    keep_rules: bool,
    /// Hand the rules over to this owner instead of removing them
    #[arg(long, value_name = "OWNER", conflicts_with_all = ["stranded", "keep_rules"], value_parser = super::args::owner)]
    to: Option<Owner>,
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
    if args.to.as_ref() == Some(&config.owner) {
        let finding = Finding::new(
            Code::Usage,
            format!("`{}` is this configuration's owner already", config.owner),
        );
        return session::fail(
            global,
            Findings::error(finding.fix("run `release --to` with the old owner's configuration")),
        );
    }
    let options = |dry_run, agreed| {
        let release = Release { only_stranded: args.stranded, disposal: args.disposal(), agreed };
        Options { dry_run, intent: args.approval.intent(release), ..global.options() }
    };
    let command = args.command();

    let fleet = Fleet::new(None);
    let pass = async |options: Options| {
        let mut report = session::pass_over(&fleet, &config, &options).await;
        // With the wrong region or a misspelt name, "no changes" would read as "nothing is left".
        if !args.stranded && !report.changed() && !report.has_a_selected_cluster() {
            let error = session::no_cluster_matches(&report);
            report.findings.errors.extend(error);
        }
        report
    };
    let mut agreed = None;
    let mut plan = None;
    if args.to.is_some() || confirmation.asks() {
        plan = Some(pass(options(true, None)).await);
    }
    // A problem in one cluster stops the hand-over in all of them, so that the rules are never
    // split between two owners.
    if args.to.is_some()
        && let Some(plan) = &mut plan
        && !plan.findings.is_ok()
    {
        plan.drop_changes();
        return session::show(global, plan, Tense::Planned, &command, ExitCode::FAILURE);
    }
    if confirmation.asks()
        && let Some(plan) = plan
    {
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
        let caution =
            format!("A daemon that still runs as `{}` will put its rules back.\n", config.owner);
        if !Confirmation::ask(if args.stranded { "" } else { &caution }) {
            return ExitCode::FAILURE;
        }
        // The real pass may touch only the rules that were shown. That includes the held ones, so
        // that the guards judge the same set of rules again.
        let held = plan
            .findings
            .held
            .iter()
            .flat_map(|hold| &hold.permissions)
            .filter_map(|rule| rule.rule_id.clone());
        agreed = Some(
            plan.changes()
                .filter_map(|change| change.rule.as_ref()?.rule_id.clone())
                .chain(held)
                .collect(),
        );
    }

    let mut report = pass(options(confirmation.dry_run, agreed)).await;
    report.findings.extend(warnings);
    args.approval.warn_of_unused_ids(&mut report);
    let tense = if confirmation.dry_run { Tense::Planned } else { Tense::Done };
    let code =
        session::show(global, &report, tense, &command, output::exit_code(report.findings.is_ok()));
    if args.keep_rules && global.output == Output::Text {
        return output::print(&render::rule_ids(&report), code);
    }
    code
}

impl Args {
    fn disposal(&self) -> Disposal {
        match &self.to {
            Some(owner) => Disposal::HandTo(owner.clone()),
            None if self.keep_rules => Disposal::Keep,
            None => Disposal::Remove,
        }
    }

    fn command(&self) -> String {
        let flags = [(self.stranded, " --stranded"), (self.keep_rules, " --keep-rules")];
        let flags: String =
            flags.iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| *flag).collect();
        let to = self.to.as_ref().map(|owner| format!(" --to {owner}")).unwrap_or_default();
        format!("release{flags}{to}")
    }
}
