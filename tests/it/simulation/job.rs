//! What an owner has been told to do, and one pass of it from its start to the check of its report.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use fastrand::Rng;
use futures::StreamExt;
use futures::stream::{self, LocalBoxStream};
use nodegate::config::{Config, Rule, Sources};
use nodegate::model::{
    AccountId, Census, Detail, Finding, GroupId, Owner, Region, Source, Target, TeamName,
};
use nodegate::plan::planners::{Converge, Disposal, Grant, Release};
use nodegate::plan::{Intent, Planner};
use nodegate::reconcile::{self, Context, Elsewhere, Looked, Options, Task};
use nodegate::report::{RegionReport, Report};

use super::checks::{self, Case};
use super::cloud::SimulatedCloud;
use super::declared::Declared;
use super::history::{Command, Faults, Run};
use super::line::Line;
use super::pass::Pass;
use super::stage::Stage;
use super::trace;
use crate::sim::{ACCOUNT, REGION};

/// What an owner's passes leave behind.
#[derive(Default)]
pub struct Results {
    /// Approval ids, with the holds that showed each.
    pub offers: BTreeMap<String, BTreeSet<Finding>>,
    pub last: Option<(Rc<Line>, Report)>,
}

pub struct Job {
    pub owner: Rc<str>,
    pub stage: Rc<RefCell<Stage>>,
    pub declared: Rc<Declared>,
    pub config: Config,
    pub run: Run,
    pub approved: BTreeMap<String, BTreeSet<Finding>>,
    pub rng: RefCell<Rng>,
    pub results: Rc<RefCell<Results>>,
}

pub fn target() -> Target {
    Target { account: AccountId::new(ACCOUNT), region: Region::new(REGION), units: Vec::new() }
}

/// A history has one account and one region.
struct Nowhere;

impl Elsewhere for Nowhere {
    fn census(&self, _: Detail) -> LocalBoxStream<'_, Census> {
        stream::iter([Census { targets: [target()].into(), ..Census::default() }]).boxed_local()
    }
}

fn parse(declared: &Declared) -> Option<Config> {
    let (mut config, _) = Sources::from_text("nodegate.json", &declared.to_text()).parse().ok()?;
    for (name, team) in &declared.teams {
        config.set_team_files(TeamName::new(name)?, &Ok(Sources::from_text(name, &team.file())));
    }
    Some(config)
}

/// The configuration with a grant as its one rule.
fn as_grant(declared: &Declared) -> Option<Config> {
    let config = parse(declared)?;
    let rule = Rule {
        source: Source::Grants,
        ..config.rules.iter().find(|it| &*it.name == "grant")?.clone()
    };
    Some(config.with_only_rule(rule))
}

impl Job {
    /// `None` if the configuration is not valid.
    pub fn new(
        stage: Rc<RefCell<Stage>>,
        declared: &Declared,
        run: &Run,
        results: &Rc<RefCell<Results>>,
    ) -> Option<Self> {
        let mut declared = declared.clone();
        let config = if let Command::Grant(grant) = &run.command {
            let grant = if grant.expires.is_some() {
                grant.clone()
            } else {
                grant.starting_at(stage.borrow().clock)
            };
            declared.rules = [("grant".into(), grant)].into();
            as_grant(&declared)
        } else {
            parse(&declared)
        };
        if config.is_none() {
            stage.borrow_mut().reach("a configuration is refused");
        }
        Some(Self {
            owner: declared.owner.as_str().into(),
            stage,
            config: config?,
            declared: Rc::new(declared),
            run: run.clone(),
            approved: if run.approves { results.borrow().offers.clone() } else { BTreeMap::new() },
            rng: RefCell::new(Rng::with_seed(run.dice.unwrap_or(0))),
            results: Rc::clone(results),
        })
    }

