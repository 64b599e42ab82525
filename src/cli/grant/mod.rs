//! `nodegate grant`: opens a rule for a limited time, or closes one early.

mod args;
mod description;
mod refusals;

use std::ops::ControlFlow::{self, Break, Continue};
use std::process::ExitCode;

pub use args::Args;

use super::args::{Global, Output};
use super::confirm::Confirmation;
use super::render::Tense;
use super::{output, session};
use crate::config::{Config, Pattern, Patterns, Rule};
use crate::model::{Code, Finding, Findings, GrantNote};
use crate::plan::planners::Grant;
use crate::reconcile::{Fleet, Options};
use crate::report::Report;

/// What is needed both to open a grant and to end one.
struct Command<'a> {
    global: &'a Global,
    args: &'a Args,
    fleet: Fleet,
    /// The configuration's warnings.
    warnings: Findings,
    /// Who runs the command.
    caller: String,
}

pub async fn run(global: &Global, args: &Args) -> ExitCode {
    let loaded = args.confirmation.check(global, "grant").and_then(|()| session::load(global));
    let (config, warnings) = match loaded {
        Ok(loaded) => loaded,
        Err(code) => return code,
    };
    let reason = args.reason.as_deref().and_then(description::reason);
    let rule = match args.rule(&config) {
        Ok(rule) => rule,
        Err(error) => return session::fail(global, Findings::error(*error)),
    };
    let fleet = Fleet::new(None);
    let caller = match fleet.session(&config).await {
        Ok(session) => description::caller(session.arn()),
        Err(stopped) => return session::fail(global, stopped.into()),
    };
    let command = Command { global, args, fleet, warnings, caller };
    match (rule, reason) {
        (Some(rule), _) if args.end => command.end(&config, Grant::End(rule.into())).await,
        (Some(rule), reason) => command.open(config, rule, reason.as_deref()).await,
        (None, Some(reason)) => command.end(&config, Grant::EndByReason(reason)).await,
        (None, None) => {
            let fix = "give its `--reason`, or the flags that opened it";
            let error = args::usage_error("`--end` does not say which grant", fix);
            session::fail(global, Findings::error(*error))
        }
    }
}

