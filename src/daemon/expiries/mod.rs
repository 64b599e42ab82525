//! The expiry loop, which closes the expired rules of one account and region. It is separate from
//! the pass loop, so that it keeps working when passes hang, fail or cannot start.

mod known_rules;
mod loops;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::host::{Host, Notice, OpenExpiredRules};

use super::timing::{Moment, Now};
use crate::model::{Change, ClusterName, GroupId, LiveRule};
use crate::observe::Cache;
use crate::plan::{Closing, Memory};
use crate::reconcile::{self, Context, Follower, HEAD_START, Looked, Task};
use crate::report::ClusterReport;
use known_rules::KnownRules;
pub use loops::ExpiryLoops;

/// The wall clock can jump, for example after a suspend, so the loop checks it at least this often.
const LONGEST_SLEEP: Duration = Duration::from_millis(500);
/// The delay after a failed read or revoke. It does not grow, because a port stays open meanwhile.
const RETRY_DELAY: Duration = Duration::from_secs(3);
/// How long to wait before closing a rule that needs the guards. The guards read the whole cluster,
/// and so does the pass that starts when the rule expires. Letting that pass go first usually saves
/// the second read.
const HEAD_START_FOR_GUARDS: Duration = Duration::from_secs(10);

/// What the pass loop and the expiry loop of one account and region both remember. It survives a
/// reload, and a failure to list the accounts.
#[derive(Default)]
pub struct RegionMemory {
    pub memory: Arc<Memory>,
    pub(super) known_rules: RefCell<KnownRules>,
}

/// The progress of a [`Task`] whose rules are still open.
struct Job {
    rules: Vec<LiveRule>,
    /// When to make the next attempt. `None` while an attempt is running.
    due: Option<Moment>,
    attempts: usize,
    /// Why the last attempt left a rule open.
    report: Option<ClusterReport>,
}

/// An operation that the loop runs in the background.
enum Work {
    ListRegion { began: Moment },
    ListGroups(Vec<GroupId>),
    Close(Task, Vec<LiveRule>),
}

struct ExpiryLoop<'a, H> {
    host: &'a H,
    region: &'a RegionMemory,
    jobs: BTreeMap<Task, Job>,
    cluster_of_each_open_rule: Vec<ClusterName>,
    is_listing_the_region: bool,
}

/// Closes rules as they expire. After `stop` completes, it waits for running attempts and returns.
pub async fn close_expired(host: &impl Host, region: &RegionMemory, stop: impl Future) {
    let mut expiry_loop = ExpiryLoop {
        host,
        region,
        jobs: BTreeMap::new(),
        cluster_of_each_open_rule: Vec::new(),
        is_listing_the_region: false,
    };
    let (cache, follower) = (Cache::default(), WriteReporter(host));
    let context = Context { cache: &cache, memory: &region.memory, follower: &follower };
    let start = async |work: Work| {
        let (groups, task) = match &work {
            Work::ListRegion { .. } => (None, None),
            Work::ListGroups(groups) => (Some(groups.clone()), None),
            Work::Close(task, rules) => (Some(groups_of(rules)), Some(task)),
        };
        let result = Box::pin(host.look_for_expiries(groups.as_deref(), task, context)).await;
        (work, result)
    };
    let (mut listings, mut attempts) = (FuturesUnordered::new(), FuturesUnordered::new());
    let mut stop = pin!(stop);
    expiry_loop.publish_reports();
    loop {
        let now = host.now();
        listings.extend(expiry_loop.due_listings(now.moment).into_iter().map(&start));
        attempts.extend(expiry_loop.due_attempts(now).into_iter().map(&start));
        tokio::select! {
            biased;
            Some((work, result)) = attempts.next() => expiry_loop.record_result(work, result),
            Some((work, result)) = listings.next() => expiry_loop.record_result(work, result),
            _ = &mut stop => break,
            () = host.sleep(LONGEST_SLEEP) => {}
        }
    }
    drop(listings);
    attempts.count().await;
}

fn groups_of(rules: &[LiveRule]) -> Vec<GroupId> {
    let mut groups: Vec<_> = rules.iter().map(|rule| rule.group.clone()).collect();
    groups.sort();
    groups.dedup();
    groups
}

