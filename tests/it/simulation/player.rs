//! Plays a history: owners' passes, interleaved at every call with each other and with the world's
//! events. Then the faults stop, and everything must settle.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;

use fastrand::Rng;
use futures::channel::mpsc;
use nodegate::daemon::{RegionMemory, Trigger};
use nodegate::observe::Cache;

use nodegate::reconcile::Context;

use super::connections::Team;
use super::declared::Declared;
use super::events::{CLUSTERS, Event};
use super::history::{Command, History, Operation, Run};
use super::job::{Job, Results};
use super::stage::{Stage, Woken};
use super::timeline::Version;
use super::{checks, daemon, trace};

/// The longest chain takes a cycle for each step: a hold, its approval, a claim given up, the
/// revoke, a node group's deletion, its attached group's. This leaves room beyond that.
const MAX_CALM_CYCLES: usize = 12;
/// A pass here takes a few hundred turns. One that takes this many will never end.
const MAX_TURNS: usize = 20_000;
/// Longer than any expiry, a daemon's memory of EKS, and the pause before a refused write is retried.
const LONG_WAIT: u64 = 15 * 60;

#[derive(Default)]
struct Owner {
    declared: Declared,
    /// What its daemon keeps through a reload.
    remembered: Rc<RegionMemory>,
    running: Option<Running>,
    results: Rc<RefCell<Results>>,
}

/// One pass, or a daemon's loop under one configuration.
struct Running {
    future: Pin<Box<dyn Future<Output = ()>>>,
    run: Run,
    turns: usize,
    /// A daemon's loop ends when this is dropped.
    triggers: Option<mpsc::UnboundedSender<Trigger>>,
}

pub struct Player {
    pub stage: Rc<RefCell<Stage>>,
    owners: BTreeMap<String, Owner>,
    /// Picks the call that goes next.
    rng: Rng,
}

impl Player {
    pub fn new(history: &History, traced: bool) -> Self {
        // The daemon's pauses after failures are random.
        fastrand::seed(0);
        let stage = Rc::new(RefCell::new(Stage::new(history.world.build(), traced)));
        Self { stage, owners: BTreeMap::new(), rng: Rng::with_seed(0) }
    }

    pub fn play(&mut self, history: &History) {
        for operation in &history.operations {
            if !self.is_broken() {
                self.stage
                    .borrow_mut()
                    .log(|| format!("{}", super::without_defaults(serde_json::json!(operation))));
                self.perform(operation);
            }
        }
        self.finish();
        self.calm();
        trace::world(&mut self.stage.borrow_mut());
    }

    fn perform(&mut self, operation: &Operation) {
        let clock = self.stage.borrow().clock;
        match operation {
            Operation::Configure { owner, settings } => {
                self.owner(owner).declared.settings = settings.clone();
            }
            Operation::Declare { owner, name, rule } => {
                self.owner(owner).declared.rules.insert(name.clone(), rule.starting_at(clock));
            }
            Operation::Delete { owner, name } => _ = self.owner(owner).declared.rules.remove(name),
            Operation::Connect { owner, team, name, connection } => {
                let connections = match team {
                    Some(team) => &mut self.team(owner, team).connections,
                    None => &mut self.owner(owner).declared.connections,
                };
                connections.remove(name);
                connections
                    .extend(connection.iter().map(|it| (name.clone(), it.starting_at(clock))));
            }
            Operation::SetBounds { owner, team, bounds } => {
                self.team(owner, team).bounds.clone_from(bounds);
            }
            Operation::BreakTeamFile { owner, team, is_broken } => {
                self.team(owner, team).is_broken = *is_broken;
            }
            Operation::Start(run) => self.start(run),
            Operation::Turns(turns) => (0..*turns).for_each(|_| self.turn()),
            Operation::Finish => self.finish(),
            Operation::Wait(seconds) => self.stage.borrow_mut().clock += seconds * 1000,
            Operation::Forget(owner) => self.owner(owner).remembered = Rc::default(),
            Operation::Event(event) => self.happen(event),
        }
    }

    fn owner(&mut self, name: &str) -> &mut Owner {
        let new = || Owner {
            declared: Declared { owner: name.into(), ..Declared::default() },
            ..Owner::default()
        };
        self.owners.entry(name.into()).or_insert_with(new)
    }

    fn team(&mut self, owner: &str, name: &str) -> &mut Team {
        self.owner(owner).declared.teams.entry(name.into()).or_default()
    }

    fn is_broken(&self) -> bool {
        self.stage.borrow().violation.is_some()
    }

    fn happen(&mut self, event: &Event) {
        let before = self.stage.borrow().aws.now().clone();
        self.stage.borrow_mut().aws.change(|aws| event.apply(aws));
        for name in self.owners.keys().cloned().collect::<Vec<_>>() {
            if let Some(sender) =
                self.owners[&name].running.as_ref().and_then(|it| it.triggers.as_ref())
            {
                for trigger in
                    daemon::triggers(&before, self.stage.borrow().aws.now(), &mut self.rng)
                {
                    sender.unbounded_send(trigger).unwrap();
                }
                self.poll(&name);
            }
        }
    }

