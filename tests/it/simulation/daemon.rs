//! The daemon's own loops as an owner in a history. Each pass, and each look for expired rules, is checked by itself.

use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use futures::channel::oneshot;
use futures::future::join;
use futures::{Stream, StreamExt, stream};
use nodegate::config::Config;
use nodegate::daemon::{
    Hint, Host, Notice, Now, PassLoopState, RegionMemory, Trigger, close_expired, run_passes,
};
use nodegate::model::{ClusterName, GroupId, Target};
use nodegate::reconcile::{Context, Looked, Options, Task};
use nodegate::report::RegionReport;
use serde_json::json;

use super::job::{self, Job};
use super::stage::Stage;
use super::time;
use crate::sim::{Region, events};

/// Runs both of the daemon's loops until the triggers end.
pub async fn run(job: Job, remembered: Rc<RegionMemory>, triggers: impl Stream<Item = Trigger>) {
    let known = PassLoopState::new(&job.config, Rc::clone(&remembered));
    let host = SimulatedHost { options: job.options(), target: job::target(), job };
    let (ended, stop) = oneshot::channel::<()>();
    let triggers = triggers.chain(stream::once(async { drop(ended) }).filter_map(async |()| None));
    join(
        Box::pin(run_passes(&host, &known, triggers)),
        Box::pin(close_expired(&host, &remembered, stop)),
    )
    .await;
}

struct SimulatedHost {
    job: Job,
    options: Options,
    target: Target,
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

    fn scope(&self) -> (&Config, &Options, &Target) {
        (&self.job.config, &self.options, &self.target)
    }

    async fn pass(&self, context: Context<'_>) -> RegionReport {
        self.job.pass(context).await
    }

    async fn look_for_expiries(
        &self,
        groups: Option<&[GroupId]>,
        task: Option<&Task>,
        context: Context<'_>,
    ) -> Looked {
        self.job.look_for_expiries(groups, task, context).await
    }

    fn notify(&self, notice: Notice<'_>) {
        if matches!(notice, Notice::EventHandled(true)) {
            self.job.stage.borrow_mut().reach("an event leads to a look");
        }
    }
}

/// What a daemon hears of a change to the world: nothing, an event, or the same one twice.
pub fn triggers(before: &Region, now: &Region, rng: &mut Rng) -> Vec<Trigger> {
    let groups = now.groups.values().filter(|it| before.groups.get(&it.id) != Some(it));
    let nodes = now.instances.keys().filter(|id| !before.instances.contains_key(*id));
    let clusters =
        now.clusters.values().filter(|it| before.clusters[&it.name].node_groups != it.node_groups);
    let events: Vec<_> = groups
        .map(|it| events::revoked_from(&it.id))
        .chain(nodes.map(|id| events::started(id)))
        .chain(
            clusters
                .map(|it| events::api_call("eks:UpdateNodegroupConfig", &json!({"name": it.name}))),
        )
        .collect();
    let mut triggers = Vec::new();
    for event in events {
        let hint = Hint::parse(&event.to_string()).unwrap();
        triggers.extend((0..rng.u8(..3)).map(|_| Trigger::Hint(hint.clone())));
    }
    for cluster in
        now.clusters.values().filter(|it| before.clusters[&it.name].kubernetes != it.kubernetes)
    {
        triggers
            .extend((0..rng.u8(..3)).map(|_| Trigger::Changed(ClusterName::new(&cluster.name))));
    }
    triggers.extend((rng.u8(..10) == 0).then_some(Trigger::Resync));
    triggers
}
