//! One pass: read, plan, write, until nothing is left.
//!
//! `plan`, `--once` and the daemon all run [`region`], once for each account and region. It reads
//! the region's clusters together, and then each goes through its own loop in `cluster`.

mod cluster;
mod ec2;
mod eks;
mod fleet;
mod journal;
mod names;
mod overlay;
mod region;
mod write;

pub use eks::EksCache;
pub use fleet::Fleet;
pub use region::region;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::config::{Config, Patterns};
use crate::model::{AccountId, ClaimKey, ClusterName, Findings, GroupId, Target};
use crate::plan::{Goal, Intent};
use crate::report::{RegionReport, Report};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Reads only, and reports what would be written.
    pub dry_run: bool,
    /// Also reads what only a person's questions need: stranded rules and prefix lists' entries.
    pub survey: bool,
    /// Narrows the configuration's clusters.
    pub clusters: Patterns,
    /// Narrows the configuration's accounts.
    pub accounts: Vec<AccountId>,
    pub intent: Intent,
}

impl Options {
    fn is_release(&self) -> bool {
        matches!(self.intent.goal, Goal::Release(_))
    }
}

/// What every part of a pass over one target works with.
struct Pass<'a, C> {
    cloud: &'a C,
    config: &'a Config,
    target: &'a Target,
    options: &'a Options,
    cache: &'a EksCache,
    /// Every cluster that EKS lists.
    listed: Arc<[ClusterName]>,
    /// The groups on which this owner has claims. Known only from a survey of the whole region.
    claimed: BTreeMap<ClaimKey, BTreeSet<GroupId>>,
}

/// Joins the regions' reports, and adds what only all of them together show: names that match
/// nothing. `whole` says that every target of the configuration is among them.
pub fn assemble(
    config: &Config,
    options: &Options,
    mut regions: Vec<RegionReport>,
    whole: bool,
) -> Report {
    regions.sort_by(|a, b| a.target.cmp(&b.target));
    let mut findings = Findings::default();
    for region in &regions {
        findings.extend(region.findings.clone());
        for cluster in &region.clusters {
            findings.extend(cluster.findings.clone());
        }
    }
    findings.extend(names::unmatched(config, options, &regions, whole));
    findings.tidy();
    Report { regions, findings }
}
