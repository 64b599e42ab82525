//! Watches teams' files apart from the configuration. An edit of them stops no pass, so a team that keeps editing delays nobody.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tracing::info;

use crate::config::{Config, Diagnostics, Sources};

type Contents = Result<Sources, Diagnostics>;

/// By the path, which two teams may share.
#[derive(Default)]
pub struct TeamFileWatcher(BTreeMap<PathBuf, Followed>);

struct Followed {
    in_force: Contents,
    /// Other contents that the files have had since this moment.
    edit: Option<(Contents, Instant)>,
}

impl TeamFileWatcher {
    /// Gives a new configuration its teams' files. Those that were not followed yet are read now.
    pub fn fill_in(&mut self, config: &mut Config) {
        let paths = config.team_paths();
        self.0.retain(|known, _| paths.iter().any(|(_, path)| path == known));
        for (team, path) in paths {
            let read = |path: &PathBuf| Followed { in_force: Sources::of_a_team(path), edit: None };
            config.set_team_files(team, &self.0.entry(path).or_insert_with_key(read).in_force);
        }
    }

    /// Reads them all. If some have changed, and then stayed the same for `settle`, gives the configuration with those.
    pub fn look(&mut self, config: &Config, settle: Duration) -> Option<Config> {
        self.0.iter_mut().for_each(|(path, followed)| followed.look(path));
        let mut changed = None;
        for (path, followed) in &mut self.0 {
            let Some((contents, _)) = followed.edit.take_if(|(_, since)| since.elapsed() >= settle)
            else {
                continue;
            };
            followed.in_force = contents;
            for (team, _) in config.team_paths().into_iter().filter(|(_, its)| its == path) {
                changed
                    .get_or_insert_with(|| config.clone())
                    .set_team_files(team, &followed.in_force);
                info!(%team, "the team's files have changed");
            }
        }
        changed
    }

    pub fn are_being_edited(&self) -> bool {
        self.0.values().any(|followed| followed.edit.is_some())
    }
}

impl Followed {
    fn look(&mut self, path: &Path) {
        let contents = Sources::of_a_team(path);
        let is_now = |earlier: &Contents| {
            earlier.as_ref().map_err(Diagnostics::findings)
                == contents.as_ref().map_err(Diagnostics::findings)
        };
        if is_now(&self.in_force) {
            self.edit = None;
        } else if !self.edit.as_ref().is_some_and(|(edited, _)| is_now(edited)) {
            self.edit = Some((contents, Instant::now()));
        }
    }
}
