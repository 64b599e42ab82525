//! What an owner has been told to do, and one pass of it from its start to the verdict on its report.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use nodegate::config::Config;
use nodegate::model::{AccountId, Census, Code, Region, Target};
use nodegate::plan::{Goal, Intent, Release};
use nodegate::reconcile::{self, Context, Options};
use nodegate::report::{RegionReport, Report};

use super::cloud::{SimulatedCloud, plain_permission};
use super::declared::Declared;
use super::line::Line;
use super::pass::{Mode, Pass, Recalled};
use super::stage::Stage;
use super::{oracle, packets, trace};
use crate::sim::{ACCOUNT, Permission, REGION};

/// Approval ids, with the rules that each hold listed.
pub type Offers = BTreeMap<String, BTreeSet<(String, Permission)>>;

/// What an owner's passes leave behind.
#[derive(Default)]
pub struct Results {
    pub offers: Offers,
    pub last: Option<(Rc<Line>, Report)>,
}

pub struct Job {
    pub owner: usize,
    pub stage: Rc<RefCell<Stage>>,
    pub declared: Rc<Declared>,
    pub config: Rc<Config>,
    pub mode: Mode,
    pub approved: Offers,
    /// `None` unless it is a daemon's.
    pub recalled: Option<Rc<RefCell<Recalled>>>,
    pub results: Rc<RefCell<Results>>,
}

pub fn target() -> Target {
    Target { account: AccountId::new(ACCOUNT), region: Region::new(REGION), units: Vec::new() }
}

impl Job {
    pub async fn pass(&self, mode: Mode, context: Context<'_>) -> RegionReport {
        let goal = match mode {
            Mode::LastGood => Goal::LastGood,
            Mode::Release => Goal::Release(Release::default()),
            Mode::Grant => Goal::Grant,
            Mode::Expiries => Goal::Expiries,
            _ => Goal::Declared,
        };
        let intent = Intent {
            goal,
            approve: self.approved.keys().cloned().collect(),
            force: mode == Mode::Force,
        };
        let options = Options { dry_run: mode == Mode::DryRun, intent, ..Options::default() };
        let pass = {
            let stage = &mut *self.stage.borrow_mut();
            let (owner, approve) = (self.declared.owner, &options.intent.approve);
            stage.log(|| format!("{owner}: STARTS {mode:?}, approving {approve:?}"));
            Pass {
                approved: self.approved.values().flatten().cloned().collect(),
                has_cache: self.recalled.is_some(),
                recalled: self.recalled.clone().unwrap_or_default(),
                ..Pass::new(Rc::clone(&self.declared), mode, stage.aws.version(), stage.clock)
            }
        };
        let line = Rc::new(Line::new(self.owner, &self.stage, pass));
        let (cloud, target) = (SimulatedCloud::new(Rc::clone(&line)), target());
        let nowhere_else = async || Census::default();
        let region = Box::pin(reconcile::region(
            &cloud,
            &self.config,
            &target,
            &options,
            context,
            nowhere_else,
        ))
        .await;
        self.finish(line, reconcile::assemble(&self.config, &options, vec![region.clone()], true));
        region
    }

    fn finish(&self, line: Rc<Line>, report: Report) {
        let (stage, results) = (&mut *self.stage.borrow_mut(), &mut *self.results.borrow_mut());
        trace::report(stage, self.declared.owner, &report);
        let verdict = oracle::judge_report(&oracle::Case::new(stage, &line.pass.borrow()), &report);
        stage.judge(verdict.map_err(|why| format!("{}: {why}", self.declared.owner)));
        for held in &report.findings.held {
            stage.reach(held.code.as_str());
            if held.code == Code::LifelineLoss {
                let ids =
                    held.permissions.iter().filter_map(|it| Some(it.rule_id.as_ref()?.to_string()));
                stage.reach(packets::what_a_hold_keeps(stage.aws.now(), &ids.collect::<Vec<_>>()));
            }
            if let Some(id) = &held.approval {
                let rules = held.permissions.iter().filter_map(|it| {
                    Some((it.rule_id.as_ref()?.to_string(), plain_permission(&it.permission)))
                });
                results.offers.entry(id.clone()).or_default().extend(rules);
            }
        }
        results.last = Some((line, report));
    }
}
