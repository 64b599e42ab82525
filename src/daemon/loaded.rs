//! The configuration that the daemon is currently using.

use std::sync::Arc;

use tokio::sync::watch;

use crate::config::Config;
use crate::model::Findings;

/// What the reloader publishes. It is `None` while the files are being edited.
pub type Latest = Option<Arc<LoadedConfig>>;

/// The last valid configuration, and whether the files still match it.
#[derive(Debug)]
pub struct LoadedConfig {
    /// The configuration, with the teams' files as they were when it was loaded.
    pub config: Arc<Config>,
    /// The same configuration, with later edits of the teams' files applied.
    pub latest: watch::Sender<Arc<Config>>,
    /// The configuration's warnings, and the errors in the current files if those are invalid.
    pub findings: Findings,
    /// `false` while the files are invalid or keep changing, so that `config` may be out of date.
    pub is_current: bool,
}

impl LoadedConfig {
    pub fn new(config: Config, findings: Findings) -> Arc<Self> {
        let config = Arc::new(config);
        Arc::new(Self {
            latest: watch::Sender::new(config.clone()),
            config,
            findings,
            is_current: true,
        })
    }

    pub fn latest(&self) -> Arc<Config> {
        self.latest.borrow().clone()
    }
}
