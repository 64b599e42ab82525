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
/// Slips of the finger, and what Notepad adds. Nobody uses these to set a file aside.
const MISTYPED_ENDINGS: [&str; 14] = [
    ".yam",
    ".yal",
    ".ym",
    ".ymal",
    ".yalm",
    ".yaaml",
    ".yamll",
    ".yaml.txt",
    ".ylm",
    ".ymll",
    ".yml.txt",
    ".jsn",
    ".josn",
    ".json.txt",
];

/// The bytes of every configuration file. The daemon compares these to notice an edit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sources {
    files: Vec<(String, Vec<u8>)>,
}

/// Reads a configuration and its teams' files. An error in a team's files does not fail the load.
/// It is stored in that team's [`TeamFiles`].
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
    /// Reads the given files and folders, or the [`default_path`] if none is given.
    pub fn read(paths: &[PathBuf]) -> Result<Self, Diagnostics> {
        let paths = if paths.is_empty() { &[default_path()?] } else { paths };
        let mut diagnostics = Diagnostics::default();
        let mut found = Vec::new();
        for path in paths {
            match files_at(path) {
                Ok(files) if files.is_empty() => {
                    diagnostics.error(no_files(path).fix(
                        "subfolders are not read, so pass each folder that has files to --config",
                    ));
                }
                Ok(files) => found.extend(files),
                Err(error) => diagnostics.error(error),
            }
        }
        // A file is read once even if it is named twice, or both directly and through its folder.
        let mut seen = BTreeSet::new();
        found.retain(|path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));

        Self::read_files(found, yaml::MAX_BYTES, yaml::too_large(), diagnostics)
    }

    /// Reads one team's file or folder.
    pub fn of_a_team(path: &Path) -> Result<Self, Diagnostics> {
        // Reading a pipe or a device could block for ever.
        if path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir()) {
            return Err(Diagnostic::new(format!("{} is not a file", path.display())).into());
        }
        let found = files_at(path)?;
        if found.is_empty() {
            return Err(no_files(path)
                .fix("add a file; if the team has no connections, write `connections: {}` in it")
                .into());
        }
        let max_bytes = yaml::Budget::BYTES_FOR_A_TEAM;
        let message = format!(
            "the team's files are larger than the limit of {} KiB in total",
            max_bytes >> 10
        );
        let too_large = Diagnostic::new(message).fix("use port ranges and sets");
        Self::read_files(found, max_bytes, too_large, Diagnostics::default())
    }

    /// Fails with `too_large` as soon as the files together exceed `bytes_left`.
    fn read_files(
        found: Vec<PathBuf>,
        mut bytes_left: usize,
        too_large: Diagnostic,
        mut diagnostics: Diagnostics,
    ) -> Result<Self, Diagnostics> {
        let mut files = Vec::new();
        for path in found {
            let name = path.display().to_string();
            match read_at_most(&path, bytes_left + 1) {
                Ok(bytes) if bytes.len() > bytes_left => {
                    return Err(too_large.for_key(&name).into());
                }
                Ok(bytes) => {
                    bytes_left -= bytes.len();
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

    /// Returns the configuration and its warnings, or every error. The teams' files are not read.
    pub fn parse(&self) -> Result<(Config, Diagnostics), Diagnostics> {
        let (config, warnings) = read::config(self.decoded())?;
        self.refuse_team_files_in_config(&config)?;
        Ok((config, warnings))
    }

    fn decoded(&self) -> impl Iterator<Item = Arc<Source>> {
        self.files.iter().map(|(name, bytes)| Source::decode(name, bytes))
    }

    /// A file that is part of the configuration can set anything, so a team must not be able to
    /// write one.
    fn refuse_team_files_in_config(&self, config: &Config) -> Result<(), Diagnostic> {
        for team in &config.teams {
            let Some(team_path) = team.path.as_deref().and_then(resolve_parent) else { continue };
            let is_team_path = |path: &Path| resolve_parent(path).as_ref() == Some(&team_path);
            let is_team_file = |name: &&str| {
                let file = Path::new(".").join(name);
                is_team_path(Path::new(name)) || file.parent().is_some_and(is_team_path)
            };
            if let Some(name) = self.names().find(is_team_file) {
                let message = format!(
                    "teams.{}.files: {name} is also read as part of the configuration, which would give the team the platform's full powers",
                    team.name
                );
                let fix = "keep the team's files in a folder of their own, and do not pass that folder to --config";
                return Err(Diagnostic::new(message).fix(fix));
            }
        }
        Ok(())
    }
}

/// Canonicalises all but the last component of a path. A symlink there is not followed, because a
/// team could point one at a configuration file and so make the whole configuration invalid.
fn resolve_parent(path: &Path) -> Option<PathBuf> {
    let Some(name) = path.file_name() else { return path.canonicalize().ok() };
    Some(Path::new(".").join(path.parent()?).canonicalize().ok()?.join(name))
}

/// The first of `./nodegate.yaml` and `/etc/nodegate` that exists.
pub fn default_path() -> Result<PathBuf, Diagnostic> {
    // A broken symlink counts as existing. It should cause an error, not a fallback to another
    // configuration.
    let present =
        DEFAULT_PATHS.iter().map(PathBuf::from).find(|path| path.symlink_metadata().is_ok());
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
    // A mounted ConfigMap consists of symlinks into `..data`, so skipping dot files avoids reading
    // it twice. A broken symlink is kept and fails later, because skipping it would remove its
    // rules.
    let visible = entries
        .iter()
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        .map(fs::DirEntry::path);
    let is_mistyped = |file: &PathBuf| {
        let name = file.to_string_lossy().to_ascii_lowercase();
        MISTYPED_ENDINGS.iter().any(|ending| name.ends_with(ending))
    };
    if let Some(file) = visible.clone().filter(is_mistyped).min() {
        let message = format!(
            "{} would be skipped, because its name does not end in .yaml, .yml or .json",
            file.display()
        );
        return Err(Diagnostic::new(message).fix("correct its name, or move it out of the folder"));
    }
    let mut files: Vec<PathBuf> = visible
        .filter(|file| {
            let extension = file.extension().unwrap_or_default();
            EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
        })
        .filter(|file| file.metadata().ok().is_none_or(|metadata| metadata.is_file()))
        .collect();
    files.sort();
    Ok(files)
}

fn no_files(folder: &Path) -> Diagnostic {
    Diagnostic::new(format!("the folder {} has no .yaml, .yml or .json file", folder.display()))
}

fn read_at_most(path: &Path, max_bytes: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(max_bytes as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn unreadable(path: &Path, error: &io::Error) -> Diagnostic {
    Diagnostic::new(format!("could not read {}: {error}", path.display()))
}
