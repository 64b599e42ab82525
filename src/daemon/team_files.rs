//! Polls the teams' files, separately from the configuration. Editing them interrupts no pass, so a
//! team that keeps editing delays nobody else.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tracing::info;

use crate::config::{Config, Diagnostics, Sources};

type Contents = Result<Sources, Diagnostics>;

/// Keyed by path instead of by team, because two teams may share a path.
#[derive(Default)]
pub struct TeamFileWatcher(BTreeMap<PathBuf, WatchedPath>);

struct WatchedPath {
    loaded: Contents,
    /// New contents that have not settled yet, and when they were first seen.
    edit: Option<(Contents, Instant)>,
}

impl TeamFileWatcher {
    /// Adds the teams' files to a newly loaded configuration. Only paths that were not watched
    /// before are read now.
    pub fn fill_in(&mut self, config: &mut Config) {
        let paths = config.team_paths();
        self.0.retain(|known, _| paths.iter().any(|(_, path)| path == known));
        for (team, path) in paths {
            let read =
                |path: &PathBuf| WatchedPath { loaded: Sources::of_a_team(path), edit: None };
            config.set_team_files(team, &self.0.entry(path).or_insert_with_key(read).loaded);
        }
    }

    /// Reads every team's files. If some have changed and then stayed the same for `settle`,
    /// returns a copy of `config` that includes them.
    pub fn poll(&mut self, config: &Config, settle: Duration) -> Option<Config> {
        self.0.iter_mut().for_each(|(path, watched)| watched.poll(path));
        let mut changed = None;
        for (path, watched) in &mut self.0 {
            let Some((contents, _)) = watched.edit.take_if(|(_, since)| since.elapsed() >= settle)
            else {
                continue;
            };
            watched.loaded = contents;
            for (team, _) in
                config.team_paths().into_iter().filter(|(_, team_path)| team_path == path)
            {
                changed.get_or_insert_with(|| config.clone()).set_team_files(team, &watched.loaded);
                info!(%team, "the team's files have changed");
            }
        }
        changed
    }

    pub fn are_being_edited(&self) -> bool {
        self.0.values().any(|watched| watched.edit.is_some())
    }
}

impl WatchedPath {
    fn poll(&mut self, path: &Path) {
        let contents = Sources::of_a_team(path);
        let is_unchanged_since = |earlier: &Contents| {
            earlier.as_ref().map_err(Diagnostics::findings)
                == contents.as_ref().map_err(Diagnostics::findings)
        };
        if is_unchanged_since(&self.loaded) {
            self.edit = None;
        } else if !self.edit.as_ref().is_some_and(|(edited, _)| is_unchanged_since(edited)) {
            self.edit = Some((contents, Instant::now()));
        }
    }
}
