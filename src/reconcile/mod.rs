//! One pass: read, plan, write, until nothing is left.
//!
//! `plan`, `--once` and the daemon all call [`Run::pass`], once for each account and region. It reads
//! the region's clusters together, and then each goes through its own [`Rounds`](crate::plan::Rounds).
//! `expiry` runs beside it.

mod census;
mod cluster;
mod context;
mod execute;
mod expiry;
mod fleet;
mod once;
mod region;

use std::sync::Arc;

use futures::stream::LocalBoxStream;
use tokio::sync::{OnceCell, Semaphore};

pub use context::{Context, Follower};
pub use expiry::{Closes, HEAD_START, Looked, Task, expired_rules, tasks};
pub use fleet::Fleet;

use crate::config::{Config, Connection, NamedGroup, Patterns};
use crate::kubernetes::Kubernetes;
use crate::model::{AccountId, Census, Code, Detail, Finding, Findings, Target};
use crate::observe::{Depth, FirstReads, Observer};
use crate::plan::{Intent, Reads};
use crate::report::{RegionReport, Report};
use crate::resolve::{self, Asked, Unmatched};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Reads only, and reports what would be written.
    pub dry_run: bool,
    /// Also reads what only a person's questions need: stranded rules and prefix lists' entries.
    pub survey: bool,
    /// When to read the machines at the other end of the cluster's traffic, after its last plan.
    pub other_ends: OtherEnds,
    /// A survey also reads the rules of this group, and of all that its machines carry.
    pub asked_group: Option<NamedGroup>,
    /// A dry run plans this configuration too.
    pub base: Option<Arc<Config>>,
    /// Narrows the configuration's clusters.
    pub clusters: Patterns,
    /// Narrows the configuration's accounts.
    pub accounts: Vec<AccountId>,
    pub closes: Closes,
    pub intent: Intent,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OtherEnds {
    /// They take a listing of the VPC's interfaces, which is the largest read that there is.
    #[default]
    Never,
    /// If the pass has added a rule that the other end may block.
    ForNewRules,
    Always,
}

impl Options {
    fn depth(&self) -> Depth {
        match self.intent.planner.reads() {
            _ if self.survey => Depth::Survey,
            Reads::Usual => Depth::Pass,

            Reads::EveryClaim => Depth::Release,
        }
    }
}

/// Work on one account and region.
pub struct Run<'a, C> {
    pub cloud: &'a C,
    /// The same region, for calls that must not wait behind a pass's.
    pub for_expiries: &'a C,
    pub kubernetes: &'a dyn Kubernetes,
    pub config: &'a Config,
    pub target: &'a Target,
    pub options: &'a Options,
    pub context: Context<'a>,
    pub elsewhere: &'a dyn Elsewhere,
}

/// What the clusters of one pass share.
struct Pass<'a, C> {
    run: &'a Run<'a, C>,
    config: Arc<Config>,
    observer: &'a Observer<'a, C>,
    reads: FirstReads<'a>,
    /// Limits how many are planned at once. Each pass has its own, so a repair never queues behind a long one.
    planners: Semaphore,
    /// The pools of this region. They are read when the first cluster asks for them.
    pools: OnceCell<Census>,
}

/// Every other account and region of the configuration.
pub trait Elsewhere {
    /// Gives each part as it arrives.
    fn census(&self, detail: Detail) -> LocalBoxStream<'_, Census>;
}

/// Joins the regions' reports, and adds what only all of them together show: names that match
/// nothing. `whole` says that every target of the configuration is among them.
pub fn assemble(
    config: &Config,
    options: &Options,
    regions: Vec<RegionReport>,
    whole: bool,
) -> Report {
    let mut report = Report::join(regions);
    report.unmatched = unmatched(config, options, &report.regions, whole);
    report.findings.extend(report.unmatched.findings());
    report.findings.extend(of_teams(config, options, &report));
    report.findings.tidy();
    report
}

/// What is wrong with teams' files, and with `--team` also what was not checked. These findings belong to no cluster,
/// so a cluster's passes still count as successful.
fn of_teams(config: &Config, options: &Options, report: &Report) -> Findings {
    let planner = &options.intent.planner;
    let Some(team) = planner.team().and_then(|name| config.team(name)) else {
        return if planner.follows_the_rules() {
            config.findings_of_team_files()
        } else {
            Findings::default()
        };
    };
    let mut findings = team.findings_of_files();
    if report.clusters().next().is_none() && report.findings.errors.is_empty() {
        let message =
            format!("no cluster of team `{}` was found, so nothing was checked", team.name);
        let fix = "check the team's `clusters`, the account and the region";
        findings
            .errors
            .push(Finding::new(Code::UnknownCluster, message).fix(fix).for_team(Some(team.name)));
    } else if report.clusters().all(|cluster| cluster.state.is_some()) {
        let states = || report.clusters().flat_map(|cluster| &cluster.state);
        let is_nowhere = |connection: &&Connection| {
            states().flat_map(|it| it.connections.iter()).all(|it| it.name != connection.name)
        };
        findings.warnings.extend(team.files.connections.iter().filter(is_nowhere).map(|it| {
            let message = format!(
                "connection `{}` ({}) is for none of the clusters that were checked",
                it.name, it.origin
            );
            let fix = "check its `cluster`, `region` and `account`";
            Finding::new(Code::NoMatch, message).fix(fix).for_team(Some(team.name))
        }));
    }
    findings
}

/// The names that match nothing in these regions.
pub fn unmatched(
    config: &Config,
    options: &Options,
    regions: &[RegionReport],
    whole: bool,
) -> Unmatched {
    // What is missing from a part of the fleet may be in the rest.
    let is_whole =
        whole && options.accounts.is_empty() && options.intent.planner.follows_the_rules();
    let worked_on =
        regions.iter().flat_map(|region| &region.clusters).map(|cluster| &cluster.name).collect();
    let asked =
        Asked { clusters: &options.clusters, worked_on, is_whole, now: jiff::Timestamp::now() };
    let census: Option<Census> = regions.iter().map(|region| region.census(config)).collect();
    census.map(|census| resolve::unmatched(config, &asked, &census)).unwrap_or_default()
}
