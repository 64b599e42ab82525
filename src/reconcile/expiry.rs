//! Closes expired rules, from EC2's rules and the clock. It runs beside the pass and waits for none of the
//! pass's calls, so an outage elsewhere cannot keep a port open.
//!
//! [`tasks`] sorts the expired rules of a listing, and [`Run::close`] does one task. Tasks are independent,
//! so a group whose call hangs delays no other. Only [`Closing::ThroughTheGuards`] reads EKS.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{Either, join_all, select};
use futures::{FutureExt, stream};
use jiff::Timestamp;

use super::{Context, Options, Run, census};
use crate::aws::{Cloud, Reply};
use crate::config::Config;
use crate::model::{
    Census, Claim, Cluster, ClusterName, Code, Existence, Failure, Finding, Findings, GroupId,
    LiveRule, Snapshot, Stopped, Target, text,
};
use crate::observe::{self, Cache, RulesByGroup};
use crate::place::Need;
use crate::plan::planners::Expire;
use crate::plan::{Closing, Fetched, Intent, Memory, Next, Rounds};
use crate::report::{ClusterReport, RegionReport};
use crate::resolve::Lookup;

/// How long a pass is left to close or to claim an expired rule, with all that it knows of the cluster.
/// A pass that is not stuck gets that far in less, unless the fleet is very large.
pub const HEAD_START: Duration = Duration::from_secs(3);
/// How long EKS gets to show that a name in `paused` is a typo for this cluster's. After that the rule closes.
const PAUSE_LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

/// Which expired rules a run closes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Closes {
    #[default]
    EveryExpiredRule,
    /// For an account whose organizational units are unknown. The file may have extended any other rule there.
    OnlyGrants,
}

/// Expired rules that are closed together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Task {
    pub cluster: ClusterName,
    pub closing: Closing,
    /// `None` for the guards, which judge all of a cluster's groups at once.
    group: Option<GroupId>,
}

/// The expired rules that this run looks after and has not revoked, each with its cluster.
pub fn expired_rules<'r>(
    (config, options, _): (&Config, &Options, &Target),
    memory: &Memory,
    rules: impl Iterator<Item = &'r LiveRule>,
    now: Timestamp,
) -> impl Iterator<Item = (&'r LiveRule, ClusterName)> {
    rules
        .filter(move |rule| rule.has_expired(now) && !memory.is_revoked(rule))
        .filter_map(|rule| Some((rule, cluster_of(config, memory, rule)?)))
        .filter(|(_, cluster)| options.clusters.admits(cluster.as_str()))
}

/// Those of them that this run may close, and that no pass has dealt with.
pub fn tasks<'r>(
    (config, options, target): (&Config, &Options, &Target),
    memory: &Memory,
    rules: impl Iterator<Item = &'r LiveRule>,
    now: Timestamp,
) -> BTreeMap<Task, Vec<LiveRule>> {
    let mut tasks: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (rule, cluster) in expired_rules((config, options, target), memory, rules, now) {
        if !memory.notes.is_left_open(rule)
            && (options.closes == Closes::EveryExpiredRule
                || rule.last_to_expire(now).is_some_and(Claim::is_grant))
        {
            let closing = Closing::of(config, (target, &cluster), rule, now);
            let group = (closing != Closing::ThroughTheGuards).then(|| rule.group.clone());
            tasks.entry(Task { cluster, closing, group }).or_default().push(rule.clone());
        }
    }
    tasks
}

/// This owner closes its own rules anywhere, and other owners' in the clusters that it selects.
fn cluster_of(config: &Config, memory: &Memory, rule: &LiveRule) -> Option<ClusterName> {
    // The key for a long name is cut, so the name is taken from elsewhere if it can be.
    let written = config.clusters.iter().chain(config.paused.iter()).filter(|it| !it.is_glob());
    let mut known = memory.notes.clusters();
    known.extend(written.map(|entry| ClusterName::new(entry.as_str())));
    let timed = rule.tags.claims().filter(|(_, claim)| claim.end().is_some());
    let candidates = timed.map(|(claimant, _)| {
        let name = known.iter().find(|name| claimant.is_for(name)).cloned();
        let name = name.unwrap_or_else(|| ClusterName::new(claimant.cluster));
        (config.clusters.matches(name.as_str()), claimant.owner == config.owner.as_str(), name)
    });
    let best = candidates.filter(|(is_selected, is_ours, _)| *is_selected || *is_ours).max();
    best.map(|(.., name)| name).or_else(|| memory.notes.carriers_of(&rule.group).into_iter().next())
}

