//! One history: owners' passes, interleaved at every call with each other and with the world's
//! events; then calm, in which everything must settle.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use fastrand::Rng;
use nodegate::config::{Config, Sources};
use nodegate::model::{AccountId, Census, Code, Region, Target};
use nodegate::observe::EksCache;
use nodegate::plan::{Goal, Intent, Release};
use nodegate::reconcile::{self, Options};
use nodegate::report::Report;

use super::cloud::{SimulatedCloud, plain_permission};
use super::declared::Declared;
use super::line::Line;
use super::pass::{Mode, Pass};
use super::stage::{Stage, Weather};
use super::timeline::{Timeline, Version};
use super::{chance, events, oracle, packets, pick, trace};
use crate::sim::{ACCOUNT, Permission, REGION};

const OWNERS: [&str; 3] = ["alpha", "beta", "gamma"];
/// The longest chain takes a cycle for each step: a hold, its approval, a claim given up, the
/// revoke, a node group's deletion, its attached group's. This leaves room beyond that.
const MAX_CALM_CYCLES: usize = 12;
/// A pass here takes a few hundred turns. One that takes this many will never end.
const MAX_TURNS: usize = 20_000;

struct Owner {
    declared: Rc<Declared>,
    config: Option<Rc<Config>>,
    /// A daemon's memory of EKS. `--once` has none.
    cache: Option<Rc<EksCache>>,
    /// The approval ids that it has been shown, with the rules that each hold listed.
    offers: BTreeMap<String, BTreeSet<(String, Permission)>>,
    running: Option<Running>,
    last: Option<(Rc<Line>, Report)>,
}

struct Running {
    line: Rc<Line>,
    future: Pin<Box<dyn Future<Output = Report>>>,
    crashes_at: Option<usize>,
}

pub struct History {
    pub stage: Rc<RefCell<Stage>>,
    owners: Vec<Owner>,
    rng: Rng,
}

impl History {
    pub fn new(seed: u64, traced: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let attach = chance(&mut rng, 40);
        let owners = OWNERS[..pick(&mut rng, &[2, 2, 3])].iter().map(|name| Owner {
            declared: Rc::new(Declared::random(&mut rng, name, attach)),
            config: None,
            cache: chance(&mut rng, 40).then(Rc::default),
            offers: BTreeMap::new(),
            running: None,
            last: None,
        });
        let owners: Vec<_> = owners.collect();
        let mut stage = Stage {
            aws: Timeline::new(events::first_world(&mut rng)),
            clock: 0,
            weather: Weather::random(&mut rng),
            rng: rng.fork(),
            waiting: Vec::new(),
            reached: BTreeSet::new(),
            violation: None,
            trace: traced.then(Vec::new),
        };
        trace::world(&mut stage);
        for owner in &owners {
            stage.log(|| format!("configuration: {}", owner.declared.to_text()));
        }
        Self { stage: Rc::new(RefCell::new(stage)), owners, rng }
    }

    pub fn play(&mut self) {
        self.storm();
        self.calm();
        trace::world(&mut self.stage.borrow_mut());
    }

    fn is_broken(&self) -> bool {
        self.stage.borrow().violation.is_some()
    }

    fn storm(&mut self) {
        let mut passes = self.rng.usize(4..9);
        // In thousandths of turns: how often something else happens while a pass is under way.
        let (overlap, unrest) =
            (pick(&mut self.rng, &[5, 50, 300]), pick(&mut self.rng, &[0, 8, 25]));
        while !self.is_broken() {
            let is_idle = self.owners.iter().all(|owner| owner.running.is_none());
            if is_idle && passes == 0 {
                return;
            }
            if !is_idle && self.rng.u16(..1000) < unrest {
                self.event();
            }
            let owner = self.rng.usize(..self.owners.len());
            let may_start = passes > 0 && self.owners[owner].running.is_none();
            if may_start && (is_idle || self.rng.u16(..1000) < overlap) {
                passes -= 1;
                for _ in 0..self.rng.u8(..3) {
                    self.event();
                }
                if self.owners[owner].last.is_some() && chance(&mut self.rng, 60) {
                    self.edit(owner);
                }
                let mode = match self.rng.u8(..100) {
                    0..5 => Mode::Force,
                    5..7 => Mode::DryRun,
                    7..12 => Mode::LastGood,
                    12..19 => Mode::Release,
                    19..31 => Mode::Grant,
                    _ => Mode::Normal,
                };
                let approves = chance(&mut self.rng, 50);
                self.start(owner, mode, approves);
                // Owners must leave at the same moment for all of a rule's claims to be given up.
                if mode == Mode::Release && is_idle && chance(&mut self.rng, 50) {
                    self.start((owner + 1) % self.owners.len(), mode, approves);
                }
            } else {
                self.turn();
            }
        }
    }

