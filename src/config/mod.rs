//! Files to a [`Config`], with diagnostics.

mod scope;
mod types;

use std::path::PathBuf;

pub use scope::{Pattern, Patterns, Scope};
pub use types::*;

use crate::model::Findings;

/// The bytes of every configuration file. The daemon compares these to notice an edit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sources;

impl Sources {
    /// Reads files and folders; with no path, `./nodegate.yaml`, else `/etc/nodegate`.
    pub fn read(_paths: &[PathBuf]) -> Result<Self, Diagnostics> {
        todo!()
    }

    pub fn from_text(_name: &str, _text: &str) -> Self {
        todo!()
    }

    /// The configuration with its warnings, or every error.
    pub fn parse(&self) -> Result<(Config, Diagnostics), Diagnostics> {
        todo!()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Diagnostics;

impl Diagnostics {
    /// Like rustc's, with ANSI colour, which the output stream strips where it is unwanted.
    pub fn render(&self) -> String {
        todo!()
    }

    pub fn findings(&self) -> Findings {
        todo!()
    }
}
