//! The daemon's own loops as an owner in a history. Each pass, and each look for expired rules, is checked by itself.

use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use futures::channel::oneshot;
use futures::future::join;
use futures::{Stream, StreamExt, stream};
use nodegate::config::Config;
use nodegate::daemon::{Hint, Host, Notice, Now, Prompt, Remembered, Watch, close_expired, watch};
use nodegate::model::{ClusterName, GroupId, Target};
use nodegate::reconcile::{Context, Looked, Options, Task};
use nodegate::report::RegionReport;
use serde_json::json;

use super::job::{self, Job};
use super::stage::Stage;
use super::time;
use crate::sim::{Region, events};

/// Runs both of the daemon's loops until the prompts end.
pub async fn run(job: Job, remembered: Rc<Remembered>, prompts: impl Stream<Item = Prompt>) {
    let known = Watch::new(&job.config, Rc::clone(&remembered));
    let host = SimulatedHost { options: job.options(), target: job::target(), job };
    let (ended, stop) = oneshot::channel::<()>();
    let prompts = prompts.chain(stream::once(async { drop(ended) }).filter_map(async |()| None));
    join(
        Box::pin(watch(&host, &known, prompts)),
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
    let mut prompts = Vec::new();
    for event in events {
        let hint = Hint::parse(&event.to_string()).unwrap();
        prompts.extend((0..rng.u8(..3)).map(|_| Prompt::Hint(hint.clone())));
    }
    for cluster in
        now.clusters.values().filter(|it| before.clusters[&it.name].kubernetes != it.kubernetes)
    {
        prompts.extend((0..rng.u8(..3)).map(|_| Prompt::Changed(ClusterName::new(&cluster.name))));
    }
    prompts.extend((rng.u8(..10) == 0).then_some(Prompt::Hurry));
    prompts
}