    /// No more faults or edits. EKS finishes its work, and the operators approve what is held.
    fn calm(&mut self) {
        {
            let stage = &mut *self.stage.borrow_mut();
            stage.weather = Weather::default();
            // Past every expiry, and past the life of a daemon's memory of EKS.
            stage.clock += 15 * 60 * 1000;
            stage.log(|| "CALM".into());
        }
        // How many passes in a row have neither written nor met a new hold.
        let mut quiet = 0;
        for owner in (0..self.owners.len()).cycle().take(MAX_CALM_CYCLES * self.owners.len()) {
            let before = self.progress();
            self.finish_transitions();
            self.start(owner, Mode::Normal, true);
            while self.owners[owner].running.is_some() && !self.is_broken() {
                self.turn();
            }
            quiet = if self.progress() == before { quiet + 1 } else { 0 };
            if self.is_broken() {
                return;
            } else if quiet == self.owners.len() {
                return self.judge_the_end();
            }
        }
        let lines: Vec<_> =
            self.owners.iter().filter_map(|owner| Some(&owner.last.as_ref()?.0)).collect();
        let passes: Vec<_> = lines.iter().map(|line| line.pass.borrow()).collect();
        self.stage
            .borrow_mut()
            .judge(oracle::judge_unsettled(passes.iter().flat_map(|it| &it.writes)));
    }

    fn progress(&self) -> (Version, usize) {
        (self.stage.borrow().aws.version(), self.owners.iter().map(|it| it.offers.len()).sum())
    }

    fn judge_the_end(&self) {
        let stage = &mut *self.stage.borrow_mut();
        let all: Vec<_> = self.owners.iter().map(|owner| &*owner.declared).collect();
        for (line, report) in self.owners.iter().filter_map(|owner| owner.last.as_ref()) {
            let pass = line.pass.borrow();
            let verdict = oracle::judge_settled(&oracle::Case::new(stage, &pass), report, &all);
            stage.judge(verdict.map_err(|why| format!("{}: {why}", pass.declared.owner)));
        }
    }

    fn finish_transitions(&mut self) {
        let stage = &mut *self.stage.borrow_mut();
        stage.aws.change(crate::sim::Region::run_cni);
        // A deletion takes the most steps: drain, delete the group, delete the node group.
        for _ in 0..3 {
            for (cluster, name) in events::in_transition(stage.aws.now()) {
                let text = stage.aws.change(|aws| events::advance(aws, &cluster, &name));
                stage.log(|| text);
            }
        }
    }

    fn event(&mut self) {
        let stage = &mut *self.stage.borrow_mut();
        stage.clock += self.rng.u64(..8000);
        if let Some(text) = stage.aws.change(|aws| events::happen(aws, &mut self.rng)) {
            stage.log(|| text);
        }
    }

    fn edit(&mut self, owner: usize) {
        let (stage, owner) = (&mut *self.stage.borrow_mut(), &mut self.owners[owner]);
        for _ in 0..self.rng.u8(1..3) {
            Rc::make_mut(&mut owner.declared).edit(&mut self.rng, stage.clock);
        }
        owner.config = None;
        stage.log(|| format!("configuration: {}", owner.declared.to_text()));
    }

