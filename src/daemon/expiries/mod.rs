//! The daemon's loop for expired rules in one account and region. It runs beside the loop for passes,
//! and goes on when those hang, fail or cannot start.

mod known_rules;
mod loops;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::host::{Host, Notice, StillOpen};

use super::timing::{Moment, Now};
use crate::model::{Change, ClusterName, GroupId, LiveRule};
use crate::observe::Cache;
use crate::plan::{Closing, Memory};
use crate::reconcile::{self, Context, Follower, HEAD_START, Looked, Task};
use crate::report::ClusterReport;
use known_rules::Sightings;
pub use loops::Loops;

/// The wall clock can be stepped, as after a suspend. So the loop looks at it at least this often.
const LONGEST_SLEEP: Duration = Duration::from_millis(500);
/// After a failed read or revoke. It does not grow, since a port is open meanwhile.
const RETRY: Duration = Duration::from_secs(3);
/// The guards read the whole cluster, as the pass does that starts when a rule expires. So that pass gets
/// longer to do it first.
const HEAD_START_FOR_GUARDS: Duration = Duration::from_secs(10);

/// What the daemon knows of one account and region. It outlasts a reload, and a failure to list the accounts.
#[derive(Default)]
pub struct Remembered {
    pub memory: Arc<Memory>,
    pub(super) sightings: RefCell<Sightings>,
}

/// A task that is not done yet.
struct Job {
    rules: Vec<LiveRule>,
    /// `None` while a try is under way.
    due: Option<Moment>,
    tries: usize,
    /// Why the last try left some rule open.
    report: Option<ClusterReport>,
}

/// What the loop can have under way.
enum Work {
    ListRegion { began: Moment },
    ListGroups(Vec<GroupId>),
    Close(Task, Vec<LiveRule>),
}

struct Expiries<'a, H> {
    host: &'a H,
    known: &'a Remembered,
    jobs: BTreeMap<Task, Job>,
    cluster_of_each_open_rule: Vec<ClusterName>,
    is_listing_the_region: bool,
}

/// Runs until `stop`, and then until the tries under way have ended.
pub async fn close_expired(host: &impl Host, known: &Remembered, stop: impl Future) {
    let mut expiries = Expiries {
        host,
        known,
        jobs: BTreeMap::new(),
        cluster_of_each_open_rule: Vec::new(),
        is_listing_the_region: false,
    };
    let (cache, follower) = (Cache::default(), Writes(host));
    let context = Context { cache: &cache, memory: &known.memory, follower: &follower };
    let start = async |work: Work| {
        let (groups, task) = match &work {
            Work::ListRegion { .. } => (None, None),
            Work::ListGroups(groups) => (Some(groups.clone()), None),
            Work::Close(task, rules) => (Some(groups_of(rules)), Some(task)),
        };
        let looked = Box::pin(host.look_for_expiries(groups.as_deref(), task, context)).await;
        (work, looked)
    };
    let (mut listings, mut tries) = (FuturesUnordered::new(), FuturesUnordered::new());
    let mut stop = pin!(stop);
    expiries.publish_reports();
    loop {
        let now = host.now();
        listings.extend(expiries.due_listings(now.moment).into_iter().map(&start));
        tries.extend(expiries.due_tries(now).into_iter().map(&start));
        tokio::select! {
            biased;
            Some((work, looked)) = tries.next() => expiries.take_in(work, looked),
            Some((work, looked)) = listings.next() => expiries.take_in(work, looked),
            _ = &mut stop => break,
            () = host.sleep(LONGEST_SLEEP) => {}
        }
    }
    drop(listings);
    tries.count().await;
}

fn groups_of(rules: &[LiveRule]) -> Vec<GroupId> {
    let mut groups: Vec<_> = rules.iter().map(|rule| rule.group.clone()).collect();
    groups.sort();
    groups.dedup();
    groups
}