    fn start(&mut self, run: &Run) {
        while self.owner(&run.owner).running.is_some() && !self.is_broken() {
            self.turn();
        }
        self.rng = Rng::with_seed(run.dice.unwrap_or(0));
        let stage = Rc::clone(&self.stage);
        let owner = self.owner(&run.owner);
        // Shrinking can leave a file that is not valid, with which nodegate would not start.
        let Some(job) = Job::new(stage, &owner.declared, run, &owner.results) else { return };
        let (triggers, receiver) = mpsc::unbounded();
        let remembered = Rc::clone(&owner.remembered);
        let is_daemon = run.daemon_turns.is_some();
        let future = Box::pin(async move {
            if is_daemon {
                daemon::run(job, remembered, receiver).await;
            } else {
                let context =
                    Context { cache: &Cache::default(), memory: &Arc::default(), follower: &() };
                job.pass(context).await;
            }
        });
        owner.running = Some(Running {
            future,
            run: run.clone(),
            turns: 0,
            triggers: is_daemon.then_some(triggers),
        });
        self.poll(&run.owner);
    }

    fn finish(&mut self) {
        while self.owners.values().any(|owner| owner.running.is_some()) && !self.is_broken() {
            self.turn();
        }
    }

    /// Lets one waiting call, of any pass, take its next step.
    fn turn(&mut self) {
        let next = {
            let stage = &mut *self.stage.borrow_mut();
            stage.waiting.retain(|call| !call.go.is_canceled());
            if stage.waiting.is_empty() || stage.violation.is_some() {
                return;
            }
            let next = stage.waiting.swap_remove(self.rng.usize(..stage.waiting.len()));
            stage.clock = next.not_before.max(stage.clock + 20);
            next
        };
        let owner = self.owners.get_mut(&*next.owner).unwrap();
        let running = owner.running.as_mut().unwrap();
        running.turns += 1;
        running.triggers.take_if(|_| Some(running.turns) == running.run.daemon_turns);
        if running.run.faults.as_ref().is_some_and(|faults| faults.crash == Some(running.turns)) {
            (owner.running, owner.remembered) = (None, Rc::default());
            let stage = &mut *self.stage.borrow_mut();
            stage.log(|| format!("{}: CRASHES", next.owner));
            stage.reach("a crash");
        } else if running.turns > MAX_TURNS {
            self.stage.borrow_mut().judge(Err("settling: a pass does not end".into()));
        } else {
            next.go.send(()).unwrap();
            self.poll(&next.owner);
        }
    }

    fn poll(&mut self, owner: &str) {
        let running = &mut self.owners.get_mut(owner).unwrap().running;
        if Woken::poll(running.as_mut().unwrap().future.as_mut()) {
            *running = None;
        } else {
            let is_waiting = self.stage.borrow().waiting.iter().any(|call| &*call.owner == owner);
            assert!(is_waiting, "the pass waits for something other than a call");
        }
    }

    /// No more faults or edits. EKS finishes its work, and the operators approve what is held.
    fn calm(&mut self) {
        self.stage.borrow_mut().log(|| "THE FAULTS STOP".into());
        let owners = self.owners.keys().cloned().collect::<Vec<_>>();
        if owners.is_empty() {
            return;
        }
        // How many passes in a row have neither written nor met a new hold.
        let mut quiet = 0;
        for owner in owners.iter().cycle().take(MAX_CALM_CYCLES * owners.len()) {
            if self.is_broken() {
                return;
            }
            let before = self.progress();
            self.perform(&Operation::Wait(LONG_WAIT));
            self.finish_transitions();
            self.start(&Run { owner: owner.clone(), approves: true, ..Run::default() });
            self.finish();
            quiet = if self.progress() == before { quiet + 1 } else { 0 };
            if quiet == owners.len() {
                return owners.iter().for_each(|owner| self.check_the_end(owner));
            }
        }
        let last_passes = self
            .owners
            .values()
            .filter_map(|it| Some(Rc::clone(&it.results.borrow().last.as_ref()?.0)));
        let writes = last_passes.flat_map(|line| line.pass.borrow().writes.clone());
        self.stage.borrow_mut().judge(checks::endless_writes(&writes.collect::<Vec<_>>()));
    }

    fn progress(&self) -> (Version, usize) {
        let offers = self.owners.values().map(|owner| owner.results.borrow().offers.len());
        (self.stage.borrow().aws.version(), offers.sum())
    }

    fn finish_transitions(&mut self) {
        self.happen(&Event::RunCni);
        // A deletion takes the most steps: drain, delete the group, delete the node group.
        for cluster in CLUSTERS.repeat(3) {
            let node_groups = self.stage.borrow().aws.now().clusters[cluster].node_groups.clone();
            for (name, _) in node_groups.into_iter().filter(|(_, it)| it.status != "ACTIVE") {
                self.happen(&Event::Advance { cluster: cluster.into(), name });
            }
        }
    }

    /// Only `status` looks for rules on groups that a cluster no longer has.
    fn check_the_end(&mut self, owner: &str) {
        let Some((line, last_pass)) = self.owners[owner].results.borrow_mut().last.take() else {
            return;
        };
        self.start(&Run { owner: owner.into(), command: Command::Status, ..Run::default() });
        self.finish();
        let Some((_, status)) = self.owners[owner].results.borrow_mut().last.take() else { return };
        let verdict =
            checks::the_end(&self.stage.borrow(), &line.pass.borrow(), &last_pass, &status);
        self.stage.borrow_mut().judge(verdict.map_err(|why| format!("{why} ({owner})")));
    }
}