    fn start(&mut self, index: usize, mode: Mode, approves: bool) {
        let owner = &mut self.owners[index];
        let mut config = Rc::clone(owner.config.get_or_insert_with(|| parse(&owner.declared)));
        let declared = match mode {
            Mode::Release => Rc::new(owner.declared.emptied()),
            Mode::Grant => {
                let stage = &mut *self.stage.borrow_mut();
                let granting = owner.declared.granting(&mut self.rng, stage.clock);
                stage.log(|| format!("a grant: {}", granting.to_text()));
                config = parse(&granting);
                Rc::new(granting)
            }
            _ => Rc::clone(&owner.declared),
        };
        let offers = owner.offers.iter().filter(|_| approves);
        let goal = match mode {
            Mode::LastGood => Goal::LastGood,
            Mode::Release => Goal::Release(Release::default()),
            Mode::Grant => Goal::Grant,
            _ => Goal::Declared,
        };
        let approve = offers.clone().map(|(id, _)| id.clone()).collect();
        let intent = Intent { goal, approve, force: mode == Mode::Force };
        let options = Options { dry_run: mode == Mode::DryRun, intent, ..Options::default() };
        let (pass, crashes) = {
            let stage = &mut *self.stage.borrow_mut();
            stage.log(|| {
                format!(
                    "{}: STARTS {mode:?}, approving {:?}",
                    declared.owner, options.intent.approve
                )
            });
            let pass = Pass {
                approved: offers.flat_map(|(_, rules)| rules).cloned().collect(),
                has_cache: owner.cache.is_some(),
                ..Pass::new(declared, mode, stage.aws.version(), stage.clock)
            };
            (pass, chance(&mut self.rng, stage.weather.crashes))
        };
        let line = Rc::new(Line::new(index, &self.stage, pass));
        let (cloud, cache) =
            (SimulatedCloud::new(Rc::clone(&line)), owner.cache.clone().unwrap_or_default());
        let future = Box::pin(async move {
            let target = Target {
                account: AccountId::new(ACCOUNT),
                region: Region::new(REGION),
                units: Vec::new(),
            };
            let report = Box::pin(reconcile::region(
                &cloud,
                &config,
                &target,
                &options,
                &cache,
                async || Census::default(),
            ))
            .await;
            reconcile::assemble(&config, &options, vec![report], true)
        });
        owner.running =
            Some(Running { line, future, crashes_at: crashes.then(|| self.rng.usize(10..70)) });
        self.poll(index);
    }

    /// Lets one waiting call, of any pass, take its next step.
    fn turn(&mut self) {
        let next = {
            let stage = &mut *self.stage.borrow_mut();
            stage.waiting.retain(|it| !it.go.is_canceled());
            if stage.waiting.is_empty() {
                return;
            }
            let next = stage.waiting.swap_remove(self.rng.usize(..stage.waiting.len()));
            stage.clock = next.not_before.max(stage.clock + 20);
            next
        };
        let owner = &mut self.owners[next.owner];
        let running = owner.running.as_ref().unwrap();
        let (turns, has_written) = {
            let pass = running.line.pass.borrow();
            (pass.turns, !pass.writes.is_empty())
        };
        if running.crashes_at == Some(turns) {
            owner.running = None;
            owner.cache = owner.cache.as_ref().map(|_| Rc::default());
            let stage = &mut *self.stage.borrow_mut();
            stage.log(|| format!("{}: CRASHES", owner.declared.owner));
            stage.reach(if has_written { "a crash after a write" } else { "a crash" });
        } else if turns > MAX_TURNS {
            self.stage.borrow_mut().judge(Err("convergence: a pass does not end".into()));
        } else {
            next.go.send(()).unwrap();
            self.poll(next.owner);
        }
    }

    fn poll(&mut self, index: usize) {
        let owner = &mut self.owners[index];
        let woken = Arc::new(Woken(AtomicBool::new(true)));
        let waker = Waker::from(Arc::clone(&woken));
        while woken.0.swap(false, Ordering::Relaxed) {
            let future = owner.running.as_mut().unwrap().future.as_mut();
            if let Poll::Ready(report) = future.poll(&mut Context::from_waker(&waker)) {
                return owner.finish(&mut self.stage.borrow_mut(), report);
            }
        }
        let is_waiting = self.stage.borrow().waiting.iter().any(|it| it.owner == index);
        assert!(is_waiting, "the pass waits for something other than a call");
    }
}

impl Owner {
    fn finish(&mut self, stage: &mut Stage, report: Report) {
        let line = self.running.take().unwrap().line;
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
                self.offers.entry(id.clone()).or_default().extend(rules);
            }
        }
        self.last = Some((line, report));
    }
}

fn parse(declared: &Declared) -> Rc<Config> {
    let is_grant = declared.rules.values().any(|it| it.is_grant);
    match Sources::from_text("nodegate.json", &declared.to_text()).parse() {
        Ok((mut config, _)) => {
            config.rules.iter_mut().for_each(|it| it.is_grant = is_grant);
            Rc::new(config)
        }
        Err(errors) => panic!("the configuration is refused:\n{}", errors.render()),
    }
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}
