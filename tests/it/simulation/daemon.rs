//! The daemon's own loop as an owner in a history. Each pass that it starts is checked by itself.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use nodegate::daemon::{Hint, Host, Notice, Now, Prompt};
use nodegate::plan::Memory;
use nodegate::reconcile::Context;
use nodegate::report::RegionReport;
use serde_json::json;

use super::history::Command;
use super::job::Job;
use super::stage::Stage;
use super::time;
use crate::sim::{Region, events};

pub struct SimulatedHost {
    pub job: Job,
    /// Stands in for the daemon's own, so that it can be wiped between two passes.
    pub memory: Rc<RefCell<Rc<Memory>>>,
}

impl Host for SimulatedHost {
    fn now(&self) -> Now {
        let clock = self.job.stage.borrow().clock;
        Now { moment: Duration::from_millis(clock), time: time(clock) }
    }

    async fn sleep(&self, time: Duration) {
        let milliseconds = time.as_micros().div_ceil(1000).try_into().unwrap();
        Stage::wait(&self.job.stage, &self.job.owner, milliseconds).await;
    }

    async fn pass(&self, only_expiries: bool, context: Context<'_>) -> RegionReport {
        let command = if only_expiries { &Command::Expire } else { &self.job.run.command };
        let memory = Rc::clone(&self.memory.borrow());
        self.job.pass(command, Context { memory: &memory, ..context }).await
    }

    fn tell(&self, notice: Notice<'_>) {
        if matches!(notice, Notice::Hinted(true)) {
            self.job.stage.borrow_mut().reach("an event leads to a look");
        }
    }
}

/// What a daemon hears of a change to the world: nothing, an event, or the same one twice.
pub fn prompts(before: &Region, now: &Region, rng: &mut Rng) -> Vec<Prompt> {
    let groups = now.groups.values().filter(|it| before.groups.get(&it.id) != Some(it));
    let nodes = now.instances.keys().filter(|id| !before.instances.contains_key(*id));
    let clusters = now.clusters.values().filter(|it| before.clusters.get(&it.name) != Some(it));
    let events: Vec<_> = groups
        .map(|it| events::revoked_from(&it.id))
        .chain(nodes.map(|id| events::started(id)))
        .chain(
            clusters
                .map(|it| events::api_call("eks:UpdateNodegroupConfig", &json!({"name": it.name}))),
        )
        .collect();
    let mut prompts = Vec::new();
    for event in events {
        let hint = Hint::parse(&event.to_string()).unwrap();
        prompts.extend((0..rng.u8(..3)).map(|_| Prompt::Hint(hint.clone())));
    }
    prompts.extend((rng.u8(..10) == 0).then_some(Prompt::Hurry));
    prompts
}
