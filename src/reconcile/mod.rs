//! One pass: read, plan, write, until nothing is left.

mod fleet;
mod report;

pub use fleet::Fleet;
pub use report::{ClusterReport, ClusterState, RegionReport, Report, Tally};

use crate::aws::Cloud;
use crate::config::{Config, Patterns};
use crate::model::{AccountId, Target};
use crate::plan::Intent;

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

/// What EKS said in earlier passes over one target. A pass never writes on its word.
#[derive(Debug, Default)]
pub struct EksCache;

/// Runs a pass over the selected clusters of one target.
pub async fn region(
    _cloud: &impl Cloud,
    _config: &Config,
    _target: &Target,
    _options: &Options,
    _cache: &EksCache,
) -> RegionReport {
    todo!()
}

/// Joins the regions' reports, and adds what only all of them together show: names that match
/// nothing. `whole` says that every target of the configuration is among them.
pub fn assemble(
    _config: &Config,
    _options: &Options,
    _regions: Vec<RegionReport>,
    _whole: bool,
) -> Report {
    todo!()
}
