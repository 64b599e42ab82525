//! The manual agrees with the code, and with itself.

mod generated;
mod links;

use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Every page of the manual, with its text.
fn pages() -> Vec<(PathBuf, String)> {
    let docs = WalkDir::new(root().join("docs")).into_iter().map(|it| it.unwrap().into_path());
    let paths = docs.filter(|path| path.extension().is_some_and(|it| it == "md"));
    let paths = paths.chain([root().join("README.md")]);
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}
