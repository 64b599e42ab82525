//! The configuration that the daemon works under.

use std::sync::Arc;

use tokio::sync::watch;

use crate::config::Config;
use crate::model::Findings;

/// `None` while the files are being changed.
pub type Latest = Option<Arc<LoadedConfig>>;

/// What passes are to do.
#[derive(Debug)]
pub struct LoadedConfig {
    /// The last good configuration, with the teams' files as they were then.
    pub config: Arc<Config>,
    /// The same, with the teams' files as they have last settled.
    pub latest: watch::Sender<Arc<Config>>,
    /// Its warnings, and the errors of the files that failed to replace it.
    pub findings: Findings,
    /// Whether `config` is what the files say now.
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