/// What one look at some groups found and did.
pub struct Looked {
    pub rules: Reply<RulesByGroup>,
    /// `None` if no rule was left for the task.
    pub report: Option<ClusterReport>,
}

impl<C: Cloud> Run<'_, C> {
    /// For a command whose pass could not start.
    pub(super) async fn close_without_a_pass(&self) -> RegionReport {
        let listed = match observe::rules_by_group(self.for_expiries, None).await {
            Ok(listed) => listed,
            Err(failure) => {
                let stopped =
                    Stopped::by(failure, "could not list the rules, so expired grants stay open");
                return RegionReport::failed(self.target, stopped);
            }
        };
        let tasks = self.tasks(listed.values().flat_map(|rules| rules.iter()));
        let expiries = join_all(tasks.iter().map(|(task, rules)| self.close(task, rules))).await;
        RegionReport { expiries, ..RegionReport::failed(self.target, Findings::default().into()) }
    }

    /// For the daemon: lists the rules of these groups, or of the whole region, and does the task if the
    /// listing still has rules for it.
    pub async fn look_for_expiries(
        &self,
        groups: Option<&[GroupId]>,
        task: Option<&Task>,
    ) -> Looked {
        let rules = observe::rules_by_group(self.for_expiries, groups).await;
        let report = match (task, &rules) {
            (None, _) => None,
            (Some(task), Err(failure)) => {
                let error =
                    failure.finding("could not read some expired rules, so they are still open");
                Some(ClusterReport::failed(
                    self.target,
                    &task.cluster,
                    Findings::error(error),
                    failure,
                ))
            }
            (Some(task), Ok(listed)) => {
                match self.tasks(listed.values().flat_map(|it| it.iter())).get(task) {
                    Some(rules) => Some(self.close(task, rules).await),
                    None => None,
                }
            }
        };
        Looked { rules, report }
    }

    pub(super) fn tasks<'r>(
        &self,
        rules: impl Iterator<Item = &'r LiveRule>,
    ) -> BTreeMap<Task, Vec<LiveRule>> {
        tasks(
            (self.config, self.options, self.target),
            self.context.memory,
            rules,
            self.cloud.now(),
        )
    }

    /// `rules` are from a first read. As with any removal, a second must agree.
    pub(super) async fn close(&self, task: &Task, rules: &[LiveRule]) -> ClusterReport {
        let notes = &self.context.memory.notes;
        let planner = Expire {
            rules: rules.iter().filter_map(|rule| rule.id.clone()).collect(),
            closing: task.closing,
            carriers: task.group.iter().flat_map(|group| notes.carriers_of(group)).collect(),
        };
        let intent = Intent { planner: Arc::new(planner), ..self.options.intent.clone() };
        let options = Options { intent, dry_run: self.options.dry_run, ..Options::default() };
        let run = Run { cloud: self.for_expiries, options: &options, ..*self };
        match &task.group {
            Some(group) => run.close_without_guards(&task.cluster, group, rules).await,
            None => run.close_through_the_guards(&task.cluster, rules).await,
        }
    }

    async fn close_without_guards(
        &self,
        name: &ClusterName,
        group: &GroupId,
        rules: &[LiveRule],
    ) -> ClusterReport {
        let cluster = Cluster::bare(name.clone(), Existence::Unselected);
        let mut snapshot = Snapshot::new(self.target.clone(), Arc::new(cluster));
        snapshot.rules.insert(group.clone(), Arc::new(rules.to_vec()));
        self.context.memory.notes.fill_in_names(&mut snapshot);
        let (config, intent) = (Arc::new(self.config.clone()), self.options.intent.clone());
        let mut rounds = Rounds::new(
            config,
            intent,
            self.context.memory.clone(),
            snapshot,
            self.options.dry_run,
        );
        let ended = self.drive_on_rules_alone(&mut rounds, group).await;
        let mut report = ClusterReport::of(name.clone(), rounds.finish(ended.err().as_ref()));
        report
            .changes
            .iter_mut()
            .for_each(|change| self.context.memory.notes.fill_in_group(change));
        report.place(self.target);
        report
    }

    /// These plans are tiny, so they are made right here and do not queue for a thread.
    async fn drive_on_rules_alone(&self, rounds: &mut Rounds, group: &GroupId) -> Reply<()> {
        loop {
            match rounds.next(self.cloud.now()) {
                Next::Read { after } => {
                    self.pause(after).await;
                    let rules =
                        observe::rules_by_group(self.cloud, Some(std::slice::from_ref(group)))
                            .await?;
                    rounds.read(Snapshot { rules, ..rounds.snapshot().clone() });
                    self.record(rounds);
                }
                Next::Fetch(Need::Names(entries)) => {
                    let census = self.look_up_in_time(&rounds.snapshot().census, &entries).await;
                    rounds.fetched(&Fetched::Census(Arc::new(census)));
                }
                Next::Write(batches) => self.execute(batches, rounds).await,
                // Only the guards, and cached EKS data, lead to the other reads.
                Next::Done | Next::Fetch(_) | Next::DescribeAgain => return Ok(()),
            }
        }
    }

    async fn look_up_in_time(&self, known: &Census, entries: &[Lookup]) -> Census {
        let detail = census::detail_for(entries);
        let here =
            census::of(self.cloud, self.kubernetes, self.config, self.target, detail).into_stream();
        let found =
            census::extend(known, entries, stream::select(here, self.elsewhere.census(detail)));
        match select(pin!(found), pin!(self.cloud.sleep(PAUSE_LOOKUP_TIMEOUT))).await {
            Either::Left((census, _)) => census,
            Either::Right(_) => {
                let parts = [
                    known.clone(),
                    Census::unread("the clusters that EKS was slow to list".into()),
                ];
                Census { asked_everywhere: Some(detail), ..parts.into_iter().collect() }
            }
        }
    }

    /// Reads the cluster as a pass does, with these rules' groups, even if the file does not select it.
    async fn close_through_the_guards(
        &self,
        name: &ClusterName,
        rules: &[LiveRule],
    ) -> ClusterReport {
        let groups: BTreeSet<_> = rules.iter().map(|rule| rule.group.clone()).collect();
        let follower = super::context::OnlyWrites(self.context.follower);
        let context = Context { cache: &Cache::default(), follower: &follower, ..self.context };
        let mut region =
            Box::pin(Run { context, ..*self }.pass_with(None, Some((name, groups)))).await;
        match (region.clusters.pop(), region.failure) {
            (Some(report), _) if report.state.is_some() || !report.changes.is_empty() => report,
            (report, failure) => {
                let failure =
                    report.and_then(|it| it.failures.into_iter().next()).or(failure.map(|it| *it));
                let failure = failure.unwrap_or_else(|| {
                    Failure::incomplete("eks:ListClusters", "it lacks the cluster")
                });
                let findings = Findings {
                    held: waiting_for_the_guards(rules, &failure),
                    ..Findings::default()
                };
                ClusterReport::failed(self.target, name, findings, &failure)
            }
        }
    }
}

fn waiting_for_the_guards(rules: &[LiveRule], failure: &Failure) -> Vec<Finding> {
    let groups: BTreeSet<_> = rules.iter().map(|rule| &rule.group).collect();
    let hold = |group: &GroupId| {
        let on_it: Vec<_> = rules.iter().filter(|rule| rule.group == *group).collect();
        let message = format!(
            "not removing {} on {group}: the cluster may depend on that traffic, and could not be read ({}: {})",
            text::count(on_it.len(), "expired rule"),
            failure.action,
            failure.code
        );
        Finding::new(Code::RemovalInDoubt, message)
            .fix("fix that failure if it persists; the next pass that has none goes ahead")
            .on(group)
            .listing(on_it)
    };
    groups.into_iter().map(hold).collect()
}
