//! The configuration's reader, `validate` and `schema`.
//!
//! Tables of small cases call the reader in process; what depends on files, bytes or output runs
//! the binary.

mod brute_force;
mod examples;
mod files;
mod limits;
mod policies;
mod refusals;
mod saving;
mod schema;
mod teams;
mod values;
mod yaml;

use std::fs;
use std::path::Path;

use nodegate::config::Sources;
use serde_json::Value;

const HEAD: &str = "owner: platform\nclusters: [prod]\n";

fn repository_file(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// A configuration with the one rule `r`. `changes` are lines that replace or add keys.
fn with_rule(changes: &str) -> String {
    let base =
        "{node_group: all, type: ingress, protocol: tcp, ports: 22, cidr_blocks: 10.0.0.0/8}";
    format!("{HEAD}rules:\n  r:\n    <<: {base}\n    {}\n", changes.replace('\n', "\n    "))
}

fn with_settings(settings: &str) -> String {
    format!("{HEAD}rules: {{}}\n{settings}\n")
}

#[track_caller]
fn understood(yaml: &str) -> Value {
    match Sources::from_text("nodegate.yaml", yaml).parse() {
        Ok((config, _)) => config.describe(),
        Err(errors) => panic!("{yaml}{errors:?}"),
    }
}

/// Asserts that there is exactly one error, and that it or its fix has `words` in it.
#[track_caller]
fn assert_refused(yaml: &str, words: &str) {
    let Err(errors) = Sources::from_text("nodegate.yaml", yaml).parse() else {
        panic!("accepted:\n{yaml}");
    };
    let shown = format!("{errors:?}");
    let said = serde_json::to_string(&errors.findings().errors).unwrap();
    assert!(said.contains(words), "no {words:?} for\n{yaml}{shown}");
    assert_eq!(errors.error_count(), 1, "{yaml}{shown}");
}