impl<H: Host> ExpiryLoop<'_, H> {
    fn due_listings(&mut self, now: Moment) -> Vec<Work> {
        let mut known_rules = self.region.known_rules.borrow_mut();
        let groups = known_rules.take_overdue_groups(self.host.scope().0.interval, now);
        let mut listings = Vec::from_iter((!groups.is_empty()).then_some(Work::ListGroups(groups)));
        if known_rules.is_whole_region_due(now) && !self.is_listing_the_region {
            self.is_listing_the_region = true;
            listings.push(Work::ListRegion { began: now });
        }
        listings
    }

    /// Updates the jobs, and returns the attempts that are due. The jobs are derived from the rules
    /// and the wall clock each time, so setting the clock back cancels a job.
    fn due_attempts(&mut self, now: Now) -> Vec<Work> {
        let known_rules = self.region.known_rules.borrow();
        let tasks =
            reconcile::tasks(self.host.scope(), &self.region.memory, known_rules.rules(), now.time);
        let ended: Vec<_> = self.jobs.extract_if(.., |task, _| !tasks.contains_key(task)).collect();
        let open = reconcile::expired_rules(
            self.host.scope(),
            &self.region.memory,
            known_rules.rules(),
            now.time,
        );
        let open: Vec<_> = open.map(|(_, cluster)| cluster).collect();
        if open != self.cluster_of_each_open_rule
            || ended.iter().any(|(_, job)| job.report.is_some())
        {
            self.cluster_of_each_open_rule = open;
            self.publish_reports();
        }
        let mut attempts = Vec::new();
        for (task, rules) in tasks {
            let head_start = match task.closing {
                Closing::AtOnce => Duration::ZERO,
                Closing::UnlessAPassKeepsIt => HEAD_START,
                Closing::ThroughTheGuards => HEAD_START_FOR_GUARDS,
            };
            let new = || Job { rules: Vec::new(), due: None, attempts: 0, report: None };
            let job = self.jobs.entry(task.clone()).or_insert_with(new);
            // A newly expired rule restarts the job, so that it does not wait for an attempt that
            // hangs or for a long retry delay.
            if rules.iter().any(|rule| job.rules.iter().all(|earlier| earlier.id != rule.id)) {
                (job.due, job.attempts) = (Some(now.moment + head_start), 0);
            }
            job.rules = rules;
            if job.due.take_if(|due| *due <= now.moment).is_some() {
                attempts.push(Work::Close(task, job.rules.clone()));
            }
        }
        attempts
    }

    fn record_result(&mut self, work: Work, Looked { rules: listed, report }: Looked) {
        let (now, region) = (self.host.now().moment, self.region);
        let mut known_rules = region.known_rules.borrow_mut();
        match (work, listed) {
            (Work::ListRegion { began }, listed) => {
                if let Err(failure) = &listed {
                    tracing::warn!(
                        "could not list the rules of {}: {failure}",
                        self.host.scope().2
                    );
                }
                self.is_listing_the_region = false;
                known_rules.whole_region_listed(listed.as_ref().ok(), began, now);
                if let Ok(listed) = listed {
                    // A group without rules is absent from the listing although it exists, so keep
                    // the groups that the passes still know.
                    known_rules.forget_groups(|group| {
                        !listed.contains_key(group) && !region.memory.notes.has_group(group)
                    });
                }
            }
            (Work::ListGroups(_), listed) => known_rules.add(&listed.unwrap_or_default(), now),
            (Work::Close(task, rules), listed) => {
                if let Ok(listed) = listed {
                    known_rules.replace(&rules, &listed, now);
                }
                self.record_attempt(&task, report, now);
            }
        }
    }

    /// Schedules the next attempt. If this one closed every rule, `due_attempts` drops the job
    /// before then.
    fn record_attempt(&mut self, task: &Task, report: Option<ClusterReport>, now: Moment) {
        let (config, options, _) = self.host.scope();
        let Some(job) = self.jobs.get_mut(task) else { return };
        let has_failed = report.as_ref().is_some_and(|report| !report.findings.errors.is_empty());
        job.attempts += 1;
        // If the cluster is paused, the pass that starts at the expiry reports that, which ends
        // this job. Reporting the first attempt too would log it twice.
        let is_too_early_to_report =
            job.attempts == 1 && task.closing == Closing::AtOnce && !has_failed;
        let pause = if has_failed || is_too_early_to_report {
            RETRY_DELAY
        } else {
            config.interval.max(RETRY_DELAY)
        };
        job.due.get_or_insert(now + pause);
        job.report = match report {
            Some(report) if !is_too_early_to_report => Some(ClusterReport {
                // A stored report lists only pending changes, and only a dry run has those.
                changes: if options.dry_run { report.changes } else { Vec::new() },
                state: None,
                ..report
            }),
            _ => None,
        };
        self.publish_reports();
    }

    fn publish_reports(&self) {
        let reports = self.jobs.values().filter_map(|job| job.report.clone()).collect();
        self.host.notify(Notice::Expiries(OpenExpiredRules {
            cluster_of_each_rule: self.cluster_of_each_open_rule.clone(),
            reports,
        }));
    }
}

/// Tells the host about each write, for the metrics.
struct WriteReporter<'a, H>(&'a H);

impl<H: Host> Follower for WriteReporter<'_, H> {
    fn wrote(&self, change: &Change) {
        self.0.notify(Notice::Wrote(change));
    }
}
