//! One history: owners' passes, interleaved at every call with each other and with the world's
//! events; then calm, in which everything must settle.

use std::cell::RefCell;

use std::pin::Pin;
use std::rc::Rc;

use fastrand::Rng;
use futures::channel::mpsc;
use nodegate::config::{Config, Sources};
use nodegate::daemon::{Prompt, watch};
use nodegate::observe::EksCache;
use nodegate::plan::Memory;
use nodegate::reconcile::Context;

use super::daemon::{self, SimulatedHost};
use super::declared::Declared;
use super::job::{Job, Offers, Results};
use super::pass::{Mode, Recalled};
use super::stage::{Stage, Weather, Woken};
use super::timeline::Version;
use super::{chance, events, oracle, pick, trace};

const OWNERS: [&str; 3] = ["alpha", "beta", "gamma"];
/// The longest chain takes a cycle for each step: a hold, its approval, a claim given up, the
/// revoke, a node group's deletion, its attached group's. This leaves room beyond that.
const MAX_CALM_CYCLES: usize = 12;
/// A pass here takes a few hundred turns. One that takes this many will never end.
const MAX_TURNS: usize = 20_000;

struct Owner {
    declared: Rc<Declared>,
    config: Option<Rc<Config>>,
    /// `None` for an owner who runs `--once`.
    daemon: Option<Daemon>,
    running: Option<Running>,
    results: Rc<RefCell<Results>>,
}

/// What outlasts a reload, and not a restart.
#[derive(Default)]
struct Daemon {
    memory: Rc<RefCell<Rc<Memory>>>,
    recalled: Rc<RefCell<Recalled>>,
}

/// One pass, or a daemon's loop under one configuration.
struct Running {
    future: Pin<Box<dyn Future<Output = ()>>>,
    turns: usize,
    crashes_at: Option<usize>,
    /// The loop ends when this is dropped.
    prompts: Option<mpsc::UnboundedSender<Prompt>>,
    reloads_at: usize,
    /// The state of the world at its start.
    started: Version,
}

pub struct History {
    pub stage: Rc<RefCell<Stage>>,
    owners: Vec<Owner>,
    rng: Rng,
}