impl<H: Host> Expiries<'_, H> {
    fn due_listings(&mut self, now: Moment) -> Vec<Work> {
        let mut sightings = self.known.sightings.borrow_mut();
        let groups = sightings.overdue_groups(self.host.scope().0.interval, now);
        let mut listings = Vec::from_iter((!groups.is_empty()).then_some(Work::ListGroups(groups)));
        if sightings.is_whole_region_due(now) && !self.is_listing_the_region {
            self.is_listing_the_region = true;
            listings.push(Work::ListRegion { began: now });
        }
        listings
    }

    /// The jobs follow from the rules and the wall clock, so a clock that is set back takes a job away again.
    fn due_tries(&mut self, now: Now) -> Vec<Work> {
        let sightings = self.known.sightings.borrow();
        let tasks =
            reconcile::tasks(self.host.scope(), &self.known.memory, sightings.rules(), now.time);
        let ended: Vec<_> = self.jobs.extract_if(.., |task, _| !tasks.contains_key(task)).collect();
        let open = reconcile::expired_rules(
            self.host.scope(),
            &self.known.memory,
            sightings.rules(),
            now.time,
        );
        let open: Vec<_> = open.map(|(_, cluster)| cluster).collect();
        if open != self.cluster_of_each_open_rule
            || ended.iter().any(|(_, job)| job.report.is_some())
        {
            self.cluster_of_each_open_rule = open;
            self.publish_reports();
        }
        let mut tries = Vec::new();
        for (task, rules) in tasks {
            let head_start = match task.closing {
                Closing::AtOnce => Duration::ZERO,
                Closing::UnlessAPassKeepsIt => HEAD_START,
                Closing::ThroughTheGuards => HEAD_START_FOR_GUARDS,
            };
            let new = || Job { rules: Vec::new(), due: None, tries: 0, report: None };
            let job = self.jobs.entry(task.clone()).or_insert_with(new);
            // A rule that has just expired does not wait for a try that hangs, or for a long pause.
            if rules.iter().any(|rule| job.rules.iter().all(|known| known.id != rule.id)) {
                (job.due, job.tries) = (Some(now.moment + head_start), 0);
            }
            job.rules = rules;
            if job.due.take_if(|due| *due <= now.moment).is_some() {
                tries.push(Work::Close(task, job.rules.clone()));
            }
        }
        tries
    }

    fn take_in(&mut self, work: Work, Looked { rules: listed, report }: Looked) {
        let (now, known) = (self.host.now().moment, self.known);
        let mut sightings = known.sightings.borrow_mut();
        match (work, listed) {
            (Work::ListRegion { began }, listed) => {
                if let Err(failure) = &listed {
                    tracing::warn!(
                        "could not list the rules of {}: {failure}",
                        self.host.scope().2
                    );
                }
                self.is_listing_the_region = false;
                sightings.whole_region_listed(listed.as_ref().ok(), began, now);
                if let Ok(listed) = listed {
                    // A listing of rules does not show a group that has none.
                    sightings.forget_groups(|it| {
                        !listed.contains_key(it) && !known.memory.notes.has_group(it)
                    });
                }
            }
            (Work::ListGroups(_), listed) => sightings.add(&listed.unwrap_or_default(), now),
            (Work::Close(task, rules), listed) => {
                if let Ok(listed) = listed {
                    sightings.replace(&rules, &listed, now);
                }
                self.tried(&task, report, now);
            }
        }
    }

    /// If the try has closed everything, the job ends with the next look at the clock.
    fn tried(&mut self, task: &Task, report: Option<ClusterReport>, now: Moment) {
        let (config, options, _) = self.host.scope();
        let Some(job) = self.jobs.get_mut(task) else { return };
        let has_failed = report.as_ref().is_some_and(|it| !it.findings.errors.is_empty());
        job.tries += 1;
        // The pass that starts at an expiry reports a pause itself, and that ends the job.
        let is_too_early_to_report =
            job.tries == 1 && task.closing == Closing::AtOnce && !has_failed;
        let pause =
            if has_failed || is_too_early_to_report { RETRY } else { config.interval.max(RETRY) };
        job.due.get_or_insert(now + pause);
        job.report = report.filter(|_| !is_too_early_to_report).map(|report| ClusterReport {
            // What is left in a kept report is what is still to be done.
            changes: if options.dry_run { report.changes } else { Vec::new() },
            state: None,
            ..report
        });
        self.publish_reports();
    }

    fn publish_reports(&self) {
        let reports = self.jobs.values().filter_map(|job| job.report.clone()).collect();
        self.host.tell(Notice::Expiries(StillOpen {
            cluster_of_each_rule: self.cluster_of_each_open_rule.clone(),
            reports,
        }));
    }
}

struct Writes<'a, H>(&'a H);

impl<H: Host> Follower for Writes<'_, H> {
    fn wrote(&self, change: &Change) {
        self.0.tell(Notice::Wrote(change));
    }
}
