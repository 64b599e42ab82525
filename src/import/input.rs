//! Reads the files, and sorts them by the tool that they are for.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::messages::finding;
use super::terraform::{self, File, Part};
use super::unreadable::{self, Encrypted};
use super::value::{Kind, Value};
use crate::config::yaml::{self, Node};
use crate::config::{Diagnostics, Source};
use crate::model::{Code, Finding, Findings, Origin};

#[derive(Default)]
pub struct Input {
    pub names: Vec<String>,
    pub terraform: Vec<Part>,
    pub states: Vec<Value>,
    pub ansible: Vec<Value>,
    /// A message for each file that import does not read, and can go on without.
    pub not_read: Vec<Finding>,
}

/// A file that cannot be read stops the import, because it may set values that the other files use.
pub fn read(paths: &[PathBuf]) -> Result<Input, Findings> {
    let failure = |path: &Path, error: &dyn std::fmt::Display| {
        finding(format!("could not read {}: {error}", path.display()))
    };
    let mut input = Input::default();
    let (mut bytes_left, mut budget) = (yaml::MAX_BYTES, yaml::Budget::default());
    for path in paths {
        for file in files_at(path).map_err(|error| Findings::error(failure(path, &error)))? {
            let bytes = read_at_most(&file, bytes_left + 1)
                .map_err(|error| Findings::error(failure(&file, &error)))?;
            bytes_left = bytes_left.checked_sub(bytes.len()).ok_or_else(|| {
                let why =
                    format!("the input is larger than the limit of {} MiB", yaml::MAX_BYTES >> 20);
                let fix = "import fewer files at a time, or use --live; docs/reference/import.md shows \
                     how to shrink a state";
                Findings::error(failure(&file, &why).fix(fix))
            })?;
            let name = display_name(&file);
            match unreadable::encrypted(&name, &bytes) {
                Some(Encrypted::Blocking(error)) => return Err(Findings::error(error)),
                Some(Encrypted::Vault(warning)) => input.not_read.push(warning),
                None => input.add(&Source::decode(&name, &bytes), &mut budget)?,
            }
        }
        input.names.push(display_name(path));
    }
    Ok(input)
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn display_name(path: &Path) -> String {
    if is_stdin(path) { "stdin".into() } else { path.display().to_string() }
}

fn read_at_most(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let reader: Box<dyn Read> =
        if is_stdin(path) { Box::new(io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let mut bytes = Vec::new();
    reader.take(limit as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn ends_in(name: &str, endings: &[&str]) -> bool {
    let name = name.to_ascii_lowercase();
    endings.iter().any(|ending| name.ends_with(ending))
}

/// Lists the files that `path` stands for. For a folder, those are the files that Terraform would
/// load, in its order. If there are none, they are the folder's YAML files.
fn files_at(path: &Path) -> io::Result<Vec<PathBuf>> {
    const ORDER: [&[&str]; 4] = [
        &[".tf", ".tf.json", "/terragrunt.hcl"],
        &["/terraform.tfvars", "/terraform.tfvars.json"],
        &[".auto.tfvars", ".auto.tfvars.json"],
        &[".yml", ".yaml"],
    ];
    if is_stdin(path) || !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    for entry in path.read_dir()? {
        let name = entry?.file_name();
        let slashed = format!("/{}", name.to_string_lossy());
        let rank = ORDER.iter().position(|endings| ends_in(&slashed, endings));
        if let Some(rank) = rank
            && !slashed.starts_with("/.")
        {
            files.push((rank, path.join(name)));
        }
    }
    files.sort();
    let is_yaml = |(rank, _): &(usize, PathBuf)| *rank == ORDER.len() - 1;
    if !files.iter().all(is_yaml) {
        files.retain(|file| !is_yaml(file));
    }
    if files.is_empty() {
        return Err(io::Error::other(
            "the folder has no Terraform or YAML files; for other tools, use --live",
        ));
    }
    Ok(files.into_iter().map(|(_, file)| file).collect())
}

impl Input {
    /// Whether it has nothing that import reads.
    pub fn is_empty(&self) -> bool {
        self.terraform.is_empty() && self.states.is_empty() && self.ansible.is_empty()
    }

    fn add(&mut self, source: &Arc<Source>, budget: &mut yaml::Budget) -> Result<(), Findings> {
        let name = source.name();
        if ends_in(name, &[".tf.json"]) {
            let error = finding(format!("{name}: Terraform's JSON syntax is not read"));
            return Err(Findings::error(error.fix("import the output of `terraform show -json`")));
        }
        if is_hcl(source) {
            let file = File::parse(source).map_err(|problem| Findings::error(problem.into()))?;
            self.terraform.push(Part::Hcl(file));
            return Ok(());
        }
        let mut diagnostics = Diagnostics::default();
        let documents = yaml::parse(source, budget, &mut diagnostics);
        let Some(documents) = documents.filter(|_| diagnostics.error_count() == 0) else {
            let mut findings = diagnostics.findings();
            for finding in findings.iter_mut() {
                finding.code = Code::NotImported;
                // The YAML reader's advice on its limits only makes sense for a configuration.
                finding.fix.take_if(|fix| fix == yaml::ADVICE_ON_LIMITS);
            }
            return Err(findings);
        };
        for document in documents.iter().map(|node| to_value(node, &node.span.origin())) {
            if let Some(message) = unreadable::other_tool(&document) {
                self.not_read.push(message);
            } else if terraform::is_state(&document) {
                self.states.push(document);
            } else if ends_in(name, &[".tfvars.json"]) || terraform::has_map(&document) {
                self.terraform.push(Part::Variables(document));
            } else {
                self.ansible.push(document);
            }
        }
        Ok(())
    }
}

/// Decides by the file's extension. If that is not a known one, it decides by the first line: HCL
/// begins with `name =`, a block, or a `//` or `/*` comment.
fn is_hcl(source: &Source) -> bool {
    if ends_in(source.name(), &[".yml", ".yaml", ".json", ".tfstate"]) {
        return false;
    }
    let mut lines = source.text().lines().map(str::trim);
    let first = lines.find(|line| !line.is_empty() && !line.starts_with('#')).unwrap_or_default();
    let after_name = first.trim_start_matches(|c: char| c.is_alphanumeric() || "_-".contains(c));
    let starts_like_hcl = first.starts_with(char::is_alphabetic)
        && after_name.trim_start().starts_with(['=', '{', '"']);
    ends_in(source.name(), &[".tf", ".tfvars", ".hcl"]) || starts_like_hcl || first.starts_with('/')
}

fn to_value(node: &Node, at: &Origin) -> Value {
    let inner = |node: &Node| to_value(node, &node.span.origin());
    let kind = match (&node.value, node.tag.as_deref()) {
        (_, Some(tag)) => {
            Kind::Unknown(format!("import cannot read a value with the YAML tag `!{tag}`").into())
        }
        (yaml::Value::Null { .. }, _) => Kind::Null,
        (yaml::Value::Text(text), _) => Kind::Text(text.as_str().into()),
        (yaml::Value::List(items), _) => Kind::List(items.iter().map(inner).collect()),
        (yaml::Value::Map(entries), _) => {
            let entries =
                entries.iter().map(|entry| (entry.key.as_str().into(), inner(&entry.value)));
            Kind::Map(std::rc::Rc::new(entries.collect()))
        }
    };
    Value::new(at, kind)
}