impl Command<'_> {
    async fn open(&self, config: Config, rule: Rule, reason: Option<&str>) -> ExitCode {
        let note = GrantNote { reason, caller: Some(&self.caller) };
        let grant = &Rule { description: Some(note.to_string().into()), ..rule };
        let config = &config.with_only_rule(grant.clone());
        let (mut plan, options) = self.plan_opening(config, grant).await;
        let refusal = self.refusal(&plan, grant);
        // If anything is refused or held in one cluster, write to none, so that the grant is never
        // half open.
        if refusal.is_some() || !plan.findings.held.is_empty() {
            plan.drop_changes();
        }
        if let Some(refusal) = refusal {
            plan.findings.errors.retain(|error| error.code != refusal.code);
            plan.findings.errors.push(refusal);
        }
        if let Break(code) = self.confirm(&plan) {
            return code;
        }

        let mut report = self.pass(config, &options, Tense::Done).await;
        let too_late = refusals::already_expired(grant);
        let is_open = too_late.is_none() && report.changed();
        report.findings.errors.extend(too_late);
        let code = self.show(&report, Tense::Done);
        if is_open && let Some(end) = grant.expires {
            let reminder = format!(
                "The grant ends at {end}. A daemon or a scheduled pass must run to close it.\n"
            );
            if self.global.output == Output::Text {
                return output::print(&reminder, code);
            }
            output::note(&reminder);
        }
        code
    }

    /// Plans the grant, and returns the options to apply it with. If it matches only one of several
    /// clusters, it is planned again for that cluster alone. The other clusters then cannot hold it
    /// up, or start to match before it is written.
    async fn plan_opening(&self, config: &Config, grant: &Rule) -> (Report, Options) {
        let mut options = self.options(Grant::Open);
        let plan = self.pass(config, &options, Tense::Planned).await;
        if !self.global.cluster.is_empty() || refusals::several_clusters(&plan, grant).is_some() {
            return (plan, options);
        }
        let [(_, cluster)] = refusals::matched_clusters(&plan, grant)[..] else {
            return (plan, options);
        };
        options.clusters = Patterns(vec![Pattern::new(cluster.name.as_str(), None)]);
        if plan.clusters().count() == 1 {
            return (plan, options);
        }
        (self.pass(config, &options, Tense::Planned).await, options)
    }

    fn refusal(&self, plan: &Report, grant: &Rule) -> Option<Finding> {
        let several_clusters = || {
            if self.global.cluster.is_empty() {
                refusals::several_clusters(plan, grant)
            } else {
                None
            }
        };
        refusals::already_expired(grant)
            .or_else(several_clusters)
            .or_else(|| refusals::unknown_cluster(plan, &self.global.options().clusters))
            .or_else(|| refusals::unknown_node_group(plan, grant))
            .or_else(|| refusals::opens_nothing(plan, grant))
    }

    async fn end(&self, config: &Config, planner: Grant) -> ExitCode {
        let options = self.options(planner.clone());
        let mut plan = self.pass(config, &options, Tense::Planned).await;
        // A name that matches nothing is an error, but the grants that the other names match are
        // still ended.
        let typo = match &planner {
            Grant::End(grant) if plan.changed() => refusals::unknown_node_group(&plan, grant)
                .or_else(|| refusals::unknown_security_group(&plan, grant))
                .or_else(|| refusals::port_or_peer_that_ends_nothing(&plan, grant)),
            _ => None,
        };
        plan.findings.errors.extend(typo.clone());
        if !plan.changed() && plan.findings.is_ok() {
            plan.findings.errors.push(nothing_to_end(config, &planner));
        }
        if let Break(code) = self.confirm(&plan) {
            return code;
        }
        let grant_reason =
            if let Grant::EndByReason(reason) = &planner { Some(reason) } else { None };
        tracing::info!(ended_by = self.caller, grant_reason, "ending grants before their time");
        let mut report = self.pass(config, &options, Tense::Done).await;
        report.findings.errors.extend(typo);
        self.show(&report, Tense::Done)
    }

    fn options(&self, planner: Grant) -> Options {
        Options { intent: self.args.approval.intent(planner), ..self.global.options() }
    }

    async fn pass(&self, config: &Config, options: &Options, tense: Tense) -> Report {
        let options = Options { dry_run: tense == Tense::Planned, ..options.clone() };
        let mut report = session::pass_over(&self.fleet, config, &options).await;
        report.findings.extend(self.warnings.clone());
        self.args.approval.warn_of_unused_ids(&mut report);
        report
    }

    /// Shows the plan and asks, where that is needed. Returns `Continue` to apply the plan, or else
    /// the exit code.
    fn confirm(&self, plan: &Report) -> ControlFlow<ExitCode> {
        if self.args.confirmation.dry_run || !plan.changed() {
            return Break(self.show(plan, Tense::Planned));
        }
        if self.args.confirmation.asks() {
            self.show(plan, Tense::Planned);
            if !Confirmation::ask("") {
                return Break(ExitCode::FAILURE);
            }
        }
        Continue(())
    }

    fn show(&self, report: &Report, tense: Tense) -> ExitCode {
        let code = output::exit_code(report.findings.is_ok());
        session::show(self.global, report, tense, &self.args.command(), code)
    }
}

fn nothing_to_end(config: &Config, planner: &Grant) -> Finding {
    let which = match planner {
        Grant::EndByReason(reason) => format!("with the reason `{reason}`"),
        _ => "for these flags".into(),
    };
    let message = format!("owner `{}` has no open grant {which}", config.owner);
    Finding::new(Code::NoMatch, message).fix("`nodegate status` lists the grants")
}