    pub fn options(&self) -> Options {
        let command = &self.run.command;
        let planner: Arc<dyn Planner> = match command {
            Command::Converge | Command::Plan | Command::Status | Command::Expire => {
                Arc::new(Converge::default())
            }
            Command::LastGood => Arc::new(Converge { is_outdated: true }),

            Command::Release => Arc::new(Release::default()),
            Command::ReleaseStranded => {
                Arc::new(Release { only_stranded: true, ..Release::default() })
            }
            Command::ReleaseTo(owner) => Arc::new(Release {
                disposal: Disposal::HandTo(Owner::new(owner)),
                ..Release::default()
            }),
            Command::Grant(_) => Arc::new(Grant::Open),
            Command::EndReason(reason) => Arc::new(Grant::EndByReason(reason.clone())),
            Command::EndGrant(grant) => {
                let declared = Declared {
                    rules: [("grant".into(), grant.clone())].into(),
                    ..(*self.declared).clone()
                };
                let mut config = as_grant(&declared).expect("a grant that was opened is valid");
                Arc::new(Grant::End(config.rules.remove(0).into()))
            }
        };
        Options {
            dry_run: matches!(command, Command::Plan | Command::Status),
            survey: *command == Command::Status,
            intent: Intent {
                planner,
                approve: self.approved.keys().cloned().collect(),
                force: self.run.force,
            },
            ..Options::default()
        }
    }

    /// A daemon's passes come and go through an outage, so half of them meet only the passing faults.
    fn faults(&self) -> Faults {
        let faults = self.run.faults.clone().unwrap_or_default();
        if self.run.daemon_turns.is_some() && self.rng.borrow_mut().bool() {
            return Faults {
                outage: None,
                short_rules: false,
                stale_start: None,
                lag: None,
                ..faults
            };
        }
        faults
    }

    pub async fn pass(&self, context: Context<'_>) -> RegionReport {
        let work = async |run: &reconcile::Run<'_, SimulatedCloud>| {
            let report = if self.run.daemon_turns.is_some() {
                Box::pin(run.pass()).await
            } else {
                Box::pin(run.once()).await
            };
            (report.clone(), report)
        };
        self.checked(&self.run.command, context, work).await
    }

    pub async fn look_for_expiries(
        &self,
        groups: Option<&[GroupId]>,
        task: Option<&Task>,
        context: Context<'_>,
    ) -> Looked {
        let work = async |run: &reconcile::Run<'_, SimulatedCloud>| {
            let looked = Box::pin(run.look_for_expiries(groups, task)).await;
            let mut report = RegionReport::new(run.target, Vec::new(), Vec::new());
            report.expiries.extend(looked.report.clone());
            (looked, report)
        };
        self.checked(&Command::Expire, context, work).await
    }

    /// Does some work on a line of its own, and checks the report that it gives.
    async fn checked<T>(
        &self,
        command: &Command,
        context: Context<'_>,
        work: impl AsyncFnOnce(&reconcile::Run<'_, SimulatedCloud>) -> (T, RegionReport),
    ) -> T {
        let options = &self.options();
        let pass = {
            let stage = &mut *self.stage.borrow_mut();
            stage.log(|| {
                format!("{}: STARTS {command:?}, approving {:?}", self.owner, self.approved.keys())
            });
            Pass {
                declared: Rc::clone(&self.declared),
                command: command.clone(),
                force: self.run.force,
                approved: self.approved.values().flatten().cloned().collect(),
                is_a_daemons: self.run.daemon_turns.is_some(),
                started: stage.aws.version(),
                started_at: stage.clock,
                shown: Vec::new(),
                was_lied_to: false,
                has_had_a_failure: false,
                unread: BTreeSet::new(),
                writes: Vec::new(),
            }
        };
        let (faults, rng) = (self.faults(), self.rng.borrow_mut().fork());
        let line = Rc::new(Line::new(&self.stage, pass, faults, rng));
        let (cloud, config, target) =
            (&SimulatedCloud::new(Rc::clone(&line)), &self.config, &target());
        let run = reconcile::Run {
            cloud,
            for_expiries: cloud,
            kubernetes: cloud,
            config,
            target,
            options,
            context,
            elsewhere: &Nowhere,
        };
        let (result, region) = work(&run).await;
        self.finish(line, reconcile::assemble(config, options, vec![region], true));
        result
    }

    fn finish(&self, line: Rc<Line>, report: Report) {
        let (stage, results) = (&mut *self.stage.borrow_mut(), &mut *self.results.borrow_mut());
        self.declared.typos().for_each(|typo| stage.reach(typo));
        trace::report(stage, &self.owner, &report);
        if !stage.is_a_copy {
            let verdict = checks::report(&Case { stage, pass: &line.pass.borrow() }, &report);
            stage.judge(verdict.map_err(|why| format!("{why} ({})", self.owner)));
        }
        for finding in report.findings.held.iter().chain(&report.findings.warnings) {
            stage.reach(finding.code.as_str());
            if let Some(id) = &finding.approval {
                results.offers.entry(id.clone()).or_default().insert(finding.clone());
            }
        }
        results.last = Some((line, report));
    }
}