impl History {
    pub fn new(seed: u64, traced: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        // The daemon's pauses after failures are random.
        fastrand::seed(seed);
        let attach = chance(&mut rng, 40);
        let owners = OWNERS[..pick(&mut rng, &[2, 2, 3])].iter().map(|name| Owner {
            declared: Rc::new(Declared::random(&mut rng, name, attach)),
            config: None,
            daemon: chance(&mut rng, 40).then(Daemon::default),
            running: None,
            results: Rc::default(),
        });
        let owners: Vec<_> = owners.collect();
        let world = events::first_world(&mut rng);
        let mut stage = Stage::new(world, Weather::random(&mut rng), rng.fork(), traced);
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
                if self.owners[owner].results.borrow().last.is_some() && chance(&mut self.rng, 60) {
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
                let loops =
                    matches!(mode, Mode::Normal | Mode::LastGood) && chance(&mut self.rng, 70);
                self.start(owner, mode, approves, loops);
                // Owners must leave at the same moment for all of a rule's claims to be given up.
                if mode == Mode::Release && is_idle && chance(&mut self.rng, 50) {
                    self.start((owner + 1) % self.owners.len(), mode, approves, false);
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
            // Past the longest pause before a refused write is tried again.
            self.stage.borrow_mut().clock += 10 * 60 * 1000;
            self.finish_transitions();
            self.start(owner, Mode::Normal, true, false);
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
        let lines: Vec<_> = self
            .owners
            .iter()
            .filter_map(|it| Some(Rc::clone(&it.results.borrow().last.as_ref()?.0)))
            .collect();
        let passes: Vec<_> = lines.iter().map(|line| line.pass.borrow()).collect();
        self.stage
            .borrow_mut()
            .judge(oracle::judge_unsettled(passes.iter().flat_map(|it| &it.writes)));
    }

    fn progress(&self) -> (Version, usize) {
        (
            self.stage.borrow().aws.version(),
            self.owners.iter().map(|it| it.results.borrow().offers.len()).sum(),
        )
    }

    fn judge_the_end(&self) {
        let stage = &mut *self.stage.borrow_mut();
        let all: Vec<_> = self.owners.iter().map(|owner| &*owner.declared).collect();
        for (line, report) in self.owners.iter().filter_map(|it| it.results.borrow().last.clone()) {
            let pass = line.pass.borrow();
            let verdict = oracle::judge_settled(&oracle::Case::new(stage, &pass), &report, &all);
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
        let before = {
            let stage = &mut *self.stage.borrow_mut();
            stage.clock += self.rng.u64(..8000);
            let before = stage.aws.version();
            if let Some(text) = stage.aws.change(|aws| events::happen(aws, &mut self.rng)) {
                stage.log(|| text);
            }
            before
        };
        for index in 0..self.owners.len() {
            let owner = &self.owners[index];
            if let Some(daemon) = owner.daemon.as_ref().filter(|_| chance(&mut self.rng, 10)) {
                daemon.memory.take();
                self.stage.borrow_mut().reach("a daemon's memory is wiped");
            }
            if let Some(sender) = owner.running.as_ref().and_then(|it| it.prompts.as_ref()) {
                let before = self.stage.borrow().aws.at(before);
                let prompts = daemon::prompts(&before, &mut self.stage.borrow_mut());
                for prompt in prompts {
                    sender.unbounded_send(prompt).unwrap();
                }
                self.poll(index);
            }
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

    /// With `loops`, an owner that is a daemon runs its loop, and not one pass.
    fn start(&mut self, index: usize, mode: Mode, approves: bool, loops: bool) {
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
        let job = Job {
            owner: index,
            stage: Rc::clone(&self.stage),
            declared,
            config,
            mode,
            approved: if approves { owner.results.borrow().offers.clone() } else { Offers::new() },
            recalled: owner.daemon.as_ref().map(|it| Rc::clone(&it.recalled)),
            results: Rc::clone(&owner.results),
        };
        let memory = owner.daemon.as_ref().map(|it| Rc::clone(&it.memory)).unwrap_or_default();
        let kept = Rc::clone(&memory.borrow());
        let (prompts, receiver) = mpsc::unbounded();
        let loops = loops && owner.daemon.is_some();
        let future = Box::pin(async move {
            if loops {
                let host = SimulatedHost { job, memory };
                Box::pin(watch(&host, &host.job.config, &kept, receiver)).await;
            } else {
                job.pass(
                    mode,
                    Context { cache: &EksCache::default(), memory: &kept, follower: &() },
                )
                .await;
            }
        });
        let (crashes, started) = {
            let stage = self.stage.borrow();
            (stage.weather.crashes, stage.aws.version())
        };
        owner.running = Some(Running {
            future,
            turns: 0,
            crashes_at: chance(&mut self.rng, crashes).then(|| self.rng.usize(10..70)),
            prompts: loops.then_some(prompts),
            reloads_at: self.rng.usize(50..400),
            started,
        });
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
        let running = owner.running.as_mut().unwrap();
        running.turns += 1;
        running.prompts.take_if(|_| running.turns == running.reloads_at);
        if running.crashes_at == Some(running.turns) {
            let started = running.started;
            owner.running = None;
            owner.daemon = owner.daemon.as_ref().map(|_| Daemon::default());
            let stage = &mut *self.stage.borrow_mut();
            stage.log(|| format!("{}: CRASHES", owner.declared.owner));
            let has_written = stage.last_writes.get(&next.owner).is_some_and(|it| *it >= started);
            stage.reach(if has_written { "a crash after a write" } else { "a crash" });
        } else if running.turns > MAX_TURNS {
            self.stage.borrow_mut().judge(Err("convergence: a pass does not end".into()));
        } else {
            next.go.send(()).unwrap();
            self.poll(next.owner);
        }
    }

    fn poll(&mut self, index: usize) {
        let running = &mut self.owners[index].running;
        if Woken::poll(running.as_mut().unwrap().future.as_mut()) {
            *running = None;
        } else {
            let is_waiting = self.stage.borrow().waiting.iter().any(|it| it.owner == index);
            assert!(is_waiting, "the pass waits for something other than a call");
        }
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
