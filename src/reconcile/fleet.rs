//! Every account and region that a configuration selects.

use super::{EksCache, Options, RegionReport, Report};
use crate::aws::SharedHooks;
use crate::config::Config;
use crate::model::{Findings, Target};

/// Lives as long as the process, and with it each target's clients, retry budget and pacer.
pub struct Fleet;

impl Fleet {
    pub async fn connect(_hooks: Option<SharedHooks>) -> Self {
        todo!()
    }

    /// The targets, sorted, with any warnings. An error here stops the whole pass.
    pub async fn targets(
        &self,
        _config: &Config,
        _options: &Options,
    ) -> Result<(Vec<Target>, Findings), Findings> {
        todo!()
    }

    /// A pass over one target.
    pub async fn region(
        &self,
        _config: &Config,
        _target: &Target,
        _options: &Options,
        _cache: &EksCache,
    ) -> RegionReport {
        todo!()
    }

    /// A pass over every target, side by side. `progress` hears how many are done, of how many.
    pub async fn pass(
        &self,
        _config: &Config,
        _options: &Options,
        _progress: impl Fn(usize, usize),
    ) -> Report {
        todo!()
    }
}
