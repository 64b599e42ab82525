//! Finding and reading the configuration's files.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Config, Diagnostic, Diagnostics, Source, TeamFiles, read, yaml};
use crate::model::TeamName;

const DEFAULT_PATHS: [&str; 2] = ["nodegate.yaml", "/etc/nodegate"];
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// The bytes of every configuration file. The daemon compares these to notice an edit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sources {
    files: Vec<(String, Vec<u8>)>,
}

/// Reads a configuration and its teams' files. An error in those is that team's alone, and is kept with it.
pub fn load(paths: &[PathBuf]) -> Result<(Config, Diagnostics), Diagnostics> {
    let (mut config, warnings) = Sources::read(paths)?.parse()?;
    config.read_team_files();
    Ok((config, warnings))
}

impl Config {
    pub fn team_paths(&self) -> Vec<(TeamName, PathBuf)> {
        self.teams.iter().filter_map(|team| Some((team.name, team.path.clone()?))).collect()
    }

    pub fn read_team_files(&mut self) {
        for (team, path) in self.team_paths() {
            self.set_team_files(team, &Sources::of_a_team(&path));
        }
    }

    pub fn set_team_files(&mut self, name: TeamName, sources: &Result<Sources, Diagnostics>) {
        let files = match sources {
            Ok(sources) => TeamFiles {
                sources: Some(sources.clone()),
                ..read::team_files(sources.decoded(), &self.sets)
            },
            Err(errors) => TeamFiles { diagnostics: errors.clone(), ..TeamFiles::default() },
        };
        if let Some(team) = self.teams.iter_mut().find(|team| team.name == name) {
            team.files = files.into();
        }
    }
}

impl Sources {
    /// Reads files and folders; with no path, `./nodegate.yaml`, else `/etc/nodegate`.
    pub fn read(paths: &[PathBuf]) -> Result<Self, Diagnostics> {
        let paths = if paths.is_empty() { &[default_path()?] } else { paths };
        let mut diagnostics = Diagnostics::default();
        let mut found = Vec::new();
        for path in paths {
            match files_at(path) {
                Ok(files) if files.is_empty() => {
                    diagnostics
                        .error(no_files(path).fix("name each folder that has files with --config"));
                }
                Ok(files) => found.extend(files),
                Err(error) => diagnostics.error(error),
            }
        }
        // A file that is named twice, or by itself and through its folder, counts once.
        let mut seen = BTreeSet::new();
        found.retain(|path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));

        Self::read_within(found, (yaml::MAX_BYTES, yaml::too_large()), diagnostics)
    }

    /// Reads one team's file or folder.
    pub fn of_a_team(path: &Path) -> Result<Self, Diagnostics> {
        // A pipe or a device could keep the read waiting for ever.
        if path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir()) {
            return Err(Diagnostic::new(format!("{} is not a file", path.display())).into());
        }
        let found = files_at(path)?;
        if found.is_empty() {
            return Err(no_files(path)
                .fix("add one; for no connections, write `connections: {}` in it")
                .into());
        }
        let room = yaml::Budget::BYTES_FOR_A_TEAM;
        let message =
            format!("a team's files may have {} KiB together, and these have more", room >> 10);
        let too_large = Diagnostic::new(message).fix("use port ranges and sets");
        Self::read_within(found, (room, too_large), Diagnostics::default())
    }

    fn read_within(
        found: Vec<PathBuf>,
        (mut room, too_large): (usize, Diagnostic),
        mut diagnostics: Diagnostics,
    ) -> Result<Self, Diagnostics> {
        let mut files = Vec::new();
        for path in found {
            let name = path.display().to_string();
            match read_at_most(&path, room + 1) {
                Ok(bytes) if bytes.len() > room => {
                    return Err(too_large.under(&name).into());
                }
                Ok(bytes) => {
                    room -= bytes.len();
                    files.push((name, bytes));
                }
                Err(error) => diagnostics.error(unreadable(&path, &error)),
            }
        }
        if diagnostics.error_count() == 0 { Ok(Self { files }) } else { Err(diagnostics) }
    }

    pub fn from_text(name: &str, text: &str) -> Self {
        Self::from_bytes(name, text.as_bytes())
    }

    pub fn from_bytes(name: &str, bytes: &[u8]) -> Self {
        Self { files: vec![(name.into(), bytes.into())] }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|(name, _)| name.as_str())
    }

    /// The configuration with its warnings, or every error. Its teams' files are not read.
    pub fn parse(&self) -> Result<(Config, Diagnostics), Diagnostics> {
        let (config, warnings) = read::config(self.decoded())?;
        self.refuse_files_of_teams(&config)?;
        Ok((config, warnings))
    }

    fn decoded(&self) -> impl Iterator<Item = Arc<Source>> {
        self.files.iter().map(|(name, bytes)| Source::decode(name, bytes))
    }

    /// A file that is read as part of the configuration can set anything, whoever writes it.
    fn refuse_files_of_teams(&self, config: &Config) -> Result<(), Diagnostic> {
        for team in &config.teams {
            let Some(theirs) = team.path.as_deref().and_then(location) else { continue };
            let is_theirs = |path: &Path| location(path).is_some_and(|it| it == theirs);
            let is_read_by_the_team = |name: &&str| {
                let folder = Path::new(".").join(name).parent().map(Path::to_owned);
                is_theirs(Path::new(name)) || folder.is_some_and(|it| is_theirs(&it))
            };
            if let Some(name) = self.names().find(is_read_by_the_team) {
                let message = format!(
                    "teams.{}.files: {name} is also read as part of the configuration, which would give the team the platform's full powers",
                    team.name
                );
                let fix = "keep the team's files in a folder of their own, and do not name that with --config";
                return Err(Diagnostic::new(message).fix(fix));
            }
        }
        Ok(())
    }
}

/// One spelling for a path. A link at its end is not followed: a team may have made that, to get the configuration refused.
fn location(path: &Path) -> Option<PathBuf> {
    let Some(name) = path.file_name() else { return path.canonicalize().ok() };
    Some(Path::new(".").join(path.parent()?).canonicalize().ok()?.join(name))
}

/// Where the configuration is when no path is given.
pub fn default_path() -> Result<PathBuf, Diagnostic> {
    // A broken link is still the file that was meant, and no reason to fall back on another.
    let present = DEFAULT_PATHS.iter().map(PathBuf::from).find(|it| it.symlink_metadata().is_ok());
    present.ok_or_else(|| {
        Diagnostic::new("there is no configuration at ./nodegate.yaml or /etc/nodegate")
            .fix("name a file or a folder with --config")
    })
}

fn files_at(path: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let entries = fs::read_dir(path).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let entries = entries.map_err(|error| unreadable(path, &error))?;
    // A mounted ConfigMap is links into `..data`, which the dot keeps from being read again.
    // A broken link stays in, and fails: to skip it would be to drop its rules.
    let mut files: Vec<PathBuf> = entries
        .iter()
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        .map(fs::DirEntry::path)
        .filter(|file| {
            let extension = file.extension().unwrap_or_default();
            EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
        })
        .filter(|file| file.metadata().ok().is_none_or(|it| it.is_file()))
        .collect();
    files.sort();
    Ok(files)
}

fn no_files(folder: &Path) -> Diagnostic {
    Diagnostic::new(format!("the folder {} has no .yaml, .yml or .json file", folder.display()))
}

fn read_at_most(path: &Path, most: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(most as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn unreadable(path: &Path, error: &io::Error) -> Diagnostic {
    Diagnostic::new(format!("could not read {}: {error}", path.display()))
}
