//! Watches the configuration. It compares contents, because a mounted `ConfigMap` changes by the
//! swap of a symlink, which file watchers miss.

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

/// Also the longest that a pass can go on writing after an edit.
const POLL: Duration = Duration::from_millis(500);
/// A file that is half written is often valid, and lacks rules. This outlasts an editor's save or
/// the checkout of a folder.
const SETTLE: Duration = Duration::from_secs(2);
/// Nothing is written while the files change. Past this, drift must be repaired again.
pub const PATIENCE: Duration = Duration::from_secs(15);

type Contents = Result<Sources, Findings>;

/// An edit that has not settled yet.
struct Edit {
    began: Instant,
    last_change: Instant,
    overdue: bool,
}

pub struct Reloader {
    paths: Vec<PathBuf>,
    /// What the last look at the files showed.
    seen: Contents,
    edit: Option<Edit>,
    team_files: TeamFileWatcher,

    loaded: Arc<LoadedConfig>,
    metrics: Arc<Metrics>,
}

impl Reloader {
    pub fn start(paths: Vec<PathBuf>, metrics: Arc<Metrics>) -> Result<Self, Diagnostics> {
        // Settled once, so that deleting one default does not put the other in force.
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
                () = sleep(POLL) => block_in_place(|| self.look(&latest)),
                _ = hangup.recv() => block_in_place(|| health::reloading(|| {
                    self.seen = self.read();
                    self.look_at_teams(Duration::ZERO);
                    self.load(&latest);
                    gate.hurry();
                })),
            }
        }
    }

    fn read(&self) -> Contents {
        Sources::read(&self.paths).map_err(|errors| errors.findings())
    }

    fn look_at_teams(&mut self, settle: Duration) {
        if let Some(config) = self.team_files.look(&self.loaded.latest(), settle) {
            self.loaded.latest.send_replace(config.into());
        }
    }

    fn look(&mut self, latest: &watch::Sender<Latest>) {
        self.look_at_teams(SETTLE);
        let (contents, now) = (self.read(), Instant::now());
        if contents != self.seen {
            self.seen = contents;
            if self.edit.is_none() && self.mean_the_same() {
                return self.load(latest);
            }
            let edit = self.edit.get_or_insert_with(|| {
                latest.send_replace(None);
                Edit { began: now, last_change: now, overdue: false }
            });
            edit.last_change = now;
        }
        let Some(edit) = &mut self.edit else { return };
        // One checkout can move a connection from the configuration to a team's file, and be seen over two looks.
        let settle = if self.team_files.are_being_edited() { SETTLE + 2 * POLL } else { SETTLE };
        if now - edit.last_change >= settle {
            self.load(latest);
        } else if now - edit.began >= PATIENCE && !edit.overdue {
            edit.overdue = true;
            let message = format!("the files have not stopped changing for {PATIENCE:?}");
            let finding = Finding::new(Code::ConfigInvalid, message)
                .fix("stop what keeps rewriting them, or send SIGHUP when they are whole");
            self.refuse(vec![finding]);
            self.send(latest);
        }
    }

    /// Whether the files say what is in force, though their bytes may have changed.
    fn mean_the_same(&self) -> bool {
        self.loaded.is_current
            && self.parse().is_ok_and(|(config, _)| config.digest == self.loaded.config.digest)
    }

    fn load(&mut self, latest: &watch::Sender<Latest>) {
        self.edit = None;
        match self.parse() {
            Ok((mut config, findings)) => {
                info!(rules = config.rules.len(), config = config.digest, "configuration reloaded");
                self.metrics.reloaded(true);
                if !self.loaded.is_current || config.digest != self.loaded.config.digest {
                    self.team_files.fill_in(&mut config);
                    self.loaded = LoadedConfig::new(config, findings);
                }
            }
            Err(findings) => self.refuse(findings.errors),
        }
        self.send(latest);
    }

    /// Sending closes the gate, so what is already in force is not sent again.
    fn send(&self, latest: &watch::Sender<Latest>) {
        latest.send_if_modified(|sent| {
            !sent.replace(self.loaded()).is_some_and(|it| Arc::ptr_eq(&it, &self.loaded))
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

    fn refuse(&mut self, errors: Vec<Finding>) {
        error!("configuration refused; the last good one stays, and removes only expired rules");
        self.metrics.reloaded(false);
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
