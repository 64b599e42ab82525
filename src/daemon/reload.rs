//! Reloads the configuration when its files change.
//!
//! It polls and compares the files' contents. A mounted `ConfigMap` is updated by swapping a
//! symlink, which file watchers miss.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::signal::unix::Signal;
use tokio::sync::watch;
use tokio::task::block_in_place;
use tokio::time::sleep;
use tracing::{error, info};

use super::gate::Gate;
use super::health;
use super::loaded::{Latest, LoadedConfig};
use super::metrics::Metrics;
use super::team_files::TeamFileWatcher;
use crate::config::{Config, Diagnostics, Sources, default_path};
use crate::model::{Code, Finding, Findings};

/// How often the files are read. This is also the longest that a pass can keep writing after an
/// edit.
const POLL_EVERY: Duration = Duration::from_millis(500);
/// The files must stay unchanged for this long before they are loaded. A half-written file is often
/// valid but lacks rules, which would then be removed. This is longer than an editor's save or a
/// checkout takes.
const SETTLE_TIME: Duration = Duration::from_secs(2);
/// The longest that edits may keep the daemon from writing. After this, it repairs drift again with
/// the last good configuration.
pub const MAX_WRITE_PAUSE: Duration = Duration::from_secs(15);

type Contents = Result<Sources, Findings>;

/// The files have changed, and the reloader is waiting for them to stop changing.
struct PendingEdit {
    began: Instant,
    last_change: Instant,
    is_overdue: bool,
}

pub struct Reloader {
    paths: Vec<PathBuf>,
    /// What the last poll read.
    seen: Contents,
    edit: Option<PendingEdit>,
    team_files: TeamFileWatcher,

    loaded: Arc<LoadedConfig>,
    metrics: Arc<Metrics>,
}

impl Reloader {
    pub fn start(paths: Vec<PathBuf>, metrics: Arc<Metrics>) -> Result<Self, Diagnostics> {
        // The default path is chosen only once. Otherwise deleting `./nodegate.yaml` would switch
        // the daemon to `/etc/nodegate`.
        let paths = if paths.is_empty() { vec![default_path()?] } else { paths };
        let sources = Sources::read(&paths)?;
        let ((mut config, warnings), mut team_files) =
            (sources.parse()?, TeamFileWatcher::default());
        team_files.fill_in(&mut config);
        let loaded = LoadedConfig::new(config, warnings.findings());
        Ok(Self { paths, seen: Ok(sources), edit: None, team_files, loaded, metrics })
    }

    pub fn loaded(&self) -> Arc<LoadedConfig> {
        self.loaded.clone()
    }

    pub async fn watch(
        mut self,
        mut hangup: Signal,
        latest: watch::Sender<Latest>,
        gate: Arc<Gate>,
    ) {
        loop {
            tokio::select! {
                () = sleep(POLL_EVERY) => block_in_place(|| self.poll(&latest)),
                _ = hangup.recv() => block_in_place(|| health::reloading(|| {
                    self.seen = self.read();
                    self.poll_team_files(Duration::ZERO);
                    self.load(&latest);
                    gate.request_resync();
                })),
            }
        }
    }

    fn read(&self) -> Contents {
        Sources::read(&self.paths).map_err(|errors| errors.findings())
    }

    fn poll_team_files(&mut self, settle: Duration) {
        if let Some(config) = self.team_files.poll(&self.loaded.latest(), settle) {
            self.loaded.latest.send_replace(config.into());
        }
    }

    fn poll(&mut self, latest: &watch::Sender<Latest>) {
        self.poll_team_files(SETTLE_TIME);
        let (contents, now) = (self.read(), Instant::now());
        if contents != self.seen {
            self.seen = contents;
            if self.edit.is_none() && self.is_equivalent_to_loaded() {
                return self.load(latest);
            }
            let edit = self.edit.get_or_insert_with(|| {
                // This closes the gate, so that running passes stop writing.
                latest.send_replace(None);
                PendingEdit { began: now, last_change: now, is_overdue: false }
            });
            edit.last_change = now;
        }
        let Some(edit) = &mut self.edit else { return };
        // One checkout can move a connection from the configuration to a team's file, and the two
        // changes can show up in different polls. Wait for the team's file too, or the connection
        // would be removed in between.
        let settle = if self.team_files.are_being_edited() {
            SETTLE_TIME + 2 * POLL_EVERY
        } else {
            SETTLE_TIME
        };
        if now - edit.last_change >= settle {
            self.load(latest);
        } else if now - edit.began >= MAX_WRITE_PAUSE && !edit.is_overdue {
            edit.is_overdue = true;
            let message = format!("the files have not stopped changing for {MAX_WRITE_PAUSE:?}");
            let finding = Finding::new(Code::ConfigInvalid, message)
                .fix("stop whatever keeps rewriting them, or send SIGHUP once they are complete");
            self.keep_last_good(vec![finding]);
            self.send(latest);
        }
    }

    /// Whether the files still mean the loaded configuration, as they do after an edit of comments
    /// or layout.
    fn is_equivalent_to_loaded(&self) -> bool {
        self.loaded.is_current
            && self.parse().is_ok_and(|(config, _)| config.digest == self.loaded.config.digest)
    }

    fn load(&mut self, latest: &watch::Sender<Latest>) {
        self.edit = None;
        match self.parse() {
            Ok((mut config, findings)) => {
                info!(rules = config.rules.len(), config = config.digest, "configuration reloaded");
                self.metrics.record_reload(true);
                if !self.loaded.is_current || config.digest != self.loaded.config.digest {
                    self.team_files.fill_in(&mut config);
                    self.loaded = LoadedConfig::new(config, findings);
                }
            }
            Err(findings) => self.keep_last_good(findings.errors),
        }
        self.send(latest);
    }

    /// Publishes the loaded configuration, unless it is already published. Publishing closes the
    /// gate, which interrupts the passes.
    fn send(&self, latest: &watch::Sender<Latest>) {
        latest.send_if_modified(|sent| {
            !sent
                .replace(self.loaded())
                .is_some_and(|previous| Arc::ptr_eq(&previous, &self.loaded))
        });
    }

    fn parse(&self) -> Result<(Config, Findings), Findings> {
        let sources = self.seen.as_ref().map_err(Clone::clone)?;
        let (config, warnings) = sources.parse().map_err(|errors| errors.findings())?;
        let (old, new) = (&self.loaded.config.owner, &config.owner);
        if old != new {
            let message = format!("`owner` changed from {old} to {new}, which needs a restart");
            return Err(Findings::error(Finding::new(Code::ConfigInvalid, message).fix(format!(
                "change it back; to rename the owner, stop the daemon, and run `nodegate release --to {new}` with the old configuration"
            ))));
        }
        Ok((config, warnings.findings()))
    }

    fn keep_last_good(&mut self, errors: Vec<Finding>) {
        error!(
            "configuration refused: it is invalid. Keeping the last good one, which removes only expired rules"
        );
        self.metrics.record_reload(false);
        if errors != self.loaded.findings.errors {
            let findings = Findings { errors, ..self.loaded.findings.clone() };
            self.loaded = Arc::new(LoadedConfig {
                config: self.loaded.config.clone(),
                latest: self.loaded.latest.clone(),
                findings,
                is_current: false,
            });
        }
    }
}
