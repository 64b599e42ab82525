//! Finding and reading the configuration's files.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::{Config, Diagnostic, Diagnostics, Source, read, yaml};

const DEFAULT_PATHS: [&str; 2] = ["nodegate.yaml", "/etc/nodegate"];
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// The bytes of every configuration file. The daemon compares these to notice an edit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sources {
    files: Vec<(String, Vec<u8>)>,
}

impl Sources {
    /// Reads files and folders; with no path, `./nodegate.yaml`, else `/etc/nodegate`.
    pub fn read(paths: &[PathBuf]) -> Result<Self, Diagnostics> {
        let paths = if paths.is_empty() { &[default_path()?] } else { paths };
        let mut diagnostics = Diagnostics::default();
        let mut found = Vec::new();
        for path in paths {
            match files_at(path) {
                Ok(files) => found.extend(files),
                Err(error) => diagnostics.error(error),
            }
        }
        // A file that is named twice, or by itself and through its folder, counts once.
        let mut seen = BTreeSet::new();
        found.retain(|path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));

        let (mut files, mut room) = (Vec::new(), yaml::MAX_BYTES);
        for path in found {
            let name = path.display().to_string();
            match read_at_most(&path, room + 1) {
                Ok(bytes) if bytes.len() > room => {
                    return Err(yaml::too_large().under(&name).into());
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

    /// The configuration with its warnings, or every error.
    pub fn parse(&self) -> Result<(Config, Diagnostics), Diagnostics> {
        read::config(self.files.iter().map(|(name, bytes)| Source::decode(name, bytes)))
    }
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
    if files.is_empty() {
        let message = format!("the folder {} has no .yaml, .yml or .json file", path.display());
        return Err(Diagnostic::new(message).fix("name each folder that has files with --config"));
    }
    Ok(files)
}

fn read_at_most(path: &Path, most: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(most as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn unreadable(path: &Path, error: &io::Error) -> Diagnostic {
    Diagnostic::new(format!("could not read {}: {error}", path.display()))
}
